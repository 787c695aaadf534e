//! A hash table from keys to ids.
//!
//! A bucket is one cache line, which one vector comparison searches. Keys come in batches, so that
//! their buckets can be prefetched.

use crate::engine::cpu::{caches, prefetch, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::{Simd, SimdBase, SimdMask, u64x8};
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;

/// How many keys are hashed at a time. They and their buckets' indices stay in the L1 cache.
pub(super) const BATCH: usize = 1024;
/// How many keys ahead a bucket is prefetched.
const PREFETCH_KEYS: usize = 32;

pub(super) type Id = u32;
pub(super) const MOST_KEYS: usize = Id::MAX as usize;

/// As many keys and ids as fit a cache line beside their count.
const SLOTS: usize = 5;
/// The first table takes 256 KiB, which fits the L2 cache. A large growth factor keeps rehashing
/// rare.
const FIRST_CAPACITY: usize = 8192;
const GROWTH: usize = 4;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Bucket {
    keys: [u64; SLOTS],
    ids: [Id; SLOTS],
    len: u32,
}

/// A key whose bucket is full goes in the next. The hash is seeded, so no input is always slow.
pub(super) struct HashTable {
    seed: u64,
    buckets: Scratch<Bucket>,
    /// How many keys it may hold, which is fewer than it has slots.
    capacity: usize,
}

impl HashTable {
    /// For at most `most` keys.
    pub fn new(most: usize, site: &Site) -> Result<Self> {
        Self::with_capacity(most.min(FIRST_CAPACITY), RandomState::new().hash_one(0), site)
    }

    fn with_capacity(capacity: usize, seed: u64, site: &Site) -> Result<Self> {
        // With two keys to a bucket, few overflow. Once the table takes much of the L3 cache, its
        // size costs more than overflows do.
        let is_large = capacity / 2 > caches().l3 / 4 / size_of::<Bucket>();
        let count = capacity / if is_large { 3 } else { 2 } + 1;
        Ok(Self { seed, buckets: Scratch::filled(Bucket::default(), count, site)?, capacity })
    }

    /// Makes room for `needed` keys in all. There will never be more than `most`.
    pub fn reserve(&mut self, needed: usize, most: usize, site: &Site) -> Result<()> {
        if needed <= self.capacity {
            return Ok(());
        }
        let capacity = self.capacity.saturating_mul(GROWTH).min(most).min(MOST_KEYS);
        let old = std::mem::replace(self, Self::with_capacity(capacity, self.seed, site)?);
        let (buckets, seed) = (&mut *self.buckets, self.seed);
        with_simd!(|simd, _| {
            // Growing keeps the order of the buckets, so both tables are accessed sequentially.
            for Bucket { keys, ids, len } in old.buckets.iter() {
                for (&key, &id) in keys.iter().zip(ids).take(*len as usize) {
                    let start = first_bucket(key, seed, buckets.len());
                    get_or_insert(simd, buckets, start, key, || id);
                }
            }
        });
        Ok(())
    }

    /// Writes the ids of the first `keys`, for which there must be room. A key that has none yet
    /// gets a `new` one, given its position. The keys after those are only prefetched.
    #[inline]
    pub fn number(
        &mut self,
        keys: impl Iterator<Item = u64>,
        ids: &mut [MaybeUninit<i64>],
        mut new: impl FnMut(usize) -> Id,
    ) {
        assert!(ids.len() <= BATCH);
        let (buckets, seed) = (&mut *self.buckets, self.seed);
        with_simd!(|simd, _| {
            let (buckets, seed) = (&mut *buckets, seed);
            let (mut batch, mut starts) = ([0; BATCH + PREFETCH_KEYS], [0; BATCH + PREFETCH_KEYS]);
            for ((kept, start), key) in batch.iter_mut().zip(&mut starts).zip(keys) {
                (*kept, *start) = (key, first_bucket(key, seed, buckets.len()));
            }
            let searches = batch.iter().zip(&starts).zip(&starts[PREFETCH_KEYS..]).zip(ids);
            for (position, (((&key, &start), &later), id)) in searches.enumerate() {
                prefetch(buckets.as_ptr().wrapping_add(later as usize));
                id.write(get_or_insert(simd, buckets, start, key, || new(position)).into());
            }
        });
    }
}

/// The id of `key`, which is in the bucket `start` or a later one. If it is not, it gets a `new` id.
#[inline(always)]
fn get_or_insert<S: Simd>(
    simd: S,
    buckets: &mut [Bucket],
    start: u32,
    key: u64,
    new: impl FnOnce() -> Id,
) -> Id {
    let mut at = start as usize;
    loop {
        let bucket = &mut buckets[at];
        // SAFETY: a bucket is 64 bytes of integers, with no padding.
        let line = unsafe { std::mem::transmute::<Bucket, [u64; 8]>(*bucket) };
        let matches = u64x8::load_array(simd, line).simd_eq(u64x8::splat(simd, key));
        let (slot, len) = (matches.to_bitmask().trailing_zeros() as usize, bucket.len as usize);
        if slot < len {
            return bucket.ids[slot.min(SLOTS - 1)];
        }
        if len < SLOTS {
            (bucket.keys[len], bucket.ids[len], bucket.len) = (key, new(), bucket.len + 1);
            return bucket.ids[len];
        }
        at = if at + 1 == buckets.len() { 0 } else { at + 1 };
    }
}

/// The bucket at which the search for a key starts. Every step of it vectorises.
#[inline(always)]
fn first_bucket(key: u64, seed: u64, count: usize) -> u32 {
    let mixed = (key ^ seed ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32;
    ((hash * u64::from(count as u32)) >> 32) as u32
}

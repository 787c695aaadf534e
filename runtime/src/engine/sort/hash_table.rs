//! A hash table that numbers keys in the order they are added.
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
/// How many keys ahead a bucket is prefetched. So a batch comes with this many keys of the next.
pub(super) const PREFETCH_KEYS: usize = 32;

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

impl Bucket {
    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, key: u64) -> Option<Id> {
        // SAFETY: a bucket is 64 bytes of integers, with no padding.
        let line = u64x8::load_array(simd, unsafe { std::mem::transmute::<Self, [u64; 8]>(*self) });
        let slot = line.simd_eq(u64x8::splat(simd, key)).to_bitmask().trailing_zeros();
        (slot < self.len).then(|| self.ids[(slot as usize).min(SLOTS - 1)])
    }

    /// Returns whether there was room.
    #[inline(always)]
    fn push(&mut self, key: u64, id: Id) -> bool {
        let slot = self.len as usize;
        if slot < SLOTS {
            (self.keys[slot], self.ids[slot], self.len) = (key, id, self.len + 1);
        }
        slot < SLOTS
    }
}

/// A key whose bucket is full goes in the next. The hash is seeded, so no input is always slow.
pub(super) struct HashTable {
    seed: u64,
    buckets: Scratch<Bucket>,
    len: usize,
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
        Ok(Self {
            seed,
            buckets: Scratch::filled(Bucket::default(), count, site)?,
            len: 0,
            capacity,
        })
    }

    /// Makes room for the next batch. At most `left` keys are still to come.
    pub fn reserve(&mut self, left: usize, site: &Site) -> Result<()> {
        if self.len + left.min(BATCH) <= self.capacity {
            return Ok(());
        }
        let capacity = (self.len + left).min(self.capacity.saturating_mul(GROWTH)).min(MOST_KEYS);
        let mut grown = Self { len: self.len, ..Self::with_capacity(capacity, self.seed, site)? };
        let (buckets, seed) = (&mut *grown.buckets, self.seed);
        // Growing keeps the order of the buckets, so both tables are accessed sequentially.
        for Bucket { keys, ids, len } in self.buckets.iter() {
            for (&key, &id) in keys.iter().zip(ids).take(*len as usize) {
                let mut at = first_bucket(key, seed, buckets.len()) as usize;
                while !buckets[at].push(key, id) {
                    at = next_bucket(at, buckets.len());
                }
            }
        }
        *self = grown;
        Ok(())
    }

    /// Writes the id of each of the first `keys`, telling `added` the position of each that is new.
    #[inline]
    pub fn number(
        &mut self,
        keys: &[u64],
        ids: &mut [MaybeUninit<i64>],
        mut added: impl FnMut(usize),
    ) {
        assert!(ids.len() <= BATCH.min(keys.len()) && self.len + ids.len() <= self.capacity);
        let (buckets, seed, len) = (&mut *self.buckets, self.seed, &mut self.len);
        with_simd!(|simd, _| {
            let (buckets, seed, mut first_buckets) =
                (&mut *buckets, seed, [0; BATCH + PREFETCH_KEYS]);
            for (at, &key) in first_buckets.iter_mut().zip(keys) {
                *at = first_bucket(key, seed, buckets.len());
            }
            let positions = first_buckets
                .iter()
                .zip(&first_buckets[PREFETCH_KEYS..])
                .zip(keys)
                .zip(ids)
                .enumerate();
            for (position, (((&at, &later), &key), id)) in positions {
                prefetch(buckets.as_ptr().wrapping_add(later as usize));
                let mut at = at as usize;
                id.write(i64::from(loop {
                    if let Some(id) = buckets[at].find(simd, key) {
                        break id;
                    }
                    if buckets[at].push(key, *len as Id) {
                        added(position);
                        *len += 1;
                        break (*len - 1) as Id;
                    }
                    at = next_bucket(at, buckets.len());
                }));
            }
        });
    }
}

/// The bucket at which the search for a key starts. Every step of it vectorises.
#[inline(always)]
fn first_bucket(key: u64, seed: u64, count: usize) -> u32 {
    let mixed = (key ^ seed ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32;
    ((hash * u64::from(count as u32)) >> 32) as u32
}

#[inline(always)]
fn next_bucket(at: usize, count: usize) -> usize {
    if at + 1 == count { 0 } else { at + 1 }
}

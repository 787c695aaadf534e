//! A hash table that numbers keys in the order they are added.
//!
//! A bucket is one cache line, which one vector comparison searches. Keys come in batches, so that
//! their buckets can be asked for ahead.

use crate::engine::cpu::{prefetch, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::{Simd, SimdBase, SimdMask, u64x8};
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;

pub(super) const BATCH: usize = 1024;
/// A batch is followed by this many keys of the next, whose buckets are asked for meanwhile.
pub(super) const AHEAD: usize = 32;

pub(super) type Id = u32;
pub(super) const MOST_KEYS: usize = Id::MAX as usize;

const SLOTS: usize = 5;
/// A table starts with room for this many keys, and then grows by a factor.
const FIRST_ROOM: usize = 8192;
const GROWTH: usize = 4;
/// A table for more keys outgrows the caches, and then size costs more than full buckets do.
const MOST_SPARSE_KEYS: usize = 1 << 18;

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

    /// Tells whether there was room.
    #[inline(always)]
    fn push(&mut self, key: u64, id: Id) -> bool {
        let slot = self.len as usize;
        if slot < SLOTS {
            (self.keys[slot], self.ids[slot], self.len) = (key, id, self.len + 1);
        }
        slot < SLOTS
    }
}

/// A key whose bucket is full goes in the next. The hash is seeded, so no keys are always slow.
pub(super) struct HashTable {
    seed: u64,
    buckets: Scratch<Bucket>,
    len: usize,
    /// How many keys it may hold, which is fewer than it has slots.
    room: usize,
}

impl HashTable {
    /// For at most `most` keys.
    pub fn new(most: usize, site: &Site) -> Result<Self> {
        Self::with_room(most.min(FIRST_ROOM), RandomState::new().hash_one(0), site)
    }

    fn with_room(room: usize, seed: u64, site: &Site) -> Result<Self> {
        let count = room / if room <= MOST_SPARSE_KEYS { 2 } else { 3 } + 1;
        Ok(Self { seed, buckets: Scratch::filled(Bucket::default(), count, site)?, len: 0, room })
    }

    /// Makes room for a batch, of at most `left` keys still to come.
    pub fn reserve(&mut self, left: usize, site: &Site) -> Result<()> {
        if self.len + left.min(BATCH) <= self.room {
            return Ok(());
        }
        let room = (self.len + left).min(self.room.saturating_mul(GROWTH)).min(MOST_KEYS);
        let mut grown = Self { len: self.len, ..Self::with_room(room, self.seed, site)? };
        let (buckets, seed) = (&mut *grown.buckets, self.seed);
        // Homes keep their order, so this streams through both tables.
        for Bucket { keys, ids, len } in self.buckets.iter() {
            for (&key, &id) in keys.iter().zip(ids).take(*len as usize) {
                let mut at = home(key, seed, buckets.len()) as usize;
                while !buckets[at].push(key, id) {
                    at = following(at, buckets.len());
                }
            }
        }
        *self = grown;
        Ok(())
    }

    /// Writes the id of each of the first `keys`, telling `added` the place of each that is new.
    #[inline]
    pub fn number(
        &mut self,
        keys: &[u64],
        ids: &mut [MaybeUninit<i64>],
        mut added: impl FnMut(usize),
    ) {
        assert!(ids.len() <= BATCH.min(keys.len()) && self.len + ids.len() <= self.room);
        let (buckets, seed, len) = (&mut *self.buckets, self.seed, &mut self.len);
        with_simd!(|simd, _| {
            let (buckets, seed, mut homes) = (&mut *buckets, seed, [0; BATCH + AHEAD]);
            for (at, &key) in homes.iter_mut().zip(keys) {
                *at = home(key, seed, buckets.len());
            }
            let places = homes.iter().zip(&homes[AHEAD..]).zip(keys).zip(ids).enumerate();
            for (place, (((&at, &coming), &key), id)) in places {
                prefetch(buckets.as_ptr().wrapping_add(coming as usize));
                let mut at = at as usize;
                id.write(i64::from(loop {
                    if let Some(id) = buckets[at].find(simd, key) {
                        break id;
                    }
                    if buckets[at].push(key, *len as Id) {
                        added(place);
                        *len += 1;
                        break (*len - 1) as Id;
                    }
                    at = following(at, buckets.len());
                }));
            }
        });
    }
}

/// The bucket at which the search for a key starts. Vectors can do each step.
#[inline(always)]
fn home(key: u64, seed: u64, count: usize) -> u32 {
    let mixed = (key ^ seed ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32;
    ((hash * u64::from(count as u32)) >> 32) as u32
}

#[inline(always)]
fn following(at: usize, count: usize) -> usize {
    if at + 1 == count { 0 } else { at + 1 }
}

//! A hash table that numbers keys in the order they are added. It takes them in batches, so that
//! their cache misses overlap.

use super::scratch::Scratch;
use crate::engine::memory::prefetch;
use crate::engine::{Result, Site};
use foldhash::quality::RandomState;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;

/// So many that a place in a batch is a byte.
pub(super) const BATCH: usize = 256;

/// One more than an id. Narrow slots keep more of a table in cache.
pub(super) type Slot = u32;
pub(super) const EMPTY: Slot = 0;
pub(super) const MOST_KEYS: usize = Slot::MAX as usize;

/// A batch of keys, and which of them have no id yet.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    len: usize,
    /// The first `len` are the keys without an id, and their places in the batch.
    keys: [u64; BATCH],
    places: [u8; BATCH],
}

impl Pending {
    pub const NONE: Self = Self { len: 0, keys: [0; BATCH], places: [0; BATCH] };

    /// Starts on the batch that `load` writes and counts.
    #[inline]
    pub fn reset(&mut self, load: impl FnOnce(&mut [u64; BATCH]) -> usize) {
        self.len = load(&mut self.keys);
        self.places = const {
            let (mut places, mut place) = ([0; BATCH], 0);
            while place < BATCH {
                places[place] = place as u8;
                place += 1;
            }
            places
        };
    }
}

/// Open addressing with linear probing. The hash is seeded, so no set of keys is always slow.
pub(super) struct HashTable {
    hasher: RandomState,
    /// A power of two of them, never more than half full.
    slots: Scratch<Slot>,
    /// The key that each slot value stands for, after a placeholder for `EMPTY`.
    keys: Scratch<u64>,
}

impl HashTable {
    /// For at most `len` keys.
    pub fn new(len: usize, site: &Site) -> Result<Self> {
        let slots = Scratch::filled(EMPTY, (8 * len.min(1 << 14)).next_power_of_two(), site)?;
        let mut keys = Scratch::with_capacity(len + 1, site)?;
        keys.push(0);
        Ok(Self { hasher: RandomState::default(), slots, keys })
    }

    /// Makes room for a batch, of at most `left` keys still to come.
    pub fn reserve(&mut self, left: usize, site: &Site) -> Result<()> {
        // Collisions cost more than sparseness until the table outgrows the caches.
        let slots_per_key = if self.slots.len() < 1 << 23 { 4 } else { 2 };
        if (self.keys.len() + left.min(BATCH)) * slots_per_key <= self.slots.len() {
            return Ok(());
        }
        let enough = ((self.keys.len() + left) * slots_per_key).next_power_of_two();
        self.slots = Scratch::filled(EMPTY, enough.min(4 * self.slots.len()), site)?;
        let (slots, mut homes, mut slot) = (&mut *self.slots, [0; BATCH], EMPTY);
        for keys in self.keys[1..].chunks(BATCH) {
            for &home in find_homes(&self.hasher, slots, keys, &mut homes) {
                let mut at = home;
                while slots[at] != EMPTY {
                    at = (at + 1) & (slots.len() - 1);
                }
                slot += 1;
                slots[at] = slot;
            }
        }
        Ok(())
    }

    /// Writes the ids of the keys of a whole batch that are known, and leaves the rest pending.
    pub fn look_up(&self, batch: &mut Pending, ids: &mut [MaybeUninit<i64>]) {
        let (slots, known, mut homes) = (&*self.slots, &*self.keys, [0; BATCH]);
        let keys = &batch.keys[..batch.len];
        let homes = find_homes(&self.hasher, slots, keys, &mut homes);
        let mut found = [EMPTY; BATCH];
        for ((found, id), &home) in found.iter_mut().zip(&mut *ids).zip(homes) {
            *found = slots[home];
            id.write(i64::from(*found) - 1);
            prefetch(known.as_ptr().wrapping_add(*found as usize));
        }
        // Most keys are in their home slot. A bit marks each that is not, since a branch or a list
        // would make later loads wait for this one.
        let mut astray = [0u64; BATCH / 64];
        for ((astray, keys), found) in astray.iter_mut().zip(keys.chunks(64)).zip(found.chunks(64))
        {
            *astray = keys.iter().zip(found).rfold(0, |bits, (&key, &slot)| {
                2 * bits + u64::from((known[slot as usize] != key) | (slot == EMPTY))
            });
        }
        batch.len = 0;
        for (mut astray, start) in astray.into_iter().zip((0..).step_by(64)) {
            while astray != 0 {
                let place = start + astray.trailing_zeros() as usize;
                astray &= astray - 1;
                let key = batch.keys[place];
                match slots[probe(slots, known, key, homes[place])] {
                    EMPTY => {
                        (batch.keys[batch.len], batch.places[batch.len]) = (key, place as u8);
                        batch.len += 1;
                    }
                    slot => _ = ids[place].write(i64::from(slot) - 1),
                }
            }
        }
    }

    /// Writes the ids of the pending keys, telling `added` the place of each that is new.
    #[inline]
    pub fn add(
        &mut self,
        batch: &Pending,
        ids: &mut [MaybeUninit<i64>],
        mut added: impl FnMut(usize),
    ) {
        let (slots, keys, mut homes) = (&mut *self.slots, &batch.keys[..batch.len], [0; BATCH]);
        let homes = find_homes(&self.hasher, slots, keys, &mut homes);
        for ((&key, &home), &place) in keys.iter().zip(homes).zip(&batch.places) {
            let at = probe(slots, &self.keys, key, home);
            if slots[at] == EMPTY {
                slots[at] = self.keys.len() as Slot;
                self.keys.push(key);
                added(place.into());
            }
            ids[usize::from(place)].write(i64::from(slots[at]) - 1);
        }
    }
}

/// The slot that holds `key`, or the empty one where it belongs.
#[inline(always)]
fn probe(slots: &[Slot], known: &[u64], key: u64, mut at: usize) -> usize {
    while slots[at] != EMPTY && known[slots[at] as usize] != key {
        at = (at + 1) & (slots.len() - 1);
    }
    at
}

/// The slot at which the search for each key starts, asked for ahead of its use.
#[inline]
fn find_homes<'h>(
    hasher: &RandomState,
    slots: &[Slot],
    keys: &[u64],
    homes: &'h mut [usize],
) -> &'h [usize] {
    for (home, key) in homes.iter_mut().zip(keys) {
        *home = hasher.hash_one(key) as usize & (slots.len() - 1);
        prefetch(slots.as_ptr().wrapping_add(*home));
    }
    &homes[..keys.len()]
}

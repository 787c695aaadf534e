//! Numbering distinct values. Every type is turned into 64-bit keys, a batch at a time.

use super::gather;
use super::order::Order;
use super::scratch::Scratch;
use super::walk::prefetch;
use super::word::{Word, with_word, words};
use crate::engine::{Array, DType, Error, ErrorKind, Out, Result, Site};
use foldhash::quality::RandomState;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;

const BATCH: usize = 256;

/// The distinct values of the vector `x` in the order first seen, and the id among them of each
/// element. The two zeros are one value, and no NaN equals another.
pub fn unique(x: &Array<'_>, site: &Site) -> Result<(Array<'static>, Array<'static>)> {
    let &[len] = x.shape() else { panic!("`unique` takes a vector") };
    let mut ids = Out::result(DType::I64, &[len as i64], site)?;
    let x = x.row_major(site)?;
    let mut firsts = Firsts(Scratch::with_capacity(len, site)?);
    let mut table = match narrow_range(&x) {
        Some((least, span)) => Table::Direct { least, slots: Scratch::filled(EMPTY, span, site)? },
        None => Table::Hashed(HashTable::new(len, site)?),
    };
    let mut keys = [0; BATCH];
    for (ids, start) in ids.as_uninit().chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
        let keys = load_keys(&x, start, &mut keys);
        if firsts.0.len() + BATCH > Slot::MAX as usize {
            let message =
                format!("can number at most {} distinct values", Slot::MAX as usize - BATCH);
            return Err(Error::at(site, ErrorKind::Memory, message));
        }
        match &mut table {
            Table::Direct { least, slots } => {
                for ((id, key), position) in ids.iter_mut().zip(keys).zip(start..) {
                    let slot = &mut slots[(key - *least) as usize];
                    if *slot == EMPTY {
                        *slot = firsts.add(position);
                    }
                    id.write(i64::from(*slot) - 1);
                }
            }
            Table::Hashed(table) => {
                table.reserve(keys.len(), len - start, site)?;
                table.number(keys, start, &mut firsts, ids);
            }
        }
    }
    let values = Out::result(x.dtype, &[firsts.0.len() as i64], site)?;
    let values = gather(&x, &Array::from_slice(&firsts.0, &[firsts.0.len()]), 0, values, site)?;
    // SAFETY: either table wrote the id of every key of every batch.
    Ok((values, unsafe { ids.assume_filled() }))
}

/// One more than an id. Narrow slots keep more of the table in cache.
type Slot = u32;
const EMPTY: Slot = 0;

/// Where each distinct value was first seen.
struct Firsts(Scratch<i64>);

impl Firsts {
    #[inline]
    fn add(&mut self, position: usize) -> Slot {
        self.0.push(position as i64);
        self.0.len() as Slot
    }
}

enum Table {
    /// A slot for each key from `least` up.
    Direct {
        least: u64,
        slots: Scratch<Slot>,
    },
    Hashed(HashTable),
}

/// The keys of the batch of `x` at `start`. They are equal exactly where the elements are.
fn load_keys<'k>(x: &Array<'_>, start: usize, keys: &'k mut [u64; BATCH]) -> &'k [u64] {
    with_word!(x.dtype, W => load_words(&words::<W>(x)[start..], Order::new(x.dtype, false), start, keys))
}

fn load_words<'k, W: Word>(
    x: &[W],
    order: Order<W>,
    start: usize,
    keys: &'k mut [u64],
) -> &'k [u64] {
    for (i, (key, &bits)) in keys.iter_mut().zip(x).enumerate() {
        // The keys above infinity are free, and there are enough for each NaN to have its own.
        *key = if order.is_nan(bits) { !((start + i) as u64) } else { order.key(bits).into() };
    }
    &keys[..x.len().min(keys.len())]
}

/// The least key and the span of the keys, if a slot for each is no more than hashing would take.
fn narrow_range(x: &Array<'_>) -> Option<(u64, usize)> {
    let (len, mut keys) = (x.layout.len(), [0; BATCH]);
    let (mut least, mut greatest) = (u64::MAX, 0);
    for start in (0..len).step_by(BATCH) {
        for &key in load_keys(x, start, &mut keys) {
            (least, greatest) = (least.min(key), greatest.max(key));
        }
        if greatest - least >= 2 * len as u64 + 1024 {
            return None;
        }
    }
    Some((least, greatest.saturating_sub(least) as usize + 1))
}

/// Open addressing with linear probing. The hash is seeded, so no set of keys is always slow.
struct HashTable {
    hasher: RandomState,
    /// A power of two of them, never more than half full.
    slots: Scratch<Slot>,
    /// The key that each slot value stands for, after a placeholder for `EMPTY`.
    keys: Scratch<u64>,
}

impl HashTable {
    fn new(len: usize, site: &Site) -> Result<Self> {
        let slots = Scratch::filled(EMPTY, (8 * len).min(1 << 16).next_power_of_two(), site)?;
        let mut keys = Scratch::with_capacity(len + 1, site)?;
        keys.push(0);
        Ok(Self { hasher: RandomState::default(), slots, keys })
    }

    /// Makes room for `added` more keys, of at most `left` still to come.
    fn reserve(&mut self, added: usize, left: usize, site: &Site) -> Result<()> {
        // Collisions cost more than sparseness until the table outgrows the caches.
        let slots_per_key = if self.slots.len() < 1 << 20 { 4 } else { 2 };
        if (self.keys.len() - 1 + added) * slots_per_key <= self.slots.len() {
            return Ok(());
        }
        let enough = ((self.keys.len() + left) * slots_per_key).next_power_of_two();
        self.slots = Scratch::filled(EMPTY, enough.min(4 * self.slots.len()), site)?;
        let (mut homes, mut slot) = ([0; BATCH], EMPTY);
        for keys in self.keys[1..].chunks(BATCH) {
            for &home in find_homes(&self.hasher, &self.slots, keys, &mut homes) {
                let mut at = home;
                while self.slots[at] != EMPTY {
                    at = (at + 1) & (self.slots.len() - 1);
                }
                slot += 1;
                self.slots[at] = slot;
            }
        }
        Ok(())
    }

    /// Writes the id of each key of the batch at `start`, adding those that are new.
    fn number(
        &mut self,
        keys: &[u64],
        start: usize,
        firsts: &mut Firsts,
        ids: &mut [MaybeUninit<i64>],
    ) {
        let mut homes = [0; BATCH];
        let homes = find_homes(&self.hasher, &self.slots, keys, &mut homes);
        // Most keys are in their home slot. Without a branch on that, their cache misses overlap.
        let (mut misses, mut missed) = ([0u8; BATCH], 0);
        let (slots, known) = (&mut *self.slots, &*self.keys);
        for (i, ((id, &key), &home)) in ids.iter_mut().zip(keys).zip(homes).enumerate() {
            let slot = slots[home];
            id.write(i64::from(slot) - 1);
            misses[missed % BATCH] = i as u8;
            missed += usize::from((known[slot as usize] != key) | (slot == EMPTY));
        }
        for i in misses[..missed].iter().map(|&i| usize::from(i)) {
            let mut at = homes[i];
            while slots[at] != EMPTY && self.keys[slots[at] as usize] != keys[i] {
                at = (at + 1) & (slots.len() - 1);
            }
            if slots[at] == EMPTY {
                slots[at] = firsts.add(start + i);
                self.keys.push(keys[i]);
            }
            ids[i].write(i64::from(slots[at]) - 1);
        }
    }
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
        prefetch(slots.as_ptr().wrapping_add(*home).cast());
    }
    &homes[..keys.len()]
}

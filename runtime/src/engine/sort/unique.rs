//! Numbering distinct values. Every type is turned into 64-bit keys, a batch at a time.

use super::hash_table::{BATCH, HashTable, Id, MOST_KEYS, PREFETCH_KEYS};
use super::keys::{KeyOrder, min_and_max};
use crate::Element;
use crate::engine::array::{Word, words};
use crate::engine::index::gather;
use crate::engine::memory::Scratch;
use crate::engine::{Array, DType, Error, ErrorKind, Out, Result, Site, vectorized};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

/// The distinct values of the vector `x` in the order first seen, and the id among them of each
/// element. The two zeros are one value, and no NaN equals another.
pub fn unique<T: Element>(x: &Array<'_>, site: &Site) -> Result<[Array<'static>; 2]> {
    let &[len] = x.shape() else { panic!("`unique` takes a vector") };
    let mut ids = Out::result(DType::I64, &[len as i64], site)?;
    let x = x.row_major(site)?;
    let mut firsts = Scratch::with_capacity(len, site)?;
    match narrow_range::<T::Word>(&x) {
        Some(range) => number_by_lookup::<T::Word>(&x, range, &mut firsts, ids.as_uninit(), site)?,
        None => number_by_hash::<T::Word>(&x, &mut firsts, ids.as_uninit(), site)?,
    }
    let values = Out::result(x.dtype(), &[firsts.len() as i64], site)?;
    let values = gather(&x, &Array::from_slice(&firsts, &[firsts.len()]), 0, values, site)?;
    // SAFETY: either way of numbering wrote every id.
    Ok([values, unsafe { ids.assume_filled() }])
}

/// Numbers keys with a lookup table that has a slot for each of the `range`, which measured twice
/// as fast as hashing. `firsts` gets the position at which each value is first seen.
fn number_by_lookup<W: Word>(
    x: &Array<'_>,
    range: RangeInclusive<u64>,
    firsts: &mut Scratch<i64>,
    ids: &mut [MaybeUninit<i64>],
    site: &Site,
) -> Result<()> {
    const UNSEEN: Id = Id::MAX;
    let (slots, mut keys) =
        (&mut *Scratch::filled(UNSEEN, range.clone().count(), site)?, [0; BATCH]);
    for (ids, start) in ids.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
        for (i, (id, key)) in ids.iter_mut().zip(load_keys::<W>(x, start, &mut keys)).enumerate() {
            let slot = &mut slots[(key - range.start()) as usize];
            if *slot == UNSEEN {
                *slot = firsts.len() as Id;
                firsts.push((start + i) as i64);
            }
            id.write(i64::from(*slot));
        }
    }
    Ok(())
}

fn number_by_hash<W: Word>(
    x: &Array<'_>,
    firsts: &mut Scratch<i64>,
    ids: &mut [MaybeUninit<i64>],
    site: &Site,
) -> Result<()> {
    let (len, mut keys) = (ids.len(), [0; BATCH + PREFETCH_KEYS]);
    let mut table = HashTable::new(len, site)?;
    for (ids, start) in ids.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
        if firsts.len() > MOST_KEYS - BATCH {
            let message = format!("can number at most {} distinct values", MOST_KEYS - BATCH);
            return Err(Error::at(site, ErrorKind::Memory, message));
        }
        table.reserve(len - start, site)?;
        let added = |place: usize| firsts.push((start + place) as i64);
        table.number(load_keys::<W>(x, start, &mut keys), ids, added);
    }
    Ok(())
}

/// The keys of the batch of `x` at `start`. They are equal exactly where the elements are.
fn load_keys<'k, W: Word>(x: &Array<'_>, start: usize, keys: &'k mut [u64]) -> &'k [u64] {
    let (x, order) = (&words::<W>(x)[start..], KeyOrder::<W>::new(x.dtype(), false));
    vectorized(
        #[inline(always)]
        |_| {
            let (order, start) = (order, start as u64);
            for (i, (key, &bits)) in keys.iter_mut().zip(x).enumerate() {
                // The keys above infinity are unused, so each NaN can have one of its own.
                *key =
                    if order.is_nan(bits) { !(start + i as u64) } else { order.key(bits).into() };
            }
        },
    );
    &keys[..x.len().min(keys.len())]
}

/// The range of the keys, if a slot for each takes no more memory than a hash table would.
fn narrow_range<W: Word>(x: &Array<'_>) -> Option<RangeInclusive<u64>> {
    let (len, mut keys) = (x.layout().len(), [0; BATCH]);
    let (mut least, mut greatest) = (u64::MAX, 0);
    for start in (0..len).step_by(BATCH) {
        let (low, high) = min_and_max(load_keys::<W>(x, start, &mut keys));
        (least, greatest) = (least.min(low), greatest.max(high));
        if greatest - least >= (2 * len + BATCH).min(MOST_KEYS) as u64 {
            return None;
        }
    }
    Some(least..=greatest)
}

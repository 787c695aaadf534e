//! Numbering distinct values.

use super::hash_table::{BATCH, HashTable, Id, MOST_KEYS};
use super::keys::{KeyOrder, min_and_max};
use crate::Element;
use crate::engine::array::words;
use crate::engine::index::gather;
use crate::engine::memory::Scratch;
use crate::engine::{Array, DType, Error, ErrorKind, Out, Result, Site};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

/// The distinct values of the vector `x` in the order first seen, and the id among them of each
/// element. The two zeros are one value, and no NaN equals another.
pub fn unique<T: Element>(x: &Array<'_>, site: &Site) -> Result<[Array<'static>; 2]> {
    let &[len] = x.shape() else { panic!("`unique` takes a vector") };
    let mut ids = Out::result(DType::I64, &[len as i64], site)?;
    let x = x.row_major(site)?;
    let (bits, mut firsts) = (words::<T::Word>(&x), Scratch::with_capacity(len, site)?);
    match narrow_range::<T>(bits) {
        Some(range) => number_by_lookup::<T>(bits, range, &mut firsts, ids.as_uninit(), site)?,
        None => number_by_hash::<T>(bits, &mut firsts, ids.as_uninit(), site)?,
    }
    let values = Out::result(x.dtype(), &[firsts.len() as i64], site)?;
    let values = gather(&x, &Array::from_slice(&firsts, &[firsts.len()]), 0, values, site)?;
    // SAFETY: either way of numbering wrote every id.
    Ok([values, unsafe { ids.assume_filled() }])
}

/// The keys of `x` from `start` on. They are equal exactly where the elements are.
#[inline(always)]
fn keys<T: Element>(x: &[T::Word], start: usize) -> impl Iterator<Item = u64> {
    x[start..].iter().enumerate().map(move |(i, &bits)| {
        let order = KeyOrder::new(T::DTYPE, false);
        // The keys above infinity are unused, so each NaN can have one of its own.
        if order.is_nan(bits) { !((start + i) as u64) } else { order.key(bits).into() }
    })
}

/// The range of the keys, if a slot for each takes no more memory than a hash table would.
fn narrow_range<T: Element>(x: &[T::Word]) -> Option<RangeInclusive<u64>> {
    let (mut least, mut greatest) = (u64::MAX, 0);
    for start in (0..x.len()).step_by(BATCH) {
        let (low, high) = min_and_max(keys::<T>(&x[..x.len().min(start + BATCH)], start));
        (least, greatest) = (least.min(low), greatest.max(high));
        if greatest - least >= (2 * x.len() + BATCH).min(MOST_KEYS) as u64 {
            return None;
        }
    }
    Some(least..=greatest)
}

/// Numbers keys with a lookup table that has a slot for each of the `range`, which measured twice
/// as fast as hashing. `firsts` gets the position at which each value is first seen.
fn number_by_lookup<T: Element>(
    x: &[T::Word],
    range: RangeInclusive<u64>,
    firsts: &mut Scratch<i64>,
    ids: &mut [MaybeUninit<i64>],
    site: &Site,
) -> Result<()> {
    const UNSEEN: Id = Id::MAX;
    let slots = &mut *Scratch::filled(UNSEEN, range.clone().count(), site)?;
    for (position, (id, key)) in ids.iter_mut().zip(keys::<T>(x, 0)).enumerate() {
        let slot = &mut slots[(key - range.start()) as usize];
        if *slot == UNSEEN {
            *slot = firsts.len() as Id;
            firsts.push(position as i64);
        }
        id.write(i64::from(*slot));
    }
    Ok(())
}

fn number_by_hash<T: Element>(
    x: &[T::Word],
    firsts: &mut Scratch<i64>,
    ids: &mut [MaybeUninit<i64>],
    site: &Site,
) -> Result<()> {
    let mut table = HashTable::new(x.len(), site)?;
    for (ids, start) in ids.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
        if firsts.len() > MOST_KEYS - BATCH {
            let message = format!("can number at most {} distinct values", MOST_KEYS - BATCH);
            return Err(Error::at(site, ErrorKind::Memory, message));
        }
        table.reserve(firsts.len() + ids.len(), firsts.len() + x.len() - start, site)?;
        table.number(keys::<T>(x, start), ids, |position| {
            firsts.push((start + position) as i64);
            (firsts.len() - 1) as Id
        });
    }
    Ok(())
}

//! Numbering distinct values. Every type is turned into 64-bit keys, a batch at a time.

use super::gather;
use super::order::Order;
use super::radix::extremes;
use super::scratch::Scratch;
use super::table::{BATCH, EMPTY, HashTable, MOST_KEYS, Pending, Slot};
use super::tasks::{Shared, for_rows};
use super::word::{Word, with_word, words};
use crate::engine::{Array, DType, Error, ErrorKind, Out, Result, Site, vectorized};
use std::mem::MaybeUninit;

/// The most batches that are looked up before the new keys among them are added.
const LONGEST_ROUND: usize = 256;

/// The distinct values of the vector `x` in the order first seen, and the id among them of each
/// element. The two zeros are one value, and no NaN equals another.
pub fn unique(x: &Array<'_>, site: &Site) -> Result<(Array<'static>, Array<'static>)> {
    let &[len] = x.shape() else { panic!("`unique` takes a vector") };
    let mut ids = Out::result(DType::I64, &[len as i64], site)?;
    let x = x.row_major(site)?;
    let mut firsts = Scratch::with_capacity(len, site)?;
    match narrow_range(&x) {
        Some(range) => number_directly(&x, range, &mut firsts, ids.as_uninit(), site)?,
        None => number_by_hash(&x, &mut firsts, ids.as_uninit(), site)?,
    }
    let values = Out::result(x.dtype, &[firsts.len() as i64], site)?;
    let values = gather(&x, &Array::from_slice(&firsts, &[firsts.len()]), 0, values, site)?;
    // SAFETY: either way of numbering wrote every id.
    Ok((values, unsafe { ids.assume_filled() }))
}

/// With a slot for each of `span` keys from `least`. Notes where each is first seen.
fn number_directly(
    x: &Array<'_>,
    (least, span): (u64, usize),
    firsts: &mut Scratch<i64>,
    ids: &mut [MaybeUninit<i64>],
    site: &Site,
) -> Result<()> {
    let (slots, mut keys) = (&mut *Scratch::filled(EMPTY, span, site)?, [0; BATCH]);
    for (ids, start) in ids.chunks_mut(BATCH).zip((0..).step_by(BATCH)) {
        for (i, (id, key)) in ids.iter_mut().zip(load_keys(x, start, &mut keys)).enumerate() {
            let slot = &mut slots[(key - least) as usize];
            if *slot == EMPTY {
                firsts.push((start + i) as i64);
                *slot = firsts.len() as Slot;
            }
            id.write(i64::from(*slot) - 1);
        }
    }
    Ok(())
}

/// Works in rounds: any number of threads look keys up, and then one adds the rest in order.
/// While most keys are new the lookup is skipped, and as fewer are, the rounds grow longer.
fn number_by_hash(
    x: &Array<'_>,
    firsts: &mut Scratch<i64>,
    ids: &mut [MaybeUninit<i64>],
    site: &Site,
) -> Result<()> {
    let len = ids.len();
    let mut table = HashTable::new(len, site)?;
    let mut batches = Scratch::with_capacity(LONGEST_ROUND.min(len.div_ceil(BATCH)), site)?;
    let (mut done, mut round) = (0, 1);
    while done < len {
        let count = round.min((len - done).div_ceil(BATCH));
        (batches.len()..count).for_each(|_| batches.push(Pending::NONE));
        let shared = Shared::new(ids);
        for_rows(&mut batches[..count], 1, 3000 * BATCH, |first, batches| {
            for (pending, start) in batches.iter_mut().zip((done + first * BATCH..).step_by(BATCH))
            {
                pending.reset(|keys| load_keys(x, start, keys).len());
                if round > 1 {
                    // SAFETY: each batch has its own stretch of ids.
                    table.look_up(pending, unsafe { shared.part(start..len.min(start + BATCH)) });
                }
            }
        });
        let before = firsts.len();
        for pending in &batches[..count] {
            if firsts.len() + BATCH > MOST_KEYS {
                let message = format!("can number at most {} distinct values", MOST_KEYS - BATCH);
                return Err(Error::at(site, ErrorKind::Memory, message));
            }
            table.reserve(len - done, site)?;
            table.add(pending, &mut ids[done..], |place| firsts.push((done + place) as i64));
            done += BATCH;
        }
        let mostly_new = 2 * (firsts.len() - before) > count * BATCH;
        round = if mostly_new { 1 } else { LONGEST_ROUND.min(2 * round) };
    }
    Ok(())
}

/// The keys of the batch of `x` at `start`. They are equal exactly where the elements are.
fn load_keys<'k>(x: &Array<'_>, start: usize, keys: &'k mut [u64; BATCH]) -> &'k [u64] {
    with_word!(x.dtype, W => {
        load_words(&words::<W>(x)[start..], Order::new(x.dtype, false), start, keys)
    })
}

fn load_words<'k, W: Word>(
    x: &[W],
    order: Order<W>,
    start: usize,
    keys: &'k mut [u64],
) -> &'k [u64] {
    vectorized(
        #[inline(always)]
        |_| {
            let (order, start) = (order, start as u64);
            for (i, (key, &bits)) in keys.iter_mut().zip(x).enumerate() {
                // The keys above infinity are free, and are enough for each NaN to have its own.
                *key =
                    if order.is_nan(bits) { !(start + i as u64) } else { order.key(bits).into() };
            }
        },
    );
    &keys[..x.len().min(keys.len())]
}

/// The least key and the span of the keys, if a slot for each is no more than hashing would take.
fn narrow_range(x: &Array<'_>) -> Option<(u64, usize)> {
    let (len, mut keys) = (x.layout.len(), [0; BATCH]);
    let (mut least, mut greatest) = (u64::MAX, 0);
    for start in (0..len).step_by(BATCH) {
        let (low, high) = extremes(load_keys(x, start, &mut keys));
        (least, greatest) = (least.min(low), greatest.max(high));
        if greatest - least >= (2 * len + 1024).min(MOST_KEYS) as u64 {
            return None;
        }
    }
    Some((least, greatest.saturating_sub(least) as usize + 1))
}

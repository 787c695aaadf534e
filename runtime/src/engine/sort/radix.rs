//! Sorting 64-bit keys by their digits.

use crate::engine::index::counts_to_starts;
use crate::engine::threads::SharedSlice;
use crate::engine::{threads, vectorized};

/// Below this many keys, comparing costs less than counting digits.
const RADIX_FROM: usize = 192;
/// From this many, keys are first split into buckets that fit a cache and can go to any thread.
const SPLIT_FROM: usize = 1 << 16;
const NARROW_DIGIT: u32 = 8;
const WIDE_DIGIT: u32 = 11;

/// Sorts keys that are already in order of their lowest `sorted_bits`, using as many `spare` ones.
/// Passes over the top bits that vary leave few ties, and only those are sorted further.
pub(super) fn sort_keys(keys: &mut [u64], spare: &mut [u64], sorted_bits: u32) {
    if keys.len() < RADIX_FROM {
        return keys.sort_unstable();
    }
    let (least, greatest) = extremes(keys);
    let least = least >> sorted_bits << sorted_bits;
    let top = bit_len(greatest - least);
    if top <= sorted_bits {
        return;
    }
    let spare = &mut spare[..keys.len()];
    if keys.len() >= SPLIT_FROM {
        let shift = top.saturating_sub(NARROW_DIGIT).max(sorted_bits);
        return sort_buckets(keys, spare, Digit { least, shift }, sorted_bits);
    }
    let bottom = sort_top_bits(keys, spare, least, sorted_bits, top);
    if bottom > sorted_bits {
        let ties = keys.chunk_by_mut(|a, b| (a - least) >> bottom == (b - least) >> bottom);
        ties.filter(|tied| tied.len() > 1).for_each(|tied| sort_keys(tied, spare, sorted_bits));
    }
}

/// Sorts by enough of the bits from `lowest` to `top` of `key - least` to part most keys, and
/// returns the lowest that it used.
fn sort_top_bits(keys: &mut [u64], spare: &mut [u64], least: u64, lowest: u32, top: u32) -> u32 {
    let widest = if keys.len() < 4096 { NARROW_DIGIT } else { WIDE_DIGIT };
    // A float's sign and exponent take up bits but part few keys, hence the margin.
    let passes = (top - lowest).min(bit_len(keys.len() as u64) + 10).div_ceil(widest);
    let bottom = top.saturating_sub(passes * widest).max(lowest);
    let bits = (top - bottom).div_ceil(passes);
    let ends = &mut [0; 1 << WIDE_DIGIT][..1 << bits];
    let (mut from, mut to) = (&mut *keys, &mut *spare);
    for pass in 0..passes {
        distribute(from, to, Digit { least, shift: bottom + pass * bits }, ends);
        std::mem::swap(&mut from, &mut to);
    }
    if passes % 2 == 1 {
        keys.copy_from_slice(spare);
    }
    bottom
}

/// Splits by the top digit, and sorts each bucket on its own.
fn sort_buckets(keys: &mut [u64], spare: &mut [u64], digit: Digit, sorted_bits: u32) {
    let mut bounds = [0; (1 << NARROW_DIGIT) + 1];
    distribute(keys, spare, digit, &mut bounds[1..]);
    let nanoseconds = 8 * keys.len();
    let (keys, spare) = (SharedSlice::new(keys), SharedSlice::new(spare));
    threads::for_each(1 << NARROW_DIGIT, nanoseconds, &|bucket| {
        let range = bounds[bucket]..bounds[bucket + 1];
        // SAFETY: the bounds ascend, so buckets do not overlap.
        let (home, bucket) = unsafe { (keys.part(range.clone()), spare.part(range)) };
        sort_keys(bucket, home, sorted_bits);
        home.copy_from_slice(bucket);
    });
}

/// The bits of `key - least` from `shift` up.
#[derive(Clone, Copy)]
struct Digit {
    least: u64,
    shift: u32,
}

/// A stable counting sort into as many buckets as there are `ends`, which is a power of two.
fn distribute(from: &[u64], to: &mut [u64], Digit { least, shift }: Digit, ends: &mut [usize]) {
    let mask = ends.len() - 1;
    let bucket = |key: u64| ((key - least) >> shift) as usize & mask;
    ends.fill(0);
    from.iter().for_each(|&key| ends[bucket(key)] += 1);
    counts_to_starts(ends);
    for &key in from {
        let end = &mut ends[bucket(key)];
        to[*end] = key;
        *end += 1;
    }
}

pub(super) fn bit_len(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// The least and the greatest.
pub(super) fn extremes(keys: &[u64]) -> (u64, u64) {
    let widen = |(least, greatest): (u64, u64), &key: &u64| (least.min(key), greatest.max(key));
    vectorized(
        #[inline(always)]
        |_| keys.iter().fold((u64::MAX, 0), widen),
    )
}

//! Attention for one token, which takes about as long as its keys and values take to read.
//!
//! The keys are cut into *parts* by their number alone. Each part gives every row a [`Partial`]
//! result, and those are then joined.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::heads::{Heads, greater, normaliser, weight};
use crate::engine::array::chunks;
use crate::engine::cpu::{MAX_LANES, load, prefetch_row, store, tile_vectors, with_simd};
use crate::engine::matmul::dot_products;
use crate::engine::memory::Scratch;
use crate::engine::threads::{self, cut};
use crate::engine::{Math, Result, vectorized};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// The rows that share each load of a key or a value.
const ROWS: usize = 4;
/// With more rows, the lanes of a panel are full enough.
const MOST_ROWS: usize = 2 * ROWS;
/// The most keys in a part. Those of all heads stay in L2 from one head to the next.
const PART_KEYS: usize = 64;
/// How many keys ahead one is prefetched.
const LOOKAHEAD: usize = 8;
/// The keys of a model's cache come from memory, at roughly this many bytes a nanosecond.
const BYTES_PER_NANOSECOND: usize = 12;

pub(super) fn suits(heads: &Heads<'_>) -> bool {
    let has_vectors = heads.depth >= MAX_LANES && heads.width.is_multiple_of(MAX_LANES);
    heads.tokens == 1 && heads.rows() <= MOST_ROWS && has_vectors
}

/// What follows a row's weighted sum of some values.
#[derive(Clone, Copy)]
struct Partial {
    peak: f32,
    total: f32,
}

/// # Safety
/// `heads` must be valid.
pub(super) unsafe fn run(heads: &Heads<'_>) -> Result<()> {
    assert!(suits(heads));
    let (items, rows, width) = (heads.items(), heads.rows(), heads.width);
    let (parts, pitch) = (heads.keys.div_ceil(PART_KEYS), width + MAX_LANES);
    let partials = Scratch::<f32>::with_capacity(parts * items * rows * pitch, heads.site)?;
    let partial = |part: usize, item: usize, row: usize| {
        partials.data().wrapping_add(((part * items + item) * rows + row) * pitch)
    };
    let bytes = items * heads.keys * (heads.depth + width) * size_of::<f32>();
    threads::for_ranges(parts * items, bytes / BYTES_PER_NANOSECOND, &|tasks| {
        // SAFETY: each task has partial results of its own.
        with_simd!(|simd, math| unsafe {
            let keys = |task: usize| cut(heads.keys, 1, parts, task / items);
            let first_key =
                |task: usize| heads.k.token(task % items, keys(task).start).cast_const();
            for task in tasks {
                let (part, item) = (task / items, task % items);
                let next = first_key((task + 1).min(parts * items - 1));
                for rows in chunks(0..rows, ROWS) {
                    let to = (partial(part, item, rows.start), pitch);
                    attend(simd, math, heads, item, rows, (keys(task), next), to);
                }
            }
        })
    });
    vectorized(
        #[inline(always)]
        // SAFETY: the tasks have filled every partial result, and each row of the result is writable.
        |math| unsafe {
            for (item, row) in (0..items).flat_map(|item| (0..rows).map(move |row| (item, row))) {
                let ending = |part| *partial(part, item, row).add(width).cast::<Partial>();
                let peak = (0..parts)
                    .fold(f32::NEG_INFINITY, |peak, part| greater(peak, ending(part).peak));
                heads.result.row(item, row).write_bytes(0, width);
                let (result, mut total) =
                    (from_raw_parts_mut(heads.result.row(item, row), width), 0.0);
                for part in 0..parts {
                    let share = weight(math, ending(part).peak, peak);
                    total += share * ending(part).total;
                    let sums = from_raw_parts(partial(part, item, row), width);
                    result.iter_mut().zip(sums).for_each(|(result, sum)| *result += share * sum);
                }
                let factor = normaliser(total);
                result.iter_mut().for_each(|result| *result *= factor);
            }
        },
    );
    Ok(())
}

/// Writes the partial results of up to [`ROWS`] rows, `pitch` apart. To keep memory busy, it
/// prefetches its values while it reads its keys, and the next task's keys while it reads its values.
///
/// # Safety
/// The heads must be valid and suit this kernel, and `to` must have room.
#[inline(always)]
unsafe fn attend<S: Simd>(
    simd: S,
    math: Math,
    heads: &Heads<'_>,
    item: usize,
    rows: Range<usize>,
    (keys, next_keys): (Range<usize>, *const f32),
    (to, pitch): (*mut f32, usize),
) {
    assert!(keys.len() <= PART_KEYS);
    let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    // The keys that the mask shows come first, and the last of those stands in for any past them.
    let (mut shown, mut count) = ([0; PART_KEYS + LOOKAHEAD + 4], 0);
    for key in keys.clone() {
        shown[count] = key;
        // SAFETY: it is one of the keys.
        count +=
            usize::from(heads.mask.as_ref().is_none_or(|mask| unsafe { *mask.at(item, 0, key) }));
    }
    let last = shown[count.saturating_sub(1)];
    shown[count..].fill(last);
    let [first_key, first_value] =
        [&heads.k, &heads.v].map(|rows| rows.token(item, 0).cast_const());
    let key = |at: usize| first_key.wrapping_offset(shown[at] as isize * heads.k.step);
    let value = |at: usize| first_value.wrapping_offset(shown[at] as isize * heads.v.step);
    let queries: [_; ROWS] =
        std::array::from_fn(|i| heads.q.row(item, (rows.start + i).min(rows.end - 1)).cast_const());
    let mut weights = [[0.0; PART_KEYS]; ROWS];
    // SAFETY: the last row and key stand in for any past them, and only real rows are written.
    unsafe {
        for at in (0..count).step_by(4) {
            for j in at..at + 4 {
                prefetch_row(key(j + LOOKAHEAD).cast(), heads.depth * size_of::<f32>());
                prefetch_row(value(j).cast(), heads.width * size_of::<f32>());
            }
            let four = [key(at), key(at + 1), key(at + 2), key(at + 3)];
            let scores = dot_products::<S, f32, ROWS, 4, 1>(simd, queries, four, heads.depth, 0);
            for i in 0..ROWS {
                weights[i][at..at + 4].copy_from_slice(&scores[i]);
            }
        }
        for (i, weights) in weights[..rows.len()].iter_mut().enumerate() {
            for (at, score) in weights.iter_mut().enumerate() {
                *score = if at < count { *score * heads.scale } else { f32::NEG_INFINITY };
            }
            if let Some(bias) = &heads.bias {
                (0..count).for_each(|at| weights[at] += *bias.at(item, 0, shown[at]));
            }
            let (mut peaks, mut totals) = (S::f32s::splat(simd, f32::NEG_INFINITY), zero);
            for scores in weights.chunks_exact(lanes) {
                peaks = peaks.max(S::f32s::from_slice(simd, scores));
            }
            let peak = peaks.reduce_max();
            weights.iter_mut().for_each(|score| *score = weight(math, *score, peak));
            for weights in weights.chunks_exact(lanes) {
                totals += S::f32s::from_slice(simd, weights);
            }
            let total = totals.reduce_sum();
            to.add(i * pitch + heads.width).cast::<Partial>().write(Partial { peak, total });
        }
        let vectors = tile_vectors::<S::f32s>();
        for first in (0..heads.width).step_by(vectors * lanes) {
            let column = |j: usize| (first + j * lanes).min(heads.width - lanes);
            let mut sums = [[zero; 4]; ROWS];
            for at in 0..count {
                if first == 0 {
                    let next = next_keys.wrapping_offset(at as isize * heads.k.step);
                    prefetch_row(next.cast(), heads.depth * size_of::<f32>());
                }
                for j in 0..vectors {
                    let value: S::f32s = load(simd, value(at).add(column(j)));
                    for i in 0..ROWS {
                        sums[i][j] = value.mul_add(weights[i][at], sums[i][j]);
                    }
                }
            }
            for i in (0..ROWS).filter(|&i| i < rows.len()) {
                for j in 0..vectors {
                    store(sums[i][j], to.add(i * pitch + column(j)));
                }
            }
        }
    }
}

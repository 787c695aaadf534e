//! A few tokens by many rows of weights, which takes as long as memory does to deliver those.
//!
//! A row is read in *steps* of one or two vectors. For quantised weights a step is a few blocks,
//! and the last step overlaps the one before. Each token is packed to match, with zeros there.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::dot::{Dot, Floats, Ints, bf16_bits, offset, unpack};
use super::entry::Call;
use super::outputs::{Output, share_rows, total_rows};
use crate::element::{BLOCK, is_type};
use crate::engine::Result;
use crate::engine::cpu::{CACHE_LINE, load, prefetch, prefetch_lines};
use crate::engine::math::Narrow;
use crate::engine::matmul::totals;
use crate::engine::memory::Scratch;
use crate::engine::quantised::RoundedBlock;
use crate::engine::threads::team_size;
use fearless_simd::{Bytes, Simd, SimdBase, SimdFloat, SimdInt};
use std::ops::Range;

/// The rows that share each load of a token. They are a quarter of the matrix apart, since memory
/// delivers four separate streams about a third faster than four neighbouring rows.
const ROWS: usize = 4;
/// How far ahead each stream is prefetched. Together that is what a core reads during one wait.
const PREFETCH_BYTES: usize = 2 << 10;
/// What a task reads, unless a thread's whole share is less. A task that ends has prefetched past
/// its rows, and with so many bytes that waste is 3%.
const TASK_BYTES: usize = 32 * ROWS * PREFETCH_BYTES;
/// A model's weights come from memory, at roughly this many bytes a nanosecond until the
/// prefetches have got ahead.
const BYTES_PER_NANOSECOND: usize = 12;

/// Whether this kernel is the quicker. Each token takes a pass over the rows, where GEMM takes one
/// for a whole vector of tokens, but must unpack the rows first.
pub(super) fn suits<W: Narrow, D: Dot>(_: D, call: &Call<'_>) -> bool {
    call.tokens() <= (D::LANES / 3).max(2) && call.depth >= step_len::<W, D>()
}

/// The elements in a step.
const fn step_len<W: Narrow, D: Dot>() -> usize {
    if is_type!(W, BF16) { 2 * D::LANES } else { D::LANES / 4 * BLOCK }
}

/// The words in a step of a packed token. For `bf16` they are a vector of its even elements and one
/// of its odd ones. Otherwise they are two of codes, one that the sums start from, and one of scales.
const fn step_words<W: Narrow, D: Dot>() -> usize {
    D::LANES * if is_type!(W, BF16) { 2 } else { 4 }
}

/// # Safety
/// Each output must be valid, and hold `W`s.
pub(super) unsafe fn run<W: Narrow, D: Dot>(dot: D, call: &Call<'_>) -> Result<()> {
    let (depth, tokens) = (call.depth, call.tokens());
    assert!(depth >= step_len::<W, D>());
    let words = depth.div_ceil(step_len::<W, D>()) * step_words::<W, D>();
    let mut packed = Scratch::<i32>::zeroed(tokens * words, call.site)?;
    dot.simd().vectorize(
        #[inline(always)]
        || {
            for (token, to) in packed.chunks_exact_mut(words).enumerate() {
                pack_token::<W, D>(dot, call.token(token), to);
            }
        },
    );
    let bytes = total_rows(call.outputs) * call.blocks() * W::DTYPE.block_bytes();
    let nanoseconds = bytes / BYTES_PER_NANOSECOND;
    let team = team_size(nanoseconds);
    let tasks = team * (bytes / team / TASK_BYTES).max(1);
    share_rows(call.outputs, tasks, nanoseconds, &|output, rows| {
        dot.simd().vectorize(
            #[inline(always)]
            // SAFETY: the output is valid, and these rows of each stream are this task's own.
            || unsafe {
                let rows = rows.start / ROWS..rows.end.div_ceil(ROWS);
                multiply::<W, D>(dot, (&packed, words), depth, output, rows)
            },
        );
        Ok(())
    })
}

#[inline(always)]
fn pack_token<W: Narrow, D: Dot>(dot: D, token: &[[f32; BLOCK]], to: &mut [i32]) {
    let (lanes, words) = (D::LANES, step_words::<W, D>());
    if is_type!(W, BF16) {
        let round = |x: f32| bf16_bits(x) << 16;
        for (step, to) in
            token.as_flattened().chunks_exact(2 * lanes).zip(to.chunks_exact_mut(words))
        {
            for lane in 0..lanes {
                (to[lane], to[lanes + lane]) = (round(step[2 * lane]), round(step[2 * lane + 1]));
            }
        }
        return;
    }
    let blocks_per_step = lanes / 4;
    for (index, block) in token.iter().enumerate() {
        let RoundedBlock { codes, sum_of_codes, scale } = RoundedBlock::new(dot.simd(), block);
        let step = index / blocks_per_step;
        let lane = 4 * (index - (step * blocks_per_step).min(token.len() - blocks_per_step));
        let to = &mut to[step * words..][..words];
        let word = |at: usize| i32::from_ne_bytes(std::array::from_fn(|i| codes[4 * at + i] as u8));
        to[lane..][..4].copy_from_slice(&[0, 1, 2, 3].map(word));
        to[lanes + lane..][..4].copy_from_slice(&[4, 5, 6, 7].map(word));
        to[2 * lanes + lane] = sum_of_codes.wrapping_mul(-offset::<D, W>());
        to[3 * lanes + lane..][..4].fill(scale.to_bits() as i32);
    }
}

/// Writes the results of some rows of each stream, for each token of `words` in `packed`.
///
/// # Safety
/// The output must be valid, and hold `W`s.
#[inline(always)]
unsafe fn multiply<W: Narrow, D: Dot>(
    dot: D,
    (packed, words): (&[i32], usize),
    depth: usize,
    output: &Output,
    rows: Range<usize>,
) {
    let (simd, lanes, step_len) = (dot.simd(), D::LANES, step_len::<W, D>());
    let bytes = |elements: usize| elements * W::DTYPE.block_bytes() / BLOCK;
    let (step_bytes, last_step) = (bytes(step_len), bytes(depth - step_len));
    let stream_len = output.rows.div_ceil(ROWS);
    for offset in (0..PREFETCH_BYTES).step_by(CACHE_LINE) {
        for i in 0..ROWS {
            prefetch(output.row(rows.start + i * stream_len).wrapping_add(offset));
        }
    }
    for top in rows {
        let starts: [_; ROWS] = std::array::from_fn(|i| output.row(top + i * stream_len));
        for (token, packed) in packed.chunks_exact(words).enumerate() {
            let mut sums = [Floats::<D>::splat(simd, 0.0); ROWS];
            for (step, x) in packed.chunks_exact(step_words::<W, D>()).enumerate() {
                let at = (step * step_bytes).min(last_step);
                let vector =
                    |index: usize| Ints::<D>::from_slice(simd, &x[index * lanes..][..lanes]);
                for i in 0..ROWS {
                    let weights = starts[i].wrapping_add(at);
                    prefetch_lines(weights.wrapping_add(PREFETCH_BYTES), step_bytes);
                    if is_type!(W, BF16) {
                        // SAFETY: the step is within the row.
                        let pairs: <D::S as Simd>::u16s = unsafe { load(simd, weights.cast()) };
                        let pairs: Ints<D> = pairs.bitcast();
                        let [even, odd] =
                            [pairs << 16, pairs & !0xffff].map(Bytes::bitcast::<Floats<D>>);
                        let sum = even.mul_add(vector(0).bitcast::<Floats<D>>(), sums[i]);
                        sums[i] = odd.mul_add(vector(1).bitcast::<Floats<D>>(), sum);
                    } else {
                        // SAFETY: the step is within the row.
                        let (stored, scales) = unsafe { dot.blocks::<W>(weights) };
                        let [first, last] = unpack::<D, W, _>(stored);
                        let exact = dot.bytes::<W>(
                            dot.bytes::<W>(vector(2), first, vector(0)),
                            last,
                            vector(1),
                        );
                        let scales = scales * vector(3).bitcast::<Floats<D>>();
                        sums[i] = exact.to_float::<Floats<D>>().mul_add(scales, sums[i]);
                    }
                }
            }
            let [sums] = totals::<D::S, _, 1, ROWS>([sums]);
            for (row, sum) in (0..ROWS).map(|i| top + i * stream_len).zip(sums) {
                if row < output.rows {
                    // SAFETY: it is this token's result for a row of this task.
                    unsafe { output.result.add(token * output.rows + row).write(sum) };
                }
            }
        }
    }
}

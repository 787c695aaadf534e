//! The inner loops: the only part of a fused loop that is compiled for each kernel.

use super::feed::bits;
use super::inputs::Inputs;
use super::masked::MASKED;
use super::tile::{ACCUMULATOR_BYTES, Work};
use crate::Element;
use crate::engine::cpu::{non_temporal, with_simd};
use crate::engine::{Math, vectorized};
use fearless_simd::Simd;
use std::mem::MaybeUninit;

/// How many rows of accumulators a sum keeps with the widest vectors.
const ROWS_TOGETHER: usize = 3;

/// The elements that a map computes at a time, where there are masks for what is left.
const BLOCK: usize = 4 * MASKED;
/// How many elements ahead an uncached map prefetches.
const AHEAD: usize = 1024;

/// # Safety
/// As for [`Described::run`](super::tile::Described::run), with `SCALARS | STEADY` held.
#[inline(always)]
pub(super) unsafe fn map_rows<const SCALARS: u32, const STEADY: u32, I: Inputs, O: Element>(
    work: &Work,
    f: impl Fn(Math, I) -> O,
) {
    // SAFETY: the caller's promise is passed on.
    with_simd!(|simd, math| unsafe {
        match math.is_widest() {
            true => map_blocks::<_, SCALARS, STEADY, I, O>(simd, math, work, f),
            false => map_strip::<SCALARS, STEADY, I, O>(math, work, 0, work.cols, &f),
        }
    })
}

/// Maps `cols` columns of each row, from column `at` on.
///
/// # Safety
/// As for [`map_rows`], and they must be within the work.
#[inline(always)]
unsafe fn map_strip<const SCALARS: u32, const STEADY: u32, I: Inputs, O: Element>(
    math: Math,
    work: &Work,
    at: usize,
    cols: usize,
    f: &impl Fn(Math, I) -> O,
) {
    let Work { inputs, out, out_row, rows, .. } = *work;
    // SAFETY: every position is within the work.
    unsafe {
        let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
        for row in 0..if cols > 0 { rows } else { 0 } {
            let start = out.cast::<MaybeUninit<O>>().offset(row as isize * out_row).add(at);
            let held = I::read(&inputs, [row, 0, 0], SCALARS, scalars);
            fill_row(
                std::slice::from_raw_parts_mut(start, cols),
                #[inline(always)]
                |col| f(math, I::read(&inputs, [row, 0, at + col], SCALARS | STEADY, held)),
            );
        }
    }
}

/// Maps whole blocks of each row, and then what is left in strips.
///
/// # Safety
/// As for [`map_rows`].
#[inline(always)]
unsafe fn map_blocks<S: Simd, const SCALARS: u32, const STEADY: u32, I: Inputs, O: Element>(
    simd: S,
    math: Math,
    work: &Work,
    f: impl Fn(Math, I) -> O,
) {
    let Work { inputs, out, out_row, rows, cols, uncached, .. } = *work;
    let start = |row: usize| out.cast::<O>().wrapping_offset(row as isize * out_row);
    let whole = cols / BLOCK * BLOCK;
    // SAFETY: every position is within the work, and an uncached row is aligned.
    unsafe {
        let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
        for row in 0..if whole > 0 { rows } else { 0 } {
            let (held, mut at) = (I::read(&inputs, [row, 0, 0], SCALARS, scalars), 0);
            while at < whole {
                let mut values = [MaybeUninit::uninit(); BLOCK];
                fill_row(
                    &mut values,
                    #[inline(always)]
                    |col| f(math, I::read(&inputs, [row, 0, at + col], SCALARS | STEADY, held)),
                );
                let place = start(row).add(at).cast();
                if uncached {
                    I::prefetch(&inputs, [row, 0, at + AHEAD], BLOCK, SCALARS | STEADY);
                    non_temporal::store::<true, _, _>(simd, &values, place);
                } else {
                    place.write(values);
                }
                at += BLOCK;
            }
        }
        // Going down a strip takes fewer instructions than a short loop in each row.
        let mut at = whole;
        while at + MASKED <= cols {
            map_strip::<SCALARS, STEADY, I, O>(math, work, at, MASKED, &f);
            at += MASKED;
        }
        // LLVM sees that this is less than a vector, and makes one step of it under a mask.
        map_strip::<SCALARS, STEADY, I, O>(math, work, at, cols % MASKED, &f);
    }
}

/// A function of its own, since a `&mut` parameter tells LLVM that no input overlaps `out`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn fill_row<O>(out: &mut [MaybeUninit<O>], mut value: impl FnMut(usize) -> O) {
    for col in 0..out.len() {
        out[col] = MaybeUninit::new(value(col));
    }
}

/// # Safety
/// As for [`Described::run`](super::tile::Described::run), with `SCALARS | STEADY` held and a 32- or 64-bit output.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn sum_rows<
    const SCALARS: u32,
    const STEADY: u32,
    const SHARED: u32,
    I: Inputs,
    O: Element,
>(
    work: &Work,
    f: impl Fn(Math, O, I) -> O,
) {
    vectorized(
        #[inline(always)]
        move |math| {
            let Work { inputs, out, out_row, rows, depth, .. } = *work;
            let lanes = ACCUMULATOR_BYTES / size_of::<O>();
            // SAFETY: every position is within the work.
            unsafe {
                let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
                // Where a row's sums are few vectors, further rows keep the adders busy. They share
                // the inputs in `SHARED`, so if those differ, each of them is the first again.
                let together = if math.is_widest() { ROWS_TOGETHER } else { 1 };
                let is_shared = |input: usize| inputs[input].assume_init_ref().row == 0;
                let step =
                    usize::from(bits(SHARED & !STEADY & ((1 << I::COUNT) - 1)).all(is_shared));
                let mut first = 0;
                while first < rows {
                    let row = |index: usize| (first + index * step).min(rows - 1);
                    let mut sums = [[O::default(); ACCUMULATOR_BYTES / 4]; ROWS_TOGETHER];
                    for term in 0..depth {
                        let mut held = [scalars; ROWS_TOGETHER];
                        for index in 0..together {
                            held[index] = I::read(&inputs, [row(index), term, 0], SCALARS, scalars);
                        }
                        for lane in 0..lanes {
                            let shared =
                                I::read(&inputs, [first, term, lane], SCALARS | STEADY, held[0]);
                            for index in 0..together {
                                let at = [row(index), term, lane];
                                let own = I::read(&inputs, at, SCALARS | STEADY, held[index]);
                                let values = shared.choose(SHARED & !STEADY, own);
                                sums[index][lane] = f(math, sums[index][lane], values);
                            }
                        }
                    }
                    for index in 0..together {
                        let start = out.cast::<O>().offset(row(index) as isize * out_row);
                        // A debug build's check of a `copy` would keep the sums out of registers.
                        *start.cast::<[u8; ACCUMULATOR_BYTES]>() = *sums[index].as_ptr().cast();
                    }
                    first = row(together - 1) + 1;
                }
            }
        },
    );
}

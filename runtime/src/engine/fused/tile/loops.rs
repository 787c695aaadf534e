//! The inner loops of a tile: the only part of a map or reduction that is compiled for each kernel.

use super::{ACCUMULATOR_BYTES, TileArgs};
use crate::Element;
use crate::engine::cpu::{Angles, load, non_temporal, store, with_angles, with_simd};
use crate::engine::fused::combine::{FoldFloat, SUM};
use crate::engine::fused::inputs::{Inputs, set_bits};
use crate::engine::{Math, vectorized};
use fearless_simd::{Select, Simd, SimdBase, SimdMask};
use std::mem::MaybeUninit;

/// The `f32`s in an AVX-512 vector.
pub(super) const AVX512_LANES: usize = 16;
/// With AVX-512 a map computes this many elements at a time, so that four vectors overlap.
const UNROLLED: usize = 4 * AVX512_LANES;
/// A row of accumulators is only four AVX-512 vectors, so a sum keeps this many rows. Twelve
/// vectors keep the adders busy, and leave 20 registers for the arithmetic.
const AVX512_SUM_ROWS: usize = 3;
/// A map with non-temporal stores prefetches this many elements ahead. That is a page of `f32`s,
/// at whose end the hardware's prefetcher stops.
const PREFETCH_DISTANCE: usize = 1024;
/// A map that only reads memory gets through it sooner, and so prefetches further ahead.
const READING_DISTANCE: usize = 4 * PREFETCH_DISTANCE;

/// # Safety
/// `args` must meet its type's conditions, and must broadcast `SCALARS | BROADCAST`.
#[inline(always)]
pub(super) unsafe fn map_rows<
    const SCALARS: u32,
    const BROADCAST: u32,
    const HAS_ANGLES: bool,
    I: Inputs,
    O: Element,
>(
    args: &TileArgs,
    f: impl Fn(Math, I) -> O,
) {
    // SAFETY: each loop covers just the tile, and changes no input.
    with_simd!(|simd, math| unsafe {
        with_angles!(HAS_ANGLES, |math| {
            let is_again = HAS_ANGLES && matches!(math.angles, Angles::Either);
            if is_again && args.non_temporal {
                // The first run's stores must land before these overwrite them.
                drop(non_temporal::Fence::default());
            }
            match math.is_widest() && !is_again {
                true => map_unrolled::<_, SCALARS, BROADCAST, I, O>(simd, math, args, &f),
                false => map_columns::<SCALARS, BROADCAST, I, O>(math, args, 0, args.cols, &f),
            }
        })
    })
}

/// Maps `cols` columns of each row, from column `at` on.
///
/// # Safety
/// As for [`map_rows`], and those columns must be within the tile.
#[inline(always)]
unsafe fn map_columns<const SCALARS: u32, const BROADCAST: u32, I: Inputs, O: Element>(
    math: Math,
    args: &TileArgs,
    at: usize,
    cols: usize,
    f: &impl Fn(Math, I) -> O,
) {
    let TileArgs { inputs, out, out_row, rows, .. } = *args;
    // SAFETY: every position is within the tile.
    unsafe {
        let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
        for row in 0..if cols > 0 { rows } else { 0 } {
            let start = out.cast::<MaybeUninit<O>>().offset(row as isize * out_row).add(at);
            let broadcast = I::read(&inputs, [row, 0, 0], SCALARS, scalars);
            fill_row(
                std::slice::from_raw_parts_mut(start, cols),
                #[inline(always)]
                |col| f(math, I::read(&inputs, [row, 0, at + col], SCALARS | BROADCAST, broadcast)),
            );
        }
    }
}

/// Maps four vectors of each row at a time, and then the columns that are left.
///
/// # Safety
/// As for [`map_rows`].
#[inline(always)]
unsafe fn map_unrolled<S: Simd, const SCALARS: u32, const BROADCAST: u32, I: Inputs, O: Element>(
    simd: S,
    math: Math,
    args: &TileArgs,
    f: &impl Fn(Math, I) -> O,
) {
    let TileArgs { inputs, out, out_row, rows, cols, non_temporal, prefetches, .. } = *args;
    let distance = if non_temporal { PREFETCH_DISTANCE } else { READING_DISTANCE };
    let start = |row: usize| out.cast::<O>().wrapping_offset(row as isize * out_row);
    let whole = cols / UNROLLED * UNROLLED;
    // SAFETY: every position is within the tile, and non-temporal rows start on cache lines.
    unsafe {
        let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
        for row in 0..if whole > 0 { rows } else { 0 } {
            let (broadcast, mut at) = (I::read(&inputs, [row, 0, 0], SCALARS, scalars), 0);
            while at < whole {
                let mut values = [MaybeUninit::uninit(); UNROLLED];
                fill_row(
                    &mut values,
                    #[inline(always)]
                    |col| {
                        f(
                            math,
                            I::read(&inputs, [row, 0, at + col], SCALARS | BROADCAST, broadcast),
                        )
                    },
                );
                let place = start(row).add(at).cast();
                if non_temporal | prefetches {
                    I::prefetch(&inputs, [row, 0, at + distance], UNROLLED, SCALARS | BROADCAST);
                }
                if non_temporal {
                    non_temporal::store::<true, _, _>(simd, &values, place);
                } else {
                    place.write(values);
                }
                at += UNROLLED;
            }
            if prefetches {
                I::prefetch(&inputs, [row, 0, at + distance], UNROLLED, SCALARS | BROADCAST);
            }
        }
        // Going down the rows, a vector wide, takes fewer instructions than a loop in each row.
        let mut at = whole;
        while at + AVX512_LANES <= cols {
            map_columns::<SCALARS, BROADCAST, I, O>(math, args, at, AVX512_LANES, f);
            at += AVX512_LANES;
        }
        // LLVM sees that this is less than a vector, and makes it one masked vector operation.
        map_columns::<SCALARS, BROADCAST, I, O>(math, args, at, cols % AVX512_LANES, f);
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

/// Adds up each row's values in registers, and stores one vector of partial sums in their place.
///
/// # Safety
/// `args` must meet its type's conditions for adding up.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn add_up_rows<S: Simd, const SCALARS: u32, I: Inputs, O: FoldFloat + Element>(
    simd: S,
    math: Math,
    args: &TileArgs,
    f: impl Fn(Math, I) -> O,
) {
    let TileArgs { inputs, out, out_row, rows, cols, prefetches, .. } = *args;
    let (step, zero) = (4 * O::LANES, O::Vector::<S>::splat(simd, O::IDENTITIES[SUM as usize]));
    // SAFETY: a row has at least one step, and the last step ends with it.
    unsafe {
        let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
        for row in 0..rows {
            let (mut sums, mut added) = ([zero; 4], 0);
            while added < cols {
                let (at, mut values) = (added.min(cols - step), [MaybeUninit::uninit(); UNROLLED]);
                fill_row(
                    &mut values[..step],
                    #[inline(always)]
                    |col| f(math, I::read(&inputs, [row, 0, at + col], SCALARS, scalars)),
                );
                if prefetches {
                    I::prefetch(&inputs, [row, 0, at + 2 * PREFETCH_DISTANCE], step, SCALARS);
                }
                let mut terms = [zero; 4];
                for i in 0..4 {
                    terms[i] = load(simd, values.as_ptr().cast::<O>().add(i * O::LANES));
                }
                // The last step may overlap the one before.
                if at < added {
                    for i in 0..4 {
                        let is_new = u64::MAX << (added - at) >> (i * O::LANES);
                        let is_new =
                            <O::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, is_new);
                        terms[i] = is_new.select(terms[i], zero);
                    }
                }
                for i in 0..4 {
                    sums[i] += terms[i];
                }
                added += step;
            }
            let total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            store(total, out.cast::<O>().offset(row as isize * out_row));
        }
    }
}

/// Sums over the depth in registers. The inputs in `SHARED` are likely to be the same for all rows.
///
/// # Safety
/// As for [`map_rows`], and the tile must have a depth.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn sum_rows<
    const SCALARS: u32,
    const BROADCAST: u32,
    const SHARED: u32,
    I: Inputs,
    O: Element,
>(
    args: &TileArgs,
    f: impl Fn(Math, O, I) -> O,
) {
    vectorized(
        #[inline(always)]
        move |math| {
            let TileArgs { inputs, out, out_row, rows, depth, .. } = *args;
            let lanes = ACCUMULATOR_BYTES / size_of::<O>();
            // SAFETY: every position is within the tile.
            unsafe {
                let scalars = I::read(&inputs, [0; 3], 0, I::ZERO);
                // Rows that are summed together load the inputs in `SHARED` once. If those do differ
                // between rows, `step` is 0 and the same row is computed several times.
                let together = if math.is_widest() { AVX512_SUM_ROWS } else { 1 };
                let is_shared = |input: usize| inputs[input].assume_init_ref().row == 0;
                let step = usize::from(
                    set_bits(SHARED & !BROADCAST & ((1 << I::COUNT) - 1)).all(is_shared),
                );
                let mut first = 0;
                while first < rows {
                    let row = |index: usize| (first + index * step).min(rows - 1);
                    let mut sums = [[O::default(); ACCUMULATOR_BYTES / 4]; AVX512_SUM_ROWS];
                    for term in 0..depth {
                        let mut broadcast = [scalars; AVX512_SUM_ROWS];
                        for index in 0..together {
                            broadcast[index] =
                                I::read(&inputs, [row(index), term, 0], SCALARS, scalars);
                        }
                        for lane in 0..lanes {
                            let shared = I::read(
                                &inputs,
                                [first, term, lane],
                                SCALARS | BROADCAST,
                                broadcast[0],
                            );
                            for index in 0..together {
                                let at = [row(index), term, lane];
                                let own =
                                    I::read(&inputs, at, SCALARS | BROADCAST, broadcast[index]);
                                let values = shared.select(SHARED & !BROADCAST, own);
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

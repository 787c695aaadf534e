//! The innermost loop of a sparse product.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::super::vector::{MAX_LANES, load, store, turn};
use super::{STAGED, VECTORS};
use crate::engine::math::with_simd;
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// Some terms of some columns, for each of `rows`.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    /// `[rows, terms]`, with `pitch` elements between rows, and a mask of the nonzero ones of each.
    pub factors: *const f32,
    pub pitch: usize,
    pub masks: *const u64,
    pub rows: usize,
    /// `[terms, VECTORS]`
    pub dense: *const f32,
    pub terms: usize,
    /// `[rows, VECTORS]`: the sums of the stage before, if there was one.
    pub carried: Option<*const f32>,
    /// Where the sums go, and the elements between their rows and between their columns.
    pub to: *mut f32,
    pub steps: [isize; 2],
    pub adds: bool,
    /// `[lanes, VECTORS]`, where sums wait to be turned.
    pub waiting: *mut f32,
}

impl Stage {
    /// # Safety
    /// Each pointer must lead to what its field says, and rows that are turned must fill vectors.
    #[inline(never)]
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        with_simd!(|simd, _| unsafe { self.sum(simd) })
    }

    /// The terms that no row may skip: all, if one has an infinity or a NaN.
    #[inline(always)]
    unsafe fn forced<S: Simd>(&self, simd: S) -> u64 {
        let zero = S::f32s::splat(simd, 0.0);
        let mut tests = [zero; VECTORS];
        for term in 0..self.terms {
            for j in 0..VECTORS {
                // SAFETY: as for `run`.
                let vector: S::f32s =
                    unsafe { load(simd, self.dense.add((term * VECTORS + j) * S::f32s::LEN)) };
                tests[j] = vector.mul_add(zero, tests[j]);
            }
        }
        let mut total = zero;
        for test in tests {
            total += test;
        }
        if total.reduce_sum() == 0.0 { 0 } else { u64::MAX >> (STAGED - self.terms) }
    }

    #[inline(always)]
    unsafe fn sum<S: Simd>(self, simd: S) {
        let (lanes, [down, across]) = (S::f32s::LEN, self.steps);
        let width = VECTORS * lanes;
        // SAFETY: as for `run`. Rows that are turned come in whole squares.
        unsafe {
            let forced = self.forced(simd);
            for row in 0..self.rows + if across == 1 { 0 } else { lanes } {
                let mut sums = [S::f32s::splat(simd, 0.0); VECTORS];
                if row < self.rows {
                    self.add_terms(simd, row, forced, &mut sums);
                }
                let (mut to, mut step) =
                    (self.to.wrapping_offset(row as isize * down), lanes as isize);
                if across != 1 {
                    // Each row takes the place of a few turned vectors. Written all at once, they
                    // would stall on the few sets of the cache that they share.
                    let lane = row % lanes;
                    for j in 0..VECTORS {
                        let slot = self.waiting.add(lane * width + j * lanes);
                        let turned = if row < lanes { sums[j] } else { load(simd, slot) };
                        store(std::mem::replace(&mut sums[j], turned), slot);
                    }
                    if lane + 1 == lanes && row < self.rows {
                        self.turn_waiting(simd);
                    }
                    if row < lanes {
                        continue;
                    }
                    to =
                        to.wrapping_offset(lane as isize * across - (lanes + lane) as isize * down);
                    step *= across;
                }
                for sum in sums {
                    store(if self.adds { sum + load::<S, S::f32s>(simd, to) } else { sum }, to);
                    to = to.wrapping_offset(step);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn add_terms<S: Simd>(
        &self,
        simd: S,
        row: usize,
        forced: u64,
        sums: &mut [S::f32s; VECTORS],
    ) {
        let vector = |row: usize, j: usize| (row * VECTORS + j) * S::f32s::LEN;
        // SAFETY: as for `run`. A mask has bits only for staged terms.
        unsafe {
            if let Some(carried) = self.carried {
                for j in 0..VECTORS {
                    sums[j] = load(simd, carried.add(vector(row, j)));
                }
            }
            let (factors, mut mask) =
                (self.factors.add(row * self.pitch), *self.masks.add(row) | forced);
            while mask != 0 {
                let term = mask.trailing_zeros() as usize;
                let factor = S::f32s::splat(simd, *factors.add(term));
                for j in 0..VECTORS {
                    let dense: S::f32s = load(simd, self.dense.add(vector(term, j)));
                    sums[j] = factor.mul_add(dense, sums[j]);
                }
                mask &= mask - 1;
            }
        }
    }

    #[inline(always)]
    unsafe fn turn_waiting<S: Simd>(&self, simd: S) {
        let lanes = S::f32s::LEN;
        for j in 0..VECTORS {
            let slot = |i: usize| self.waiting.wrapping_add((i * VECTORS + j) * lanes);
            let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
            // SAFETY: as for `run`. Every row that waits has been written.
            unsafe {
                for i in 0..lanes {
                    square[i] = load(simd, slot(i));
                }
                turn(&mut square);
                for i in 0..lanes {
                    store(square[i], slot(i));
                }
            }
        }
    }
}

//! The innermost loop of a sparse product.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::{STAGED, VECTORS};
use crate::engine::cpu::{MAX_LANES, load, store, transpose, with_simd};
use crate::engine::matmul::prefetch::Burst;
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// Some terms of some columns, for each of `rows`.
#[derive(Clone, Copy)]
pub(crate) struct Stage {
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
    /// `[2 * lanes, VECTORS]`, where sums wait to be turned.
    pub waiting: *mut f32,
    /// What is staged next, of which each row fetches a little.
    pub ahead: Burst,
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
    unsafe fn sum<S: Simd>(mut self, simd: S) {
        let (lanes, [down, across]) = (S::f32s::LEN, self.steps);
        let (width, turns) = (VECTORS * lanes, across != 1);
        let room = self.waiting;
        let waiting = |row: usize| room.wrapping_add(row % (2 * lanes) * width);
        // SAFETY: as for `run`. The rows that are turned have all been written.
        unsafe {
            let forced = self.forced(simd);
            for row in 0..self.rows + if turns { lanes } else { 0 } {
                if row < self.rows {
                    self.ahead.next();
                    let mut sums = [S::f32s::splat(simd, 0.0); VECTORS];
                    self.add_terms(simd, row, forced, &mut sums);
                    let to = if turns { waiting(row) } else { self.to.offset(row as isize * down) };
                    write(simd, &sums, to, lanes as isize, self.adds && !turns);
                }
                if !turns || row < lanes {
                    continue;
                }
                // Each row turns its share of the rows before. Written all at once, they would
                // stall on the few sets of the cache that they share.
                let (lane, first) = (row % lanes, row - row % lanes - lanes);
                for column in
                    (lane * VECTORS / lanes..(lane + 1) * VECTORS / lanes).map(|j| j * lanes)
                {
                    let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
                    for i in 0..lanes {
                        square[i] = load(simd, waiting(first).add(i * width + column));
                    }
                    transpose(&mut square);
                    let to = self.to.offset(first as isize * down + column as isize * across);
                    write(simd, &square[..lanes], to, across, self.adds);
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
}

/// Writes `vectors` `step` apart, or adds them to what is there.
#[inline(always)]
unsafe fn write<S: Simd>(simd: S, vectors: &[S::f32s], mut to: *mut f32, step: isize, adds: bool) {
    // SAFETY: as for `Stage::run`.
    unsafe {
        if adds {
            for (i, &vector) in vectors.iter().enumerate() {
                let to = to.offset(i as isize * step);
                store(vector + load::<S, S::f32s>(simd, to), to);
            }
            return;
        }
        for &vector in vectors {
            store(vector, to);
            to = to.wrapping_offset(step);
        }
    }
}

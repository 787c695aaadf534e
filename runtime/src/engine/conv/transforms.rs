//! Winograd's transforms, for filters of three taps.
//!
//! A cell of `n` results is the product of two polynomials, which takes one multiplication at each
//! of `n + 2` points. The points are 0, pairs of opposites, and infinity.

use crate::engine::cpu::{load, store};
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The most points on an axis.
pub(super) const POINTS: usize = 6;

/// The pairs for cells of 4. They round less than 1 and 2 do, and their powers are still exact.
const A: f32 = 0.625;
const B: f32 = 1.5;
pub(super) const FINITE_POINTS: [f32; POINTS - 1] = [0.0, A, -A, B, -B];
/// For each point, the reciprocal of the product of its distances from the others.
pub(super) const SCALES: [f32; POINTS] = {
    let (a, b) = (0.5 / (A * A * (A * A - B * B)), 0.5 / (B * B * (B * B - A * A)));
    [1.0 / (A * A * B * B), a, a, b, b, 1.0]
};

/// The filter at each point, scaled.
#[inline(always)]
fn filter<S: Simd, V: SimdFloat<S, Element = f32>, const CELL: usize>(
    [g0, g1, g2]: [V; 3],
) -> [V; POINTS] {
    if CELL == 2 {
        let even = g0 + g2;
        return [g0, (even + g1) * 0.5, (even - g1) * 0.5, g2, g2, g2];
    }
    let [u0, u1, u2, u3, u4, u5] = evaluated::<S, V>([g0, g1, g2]);
    [u0 * SCALES[0], u1 * SCALES[1], u2 * SCALES[2], u3 * SCALES[3], u4 * SCALES[4], u5]
}

/// The filter at each point for cells of 4, before its [`SCALES`].
#[inline(always)]
pub(super) fn evaluated<S: Simd, V: SimdFloat<S, Element = f32>>(
    [g0, g1, g2]: [V; 3],
) -> [V; POINTS] {
    let (a, b) = (g2.mul_add(A * A, g0), g2.mul_add(B * B, g0));
    [g0, g1.mul_add(A, a), (-g1).mul_add(A, a), g1.mul_add(B, b), (-g1).mul_add(B, b), g2]
}

/// The pixels, weighted for each point by the polynomial that vanishes at the others.
#[inline(always)]
fn input<S: Simd, V: SimdFloat<S, Element = f32>, const CELL: usize>(
    [d0, d1, d2, d3, d4, d5]: [V; POINTS],
) -> [V; POINTS] {
    if CELL == 2 {
        return [d0 - d2, d2 + d1, d2 - d1, d3 - d1, d4, d5];
    }
    let (even_a, odd_a) = (d2.mul_add(-B * B, d4), d1.mul_add(-B * B, d3));
    let (even_b, odd_b) = (d2.mul_add(-A * A, d4), d1.mul_add(-A * A, d3));
    let (sum, product) = (A * A + B * B, A * A * B * B);
    [
        d0.mul_add(product, d2.mul_add(-sum, d4)),
        odd_a.mul_add(A, even_a),
        odd_a.mul_add(-A, even_a),
        odd_b.mul_add(B, even_b),
        odd_b.mul_add(-B, even_b),
        d1.mul_add(product, d3.mul_add(-sum, d5)),
    ]
}

/// Result `i` weights each product by the `i`th power of its point.
#[inline(always)]
fn output<S: Simd, V: SimdFloat<S, Element = f32>, const CELL: usize>(
    [m0, m1, m2, m3, m4, m5]: [V; POINTS],
) -> [V; POINTS] {
    let (even_a, odd_a) = (m1 + m2, m1 - m2);
    if CELL == 2 {
        return [m0 + even_a, odd_a + m3, m2, m3, m4, m5];
    }
    let (even_b, odd_b) = (m3 + m4, m3 - m4);
    [
        m0 + even_a + even_b,
        odd_a.mul_add(A, odd_b * B),
        even_a.mul_add(A * A, even_b * (B * B)),
        odd_a.mul_add(A * A * A, odd_b.mul_add(B * B * B, m5)),
        m4,
        m5,
    ]
}

/// The transpose of [`output`] for cells of 4: their polynomial at each point.
#[inline(always)]
fn gradient<S: Simd, V: SimdFloat<S, Element = f32>>(
    [y0, y1, y2, y3, ..]: [V; POINTS],
) -> [V; POINTS] {
    let (even_a, odd_a) = (y2.mul_add(A * A, y0), y3.mul_add(A * A, y1));
    let (even_b, odd_b) = (y2.mul_add(B * B, y0), y3.mul_add(B * B, y1));
    [
        y0,
        odd_a.mul_add(A, even_a),
        odd_a.mul_add(-A, even_a),
        odd_b.mul_add(B, even_b),
        odd_b.mul_add(-B, even_b),
        y3,
    ]
}

/// The transpose of [`filter`] for cells of 4.
#[inline(always)]
fn taps<S: Simd, V: SimdFloat<S, Element = f32>>(
    [u0, u1, u2, u3, u4, u5]: [V; POINTS],
) -> [V; POINTS] {
    let (even_a, even_b) = ((u1 + u2) * SCALES[1], (u3 + u4) * SCALES[3]);
    let middle = (u1 - u2).mul_add(A * SCALES[1], (u3 - u4) * (B * SCALES[3]));
    [
        u0.mul_add(SCALES[0], even_a + even_b),
        middle,
        even_a.mul_add(A * A, even_b.mul_add(B * B, u5)),
        u3,
        u4,
        u5,
    ]
}

/// What [`transform`] does. The last two are the transposes of `OUTPUT` and `FILTER`.
pub(super) const FILTER: u8 = 0;
pub(super) const INPUT: u8 = 1;
pub(super) const OUTPUT: u8 = 2;
pub(super) const GRADIENT: u8 = 3;
pub(super) const TAPS: u8 = 4;

/// The first vector of a square, and the elements between its rows and between its columns.
type Square = (*mut f32, [usize; 2]);

#[inline(always)]
pub(super) fn zero<S: Simd>(simd: S) -> S::f32s {
    S::f32s::splat(simd, 0.0)
}

/// Transforms a square along both axes, and returns the total of what it wrote.
///
/// # Safety
/// One square must be readable, and the other writable.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn transform<S: Simd, const CELL: usize, const KIND: u8>(
    simd: S,
    (from, from_steps): Square,
    (to, to_steps): Square,
) -> S::f32s {
    let (read, written) = match KIND {
        FILTER => (3, CELL + 2),
        INPUT => (CELL + 2, CELL + 2),
        OUTPUT => (CELL + 2, CELL),
        GRADIENT => (CELL, CELL + 2),
        _ => (CELL + 2, 3),
    };
    let (mut halfway, mut total) = ([[zero(simd); POINTS]; POINTS], zero(simd));
    for i in 0..read {
        let mut row = [zero(simd); POINTS];
        for j in 0..read {
            // SAFETY: the caller's promise.
            row[j] = unsafe { load(simd, from.add(i * from_steps[0]).add(j * from_steps[1])) };
        }
        halfway[i] = along_axis::<S, CELL, KIND>(row);
    }
    for j in 0..written {
        let mut column = [zero(simd); POINTS];
        for i in 0..read {
            column[i] = halfway[i][j];
        }
        let column = along_axis::<S, CELL, KIND>(column);
        for i in 0..written {
            // SAFETY: the caller's promise.
            unsafe { store(column[i], to.add(j * to_steps[1]).add(i * to_steps[0])) };
            total += column[i];
        }
    }
    total
}

#[inline(always)]
fn along_axis<S: Simd, const CELL: usize, const KIND: u8>(
    line: [S::f32s; POINTS],
) -> [S::f32s; POINTS] {
    match KIND {
        FILTER => filter::<S, _, CELL>([line[0], line[1], line[2]]),
        INPUT => input::<S, _, CELL>(line),
        OUTPUT => output::<S, _, CELL>(line),
        GRADIENT => gradient::<S, _>(line),
        _ => taps::<S, _>(line),
    }
}

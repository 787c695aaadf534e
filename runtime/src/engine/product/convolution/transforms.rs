//! Winograd's transforms, along one axis, for filters of three taps.
//!
//! A cell of `n` results is the product of two polynomials, which takes one multiplication at each
//! of `n + 2` points. The points are 0, pairs of opposites, and infinity.

use fearless_simd::{Simd, SimdFloat};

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
pub(super) fn filter<S: Simd, V: SimdFloat<S, Element = f32>, const CELL: usize>(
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
pub(super) fn input<S: Simd, V: SimdFloat<S, Element = f32>, const CELL: usize>(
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
pub(super) fn output<S: Simd, V: SimdFloat<S, Element = f32>, const CELL: usize>(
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

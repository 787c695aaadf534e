//! Winograd's transforms, for filters of three taps.
//!
//! Convolving is multiplying polynomials, so `n` results along one axis take one multiplication at
//! each of `n + 2` points. The points are 0, pairs of opposites, and infinity. Each function for
//! one axis takes and returns [`MOST_POINTS`] vectors, of which it uses as many as it needs.

use crate::engine::cpu::{load, store};
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The most points on an axis.
const MOST_POINTS: usize = 6;

/// One row or column of a square. Each lane of its vectors has another channel or filter.
type Line<S> = [<S as Simd>::f32s; MOST_POINTS];

/// Tiles of 4 use the points `A`, `-A`, `B` and `-B`. These give smaller rounding errors than the
/// usual 1 and 2, and their powers are still exact in `f32`. Tiles of 2 use 1 and -1.
const A: f32 = 0.625;
const B: f32 = 1.5;
/// For each point, the reciprocal of the product of its distances from the others.
const SCALES: [f32; MOST_POINTS] = {
    let (a, b) = (0.5 / (A * A * (A * A - B * B)), 0.5 / (B * B * (B * B - A * A)));
    [1.0 / (A * A * B * B), a, a, b, b, 1.0]
};

/// The filter's polynomial at each point, times the point's scale.
#[inline(always)]
fn filter<S: Simd, const TILE: usize>([g0, g1, g2, ..]: Line<S>) -> Line<S> {
    if TILE == 2 {
        let even = g0 + g2;
        return [g0, (even + g1) * 0.5, (even - g1) * 0.5, g2, g2, g2];
    }
    let (even_a, even_b) = (g2.mul_add(A * A, g0), g2.mul_add(B * B, g0));
    let [u1, u2] = [g1.mul_add(A, even_a), g1.mul_add(-A, even_a)];
    let [u3, u4] = [g1.mul_add(B, even_b), g1.mul_add(-B, even_b)];
    [g0 * SCALES[0], u1 * SCALES[1], u2 * SCALES[2], u3 * SCALES[3], u4 * SCALES[4], g2]
}

/// The pixels, weighted for each point by the polynomial that vanishes at the others.
#[inline(always)]
fn input<S: Simd, const TILE: usize>([d0, d1, d2, d3, d4, d5]: Line<S>) -> Line<S> {
    if TILE == 2 {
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
fn output<S: Simd, const TILE: usize>([m0, m1, m2, m3, m4, m5]: Line<S>) -> Line<S> {
    let (even_a, odd_a) = (m1 + m2, m1 - m2);
    if TILE == 2 {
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

/// The transpose of [`output`] for tiles of 4.
#[inline(always)]
fn output_transposed<S: Simd>([y0, y1, y2, y3, ..]: Line<S>) -> Line<S> {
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

/// The transpose of [`filter`] for tiles of 4.
#[inline(always)]
fn filter_transposed<S: Simd>([u0, u1, u2, u3, u4, u5]: Line<S>) -> Line<S> {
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

/// The kinds of [`transform`], each named after its function for one axis.
pub(super) const FILTER: u8 = 0;
pub(super) const INPUT: u8 = 1;
pub(super) const OUTPUT: u8 = 2;
pub(super) const OUTPUT_TRANSPOSED: u8 = 3;
pub(super) const FILTER_TRANSPOSED: u8 = 4;

/// A square of vectors in memory.
#[derive(Clone, Copy)]
pub(super) struct Square {
    pub data: *mut f32,
    /// The elements between its rows, and between its columns.
    pub strides: [usize; 2],
}

impl Square {
    /// One with `side` vectors a side, which lie `step` apart in row-major order.
    #[inline(always)]
    pub fn new(data: *mut f32, side: usize, step: usize) -> Self {
        Self { data, strides: [side * step, step] }
    }

    /// The one that starts so many elements later.
    #[inline(always)]
    pub fn after(self, elements: usize) -> Self {
        Self { data: self.data.wrapping_add(elements), ..self }
    }
}

/// Transforms a square along both axes, and returns the sum of the vectors that it wrote.
///
/// # Safety
/// `from` must be readable and `to` exclusive, each with the side that this kind gives it: 3 for
/// filters, `TILE` for results, and `TILE + 2` for the input and for points.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn transform<S: Simd, const TILE: usize, const KIND: u8>(
    simd: S,
    from: Square,
    to: Square,
) -> S::f32s {
    const { assert!(TILE == 4 || TILE == 2 && KIND <= OUTPUT) };
    let (read, written) = match KIND {
        FILTER => (3, TILE + 2),
        INPUT => (TILE + 2, TILE + 2),
        OUTPUT => (TILE + 2, TILE),
        OUTPUT_TRANSPOSED => (TILE, TILE + 2),
        _ => (TILE + 2, 3),
    };
    let zero = S::f32s::splat(simd, 0.0);
    let (mut halfway, mut total) = ([[zero; MOST_POINTS]; MOST_POINTS], zero);
    for i in 0..read {
        let mut row = [zero; MOST_POINTS];
        for j in 0..read {
            // SAFETY: the vector is within `from`.
            row[j] =
                unsafe { load(simd, from.data.add(i * from.strides[0]).add(j * from.strides[1])) };
        }
        halfway[i] = along_axis::<S, TILE, KIND>(row);
    }
    for j in 0..written {
        let mut column = [zero; MOST_POINTS];
        for i in 0..read {
            column[i] = halfway[i][j];
        }
        let column = along_axis::<S, TILE, KIND>(column);
        for i in 0..written {
            // SAFETY: the vector is within `to`.
            unsafe { store(column[i], to.data.add(j * to.strides[1]).add(i * to.strides[0])) };
            total += column[i];
        }
    }
    total
}

#[inline(always)]
fn along_axis<S: Simd, const TILE: usize, const KIND: u8>(line: Line<S>) -> Line<S> {
    match KIND {
        FILTER => filter::<S, TILE>(line),
        INPUT => input::<S, TILE>(line),
        OUTPUT => output::<S, TILE>(line),
        OUTPUT_TRANSPOSED => output_transposed::<S>(line),
        _ => filter_transposed::<S>(line),
    }
}

//! PackedRhs that are stored narrow give the same bits as if they had been widened first.

use super::super::choose::Method;
use super::super::pack::Panels;
use super::super::prefetch::PrefetchRegion;
use super::super::problem::{Matrix, Problem};
use super::super::rhs::{Rhs, RhsRow};
use super::kernels::{CASES, batch, force, whole_numbers, with_problem};
use super::{computed, noise};
use crate::engine::cpu::for_each_level;
use crate::engine::threads::in_pool;
use fearless_simd::{Simd, SimdBase};
use std::ops::Range;

/// The terms that share a scale.
const BLOCK: usize = 32;

/// A matrix of bytes, with a scale for each block of each column.
#[derive(Clone, Copy)]
struct Quantised<'a> {
    values: &'a [i8],
    scales: &'a [f32],
    /// Of the values, along the depth and along the columns.
    strides: [usize; 2],
    sizes: [usize; 2],
    is_transposed: bool,
}

impl Quantised<'_> {
    fn get(&self, row: usize, column: usize) -> f32 {
        let (term, column) = if self.is_transposed { (column, row) } else { (row, column) };
        assert!(term < self.sizes[0] && column < self.sizes[1]);
        let value = self.values[term * self.strides[0] + column * self.strides[1]];
        f32::from(value) * self.scales[term / BLOCK * self.sizes[1] + column]
    }
}

#[derive(Clone, Copy)]
struct QuantisedRow<'a> {
    matrix: Quantised<'a>,
    row: usize,
    column: usize,
}

impl<'a> Rhs<f32> for Quantised<'a> {
    type Row = QuantisedRow<'a>;

    fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    fn row(self, row: usize, column: usize) -> Self::Row {
        assert_eq!(self.strides[usize::from(!self.is_transposed)], 1, "the row is contiguous");
        QuantisedRow { matrix: self, row, column }
    }

    unsafe fn pack(self, rows: Range<usize>, columns: Range<usize>, to: Panels<f32>) {
        for (i, row) in rows.enumerate() {
            for (j, column) in columns.clone().enumerate() {
                // SAFETY: the block's place in the panels is writable.
                unsafe { to.address(i, j).write(self.get(row, column)) };
            }
        }
    }

    fn region(self, _: Range<usize>, _: Range<usize>) -> Option<PrefetchRegion> {
        None
    }

    fn as_plain(&self) -> Option<Matrix<'_, f32>> {
        None
    }
}

impl RhsRow<f32> for QuantisedRow<'_> {
    unsafe fn load<S: Simd>(self, simd: S, at: usize) -> S::f32s {
        S::f32s::from_fn(simd, |lane| self.matrix.get(self.row, self.column + at + lane))
    }

    fn prefetch(self, _: isize) {}
}

#[test]
fn quantised_weights_give_the_bits_of_widened_ones() {
    for (method, [items, m, k, n], transposed) in CASES {
        if method == Method::Batched {
            continue;
        }
        let (values, scales) = (whole_numbers::<i8>(items * k * n), noise(items * k / BLOCK * n));
        let strides = if transposed { [1, k] } else { [n, 1] };
        let narrow = |item: usize| Quantised {
            values: &values[item * k * n..],
            scales: &scales[item * k / BLOCK * n..],
            strides,
            sizes: [k, n],
            is_transposed: false,
        };
        let mut widened = vec![0.0; values.len()];
        for index in 0..widened.len() {
            let (item, term, column) = (index / n / k, index / n % k, index % n);
            let at = item * k * n + term * strides[0] + column * strides[1];
            widened[at] = narrow(item).get(term, column);
        }
        // The problem's own `b` gives only the layout. Any read of it would spoil the result.
        let (x, poison) = (noise(items * m * k), vec![f32::NAN; widened.len()]);
        let a = batch(&x, [items, m, k], false);
        let [b, layout] = [&widened, &poison].map(|data| batch(data, [items, k, n], transposed));
        let compare = || {
            // SAFETY: `narrow` has the sizes and strides of `layout`.
            let run = |problem: &Problem| unsafe { force(method, problem, &narrow) };
            assert!(with_problem(&a, &layout, run) == computed::<f32>(&a, &b, 1, 1), "{method:?}");
        };
        in_pool(1, || for_each_level(compare));
        in_pool(16, compare);
    }
}

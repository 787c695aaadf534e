//! Cumulative products, and the linear recurrence that their derivatives are.
//!
//! Each result is computed from the one before it, in order, as NumPy does. Few programs call these,
//! so they are compiled only for those that do.

use super::combine::vectorized_if_common;
use super::scan::{ScanPart, for_parts};
use super::tile::SHORT_ROW;
use crate::engine::array::elements;
use crate::engine::math::Number;
use crate::engine::threads::SharedSlice;
use crate::engine::{Array, Out, Result, Site};
use std::mem::MaybeUninit;

/// How many columns are walked side by side, so that the latencies of their steps overlap.
const CHAINS: usize = 4;

/// The cumulative product of `x` along `axis`. Integers wrap.
pub fn cumprod<'o, T: Number>(
    x: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let x = x.row_major(site)?;
    Ok(recur(&x, &x, (axis, false), out, |before: T, _, term| before.times(term)))
}

/// `h[i] = terms[i] + factors[i] * h[i - 1]` along `axis`. Its transpose, which runs `backwards`,
/// is `h[i] = terms[i] + factors[i + 1] * h[i + 1]`. Neither reads `factors[0]`.
pub fn linear_recurrence<'o, T: Number>(
    factors: &Array<'_>,
    terms: &Array<'_>,
    axis: usize,
    backwards: bool,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (factors, terms) = (factors.row_major(site)?, terms.row_major(site)?);
    let step = |before: T, factor: T, term: T| before.times(factor).plus(term);
    Ok(recur(&factors, &terms, (axis, backwards), out, step))
}

/// The first result is the first term. Each other is `step(result before, factor, term)`.
fn recur<'o, T: Number>(
    factors: &Array<'_>,
    terms: &Array<'_>,
    (axis, backwards): (usize, bool),
    mut out: Out<'o>,
    step: impl Fn(T, T, T) -> T + Sync,
) -> Array<'o> {
    assert!(factors.shape() == out.shape() && terms.shape() == out.shape());
    let (shape, factors, terms) = (terms.shape(), elements::<T>(factors), elements::<T>(terms));
    let results = SharedSlice::new(out.as_uninit::<T>());
    for_parts(shape, axis, 3 * size_of::<T>(), &|ScanPart { start, planes, rows, cols, width }| {
        let (first, stride) =
            if backwards { ((rows - 1) * cols, -(cols as isize)) } else { (0, cols as isize) };
        let factors = &factors[if backwards { cols } else { 0 }..];
        let walk = Walk { factors, terms, results: &results, rows, stride, step: &step };
        let top = |plane: usize| start + plane * rows * cols + first;
        // SAFETY: each top is the first element of columns that are in this task's part.
        unsafe {
            if cols >= SHORT_ROW {
                return vectorized_if_common::<T>(
                    #[inline(always)]
                    || {
                        for plane in 0..planes {
                            walk.rows(top(plane), width)
                        }
                    },
                );
            }
            for col in 0..width {
                for group in 0..planes / CHAINS {
                    walk.columns::<CHAINS>(std::array::from_fn(|i| top(group * CHAINS + i) + col));
                }
                (planes - planes % CHAINS..planes)
                    .for_each(|plane| walk.columns([top(plane) + col]));
            }
        }
    });
    // SAFETY: the parts cover every element.
    unsafe { out.assume_filled() }
}

/// Columns of `rows` elements, which are `stride` apart in the order of the recurrence.
struct Walk<'a, T, F> {
    /// Shifted, so that each step's factor has the position of its term.
    factors: &'a [T],
    terms: &'a [T],
    results: &'a SharedSlice<'a, MaybeUninit<T>>,
    rows: usize,
    stride: isize,
    step: &'a F,
}

impl<T: Number, F: Fn(T, T, T) -> T> Walk<'_, T, F> {
    /// Computes a few columns side by side, each in a register.
    ///
    /// # Safety
    /// The columns that begin at `tops` must be within the arrays, and exclusive in the results.
    #[inline(always)]
    unsafe fn columns<const N: usize>(&self, tops: [usize; N]) {
        let &Self { factors, terms, results, rows, stride, step } = self;
        let (mut latest, mut offset) = (tops.map(|top| terms[top]), 0isize);
        // SAFETY: each position is in one of the columns.
        unsafe {
            let results = results.start();
            (0..N).for_each(|i| results.add(tops[i]).write(MaybeUninit::new(latest[i])));
            for _ in 1..rows {
                offset += stride;
                for i in 0..N {
                    let at = tops[i].wrapping_add_signed(offset);
                    latest[i] =
                        step(latest[i], *factors.get_unchecked(at), *terms.get_unchecked(at));
                    results.add(at).write(MaybeUninit::new(latest[i]));
                }
            }
        }
    }

    /// Computes `width` adjacent columns a row at a time, in vectors.
    ///
    /// # Safety
    /// The columns that begin at `top` must be exclusive in the results.
    #[inline(always)]
    unsafe fn rows(&self, mut top: usize, width: usize) {
        // SAFETY: the caller vouches for each row, and each is taken once.
        let row = |start: usize| unsafe { self.results.part(start..start + width) };
        let mut before = row(top);
        before.iter_mut().zip(&self.terms[top..]).for_each(|(out, &term)| _ = out.write(term));
        for _ in 1..self.rows {
            top = top.wrapping_add_signed(self.stride);
            let (own, inputs) = (row(top), self.factors[top..].iter().zip(&self.terms[top..]));
            for ((out, before), (&factor, &term)) in own.iter_mut().zip(&*before).zip(inputs) {
                // SAFETY: the row before has been written.
                out.write((self.step)(unsafe { before.assume_init() }, factor, term));
            }
            before = own;
        }
    }
}

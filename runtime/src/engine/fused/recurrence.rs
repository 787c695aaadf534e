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
        // Where the `index`th row to be computed stands in its plane.
        let place = |index: usize| cols * if backwards { rows - 1 - index } else { index };
        if cols < SHORT_ROW {
            let count = planes * width;
            for first in (0..count).step_by(CHAINS) {
                // Spare chains repeat the last column, and write the same results again.
                let tops: [usize; CHAINS] = std::array::from_fn(|chain| {
                    let column = (first + chain).min(count - 1);
                    start + column / width * rows * cols + column % width
                });
                let mut latest = [T::ZERO; CHAINS];
                let mut advance = |index: usize, chain: usize| {
                    let at = tops[chain] + place(index);
                    latest[chain] = match index {
                        0 => terms[at],
                        _ => {
                            let factor = factors[if backwards { at + cols } else { at }];
                            step(latest[chain], factor, terms[at])
                        }
                    };
                    // SAFETY: the position is in this task's part.
                    unsafe { results.item(at) }.write(latest[chain]);
                };
                match count - first {
                    1 => (0..rows).for_each(|index| advance(index, 0)),
                    _ => (0..rows)
                        .for_each(|index| (0..CHAINS).for_each(|chain| advance(index, chain))),
                }
            }
            return;
        }
        vectorized_if_common::<T>(
            #[inline(always)]
            || {
                for top in (0..planes).map(|plane| start + plane * rows * cols) {
                    let span = |index: usize| top + place(index)..top + place(index) + width;
                    // SAFETY: the rows are in this task's part, and each is taken once.
                    let row = |index: usize| unsafe { results.part(span(index)) };
                    let mut before = row(0);
                    before
                        .iter_mut()
                        .zip(&terms[span(0)])
                        .for_each(|(out, &term)| _ = out.write(term));
                    for index in 1..rows {
                        let factors = &factors[span(index - usize::from(backwards))];
                        let (own, inputs) = (row(index), factors.iter().zip(&terms[span(index)]));
                        for ((out, before), (&factor, &term)) in
                            own.iter_mut().zip(&*before).zip(inputs)
                        {
                            // SAFETY: the row before has been written.
                            out.write(step(unsafe { before.assume_init() }, factor, term));
                        }
                        before = own;
                    }
                }
            },
        );
    });
    // SAFETY: the parts cover every element.
    unsafe { out.assume_filled() }
}

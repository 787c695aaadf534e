//! Finding the places of values in a sorted table, to give them, to interpolate or to count.

use super::table::{BLOCK, Tables};
use crate::Element;
use crate::engine::array::elements;
use crate::engine::math::{Cast, Float};
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, cut, for_chunks, for_rows, task_count};
use crate::engine::{Array, Math, Out, Result, Site};
use std::hint::select_unpredictable;

/// For each value, where it would go among the equals in its table: before them. `sorted` is one
/// vector, or has the leading axes of `values`. NaN is greatest.
pub fn search_left<'o, T: Cast>(
    sorted: &Array<'_>,
    values: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    look_up::<T, _, false>(sorted, values, out, site, |_, _, place| place as i64)
}

/// As [`search_left`], but after the equals.
pub fn search_right<'o, T: Cast>(
    sorted: &Array<'_>,
    values: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    look_up::<T, _, true>(sorted, values, out, site, |_, _, place| place as i64)
}

/// NumPy's `interp`, which is the nearest of `fp` outside `xp`. Those have one shape, with at least
/// one point, and are to `x` as the table of [`search_left`] is to its values.
pub fn interp<'o, T: Float + Cast>(
    xp: &Array<'_>,
    fp: &Array<'_>,
    x: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(xp.shape(), fp.shape());
    let (xp, fp) = (xp.row_major(site)?, fp.row_major(site)?);
    let (len, knots, heights) =
        (xp.shape()[xp.shape().len() - 1], elements::<T>(&xp), elements::<T>(&fp));
    look_up::<T, T, true>(&xp, x, out, site, |row, x, place| {
        // Outside the points, both ends are the nearest one.
        let ends = [place.saturating_sub(1), place.min(len - 1)].map(|at| row * len + at);
        let ([x0, x1], [f0, f1]) = (ends.map(|at| knots[at]), ends.map(|at| heights[at]));
        let (is_nan, slope) = (|y: T| Math::BASELINE.is_nan(y), (f1 - f0) / (x1 - x0));
        let y = select_unpredictable((ends[0] == ends[1]) | (x == x0), f0, slope * (x - x0) + f0);
        if !(is_nan(y) | is_nan(x)) {
            return y;
        }
        // An infinite end gives way to the other.
        let from_end = slope * (x - x1) + f1;
        if is_nan(from_end) && f0 == f1 && !is_nan(x) { f0 } else { from_end }
    })
}

/// Fills `out` with `result(row, value, place)` for each value, where `row` numbers its table.
fn look_up<'o, T: Cast, R: Element, const RIGHT: bool>(
    sorted: &Array<'_>,
    values: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
    result: impl Fn(usize, T, usize) -> R + Sync,
) -> Result<Array<'o>> {
    assert_eq!(values.shape(), out.shape());
    let (&len, batch) = sorted.shape().split_last().expect("an axis to search");
    assert!(values.shape().starts_with(batch));
    let (sorted, values) = (sorted.row_major(site)?, values.row_major(site)?);
    let (tables, values) = (elements::<T>(&sorted), elements::<T>(&values));
    let rows: usize = batch.iter().product();
    let count = values.len().checked_div(rows).unwrap_or(0);
    let (blocks, results) = (count.div_ceil(BLOCK), SharedSlice::new(out.as_uninit::<R>()));
    let tables = Tables::<T, RIGHT>::new(tables, [rows, len], count, site)?;
    for_chunks(rows * blocks, nanoseconds(values.len(), len), &|tasks| {
        let mut places = [0; BLOCK];
        for row in tasks.start / blocks..tasks.end.div_ceil(blocks) {
            for task in tasks.start.max(row * blocks)..tasks.end.min((row + 1) * blocks) {
                let start = row * count + (task - row * blocks) * BLOCK;
                let block = start..(start + BLOCK).min((row + 1) * count);
                // SAFETY: each block belongs to one task.
                let (outs, values) = (unsafe { results.part(block.clone()) }, &values[block]);
                let found = values.iter().zip(tables.locate(row, values, &mut places));
                for (out, (&value, &place)) in outs.iter_mut().zip(found) {
                    out.write(result(row, value, place));
                }
            }
        }
    });
    // SAFETY: the blocks cover every value.
    Ok(unsafe { out.assume_filled() })
}

/// How many elements along the last axis of `x` are in each bin. A bin has its left edge, and the
/// last has its right edge too.
pub fn histogram<'o, T: Cast>(
    x: &Array<'_>,
    edges: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (x, edges) = (x.row_major(site)?, edges.row_major(site)?);
    let (&len, batch) = x.shape().split_last().expect("an axis to count along");
    let (&end, starts) = elements::<T>(&edges).split_last().expect("an edge");
    assert!(batch.iter().chain([&starts.len()]).eq(out.shape()));
    let (values, rows, bins) = (elements::<T>(&x), batch.iter().product::<usize>(), starts.len());
    if values.is_empty() || bins == 0 {
        return Ok(out.zeroed().into_array());
    }
    // Each piece of a row has counts of its own. The first is of the values in no bin.
    let (table, time) = (
        Tables::<T, true>::new(starts, [1, bins], values.len(), site)?,
        nanoseconds(values.len(), bins),
    );
    let pieces = task_count(time).div_ceil(rows).min(len.div_ceil(bins));
    let mut counts = Scratch::<i64>::zeroed(rows * pieces * (bins + 1), site)?;
    for_rows(&mut counts, bins + 1, time, |first, counts| {
        let mut found = [0; BLOCK];
        for (task, counts) in (first..).zip(counts.chunks_exact_mut(bins + 1)) {
            let piece = &values[task / pieces * len..][cut(len, 1, pieces, task % pieces)];
            for block in piece.chunks(BLOCK) {
                for (&place, &value) in table.locate(0, block, &mut found).iter().zip(block) {
                    counts[select_unpredictable(value <= end, place, 0)] += 1;
                }
            }
        }
    });
    let outs = out.as_uninit::<i64>().chunks_exact_mut(bins);
    for (out, counts) in outs.zip(counts.chunks_exact(pieces * (bins + 1))) {
        for (bin, out) in out.iter_mut().enumerate() {
            out.write(counts[bin + 1..].iter().step_by(bins + 1).sum());
        }
    }
    // SAFETY: each row was filled.
    Ok(unsafe { out.assume_filled() })
}

/// Roughly how long it takes to search for so many values in a table of this length.
#[inline]
fn nanoseconds(values: usize, len: usize) -> usize {
    values.saturating_mul(2 + len.max(1).ilog2() as usize) / 3
}

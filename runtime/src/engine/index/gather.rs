//! Reading slices by ids.
//!
//! The source is seen as `[outer, size, inner]`, and a *row* is the `inner` elements of one id.

use super::ids::{PREFETCH_IDS, assert_spliced, clamp, needs_prefetch, row_nanoseconds};
use crate::engine::array::{
    self, Axes, Layout, RowAddresses, Spans, Transfer, copy_rows, elements, sort_axes,
};
use crate::engine::cpu::{CACHE_LINE, prefetch_row};
use crate::engine::threads::for_chunks;
use crate::engine::{Array, Axis, MAX_RANK, Out, Result, Site};
use arrayvec::ArrayVec;

/// Copying all rows to row-major order pays once the ids number this fraction of them, if each
/// element of a row has a cache line of its own. At 2/5 it measured 1.6 times as fast.
const FRACTION_WORTH_COPYING: usize = 4;

/// The slices of `x` at `ids` along `axis`. In the shape of `out`, `ids` replaces that axis.
pub fn gather<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(x.dtype(), out.dtype());
    assert_spliced(x.shape(), axis, ids.shape(), out.shape());
    if x.layout().len() == 0 || out.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }
    let (size, width) = (x.shape()[axis], x.dtype().width());
    let (stride, inner) = (x.layout().strides()[axis], x.layout().axes().skip(axis + 1));
    let row: Axes = inner.clone().collect();
    let skips_lines = |stride: isize| stride.unsigned_abs() >= CACHE_LINE / width;
    let enough_ids = if skips_lines(row.step) { size / FRACTION_WORTH_COPYING } else { size };
    if !row.is_dense() && ids.layout().len() > enough_ids {
        return gather(&x.copied(site)?, ids, axis, out, site);
    }
    let prefetches = needs_prefetch(x.bytes());
    let fills_lines = |(size, stride): (usize, isize)| size >= CACHE_LINE / width && stride == 1;
    if prefetches && row.len == 1 && skips_lines(stride) && x.layout().axes().any(fills_lines) {
        return gather_then_transpose(x, ids, axis, out, site);
    }
    let outer: Axes = x.layout().axes().take(axis).collect();
    let ids = ids.row_major(site)?;
    let (ids, row_bytes) = (elements::<i64>(&ids), row.len * width);
    let count = outer.len * ids.len();
    for_chunks(count, row_nanoseconds(count, row_bytes), &|mut left| {
        while !left.is_empty() {
            // Either all ids for several outer indices, or some ids for one.
            let (index, first) = (left.start / ids.len(), left.start % ids.len());
            let whole = if first == 0 { (left.len() / ids.len()).max(1) } else { 1 };
            let ids = &ids[first..ids.len().min(first + left.len())];
            for run in outer.runs(index..index + whole) {
                let rows = GatheredRows {
                    from: x.data().as_ptr().wrapping_offset(run.offset * width as isize),
                    to: out.data().as_ptr().wrapping_add(left.start * row_bytes),
                    outer: run.len,
                    outer_stride: outer.step.wrapping_mul(width as isize),
                    ids,
                    last: size - 1,
                    stride: stride.wrapping_mul(width as isize),
                    prefetches: prefetches && !skips_lines(row.step),
                };
                // SAFETY: these are rows of `x`, and they go to this task's own rows of `out`.
                unsafe {
                    match row.is_dense() {
                        true => copy_rows(&rows, row_bytes),
                        false => rows.copy_strided(x, &inner.clone().collect()),
                    }
                }
                left.start += run.len * ids.len();
            }
        }
    });
    // SAFETY: the tasks covered it with elements of `x`.
    Ok(unsafe { out.assume_filled() })
}

/// Gathers with the axes in the order of the memory, and then transposes the result. Where single
/// elements would each miss the cache, this measured 1.5 to 3 times as fast.
fn gather_then_transpose<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (rank, count) = (x.shape().len(), ids.layout().len() as i64);
    let mut order: ArrayVec<usize, MAX_RANK> = (0..rank).collect();
    sort_axes(&mut order, |axis| x.layout().strides()[axis].unsigned_abs());
    let place = |axis: usize| order.iter().position(|&other| other == axis).expect("an axis");
    let there: ArrayVec<_, MAX_RANK> = order.iter().map(|&source| Axis::Whole(source)).collect();
    let back: ArrayVec<_, MAX_RANK> = (0..rank).map(|own| Axis::Whole(place(own))).collect();
    let mut shape: ArrayVec<_, MAX_RANK> = order.iter().map(|&source| x.extent(source)).collect();
    shape[place(axis)] = count;
    let (ids, taken) = (ids.reshape(&[count], site)?, Out::temporary(x.dtype(), &shape, site)?);
    let taken = gather(&x.view(&[], &there), &ids, place(axis), taken, site)?;
    Ok(array::copy(&taken.view(&[], &back), out))
}

/// The rows at `ids`, for several evenly spaced outer indices. Strides are in bytes.
#[derive(Clone, Copy)]
struct GatheredRows<'a> {
    from: *const u8,
    /// Where the rows go, one after another.
    to: *mut u8,
    outer: usize,
    outer_stride: isize,
    ids: &'a [i64],
    /// The greatest valid id.
    last: usize,
    stride: isize,
    prefetches: bool,
}

impl RowAddresses for GatheredRows<'_> {
    #[inline(always)]
    fn for_each(&self, bytes: usize, mut copy: impl FnMut(*const u8, *mut u8)) {
        let Self { mut from, mut to, ids, last, stride, .. } = *self;
        // The CPU overlaps the cache misses of single elements by itself.
        let prefetches = self.prefetches && bytes > size_of::<u64>();
        let distance = if prefetches { PREFETCH_IDS.min(ids.len()) } else { 0 };
        let (early, late) = ids.split_at(if prefetches { ids.len() - distance } else { 0 });
        for _ in 0..self.outer {
            let row = |id: i64| from.wrapping_offset(clamp(id, last) as isize * stride);
            ids[..distance].iter().for_each(|&id| prefetch_row(row(id), bytes));
            for (&id, &later) in early.iter().zip(&ids[distance..]) {
                prefetch_row(row(later), bytes);
                copy(row(id), to);
                to = to.wrapping_add(bytes);
            }
            for &id in late {
                copy(row(id), to);
                to = to.wrapping_add(bytes);
            }
            from = from.wrapping_offset(self.outer_stride);
        }
    }
}

impl GatheredRows<'_> {
    /// # Safety
    /// The rows must be those of `x`, with this layout, and must have exclusive room to go to.
    unsafe fn copy_strided(&self, x: &Array<'_>, row: &Layout) {
        let (mut spans, mut len) = (Spans::default(), 1);
        for (size, stride) in row.axes().rev() {
            spans.wrap(size, [stride, len as isize]);
            len *= size;
        }
        let transfer = Transfer::copy(x.dtype());
        // SAFETY: the caller vouches for each row.
        self.for_each(len * x.dtype().width(), |from, to| unsafe {
            transfer.run(from, to, &mut spans)
        });
    }
}

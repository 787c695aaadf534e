//! Copies, concatenation, and writes to views.

use super::interleave::{MOST_COLUMNS, interleave_kernel};
use super::layout::{Layout, sort_axes};
use super::nest::{Nest, OUT, Patch};
use super::transfer::{Spans, Transfer};
use crate::engine::threads::{for_chunks, loop_nanoseconds};
use crate::engine::{Array, Axis, MAX_RANK, Out, threads};
use arrayvec::ArrayVec;

/// The bytes in a tile, which is also a task. A tile takes about 1 µs, so that finding it is cheap,
/// and its source and destination fit any L2 cache.
const TILE_BYTES: usize = 32 << 10;
/// A transposing tile of fewer elements would spend most of its time on finding them.
const LEAST_TRANSPOSED_TILE: usize = 256;

/// Copies `source` in row-major order. `out` has as many elements.
pub fn copy<'o>(source: &Array<'_>, out: Out<'o>) -> Array<'o> {
    assert_eq!((source.dtype, source.layout.len()), (out.target.dtype, out.target.layout.len()));
    // `memset` need not read the lines that it overwrites, as a loop of stores does.
    if source.layout.len() * source.dtype.width() > TILE_BYTES && source.is_one_zero() {
        return out.zeroed().into_array();
    }
    let layout = Layout::row_major(source.shape().iter().copied());
    // SAFETY: the target is all of `out`, and `write` fills it without reading it.
    unsafe {
        write(Transfer::copy(source.dtype), source, out.part(0, layout).target());
        out.assume_filled()
    }
}

/// Joins `parts` along `axis`.
pub fn concat<'o>(parts: &[&Array<'_>], axis: usize, out: Out<'o>) -> Array<'o> {
    let Array { dtype, layout, .. } = out.target;
    let (shape, strides) = (layout.sizes(), layout.strides());
    let total = parts.iter().try_fold(0usize, |total, part| {
        let sizes = part.shape();
        let fits = sizes[..axis] == shape[..axis] && sizes[axis + 1..] == shape[axis + 1..];
        total.checked_add(sizes[axis]).filter(|_| fits && part.dtype == dtype)
    });
    assert_eq!(total, Some(shape[axis]), "the parts make up the whole");

    let (width, row_len) = (dtype.width(), shape[axis..].iter().product::<usize>());
    let time = loop_nanoseconds(layout.len(), 0, 2 * width);
    let is_column = |part: &&Array<'_>| part.shape()[axis] == 1 && part.layout.is_row_major();
    if let Some(interleave) = interleave_kernel(parts.len(), width)
        && row_len == parts.len()
        && parts.iter().all(is_column)
    {
        // SAFETY: each part has one element for each row of `out`, and each task has its own rows.
        for_chunks(layout.len() / row_len, time, &|rows| unsafe {
            let column =
                |part: &&Array<'_>| part.data.as_ptr().cast_const().add(rows.start * width);
            let columns: ArrayVec<_, MOST_COLUMNS> = parts.iter().map(column).collect();
            interleave(&columns, out.data().as_ptr().add(rows.start * row_len * width), rows.len());
        });
        // SAFETY: the parts make up the whole.
        return unsafe { out.assume_filled() };
    }
    // All parts are written to one tile of the output while that tile is in the cache.
    let mut nest = Nest::default();
    if layout.len() > 0 && row_len * width <= TILE_BYTES {
        (0..axis).for_each(|outer| nest.push_unmerged(shape[outer]));
        nest.cut(nest.all(), TILE_BYTES / (row_len * width), usize::MAX);
    }
    threads::for_each(nest.tiles(nest.all()), time, &|tile| {
        let mut patch = Patch::default();
        nest.locate(nest.all(), tile, &mut patch);
        let (starts, extents) = (&patch.starts[nest.all()], &patch.extents[nest.all()]);
        let mut offset = 0;
        for part in parts.iter().filter(|part| part.layout.len() > 0) {
            let place = part.shape().iter().copied().zip(strides.iter().copied()).collect();
            // SAFETY: the parts' places are disjoint and within `out`, and so are the tiles.
            unsafe {
                let place = out.part(offset, place);
                let target = place.target().narrowed(starts, extents);
                write(Transfer::copy(dtype), &part.narrowed(starts, extents), &target);
            }
            offset += part.shape()[axis] as isize * strides[axis];
        }
    });
    // SAFETY: the parts make up the whole.
    unsafe { out.assume_filled() }
}

/// Writes `value` to a view of `out`, which came from [`Out::over`].
pub fn assign<'o>(
    starts: &[(usize, i64)],
    axes: &[Axis],
    value: &Array<'_>,
    out: Out<'o>,
) -> Array<'o> {
    let transfer = Transfer::copy(value.dtype);
    // SAFETY: `update_view` passes parts of `out` that do not overlap themselves.
    update_view(starts, axes, value, out, false, &|from, to| unsafe { write(transfer, from, to) })
}

/// Calls `apply(from, to)` with parts of `value` and the matching parts of a view of `out`.
///
/// A view with sliding windows reaches some elements more than once, so it is cut into parts that
/// do not. If `keep_repeats`, axes of stride 0 stay whole, for `apply` to sum over.
pub(crate) fn update_view<'o>(
    starts: &[(usize, i64)],
    axes: &[Axis],
    value: &Array<'_>,
    out: Out<'o>,
    keep_repeats: bool,
    apply: &dyn Fn(&Array<'_>, &Array<'_>),
) -> Array<'o> {
    assert!(out.initialised, "an update needs old contents");
    let (offset, view) = out.target.layout.view(starts, axes);
    assert_eq!((value.dtype, value.shape()), (out.target.dtype, view.sizes()));
    if view.len() > 0 {
        // SAFETY: `Layout::view` has checked that it lies within `out`, which is initialised.
        let (target, whole) = (unsafe { out.part(offset, view) }.target, disjoint_axes(&view));
        let mut nest = Nest::default();
        for (axis, (size, stride)) in view.axes().enumerate() {
            nest.push_unmerged(size);
            if whole >> axis & 1 != 0 || (keep_repeats && stride == 0) {
                nest.cut(axis..axis + 1, size, usize::MAX);
            }
        }
        let mut patch = Patch::default();
        for part in 0..nest.tiles(nest.all()) {
            nest.locate(nest.all(), part, &mut patch);
            let (starts, extents) = (&patch.starts[nest.all()], &patch.extents[nest.all()]);
            apply(&value.narrowed(starts, extents), &target.narrowed(starts, extents));
        }
    }
    // SAFETY: it was initialised.
    unsafe { out.assume_filled() }
}

/// A bit mask of axes along which no two indices lead to the same element. Long axes are preferred.
fn disjoint_axes(view: &Layout) -> u32 {
    let mut longest: ArrayVec<usize, MAX_RANK> = (0..view.sizes().len()).collect();
    sort_axes(&mut longest, |axis| view.sizes()[axis]);
    let (mut chosen, mut mask) = (ArrayVec::<(usize, usize), MAX_RANK>::new(), 0);
    for axis in longest.into_iter().filter(|&axis| view.sizes()[axis] > 1) {
        let new = (view.strides()[axis].unsigned_abs(), view.sizes()[axis]);
        let place = chosen.partition_point(|&old| old < new);
        chosen.insert(place, new);
        // Each stride must be greater than the offset that the smaller strides reach together.
        let step = |reach, &(stride, size): &(usize, usize)| {
            (stride > reach).then(|| reach + stride * (size - 1))
        };
        if chosen.iter().try_fold(0, step).is_some() {
            mask |= 1 << axis;
        } else {
            chosen.remove(place);
        }
    }
    mask
}

impl Array<'_> {
    /// Whether it is one element that is broadcast, and whose bits are all zero.
    fn is_one_zero(&self) -> bool {
        // SAFETY: it is read only if the array has an element.
        let first =
            || unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.dtype.width()) };
        self.layout.axes().all(|(size, stride)| size == 1 || (size > 1 && stride == 0))
            && first().iter().all(|&byte| byte == 0)
    }

    /// Cuts each leading axis to a range. Panics if one is out of bounds.
    #[inline]
    pub(crate) fn narrowed(&self, starts: &[usize], extents: &[usize]) -> Array<'_> {
        let (mut part, mut offset) = (self.borrowed(), 0isize);
        for (axis, (&start, &extent)) in starts.iter().zip(extents).enumerate() {
            assert!(start.saturating_add(extent) <= self.shape()[axis], "a part within its array");
            offset = offset.wrapping_add(self.layout.strides()[axis].wrapping_mul(start as isize));
            part.layout.shrink(axis, extent);
        }
        if part.layout.len() > 0 {
            // SAFETY: the starts are the index of an element.
            part.data = unsafe { part.data.offset(offset * part.dtype.width() as isize) };
        }
        part
    }
}

/// Moves `source` to `target`, which has its shape and element type.
///
/// # Safety
/// `target` must be exclusive, not overlap itself, and be initialised if `transfer` adds.
pub(crate) unsafe fn write(transfer: Transfer, source: &Array<'_>, target: &Array<'_>) {
    let (shape, len, width) = (source.shape(), source.layout.len(), source.dtype.width());
    assert!(shape.iter().eq(target.shape()) && width == target.dtype.width());
    if len.saturating_mul(width) <= TILE_BYTES {
        let mut spans = Spans::default();
        for ((size, from), &to) in
            source.layout.axes().rev().zip(target.layout.strides().iter().rev())
        {
            spans.wrap(size, [from, to]);
        }
        if len > 0 {
            // SAFETY: the block is the whole of both arrays.
            unsafe { transfer.run(source.data.as_ptr(), target.data.as_ptr(), &mut spans) };
        }
        return;
    }
    let mut order: ArrayVec<usize, MAX_RANK> = (0..shape.len()).collect();
    sort_axes(&mut order, |axis| target.layout.strides()[axis].unsigned_abs());
    let mut nest = Nest::default();
    nest.extend(order, shape, &[source], &target.layout);
    let transposes = nest.cut_transposed(1, TILE_BYTES / width);
    if !transposes || nest.tile_len(nest.all()) < LEAST_TRANSPOSED_TILE {
        nest.cut(nest.all(), TILE_BYTES / width, usize::MAX);
    }
    // Transposing measured at least twice as slow as copying.
    let time = loop_nanoseconds(len, 0, if transposes { 4 * width } else { 2 * width });
    threads::for_each(nest.tiles(nest.all()), time, &|tile| {
        let (mut patch, mut spans) = (Patch::default(), Spans::default());
        nest.locate(nest.all(), tile, &mut patch);
        for (each, &size) in nest.loops.iter().zip(&patch.extents).rev() {
            spans.wrap(size, [each.strides[0], each.strides[OUT]]);
        }
        let (from, to) = (nest.address(&patch, 0, source), nest.address(&patch, OUT, target));
        // SAFETY: tiles are disjoint parts of both arrays.
        unsafe { transfer.run(from, to, &mut spans) };
    });
}

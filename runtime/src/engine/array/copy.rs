//! Copies, concatenation, and writes to views.

use super::interleave::interleave;
use super::layout::{Layout, sort_axes};
use super::nest::{Nest, OUT, Patch};
use super::transfer::{Spans, Transfer};
use crate::engine::threads::loop_nanoseconds;
use crate::engine::{Array, Axis, MAX_RANK, Out, threads};
use arrayvec::ArrayVec;

/// The bytes that are moved at a time.
const TILE_BYTES: usize = 32 << 10;

/// Copies `source` in row-major order. `out` has as many elements.
pub fn copy<'o>(source: &Array<'_>, out: Out<'o>) -> Array<'o> {
    assert_eq!((source.dtype, source.layout.len()), (out.target.dtype, out.target.layout.len()));
    let target = window(&out, 0, Layout::row_major(source.shape().iter().copied()));
    // SAFETY: the target is all of `out`.
    unsafe {
        write(Transfer::copy(source.dtype), source, &target);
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

    if shape[axis..].iter().product::<usize>() == parts.len() && interleave(parts, &out).is_some() {
        // SAFETY: the parts make up the whole.
        return unsafe { out.assume_filled() };
    }
    // Every part is written to one block of the output before the next, while it is in cache.
    let mut nest = Nest::default();
    let row_bytes = shape[axis..].iter().product::<usize>() * dtype.width();
    if layout.len() > 0 && row_bytes <= TILE_BYTES {
        (0..axis).for_each(|outer| nest.push_unmerged(shape[outer]));
        nest.cut(nest.all(), TILE_BYTES / row_bytes, usize::MAX);
    }
    let time = loop_nanoseconds(layout.len(), 0, 2 * dtype.width());
    threads::for_each(nest.tiles(nest.all()), time, &|tile| {
        let mut patch = Patch::default();
        nest.locate(nest.all(), tile, &mut patch);
        let (starts, extents) = (&patch.starts[nest.all()], &patch.extents[nest.all()]);
        let mut offset = 0;
        for part in parts.iter().filter(|part| part.layout.len() > 0) {
            let place = part.shape().iter().copied().zip(strides.iter().copied()).collect();
            let target = window(&out, offset, place);
            // SAFETY: the parts' places are disjoint and within `out`, and so are the blocks.
            unsafe {
                let target = target.narrowed(starts, extents);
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

/// Divides a view into layers that do not overlap themselves, except along axes of stride 0 if
/// `keep_repeats`, and passes each to `apply` after its part of `value`.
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
        let (target, within) = (window(&out, offset, view), disjoint_axes(&view));
        let mut nest = Nest::default();
        for (axis, (size, stride)) in view.axes().enumerate() {
            nest.push_unmerged(size);
            if within >> axis & 1 != 0 || (keep_repeats && stride == 0) {
                nest.cut(axis..axis + 1, size, usize::MAX);
            }
        }
        let mut patch = Patch::default();
        for layer in 0..nest.tiles(nest.all()) {
            nest.locate(nest.all(), layer, &mut patch);
            let (starts, extents) = (&patch.starts[nest.all()], &patch.extents[nest.all()]);
            apply(&value.narrowed(starts, extents), &target.narrowed(starts, extents));
        }
    }
    // SAFETY: it was initialised.
    unsafe { out.assume_filled() }
}

/// A set of axes, the longest first, along which no two indices lead to the same element.
fn disjoint_axes(view: &Layout) -> u32 {
    let mut longest: ArrayVec<usize, MAX_RANK> = (0..view.sizes().len()).collect();
    sort_axes(&mut longest, |axis| view.sizes()[axis]);
    let (mut chosen, mut mask) = (ArrayVec::<(usize, usize), MAX_RANK>::new(), 0);
    for axis in longest.into_iter().filter(|&axis| view.sizes()[axis] > 1) {
        let new = (view.strides()[axis].unsigned_abs(), view.sizes()[axis]);
        let place = chosen.partition_point(|&old| old < new);
        chosen.insert(place, new);
        // Each stride must step over all that the smaller ones reach.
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

/// Names a part of `out` as a place for [`write`], which reads no element that it is to overwrite.
fn window<'a>(out: &'a Out<'_>, offset: isize, layout: Layout) -> Array<'a> {
    Array { layout, ..out.target.borrowed() }.shifted(offset)
}

impl Array<'_> {
    /// The same view, starting this many elements further on in the same memory.
    #[inline]
    fn shifted(mut self, offset: isize) -> Self {
        let data = self.data.as_ptr().wrapping_offset(offset * self.dtype.width() as isize);
        self.data = std::ptr::NonNull::new(data).expect("an offset within the array");
        self
    }

    /// Cuts each leading axis to a range. Panics if one is out of bounds.
    #[inline]
    pub(crate) fn narrowed(&self, starts: &[usize], extents: &[usize]) -> Array<'_> {
        let (mut part, mut offset) = (self.borrowed(), 0isize);
        for (axis, (&start, &extent)) in starts.iter().zip(extents).enumerate() {
            assert!(start + extent <= self.shape()[axis], "a part stays within its array");
            offset = offset.wrapping_add(self.layout.strides()[axis].wrapping_mul(start as isize));
            part.layout.shrink(axis, extent);
        }
        if part.layout.len() == 0 { part } else { part.shifted(offset) }
    }
}

/// Moves `source` to `target`, which has its shape and element type.
///
/// # Safety
/// `target` must be exclusive, not overlap itself, and be initialised if `transfer` adds.
pub(crate) unsafe fn write(transfer: Transfer, source: &Array<'_>, target: &Array<'_>) {
    let (shape, len, width) = (source.shape(), source.layout.len(), source.dtype.width());
    if len * width <= TILE_BYTES {
        let mut spans = Spans::default();
        for ((size, from), &to) in
            source.layout.axes().rev().zip(target.layout.strides().iter().rev())
        {
            spans.wrap(size, [from, to]);
        }
        if len > 0 {
            // SAFETY: the box is the whole of both arrays.
            unsafe { transfer.run(source.data.as_ptr(), target.data.as_ptr(), &mut spans) };
        }
        return;
    }
    let mut order: ArrayVec<usize, MAX_RANK> = (0..shape.len()).collect();
    sort_axes(&mut order, |axis| target.layout.strides()[axis].unsigned_abs());
    let mut nest = Nest::default();
    nest.extend(order, shape, &[source], &target.layout);
    if !nest.cut_transposed(1, TILE_BYTES / width) || nest.tile_len(nest.all()) < 256 {
        nest.cut(nest.all(), TILE_BYTES / width, usize::MAX);
    }
    threads::for_each(nest.tiles(nest.all()), loop_nanoseconds(len, 0, 2 * width), &|tile| {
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

//! Views: the same memory under other sizes and strides.

use super::layout::Layout;
use crate::engine::{Array, Destination, MAX_RANK, Out, Result, Site, copy};

/// One axis of a view.
#[derive(Clone, Copy, Debug)]
pub enum Axis {
    /// The whole of this axis of the source.
    Whole(usize),
    /// `Walk(axis, size, step)` is a slice of a source axis. Two of one axis make sliding windows.
    Walk(usize, i64, i64),
    /// A broadcast axis of this size.
    Repeat(i64),
}

impl Layout {
    /// The offset of a view's first element, and its layout. `starts` pairs source axes with the
    /// index to begin at, which is otherwise 0. Panics if the view would leave the source.
    pub(crate) fn view(&self, starts: &[(usize, i64)], axes: &[Axis]) -> (isize, Layout) {
        // The least and greatest index reached along each source axis.
        let (mut reach, mut overflows) = ([[0i64; 2]; MAX_RANK], false);
        let mut extend = |end: &mut i64, count: i64, step: i64| {
            let further = count.checked_mul(step).and_then(|span| end.checked_add(span));
            (*end, overflows) = (further.unwrap_or(0), overflows | further.is_none());
        };
        let mut offset = 0isize;
        for &(axis, start) in starts {
            reach[axis].iter_mut().for_each(|end| extend(end, 1, start));
            offset = offset.wrapping_add(self.strides()[axis].wrapping_mul(start as isize));
        }
        let (mut layout, mut len) = (Layout::default(), Some(1isize));
        for &axis in axes {
            let (source, size, step) = match axis {
                Axis::Whole(source) => (Some(source), self.sizes()[source] as i64, 1),
                Axis::Walk(source, size, step) => (Some(source), size, step),
                Axis::Repeat(size) => (None, size, 0),
            };
            let mut stride = 0;
            if let Some(source) = source.filter(|_| size > 1) {
                extend(&mut reach[source][usize::from(step >= 0)], size - 1, step);
                stride = self.strides()[source].wrapping_mul(step as isize);
            }
            let size = usize::try_from(size).expect("a checked size");
            len = len.and_then(|len| len.checked_mul(size.try_into().ok()?));
            layout.push(size, stride);
        }
        // This panics if the sizes are too large.
        if len.is_none_or(|len| len == 0) {
            return (0, Layout::row_major(layout.sizes().iter().copied()));
        }
        let within = |(&size, &[low, high]): (&usize, &[i64; 2])| low >= 0 && high < size as i64;
        let is_within = !overflows && self.sizes().iter().zip(&reach).all(within);
        assert!(is_within, "a view stays within its source");
        (offset, layout)
    }
}

impl<'a> Array<'a> {
    /// A view that begins at `starts`, given as `(axis, index)`. A source axis that none of `axes`
    /// names stays at its start, and so is dropped.
    pub fn view(&self, starts: &[(usize, i64)], axes: &[Axis]) -> Array<'a> {
        let (offset, layout) = self.layout.view(starts, axes);
        // SAFETY: `Layout::view` has checked that the view, and so its start, is within `self`.
        let data = unsafe { self.data.offset(offset * self.dtype.width() as isize) };
        Array { data, layout, ..self.clone() }
    }

    /// The same elements in row-major order under a new shape: a view if strides allow.
    pub fn reshape(&self, shape: &[i64], site: &Site) -> Result<Array<'a>> {
        let sizes = shape.iter().map(|&size| size as usize);
        Ok(match self.layout.reshaped(sizes.clone()) {
            Some(layout) => Array { layout, ..self.clone() },
            None => Array { layout: Layout::row_major(sizes), ..self.copied(site)? },
        })
    }

    /// As [`reshape`](Self::reshape), but a copy can be handed to the caller without another.
    pub fn reshape_result(&self, shape: &[i64], site: &Site) -> Result<Array<'a>> {
        if self.layout.is_row_major() {
            return self.reshape(shape, site);
        }
        copy(self, Out::like(self, Destination::Result, site)?).reshape(shape, site)
    }

    /// Broadcasts to `shape`, as NumPy does.
    pub fn stretch(&self, shape: &[i64]) -> Array<'a> {
        let added = shape.len() - self.shape().len();
        let mut axes = [Axis::Repeat(1); MAX_RANK];
        for (axis, &size) in shape.iter().enumerate() {
            axes[axis] = match axis.checked_sub(added) {
                Some(source) if self.shape()[source] != 1 => Axis::Walk(source, size, 1),
                _ => Axis::Repeat(size),
            };
        }
        self.view(&[], &axes[..shape.len()])
    }
}

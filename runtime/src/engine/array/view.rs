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
        let mut reach = [(0i128, 0i128); MAX_RANK];
        let mut offset = 0isize;
        for &(axis, start) in starts {
            reach[axis] = (reach[axis].0 + i128::from(start), reach[axis].1 + i128::from(start));
            offset = offset.wrapping_add(self.strides()[axis].wrapping_mul(start as isize));
        }
        let mut layout = Layout::default();
        for &axis in axes {
            let (source, size, step) = match axis {
                Axis::Whole(source) => (Some(source), self.sizes()[source] as i64, 1),
                Axis::Walk(source, size, step) => (Some(source), size, step),
                Axis::Repeat(size) => (None, size, 0),
            };
            let mut stride = 0;
            if let Some(source) = source.filter(|_| size > 1) {
                let end = if step < 0 { &mut reach[source].0 } else { &mut reach[source].1 };
                *end = end.saturating_add(i128::from(size - 1) * i128::from(step));
                stride = self.strides()[source].wrapping_mul(step as isize);
            }
            layout.push(usize::try_from(size).expect("a checked size"), stride);
        }
        let dense = Layout::row_major(layout.sizes().iter().copied());
        if dense.len() == 0 {
            return (0, dense);
        }
        let within = |(&size, &(low, high)): (&usize, _)| low >= 0 && high < size as i128;
        assert!(self.sizes().iter().zip(&reach).all(within), "a view stays within its source");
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

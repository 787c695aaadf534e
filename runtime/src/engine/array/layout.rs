//! Sizes and strides.

use super::axes::StridedAxis;
use crate::engine::MAX_RANK;

/// The size of each axis, and the distance in elements between neighbours along it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    rank: usize,
    sizes: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Layout {
    /// Row-major order. Panics unless the product of the nonzero sizes fits an `isize`.
    #[inline]
    pub fn row_major(sizes: impl IntoIterator<Item = usize>) -> Self {
        let mut layout = Self::default();
        sizes.into_iter().for_each(|size| layout.push(size, 0));
        let mut stride = 1isize;
        for axis in (0..layout.rank).rev() {
            layout.strides[axis] = stride;
            let size = isize::try_from(layout.sizes[axis].max(1)).ok();
            stride = size.and_then(|size| stride.checked_mul(size)).expect("a checked shape");
        }
        layout
    }

    /// Appends an axis.
    #[inline]
    pub fn push(&mut self, size: usize, stride: isize) {
        (self.sizes[self.rank], self.strides[self.rank]) = (size, stride);
        self.rank += 1;
    }

    /// Shortens an axis.
    #[inline]
    pub fn shrink(&mut self, axis: usize, size: usize) {
        self.sizes[axis] = size.min(self.sizes[axis]);
    }

    #[inline]
    pub fn sizes(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    /// Each axis's size and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + Clone {
        self.sizes().iter().copied().zip(self.strides().iter().copied())
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.sizes().iter().product()
    }

    #[inline]
    pub fn is_row_major(&self) -> bool {
        let mut expected = 1;
        let is_contiguous = self.axes().rev().all(|(size, stride)| {
            let fits = size == 1 || stride == expected;
            expected *= size as isize;
            fits
        });
        is_contiguous || self.len() == 0
    }

    /// The same elements in the same order under new sizes, if strides can express that.
    pub fn reshaped(&self, sizes: impl IntoIterator<Item = usize>) -> Option<Self> {
        let mut new = Self::row_major(sizes);
        assert_eq!(new.len(), self.len(), "a reshape keeps the number of elements");
        if self.is_row_major() {
            return Some(new);
        }
        let mut old =
            self.axes().rev().map(|(size, stride)| StridedAxis { size, strides: [stride] });
        // The old axes, merged, that the new axes have not used up yet.
        let mut rest = StridedAxis { size: 1, strides: [0] };
        for axis in (0..new.rank).rev() {
            let size = new.sizes[axis];
            while rest.size % size != 0 {
                rest = old.next()?.merged(rest)?;
            }
            new.strides[axis] = rest.strides[0];
            (rest.size, rest.strides[0]) =
                (rest.size / size, rest.strides[0].wrapping_mul(size as isize));
        }
        Some(new)
    }
}

impl FromIterator<(usize, isize)> for Layout {
    #[inline]
    fn from_iter<I: IntoIterator<Item = (usize, isize)>>(axes: I) -> Self {
        let mut layout = Self::default();
        axes.into_iter().for_each(|(size, stride)| layout.push(size, stride));
        layout
    }
}

/// Sorts a few axes, the greatest key first, and keeps the order of ties. The library's sort would
/// add many kilobytes of code for each caller.
#[inline]
pub(crate) fn sort_axes(axes: &mut [usize], key: impl Fn(usize) -> usize) {
    for mut at in 1..axes.len() {
        while at > 0 && key(axes[at - 1]) < key(axes[at]) {
            axes.swap(at - 1, at);
            at -= 1;
        }
    }
}

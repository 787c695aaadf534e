//! Strided boxes of pixels, and copies between them.

use crate::engine::Array;
use crate::engine::array::{Spans, Transfer};
use crate::engine::cpu::Real;
use std::ops::Range;

/// Where the elements of an `[image, channel, row, column]` box lie. Like a raw pointer, it is safe
/// to make and unsafe to use. A part of a region never reaches outside it.
#[derive(Clone, Copy)]
pub(crate) struct Region<T = f32> {
    pub data: *mut T,
    pub sizes: [usize; 4],
    pub strides: [usize; 4],
    /// The rows above it and the columns to its left that stand for padding.
    pub padding: [usize; 2],
}

// SAFETY: a region only describes memory, and each use of that memory is `unsafe`.
unsafe impl<T> Sync for Region<T> {}

impl<T: Real> Region<T> {
    pub fn row_major(data: *const T, sizes @ [_, channels, rows, columns]: [usize; 4]) -> Self {
        let strides = [channels * rows * columns, rows * columns, columns, 1];
        Self { data: data.cast_mut(), sizes, strides, padding: [0; 2] }
    }

    /// All of an array of four axes, unless a stride is negative. Panics if it does not hold `T`s.
    pub fn of(array: &Array<'_>) -> Option<Self> {
        assert_eq!(array.dtype(), T::DTYPE);
        let (sizes, mut strides) = (array.shape().try_into().expect("four axes"), [0; 4]);
        for (stride, (size, given)) in strides.iter_mut().zip(array.layout().axes()) {
            *stride = if size > 1 { given.try_into().ok()? } else { 0 };
        }
        Some(Self { data: array.data().as_ptr().cast(), sizes, strides, padding: [0; 2] })
    }

    /// Whether each pixel's channels are adjacent.
    #[inline]
    pub fn is_channels_last(self) -> bool {
        self.strides[1] == 1 || self.sizes[1] == 1
    }

    /// The first channel of a pixel.
    #[inline(always)]
    pub fn pixel(self, image: usize, row: usize, column: usize) -> *mut T {
        self.data.wrapping_add(
            image * self.strides[0] + row * self.strides[2] + column * self.strides[3],
        )
    }

    /// With its rows as columns.
    pub fn transposed(mut self) -> Self {
        self.sizes.swap(2, 3);
        self.strides.swap(2, 3);
        self.padding.reverse();
        self
    }

    /// Keeps `len` indices of `axis`, which lie `step` apart. Panics if they are out of bounds.
    #[inline]
    pub fn stepped(mut self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        assert!(len == 0 || start + (len - 1) * step < self.sizes[axis], "a part of the region");
        self.data = self.data.wrapping_add(start * self.strides[axis]);
        (self.sizes[axis], self.strides[axis]) = (len, self.strides[axis].wrapping_mul(step));
        self
    }

    #[inline]
    pub fn narrowed(self, axis: usize, range: &Range<usize>) -> Self {
        self.stepped(axis, range.start, range.len(), 1)
    }

    /// The length of the runs of consecutive elements in a region whose rows are dense. A run is a
    /// row, or a whole plane if its rows have no gaps between them.
    pub fn run_len(self) -> usize {
        let [_, _, rows, columns] = self.sizes;
        assert_eq!(self.strides[3], 1);
        if self.strides[2] == columns { rows * columns } else { columns }
    }

    /// The first element of each of those runs, in row-major order.
    pub fn runs(self) -> impl Iterator<Item = *mut T> {
        let Self { data, sizes: [images, channels, rows, columns], strides, .. } = self;
        let runs = rows * columns / self.run_len().max(1);
        let offset = move |image: usize, channel: usize, run: usize| {
            data.wrapping_add(image * strides[0] + channel * strides[1] + run * strides[2])
        };
        (0..images).flat_map(move |image| {
            (0..channels)
                .flat_map(move |channel| (0..runs).map(move |run| offset(image, channel, run)))
        })
    }

    /// Copies `source` to the start of this region, after its padding. That and any other elements
    /// stay as they are. Panics if it does not fit.
    ///
    /// # Safety
    /// `source` must be readable. This region must be exclusive, and not overlap itself or
    /// `source`.
    pub unsafe fn paste(self, source: Self) {
        if source.sizes.contains(&0) {
            return;
        }
        let (mut to, mut spans, [top, left]) = (self, Spans::default(), source.padding);
        for (axis, start) in [0, 0, top, left].into_iter().enumerate().rev() {
            to = to.stepped(axis, start, source.sizes[axis], 1);
            spans.wrap(
                source.sizes[axis],
                [source.strides[axis] as isize, to.strides[axis] as isize],
            );
        }
        // SAFETY: the box is not empty, and is all of `source` and a part of this region.
        unsafe { Transfer::copy(T::DTYPE).run(source.data.cast(), to.data.cast(), &mut spans) }
    }
}

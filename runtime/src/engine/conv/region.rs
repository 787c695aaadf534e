//! Strided boxes of pixels, and copies between them.

use crate::engine::DType;
use crate::engine::array::{Spans, Transfer};
use std::ops::Range;

/// Where the elements of an `[image, channel, row, column]` box lie. Like a raw pointer, it is safe
/// to make and unsafe to use. A part of a region never reaches outside it.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub data: *mut f32,
    pub sizes: [usize; 4],
    pub strides: [usize; 4],
}

// SAFETY: a region only describes memory, and each use of that memory is `unsafe`.
unsafe impl Sync for Region {}

/// The real pixels in a box of a padded image, and the rows and columns of padding before them.
#[derive(Clone, Copy)]
pub(super) struct PaddedRegion {
    pub pixels: Region,
    pub padding: [usize; 2],
}

impl Region {
    pub fn row_major(data: *const f32, sizes @ [_, channels, rows, columns]: [usize; 4]) -> Self {
        let strides = [channels * rows * columns, rows * columns, columns, 1];
        Self { data: data.cast_mut(), sizes, strides }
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

    pub fn unpadded(self) -> PaddedRegion {
        PaddedRegion { pixels: self, padding: [0; 2] }
    }

    /// The length of the runs of consecutive elements in a region whose rows are dense. A run is a
    /// row, or a whole plane if its rows have no gaps between them.
    pub fn run_len(self) -> usize {
        let [_, _, rows, columns] = self.sizes;
        assert_eq!(self.strides[3], 1);
        if self.strides[2] == columns { rows * columns } else { columns }
    }

    /// The first element of each of those runs, in row-major order.
    pub fn runs(self) -> impl Iterator<Item = *mut f32> {
        let Self { data, sizes: [images, channels, rows, columns], strides } = self;
        let runs = rows * columns / self.run_len().max(1);
        let offset = move |image: usize, channel: usize, run: usize| {
            data.wrapping_add(image * strides[0] + channel * strides[1] + run * strides[2])
        };
        (0..images).flat_map(move |image| {
            (0..channels)
                .flat_map(move |channel| (0..runs).map(move |run| offset(image, channel, run)))
        })
    }

    /// Copies `source` to its place in this region, and leaves the other elements as they are.
    /// Panics if it does not fit.
    ///
    /// # Safety
    /// `source` must be readable. This region must be exclusive, and not overlap itself or `source`.
    pub unsafe fn paste(self, source: PaddedRegion) {
        let PaddedRegion { pixels, padding: [top, left] } = source;
        if pixels.sizes.contains(&0) {
            return;
        }
        let (mut target, mut spans) = (self, Spans::default());
        for (axis, start) in [0, 0, top, left].into_iter().enumerate().rev() {
            target = target.stepped(axis, start, pixels.sizes[axis], 1);
            spans.wrap(pixels.sizes[axis], [pixels, self].map(|side| side.strides[axis] as isize));
        }
        // SAFETY: the box is not empty, and is all of `pixels` and a part of this region.
        unsafe {
            Transfer::copy(DType::F32).run(pixels.data.cast(), target.data.cast(), &mut spans)
        }
    }
}

//! The sizes of a convolution.

use crate::engine::DType;
use std::ops::Range;

/// How a filter moves over an image. Each pair is for the height and then the width.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The distance between windows.
    pub stride: [i64; 2],
    /// The zeros before and after the image.
    pub padding: [i64; 2],
    /// The distance between the taps of a filter.
    pub dilation: [i64; 2],
    /// The number of equal parts of the channels, each of which has its own filters.
    pub groups: i64,
}

/// One axis of the image. Tap `t` of window `i` reads `i * stride + t * dilation - padding`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Negative if the first window starts inside the image.
    pub padding: isize,
}

impl Side {
    /// The distance from a window's first tap to its last.
    pub fn reach(&self) -> usize {
        (self.taps - 1) * self.dilation
    }

    /// The length of the padded image that so many windows cover.
    pub fn span(&self, windows: usize) -> usize {
        (windows - 1) * self.stride + self.reach() + 1
    }

    /// Which of `len` positions, `step` apart from `start` in the padded image, are not padding,
    /// and the index in the image of the first of them.
    pub fn inside(&self, start: usize, step: usize, len: usize) -> (Range<usize>, usize) {
        let start = start as isize - self.padding;
        let before = |end: isize| ((end - start).max(0) as usize).div_ceil(step).min(len);
        let range = before(0)..before(self.input as isize);
        let first = if range.is_empty() { 0 } else { start + (range.start * step) as isize };
        (range, first as usize)
    }
}

/// A convolution in which no size is 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub images: usize,
    pub groups: usize,
    /// The channels of the input in each group.
    pub channels: usize,
    /// The channels of the result in each group.
    pub filters: usize,
    pub sides: [Side; 2],
}

impl Shape {
    pub fn input_plane(&self) -> usize {
        self.sides[0].input * self.sides[1].input
    }

    pub fn output_plane(&self) -> usize {
        self.sides[0].output * self.sides[1].output
    }

    pub fn taps(&self) -> usize {
        self.sides[0].taps * self.sides[1].taps
    }

    /// The convolution of `x` and `w` that makes `y`, or `None` if one of them is empty. Panics if
    /// they do not fit together.
    pub fn checked(
        dtypes: [DType; 3],
        shapes: [&[usize]; 3],
        geometry: Convolution,
    ) -> Option<Self> {
        assert!(dtypes == [DType::F32; 3] || dtypes == [DType::F64; 3], "one type of float");
        let [x, w, y] = shapes.map(|shape| <[usize; 4]>::try_from(shape).expect("four axes"));
        if [x, w, y].as_flattened().contains(&0) {
            return None;
        }
        let positive =
            |n: i64| usize::try_from(n).ok().filter(|&n| n > 0).expect("a positive step");
        let groups = positive(geometry.groups);
        let grouped = w[1].checked_mul(groups) == Some(x[1]) && w[0].is_multiple_of(groups);
        assert!(grouped && [x[0], w[0]] == y[..2], "channels agree");
        let sides = [0, 1].map(|axis| {
            let (input, taps, output) = (x[axis + 2], w[axis + 2], y[axis + 2]);
            let padding = isize::try_from(geometry.padding[axis]).ok().filter(|&zeros| zeros >= 0);
            let padded =
                padding.and_then(|zeros| zeros.checked_mul(2)?.checked_add(input as isize));
            let (padding, padded) = padding.zip(padded).expect("a checked padding");
            let [stride, dilation] = [geometry.stride[axis], geometry.dilation[axis]].map(positive);
            let room = (padded as usize - 1).checked_sub((taps - 1).saturating_mul(dilation));
            assert_eq!(room.map(|room| room / stride + 1), Some(output), "the windows fit");
            // A step that is never taken may be huge.
            let stride = if output == 1 { 1 } else { stride };
            let dilation = if taps == 1 { 1 } else { dilation };
            Side { input, output, taps, stride, dilation, padding }
        });
        Some(Self { images: x[0], groups, channels: w[1], filters: w[0] / groups, sides })
    }
}

//! The sizes of a convolution.

use crate::engine::DType;
use std::ops::Range;

/// How a filter moves over an image. Each pair is for the height and then the width.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The distance between windows.
    pub stride: [i64; 2],
    /// The zeros before the image. Those after it are as many as the result's size asks for.
    pub padding: [i64; 2],
    /// The distance between the taps of a filter.
    pub dilation: [i64; 2],
    /// The number of equal parts of the channels, each of which has its own filters.
    pub groups: i64,
}

/// The height or the width.
///
/// Tap `t` of window `i` reads pixel `i * stride + t * dilation - padding`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvAxis {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Negative if the first window starts inside the image.
    pub padding: isize,
}

/// The part of some evenly spaced positions in the padded image that is not padding.
pub(crate) struct Unpadded {
    pub positions: Range<usize>,
    /// The index in the image of the first of them.
    pub first_pixel: usize,
}

impl ConvAxis {
    /// The distance from a window's first tap to its last.
    pub fn reach(&self) -> usize {
        (self.taps - 1) * self.dilation
    }

    /// The length of the padded image that so many windows cover. If they are more than the result has, it
    /// may be a length that no allocation admits.
    pub fn span(&self, windows: usize) -> usize {
        (windows - 1).saturating_mul(self.stride).saturating_add(self.reach() + 1)
    }

    /// How many phases the taps read. A phase is a set of pixels that lie whole strides apart.
    pub fn phases(&self) -> usize {
        self.stride.min(self.reach() + 1)
    }

    /// How many pixels of each phase so many windows read.
    pub fn phase_len(&self, windows: usize) -> usize {
        windows + self.reach() / self.stride
    }

    /// Clips to the image `len` positions that lie `step` apart from `start` in the padded image.
    pub fn unpadded(&self, start: usize, step: usize, len: usize) -> Unpadded {
        let start = start as isize - self.padding;
        let before = |end: isize| ((end - start).max(0) as usize).div_ceil(step).min(len);
        let positions = before(0)..before(self.input as isize);
        let first =
            if positions.is_empty() { 0 } else { start + (positions.start * step) as isize };
        Unpadded { positions, first_pixel: first as usize }
    }
}

/// The sizes of a convolution, of which none is 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvShape {
    pub images: usize,
    pub groups: usize,
    /// The channels of the input in each group.
    pub channels: usize,
    /// The channels of the result in each group.
    pub filters: usize,
    pub axes: [ConvAxis; 2],
}

impl ConvShape {
    pub fn input_sizes(&self) -> [usize; 4] {
        [self.images, self.groups * self.channels, self.axes[0].input, self.axes[1].input]
    }

    pub fn weight_sizes(&self) -> [usize; 4] {
        [self.groups * self.filters, self.channels, self.axes[0].taps, self.axes[1].taps]
    }

    pub fn output_sizes(&self) -> [usize; 4] {
        [self.images, self.groups * self.filters, self.axes[0].output, self.axes[1].output]
    }

    pub fn taps(&self) -> usize {
        self.axes[0].taps * self.axes[1].taps
    }

    /// How many squares of `side` by `side` windows cover all the images.
    pub fn tiles(&self, side: usize) -> usize {
        self.axes.iter().fold(self.images, |tiles, axis| tiles * axis.output.div_ceil(side))
    }

    /// Whether each group has one channel and one filter.
    pub fn is_depthwise(&self) -> bool {
        self.channels == 1 && self.filters == 1
    }

    /// Whether no window holds padding, and no pixel is in two windows.
    pub fn has_disjoint_windows(&self) -> bool {
        self.axes.iter().all(|axis| {
            let span = axis.span(axis.output);
            (axis.reach() < axis.stride || axis.output == 1)
                && axis.unpadded(0, 1, span).positions.len() == span
        })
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
        // A step beyond a 32-bit `usize` is as good as the largest, since it is never taken.
        let positive = |n: i64| {
            assert!(n > 0, "a positive step");
            usize::try_from(n).unwrap_or(usize::MAX)
        };
        let groups = positive(geometry.groups);
        let grouped = w[1].checked_mul(groups) == Some(x[1]) && w[0].is_multiple_of(groups);
        assert!(grouped && [x[0], w[0]] == y[..2], "channels agree");
        let axes = [0, 1].map(|axis| {
            let (input, taps, output) = (x[axis + 2], w[axis + 2], y[axis + 2]);
            let [stride, dilation] = [geometry.stride[axis], geometry.dilation[axis]].map(positive);
            let span = |count: usize, step: usize| (count - 1) as u128 * step as u128;
            let last = span(output, stride).saturating_add(span(taps, dilation));
            assert!(last < isize::MAX as u128, "the windows can be addressed");
            let padding = isize::try_from(geometry.padding[axis]).ok();
            let is_checked =
                |&zeros: &isize| zeros >= 0 && zeros.checked_add(input as isize).is_some();
            let padding = padding.filter(is_checked).expect("a checked padding");
            // A step that is never taken may be huge, and would overflow an offset.
            let stride = if output == 1 { 1 } else { stride };
            let dilation = if taps == 1 { 1 } else { dilation };
            ConvAxis { input, output, taps, stride, dilation, padding }
        });
        Some(Self { images: x[0], groups, channels: w[1], filters: w[0] / groups, axes })
    }
}

//! Choosing a forward kernel from the sizes alone.
//!
//! Costs are counted in vector multiply-adds. The constants were estimated from timings of the
//! kernels. On 25 layers of common networks, the kernel that they chose was
//! within 2% of the quickest that they compare.

use super::ConvShape;
use super::winograd::{self, Line, Scheme};
use crate::engine::DType;
use crate::engine::cpu::{TILE_ROWS, Widths};

/// A core starts two vector multiply-adds in each cycle, at about 3 GHz.
const MULTIPLY_ADDS_PER_NANOSECOND: f32 = 6.0;
/// The cost of moving one vector between an image and scratch memory, as it is and transposed.
const COPY: f32 = 6.0;
const TRANSPOSE: f32 = 16.0;
/// The cost of making planes of a channels-last input. It includes the wait for memory, which a kernel
/// that reads the input in place hides by prefetching.
const STAGE_PLANES: f32 = 30.0;
/// The cost of a Winograd transform, for each vector that it has at each point.
const TRANSFORM: f32 = 9.0;
/// The cost of reading one weight from main memory, at about 24 GB/s.
const READ_WEIGHT: f32 = 1.0;
/// It takes eight independent sums to keep two multiply-add units of latency 4 busy. A microkernel
/// that is one vector wide has only [`TILE_ROWS`].
const NARROW_SLOWDOWN: f32 = 8.0 / TILE_ROWS as f32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ConvMethod {
    Im2col,
    DepthwiseRows,
    DepthwiseChannels,
    DirectFilters,
    DirectWindows,
    Winograd2,
    Winograd4,
    WinogradLine,
}

impl ConvMethod {
    /// For a result of `[N, O, H, W]`.
    pub fn choose(shape: &ConvShape, dtype: DType) -> Self {
        let lanes = Widths::of::<f32>().lanes;
        let is_depthwise = shape.is_depthwise();
        if is_depthwise && shape.axes[1].output >= lanes {
            return Self::DepthwiseRows;
        }
        if is_depthwise && 2 * shape.groups >= lanes {
            return Self::DepthwiseChannels;
        }
        // With disjoint windows, im2col copies no more than the other kernels' staging does. But
        // scattered pixels are slow to copy, and there each thread would copy the same ones again.
        let is_scattered = shape.axes[1].stride > shape.axes[1].taps;
        if dtype != DType::F32 || (shape.has_disjoint_windows() && !is_scattered) {
            return Self::Im2col;
        }
        Self::quickest(shape, [false; 2])
    }

    /// For a result of `f32[N, H, W, O]`.
    pub fn for_channels_last(shape: &ConvShape, reads_channels_last: bool) -> Self {
        match shape.is_depthwise() {
            true => Self::DepthwiseChannels,
            false => Self::quickest(shape, [reads_channels_last, true]),
        }
    }

    fn quickest(shape: &ConvShape, channels_are_last: [bool; 2]) -> Self {
        let has_channels = winograd::has_enough_channels(shape);
        let has_squares = has_channels && winograd::square::can_compute(shape);
        let able = [
            (Self::DirectFilters, true),
            (Self::DirectWindows, true),
            (Self::Winograd2, has_squares),
            (Self::Winograd4, has_squares),
            (Self::WinogradLine, has_channels && Line::can_compute(shape)),
        ];
        let able = able.into_iter().filter_map(|(method, is_able)| is_able.then_some(method));
        able.min_by_key(|method| method.nanoseconds(shape, channels_are_last)).expect("a method")
    }

    /// Roughly how long the method takes on one thread, given which of the input and the result have
    /// their channels last.
    pub fn nanoseconds(self, shape: &ConvShape, channels_are_last: [bool; 2]) -> usize {
        let ConvShape { images, groups, channels, filters, axes: [down, across] } = *shape;
        let lanes = Widths::of::<f32>().lanes;
        let vectors = |len: usize| len.div_ceil(lanes) as f32;
        let matmul = |rows: f32, depth: usize, columns: usize| {
            let slowdown = if columns <= lanes { NARROW_SLOWDOWN } else { 1.0 };
            rows * depth as f32 * vectors(columns) * slowdown
        };
        let (windows, depth) = (shape.tiles(1) as f32, channels * shape.taps());
        // What it costs to read and to write a vector of channels.
        let [read, write] =
            channels_are_last.map(|are_last| if are_last { COPY } else { TRANSPOSE });
        let moves = windows * (vectors(channels) * read + vectors(filters) * write);
        let (reading, both) =
            ((channels * filters) as f32 * READ_WEIGHT, vectors(channels) + vectors(filters));
        let winograd = |side: usize| {
            let (tiles, points) = (shape.tiles(side) as f32, (side + 2).pow(2) as f32);
            // The transformed filters are large, and are prefetched during the arithmetic.
            points * (matmul(tiles, channels, filters).max(reading) + both * tiles * TRANSFORM)
                + moves
        };
        let each_group = match self {
            Self::DepthwiseRows => windows / lanes as f32 * (depth as f32 + 2.0 * COPY),
            Self::DepthwiseChannels => windows / lanes as f32 * (depth as f32 + 2.0 * TRANSPOSE),
            Self::DirectFilters | Self::Im2col => {
                matmul(windows, depth, filters) + windows * vectors(filters) * write
            }
            Self::DirectWindows => {
                // The lanes between one row of windows and the next are computed too.
                let pitch = across.phase_len(across.output);
                let len = pitch.saturating_mul(down.output - 1).saturating_add(across.output);
                let rows = filters.next_multiple_of(2) as f32;
                // With a stride, there are several pixels to stage for each window.
                let staged = channels as f32 * down.phases() as f32 * across.phases() as f32;
                let staging = if channels_are_last[0] { STAGE_PLANES } else { 0.0 };
                let moves = staged * staging + rows * (COPY + TRANSPOSE - write);
                images as f32 * (matmul(rows, depth, len) + vectors(len) * moves)
            }
            Self::Winograd2 => winograd(2),
            Self::Winograd4 => winograd(4),
            Self::WinogradLine => {
                let line = Line::of(shape);
                let rows = line.rows_for(across.output.div_ceil(line.tiling().sides[1]));
                let rows = (images * down.output) as f32 * rows as f32;
                // A model has many such layers, whose transformed filters may not all be kept.
                let each_segment = matmul(rows, channels, filters) + 2.0 * reading;
                let transforms = both * rows * TRANSFORM / 2.0;
                line.points() as f32 * (line.segments() as f32 * each_segment + transforms) + moves
            }
        };
        (groups as f32 * each_group / MULTIPLY_ADDS_PER_NANOSECOND) as usize
    }
}

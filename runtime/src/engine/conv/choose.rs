//! Choosing a forward kernel from the sizes alone.
//!
//! Costs are counted in vector multiply-adds. The constants were estimated from timings of the
//! kernels. On 25 layers of common networks, the kernel that they chose was
//! within 2% of the quickest that they compare.

use super::{ConvShape, winograd};
use crate::engine::DType;
use crate::engine::cpu::{TILE_ROWS, Widths};

/// A core starts two vector multiply-adds in each cycle, at about 3 GHz.
const MULTIPLY_ADDS_PER_NANOSECOND: f32 = 6.0;
/// The cost of moving one vector between an image and scratch memory, as it is and transposed.
const COPY: f32 = 6.0;
const TRANSPOSE: f32 = 16.0;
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
}

impl ConvMethod {
    pub fn choose(shape: &ConvShape, dtype: DType) -> Self {
        let lanes = Widths::of::<f32>().lanes;
        let is_depthwise = shape.channels == 1 && shape.filters == 1;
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
        let all = [Self::DirectFilters, Self::DirectWindows, Self::Winograd2, Self::Winograd4];
        let able = if winograd::suits(shape) { &all[..] } else { &all[..2] };
        *able.iter().min_by_key(|method| method.nanoseconds(shape)).expect("a method")
    }

    /// Roughly how long the method takes on one thread.
    pub fn nanoseconds(self, shape: &ConvShape) -> usize {
        let ConvShape { images, groups, channels, filters, axes: [down, across] } = *shape;
        let lanes = Widths::of::<f32>().lanes;
        let vectors = |len: usize| len.div_ceil(lanes) as f32;
        let matmul = |rows: f32, depth: usize, columns: usize| {
            let slowdown = if columns <= lanes { NARROW_SLOWDOWN } else { 1.0 };
            rows * depth as f32 * vectors(columns) * slowdown
        };
        let (windows, depth) = (shape.tiles(1) as f32, channels * shape.taps());
        let winograd = |side: usize| {
            let (tiles, points) = (shape.tiles(side) as f32, (side + 2).pow(2) as f32);
            // The transformed filters are large, and are prefetched during the arithmetic.
            let reading = (channels * filters) as f32 * READ_WEIGHT;
            let transforms = tiles * points * TRANSFORM + windows * TRANSPOSE;
            points * matmul(tiles, channels, filters).max(reading)
                + (vectors(channels) + vectors(filters)) * transforms
        };
        let each_group = match self {
            Self::DepthwiseRows => windows / lanes as f32 * (depth as f32 + 2.0 * COPY),
            Self::DepthwiseChannels => windows / lanes as f32 * (depth as f32 + 2.0 * TRANSPOSE),
            Self::DirectFilters | Self::Im2col => {
                matmul(windows, depth, filters) + windows * vectors(filters) * TRANSPOSE
            }
            Self::DirectWindows => {
                // The lanes between one row of windows and the next are computed too.
                let pitch = across.phase_len(across.output);
                let len = pitch.saturating_mul(down.output - 1).saturating_add(across.output);
                let rows = filters.next_multiple_of(2) as f32;
                images as f32 * (matmul(rows, depth, len) + rows * vectors(len) * COPY)
            }
            Self::Winograd2 => winograd(2),
            Self::Winograd4 => winograd(4),
        };
        (groups as f32 * each_group / MULTIPLY_ADDS_PER_NANOSECOND) as usize
    }
}

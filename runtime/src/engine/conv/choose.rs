//! Choosing a kernel from sizes alone.

use super::direct::row_by_row;
use super::passing;
use super::shape::Shape;
use crate::engine::cpu::{TILE_ROWS, Widths};

/// Cycles to turn a vector between planes and pixels, and to transform one at one point.
const TURN: f32 = 8.0;
const TRANSFORM: f32 = 4.0;
/// Cycles for a tile to start, and to store each vector.
const TILE: f32 = 2.0;
/// The bytes of filters that arrive from memory in a cycle.
const BANDWIDTH: f32 = 9.0;
/// Cycles to transform a vector of filters in passing, and multiply it by one group of cells.
const PASS: f32 = 110.0;
/// Transformed filters of more elements than this must be so much quicker, to earn their memory.
const LARGE_FILTERS: f32 = 1e6;
const MEMORY_TOLL: f32 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    Unfold,
    Depthwise,
    AcrossFilters,
    AcrossWindows,
    Winograd2,
    Winograd4,
    /// Likewise, with the filters transformed as they pass.
    Passing,
}

impl Method {
    /// The quickest kernel for `f32`, and a rough count of its cycles. Unless `transforms`, it is
    /// one that sums each window's own terms.
    pub fn choose(shape: &Shape, widths: Widths, transforms: bool) -> (Self, f32) {
        let Shape { images, groups, channels, filters, sides: [down, across] } = *shape;
        let (lanes, taps) = (widths.lanes, shape.taps() as f32);
        let vectors = |len: usize| len.div_ceil(lanes) as f32;
        let (pixels, depth) = ((images * shape.output_plane()) as f32, channels as f32);
        if channels == 1 && filters == 1 && (3 * groups >= 2 * lanes || across.output >= lanes) {
            return (
                Self::Depthwise,
                groups as f32 * pixels / lanes as f32 * (taps / 2.0 + 2.0 * TURN),
            );
        }

        // Two multiply-adds start in a cycle, but not in a tile of few vectors.
        let step = if filters <= lanes { 0.7 } else { 0.5 };
        let product = |rows: f32, depth: f32| {
            let (arithmetic, memory) =
                (rows * (depth * step + TILE), depth * (4 * lanes) as f32 / BANDWIDTH);
            vectors(filters) * (arithmetic.max(memory) + 0.3 * arithmetic.min(memory))
        };
        let mut best =
            (Self::AcrossFilters, product(pixels, depth * taps) + pixels * vectors(filters) * TURN);
        let mut consider = |method, cycles: f32| {
            if cycles < best.1 {
                best = (method, cycles);
            }
        };
        let strips = match filters % TILE_ROWS {
            0 => 0.0,
            1 => 2.0,
            2..=4 => 4.0,
            _ => 6.0,
        };
        let rows = (filters - filters % TILE_ROWS) as f32 + strips;
        let flat = (down.output - 1)
            .saturating_mul(across.phase_len(across.output))
            .saturating_add(across.output);
        let each = rows * (depth * taps * if flat < 2 * lanes { 0.8 } else { 0.52 } + TILE);
        let lines = down.output as f32;
        let image = if row_by_row(shape, across.output, lanes) {
            lines * (vectors(across.output) * each + 6.0 * rows)
        } else {
            vectors(flat) * each + lines * filters as f32 * (2.0 * vectors(across.output) + 2.0)
        };
        consider(Self::AcrossWindows, images as f32 * (image + 100.0));

        let plain = shape.sides.iter().all(|side| side.stride == 1 && side.dilation == 1);
        let pointwise = shape
            .sides
            .iter()
            .all(|side| side.taps == 1 && side.padding == 0 && side.input == side.output);
        if plain && pointwise {
            let plane = shape.output_plane();
            let sums =
                vectors(plane) * depth * (rows * if plane <= lanes { 0.7 } else { 0.5 } + 2.0);
            consider(Self::Unfold, images as f32 * (sums + 100.0));
        }
        if transforms && plain && [down.taps, across.taps] == [3, 3] && channels.min(filters) >= 16
        {
            for (method, cell) in [(Self::Winograd2, 2), (Self::Winograd4, 4)] {
                let cells =
                    (images * down.output.div_ceil(cell) * across.output.div_ceil(cell)) as f32;
                let points = ((cell + 2) * (cell + 2)) as f32;
                let each = cells * points * TRANSFORM + pixels * TURN;
                let turning = (vectors(channels) + vectors(filters)) * each;
                let is_large = points * depth * filters as f32 > LARGE_FILTERS;
                let toll = if is_large { MEMORY_TOLL } else { 1.0 };
                consider(method, toll * points * product(cells, depth) + turning);
                if cell == 4 && is_large && widths.panel >= passing::CELLS * lanes {
                    let passes = (cells / passing::CELLS as f32).ceil();
                    consider(Self::Passing, vectors(filters) * depth * passes * PASS + turning);
                }
            }
        }
        (best.0, best.1 * groups as f32)
    }
}

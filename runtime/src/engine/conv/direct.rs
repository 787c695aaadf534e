//! Convolutions as products whose tiles read each window from a [`Frame`], where it lies.

use super::filters::Filters;
use super::frame::{Frame, Rows};
use super::gathered::{Gathered, next_terms};
use super::patch::{Cuts, Job};
use super::pixels::{Grid, Pixels};
use super::shape::Shape;
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::TILE_ROWS;
use crate::engine::matmul::{Panels, PrefetchRegion, Prefetcher, RhsBlock};
use crate::engine::memory::Scratch;
use crate::engine::{Array, Result};
use std::ops::Range;

/// Roughly, the terms that are summed in registers.
const DEPTH: usize = 256;
/// The elements that a frame should have at most, which take half of a small second-level cache.
const FRAME: usize = 64 << 10;

/// The channels whose terms are summed in registers.
fn channels_at_once(shape: &Shape) -> usize {
    even_chunk(shape.channels, (DEPTH / shape.taps()).max(1), 1)
}

/// The windows that fill a frame.
pub(super) fn windows_in_frame(shape: &Shape) -> usize {
    let [down, across] = shape.sides.map(|side| side.phases());
    FRAME / shape.channels / down / across
}

/// With a filter in each lane, which suits any image but needs many filters.
///
/// # Safety
/// The job must be live, and `w` its filters.
pub(super) unsafe fn across_filters(job: &Job<'_>, w: &Array<'_>) -> Result<()> {
    let (shape, lanes, width) = (&job.shape, job.widths.lanes, job.widths.panel);
    let (taps, at_once) = (shape.taps(), channels_at_once(shape));
    // SAFETY: the caller's promise.
    let filters = unsafe { Filters::of_taps(job, w, width)? };
    let heavy_filters = shape.filters * taps > 2 * shape.images * shape.input_plane();
    let cells = windows_in_frame(shape).clamp(200, 512);
    job.run(Cuts { cell: 1, cells, filters: width, heavy_filters }, &|patch| {
        // SAFETY: the caller's promise.
        let frame = unsafe { Frame::stage(job, patch)? };
        let windows = frame.grid.slots(patch.sizes(), [1, 1]);
        let terms = next_terms(&frame.terms(at_once), width);
        let [_, rows, columns] = patch.sizes();
        let pitch = width.min(patch.filters.len().next_multiple_of(lanes));
        let output = Pixels::of_output(job, patch, Grid { rows, columns, pitch });
        let sums = Scratch::<f32>::with_capacity(windows.len() * pitch, job.site)?;
        for panel in chunks(patch.filters.clone(), width) {
            for channels in chunks(0..shape.channels, at_once) {
                let (depth, first) = (channels.len() * taps, channels.start);
                let b = filters.panel(patch.group, panel.start).wrapping_add(first * taps * width);
                let block =
                    RhsBlock::packed(b, [depth, panel.len().next_multiple_of(lanes)], width, 0);
                let next = PrefetchRegion::new(b.wrapping_add(depth * width), 1, depth * width, 0);
                let ahead = Prefetcher::covering(next, depth * windows.len().div_ceil(TILE_ROWS));
                let a = frame.scratch.data().wrapping_add(first * frame.channel);
                let (c, adds) = (sums.data(), first > 0);
                let product = Gathered { a, rows: &windows, terms: &terms, c, pitch, adds };
                // SAFETY: every tap of every window is in the frame, and the sums have room.
                unsafe { product.multiply(&block, ahead) };
            }
            for vector in chunks(panel.clone(), lanes) {
                let planes = job.output(patch.images.start, patch.group, vector.start);
                let vectors = sums.data().wrapping_add(vector.start - panel.start);
                // SAFETY: the sums have been written in whole vectors.
                unsafe { output.to_planes(vectors, vector.len(), planes) };
            }
        }
        Ok(())
    })
}

/// Whether rows of so many windows fill tiles, and take few more vectors one by one than together.
pub(super) fn row_by_row(shape: &Shape, columns: usize, lanes: usize) -> bool {
    columns > 3 * lanes
        && shape.filters >= 4
        && 8 * columns.next_multiple_of(lanes) <= 9 * shape.sides[1].phase_len(columns) + 8
}

/// With a window in each lane, which suits any number of filters. Unless it goes [`row_by_row`],
/// vectors run on from one row of the frame to the next, and the lanes between are dropped.
///
/// # Safety
/// The job must be live, and `w` its filters in row-major order.
pub(super) unsafe fn across_windows(job: &Job<'_>, w: &[f32]) -> Result<()> {
    const FILTERS: usize = 2 * TILE_ROWS;
    let (shape, lanes, width) = (&job.shape, job.widths.lanes, job.widths.panel);
    let (taps, at_once) = (shape.taps(), channels_at_once(shape));
    let (filter_len, to) = (shape.channels * taps, [shape.output_plane(), shape.sides[1].output]);
    let starts: [usize; FILTERS] = std::array::from_fn(|filter| filter * filter_len);
    let cells =
        windows_in_frame(shape).min(FRAME / 2 / shape.filters.min(FILTERS)).clamp(256, 4096);
    job.run(Cuts { cell: 1, cells, filters: TILE_ROWS, heavy_filters: false }, &|patch| {
        // SAFETY: the caller's promise.
        let frame = unsafe { Frame::stage(job, patch)? };
        let mut terms = next_terms(&frame.terms(at_once), 1);
        // Here the frame is `b`.
        terms.iter_mut().for_each(|offsets| offsets.reverse());
        // Fills `len` columns of `c` from the windows at `first` and after.
        let sum = |filters: &Range<usize>, first: usize, len: usize, c: *mut f32, pitch: usize| {
            let w = &w[(patch.group * shape.filters + filters.start) * filter_len..];
            for channels in chunks(0..shape.channels, at_once) {
                let b = frame.scratch.data().wrapping_add(channels.start * frame.channel + first);
                let block = RhsBlock::packed(b, [channels.len() * taps, len], 0, width);
                let (a, rows) = (w[channels.start * taps..].as_ptr(), &starts[..filters.len()]);
                let product =
                    Gathered { a, rows, terms: &terms, c, pitch, adds: channels.start > 0 };
                // SAFETY: every vector starts in the frame, and both callers' `c` has room.
                unsafe { product.multiply(&block, Prefetcher::at_distance(0)) };
            }
        };
        let [_, rows, columns] = patch.sizes();
        let len = (frame.grid.slot(0, rows - 1, 0) + columns).next_multiple_of(lanes);
        let pitch = Panels::<f32>::row_width(len);
        let sums =
            Scratch::<f32>::with_capacity(patch.filters.len().min(FILTERS) * pitch, job.site)?;
        let corner = patch.sides[0].start * to[1] + patch.sides[1].start;
        let at_a_time = even_chunk(patch.filters.len(), FILTERS, TILE_ROWS);
        for (position, image) in patch.images.clone().enumerate() {
            for filters in chunks(patch.filters.clone(), at_a_time) {
                let y = job.output(image, patch.group, filters.start).wrapping_add(corner);
                if row_by_row(shape, columns, lanes) {
                    for row in 0..rows {
                        let first = frame.grid.slot(position, row, 0);
                        sum(&filters, first, columns, y.wrapping_add(row * to[1]), to[0]);
                    }
                } else {
                    sum(&filters, frame.grid.slot(position, 0, 0), len, sums.data(), pitch);
                    let (counts, from) =
                        ([filters.len(), rows, columns], [pitch, frame.grid.columns, 1]);
                    // SAFETY: the sums have been written, and the target is within the patch.
                    unsafe { Rows { counts, from, to }.run(sums.data(), y) };
                }
            }
        }
        Ok(())
    })
}

//! One filter for each channel. Vectors run along rows if those are long, and else across channels.
//! The bits are the same either way.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::super::axes::chunks;
use super::super::pack::Scratch;
use super::super::vector::{load, store};
use super::frame::Frame;
use super::patch::{Cuts, Job, Patch};
use super::pixels::{Grid, Pixels};
use super::shape::Shape;
use crate::engine::Result;
use crate::engine::math::with_simd;
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The pixels that are summed at once.
const GROUP: usize = 8;
/// The vectors of the input that a patch should have at most.
const VECTORS: usize = 512;

/// # Safety
/// The job must be live, with one channel and one filter in each group, and `w` must hold them.
pub(super) unsafe fn run(job: &Job<'_>, w: &[f32]) -> Result<()> {
    let (Shape { groups, sides: [down, across], .. }, lanes) = (job.shape, job.widths.lanes);
    // Each tap costs twice as much along rows, whose vectors straddle cache lines, but nothing
    // needs to be turned.
    let taps = job.shape.taps();
    let cost =
        |[channels, columns, each]: [usize; 3]| channels as f32 * columns as f32 * each as f32;
    let long_rows = |columns: usize| {
        let along = cost([groups, columns.next_multiple_of(lanes), 2 * taps + 10]);
        columns >= lanes && along < cost([groups.next_multiple_of(lanes), columns, taps + 32])
    };
    let (pixels, filters) =
        if long_rows(across.output) { (VECTORS * lanes, 1) } else { (2 * VECTORS, lanes) };
    let cells = (pixels / down.stride / across.stride).max(1);
    // As one group, a patch may have many channels.
    let whole =
        Job { shape: Shape { groups: 1, channels: groups, filters: groups, ..job.shape }, ..*job };
    whole.run(Cuts { cell: 1, cells, filters, heavy_filters: true }, &|patch| {
        // SAFETY: the caller's promise.
        unsafe {
            if long_rows(patch.sides[1].len()) {
                along_rows(job, patch, w)
            } else {
                across_channels(&whole, patch, w)
            }
        }
    })
}

/// The patch's filters stand for groups, and its rows must fill a vector.
unsafe fn along_rows(job: &Job<'_>, patch: &Patch, w: &[f32]) -> Result<()> {
    let (shape, lanes, [images, rows, columns]) = (&job.shape, job.widths.lanes, patch.sizes());
    let (frame, width) = (Frame::new(job, patch)?, shape.sides[1].output);
    let corner = patch.sides[0].start * width + patch.sides[1].start;
    let mut windows = Vec::with_capacity(images * rows * columns.div_ceil(lanes) + GROUP);
    for image in 0..images {
        for row in 0..rows {
            let source = frame.grid.slot(image, row, 0);
            let target = image * shape.groups * shape.output_plane() + corner + row * width;
            let starts = (0..columns.div_ceil(lanes)).map(|i| (i * lanes).min(columns - lanes));
            windows.extend(starts.map(|column| [source + column, target + column]));
        }
    }
    windows.resize(windows.len().next_multiple_of(GROUP), windows[0]);
    let mut weights = vec![0.0; shape.taps() * lanes];
    for group in patch.filters.clone() {
        let filter = &w[group * shape.taps()..];
        weights.chunks_mut(lanes).zip(filter).for_each(|(vector, &weight)| vector.fill(weight));
        // SAFETY: as for `run`. Each vector ends within its row.
        unsafe {
            frame.fill(job, patch, group);
            let y = job.output(patch.images.start, group, 0);
            sum(frame.scratch.data, &windows, &frame.taps, weights.as_ptr(), y);
        }
    }
    Ok(())
}

/// The job must have all channels in one group.
unsafe fn across_channels(job: &Job<'_>, patch: &Patch, w: &[f32]) -> Result<()> {
    let ([down, across], [images, rows, columns]) = (job.shape.sides, patch.sizes());
    let (lanes, taps) = (job.widths.lanes, job.shape.taps());
    let grid = Grid { rows: down.span(rows), columns: across.span(columns), pitch: lanes };
    let frame = Scratch::<f32>::zeroed(grid.len(images), job.site)?;
    let input = Pixels::of_input(job, patch, grid);
    let output = Pixels::of_output(job, patch, Grid { rows, columns, pitch: lanes });
    let sources = grid.slots(patch.sizes(), [down.stride, across.stride]);
    let mut windows: Vec<_> =
        sources.iter().enumerate().map(|(i, &source)| [source, i * lanes]).collect();
    windows.resize(windows.len().next_multiple_of(GROUP), windows[0]);
    let sums = Scratch::<f32>::new(sources.len() * lanes, job.site)?;
    let offsets = grid.slots([1, down.taps, across.taps], [down.dilation, across.dilation]);
    let (filter, weights) = (Pixels::dense(taps, lanes), Scratch::zeroed(taps * lanes, job.site)?);
    for channels in chunks(patch.filters.clone(), lanes) {
        let (image, first, len) = (patch.images.start, channels.start, channels.len());
        // SAFETY: as for `run`. Each scratch was sized for its slots.
        unsafe {
            filter.to_vectors(w[first * taps..].as_ptr(), len, weights.data);
            input.to_vectors(job.input(image, 0, first), len, frame.data);
            sum(frame.data, &windows, &offsets, weights.data, sums.data);
            output.to_planes(sums.data, len, job.output(image, 0, first));
        }
    }
    Ok(())
}

/// Writes a vector for each of `windows`, which are offsets in `frame` and in `out`. Each tap lies
/// at one of `offsets` from its window, and has a vector of `weights`.
#[inline(never)]
unsafe fn sum(
    frame: *const f32,
    windows: &[[usize; 2]],
    offsets: &[usize],
    weights: *const f32,
    out: *mut f32,
) {
    with_simd!(|simd, _| for group in windows.as_chunks::<GROUP>().0 {
        // SAFETY: as for `run`.
        unsafe { sum_group(simd, frame, group, offsets, weights, out) }
    })
}

#[inline(always)]
unsafe fn sum_group<S: Simd>(
    simd: S,
    frame: *const f32,
    group: &[[usize; 2]; GROUP],
    offsets: &[usize],
    weights: *const f32,
    out: *mut f32,
) {
    let mut sums = [S::f32s::splat(simd, 0.0); GROUP];
    // SAFETY: as for `run`.
    unsafe {
        for (tap, &offset) in offsets.iter().enumerate() {
            let weight: S::f32s = load(simd, weights.add(tap * S::f32s::LEN));
            for i in 0..GROUP {
                let pixel: S::f32s = load(simd, frame.add(group[i][0]).add(offset));
                sums[i] = weight.mul_add(pixel, sums[i]);
            }
        }
        for i in 0..GROUP {
            store(sums[i], out.add(group[i][1]));
        }
    }
}

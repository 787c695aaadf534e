//! One filter for each channel. Vectors run along rows if those are long, and else across channels.
//! The bits are the same either way.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::frame::Frame;
use super::patch::{Cuts, Job, Patch};
use super::pixels::{Grid, Pixels};
use super::shape::Shape;
use crate::engine::Result;
use crate::engine::array::chunks;
use crate::engine::cpu::{load, prefetch, store, with_simd};
use crate::engine::memory::Scratch;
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
    // Windows that lie one below the other share most of their rows.
    let down = shape.sides[0];
    let stacks = down.stride == 1 && down.dilation == 1 && rows >= GROUP;
    let height = if stacks { GROUP } else { 1 };
    let mut windows = Vec::with_capacity(images * rows * columns.div_ceil(lanes) + GROUP);
    let starts =
        |len: usize, size: usize| (0..len.div_ceil(size)).map(move |i| (i * size).min(len - size));
    for image in 0..images {
        let target = image * shape.groups * shape.output_plane() + corner;
        for top in starts(rows, height) {
            for column in starts(columns, lanes) {
                let window =
                    |row| [frame.grid.slot(image, row, column), target + row * width + column];
                windows.extend((top..top + height).map(window));
            }
        }
    }
    windows.resize(windows.len().next_multiple_of(GROUP), windows[0]);
    let mut weights = vec![0.0; shape.taps() * lanes];
    for group in patch.filters.clone() {
        let filter = &w[group * shape.taps()..];
        weights.chunks_mut(lanes).zip(filter).for_each(|(vector, &weight)| vector.fill(weight));
        let [out, next] = [group, group + 1].map(|group| job.output(patch.images.start, group, 0));
        // Where the planes are alike, so are the offsets in them.
        let alike = shape.input_plane() == shape.output_plane();
        let ahead = [
            next.cast_const(),
            if alike { job.input(patch.images.start, group + 1, 0) } else { next },
        ];
        let (offsets, weights) = (&frame.taps[..], weights.as_ptr());
        let sums = Sums {
            frame: frame.scratch.data(),
            offsets,
            across: shape.sides[1].taps,
            stacks,
            weights,
            out,
            ahead,
        };
        // SAFETY: as for `run`. Each vector ends within its row.
        unsafe {
            frame.fill(job, patch, group);
            sums.write(&windows);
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
    let sums = Scratch::<f32>::with_capacity(sources.len() * lanes, job.site)?;
    let offsets = grid.slots([1, down.taps, across.taps], [down.dilation, across.dilation]);
    let (filter, weights) = (Pixels::dense(taps, lanes), Scratch::zeroed(taps * lanes, job.site)?);
    for channels in chunks(patch.filters.clone(), lanes) {
        let (image, first, len) = (patch.images.start, channels.start, channels.len());
        // SAFETY: as for `run`. Each scratch was sized for its slots.
        unsafe {
            filter.to_vectors(w[first * taps..].as_ptr(), len, weights.data());
            input.to_vectors(job.input(image, 0, first), len, frame.data());
            let (frame, weights, out) = (frame.data(), weights.data(), sums.data());
            Sums {
                frame,
                offsets: &offsets,
                across: across.taps,
                stacks: false,
                weights,
                out,
                ahead: [out; 2],
            }
            .write(&windows);
            output.to_planes(sums.data(), len, job.output(image, 0, first));
        }
    }
    Ok(())
}

/// One filter, and the frame that it slides over.
#[derive(Clone, Copy)]
struct Sums<'a> {
    frame: *const f32,
    /// Of each tap from its window, in rows of `across`.
    offsets: &'a [usize],
    across: usize,
    /// Whether the windows of a group lie one below the other, as far apart as the rows of taps.
    stacks: bool,
    /// A vector for each tap.
    weights: *const f32,
    out: *mut f32,
    /// What to prefetch, at the offsets of `out`.
    ahead: [*const f32; 2],
}

impl Sums<'_> {
    /// Writes a vector for each of `windows`, which are offsets in the frame and in `out`.
    #[inline(never)]
    unsafe fn write(self, windows: &[[usize; 2]]) {
        with_simd!(|simd, _| for group in windows.as_chunks::<GROUP>().0 {
            // SAFETY: as for `run`.
            unsafe { self.write_group(simd, group) }
        })
    }

    #[inline(always)]
    unsafe fn write_group<S: Simd>(self, simd: S, group: &[[usize; 2]; GROUP]) {
        const STACKED: usize = 3;
        let Self { frame, offsets, across, weights, .. } = self;
        let zero = S::f32s::splat(simd, 0.0);
        let mut sums = [zero; GROUP];
        // SAFETY: as for `run`. A stack reads the rows that its windows' taps do, once each.
        unsafe {
            for column in 0..across {
                let mut tap = column;
                while self.stacks && tap + (STACKED - 1) * across < offsets.len() {
                    let (mut row, step) =
                        (frame.add(group[0][0] + offsets[tap]), group[1][0] - group[0][0]);
                    let (mut pixels, mut filter) = ([zero; GROUP + STACKED - 1], [zero; STACKED]);
                    for j in 0..STACKED {
                        filter[j] = load(simd, weights.add(tap * S::f32s::LEN));
                        tap += across;
                    }
                    for i in 0..pixels.len() {
                        pixels[i] = load(simd, row);
                        row = row.wrapping_add(step);
                    }
                    for i in 0..GROUP {
                        for j in 0..STACKED {
                            sums[i] = filter[j].mul_add(pixels[i + j], sums[i]);
                        }
                    }
                }
                while tap < offsets.len() {
                    let weight: S::f32s = load(simd, weights.add(tap * S::f32s::LEN));
                    for i in 0..GROUP {
                        let pixel: S::f32s = load(simd, frame.add(group[i][0]).add(offsets[tap]));
                        sums[i] = weight.mul_add(pixel, sums[i]);
                    }
                    tap += across;
                }
            }
            for i in 0..GROUP {
                store(sums[i], self.out.add(group[i][1]));
                self.ahead.iter().for_each(|next| prefetch(next.wrapping_add(group[i][1])));
            }
        }
    }
}

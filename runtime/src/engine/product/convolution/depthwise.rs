//! One filter for each channel, with a channel in each lane.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::super::axes::chunks;
use super::super::pack::Scratch;
use super::super::vector::{load, store};
use super::patch::{Cuts, Job};
use super::pixels::{Grid, Pixels};
use super::shape::Shape;
use crate::engine::Result;
use crate::engine::math::with_simd;
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The pixels that are summed at once.
const GROUP: usize = 8;
/// The pixels of the input that a patch should have at most.
const PIXELS: usize = 1024;

/// # Safety
/// The job must be live, with one channel and one filter in each group, and `w` must hold them.
pub(super) unsafe fn run(job: &Job<'_>, w: &[f32]) -> Result<()> {
    let Shape { groups, sides: [down, across], .. } = job.shape;
    // As one group, a patch may have many channels.
    let job =
        Job { shape: Shape { groups: 1, channels: groups, filters: groups, ..job.shape }, ..*job };
    let (lanes, taps) = (job.widths.lanes, job.shape.taps());
    let cells = (PIXELS / down.stride / across.stride).max(1);
    job.run(Cuts { cell: 1, cells, filters: lanes, heavy_filters: true }, &|patch| {
        let [images, rows, columns] = patch.sizes();
        let grid = Grid { rows: down.span(rows), columns: across.span(columns), pitch: lanes };
        let frame = Scratch::<f32>::zeroed(grid.len(images), job.site)?;
        let input = Pixels::of_input(&job, patch, grid);
        let output = Pixels::of_output(&job, patch, Grid { rows, columns, pitch: lanes });
        let mut windows = grid.slots(patch.sizes(), [down.stride, across.stride]);
        windows.resize(windows.len().next_multiple_of(GROUP), 0);
        let sums = Scratch::<f32>::new(windows.len() * lanes, job.site)?;
        let offsets = grid.slots([1, down.taps, across.taps], [down.dilation, across.dilation]);
        let (filter, weights) =
            (Pixels::dense(taps, lanes), Scratch::zeroed(taps * lanes, job.site)?);
        for channels in chunks(patch.filters.clone(), lanes) {
            let (image, first, len) = (patch.images.start, channels.start, channels.len());
            // SAFETY: the caller's promise. Each scratch was sized for its slots.
            unsafe {
                filter.to_vectors(w[first * taps..].as_ptr(), len, weights.data);
                input.to_vectors(job.input(image, 0, first), len, frame.data);
                with_simd!(|simd, _| sum(
                    simd,
                    frame.data,
                    &windows,
                    &offsets,
                    weights.data,
                    sums.data
                ));
                output.to_planes(sums.data, len, job.output(image, 0, first));
            }
        }
        Ok(())
    })
}

/// Writes a vector for each of `windows`, whose taps lie at `offsets`.
#[inline(always)]
unsafe fn sum<S: Simd>(
    simd: S,
    frame: *const f32,
    windows: &[usize],
    offsets: &[usize],
    weights: *const f32,
    out: *mut f32,
) {
    let lanes = S::f32s::LEN;
    for (index, group) in windows.as_chunks::<GROUP>().0.iter().enumerate() {
        let mut sums = [S::f32s::splat(simd, 0.0); GROUP];
        // SAFETY: as for `run`.
        unsafe {
            for (tap, &offset) in offsets.iter().enumerate() {
                let weight: S::f32s = load(simd, weights.add(tap * lanes));
                for i in 0..GROUP {
                    let pixel: S::f32s = load(simd, frame.add(group[i]).add(offset));
                    sums[i] = weight.mul_add(pixel, sums[i]);
                }
            }
            for i in 0..GROUP {
                store(sums[i], out.add((index * GROUP + i) * lanes));
            }
        }
    }
}

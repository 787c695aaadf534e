//! Depthwise convolution with a channel in each lane, for channels-last images and for short rows.
//!
//! It does only a few multiply-adds for each pixel, so copying the input with its padding would take
//! longer than they do. It finds each pixel through a table of pointers, in which padding leads to zeros.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::depthwise::{SHARED_TAPS, SUMS, for_each_block};
use super::filters::kept_or_fresh;
use super::{ConvBlock, ConvJob, PixelGrid, PixelInput, Region};
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{Real, caches, load, store, with_simd};
use crate::engine::memory::{Buffer, Packing, Scratch};
use crate::engine::{Array, Result};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The most channels that are summed at once. [`SUMS`] pixels of so many take a quarter of a small
/// first-level cache, in which the epilogue then finds them.
const CHANNELS_AT_ONCE: usize = 256;

/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn across_channels<T: Real>(job: &ConvJob<'_, T>, w: &Array<'_>) -> Result<()> {
    let ([down, across], lanes) = (job.shape.axes, job.widths.lanes);
    let unit = even_chunk(job.shape.groups, CHANNELS_AT_ONCE, lanes).next_multiple_of(lanes);
    let weight_pitch = job.shape.groups.next_multiple_of(lanes);
    let weights = channels_last_filters(job, w, weight_pitch)?;
    for_each_block(job, unit, caches().l2 / 2, &|block| {
        let [_, rows, columns] = block.sizes();
        // A short row wastes less in pairs.
        let together = if columns > SUMS / 2 { SUMS } else { 2 };
        let spans = [down.span(rows), across.span(columns.next_multiple_of(together))];
        let at_once = (caches().l1 / 4 / size_of::<T>() / unit / SUMS).max(1) * SUMS;
        // The last windows of a row may run on past its end, where the next row overwrites them.
        let sums = Scratch::<T>::with_capacity((at_once + SUMS) * unit, job.site)?;
        let zeros = Scratch::<T>::zeroed(unit, job.site)?;
        // The padding is the same for all of the block's images and channels, so it is listed once.
        let pixels = spans[0].saturating_mul(spans[1]);
        let mut table = Scratch::filled(zeros.data().cast_const(), pixels, job.site)?;
        for channels in chunks(block.filters.clone(), unit) {
            let (count, padded) = (channels.len(), job.input(block, &channels, spans, None));
            let source = Region { padding: [0; 2], ..padded };
            let is_direct = source.is_channels_last() && count >= lanes;
            let whole = if is_direct { 1 } else { lanes };
            let input =
                PixelInput::new(source, [source.sizes[2], source.sizes[3]], whole, job.site)?;
            // SAFETY: a job's input is readable, and the copy is this task's own.
            unsafe { input.copy_in(source, 0) };
            let row_of = RowKernel {
                weights: weights.start().cast::<T>().as_ptr().wrapping_add(channels.start),
                weight_pitch,
                channels: count.next_multiple_of(whole),
                pitch: unit,
                taps: [down.taps, across.taps],
                tap_steps: [spans[1] * down.dilation, across.dilation],
                window_step: across.stride,
            };
            for (line, image) in block.images.clone().enumerate() {
                let pixels = Region { padding: padded.padding, ..input.pixels };
                list_pixels(&mut table, spans[1], pixels, line);
                let pieces = |rows: Range<usize>| {
                    chunks(block.columns.clone(), at_once)
                        .map(move |columns| (rows.clone(), columns))
                };
                for (rows, columns) in
                    chunks(block.rows.clone(), (at_once / columns).max(1)).flat_map(pieces)
                {
                    let grid = PixelGrid { sizes: [1, rows.len(), columns.len()], pitch: unit };
                    let left = (columns.start - block.columns.start) * across.stride;
                    // SAFETY: the table has whole groups of windows, each of whose pixels has the
                    // kernel's channels. The scratch holds the grid and a group more, and the block
                    // is this task's own.
                    unsafe {
                        with_simd!(|simd, _| for (at, row) in rows.clone().enumerate() {
                            let top = (row - block.rows.start) * down.stride;
                            let first = table.as_ptr().add(top * spans[1] + left);
                            let to = sums.data().add(grid.offset(0, at, 0));
                            match together {
                                SUMS => row_of.run::<_, SUMS>(simd, first, columns.len(), to),
                                _ => row_of.run::<_, 2>(simd, first, columns.len(), to),
                            }
                        });
                        let (images, filters) = (image..image + 1, channels.clone());
                        let part = ConvBlock { group: 0, images, rows, columns, filters };
                        job.write(&part, grid.channels_last(sums.data(), count))?;
                    }
                }
            }
        }
        Ok(())
    })
}

/// The filters as `[tap, channel]`, with zeros up to `pitch` channels.
fn channels_last_filters<T: Real>(
    job: &ConvJob<'_, T>,
    w: &Array<'_>,
    pitch: usize,
) -> Result<Buffer> {
    let (channels, taps) = (job.shape.groups, job.shape.taps());
    let grid = PixelGrid { sizes: [1, 1, taps], pitch };
    let fill = |buffer: &Buffer| {
        let (w, start) = (job.dense_filters(w)?, buffer.start().cast::<T>().as_ptr());
        let w = &w.as_slice::<T>().expect("a row-major array")[..channels * taps];
        // SAFETY: the buffer is new, and holds the grid.
        unsafe {
            start.write_bytes(0, grid.len());
            grid.channels_last(start, channels)
                .paste(Region::row_major(w.as_ptr(), [1, channels, 1, taps]));
        }
        Ok(())
    };
    let bytes = grid.len().saturating_mul(size_of::<T>());
    kept_or_fresh(w, Packing::DepthwiseFilters { pitch }, bytes, &fill, job.site)
}

/// Lists where each pixel of an image starts, in a table of the padded box that has so many `columns`.
fn list_pixels<T: Real>(table: &mut [*const T], columns: usize, pixels: Region<T>, image: usize) {
    let Region { sizes: [.., height, width], padding: [top, left], strides, .. } = pixels;
    for (row, listed) in table.chunks_exact_mut(columns).skip(top).take(height).enumerate() {
        let first = pixels.pixel(image, row, 0);
        for (column, pixel) in listed[left..][..width].iter_mut().enumerate() {
            *pixel = first.wrapping_add(column * strides[3]);
        }
    }
}

/// The sums of neighbouring windows in a row.
#[derive(Clone, Copy)]
struct RowKernel<T> {
    weights: *const T,
    /// The elements between the weights' taps, and between the sums' pixels.
    weight_pitch: usize,
    pitch: usize,
    /// At least a vector's worth.
    channels: usize,
    taps: [usize; 2],
    /// In the table of pixels, the entries to the next row and column of taps, and to the next window.
    tap_steps: [usize; 2],
    window_step: usize,
}

impl<T: Real> RowKernel<T> {
    /// # Safety
    /// The table must list readable pixels for the windows, rounded up to a multiple of `N`, and their
    /// sums must be exclusive.
    #[inline(always)]
    unsafe fn run<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const *const T,
        windows: usize,
        to: *mut T,
    ) {
        // The last vector ends with the channels, so it may repeat some.
        let last = self.channels.checked_sub(T::Wide::<S>::LEN).expect("channels fill a vector");
        for window in (0..windows).step_by(N) {
            for channel in (0..self.channels).step_by(T::Wide::<S>::LEN).map(|at| at.min(last)) {
                // SAFETY: the caller vouches for these windows.
                unsafe {
                    let pixels = first.add(window * self.window_step);
                    let sums = self.sums::<S, N>(simd, pixels, channel);
                    for i in 0..N {
                        store(sums[i], to.add((window + i) * self.pitch + channel));
                    }
                }
            }
        }
    }

    /// Windows that lie as far apart as their taps read mostly the same pixels, and load each only once.
    ///
    /// # Safety
    /// A vector must be readable from `channel` on at each tap of `N` windows, and of the weights.
    #[inline(always)]
    unsafe fn sums<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const *const T,
        channel: usize,
    ) -> [T::Wide<S>; N] {
        let (Self { weight_pitch, taps: [down, across], tap_steps, window_step, .. }, zero) =
            (self, T::Wide::<S>::splat(simd, T::default()));
        let shared = if window_step == tap_steps[1] { across / SHARED_TAPS } else { 0 };
        let (mut sums, mut weights) = ([zero; N], self.weights.wrapping_add(channel));
        // SAFETY: each load is of a tap of one of the windows, or of its weights.
        unsafe {
            for row in 0..down {
                let mut pixel = first.add(row * tap_steps[0]);
                for _ in 0..shared {
                    let mut filter = [zero; SHARED_TAPS];
                    for j in 0..SHARED_TAPS {
                        filter[j] = load(simd, weights);
                        weights = weights.wrapping_add(weight_pitch);
                    }
                    let mut next = pixel;
                    for at in 0..N + SHARED_TAPS - 1 {
                        let value: T::Wide<S> = load(simd, (*next).add(channel));
                        for j in 0..SHARED_TAPS {
                            if (j..j + N).contains(&at) {
                                sums[at - j] = filter[j].mul_add(value, sums[at - j]);
                            }
                        }
                        next = next.wrapping_add(window_step);
                    }
                    pixel = pixel.wrapping_add(SHARED_TAPS * window_step);
                }
                for _ in shared * SHARED_TAPS..across {
                    let weight: T::Wide<S> = load(simd, weights);
                    for i in 0..N {
                        let value: T::Wide<S> =
                            load(simd, (*pixel.add(i * window_step)).add(channel));
                        sums[i] = weight.mul_add(value, sums[i]);
                    }
                    (pixel, weights) =
                        (pixel.wrapping_add(tap_steps[1]), weights.wrapping_add(weight_pitch));
                }
            }
        }
        sums
    }
}

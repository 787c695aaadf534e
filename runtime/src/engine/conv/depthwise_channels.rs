//! Depthwise convolution with a channel in each lane, for channels-last images and for short rows.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::depthwise::{SHARED_TAPS, SUMS, for_each_block};
use super::{ConvBlock, ConvJob, PixelGrid, PixelInput, Region};
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{Real, caches, load, store, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Array, Result};
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The most channels that are staged at once. So many of each pixel are a long enough run to copy
/// quickly, and more would leave too few pixels in a block.
const CHANNELS_AT_ONCE: usize = 128;

/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn across_channels<T: Real>(job: &ConvJob<'_, T>, w: &Array<'_>) -> Result<()> {
    let ([down, across], taps, lanes) = (job.shape.axes, job.shape.taps(), job.widths.lanes);
    let unit = even_chunk(job.shape.groups, CHANNELS_AT_ONCE, lanes).next_multiple_of(lanes);
    for_each_block(job, w, unit, caches().l2 / 4, &|block, w| {
        let [_, rows, columns] = block.sizes();
        // A short row wastes less in pairs.
        let together = if columns > SUMS / 2 { SUMS } else { 2 };
        let spans = [down.span(rows), across.span(columns.next_multiple_of(together))];
        let at_once = (caches().l1 / 4 / size_of::<T>() / unit / SUMS).max(1) * SUMS;
        let grids = [at_once, taps].map(|len| PixelGrid { sizes: [1, 1, len], pitch: unit });
        let sums = Scratch::<T>::with_capacity(grids[0].len(), job.site)?;
        let weights = Scratch::<T>::zeroed(grids[1].len(), job.site)?;
        for channels in chunks(block.filters.clone(), unit) {
            let (count, source) = (channels.len(), job.input(block, &channels, spans, None));
            let input = PixelInput::new(source, spans, lanes, job.site)?;
            let filters =
                Region::row_major(w[channels.start * taps..].as_ptr(), [1, count, 1, taps]);
            let [_, _, row, column] = input.pixels.strides;
            let row_of = RowKernel {
                weights: weights.data().cast_const(),
                pitch: unit,
                channels: count,
                taps: [down.taps, across.taps],
                tap_steps: [row * down.dilation, column * across.dilation],
                window_step: column * across.stride,
            };
            // SAFETY: each scratch holds its grid, the input has whole groups of windows in whole
            // vectors, and the block is this task's own.
            unsafe {
                grids[1].channels_last(weights.data(), count).paste(filters);
                input.copy_in(source, 0);
                for (line, image) in block.images.clone().enumerate() {
                    for (at, rows) in chunks(block.rows.clone(), 1).enumerate() {
                        for columns in chunks(block.columns.clone(), at_once) {
                            let left = (columns.start - block.columns.start) * across.stride;
                            let first = input.pixels.pixel(line, at * down.stride, left);
                            with_simd!(|simd, _| match together {
                                SUMS =>
                                    row_of.run::<_, SUMS>(simd, first, columns.len(), sums.data()),
                                _ => row_of.run::<_, 2>(simd, first, columns.len(), sums.data()),
                            });
                            let (images, rows, filters) =
                                (image..image + 1, rows.clone(), channels.clone());
                            let part = ConvBlock { group: 0, images, rows, columns, filters };
                            job.write(&part, grids[0].channels_last(sums.data(), count))?;
                        }
                    }
                }
            }
        }
        Ok(())
    })
}

/// The sums of neighbouring windows in a row. The weights and the sums have `pitch` channels a pixel.
#[derive(Clone, Copy)]
struct RowKernel<T> {
    weights: *const T,
    pitch: usize,
    channels: usize,
    taps: [usize; 2],
    /// In the input, the elements to the next row and column of taps, and to the next window.
    tap_steps: [usize; 2],
    window_step: usize,
}

impl<T: Real> RowKernel<T> {
    /// # Safety
    /// The windows, rounded up to a multiple of `N`, must be readable and their sums exclusive, each
    /// in whole vectors.
    #[inline(always)]
    unsafe fn run<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const T,
        windows: usize,
        to: *mut T,
    ) {
        for window in (0..windows).step_by(N) {
            for channel in (0..self.channels).step_by(T::Wide::<S>::LEN) {
                // SAFETY: the caller vouches for these windows.
                unsafe {
                    let pixel = first.add(window * self.window_step + channel);
                    let sums = self.sums::<S, N>(simd, pixel, self.weights.add(channel));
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
    /// A vector must be readable at each tap of `N` windows, and of the weights.
    #[inline(always)]
    unsafe fn sums<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const T,
        mut weights: *const T,
    ) -> [T::Wide<S>; N] {
        let (Self { pitch, taps: [down, across], tap_steps, window_step, .. }, zero) =
            (self, T::Wide::<S>::splat(simd, T::default()));
        let shared = if window_step == tap_steps[1] { across / SHARED_TAPS } else { 0 };
        let mut sums = [zero; N];
        // SAFETY: each load is of a tap of one of the windows, or of its weights.
        unsafe {
            for row in 0..down {
                let mut pixel = first.add(row * tap_steps[0]);
                for _ in 0..shared {
                    let mut filter = [zero; SHARED_TAPS];
                    for j in 0..SHARED_TAPS {
                        (filter[j], weights) = (load(simd, weights), weights.wrapping_add(pitch));
                    }
                    let mut next = pixel;
                    for at in 0..N + SHARED_TAPS - 1 {
                        let value: T::Wide<S> = load(simd, next);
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
                        sums[i] = weight.mul_add(
                            load::<S, T::Wide<S>>(simd, pixel.add(i * window_step)),
                            sums[i],
                        );
                    }
                    (pixel, weights) =
                        (pixel.wrapping_add(tap_steps[1]), weights.wrapping_add(pitch));
                }
            }
        }
        sums
    }
}

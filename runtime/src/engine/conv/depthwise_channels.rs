//! Depthwise convolution with a channel in each lane, for channels-last images and for short rows.
//!
//! It does only a few multiply-adds for each pixel, so copying the input with its padding would take
//! longer than they do. It finds each pixel through a table of pointers, in which padding leads to zeros.
//! Loads from the second-level cache then bound it, so it sums two rows at once from one load of each pixel.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::depthwise::{SUMS, for_each_block};
use super::filters::kept_or_fresh;
use super::{ConvAxis, ConvBlock, ConvJob, PixelGrid, PixelInput, Region};
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{Real, caches, load, store, tile_vectors, with_simd};
use crate::engine::memory::{Buffer, Packing, Scratch};
use crate::engine::{Array, Result};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The most channels that are summed at once. Two rows of [`SUMS`] pixels take half of a small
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
        let spans = [down.span(rows), across.span(columns.next_multiple_of(SUMS))];
        // The pixels of each of two rows, or of more rows together if those are shorter.
        let at_once = (caches().l1 / 4 / size_of::<T>() / unit / SUMS).max(1) * SUMS;
        let rows_at_once = 2 * (at_once / columns).max(1);
        let sums = Scratch::<T>::with_capacity(2 * at_once * unit, job.site)?;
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
                axes: [TableAxis::new(down, spans[1]), TableAxis::new(across, 1)],
            };
            for (line, image) in block.images.clone().enumerate() {
                let pixels = Region { padding: padded.padding, ..input.pixels };
                list_pixels(&mut table, spans[1], pixels, line);
                let pieces = |rows: Range<usize>| {
                    chunks(block.columns.clone(), at_once)
                        .map(move |columns| (rows.clone(), columns))
                };
                for (rows, columns) in chunks(block.rows.clone(), rows_at_once).flat_map(pieces) {
                    let grid = PixelGrid { sizes: [1, rows.len(), columns.len()], pitch: unit };
                    let left = (columns.start - block.columns.start) * across.stride;
                    // SAFETY: the table has whole groups of windows, each of whose pixels has the
                    // kernel's channels. The scratch holds the grid, and the block is this task's own.
                    unsafe {
                        with_simd!(|simd, _| for pair in chunks(rows.clone(), 2) {
                            let top = (pair.start - block.rows.start) * down.stride;
                            let first = table.as_ptr().add(top * spans[1] + left);
                            let to = sums.data().add(grid.offset(0, pair.start - rows.start, 0));
                            row_of.run(simd, first, [pair.len(), columns.len()], to)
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

/// One axis of the windows, with its steps in entries of the table of pixels.
#[derive(Clone, Copy)]
struct TableAxis {
    taps: usize,
    tap_step: usize,
    window_step: usize,
    /// Tap `t + period` of one window reads the same pixel as tap `t` of the next. If windows share no
    /// pixel in that way, it is `taps`.
    period: usize,
}

impl TableAxis {
    fn new(ConvAxis { taps, stride, dilation, .. }: ConvAxis, entries: usize) -> Self {
        let period =
            if stride.is_multiple_of(dilation) { taps.min(stride / dilation) } else { taps };
        // A step that is never taken may be huge.
        let [tap_step, window_step] = [dilation, stride].map(|step| step.saturating_mul(entries));
        Self { taps, tap_step, window_step, period }
    }
}

/// The sums of neighbouring windows in one or two rows.
#[derive(Clone, Copy)]
struct RowKernel<T> {
    weights: *const T,
    /// The elements between the weights' taps, and between the sums' pixels.
    weight_pitch: usize,
    pitch: usize,
    /// At least a vector's worth.
    channels: usize,
    axes: [TableAxis; 2],
}

impl<T: Real> RowKernel<T> {
    /// # Safety
    /// The table must list readable pixels for these rows of windows, with their columns rounded up to a
    /// multiple of [`SUMS`]. Their sums, which are row-major, must be exclusive.
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S, first: *const *const T, sizes: [usize; 2], to: *mut T) {
        // SAFETY: the caller's conditions are the same, and both counts divide `SUMS`.
        unsafe {
            if const {
                size_of::<T>() > 4 || size_of::<T::Wide<S>>() < 32 && cfg!(target_arch = "x86_64")
            } {
                // These are too rare to be worth the time to compile more.
                self.run_in_groups::<S, { SUMS / 2 }>(simd, first, sizes, to)
            } else if const { tile_vectors::<T::Wide<S>>() > 2 } {
                // Such a group takes 26 registers.
                self.run_unrolled::<S, SUMS>(simd, first, sizes, to)
            } else {
                self.run_unrolled::<S, { SUMS / 2 }>(simd, first, sizes, to)
            }
        }
    }

    /// # Safety
    /// As for [`Self::run_in_groups`].
    #[inline(always)]
    unsafe fn run_unrolled<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const *const T,
        sizes: [usize; 2],
        to: *mut T,
    ) {
        let [down, across] = self.axes;
        // With constant taps LLVM unrolls a row of them, which is 1.2 to 1.5 times as quick.
        macro_rules! unrolled {
            ($(($taps:literal, $stride:literal))*) => {
                match (across.taps, across.window_step, across.tap_step) {
                    $(($taps, $stride, 1) => {
                        let across = TableAxis { taps: $taps, tap_step: 1, window_step: $stride, period: $stride };
                        Self { axes: [down, across], ..self }.run_in_groups::<S, N>(simd, first, sizes, to)
                    })*
                    _ => self.run_in_groups::<S, N>(simd, first, sizes, to),
                }
            };
        }
        // SAFETY: the caller's conditions are the same.
        unsafe { unrolled!((3, 1)(5, 1)(7, 1)(3, 2)(5, 2)) }
    }

    /// # Safety
    /// As for [`Self::run`], and `N` must divide [`SUMS`].
    #[inline(always)]
    unsafe fn run_in_groups<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const *const T,
        [rows, columns]: [usize; 2],
        to: *mut T,
    ) {
        // The last vector ends with the channels, so it may repeat some.
        let last = self.channels.checked_sub(T::Wide::<S>::LEN).expect("channels fill a vector");
        for window in (0..columns).step_by(N) {
            for channel in (0..self.channels).step_by(T::Wide::<S>::LEN).map(|at| at.min(last)) {
                // SAFETY: the caller vouches for these windows, and only the sums of real ones are stored.
                unsafe {
                    let pixels = first.add(window * self.axes[1].window_step);
                    let sums = self.sums::<S, N>(simd, pixels, channel, rows == 2);
                    for row in 0..2 {
                        let to = to.wrapping_add((row * columns + window) * self.pitch + channel);
                        for i in 0..N {
                            if row < rows && window + i < columns {
                                store(sums[row][i], to.add(i * self.pitch));
                            }
                        }
                    }
                }
            }
        }
    }

    /// The sums of `N` windows, and of those below them if it `is_pair`. The pixels that they read in
    /// a row slide through registers, so each tap loads only one.
    ///
    /// # Safety
    /// A vector must be readable from `channel` on at each tap of those windows, and of the weights.
    #[inline(always)]
    unsafe fn sums<S: Simd, const N: usize>(
        self,
        simd: S,
        first: *const *const T,
        channel: usize,
        is_pair: bool,
    ) -> [[T::Wide<S>; N]; 2] {
        let Self { weight_pitch, axes: [down, across], .. } = self;
        let mut sums = [[T::Wide::<S>::splat(simd, T::default()); N]; 2];
        // The upper windows' row of taps `row` lies on the lower ones' `row - down.period`.
        for row in 0..down.taps + if is_pair { down.period } else { 0 } {
            let (tap_rows, is_read) = (
                [row, row.wrapping_sub(down.period)],
                [row < down.taps, is_pair && row >= down.period],
            );
            let offset = match is_read[0] {
                true => row * down.tap_step,
                false => down.window_step + tap_rows[1] * down.tap_step,
            };
            for mut tap in 0..across.period {
                // SAFETY: each load is of a tap of one of the windows, or of its weights.
                unsafe {
                    let (mut next, mut pixels) =
                        (first.add(offset + tap * across.tap_step), sums[0]);
                    for i in 1..N {
                        pixels[i] = load(simd, (*next).add(channel));
                        next = next.wrapping_add(across.window_step);
                    }
                    while tap < across.taps {
                        for i in 1..N {
                            pixels[i - 1] = pixels[i];
                        }
                        pixels[N - 1] = load(simd, (*next).add(channel));
                        for side in 0..2 {
                            if is_read[side] {
                                let at =
                                    (tap_rows[side] * across.taps + tap) * weight_pitch + channel;
                                let weight: T::Wide<S> = load(simd, self.weights.add(at));
                                for i in 0..N {
                                    sums[side][i] = weight.mul_add(pixels[i], sums[side][i]);
                                }
                            }
                        }
                        (next, tap) = (next.wrapping_add(across.window_step), tap + across.period);
                    }
                }
            }
        }
        sums
    }
}

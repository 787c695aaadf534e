//! Depthwise convolution: each group has one channel and one filter. Here the lanes run along a row.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::{BlockGrid, BlockLimits, ConvBlock, ConvJob, ConvShape, PlanarInput, StagedInput};
use crate::engine::array::chunks;
use crate::engine::cpu::{Real, caches, load, store, with_simd};
use crate::engine::threads::try_for_each;
use crate::engine::{Array, Result};
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The vectors that are summed at once: enough to keep two multiply-add units of latency 4 busy.
pub(super) const SUMS: usize = 8;
/// The taps that share their loads. With the sums, they fit 16 registers.
const SHARED_TAPS: usize = 3;

/// Calls `kernel` on blocks that cover the result once. The blocks treat all channels as one group,
/// so their `filters` are channels. Each reads `unit` channels or more,
/// which take about `bytes`.
pub(super) fn for_each_block<T: Real>(
    job: &ConvJob<'_, T>,
    unit: usize,
    bytes: usize,
    kernel: &(dyn Fn(&ConvBlock) -> Result<()> + Sync),
) -> Result<()> {
    let ConvShape { groups, axes: [down, across], .. } = *job.shape;
    assert!(job.shape.is_depthwise());
    let shape = ConvShape { groups: 1, channels: groups, filters: groups, ..*job.shape };
    let most_tiles = bytes / size_of::<T>() / unit / down.stride / across.stride;
    let limits = BlockLimits { tile: [1; 2], most_tiles, filter_unit: unit };
    let grid = BlockGrid::for_threads(&shape, limits, job.nanoseconds);
    try_for_each(grid.len(), job.nanoseconds, &|index| kernel(&grid.block(index)))
}

/// Gives each lane of a vector one window of a row. Panics if a row is shorter than a vector.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn along_rows<T: Real>(job: &ConvJob<'_, T>, w: &Array<'_>) -> Result<()> {
    let ([down, across], lanes, taps) = (job.shape.axes, job.widths.lanes, job.shape.taps());
    // These filters are few, so narrow ones are widened all at once.
    let w = job.dense_filters(w)?;
    let w = w.as_slice().expect("a row-major array");
    for_each_block(job, 1, caches().l1, &|block| {
        let [images, rows, columns] = block.sizes();
        assert!(columns >= lanes, "a row fills a vector");
        let pixels = down.span(rows).saturating_mul(across.span(columns));
        let at_once =
            (caches().l1 / size_of::<T>() / images / pixels).clamp(1, block.filters.len());
        let input = PlanarInput::with_channels(job, block, at_once)?;
        // SAFETY: the input is this task's own. Filling it once leaves zeros in its padding.
        unsafe { input.fill(job, block, 0..at_once)? };

        // The last vector of a row, and the last stack of rows, overlap the one before.
        let starts = |len: usize, size| (0..len).step_by(size).map(move |at| at.min(len - size));
        let is_stacked = down.stride == 1 && down.dilation == 1 && rows >= SUMS;
        let (height, strides) = (if is_stacked { SUMS } else { 1 }, job.output(block).strides);
        let mut vectors = Vec::with_capacity(images * (rows + SUMS) * columns.div_ceil(lanes));
        for (image, top) in (0..images).flat_map(|i| starts(rows, height).map(move |j| (i, j))) {
            for column in starts(columns, lanes) {
                vectors.extend((top..top + height).map(|row| VectorOffsets {
                    input: input.grid.offset(image, row, column),
                    output: image * strides[0] + row * strides[2] + column,
                }));
            }
        }
        let kernel = DepthwiseKernel::new(job, &mut vectors, &input.taps, is_stacked);
        for channels in chunks(block.filters.clone(), at_once) {
            let part = block.with_filters(channels.clone());
            let (output, w) = (job.output(&part).data, &w[channels.start * taps..]);
            // SAFETY: each vector ends within a row of the block, which is this task's own.
            unsafe {
                input.copy_in(job, block, &channels, 0);
                for i in 0..channels.len() {
                    kernel.run(input.channel(i), &w[i * taps..], output.add(i * strides[1]));
                }
            }
        }
        Ok(())
    })
}

/// Where one vector has its window, and where its results go.
#[derive(Clone, Copy)]
struct VectorOffsets {
    input: usize,
    output: usize,
}

/// The inner loop, in which each tap has one weight for all lanes.
#[derive(Clone, Copy)]
struct DepthwiseKernel<'a> {
    vectors: &'a [[VectorOffsets; SUMS]],
    /// The offset of each tap from its window.
    taps: &'a [usize],
    taps_per_row: usize,
    /// Whether each [`SUMS`] vectors lie one below the other, as far apart as the rows of taps.
    /// They then read mostly the same rows of input, and load each only once.
    is_stacked: bool,
}

impl<'a> DepthwiseKernel<'a> {
    fn new<T>(
        job: &ConvJob<'_, T>,
        vectors: &'a mut Vec<VectorOffsets>,
        taps: &'a [usize],
        is_stacked: bool,
    ) -> Self {
        // The first vector stands in for any that are missing, and is just written again.
        vectors.resize(vectors.len().next_multiple_of(SUMS), vectors[0]);
        Self {
            vectors: vectors.as_chunks().0,
            taps,
            taps_per_row: job.shape.axes[1].taps,
            is_stacked,
        }
    }

    /// # Safety
    /// A vector must be readable at each tap of each window, and exclusive at each output.
    #[inline(never)]
    unsafe fn run<T: Real>(self, input: *const T, w: &[T], output: *mut T) {
        with_simd!(|simd, _| {
            // Local copies stay in registers, where stores to the result cannot change them.
            let (kernel, input, w, output) = (self, input, w, output);
            for vectors in kernel.vectors {
                // SAFETY: the caller vouches for these vectors' taps and outputs.
                unsafe {
                    let sums = kernel.sums(simd, input, w, vectors);
                    for i in 0..SUMS {
                        store(sums[i], output.add(vectors[i].output));
                    }
                }
            }
        })
    }

    /// Adds the taps column by column, so that the bits are the same whether or not it is stacked.
    ///
    /// # Safety
    /// A vector must be readable at each tap of these windows.
    #[inline(always)]
    unsafe fn sums<S: Simd, T: Real>(
        self,
        simd: S,
        input: *const T,
        w: &[T],
        vectors: &[VectorOffsets; SUMS],
    ) -> [T::Wide<S>; SUMS] {
        let (Self { taps, taps_per_row, is_stacked, .. }, zero) =
            (self, T::Wide::<S>::splat(simd, T::default()));
        let mut sums = [zero; SUMS];
        for mut tap in 0..taps_per_row {
            while is_stacked && tap + (SHARED_TAPS - 1) * taps_per_row < taps.len() {
                let mut row = input.wrapping_add(vectors[0].input + taps[tap]);
                let (mut filter, mut pixels) =
                    ([zero; SHARED_TAPS], [zero; SUMS + SHARED_TAPS - 1]);
                for j in 0..SHARED_TAPS {
                    filter[j] = T::Wide::<S>::splat(simd, w[tap]);
                    tap += taps_per_row;
                }
                for i in 0..pixels.len() {
                    // SAFETY: one of the stack's taps reads this row.
                    pixels[i] = unsafe { load(simd, row) };
                    row = row.wrapping_add(vectors[1].input - vectors[0].input);
                }
                for i in 0..SUMS {
                    for j in 0..SHARED_TAPS {
                        sums[i] = filter[j].mul_add(pixels[i + j], sums[i]);
                    }
                }
            }
            while tap < taps.len() {
                let weight = T::Wide::<S>::splat(simd, w[tap]);
                for i in 0..SUMS {
                    // SAFETY: this is a tap of one of the windows.
                    let pixel: T::Wide<S> =
                        unsafe { load(simd, input.add(vectors[i].input).add(taps[tap])) };
                    sums[i] = weight.mul_add(pixel, sums[i]);
                }
                tap += taps_per_row;
            }
        }
        sums
    }
}

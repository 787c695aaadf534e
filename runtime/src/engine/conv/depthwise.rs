//! Depthwise convolution: each group has one channel and one filter.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::blocks::{BlockGrid, BlockLimits, ConvBlock};
use super::job::{ConvJob, StagedInput};
use super::region::Region;
use super::shape::ConvShape;
use super::staging::{PixelGrid, PlanarInput};
use crate::engine::array::chunks;
use crate::engine::cpu::{caches, load, prefetch, store, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::threads::try_for_each;
use crate::engine::{Array, Result};
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// The vectors that are summed at once: enough to keep two multiply-add units of latency 4 busy.
const SUMS: usize = 8;
/// The rows of taps that share their loads. With the sums, they fit 16 registers.
const SHARED_ROWS: usize = 3;

/// The elements of staged input that take half of the first-level cache.
fn cached_elements() -> usize {
    caches().l1 / 2 / size_of::<f32>()
}

/// Calls `kernel` with the row-major filters on blocks that cover the result once. The blocks treat
/// all channels as one group, so their `filters` are channels. Each stages `unit` channels at once.
fn for_each_block(
    job: &ConvJob<'_>,
    w: &Array<'_>,
    unit: usize,
    kernel: &(dyn Fn(&ConvBlock, &[f32]) -> Result<()> + Sync),
) -> Result<()> {
    let ConvShape { groups, channels, filters, axes: [down, across], .. } = *job.shape;
    assert!(channels == 1 && filters == 1, "a depthwise convolution");
    let w = w.row_major(job.site)?;
    let w = w.as_slice().expect("a row-major array");
    let shape = ConvShape { groups: 1, channels: groups, filters: groups, ..*job.shape };
    let most_tiles = cached_elements() / unit / down.stride / across.stride;
    let limits = BlockLimits { tile: 1, most_tiles, filter_unit: unit };
    let grid = BlockGrid::for_threads(&shape, limits, job.nanoseconds);
    try_for_each(grid.len(), job.nanoseconds, &|index| kernel(&grid.block(index), w))
}

/// Gives each lane of a vector one window of a row. Panics if a row is shorter than a vector.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn along_rows(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    let ([down, across], lanes, taps) = (job.shape.axes, job.widths.lanes, job.shape.taps());
    for_each_block(job, w, 1, &|block, w| {
        let [images, rows, columns] = block.sizes();
        assert!(columns >= lanes, "a row fills a vector");
        let pixels = images * down.span(rows).saturating_mul(across.span(columns));
        let at_once = (cached_elements() / pixels).clamp(1, block.filters.len());
        let (input, strides) =
            (PlanarInput::with_channels(job, block, at_once)?, job.output(block).strides);
        // SAFETY: the input is this task's own. Filling it once leaves zeros in its padding.
        unsafe { input.fill(job, block, 0..at_once)? };

        // The last vector of a row, and the last stack of rows, overlap the one before.
        let starts = |len: usize, size| (0..len).step_by(size).map(move |at| at.min(len - size));
        let is_stacked = down.stride == 1 && down.dilation == 1 && rows >= SUMS;
        let height = if is_stacked { SUMS } else { 1 };
        let mut vectors = Vec::with_capacity(images * (rows + SUMS) * columns.div_ceil(lanes));
        for (image, top) in (0..images).flat_map(|i| starts(rows, height).map(move |top| (i, top)))
        {
            for column in starts(columns, lanes) {
                vectors.extend((top..top + height).map(|row| VectorOffsets {
                    input: input.grid.offset(image, row, column),
                    output: image * strides[0] + row * strides[2] + column,
                }));
            }
        }
        let mut kernel = DepthwiseKernel::new(job, vectors, &input.taps, is_stacked)?;
        // Where the planes have the same size, the next input plane is prefetched too.
        let has_like_planes = down.input == down.output && across.input == across.output;
        for channels in chunks(block.filters.clone(), at_once) {
            // SAFETY: the input is this task's own.
            unsafe { input.copy_in(job, block, &channels, 0) };
            for (position, channel) in channels.clone().enumerate() {
                let weights = kernel.weights.chunks_mut(lanes).zip(&w[channel * taps..]);
                weights.for_each(|(vector, &weight)| vector.fill(weight));
                let output = job.output(&block.with_filters(channel..channel + 1)).data;
                let source = job.input_planes(block, &(channel..channel + 1)).data;
                let source =
                    source.wrapping_add(block.rows.start * strides[2] + block.columns.start);
                let next = [output, if has_like_planes { source } else { output }];
                let next = next.map(|plane| plane.wrapping_add(at_once * strides[1]));
                // SAFETY: each vector ends within a row of the block, which is this task's own.
                unsafe { kernel.run(input.channel(position), output, next) };
            }
            // SAFETY: these channels of the block have been written.
            unsafe { job.finish(&block.with_filters(channels)) };
        }
        Ok(())
    })
}

/// Gives each lane of a vector one channel, for rows that are too short for [`along_rows`].
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn across_channels(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    let ([down, across], lanes, taps) = (job.shape.axes, job.widths.lanes, job.shape.taps());
    for_each_block(job, w, lanes, &|block, w| {
        let [images, rows, columns] = block.sizes();
        let spans = [down.span(rows), across.span(columns)];
        let [input_grid, sum_grid, tap_grid] =
            [[images, spans[0], spans[1]], block.sizes(), [1, 1, taps]]
                .map(|sizes| PixelGrid { sizes, pitch: lanes });
        let input = Scratch::<f32>::zeroed(input_grid.len(), job.site)?;
        let sums = Scratch::<f32>::with_capacity(sum_grid.len(), job.site)?;
        let windows = input_grid.offsets(block.sizes(), [down.stride, across.stride]).into_iter();
        let vectors =
            windows.enumerate().map(|(i, input)| VectorOffsets { input, output: i * lanes });
        let offsets =
            input_grid.offsets([1, down.taps, across.taps], [down.dilation, across.dilation]);
        let kernel = DepthwiseKernel::new(job, vectors.collect(), &offsets, false)?;
        for channels in chunks(block.filters.clone(), lanes) {
            let (count, part) = (channels.len(), block.with_filters(channels.clone()));
            let filters = &w[channels.start * taps..channels.end * taps];
            let filters = Region::row_major(filters.as_ptr(), [1, count, 1, taps]).unpadded();
            let pixels = job.input(block, &channels, spans, [0; 2], [1; 2]);
            // SAFETY: each scratch holds its grid, and the block is this task's own.
            unsafe {
                tap_grid.channels_last(kernel.weights.data(), count).paste(filters);
                input_grid.channels_last(input.data(), count).paste(pixels);
                kernel.run(input.data(), sums.data(), [sums.data(); 2]);
                job.output(&part).paste(sum_grid.channels_last(sums.data(), count).unpadded());
                job.finish(&part);
            }
        }
        Ok(())
    })
}

/// Where one vector of results has its window, and where it goes.
#[derive(Clone, Copy)]
struct VectorOffsets {
    input: usize,
    output: usize,
}

/// The inner loop of both methods.
struct DepthwiseKernel<'a> {
    /// A multiple of [`SUMS`] in number.
    vectors: Vec<VectorOffsets>,
    /// The offset of each tap from its window.
    taps: &'a [usize],
    taps_per_row: usize,
    /// Whether each [`SUMS`] vectors lie one below the other, as far apart as the rows of taps.
    /// They then read mostly the same rows of input, and load each only once.
    is_stacked: bool,
    /// A vector for each tap.
    weights: Scratch<f32>,
}

impl<'a> DepthwiseKernel<'a> {
    fn new(
        job: &ConvJob<'_>,
        mut vectors: Vec<VectorOffsets>,
        taps: &'a [usize],
        is_stacked: bool,
    ) -> Result<Self> {
        // The first vector stands in for any that are missing, and is just written again.
        vectors.resize(vectors.len().next_multiple_of(SUMS), vectors[0]);
        let weights = Scratch::zeroed(taps.len() * job.widths.lanes, job.site)?;
        Ok(Self { vectors, taps, taps_per_row: job.shape.axes[1].taps, is_stacked, weights })
    }

    /// Writes all the vectors, and prefetches the same offsets from each of `next`.
    ///
    /// # Safety
    /// A vector must be readable at each tap of each window, and exclusive at each output.
    #[inline(never)]
    unsafe fn run(&self, input: *const f32, output: *mut f32, next: [*mut f32; 2]) {
        with_simd!(|simd, _| for vectors in self.vectors.as_chunks::<SUMS>().0 {
            // SAFETY: the caller vouches for these vectors' windows and outputs.
            unsafe {
                let sums = self.sums(simd, input, vectors);
                for i in 0..SUMS {
                    store(sums[i], output.add(vectors[i].output));
                    next.iter().for_each(|next| prefetch(next.wrapping_add(vectors[i].output)));
                }
            }
        })
    }

    /// Adds the taps column by column, so that the bits are the same whether or not it is stacked.
    ///
    /// # Safety
    /// A vector must be readable at each tap of these windows.
    #[inline(always)]
    unsafe fn sums<S: Simd>(
        &self,
        simd: S,
        input: *const f32,
        vectors: &[VectorOffsets; SUMS],
    ) -> [S::f32s; SUMS] {
        let (taps, taps_per_row, weights) = (self.taps, self.taps_per_row, self.weights.data());
        let zero = S::f32s::splat(simd, 0.0);
        let mut sums = [zero; SUMS];
        // SAFETY: there is a weight for each tap. A stack loads only rows that its taps read.
        unsafe {
            for column in 0..taps_per_row {
                let mut tap = column;
                while self.is_stacked && tap + (SHARED_ROWS - 1) * taps_per_row < taps.len() {
                    let mut row = input.add(vectors[0].input + taps[tap]);
                    let mut filter = [zero; SHARED_ROWS];
                    for j in 0..SHARED_ROWS {
                        filter[j] = load(simd, weights.add(tap * S::f32s::LEN));
                        tap += taps_per_row;
                    }
                    let mut pixels = [zero; SUMS + SHARED_ROWS - 1];
                    for i in 0..pixels.len() {
                        pixels[i] = load(simd, row);
                        row = row.wrapping_add(vectors[1].input - vectors[0].input);
                    }
                    for i in 0..SUMS {
                        for j in 0..SHARED_ROWS {
                            sums[i] = filter[j].mul_add(pixels[i + j], sums[i]);
                        }
                    }
                }
                while tap < taps.len() {
                    let weight: S::f32s = load(simd, weights.add(tap * S::f32s::LEN));
                    for i in 0..SUMS {
                        let pixel: S::f32s = load(simd, input.add(vectors[i].input).add(taps[tap]));
                        sums[i] = weight.mul_add(pixel, sums[i]);
                    }
                    tap += taps_per_row;
                }
            }
        }
        sums
    }
}

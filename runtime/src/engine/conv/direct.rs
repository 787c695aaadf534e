//! Direct convolution: each result is the sum of its own window's terms, by an indirect GEMM.

use super::indirect::{INDIRECT_DEPTH, IndirectGemm, term_table};
use super::staging::WindowInput;
use super::{
    BlockLimits, ConvBlock, ConvJob, ConvShape, PackedFilters, PixelGrid, PixelInput, PlanarInput,
};
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{TILE_ROWS, caches};
use crate::engine::matmul::{Panels, Prefetcher, RhsBlock};
use crate::engine::memory::Scratch;
use crate::engine::{Array, Result};

/// A block has at least this many windows even if they overflow the cache, because every block
/// reads all the filters again. Reading them from main memory then takes 3% of its time.
pub(super) const FEWEST_WINDOWS: usize = 256;
/// The filters that [`across_windows`] sums at once. The second strip finds the input in the
/// first-level cache. More would only make the sums larger.
const FILTERS_AT_ONCE: usize = 2 * TILE_ROWS;

/// The channels whose terms one call of the GEMM sums.
fn channels_at_once(shape: &ConvShape) -> usize {
    even_chunk(shape.channels, (INDIRECT_DEPTH / shape.taps()).max(1), 1)
}

/// Blocks whose input fits the cache, and whose sums take at most a quarter of it.
fn block_limits(shape: &ConvShape, sums_per_window: usize, filter_unit: usize) -> BlockLimits {
    let for_sums = caches().l2 / 4 / size_of::<f32>() / sums_per_window;
    let most_tiles = PlanarInput::<f32>::windows_in_cache(shape).min(for_sums).max(FEWEST_WINDOWS);
    BlockLimits { tile: [1; 2], most_tiles, filter_unit }
}

/// Gives each lane of a vector one filter. It suits images of any size, but needs many filters.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn across_filters(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    let kernel =
        if job.reads_channels_last() { staged_as::<PixelInput> } else { staged_as::<PlanarInput> };
    // SAFETY: it has the same conditions.
    unsafe { kernel(job, w) }
}

/// # Safety
/// As for [`across_filters`].
unsafe fn staged_as<I: WindowInput>(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    let (shape, width) = (job.shape, job.widths.panel);
    let (taps, at_once) = (shape.taps(), channels_at_once(shape));
    // SAFETY: there is no transform.
    let filters = unsafe { PackedFilters::new(job, w, taps, None)? };
    job.for_each_block(block_limits(shape, width, width), &|block, input: &I| {
        let ([rows, offsets], channel_stride) =
            (input.offsets(shape, block), input.channel_stride());
        let first_channel = offsets.iter().enumerate().map(|(tap, &at)| [at, tap * width]);
        let terms = &term_table(first_channel, at_once, [channel_stride, taps * width]);
        let pitch = width.min(block.filters.len().next_multiple_of(job.widths.lanes));
        let grid = PixelGrid { sizes: block.sizes(), pitch };
        let sums = Scratch::<f32>::with_capacity(grid.len(), job.site)?;
        for panel in chunks(block.filters.clone(), width).map(|some| block.with_filters(some)) {
            let all_terms = shape.channels * taps * rows.len().div_ceil(TILE_ROWS);
            let is_small = filters.stay_in_cache() && rows.len() >= FEWEST_WINDOWS / 2;
            let mut images =
                if is_small { job.prefetchers(&panel, all_terms) } else { Default::default() };
            let filters = filters.panel(&panel)?;
            let band = rows.len().div_ceil(images.len().max(1)).next_multiple_of(TILE_ROWS);
            for (turn, rows) in rows.chunks(band).enumerate() {
                for channels in chunks(0..shape.channels, at_once) {
                    let (b, mut next) =
                        filters.rhs(channels.start * taps..channels.end * taps, rows.len());
                    let a = input.start().wrapping_add(channels.start * channel_stride);
                    let accumulates = channels.start > 0;
                    let c = sums.data().wrapping_add(turn * band * pitch);
                    let gemm = IndirectGemm { a, rows, terms, c, pitch, accumulates };
                    // SAFETY: every tap of every window is staged, and each window has a row of sums.
                    unsafe { gemm.multiply(&b, images.get_mut(turn).unwrap_or(&mut next)) };
                }
            }
            // SAFETY: the sums have been written, and no other task has this block.
            unsafe { job.write(&panel, grid.channels_last(sums.data(), pitch))? };
        }
        Ok(())
    })
}

/// Gives each lane of a vector one window. It suits any number of filters, but needs wide images.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(super) unsafe fn across_windows(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    let (shape, w) = (job.shape, w.row_major(job.site)?);
    let limits = block_limits(shape, shape.filters.min(FILTERS_AT_ONCE), TILE_ROWS);
    job.for_each_block(limits, &|block, input| {
        let first = block.group * shape.filters + block.filters.start;
        let w = &w.narrowed(&[first], &[block.filters.len()]);
        // SAFETY: no other task has this block.
        unsafe { write_block(job, w, block, input) }
    })
}

/// Computes one block as [`across_windows`] does. `w` is the block's filters, as they are stored.
///
/// # Safety
/// The caller must have this block of the result to itself, and `input` must be staged for it.
pub(super) unsafe fn write_block(
    job: &ConvJob<'_>,
    w: &Array<'_>,
    block: &ConvBlock,
    input: &PlanarInput,
) -> Result<()> {
    let (shape, lanes, [_, rows, columns]) = (job.shape, job.widths.lanes, block.sizes());
    let (taps, at_once) = (shape.taps(), channels_at_once(shape));
    let first_channel = input.taps.iter().enumerate().map(|(tap, &at)| [tap, at]);
    let terms = &term_table(first_channel, at_once, [taps, input.channel_stride()]);
    let filter_len = shape.channels * taps;
    let starts: [usize; FILTERS_AT_ONCE] = std::array::from_fn(|filter| filter * filter_len);
    // Vectors run on from row to row, and the lanes between rows of windows are dropped.
    let len = input.grid.offset(0, rows - 1, columns).next_multiple_of(lanes);
    let (pitch, count) = (Panels::<f32>::row_width(len), block.filters.len());
    let sums = Scratch::<f32>::with_capacity(count.min(FILTERS_AT_ONCE) * pitch, job.site)?;
    let (c, at_a_time) = (sums.data(), even_chunk(count, FILTERS_AT_ONCE, TILE_ROWS));
    for (position, image) in block.images.clone().enumerate() {
        for filters in chunks(block.filters.clone(), at_a_time) {
            let rows = &starts[..filters.len()];
            let w = w.narrowed(&[filters.start - block.filters.start], &[filters.len()]);
            let w = job.dense_filters(&w)?;
            let w = &w.as_slice::<f32>().expect("a row-major array")[..rows.len() * filter_len];
            for channels in chunks(0..shape.channels, at_once) {
                let (a, accumulates) = (w[channels.start * taps..].as_ptr(), channels.start > 0);
                let b =
                    input.channel(channels.start).wrapping_add(input.grid.offset(position, 0, 0));
                let b = RhsBlock::packed(b, [channels.len() * taps, len], 0, job.widths.panel);
                let gemm = IndirectGemm { a, rows, terms, c, pitch, accumulates };
                // SAFETY: every vector starts in `input`, and each filter has `len` places in `c`.
                unsafe { gemm.multiply(&b, &mut Prefetcher::at_distance(0)) };
            }
            let part = ConvBlock { images: image..image + 1, ..block.with_filters(filters) };
            // SAFETY: these sums have been written, and the part is within the caller's block.
            unsafe { job.write(&part, input.grid.planar(c, rows.len(), pitch))? };
        }
    }
    Ok(())
}

//! The forward convolution. Each point is a matmul of `[tiles, channels]` by `[channels, filters]`.

use super::magnitudes::Magnitudes;
use super::outliers::{has_many_outliers, inaccurate_tiles};
use super::tiles::{PointMatrices, TileGrid, TilePixels};
use super::transforms::{FILTER, INPUT, OUTPUT, Square, transform};
use crate::engine::array::chunks;
use crate::engine::conv::{BlockLimits, ConvBlock, ConvJob, PackedFilters, StagedInput, direct};
use crate::engine::cpu::{Widths, caches, with_simd};
use crate::engine::{Array, Result};
use fearless_simd::{SimdBase, SimdMask};
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

/// A block has at least this many tiles even if they overflow the cache, because every block reads
/// all the transformed filters again. With 24, layers of 64 and 128 channels took 7 to 17% longer.
const FEWEST_TILES: usize = 64;

/// Convolves in tiles of `TILE` by `TILE`. A tile that has an outlier, or a result that is not
/// finite, is then computed again directly, before the epilogue sees it. With many outliers, the
/// whole layer is computed directly.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(crate) unsafe fn forward<const TILE: usize>(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    assert!(super::can_compute(job.shape));
    if has_many_outliers::<TILE>(job) {
        // SAFETY: it has the same conditions.
        return unsafe { direct::across_filters(job, w) };
    }
    let (channels, width, points) =
        (job.shape.channels, job.widths.panel, PointMatrices::<TILE>::POINTS);
    // SAFETY: the transform writes a row for each point, and no other has that many points.
    let filters = unsafe { PackedFilters::new(job, w, points, Some(transform_filters::<TILE>))? };
    let in_cache = caches().l2 / size_of::<f32>() / points / (channels + width);
    let limits =
        BlockLimits { tile: TILE, most_tiles: in_cache.max(FEWEST_TILES), filter_unit: width };
    job.for_each_block(limits, &|block, input: &TransformedInput<TILE>| {
        let (tiles, staged) = (TileGrid::of(block), &input.points);
        let mut products = PointMatrices::new(job, tiles.len(), width.min(block.filters.len()))?;
        let mut pixels = TilePixels::new(job, &tiles)?;
        for panel in chunks(block.filters.clone(), width).map(|some| block.with_filters(some)) {
            let filters = filters.panel(&panel)?;
            let mut is_wrong = input.inaccurate_tiles(block).to_vec();
            // SAFETY: all channels of the input are staged, and no other task has this block.
            unsafe {
                for point in 0..points {
                    let (b, prefetcher) =
                        filters.rhs(point * channels..(point + 1) * channels, tiles.len());
                    products.multiply(point, staged, [staged.pitch, 1], &b, prefetcher);
                }
                write_results(job, &panel, &products, &mut pixels, &mut is_wrong);
                if is_wrong.contains(&true) {
                    recompute::<TILE>(job, w, &panel, &is_wrong)?;
                }
                job.finish(&panel);
            }
        }
        Ok(())
    })
}

/// Writes `channels` of a panel that is `[point, channel, filter]`, and has `depth` channels.
///
/// # Safety
/// `taps` must hold their packed 3 by 3 filters, and their rows of the panel must be exclusive.
unsafe fn transform_filters<const TILE: usize>(
    taps: *mut f32,
    channels: Range<usize>,
    depth: usize,
    panel: *mut f32,
) {
    let Widths { lanes, panel: width } = Widths::of::<f32>();
    with_simd!(|simd, _| for (row, channel) in channels.enumerate() {
        for filter in (0..width).step_by(lanes) {
            let from = Square::new(taps.wrapping_add(row * 9 * width + filter), 3, width);
            let to =
                Square::new(panel.wrapping_add(channel * width + filter), TILE + 2, depth * width);
            // SAFETY: both squares belong to this channel.
            unsafe { transform::<_, TILE, FILTER>(simd, from, to) };
        }
    });
}

/// A block's input at each point, and what the test for outliers needs to know of it.
struct TransformedInput<const TILE: usize> {
    points: PointMatrices<TILE>,
    /// Over the channels that have been staged so far.
    magnitudes: Mutex<Option<Magnitudes>>,
    is_inaccurate: OnceLock<Vec<bool>>,
}

impl<const TILE: usize> StagedInput for TransformedInput<TILE> {
    fn allocate(job: &ConvJob<'_>, block: &ConvBlock) -> Result<Self> {
        let tiles = TileGrid::<TILE>::of(block);
        let points = PointMatrices::new(job, tiles.len(), job.shape.channels)?;
        Ok(Self { points, magnitudes: Mutex::new(None), is_inaccurate: OnceLock::new() })
    }

    unsafe fn fill(
        &self,
        job: &ConvJob<'_>,
        block: &ConvBlock,
        channels: Range<usize>,
    ) -> Result<()> {
        let tiles = TileGrid::of(block);
        let source = tiles.input(job, block, &channels);
        // SAFETY: a job's input is readable, and the caller has these channels to itself.
        let found = unsafe {
            let found = Magnitudes::measure(tiles.pixels(1), source);
            TilePixels::new(job, &tiles)?.transform::<INPUT>(source, &self.points, channels.start);
            found
        };
        match &mut *self.magnitudes.lock().expect("nothing panics under the lock") {
            Some(others) => others.merge(&found),
            none => *none = Some(found),
        }
        Ok(())
    }
}

impl<const TILE: usize> TransformedInput<TILE> {
    /// To be called only when all channels have been staged.
    fn inaccurate_tiles(&self, block: &ConvBlock) -> &[bool] {
        self.is_inaccurate.get_or_init(|| {
            let magnitudes = self.magnitudes.lock().expect("nothing panics under the lock");
            inaccurate_tiles::<TILE>(magnitudes.as_ref().expect("a staged channel"), block)
        })
    }
}

/// Transforms the products to results, and marks each tile that has one that is not finite.
///
/// # Safety
/// The caller must have this block of the result to itself. `products` must hold its tiles and
/// filters in whole vectors, and `pixels` must have been made for its tiles.
unsafe fn write_results<const TILE: usize>(
    job: &ConvJob<'_>,
    block: &ConvBlock,
    products: &PointMatrices<TILE>,
    pixels: &mut TilePixels<TILE>,
    is_wrong: &mut [bool],
) {
    for filters in chunks(block.filters.clone(), job.widths.lanes) {
        with_simd!(|simd, _| {
            let (mut from, pitch) =
                (products.square(0, filters.start - block.filters.start), products.pitch);
            let to = pixels.square();
            for (is_wrong, &corner) in is_wrong.iter_mut().zip(&pixels.corners) {
                // SAFETY: the caller vouches for the products of each tile, and for its pixels.
                let total = unsafe { transform::<_, TILE, OUTPUT>(simd, from, to.after(corner)) };
                // Zero times a total is NaN unless all of its terms are finite.
                *is_wrong |= !(total * 0.0).simd_eq(0.0).all_true();
                from = from.after(pitch);
            }
        });
        let results = pixels.grid.channels_last(pixels.scratch.data(), filters.len());
        // SAFETY: the results are within the scratch, and their target within the caller's block.
        unsafe { job.write(&block.with_filters(filters), results) };
    }
}

/// Computes the wrong tiles directly. Neighbours in a row are computed together.
///
/// # Safety
/// The caller must have this block of the result to itself.
unsafe fn recompute<const TILE: usize>(
    job: &ConvJob<'_>,
    w: &Array<'_>,
    block: &ConvBlock,
    is_wrong: &[bool],
) -> Result<()> {
    let first = block.group * job.shape.filters + block.filters.start;
    let w = w.narrowed(&[first], &[block.filters.len()]);
    let w = &w.row_major(job.site)?;
    let mut rows_of_tiles = is_wrong.chunks(block.columns.len().div_ceil(TILE));
    for images in chunks(block.images.clone(), 1) {
        for (rows, is_wrong) in chunks(block.rows.clone(), TILE).zip(&mut rows_of_tiles) {
            let mut left = block.columns.start;
            for run in is_wrong.chunk_by(bool::eq) {
                let columns = left..block.columns.end.min(left + run.len() * TILE);
                left = columns.end;
                if run[0] {
                    let (images, rows) = (images.clone(), rows.clone());
                    let part = ConvBlock { images, rows, columns, ..block.clone() };
                    // SAFETY: the part is within the caller's block.
                    unsafe { direct::write_block(job, w, &part, &job.stage(&part)?, &|_| ())? };
                }
            }
        }
    }
    Ok(())
}

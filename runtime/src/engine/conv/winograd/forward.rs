//! The forward convolution. Each point is a matmul of `[tiles, channels]` by `[channels, filters]`.

use super::magnitudes::Magnitudes;
use super::outliers::inaccurate_tiles;
use super::tiles::{PointMatrices, TileGrid, TilePixels};
use super::transforms::{FILTER, INPUT, OUTPUT, Square, transform};
use crate::engine::array::chunks;
use crate::engine::conv::blocks::{BlockLimits, ConvBlock};
use crate::engine::conv::direct;
use crate::engine::conv::filters::PackedFilters;
use crate::engine::conv::job::{ConvJob, StagedInput};
use crate::engine::cpu::{Widths, caches, with_simd};
use crate::engine::{Array, Result};
use fearless_simd::{SimdBase, SimdMask};
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

/// A block has at least this many tiles even if they overflow the cache, because every block reads
/// all the transformed filters again.
const FEWEST_TILES: usize = 48;

/// Convolves in tiles of `TILE` by `TILE`. A tile that has an outlier, or a result that is not
/// finite, is then computed again directly, before the epilogue sees it.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(in crate::engine::conv) unsafe fn forward<const TILE: usize>(
    job: &ConvJob<'_>,
    w: &Array<'_>,
) -> Result<()> {
    assert!(super::can_compute(job.shape));
    let (channels, width, points) =
        (job.shape.channels, job.widths.panel, PointMatrices::<TILE>::POINTS);
    // SAFETY: the transform writes a row for each point, and no other has that many points.
    let filters = unsafe { PackedFilters::new(job, w, points, Some(transform_filters::<TILE>))? };
    let in_cache = caches().l2 / size_of::<f32>() / points / (channels + width);
    let limits =
        BlockLimits { tile: TILE, most_tiles: in_cache.max(FEWEST_TILES), filter_unit: width };
    job.for_each_block(limits, &|block, input: &TransformedInput<TILE>| {
        let tiles = TileGrid::of(block);
        let mut products = PointMatrices::new(job, tiles.len(), width.min(block.filters.len()))?;
        let mut pixels = TilePixels::new(job, &tiles)?;
        for panel in chunks(block.filters.clone(), width).map(|some| block.with_filters(some)) {
            let mut is_wrong = input.inaccurate_tiles(block).to_vec();
            // SAFETY: all channels of the input are staged, and no other task has this block.
            unsafe {
                for point in 0..points {
                    let (b, prefetcher) =
                        filters.rhs(&panel, point * channels..(point + 1) * channels, tiles.len());
                    products.multiply(
                        point,
                        &input.points,
                        [input.points.pitch, 1],
                        &b,
                        prefetcher,
                    );
                }
                write_results(job, &panel, &products, &mut pixels, &mut is_wrong);
                for part in wrong_parts(&panel, &tiles, &is_wrong) {
                    direct::write_block(job, w, &part, &job.stage(&part)?, &|_| ())?;
                }
                job.finish(&panel);
            }
        }
        Ok(())
    })
}

/// Writes `channels` of a panel that is `[point, channel, filter]`.
///
/// # Safety
/// `taps` must hold their packed 3 by 3 filters, and their rows of the panel must be exclusive.
unsafe fn transform_filters<const TILE: usize>(
    taps: *mut f32,
    channels: Range<usize>,
    all_channels: usize,
    panel: *mut f32,
) {
    let Widths { lanes, panel: width } = Widths::of::<f32>();
    with_simd!(|simd, _| for (row, channel) in channels.enumerate() {
        for filter in (0..width).step_by(lanes) {
            // SAFETY: both squares belong to this channel.
            unsafe {
                let from = Square::new(taps.add(row * 9 * width + filter), 3, width);
                let to = Square::new(
                    panel.add(channel * width + filter),
                    TILE + 2,
                    all_channels * width,
                );
                transform::<_, TILE, FILTER>(simd, from, to);
            }
        }
    });
}

/// A block's input at each point, and what the test for outliers needs to know of it.
struct TransformedInput<const TILE: usize> {
    points: PointMatrices<TILE>,
    /// Over the channels that have been staged so far.
    magnitudes: Mutex<Magnitudes>,
    is_inaccurate: OnceLock<Vec<bool>>,
}

impl<const TILE: usize> StagedInput for TransformedInput<TILE> {
    fn allocate(job: &ConvJob<'_>, block: &ConvBlock) -> Result<Self> {
        let tiles = TileGrid::<TILE>::of(block);
        let points = PointMatrices::new(job, tiles.len(), job.shape.channels)?;
        let magnitudes = Mutex::new(Magnitudes::zeros(tiles.pixels(1)));
        Ok(Self { points, magnitudes, is_inaccurate: OnceLock::new() })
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
        self.magnitudes.lock().expect("nothing panics under the lock").merge(&found);
        Ok(())
    }
}

impl<const TILE: usize> TransformedInput<TILE> {
    /// To be called only when all channels have been staged.
    fn inaccurate_tiles(&self, block: &ConvBlock) -> &[bool] {
        let magnitudes = || self.magnitudes.lock().expect("nothing panics under the lock");
        self.is_inaccurate.get_or_init(|| inaccurate_tiles::<TILE>(&magnitudes(), block))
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
        let column = filters.start - block.filters.start;
        with_simd!(|simd, _| for (tile, &corner) in pixels.corners.iter().enumerate() {
            let (from, to) = (products.square(tile, column), pixels.square(corner));
            // SAFETY: the caller vouches for the products of each tile, and for its pixels.
            let total = unsafe { transform::<_, TILE, OUTPUT>(simd, from, to) };
            // Zero times a total is NaN unless all of its terms are finite.
            is_wrong[tile] |= !(total * 0.0).simd_eq(0.0).all_true();
        });
        let results = pixels.grid.channels_last(pixels.scratch.data(), filters.len());
        let results =
            results.narrowed(2, &(0..block.rows.len())).narrowed(3, &(0..block.columns.len()));
        // SAFETY: the results are within the scratch, and their target within the caller's block.
        unsafe { job.output(&block.with_filters(filters)).paste(results.unpadded()) };
    }
}

/// The parts of `block` that wrong tiles cover. Neighbours in a row are joined.
fn wrong_parts<const TILE: usize>(
    block: &ConvBlock,
    tiles: &TileGrid<TILE>,
    is_wrong: &[bool],
) -> Vec<ConvBlock> {
    let ([_, rows, columns], mut parts) = (tiles.counts, Vec::new());
    for (index, row) in is_wrong.chunks(columns).enumerate().filter(|(_, row)| row.contains(&true))
    {
        let (image, top) =
            (block.images.start + index / rows, block.rows.start + index % rows * TILE);
        let mut left = block.columns.start;
        for run in row.chunk_by(bool::eq) {
            let columns = left..block.columns.end.min(left + run.len() * TILE);
            left = columns.end;
            if run[0] {
                let (images, rows) = (image..image + 1, top..block.rows.end.min(top + TILE));
                parts.push(ConvBlock { images, rows, columns, ..block.clone() });
            }
        }
    }
    parts
}

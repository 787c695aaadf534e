//! The gradient by the weights, which is the transpose of the forward convolution. Each point is a
//! matmul of `[channels, tiles]` by `[tiles, filters]`.

use super::outliers::weight_gradient_is_accurate;
use super::tiles::{PointMatrices, TileGrid, Tiling, transform_tiles};
use super::transforms::{FILTER_TRANSPOSED, INPUT, OUTPUT_TRANSPOSED, Square, transform};
use crate::engine::Result;
use crate::engine::array::chunks;
use crate::engine::conv::gradient::weights::TapSums;
use crate::engine::conv::{ConvBlock, ConvJob};
use crate::engine::cpu::{MAX_LANES, load, store, with_simd};
use crate::engine::matmul::{Prefetcher, RhsBlock, Update};
use fearless_simd::Simd;

/// The side of a tile.
pub(crate) const TILE: usize = 4;
const POINTS: usize = (TILE + 2) * (TILE + 2);
/// The transformed gradient of 32 tiles and 64 filters takes 288 KiB, which stays in the
/// second-level cache. Fewer tiles would make the sums short, and each sum must be transformed
/// back.
pub(crate) const MOST_TILES: usize = 32;

/// Whether this is quicker than the direct methods, and accurate for the job's data. It needs half
/// a block of tiles, which the images fill at least half.
///
/// # Safety
/// It must be a backward job.
pub(crate) unsafe fn suits_weight_gradient(job: &ConvJob<'_>) -> bool {
    let (windows, tiles) = (job.shape.tiles(1), job.shape.tiles(TILE));
    super::square::can_compute(job.shape) && super::has_enough_channels(job.shape)
        && 2 * tiles >= MOST_TILES
        && 2 * windows >= tiles * TILE * TILE
        // SAFETY: it is a backward job.
        && unsafe { weight_gradient_is_accurate::<TILE>(job) }
}

/// Adds a block's terms to `sums`. An infinity or a NaN spreads to every tap.
///
/// # Safety
/// It must be a backward job, and the sums must be initialised and made for this block's filters.
pub(crate) unsafe fn add_block(job: &ConvJob<'_>, block: &ConvBlock, sums: TapSums) -> Result<()> {
    assert!(super::square::can_compute(job.shape));
    let (tiles, lanes) = (TileGrid::of(Tiling::square(TILE), block), job.widths.lanes);
    let gradient = PointMatrices::new(job, POINTS, tiles.len(), block.filters.len())?;
    // SAFETY: a backward job's gradient is readable.
    unsafe {
        transform_tiles::<TILE, OUTPUT_TRANSPOSED>(job, &tiles, job.output(block), &gradient, 0)?
    };

    let (input, width) = (PointMatrices::new(job, POINTS, tiles.len(), lanes)?, gradient.pitch);
    let mut taps = [0.0; 9 * MAX_LANES];
    let sizes = [tiles.len(), width];
    let next_point = &mut Prefetcher::at_distance((gradient.stride * size_of::<f32>()) as isize);
    for channels in chunks(0..job.shape.channels, lanes) {
        let mut products = PointMatrices::new(job, POINTS, channels.len(), width)?;
        // SAFETY: each matrix is written before it is read, and the caller vouches for the sums.
        unsafe {
            transform_tiles::<TILE, INPUT>(
                job,
                &tiles,
                tiles.input(job, block, &channels),
                &input,
                0,
            )?;
            for point in 0..POINTS {
                let b = RhsBlock::packed(gradient.matrix(point), sizes, width, job.widths.panel);
                products.multiply(
                    point,
                    (input.matrix(point), [1, input.pitch]),
                    &b,
                    Update::Overwrite,
                    next_point,
                );
            }
            with_simd!(|simd, _| for (row, channel) in channels.enumerate() {
                for filter in (0..width).step_by(lanes) {
                    let to = Square::new(taps.as_mut_ptr(), 3, MAX_LANES);
                    transform::<_, TILE, FILTER_TRANSPOSED>(
                        simd,
                        products.square::<TILE>(row, filter),
                        to,
                    );
                    for (tap, term) in taps.chunks(MAX_LANES).enumerate() {
                        let sum = sums.data.add((9 * channel + tap) * sums.pitch + filter);
                        add_vector(simd, term.as_ptr(), sum);
                    }
                }
            });
        }
    }
    Ok(())
}

/// # Safety
/// A vector must be readable at both places, and exclusive at `to`.
#[inline(always)]
unsafe fn add_vector<S: Simd>(simd: S, from: *const f32, to: *mut f32) {
    // SAFETY: the caller vouches for both vectors.
    unsafe { store(load::<S, S::f32s>(simd, from) + load::<S, S::f32s>(simd, to), to) }
}

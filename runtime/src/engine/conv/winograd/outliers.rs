//! Finding where the data makes Winograd's method inaccurate.
//!
//! Its transforms mix all the pixels of a tile, so its rounding errors follow the largest of them,
//! even in a result that does not read that one. So the magnitudes that a tile mixes are compared
//! with those that each result reads. Each limit here trades speed for accuracy.

use super::magnitudes::Magnitudes;
use super::tiles::{TileGrid, Tiling};
use crate::engine::conv::{BlockGrid, BlockLimits, ConvBlock, ConvJob, ConvShape};
use crate::engine::threads::{for_each, loop_nanoseconds};
use crate::engine::vectorized;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most contrast for the weight gradient, where it compares the root sum of squares of what the tiles
/// mix with that of a tap's own terms. Even data gives a quarter, since a tile has 16 terms.
const MOST_TAP_CONTRAST: f64 = 8.0;
/// For the weight gradient, how many times larger than the smallest tile the largest may be, in the
/// input and in the gradient of the result.
const MOST_INPUT_SPREAD: f32 = 64.0;
const MOST_GRADIENT_SPREAD: f32 = 256.0;
/// A tile that is computed again costs more than in a direct convolution. With more than one such
/// tile in so many, which gradients often have, the method no longer pays.
const TILES_PER_OUTLIER: usize = 4;
/// That share is estimated from one block in `SAMPLE_STEP`, each of `SAMPLE_TILES` tiles. Judging all
/// tiles took 4% of the time, so this takes about 1%.
const SAMPLE_STEP: usize = 4;
const SAMPLE_TILES: usize = 16;
/// The weight gradient is judged in bands of rows of one image. A band has about this many pixels,
/// and at least enough rows that the two which it shares with the next are a small part.
const BAND_PIXELS: usize = 1024;
const FEWEST_BAND_ROWS: usize = 16;

/// For each tile of `block`, whether it must be computed directly, given the magnitudes of its
/// input.
pub(crate) fn inaccurate_tiles(
    input: &Magnitudes,
    shape: &ConvShape,
    Tiling { sides, border, most_contrast }: Tiling,
    block: &ConvBlock,
) -> Vec<bool> {
    let ([images, rows, columns], mut found) = (block.sizes(), Vec::new());
    // So many windows cover all the pixels that a tile mixes.
    let covering = [0, 1].map(|i| sides[i] + border[i] - shape.axes[i].reach());
    vectorized(
        #[inline(always)]
        |_| {
            let windows = input.of_windows(shape);
            for (image, top) in
                (0..images).flat_map(|i| (0..rows).step_by(sides[0]).map(move |top| (i, top)))
            {
                for left in (0..columns).step_by(sides[1]) {
                    let corner = input.grid.offset(image, top, left);
                    let results = [sides[0].min(rows - top), sides[1].min(columns - left)];
                    let mixed = windows.fold(corner, covering, u32::max);
                    let is_accurate =
                        mixed / most_contrast <= windows.fold(corner, results, u32::min);
                    found.push(!is_accurate);
                }
            }
        },
    );
    found
}

/// Whether a sample of the tiles, chosen by the shape alone, has too many outliers for the method
/// to pay. A layer with fewer than four blocks to sample is not judged. This affects only speed.
pub(crate) fn has_many_outliers(job: &ConvJob<'_>, tiling: Tiling) -> bool {
    let limits = BlockLimits { tile: tiling.sides, most_tiles: SAMPLE_TILES, filter_unit: 1 };
    let grid = BlockGrid::for_cache(job.shape, limits);
    let (samples, [all, wrong]) = (grid.len() / SAMPLE_STEP, [0, 0].map(AtomicUsize::new));
    let elements = job.shape.input_sizes().iter().product::<usize>() / SAMPLE_STEP;
    let nanoseconds = loop_nanoseconds(elements, 4, size_of::<f32>());
    for_each(if samples < 4 { 0 } else { samples }, nanoseconds, &|sample| {
        // The offset varies, so that the samples do not all lie at one edge of their images.
        let block = &grid.block(sample * SAMPLE_STEP + sample % SAMPLE_STEP);
        let tiles = TileGrid::of(tiling, block);
        let source = tiles.input(job, block, &(0..job.shape.channels));
        // SAFETY: a job's input is readable.
        let input = unsafe { Magnitudes::measure(tiles.pixels(1), source) };
        let found = inaccurate_tiles(&input, job.shape, tiling, block);
        all.fetch_add(found.len(), Relaxed);
        wrong.fetch_add(found.into_iter().filter(|&is_wrong| is_wrong).count(), Relaxed);
    });
    wrong.into_inner() * TILES_PER_OUTLIER > all.into_inner()
}

/// Whether each tap of the weight gradient would get an error that is relative to its own terms.
///
/// # Safety
/// It must be a backward job.
pub(crate) unsafe fn weight_gradient_is_accurate<const TILE: usize>(job: &ConvJob<'_>) -> bool {
    let ConvShape { images, groups, channels, filters, axes: [down, across] } = *job.shape;
    let height = (BAND_PIXELS / across.output).max(FEWEST_BAND_ROWS).next_multiple_of(TILE);
    let per_image = down.output.div_ceil(height);
    let bands = vec![OnceLock::new(); groups * images * per_image];
    let elements = (groups * job.shape.tiles(1)).saturating_mul(channels + filters);
    for_each(bands.len(), loop_nanoseconds(elements, 4, size_of::<f32>()), &|index| {
        let (plane, top) = (index / per_image, index % per_image * height);
        let band = &ConvBlock {
            group: plane / images,
            images: plane % images..plane % images + 1,
            rows: top..down.output.min(top + height),
            columns: 0..across.output,
            filters: 0..filters,
        };
        let tiles = TileGrid::of(Tiling::square(TILE), band);
        let sources = [tiles.input(job, band, &(0..channels)), job.output(band)];
        // SAFETY: both arrays of a backward job are readable.
        let [input, gradient] =
            sources.map(|source| unsafe { Magnitudes::measure(tiles.pixels(1), source) });
        let summary = vectorized(
            #[inline(always)]
            |_| BandSummary::new::<TILE>(&tiles, &input, &gradient),
        );
        bands[index].get_or_init(|| summary);
    });
    bands.chunks(images * per_image).all(|group| {
        let bands = || group.iter().filter_map(OnceLock::get);
        let mixed: f64 = bands().map(|band| band.mixed).sum();
        let own = |tap: usize| bands().map(|band| band.own[tap]).sum::<f64>();
        // An outlier may meet zeros in only some channels, as after a `relu`. The sums above cannot
        // show that, so the spread of each operand is limited too.
        let input = bands().map(|band| band.input).fold(Spread::EMPTY, Spread::join);
        // Gradients differ widely between images, so only the band with the greatest is judged.
        let gradient = bands().map(|band| band.gradient).max_by(|a, b| a.most.total_cmp(&b.most));
        mixed.is_finite()
            && (0..9).all(|tap| mixed <= MOST_TAP_CONTRAST.powi(2) * own(tap))
            && input.is_within(MOST_INPUT_SPREAD)
            && gradient.is_some_and(|spread| spread.is_within(MOST_GRADIENT_SPREAD))
    })
}

/// The sizes of what one band adds to the weight gradient.
#[derive(Clone)]
struct BandSummary {
    /// The sum of the squares of the greatest product that each tile mixes.
    mixed: f64,
    /// For each tap, the sum of the squares of its own products.
    own: [f64; 9],
    input: Spread,
    gradient: Spread,
}

impl BandSummary {
    #[inline(always)]
    fn new<const TILE: usize>(tiles: &TileGrid, input: &Magnitudes, gradient: &Magnitudes) -> Self {
        /// Separate sums, which the optimiser keeps in a vector.
        const LANES: usize = 8;
        let square = |a: f32, b: f32| (f64::from(a) * f64::from(b)).powi(2);
        let mut band =
            Self { mixed: 0.0, own: [0.0; 9], input: Spread::EMPTY, gradient: Spread::EMPTY };
        for corner in input.grid.offsets(tiles.counts, [TILE; 2]) {
            let pixel = input.fold(corner, [TILE + 2; 2], u32::max);
            let slope = gradient.fold(corner, [TILE; 2], u32::max);
            band.mixed += square(pixel, slope);
            band.input = band.input.join(Spread::of(pixel));
            band.gradient = band.gradient.join(Spread::of(slope));
        }
        // The gradient is zero wherever there is no window, so whole grids can be multiplied.
        for (tap, own) in band.own.iter_mut().enumerate() {
            let pixels =
                input.bits[input.grid.offset(0, tap / 3, tap % 3)..].as_chunks::<LANES>().0;
            let mut sums = [0.0; LANES];
            for (pixels, slopes) in pixels.iter().zip(gradient.bits.as_chunks::<LANES>().0) {
                for lane in 0..LANES {
                    sums[lane] +=
                        square(f32::from_bits(pixels[lane]), f32::from_bits(slopes[lane]));
                }
            }
            *own = sums.iter().sum();
        }
        band
    }
}

/// The least and the greatest magnitude of some tiles. Zeros add no error, and are left out.
#[derive(Clone, Copy)]
struct Spread {
    least: f32,
    most: f32,
}

impl Spread {
    const EMPTY: Self = Self { least: f32::INFINITY, most: 0.0 };

    fn of(magnitude: f32) -> Self {
        if magnitude == 0.0 { Self::EMPTY } else { Self { least: magnitude, most: magnitude } }
    }

    fn join(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn is_within(self, ratio: f32) -> bool {
        self.most / ratio <= self.least
    }
}

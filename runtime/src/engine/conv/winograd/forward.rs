//! The forward convolution. Each point is a matmul of `[tiles, channels]` by `[channels, filters]`.

use super::magnitudes::Magnitudes;
use super::outliers::{has_many_outliers, inaccurate_tiles};
use super::tiles::{PointMatrices, TileGrid, Tiling};
use crate::engine::array::chunks;
use crate::engine::conv::{
    BlockLimits, ConvBlock, ConvJob, ConvShape, PackedFilters, PixelGrid, Region, StagedInput,
    direct,
};
use crate::engine::cpu::{TILE_ROWS, caches, with_simd};
use crate::engine::matmul::Update;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Result};
use fearless_simd::{Simd, SimdBase, SimdMask};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

/// A block's matrices have at least this many rows even if they overflow the cache, because every
/// block reads all the transformed filters again. With 24, layers of 64 and 128 channels took 7 to 17%
/// longer.
const FEWEST_ROWS: usize = 64;

/// A kind of tile, with its transforms.
pub(crate) trait Scheme: Copy + Sync {
    /// Panics if it cannot compute the shape.
    fn of(shape: &ConvShape) -> Self;

    fn tiling(self) -> Tiling;

    fn points(self) -> usize;

    /// The parts of a filter. Each multiplies the points of the tile after that of the one before.
    fn segments(self) -> usize {
        1
    }

    /// The rows that a tile has in each matrix.
    fn interleaved(self) -> usize {
        1
    }

    /// The rows that a row of so many tiles has in each matrix.
    fn rows_for(self, tiles: usize) -> usize {
        (tiles + self.segments() - 1).saturating_mul(self.interleaved())
    }

    /// Writes `channels` of a panel that is `[point, segment, channel, filter]`.
    ///
    /// # Safety
    /// `taps` must hold their packed filters, and their rows of the panel must be exclusive.
    unsafe fn transform_filters(
        shape: &ConvShape,
        taps: *mut f32,
        channels: Range<usize>,
        panel: *mut f32,
    );

    /// Transforms `source`, which is some channels of the pixels that the tiles read, to the columns of
    /// `to` from `first` on.
    ///
    /// # Safety
    /// `source` must be readable, and those columns of `to` exclusive, in whole vectors.
    unsafe fn transform_input(
        self,
        job: &ConvJob<'_>,
        tiles: &TileGrid,
        source: Region,
        to: &PointMatrices,
        first: usize,
    ) -> Result<()>;

    /// Transforms one vector of a tile's products, which starts at a row and a column of the matrices,
    /// to pixels whose rows and columns lie `strides` apart. Returns the sum of those.
    ///
    /// # Safety
    /// The products must be readable, and the pixels exclusive.
    unsafe fn transform_output<S: Simd>(
        self,
        simd: S,
        products: &PointMatrices,
        start: [usize; 2],
        to: *mut f32,
        strides: [usize; 2],
    ) -> S::f32s;
}

/// A tile that has an outlier, or a result that is not finite, is computed again directly. With many
/// outliers, the whole layer is.
///
/// # Safety
/// It must be a forward job, whose result nothing else is writing.
pub(crate) unsafe fn forward<W: Scheme>(job: &ConvJob<'_>, w: &Array<'_>) -> Result<()> {
    let scheme = W::of(job.shape);
    let (tiling, points, segments) = (scheme.tiling(), scheme.points(), scheme.segments());
    if has_many_outliers(job, tiling) {
        // SAFETY: it has the same conditions.
        return unsafe { direct::across_filters(job, w) };
    }
    let (channels, width) = (job.shape.channels, job.widths.panel);
    // SAFETY: the transform writes so many rows, and for filters of this shape no other does.
    let filters =
        unsafe { PackedFilters::new(job, w, points * segments, Some(W::transform_filters))? };
    let in_cache = caches().l2 / 2 / size_of::<f32>() / points / (channels + width);
    let most_tiles = in_cache.max(FEWEST_ROWS).div_ceil(scheme.interleaved());
    let limits = BlockLimits { tile: tiling.sides, most_tiles, filter_unit: width };
    job.for_each_block(limits, &|block, input: &TransformedInput<W>| {
        let (tiles, staged) = (TileGrid::of(tiling, block), &input.points);
        let rows = staged.rows - scheme.rows_for(0);
        let mut products = PointMatrices::new(job, points, rows, width.min(block.filters.len()))?;
        for panel in chunks(block.filters.clone(), width).map(|some| block.with_filters(some)) {
            let terms = points * segments * channels * rows.div_ceil(TILE_ROWS);
            let mut images = if filters.stay_in_cache() {
                job.prefetchers(&panel, terms)
            } else {
                Default::default()
            };
            let filters = filters.panel(&panel)?;
            let mut is_wrong = input.inaccurate_tiles(job, block).to_vec();
            // SAFETY: all channels of the input are staged, and no other task has this block.
            unsafe {
                for part in 0..points * segments {
                    let (point, segment) = (part / segments, part % segments);
                    let (b, mut next) = filters.rhs(part * channels..(part + 1) * channels, rows);
                    let turn = part * images.len() / (points * segments);
                    let prefetcher = images.get_mut(turn).unwrap_or(&mut next);
                    let a = staged.matrix(point).add(segment * scheme.interleaved() * staged.pitch);
                    let update = if segment == 0 { Update::Overwrite } else { Update::Add };
                    products.multiply(point, (a, [staged.pitch, 1]), &b, update, prefetcher);
                }
                write_results(scheme, job, &panel, &tiles, &products, &mut is_wrong)?;
                if is_wrong.contains(&true) {
                    recompute(job, w, tiling, &panel, &is_wrong)?;
                }
            }
        }
        Ok(())
    })
}

/// A block's input at each point, and what the test for outliers needs to know of it.
struct TransformedInput<W> {
    points: PointMatrices,
    /// Over the channels that have been staged so far.
    magnitudes: Mutex<Option<Magnitudes>>,
    is_inaccurate: OnceLock<Vec<bool>>,
    scheme: PhantomData<W>,
}

impl<W: Scheme> StagedInput for TransformedInput<W> {
    fn allocate(job: &ConvJob<'_>, block: &ConvBlock) -> Result<Self> {
        let scheme = W::of(job.shape);
        let [images, down, across] = TileGrid::of(scheme.tiling(), block).counts;
        let rows = (images * down).saturating_mul(scheme.rows_for(across));
        let points = PointMatrices::new(job, scheme.points(), rows, job.shape.channels)?;
        let (magnitudes, is_inaccurate) = Default::default();
        Ok(Self { points, magnitudes, is_inaccurate, scheme: PhantomData })
    }

    unsafe fn fill(
        &self,
        job: &ConvJob<'_>,
        block: &ConvBlock,
        channels: Range<usize>,
    ) -> Result<()> {
        let scheme = W::of(job.shape);
        let tiles = TileGrid::of(scheme.tiling(), block);
        let source = tiles.input(job, block, &channels);
        // SAFETY: a job's input is readable, and the caller has these channels to itself.
        let found = unsafe {
            scheme.transform_input(job, &tiles, source, &self.points, channels.start)?;
            Magnitudes::measure(tiles.pixels(1), source)
        };
        match &mut *self.magnitudes.lock().expect("nothing panics under the lock") {
            Some(others) => others.merge(&found),
            none => *none = Some(found),
        }
        Ok(())
    }
}

impl<W: Scheme> TransformedInput<W> {
    /// To be called only when all channels have been staged.
    fn inaccurate_tiles(&self, job: &ConvJob<'_>, block: &ConvBlock) -> &[bool] {
        self.is_inaccurate.get_or_init(|| {
            let magnitudes = self.magnitudes.lock().expect("nothing panics under the lock");
            let magnitudes = magnitudes.as_ref().expect("a staged channel");
            inaccurate_tiles(magnitudes, job.shape, W::of(job.shape).tiling(), block)
        })
    }
}

/// Transforms the products to results, and marks each tile that has one that is not finite. They pass
/// through scratch memory a few tiles at a time, which stays in the first-level cache.
///
/// # Safety
/// The caller must have this block of the result to itself. `products` must hold its tiles and
/// filters in whole vectors.
unsafe fn write_results<W: Scheme>(
    scheme: W,
    job: &ConvJob<'_>,
    block: &ConvBlock,
    tiles: &TileGrid,
    products: &PointMatrices,
    is_wrong: &mut [bool],
) -> Result<()> {
    let ([height, side], [_, down, across]) = (tiles.tiling.sides, tiles.counts);
    let pitch = block.filters.len().next_multiple_of(job.widths.lanes);
    let at_once = (caches().l1 / 2 / size_of::<f32>() / pitch / height / side).clamp(1, across);
    let grid = PixelGrid { sizes: [1, height, at_once * side], pitch };
    let pixels = Scratch::<f32>::with_capacity(grid.len(), job.site)?;
    for (line, is_wrong) in is_wrong.chunks_mut(across).enumerate() {
        let (image, top) =
            (block.images.start + line / down, block.rows.start + line % down * height);
        for some in chunks(0..across, at_once) {
            with_simd!(|simd, _| for tile in some.clone() {
                let row = line * scheme.rows_for(across) + tile * scheme.interleaved();
                let to = pixels.data().wrapping_add((tile - some.start) * side * pitch);
                let strides = [grid.offset(0, 1, 0), pitch];
                // SAFETY: the caller vouches for the products, and the scratch has room for the pixels.
                is_wrong[tile] |=
                    unsafe { is_spoilt(simd, scheme, products, [row, pitch], to, strides) };
            });
            let [left, right] =
                [some.start, some.end].map(|tile| block.columns.start + tile * side);
            let part = ConvBlock {
                images: image..image + 1,
                rows: top..block.rows.end.min(top + height),
                columns: left..block.columns.end.min(right),
                ..block.clone()
            };
            // SAFETY: the results are within the scratch, and their target within the caller's block.
            unsafe { job.write(&part, grid.channels_last(pixels.data(), pitch))? };
        }
    }
    Ok(())
}

/// Transforms so many `filters` of the tile at `row`, and tells whether a result is not finite.
///
/// # Safety
/// As for [`Scheme::transform_output`], for each vector of those.
#[inline(always)]
unsafe fn is_spoilt<S: Simd>(
    simd: S,
    scheme: impl Scheme,
    products: &PointMatrices,
    [row, filters]: [usize; 2],
    to: *mut f32,
    strides: [usize; 2],
) -> bool {
    let mut zeros = S::f32s::splat(simd, 0.0);
    for filter in (0..filters).step_by(S::f32s::LEN) {
        // SAFETY: the caller vouches for this vector.
        let total = unsafe {
            scheme.transform_output(simd, products, [row, filter], to.add(filter), strides)
        };
        // Zero times a total is NaN unless all of its terms are finite.
        zeros += total * 0.0;
    }
    !zeros.simd_eq(0.0).all_true()
}

/// Computes the wrong tiles directly. Neighbours in a row are computed together.
///
/// # Safety
/// The caller must have this block of the result to itself.
unsafe fn recompute(
    job: &ConvJob<'_>,
    w: &Array<'_>,
    Tiling { sides: [height, side], .. }: Tiling,
    block: &ConvBlock,
    is_wrong: &[bool],
) -> Result<()> {
    let first = block.group * job.shape.filters + block.filters.start;
    let w = w.narrowed(&[first], &[block.filters.len()]);
    let w = &w.row_major(job.site)?;
    let mut rows_of_tiles = is_wrong.chunks(block.columns.len().div_ceil(side));
    for images in chunks(block.images.clone(), 1) {
        for (rows, is_wrong) in chunks(block.rows.clone(), height).zip(&mut rows_of_tiles) {
            let mut left = block.columns.start;
            for run in is_wrong.chunk_by(bool::eq) {
                let columns = left..block.columns.end.min(left + run.len() * side);
                left = columns.end;
                if run[0] {
                    let (images, rows) = (images.clone(), rows.clone());
                    let part = ConvBlock { images, rows, columns, ..block.clone() };
                    // SAFETY: the part is within the caller's block.
                    unsafe { direct::write_block(job, w, &part, &job.stage(&part)?)? };
                }
            }
        }
    }
    Ok(())
}

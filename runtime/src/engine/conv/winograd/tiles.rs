//! The scratch memory for a block's tiles, as pixels and as points.

use super::transforms::{Square, transform};
use crate::engine::Result;
use crate::engine::array::{Axes, chunks};
use crate::engine::conv::{ConvBlock, ConvJob, PixelGrid, PixelInput, Region};
use crate::engine::cpu::with_simd;
use crate::engine::matmul::{Matrix, Panels, Prefetcher, RhsBlock, Update, multiply_rows};
use crate::engine::memory::Scratch;
use std::ops::Range;

/// The sizes of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    /// Its rows and columns of results.
    pub sides: [usize; 2],
    /// The rows and columns of pixels that it reads beyond those.
    pub border: [usize; 2],
    /// How many times larger than any pixel of a result's own window one of those pixels may be.
    pub most_contrast: f32,
}

impl Tiling {
    /// It lets the error be 16 times what it is on even data, which is four of an `f32`'s 24 bits.
    pub const MOST_CONTRAST: f32 = 16.0;

    /// For 3 by 3 filters.
    pub const fn square(side: usize) -> Self {
        Self { sides: [side; 2], border: [2; 2], most_contrast: Self::MOST_CONTRAST }
    }
}

/// The whole tiles that cover a block.
pub(crate) struct TileGrid {
    pub tiling: Tiling,
    /// The images, and the rows and columns of tiles.
    pub counts: [usize; 3],
}

impl TileGrid {
    pub fn of(tiling: Tiling, block: &ConvBlock) -> Self {
        let ([images, rows, columns], [height, width]) = (block.sizes(), tiling.sides);
        Self { tiling, counts: [images, rows.div_ceil(height), columns.div_ceil(width)] }
    }

    pub fn len(&self) -> usize {
        self.counts.iter().product()
    }

    /// The padded pixels that the tiles read, `pitch` apart.
    pub fn pixels(&self, pitch: usize) -> PixelGrid {
        let [rows, columns] =
            [0, 1].map(|i| self.counts[1 + i] * self.tiling.sides[i] + self.tiling.border[i]);
        PixelGrid { sizes: [self.counts[0], rows, columns], pitch }
    }

    /// Where those pixels are in the input.
    pub fn input(&self, job: &ConvJob<'_>, block: &ConvBlock, channels: &Range<usize>) -> Region {
        let [_, rows, columns] = self.pixels(1).sizes;
        job.input(block, channels, [rows, columns], None)
    }
}

/// Transforms each square tile of `source` to a row of `to`, with its channels from column `first` on.
///
/// # Safety
/// `source` must be readable, and those columns of `to` exclusive, in whole vectors.
pub(super) unsafe fn transform_tiles<const TILE: usize, const KIND: u8>(
    job: &ConvJob<'_>,
    tiles: &TileGrid,
    source: Region,
    to: &PointMatrices,
    first: usize,
) -> Result<()> {
    let (lanes, channels, [images, down, across]) =
        (job.widths.lanes, source.sizes[1], tiles.counts);
    assert!(tiles.tiling.sides == [TILE; 2] && tiles.tiling.border == [2; 2]);
    assert!(tiles.len() == to.rows && to.points == (TILE + 2).pow(2));
    assert!(first + channels.next_multiple_of(lanes) <= to.pitch);
    let [_, rows, columns] = tiles.pixels(1).sizes;
    // Planes are transposed a vector at a time, which then stays in the first-level cache.
    for some in chunks(0..channels, if source.is_channels_last() { channels } else { lanes }) {
        let source = source.narrowed(1, &some);
        let input = PixelInput::new(source, [rows, columns], lanes, job.site)?;
        // SAFETY: the input holds all the tiles in whole vectors, and `to` has room for them.
        unsafe {
            input.copy_in(source, 0);
            with_simd!(|simd, _| {
                let (pixels, mut points, pitch) =
                    (input.pixels, to.square::<TILE>(0, first + some.start), to.pitch);
                for line in 0..images * down {
                    for tile in 0..across {
                        let data = pixels.pixel(line / down, line % down * TILE, tile * TILE);
                        let from = Square { data, strides: [pixels.strides[2], pixels.strides[3]] };
                        for channel in (0..some.len()).step_by(lanes) {
                            transform::<_, TILE, KIND>(
                                simd,
                                from.after(channel),
                                points.after(channel),
                            );
                        }
                        points = points.after(pitch);
                    }
                }
            });
        }
    }
    Ok(())
}

/// An uninitialised row-major matrix for each point.
pub(crate) struct PointMatrices {
    scratch: Scratch<f32>,
    points: usize,
    pub rows: usize,
    /// The elements between rows, which are whole vectors.
    pub pitch: usize,
    /// The elements between matrices.
    pub stride: usize,
}

impl PointMatrices {
    pub fn new(job: &ConvJob<'_>, points: usize, rows: usize, columns: usize) -> Result<Self> {
        let pitch = columns.next_multiple_of(job.widths.lanes);
        let stride = Panels::<f32>::row_width(rows.saturating_mul(pitch).min(isize::MAX as usize));
        let scratch = Scratch::with_capacity(stride.saturating_mul(points), job.site)?;
        Ok(Self { scratch, points, rows, pitch, stride })
    }

    pub fn matrix(&self, point: usize) -> *mut f32 {
        self.scratch.data().wrapping_add(point * self.stride)
    }

    /// The vector at one row and column of the matrices of a square tile.
    #[inline(always)]
    pub(super) fn square<const TILE: usize>(&self, row: usize, column: usize) -> Square {
        Square::new(self.matrix(0).wrapping_add(row * self.pitch + column), TILE + 2, self.stride)
    }

    /// Updates the matrix of `point` by `a` times `b`. The rows and the terms of `a` lie
    /// `strides` apart, so that it can be read transposed.
    ///
    /// # Safety
    /// `b` must be readable. So must `a`, with this matrix's count of rows and the depth of `b`.
    /// The matrix must be initialised unless it is overwritten.
    pub unsafe fn multiply(
        &mut self,
        point: usize,
        (a, strides): (*mut f32, [usize; 2]),
        b: &RhsBlock<f32>,
        update: Update,
        prefetcher: &mut Prefetcher,
    ) {
        assert!(point < self.points && b.columns <= self.pitch);
        let axes = [
            (self.rows, strides[0]),
            (b.depth, strides[1]),
            (self.rows, self.pitch),
            (b.columns, 1),
        ];
        let axes = axes.map(|(len, stride)| Axes::single(len, stride as isize));
        let a = Matrix { data: a, rows: &axes[0], columns: &axes[1] };
        let c = Matrix { data: self.matrix(point), rows: &axes[2], columns: &axes[3] };
        // SAFETY: the caller vouches for the operands, and the result fits this matrix.
        unsafe { multiply_rows((a, 0), b, (c, 0..self.rows), update, prefetcher) };
    }
}

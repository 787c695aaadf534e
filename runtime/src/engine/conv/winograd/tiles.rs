//! The scratch memory for a block's tiles, as pixels and as points.

use super::transforms::{Square, transform};
use crate::engine::Result;
use crate::engine::array::{Axes, chunks};
use crate::engine::conv::{ConvBlock, ConvJob, PixelGrid, Region};
use crate::engine::cpu::with_simd;
use crate::engine::matmul::{Matrix, Panels, Prefetcher, RhsBlock, Update, multiply_rows};
use crate::engine::memory::Scratch;
use std::ops::Range;

/// The whole tiles that cover a block.
pub(crate) struct TileGrid<const TILE: usize> {
    /// The images, and the rows and columns of tiles.
    pub counts: [usize; 3],
}

impl<const TILE: usize> TileGrid<TILE> {
    pub fn of(block: &ConvBlock) -> Self {
        let [images, rows, columns] = block.sizes();
        Self { counts: [images, rows.div_ceil(TILE), columns.div_ceil(TILE)] }
    }

    pub fn len(&self) -> usize {
        self.counts.iter().product()
    }

    /// The padded pixels that the tiles read, `pitch` apart.
    pub fn pixels(&self, pitch: usize) -> PixelGrid {
        let [images, rows, columns] = self.counts;
        PixelGrid { sizes: [images, rows * TILE + 2, columns * TILE + 2], pitch }
    }

    /// Where those pixels are in the input.
    pub fn input(&self, job: &ConvJob<'_>, block: &ConvBlock, channels: &Range<usize>) -> Region {
        let [_, rows, columns] = self.pixels(1).sizes;
        job.input(block, channels, [rows, columns], None)
    }
}

/// The pixels of a block's tiles, each as one vector of channels. They start as zeros.
pub(super) struct TilePixels<const TILE: usize> {
    pub scratch: Scratch<f32>,
    pub grid: PixelGrid,
    /// The offset of each tile's first pixel.
    pub corners: Vec<usize>,
}

impl<const TILE: usize> TilePixels<TILE> {
    pub fn new(job: &ConvJob<'_>, tiles: &TileGrid<TILE>) -> Result<Self> {
        let grid = tiles.pixels(job.widths.lanes);
        let scratch = Scratch::zeroed(grid.len(), job.site)?;
        Ok(Self { scratch, grid, corners: grid.offsets(tiles.counts, [TILE; 2]) })
    }

    /// The pixels of the first tile.
    #[inline(always)]
    pub fn square(&self) -> Square {
        Square::new(self.scratch.data(), self.grid.sizes[2], self.grid.pitch)
    }

    /// Transforms each tile of `source` to a row of `to`, with its channels from column `first` on.
    /// Every call must have the same padding, since that is never written.
    ///
    /// # Safety
    /// `source` must be readable, and those columns of `to` exclusive, in whole vectors.
    pub unsafe fn transform<const KIND: u8>(
        &mut self,
        source: Region,
        to: &PointMatrices<TILE>,
        first: usize,
    ) {
        let (lanes, channels) = (self.grid.pitch, source.sizes[1]);
        assert!(
            self.corners.len() == to.rows && first + channels.next_multiple_of(lanes) <= to.pitch
        );
        for some in chunks(0..channels, lanes) {
            // SAFETY: the scratch holds the grid with all of its tiles, and `to` has room for them.
            unsafe {
                self.grid
                    .channels_last(self.scratch.data(), some.len())
                    .paste(source.narrowed(1, &some));
                with_simd!(|simd, _| {
                    let (pixels, mut points, pitch) =
                        (self.square(), to.square(0, first + some.start), to.pitch);
                    for &corner in &self.corners {
                        transform::<_, TILE, KIND>(simd, pixels.after(corner), points);
                        points = points.after(pitch);
                    }
                });
            }
        }
    }
}

/// An uninitialised row-major matrix for each point.
pub(super) struct PointMatrices<const TILE: usize> {
    scratch: Scratch<f32>,
    pub rows: usize,
    /// The elements between rows, which are whole vectors.
    pub pitch: usize,
    /// The elements between matrices.
    pub stride: usize,
}

impl<const TILE: usize> PointMatrices<TILE> {
    pub const POINTS: usize = (TILE + 2) * (TILE + 2);

    pub fn new(job: &ConvJob<'_>, rows: usize, columns: usize) -> Result<Self> {
        let pitch = columns.next_multiple_of(job.widths.lanes);
        let stride = Panels::<f32>::row_width(rows * pitch);
        let scratch = Scratch::with_capacity(stride.saturating_mul(Self::POINTS), job.site)?;
        Ok(Self { scratch, rows, pitch, stride })
    }

    pub fn matrix(&self, point: usize) -> *mut f32 {
        self.scratch.data().wrapping_add(point * self.stride)
    }

    /// The vector at one row and column of every matrix.
    #[inline(always)]
    pub fn square(&self, row: usize, column: usize) -> Square {
        Square::new(self.matrix(0).wrapping_add(row * self.pitch + column), TILE + 2, self.stride)
    }

    /// Sets the matrix of `point` to that of `a` times `b`. The rows and the terms of `a` lie
    /// `strides` apart, so that it can be read transposed.
    ///
    /// # Safety
    /// `b` must be readable. So must `a`, with this matrix's count of rows and the depth of `b`.
    pub unsafe fn multiply(
        &mut self,
        point: usize,
        a: &Self,
        strides: [usize; 2],
        b: &RhsBlock<f32>,
        mut prefetcher: Prefetcher,
    ) {
        assert!(point < Self::POINTS && b.columns <= self.pitch);
        let axes = [
            (self.rows, strides[0]),
            (b.depth, strides[1]),
            (self.rows, self.pitch),
            (b.columns, 1),
        ];
        let axes = axes.map(|(len, stride)| Axes::single(len, stride as isize));
        let a = Matrix { data: a.matrix(point), rows: &axes[0], columns: &axes[1] };
        let c = Matrix { data: self.matrix(point), rows: &axes[2], columns: &axes[3] };
        // SAFETY: the caller vouches for the operands, and the result fits this matrix.
        unsafe { multiply_rows((a, 0), b, (c, 0..self.rows), Update::Overwrite, &mut prefetcher) };
    }
}

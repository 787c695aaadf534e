//! Winograd's method for 3 by 3 filters, F(4x4, 3x3) and F(2x2, 3x3). A tile of 4 by 4 takes 36
//! multiplications rather than 144, and one of 2 by 2 takes 16 rather than 36.

use super::forward::Scheme;
use super::tiles::{PointMatrices, TileGrid, Tiling, transform_tiles};
use super::transforms::{FILTER, INPUT, OUTPUT, Square, transform};
use crate::engine::Result;
use crate::engine::conv::{ConvJob, ConvShape, Region};
use crate::engine::cpu::{Widths, with_simd};
use fearless_simd::Simd;
use std::ops::Range;

/// Tiles of `TILE` by `TILE`.
#[derive(Clone, Copy)]
pub(crate) struct Squares<const TILE: usize>;

/// Whether they can compute this shape at all.
pub(crate) fn can_compute(shape: &ConvShape) -> bool {
    shape.axes.iter().all(|axis| [axis.taps, axis.stride, axis.dilation] == [3, 1, 1])
}

impl<const TILE: usize> Scheme for Squares<TILE> {
    fn of(shape: &ConvShape) -> Self {
        assert!(can_compute(shape));
        Self
    }

    fn tiling(self) -> Tiling {
        Tiling::square(TILE)
    }

    fn points(self) -> usize {
        (TILE + 2).pow(2)
    }

    unsafe fn transform_filters(
        shape: &ConvShape,
        taps: *mut f32,
        channels: Range<usize>,
        panel: *mut f32,
    ) {
        let (Widths { lanes, panel: width }, depth) = (Widths::of::<f32>(), shape.channels);
        with_simd!(|simd, _| for (row, channel) in channels.enumerate() {
            for filter in (0..width).step_by(lanes) {
                let from = Square::new(taps.wrapping_add(row * 9 * width + filter), 3, width);
                let to = Square::new(
                    panel.wrapping_add(channel * width + filter),
                    TILE + 2,
                    depth * width,
                );
                // SAFETY: both squares belong to this channel.
                unsafe { transform::<_, TILE, FILTER>(simd, from, to) };
            }
        });
    }

    unsafe fn transform_input(
        self,
        job: &ConvJob<'_>,
        tiles: &TileGrid,
        source: Region,
        to: &PointMatrices,
        first: usize,
    ) -> Result<()> {
        // SAFETY: the caller's conditions are the same.
        unsafe { transform_tiles::<TILE, INPUT>(job, tiles, source, to, first) }
    }

    #[inline(always)]
    unsafe fn transform_output<S: Simd>(
        self,
        simd: S,
        products: &PointMatrices,
        [row, filter]: [usize; 2],
        data: *mut f32,
        strides: [usize; 2],
    ) -> S::f32s {
        let from = products.square::<TILE>(row, filter);
        // SAFETY: the caller vouches for the products of the tile, and for its pixels.
        unsafe { transform::<_, TILE, OUTPUT>(simd, from, Square { data, strides }) }
    }
}

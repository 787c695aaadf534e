//! Winograd's method for 3 by 3 filters, F(4x4, 3x3) and F(2x2, 3x3).
//!
//! A *tile* is a square of results. The input that it reads and the filters are transformed to a
//! square of *points*, multiplied point by point, and transformed back. A tile of 4 by 4 then takes
//! 36 multiplications rather than 144, and one of 2 by 2 takes 16 rather than 36.
//!
//! | File | What it does |
//! |---|---|
//! | `forward`, `weight_gradient` | The two kernels, with one matmul for each point |
//! | `transforms` | The arithmetic of one tile |
//! | `tiles` | The scratch memory for a block's tiles, before and after their transform |
//! | `outliers` | Finds the data for which the method would be inaccurate |
//! | `magnitudes` | Measures the pixels for `outliers` |

mod forward;
mod magnitudes;
pub(super) mod outliers;
mod tiles;
mod transforms;
mod weight_gradient;

pub(super) use forward::forward;
pub(super) use weight_gradient::{MOST_TILES, TILE, add_block, suits_weight_gradient};
#[cfg(test)]
pub(super) use {magnitudes::Magnitudes, tiles::TileGrid};

use super::ConvShape;

/// The transforms cost the same however few channels share them, and with few channels a pixel's
/// magnitude varies more, so more tiles have outliers. The manual states this limit.
const FEWEST_CHANNELS: usize = 16;

/// Whether the method can compute this shape at all.
pub(super) fn can_compute(shape: &ConvShape) -> bool {
    shape.axes.iter().all(|axis| [axis.taps, axis.stride, axis.dilation] == [3, 1, 1])
}

/// Whether the method is worth considering.
pub(super) fn suits(shape: &ConvShape) -> bool {
    can_compute(shape) && shape.channels.min(shape.filters) >= FEWEST_CHANNELS
}

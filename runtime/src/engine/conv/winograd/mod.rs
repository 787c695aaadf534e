//! Winograd's method, for 3 by 3 filters and for filters of one row.
//!
//! A *tile* is a few neighbouring results. The input that it reads and the filters are transformed to
//! *points*, multiplied point by point, and transformed back. That takes fewer multiplications.
//!
//! | File | What it does |
//! |---|---|
//! | `forward`, `weight_gradient` | The two kernels, with one matmul for each point |
//! | `square`, `line` | The two kinds of tile |
//! | `transforms` | The arithmetic of a square tile |
//! | `tiles` | The scratch memory for a block's tiles, before and after their transform |
//! | `outliers` | Finds the data for which the method would be inaccurate |
//! | `magnitudes` | Measures the pixels for `outliers` |

mod forward;
mod line;
mod magnitudes;
pub(super) mod outliers;
pub(super) mod square;
mod tiles;
mod transforms;
mod weight_gradient;

pub(super) use forward::{Scheme, forward};
pub(super) use line::Line;
pub(super) use square::Squares;
pub(super) use weight_gradient::{MOST_TILES, TILE, add_block, suits_weight_gradient};
#[cfg(test)]
pub(super) use {
    magnitudes::Magnitudes,
    tiles::{TileGrid, Tiling},
};

use super::ConvShape;

/// The transforms cost the same however few channels share them, and with few channels a pixel's
/// magnitude varies more, so more tiles have outliers. The manual states this limit.
const FEWEST_CHANNELS: usize = 16;

/// Whether the method is worth considering, if it can compute the shape.
pub(super) fn has_enough_channels(shape: &ConvShape) -> bool {
    shape.channels.min(shape.filters) >= FEWEST_CHANNELS
}

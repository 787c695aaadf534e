//! The drivers of fused loops.
//!
//! Generated code supplies a [`Kernel`]: scalar arithmetic, which [`Tile`] wraps in a loop that
//! LLVM vectorises. All else is compiled once, here. A driver merges axes into a `nest` of loops
//! and cuts it into tiles, `feed` presents each tile's inputs as dense rows, packing them through
//! `transfer` where they are not, and `parallel` shares the tiles among threads.

mod across;
mod direct;
mod feed;
mod fold;
mod inner;
mod inputs;
mod map;
mod masked;
mod number;
mod plan;
mod reduce;
mod row_blocks;
mod scan;
mod sweep;
#[cfg(test)]
mod tests;
mod tile;
mod tree;

pub use map::{map, map_in_place, map_over};
pub use number::{MAX, MIN, SUM};
pub use reduce::{Reduction, add_to_view, broadcast_sum, map_reduce, reduce};
pub use row_blocks::{Block, RowCost, rows};
pub use scan::{iota, scan};
pub use sweep::{Across, Batch, Down, Keep, Pass, Place, sweep, sweep_joined};
pub use tile::{Kernel, Tile};

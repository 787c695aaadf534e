//! Fused loops. Generated code supplies scalar arithmetic, which is wrapped in an inner loop that
//! LLVM vectorises. Everything around that loop is compiled once, here.
//!
//! | Module | What it does |
//! |---|---|
//! | `call` | Calls a generated kernel, and checks that it did its work |
//! | `inputs` | Reads one element of each input, whatever their number and types |
//! | `combine` | Combines scalars and vectors, for every reduction |
//! | `tile` | Kernels with one result, their inner loops, and the packing of their inputs |
//! | `map` | Runs such a kernel elementwise |
//! | `row_map` | Runs one on another kernel's rows, as a convolution's epilogue |
//! | `reduce` | Reduces an array, or a kernel's results, over any axes |
//! | `sweep` | Runs several passes over rows that stay in the L1 cache, as a softmax needs |
//! | `row_blocks` | Runs a chain of steps, matmuls included, on rows that stay in the L2 cache |
//! | `scan` | Cumulative sums, and `iota` |
//! | `recurrence` | Cumulative products, and their derivatives |

mod call;
mod combine;
mod inputs;
mod map;
mod recurrence;
mod reduce;
mod row_blocks;
mod row_map;
mod scan;
mod sweep;
#[cfg(test)]
mod tests;
mod tile;

pub use combine::{MAX, MIN, Reduction, SUM};
pub use map::{map, map_over};
pub use recurrence::{cumprod, linear_recurrence};
pub use reduce::{Folder, add_to_view, map_reduce, reduce};
pub(crate) use row_blocks::reads_weights_once;
pub use row_blocks::{RowBlock, RowCost, rows};
pub(crate) use row_map::RowMap;
pub use scan::{iota, scan};
pub use sweep::{Batch, ColumnFold, Pass, Place, RowFold, Stored, sweep, sweep_joined};
pub use tile::Tile;

/// Stack memory that starts on a cache line.
#[repr(align(64))]
struct Aligned<const BYTES: usize>(#[allow(dead_code)] [u8; BYTES]);

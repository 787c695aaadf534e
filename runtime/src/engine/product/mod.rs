//! Matrix products and factorisations.
//!
//! [`contract`] groups the axes of its operands into a batch of matrices (`problem`), picks a
//! method from their sizes and strides (`method`), and hands pieces of the result to threads
//! (`schedule`). Every method adds an element's terms in an order that no piece's bounds affect,
//! so the bits do not depend on the number of threads.
//!
//! | Products | Kernel |
//! |---|---|
//! | Most | `blocks`, which `pack`s for `tile` as `blocking` says |
//! | Those with many zeros in an operand | `sparse` |
//! | Few rows, by a row-major `b` | `stream` |
//! | Few rows or columns, with their terms side by side | `thin`, over `dot` |
//! | Few rows and short sums, as in depthwise convolutions | `windows` |
//! | Batches of tiny matrices | `lanes` |
//! | Integers | `integers` |
//!
//! `convolution` drives the same tiles over images.

mod ahead;
mod axes;
mod blocking;
mod blocks;
mod cache;
mod contract;
mod convolution;
mod dot;
mod eliminate;
mod factor;
mod integers;
mod lanes;
mod method;
mod pack;
mod pivots;
mod problem;
mod schedule;
mod source;
mod sparse;
mod stream;
#[cfg(test)]
mod tests;
mod thin;
mod tile;
mod update;
mod vector;
mod windows;

pub use cache::WeightCache;
pub use contract::{Weights, contract, contract_with, weights};
pub use convolution::{Convolution, convolve, convolve_input_gradient, convolve_weight_gradient};
pub use factor::{cholesky, solve};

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

mod batched;
mod blocking;
mod choose;
mod contract;
mod dot;
mod epilogue;
mod gemm;
mod gemv;
mod integers;
mod microkernel;
mod pack;
mod prefetch;
mod prepack;
mod problem;
mod schedule;
mod skinny;
mod source;
mod sparse;
#[cfg(test)]
pub(crate) mod tests;
mod update;
mod windows;

pub use contract::{Weights, contract, contract_with, weights};
pub use epilogue::{Epilogue, OutputBlock};
pub(crate) use {blocking::depth, gemm::compute as gemm, schedule::run as run_pieces};
pub(crate) use {
    choose::{Method, source},
    dot::dot_products,
    gemm::multiply_rows,
    microkernel::{RhsBlock, Strip, multiply_strip, strip_rows},
    pack::{Panels, pack},
    prefetch::{PrefetchRegion, Prefetcher},
    problem::{Matrix, Operand, Problem},
    update::Update,
};

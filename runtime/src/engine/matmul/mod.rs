//! Matrix multiplication, `c = a b`, for any batch axes and strides.
//!
//! `a` has `m` rows, `b` has `n` columns, and each element of `c` is a sum of `k` *terms*. `k` is
//! also called the *depth*, and each matmul of a batch is an *item*. The order in which terms are
//! added never depends on how `c` is cut up, so the bits do not depend on the number of threads.
//!
//! | File | What it does |
//! |---|---|
//! | `entry` | The safe entry points |
//! | `problem` | Groups the operands' axes into a batch of matrices |
//! | `choose` | Picks a kernel from sizes and strides |
//! | `floats` | Runs that kernel, with what it needs prepared |
//! | `schedule` | Cuts the work into pieces for threads |
//! | `rhs` | The trait through which the float kernels read `b` |
//! | `widening` | That trait for weights that are stored narrow, and the entry points for those |
//! | `pack`, `prepack` | Copy a block of an operand, or the whole of `b`, into panels |
//!
//! | Kernel | What it is for |
//! |---|---|
//! | `gemm`, with `blocking`, `microkernel` and `prefetch` | Most matmuls |
//! | `gemv` | A few rows times a large row-major `b` |
//! | `skinny`, with `dot` | A few rows or columns, where the depth is contiguous |
//! | `batched` | Batches of tiny matrices |
//! | `integers` | Integers, and an empty depth |
//!
//! Ratios in the comments were measured on an AMD EPYC with AVX2, 32 KiB of L1 and 512 KiB of L2.

mod batched;
mod blocking;
mod choose;
mod dot;
mod entry;
mod floats;
mod gemm;
mod gemv;
mod integers;
mod microkernel;
mod pack;
mod prefetch;
mod prepack;
mod problem;
mod rhs;
mod schedule;
mod skinny;
#[cfg(test)]
pub(crate) mod tests;
mod widening;

#[cfg(feature = "half")]
pub(crate) use dot::totals;
pub use entry::{PackedRhs, matmul, matmul_prepacked, prepack_rhs};
#[cfg(feature = "half")]
pub use widening::matmul_dequantising;
pub use widening::matmul_widening;
pub(crate) use {
    dot::dot_products,
    floats::subtract_matmul,
    microkernel::{RhsBlock, Terms, Update, multiply_rows, multiply_strips},
    pack::{Panels, pack},
    prefetch::{PrefetchRegion, Prefetcher},
    problem::{Matrix, Operand},
    widening::{pack_transposed, widened},
};

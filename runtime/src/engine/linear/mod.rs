//! `linear` in the weights' own precision: `x` is rounded to `bf16` or to blocks of 8 bits, and
//! multiplied by the transposes of one or more `[O, I]` matrices.
//!
//! Only `x` is packed. The weights are read where they are, one row after another, so a model is
//! never held twice. A row of `x` is called a *token*, and a *word* is 32 bits.
//!
//! | File | What it does |
//! |---|---|
//! | `entry` | Checks the operands, and picks a kernel |
//! | `outputs` | The matrices and their results, cut into panels of rows for threads |
//! | `dot` | The dot-product instructions of each CPU, behind the trait that both kernels use |
//! | `gemv` | A few tokens. The lanes of a vector run along a row of weights |
//! | `gemm` | Many tokens. Each has a lane, and each word of weights is broadcast |

mod dot;
mod entry;
mod gemm;
mod gemv;
mod outputs;
#[cfg(test)]
mod tests;

pub use entry::linear;

//! Linear systems and matrix factorisations.
//!
//! | File | What it does |
//! |---|---|
//! | `factor` | The entry points, which share a batch of matrices among threads |
//! | `eliminate` | LU and Cholesky factorisation of one matrix, by recursion over matmuls |
//! | `pivots` | Tells a singular matrix from one that is badly scaled or ill-conditioned |
//! | `optional` | The kernels of the feature `linalg` |

mod eliminate;
mod factor;
#[cfg(feature = "linalg")]
mod optional;
mod pivots;
#[cfg(test)]
mod tests;

pub use factor::{cholesky, solve};
#[cfg(feature = "linalg")]
pub use optional::*;

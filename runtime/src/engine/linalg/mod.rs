//! Linear systems and matrix factorisations.
//!
//! | File | What it does |
//! |---|---|
//! | `factor` | The entry points, which share a batch of matrices among threads |
//! | `eliminate` | LU and Cholesky factorisation of one matrix, by recursion over matmuls |
//! | `small` | Both of those for small static matrices, on the stack |
//! | `pivots` | Tells a singular matrix from one that is badly scaled or ill-conditioned |

mod eliminate;
mod factor;
mod pivots;
mod small;
#[cfg(test)]
mod tests;

pub use factor::{cholesky, solve};
pub use small::{small_cholesky, small_solve};

//! Linear systems and matrix factorisations.

mod eliminate;
mod factor;
mod pivots;

pub use factor::{cholesky, solve};

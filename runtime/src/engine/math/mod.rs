//! The arithmetic of one element, written so that loops over it vectorise.

mod dispatch;

pub use dispatch::{Math, vectorized};
pub(crate) use dispatch::{level, with_simd};

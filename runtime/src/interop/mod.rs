//! Other crates' data as tensors, each behind a feature of that crate's name.

#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "nalgebra")]
mod nalgebra;

//! A tensor language inside Rust: shapes checked while compiling, fused into vector loops.

mod element;
#[doc(hidden)]
pub mod engine;
mod error;

pub use element::Element;
pub use engine::memory::{allocation_limit, set_allocation_limit};
pub use error::{Error, ErrorKind};
pub use {half, ndarray, rand, typenum};

//! A tensor language inside Rust: shapes checked while compiling, fused into vector loops.

#[cfg(feature = "datasets")]
pub mod datasets;
#[doc(hidden)]
pub mod dims;
mod element;
#[doc(hidden)]
pub mod engine;
mod error;
#[cfg(any(feature = "datasets", feature = "npy", feature = "safetensors"))]
mod files;
mod shapes;
mod tensor;

#[cfg(feature = "datasets")]
pub use datasets::{Bytes, Compression, Dataset, Example, TfRecordWriter};
pub use dims::{Dim, Dyn};
pub use element::Element;
pub use engine::memory::{allocation_limit, set_allocation_limit};
pub use engine::{Input, Tree};
pub use error::{Error, ErrorKind};
pub use shapes::{Shape, StaticShape};
pub use tensor::Tensor;
pub use {half, ndarray, rand, typenum};

/// What most programs need: `use shapewise::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "datasets")]
    pub use crate::{Bytes, Compression, Dataset, Example, TfRecordWriter};
    pub use crate::{Dim, Dyn, Tensor, Tree, dim, shape, tensor};
    #[doc(no_inline)]
    pub use typenum::consts::*;
}

//! A tensor language inside Rust: shapes checked while compiling, fused into vector loops.

#[cfg(feature = "datasets")]
pub mod datasets;
mod debug;
#[doc(hidden)]
pub mod dims;
/// The operations as rust-analyzer sees them. For rustc it is empty.
#[doc(hidden)]
pub mod editor {
    shapewise_macros::editor_support!();
}
mod element;
#[doc(hidden)]
pub mod engine;
mod error;
#[cfg(any(feature = "datasets", feature = "npy", feature = "safetensors"))]
mod files;
mod interop;
pub mod nn;
pub mod optim;
pub mod random;
mod shapes;
mod tensor;

#[cfg(feature = "datasets")]
pub use datasets::{Bytes, Compression, Dataset, Example, TfRecordWriter};
#[cfg(feature = "profile")]
pub use debug::profile::{Profile, ProfileRow, profile};
pub use dims::{Dim, Dyn, Static};
pub use element::{AnyFloat, Element, Float, Integer, Number, Storage, Weight};
#[cfg(feature = "half")]
pub use element::{q4, q8};
pub use engine::memory::{
    allocation_limit, kept_memory, release_memory, set_allocation_limit, set_kept_memory_limit,
};
pub use engine::{Input, InputMut, Tree};
pub use error::{Error, ErrorKind};
#[cfg(feature = "gguf")]
pub use files::{GgufMetadata, GgufTensor, GgufValue};
#[cfg(feature = "half")]
pub use half;
#[cfg(feature = "arrow")]
pub use interop::arrow;
pub use shapes::{Shape, StaticShape};
pub use tensor::Tensor;
pub use {ndarray, rand, typenum};

/// Declares tensor functions and structs. Their shapes are checked while compiling, and each
/// function becomes a plain Rust function that returns a `Result`.
///
/// ```
/// use shapewise::prelude::*;
///
/// graph! {
///     fn dense<B, I, O>(x: f32[B, I], w: f32[I, O], b: f32[O]) -> f32[B, O] {
///         relu(matmul(x, w) + b)
///     }
/// }
///
/// let y = dense(&[[1.0, 2.0]], &[[1.0, -1.0], [1.0, -1.0]], &[0.5, 0.5])?;
/// assert_eq!(y, tensor![[3.5, 0.0]]);
/// # Ok::<(), shapewise::Error>(())
/// ```
#[macro_export]
macro_rules! graph {
    ($($items:tt)*) => { $crate::engine::compile! { [] $crate { $($items)* } } };
}

/// Prints what the compiler made of a graph function, and gives that text.
///
/// It lists every value's static shape, the checks left for run time, the fused steps with their
/// source lines, and the temporary memory. With `dot` it prints nothing, and gives a Graphviz picture.
///
/// ```
/// use shapewise::prelude::*;
///
/// graph! {
///     fn centred<N>(x: f32[N, 3]) -> f32[N, 3] { x - mean(x, 0) }
/// }
///
/// assert!(explain!(centred).contains("f32[N, 3]"));
/// assert!(explain!(centred, dot).starts_with("digraph"));
/// ```
#[macro_export]
macro_rules! explain {
    ($($segment:ident)::+) => {{
        let text: &'static str = $crate::engine::explain! { $crate text $($segment)+ };
        ::std::println!("{text}");
        text
    }};
    ($($segment:ident)::+, dot) => { $crate::engine::explain! { $crate dot $($segment)+ } };
}

/// What most programs need: `use shapewise::prelude::*;`.
pub mod prelude {
    pub use crate::{
        AnyFloat, Dim, Dyn, Float, Integer, Number, Tensor, Tree, Weight, dim, explain, graph,
        shape, tensor,
    };
    #[cfg(feature = "datasets")]
    pub use crate::{Bytes, Compression, Dataset, Example, TfRecordWriter};
    #[cfg(feature = "half")]
    pub use crate::{q4, q8};
    #[doc(no_inline)]
    pub use typenum::consts::*;
}

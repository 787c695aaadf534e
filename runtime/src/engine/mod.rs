//! What generated code calls. None of it is public interface.
//!
//! Every function here is sound for any arguments. Mistakes in a user's data are `Error`s.
//! Arguments that the compiler has ruled out, such as a mismatched element type, may panic.
//!
//! Kernels take untyped [`Array`]s. Those that most programs call are compiled once, in this crate.
//! The others have their element type as a parameter, so that only a program that calls one compiles
//! it. A kernel whose result has a known shape fills an [`Out`] and returns it as an `Array`.
//!
//! The folders stand in layers. Each imports only from those listed before it, and only what their
//! `mod.rs` exports. `docs/architecture.md` says what each holds.

// The base, which knows no kernel.
mod cpu;

pub(crate) mod threads;

pub(crate) mod memory;

mod array;

// The families of kernels.
mod math;

#[cfg(feature = "half")]
mod quantised;

mod fused;

pub mod small;

mod matmul;

#[cfg(feature = "half")]
mod linear;

mod attention;

mod conv;

mod pooling;

mod linalg;

#[cfg(feature = "fft")]
mod fft;

mod index;

mod sort;

mod random;

// Where Rust values enter and leave.
mod boundary;

mod require;
pub mod size;

pub use crate::debug::calls::{called, tracked};
pub use crate::debug::finite::require_finite;
#[cfg(feature = "profile")]
pub use crate::debug::profile::timer::{GroupTimer, StepSite, Timer};
pub use crate::debug::show::{Form, Shown, fail, show};
pub use crate::element::DType;
pub use crate::error::{Error, ErrorKind};
pub use array::{Array, Axis, Destination, Out, Word, assign, concat, copy, decode_raw};
pub use attention::attention;
pub use cpu::{Math, outlined, vectorized};
#[cfg(feature = "fft")]
pub use fft::*;
pub use math::{Narrow, widen};
pub use matmul::{PackedRhs, matmul, matmul_prepacked, matmul_widening, prepack_rhs};
pub use memory::WeightCache;
pub use pooling::max_pool_gradient;
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(crate) use quantised::{Q4_OFFSET, quantise_finite};
pub use require::{Site, require_shape, unmet};
pub use shapewise_macros::{compile, confirm, explain};
pub use threads::CallGuard;
#[cfg(feature = "simulation")]
pub use threads::simulation;
pub use typenum;
#[cfg(feature = "half")]
pub use {
    crate::{q4, q8},
    half::{bf16, f16},
    linear::linear,
    matmul::matmul_dequantising,
    quantised::quantise,
};
pub use {boundary::*, conv::*, fused::*, index::*, linalg::*, random::*, sort::*};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = shapewise_macros::capacity!(MAX_RANK);

/// The result of anything that can fail on a user's data.
pub type Result<T> = std::result::Result<T, Error>;

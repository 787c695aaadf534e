//! What generated code calls. None of it is public interface.
//!
//! Every function here is sound for any arguments. Mistakes in a user's data are `Error`s.
//! Arguments that the compiler has ruled out, such as a mismatched element type, may panic.
//!
//! Kernels take untyped [`Array`]s. Those that most programs call are compiled once, in this crate.
//! The others have their element type as a parameter, so that only a program that calls one compiles
//! it. A kernel whose result has a known shape fills an [`Out`] and returns it as an `Array`.

mod array;
pub mod fixed;
mod layout;
pub(crate) mod memory;
mod out;
mod require;
pub mod size;
mod view;

mod boundary;
mod data;
mod loops;
mod math;
mod product;

pub use crate::element::DType;
pub use crate::error::{Error, ErrorKind};
pub use array::Array;
#[cfg(feature = "half")]
pub use half::{bf16, f16};
pub use out::{Destination, Out};
pub use require::{Relation, Site, require, require_shape};
pub use shapewise_macros::{compile, confirm, explain};
pub use typenum;
pub use view::Axis;

pub use {boundary::*, data::*, loops::*, math::*, product::*};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = shapewise_macros::capacity!(MAX_RANK);

/// The result of anything that can fail on a user's data.
pub type Result<T> = std::result::Result<T, Error>;

#![doc = include_str!("../README.md")]

mod arguments;
mod function;

pub use arguments::{Argument, Arguments};
pub use function::SqlFunction;

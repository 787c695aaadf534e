//! The compiler behind Shapewise's `graph!` macro.
#![allow(dead_code, unused_imports)]
mod diagnostic;
mod example;
mod ir;
mod parse;
mod size;

pub use example::derive_example;

//! The compiler behind Shapewise's `graph!` macro.
#![allow(dead_code, unused_imports)]
mod diagnostic;
mod ir;
mod parse;
mod size;

//! Safe Rust that calls the runtime. No other stage writes Rust.
//!
//! Code is written as text and parsed once, since building tokens is slow in a macro that Cargo
//! does not optimise. Users' names enter it only as their own tokens, or inside string literals.

mod body;
mod function;
mod instruction;
mod items;
mod kernel;
mod list;
mod module;
mod signature;
mod small;
mod structure;
mod sweep;
mod text;
mod types;
mod wrapper;

pub(crate) use items::emit;

use crate::ir::{Function, FunctionId};

/// A block's functions, ready to be written.
#[derive(Default)]
pub(crate) struct Planned {
    /// One for each function that Rust can call, or none if the block has a mistake.
    pub entries: Vec<Function>,
    /// The functions that stay calls.
    pub callees: Vec<(FunctionId, Function)>,
}

//! Safe Rust that calls the runtime. It spells out the plan, and decides nothing about memory.
//!
//! Code is written as text and parsed once, since building tokens is slow in a macro that Cargo
//! does not optimise. Users' names enter it only as their own tokens, or inside string literals.

mod alias;
mod body;
mod dispatch;
mod function;
mod instruction;
mod items;
mod kernel;
mod list;
mod loops;
mod module;
mod privacy;
mod profile;
mod rows;
mod signature;
mod small;
mod small_kernels;
mod small_parts;
mod stages;
mod structure;
mod sweep;
mod template;
mod text;
mod types;
mod wrapper;

pub(crate) use items::emit;
pub(crate) use privacy::{any_arguments, arguments_for, privacy_checks};

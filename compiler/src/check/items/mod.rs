//! The items of a block: its functions, structs and consts, and what Rust can call.

pub(super) mod batch;
pub(super) mod definitions;
pub(super) mod entry;
pub(super) mod exports;
pub(super) mod function;
pub(super) mod program;
pub(super) mod signature;

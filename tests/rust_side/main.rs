//! Tensors, the boundary of graph functions, and files.

// The types of tensors are spelled out as users would, and so are needless borrows.
#![allow(clippy::type_complexity, clippy::needless_borrows_for_generic_args)]

#[path = "../common/allocations.rs"]
mod allocations;
mod any_rank;
mod buffers;
mod calls;
mod ecosystem;
mod everyday;
mod explanations;
mod files;
mod generic_callers;
mod hidden_sizes;
pub mod lints;
mod lists;
mod misdescribed;
mod released;
mod samples;
mod signatures;
mod structs;
mod tensors;
mod trees;

use shapewise::engine::Site;

const SITE: &Site = &Site::library("f");

/// The text of an error that must occur.
#[track_caller]
fn message<T>(result: Result<T, shapewise::Error>) -> String {
    result.err().expect("an error").to_string()
}

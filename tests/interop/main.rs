//! Other crates' data, and `.npz` files.

#[path = "../common/allocations.rs"]
mod allocations;
mod arrow;
mod images;
mod matrices;
mod npz;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// The text of an error that must occur.
#[track_caller]
fn message<T>(result: Result<T, shapewise::Error>) -> String {
    result.err().expect("an error").to_string()
}

//! The features `linalg` and `fft`: their conformance cases, and what must hold of matrices and
//! signals that are too large to store.

#[path = "../common/allocations.rs"]
mod allocations;
mod matrices;
#[allow(dead_code)]
#[path = "../conformance/runner.rs"]
mod runner;
mod signals;

use runner::*;
use shapewise::rand::{RngExt, SeedableRng, rngs::StdRng};

mod conformance {
    include!(concat!(env!("OUT_DIR"), "/optional_conformance.rs"));
}

type Outcome = Result<(), shapewise::Error>;

/// Numbers between -1 and 1.
fn noise(seed: usize) -> impl FnMut() -> f64 {
    let mut rng = StdRng::seed_from_u64(seed as u64);
    move || rng.random_range(-1.0..1.0)
}

/// Asserts that `work` gives the same on one thread and on three.
fn same_on_any_threads<T: PartialEq + Send>(work: impl Fn() -> T + Sync) {
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    assert!(on(1).install(&work) == on(3).install(&work));
}

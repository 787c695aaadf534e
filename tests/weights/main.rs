//! Narrow weights: `q8` and `q4`, `linear`, and the casts that kernels read through.

#[path = "../common/allocations.rs"]
mod allocations;
mod casts;
mod files;
mod gguf;
mod layers;
mod linear;
mod llama;
mod quantised;

use shapewise::ndarray::{Array2, ArrayView2};
use shapewise::rand::{RngExt, SeedableRng, rngs::StdRng};

type Outcome = Result<(), shapewise::Error>;

/// A file that scripts/gguf_references.py wrote.
fn sample(name: &str) -> std::path::PathBuf {
    std::path::Path::new("tests/weights/samples").join(name)
}

/// Asserts that `result` is an error whose text has `cause`.
#[track_caller]
fn fails_with<T>(result: Result<T, impl std::fmt::Display>, cause: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(cause), "{message}");
}

/// Numbers from -1 to 1.
fn noise(rows: usize, columns: usize) -> Array2<f32> {
    let mut rng = StdRng::seed_from_u64((rows * 1000 + columns) as u64);
    Array2::from_shape_fn((rows, columns), |_| rng.random_range(-1.0..1.0))
}

/// Asserts that `found` is `x` times the transpose of `w`, up to the rounding of sums in `f32`.
#[track_caller]
fn is_product(found: ArrayView2<f32>, x: ArrayView2<f32>, w: ArrayView2<f32>) {
    let [x, w] = [x.mapv(f64::from), w.t().mapv(f64::from)];
    let (exact, size) = (x.dot(&w), x.mapv(f64::abs).dot(&w.mapv(f64::abs)));
    assert_eq!(found.dim(), exact.dim());
    for ((&found, exact), size) in found.iter().zip(exact).zip(size) {
        assert!((f64::from(found) - exact).abs() <= 2e-6 * size, "{found} is not {exact}");
    }
}

//! Random tensors.

mod distributions;
pub(crate) mod philox;

pub use distributions::{Generator, permutation, random_gamma, random_normal, random_uniform};
pub use rand::Rng;

//! Random tensors. `philox` makes random bits from a key and a counter, and `distributions` turns
//! them into uniform, normal and gamma values, and permutations.

mod distributions;
mod philox;
#[cfg(test)]
mod tests;

pub use distributions::{Generator, permutation, random_gamma, random_normal, random_uniform};
pub use rand::Rng;

//! Random tensors. `philox` makes random bits from a key and a counter, and `distributions` turns
//! them into uniform, normal and gamma values, and permutations. `categorical` draws ids by their
//! weights, and `small` makes a few values on the stack. `generator` gives the keys.

mod categorical;
mod distributions;
mod generator;
mod philox;
mod small;
#[cfg(test)]
mod tests;

pub use categorical::categorical;
pub use distributions::{permutation, random_gamma, random_normal, random_uniform};
pub use generator::Generator;
pub(crate) use philox::philox_4x32;
pub use rand::Rng;
pub use small::{small_random_normal, small_random_uniform};

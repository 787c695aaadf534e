//! Attention in `f32`, which never stores more than a block of its scores.
//!
//! The *rows* of an *item* are all the queries that share its keys: each token of each head of a
//! group. Both kernels take a chunk of keys at a time, and keep for each row the greatest score so
//! far, the sum of the weights, and the weighted sum of the values. A hidden key is never read, so
//! a NaN in it reaches no result.
//!
//! | File | What it does |
//! |---|---|
//! | `heads` | The safe entry point, which groups the operands' axes into items and rows |
//! | `visible` | Finds the keys that a mask or a bias hides |
//! | `blocks` | Many rows. Each has a lane, and both products are GEMM's microkernel |
//! | `decode` | A few rows. The lanes run along a key, and threads share the keys |

mod blocks;
mod decode;
mod heads;
#[cfg(test)]
mod tests;
mod visible;

pub use heads::attention;

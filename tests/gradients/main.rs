//! Gradients and training.

mod differences;
mod operations;
mod programs;

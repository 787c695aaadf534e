//! Gradients and training.

mod differences;
mod edges;
mod memory;
mod operations;
mod programs;
mod training;

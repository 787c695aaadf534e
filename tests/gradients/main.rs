//! Gradients and training.

mod buffers;
mod differences;
mod edges;
mod memory;
mod operations;
mod programs;
mod training;

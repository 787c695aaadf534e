//! Gradients and training.

#[path = "../common/allocations.rs"]
mod allocations;
mod buffers;
mod differences;
mod edges;
mod memory;
mod operations;
mod pools;
mod programs;
mod training;
mod variables;

//! Gradients and training.

#[path = "../common/allocations.rs"]
mod allocations;
mod attention;
mod buffers;
mod checkpoints;
mod differences;
mod edges;
mod extremes;
mod frozen;
mod jacobians;
mod memory;
mod operations;
mod pools;
mod programs;
mod training;
mod variables;

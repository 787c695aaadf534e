//! That programs really are fused, and that fused loops give what plain ones do.

#[path = "../common/allocations.rs"]
mod allocations;
mod angles;
mod loops;
mod memory;
mod sweeps;
mod views;

use shapewise::prelude::*;

type Matrix<T = f32> = Tensor<T, shape![?, ?]>;
type Vector<T = f32> = Tensor<T, shape![?]>;

/// Irregular values between -2 and 2.
fn noise(index: usize) -> f32 {
    ((index as u32).wrapping_mul(2_654_435_761) >> 8) as f32 / (1 << 22) as f32 - 2.0
}

fn matrix(rows: usize, cols: usize, seed: usize) -> Matrix {
    Tensor::from_fn([rows, cols], |[i, j]| noise(seed + i * cols + j)).unwrap()
}

fn vector(len: usize, seed: usize) -> Vector {
    Tensor::from_fn([len], |[i]| noise(seed + i)).unwrap()
}

/// Runs `work` on a pool of its own, which has no buffers left from earlier calls.
fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

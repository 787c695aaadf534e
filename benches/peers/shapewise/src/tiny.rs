//! Small static shapes, where the cost of a call counts: `tiny_mlp` and `covariance_step`.

use crate::tensors::input;
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![tiny_mlp, covariance_step];

graph! {
    struct Policy {
        w1: f32[32, 64],
        b1: f32[64],
        w2: f32[64, 64],
        b2: f32[64],
        w3: f32[64, 4],
        b3: f32[4],
    }

    impl Policy {
        fn act(&self, x: f32[1, 32]) -> f32[1, 4] {
            layers(x, self.w1, self.b1, self.w2, self.b2, self.w3, self.b3)
        }
    }

    fn layers(
        x: f32[1, 32],
        w1: f32[32, 64],
        b1: f32[64],
        w2: f32[64, 64],
        b2: f32[64],
        w3: f32[64, 4],
        b3: f32[4],
    ) -> f32[1, 4] {
        matmul(tanh(matmul(tanh(matmul(x, w1) + b1), w2) + b2), w3) + b3
    }

    fn predict(f: f32[6, 6], p: f32[6, 6], q: f32[6, 6]) -> f32[6, 6] {
        matmul(matmul(f, p), transpose(f)) + q
    }
}

/// Static shapes cannot follow `--sizes`.
fn has_sizes(job: &Job, sizes: &[(&str, usize)]) -> bool {
    sizes.iter().all(|&(key, size)| job.size(key).is_ok_and(|given| given == size))
}

fn tiny_mlp(job: &Job) -> Result<()> {
    if !has_sizes(job, &[("batch", 1), ("inputs", 32), ("hidden", 64), ("outputs", 4)]) {
        return Ok(());
    }
    let x: Tensor<f32, shape![1, 32]> = input(job, "x")?;
    let policy = Policy {
        w1: input(job, "w1")?,
        b1: input(job, "b1")?,
        w2: input(job, "w2")?,
        b2: input(job, "b2")?,
        w3: input(job, "w3")?,
        b3: input(job, "b3")?,
    };
    let Policy { w1, b1, w2, b2, w3, b3 } = &policy;
    job.time("arguments", || layers(&x, w1, b1, w2, b2, w3, b3))?;
    job.time("struct", || policy.act(&x))
}

fn covariance_step(job: &Job) -> Result<()> {
    if !has_sizes(job, &[("n", 6)]) {
        return Ok(());
    }
    let matrix = |name| input::<f32, shape![6, 6]>(job, name);
    let (f, p, q) = (matrix("f")?, matrix("p")?, matrix("q")?);
    job.time("default", || predict(&f, &p, &q))
}

//! Matrix products with work around them: `matmul`, `mlp` and `attention`.

use crate::tensors::{Matrix, Stack, Vector, input};
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![matmul, mlp, attention];

graph! {
    fn product<M, K, N>(a: f32[M, K], b: f32[K, N]) -> f32[M, N] {
        matmul(a, b)
    }

    fn classify<B, I, H, O>(
        x: f32[B, I],
        w1: f32[I, H],
        b1: f32[H],
        w2: f32[H, O],
        b2: f32[O],
    ) -> f32[B, O] {
        softmax(matmul(relu(matmul(x, w1) + b1), w2) + b2)
    }

    fn attend<B, H, T, D>(
        q: f32[B, H, T, D],
        k: f32[B, H, T, D],
        v: f32[B, H, T, D],
    ) -> f32[B, H, T, D] {
        let scores = matmul(q, swap_axes(k, 2, 3)) / sqrt(D as f32);
        matmul(softmax(scores), v)
    }

    fn attend_built_in<B, H, T, D>(
        q: f32[B, H, T, D],
        k: f32[B, H, T, D],
        v: f32[B, H, T, D],
    ) -> f32[B, H, T, D] {
        attention(q, k, v)
    }
}

fn matmul(job: &Job) -> Result<()> {
    let (a, b): (Matrix, Matrix) = (input(job, "a")?, input(job, "b")?);
    job.time("default", || product(&a, &b))
}

fn mlp(job: &Job) -> Result<()> {
    let x: Matrix = input(job, "x")?;
    let (w1, b1): (Matrix, Vector) = (input(job, "w1")?, input(job, "b1")?);
    let (w2, b2): (Matrix, Vector) = (input(job, "w2")?, input(job, "b2")?);
    job.time("default", || classify(&x, &w1, &b1, &w2, &b2))
}

fn attention(job: &Job) -> Result<()> {
    let (q, k, v): (Stack, Stack, Stack) = (input(job, "q")?, input(job, "k")?, input(job, "v")?);
    job.time("default", || attend(&q, &k, &v))?;
    job.time("built_in", || attend_built_in(&q, &k, &v))
}

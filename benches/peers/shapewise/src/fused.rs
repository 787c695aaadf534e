//! Fused loops: `gelu_chain`, `layer_norm`, `cross_entropy` and `nearest_centroid`.

use crate::tensors::{Matrix, Vector, input};
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] =
    workloads![gelu_chain, layer_norm, cross_entropy, nearest_centroid];

graph! {
    fn gated<N, D>(x: f32[N, D], y: f32[N, D], a: f32[D], b: f32[D]) -> f32[N, D] {
        let z = x * a + b;
        0.5 * z * (1.0 + tanh(0.7978845608 * (z + 0.044715 * z * z * z))) * y
    }

    fn add_and_normalise<N, D>(
        x: f32[N, D],
        r: f32[N, D],
        gain: f32[D],
        bias: f32[D],
    ) -> f32[N, D] {
        let z = x + r;
        let centred = z - mean(z, axis = 1, keepdims = true);
        let variance = mean(centred * centred, axis = 1, keepdims = true);
        centred * rsqrt(variance + 1e-5) * gain + bias
    }

    fn mean_loss<N, C>(logits: f32[N, C], labels: i64[N]) -> f32[] {
        let shifted = logits - max(logits, axis = 1, keepdims = true);
        let total = sum(exp(shifted), axis = 1, keepdims = true);
        mean(log(total) - take_along_axis(shifted, expand_dims(labels, 1), 1))
    }

    fn nearest<N, K, D>(x: f32[N, D], centroids: f32[K, D]) -> i64[N] {
        argmin(sum(square(expand_dims(x, 1) - centroids), axis = 2), 1)
    }
}

fn gelu_chain(job: &Job) -> Result<()> {
    let (x, y): (Matrix, Matrix) = (input(job, "x")?, input(job, "y")?);
    let (a, b): (Vector, Vector) = (input(job, "a")?, input(job, "b")?);
    job.time("default", || gated(&x, &y, &a, &b))
}

fn layer_norm(job: &Job) -> Result<()> {
    let (x, r): (Matrix, Matrix) = (input(job, "x")?, input(job, "r")?);
    let (gain, bias): (Vector, Vector) = (input(job, "gain")?, input(job, "bias")?);
    job.time("default", || add_and_normalise(&x, &r, &gain, &bias))
}

fn cross_entropy(job: &Job) -> Result<()> {
    let logits: Matrix = input(job, "logits")?;
    let labels: Tensor<i64, shape![?]> = input(job, "labels")?;
    job.time("default", || mean_loss(&logits, &labels))
}

fn nearest_centroid(job: &Job) -> Result<()> {
    let (x, centroids): (Matrix, Matrix) = (input(job, "x")?, input(job, "c")?);
    job.time("default", || nearest(&x, &centroids))
}

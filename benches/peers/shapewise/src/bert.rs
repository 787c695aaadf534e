//! The sentence encoder: `minilm` and `minilm_int8`.

#[path = "../../../../examples/models/bert.rs"]
mod model;

use crate::tensors::input;
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![minilm, minilm_int8];

fn minilm(job: &Job) -> Result<()> {
    embed::<f32>(job)
}

fn minilm_int8(job: &Job) -> Result<()> {
    embed::<q8>(job)
}

fn embed<W: Weight>(job: &Job) -> Result<()> {
    let model = model::MiniLm::<W>::from_safetensors(job.file("model.safetensors"))?;
    let ids: Tensor<i64, shape![?, ?]> = input(job, "ids")?;
    let mask: Tensor<i64, shape![?, ?]> = input(job, "mask")?;
    let mask = Tensor::<bool, shape![?, ?]>::from_fn(mask.shape(), |index| mask[index] != 0)?;
    job.time("default", || model.embed(&ids, &mask))
}

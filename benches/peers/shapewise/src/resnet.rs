//! The image classifier: `resnet18`.

#[path = "../../../../examples/models/resnet.rs"]
mod model;

use crate::tensors::input;
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![resnet18];

fn resnet18(job: &Job) -> Result<()> {
    let model = model::ResNet18::from_safetensors(job.file("model.safetensors"))?;
    let images: Tensor<f32, shape![?, 3, ?, ?]> = input(job, "x")?;
    job.time("default", || model.forward(&images))
}

//! The language model: `gpt2_decode`.

#[path = "../../../../examples/models/gpt2.rs"]
mod model;

use crate::tensors::input;
use model::{Gpt2, Past, greedy};
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![gpt2_decode];

fn gpt2_decode(job: &Job) -> Result<()> {
    let model = Gpt2::from_safetensors(job.file("model.safetensors"))?;
    let prompt: Tensor<i64, shape![1, ?]> = input(job, "ids")?;
    let count = job.size("new_tokens")?;
    job.time("default", || {
        let (mut past, mut ids, mut tokens) = (Past::<U1>::new(1)?, prompt.clone(), Vec::new());
        for _ in 0..count {
            ids = greedy(&model.forward(&ids, &mut past)?)?.set_shape()?;
            tokens.push(ids[[0, 0]]);
        }
        Tensor::<i64, shape![?]>::from_vec([count], tokens)
    })
}

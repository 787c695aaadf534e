//! The language model with narrow weights: `llama_prefill` and `llama_decode`.

#[path = "../../../../examples/models/llama.rs"]
#[allow(dead_code)]
mod llama;
#[path = "../../../../examples/models/llama_files.rs"]
#[allow(dead_code)]
mod llama_files;

use crate::tensors::input;
use anyhow::{Error, bail};
use llama_files::Pretrained;
use shapewise::half::bf16;
use shapewise::prelude::*;
use std::cell::RefCell;
use worker::{Job, Output, Outputs, Result, Workload};

pub const WORKLOADS: &[Workload] = &[("llama_prefill", llama), ("llama_decode", llama)];

fn llama(job: &Job) -> Result<()> {
    match job.size("bits")? {
        16 => time::<bf16, bf16>(job),
        8 => time::<q8, q8>(job),
        4 => time::<q4, q8>(job),
        bits => bail!("no weights have {bits} bits"),
    }
}

fn time<W: Weight, E: Weight>(job: &Job) -> Result<()> {
    let Pretrained { model, config, .. } =
        llama_files::load::<W, E>(&job.file("model.gguf")).map_err(Error::from_boxed)?;
    let ids: Tensor<i64, shape![?, ?]> = input(job, "ids")?;
    let texts: Vec<_> = ids.as_slice().chunks(ids.shape()[1]).collect();
    let past = RefCell::new(model.past(1)?);
    // The logits that follow `tokens`, which follow the first `kept` of those that were read before.
    let forward = |&(tokens, kept): &(&[i64], usize)| {
        let past = &mut *past.borrow_mut();
        past.truncate(kept)?;
        let tokens = Tensor::<i64, shape![1, ?]>::from_vec([1, tokens.len()], tokens.to_vec())?;
        model.forward(&config, &tokens, past)
    };
    let (calls, timed): (Vec<_>, _) = match job.size("context") {
        Err(_) => (texts.iter().map(|&text| (text, 0)).collect(), 1),
        Ok(context) => {
            forward(&(&texts[0][..context], 0))?;
            (texts[0][context..].chunks(1).zip(context..).collect(), job.size("tokens")?)
        }
    };
    let all_logits = Later(|| {
        let rows: Vec<_> = calls.iter().map(forward).collect::<Result<_, _>>()?;
        let logits: Vec<_> = rows.iter().flat_map(|row| row.as_slice()).copied().collect();
        Ok(Output::new(&[rows.len(), logits.len() / rows.len()], &logits))
    });
    let run = || calls[..timed].iter().try_for_each(|call| forward(call).map(drop));
    job.time_checking("default", all_logits, run)
}

/// A result that is computed after the timing, so that it does not count in the peak memory.
struct Later<F>(F);

impl<F: Fn() -> Result<Output>> Outputs<Self> for Later<F> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![self.0()?])
    }
}

//! candle's own quantised Llama, on the job's GGUF file.

use crate::input;
use candle_core::quantized::gguf_file::Content;
use candle_core::{Device, IndexOp, Tensor};
use candle_transformers::models::quantized_llama::ModelWeights;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![llama_prefill, llama_decode];

/// `None` for `bf16`, which candle expands to `f32`.
fn model(job: &Job) -> Result<Option<ModelWeights>> {
    if job.size("bits")? == 16 {
        return Ok(None);
    }
    let file = &mut std::fs::File::open(job.file("model.gguf"))?;
    Ok(Some(ModelWeights::from_gguf(Content::read(file)?, file, &Device::Cpu)?))
}

fn llama_prefill(job: &Job) -> Result<()> {
    let (Some(mut model), ids) = (model(job)?, input::<i64>(job, "ids")?) else { return Ok(()) };
    let mut read = |text: usize| model.forward(&ids.i(text..text + 1)?, 0);
    let logits: Vec<_> = (0..ids.dim(0)?).map(&mut read).collect::<Result<_, _>>()?;
    job.time_checking("default", Tensor::cat(&logits, 0)?, || read(0))
}

fn llama_decode(job: &Job) -> Result<()> {
    let (Some(mut model), ids) = (model(job)?, input::<i64>(job, "ids")?) else { return Ok(()) };
    let context = job.size("context")?;
    model.forward(&ids.i((.., ..context))?, 0)?;
    let decode = || -> candle_core::Result<Vec<Tensor>> {
        // The copy shares the weights and the cache.
        let mut model = model.clone();
        (context..ids.dim(1)?).map(|at| model.forward(&ids.i((.., at..at + 1))?, at)).collect()
    };
    job.time_checking("default", Tensor::cat(&decode()?, 0)?, decode)
}

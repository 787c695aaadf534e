//! tract on each ONNX graph that it can load, optimised and on all the threads given.

use anyhow::{Context, bail};
use std::path::Path;
use tract_linalg::multithread::{Executor, set_default_executor};
use tract_onnx::prelude::*;
use worker::{Array, Element, Job, Output, Outputs, Result};

struct Tract;

impl Outputs<Tract> for TValue {
    fn outputs(&self) -> Result<Vec<Output>> {
        fn copy<T: Datum + Element>(t: &Tensor) -> Result<Vec<Output>> {
            let data: Vec<T> = t.to_plain_array_view()?.iter().copied().collect();
            Ok(vec![Output::new(t.shape(), &data)])
        }
        match self.datum_type() {
            DatumType::F32 => copy::<f32>(self),
            _ => copy::<i64>(&*self.cast_to::<i64>()?),
        }
    }
}

fn input(job: &Job, name: &str, kind: DatumType) -> Result<TValue> {
    fn tensor<T: Datum + Element>(array: Array<T>) -> Result<TValue> {
        Ok(Tensor::from_shape(&array.shape, &array.data)?.into())
    }
    match kind {
        DatumType::F32 => tensor(job.input::<f32>(name)?),
        DatumType::I32 => tensor(job.input::<i32>(name)?),
        DatumType::I64 => tensor(job.input::<i64>(name)?),
        _ => bail!("`{name}` is {kind:?}"),
    }
}

fn load(path: &Path) -> Result<InferenceModel> {
    let onnx = tract_onnx::onnx().with_ignore_output_types(true).with_ignore_value_info(true);
    onnx.model_for_path(path)
}

/// A model that is called at one size is optimised for that size.
fn one_call(
    job: &Job,
    mut model: InferenceModel,
) -> Result<impl FnMut() -> Result<Vec<TValue>> + use<>> {
    let names = Vec::from_iter(model.inputs.iter().map(|outlet| &*model.node(outlet.node).name));
    let read = |(at, name): (usize, &String)| {
        input(job, name, model.input_fact(at)?.datum_type().context("an input has no type")?)
    };
    let calls = job.input_names(&names);
    let calls = calls.iter().map(|names| names.iter().enumerate().map(read).collect());
    let calls: Vec<TVec<TValue>> = calls.collect::<Result<_>>()?;
    if let [inputs] = &calls[..] {
        for (at, value) in inputs.iter().enumerate() {
            model.set_input_fact(at, InferenceFact::dt_shape_from_tensor(value))?;
        }
    }
    let mut state = model.into_optimized()?.into_runnable()?.spawn()?;
    Ok(move || {
        let mut outputs = Vec::new();
        for inputs in &calls {
            outputs.extend(state.run(inputs.clone())?);
        }
        Ok(outputs)
    })
}

fn decoder(job: &Job, model: TypedModel) -> Result<impl FnMut() -> Result<Array<i64>> + use<>> {
    let (prompt, new_tokens) = (job.input::<i64>("ids")?.data, job.size("new_tokens")?);
    let mut empty: TVec<TValue> = tvec![];
    for i in 2..model.inputs.len() {
        let sizes =
            model.input_fact(i)?.shape.iter().map(|size| size.to_i64().unwrap_or(0) as usize);
        empty.push(Tensor::zero::<f32>(&sizes.collect::<Vec<_>>())?.into());
    }
    let mut state = model.into_runnable()?.spawn()?;
    Ok(move || {
        let row = |data: &[i64]| Tensor::from_shape(&[1, data.len()], data).map(TValue::from);
        let (mut ids, mut past, mut seen) = (prompt.clone(), empty.clone(), 0);
        for _ in 0..new_tokens {
            let positions: Vec<_> = (seen as i64..ids.len() as i64).collect();
            past = state
                .run([row(&ids[seen..])?, row(&positions)?].into_iter().chain(past).collect())?;
            seen = ids.len();
            ids.push(past.remove(0).cast_to_scalar()?);
        }
        Ok(Array { shape: vec![new_tokens], data: ids.split_off(prompt.len()) })
    })
}

fn main() -> Result<()> {
    let threads = std::env::var("RAYON_NUM_THREADS")?.parse()?;
    if threads > 1 {
        set_default_executor(Executor::multithread(threads));
    }
    worker::serve_with(|job| match job.function() {
        "gpt2_decode" => job.time_onnx(|path| decoder(job, load(path)?.into_optimized()?)),
        _ => job.time_onnx(|path| one_call(job, load(path)?)),
    })
}

//! rten on each ONNX graph that it can load, with its weights packed beforehand.

use anyhow::{Context, bail};
use rten::{DataType, Dimension, Model, ModelOptions, NodeId, Value, ValueType};
use rten_tensor::prelude::*;
use worker::{Array, Job, Output, Outputs, Result};

struct Rten;

impl Outputs<Rten> for Value {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![match self {
            Value::FloatTensor(t) => Output::new(t.shape(), &t.to_vec()),
            Value::Int32Tensor(t) => Output::new(t.shape(), &t.to_vec()),
            _ => bail!("an output is {}", self.dtype()),
        }])
    }
}

/// rten holds every integer as an `i32`.
fn integers(job: &Job, name: &str) -> Result<Array<i32>> {
    let Ok(Array { shape, data }) = job.input::<i64>(name) else { return job.input(name) };
    Ok(Array { shape, data: data.into_iter().map(i32::try_from).collect::<Result<_, _>>()? })
}

fn input(job: &Job, model: &Model, id: NodeId, name: &str) -> Result<Value> {
    let info = model.node_info(id).context("no such input")?;
    if info.dtype() == Some(ValueType::Tensor(DataType::Float)) {
        let array = job.input::<f32>(name)?;
        return Ok(Value::from_shape(array.shape, array.data)?);
    }
    let array = integers(job, name)?;
    Ok(Value::from_shape(array.shape, array.data)?)
}

fn one_call(job: &Job, model: Model) -> Result<impl FnMut() -> Result<Vec<Value>> + use<>> {
    let ids = model.input_ids().to_vec();
    let names: Option<Vec<_>> = ids.iter().map(|&id| model.node_info(id)?.name()).collect();
    let read = |(&id, name): (&NodeId, &String)| input(job, &model, id, name);
    let calls = job.input_names(&names.context("an input has no name")?);
    let calls = calls.iter().map(|names| ids.iter().zip(names).map(read).collect());
    let calls: Vec<Vec<Value>> = calls.collect::<Result<_>>()?;
    Ok(move || {
        let mut outputs = Vec::new();
        for inputs in &calls {
            let views = ids.iter().copied().zip(inputs.iter().map(Into::into)).collect();
            outputs.extend(model.run(views, model.output_ids(), None)?);
        }
        Ok(outputs)
    })
}

fn empty_past(model: &Model, input: usize) -> Result<Value> {
    let size = |size| if let Dimension::Fixed(n) = size { n } else { 0 };
    let shape = model.input_shape(input).context("a past has no shape")?;
    Ok(Value::from_shape(shape.into_iter().map(size).collect::<Vec<_>>(), Vec::<f32>::new())?)
}

fn decoder(job: &Job, model: Model) -> Result<impl FnMut() -> Result<Array<i32>> + use<>> {
    let (prompt, new_tokens) = (integers(job, "ids")?.data, job.size("new_tokens")?);
    let empty = (2..model.input_ids().len()).map(|i| empty_past(&model, i));
    let empty: Vec<_> = empty.collect::<Result<_>>()?;
    Ok(move || {
        let row = |data: Vec<i32>| Value::from_shape([1, data.len()], data);
        let (mut ids, mut past, mut seen) = (prompt.clone(), empty.clone(), 0);
        for _ in 0..new_tokens {
            let positions = (seen as i32..ids.len() as i32).collect();
            let values = [row(ids[seen..].to_vec())?, row(positions)?].into_iter().chain(past);
            let inputs = model.input_ids().iter().copied().zip(values.map(Into::into)).collect();
            past = model.run(inputs, model.output_ids(), None)?;
            seen = ids.len();
            ids.extend(past.remove(0).into_shape_vec::<i32, 2>()?.1);
        }
        Ok(Array { shape: vec![new_tokens], data: ids.split_off(prompt.len()) })
    })
}

fn main() -> Result<()> {
    let mut options = ModelOptions::with_all_ops();
    options.prepack_weights(true);
    worker::serve_with(|job| match job.function() {
        "gpt2_decode" => job.time_onnx(|path| decoder(job, options.load_file(path)?)),
        _ => job.time_onnx(|path| one_call(job, options.load_file(path)?)),
    })
}

//! The arguments of one case, and its timing, which is that of `operations/engines.py`.

use crate::results::Results;
use anyhow::Context;
use serde_json::{Value, from_value, json};
use shapewise::ndarray::{ArrayView, Dimension, IxDyn, ShapeBuilder};
use shapewise::prelude::*;
use shapewise::{Element, Error};
use std::any::Any;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::time::Instant;
use worker::Result;

/// The latest request, and the vectors that its arguments are views of, by file.
#[derive(Default)]
pub struct Request {
    fields: Value,
    pools: HashMap<String, OnceCell<Box<dyn Any>>>,
}

impl Request {
    /// Moves on to the next request, and gives the name of its case.
    pub fn read(&mut self, line: &str) -> Result<String> {
        self.fields = serde_json::from_str(line)?;
        let mut earlier = std::mem::take(&mut self.pools);
        for argument in self.fields["arguments"].as_array().context("no arguments")? {
            let file: String = from_value(argument["file"].clone())?;
            self.pools.insert(file.clone(), earlier.remove(&file).unwrap_or_default());
        }
        Ok(from_value(self.fields["case"].clone())?)
    }

    pub fn argument<T: Element, D: Dimension>(&self, at: usize) -> Result<ArrayView<'_, T, D>> {
        let argument = &self.fields["arguments"][at];
        let file: String = from_value(argument["file"].clone())?;
        let pool = match self.pools[&file].get() {
            Some(pool) => pool,
            None => {
                let pool = Tensor::<T, shape![?]>::read_npy(&file)?;
                self.pools[&file].get_or_init(|| Box::new(pool))
            }
        };
        let pool: &Tensor<T, shape![?]> = pool.downcast_ref().context("another type")?;
        let shape: Vec<usize> = from_value(argument["shape"].clone())?;
        let strides: Vec<isize> = from_value(argument["strides"].clone())?;
        let strides: Vec<_> = strides.into_iter().map(isize::cast_unsigned).collect();
        let view = ArrayView::from_shape(IxDyn(&shape).strides(IxDyn(&strides)), pool.as_slice())?;
        Ok(view.into_dimensionality()?)
    }

    pub fn time<R: Results>(&self, mut call: impl FnMut() -> Result<R, Error>) -> Result<Value> {
        let (mut samples, start) = (Vec::new(), Instant::now());
        let results = call()?;
        let first = start.elapsed().as_secs_f64();
        results.sample(from_value(self.fields["sample"].clone())?, &mut samples);
        drop(results);
        let seconds = self.best_time(first, &mut || drop(black_box(black_box(&mut call)())))?;
        Ok(json!({ "seconds": seconds, "results": samples }))
    }

    fn best_time(&self, first: f64, call: &mut dyn FnMut()) -> Result<f64> {
        let [round, enough]: [f64; 2] = from_value(self.fields["timing"].clone())?;
        let (mut best, mut spent) = (first, 0.0);
        for _ in 0..from_value(self.fields["rounds"].clone())? {
            if spent >= enough {
                break;
            }
            let (calls, start) = ((round / best).ceil(), Instant::now());
            (0..calls as u64).for_each(|_| call());
            let taken = start.elapsed().as_secs_f64();
            (best, spent) = (best.min(taken / calls), spent + taken);
        }
        Ok(best)
    }
}

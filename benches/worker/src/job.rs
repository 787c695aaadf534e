//! One workload at one size, as a peer sees it.

use crate::array::{Array, Element, Outputs, save};
use crate::timing::{Timing, peak_memory};
use anyhow::{Context, Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

#[derive(Deserialize)]
pub(crate) struct Request {
    function: String,
    sizes: HashMap<String, usize>,
    folder: PathBuf,
    onnx: Option<PathBuf>,
    scratch: PathBuf,
    /// The one formulation to run, if not all.
    variant: Option<String>,
    /// Absent when the harness only checks.
    timing: Option<Timing>,
    checked_steps: usize,
    /// The speed of each core to simulate. It is empty for a real run.
    cores: Vec<f64>,
}

/// Gives a workload its inputs, and records its formulations.
pub struct Job {
    request: Request,
    cases: RefCell<Vec<Value>>,
    /// When the formulation that is next to be timed began to load.
    start: Cell<Instant>,
}

impl Job {
    pub(crate) fn new(request: Request) -> Self {
        Self { request, cases: RefCell::default(), start: Instant::now().into() }
    }

    pub(crate) fn into_cases(self) -> Vec<Value> {
        self.cases.into_inner()
    }

    pub(crate) fn cores(&self) -> &[f64] {
        &self.request.cores
    }

    /// The workload's name, which is `minilm` for both of that model's.
    pub fn function(&self) -> &str {
        &self.request.function
    }

    /// A size, by its key in `--sizes`.
    pub fn size(&self, key: &str) -> Result<usize> {
        self.request.sizes.get(key).copied().with_context(|| format!("there is no size `{key}`"))
    }

    /// How many calls of an imported model are timed together. Input `p` of call `c` is named `c.p`.
    pub fn calls(&self) -> usize {
        self.size("calls").unwrap_or(1)
    }

    /// For each call, the names under which [`Self::input`] finds a graph's inputs.
    pub fn input_names(&self, graph_inputs: &[&str]) -> Vec<Vec<String>> {
        let name = |call, at| match self.function() {
            "imported" => format!("{call}.{at}"),
            _ => String::from(graph_inputs[at]),
        };
        let names = |call| (0..graph_inputs.len()).map(|at| name(call, at)).collect();
        (0..self.calls()).map(names).collect()
    }

    /// `inputs.safetensors`, `data.tfrecord`, or a model's `model.safetensors` or `config.json`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.request.folder.join(name)
    }

    /// An input or a weight, by its name in the reference.
    pub fn input<T: Element>(&self, name: &str) -> Result<Array<T>> {
        Array::read(&self.file("inputs.safetensors"), name)
    }

    /// Times one formulation, and hands back the result of a further call to be checked.
    pub fn time<P, R: Outputs<P>, E: Into<Error>>(
        &self,
        variant: &str,
        mut run: impl FnMut() -> Result<R, E>,
    ) -> Result<()> {
        let Some(case) = self.measure(variant, &mut run)? else { return Ok(()) };
        self.record(case, run().map_err(Into::into)?)
    }

    /// Times a call that keeps no result. `outputs` is checked in its place.
    pub fn time_checking<P, R, E: Into<Error>>(
        &self,
        variant: &str,
        outputs: impl Outputs<P>,
        run: impl FnMut() -> Result<R, E>,
    ) -> Result<()> {
        self.measure(variant, run)?.map_or(Ok(()), |case| self.record(case, outputs))
    }

    /// Times a training step, which is checked by its first few losses.
    pub fn train<P, R: Outputs<P>, E: Into<Error>>(
        &self,
        variant: &str,
        mut step: impl FnMut() -> Result<R, E>,
    ) -> Result<()> {
        let losses: Result<Vec<R>, E> = (0..self.request.checked_steps).map(|_| step()).collect();
        self.time_checking(variant, losses.map_err(Into::into)?, step)
    }

    /// Times each ONNX formulation that `load` makes into a call. No engine has every operator, so
    /// a graph that does not load or run is left out, with the reason on standard error.
    pub fn time_onnx<P, R: Outputs<P>, F: FnMut() -> Result<R>>(
        &self,
        load: impl Fn(&Path) -> Result<F>,
    ) -> Result<()> {
        for entry in self.request.onnx.as_ref().context("no ONNX files")?.read_dir()? {
            let path = entry?.path();
            let variant = path.file_stem().unwrap_or_default().to_string_lossy();
            if self.wants(&variant) {
                if let Err(error) = load(&path).and_then(|run| self.time(&variant, run)) {
                    eprintln!("{} {variant}: {error:#}", self.function());
                }
            }
        }
        Ok(())
    }

    fn wants(&self, variant: &str) -> bool {
        self.request.variant.as_deref().is_none_or(|wanted| wanted == variant)
    }

    fn measure<R, E: Into<Error>>(
        &self,
        variant: &str,
        mut run: impl FnMut() -> Result<R, E>,
    ) -> Result<Option<Value>> {
        if !self.wants(variant) {
            return Ok(None);
        }
        run().map_err(Into::into)?;
        let first_result = self.start.get().elapsed().as_secs_f64();
        let samples = self.request.timing.as_ref().map_or(Ok(vec![]), |timing| timing.measure(run));
        let samples = samples.map_err(Into::into)?;
        Ok(Some(json!({
            "variant": variant,
            "samples": samples,
            "first_result": first_result,
            "peak_memory": peak_memory(),
        })))
    }

    fn record<P>(&self, mut case: Value, result: impl Outputs<P>) -> Result<()> {
        let mut cases = self.cases.borrow_mut();
        let path = self.request.scratch.join(format!("{}.safetensors", cases.len()));
        save(&result.outputs()?, &path)?;
        case["outputs"] = json!(path);
        cases.push(case);
        self.start.set(Instant::now());
        Ok(())
    }
}

//! burn on Flex, its pure-Rust CPU backend, with vectors and threads on.
//!
//! Its results may be lazy views, as NumPy's may, but its arithmetic is done before a call returns.

mod models;
mod operations;

use burn::tensor::{Device, Int, Tensor, TensorData};
use worker::{Array, Job, Output, Outputs, Result};

struct Burn;

impl<const D: usize> Outputs<Burn> for Tensor<D> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&self.dims(), &self.to_data().try_into_vec::<f32>()?)])
    }
}

impl<const D: usize> Outputs<Burn> for Tensor<D, Int> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&self.dims(), &self.to_data().try_into_vec_as::<i64>()?)])
    }
}

fn tensor<const D: usize>(array: Array<f32>, device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(array.data, array.shape), device)
}

fn floats<const D: usize>(job: &Job, name: &str) -> Result<Tensor<D>> {
    Ok(tensor(job.input(name)?, &Device::flex()))
}

fn integers<const D: usize>(job: &Job, name: &str, device: &Device) -> Result<Tensor<D, Int>> {
    let array = job.input::<i64>(name)?;
    Ok(Tensor::from_data(TensorData::new(array.data, array.shape), device))
}

/// Weights `[in, out]` and a bias.
#[derive(Clone)]
struct Dense(Tensor<2>, Tensor<1>);

impl Dense {
    fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        burn::tensor::module::linear(x, self.0.clone(), Some(self.1.clone()))
    }
}

fn main() -> Result<()> {
    worker::serve(&[operations::WORKLOADS, models::WORKLOADS])
}

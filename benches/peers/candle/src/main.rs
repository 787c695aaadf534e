//! candle on its own CPU kernels, with its fused operators where it has them.

mod llama;
mod models;
mod operations;

use candle_core::{DType, Device, Tensor, WithDType};
use worker::{Element, Job, Output, Outputs, Result};

struct Candle;

impl Outputs<Candle> for Tensor {
    fn outputs(&self) -> Result<Vec<Output>> {
        let flat = self.flatten_all()?;
        Ok(vec![match self.dtype() {
            DType::F32 => Output::new(self.dims(), &flat.to_vec1::<f32>()?),
            _ => Output::new(self.dims(), &flat.to_dtype(DType::I64)?.to_vec1::<i64>()?),
        }])
    }
}

fn input<T: Element + WithDType>(job: &Job, name: &str) -> Result<Tensor> {
    let array = job.input::<T>(name)?;
    Ok(Tensor::from_vec(array.data, array.shape, &Device::Cpu)?)
}

fn floats<const N: usize>(job: &Job, names: [&str; N]) -> Result<[Tensor; N]> {
    let tensors: Vec<_> =
        names.iter().map(|name| input::<f32>(job, name)).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|i| tensors[i].clone()))
}

fn main() -> Result<()> {
    worker::serve(&[operations::WORKLOADS, models::WORKLOADS, llama::WORKLOADS])
}

//! Tensors to and from the harness.

use shapewise::ndarray::ArrayD;
use shapewise::{Element, Shape, Tensor, shape};
use worker::{Job, Output, Outputs, Result};

/// An input as a tensor, as in `let x: Tensor<f32, shape![?, ?]> = input(job, "x")?`.
#[allow(dead_code)]
pub fn input<T: Element + worker::Element, S: Shape>(
    job: &Job,
    name: &str,
) -> Result<Tensor<T, S>> {
    let array = job.input(name)?;
    Ok(ArrayD::from_shape_vec(array.shape, array.data)?.try_into()?)
}

#[allow(dead_code)]
pub struct Shapewise;

impl<T: Element + worker::Element, S: Shape> Outputs<Shapewise> for Tensor<T, S> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(self.shape().as_ref(), self.as_slice())])
    }
}

/// A tensor whose one size is known only at run time.
pub type Vector = Tensor<f32, shape![?]>;
/// Likewise with two sizes.
pub type Matrix = Tensor<f32, shape![?, ?]>;
/// Likewise with four.
pub type Stack = Tensor<f32, shape![?, ?, ?, ?]>;

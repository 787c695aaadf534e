//! ndarray as its users write it: `dot`, `Zip`, loops over rows, and temporaries updated in place.

mod dense;
mod rows;

use ndarray::{Array, ArrayD, Dimension};
use worker::{Element, Job, Output, Outputs, Result};

struct Ndarray;

impl<T: Element, D: Dimension> Outputs<Ndarray> for Array<T, D> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(self.shape(), &self.iter().copied().collect::<Vec<_>>())])
    }
}

fn input<T: Element, D: Dimension>(job: &Job, name: &str) -> Result<Array<T, D>> {
    let array = job.input(name)?;
    Ok(ArrayD::from_shape_vec(array.shape, array.data)?.into_dimensionality()?)
}

fn main() -> Result<()> {
    worker::serve(&[dense::WORKLOADS, rows::WORKLOADS])
}

//! Operations at the edges of their definitions. Expected values are those of TensorFlow, NumPy or
//! PyTorch, whichever an operation follows.

mod accuracy;
mod attention;
mod einsum;
mod integers;
mod layouts;
mod moments;
mod numerical;
mod random;
mod require;
mod resize;
mod storage;
mod values;

use shapewise::{Element, Shape, Tensor};

type Outcome = Result<(), shapewise::Error>;

/// The elements as text, in which NaN equals itself and the two zeros differ.
fn text<T: Element, S: Shape>(tensor: &Tensor<T, S>) -> String {
    format!("{:?}", tensor.as_slice())
}

/// The message of a call that must fail.
fn failure<T>(result: Result<T, shapewise::Error>) -> String {
    result.err().expect("an error").to_string()
}

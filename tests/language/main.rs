//! The language as its manual describes it, through the public interface.
//!
//! What must not compile is tested in `compiler/tests/refusals`.
#![forbid(unsafe_code)]

mod control;
mod elements;
mod expressions;
mod failures;
mod floats;
mod functions;
mod generics;
mod lists;
mod programs;
mod recipes;
mod sizes;
mod soundness;
mod trees;

use shapewise::ndarray::{Array1, Array2};
use shapewise::{Element, Error, ErrorKind, Shape, Tensor};
use std::fmt::Debug;

type Outcome = Result<(), Error>;

/// `0, 1, 2, ..`, with a length that the compiler does not know.
fn counting(len: usize) -> Array1<f32> {
    (0..len).map(|i| i as f32).collect()
}

fn grid(rows: usize, columns: usize) -> Array2<f32> {
    counting(rows * columns).into_shape_with_order((rows, columns)).unwrap()
}

/// Asserts a result's static shape and its elements.
#[track_caller]
fn is<T: Element + PartialEq + Debug, S: Shape>(tensor: Tensor<T, S>, shape: &str, elements: &[T]) {
    assert_eq!((&*tensor.get_shape().to_string(), &*tensor.to_vec()), (shape, elements));
}

#[track_caller]
fn fails<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
}

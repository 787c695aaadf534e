//! Misspelt and missing names, and Rust that a graph does not have.
#![allow(unused_variables)]
use shapewise::prelude::*;

const OUTSIDE: usize = 3;

graph! {
    fn misspelt_operation(x: f32[2]) -> _ { sofmax(x) }

    fn misspelt_variable(weights: f32[2]) -> _ { weigths * 2.0 }

    fn misspelt_option(x: f32[2]) -> _ { sort(x, decending = true) }

    fn undeclared_size(x: f32[N]) -> _ { x }

    fn const_outside_the_block() -> _ { zeros([OUTSIDE]) }

    fn rust_function(x: f32[2]) -> _ { helper(x) }

    fn missing_argument(x: f32[2, 2]) -> _ { argmax(x) }

    fn no_such_axis(x: f32[2, 2]) -> _ { sum(x, 2) }

    fn computed_axis(x: f32[2, 2], axis: i64) -> _ { sum(x, axis) }

    fn not_mutable(x: f32[2]) -> _ {
        x[0] = 1.0;
        x
    }

    fn question_mark(x: f32[2]) -> _ { exp(x)? }

    fn printing(x: f32[2]) { println!("{x:.2f}"); }

    fn calls_itself(x: f32[2]) -> f32[2] { calls_itself(x) }

    fn unfinished(x: f32[2]) -> f32[2] { x. }

    fn const_generic<const N: usize>(x: f32[N]) -> _ { x }

    fn rust_type(x: Tensor<f32, shape![2]>) -> _ { x }
}

fn main() {
    // While a body is being typed, its signature still serves the editor.
    let _: Tensor<f32, shape![2]> = unfinished(&[1.0, 2.0]).unwrap();
    let _ = undeclared_size(&[1.0]);
}

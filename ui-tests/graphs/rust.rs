//! Habits from plain Rust and from ndarray.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    const UNTYPED = 4;

    fn uses_the_const(x: f32[UNTYPED]) -> _ { x }

    fn result(x: f32[3]) -> Result<f32[3], Error> { Ok(x) }

    fn slice(x: &[f32]) -> _ { x }

    fn two_brackets(x: f32[3][4]) -> _ { x }

    fn impl_trait(rng: &mut impl Rng) -> _ { random_normal(rng, [2]) }

    fn parameter_as_a_size(n: usize) -> f32[n] { zeros([n]) }

    fn colon_for_a_name(x: f32[2, 3]) -> _ { sum(x, axis: 0) }

    fn ndarray_axis(x: f32[2, 3]) -> _ { sum(x, Axis(0)) }

    fn function_of_a_type(x: f32[3]) -> _ { f32::sqrt(x) }

    fn constructor() -> _ { Tensor::zeros([3]) }

    fn full_path(x: f32[3]) -> _ { x * crate::config::SCALE }

    fn bare_constant(x: f32[3]) -> _ { x * PI }

    fn no_else(x: f32[3], keep: bool) -> f32[3] { if keep { x } }
}

fn main() {}

//! Mixed and unsuitable element types.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    fn two_floats(a: f32[3], b: f64[3]) -> _ { a + b }

    fn integers_by_a_float(pixels: u8[?]) -> _ { pixels / 255.0 }

    fn float_by_a_size<N>(x: f32[N]) -> _ { sum(x) / N }

    fn literal_out_of_range(x: u8[3]) -> _ { x + 300 }

    fn root_of_integers(x: i32[3]) -> _ { sqrt(x) }

    fn counting_trues(x: f32[3]) -> _ { sum(x > 0.0) }

    fn float_ids(x: f32[3], ids: f32[2]) -> _ { gather(x, ids) }

    fn half_arithmetic(x: f16[3]) -> _ { x * x }

    fn many_conditions(x: f32[3]) -> _ { if x > 0.0 { x } else { -x } }

    fn and_of_masks(x: f32[3]) -> _ { x > 0.0 && x < 1.0 }

    fn numpy_type(x: float32[3]) -> _ { x }
}

fn main() {}

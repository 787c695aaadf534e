//! Sizes that disagree inside a graph.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    fn two_numbers<B>(x: f32[B, 784], w: f32[783, 10]) -> _ { matmul(x, w) }

    fn transposed<B, I, O>(x: f32[B, I], w: f32[O, I]) -> _ { matmul(x, w) }

    fn name_against_number<N>(a: f32[N], b: f32[4]) -> _ { a + b }

    fn off_by_one<N>(x: f32[N]) -> _ { x[1..] - x }

    fn through_an_earlier_check(q: f32[?], a: f32[3], b: f32[4]) -> _ { (q + a, q + b) }

    fn forgot_keepdims<N, D>(x: f32[N, D]) -> _ { x - mean(x, 1) }

    fn column_against_vector<N>(predicted: f32[N, 1], target: f32[N]) -> _ { predicted - target }

    fn wrong_total(x: f32[2, 3]) -> _ { reshape(x, [4, 2]) }

    fn uneven_split(x: f32[7]) -> _ { split(x, 2) }

    fn uneven_parts(a: f32[2, 3], b: f32[2, 4]) -> _ { concat([a, b]) }

    fn past_the_end(x: f32[3]) -> _ { x[3] }

    fn channels_last(x: f32[1, 32, 32, 3], w: f32[8, 3, 5, 5]) -> _ { conv2d(x, w) }

    fn takes_784(x: f32[?, 784]) -> f32[] { sum(x) }

    fn wrong_argument(image: f32[1, 28]) -> _ { takes_784(image) }

    fn wrong_rank(image: f32[28, 28, 1]) -> _ { takes_784(image) }
}

fn main() {}

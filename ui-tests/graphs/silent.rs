//! Mistakes that would give a wrong number if they compiled, or if their advice were careless.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    fn torch_max_of_two_rows(x: f32[2, 5]) -> _ {
        let (values, ids) = max(x, axis = 1);
        values
    }

    fn torch_sort(x: f32[2, 5], mut values: f32[5], mut ids: f32[5]) { (values, ids) = x.sort(); }

    fn cube_root(x: f32[3]) -> _ { pow(x, 1 / 3) }

    fn negative_half(x: f32[3]) -> _ { -1 / 2 * x }

    fn caret(x: f32[3]) -> _ { x ^ 2 }

    fn accuracy(guesses: i64[?], labels: i64[?]) -> _ { mean(guesses == labels) }

    fn one_hot_labels(logits: f32[4, 10], labels: i64[4, 10]) -> _ { cross_entropy(logits, labels) }

    // These mean what they say.
    fn sizes(x: f32[2, 3]) -> _ {
        let (rows, columns) = shape(x);
        (rows + 7 / 2, x * (4 / 2), x * (7 / 2) as f32)
    }
}

fn main() {}

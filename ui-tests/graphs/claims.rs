//! Types that promise more than can be proved.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    fn distinct(x: i32[4]) -> i32[4] { unique(x).0 }

    fn annotated(x: f32[?]) -> _ {
        let y: f32[3] = x;
        y
    }

    fn swapped<R, C>(x: f32[R, C]) -> f32[C, R] { x }

    fn wrong_element(x: f32[3]) -> i32[] { argmax(x, 0) }

    fn stray_semicolon(x: f32[3]) -> f32[3] { x * 2.0; }

    fn no_result_type(x: f32[3]) { x * 2.0 }

    fn static_size_of_unknown(foo: f32[?]) -> _ { reshape(foo, [get_shape(foo)[0], 1]) }

    fn grows(x: f32[1, 8]) -> _ {
        let mut cache = x;
        for _ in 0..3 {
            cache = concat([cache, x]);
        }
        cache
    }

    fn size_from_nowhere<N>() -> f32[N] { zeros([N]) }
}

fn main() {
    // A function with a mistake keeps its signature, so its callers add no errors.
    let _: Tensor<i32, shape![4]> = distinct(&[1, 2, 3, 4]).unwrap();
    annotated(&[1.0]).unwrap().shape();
}

//! A wrong annotation on a result, of which only rustc can speak. `docs/errors.md` explains it.
use shapewise::prelude::*;

graph! {
    fn distinct(x: i32[4]) -> i32[?] { unique(x).0 }
}

fn main() {
    let _: Tensor<i32, (U4,)> = distinct(&[1, 2, 3, 4]).unwrap();
}

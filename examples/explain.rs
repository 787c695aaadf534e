//! Shows what the compiler makes of a function.
//!
//! `cargo run --example explain` prints it, and `cargo run --example explain -- dot | dot -Tsvg`
//! draws it with Graphviz.

use shapewise::prelude::*;

graph! {
    /// The classes of the rows of `x` about which a small network is sure.
    fn sure<B>(x: f32[B, 784], w1: f32[784, 256], w2: f32[256, 10]) -> i64[?] {
        let hidden = relu(matmul(x / 255.0, w1));
        let chances = softmax(matmul(hidden, w2));
        boolean_mask(argmax(chances, 1), max(chances, axis = 1) > 0.9)
    }
}

fn main() {
    if std::env::args().any(|argument| argument == "dot") {
        print!("{}", explain!(sure, dot));
    } else {
        explain!(sure);
    }
}

//! What a graph warns of, made into errors here so that the messages are kept.
#![deny(warnings)]
use shapewise::prelude::*;

graph! {
    fn embed(rng: &mut Rng, ids: i32[128, 2]) -> _ {
        let table = random_uniform(rng, [50000, 64]);
        let unused = table * 2.0;
        show_shape(embedding_lookup(table, ids))
    }
}

fn main() {}

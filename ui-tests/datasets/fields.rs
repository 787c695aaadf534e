use shapewise::prelude::*;

#[derive(Example)]
struct Types {
    letter: char,
    nested: Vec<Vec<f32>>,
    #[example(default = "none")]
    label: i64,
}

#[derive(Example)]
struct Image {
    pixels: Tensor<f32, shape![?, ?]>,
}

fn main() {}

shapewise::graph! {
    use shapewise::nn::Lineer;

    fn apply(layer: &Lineer<2, 2>, x: f32[2]) -> f32[2] { layer.forward(x) }
}

fn main() {
    let _ = apply;
}

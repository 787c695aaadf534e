// A mistake in a call to another crate is reported at the call.

shapewise::graph! {
    use graph_library::{LeakyGate, layers::positives};
    use shapewise::nn::Linear as Dense;

    fn wrong_width<B>(layer: &Dense<784, 10>, x: f32[B, 783]) -> f32[B, 10] {
        layer.forward(x)
    }

    fn transposed<B, I>(gate: &mut LeakyGate<I>, x: f32[I, B]) -> f32[B, 2] {
        gate.forward(x)
    }

    fn promises_too_much(x: f32[4]) -> f32[4] {
        positives(x)
    }

    fn misspelt(layer: &Dense<2, 2>, x: f32[2]) -> _ {
        layer.foward(x)
    }
}

fn main() {}

// A mistake in a call to another crate is reported at the call.

shapewise::graph! {
    use graph_library::{LeakyGate, layers::positives};
    use shapewise::nn::{Conv2d, Linear as Dense, MultiheadAttention};

    fn wrong_width<B>(layer: &Dense<784, 10>, x: f32[B, 783]) -> f32[B, 10] {
        layer.forward(x)
    }

    fn transposed<B, I>(gate: &mut LeakyGate<I>, x: f32[I, B]) -> f32[B, 2] {
        gate.forward(x)
    }

    fn promises_too_much(x: f32[4]) -> f32[4] {
        positives(x)
    }

    fn image_too_small(conv: &Conv2d<3, 8, 5, 1, 0>, x: f32[1, 3, 2, 2]) -> _ {
        conv.forward(x)
    }

    fn uneven_heads<T>(layer: &MultiheadAttention<10, 3>, x: f32[1, T, 10]) -> _ {
        layer.causal(x)
    }

    fn misspelt(layer: &Dense<2, 2>, x: f32[2]) -> _ {
        layer.foward(x)
    }
}

fn main() {}

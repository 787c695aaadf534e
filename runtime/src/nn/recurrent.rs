//! Recurrent layers.

crate::graph! {
    use super::linear::scaled;

    /// A long short-term memory from `I` features to `H`, as `torch.nn.LSTM(I, H, batch_first=True)`.
    ///
    /// Its weights are stored as `W`. Their rows are those of the input, forget, cell and output
    /// gates, in that order.
    pub struct Lstm<I, H, W: Weight = f32> {
        /// Maps the input to the gates.
        pub weight_ih_l0: W[4 * H, I],
        /// Maps the previous output to the gates.
        pub weight_hh_l0: W[4 * H, H],
        /// Added to the gates.
        pub bias_ih_l0: f32[4 * H],
        /// Added to them too.
        pub bias_hh_l0: f32[4 * H],
    }

    impl<I, H, W: Weight> Lstm<I, H, W> {
        /// Draws the weights and the biases uniformly within `1 / sqrt(H)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            Self {
                weight_ih_l0: scaled(random_uniform(rng, [4 * H, I], -1.0), H) as W,
                weight_hh_l0: scaled(random_uniform(rng, [4 * H, H], -1.0), H) as W,
                bias_ih_l0: scaled(random_uniform(rng, [4 * H], -1.0), H),
                bias_hh_l0: scaled(random_uniform(rng, [4 * H], -1.0), H),
            }
        }

        /// The output at each of `T` steps, from a state of zeros.
        #[inline]
        #[track_caller]
        pub fn forward<B, T>(&self, x: f32[B, T, I]) -> f32[B, T, H] {
            self.forward_from(x, zeros([B, H]), zeros([B, H])).0
        }

        /// Goes on from a `hidden` and a `cell` state. It gives the outputs, and both last states.
        #[inline]
        #[track_caller]
        pub fn forward_from<B, T>(
            &self,
            x: f32[B, T, I],
            mut hidden: f32[B, H],
            mut cell: f32[B, H],
        ) -> (f32[B, T, H], f32[B, H], f32[B, H]) {
            let (inputs, bias) = (linear(x, self.weight_ih_l0), self.bias_ih_l0 + self.bias_hh_l0);
            let outputs = stack(
                [for t in 0..T {
                    let gates = inputs[.., t] + linear(hidden, self.weight_hh_l0, bias);
                    let (input, forget, candidate, output) = split(gates, 4, 1);
                    cell = sigmoid(forget) * cell + sigmoid(input) * tanh(candidate);
                    hidden = sigmoid(output) * tanh(cell);
                    hidden
                }],
                1,
            );
            (outputs, hidden, cell)
        }
    }
}

//! Convolution.

crate::graph! {
    use super::linear::scaled;

    /// A convolution from `I` channels to `O`, as `torch.nn.Conv2d(I, O, K, stride=S, padding=P)`.
    pub struct Conv2d<I, O, K, S, P> {
        /// One filter for each output channel.
        pub weight: f32[O, I, K, K],
        /// `None` if the checkpoint has none, as before a batch norm.
        pub bias: Option<f32[O]>,
    }

    impl<I, O, K, S, P> Conv2d<I, O, K, S, P> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(I * K * K)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = scaled(random_uniform(rng, [O, I, K, K], -1.0), I * K * K);
            Self { weight, bias: Some(scaled(random_uniform(rng, [O], -1.0), I * K * K)) }
        }

        /// Draws the weight likewise, and leaves the bias out.
        #[inline]
        #[track_caller]
        pub fn init_without_bias(rng: &mut Rng) -> Self {
            Self { weight: scaled(random_uniform(rng, [O, I, K, K], -1.0), I * K * K), bias: None }
        }

        /// Convolves a batch of images.
        #[inline]
        #[track_caller]
        pub fn forward<B, H, W>(
            &self,
            x: f32[B, I, H, W],
        ) -> f32[B, O, (H + 2 * P - K) / S + 1, (W + 2 * P - K) / S + 1] {
            // The branch ends before the convolution, so that what follows still fuses with it.
            let bias = if let Some(bias) = self.bias { bias } else { zeros([O]) };
            conv2d(x, self.weight, bias, stride = S, padding = P)
        }
    }
}

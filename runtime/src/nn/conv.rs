//! Convolution.

crate::graph! {
    use super::linear::{or_zeros, scaled};

    /// A convolution from `I` channels to `O`, as `torch.nn.Conv1d(I, O, K, stride=S, padding=P)`.
    /// Its weight is stored as `T`.
    pub struct Conv1d<I, O, K, S, P, T: AnyFloat = f32> {
        /// One filter for each output channel.
        pub weight: T[O, I, K],
        /// `None` if the checkpoint has none, as before a batch norm.
        pub bias: Option<f32[O]>,
    }

    impl<I, O, K, S, P, T: AnyFloat> Conv1d<I, O, K, S, P, T> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(I * K)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = Self::init_without_bias(rng).weight;
            Self { weight, bias: Some(scaled(random_uniform(rng, [O], -1.0), I * K)) }
        }

        /// Draws the weight likewise, and leaves the bias out.
        #[inline]
        #[track_caller]
        pub fn init_without_bias(rng: &mut Rng) -> Self {
            let noise = random_uniform(rng, [O, I, K], -1.0);
            Self { weight: scaled(noise, I * K) as T, bias: None }
        }

        /// Convolves a batch of sequences.
        #[inline]
        #[track_caller]
        pub fn forward<B, L>(&self, x: f32[B, I, L]) -> f32[B, O, (L + 2 * P - K) / S + 1] {
            let bias = or_zeros(self.bias);
            conv1d(x, self.weight as f32, bias, stride = S, padding = P)
        }
    }

    /// A convolution from `I` channels to `O`, as `torch.nn.Conv2d(I, O, K, stride=S, padding=P)`.
    /// Its weight is stored as `T`.
    pub struct Conv2d<I, O, K, S, P, T: AnyFloat = f32> {
        /// One filter for each output channel.
        pub weight: T[O, I, K, K],
        /// `None` if the checkpoint has none, as before a batch norm.
        pub bias: Option<f32[O]>,
    }

    impl<I, O, K, S, P, T: AnyFloat> Conv2d<I, O, K, S, P, T> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(I * K * K)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = Self::init_without_bias(rng).weight;
            Self { weight, bias: Some(scaled(random_uniform(rng, [O], -1.0), I * K * K)) }
        }

        /// Draws the weight likewise, and leaves the bias out.
        #[inline]
        #[track_caller]
        pub fn init_without_bias(rng: &mut Rng) -> Self {
            let noise = random_uniform(rng, [O, I, K, K], -1.0);
            Self { weight: scaled(noise, I * K * K) as T, bias: None }
        }

        /// Convolves a batch of images.
        #[inline]
        #[track_caller]
        pub fn forward<B, H, W>(
            &self,
            x: f32[B, I, H, W],
        ) -> f32[B, O, (H + 2 * P - K) / S + 1, (W + 2 * P - K) / S + 1] {
            let bias = or_zeros(self.bias);
            conv2d(x, self.weight as f32, bias, stride = S, padding = P)
        }
    }
}

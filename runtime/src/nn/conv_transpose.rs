//! Transposed convolution.

crate::graph! {
    use super::linear::{or_zeros, scaled};

    /// As `torch.nn.ConvTranspose1d(I, O, K, stride=S, padding=P, output_padding=E)`. Its weight
    /// is stored as `T`.
    pub struct ConvTranspose1d<I, O, K, S, P, E, T: AnyFloat = f32> {
        /// The filters of each input channel.
        pub weight: T[I, O, K],
        /// `None` if the checkpoint has none, as before a batch norm.
        pub bias: Option<f32[O]>,
    }

    impl<I, O, K, S, P, E, T: AnyFloat> ConvTranspose1d<I, O, K, S, P, E, T> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(O * K)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = Self::init_without_bias(rng).weight;
            Self { weight, bias: Some(scaled(random_uniform(rng, [O], -1.0), O * K)) }
        }

        /// Draws the weight likewise, and leaves the bias out.
        #[inline]
        #[track_caller]
        pub fn init_without_bias(rng: &mut Rng) -> Self {
            let noise = random_uniform(rng, [I, O, K], -1.0);
            Self { weight: scaled(noise, O * K) as T, bias: None }
        }

        /// Convolves a batch of sequences.
        #[inline]
        #[track_caller]
        pub fn forward<B, L>(&self, x: f32[B, I, L]) -> f32[B, O, (L - 1) * S + K + E - 2 * P] {
            let bias = or_zeros(self.bias);
            conv_transpose1d(
                x,
                self.weight as f32,
                bias,
                stride = S,
                padding = P,
                output_padding = E,
            )
        }
    }

    /// As `torch.nn.ConvTranspose2d(I, O, K, stride=S, padding=P, output_padding=E)`. Its weight
    /// is stored as `T`.
    pub struct ConvTranspose2d<I, O, K, S, P, E, T: AnyFloat = f32> {
        /// The filters of each input channel.
        pub weight: T[I, O, K, K],
        /// `None` if the checkpoint has none, as before a batch norm.
        pub bias: Option<f32[O]>,
    }

    impl<I, O, K, S, P, E, T: AnyFloat> ConvTranspose2d<I, O, K, S, P, E, T> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(O * K * K)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = Self::init_without_bias(rng).weight;
            Self { weight, bias: Some(scaled(random_uniform(rng, [O], -1.0), O * K * K)) }
        }

        /// Draws the weight likewise, and leaves the bias out.
        #[inline]
        #[track_caller]
        pub fn init_without_bias(rng: &mut Rng) -> Self {
            let noise = random_uniform(rng, [I, O, K, K], -1.0);
            Self { weight: scaled(noise, O * K * K) as T, bias: None }
        }

        /// Convolves a batch of images.
        #[inline]
        #[track_caller]
        pub fn forward<B, H, W>(
            &self,
            x: f32[B, I, H, W],
        ) -> f32[B, O, (H - 1) * S + K + E - 2 * P, (W - 1) * S + K + E - 2 * P] {
            let bias = or_zeros(self.bias);
            conv_transpose2d(
                x,
                self.weight as f32,
                bias,
                stride = S,
                padding = P,
                output_padding = E,
            )
        }
    }
}

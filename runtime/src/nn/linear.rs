//! Dense layers and embeddings.

crate::graph! {
    /// Maps `I` features to `O`, as `torch.nn.Linear`. Its weight is stored as `W`.
    pub struct Linear<I, O, W: Weight = f32> {
        /// One row for each output.
        pub weight: W[O, I],
        /// Added to the outputs.
        pub bias: f32[O],
    }

    impl<I, O, W: Weight> Linear<I, O, W> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(I)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = scaled(random_uniform(rng, [O, I], -1.0), I) as W;
            Self { weight, bias: scaled(random_uniform(rng, [O], -1.0), I) }
        }

        /// Maps the last axis.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            linear(x, self.weight, self.bias)
        }

        /// As [`Self::forward`], but a `bf16` weight has `x` rounded to `bf16` too, which is quicker.
        #[inline]
        #[track_caller]
        pub fn forward_autocast<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            linear(x, self.weight, self.bias, autocast = true)
        }
    }

    /// A [`Linear`] without a bias, as `torch.nn.Linear(bias=False)`.
    pub struct Projection<I, O, W: Weight = f32> {
        /// One row for each output.
        pub weight: W[O, I],
    }

    impl<I, O, W: Weight> Projection<I, O, W> {
        /// Draws the weight uniformly within `1 / sqrt(I)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            Self { weight: scaled(random_uniform(rng, [O, I], -1.0), I) as W }
        }

        /// Maps the last axis.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            linear(x, self.weight)
        }

        /// As [`Self::forward`], but a `bf16` weight has `x` rounded to `bf16` too, which is quicker.
        #[inline]
        #[track_caller]
        pub fn forward_autocast<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            linear(x, self.weight, autocast = true)
        }
    }

    /// A table of `N` vectors of `D` features, as `torch.nn.Embedding`.
    pub struct Embedding<N, D, W: Weight = f32> {
        /// One row for each id.
        pub weight: W[N, D],
    }

    impl<N, D, W: Weight> Embedding<N, D, W> {
        /// Draws the table from the standard normal distribution.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            Self { weight: random_normal(rng, [N, D], dtype = f32) as W }
        }

        /// The vector of each id. An id outside the table is an error.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, ids: i64[..S]) -> f32[..S, D] {
            gather(self.weight, ids) as f32
        }
    }

    /// This branch ends before a layer's work, so that what follows still fuses with that.
    pub(super) fn or_zeros<O>(bias: Option<f32[O]>) -> f32[O] {
        if let Some(bias) = bias { bias } else { zeros([O]) }
    }

    /// Scales noise in `-1..1` to suit a layer in which each output has `inputs` terms.
    pub(super) fn scaled<..S>(noise: f32[..S], inputs: usize) -> f32[..S] {
        noise * rsqrt(maximum(inputs, 1) as f32)
    }
}

//! Dense layers and embeddings.

crate::graph! {
    /// Maps `I` features to `O`, as `torch.nn.Linear`.
    pub struct Linear<I, O> {
        /// One row for each output.
        pub weight: f32[O, I],
        /// Added to the outputs.
        pub bias: f32[O],
    }

    impl<I, O> Linear<I, O> {
        /// Draws the weight and the bias uniformly within `1 / sqrt(I)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let weight = scaled(random_uniform(rng, [O, I], -1.0), I);
            Self { weight, bias: scaled(random_uniform(rng, [O], -1.0), I) }
        }

        /// Maps the last axis.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            matmul(x, transpose(self.weight)) + self.bias
        }
    }

    /// A [`Linear`] without a bias, as `torch.nn.Linear(bias=False)`.
    pub struct Projection<I, O> {
        /// One row for each output.
        pub weight: f32[O, I],
    }

    impl<I, O> Projection<I, O> {
        /// Draws the weight uniformly within `1 / sqrt(I)` of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            Self { weight: scaled(random_uniform(rng, [O, I], -1.0), I) }
        }

        /// Maps the last axis.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            matmul(x, transpose(self.weight))
        }
    }

    /// A table of `N` vectors of `D` features, as `torch.nn.Embedding`.
    pub struct Embedding<N, D> {
        /// One row for each id.
        pub weight: f32[N, D],
    }

    impl<N, D> Embedding<N, D> {
        /// Draws the table from the standard normal distribution.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            Self { weight: random_normal(rng, [N, D]) }
        }

        /// The vector of each id. An id outside the table is an error.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, ids: i64[..S]) -> f32[..S, D] {
            gather(self.weight, ids)
        }
    }

    /// Scales noise in `-1..1` to suit a layer in which each output has `inputs` terms.
    pub(super) fn scaled<..S>(noise: f32[..S], inputs: usize) -> f32[..S] {
        noise * rsqrt(maximum(inputs, 1) as f32)
    }
}

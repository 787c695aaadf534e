//! Normalisation.

crate::graph! {
    /// Standardises the last axis, as `torch.nn.LayerNorm`.
    pub struct LayerNorm<D> {
        /// Scales each feature. Older checkpoints, such as BERT's, call it `gamma`.
        #[key = "weight"]
        #[key = "gamma"]
        pub weight: f32[D],
        /// Shifts each feature. They call it `beta`.
        #[key = "bias"]
        #[key = "beta"]
        pub bias: f32[D],
    }

    impl<D> LayerNorm<D> {
        /// Scales by 1 and shifts by 0.
        #[inline]
        #[track_caller]
        pub fn init() -> Self {
            Self { weight: ones([D]), bias: zeros([D]) }
        }

        /// Standardises with an `eps` of `1e-5`.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, x: f32[..S, D]) -> f32[..S, D] {
            layer_norm(x, self.weight, self.bias)
        }

        /// Standardises with this `eps`.
        #[inline]
        #[track_caller]
        pub fn forward_with<..S>(&self, x: f32[..S, D], eps: f32) -> f32[..S, D] {
            layer_norm(x, self.weight, self.bias, eps)
        }
    }

    /// Divides the last axis by its root mean square, as `torch.nn.RMSNorm`.
    pub struct RmsNorm<D> {
        /// Scales each feature.
        pub weight: f32[D],
    }

    impl<D> RmsNorm<D> {
        /// Scales by 1.
        #[inline]
        #[track_caller]
        pub fn init() -> Self {
            Self { weight: ones([D]) }
        }

        /// Divides with PyTorch's `eps` of `f32::EPSILON`.
        #[inline]
        #[track_caller]
        pub fn forward<..S>(&self, x: f32[..S, D]) -> f32[..S, D] {
            rms_norm(x, self.weight, f32::EPSILON)
        }

        /// Divides with this `eps`.
        #[inline]
        #[track_caller]
        pub fn forward_with<..S>(&self, x: f32[..S, D], eps: f32) -> f32[..S, D] {
            rms_norm(x, self.weight, eps)
        }
    }

    /// Standardises `C` channels in `G` groups, as `torch.nn.GroupNorm(G, C)`. `G` must divide `C`.
    pub struct GroupNorm<G, C> {
        /// Scales each channel.
        pub weight: f32[C],
        /// Shifts each channel.
        pub bias: f32[C],
    }

    impl<G, C> GroupNorm<G, C> {
        /// Scales by 1 and shifts by 0.
        #[inline]
        #[track_caller]
        pub fn init() -> Self {
            Self { weight: ones([C]), bias: zeros([C]) }
        }

        /// Standardises with an `eps` of `1e-5`.
        #[inline]
        #[track_caller]
        pub fn forward<B, ..S>(&self, x: f32[B, C, ..S]) -> f32[B, C, ..S] {
            group_norm(x, G, self.weight, self.bias)
        }

        /// Standardises with this `eps`.
        #[inline]
        #[track_caller]
        pub fn forward_with<B, ..S>(&self, x: f32[B, C, ..S], eps: f32) -> f32[B, C, ..S] {
            group_norm(x, G, self.weight, self.bias, eps)
        }
    }

    /// Standardises each of `C` channels, as `torch.nn.BatchNorm1d`, `2d` and `3d`.
    pub struct BatchNorm<C> {
        /// Scales each channel.
        pub weight: f32[C],
        /// Shifts each channel.
        pub bias: f32[C],
        /// The mean that `forward` uses.
        #[buffer]
        pub running_mean: f32[C],
        /// The variance that `forward` uses.
        #[buffer]
        pub running_var: f32[C],
    }

    impl<C> BatchNorm<C> {
        /// Scales by 1 and shifts by 0, with a running mean of 0 and variance of 1.
        #[inline]
        #[track_caller]
        pub fn init() -> Self {
            Self {
                weight: ones([C]),
                bias: zeros([C]),
                running_mean: zeros([C]),
                running_var: ones([C]),
            }
        }

        /// Standardises with the running statistics.
        #[inline]
        #[track_caller]
        pub fn forward<B, ..S>(&self, x: f32[B, C, ..S]) -> f32[B, C, ..S] {
            batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)
        }

        /// Standardises with the batch's statistics, and moves the running ones a tenth of the way
        /// there. One value for each channel has no variance, so that is an `Error`.
        #[inline]
        #[track_caller]
        pub fn train<B, ..S>(&mut self, x: f32[B, C, ..S]) -> f32[B, C, ..S] {
            let channels = reshape(x, [B, C, -1]);
            let count = B * shape(channels)[2];
            require(count != 1, "`BatchNorm::train` needs more than one value for each channel");
            // The norm would magnify the rounding of a sum in `f32`.
            let centre = reshape(mean(channels as f64, [0, 2], keepdims = true), [C]) as f32;
            let spread = var(channels, [0, 2]);
            let unbiased = spread * count as f32 / maximum(count - 1, 1) as f32;
            // An empty batch has no statistics to learn from.
            if count > 0 {
                self.running_mean += 0.1 * (stop_gradient(centre) - self.running_mean);
                self.running_var += 0.1 * (stop_gradient(unbiased) - self.running_var);
            }
            batch_norm(x, centre, spread, self.weight, self.bias)
        }
    }
}

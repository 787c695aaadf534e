//! Attention with several heads, and the cache that lets it go on one token at a time.

crate::graph! {
    use super::linear::Linear;

    /// Shares the features of each token among `heads` heads.
    #[inline]
    #[track_caller]
    pub fn split_heads<B, T, D, H>(x: f32[B, T, D], heads: dim<H>) -> f32[B, H, T, D / H] {
        assert!(H > 0, "there must be at least one head");
        assert!(D / H * H == D, "{D} features cannot be shared evenly among {H} heads");
        swap_axes(reshape(x, [B, T, heads, D / H]), 1, 2)
    }

    /// Undoes [`split_heads`].
    #[inline]
    #[track_caller]
    pub fn merge_heads<B, H, T, E>(x: f32[B, H, T, E]) -> f32[B, T, H * E] {
        reshape(swap_axes(x, 1, 2), [B, T, H * E])
    }

    /// The keys and values of the tokens so far, for `B` sequences of `D` features.
    pub struct KvCache<B, D> {
        // A row for each token, and then room for more.
        keys: f32[B, ?, D],
        values: f32[B, ?, D],
        tokens: usize,
    }

    impl<B, D> KvCache<B, D> {
        /// A cache of no tokens, for `batch` sequences.
        #[inline]
        #[track_caller]
        pub fn new(batch: dim<B>) -> Self {
            Self { keys: zeros([batch, 0, D]), values: zeros([batch, 0, D]), tokens: 0 }
        }

        /// How many tokens it holds.
        #[inline]
        #[track_caller]
        pub fn len(&self) -> usize {
            self.tokens
        }

        /// One row for each token.
        #[inline]
        #[track_caller]
        pub fn keys(&self) -> f32[B, ?, D] {
            self.keys[.., ..self.tokens]
        }

        /// One row for each token.
        #[inline]
        #[track_caller]
        pub fn values(&self) -> f32[B, ?, D] {
            self.values[.., ..self.tokens]
        }

        /// Adds the keys and values of `T` more tokens. When it is full it grows by a quarter more
        /// than it must, so that the earlier ones are seldom copied.
        #[inline]
        #[track_caller]
        pub fn append<T>(&mut self, keys: f32[B, T, D], values: f32[B, T, D]) {
            let (start, end) = (self.tokens, self.tokens + T);
            if end > shape(self.keys)[1] {
                let room = zeros([B, T + end / 4, D]);
                self.keys = concat([self.keys[.., ..start], room], 1);
                self.values = concat([self.values[.., ..start], room], 1);
            }
            self.keys[.., start..start + T] = keys;
            self.values[.., start..start + T] = values;
            self.tokens = end;
        }

        /// Forgets all but the first `tokens`, and keeps the room. With fewer it does nothing.
        #[inline]
        #[track_caller]
        pub fn truncate(&mut self, tokens: usize) {
            self.tokens = minimum(self.tokens, tokens);
        }
    }

    /// Attention with `H` heads over `D` features, as
    /// `torch.nn.MultiheadAttention(D, H, batch_first=True)`. `H` must divide `D`.
    pub struct MultiheadAttention<D, H, W: Weight = f32> {
        /// Makes the queries, the keys and the values, in that order.
        pub in_proj_weight: W[3 * D, D],
        /// Added to them.
        pub in_proj_bias: f32[3 * D],
        /// Mixes the heads' results.
        pub out_proj: Linear<D, D, W>,
    }

    impl<D, H, W: Weight> MultiheadAttention<D, H, W> {
        /// Xavier's uniform weights going in, [`Linear`]'s coming out, and biases of zero.
        #[inline]
        #[track_caller]
        pub fn init(rng: &mut Rng) -> Self {
            let noise = random_uniform(rng, [3 * D, D], -1.0);
            Self {
                in_proj_weight: (noise * sqrt(6.0 / (4 * D) as f32)) as W,
                in_proj_bias: zeros([3 * D]),
                out_proj: Linear { weight: Linear::<D, D, W>::init(rng).weight, bias: zeros([D]) },
            }
        }

        /// Each token of `x` attends to those of `context` where `mask` is true.
        ///
        /// For self-attention, `context` is `x`. The mask is the opposite of PyTorch's
        /// `key_padding_mask`.
        #[inline]
        #[track_caller]
        pub fn forward<B, T, S>(
            &self,
            x: f32[B, T, D],
            context: f32[B, S, D],
            mask: bool[B, S],
        ) -> f32[B, T, D] {
            // A NaN in a hidden token would otherwise reach the gradient of the weights.
            let context = select(reshape(mask, [B, S, 1]), context, 0.0);
            let q = split_heads(self.project(x, 0), H);
            let k = split_heads(self.project(context, 1), H);
            let v = split_heads(self.project(context, 2), H);
            let mixed = merge_heads(attention(q, k, v, reshape(mask, [B, 1, 1, S])));
            self.out_proj.forward(set_shape(mixed, [B, T, D]))
        }

        /// Each token attends to itself and to those before it.
        #[inline]
        #[track_caller]
        pub fn causal<B, T>(&self, x: f32[B, T, D]) -> f32[B, T, D] {
            let (q, k, v) = (self.project(x, 0), self.project(x, 1), self.project(x, 2));
            self.out_proj.forward(look_back(q, k, v, H))
        }

        /// As [`Self::causal`], for tokens that follow those in `cache`. They join it.
        #[inline]
        #[track_caller]
        pub fn step<B, T>(&self, x: f32[B, T, D], cache: &mut KvCache<B, D>) -> f32[B, T, D] {
            cache.append(self.project(x, 1), self.project(x, 2));
            self.out_proj.forward(look_back(self.project(x, 0), cache.keys(), cache.values(), H))
        }

        fn project<..B>(&self, x: f32[..B, D], part: usize) -> f32[..B, D] {
            let (weight, bias) = (self.in_proj_weight, self.in_proj_bias);
            linear(x, weight[part * D..part * D + D], bias[part * D..part * D + D])
        }
    }

    fn look_back<B, T, D, H>(
        q: f32[B, T, D],
        k: f32[?, ?, D],
        v: f32[?, ?, D],
        heads: dim<H>,
    ) -> f32[B, T, D] {
        let (k, v) = (split_heads(k, heads), split_heads(v, heads));
        set_shape(merge_heads(attention(split_heads(q, heads), k, v, causal = true)), [B, T, D])
    }
}

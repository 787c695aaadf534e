//! A Llama-shaped language model, for any sizes and any type of weights.

shapewise::graph! {
    use shapewise::nn::{Embedding, KvCache, Projection, RmsNorm, merge_heads, split_heads};

    /// What the weights' shapes do not tell.
    pub struct Config {
        pub heads: usize,
        pub kv_heads: usize,
        pub eps: f32,
        /// For each pair of a head's features, the angle by which it turns from one token to the next.
        pub frequencies: f32[?],
        /// GGUF files order the rows of queries and keys so that a pair is two neighbours.
        pub is_interleaved: bool,
    }

    impl Config {
        /// The angles of `T` tokens that follow `start` others.
        pub fn angles<T>(&self, start: usize, tokens: dim<T>) -> f32[T, ?] {
            expand_dims((range(0, tokens) + start) as f32, 1) * expand_dims(self.frequencies, 0)
        }

        pub fn turn<B, H, T, E>(&self, x: f32[B, H, T, E], angles: f32[T, ?]) -> f32[B, H, T, E] {
            if self.is_interleaved {
                rotary(x, angles, interleaved = true)
            } else {
                rotary(x, angles)
            }
        }
    }

    /// The frequencies of a model that does not rescale them.
    pub fn frequencies(head_width: usize, base: f32) -> f32[?] {
        rotary_angles(1, head_width, base)
    }

    /// Each field has Hugging Face's key, and then GGUF's.
    pub struct Layer<D, Q, KV, F, W: Weight> {
        #[key = "input_layernorm"]
        #[key = "attn_norm"]
        pub attention_norm: RmsNorm<D>,
        #[key = "self_attn.q_proj"]
        #[key = "attn_q"]
        pub q: Projection<D, Q, W>,
        #[key = "self_attn.k_proj"]
        #[key = "attn_k"]
        pub k: Projection<D, KV, W>,
        #[key = "self_attn.v_proj"]
        #[key = "attn_v"]
        pub v: Projection<D, KV, W>,
        #[key = "self_attn.o_proj"]
        #[key = "attn_output"]
        pub mix: Projection<Q, D, W>,
        #[key = "post_attention_layernorm"]
        #[key = "ffn_norm"]
        pub mlp_norm: RmsNorm<D>,
        #[key = "mlp.gate_proj"]
        #[key = "ffn_gate"]
        pub gate: Projection<D, F, W>,
        #[key = "mlp.up_proj"]
        #[key = "ffn_up"]
        pub up: Projection<D, F, W>,
        #[key = "mlp.down_proj"]
        #[key = "ffn_down"]
        pub down: Projection<F, D, W>,
    }

    impl<D, Q, KV, F, W: Weight> Layer<D, Q, KV, F, W> {
        fn forward<B, T>(
            &self,
            config: &Config,
            x: f32[B, T, D],
            angles: f32[T, ?],
            cache: &mut KvCache<B, KV>,
        ) -> f32[B, T, D] {
            let h = self.attention_norm.forward_with(x, config.eps);
            let (q, k, v) = (
                self.q.forward_autocast(h),
                self.k.forward_autocast(h),
                self.v.forward_autocast(h),
            );
            let q = config.turn(split_heads(q, config.heads), angles);
            let k = config.turn(split_heads(k, config.kv_heads), angles);
            cache.append(merge_heads(k), v);
            let k = split_heads(cache.keys(), config.kv_heads);
            let v = split_heads(cache.values(), config.kv_heads);
            let attended = merge_heads(attention(q, k, v, causal = true, grouped = true));
            self.feed_forward(config, x + self.mix.forward_autocast(attended))
        }

        pub fn feed_forward<B, T>(&self, config: &Config, x: f32[B, T, D]) -> f32[B, T, D] {
            let h = self.mlp_norm.forward_with(x, config.eps);
            x + self
                .down
                .forward_autocast(silu(self.gate.forward_autocast(h)) * self.up.forward_autocast(h))
        }
    }

    /// What the model remembers of `B` texts.
    pub struct Past<B, KV> {
        caches: Vec<KvCache<B, KV>>,
        tokens: usize,
    }

    impl<B, KV> Past<B, KV> {
        /// Forgets all but the first `tokens`.
        pub fn truncate(&mut self, tokens: usize) {
            self.tokens = minimum(self.tokens, tokens);
            for cache in &mut self.caches {
                cache.truncate(tokens);
            }
        }
    }

    /// `V` words of `D` features, `Q` features of queries and `KV` of keys, and `F` hidden ones. The
    /// layers are stored as `W`, and the words as `E`, which a 4-bit model keeps at 8 bits.
    pub struct Llama<V, D, Q, KV, F, W: Weight, E: Weight> {
        #[key = "model.embed_tokens"]
        #[key = "token_embd"]
        pub words: Embedding<V, D, E>,
        #[key = "model.layers"]
        #[key = "blk"]
        pub layers: Vec<Layer<D, Q, KV, F, W>>,
        #[key = "model.norm"]
        #[key = "output_norm"]
        pub norm: RmsNorm<D>,
        /// `None` if the words serve as its weights.
        #[key = "lm_head"]
        #[key = "output"]
        pub head: Option<Projection<D, V, E>>,
    }

    impl<V, D, Q, KV, F, W: Weight, E: Weight> Llama<V, D, Q, KV, F, W, E> {
        pub fn past<B>(&self, batch: dim<B>) -> Past<B, KV> {
            Past {
                caches: [for _ in &self.layers { KvCache::<B, KV>::new(batch) }],
                tokens: 0,
            }
        }

        /// Reads more tokens of each text, and gives the logits of the one that comes next.
        pub fn forward<B, T>(
            &self,
            config: &Config,
            ids: i64[B, T],
            past: &mut Past<B, KV>,
        ) -> f32[B, V] {
            let (mut x, angles) = (self.words.forward(ids), config.angles(past.tokens, T));
            for (layer, cache) in zip(&self.layers, &mut past.caches) {
                x = layer.forward(config, x, angles, cache);
            }
            past.tokens += T;
            self.logits(config, x[.., -1..])[.., 0]
        }

        pub fn logits<B, T>(&self, config: &Config, x: f32[B, T, D]) -> f32[B, T, V] {
            let weight = if let Some(head) = &self.head { head.weight } else { self.words.weight };
            linear(self.norm.forward_with(x, config.eps), weight, autocast = true)
        }
    }
}

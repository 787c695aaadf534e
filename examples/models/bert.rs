//! The sentence encoder all-MiniLM-L6-v2: a small BERT, with its tokens averaged.

shapewise::graph! {
    use shapewise::nn::{Embedding, LayerNorm, Linear, merge_heads, split_heads};

    const D: usize = 384;
    const HEADS: usize = 12;
    const EPS: f32 = 1e-12;

    struct Residual<I, W: Weight> {
        dense: Linear<I, D, W>,
        #[key = "LayerNorm"]
        norm: LayerNorm<D>,
    }

    impl<I, W: Weight> Residual<I, W> {
        fn forward<..S>(&self, x: f32[..S, I], skipped: f32[..S, D]) -> f32[..S, D] {
            self.norm.forward_with(self.dense.forward(x) + skipped, EPS)
        }
    }

    struct Layer<W: Weight> {
        #[key = "attention.self.query"]
        query: Linear<D, D, W>,
        #[key = "attention.self.key"]
        key: Linear<D, D, W>,
        #[key = "attention.self.value"]
        value: Linear<D, D, W>,
        #[key = "attention.output"]
        mix: Residual<D, W>,
        #[key = "intermediate.dense"]
        up: Linear<D, 1536, W>,
        #[key = "output"]
        down: Residual<1536, W>,
    }

    impl<W: Weight> Layer<W> {
        fn forward<B, T>(&self, x: f32[B, T, D], mask: bool[B, T]) -> f32[B, T, D] {
            let q = split_heads(self.query.forward(x), HEADS);
            let k = split_heads(self.key.forward(x), HEADS);
            let v = split_heads(self.value.forward(x), HEADS);
            let attended = attention(q, k, v, reshape(mask, [B, 1, 1, T]));
            let x = self.mix.forward(merge_heads(attended), x);
            self.down.forward(gelu(self.up.forward(x)), x)
        }
    }

    /// The matrices and the words are stored as `W`.
    pub struct MiniLm<W: Weight> {
        #[key = "embeddings.word_embeddings"]
        words: Embedding<30522, D, W>,
        #[key = "embeddings.position_embeddings"]
        places: Embedding<512, D>,
        #[key = "embeddings.token_type_embeddings"]
        types: Embedding<2, D>,
        #[key = "embeddings.LayerNorm"]
        norm: LayerNorm<D>,
        #[key = "encoder.layer"]
        layers: [Layer<W>; 6],
    }

    impl<W: Weight> MiniLm<W> {
        /// A vector of unit length for each text. `mask` is false at padding.
        pub fn embed<B, T>(&self, ids: i64[B, T], mask: bool[B, T]) -> f32[B, D] {
            let x = self.words.forward(ids) + self.types.weight[0] + self.places.weight[..T];
            let mut x = self.norm.forward_with(x, EPS);
            for layer in &self.layers {
                x = layer.forward(x, mask);
            }
            let total = sum(x * expand_dims(mask as f32, 2), 1);
            total / maximum(sqrt(sum(square(total), 1, keepdims = true)), EPS)
        }
    }
}

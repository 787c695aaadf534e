//! The language model DistilGPT2: GPT-2 with six blocks.

shapewise::graph! {
    use shapewise::nn::{Embedding, KvCache, LayerNorm, merge_heads, split_heads};

    const D: usize = 768;
    const HEADS: usize = 12;
    const BLOCKS: usize = 6;
    const WORDS: usize = 50257;
    /// The most tokens that a text may have.
    pub const CONTEXT: usize = 1024;

    /// GPT-2 stores its weights the other way round from `Linear`.
    struct Dense<I, O> {
        weight: f32[I, O],
        bias: f32[O],
    }

    impl<I, O> Dense<I, O> {
        fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
            matmul(x, self.weight) + self.bias
        }
    }

    struct Block {
        ln_1: LayerNorm<D>,
        #[key = "attn.c_attn"]
        qkv: Dense<D, 3 * D>,
        #[key = "attn.c_proj"]
        mix: Dense<D, D>,
        ln_2: LayerNorm<D>,
        #[key = "mlp.c_fc"]
        up: Dense<D, 4 * D>,
        #[key = "mlp.c_proj"]
        down: Dense<4 * D, D>,
    }

    impl Block {
        fn forward<B, T>(&self, x: f32[B, T, D], cache: &mut KvCache<B, D>) -> f32[B, T, D] {
            let (q, k, v) = split(self.qkv.forward(self.ln_1.forward(x)), 3, axis = 2);
            cache.append(k, v);
            let (k, v) = (split_heads(cache.keys(), HEADS), split_heads(cache.values(), HEADS));
            let attended = attention(split_heads(q, HEADS), k, v, causal = true);
            let x = x + self.mix.forward(merge_heads(attended));
            x + self.down.forward(gelu(self.up.forward(self.ln_2.forward(x)), approximate = true))
        }
    }

    /// What the model remembers of `B` texts.
    pub struct Past<B> {
        caches: [KvCache<B, D>; BLOCKS],
    }

    impl<B> Past<B> {
        pub fn new(batch: dim<B>) -> Self {
            Self { caches: [for _ in 0..BLOCKS { KvCache::<B, D>::new(batch) }] }
        }
    }

    pub struct Gpt2 {
        #[key = "transformer.wte"]
        words: Embedding<WORDS, D>,
        #[key = "transformer.wpe"]
        places: Embedding<CONTEXT, D>,
        #[key = "transformer.h"]
        blocks: [Block; BLOCKS],
        #[key = "transformer.ln_f"]
        norm: LayerNorm<D>,
    }

    impl Gpt2 {
        /// Reads more tokens of each text, and gives the logits of the one that comes next.
        pub fn forward<B, T>(&self, ids: i64[B, T], past: &mut Past<B>) -> f32[B, WORDS] {
            let start = past.caches[0].len();
            let mut x = self.words.forward(ids) + self.places.weight[start..start + T];
            for (block, cache) in zip(&self.blocks, &mut past.caches) {
                x = block.forward(x, cache);
            }
            matmul(self.norm.forward(x[.., -1]), transpose(self.words.weight))
        }
    }

    /// The likeliest token of each text, ready for the next call of `forward`.
    pub fn greedy<B>(logits: f32[B, WORDS]) -> i64[B, 1] {
        expand_dims(argmax(logits, 1), 1)
    }
}

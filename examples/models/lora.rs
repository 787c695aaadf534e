//! Low-rank adaptation: a Llama's weights stay frozen, and small matrices beside them are trained.

use super::llama::Config;
use super::llama_files::{Pretrained, Result};
use shapewise::optim::AdamW;
use shapewise::prelude::*;
use shapewise::rand::{RngExt, SeedableRng};
use shapewise::random::Philox;
use std::path::Path;

/// The frozen weights are stored in 8 bits, whatever their file has.
pub type Base = Pretrained<q8, q8>;

graph! {
    use super::llama::{Config, Layer, Llama};
    use shapewise::nn::{Projection, merge_heads, split_heads};
    use shapewise::optim::{AdamW, clip_by_global_norm};
    use shapewise::random::Philox;

    const RANK: usize = 8;
    const DROPOUT: f32 = 0.05;

    /// What is added to a projection of `I` features to `O`. It starts as nothing.
    pub struct Adapter<I, O> {
        down: Projection<I, RANK>,
        up: Projection<RANK, O>,
    }

    impl<I, O> Adapter<I, O> {
        fn beside(rng: &mut Rng, _projection: &Projection<I, O, q8>) -> Self {
            Self { down: Projection::init(rng), up: Projection { weight: zeros([O, RANK]) } }
        }

        fn forward<B, T>(&self, rng: &mut Rng, x: f32[B, T, I]) -> f32[B, T, O] {
            self.up.forward(self.down.forward(dropout(rng, x, DROPOUT)))
        }
    }

    /// The adapters of one layer's queries and values.
    pub struct Adapters<D, Q, KV> {
        q: Adapter<D, Q>,
        v: Adapter<D, KV>,
    }

    impl<D, Q, KV> Adapters<D, Q, KV> {
        fn forward<B, T, F>(
            &self,
            rng: &mut Rng,
            layer: &Layer<D, Q, KV, F, q8>,
            config: &Config,
            x: f32[B, T, D],
            angles: f32[T, ?],
        ) -> f32[B, T, D] {
            let h = layer.attention_norm.forward_with(x, config.eps);
            let q = split_heads(layer.q.forward(h) + self.q.forward(rng, h), config.heads);
            let k = split_heads(layer.k.forward(h), config.kv_heads);
            let v = split_heads(layer.v.forward(h) + self.v.forward(rng, h), config.kv_heads);
            let (q, k) = (config.turn(q, angles), config.turn(k, angles));
            let attended = merge_heads(attention(q, k, v, causal = true, grouped = true));
            layer.feed_forward(config, x + layer.mix.forward(attended))
        }
    }

    pub struct Tuned<V, D, Q, KV, F> {
        #[frozen]
        pub base: Llama<V, D, Q, KV, F, q8, q8>,
        pub adapters: Vec<Adapters<D, Q, KV>>,
    }

    fn adapters<V, D, Q, KV, F>(
        rng: &mut Rng,
        base: &Llama<V, D, Q, KV, F, q8, q8>,
    ) -> Vec<Adapters<D, Q, KV>> {
        [for layer in &base.layers {
            Adapters { q: Adapter::beside(rng, &layer.q), v: Adapter::beside(rng, &layer.v) }
        }]
    }

    impl<V, D, Q, KV, F> Tuned<V, D, Q, KV, F> {
        /// Learns to predict each of `ids` from those before it, and gives the loss.
        fn step<B, T>(
            &mut self,
            rng: &mut Rng,
            optimiser: &mut AdamW<Self>,
            config: &Config,
            ids: i64[B, T + 1],
        ) -> f32 {
            let (mut x, angles) = (self.base.words.forward(ids[.., ..T]), config.angles(0, T));
            for (layer, adapters) in zip(&self.base.layers, &self.adapters) {
                x = checkpoint(adapters.forward(rng, layer, config, x, angles));
            }
            let loss = mean(cross_entropy(self.base.logits(config, x), ids[.., 1..]));
            let mut grads = grad(loss, self);
            clip_by_global_norm(&mut grads, 1.0);
            optimiser.step(&mut self, &grads);
            loss
        }
    }

    /// All that a run needs to go on, but for the frozen weights.
    struct Saved<V, D, Q, KV, F> {
        adapters: Vec<Adapters<D, Q, KV>>,
        optimiser: AdamW<Tuned<V, D, Q, KV, F>>,
        rng: Philox,
    }
}

pub struct Run {
    model: Tuned<Dyn, Dyn, Dyn, Dyn, Dyn>,
    config: Config,
    optimiser: AdamW<Tuned<Dyn, Dyn, Dyn, Dyn, Dyn>>,
    rng: Philox,
}

impl Run {
    pub fn new(Base { model: base, config, .. }: Base, rate: f64) -> Result<Self> {
        let mut rng = Philox::seed_from_u64(0);
        let model = Tuned { adapters: adapters(&mut rng, &base)?, base };
        Ok(Self { optimiser: AdamW::new(&model, rate, 0.01)?, model, config, rng })
    }

    pub fn resume(Base { model: base, config, .. }: Base, path: &Path) -> Result<Self> {
        let Saved { adapters, optimiser, rng } = Saved::from_safetensors(path)?;
        Ok(Self { model: Tuned { base, adapters }, config, optimiser, rng })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let (adapters, optimiser) = (self.model.adapters.clone(), self.optimiser.clone());
        Ok(Saved { adapters, optimiser, rng: self.rng.clone() }.save_safetensors(path)?)
    }

    pub fn steps(&self) -> i64 {
        self.optimiser.adam.steps
    }

    /// Trains on `length` tokens from somewhere in `text`, or on all of it, and gives their loss.
    pub fn step(&mut self, text: &[i64], length: usize) -> Result<f32> {
        if text.len() < 2 {
            return Err("the text needs at least two tokens".into());
        }
        let length = length.min(text.len());
        let start = self.rng.random_range(0..=text.len() - length);
        let ids =
            Tensor::<i64, shape![1, ?]>::from_vec([1, length], text[start..][..length].into())?;
        Ok(self.model.step(&mut self.rng, &mut self.optimiser, &self.config, &ids)?)
    }
}

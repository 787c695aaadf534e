//! The model of the examples, with random weights.

#[path = "../../examples/models/llama.rs"]
#[allow(dead_code)]
mod model;

use crate::Outcome;
use model::{Config, Layer, Llama, frequencies};
use shapewise::nn::{Embedding, Projection, RmsNorm};
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

type Tiny<W> = Llama<U50, U64, U128, U32, U96, W, W>;

fn tiny<W: Weight>() -> Result<Tiny<W>, shapewise::Error> {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut layer = || -> Result<_, shapewise::Error> {
        Ok(Layer {
            attention_norm: RmsNorm::init()?,
            q: Projection::init(rng)?,
            k: Projection::init(rng)?,
            v: Projection::init(rng)?,
            mix: Projection::init(rng)?,
            mlp_norm: RmsNorm::init()?,
            gate: Projection::init(rng)?,
            up: Projection::init(rng)?,
            down: Projection::init(rng)?,
        })
    };
    let layers = vec![layer()?, layer()?];
    Ok(Llama { words: Embedding::init(rng)?, layers, norm: RmsNorm::init()?, head: None })
}

#[test]
fn tokens_give_the_same_logits_together_and_one_by_one() -> Outcome {
    let (model, ids) = (tiny::<f32>()?, [3, 49, 0, 7, 7, 21, 8, 30, 1]);
    for is_interleaved in [false, true] {
        let config = Config {
            heads: 8,
            kv_heads: 2,
            eps: 1e-5,
            frequencies: frequencies(16, 100.0)?,
            is_interleaved,
        };
        let mut past = model.past(1)?;
        let together = model.forward(&config, &[ids], &mut past)?;
        past.truncate(2)?;
        let mut last = together.clone();
        for id in &ids[2..] {
            last = model.forward(&config, &[[*id]], &mut past)?;
        }
        assert!(last.as_slice().iter().zip(together.as_slice()).all(|(a, b)| (a - b).abs() < 1e-3));
    }
    Ok(())
}

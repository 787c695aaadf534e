//! The model of the examples, with random weights and from files.

#[path = "../../examples/models/llama.rs"]
#[allow(dead_code, clippy::module_inception)]
mod llama;
#[path = "../../examples/models/llama_files.rs"]
#[allow(dead_code)]
mod llama_files;
#[path = "../../examples/models/lora.rs"]
mod lora;

use crate::{Outcome, fails_with, sample};
use llama::{Config, Layer, Llama, frequencies};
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

#[test]
fn a_folder_and_a_gguf_file_give_the_logits_of_transformers() -> llama_files::Result<()> {
    let expected = llama_files::read_json(&sample("expected.json"))?;
    let ids: Vec<i64> = serde_json::from_value(expected["ids"].clone())?;
    let ids = Tensor::<i64, shape![1, ?]>::from_vec([1, ids.len()], ids)?;
    let logits: Vec<f32> = serde_json::from_value(expected["logits"].clone())?;
    for name in ["llama", "llama-00001-of-00002.gguf"] {
        let llama_files::Pretrained { model, config, context } =
            llama_files::load::<f32, f32>(&sample(name))?;
        let found = model.forward(&config, &ids, &mut model.past(1)?)?.into_vec();
        assert_eq!((context, found.len()), (128, logits.len()));
        assert!(found.iter().zip(&logits).all(|(a, b)| (a - b).abs() < 1e-4), "{name}");
    }
    Ok(())
}

#[test]
fn a_configuration_of_another_model_is_refused() -> llama_files::Result<()> {
    let folder = tempfile::tempdir()?;
    for file in sample("llama").read_dir()?.flatten() {
        std::fs::copy(file.path(), folder.path().join(file.file_name()))?;
    }
    let load_with = |key: &str, value: serde_json::Value| {
        let mut config = llama_files::read_json(&sample("llama/config.json"))?;
        config[key] = value;
        std::fs::write(folder.path().join("config.json"), config.to_string())?;
        llama_files::load::<f32, f32>(folder.path())
    };
    fails_with(load_with("model_type", "qwen3".into()), "its `model_type` is \"qwen3\"");
    fails_with(load_with("num_hidden_layers", 3.into()), "has 3 layers, but its weights have 2");
    fails_with(load_with("num_key_value_heads", 4.into()), "64 features of keys");
    fails_with(load_with("num_attention_heads", 0.into()), "a positive `num_attention_heads`");
    let yarn = serde_json::json!({ "rope_type": "yarn" });
    fails_with(load_with("rope_parameters", yarn), "its `rope_type` is yarn");
    assert!(load_with("tie_word_embeddings", true.into())?.model.head.is_none());
    Ok(())
}

#[test]
fn adapters_learn_a_text_and_their_run_resumes() -> llama_files::Result<()> {
    let (base, text) = (|| llama_files::load(&sample("llama")), [3, 49, 0, 7, 7, 21, 8, 30, 1, 99]);
    let mut run = lora::Run::new(base()?, 0.02)?;
    let losses = (0..20).map(|_| run.step(&text, 16)).collect::<Result<Vec<_>, _>>()?;
    assert!(losses[19] < 0.7 * losses[0], "{losses:?}");

    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    run.save(&file)?;
    let mut resumed = lora::Run::resume(base()?, &file)?;
    for _ in 0..2 {
        assert_eq!(resumed.step(&text, 6)?, run.step(&text, 6)?);
    }
    assert_eq!(resumed.steps(), 22);
    fails_with(run.step(&text[..1], 16), "at least two tokens");
    Ok(())
}

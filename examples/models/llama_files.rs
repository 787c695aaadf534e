//! Loads a Llama-shaped model of any size, from a folder in Hugging Face's layout or a GGUF file.

use super::llama::{Config, Llama, frequencies};
use serde_json::Value;
use shapewise::prelude::*;
use shapewise::{GgufMetadata, GgufValue};
use std::f32::consts::TAU;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The layers are stored as `W`, and the words as `E`.
pub type Model<W, E> = Llama<Dyn, Dyn, Dyn, Dyn, Dyn, W, E>;

pub struct Pretrained<W: Weight, E: Weight> {
    pub model: Model<W, E>,
    pub config: Config,
    /// The most tokens that it can read.
    pub context: usize,
}

/// Loads a GGUF file, or a folder that has `config.json` and safetensors. The weights are converted
/// to `W` and `E` as they are read.
pub fn load<W: Weight, E: Weight>(path: &Path) -> Result<Pretrained<W, E>> {
    let is_gguf = !path.is_dir();
    let in_path = |cause| format!("{}: {cause}", path.display());
    let settings = match is_gguf {
        true => Settings::from_gguf(&GgufMetadata::read(path)?).map_err(in_path)?,
        false => Settings::from_json(&read_json(&path.join("config.json"))?).map_err(in_path)?,
    };
    let (mut model, divisors): (Model<W, E>, _) = match is_gguf {
        true => (Model::from_gguf(path)?, Rescaling::from_gguf_ignoring(path, &["*"])?.divisors),
        false => {
            let whole = path.join("model.safetensors");
            let index = path.join("model.safetensors.index.json");
            (
                Model::from_safetensors(if index.exists() && !whole.exists() {
                    index
                } else {
                    whole
                })?,
                None,
            )
        }
    };
    if settings.is_tied == Some(true) {
        model.head = None;
    }
    settings.check(&model).map_err(in_path)?;

    let Settings { heads, kv_heads, eps, context, .. } = settings;
    let mut frequencies = frequencies(settings.head_width, settings.base)?;
    frequencies.as_mut_slice().iter_mut().for_each(|x| *x = settings.scaling.apply(*x));
    if let Some(divisors) = divisors {
        frequencies = divided(&frequencies, &divisors)?;
    }
    let config = Config { heads, kv_heads, eps, frequencies, is_interleaved: is_gguf };
    Ok(Pretrained { model, config, context })
}

pub fn read_json(path: &Path) -> Result<Value> {
    let read = || -> Result<_> { Ok(serde_json::from_slice(&std::fs::read(path)?)?) };
    read().map_err(|cause| format!("cannot read `{}`: {cause}", path.display()).into())
}

graph! {
    /// A GGUF file has Llama 3's scaling as a tensor.
    struct Rescaling {
        #[key = "rope_freqs.weight"]
        divisors: Option<f32[?]>,
    }

    fn divided<N>(frequencies: f32[N], divisors: f32[N]) -> f32[N] {
        frequencies / divisors
    }
}

/// What a model's configuration says.
struct Settings {
    layers: usize,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    context: usize,
    eps: f32,
    base: f32,
    scaling: Scaling,
    /// Whether the words serve as the last layer's weights. In a GGUF file only the tensors tell.
    is_tied: Option<bool>,
}

/// How a model slows its rotary frequencies, so as to read longer texts.
enum Scaling {
    Linear(f32),
    /// Pairs that turn fewer than `low` times in `context` tokens are slowed by `factor`, those that
    /// turn more than `high` times are left alone, and those between are blended.
    Llama3 {
        factor: f32,
        low: f32,
        high: f32,
        context: f32,
    },
}

impl Scaling {
    fn apply(&self, frequency: f32) -> f32 {
        match *self {
            Self::Linear(factor) => frequency / factor,
            Self::Llama3 { factor, low, high, context } => {
                let kept = ((frequency * context / TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            }
        }
    }
}

/// The positive number that `key` has, or else its default.
fn number(key: &str, found: Option<f64>, default: Option<f64>) -> Result<f64> {
    let number = found.or(default).filter(|&number| number > 0.0);
    Ok(number.ok_or_else(|| format!("its configuration needs a positive `{key}`"))?)
}

fn unsupported<T>(key: &str, value: impl std::fmt::Display) -> Result<T> {
    Err(format!("its `{key}` is {value}, which this Llama does not support").into())
}

impl Settings {
    fn from_json(json: &Value) -> Result<Self> {
        for (key, known) in [("model_type", &["llama", "mistral"][..]), ("hidden_act", &["silu"])] {
            if json[key].as_str().is_some_and(|name| !known.contains(&name)) {
                return unsupported(key, &json[key]);
            }
        }
        // Newer files have the base and its scaling together.
        let rope = json.get("rope_parameters").unwrap_or(&json["rope_scaling"]);
        let get =
            |key: &str, default| number(key, rope[key].as_f64().or(json[key].as_f64()), default);
        let float = |key| get(key, None).map(|number| number as f32);
        let scaling = match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            None | Some("default") => Scaling::Linear(1.0),
            Some("linear") => Scaling::Linear(float("factor")?),
            Some("llama3") => Scaling::Llama3 {
                factor: float("factor")?,
                low: float("low_freq_factor")?,
                high: float("high_freq_factor")?,
                context: float("original_max_position_embeddings")?,
            },
            Some(other) => return unsupported("rope_type", other),
        };
        let heads = get("num_attention_heads", None)?;
        let context = get("max_position_embeddings", Some(2048.0))?;
        Ok(Self {
            layers: get("num_hidden_layers", None)? as usize,
            heads: heads as usize,
            kv_heads: get("num_key_value_heads", Some(heads))? as usize,
            head_width: get("head_dim", Some(get("hidden_size", None)? / heads))? as usize,
            // Within its window, a model that has one attends to every token.
            context: context.min(get("sliding_window", Some(context))?) as usize,
            eps: get("rms_norm_eps", Some(1e-6))? as f32,
            base: get("rope_theta", Some(1e4))? as f32,
            scaling,
            is_tied: json["tie_word_embeddings"].as_bool(),
        })
    }

    fn from_gguf(metadata: &GgufMetadata) -> Result<Self> {
        let text = |key| metadata.get(key).and_then(GgufValue::as_str);
        let get = |key: &str, default| {
            let key = format!("llama.{key}");
            number(&key, metadata.get(&key).and_then(GgufValue::as_f64), default)
        };
        if let Some(other) = text("general.architecture").filter(|&name| name != "llama") {
            return unsupported("general.architecture", other);
        }
        let scaling = match text("llama.rope.scaling.type") {
            Some("none") => Scaling::Linear(1.0),
            None | Some("linear") => Scaling::Linear(get("rope.scaling.factor", Some(1.0))? as f32),
            Some(other) => return unsupported("llama.rope.scaling.type", other),
        };
        let heads = get("attention.head_count", None)?;
        let head_width = get("attention.key_length", Some(get("embedding_length", None)? / heads))?;
        let turned = get("rope.dimension_count", Some(head_width))?;
        if turned != head_width {
            return unsupported("llama.rope.dimension_count", turned);
        }
        Ok(Self {
            layers: get("block_count", None)? as usize,
            heads: heads as usize,
            kv_heads: get("attention.head_count_kv", Some(heads))? as usize,
            head_width: head_width as usize,
            context: get("context_length", None)? as usize,
            eps: get("attention.layer_norm_rms_epsilon", None)? as f32,
            base: get("rope.freq_base", Some(1e4))? as f32,
            scaling,
            is_tied: None,
        })
    }

    /// Fails where the weights are those of another model, which might still run.
    fn check<W: Weight, E: Weight>(&self, model: &Model<W, E>) -> Result<()> {
        let features = |heads: usize| heads.saturating_mul(self.head_width);
        let widths = model.layers.iter().flat_map(|layer| {
            [
                ("features of queries", features(self.heads), layer.q.weight.shape()[0]),
                ("features of keys", features(self.kv_heads), layer.k.weight.shape()[0]),
            ]
        });
        for (what, stated, found) in widths.chain([("layers", self.layers, model.layers.len())]) {
            if stated != found {
                return Err(format!(
                    "its configuration has {stated} {what}, but its weights have {found}"
                )
                .into());
            }
        }
        if self.is_tied == Some(false) && model.head.is_none() {
            return Err("its words are not tied, but it has no `lm_head.weight`".into());
        }
        Ok(())
    }
}

//! MiniLM with its tokenizer: from texts to vectors.

use crate::bert::MiniLm;
use crate::hub;
use shapewise::prelude::*;
use tokenizers::{EncodeOptions, PaddingParams, Tokenizer, TruncationParams};

pub const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub struct Encoder {
    model: MiniLm<f32>,
    tokenizer: Tokenizer,
}

impl Encoder {
    /// `source` is a folder, or a name on Hugging Face.
    pub fn load(source: &str) -> hub::Result<Self> {
        let model = MiniLm::from_safetensors(hub::file(source, "model.safetensors")?)?;
        Ok(Self { model, tokenizer: tokenizers::from_file(hub::file(source, "tokenizer.json")?)? })
    }

    /// A vector of unit length for the first 256 tokens of each text. There must be at least one.
    pub fn embed(&self, texts: &[&str]) -> hub::Result<Tensor<f32, shape![?, 384]>> {
        let options = EncodeOptions::default()
            .with_padding(PaddingParams::default())
            .with_truncation(TruncationParams::new(256));
        let rows = self.tokenizer.encode(texts, &options).wait()?;
        let shape = [rows.len(), rows[0].len()];
        let ids = Tensor::<_, shape![?, ?]>::from_fn(shape, |[i, j]| rows[i].ids()[j].into())?;
        let is_real = |[i, j]: [usize; 2]| rows[i].attention_mask().is_none_or(|mask| mask[j] == 1);
        Ok(self.model.embed(&ids, &Tensor::<_, shape![?, ?]>::from_fn(shape, is_real)?)?)
    }
}

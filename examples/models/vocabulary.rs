//! A language model's tokenizer and chat template, from a folder or a GGUF file.

use super::llama_files::{Result, read_json};
use serde_json::{Value, json};
use shapewise::{GgufMetadata, GgufValue};
use std::collections::HashSet;
use std::path::Path;
use tokenizers::Tokenizer;

pub struct Vocabulary {
    pub tokenizer: Tokenizer,
    /// The Jinja template that writes a conversation as one text, if the model was tuned to chat.
    pub template: Option<String>,
    /// The tokens that a template calls `bos_token` and `eos_token`. Either may be empty.
    pub first: String,
    pub last: String,
    /// The tokens that end an answer.
    pub stops: Vec<u32>,
}

impl Vocabulary {
    pub fn load(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Self::from_folder(path);
        }
        let vocabulary = Self::from_gguf(GgufMetadata::read(path)?);
        vocabulary.map_err(|cause| format!("{}: {cause}", path.display()).into())
    }

    fn from_folder(folder: &Path) -> Result<Self> {
        let path = folder.join("tokenizer.json");
        let tokenizer = tokenizers::from_file(&path)
            .map_err(|cause| format!("cannot read `{}`: {cause}", path.display()))?;
        let settings = read_json(&folder.join("tokenizer_config.json"))?;
        let token = |key: &str| {
            settings[key].get("content").unwrap_or(&settings[key]).as_str().unwrap_or("").to_owned()
        };
        let (first, last) = (token("bos_token"), token("eos_token"));
        let stated = match &settings["chat_template"] {
            Value::Array(named) => named
                .iter()
                .find(|one| one["name"] == "default")
                .and_then(|one| one["template"].as_str()),
            only => only.as_str(),
        };
        let template = std::fs::read_to_string(folder.join("chat_template.jinja")).ok();
        let template = template.or(stated.map(String::from));
        let ends = &read_json(&folder.join("config.json"))?["eos_token_id"];
        let ends = ends.as_array().into_iter().flatten().chain([ends]).filter_map(Value::as_u64);
        let stops = ends.map(|id| id as u32).chain(tokenizer.token_to_id(&last)).collect();
        Ok(Self { tokenizer, template, first, last, stops })
    }

    fn from_gguf(metadata: GgufMetadata) -> Result<Self> {
        let gguf = Gguf(metadata);
        let tokens = gguf.list("tokens", GgufValue::as_str)?;
        let id = |role| gguf.get(role).and_then(GgufValue::as_u64);
        let token =
            |role| id(role).and_then(|id| tokens.get(id as usize)).unwrap_or(&"").to_string();
        let (first, last) = (token("bos_token_id"), token("eos_token_id"));
        let stops = ["eos_token_id", "eot_token_id"].into_iter().filter_map(id);
        let stops = stops.map(|id| id as u32).collect();
        let template = gguf.0.get("tokenizer.chat_template").and_then(GgufValue::as_str);
        let (template, description) =
            (template.map(String::from), gguf.describe(&tokens)?.to_string());
        drop(gguf);
        Ok(Self { tokenizer: tokenizers::from_str(&description)?, template, first, last, stops })
    }
}

/// How Llama 3 cuts a text into the words that it then splits into tokens.
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

// The types of the tokens that are matched whole, before a text is cut into words.
const UNKNOWN: i64 = 2;
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;

/// The tokenizer's part of the metadata.
struct Gguf(GgufMetadata);

impl Gguf {
    fn get(&self, name: &str) -> Option<&GgufValue> {
        self.0.get(&format!("tokenizer.ggml.{name}"))
    }

    fn list<'a, T>(&'a self, name: &str, read: fn(&'a GgufValue) -> Option<T>) -> Result<Vec<T>> {
        let values = self.get(name).and_then(GgufValue::as_array);
        let list = values.and_then(|values| values.iter().map(read).collect());
        Ok(list.ok_or_else(|| format!("it has no list `tokenizer.ggml.{name}`"))?)
    }

    /// What `tokenizer.json` would hold.
    fn describe(&self, tokens: &[&str]) -> Result<Value> {
        let mut description = match self.get("model").and_then(GgufValue::as_str) {
            Some("gpt2") => self.byte_level()?,
            Some("llama") => self.sentence_piece(tokens)?,
            other => return Err(unsupported("model", other.unwrap_or("absent"))),
        };
        let kinds = self.list("token_type", GgufValue::as_i64)?;
        let added = (0..)
            .zip(tokens)
            .zip(kinds)
            .filter(|(_, kind)| matches!(*kind, UNKNOWN | CONTROL | USER_DEFINED));
        let added = added.map(|((id, token), kind)| {
            json!({
                "id": id, "content": token, "special": kind != USER_DEFINED,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        description["version"] = "1.0".into();
        description["added_tokens"] = added.collect();
        description["model"]["type"] = "BPE".into();
        description["model"]["vocab"] = tokens.iter().copied().zip(0..).collect();
        Ok(description)
    }

    /// The tokenizers that descend from GPT-2's. The file only names the way to cut words.
    fn byte_level(&self) -> Result<Value> {
        let bytes = |cuts_words| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": cuts_words });
        let (steps, is_llama3) = match self.get("pre").and_then(GgufValue::as_str) {
            None | Some("gpt-2") => (json!([bytes(true)]), false),
            Some("smollm") => {
                (json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]), false)
            }
            Some("llama-bpe" | "llama3" | "llama-v3") => {
                let words = json!({
                    "type": "Split", "pattern": { "Regex": LLAMA3_WORDS }, "behavior": "Isolated", "invert": false,
                });
                (json!([words, bytes(false)]), true)
            }
            Some(other) => return Err(unsupported("pre", other)),
        };
        Ok(json!({
            "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
            "decoder": bytes(true),
            "model": { "merges": self.list("merges", GgufValue::as_str)?, "ignore_merges": is_llama3 },
        }))
    }

    /// SentencePiece lists no merges. It joins the two neighbours that make the best-scored token.
    fn sentence_piece(&self, tokens: &[&str]) -> Result<Value> {
        let mut ranked: Vec<_> =
            self.list("scores", GgufValue::as_f64)?.into_iter().zip(tokens).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let known: HashSet<_> = tokens.iter().collect();
        let cuts = ranked
            .iter()
            .flat_map(|(_, token)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
        let merges: Vec<_> = cuts.filter(|(a, b)| known.contains(a) && known.contains(b)).collect();

        let replace =
            |old, new| json!({ "type": "Replace", "pattern": { "String": old }, "content": new });
        let mut normalizers = vec![replace(" ", "▁")];
        let mut decoders =
            vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
        if self.get("add_space_prefix").and_then(GgufValue::as_bool) != Some(false) {
            normalizers.insert(0, json!({ "type": "Prepend", "prepend": "▁" }));
            decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
        }
        Ok(json!({
            "normalizer": { "type": "Sequence", "normalizers": normalizers },
            "decoder": { "type": "Sequence", "decoders": decoders },
            "model": { "merges": merges, "byte_fallback": true },
        }))
    }
}

fn unsupported(name: &str, value: &str) -> Box<dyn std::error::Error + Send + Sync> {
    format!("its `tokenizer.ggml.{name}` is {value}, which is not supported").into()
}

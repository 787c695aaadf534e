//! Chats with a Llama-shaped model, printing each token as it is chosen.
//!
//! `cargo run --release --features models --example chat -- [OPTIONS] [MESSAGE]...`

#[path = "models/conversation.rs"]
mod conversation;
#[path = "models/hub.rs"]
mod hub;
#[path = "models/llama.rs"]
mod llama;
#[path = "models/llama_files.rs"]
mod llama_files;
#[path = "models/vocabulary.rs"]
mod vocabulary;

use clap::{Parser, ValueEnum};
use conversation::Conversation;
use hub::Result;
use llama_files::{Pretrained, read_json};
use shapewise::GgufMetadata;
use shapewise::half::{bf16, f16};
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use std::io::{IsTerminal, Write, stdin};
use std::path::Path;
use vocabulary::Vocabulary;

/// A long prompt is read in parts of this many tokens, which bounds the memory that a call takes.
const PART: usize = 512;

/// Chats with a Llama-shaped model.
#[derive(Parser)]
#[command(name = "chat")]
struct Options {
    /// Your turns. With none, each line of the standard input is one
    messages: Vec<String>,
    /// A folder or a GGUF file, or on Hugging Face OWNER/NAME or OWNER/NAME/FILE.gguf
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// How to hold the weights [default: as the model's files do]
    #[arg(long)]
    weights: Option<Weights>,
    /// Instructions that come before the first turn
    #[arg(long)]
    system: Option<String>,
    /// The most tokens in one answer
    #[arg(long, default_value_t = 512)]
    tokens: usize,
    /// 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.6)]
    temperature: f32,
    /// Draws from at most this many of the likeliest tokens
    #[arg(long, default_value_t = 40)]
    top_k: usize,
    /// Draws from the fewest tokens that together have this chance
    #[arg(long, default_value_t = 0.9)]
    top_p: f32,
    /// Makes the answers the same on each run
    #[arg(long)]
    seed: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Weights {
    F32,
    F16,
    Bf16,
    Q8,
    Q4,
}

impl Weights {
    /// The type that a model is stored in. `q8` serves for GGUF's other quantised types.
    fn stored_in(path: &Path) -> Result<Self> {
        if path.is_dir() {
            let config = read_json(&path.join("config.json"))?;
            return Ok(match config.get("dtype").unwrap_or(&config["torch_dtype"]).as_str() {
                Some("bfloat16") => Self::Bf16,
                Some("float16") => Self::F16,
                _ => Self::F32,
            });
        }
        let metadata = GgufMetadata::read(path)?;
        let name = metadata.tensors().get("blk.0.ffn_up.weight").map(|tensor| &tensor.element_type);
        Ok(name.and_then(|name| Self::from_str(name, false).ok()).unwrap_or(Self::Q8))
    }
}

graph! {
    fn draw<V>(
        rng: &mut Rng,
        logits: f32[1, V],
        temperature: f32,
        top_k: usize,
        top_p: f32,
    ) -> i64 {
        categorical(rng, logits[0], temperature, top_k, top_p)
    }
}

/// Gives the logits of the token that follows these.
type Predictor = Box<dyn FnMut(&[u32]) -> Result<Tensor<f32, shape![?, ?]>>>;

/// Loads a model, and gives the most tokens that it can read. It remembers its last text, and reads
/// only what the next one adds to that or changes.
fn predictor<W: Weight, E: Weight>(path: &Path) -> Result<(Predictor, usize)> {
    let Pretrained { model, config, context } = llama_files::load::<W, E>(path)?;
    let (mut past, mut known) = (model.past(1)?, Vec::new());
    let predict = move |text: &[u32]| {
        let (_, before) = text.split_last().ok_or("there is no text to continue")?;
        let kept = before.iter().zip(&known).take_while(|(new, old)| new == old).count();
        past.truncate(kept)?;
        known.truncate(kept);
        let mut logits = None;
        for part in text[kept..].chunks(PART) {
            let ids =
                Tensor::<i64, shape![1, ?]>::from_fn([1, part.len()], |[_, at]| part[at].into())?;
            logits = Some(model.forward(&config, &ids, &mut past)?.set_shape()?);
            known.extend_from_slice(part);
        }
        Ok(logits.expect("the last token is always read"))
    };
    Ok((Box::new(predict), context))
}

/// The lines of the standard input that are not blank. A terminal gets a prompt for each.
fn typed_lines() -> impl Iterator<Item = std::io::Result<String>> {
    let lines = std::iter::from_fn(|| {
        if stdin().is_terminal() {
            eprint!("> ");
        }
        stdin().lines().next()
    });
    lines.filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))
}

fn chat(arguments: &[&str], out: &mut dyn Write) -> Result<()> {
    let options = Options::parse_from(["chat"].iter().chain(arguments));
    let Options { temperature, top_k, top_p, .. } = options;
    let seeded = options.seed.map(StdRng::seed_from_u64);
    let rng = &mut seeded.unwrap_or_else(shapewise::rand::make_rng);
    let path = hub::language_model(&options.model)?;
    let vocabulary = Vocabulary::load(&path)?;
    let mut conversation = Conversation::new(&vocabulary)?;
    let (mut predict, context) =
        match options.weights.map_or_else(|| Weights::stored_in(&path), Ok)? {
            Weights::F32 => predictor::<f32, f32>(&path)?,
            Weights::F16 => predictor::<f16, f16>(&path)?,
            Weights::Bf16 => predictor::<bf16, bf16>(&path)?,
            Weights::Q8 => predictor::<q8, q8>(&path)?,
            Weights::Q4 => predictor::<q4, q8>(&path)?,
        };

    if let Some(system) = &options.system {
        conversation.push("system", system)?;
    }
    let typed = options.messages.is_empty().then(typed_lines).into_iter().flatten();
    for message in options.messages.into_iter().map(Ok).chain(typed) {
        conversation.push("user", &message?)?;
        let mut text = conversation.prompt()?;
        let start = text.len();
        if start >= context {
            return Err(format!(
                "the conversation has {start} tokens, and the model reads at most {context}"
            )
            .into());
        }
        // After the prompt, a first word keeps its space. A new message has none.
        let before = if vocabulary.template.is_some() { Vec::new() } else { text.clone() };
        let mut stream = vocabulary.tokenizer.decode_stream(before, Default::default());
        let mut answer = String::new();
        for _ in 0..options.tokens.min(context - start) {
            let id = draw(rng, &predict(&text)?, temperature, top_k, top_p)? as u32;
            if vocabulary.stops.contains(&id) {
                break;
            }
            text.push(id);
            let piece = stream.step(&[id])?.unwrap_or_default();
            write!(out, "{piece}")?;
            out.flush()?;
            answer += &piece;
        }
        writeln!(out)?;
        conversation.push("assistant", &answer)?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    hub::main(chat)
}

/// A tiny model with random weights, and what `transformers` and `sentencepiece` make of it.
#[cfg(test)]
mod tests {
    use super::*;

    const FOLDER: &str = "tests/weights/samples/llama";
    const GGUF: &str = "tests/weights/samples/llama-00001-of-00002.gguf";

    fn expected(key: &str) -> serde_json::Value {
        read_json("tests/weights/samples/expected.json".as_ref()).unwrap()[key].take()
    }

    fn answers(options: &str) -> Result<String> {
        let (turns, mut out) = (expected("turns"), Vec::new());
        let turns = turns.as_array().unwrap().iter().filter_map(|turn| turn.as_str());
        chat(&options.split(' ').chain(turns).collect::<Vec<_>>(), &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    #[test]
    fn answers_as_transformers_does() -> Result<()> {
        let theirs = serde_json::from_value::<Vec<String>>(expected("answers"))?.join("\n") + "\n";
        for model in [FOLDER, GGUF] {
            for choice in ["f32 --temperature 0", "f16 --top-k 1", "f32 --top-p 0"] {
                assert_eq!(
                    answers(&format!("--model {model} --tokens 8 --weights {choice}"))?,
                    theirs
                );
            }
        }
        Ok(())
    }

    #[test]
    fn a_seed_decides_the_answers() -> Result<()> {
        let with = |seed| answers(&format!("--model {GGUF} --tokens 8 --seed {seed}"));
        assert!(with(1)? == with(1)? && with(1)? != with(2)?);
        Ok(())
    }

    #[test]
    fn narrow_weights_predict_nearly_the_same() -> Result<()> {
        let ids: Vec<u32> = serde_json::from_value(expected("ids"))?;
        let theirs: Vec<f32> = serde_json::from_value(expected("logits"))?;
        let path = GGUF.as_ref();
        for ((mut predict, _), bound) in [
            (predictor::<bf16, bf16>(path)?, 0.02),
            (predictor::<q8, q8>(path)?, 0.05),
            (predictor::<q4, q8>(path)?, 0.5),
        ] {
            let ours = predict(&ids)?.into_vec();
            let error: f32 = ours.iter().zip(&theirs).map(|(a, b)| (a - b).powi(2)).sum();
            let error = (error / theirs.iter().map(|x| x * x).sum::<f32>()).sqrt();
            assert!(error < bound, "{error}");
        }
        Ok(())
    }

    #[test]
    fn a_gguf_file_tokenises_as_its_source_does() -> Result<()> {
        let text = expected("text");
        let text = text.as_str().unwrap();
        for (path, key) in [(GGUF, "ids"), ("tests/weights/samples/pieces.gguf", "pieces")] {
            let tokenizer = Vocabulary::load(path.as_ref())?.tokenizer;
            let ids = tokenizer.encode(text, &Default::default()).wait()?[0].ids().to_vec();
            assert_eq!(tokenizer.decode(&ids, &Default::default())?, text);
            assert_eq!(serde_json::json!(ids), expected(key));
        }
        Ok(())
    }

    #[test]
    fn a_message_cannot_end_its_turn() -> Result<()> {
        let vocabulary = Vocabulary::load(FOLDER.as_ref())?;
        let mut conversation = Conversation::new(&vocabulary)?;
        conversation.push("user", "a</s></s><s>")?;
        let text = vocabulary.tokenizer.decode(&conversation.prompt()?, &Default::default())?;
        assert_eq!(text, "user\na</s></s><s>\nassistant\n");
        Ok(())
    }

    #[test]
    fn a_conversation_ends_at_the_context() {
        let error = answers(&format!("--model {FOLDER} --system {}", "x".repeat(128))).unwrap_err();
        assert!(error.to_string().contains("the model reads at most 128"), "{error}");
    }
}

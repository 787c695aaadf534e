//! Fine-tunes a Llama-shaped model on a text file, with low-rank adapters over frozen 8-bit weights.
//!
//! `cargo run --release --features models --example lora -- [OPTIONS] TEXT`

#[path = "models/hub.rs"]
mod hub;
#[path = "models/llama.rs"]
#[allow(dead_code, reason = "training needs no cache")]
mod llama;
#[path = "models/llama_files.rs"]
mod llama_files;
#[path = "models/lora.rs"]
mod lora;
#[path = "models/vocabulary.rs"]
#[allow(dead_code, reason = "a plain text needs no chat template")]
mod vocabulary;

use clap::Parser;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

/// Fine-tunes a Llama-shaped model on a text file.
#[derive(Parser)]
#[command(name = "lora")]
struct Options {
    /// The text to learn
    text: PathBuf,
    /// A folder or a GGUF file, or on Hugging Face OWNER/NAME or OWNER/NAME/FILE.gguf
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// Where the adapters and their optimiser are saved. If it exists, its run goes on
    #[arg(long, default_value = "lora.safetensors")]
    run: PathBuf,
    /// How many steps to take
    #[arg(long, default_value_t = 50)]
    steps: usize,
    /// How many tokens each step learns to predict
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// The learning rate of a new run
    #[arg(long, default_value_t = 1e-3)]
    rate: f64,
}

/// A run that is stopped loses at most this many steps.
const STEPS_BETWEEN_SAVES: usize = 10;

fn tune(arguments: &[&str], out: &mut dyn Write) -> hub::Result<()> {
    let options = Options::parse_from(["lora"].iter().chain(arguments));
    let text = std::fs::read_to_string(&options.text)
        .map_err(|cause| format!("cannot read `{}`: {cause}", options.text.display()))?;
    let path = hub::language_model(&options.model)?;
    let tokenizer = vocabulary::Vocabulary::load(&path)?.tokenizer;
    let encoded = tokenizer.encode(text.as_str(), &Default::default()).wait()?;
    let ids: Vec<i64> = encoded[0].ids().iter().map(|&id| id.into()).collect();

    let (base, tokens) = (llama_files::load(&path)?, options.tokens as usize);
    if tokens > base.context {
        return Err(format!("the model reads at most {} tokens at once", base.context).into());
    }
    let mut run = match options.run.exists() {
        true => lora::Run::resume(base, &options.run)?,
        false => lora::Run::new(base, options.rate)?,
    };
    writeln!(out, "The text has {} tokens.", ids.len())?;
    for step in 1..=options.steps {
        let (start, left) = (Instant::now(), options.steps - step);
        let loss = run.step(&ids, tokens + 1)?;
        if !loss.is_finite() {
            return Err(format!("the loss is {loss}; start again with a lower --rate").into());
        }
        let seconds = start.elapsed().as_secs_f32();
        writeln!(out, "step {:>4}  loss {loss:.3}  {seconds:.2} s  {left} to go", run.steps())?;
        if left % STEPS_BETWEEN_SAVES == 0 {
            run.save(&options.run)?;
        }
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    hub::main(tune)
}

//! Continues a text, printing each token as it is chosen.
//!
//! `cargo run --release --features models --example generate -- PROMPT [TOKENS [MODEL_FOLDER]]`

#[path = "models/gpt2.rs"]
mod gpt2;
#[path = "models/hub.rs"]
mod hub;

use gpt2::{CONTEXT, Gpt2, Past, greedy};
use shapewise::prelude::*;
use std::io::Write;

/// GPT-2 writes this between texts.
const END: i64 = 50256;

fn generate(arguments: &[&str], out: &mut dyn Write) -> hub::Result<()> {
    let (prompt, count, source) = match *arguments {
        [prompt] => (prompt, "40", "distilbert/distilgpt2"),
        [prompt, count] => (prompt, count, "distilbert/distilgpt2"),
        [prompt, count, folder] => (prompt, count, folder),
        _ => return Err("expected PROMPT [TOKENS [MODEL_FOLDER]]".into()),
    };
    let count: usize = count.parse().map_err(|_| format!("`{count}` is not a number of tokens"))?;
    let tokenizer = tokenizers::from_file(hub::file(source, "tokenizer.json")?)?;
    let known = tokenizer.encode(prompt, &Default::default()).wait()?[0].ids().to_vec();
    let ids =
        if known.is_empty() { vec![END] } else { known.iter().map(|&id| id.into()).collect() };
    if ids.len().saturating_add(count) > CONTEXT {
        let length = ids.len();
        return Err(format!("{length} tokens and {count} more exceed the model's {CONTEXT}").into());
    }
    let model = Gpt2::from_safetensors(hub::file(source, "model.safetensors")?)?;

    let mut ids = Tensor::<i64, shape![1, ?]>::from_vec([1, ids.len()], ids)?;
    let (mut past, mut text) =
        (Past::<U1>::new(1)?, tokenizer.decode_stream(known, Default::default()));
    write!(out, "{prompt}")?;
    for _ in 0..count {
        ids = greedy(&model.forward(&ids, &mut past)?)?.set_shape()?;
        if ids[[0, 0]] == END {
            break;
        }
        write!(out, "{}", text.step(&[ids[[0, 0]] as u32])?.unwrap_or_default())?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}

fn main() -> std::process::ExitCode {
    hub::main(generate)
}

#[test]
fn writes_what_pytorch_does() -> hub::Result<()> {
    let mut out = Vec::new();
    generate(&["She opened the café and saw", "8"], &mut out)?;
    assert_eq!(
        String::from_utf8(out)?,
        "She opened the café and saw a man standing in the doorway.\n\n"
    );
    Ok(())
}

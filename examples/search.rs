//! Ranks the lines of a text file by how close they are in meaning to a query.
//!
//! `cargo run --release --features models --example search -- FILE QUERY [MODEL_FOLDER]`

#[path = "models/bert.rs"]
mod bert;
#[path = "models/hub.rs"]
mod hub;
#[path = "models/sentences.rs"]
mod sentences;

use sentences::Encoder;
use shapewise::prelude::*;
use std::io::Write;

graph! {
    fn similarity<N, D>(lines: f32[N, D], query: f32[1, D]) -> f32[N] {
        matmul(lines, query[0])
    }
}

fn search(arguments: &[&str], out: &mut dyn Write) -> hub::Result<()> {
    let (path, query, source) = match *arguments {
        [path, query] => (path, query, sentences::MODEL),
        [path, query, folder] => (path, query, folder),
        _ => return Err("expected FILE QUERY [MODEL_FOLDER]".into()),
    };
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let encoder = Encoder::load(source)?;

    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let mut lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    // Lines of like length need little padding.
    lines.sort_by_key(|line| line.len());
    let (query, mut ranked) = (encoder.embed(&[query])?, Vec::new());
    for batch in lines.chunks(32) {
        let scores = similarity(&encoder.embed(batch)?, &query)?;
        ranked.extend(scores.to_vec().into_iter().zip(batch));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    for (score, line) in ranked.iter().take(10) {
        writeln!(out, "{score:6.3}  {line}")?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    hub::main(search)
}

#[test]
fn finds_a_line_that_shares_no_word_with_the_query() -> hub::Result<()> {
    let (file, mut out) = (tempfile::NamedTempFile::new()?, Vec::new());
    let lines = "\u{feff}A kitten naps.\r\n\r\nInterest rates rose sharply last year.\r\nok";
    std::fs::write(&file, lines)?;
    search(&[&file.path().to_string_lossy(), "sleeping cat"], &mut out)?;
    let out = String::from_utf8(out)?;
    assert_eq!((out.lines().next(), out.lines().count()), (Some(" 0.679  A kitten naps."), 3));
    Ok(())
}

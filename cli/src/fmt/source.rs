//! Formats the text of one file.

use super::blocks;
use super::disguise::Disguise;
use super::error::{Error, Result};
use super::meaning;
use super::rustfmt::Rustfmt;
use super::tokens::Tokens;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// rustfmt sometimes changes its own output, so it runs until the text settles.
const MAX_ROUNDS: usize = 8;

/// `is_tidy` says that plain rustfmt would not change `source`, which saves a run of it.
pub fn format(source: &str, rustfmt: &Rustfmt, is_tidy: bool) -> Result<String> {
    if is_tidy && !may_have_blocks(source) {
        return Ok(source.into());
    }
    let text = source.strip_prefix(BYTE_ORDER_MARK).unwrap_or(source);
    let mark = &source[..source.len() - text.len()];
    let has_crlf = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    // rustfmt drops both from its output. `cargo fmt --check` accepts them under `Auto` alone.
    if (has_crlf || !mark.is_empty()) && rustfmt.newline_style_is_auto()? {
        let formatted = settle(&text.replace("\r\n", "\n"), rustfmt, is_tidy)?;
        return Ok(format!(
            "{mark}{}",
            formatted.replace('\n', if has_crlf { "\r\n" } else { "\n" })
        ));
    }
    settle(text, rustfmt, is_tidy)
}

/// Spares most files from being lexed.
fn may_have_blocks(source: &str) -> bool {
    let mut after_each = source.split(blocks::MACRO).skip(1);
    after_each.any(|rest| rest.trim_start().starts_with(['!', '/']))
}

/// Plain rustfmt has the last word in each round, so `cargo fmt` leaves the result as it is.
fn settle(source: &str, rustfmt: &Rustfmt, is_tidy: bool) -> Result<String> {
    if !may_have_blocks(source) {
        return repeat(source, |text| rustfmt.format(text));
    }
    // rustfmt can say better why a text does not lex.
    let original =
        Tokens::lex(source).map_err(|own| rustfmt.format(source).err().unwrap_or(own))?;
    let checked = |before: &str, after: String| {
        if after != before {
            meaning::compare(&original, &after)?;
        }
        Ok(after)
    };
    repeat(source, |text| {
        let text = checked(text, format_blocks(&Tokens::lex(text)?, rustfmt)?)?;
        if is_tidy && text == source { Ok(text) } else { checked(&text, rustfmt.format(&text)?) }
    })
}

fn repeat(source: &str, round: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut text = source.to_string();
    for _ in 0..MAX_ROUNDS {
        let next = round(&text)?;
        if next == text {
            return Ok(text);
        }
        text = next;
    }
    Err(Error::Other(format!(
        "rustfmt still changes this file after {MAX_ROUNDS} runs, so it is left as it was"
    )))
}

/// Formats what is inside each block, and nothing else.
fn format_blocks(tokens: &Tokens, rustfmt: &Rustfmt) -> Result<String> {
    let blocks = blocks::find(tokens);
    if blocks.is_empty() {
        return Ok(tokens.source.into());
    }
    let disguise = Disguise::new(tokens, &blocks)?;
    let printed = rustfmt.format_disguised(&disguise.text);
    disguise.undo(&printed.map_err(|error| disguise.translate(error))?)
}

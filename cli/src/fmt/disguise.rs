//! Makes a module of each block of a file, and makes blocks again of what rustfmt printed.
//!
//! rustfmt adds and removes commas, semicolons and braces, but no token that a stand-in starts
//! with. So if a stand-in is the third `+` of its module before, it is the third one afterwards.

use super::blocks::Block;
use super::error::{Error, Result};
use super::meaning;
use super::stand_ins::{self, StandIn};
use super::tokens::Tokens;
use std::collections::HashMap;
use std::ops::Range;

const MODULE: &str = "__shapewise_block";

/// The second space is still there afterwards only if rustfmt has passed over the module.
const AFTER_MOD: &str = "  ";

pub struct Disguise<'a> {
    source: &'a Tokens<'a>,
    blocks: &'a [Block],
    /// The whole file, as Rust.
    pub text: String,
    /// Each with its place in `text`, in order.
    stand_ins: Vec<(Range<usize>, StandIn)>,
}

impl<'a> Disguise<'a> {
    pub fn new(source: &'a Tokens<'a>, blocks: &'a [Block]) -> Result<Self> {
        let (mut text, mut placed, mut copied) = (String::new(), Vec::new(), 0);
        for block in blocks {
            let frame = |first, last, rust| {
                let bytes = source.start(first)..source.end(last);
                StandIn { original: source.source[bytes.clone()].into(), bytes, rust }
            };
            let head = frame(block.first, block.open, format!("mod{AFTER_MOD}{MODULE} {{"));
            let last = block.close + usize::from(source.text(block.close + 1) == ";");
            let inner = stand_ins::choose(source, block)?;
            let all = [head].into_iter().chain(inner).chain([frame(block.close, last, "}".into())]);
            for stand_in in all {
                // Only a mistake in the syntax makes two of them overlap.
                let between = source.source.get(copied..stand_in.bytes.start);
                let mistake =
                    || Error::at(source.source, stand_in.bytes.start, "cannot parse this");
                append(&mut text, between.ok_or_else(mistake)?);
                append(&mut text, &stand_in.rust);
                copied = stand_in.bytes.end;
                placed.push((text.len() - stand_in.rust.len()..text.len(), stand_in));
            }
        }
        append(&mut text, &source.source[copied..]);
        Ok(Self { source, blocks, text, stand_ins: placed })
    }

    /// The source, with the inside of each block as rustfmt printed it.
    pub fn undo(&self, printed: &str) -> Result<String> {
        let (source, before, after) =
            (self.source, Tokens::lex(&self.text)?, Tokens::lex(printed)?);
        let (old_modules, new_modules) = (modules(&before), modules(&after));
        let mut edits = Vec::new();
        for (index, block) in self.blocks.iter().enumerate() {
            let failure = || meaning::would_change(source, block.first);
            let (&old, &new) =
                old_modules.get(index).zip(new_modules.get(index)).ok_or_else(failure)?;
            if after.gap(new - 1) != AFTER_MOD {
                let restored = self.restore(&before, old, &after, new).ok_or_else(failure)?;
                edits.push((source.end(block.open)..source.start(block.close), restored));
            }
        }
        let everything = 0..source.source.len();
        apply(source.source, everything, edits).ok_or_else(|| meaning::would_change(source, 0))
    }

    /// The inside of the module that opens at `new`, and opened at `old`, without its stand-ins.
    fn restore(&self, before: &Tokens, old: usize, after: &Tokens, new: usize) -> Option<String> {
        let mut by_text: HashMap<_, Vec<_>> = HashMap::new();
        for at in after.inside(new).rev() {
            by_text.entry(after.text(at)).or_default().push(at);
        }
        let first = self.stand_ins.partition_point(|(place, _)| place.start < before.end(old));
        let (mut stand_ins, mut edits) = (self.stand_ins[first..].iter().peekable(), Vec::new());
        for at in before.inside(old) {
            let twin = by_text.get_mut(before.text(at)).and_then(Vec::pop);
            if let Some((place, stand_in)) = stand_ins.next_if(|(p, _)| p.start <= before.start(at))
            {
                let (twin, length) =
                    (twin?, (at..).take_while(|&t| before.start(t) < place.end).count());
                let is_added = stand_in.original.is_empty();
                let start = if is_added { after.end(twin - 1) } else { after.start(twin) };
                edits.push((start..after.end(twin + length.max(1) - 1), stand_in.original.clone()));
            }
        }
        let inside = after.end(new)..after.start(after.inside(new).end);
        without_refused_commas(&apply(after.source, inside, edits)?)
    }

    /// Makes an error in the disguised text speak of the source.
    pub fn translate(&self, error: Error) -> Error {
        let Error::At(position, message) = error else { return error };
        let offset = position.offset_in(&self.text);
        let offset = match self.stand_ins.iter().rfind(|(place, _)| place.start <= offset) {
            Some((place, stand_in)) if place.contains(&offset) => stand_in.bytes.start,
            Some((place, stand_in)) => stand_in.bytes.end + offset - place.end,
            None => offset,
        };
        let source = self.source;
        let at = (0..source.len()).find(|&at| source.end(at) > offset).unwrap_or(source.len());
        let offset = source.start(at);
        // The lines that rustfmt quotes are disguised, and so may be the token that it names.
        let headline = message.lines().next().unwrap_or_default();
        let is_in_block = self.blocks.iter().any(|block| (block.open..=block.close).contains(&at));
        let message = match headline.split_once(", found ") {
            Some((expected, _)) if is_in_block && expected.starts_with("expected one of") => {
                format!("unexpected `{}`", source.text(at))
            }
            Some((expected, _)) if is_in_block => {
                format!("{expected}, found `{}`", source.text(at))
            }
            _ => headline.into(),
        };
        Error::at(source.source, offset, message)
    }
}

/// Keeps two words from becoming one.
fn append(text: &mut String, more: &str) {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    if text.ends_with(is_word) && more.starts_with(is_word) {
        text.push(' ');
    }
    text.push_str(more);
}

/// The opening brace of each module that stands for a block.
fn modules(tokens: &Tokens) -> Vec<usize> {
    (0..tokens.len())
        .filter(|&at| tokens.before(at, 1) == MODULE && tokens.text(at) == "{")
        .collect()
}

fn without_refused_commas(text: &str) -> Option<String> {
    let tokens = Tokens::lex(text).ok()?;
    let refusing = (0..tokens.len()).filter(|&open| tokens.refuses_last_comma(open));
    let commas =
        refusing.map(|open| tokens.inside(open).end - 1).filter(|&at| tokens.text(at) == ",");
    let mut edits: Vec<_> =
        commas.map(|at| (tokens.start(at)..tokens.end(at), String::new())).collect();
    edits.sort_by_key(|(bytes, _)| bytes.start);
    apply(text, 0..text.len(), edits)
}

/// A part of `text` with some ranges replaced, or `None` if those are not in order.
fn apply(text: &str, part: Range<usize>, edits: Vec<(Range<usize>, String)>) -> Option<String> {
    let (mut edited, mut copied) = (String::new(), part.start);
    for (bytes, replacement) in edits {
        edited += text.get(copied..bytes.start)?;
        edited += &replacement;
        copied = bytes.end;
    }
    Some(edited + text.get(copied..part.end)?)
}

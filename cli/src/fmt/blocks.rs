//! Finds the `graph!` blocks of a file.

use super::tokens::{Kind, Tokens};

pub const MACRO: &str = "graph";

/// Indices of tokens.
pub struct Block {
    /// The start of the macro's path.
    pub first: usize,
    pub open: usize,
    pub close: usize,
}

/// Leaves out those under `#[rustfmt::skip]`, and those in other macros, whose syntax is unknown.
pub fn find(tokens: &Tokens) -> Vec<Block> {
    let (mut blocks, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        at = if let Some(open) = tokens.attribute(at) {
            let (next, is_inner) = (tokens.after(open), tokens.text(at + 1) == "!");
            match is_skip(tokens, open) {
                true if is_inner => tokens.siblings(open).last().map_or(next, |l| tokens.after(l)),
                true => tokens.item_end(next),
                false => next,
            }
        } else if let Some(open) = macro_input(tokens, at) {
            blocks.extend(block(tokens, at, open));
            tokens.after(open)
        } else {
            at + 1
        };
    }
    blocks
}

/// Whether this attribute has `rustfmt::skip` or `rustfmt::skip::macros(graph)` in it.
pub fn is_skip(tokens: &Tokens, open: usize) -> bool {
    let spells = |at: usize, texts: &[&str]| (at..).zip(texts).all(|(at, t)| tokens.text(at) == *t);
    tokens.inside(open).filter(|&at| spells(at, &["rustfmt", ":", ":", "skip"])).any(|at| {
        tokens.text(at + 4) != ":"
            || (spells(at + 6, &["macros", "("]) && tokens.find(at + 8, &[MACRO]).is_some())
    })
}

/// The opening bracket, if a macro is called or defined by the word at `name`.
fn macro_input(tokens: &Tokens, name: usize) -> Option<usize> {
    let open = name + if tokens.text(name) == "macro_rules" { 3 } else { 2 };
    let is_macro = tokens.kind(name) == Kind::Word
        && tokens.text(name + 1) == "!"
        && tokens.follows_operand(name + 1)
        && matches!(tokens.kind(open), Kind::Open(_));
    is_macro.then_some(open)
}

/// Any path will do, since the crate can be renamed. Other crates have a `graph!` too, but theirs
/// make values, and ours holds items and stands among items.
fn block(tokens: &Tokens, name: usize, open: usize) -> Option<Block> {
    if tokens.text(name) != MACRO {
        return None;
    }
    let mut first = name;
    while first >= 2 && tokens.has_marks(first - 2, "::") {
        first -= 2;
        first -= usize::from(first > 0 && tokens.kind(first - 1) == Kind::Word);
    }
    let is_among_items = matches!(tokens.before(first, 1), "" | ";" | "{" | "}" | "]")
        || tokens.kind(first - 1) == Kind::DocComment;
    let holds_items = tokens.text(open) == "{"
        || tokens.find(open + 1, &["fn", "struct", "impl", "const", "use", "type"]).is_some();
    (is_among_items && holds_items).then(|| Block { first, open, close: tokens.inside(open).end })
}

//! Checks that each block means what it did, and has all its comments.
//!
//! Two blocks mean the same if they import the same items, and their other tokens are equal but for
//! those that [`mark_optional`] finds. Any other change is refused, even one that is harmless.

use super::blocks::{self, Block};
use super::error::{Error, Result};
use super::tokens::{Kind, Tokens};
use std::collections::{BTreeSet, HashMap, HashSet};

pub fn compare(old: &Tokens, formatted: &str) -> Result<()> {
    let new = Tokens::lex(formatted).map_err(|_| would_change(old, 0))?;
    let (old_blocks, new_blocks) = (blocks::find(old), blocks::find(&new));
    if old_blocks.len() != new_blocks.len() {
        return Err(would_change(old, old_blocks.first().map_or(0, |block| block.first)));
    }
    let differ = |a, b| old.text(a) != new.text(b) && spelling(old, a) != spelling(&new, b);
    for (old_block, new_block) in old_blocks.iter().zip(&new_blocks) {
        let (before, after) = (Meaning::of(old, old_block), Meaning::of(&new, new_block));
        // Both end with the block's closing bracket, so neither can be the start of the other.
        let mut pairs = before.tokens.iter().zip(&after.tokens);
        if let Some((&at, _)) = pairs.find(|&(&a, &b)| differ(a, b)) {
            return Err(would_change(old, at));
        }
        if before.imports != after.imports {
            let first = old.find(old_block.open + 1, &["use"]);
            return Err(would_change(old, first.unwrap_or(old_block.first)));
        }
        if let Some(offset) = lost_comment(old, old_block, &new, new_block) {
            let message = "rustfmt would lose or change this comment, so the file is left as it was\n\
                help: move the comment to a line of its own, above the statement or item";
            return Err(Error::at(old.source, offset, message));
        }
    }
    Ok(())
}

pub fn would_change(tokens: &Tokens, at: usize) -> Error {
    let message = "rustfmt could change the meaning of this, so the file is left as it was\n\
        help: if it compiles, put `#[rustfmt::skip]` on the `graph!`";
    Error::at(tokens.source, tokens.start(at), message)
}

struct Meaning {
    /// Each name that is imported, with its attributes, visibility and whole path.
    imports: BTreeSet<String>,
    /// The indices of the other tokens that matter.
    tokens: Vec<usize>,
}

impl Meaning {
    fn of(tokens: &Tokens, block: &Block) -> Self {
        let (mut imports, mut optional) = (BTreeSet::new(), HashSet::new());
        let mut item = block.open + 1;
        for at in tokens.siblings(item) {
            if at >= item
                && tokens.text(at) == "use"
                && let Some(semicolon) = tokens.find(at, &[";"])
            {
                let header = (item..=at).map(|at| spelling(tokens, at) + " ").collect();
                flatten_import(tokens, at + 1, header, &mut imports);
                optional.extend(item..=semicolon);
                item = semicolon + 1;
            } else if matches!(tokens.text(at), ";" | "{") {
                item = item.max(tokens.after(at));
            }
        }
        tokens.inside(block.open).for_each(|at| mark_optional(tokens, at, &mut optional));
        let kept = (block.open..=block.close).filter(|at| !optional.contains(at));
        Self { imports, tokens: kept.collect() }
    }
}

fn flatten_import(tokens: &Tokens, start: usize, prefix: String, imports: &mut BTreeSet<String>) {
    let mut trees = vec![(start, prefix)];
    while let Some((start, prefix)) = trees.pop() {
        let mut path = prefix.clone();
        for at in tokens.siblings(start) {
            match tokens.text(at) {
                "," => trees.push((at + 1, prefix.clone())),
                ";" => {}
                "{" => {
                    trees.push((at + 1, std::mem::replace(&mut path, prefix.clone())));
                    continue;
                }
                // `a as a` is `a`.
                "as" if tokens.before(at, 1) == tokens.text(at + 1) => continue,
                text if tokens.before(at, 1) == "as" && tokens.before(at, 2) == text => continue,
                text => {
                    path.extend([text, " "]);
                    continue;
                }
            }
            break;
        }
        if path != prefix {
            imports.insert(path);
        }
    }
}

/// Marks the tokens that rustfmt may add or remove in the construct at `at`, with no harm to a graph.
fn mark_optional(tokens: &Tokens, at: usize, optional: &mut HashSet<usize>) {
    let ends_operand = |at| tokens.kind(at) == Kind::Close || matches!(tokens.text(at), "," | ";");
    match tokens.text(at) {
        "(" | "[" | "{" => mark_optional_in_group(tokens, at, optional),
        "," if tokens.text(at + 1) == ">" => optional.extend([at]),
        // `pub(in crate)`
        "in" if tokens.before(at, 2) == "pub" => optional.extend([at]),
        // `Point { x: x }`
        ":" if matches!(tokens.before(at, 2), "{" | ",")
            && tokens.before(at, 1) == tokens.text(at + 1)
            && matches!(tokens.text(at + 2), "," | "}") =>
        {
            optional.extend([at, at + 1]);
        }
        // The braces around the one expression of a closure.
        "|" => {
            let body = tokens.closure_bar(at).map(|bar| bar + 1).filter(|&body| {
                tokens.text(body) == "{"
                    && tokens.find(body + 1, &[";"]).is_none()
                    && ends_operand(tokens.after(body))
            });
            optional.extend(body.into_iter().flat_map(|open| [open, tokens.inside(open).end]));
        }
        _ => {}
    }
}

fn mark_optional_in_group(tokens: &Tokens, open: usize, optional: &mut HashSet<usize>) {
    let (close, previous) = (tokens.inside(open).end, tokens.before(open, 1));
    let holds_arguments = (tokens.follows_operand(open) && previous != "}")
        || (previous == ">" && tokens.before(open, 2) != "-")
        || (previous == "!" && tokens.follows_operand(open - 1));
    let only_groups = tokens.text(open) == "(" && !holds_arguments;
    // `(a,)` is a tuple, and `(a)` is not.
    let makes_tuple = only_groups && tokens.find(open + 1, &[","]) == Some(close - 1);
    if tokens.before(close, 1) == "," && !makes_tuple && !tokens.refuses_last_comma(open) {
        optional.insert(close - 1);
    }
    // `((a))`
    if only_groups && tokens.text(open + 1) == "(" && tokens.after(open + 1) == close {
        optional.extend([open, close]);
    }
    if tokens.text(open) == "{" {
        for statement in tokens.statements(open) {
            let has_no_value = match tokens.text(statement.start) {
                ";" | "for" | "while" | "loop" => true,
                "return" | "break" | "continue" => {
                    (statement.end..close).all(|at| tokens.text(at) == ";")
                }
                _ => false,
            };
            optional.extend(
                Some(statement.end - 1).filter(|&at| has_no_value && tokens.text(at) == ";"),
            );
        }
    }
}

/// A token's text, without the white space that the compiler ignores or rustfmt may indent.
fn spelling(tokens: &Tokens, at: usize) -> String {
    let text = tokens.text(at).replace("\r\n", "\n");
    if tokens.kind(at) == Kind::DocComment {
        return text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    if !text.starts_with('"') {
        return text;
    }
    // A `\` at the end of a line takes the next line's indentation with it.
    let (mut spelled, mut rest) = (String::new(), text.as_str());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let (escape, after) = escaped.split_at(escaped.chars().next().map_or(0, char::len_utf8));
        spelled.extend([plain, "\\", escape]);
        rest = if escape == "\n" { after.trim_start_matches([' ', '\t', '\n']) } else { after };
    }
    spelled + rest
}

/// Comments move with imports, and may come to share a line, so it is their words that are counted.
fn lost_comment(old: &Tokens, old_block: &Block, new: &Tokens, new_block: &Block) -> Option<usize> {
    let mut counts: HashMap<_, isize> = HashMap::new();
    comment_words(new, new_block).for_each(|(_, word)| *counts.entry(word).or_default() += 1);
    comment_words(old, old_block).find_map(|(offset, word)| {
        let count = counts.entry(word).or_default();
        *count -= 1;
        (*count < 0).then_some(offset)
    })
}

/// Each word of the plain comments, with the offset of the first comment in its gap.
fn comment_words<'a>(tokens: &Tokens<'a>, block: &Block) -> impl Iterator<Item = (usize, &'a str)> {
    (block.open + 1..=block.close).flat_map(move |at| {
        let comments = tokens.gap(at).trim_start();
        let offset = tokens.start(at) - comments.len();
        let words = comments.split(|c: char| c.is_whitespace() || c == '/' || c == '*');
        words.filter(|word| !word.is_empty()).map(move |word| (offset, word))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(old: &str, new: &str) -> bool {
        let block = |items| format!("graph! {{\n{items}\n}}");
        compare(&Tokens::lex(&block(old)).unwrap(), &block(new)).is_ok()
    }

    fn is_same_body(old: &str, new: &str) -> bool {
        let function = |body| format!("fn f() {{ {body} }}");
        is_same(&function(old), &function(new))
    }

    #[test]
    fn harmless_changes_pass() {
        for (old, new) in [
            ("g(a,)", "g(a)"),
            ("x[i,]", "x[i]"),
            ("(a, b,)", "(a, b)"),
            ("G::<A,>::g(a,)", "G::<A>::g(a)"),
            ("if c { return a }", "if c { return a; }"),
            ("for i in a {}; b;; c", "for i in a {} b; c"),
            ("P { x: x }", "P { x }"),
            ("g(|x| { x + 1 })", "g(|x| x + 1)"),
            ("((a + b)) * c", "(a + b) * c"),
            ("t.0.1", "t.0 .1"),
            ("g(\"a\\\n  b\")", "g(\"a\\\n      b\")"),
        ] {
            assert!(is_same_body(old, new), "{old}");
        }
        assert!(is_same("use b::{d, c};\nuse a::{e};", "use a::e;\nuse b::{c, d};"));
    }

    #[test]
    fn other_changes_are_refused() {
        for (old, new) in [
            ("(a,)", "(a)"),
            ("g((a,))", "g((a))"),
            ("g((a, b))", "g(a, b)"),
            ("for i in (a,) {}", "for i in (a) {}"),
            ("x[a, b]", "x(a, b)"),
            ("x[..;2]", "x[..2]"),
            ("[for i in a { i }]", "[for i in a { i },]"),
            ("if let Some(x) = a {}", "if let Some(x,) = a {}"),
            ("a", "a;"),
            ("if c { a } else { b };", "if c { a } else { b }"),
            ("return a; - b", "return a - b"),
            ("(a + b) * c", "a + b * c"),
            ("a | { b & c }", "a | b & c"),
            ("P { x: y }", "P { x }"),
            ("g(\"a\n  b\")", "g(\"a\n      b\")"),
            ("g(\"a\\\\\n  b\")", "g(\"a\\\\\n      b\")"),
            ("a /* why */ + b", "a + b"),
            ("a // why\n // why\n", "a // why\n"),
        ] {
            assert!(!is_same_body(old, new), "{old}");
        }
        assert!(!is_same("fn f() -> (A,) {}", "fn f() -> (A) {}"));
        assert!(!is_same("/// Why.\nfn f() {}", "fn f() {}"));
        assert!(!is_same("use a::{b, c};", "use a::b;"));
        assert!(!is_same("use ::a::b;", "use a::b;"));
        assert!(!is_same("pub use a::b;\nuse a::c;", "use a::b;\npub use a::c;"));
    }
}

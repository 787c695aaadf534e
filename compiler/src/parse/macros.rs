//! Calls of the macros that a graph knows: those that print, and those that assert.

use super::ast::{Expr, ExprKind, Name};
use super::expr::spanning;
use super::format::{FormatPiece, Source, parse_format};
use super::{Parser, expected, peek_group, skip};
use crate::diagnostic::Result;
use proc_macro2::{Delimiter, TokenTree};
use syn::buffer::Cursor;
use syn::parse::ParseStream;

const MACROS: [&str; 12] = [
    "dbg",
    "print",
    "println",
    "eprint",
    "eprintln",
    "panic",
    "assert",
    "assert_eq",
    "assert_ne",
    "debug_assert",
    "debug_assert_eq",
    "debug_assert_ne",
];

impl Parser {
    /// What follows a macro's name, from the `!` on.
    pub(super) fn macro_call(&mut self, input: ParseStream, name: Name) -> Result<Expr> {
        if !MACROS.contains(&&*name.text) {
            let error = name.loc.error(format!("`{name}!` is a macro that a graph cannot call"));
            let error = error.help(match &*name.text {
                "vec" | "tensor" | "array" => "write a list or a constant as `[1.0, 2.0]`",
                "todo" | "unimplemented" | "unreachable" => "to give an `Error`, write `panic!()`",
                "format" => "`println!` and `assert!` take a format string themselves",
                _ => "use it in the Rust around the graph, and pass its value in",
            });
            return Err(error.suggest(&name.text, MACROS));
        }
        skip(input, 1);
        if !peek_group(input, Delimiter::Parenthesis) {
            return Err(expected(input, &format!("`(`, as in `{name}!(..)`")));
        }
        let group = input.cursor().token_tree().map(|(group, _)| group.to_string());
        let mut unread = group.as_deref().map_or("", |group| &group[1..]);
        let mut texts = Vec::new();
        let argument = |this: &mut Self, inner: ParseStream| {
            let (start, argument) = (inner.cursor(), this.argument(inner)?);
            texts.push(take_text(&mut unread, start, inner.cursor()));
            Ok(argument)
        };
        let (arguments, end) = self
            .within(input, Delimiter::Parenthesis, |this, inner| this.separated(inner, argument))?;
        for argument in &arguments {
            let ExprKind::Text(text) = &argument.value.kind else { continue };
            for source in
                parse_format(text).unwrap_or_default().iter().flat_map(FormatPiece::sources)
            {
                if let Source::Name(captured) = source {
                    self.mentions.push(captured.clone());
                }
            }
        }
        Ok(spanning(name.loc, end, ExprKind::Macro(name, arguments, texts)))
    }
}

/// Takes the tokens between two cursors, and the comma after them, from the text of their group.
/// Only a whole group prints with the spacing that the user wrote.
fn take_text(unread: &mut &str, mut start: Cursor, end: Cursor) -> String {
    let mut tokens: Vec<TokenTree> = Vec::new();
    while let Some((token, next)) = start.token_tree().filter(|_| start != end) {
        tokens.push(token);
        start = next;
    }
    let is_visible = |c: &char| !c.is_whitespace();
    let count =
        tokens.iter().map(|token| token.to_string().chars().filter(is_visible).count()).sum();
    let after = unread.char_indices().filter(|(_, c)| is_visible(c)).nth(count);
    let (text, rest) = unread.split_at(after.map_or(unread.len(), |(at, _)| at));
    *unread = rest.strip_prefix(',').unwrap_or(rest);
    text.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

//! Tokens to a syntax tree, going on after a mistake.

pub(crate) mod ast;
mod closure;
mod control;
mod expr;
pub(crate) mod format;
mod function;
mod item;
mod macros;
mod primary;
mod text;
mod tokens;
mod types;

pub(crate) use closure::FUNCTION_TRAITS;
pub(crate) use tokens::prepare;

use crate::diagnostic::{Diagnostic, Loc, Result};
use ast::{Module, Name};
use proc_macro2::{Delimiter, Ident, Spacing, Span, TokenStream};
use std::rc::Rc;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser as _};

/// How deeply expressions, types and patterns may nest. Every later stage recurses that deep.
pub(crate) const MAX_DEPTH: usize = 96;

/// Parses a block. Also returns the line of each place that the parser noted, in order.
///
/// An imported block arrives as text, without spans, so it brings those lines along as `known_lines`.
pub(crate) fn parse(tokens: TokenStream, known_lines: Option<Vec<u32>>) -> (Module, Vec<u32>) {
    let mut parser = Parser { known_lines, ..Parser::default() };
    let mut module = Module::default();
    let items = |input: ParseStream| {
        parser.items(input, &mut module, None);
        Ok(())
    };
    // syn complains of the tokens left behind by a mistake that is already recorded.
    let _ = items.parse2(tokens);
    (module, parser.lines)
}

#[derive(Default)]
struct Parser {
    known_lines: Option<Vec<u32>>,
    lines: Vec<u32>,
    depth: usize,
    /// Every name used as an expression so far.
    mentions: Vec<Rc<str>>,
    /// The first mistake in a statement of the current function.
    mistake: Option<Diagnostic>,
}

impl Parser {
    fn loc(&mut self, span: Span) -> Loc {
        let line = match &self.known_lines {
            Some(known) => known.get(self.lines.len()).copied().unwrap_or(0),
            None => span.start().line as u32,
        };
        self.lines.push(line);
        Loc { first: span, last: span, line }
    }

    /// A name that something can be declared with.
    fn name(&mut self, input: ParseStream) -> Result<Name> {
        let ident = input.parse().map_err(|_| expected(input, "a name"))?;
        Ok(self.named(ident))
    }

    /// A name, or one of the keywords that can stand in a path.
    fn path_name(&mut self, input: ParseStream) -> Result<Name> {
        match peek_word(input).as_deref() {
            Some("self" | "Self" | "super" | "crate") => Ok(self.named(Ident::parse_any(input)?)),
            _ => self.name(input),
        }
    }

    fn named(&mut self, ident: Ident) -> Name {
        Name { text: ident.unraw().to_string().into(), loc: self.loc(ident.span()), ident }
    }

    /// The names that were used after the first `count`, each once.
    fn mentions_since(&self, count: usize) -> Vec<Rc<str>> {
        let mut mentions = self.mentions[count..].to_vec();
        mentions.sort();
        mentions.dedup();
        mentions
    }

    /// Counts one more level of nesting, until the enclosing [`Self::nested`] ends.
    fn deepen(&mut self, input: ParseStream) -> Result<()> {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            return Ok(());
        }
        Err(here(input, format!("this is nested more than {MAX_DEPTH} levels deep"))
            .help("name a part of it with `let`"))
    }

    fn nested<T>(
        &mut self,
        input: ParseStream,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let depth = self.depth;
        let parsed = self.deepen(input).and_then(|()| parse(self));
        self.depth = depth;
        parsed
    }

    /// Parses all that is inside the next pair of brackets.
    fn within<T>(
        &mut self,
        input: ParseStream,
        delimiter: Delimiter,
        parse: impl FnOnce(&mut Self, ParseStream) -> Result<T>,
    ) -> Result<(T, Loc)> {
        let content;
        let open = || -> syn::Result<_> {
            let inner;
            let span = match delimiter {
                Delimiter::Parenthesis => syn::parenthesized!(inner in input).span,
                Delimiter::Bracket => syn::bracketed!(inner in input).span,
                _ => syn::braced!(inner in input).span,
            };
            Ok((inner, span))
        };
        let span;
        (content, span) = open()?;
        let loc = self.loc(span.join());
        let parsed = parse(self, &content)?;
        if content.is_empty() { Ok((parsed, loc)) } else { Err(stray(&content)) }
    }

    /// Parses a list with commas, up to the end of `input`.
    fn separated<T>(
        &mut self,
        input: ParseStream,
        mut parse: impl FnMut(&mut Self, ParseStream) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !input.is_empty() {
            items.push(parse(self, input)?);
            if !input.is_empty() && !eat(input, ",") {
                return Err(stray(input));
            }
        }
        Ok(items)
    }

    /// Parses `(a, b)` as a list. `(a)` is `Err(a)`: parentheses that only group.
    fn tuple<T>(
        &mut self,
        input: ParseStream,
        mut parse: impl FnMut(&mut Self, ParseStream) -> Result<T>,
    ) -> Result<(std::result::Result<Vec<T>, T>, Loc)> {
        self.within(input, Delimiter::Parenthesis, |this, inner| {
            let mut ends_bare = false;
            let mut items = this.separated(inner, |this, inner| {
                parse(this, inner).inspect(|_| ends_bare = inner.is_empty())
            })?;
            Ok(if ends_bare && items.len() == 1 { Err(items.remove(0)) } else { Ok(items) })
        })
    }
}

fn peek_word(input: ParseStream) -> Option<String> {
    input.cursor().ident().map(|(ident, _)| ident.to_string())
}

fn peek_group(input: ParseStream, delimiter: Delimiter) -> bool {
    input.cursor().group(delimiter).is_some()
}

/// The punctuation ahead, as far as it is joined, up to three characters.
fn peek_marks(input: ParseStream) -> String {
    let (mut marks, mut cursor) = (String::new(), input.cursor());
    while let Some((punct, next)) = cursor.punct() {
        marks.push(punct.as_char());
        if punct.spacing() == Spacing::Alone || marks.len() == 3 {
            break;
        }
        cursor = next;
    }
    marks
}

fn skip(input: ParseStream, tokens: usize) {
    for _ in 0..tokens {
        let _ = input.parse::<proc_macro2::TokenTree>();
    }
}

/// Consumes `marks` if the input starts with them.
fn eat(input: ParseStream, marks: &str) -> bool {
    let found = peek_marks(input).starts_with(marks);
    skip(input, if found { marks.len() } else { 0 });
    found
}

fn eat_word(input: ParseStream, word: &str) -> bool {
    let found = input.cursor().ident().is_some_and(|(ident, _)| ident == word);
    skip(input, found.into());
    found
}

fn expect(input: ParseStream, marks: &str) -> Result<()> {
    if eat(input, marks) { Ok(()) } else { Err(expected(input, &format!("`{marks}`"))) }
}

fn here(input: ParseStream, message: impl Into<String>) -> Diagnostic {
    Loc::from(input.span()).error(message)
}

fn expected(input: ParseStream, what: &str) -> Diagnostic {
    here(input, format!("expected {what}"))
}

/// The error for a token that cannot follow what is before it. Most are habits from Python.
fn stray(input: ParseStream) -> Diagnostic {
    let marks = peek_marks(input);
    let token = input.cursor().token_tree().map(|(token, _)| token.to_string()).unwrap_or_default();
    let shown: String = if marks.is_empty() { token.chars().take(20).collect() } else { marks };
    let error = here(input, format!("unexpected `{shown}`"));
    match shown.as_str() {
        "@" => error.help("a matrix product is written `matmul(a, b)`"),
        "?" | "?;" => {
            error.help("leave it out: inside a graph, errors reach the caller by themselves")
        }
        "and" => error.help("write `&&` for one bool, or `(a) & (b)` for tensors of bool"),
        "or" => error.help("write `||` for one bool, or `(a) | (b)` for tensors of bool"),
        "if" => error.help("write `select(condition, a, b)`, or `if condition { a } else { b }`"),
        _ => error,
    }
}

//! A text as a flat list of tokens, and the questions that nearby tokens can answer.

use super::error::{Error, Result};
use proc_macro2::{TokenStream, TokenTree};
use std::ops::Range;

/// The words after which an operand starts.
const KEYWORDS: [&str; 12] =
    ["as", "break", "else", "for", "if", "in", "let", "match", "move", "mut", "return", "while"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    Literal,
    /// One character of punctuation.
    Mark,
    /// An opening bracket, with the index of its closing one.
    Open(usize),
    Close,
    DocComment,
}

struct Token {
    kind: Kind,
    bytes: Range<usize>,
}

/// Its methods take indices of tokens. Past either end there are marks with no text.
pub struct Tokens<'a> {
    pub source: &'a str,
    list: Vec<Token>,
}

impl<'a> Tokens<'a> {
    pub fn lex(source: &'a str) -> Result<Self> {
        let has_shebang =
            source.strip_prefix("#!").is_some_and(|s| !s.trim_start().starts_with('['));
        let skipped = if has_shebang { source.find('\n').unwrap_or(source.len()) } else { 0 };
        let bytes = |span: proc_macro2::Span| {
            let range = span.byte_range();
            skipped + range.start..skipped + range.end
        };
        let stream = source[skipped..].parse::<TokenStream>().map_err(|error| {
            Error::at(source, bytes(error.span()).start, "this is not a token of Rust")
        })?;
        let mut tokens = Self { source, list: Vec::new() };
        let mut groups = vec![(stream.into_iter(), None)];
        while let Some((rest, brackets)) = groups.last_mut() {
            let Some(tree) = rest.next() else {
                if let Some((open, close)) = brackets.take() {
                    tokens.close(open, close);
                }
                groups.pop();
                continue;
            };
            let range = bytes(tree.span());
            match tree {
                // A doc comment arrives as an attribute, whose tokens all span the comment.
                _ if tokens.list.last().is_some_and(|last| range.start < last.bytes.end) => {}
                _ if matches!(source.get(range.start..range.start + 2), Some("//" | "/*"))
                    && range.len() > 1 =>
                {
                    tokens.push(Kind::DocComment, range);
                }
                TokenTree::Group(group) => {
                    let brackets = (tokens.len(), range.end - 1..range.end);
                    groups.push((group.stream().into_iter(), Some(brackets)));
                    tokens.push(Kind::Open(0), range.start..range.start + 1);
                }
                TokenTree::Ident(_) => tokens.push(Kind::Word, range),
                TokenTree::Punct(_) => tokens.push(Kind::Mark, range),
                TokenTree::Literal(_) => tokens.push_literal(range),
            }
        }
        // The lexer would keep a copy of every text, for the spans that are now gone.
        proc_macro2::extra::invalidate_current_thread_spans();
        Ok(tokens)
    }

    fn push(&mut self, kind: Kind, bytes: Range<usize>) {
        self.list.push(Token { kind, bytes });
    }

    fn close(&mut self, open: usize, bytes: Range<usize>) {
        self.list[open].kind = Kind::Open(self.len());
        self.push(Kind::Close, bytes);
    }

    /// `t.0.1` is lexed with one float. It is split, to be the same as `t.0 .1`.
    fn push_literal(&mut self, bytes: Range<usize>) {
        let (next, text) = (self.len(), &self.source[bytes.clone()]);
        let is_field = self.before(next, 1) == "." && self.before(next, 2) != ".";
        let Some(dot) = text.find('.').filter(|_| is_field).map(|dot| bytes.start + dot) else {
            return self.push(Kind::Literal, bytes);
        };
        self.push(Kind::Literal, bytes.start..dot);
        self.push(Kind::Mark, dot..dot + 1);
        if dot + 1 < bytes.end {
            self.push(Kind::Literal, dot + 1..bytes.end);
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn kind(&self, at: usize) -> Kind {
        self.list.get(at).map_or(Kind::Mark, |token| token.kind)
    }

    pub fn start(&self, at: usize) -> usize {
        self.list.get(at).map_or(self.source.len(), |token| token.bytes.start)
    }

    pub fn end(&self, at: usize) -> usize {
        self.list.get(at).map_or(self.source.len(), |token| token.bytes.end)
    }

    pub fn text(&self, at: usize) -> &'a str {
        &self.source[self.start(at)..self.end(at)]
    }

    pub fn before(&self, at: usize, distance: usize) -> &'a str {
        at.checked_sub(distance).map_or("", |earlier| self.text(earlier))
    }

    /// The white space and the plain comments before a token.
    pub fn gap(&self, at: usize) -> &'a str {
        &self.source[at.checked_sub(1).map_or(0, |previous| self.end(previous))..self.start(at)]
    }

    /// Whether these marks start at `at`, with nothing between them.
    pub fn has_marks(&self, at: usize, marks: &str) -> bool {
        self.source[self.start(at)..].starts_with(marks)
    }

    pub fn is_atom(&self, at: usize) -> bool {
        matches!(self.kind(at), Kind::Word | Kind::Literal)
    }

    /// The index after this token, or after the whole group that it opens.
    pub fn after(&self, at: usize) -> usize {
        match self.kind(at) {
            Kind::Open(close) => close + 1,
            _ => at + 1,
        }
    }

    /// What is between the bracket at `open` and its partner.
    pub fn inside(&self, open: usize) -> Range<usize> {
        open + 1..self.after(open) - 1
    }

    /// The tokens from `at` to the end of its group, without going into other groups.
    pub fn siblings(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| Some(self.after(at)))
            .take_while(|&at| at < self.len() && self.kind(at) != Kind::Close)
    }

    /// The first of the siblings from `at` that is one of `texts`.
    pub fn find(&self, at: usize, texts: &[&str]) -> Option<usize> {
        self.siblings(at).find(|&at| texts.contains(&self.text(at)))
    }

    /// The index after the item that starts at `at`.
    pub fn item_end(&self, at: usize) -> usize {
        let last = self.find(at, &[";", "{"]).or_else(|| self.siblings(at).last());
        last.map_or(at, |last| self.after(last))
    }

    /// The opening bracket of the attribute that starts at `at`, if one does.
    pub fn attribute(&self, at: usize) -> Option<usize> {
        let open = at + 1 + usize::from(self.text(at + 1) == "!");
        (self.text(at) == "#" && self.text(open) == "[").then_some(open)
    }

    pub fn follows_operand(&self, at: usize) -> bool {
        at.checked_sub(1).is_some_and(|previous| match self.kind(previous) {
            Kind::Word => !KEYWORDS.contains(&self.text(previous)),
            Kind::Literal | Kind::Close => true,
            _ => self.text(previous) == "?",
        })
    }

    /// If a closure starts at `at`, the `|` that ends its parameters.
    pub fn closure_bar(&self, at: usize) -> Option<usize> {
        let starts = self.text(at) == "|"
            && !self.follows_operand(at)
            && !(self.before(at, 1) == "|" && self.gap(at).is_empty());
        starts.then(|| self.find(at + 1, &["|"]))?
    }

    /// Rust allows a comma at the end of `[for ..]` and of `if let Some(..)`, but a graph does not.
    pub fn refuses_last_comma(&self, open: usize) -> bool {
        match self.text(open) {
            "[" => self.text(open + 1) == "for",
            "(" => self.before(open, 1) == "Some" && self.before(open, 2) == "let",
            _ => false,
        }
    }

    /// Splits what is in a pair of braces. Each statement includes its `;`.
    pub fn statements(&self, open: usize) -> Vec<Range<usize>> {
        let (mut statements, mut start) = (Vec::new(), open + 1);
        for at in self.siblings(open + 1) {
            let next = self.after(at);
            // As in Rust, a statement that begins like a block ends with that block.
            let ends_block = self.text(at) == "{"
                && matches!(self.text(start), "{" | "if" | "for" | "while" | "loop" | "match")
                && !matches!(self.text(next), "else" | ";");
            if ends_block || self.text(at) == ";" || self.kind(next) == Kind::Close {
                statements.push(start..next);
                start = next;
            }
        }
        statements
    }
}

//! Chooses Rust of the same width to stand in for the syntax that only graphs have.
//!
//! | In a graph | For rustfmt |
//! |---|---|
//! | `f32[B, ?]`, `f32[]`, `<..S>` | `f32<B, Z>`, `ZZZZZ`, `<ZZZ>` |
//! | `Linear<(D - 1) / 2, D>` | `Linear<ZZ + ZZ + Z, D>`: a sum of bounds |
//! | `x[.., 1..n;2]` | `x(.., 1..ZZZ)` |
//! | `x as i32 < y` | `x as i32 > y` |
//! | `[for i in a { b }]` | `[if i <<= a { b } else { Z }]`, which alone is wider |
//!
//! This is no parser. It tells types from expressions, and passes over all that it does not know.
//! So new syntax that is also Rust's needs nothing here, and it is rustfmt that finds mistakes.

use super::blocks::{Block, is_skip};
use super::error::{Error, Result};
use super::tokens::{Kind, Tokens};
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

/// More than the compiler allows, and little enough to recurse over.
const MAX_DEPTH: usize = 200;

pub struct StandIn {
    /// What it replaces in the source.
    pub bytes: Range<usize>,
    pub rust: String,
    /// What replaces it in turn, once rustfmt has printed it.
    pub original: String,
}

/// The stand-ins for a block, in order.
pub fn choose(tokens: &Tokens, block: &Block) -> Result<Vec<StandIn>> {
    let mut walk = Walk { tokens, stand_ins: Vec::new(), skipped_until: 0, depth: 0 };
    walk.group(block.open, Place::Braces)?;
    walk.stand_ins.sort_by_key(|stand_in| (stand_in.bytes.start, stand_in.bytes.end));
    Ok(walk.stand_ins)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Items, statements or the values of a struct's fields.
    Braces,
    Subscripts,
    /// Any other list. A `:` in it comes before a type.
    List,
}

struct Walk<'a> {
    tokens: &'a Tokens<'a>,
    stand_ins: Vec<StandIn>,
    /// The end of the last item under `#[rustfmt::skip]`.
    skipped_until: usize,
    depth: usize,
}

/// A method that starts at a token returns the index of the first one that it did not take.
impl Walk<'_> {
    fn group(&mut self, open: usize, place: Place) -> Result<usize> {
        let parts = match place {
            Place::Braces => self.tokens.statements(open),
            _ => vec![self.tokens.inside(open)],
        };
        parts.into_iter().try_for_each(|part| self.code(part, place))?;
        Ok(self.tokens.after(open))
    }

    /// Items, statements, patterns or expressions.
    fn code(&mut self, range: Range<usize>, place: Place) -> Result<()> {
        self.nested(range.start, |this| {
            let mut at = range.start;
            while at < range.end {
                let follows_operand = at > range.start && this.tokens.follows_operand(at);
                at = this.piece_of_code(at, place, follows_operand)?;
            }
            Ok(())
        })
    }

    fn piece_of_code(&mut self, at: usize, place: Place, follows_operand: bool) -> Result<usize> {
        let tokens = self.tokens;
        if let Some(open) = tokens.attribute(at) {
            if is_skip(tokens, open) {
                self.skipped_until = self.skipped_until.max(tokens.item_end(open));
            }
            return Ok(tokens.after(open));
        }
        if let Some(bar) = tokens.closure_bar(at) {
            self.code(at + 1..bar, Place::List)?;
            return Ok(bar + 1);
        }
        let is_step = |at| place == Place::Subscripts && tokens.text(at) == ";";
        Ok(match tokens.text(at) {
            _ if is_step(at) || (tokens.is_atom(at) && is_step(at + 1)) => self.step(at),
            "use" => tokens.find(at, &[";"]).unwrap_or(at + 1),
            "fn" | "struct" | "type" if tokens.kind(at + 1) == Kind::Word => self.heading(at)?,
            "impl" => self.ty(at + 1)?,
            "-" if tokens.has_marks(at, "->") => self.ty(at + 2)?,
            ":" if tokens.has_marks(at, "::") => self.generics(at + 2)?,
            ":" if place == Place::Braces && matches!(tokens.before(at, 2), "{" | "," | "'") => {
                at + 1
            }
            ":" => self.ty(at + 1)?,
            // Rust would start generic arguments here.
            "<" if tokens.before(at, 2) == "as" && !tokens.has_marks(at, "<=") => {
                let length = if tokens.has_marks(at, "<<") { 2 } else { 1 };
                self.replace(at..at + length, ">".repeat(length))
            }
            // To Rust `<-` is one token.
            "<" if tokens.has_marks(at, "<-") => self.replace(at..at + 1, "< "),
            "?" if !follows_operand => self.name(at..at + 1, 0),
            // A keyword since the edition of 2024, but not in a graph.
            "gen" => self.name(at..at + 1, 0),
            "[" if follows_operand => self.subscripts(at)?,
            "[" if tokens.text(at + 1) == "for" => self.comprehension(at)?,
            "[" | "(" => self.group(at, Place::List)?,
            "{" => self.group(at, Place::Braces)?,
            _ => at + 1,
        })
    }

    /// The keyword, name and generics of an item, and then its fields or the type that it names.
    fn heading(&mut self, keyword: usize) -> Result<usize> {
        self.piece_of_code(keyword + 1, Place::List, false)?;
        let next = self.generics(keyword + 2)?;
        match (self.tokens.text(keyword), self.tokens.text(next)) {
            ("struct", "{") => self.group(next, Place::List),
            ("type", "=") => self.ty(next + 1),
            _ => Ok(next),
        }
    }

    fn subscripts(&mut self, open: usize) -> Result<usize> {
        let inside = self.tokens.inside(open);
        if inside.is_empty() || self.tokens.find(inside.start, &[","]).is_some() {
            self.replace_brackets(open, "(", ")");
        }
        self.group(open, Place::Subscripts)
    }

    /// Makes one name of a slice's `;` and the atoms on both sides of it.
    fn step(&mut self, start: usize) -> usize {
        let tokens = self.tokens;
        let mut end = start + 1 + usize::from(tokens.is_atom(start));
        end += usize::from(tokens.text(end) == "-");
        if tokens.is_atom(end) {
            end += 1;
        } else if tokens.text(end) == "(" {
            // A call could gain a last comma, which would make the step a tuple.
            self.replace_brackets(end, "[", "]");
        }
        if tokens.kind(start - 1) == Kind::Close {
            let width = self.original(start..end).width();
            return self.replace(start..end, format!(".{}", name_of_width(width - 1)));
        }
        self.name(start..end, 0)
    }

    /// rustfmt gives every loop three lines or more, but keeps a short `if` with an `else` on one.
    fn comprehension(&mut self, open: usize) -> Result<usize> {
        let (tokens, close) = (self.tokens, self.tokens.inside(open).end);
        if let Some(keyword) = tokens.find(open + 1, &["in"])
            && tokens.before(close, 1) == "}"
            && open >= self.skipped_until
        {
            self.replace(open + 1..open + 2, "if");
            for at in (open..keyword).filter(|&at| tokens.text(at) == "mut") {
                self.replace(at..at + 1, "Z +");
            }
            self.replace(keyword..keyword + 1, "<<=");
            let end = tokens.end(close - 1);
            let (rust, original) = (" else { Z }".into(), String::new());
            self.stand_ins.push(StandIn { bytes: end..end, rust, original });
        }
        self.group(open, Place::List)
    }

    fn ty(&mut self, start: usize) -> Result<usize> {
        self.nested(start, |this| {
            let (tokens, mut at) = (this.tokens, start);
            loop {
                at = match tokens.text(at) {
                    "" | "," | ";" | "=" | "|" | ">" | "{" | "}" | ")" | "]" => return Ok(at),
                    "-" if tokens.has_marks(at, "->") => at + 2,
                    "<" => this.generics(at)?,
                    "(" => this.list(at, Self::ty)?,
                    "[" => {
                        let semicolon = this.ty(at + 1)?;
                        this.code(semicolon..tokens.inside(at).end, Place::List)?;
                        tokens.after(at)
                    }
                    _ if tokens.text(at + 1) == "[" && tokens.follows_operand(at + 1) => {
                        this.tensor_type(at)?
                    }
                    _ => at + 1,
                };
            }
        })
    }

    fn tensor_type(&mut self, element: usize) -> Result<usize> {
        let open = element + 1;
        // rustfmt would remove `<>`.
        if self.tokens.inside(open).is_empty() {
            return Ok(self.name(element..open + 2, 0));
        }
        self.replace_brackets(open, "<", ">");
        self.list(open, |this, at| Ok(this.size(at, false)))
    }

    fn list(
        &mut self,
        open: usize,
        element: impl Fn(&mut Self, usize) -> Result<usize>,
    ) -> Result<usize> {
        let Range { start: mut at, end } = self.tokens.inside(open);
        while at < end {
            let stop = element(self, at)?;
            at = self.tokens.after(stop);
        }
        Ok(end + 1)
    }

    /// Generic parameters or arguments, if there is a `<` at `open`.
    fn generics(&mut self, open: usize) -> Result<usize> {
        let (tokens, mut at) = (self.tokens, open);
        if tokens.text(open) != "<" {
            return Ok(open);
        }
        loop {
            at = if self.starts_size(at + 1) { self.size(at + 1, true) } else { self.ty(at + 1)? };
            match tokens.text(at) {
                "," | "=" => {}
                ">" => return Ok(at + 1),
                _ => return Ok(at),
            }
        }
    }

    fn starts_size(&self, at: usize) -> bool {
        let tokens = self.tokens;
        match tokens.text(at) {
            "?" | "." | "-" => true,
            "(" => tokens.text(at + 1) != ")" && tokens.find(at + 1, &[","]).is_none(),
            _ if tokens.kind(at) == Kind::Word => {
                matches!(tokens.text(at + 1), "+" | "-" | "*" | "/" | "%")
            }
            _ => tokens.kind(at) == Kind::Literal,
        }
    }

    /// Makes each operator a `+`, and one name of each operand and the brackets that touch it.
    fn size(&mut self, start: usize, is_in_angles: bool) -> usize {
        let tokens = self.tokens;
        let (mut at, mut depth, mut padding) = (start, 0, 0);
        let operator_length = |at, depth| match tokens.text(at) {
            "+" | "-" | "*" | "/" | "%" | "as" => 1,
            _ if is_in_angles && depth == 0 => 0,
            _ if tokens.has_marks(at, "<<") || tokens.has_marks(at, ">>") => 2,
            _ => 0,
        };
        loop {
            let operand = at;
            loop {
                let is_whole = at > operand && tokens.follows_operand(at);
                match (tokens.kind(at), tokens.text(at)) {
                    (Kind::Open(_), _) => depth += 1,
                    (Kind::Close, _) if depth > 0 => depth -= 1,
                    _ if is_whole && (tokens.is_atom(at) || operator_length(at, depth) > 0) => {
                        break;
                    }
                    (Kind::Word | Kind::Literal, _) | (_, "?" | "." | "-" | ":") => {}
                    _ => break,
                }
                at += 1;
            }
            if at == operand {
                return at;
            }
            self.name(operand..at, std::mem::take(&mut padding));
            match operator_length(at, depth) {
                0 if depth > 0 && tokens.text(at) == "," => at += 1,
                0 => return at,
                length => {
                    padding = self.original(at..at + length).width() - 1;
                    at = self.replace(at..at + length, "+");
                }
            }
        }
    }

    fn nested<T>(&mut self, at: usize, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            let message = format!("this is nested more than {MAX_DEPTH} levels deep");
            return Err(Error::at(self.tokens.source, self.tokens.start(at), message));
        }
        self.depth += 1;
        let walked = walk(self);
        self.depth -= 1;
        walked
    }

    /// Replaces some tokens by a name that is wider than they are by `padding`.
    fn name(&mut self, range: Range<usize>, padding: usize) -> usize {
        let width = self.original(range.clone()).width();
        self.replace(range, name_of_width(width + padding))
    }

    fn replace_brackets(&mut self, open: usize, left: &str, right: &str) {
        let close = self.tokens.inside(open).end;
        self.replace(open..open + 1, left);
        self.replace(close..close + 1, right);
    }

    fn replace(&mut self, range: Range<usize>, rust: impl Into<String>) -> usize {
        let bytes = self.tokens.start(range.start)..self.tokens.end(range.end - 1);
        let original = self.original(range.clone());
        self.stand_ins.push(StandIn { bytes, rust: rust.into(), original });
        range.end
    }

    /// The text of some tokens, without the spaces between them unless those must be kept.
    fn original(&self, range: Range<usize>) -> String {
        let tokens = self.tokens;
        let has_comment = range.clone().skip(1).any(|at| !tokens.gap(at).trim().is_empty());
        if has_comment || range.start < self.skipped_until {
            return tokens.source[tokens.start(range.start)..tokens.end(range.end - 1)].into();
        }
        range.map(|at| tokens.text(at)).collect()
    }
}

fn name_of_width(width: usize) -> String {
    "Z".repeat(width.max(1))
}

//! Operators, from assignment down to indexing.

use super::ast::*;
use super::{Parser, eat, eat_word, expected, here, peek_group, peek_marks, skip};
use crate::diagnostic::{Loc, Result};
use crate::ir::MapFn;
use proc_macro2::Delimiter;
use syn::parse::ParseStream;

/// What a `{` after a name means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Braces {
    MakeStruct,
    EndIt,
}

const COMPARISON: u8 = 2;
const SHIFT: u8 = 6;
const SUM: u8 = 7;

/// With their precedence. Longer ones come first.
const OPERATORS: [(&str, MapFn, u8); 18] = [
    ("||", MapFn::Or, 0),
    ("&&", MapFn::And, 1),
    ("<<", MapFn::Mul, SHIFT),
    (">>", MapFn::FloorDiv, SHIFT),
    ("==", MapFn::Eq, COMPARISON),
    ("!=", MapFn::Ne, COMPARISON),
    ("<=", MapFn::Le, COMPARISON),
    (">=", MapFn::Ge, COMPARISON),
    ("<", MapFn::Lt, COMPARISON),
    (">", MapFn::Gt, COMPARISON),
    ("|", MapFn::Or, 3),
    ("^", MapFn::Xor, 4),
    ("&", MapFn::And, 5),
    ("+", MapFn::Add, SUM),
    ("-", MapFn::Sub, SUM),
    ("*", MapFn::Mul, 8),
    ("/", MapFn::Div, 8),
    ("%", MapFn::Rem, 8),
];

/// The operator ahead, its precedence, and whether an `=` follows it.
fn peek_operator(input: ParseStream) -> Option<(&'static str, MapFn, u8, bool)> {
    let marks = peek_marks(input);
    if marks.is_empty() {
        return None;
    }
    let (text, function, level) =
        OPERATORS.into_iter().find(|(text, ..)| marks.starts_with(text))?;
    Some((text, function, level, level > COMPARISON && marks[text.len()..].starts_with('=')))
}

pub(super) fn spanning(start: Loc, end: Loc, kind: ExprKind) -> Expr {
    Expr { kind, loc: start.to(end) }
}

impl Parser {
    pub(super) fn expr(&mut self, input: ParseStream) -> Result<Expr> {
        self.expr_with(input, Braces::MakeStruct)
    }

    /// Arithmetic only, so that a `>` can follow.
    pub(super) fn size(&mut self, input: ParseStream) -> Result<Expr> {
        self.binary(input, SUM, Braces::EndIt)
    }

    /// A size in brackets, where `>>` closes nothing.
    pub(super) fn axis_size(&mut self, input: ParseStream) -> Result<Expr> {
        self.binary(input, SHIFT, Braces::EndIt)
    }

    pub(super) fn expr_with(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
        let left = self.binary(input, 0, braces)?;
        if let Some(end) = self.range_end(input, braces)? {
            let end = end.ok_or_else(|| {
                expected(input, "the end of the range").help("to count without end, write `loop`")
            })?;
            return Ok(spanning(left.loc, end.loc, ExprKind::Range(Box::new(left), Box::new(end))));
        }
        let operator = match peek_operator(input) {
            Some((text, function, _, true)) => Some(self.operator(input, text, function)),
            _ => None,
        };
        if !eat(input, "=") {
            return Ok(left);
        }
        let value = self.binary(input, 0, braces)?;
        Ok(spanning(
            left.loc,
            value.loc,
            ExprKind::Assign(Box::new(left), operator, Box::new(value)),
        ))
    }

    fn operator(&mut self, input: ParseStream, text: &'static str, function: MapFn) -> Operator {
        let loc = self.loc(input.span());
        skip(input, text.len());
        Operator { text, function, loc }
    }

    /// If `..` or `..=` is next, the end that follows it, if any.
    fn range_end(&mut self, input: ParseStream, braces: Braces) -> Result<Option<Option<Expr>>> {
        let inclusive = eat(input, "..=");
        if !inclusive && !eat(input, "..") {
            return Ok(None);
        }
        let is_body = braces == Braces::EndIt && peek_group(input, Delimiter::Brace);
        if input.is_empty() || is_body || peek_marks(input).starts_with([',', ';']) {
            return Ok(Some(None));
        }
        let end = self.binary(input, 0, braces)?;
        if !inclusive {
            return Ok(Some(Some(end)));
        }
        if matches!(end.kind, ExprKind::Unary(MapFn::Neg, _)) {
            return Err(end
                .loc
                .error("`..=` cannot count from the end")
                .help("use `..`, which leaves its end out"));
        }
        Ok(Some(Some(Expr { loc: end.loc, kind: ExprKind::Inclusive(Box::new(end)) })))
    }

    fn binary(&mut self, input: ParseStream, lowest: u8, braces: Braces) -> Result<Expr> {
        self.nested(input, |this| {
            let mut first = this.unary(input, braces)?;
            while eat_word(input, "as") {
                this.deepen(input)?;
                let target = this.name(input)?;
                this.mentions.push(target.text.clone());
                if &*target.text == "dtype" && peek_group(input, Delimiter::Parenthesis) {
                    return Err(target
                        .loc
                        .error("`as` takes the name of a type")
                        .help("name it first, as in `{ let t = dtype(x); y as t }`"));
                }
                first = spanning(first.loc, target.loc, ExprKind::Cast(Box::new(first), target));
            }
            let (mut rest, mut end, mut compared) = (Vec::new(), first.loc, false);
            while let Some((text, function, level, false)) = peek_operator(input)
                && level >= lowest
            {
                if peek_marks(input).starts_with("**") {
                    return Err(
                        here(input, "there is no `**`").help("write `pow(a, b)`, or `square(a)`")
                    );
                }
                if peek_marks(input).starts_with("++") {
                    return Err(here(input, "there is no `++`").help("write `+= 1`"));
                }
                if std::mem::replace(&mut compared, level == COMPARISON) && compared {
                    return Err(here(input, "comparisons cannot be chained")
                        .help("put each in parentheses, as in `(a < b) & (b < c)`"));
                }
                let operator = this.operator(input, text, function);
                let operand = this.binary(input, level + 1, braces)?;
                end = operand.loc;
                rest.push((operator, operand));
            }
            Ok(if rest.is_empty() {
                first
            } else {
                spanning(first.loc, end, ExprKind::Binary(Box::new(first), rest))
            })
        })
    }

    fn unary(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
        let Some(mark @ ('-' | '!' | '&' | '*' | '~')) = peek_marks(input).chars().next() else {
            let primary = self.primary(input, braces)?;
            return self.postfix(input, primary);
        };
        if mark == '~' {
            return Err(here(input, "there is no `~`").help("write `!x`"));
        }
        let start = self.loc(input.span());
        skip(input, 1);
        let mutable = mark == '&' && eat_word(input, "mut");
        let operand = self.nested(input, |this| this.unary(input, braces))?;
        let end = operand.loc;
        let kind = match mark {
            '-' => ExprKind::Unary(MapFn::Neg, Box::new(operand)),
            '!' => ExprKind::Unary(MapFn::Not, Box::new(operand)),
            '&' => ExprKind::Borrow { mutable, place: Box::new(operand) },
            // References are transparent.
            _ => operand.kind,
        };
        Ok(spanning(start, end, kind))
    }

    fn postfix(&mut self, input: ParseStream, mut base: Expr) -> Result<Expr> {
        loop {
            let start = base.loc;
            if peek_group(input, Delimiter::Bracket) {
                let (subscripts, end) = self.within(input, Delimiter::Bracket, |this, inner| {
                    this.separated(inner, Self::subscript)
                })?;
                base = spanning(start, end, ExprKind::Index(Box::new(base), subscripts));
            } else if peek_marks(input).starts_with("..") || !eat(input, ".") {
                return Ok(base);
            } else if let Some((position, _)) = input.cursor().literal() {
                let end = self.loc(position.span());
                skip(input, 1);
                // `t.0.1` is lexed with one float.
                for field in position.to_string().split_terminator('.') {
                    base = spanning(start, end, ExprKind::Field(Box::new(base), field.into()));
                }
            } else {
                let name = self.name(input)?;
                base = if peek_group(input, Delimiter::Parenthesis) {
                    let (mut arguments, end) = self.arguments(input)?;
                    arguments.insert(0, Argument { name: None, value: base });
                    spanning(start, end, ExprKind::Method(name, arguments))
                } else {
                    spanning(start, name.loc, ExprKind::Field(Box::new(base), name.text))
                };
            }
            self.deepen(input)?;
        }
    }

    fn subscript(&mut self, input: ParseStream) -> Result<Subscript> {
        let python = |input: ParseStream| match peek_marks(input).as_str() {
            "..." => Err(here(input, "there is no `...`").help("write `..` once for each axis")),
            marks if marks.starts_with(':') => {
                Err(here(input, "slices are written with `..`, not `:`")
                    .help("as in `x[.., 0]`, `x[1..n]` and `x[..;2]`"))
            }
            _ => Ok(()),
        };
        python(input)?;
        let start = (!peek_marks(input).starts_with(".."))
            .then(|| self.binary(input, 0, Braces::EndIt))
            .transpose()?;
        python(input)?;
        let Some(end) = self.range_end(input, Braces::EndIt)? else {
            return start
                .map(Box::new)
                .map(Subscript::At)
                .ok_or_else(|| expected(input, "an index"));
        };
        let step = eat(input, ";").then(|| self.binary(input, 0, Braces::EndIt)).transpose()?;
        Ok(Subscript::Slice([start, end, step].map(|bound| bound.map(Box::new))))
    }
}

//! Expressions.

use super::ast::*;
use super::{
    Parser, eat, eat_word, expect, expected, here, peek_group, peek_marks, peek_word, skip,
};
use crate::diagnostic::{Loc, Result};
use crate::ir::{DType, MapFn, Number};
use proc_macro2::Delimiter;
use syn::parse::ParseStream;

/// What a `{` after a name means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Braces {
    MakeStruct,
    EndIt,
}

const COMPARISON: u8 = 2;
const SUM: u8 = 6;

/// With their precedence. Longer ones come first.
const OPERATORS: [(&str, MapFn, u8); 16] = [
    ("||", MapFn::Or, 0),
    ("&&", MapFn::And, 1),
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
    ("*", MapFn::Mul, 7),
    ("/", MapFn::Div, 7),
    ("%", MapFn::Rem, 7),
];

/// The operator ahead, its precedence, and whether an `=` follows it.
fn peek_operator(input: ParseStream) -> Option<(&'static str, MapFn, u8, bool)> {
    let marks = peek_marks(input);
    if marks.is_empty() || marks.starts_with("<<") || marks.starts_with(">>") {
        return None;
    }
    let (text, function, level) =
        OPERATORS.into_iter().find(|(text, ..)| marks.starts_with(text))?;
    Some((text, function, level, level > COMPARISON && marks[text.len()..].starts_with('=')))
}

fn spanning(start: Loc, end: Loc, kind: ExprKind) -> Expr {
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

    pub(super) fn expr_with(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
        let left = self.binary(input, 0, braces)?;
        if let Some(end) = self.range_end(input, braces)? {
            let end = end.ok_or_else(|| expected(input, "the end of the range"))?;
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

    /// If `..` or `..=` is next, the exclusive end that follows it, if any.
    fn range_end(&mut self, input: ParseStream, braces: Braces) -> Result<Option<Option<Expr>>> {
        let inclusive = eat(input, "..=");
        if !inclusive && !eat(input, "..") {
            return Ok(None);
        }
        if input.is_empty() || peek_marks(input).starts_with([',', ';']) {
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
        let loc = end.loc;
        let one = Expr { kind: ExprKind::Number(Number::Integer(1), None), loc };
        let plus = Operator { text: "+", function: MapFn::Add, loc };
        Ok(Some(Some(Expr { kind: ExprKind::Binary(Box::new(end), vec![(plus, one)]), loc })))
    }

    fn binary(&mut self, input: ParseStream, lowest: u8, braces: Braces) -> Result<Expr> {
        self.nested(input, |this| {
            let mut first = this.unary(input, braces)?;
            while eat_word(input, "as") {
                this.deepen(input)?;
                let target = this.name(input)?;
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
            return start.map(Subscript::At).ok_or_else(|| expected(input, "an index"));
        };
        let step = eat(input, ";").then(|| self.binary(input, 0, Braces::EndIt)).transpose()?;
        Ok(Subscript::Slice { start, end, step })
    }

    fn arguments(&mut self, input: ParseStream) -> Result<(Vec<Argument>, Loc)> {
        let argument = |this: &mut Self, input: ParseStream| {
            let ahead = input.fork();
            skip(&ahead, 1);
            let named = input.cursor().ident().is_some()
                && eat(&ahead, "=")
                && !peek_marks(&ahead).starts_with('=');
            let name = named.then(|| this.name(input)).transpose()?;
            skip(input, named.into());
            Ok(Argument { name, value: this.expr(input)? })
        };
        self.within(input, Delimiter::Parenthesis, |this, inner| this.separated(inner, argument))
    }

    fn primary(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
        if let Some(control) = self.control(input)? {
            return Ok(control);
        }
        if peek_group(input, Delimiter::Parenthesis) {
            let (parts, loc) = self.tuple(input, Self::expr)?;
            return Ok(Expr { kind: parts.map_or_else(|only| only.kind, ExprKind::Tuple), loc });
        }
        if peek_group(input, Delimiter::Bracket) {
            let (kind, loc) = self.within(input, Delimiter::Bracket, Self::array)?;
            return Ok(Expr { kind, loc });
        }
        let word = peek_word(input);
        if !matches!(
            word.as_deref(),
            None | Some("true" | "false" | "break" | "continue" | "return" | "_")
        ) {
            return self.path_expr(input, braces);
        }
        let loc = self.loc(input.span());
        let kind = if eat(input, "?") || eat_word(input, "_") {
            ExprKind::Unknown
        } else if eat_word(input, "break") {
            ExprKind::Break
        } else if eat_word(input, "continue") {
            ExprKind::Continue
        } else if eat_word(input, "return") {
            let bare = input.is_empty() || peek_marks(input).starts_with(';');
            ExprKind::Return((!bare).then(|| self.expr(input)).transpose()?.map(Box::new))
        } else if peek_marks(input).starts_with('|') {
            return Err(
                here(input, "graphs have no closures").help("write a function in this block")
            );
        } else {
            literal(input.parse().map_err(|_| expected(input, "an expression"))?, loc)?
        };
        Ok(Expr { kind, loc })
    }

    fn array(&mut self, input: ParseStream) -> Result<ExprKind> {
        if peek_word(input).as_deref() == Some("for") {
            return Ok(ExprKind::Collect(Box::new(self.repetition(input)?)));
        }
        if input.is_empty() {
            return Ok(ExprKind::Array(Vec::new()));
        }
        let first = self.expr(input)?;
        if eat(input, ";") {
            return Ok(ExprKind::Repeat(Box::new(first), Box::new(self.expr(input)?)));
        }
        let mut elements =
            if eat(input, ",") { self.separated(input, Self::expr)? } else { Vec::new() };
        elements.insert(0, first);
        Ok(ExprKind::Array(elements))
    }

    fn path_expr(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
        let name = self.name(input).map_err(|_| expected(input, "an expression"))?;
        let start = name.loc;
        self.mentions.push(name.text.clone());
        if peek_marks(input) == "!"
            && input.cursor().punct().is_some_and(|(_, next)| next.any_group().is_some())
        {
            return Err(start.error(format!("`{name}!` is a macro, and a graph cannot call one"))
                .help("write a list or a constant as `[1.0, 2.0]`, and see a type with `show_shape(x)`"));
        }
        let (mut arguments, mut member) = (Vec::new(), None);
        while member.is_none() && eat(input, "::") {
            if eat(input, "<") {
                arguments = self.type_arguments(input)?;
            } else if eat_word(input, "consts") {
                // `f32::consts::PI` is `f32::PI`.
            } else {
                member = Some(self.name(input)?);
            }
        }
        if peek_marks(input).starts_with("::") {
            return Err(here(input, "a graph cannot follow a path")
                .help("import the item with `use` inside the block"));
        }
        let end = member.as_ref().map_or(start, |member| member.loc);
        let path = Path { name, arguments, member };
        if peek_group(input, Delimiter::Parenthesis) {
            let (arguments, end) = self.arguments(input)?;
            return Ok(spanning(start, end, ExprKind::Call(path, arguments)));
        }
        if braces == Braces::MakeStruct && peek_group(input, Delimiter::Brace) {
            let (fields, _) = self.within(input, Delimiter::Brace, |this, inner| {
                this.separated(inner, Self::field_value)
            })?;
            return Ok(spanning(start, end, ExprKind::Struct(path, fields)));
        }
        Ok(spanning(start, end, ExprKind::Path(path)))
    }

    fn field_value(&mut self, input: ParseStream) -> Result<(Name, Expr)> {
        let name = self.name(input)?;
        if input.is_empty() || peek_marks(input).starts_with(',') {
            self.mentions.push(name.text.clone());
            let path = Path { name: name.clone(), arguments: Vec::new(), member: None };
            return Ok((name.clone(), Expr { kind: ExprKind::Path(path), loc: name.loc }));
        }
        expect(input, ":")?;
        Ok((name, self.expr(input)?))
    }
}

fn literal(literal: syn::Lit, loc: Loc) -> Result<ExprKind> {
    let number = match &literal {
        syn::Lit::Str(text) => return Ok(ExprKind::Text(text.value())),
        syn::Lit::Bool(flag) => Some(Number::Bool(flag.value)),
        syn::Lit::Int(integer) => integer.base10_parse().ok().map(Number::Integer),
        syn::Lit::Float(float) => {
            float.base10_parse().ok().filter(|x: &f64| x.is_finite()).map(Number::float)
        }
        _ => return Err(loc.error("a graph has no use for this kind of literal")),
    };
    let dtype = match literal.suffix() {
        "" => None,
        "usize" => Some(DType::I64),
        suffix => Some(
            DType::named(suffix)
                .ok_or_else(|| loc.error(format!("`{suffix}` is not an element type")))?,
        ),
    };
    Ok(ExprKind::Number(number.ok_or_else(|| loc.error("this number is too large"))?, dtype))
}

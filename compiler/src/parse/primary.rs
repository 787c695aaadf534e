//! The expressions that operators join: literals, names, calls, and what is in brackets.

use super::ast::*;
use super::closure::peek_closure;
use super::expr::{Braces, spanning};
use super::{
    Parser, eat, eat_word, expect, expected, here, peek_group, peek_marks, peek_word, skip,
};
use crate::diagnostic::{Loc, Result};
use crate::ir::{DType, Number};
use proc_macro2::Delimiter;
use syn::parse::ParseStream;

impl Parser {
    pub(super) fn arguments(&mut self, input: ParseStream) -> Result<(Vec<Argument>, Loc)> {
        self.within(input, Delimiter::Parenthesis, |this, inner| {
            this.separated(inner, Self::argument)
        })
    }

    pub(super) fn argument(&mut self, input: ParseStream) -> Result<Argument> {
        let ahead = input.fork();
        skip(&ahead, 1);
        if let Some(word) = peek_word(input).filter(|_| peek_marks(&ahead) == ":") {
            return Err(here(&ahead, "an argument is named with `=`, not `:`")
                .help(format!("write `{word} = ..`")));
        }
        let named = input.cursor().ident().is_some()
            && eat(&ahead, "=")
            && !peek_marks(&ahead).starts_with('=');
        let name = named.then(|| self.name(input)).transpose()?;
        skip(input, named.into());
        Ok(Argument { name, value: self.expr(input)? })
    }

    pub(super) fn primary(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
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
        if peek_closure(input) {
            return self.closure(input, braces);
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
            if !input.is_empty() && !peek_marks(input).starts_with([';', ',']) {
                return Err(here(input, "`break` takes no value or label")
                    .help("assign to a variable before it, or leave the function with `return`"));
            }
            ExprKind::Break
        } else if eat_word(input, "continue") {
            ExprKind::Continue
        } else if eat_word(input, "return") {
            let bare = input.is_empty() || peek_marks(input).starts_with(';');
            ExprKind::Return((!bare).then(|| self.expr(input)).transpose()?.map(Box::new))
        } else if input.cursor().lifetime().is_some() {
            return Err(here(input, "graphs have no loop labels")
                .help("put the loops in a function of their own, and leave them with `return`"));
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
        let mut name = self.path_name(input).map_err(|_| expected(input, "an expression"))?;
        // `std::f32::consts::PI` is `f32::consts::PI`.
        if matches!(&*name.text, "std" | "core") && eat(input, "::") {
            name = self.name(input)?;
        }
        let start = name.loc;
        self.mentions.push(name.text.clone());
        if peek_marks(input) == "!"
            && input.cursor().punct().is_some_and(|(_, next)| next.any_group().is_some())
        {
            return self.macro_call(input, name);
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
            let fields = |this: &mut Self, inner: ParseStream| this.struct_fields(inner, path);
            return Ok(spanning(start, end, self.within(input, Delimiter::Brace, fields)?.0));
        }
        Ok(spanning(start, end, ExprKind::Path(path)))
    }

    fn struct_fields(&mut self, input: ParseStream, path: Path) -> Result<ExprKind> {
        let mut fields = Vec::new();
        while !input.is_empty() {
            if eat(input, "..") {
                return Ok(ExprKind::Struct(path, fields, Some(Box::new(self.expr(input)?))));
            }
            fields.push(self.field_value(input)?);
            if !eat(input, ",") {
                break;
            }
        }
        Ok(ExprKind::Struct(path, fields, None))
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
                .filter(|dtype| !dtype.is_quantised())
                .ok_or_else(|| loc.error(format!("`{suffix}` is not an element type")))?,
        ),
    };
    Ok(ExprKind::Number(number.ok_or_else(|| loc.error("this number is too large"))?, dtype))
}

//! Closures, and the types of functions.

use super::ast::*;
use super::expr::{Braces, spanning};
use super::{
    Parser, eat, eat_word, expect, expected, here, peek_group, peek_marks, peek_word, skip,
};
use crate::diagnostic::Result;
use proc_macro2::Delimiter;
use syn::parse::ParseStream;

/// Rust's names for a function's trait. A graph takes each to mean `fn`.
pub(crate) const FUNCTION_TRAITS: [&str; 3] = ["Fn", "FnMut", "FnOnce"];

pub(super) fn peek_closure(input: ParseStream) -> bool {
    peek_marks(input).starts_with('|') || peek_word(input).as_deref() == Some("move")
}

/// Consumes the `fn` or `impl Fn` that begins the type of a function.
pub(super) fn eat_function_word(input: ParseStream) -> bool {
    let ahead = input.fork();
    let is_trait = (eat_word(&ahead, "impl") || eat_word(&ahead, "dyn"))
        && FUNCTION_TRAITS.iter().any(|name| eat_word(&ahead, name));
    skip(input, if is_trait { 2 } else { 0 });
    is_trait || eat_word(input, "fn")
}

impl Parser {
    pub(super) fn closure(&mut self, input: ParseStream, braces: Braces) -> Result<Expr> {
        let (start, first_mention) = (self.loc(input.span()), self.mentions.len());
        eat_word(input, "move");
        expect(input, "|")?;
        let mut parameters = Vec::new();
        while !eat(input, "|") {
            let pattern = self.pattern(input)?;
            let ty = eat(input, ":").then(|| self.argument_type(input)).transpose()?;
            parameters.push((pattern, ty));
            if !eat(input, ",") {
                expect(input, "|")?;
                break;
            }
        }
        let result = eat(input, "->").then(|| self.ty(input)).transpose()?;
        let value = self.expr_with(input, braces)?;
        let end = value.loc;
        let body = Expr { kind: ExprKind::Return(Some(Box::new(value))), loc: end };
        let mentions = self.mentions_since(first_mention);
        let closure = Closure { parameters, result, body, mentions };
        Ok(spanning(start, end, ExprKind::Closure(Box::new(closure))))
    }

    /// What follows [`eat_function_word`].
    pub(super) fn function_type(&mut self, input: ParseStream) -> Result<Type> {
        if !peek_group(input, Delimiter::Parenthesis) {
            return Err(expected(input, "`(`, as in `fn(f64[N]) -> f64`"));
        }
        let parameter = |this: &mut Self, inner: ParseStream| {
            // As in Rust, a name here is only for the reader.
            let ahead = inner.fork();
            skip(&ahead, 1);
            let is_named = peek_word(inner).is_some() && peek_marks(&ahead) == ":";
            skip(inner, if is_named { 2 } else { 0 });
            this.argument_type(inner)
        };
        let (mut parts, loc) = self.within(input, Delimiter::Parenthesis, |this, inner| {
            this.separated(inner, parameter)
        })?;
        parts.push(match eat(input, "->") {
            true => self.ty(input)?,
            false => Type { kind: TypeKind::Tuple(Vec::new()), loc },
        });
        Ok(Type { loc: loc.to(parts[parts.len() - 1].loc), kind: TypeKind::Function(parts) })
    }

    /// The type of a parameter of a closure, or of one in a function's type.
    fn argument_type(&mut self, input: ParseStream) -> Result<Type> {
        let is_mutable = eat(input, "&") && eat_word(input, "mut");
        if is_mutable && peek_word(input).as_deref() != Some("Rng") {
            return Err(here(input, "a function that is a value takes no `&mut` but an `Rng`")
                .help("have it return the new value"));
        }
        self.ty(input)
    }
}

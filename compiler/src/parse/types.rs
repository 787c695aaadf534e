//! Types and patterns.

use super::ast::*;
use super::closure::eat_function_word;
use super::{Parser, eat, eat_word, expect, expected, here, peek_group, peek_marks, peek_word};
use crate::diagnostic::Result;
use proc_macro2::Delimiter;
use syn::parse::ParseStream;

impl Parser {
    pub(super) fn ty(&mut self, input: ParseStream) -> Result<Type> {
        self.nested(input, |this| {
            if peek_group(input, Delimiter::Parenthesis) {
                return Ok(match this.tuple(input, Self::ty)? {
                    (Ok(parts), loc) => Type { kind: TypeKind::Tuple(parts), loc },
                    (Err(only), _) => only,
                });
            }
            if peek_group(input, Delimiter::Bracket) {
                let (kind, loc) = this.within(input, Delimiter::Bracket, |this, inner| {
                    let element = this.ty(inner)?;
                    expect(inner, ";").map_err(|error| {
                        error.help(
                            "a graph has no slices: write a tensor, like `f32[?]`, or a `Vec`",
                        )
                    })?;
                    Ok(TypeKind::Array(Box::new(element), Box::new(this.expr(inner)?)))
                })?;
                return Ok(Type { kind, loc });
            }
            if eat_function_word(input) {
                return this.function_type(input);
            }
            if let Some(word @ ("impl" | "dyn")) = peek_word(input).as_deref() {
                return Err(here(input, format!("a graph has no `{word}` types")).help(
                    "any generator is `&mut Rng`, and any struct is an `M` declared as `<M: Tree>`",
                ));
            }
            if peek_marks(input).starts_with('&') {
                return Err(
                    here(input, "only a whole parameter is a reference").help("leave out the `&`")
                );
            }
            if peek_word(input).as_deref() == Some("_") {
                return Err(expected(input, "a type, such as `f32[?, 3]`")
                    .help("`_` stands only for a whole result, as in `-> _`"));
            }
            let name = this
                .path_name(input)
                .map_err(|_| expected(input, "a type, such as `f32[?, 3]`"))?;
            let start = name.loc;
            this.mentions.push(name.text.clone());
            if peek_group(input, Delimiter::Bracket) {
                let (axes, end) = this.within(input, Delimiter::Bracket, |this, inner| {
                    this.separated(inner, Self::axis)
                })?;
                if peek_group(input, Delimiter::Bracket) {
                    return Err(here(input, "all the axes of a tensor go in one pair of brackets")
                        .help(format!("write it like `{name}[3, 4]`")));
                }
                return Ok(Type { kind: TypeKind::Tensor(name, axes), loc: start.to(end) });
            }
            if peek_marks(input).starts_with("::") {
                return Err(here(input, "a type in a graph has no path")
                    .help("import it with `use` inside the block"));
            }
            if &*name.text == "Tensor" && peek_marks(input).starts_with('<') {
                return Err(start
                    .error("`Tensor` is the type outside a graph")
                    .help("inside, write it like `f32[?, 3]`"));
            }
            let arguments = if eat(input, "<") { this.type_arguments(input)? } else { Vec::new() };
            Ok(Type { kind: TypeKind::Named(name, arguments), loc: start })
        })
    }

    fn axis(&mut self, input: ParseStream) -> Result<Axis> {
        if eat(input, "..") {
            let name = self
                .name(input)
                .map_err(|error| error.help("write `..S`, and declare it as `fn f<..S>`"))?;
            return Ok(Axis::Many(name));
        }
        self.axis_size(input).map(Axis::One)
    }

    /// What follows a `<`.
    pub(super) fn type_arguments(&mut self, input: ParseStream) -> Result<Vec<Type>> {
        self.until_angle(input, |this, input| {
            let is_type = match input.cursor().ident() {
                Some((_, after)) => {
                    !after.punct().is_some_and(|(mark, _)| "+-*/".contains(mark.as_char()))
                }
                None => {
                    peek_group(input, Delimiter::Bracket)
                        || peek_marks(input).starts_with('&')
                        || holds_tuple(input)
                }
            };
            if is_type {
                return this.ty(input);
            }
            let size = this.size(input)?;
            Ok(Type { loc: size.loc, kind: TypeKind::Size(Box::new(size)) })
        })
    }

    /// Parses a list with commas, and the `>` that ends it.
    pub(super) fn until_angle<T>(
        &mut self,
        input: ParseStream,
        mut parse: impl FnMut(&mut Self, ParseStream) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !eat(input, ">") {
            items.push(parse(self, input)?);
            if !eat(input, ",") {
                expect(input, ">")?;
                break;
            }
        }
        Ok(items)
    }

    pub(super) fn pattern(&mut self, input: ParseStream) -> Result<Pattern> {
        self.nested(input, |this| {
            // References are transparent.
            if eat(input, "&") {
                eat_word(input, "mut");
            }
            if peek_group(input, Delimiter::Parenthesis) {
                let (parts, loc) = this.tuple(input, Self::pattern)?;
                let tuple = |patterns| Pattern::Parts { patterns, is_tuple: true, loc };
                return Ok(parts.map_or_else(|only| only, tuple));
            }
            if peek_group(input, Delimiter::Bracket) {
                let (patterns, loc) = this.within(input, Delimiter::Bracket, |this, inner| {
                    this.separated(inner, Self::pattern)
                })?;
                return Ok(Pattern::Parts { patterns, is_tuple: false, loc });
            }
            if eat_word(input, "_") {
                return Ok(Pattern::Ignore);
            }
            let mutable = eat_word(input, "mut");
            let name = this.name(input)?;
            if peek_group(input, Delimiter::Brace) || peek_group(input, Delimiter::Parenthesis) {
                return Err(name.loc.error("a pattern takes apart only tuples and lists").help(
                    "read a struct's fields as `value.field`, and an `Option` with `if let Some(x) = ..`",
                ));
            }
            Ok(Pattern::Bind { name, mutable })
        })
    }
}

/// Whether parentheses follow that are empty, or have a comma directly in them.
fn holds_tuple(input: ParseStream) -> bool {
    input.cursor().group(Delimiter::Parenthesis).is_some_and(|(inner, ..)| {
        let is_comma =
            |token| matches!(token, proc_macro2::TokenTree::Punct(mark) if mark.as_char() == ',');
        inner.eof() || inner.token_stream().into_iter().any(is_comma)
    })
}

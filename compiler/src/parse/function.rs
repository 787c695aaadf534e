//! Functions and their signatures.

use super::ast::*;
use super::closure::FUNCTION_TRAITS;
use super::item::peek_item;
use super::text::signature_text;
use super::{Parser, eat, eat_word, expected, here, peek_group, peek_marks, peek_word, skip};
use crate::diagnostic::Result;
use crate::ir::DType;
use proc_macro2::{Delimiter, TokenTree};
use syn::parse::ParseStream;
use syn::parse::discouraged::Speculative;

type Signature = (Vec<Generic>, Vec<Parameter>, Option<Type>);

impl Parser {
    /// What follows `fn`. It is kept in spite of most mistakes, so that its callers add no errors.
    pub(super) fn function(
        &mut self,
        input: ParseStream,
        header: Header,
        owner: Option<usize>,
    ) -> Result<Function> {
        let (start, name, attempt) = (input.cursor(), self.name(input)?, input.fork());
        let signature = self.signature(&attempt);
        let is_unreadable = signature.is_err();
        let ((generics, parameters, result), mistake) = match signature {
            Ok(signature) => {
                input.advance_to(&attempt);
                (signature, None)
            }
            Err(error) => match self.salvage_signature(input, &name) {
                Some(signature) => (signature, Some(error)),
                None => return Err(error),
            },
        };
        let body = self.body(&input.fork(), &name);
        let (body, salvaged) = match mistake.or(self.mistake.take()) {
            Some(mistake) => (Err(mistake), body.ok()),
            None => (body, None),
        };
        let heading = format!("fn {}", signature_text(start, input.cursor()));
        skip(input, 1);
        Ok(Function {
            header,
            name,
            owner,
            generics,
            parameters,
            result,
            body,
            salvaged,
            heading,
            is_unreadable,
            finds_nan: false,
        })
    }

    fn signature(&mut self, input: ParseStream) -> Result<Signature> {
        let generics = self.code_generics(input)?;
        let (parameters, end) = self.within(input, Delimiter::Parenthesis, |this, inner| {
            this.separated(inner, Self::parameter)
        })?;
        let result = match eat(input, "->") {
            true if eat_word(input, "_") => None,
            true => Some(self.ty(input)?),
            false => Some(Type { kind: TypeKind::Tuple(Vec::new()), loc: end }),
        };
        if peek_word(input).as_deref() == Some("where") {
            return Err(here(input, "a graph has no `where`")
                .help("sizes need no bounds, and others go in `<>`, as in `<T: Float>`"));
        }
        if !peek_group(input, Delimiter::Brace) {
            return Err(expected(input, "`{`"));
        }
        Ok((generics, parameters, result))
    }

    fn body(&mut self, input: ParseStream, function: &Name) -> Result<Block> {
        let mut body = self.block(input)?;
        let loc = body.tail.as_ref().map_or(function.loc, |tail| tail.loc);
        body.tail = Some(Box::new(Expr { kind: ExprKind::Return(body.tail.take()), loc }));
        Ok(body)
    }

    fn parameter(&mut self, input: ParseStream) -> Result<Parameter> {
        let borrowed = eat(input, "&");
        let mutable = eat_word(input, "mut");
        if peek_word(input).as_deref() == Some("self") {
            let name = self.path_name(input)?;
            let own = Name::made_up("Self", name.loc);
            let ty = Type { kind: TypeKind::Named(own, Vec::new()), loc: name.loc };
            return Ok(Parameter { name, mutable, in_place: borrowed && mutable, ty });
        }
        let name = self.name(input).map_err(|error| {
            error.help("a parameter is one name, such as `pair` or `_unused`, and not a pattern")
        })?;
        if borrowed || !eat(input, ":") {
            return Err(name
                .loc
                .error(format!("`{name}` needs a type, as in `{name}: f32[?, 3]`")));
        }
        let in_place = eat(input, "&") && eat_word(input, "mut");
        let ty = self.ty(input)?;
        if peek_marks(input).starts_with('=') {
            return Err(here(input, "a parameter has no default")
                .help("pass it in each call, or take an `Option`"));
        }
        Ok(Parameter { name, mutable: mutable || in_place, in_place, ty })
    }

    fn generics(&mut self, input: ParseStream) -> Result<Vec<Generic>> {
        if !eat(input, "<") {
            return Ok(Vec::new());
        }
        self.until_angle(input, |this, input| {
            let plain = "declare a size by its name alone, as in `fn f<N>`";
            if peek_word(input).as_deref() == Some("const") {
                return Err(here(input, "sizes are not const generics here").help(plain));
            }
            if input.cursor().lifetime().is_some() {
                return Err(here(input, "a graph has no lifetimes")
                    .help("leave it out: tensors are values"));
            }
            let many = eat(input, "..");
            let name = this.name(input)?;
            let kind = match many {
                true => GenericKind::Axes,
                false if !eat(input, ":") => GenericKind::Size,
                false if eat_word(input, "Tree") => GenericKind::Tree,
                false if FUNCTION_TRAITS.iter().any(|name| eat_word(&input.fork(), name)) => {
                    return Err(here(input, "a function's type is written on its parameter")
                        .help("write it like `f: fn(f64[N]) -> f64[N]`"));
                }
                false => {
                    let bound = peek_word(input).and_then(|word| Bound::named(&word));
                    let message =
                        "the bounds in a graph are `Float`, `Integer`, `Number`, `AnyFloat`, `Weight` and `Tree`";
                    let bound = bound.ok_or_else(|| here(input, message).help(plain))?;
                    skip(input, 1);
                    GenericKind::Element(bound)
                }
            };
            if peek_marks(input).starts_with('+') {
                return Err(here(input, "a generic in a graph has one bound")
                    .help("leave out the others: each operation says what it takes"));
            }
            let default = match kind {
                GenericKind::Element(bound) if eat(input, "=") => Some(this.default_type(input, bound)?),
                _ => None,
            };
            Ok(Generic { name, kind, default })
        })
    }

    fn default_type(&mut self, input: ParseStream, bound: Bound) -> Result<DType> {
        let name = self.name(input)?;
        let dtype = DType::named(&name.text).filter(|dtype| bound.types().contains(dtype));
        dtype.ok_or_else(|| name.loc.error(format!("this default must be {}", bound.described())))
    }

    /// The generics of a struct or an alias, of which the last may have defaults.
    pub(super) fn type_generics(&mut self, input: ParseStream) -> Result<Vec<Generic>> {
        let generics = self.generics(input)?;
        let from_first_default = generics.iter().skip_while(|generic| generic.default.is_none());
        match { from_first_default }.find(|generic| generic.default.is_none()) {
            Some(Generic { name, .. }) => Err(name
                .loc
                .error(format!("`{name}` must come before the generics that have defaults"))),
            None => Ok(generics),
        }
    }

    /// The generics of a function or an `impl`.
    pub(super) fn code_generics(&mut self, input: ParseStream) -> Result<Vec<Generic>> {
        let generics = self.generics(input)?;
        match generics.iter().find(|generic| generic.default.is_some()) {
            Some(Generic { name, .. }) => Err(name
                .loc
                .error(format!("`{name}` can have a default only in a struct or an alias"))),
            None => Ok(generics),
        }
    }

    /// Moves on to the body, if there is one. Returns what can be read of a signature with a mistake.
    fn salvage_signature(&mut self, input: ParseStream, function: &Name) -> Option<Signature> {
        let (generics, mut list) = (self.generics(&input.fork()).unwrap_or_default(), None);
        while !peek_group(input, Delimiter::Brace) {
            // After `->`, an `impl` is a type that someone wrote as in Rust.
            if eat(input, "->") {
                eat_word(input, "impl");
            } else if peek_item(input) {
                return None;
            } else if let TokenTree::Group(group) = input.parse().ok()?
                && group.delimiter() == Delimiter::Parenthesis
            {
                list.get_or_insert(group.stream());
            }
        }
        let (tokens, mut angles): (Vec<_>, i32) = (list?.into_iter().collect(), 0);
        let ends_parameter = |token: &TokenTree| {
            let TokenTree::Punct(mark) = token else { return false };
            // The `>` of a `->` closes nothing.
            angles +=
                i32::from(mark.as_char() == '<') - i32::from(mark.as_char() == '>' && angles > 0);
            mark.as_char() == ',' && angles == 0
        };
        let parameter = |(position, tokens): (usize, &[TokenTree])| {
            let read = |inner: ParseStream| Ok(self.parameter(inner).ok());
            let read = syn::parse::Parser::parse2(read, tokens.iter().cloned().collect());
            read.ok().flatten().unwrap_or_else(|| stand_in(position, tokens, function))
        };
        let parameters = tokens.split(ends_parameter).filter(|tokens| !tokens.is_empty());
        Some((generics, parameters.enumerate().map(parameter).collect(), None))
    }
}

/// Takes the place of a parameter that cannot be read, so that Rust's calls have the right number.
fn stand_in(position: usize, tokens: &[TokenTree], function: &Name) -> Parameter {
    let is_self = position == 0 && tokens.iter().take(3).any(|token| token.to_string() == "self");
    Parameter {
        name: Name::made_up(if is_self { "self" } else { "_" }, function.loc),
        mutable: false,
        in_place: false,
        ty: Type { kind: TypeKind::Tuple(Vec::new()), loc: function.loc },
    }
}

//! Statements that mention a name, a field or a method, so that an editor resolves its token.

use super::kinds::Kind;
use super::statements::opens_closure;
use super::{Shadow, as_name, inside, is_mark, number, split_angles, support, text, unplaced};
use crate::check::{Item, ItemId};
use crate::emit::{any_arguments, arguments_for};
use crate::ir::DType;
use crate::link::digest;
use crate::parse::FUNCTION_TRAITS;
use proc_macro2::{Delimiter, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use std::collections::HashSet;

/// Whether a graph has this name built in, and it is not a value in Rust.
pub(super) fn is_built_in(word: &str) -> bool {
    const WORDS: [&str; 10] =
        ["usize", "dim", "Vec", "Option", "Some", "None", "Rng", "Tree", "std", "core"];
    WORDS.contains(&word) || FUNCTION_TRAITS.contains(&word) || DType::named(word).is_some()
}

type Rest<'t> = &'t [TokenTree];

impl Shadow<'_> {
    /// Mentions the path that begins with `name`, and walks any call, struct literal or macro that
    /// it begins. Returns the kind of its value, unless it is a keyword, and the tokens after it.
    pub(super) fn path<'t>(
        &mut self,
        name: &Ident,
        token: &TokenTree,
        rest: Rest<'t>,
    ) -> (Option<Kind>, Rest<'t>) {
        let word = text(name);
        if let Some(owner) = self.owner.filter(|_| name == "Self") {
            let own = unplaced(&self.program.structure(owner).name.ident);
            return self.struct_path(&own, owner, rest);
        }
        if as_name(token).is_none() && name != "self" {
            return (None, rest);
        }
        if let [mark, TokenTree::Group(group), rest @ ..] = rest
            && is_mark(mark, '!')
        {
            return (Some(self.macro_arguments(&Vec::from_iter(group.stream()))), rest);
        }
        let is_called = inside(rest.first(), Delimiter::Parenthesis).is_some();
        let variable = self.scope.iter().rfind(|(known, _)| *known == word).map(|(_, kind)| kind);
        let item = self.program.item(0, &word);
        let is_function = (matches!(item, Some(Item::Function(_))) || support::is_stub(&word))
            && !variable.is_some_and(Kind::is_function);
        let mut mention = quote!(&#name;);
        match (variable, item) {
            // A graph calls the function even where a variable has its name, and Rust would not.
            (Some(_), None) if is_called && is_function => {
                let runtime = self.runtime;
                mention = quote!(&#runtime::editor::operations::#name;);
            }
            (Some(_), _) if is_called && is_function => mention = quote!(&self::#name;),
            (Some(Kind::Named(parameters, kind)), _) => {
                let kind = Kind::clone(kind);
                self.code.push(quote!(&#name; &__shadow::any::<__shadow::#parameters>().#name;));
                return (Some(kind), rest);
            }
            (Some(Kind::Element), _) => {
                self.code.push(quote!(&#name::MENTION;));
                return (Some(Kind::Other), skip_members(rest));
            }
            (Some(kind), _) => {
                let kind = kind.clone();
                self.code.push(mention);
                return (Some(kind), rest);
            }
            (_, Some(Item::Struct(id))) => return self.struct_path(name, id, rest),
            (_, Some(Item::Alias(id))) => {
                let arguments = arguments_for(&self.program.alias(id).generics, self.runtime);
                self.code.push(quote!(&#name::<#arguments>::MENTION;));
                let Some(id) = self.kind_of_alias(id).structure() else {
                    return (Some(Kind::Other), skip_members(rest));
                };
                let own = self.program.name_of(Item::Struct(id)).unwrap_or(&word);
                return self.struct_path(&Ident::new_raw(own, Span::call_site()), id, rest);
            }
            (_, None) if is_built_in(&word) => {
                return (Some(Kind::Other), skip_members(rest));
            }
            (_, Some(Item::Broken)) => return (Some(Kind::Other), skip_members(rest)),
            _ if name == "self" => return (Some(Kind::Other), rest),
            _ => {}
        }
        self.code.push(mention);
        let (angles, rest) = after_separator(rest).map_or((&[][..], rest), split_angles);
        self.walk(angles);
        let (kind, rest) = self.call(self.free_function(&word), rest);
        (Some(kind), rest)
    }

    fn free_function(&self, name: &str) -> Option<ItemId> {
        if let Some(Item::Function(id)) = self.program.item(0, name) { Some(id) } else { None }
    }

    /// A struct's name, and any `::<..>`, `::function(..)` or `{ fields }` after it.
    fn struct_path<'t>(
        &mut self,
        name: &Ident,
        id: ItemId,
        rest: Rest<'t>,
    ) -> (Option<Kind>, Rest<'t>) {
        let (angles, rest) = after_separator(rest).map_or((&[][..], rest), |after| {
            let (angles, after) = split_angles(after);
            if angles.is_empty() { (angles, rest) } else { (angles, after) }
        });
        let arguments = any_arguments(self.program, id, self.runtime);
        let ty = quote!(#name::<#arguments>);
        if let Some(after) = after_separator(rest) {
            let member = after.first().and_then(as_name);
            self.code.push(quote!(&#ty::#member;));
            self.walk(angles);
            let function = member.and_then(|member| self.program.method(id, &text(member).into()));
            let (kind, rest) = self.call(function, &after[usize::from(member.is_some())..]);
            return (Some(kind), rest);
        }
        self.code.push(quote!(&#ty::MENTION;));
        self.walk(angles);
        let Some(fields) = inside(rest.first(), Delimiter::Brace) else {
            return (Some(Kind::Struct(id)), rest);
        };
        for field in split_arguments(&fields) {
            let receiver = self.receiver(Some(id));
            let key = field.first().and_then(as_name);
            self.code.extend(key.map(|key| quote!(&#receiver.#key;)));
            // A field without a value is also the variable of its name.
            self.walk(if key.is_some() && field.len() > 1 { &field[1..] } else { field });
        }
        (Some(Kind::Struct(id)), &rest[1..])
    }

    /// A value of this struct, or else one whose methods are the operations.
    fn receiver(&self, structure: Option<ItemId>) -> TokenStream {
        let number = number(self.program, structure);
        quote!(__shadow::value::<#number, _>())
    }

    /// What follows the `.` after a value of the kind `guess`.
    pub(super) fn member<'t>(&mut self, guess: Kind, tokens: Rest<'t>) -> (Kind, Rest<'t>) {
        let Some((name, rest)) =
            tokens.split_first().and_then(|(name, rest)| Some((as_name(name)?, rest)))
        else {
            if let [TokenTree::Literal(positions), rest @ ..] = tokens {
                // `t.0.1` has one float, and so has `t.0.` while it is typed.
                let (positions, mut kind) = (positions.to_string(), guess);
                for position in positions.split_terminator('.') {
                    let Kind::Tuple(parts) = &kind else { return (Kind::Other, rest) };
                    let part = position.parse().ok().and_then(|at: usize| parts.get(at));
                    kind = part.cloned().unwrap_or(Kind::Other);
                }
                return (kind, rest);
            }
            let receiver = self.receiver(guess.structure());
            self.code.push(quote!(&#receiver.;));
            return (Kind::Other, tokens);
        };
        let (kind, word) = (self.observed(name).map_or(guess, |ty| Kind::of(&ty)), text(name));
        let (owner, is_called) =
            (kind.structure(), inside(rest.first(), Delimiter::Parenthesis).is_some());
        let method = owner.and_then(|owner| self.program.method(owner, &word.as_str().into()));
        let function = method.or(self.free_function(&word));
        let (mut receiver, mut count) = (self.receiver(owner), None);
        match (method, function, support::method_arguments(&word)) {
            _ if !is_called => {}
            (Some(method), ..) => {
                count = Some(self.program.function(method).parameters.len().saturating_sub(1))
            }
            (None, Some(_), _) => {
                self.code.push(quote!(&#receiver; &#name;));
                return self.call(function, rest);
            }
            (None, None, Some(required)) => {
                (receiver, count) = (self.receiver(None), Some(required))
            }
            (None, None, None) => count = Some(0),
        }
        let arguments = count.map(|count| std::iter::repeat_n(quote!(loop {}), count));
        let arguments = arguments.map(|arguments| quote!((#(#arguments),*)));
        self.code.push(quote!(&#receiver.#name #arguments;));
        match owner {
            Some(owner) if !is_called => (self.kind_of_field(owner, &word), rest),
            _ if function.is_none() && support::keeps_elements(&word) => {
                (kind, self.call(None, rest).1)
            }
            _ => self.call(function, rest),
        }
    }

    /// Walks the arguments of a call, if any are next.
    fn call<'t>(&mut self, function: Option<ItemId>, tokens: Rest<'t>) -> (Kind, Rest<'t>) {
        let Some(arguments) = inside(tokens.first(), Delimiter::Parenthesis) else {
            return (Kind::Other, tokens);
        };
        for argument in split_arguments(&arguments) {
            let Some((name, value)) = named_argument(argument) else {
                self.walk(argument);
                continue;
            };
            let callee =
                function.filter(|id| id.unit == 0).map(|id| (id, self.program.function(id)));
            if let Some((id, callee)) = callee
                && callee.parameters.iter().any(|parameter| *parameter.name.text == text(name))
            {
                let parameters =
                    argument_struct(self.program.owner(id), &callee.name.text, &text(name));
                self.code.push(quote!(&__shadow::any::<__shadow::#parameters>().#name;));
            }
            self.walk(value);
        }
        (function.map_or(Kind::Other, |id| self.kind_of_result(id)), &tokens[1..])
    }

    /// Rust cannot refer to another function's parameter. So one that is passed by name is also
    /// the field of a struct, which each use of it mentions. It must be the last in scope.
    pub(super) fn link_parameter(&mut self, function: &str, name: &Ident) {
        if self.named_arguments.contains(&(function.into(), text(name))) {
            let parameters = argument_struct(self.owner, function, &text(name));
            let alias = super::type_alias(self.types.len() - 1);
            self.argument_structs.push(quote!(pub struct #parameters { pub #name: #alias }));
            let (_, kind) = self.scope.last_mut().expect("just declared");
            *kind = Kind::Named(parameters, kind.clone().into());
        }
    }

    /// The arguments of `dbg!`, `println!` or `assert!`. Rust's own macro finds the names that a
    /// format string captures.
    fn macro_arguments(&mut self, tokens: &[TokenTree]) -> Kind {
        let (mut kind, mut format) = (Kind::Other, None::<Vec<TokenStream>>);
        for argument in split_arguments(tokens).filter(|argument| !argument.is_empty()) {
            let named = named_argument(argument);
            match (&mut format, argument, named) {
                (None, [TokenTree::Literal(text)], _) if text.to_string().ends_with(['"', '#']) => {
                    format = Some(vec![quote!(#text)]);
                }
                (Some(format), _, Some((name, _))) => format.push(quote!(#name = 0)),
                (Some(format), ..) => format.push(quote!(0)),
                _ => {}
            }
            kind = self.walk(named.map_or(argument, |(_, value)| value));
        }
        self.code.extend(format.map(|format| quote!(::core::format_args!(#(#format),*);)));
        kind
    }
}

fn argument_struct(owner: Option<ItemId>, function: &str, parameter: &str) -> Ident {
    format_ident!("Arguments{}", digest((owner, function, parameter)))
}

/// Adds the names of the function and the parameter, for each `function(parameter = ..)`.
pub(super) fn find_named_arguments(tokens: TokenStream, found: &mut HashSet<(String, String)>) {
    let mut before = None;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            if let (Some(TokenTree::Ident(function)), Delimiter::Parenthesis) =
                (&before, group.delimiter())
            {
                let arguments = Vec::from_iter(group.stream());
                let names = split_arguments(&arguments).filter_map(named_argument);
                found.extend(names.map(|(name, _)| (text(function), text(name))));
            }
            find_named_arguments(group.stream(), found);
        }
        before = Some(token);
    }
}

/// Cuts expressions at the commas between them, and not at those in `::<..>` or `|a, b|`.
pub(super) fn split_arguments(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    let (mut depth, mut in_bars, mut previous) = (0, false, None::<TokenTree>);
    tokens.split(move |token| {
        let follows_colon = previous.as_ref().is_some_and(|previous| is_mark(previous, ':'));
        depth += i32::from(is_mark(token, '<') && (follows_colon || depth > 0));
        depth -= i32::from(is_mark(token, '>') && depth > 0);
        in_bars =
            if in_bars { !is_mark(token, '|') } else { opens_closure(previous.as_ref(), token) };
        previous = Some(token.clone());
        depth == 0 && !in_bars && is_mark(token, ',')
    })
}

/// The parts of `name = value`.
fn named_argument(tokens: &[TokenTree]) -> Option<(&Ident, &[TokenTree])> {
    let [name, equals, value @ ..] = tokens else { return None };
    let is_named = is_mark(equals, '=') && !value.first().is_some_and(|next| is_mark(next, '='));
    Some((as_name(name).filter(|_| is_named)?, value))
}

/// The tokens after `::`, if that is next.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let [TokenTree::Punct(first), second, rest @ ..] = tokens else { return None };
    (first.as_char() == ':' && first.spacing() == Spacing::Joint && is_mark(second, ':'))
        .then_some(rest)
}

/// Skips each `::name` of a path such as `f32::consts::PI`.
fn skip_members(mut tokens: &[TokenTree]) -> &[TokenTree] {
    while let Some([TokenTree::Ident(_), rest @ ..]) = after_separator(tokens) {
        tokens = rest;
    }
    tokens
}

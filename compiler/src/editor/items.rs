//! The shadows of a block's items. Each is a function of the one struct `Block`.

use super::kinds::Kind;
use super::statements::binding;
use super::{
    Shadow, as_name, inside, is_braces, is_mark, is_word, split_angles, split_before, text,
};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{format_ident, quote};

pub(super) fn begins_item(token: &TokenTree) -> bool {
    ["fn", "struct", "impl", "const", "type", "use", "pub"].iter().any(|word| is_word(token, word))
}

impl Shadow<'_> {
    pub(super) fn items(&mut self, tokens: &[TokenTree]) -> TokenStream {
        let shadow = |(position, (keyword, heading, body)): (usize, RawItem<'_>)| {
            let outer = self.scope.len();
            let (generics, functions) = match keyword.as_str() {
                "impl" => self.implementation(position, heading, &body),
                _ => (quote!(), self.item(&format!("item{position}"), &keyword, heading, &body)),
            };
            self.scope.truncate(outer);
            quote!(impl<#generics> __shadow::Block { #functions })
        };
        raw_items(tokens).into_iter().enumerate().map(shadow).collect()
    }

    /// The generics of an `impl`, and the shadows of its type and of its functions.
    fn implementation(
        &mut self,
        position: usize,
        heading: &[TokenTree],
        body: &[TokenTree],
    ) -> (TokenStream, TokenStream) {
        let (generics, target) = split_angles(heading);
        let generics = self.declare_generics(generics);
        self.owner = self.kind_of_annotation(target).structure();
        let (name, target) =
            (format_ident!("item{position}"), self.block(|this| this.walk(target)).0);
        let mut functions = quote!(fn #name() #target);
        for (index, (keyword, heading, body)) in raw_items(body).into_iter().enumerate() {
            functions.extend(self.item(&format!("{name}_{index}"), &keyword, heading, &body));
        }
        self.owner = None;
        (generics, functions)
    }

    /// The shadow of a function, a struct or a const. `heading` begins with its name.
    fn item(
        &mut self,
        shadow_name: &str,
        keyword: &str,
        heading: &[TokenTree],
        body: &[TokenTree],
    ) -> TokenStream {
        let Some((TokenTree::Ident(name), heading)) = heading.split_first() else {
            return quote!();
        };
        let (outer, (generics, heading)) = (self.scope.len(), split_angles(heading));
        let generics = self.declare_generics(generics);
        let parameters =
            inside(heading.first(), Delimiter::Parenthesis).filter(|_| keyword == "fn");
        let mut declared = Vec::new();
        let (body, _) = self.block(|this| {
            this.walk(heading.get(usize::from(parameters.is_some())..).unwrap_or_default());
            let parameters = parameters.unwrap_or_default();
            let parameters: Vec<_> = split_list(&parameters).filter_map(split_parameter).collect();
            for &(_, ty) in &parameters {
                this.walk(ty);
            }
            for (parameter, ty) in parameters {
                let kind = match parameter == "self" {
                    true => this.owner.map_or(Kind::Other, Kind::Struct),
                    false => this.kind_of_annotation(ty),
                };
                let alias = this.declare(parameter, kind);
                this.link_parameter(&text(name), parameter);
                let pattern = binding(parameter);
                declared.push(quote!(#pattern: __shadow::#alias));
            }
            match keyword {
                "struct" => split_list(body).for_each(|field| _ = this.walk(after_colon(field))),
                _ => _ = this.walk(body),
            }
            Kind::Other
        });
        self.scope.truncate(outer);
        let shadow_name = format_ident!("{shadow_name}");
        quote!(fn #shadow_name<#generics>(#(#declared),*) #body)
    }

    /// An element type stays a type parameter. Any other generic becomes a const parameter, which
    /// can be mentioned as a value.
    fn declare_generics(&mut self, angles: &[TokenTree]) -> TokenStream {
        let runtime = self.runtime;
        let declare = |generic: &[TokenTree]| {
            let mut names = generic.iter().filter_map(as_name);
            let name = names.next()?;
            // What is half typed must not change the length of the declaration.
            let bound = names.next().filter(|bound| !text(bound).starts_with("Tree"));
            self.scope
                .push((text(name), if bound.is_some() { Kind::Element } else { Kind::Other }));
            Some(match bound {
                Some(bound) => quote!(#name: #runtime::engine::bounds::#bound),
                None => quote!(const #name: usize),
            })
        };
        let generics: Vec<_> =
            angles.split(|token| is_mark(token, ',')).filter_map(declare).collect();
        quote!(#(#generics),*)
    }
}

/// An item's keyword, the tokens from there to its braces, and those inside them.
type RawItem<'t> = (String, &'t [TokenTree], Vec<TokenTree>);

fn raw_items(mut tokens: &[TokenTree]) -> Vec<RawItem<'_>> {
    let mut items = Vec::new();
    while let (_, [keyword, rest @ ..]) = split_before(tokens, begins_item) {
        // After the `=` of an alias, `fn` begins a type.
        let mut follows_equals = false;
        let ends = |token: &TokenTree| {
            let is_type = std::mem::replace(&mut follows_equals, is_mark(token, '='))
                && is_word(keyword, "type");
            is_braces(token)
                || is_mark(token, ';')
                || is_mark(token, '#')
                || (begins_item(token) && !is_type)
        };
        let (heading, after) = split_before(rest, ends);
        if !is_word(keyword, "use") && !is_word(keyword, "pub") {
            let body = inside(after.first(), Delimiter::Brace).unwrap_or_default();
            items.push((keyword.to_string(), heading, body));
        }
        tokens = after;
    }
    items
}

/// Cuts a list of parameters or fields at the commas that are outside `<>`.
pub(super) fn split_list(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    let mut depth = 0;
    tokens.split(move |token| {
        // The `>` of a `->` closes nothing.
        depth += i32::from(is_mark(token, '<')) - i32::from(is_mark(token, '>') && depth > 0);
        depth == 0 && is_mark(token, ',')
    })
}

/// A parameter's name and its type.
fn split_parameter(tokens: &[TokenTree]) -> Option<(&proc_macro2::Ident, &[TokenTree])> {
    let name =
        tokens.iter().take_while(|token| !is_mark(token, ':')).find_map(|token| match token {
            TokenTree::Ident(name) if name == "self" => Some(name),
            _ => as_name(token),
        });
    Some((name?, after_colon(tokens)))
}

pub(super) fn after_colon(tokens: &[TokenTree]) -> &[TokenTree] {
    split_before(tokens, |token| is_mark(token, ':')).1.get(1..).unwrap_or_default()
}

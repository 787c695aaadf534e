//! The Rust function for a graph function, and its warnings.

use super::dispatch::dispatch;
use super::items::{Emitter, parsed};
use super::module::Written;
use super::signature::{BOUNDS, Signature, signature};
use super::structure::generics;
use super::types::struct_word;
use crate::Reader;
use crate::check::{Export, GraphOnly, ItemId};
use crate::diagnostic::Loc;
use crate::parse::ast::{self, Header};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

impl Emitter<'_> {
    /// Without `bodies`, only the signature is there, for callers and editors.
    pub fn function(&mut self, export: &Export, bodies: Vec<(String, Written)>) -> TokenStream {
        let item = export.declared.item;
        let (function, marker) =
            (self.program.function(item), format!("{}::Function{}", self.hidden, item.index));
        let Signature { impl_generics, generics, own, parameters, result, bounds, blamed, names } =
            signature(self.program, export, &marker, self.reader);
        let mut declared = TokenStream::new();
        for (position, (parameter, ty)) in function.parameters.iter().zip(&parameters).enumerate() {
            let (name, ty) = (self.parameter_name(parameter), self.tokens(ty));
            self.words.insert(format!("__parameter_{position}"), name.to_token_stream());
            let ty = self.placed_at(ty, name.span());
            declared.extend(if name == "self" { quote!(#ty #name,) } else { quote!(#name: #ty,) });
        }
        let code = match bodies.is_empty() {
            true => "::core::unreachable!()".into(),
            false => dispatch(self.program, export, &names, bodies),
        };
        let blamed =
            blamed.iter().enumerate().map(|(position, name)| self.subject(name, position, &marker));
        let (Header { attributes, visibility }, name) = (&function.header, &function.name.ident);
        let result = result.map_or(self.unknown.clone(), |result| self.tokens(&result));
        let [generics, bounds, code, error] =
            [&generics, &bounds, &code, "rt::Error"].map(|code| self.tokens(code));
        let [generics, bounds] = [generics, bounds].map(|code| self.placed_at(code, name.span()));
        let heading = self.as_written(&function.header, &function.heading);
        let item = quote! {
            #attributes
            #heading
            #[allow(dead_code, non_camel_case_types, non_local_definitions, unreachable_pub, unused_mut, unused_variables)]
            #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
            #visibility fn #name<#generics>(#declared) -> ::core::result::Result<#result, #error> where #bounds {
                #(#blamed)*
                #code
            }
        };
        let Some(own) = own else { return item };
        let (generics, own) = (self.tokens(&impl_generics), self.tokens(&own));
        quote!(impl<#generics> #own { #item })
    }

    /// In an editor the user's token belongs to the shadow's parameter, which has the graph's type.
    fn parameter_name(&self, parameter: &ast::Parameter) -> Ident {
        let mut name = parameter.name.ident.clone();
        if self.reader == Reader::Editor {
            name.set_span(Span::call_site());
        }
        name
    }

    /// Moves a bound to one of the user's tokens. When a call fails the bound, rustc then quotes
    /// that line, and not the whole block.
    fn placed_at(&self, tokens: TokenStream, span: Span) -> TokenStream {
        let place = |mut token: TokenTree| {
            // `$crate` finds its crate through its span.
            let is_crate = matches!(&token, TokenTree::Ident(word) if word == "$crate");
            token.set_span(if is_crate { token.span().located_at(span) } else { span });
            token
        };
        if self.reader == Reader::Compiler {
            tokens.into_iter().map(place).collect()
        } else {
            tokens
        }
    }

    /// A type whose path prints as `function::parameter`. The twin keeps rustc from shortening it.
    fn subject(&self, name: &str, position: usize, marker: &str) -> TokenStream {
        let name = parsed(name);
        let implementation =
            self.tokens(&format!("impl rt::dims::Parameter<{position}> for {marker}"));
        quote!({ pub enum #name {} #implementation { type Name = #name; } } { enum #name {} })
    }

    /// A function whose signature has a mistake still exists, so that its callers add no errors.
    pub fn broken_function(&self, id: ItemId) -> TokenStream {
        let (function, unknown) = (self.program.function(id), &self.unknown);
        let (name, visibility) = (&function.name.ident, &function.header.visibility);
        let parameters =
            function.parameters.iter().map(|parameter| match self.parameter_name(parameter) {
                name if name == "self" && function.owner.is_some() => quote!(&#name),
                _ => quote!(_: #unknown),
            });
        let item = quote!(#[allow(dead_code)] #visibility fn #name(#(#parameters),*) -> #unknown { ::core::unreachable!() });
        self.beside_its_owner(id, item)
    }

    /// People look for it in rustdoc and in an editor. A call from Rust fails a bound that says why.
    pub fn graph_only_function(&self, id: ItemId, reason: GraphOnly) -> TokenStream {
        let function = self.program.function(id);
        let (Header { attributes, visibility }, name) = (&function.header, &function.name.ident);
        let heading = self.as_written(&function.header, &function.heading);
        let (bound, note) = match reason {
            GraphOnly::TakesFunction => {
                ("GraphFunction", "\nOnly graphs can call it, since it takes a function.")
            }
            GraphOnly::AnyRank => {
                ("AnyRank", "\nOnly graphs can call it, since Rust cannot follow its `..`.")
            }
        };
        let note = heading.is_some().then(|| quote!(#[doc = #note]));
        let mut refusal = Some(self.tokens(&format!("impl {BOUNDS}::{bound}")));
        let parameters = function.parameters.iter().map(|parameter| {
            let is_blamed = match reason {
                GraphOnly::TakesFunction => self.program.is_function_type(0, &parameter.ty),
                GraphOnly::AnyRank => &*parameter.name.text != "self",
            };
            match (self.parameter_name(parameter), refusal.take_if(|_| is_blamed)) {
                (name, _) if name == "self" => quote!(&#name),
                (name, Some(ty)) => {
                    let ty = self.placed_at(ty, name.span());
                    quote!(#name: #ty)
                }
                (name, None) => quote!(#name: impl ::core::marker::Sized),
            }
        });
        let parameters: Vec<_> = parameters.collect();
        // With no parameter to blame, Rust must not find the function at all.
        if refusal.is_some() && self.reader == Reader::Compiler {
            return TokenStream::new();
        }
        let result = self.tokens("::core::result::Result<__Result, rt::Error>");
        let item = quote! {
            #attributes #heading #note
            #[allow(unused, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
            #visibility fn #name<__Result>(#(#parameters),*) -> #result { ::core::unreachable!() }
        };
        self.beside_its_owner(id, item)
    }

    fn beside_its_owner(&self, id: ItemId, item: TokenStream) -> TokenStream {
        match (self.program.function(id).owner, self.program.owner(id)) {
            (None, _) => item,
            (_, None) => TokenStream::new(),
            (_, Some(owner)) => {
                let (generics, names) = generics(&self.program.structure(owner).generics);
                let head =
                    self.tokens(&format!("impl<{generics}> {}<{names}>", struct_word(owner)));
                quote!(#head { #item })
            }
        }
    }

    /// Has rustc give a function's warnings, under that function's own `allow`s.
    pub fn warnings(&self, index: usize, function: &ast::Function) -> TokenStream {
        let (unused, notices) = (self.program.unused.borrow(), self.program.notices.borrow());
        let unused =
            unused.iter().filter(|(owner, _)| *owner == index).map(|(_, name)| &name.ident);
        let functions = &self.program.units[0].module.functions;
        let owner = |loc: &Loc| {
            functions
                .iter()
                .rposition(|function| function.name.loc.first.start() <= loc.first.start())
                .unwrap_or(0)
        };
        let notices = notices.iter().filter(|(loc, _)| owner(loc) == index);
        let statements: Vec<_> = unused
            .map(|name| quote!(let #name = ();))
            .chain(notices.map(|(loc, text)| notice(loc.first, text)))
            .collect();
        let allowed = function.header.attributes_named("allow");
        if statements.is_empty() {
            TokenStream::new()
        } else {
            quote!(#(# #allowed)* const _: () = { #(#statements)* };)
        }
    }
}

/// Stable Rust lets a macro warn only through a deprecation.
fn notice(span: Span, text: &str) -> TokenStream {
    let name = Ident::new("show_shape", span);
    let used = quote_spanned!(span=> #name);
    quote!({
        #[deprecated(note = #text)]
        #[allow(non_upper_case_globals)]
        const #name: () = ();
        let () = #used;
    })
}

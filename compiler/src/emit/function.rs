//! The Rust function for a graph function, and its warnings.

use super::items::{Emitter, as_written, parsed};
use super::module::Written;
use super::signature::{Signature, signature};
use super::structure::generics;
use super::types::struct_word;
use super::wrapper::wrapper;
use crate::check::{Entry, Instance, ItemId};
use crate::diagnostic::Loc;
use crate::parse::ast::{self, Header};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

impl Emitter<'_> {
    /// Without a `body`, only the signature is there, for callers and editors.
    pub fn function(
        &mut self,
        instance: &Instance,
        body: Option<(&Entry, Written)>,
    ) -> TokenStream {
        let (function, index) = (self.program.function(instance.item), instance.item.index);
        let marker = format!("{}::Function{index}", self.hidden);
        let static_only = body.as_ref().map_or(&[][..], |(entry, _)| &entry.static_only);
        let Signature { impl_generics, generics, own, parameters, result, bounds, blamed, names } =
            signature(self.program, instance, static_only, &marker);
        let mut declared = TokenStream::new();
        for (position, (parameter, ty)) in function.parameters.iter().zip(&parameters).enumerate() {
            let (name, ty) = (&parameter.name.ident, self.tokens(ty));
            self.words.insert(format!("__parameter_{position}"), name.to_token_stream());
            declared.extend(if name == "self" { quote!(#ty #name,) } else { quote!(#name: #ty,) });
        }
        let code = match body {
            Some((entry, written)) => wrapper(
                self.program,
                instance,
                entry,
                &names,
                (&format!("{}::call{index}", self.hidden), written),
            ),
            None => "::core::unreachable!()".into(),
        };
        let blamed =
            blamed.iter().enumerate().map(|(position, name)| self.subject(name, position, &marker));
        let (Header { attributes, visibility }, name) = (&function.header, &function.name.ident);
        let result = result.map_or(self.unknown.clone(), |result| self.tokens(&result));
        let [generics, bounds, code, error] =
            [&generics, &bounds, &code, "rt::Error"].map(|code| self.tokens(code));
        let heading = as_written(&function.header, &function.heading);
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
        let parameters = function.parameters.iter().map(|parameter| match &parameter.name.ident {
            name if name == "self" && function.owner.is_some() => quote!(&#name),
            _ => quote!(_: #unknown),
        });
        let item = quote!(#[allow(dead_code)] #visibility fn #name(#(#parameters),*) -> #unknown { ::core::unreachable!() });
        self.beside_its_owner(id, item)
    }

    /// Rust cannot call a function with `..S`, but its readers look for it in rustdoc.
    pub fn documentation(&self, id: ItemId) -> TokenStream {
        let function = self.program.function(id);
        let (Header { attributes, visibility }, name) = (&function.header, &function.name.ident);
        let (heading, note) = (
            as_written(&function.header, &function.heading),
            "\nOnly graphs can call it, since it takes any number of axes.",
        );
        self.beside_its_owner(
            id,
            quote!(#[cfg(doc)] #attributes #heading #[doc = #note] #visibility fn #name() {}),
        )
    }

    fn beside_its_owner(&self, id: ItemId, item: TokenStream) -> TokenStream {
        match (self.program.function(id).owner, self.program.owner(id)) {
            (None, _) => item,
            (_, None) => TokenStream::new(),
            (_, Some(owner)) => {
                let (generics, names) = generics(self.program.structure(owner));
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

//! The Rust alias for a graph's `type`.

use super::items::Emitter;
use super::structure::{generics, with_defaults};
use super::types::{Names, owned};
use crate::check::ItemId;
use crate::parse::ast::Header;
use proc_macro2::TokenStream;
use quote::quote;

impl Emitter<'_> {
    pub fn alias(&self, id: ItemId) -> TokenStream {
        let alias = self.program.alias(id);
        let (Header { attributes, visibility }, name) = (&alias.header, &alias.name.ident);
        let (generics, ty) = match self.program.alias_type(id, alias.name.loc) {
            Ok(definition) => {
                let names = Names::as_declared(self.program, &definition.names);
                let ty = owned(self.program, &definition.ty, &mut &names);
                (
                    self.tokens(&with_defaults(&generics(&alias.generics).1, &alias.generics)),
                    self.tokens(&ty),
                )
            }
            Err(_) => (TokenStream::new(), self.unknown.clone()),
        };
        let written = self.as_written(&alias.header, &alias.written);
        quote! {
            #attributes #written
            #[allow(dead_code, clippy::type_complexity)]
            #visibility type #name<#generics> = #ty;
        }
    }
}

//! Has rustc apply its own rules to a field or method that is used outside its block.
//!
//! A macro cannot tell which module it is in. So a struct gets a hidden constant for each narrow
//! visibility among its members, and a user reads that constant. Where it is private, rustc passes
//! over it to a trait's constant of the same name, which is false.

use crate::check::{Item, ItemId, Program};
use crate::link::digest;
use crate::parse::ast::{Bound, Generic, GenericKind, Header};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use std::collections::{HashMap, HashSet};

pub(crate) fn privacy_checks(program: &Program, runtime: &TokenStream) -> TokenStream {
    let (module, mut tokens) = (&program.units[0].module, TokenStream::new());
    // Errors of this kind would only add to those of a block that has a mistake.
    let is_sound = program.errors.borrow().is_empty();
    let mut methods: HashMap<_, Vec<_>> = HashMap::new();
    for (index, function) in module.functions.iter().enumerate() {
        methods.entry(program.owner(ItemId { unit: 0, index })).or_default().push(&function.header);
    }
    for (index, structure) in module.structs.iter().enumerate() {
        let id = ItemId { unit: 0, index };
        if program.item(0, &structure.name.text) != Some(Item::Struct(id)) {
            continue;
        }
        let fields = structure.fields.iter().map(|field| &field.header);
        let mut seen = HashSet::new();
        let constants = fields
            .chain(methods.remove(&Some(id)).unwrap_or_default())
            .filter(|header| header.visibility.to_string() != "pub" && seen.insert(flag(header)))
            .map(|header| {
                let (visibility, flag) = (&header.visibility, flag(header));
                quote!(#[allow(dead_code, unreachable_pub, clippy::pedantic)] #visibility const #flag: bool = true;)
            });
        let constants: TokenStream = constants.collect();
        if !constants.is_empty() {
            let (name, arguments) = (&structure.name.ident, any_arguments(program, id, runtime));
            tokens.extend(quote!(impl #name<#arguments> { #constants }));
        }
    }
    let mut seen = HashSet::new();
    for check in program.privacy_checks.borrow().iter().filter(|_| is_sound) {
        let (flag, text) = (flag(&check.header), check.error.text());
        let names_owner = |alias| program.item(0, alias) == Some(Item::Struct(check.owner));
        let import = module.imports.iter().find(|import| names_owner(&import.alias.text));
        let Some(import) = import.filter(|_| seen.insert(text.clone())) else { continue };
        let (prefix, name) = (&import.prefix, &import.item.ident);
        let arguments = any_arguments(program, check.owner, runtime);
        let refusal = quote_spanned!(check.error.loc().first=> ::core::panic!("{}", #text));
        tokens.extend(quote! {
            #[allow(warnings, clippy::all, clippy::pedantic)]
            const _: () = {
                trait __Private { const #flag: bool = false; }
                impl<T> __Private for T {}
                if !<#prefix #name<#arguments>>::#flag { #refusal }
            };
        });
    }
    tokens
}

fn flag(header: &Header) -> Ident {
    let visibility = header.visibility.to_string().replace(char::is_whitespace, "");
    format_ident!("__VISIBLE_{}", digest(visibility).to_uppercase())
}

/// Arguments that suit a struct's generics.
pub(crate) fn any_arguments(program: &Program, id: ItemId, runtime: &TokenStream) -> TokenStream {
    arguments_for(&program.structure(id).generics, runtime)
}

pub(crate) fn arguments_for(generics: &[Generic], runtime: &TokenStream) -> TokenStream {
    let argument = |kind| match kind {
        GenericKind::Element(Bound::Integer) => quote!(::core::primitive::i32,),
        GenericKind::Tree | GenericKind::Element(_) => quote!(::core::primitive::f32,),
        _ => quote!(#runtime::Dyn,),
    };
    generics.iter().map(|generic| argument(generic.kind)).collect()
}

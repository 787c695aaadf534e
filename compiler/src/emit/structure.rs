//! The Rust struct for a graph struct.

use super::items::Emitter;
use super::text::{element, joined};
use super::types::{Names, identifier, owned};
use crate::check::{ItemId, ListKind, Ty};
use crate::ir::Role;
use crate::parse::ast::{self, GenericKind, Header};
use proc_macro2::TokenStream;
use quote::quote;

impl Emitter<'_> {
    pub fn structure(&self, id: ItemId) -> TokenStream {
        let structure = self.program.structure(id);
        let definition = self.program.struct_type(id, structure.name.loc).ok();
        let name = |symbol| identifier(&self.program.graph.describe(symbol));
        let names = definition.as_ref().map_or(&[][..], |definition| &definition.names);
        let names = Names::as_declared(self.program, names);
        let (mut fields, mut keys, mut spelled) =
            (TokenStream::new(), TokenStream::new(), String::new());
        for (position, ast::Field { header, name, keys: own_keys, written, .. }) in
            structure.fields.iter().enumerate()
        {
            let (name, ty) =
                (&name.ident, definition.as_ref().map(|definition| &definition.fields[position]));
            let text = ty.map(|ty| owned(self.program, ty, &mut &names));
            spelled += &format!("{} ", text.as_deref().unwrap_or_default());
            let rust_type = text.map_or(self.unknown.clone(), |text| self.tokens(&text));
            let packed = matches!(ty, Some(Ty::List(ListKind::Packed, _))).then(|| quote!(packed));
            let mode = match definition.as_ref().map(|definition| definition.roles[position]) {
                Some(Role::Buffer) => quote!(buffer),
                Some(Role::Frozen) => quote!(frozen),
                Some(Role::Size) => quote!(size),
                _ => quote!(plain),
            };
            let (Header { attributes, visibility }, written) =
                (header, self.as_written(header, written));
            fields.extend(quote!(#attributes #written #visibility #name: #rust_type,));
            keys.extend(quote!(#name: #(#own_keys)|* #mode #packed,));
        }
        let (generics, arguments) = generics(&structure.generics);
        let with_defaults = self.tokens(&with_defaults(&generics, &structure.generics));
        let is_spelled = |name: &&str| {
            spelled
                .split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'))
                .any(|word| word == *name)
        };
        let phantoms = joined(arguments.split_terminator(',').filter(|name| !is_spelled(name)));
        if !phantoms.is_empty() {
            let hidden = definition.iter().flat_map(|definition| &definition.hidden);
            let hidden: Vec<_> = hidden.map(|&symbol| name(symbol)).collect();
            let [ty, mode] = sizes_field(&phantoms, &hidden).map(|code| self.tokens(&code));
            fields
                .extend(quote!(#[doc = "The sizes that no field's type shows."] pub _sizes: #ty,));
            keys.extend(quote!(_sizes: "_sizes" #mode,));
        }
        let derived = structure
            .header
            .attributes_named("derive")
            .iter()
            .map(ToString::to_string)
            .collect::<String>();
        let missing =
            [("Clone", quote!(::core::clone::Clone)), ("Debug", quote!(::core::fmt::Debug))]
                .into_iter()
                .filter(|(name, _)| !derived.contains(name));
        let missing = missing.map(|(_, path)| path);
        let (Header { attributes, visibility }, name) = (&structure.header, &structure.name.ident);
        let [generics, arguments, engine] =
            [&generics, &arguments, "rt"].map(|code| self.tokens(code));
        quote! {
            #attributes
            #[derive(#(#missing),*)]
            #[allow(dead_code, clippy::pub_underscore_fields, clippy::type_complexity)]
            #visibility struct #name<#with_defaults> { #fields }
            #engine::tree! { impl[#generics] #name[#arguments] { #keys } }
        }
    }
}

/// The type of `_sizes`, and its mode in `tree!`. It has room for the `hidden` sizes if one is `Dyn`.
fn sizes_field(phantoms: &str, hidden: &[String]) -> [String; 2] {
    let marker = format!("::core::marker::PhantomData<({phantoms})>");
    if hidden.is_empty() {
        return [marker, "plain".into()];
    }
    let stored = format!("[::core::option::Option<::core::primitive::usize>; {}]", hidden.len());
    let choose = |known: String, size| format!("rt::dims::IfStatic<{size}, {known}, {stored}>");
    let sizes = joined(hidden.iter().map(|size| format!("({size:?}, <{size} as rt::Dim>::SIZE)")));
    [hidden.iter().fold(marker, choose), format!("hidden([{sizes}])")]
}

/// The generics of a struct or an alias with their bounds, and without.
pub(super) fn generics(generics: &[ast::Generic]) -> (String, String) {
    let names = generics.iter().map(|generic| identifier(&generic.name.text));
    let bounds = generics.iter().map(|generic| match generic.kind {
        GenericKind::Tree => "rt::Tree".into(),
        GenericKind::Element(bound) => format!("rt::bounds::{bound:?}"),
        GenericKind::Size | GenericKind::Axes => "rt::Dim".to_owned(),
    });
    (
        joined(names.clone().zip(bounds).map(|(name, bound)| format!("{name}: {bound}"))),
        joined(names),
    )
}

/// Either of those lists, with the default of each generic that has one.
pub(super) fn with_defaults(list: &str, generics: &[ast::Generic]) -> String {
    joined(list.split_terminator(',').zip(generics).map(
        |(declared, generic)| match generic.default {
            Some(dtype) => format!("{declared} = {}", element(dtype)),
            None => declared.into(),
        },
    ))
}

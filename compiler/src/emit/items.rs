//! The items that a block expands to.

use super::Planned;
use super::module::Module;
use super::signature::{Signature, signature};
use super::text::{joined, literal};
use super::types::{Names, identifier, owned, struct_word};
use super::wrapper::wrapper;
use crate::check::{Checked, Entry, Instance, Item, ItemId, ListKind, Program, Ty};
use crate::diagnostic::Loc;
use crate::parse::ast::{self, GenericKind, Header};
use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use std::collections::HashMap;

struct Emitter<'a> {
    program: &'a Program,
    /// The tokens for words in generated text: `rt`, the paths of structs, and parameters.
    words: HashMap<String, TokenStream>,
    /// The name of the hidden module.
    hidden: Ident,
    /// A type that repeats the block's first error. rustc shows it once, and stays quiet about its uses.
    unknown: TokenStream,
}

/// `runtime` is the path of the `shapewise` crate, and `tag` tells this block from its neighbours.
pub(crate) fn emit(
    checked: &Checked,
    planned: &Planned,
    runtime: &TokenStream,
    tag: &str,
) -> TokenStream {
    let (program, module) = (&checked.program, &checked.program.units[0].module);
    let errors: Vec<_> =
        program.errors.borrow().iter().map(|error| error.to_compile_error()).collect();
    let mut words = HashMap::from([("rt".into(), quote!(#runtime::engine))]);
    for (index, structure) in module.structs.iter().enumerate() {
        words
            .insert(struct_word(ItemId { unit: 0, index }), structure.name.ident.to_token_stream());
    }
    for ast::Import { prefix, item, alias, .. } in &module.imports {
        if let (Some(Item::Struct(id)), item) = (program.item(0, &alias.text), &item.ident) {
            words.insert(struct_word(id), quote!(#prefix #item));
        }
    }
    let unknown = errors.first().map_or(quote!(()), |error| quote!([(); #error]));
    let mut emitter =
        Emitter { program, words, hidden: format_ident!("__shapewise_{tag}"), unknown };

    let is_library =
        module.functions.iter().any(|function| has_attribute(&function.header, "inline"));
    let mut bodies = Module::new(&program.graph, &planned.callees, is_library);
    let (mut items, mut markers) = (TokenStream::from_iter(errors), String::new());
    for (position, (instance, entry)) in checked.exported.iter().enumerate() {
        let body = planned.entries.get(position).zip(entry.as_ref()).map(|(function, entry)| {
            (entry, bodies.function(&format!("call{}", instance.item.index), function, Some(entry)))
        });
        markers += &format!("pub enum Function{} {{}}", instance.item.index);
        items.extend(emitter.function(instance, body));
    }
    for (index, function) in module.functions.iter().enumerate() {
        let is_exported = checked.exported.iter().any(|(instance, _)| instance.item.index == index);
        if !is_exported && function.generics.iter().all(|generic| generic.kind != GenericKind::Axes)
        {
            items.extend(emitter.broken_function(ItemId { unit: 0, index }));
        }
        items.extend(emitter.warnings(index, function));
    }
    items.extend(
        (0..module.structs.len()).map(|index| emitter.structure(ItemId { unit: 0, index })),
    );
    items.extend((0..module.consts.len()).map(|index| emitter.constant(ItemId { unit: 0, index })));
    let (hidden, code) = (&emitter.hidden, parsed(&(markers + &bodies.finish())));
    quote! {
        #items
        #[doc(hidden)]
        #[allow(warnings, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        mod #hidden {
            use #runtime::engine as rt;
            #code
        }
    }
}

fn parsed(code: &str) -> TokenStream {
    code.parse().expect("generated code is made of Rust's tokens")
}

/// The attributes that begin with this word.
fn attributes(header: &Header, word: &str) -> Vec<Group> {
    let groups =
        header.attributes.clone().into_iter().filter_map(|token| {
            if let TokenTree::Group(group) = token { Some(group) } else { None }
        });
    groups
        .filter(|group| {
            group.stream().into_iter().next().is_some_and(|first| first.to_string() == word)
        })
        .collect()
}

fn has_attribute(header: &Header, word: &str) -> bool {
    !attributes(header, word).is_empty()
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

impl Emitter<'_> {
    fn tokens(&self, code: &str) -> TokenStream {
        self.replace_words(parsed(code))
    }

    fn replace_words(&self, tokens: TokenStream) -> TokenStream {
        let mut replaced = Vec::new();
        for token in tokens {
            match token {
                TokenTree::Group(group) => replaced
                    .push(Group::new(group.delimiter(), self.replace_words(group.stream())).into()),
                TokenTree::Ident(word) => match self.words.get(&word.to_string()) {
                    Some(tokens) => replaced.extend(tokens.clone()),
                    None => replaced.push(word.into()),
                },
                other => replaced.push(other),
            }
        }
        replaced.into_iter().collect()
    }

    /// Without a `body`, only the signature is there, for callers and editors.
    fn function(
        &mut self,
        instance: &Instance,
        body: Option<(&Entry, Vec<crate::ir::Type>)>,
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
            Some((entry, types)) => wrapper(
                self.program,
                instance,
                entry,
                &names,
                (&format!("{}::call{index}", self.hidden), types),
            ),
            None => "::core::unreachable!()".into(),
        };
        let blamed =
            blamed.iter().enumerate().map(|(position, name)| self.subject(name, position, &marker));
        let (Header { attributes, visibility }, name) = (&function.header, &function.name.ident);
        let result = result.map_or(self.unknown.clone(), |result| self.tokens(&result));
        let [generics, bounds, code, error] =
            [&generics, &bounds, &code, "rt::Error"].map(|code| self.tokens(code));
        let item = quote! {
            #attributes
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
    fn broken_function(&self, id: ItemId) -> TokenStream {
        let (function, unknown) = (self.program.function(id), &self.unknown);
        let (name, visibility) = (&function.name.ident, &function.header.visibility);
        let parameters = function.parameters.iter().map(|parameter| match &parameter.name.ident {
            name if name == "self" && function.owner.is_some() => quote!(&#name),
            _ => quote!(_: #unknown),
        });
        let item = quote!(#[allow(dead_code)] #visibility fn #name(#(#parameters),*) -> #unknown { ::core::unreachable!() });
        match (function.owner, self.program.owner(id)) {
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
    fn warnings(&self, index: usize, function: &ast::Function) -> TokenStream {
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
        let allowed = attributes(&function.header, "allow");
        if statements.is_empty() {
            TokenStream::new()
        } else {
            quote!(#(# #allowed)* const _: () = { #(#statements)* };)
        }
    }

    fn structure(&self, id: ItemId) -> TokenStream {
        let structure = self.program.structure(id);
        let definition = self.program.struct_type(id, structure.name.loc).ok();
        let name = |symbol| identifier(&self.program.graph.describe(symbol));
        let names = Names(
            definition
                .iter()
                .flat_map(|definition| &definition.names)
                .map(|&symbol| (symbol, name(symbol)))
                .collect(),
        );
        let (mut fields, mut keys, mut spelled) =
            (TokenStream::new(), TokenStream::new(), String::new());
        for (
            position,
            ast::Field { header: Header { attributes, visibility }, name, key, buffer, .. },
        ) in structure.fields.iter().enumerate()
        {
            let (name, ty) =
                (&name.ident, definition.as_ref().map(|definition| &definition.fields[position]));
            let text = ty.map(|ty| owned(self.program, ty, &mut |size, _| names.size(size)));
            spelled += &format!("{} ", text.as_deref().unwrap_or_default());
            let rust_type = text.map_or(self.unknown.clone(), |text| self.tokens(&text));
            let (packed, buffer) = (
                matches!(ty, Some(Ty::List(ListKind::Packed, _))).then(|| quote!(packed)),
                buffer.then(|| quote!(buffer)),
            );
            fields.extend(quote!(#attributes #visibility #name: #rust_type,));
            keys.extend(quote!(#name: #key plain #packed #buffer,));
        }
        let (generics, arguments) = generics(structure);
        let is_spelled = |name: &&str| {
            spelled
                .split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'))
                .any(|word| word == *name)
        };
        let phantoms = joined(arguments.split_terminator(',').filter(|name| !is_spelled(name)));
        if !phantoms.is_empty() {
            let marker = self.tokens(&format!("::core::marker::PhantomData<({phantoms})>"));
            fields.extend(
                quote!(#[doc = "The sizes that no field's type shows."] pub _sizes: #marker,),
            );
            keys.extend(quote!(_sizes: "" plain,));
        }
        let derived = attributes(&structure.header, "derive")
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
            #[allow(dead_code, clippy::type_complexity)]
            #visibility struct #name<#generics> { #fields }
            #engine::tree! { impl[#generics] #name[#arguments] { #keys } }
        }
    }

    fn constant(&self, id: ItemId) -> TokenStream {
        let ast::Const { header: Header { attributes, visibility }, name, ty, .. } =
            &self.program.units[0].module.consts[id.index];
        let (ty, value) = match self.program.constant(id, name.loc) {
            Ok((number, _)) if ty.ident == "usize" => {
                (ty.ident.to_token_stream(), parsed(&number.to_string()))
            }
            Ok((number, dtype)) => (ty.ident.to_token_stream(), parsed(&literal(number, dtype))),
            Err(_) => (self.unknown.clone(), quote!(::core::unreachable!())),
        };
        let name = &name.ident;
        quote!(#attributes #[allow(dead_code, unused_parens, clippy::all, clippy::pedantic)] #visibility const #name: #ty = #value;)
    }
}

/// A struct's generics with their bounds, and without.
fn generics(structure: &ast::Struct) -> (String, String) {
    let names = structure.generics.iter().map(|generic| identifier(&generic.name.text));
    let bounds = structure
        .generics
        .iter()
        .map(|generic| if generic.kind == GenericKind::Tree { "rt::Tree" } else { "rt::Dim" });
    (
        joined(names.clone().zip(bounds).map(|(name, bound)| format!("{name}: {bound}"))),
        joined(names),
    )
}

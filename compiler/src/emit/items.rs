//! The items that a block expands to.

use super::module::Module;
use super::signature::BOUNDS;
use super::text::literal;
use super::types::{LARGE_NUMBER, binary_number, struct_word};
use crate::Reader;
use crate::check::{Checked, Export, Item, ItemId, Program};
use crate::parse::ast::{self, Header};
use crate::plan::Planned;
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use std::collections::{HashMap, HashSet};

pub(super) struct Emitter<'a> {
    pub program: &'a Program,
    pub reader: Reader,
    /// The tokens for words in generated text: `rt`, the paths of structs, and parameters.
    pub words: HashMap<String, TokenStream>,
    /// The name of the hidden module.
    pub hidden: Ident,
    /// A type that depends on the block's first error. rustc stays quiet about its uses.
    pub unknown: TokenStream,
}

/// `runtime` is the path of the `shapewise` crate.
pub(crate) fn emit(
    checked: &Checked,
    planned: &Planned,
    runtime: &TokenStream,
    reader: Reader,
) -> TokenStream {
    let (program, module) = (&checked.program, &checked.program.units[0].module);
    let mut errors: Vec<_> =
        program.errors.borrow().iter().map(|error| error.to_compile_error()).collect();
    let hidden = format_ident!("__shapewise_{}", program.units[0].block_id);
    let mut words = HashMap::from([("rt".into(), quote!(#runtime::engine))]);
    // A path without `$crate` keeps a note about macros out of the error for a bound.
    let bounds =
        if reader == Reader::Compiler { quote!(#hidden) } else { quote!(#runtime::engine) };
    words.insert(BOUNDS.into(), bounds);
    for (index, structure) in module.structs.iter().enumerate() {
        words
            .insert(struct_word(ItemId { unit: 0, index }), structure.name.ident.to_token_stream());
    }
    for ast::Import { prefix, item, alias, .. } in &module.imports {
        if let (Some(Item::Struct(id)), item) = (program.item(0, &alias.text), &item.ident) {
            words.insert(struct_word(id), quote!(#prefix #item));
        }
    }
    let mut unknown = quote!(());
    if let Some(first) = errors.first_mut() {
        // A type macro that fails stands for `()`, but an array whose length fails has no type.
        let length = format_ident!("{hidden}_error");
        (*first, unknown) =
            (quote!(#[allow(warnings)] const #length: usize = #first;), quote!([(); #length]));
    }
    let mut emitter = Emitter { program, reader, words, hidden, unknown };

    let is_library =
        module.functions.iter().any(|function| has_attribute(&function.header, "inline"));
    let is_generic = |export: &Export| {
        !export.declared.variables.is_empty() || !export.declared.packs.is_empty()
    };
    let is_on_demand = is_library || checked.exported.iter().any(is_generic);
    let mut bodies = Module::new(&program.graph, &planned.callees, is_on_demand);
    let (mut items, mut markers) = (TokenStream::from_iter(errors), String::new());
    let mut plans = planned.entries.iter();
    for export in &checked.exported {
        let index = export.declared.item.index;
        bodies.set_on_demand(is_library || is_generic(export));
        let body = |(variant, plan)| {
            let name = format!("call{index}_{variant}");
            (format!("{}::{name}", emitter.hidden), bodies.function(&name, plan, true))
        };
        let written = (0..export.variants.len()).zip(&mut plans).map(body).collect();
        markers += &format!("pub enum Function{index} {{}}");
        items.extend(emitter.function(export, written));
    }
    let exported: HashSet<_> =
        checked.exported.iter().map(|export| export.declared.item.index).collect();
    for (index, function) in module.functions.iter().enumerate() {
        if let Some(&reason) = checked.graph_only.get(&index) {
            items.extend(emitter.graph_only_function(ItemId { unit: 0, index }, reason));
        } else if !exported.contains(&index) {
            items.extend(emitter.broken_function(ItemId { unit: 0, index }));
        }
        if reader == Reader::Compiler {
            items.extend(emitter.warnings(index, function));
        }
    }
    items.extend(
        (0..module.structs.len()).map(|index| emitter.structure(ItemId { unit: 0, index })),
    );
    items.extend((0..module.consts.len()).map(|index| emitter.constant(ItemId { unit: 0, index })));
    items.extend((0..module.aliases.len()).map(|index| emitter.alias(ItemId { unit: 0, index })));
    if reader != Reader::Compiler {
        return items;
    }
    let (hidden, code) = (&emitter.hidden, parsed(&(markers + &bodies.finish())));
    quote! {
        #items
        #[doc(hidden)]
        #[allow(warnings, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        mod #hidden {
            use #runtime::engine as rt;
            pub(super) use rt::{AnyRank, GraphFunction, Input, InputMut, Static, bounds, dims::Holds};
            #code
        }
    }
}

pub(super) fn parsed(code: &str) -> TokenStream {
    code.parse().expect("generated code is made of Rust's tokens")
}

fn has_attribute(header: &Header, word: &str) -> bool {
    !header.attributes_named(word).is_empty()
}

impl Emitter<'_> {
    /// Documentation that shows a signature or a type as the user wrote it, after their own.
    pub fn as_written(&self, header: &Header, source: &str) -> Option<TokenStream> {
        // For rustc, an item without documentation is left so, for `missing_docs` to find.
        let doc = format!("\n\n```text\n{}\n```", source.replace('`', "'"));
        (self.reader != Reader::Compiler || has_attribute(header, "doc"))
            .then(|| quote!(#[doc = #doc]))
    }

    /// Parses generated text, and puts in the tokens that its words stand for.
    pub fn tokens(&self, code: &str) -> TokenStream {
        self.replace_words(parsed(code))
    }

    fn replace_words(&self, tokens: TokenStream) -> TokenStream {
        let mut replaced = Vec::new();
        for token in tokens {
            match token {
                TokenTree::Group(group) => replaced
                    .push(Group::new(group.delimiter(), self.replace_words(group.stream())).into()),
                TokenTree::Ident(word) => match self.meaning(&word.to_string()) {
                    Some(tokens) => replaced.extend(tokens),
                    None => replaced.push(word.into()),
                },
                other => replaced.push(other),
            }
        }
        replaced.into_iter().collect()
    }

    fn meaning(&self, word: &str) -> Option<TokenStream> {
        let Some(value) = word.strip_prefix(LARGE_NUMBER).and_then(|digits| digits.parse().ok())
        else {
            return self.words.get(word).cloned();
        };
        Some(self.tokens(&match self.reader {
            Reader::Rustdoc => format!("rt::dims::U<{value}>"),
            _ => binary_number(value),
        }))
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

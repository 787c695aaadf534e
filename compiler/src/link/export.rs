//! The macro that stands beside each item, and the Rust side of a block's `use`s.

use super::bundle::Block;
use crate::Reader;
use crate::parse::ast::{Header, Import, Module, Name};
use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A macro of one of these names would clash with one that is usually in scope.
const TAKEN: &str = "assert assert_eq assert_ne cfg column compile_error concat dbg debug_assert dim env eprint \
    eprintln explain file format format_args graph include line matches module_path panic print println shape \
    stringify tensor test todo unimplemented unreachable vec write writeln";

/// Every item that can be imported.
pub(super) fn items(module: &Module) -> impl Iterator<Item = (&Header, &Name)> {
    let functions = module.functions.iter().filter(|function| function.owner.is_none());
    let functions = functions.map(|function| (&function.header, &function.name));
    let structs = module.structs.iter().map(|structure| (&structure.header, &structure.name));
    functions
        .chain(structs)
        .chain(module.aliases.iter().map(|alias| (&alias.header, &alias.name)))
        .chain(module.consts.iter().map(|constant| (&constant.header, &constant.name)))
}

fn macro_name(name: &Name) -> Ident {
    match TAKEN.split(' ').any(|taken| *taken == *name.text) {
        true => format_ident!("__graph_{}", *name.text, span = name.ident.span()),
        false => name.ident.clone(),
    }
}

/// An editor must not take the user's token for the macro too, or renaming would rename that.
fn macro_token(name: &Name, reader: Reader) -> Ident {
    let mut token = macro_name(name);
    if reader == Reader::Editor {
        token.set_span(Span::call_site());
    }
    token
}

pub(super) fn macro_path(import: &Import, reader: Reader) -> TokenStream {
    let (prefix, name) = (&import.prefix, macro_token(&import.item, reader));
    quote!(#prefix #name)
}

/// A `use` of an import's macro under a name of its own, and that name.
///
/// If the import is a plain Rust item, rustc fails to find the macro before we could say why. All
/// that we can choose of its error is this name.
pub(super) fn macro_alias(import: &Import) -> (TokenStream, TokenStream) {
    let (path, Name { text, ident, .. }) = (macro_path(import, Reader::Compiler), &import.item);
    let alias = format!("declare_{text}_in_a_graph_block_to_import_it_{}", unique_number());
    let alias = Ident::new(&alias, ident.span());
    (quote!(#[allow(deprecated, unused_imports)] use #path as #alias;), quote!(#alias))
}

/// Keeps apart the names of two copies of one block.
fn unique_number() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Relaxed)
}

/// Fails to compile unless an import is the item `name` of the block `id`.
pub(super) fn confirmation(
    import: &Import,
    runtime: &TokenStream,
    id: &str,
    name: &str,
) -> TokenStream {
    let path = macro_path(import, Reader::Compiler);
    quote!(#path! { [(#runtime::engine::confirm)] #id #name })
}

/// Expands a confirmation. The input is `[] "id" "name" ("name" "block" ..)`.
pub fn confirm(input: TokenStream) -> TokenStream {
    let text = |token: &TokenTree| token.to_string().trim_matches('"').to_string();
    let tokens: Vec<_> = input.into_iter().collect();
    let [_, id, name, TokenTree::Group(answer)] = &tokens[..] else { return TokenStream::new() };
    let answer: Vec<_> = answer.stream().into_iter().take(2).map(|token| text(&token)).collect();
    if matches!(&answer[..], [found, block] if *found == text(name) && block.starts_with(&text(id)))
    {
        return TokenStream::new();
    }
    let message = format!(
        "`{}` is re-exported in place of another of that name: import it from where it is defined",
        text(name)
    );
    quote!(::core::compile_error!(#message);)
}

/// `blocks` are this block and all that it depends on.
pub(crate) fn exports(module: &Module, blocks: &[Block], reader: Reader) -> TokenStream {
    let (id, bundle) = (&blocks[0].id, blocks.iter().map(|block| Literal::string(&block.encode())));
    let (bundle, mut seen) = (quote!(#(#bundle)*), std::collections::HashSet::new());
    let macros = items(module).filter(|(_, name)| seen.insert(&name.text)).map(|(Header { visibility, .. }, name)| {
        let (public, text, count) = (macro_token(name, reader), &*name.text, unique_number());
        let export = (visibility.to_string() == "pub").then(|| quote!(#[macro_export]));
        // rustc shows this name to someone who imports a private item.
        let hidden = match export {
            Some(_) => format_ident!("__shapewise_{id}_{count}"),
            None => format_ident!("__graph_item_{count}"),
        };
        quote! {
            #[doc(hidden)]
            #export
            #[allow(unused_macros, non_local_definitions)]
            macro_rules! #hidden {
                ([($($next:tt)*) $($rest:tt)*] $($state:tt)*) => { $($next)*! { [$($rest)*] $($state)* (#text #bundle) } };
            }
            #[doc(hidden)]
            #[allow(unused_imports, unreachable_pub)]
            #visibility use #hidden as #public;
        }
    });
    let imports = uses(module, &format_ident!("__shapewise_{id}_imports"));
    quote!(#(#macros)* #imports)
}

/// A private `use` reaches the module through a glob, so that other blocks and the Rust around them
/// may import the same name.
fn uses(module: &Module, hidden: &Ident) -> TokenStream {
    let (mut direct, mut shared) = (TokenStream::new(), TokenStream::new());
    for Import { header: header @ Header { attributes, visibility }, prefix, item, alias } in
        &module.imports
    {
        let (from, to) = (macro_name(item), macro_name(alias));
        let (item, alias) = (&item.ident, &alias.ident);
        if !header.is_private() {
            if from != *item || to != *alias {
                direct.extend(quote!(#[doc(hidden)] #[allow(unused_imports)] #visibility use #prefix #from as #to;));
            }
            direct.extend(quote!(#attributes #visibility use #prefix #item as #alias;));
            continue;
        }
        // A bare name is in scope already, perhaps in a function's body, where no module can see it.
        if prefix.is_empty() {
            direct.extend(
                (item != alias).then(|| quote!(#[allow(unused_imports)] use #item as #alias;)),
            );
            continue;
        }
        let prefix =
            match prefix.clone().into_iter().next().map(|first| first.to_string()).as_deref() {
                Some("super") => quote!(super::#prefix),
                Some("self") => {
                    quote!(super).into_iter().chain(prefix.clone().into_iter().skip(1)).collect()
                }
                _ => prefix.clone(),
            };
        shared.extend(quote!(pub(super) use #prefix #item as #alias;));
    }
    let shared = (!shared.is_empty()).then(|| {
        let allowed = quote!(#[allow(unused_imports, clippy::wildcard_imports)]);
        quote!(#allowed mod #hidden { use super::*; #shared } #allowed use #hidden::*;)
    });
    quote!(#direct #shared)
}

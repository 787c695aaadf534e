//! Keeping a block alive while one of its imports is half typed.
//!
//! Such an import breaks the chain of macros that `link` starts, and then nothing would expand.

use super::items::begins_item;
use super::{is_mark, is_word, split_before};
use crate::link::{Request, digest};
use proc_macro2::{TokenStream, TokenTree};
use quote::{format_ident, quote};

/// Surrounds one step of a block's expansion. The last step `is_complete`.
///
/// The first step adds a call of a fallback macro, which expands the block without its imports. An
/// editor expands a const's body only after all items, and by then the last step, if it was
/// reached, has put an empty macro in the fallback's place.
pub(crate) fn surviving_imports(
    request: &Request,
    expansion: TokenStream,
    is_complete: bool,
) -> TokenStream {
    let Request { runtime, block, .. } = request;
    let name = format_ident!("__shapewise_{}_fallback", digest(block.to_string()));
    let allowed = quote!(#[allow(warnings, unused)]);
    let imports = request.is_first().then(|| plain_imports(block.clone()));
    let fallback = match (request.is_first(), is_complete) {
        (true, false) => quote! {
            mod #name { pub(super) use #runtime::engine::compile as #name; }
            #allowed use #name::*;
            const _: () = { #name! { [] #runtime { #block } [] } };
        },
        (false, true) if !request.lacks_imports => {
            quote!(#allowed use #runtime::editor::nothing as #name;)
        }
        _ => quote!(),
    };
    quote!(#allowed const _: () = { #imports }; #fallback #expansion)
}

/// The block's `use`s as plain Rust, in which an editor can complete a path.
fn plain_imports(block: TokenStream) -> TokenStream {
    let tokens = Vec::from_iter(block);
    let is_past =
        |token: &TokenTree| is_mark(token, ';') || is_mark(token, '#') || begins_item(token);
    let starts = (0..tokens.len()).filter(|&at| is_word(&tokens[at], "use"));
    let paths = starts.map(|start| split_before(&tokens[start + 1..], is_past).0);
    paths.map(|path| quote!({ use #(#path)*; })).collect()
}

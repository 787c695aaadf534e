//! What rust-analyzer gets in place of the bodies that run.
//!
//! An editor follows a user's token into a macro's expansion, and answers for what it finds there.
//! So each body gets a *shadow*: Rust that is never compiled, in which the user's own tokens declare
//! the same variables in the same scopes, and *mention* the real functions, structs and fields. A
//! mention is a statement of its own, so Rust's types and rules cannot object to the program.
//!
//! ```text
//! let y = relu(self.bias + x);
//!
//! &relu; &self; &value::<LINEAR, _>().bias; &x; let y: Type3 = any();
//! ```
//!
//! The shadow is made from tokens, and not from the syntax tree, so a half-typed line has one too.
//!
//! To complete a word, rust-analyzer expands the block again with a marker in that word, and uses
//! positions from one expansion in the other. All that comes before the word must therefore have
//! the same length in both. That is why the shadow comes first, names each type by a number, and
//! spells each receiver at one width.
//!
//! | File | What it does |
//! |---|---|
//! | `items` | Finds a block's items, and declares their generics and parameters |
//! | `statements` | Follows the scopes of a body |
//! | `mentions` | Mentions names, fields and methods |
//! | `kinds` | Tells which struct a value is, even where the checker could not |
//! | `display` | Makes Rust types that print as a graph's types do |
//! | `imports` | Keeps a block alive while one of its imports does not resolve |
//! | `support` | The documented stubs of the operations, which the runtime holds |

mod display;
mod imports;
mod items;
mod kinds;
mod mentions;
mod statements;
mod support;
#[cfg(test)]
mod tests;

pub(crate) use imports::surviving_imports;
pub use support::editor_support;

use crate::check::{ItemId, Program, Ty};
use crate::emit::any_arguments;
use kinds::Kind;
use proc_macro2::{Delimiter, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use std::collections::HashSet;
use syn::ext::IdentExt;

/// The state of writing one block's shadow.
struct Shadow<'a> {
    program: &'a Program,
    runtime: &'a TokenStream,
    /// The statements of the innermost block so far.
    code: Vec<TokenStream>,
    /// The variables and generics in scope, innermost last.
    scope: Vec<(String, Kind)>,
    /// What `Self` means.
    owner: Option<ItemId>,
    /// The type of each variable so far, if the checker got to it.
    types: Vec<Option<Ty>>,
    /// The names of each function and parameter that some call passes by name.
    named_arguments: HashSet<(String, String)>,
    /// The structs that stand for those parameters.
    argument_structs: Vec<TokenStream>,
}

/// The shadow of a block, whose tokens these are.
pub(crate) fn shadow(program: &Program, block: TokenStream, runtime: &TokenStream) -> TokenStream {
    let mut named_arguments = HashSet::new();
    mentions::find_named_arguments(block.clone(), &mut named_arguments);
    let (code, scope, types, argument_structs) = Default::default();
    let mut shadow = Shadow {
        program,
        runtime,
        code,
        scope,
        owner: None,
        types,
        named_arguments,
        argument_structs,
    };
    let items = shadow.items(&Vec::from_iter(block));
    let operations = support::names().filter(|name| program.item(0, name).is_none());
    let operations = operations.map(|name| Ident::new_raw(name, Span::call_site()));
    let (types, arguments) = (display::aliases(program, &shadow.types), shadow.argument_structs);
    let structs = program.units[0].module.structs.iter().enumerate().map(|(index, structure)| {
        let (id, name) = (ItemId { unit: 0, index }, unplaced(&structure.name.ident));
        let (number, arguments) = (number(program, Some(id)), any_arguments(program, id, runtime));
        quote!(impl #runtime::editor::Numbered<#number, #name<#arguments>> for () {})
    });
    quote! {
        #[allow(warnings, unused, nonstandard_style)]
        const _: () = {
            use #runtime::editor::{Mention as _, operations::{#(#operations),*}};
            #items
            mod __shadow {
                pub use #runtime::editor::{any, value};
                pub struct Block;
                #(#arguments)*
                #types
            }
        };
        #(#structs)*
    }
}

/// The number by which any block can name this struct, even one that does not import it. Other
/// values have the number 0.
fn number(program: &Program, structure: Option<ItemId>) -> Literal {
    let digest = |id: ItemId| crate::link::digest((&program.units[id.unit].block_id, id.index));
    let digits = structure.map_or("0".repeat(16), digest);
    format!("0x{digits}").parse().expect("a digest is hexadecimal")
}

fn type_alias(position: usize) -> Ident {
    format_ident!("Type{position}")
}

/// The same name, as a token that is not the user's.
fn unplaced(name: &Ident) -> Ident {
    let mut name = name.clone();
    name.set_span(Span::call_site());
    name
}

fn text(name: &Ident) -> String {
    name.unraw().to_string()
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// What is inside a token, if it is a group with these brackets.
fn inside(token: Option<&TokenTree>, delimiter: Delimiter) -> Option<Vec<TokenTree>> {
    match token? {
        TokenTree::Group(group) if group.delimiter() == delimiter => {
            Some(Vec::from_iter(group.stream()))
        }
        _ => None,
    }
}

fn is_braces(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

/// The name, if the token is one that something can be declared with.
fn as_name(token: &TokenTree) -> Option<&Ident> {
    const KEYWORDS: &str = "_ Self abstract as async await become box break const continue crate do dyn \
        else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
        priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
        virtual where while yield";
    let TokenTree::Ident(name) = token else { return None };
    let word = name.to_string();
    (!KEYWORDS.split(' ').any(|keyword| keyword == word)).then_some(name)
}

/// The tokens before the first that `is_end`, and the rest.
fn split_before(
    tokens: &[TokenTree],
    is_end: impl FnMut(&TokenTree) -> bool,
) -> (&[TokenTree], &[TokenTree]) {
    tokens.split_at(tokens.iter().position(is_end).unwrap_or(tokens.len()))
}

/// The tokens from a `<` to its `>`, and the rest. The first are empty if no `<` is next.
fn split_angles(tokens: &[TokenTree]) -> (&[TokenTree], &[TokenTree]) {
    let mut depth = 0;
    split_before(tokens, |token| {
        let is_past = depth == 0 && !is_mark(token, '<');
        depth += i32::from(is_mark(token, '<')) - i32::from(is_mark(token, '>'));
        is_past || is_braces(token)
    })
}

//! `explain!`: what the compiler knew of a function, and what it made of it.
//!
//! The macro becomes a block that only imports the function. Once `link` has fetched it, its own
//! block is checked and planned again here.

mod memory;
mod names;
mod picture;
mod report;
mod steps;

use crate::check::{self, GraphOnly, Variant};
use crate::diagnostic::{Loc, Result};
use crate::link::Unit;
use crate::lower::lower;

use names::Names;
use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};

/// Rewrites `$crate form path::to::function` as the input of the compiler.
pub(crate) fn request(input: TokenStream) -> TokenStream {
    let mut tokens = input.into_iter();
    let (runtime, form) = (tokens.next(), tokens.next());
    let mut path: Vec<_> = tokens.collect();
    let is_struct = |segment: &TokenTree| segment.to_string().starts_with(char::is_uppercase);
    let method = if path.iter().rev().nth(1).is_some_and(is_struct) { path.pop() } else { None };
    quote!([] #runtime { #[explain(#form #method)] use #(#path)::*; })
}

/// What an editor gets in place of an answer: a mention of the path, for navigation and renaming.
pub(crate) fn mention(input: TokenStream) -> TokenStream {
    let path = input.into_iter().skip(2);
    quote!({ #(#path)::*; "" })
}

/// What was asked for, if this block came from [`request`]: the form, and perhaps a method.
pub(crate) fn question(unit: &Unit) -> Option<Vec<Ident>> {
    let [import] = &unit.module.imports[..] else { return None };
    let TokenTree::Group(attribute) = import.header.attributes.clone().into_iter().nth(1)? else {
        return None;
    };
    match &Vec::from_iter(attribute.stream())[..] {
        [TokenTree::Ident(name), TokenTree::Group(words)]
            if name == "explain" && words.delimiter() == Delimiter::Parenthesis =>
        {
            words.stream().into_iter().map(|word| syn::parse2(word.into()).ok()).collect()
        }
        _ => None,
    }
}

/// A string literal. `units` are the block that asks, and then the function's own.
pub(crate) fn answer(mut units: Vec<Unit>, question: &[Ident]) -> Result<TokenStream> {
    let asking = units.remove(0);
    let (asked, method) = (&asking.module.imports[0].item, question.get(1));
    let item = asking.imports[0].as_ref().map(|(_, name)| name.clone()).unwrap_or_default();
    units
        .iter_mut()
        .flat_map(|unit| unit.imports.iter_mut().flatten())
        .for_each(|(unit, _)| *unit -= 1);
    let checked = check::check(units, false);
    let program = &checked.program;
    let is_asked = |id| {
        let (name, owner) = (
            &program.function(id).name,
            program.owner(id).map(|owner| &program.structure(owner).name),
        );
        match (method, owner) {
            (Some(method), Some(owner)) => owner.text == item && name.ident == *method,
            (None, None) => name.text == item,
            _ => false,
        }
    };
    let loc = Loc::from(method.map_or(asked.loc.first, Ident::span));
    let export = checked.exported.iter().find(|export| is_asked(export.declared.item));
    let Some(export) =
        export.filter(|export| export.is_batched || export.declared.packs.is_empty())
    else {
        let mut graph_only = checked.graph_only.iter();
        let reason = graph_only.find(|&(&index, _)| is_asked(check::ItemId { unit: 0, index }));
        let kind = match (reason, export) {
            (Some((_, GraphOnly::TakesFunction)), _) => "that takes a function",
            (None, None) => {
                return Err(loc.error(
                    "`explain!` takes a graph function, as in `explain!(f)` or `explain!(Model::forward)`",
                ));
            }
            _ => "with `..S`",
        };
        return Err(loc
            .error(format!("a function {kind} is planned for each caller"))
            .help("explain a function that calls it"));
    };
    let first_planned = program.graph.next_symbol();
    let variant = export.variants.first().filter(|_| checked.is_sound());
    let planned =
        variant.and_then(|variant| Some((variant, lower(&checked, &[&variant.entry]).ok()?)));
    // The block's own expansion has reported its mistakes.
    let Some((Variant { instance, entry }, planned)) = planned else { return Ok(quote!("")) };
    let written = &checked.functions[instance.id.0];
    let names =
        Names::new(program, instance, (written, &planned.entries[0].function), first_planned);
    let text = match question.first().is_some_and(|form| form == "dot") {
        true => picture::picture(&names, &planned.entries[0].function),
        false => report::report(&names, written, entry, &planned),
    };
    Ok(syn::LitStr::new(&text, Span::call_site()).into_token_stream())
}

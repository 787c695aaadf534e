//! The compiler behind Shapewise's `graph!` macro: tokens in, and tokens out.
//!
//! ```text
//! parse -> link -> check -> differentiate -> plan -> emit
//! ```
//!
//! Data moves one way, and each stage is a folder. `size` and `ir` know no stage.

mod check;
mod diagnostic;
mod differentiate;
mod emit;
mod example;
mod ir;
mod link;
mod parse;
mod plan;
mod reference;
mod size;

pub use example::derive_example;
pub use link::confirm;
pub use reference::operation_reference;

use check::Checked;
use diagnostic::{Loc, Result};
use emit::Planned;
use ir::{Inliner, callees_first};
use link::{Linked, Request};
use proc_macro2::{Span, TokenStream};

/// Expands a `graph!` block. The input is `[] $crate { block }`, and whatever it has imported.
pub fn compile(input: TokenStream) -> TokenStream {
    let Some(request) = Request::read(input) else {
        return Loc::from(Span::call_site())
            .error("use this macro through `graph!`")
            .to_compile_error();
    };
    let link::Program { units, blocks, confirmations } = match request.link() {
        Ok(Linked::Ready(program)) => program,
        Ok(Linked::Fetch(chain)) => return chain,
        Err(error) => return error.to_compile_error(),
    };
    let checked = check::check(units);
    let is_sound = checked.program.errors.borrow().is_empty() && checked.is_complete;
    let planned = if is_sound {
        lower(&checked).map_err(|error| checked.program.report(0, error)).ok()
    } else {
        None
    };
    let mut tokens =
        emit::emit(&checked, &planned.unwrap_or_default(), &request.runtime, &blocks[0].id);
    tokens.extend([link::exports(&checked.program.units[0].module, &blocks), confirmations]);
    tokens.extend(link::privacy_checks(&checked.program, &request.runtime));
    tokens
}

/// Inlines, differentiates and plans every function that Rust can reach.
fn lower(checked: &Checked) -> Result<Planned> {
    let graph = &checked.program.graph;
    let entries = || checked.exported.iter().filter_map(|(_, entry)| entry.as_ref());
    let mut inliner = Inliner::new(graph);
    let mut differentiator = differentiate::Differentiator::new(graph, checked.functions.len());
    let roots = entries().flat_map(|entry| entry.function.body.callees());
    for id in callees_first(&checked.functions, roots).expect("checking refuses recursion") {
        let function = inliner.inline(checked.functions[id.0].clone(), false);
        let function = differentiator.function(&mut inliner, function)?;
        inliner.add(id, function);
    }
    let entries: Vec<_> = entries()
        .map(|entry| plan::plan(graph, &inliner.inline(entry.function.clone(), true), &entry.lent))
        .collect();
    let (mut callees, mut wanted) =
        (Vec::new(), entries.iter().flat_map(|entry| entry.body.callees()).collect::<Vec<_>>());
    while let Some(id) = wanted.pop() {
        if callees.iter().all(|(planned, _)| *planned != id) {
            let function = plan::plan(graph, inliner.get(id), &[]);
            wanted.extend(function.body.callees());
            callees.push((id, function));
        }
    }
    Ok(Planned { entries, callees })
}

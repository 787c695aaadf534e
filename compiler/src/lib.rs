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
mod explain;
mod find_nan;
mod ir;
mod link;
mod lower;
mod parse;
mod plan;
#[cfg(test)]
mod random;
mod reference;
mod size;
mod spelling;

pub use check::ops::foreign::recipes;
pub use example::derive_example;
pub use ir::capacity::capacity;
pub use link::confirm;
pub use reference::operation_reference;

use diagnostic::Loc;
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
    if let Some(question) = explain::question(&units[0]) {
        return explain::answer(units, &question).unwrap_or_else(|error| error.to_compile_error());
    }
    let checked = check::check(units);
    let entries: Vec<_> = checked.exported.iter().filter_map(|(_, entry)| entry.as_ref()).collect();
    let lowered = checked.is_sound().then(|| lower::lower(&checked, &entries));
    let planned =
        lowered.and_then(|lowered| lowered.map_err(|error| checked.program.report(0, error)).ok());
    let mut tokens =
        emit::emit(&checked, &planned.unwrap_or_default(), &request.runtime, &blocks[0].id);
    tokens.extend([link::exports(&checked.program.units[0].module, &blocks), confirmations]);
    tokens.extend(emit::privacy_checks(&checked.program, &request.runtime));
    tokens
}

/// Expands `explain!`. The input is `$crate`, `text` or `dot`, and the segments of a path.
pub fn explain(input: TokenStream) -> TokenStream {
    compile(explain::request(input))
}

impl check::Checked {
    fn is_sound(&self) -> bool {
        self.is_complete && self.program.errors.borrow().is_empty()
    }
}

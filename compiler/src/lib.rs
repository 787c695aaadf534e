//! The compiler behind Shapewise's `graph!` macro: tokens in, and tokens out.
//!
//! ```text
//! parse -> link -> check -> specialise -> differentiate -> plan -> emit
//! ```
//!
//! Data moves one way, and each stage but `specialise` is a folder. `size` and `ir` know no stage. For
//! rust-analyzer, `editor` takes the place of the stages that make a body run.

mod check;
mod diagnostic;
mod differentiate;
mod editor;
mod emit;
mod example;
mod explain;
mod find_nan;
mod infer;
mod ir;
mod link;
mod lower;
mod parse;
mod plan;
#[cfg(test)]
mod random;
mod reader;
mod reference;
mod size;
mod spelling;
mod static_size;

pub use check::ops::foreign::recipes;
pub use editor::editor_support;
pub use example::derive_example;
pub use infer::{InferredType, infer_results, is_reserved};
pub use ir::capacity::capacity;
pub use link::confirm;
pub use reader::Reader;
pub use reference::operation_reference;
pub use static_size::static_size;

use diagnostic::Loc;
use link::{Linked, Request};
use proc_macro2::{Span, TokenStream};

/// Expands a `graph!` block for rustc. The input is `[] $crate { block }`, and whatever it has
/// imported.
pub fn compile(input: TokenStream) -> TokenStream {
    compile_for(Reader::Compiler, input)
}

/// Expands a `graph!` block for any reader.
pub fn compile_for(reader: Reader, input: TokenStream) -> TokenStream {
    let Some(request) = Request::read(reader, input) else {
        return Loc::from(Span::call_site())
            .error("use this macro through `graph!`")
            .to_compile_error();
    };
    let (expansion, is_complete) = match request.link() {
        Ok(Linked::Ready(program)) => (expand(&request, program), true),
        Ok(Linked::Fetch(chain)) => (chain, false),
        Err(error) => (error.to_compile_error(), true),
    };
    match reader {
        Reader::Editor => editor::surviving_imports(&request, expansion, is_complete),
        _ => expansion,
    }
}

fn expand(request: &Request, program: link::Program) -> TokenStream {
    let (
        &Request { reader, ref runtime, .. },
        link::Program { tokens, units, blocks, confirmations },
    ) = (request, program);
    if let Some(question) = explain::question(&units[0]) {
        return explain::answer(units, &question).unwrap_or_else(|error| error.to_compile_error());
    }
    let checked = check::check(units, reader == Reader::Editor);
    let program = &checked.program;
    let variants = checked.exported.iter().flat_map(|export| &export.variants);
    let entries: Vec<_> = variants.map(|variant| &variant.entry).collect();
    let runs = reader == Reader::Compiler && checked.is_sound();
    let lowered = runs.then(|| lower::lower(&checked, &entries));
    let planned =
        lowered.and_then(|lowered| lowered.map_err(|error| program.report(0, error)).ok());
    let items = emit::emit(&checked, &planned.unwrap_or_default(), runtime, reader);
    let exports = link::exports(&program.units[0].module, &blocks, reader);
    TokenStream::from_iter(match reader {
        Reader::Editor => vec![editor::shadow(program, tokens, runtime), items, exports],
        _ => vec![items, exports, confirmations, emit::privacy_checks(program, runtime)],
    })
}

/// Expands `explain!`. The input is `$crate`, `text` or `dot`, and the segments of a path.
pub fn explain(reader: Reader, input: TokenStream) -> TokenStream {
    match reader {
        Reader::Editor => explain::mention(input),
        _ => {
            let statements = compile(explain::request(input));
            quote::quote!({ #statements })
        }
    }
}

impl check::Checked {
    fn is_sound(&self) -> bool {
        self.is_complete && self.program.errors.borrow().is_empty()
    }
}

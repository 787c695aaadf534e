//! The procedural macros of Shapewise. Use them through the `shapewise` crate.

mod messages;

use shapewise_compiler::Reader;

/// Words one kind of size error. Only the `shapewise` crate itself uses it.
#[doc(hidden)]
#[proc_macro]
pub fn messages(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    messages::expand(input)
}

/// Reads and writes a struct as a `tf.train.Example`. The trait of this name has the details.
#[proc_macro_derive(Example, attributes(example))]
pub fn example(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::derive_example(input.into()).into()
}

/// Compiles a block. `graph!` calls it, and so do the macros that carry imports to it.
#[doc(hidden)]
#[proc_macro]
pub fn compile(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::compile_for(Reader::current(), input.into()).into()
}

/// Checks that an import is the item that a block took it for.
#[doc(hidden)]
#[proc_macro]
pub fn confirm(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::confirm(input.into()).into()
}

/// Describes a graph function, for `explain!`.
#[doc(hidden)]
#[proc_macro]
pub fn explain(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::explain(Reader::current(), input.into()).into()
}

/// One of the compiler's capacities, by name. Only the `shapewise` crate itself uses it.
#[doc(hidden)]
#[proc_macro]
pub fn capacity(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::capacity(input.into()).into()
}

/// The type for a size, for `dim!`.
#[doc(hidden)]
#[proc_macro]
pub fn static_size(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::static_size(Reader::current(), input.into()).into()
}

/// What an editor's view of a block refers to. Only the `shapewise` crate itself uses it.
#[doc(hidden)]
#[proc_macro]
pub fn editor_support(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    shapewise_compiler::editor_support(Reader::current()).into()
}

//! The procedural macros of Shapewise. Use them through the `shapewise` crate.

mod messages;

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

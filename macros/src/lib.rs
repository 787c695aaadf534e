//! The procedural macros of Shapewise. Use them through the `shapewise` crate.

mod messages;

/// Words one kind of size error. Only the `shapewise` crate itself uses it.
#[doc(hidden)]
#[proc_macro]
pub fn messages(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    messages::expand(input)
}

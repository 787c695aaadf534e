//! The limits that generated code and the runtime share. The runtime takes them from here.

use proc_macro2::TokenStream;
use quote::quote;

/// The most axes that a tensor can have.
pub(crate) const MAX_RANK: usize = 8;
/// The most inputs that a kernel, a pass or a sweep can have.
pub(crate) const MAX_INPUTS: usize = 12;
/// The most results that a pass can have.
pub(crate) const MAX_PASS_OUTPUTS: usize = 5;
/// The most arrays that a pass prefetches.
pub(crate) const MAX_PREFETCHES: usize = 4;
/// The most passes that a sweep can have.
pub(crate) const MAX_PASSES: usize = 12;
/// The most slots that a sweep can have.
pub(crate) const MAX_SLOTS: usize = 40;
/// The longest rows that a sweep transposes, to give each row one lane. If the rows are known to be
/// longer, that loop is not compiled.
pub(crate) const LONGEST_TRANSPOSED: usize = 23;

/// Expands the name of a capacity to its value.
pub fn capacity(name: TokenStream) -> TokenStream {
    let value = match &*name.to_string() {
        "MAX_RANK" => MAX_RANK,
        "MAX_INPUTS" => MAX_INPUTS,
        "MAX_PASS_OUTPUTS" => MAX_PASS_OUTPUTS,
        "MAX_PREFETCHES" => MAX_PREFETCHES,
        "MAX_PASSES" => MAX_PASSES,
        "MAX_SLOTS" => MAX_SLOTS,
        "LONGEST_TRANSPOSED" => LONGEST_TRANSPOSED,
        _ => return quote!(compile_error!("there is no such capacity")),
    };
    quote!(#value)
}

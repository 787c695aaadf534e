//! `dim!`: the type for a size.
//!
//! A size that is made of literals is worked out here, since rust-analyzer does not evaluate the
//! constant expressions that turn any other into a type.

use crate::Reader;
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};
use syn::{BinOp, Expr, Lit};

/// typenum has a name for each number up to this one.
pub(crate) const LARGEST_NAMED: u64 = 1024;
/// The hexadecimal digits of the runtime's `FromDigits`.
const DIGITS: u32 = 12;

/// Expands `dim!`. The input is `$crate`, and then the size.
pub fn static_size(reader: Reader, input: TokenStream) -> TokenStream {
    let mut input = input.into_iter();
    let (runtime, size) = (input.next(), TokenStream::from_iter(input));
    let expr = syn::parse2(size.clone()).ok();
    let digits: Vec<_> = match expr.as_ref().and_then(evaluate) {
        Some(size @ ..=LARGEST_NAMED) => {
            let name = format_ident!("U{size}");
            return quote!(#runtime::typenum::#name);
        }
        Some(size) if size >> (4 * DIGITS) == 0 => (0..DIGITS)
            .map(|place| Literal::u64_unsuffixed(size >> (4 * place) & 15))
            .map(|digit| quote!(#digit))
            .collect(),
        // An editor does evaluate a const that is named alone.
        _ if reader == Reader::Editor => return quote!(#runtime::typenum::U<#size>),
        _ => {
            (0..DIGITS).map(|place| quote!({ #runtime::dims::hex_digit(#size, #place) })).collect()
        }
    };
    quote!(#runtime::dims::FromDigits<#(#digits),*>)
}

/// The value of arithmetic on literals. Anything else, and any overflow, is left to rustc.
fn evaluate(expr: &Expr) -> Option<u64> {
    match expr {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => {
            number.base10_parse().ok().filter(|_| matches!(number.suffix(), "" | "usize"))
        }
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
            evaluate(expr)
        }
        Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
            let (a, b) = (evaluate(left)?, evaluate(right)?);
            match op {
                BinOp::Add(_) => a.checked_add(b),
                BinOp::Sub(_) => a.checked_sub(b),
                BinOp::Mul(_) => a.checked_mul(b),
                BinOp::Div(_) => a.checked_div(b),
                BinOp::Shl(_) => a.checked_mul(2u64.checked_pow(b.try_into().ok()?)?),
                _ => None,
            }
        }
        _ => None,
    }
}

//! Programs that must not compile, and what their errors say. None of them needs rustc.

mod advice;
mod conformance;
mod debugging;
mod elements;
mod functions;
mod gradients;
mod limits;
mod programs;
mod sizes;
#[cfg(feature = "half")]
mod weights;

use proc_macro2::TokenTree;

/// The message of each error that `graph! { block }` gives.
fn errors(block: &str) -> Vec<String> {
    let input = format!("[] shapewise {{ {block} }}").parse().expect("the block is made of tokens");
    let tokens: Vec<_> = shapewise_compiler::compile(input).into_iter().collect();
    let message = |tokens: &[TokenTree]| match tokens {
        [TokenTree::Ident(name), _, TokenTree::Group(text)] if name == "compile_error" => {
            Some(syn::parse2::<syn::LitStr>(text.stream()).unwrap().value())
        }
        _ => None,
    };
    tokens.windows(3).filter_map(message).collect()
}

/// Asserts that `block` gives one error, which holds each of `mentions`.
#[track_caller]
fn refused(block: &str, mentions: &[&str]) {
    let errors = errors(block);
    let is_right = matches!(&errors[..], [error] if mentions.iter().all(|m| error.contains(m)));
    assert!(is_right, "{block:.400}\nshould give one error with {mentions:?}, not {errors:#?}");
}

#[track_caller]
fn accepted(block: &str) {
    assert_eq!(errors(block), [""; 0], "{block:.400}");
}

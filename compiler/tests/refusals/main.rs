//! Programs that must not compile, and what their errors say. None of them needs rustc.

mod conformance;

use proc_macro2::{TokenStream, TokenTree};

/// The message of each error that `graph! { block }` gives.
fn errors(block: &str) -> Vec<String> {
    let input = format!("[] shapewise {{ {block} }}").parse().expect("the block is made of tokens");
    let mut messages = Vec::new();
    collect_errors(shapewise_compiler::compile(input), &mut messages);
    messages
}

fn collect_errors(tokens: TokenStream, messages: &mut Vec<String>) {
    let mut is_error = false;
    for token in tokens {
        match token {
            TokenTree::Ident(name) => is_error = name == "compile_error",
            TokenTree::Group(group) if is_error => {
                messages.push(syn::parse2::<syn::LitStr>(group.stream()).unwrap().value());
                is_error = false;
            }
            TokenTree::Group(group) => collect_errors(group.stream(), messages),
            _ => {}
        }
    }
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

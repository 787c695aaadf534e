//! Readies raw tokens for parsing.

use super::MAX_DEPTH;
use crate::diagnostic::{Loc, Result};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// Refuses brackets nested too deeply to recurse over, and removes the invisible groups that
/// `macro_rules!` leaves around its arguments, so that the tokens mean the same as their text.
pub(crate) fn prepare(tokens: TokenStream) -> Result<TokenStream> {
    Ok(if has_invisible_groups(tokens.clone(), 0)? { reveal(tokens) } else { tokens })
}

fn has_invisible_groups(tokens: TokenStream, depth: usize) -> Result<bool> {
    let mut found = false;
    for token in tokens {
        let TokenTree::Group(group) = token else { continue };
        if depth == MAX_DEPTH {
            let message = format!("brackets are nested more than {MAX_DEPTH} levels deep");
            return Err(Loc::from(group.span_open()).error(message));
        }
        found |= group.delimiter() == Delimiter::None;
        found |= has_invisible_groups(group.stream(), depth + 1)?;
    }
    Ok(found)
}

fn reveal(tokens: TokenStream) -> TokenStream {
    let reveal_one = |token| {
        let TokenTree::Group(group) = token else { return TokenStream::from(token) };
        let inner = reveal(group.stream());
        let delimiter = match group.delimiter() {
            Delimiter::None if needs_parentheses(&inner) => Delimiter::Parenthesis,
            Delimiter::None => return inner,
            visible => visible,
        };
        let mut revealed = Group::new(delimiter, inner);
        revealed.set_span(group.span());
        TokenTree::from(revealed).into()
    };
    tokens.into_iter().map(reveal_one).collect()
}

/// Whether the tokens are an expression with an operator, and not an item, attribute or statement.
fn needs_parentheses(tokens: &TokenStream) -> bool {
    let mut has_operator = false;
    for token in tokens.clone() {
        match token {
            TokenTree::Punct(punct) => has_operator |= "+-*/%<>&|^!".contains(punct.as_char()),
            TokenTree::Ident(word) if word == "as" => has_operator = true,
            TokenTree::Ident(word)
                if ["fn", "struct", "impl", "const", "type", "use", "let"]
                    .iter()
                    .any(|k| word == k) =>
            {
                return false;
            }
            _ => {}
        }
    }
    has_operator
}

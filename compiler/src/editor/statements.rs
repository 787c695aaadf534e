//! Walking the tokens of a body, and declaring its variables in their scopes.

use super::items::{after_colon, split_list};
use super::kinds::Kind;
use super::mentions::split_arguments;
use super::{Shadow, as_name, inside, is_braces, is_mark, is_word, split_before, text, type_alias};
use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::quote;

impl Shadow<'_> {
    /// The block that holds what `work` writes, and the kind that it returns.
    pub(super) fn block(&mut self, work: impl FnOnce(&mut Self) -> Kind) -> (TokenStream, Kind) {
        let (outer_code, outer_scope) = (std::mem::take(&mut self.code), self.scope.len());
        let kind = work(self);
        self.scope.truncate(outer_scope);
        let code = std::mem::replace(&mut self.code, outer_code);
        (quote!({ #(#code)* }), kind)
    }

    fn write_block(&mut self, work: impl FnOnce(&mut Self) -> Kind) -> Kind {
        let (block, kind) = self.block(work);
        self.code.push(block);
        kind
    }

    /// Writes the shadow of any tokens, and returns the kind of the value that they end with.
    pub(super) fn walk(&mut self, mut tokens: &[TokenTree]) -> Kind {
        // The value just before the next token, if there is one.
        let (mut last, whole) = (None, tokens);
        while let [token, rest @ ..] = tokens {
            let before = last.take();
            let previous = whole[..whole.len() - tokens.len()].last();
            tokens = rest;
            match (token, rest) {
                _ if opens_closure(previous, token) => {
                    (last, tokens) = (Some(Kind::Function), self.closure(rest));
                }
                (_, [TokenTree::Group(parameters), rest @ ..]) if is_word(token, "fn") => {
                    // A function's type may name its parameters, which declares nothing.
                    for parameter in split_list(&Vec::from_iter(parameters.stream())) {
                        let ty = after_colon(parameter);
                        self.walk(if ty.is_empty() { parameter } else { ty });
                    }
                    tokens = rest;
                }
                (_, [next, rest @ ..]) if is_word(token, "if") && is_word(next, "let") => {
                    tokens = self.bind_in_block(rest, |token| is_mark(token, '='));
                }
                _ if is_word(token, "for") => {
                    tokens = self.bind_in_block(rest, |token| is_word(token, "in"));
                }
                _ if is_word(token, "let") => tokens = self.let_statement(rest),
                (TokenTree::Ident(name), _) => (last, tokens) = self.path(name, token, rest),
                (_, [next, rest @ ..]) if is_mark(token, '.') && is_mark(next, '.') => {
                    tokens = rest
                }
                _ if is_mark(token, '.') => {
                    let (kind, rest) = self.member(before.unwrap_or(Kind::Other), rest);
                    (last, tokens) = (Some(kind), rest);
                }
                (TokenTree::Group(group), _) => {
                    let inner = Vec::from_iter(group.stream());
                    last = Some(match (group.delimiter(), before) {
                        (Delimiter::Brace, _) => self.write_block(|this| this.walk(&inner)),
                        (Delimiter::Bracket, Some(indexed)) => {
                            self.walk(&inner);
                            indexed.element()
                        }
                        (Delimiter::Bracket, None) => Kind::List(self.walk(&inner).into()),
                        _ => self.walk(&inner),
                    });
                }
                _ => {}
            }
        }
        last.unwrap_or(Kind::Other)
    }

    /// What follows `let`. Returns the tokens after the statement, even if its `;` is not yet typed.
    fn let_statement<'t>(&mut self, tokens: &'t [TokenTree]) -> &'t [TokenTree] {
        let mut follows_if = false;
        let (statement, rest) = split_before(tokens, |token| {
            let is_next_let = is_word(token, "let") && !follows_if;
            follows_if = is_word(token, "if");
            is_next_let || is_mark(token, ';')
        });
        let (declaration, value) = split_before(statement, |token| is_mark(token, '='));
        let (pattern, annotation) = split_before(declaration, |token| is_mark(token, ':'));
        self.walk(annotation);
        let kind = self.walk(value);
        self.bind(
            pattern,
            if annotation.is_empty() { kind } else { self.kind_of_annotation(annotation) },
        );
        rest
    }

    /// What follows the first `|` of a closure. Returns the tokens after its body.
    fn closure<'t>(&mut self, tokens: &'t [TokenTree]) -> &'t [TokenTree] {
        let ends_statement = |token: &TokenTree| is_mark(token, ';');
        let (statement, _) = split_before(tokens, ends_statement);
        let (parameters, rest) = split_before(statement, |token| is_mark(token, '|'));
        let start = parameters.len() + usize::from(!rest.is_empty());
        let body = split_arguments(&statement[start..]).next().unwrap_or_default();
        self.write_block(|this| {
            for parameter in split_list(parameters) {
                let (pattern, annotation) = split_before(parameter, |token| is_mark(token, ':'));
                this.walk(annotation);
                this.bind(pattern, this.kind_of_annotation(annotation));
            }
            this.walk(body)
        });
        &tokens[start + body.len()..]
    }

    /// What follows `for` or `if let`: a pattern, a list or an `Option`, and a block.
    fn bind_in_block<'t>(
        &mut self,
        tokens: &'t [TokenTree],
        ends_pattern: fn(&TokenTree) -> bool,
    ) -> &'t [TokenTree] {
        let (head, rest) = split_before(tokens, |token| {
            is_braces(token)
                || is_mark(token, ';')
                || is_word(token, "let")
                || is_word(token, "for")
        });
        let ((pattern, source), body) =
            (split_before(head, ends_pattern), inside(rest.first(), Delimiter::Brace));
        self.write_block(|this| {
            let element = this.walk(source).element();
            this.bind(pattern, element);
            this.walk(body.as_deref().unwrap_or_default())
        });
        &rest[usize::from(body.is_some())..]
    }

    fn bind(&mut self, pattern: &[TokenTree], kind: Kind) {
        for token in pattern {
            if let TokenTree::Group(group) = token {
                let is_option = pattern.iter().any(|token| is_word(token, "Some"));
                let kind = if is_option { kind.clone() } else { Kind::Other };
                self.bind(&Vec::from_iter(group.stream()), kind);
            } else if let Some(name) = as_name(token).filter(|&name| name != "Some") {
                let alias = self.declare(name, kind.clone());
                let name = binding(name);
                self.code.push(quote!(let #name: __shadow::#alias = __shadow::any();));
            }
        }
    }

    /// Brings a variable into scope, and returns the name of its type. `guess` is its kind if the
    /// checker did not get to it.
    pub(super) fn declare(&mut self, name: &Ident, guess: Kind) -> Ident {
        let ty = self.observed(name);
        self.scope.push((text(name), ty.as_ref().map_or(guess, Kind::of)));
        self.types.push(ty);
        type_alias(self.types.len() - 1)
    }
}

/// Whether `token` is a `|` that stands where a value begins, and so is no operator.
pub(super) fn opens_closure(previous: Option<&TokenTree>, token: &TokenTree) -> bool {
    let begins_value = |previous: &TokenTree| {
        [',', '=', ';', '&'].into_iter().any(|mark| is_mark(previous, mark))
            || is_word(previous, "move")
            || is_word(previous, "return")
    };
    is_mark(token, '|') && previous.is_none_or(begins_value)
}

/// A pattern that binds `name`. Without `mut`, a name such as `N` would match a const in scope.
pub(super) fn binding(name: &Ident) -> TokenStream {
    if text(name).starts_with(char::is_uppercase) { quote!(mut #name) } else { quote!(#name) }
}

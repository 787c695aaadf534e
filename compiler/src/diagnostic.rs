//! A user's mistake, and where it is.

use crate::spelling::is_typo;
use proc_macro2::{Literal, Span, TokenStream, TokenTree};
use std::collections::BTreeSet;

/// A run of the user's tokens. Stable Rust cannot join spans, so it keeps both ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loc {
    pub first: Span,
    pub last: Span,
    pub line: u32,
}

impl Loc {
    pub fn to(self, end: Loc) -> Loc {
        Loc { last: end.last, ..self }
    }

    pub fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(Details {
            loc: self,
            message: message.into(),
            notes: Vec::new(),
            help: None,
            is_final: false,
            is_sealed: false,
        }))
    }
}

impl From<Span> for Loc {
    fn from(span: Span) -> Self {
        Self { first: span, last: span, line: 0 }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    loc: Loc,
    message: String,
    notes: Vec<String>,
    help: Option<String>,
    /// Whether the first line names the cause better than any context could.
    is_final: bool,
    /// Whether it is complete, so that the context adds nothing either.
    is_sealed: bool,
}

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

impl Diagnostic {
    /// Stops checking a function because of a mistake that is reported elsewhere.
    pub fn silent() -> Self {
        Loc::from(Span::call_site()).error("")
    }

    pub fn is_silent(&self) -> bool {
        self.0.message.is_empty()
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        let note = note.into();
        if !self.0.is_sealed && !note.is_empty() && !self.0.notes.contains(&note) {
            self.0.notes.push(note);
        }
        self
    }

    /// Adds a note before the others.
    pub fn lead_note(self, note: String) -> Self {
        let known = self.0.notes.len();
        let mut noted = self.note(note);
        let added = noted.0.notes.len() - known;
        noted.0.notes.rotate_right(added);
        noted
    }

    /// Keeps the first line from being replaced.
    pub fn finalized(mut self) -> Self {
        self.0.is_final = true;
        self
    }

    /// Keeps all of it as it is.
    pub fn sealed(mut self) -> Self {
        self.0.is_sealed = true;
        self.finalized()
    }

    pub fn unsealed(mut self) -> Self {
        self.0.is_sealed = false;
        self
    }

    /// Replaces the first line.
    pub fn headline(mut self, message: String) -> Self {
        if !self.is_silent() && !self.0.is_final {
            self.0.message = message;
        }
        self
    }

    pub fn loc(&self) -> Loc {
        self.0.loc
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        if !self.0.is_sealed {
            self.0.help = Some(help.into());
        }
        self
    }

    /// Suggests the candidates of which `name` may be a typo.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let near = candidates.into_iter().filter(|&meant| meant != name && is_typo(name, meant));
        let near = Vec::from_iter(BTreeSet::from_iter(near));
        if near.is_empty() {
            return self;
        }
        self.help(format!("did you mean `{}`?", near.join("` or `")))
    }

    pub fn text(&self) -> String {
        let help = self.0.help.iter().map(|help| format!("help: {help}"));
        let lines = [self.0.message.clone()].into_iter().chain(self.0.notes.clone()).chain(help);
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn to_compile_error(&self) -> TokenStream {
        let ends = [self.0.loc.first, self.0.loc.last].map(|span| {
            let mut token = Literal::u8_unsuffixed(0);
            token.set_span(span);
            TokenTree::from(token)
        });
        syn::Error::new_spanned(TokenStream::from_iter(ends), self.text()).into_compile_error()
    }
}

impl From<syn::Error> for Diagnostic {
    fn from(error: syn::Error) -> Self {
        Loc::from(error.span()).error(error.to_string())
    }
}

/// "1 axis", "2 axes".
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// "a", "a and b", "a, b and c".
pub(crate) fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

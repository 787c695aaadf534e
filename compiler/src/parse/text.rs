//! Showing users their own code, in messages and in documentation.

use super::ast::{Expr, ExprKind, Name, Path};
use crate::ir::MapFn;
use proc_macro2::{Delimiter, TokenTree};
use syn::buffer::Cursor;

impl Expr {
    /// The name, if that is the whole expression.
    pub fn as_name(&self) -> Option<&Name> {
        match &self.kind {
            ExprKind::Path(Path { name, arguments, member: None }) if arguments.is_empty() => {
                Some(name)
            }
            _ => None,
        }
    }

    /// A short way to speak of it in a message, if there is one.
    pub fn snippet(&self) -> Option<String> {
        Some(match &self.kind {
            ExprKind::Path(path) => path.member.as_ref().unwrap_or(&path.name).to_string(),
            ExprKind::Number(number, _) => number.to_string(),
            ExprKind::Borrow { place, .. } => place.snippet()?,
            ExprKind::Field(base, field) => format!("{}.{field}", base.base()?),
            ExprKind::Index(base, _) => format!("{}[..]", base.base()?),
            ExprKind::Macro(name, arguments, _) if &*name.text == "dbg" && arguments.len() == 1 => {
                arguments[0].value.snippet()?
            }
            ExprKind::Method(name, _) => format!("{name}(..)"),
            ExprKind::Call(path, arguments) => {
                let only = match &arguments[..] {
                    [argument] => argument.value.snippet().filter(|text| text.len() < 24),
                    _ => None,
                };
                let name = path.member.as_ref().unwrap_or(&path.name);
                format!("{name}({})", only.as_deref().unwrap_or(".."))
            }
            ExprKind::Unary(MapFn::Neg, x) => format!("-{}", x.operand()?),
            ExprKind::Unary(_, x) => format!("!{}", x.operand()?),
            ExprKind::Cast(x, target) => format!("{} as {target}", x.operand()?),
            ExprKind::Binary(left, rest) if rest.len() == 1 => {
                format!("{} {} {}", left.operand()?, rest[0].0.text, rest[0].1.operand()?)
            }
            _ => return None,
        })
    }

    /// The snippet, as it stands before `.` or `[`.
    fn base(&self) -> Option<String> {
        let is_loose =
            matches!(self.kind, ExprKind::Unary(..) | ExprKind::Binary(..) | ExprKind::Cast(..));
        self.snippet().map(|text| if is_loose { format!("({text})") } else { text })
    }

    /// The snippet, if it is short and needs no parentheses beside an operator.
    fn operand(&self) -> Option<String> {
        let is_tight = !matches!(self.kind, ExprKind::Binary(..) | ExprKind::Cast(..));
        is_tight.then(|| self.snippet())?.filter(|text| text.len() < 24)
    }
}

/// The part of a signature between two cursors, spaced as rustfmt would.
pub(super) fn signature_text(mut start: Cursor, end: Cursor) -> String {
    let mut text = String::new();
    while let Some((token, next)) = start.token_tree().filter(|_| start != end) {
        append(&mut text, token);
        start = next;
    }
    text
}

fn append(text: &mut String, token: TokenTree) {
    let follows_word = text.ends_with(|c: char| c.is_alphanumeric() || c == '_');
    match token {
        TokenTree::Group(group) => {
            let is_round = group.delimiter() == Delimiter::Parenthesis;
            *text += if text.ends_with("&mut") { " " } else { "" };
            text.push(if is_round { '(' } else { '[' });
            group.stream().into_iter().for_each(|inner| append(text, inner));
            text.truncate(text.trim_end().len());
            // rustfmt ends a list of several lines with a comma. Only `(a,)` needs its own.
            let is_comma = |token: &TokenTree| token.to_string() == ",";
            if text.ends_with(',') && group.stream().into_iter().filter(is_comma).count() > 1 {
                text.pop();
            }
            text.push(if is_round { ')' } else { ']' });
        }
        TokenTree::Punct(punct) => match punct.as_char() {
            '>' if text.ends_with("- ") => text.insert(text.len() - 1, '>'),
            mark @ (',' | ':' | ';') => text.extend([mark, ' ']),
            mark @ ('+' | '-' | '*' | '/') => text.extend([' ', mark, ' ']),
            mark => text.push(mark),
        },
        word => *text += &format!("{}{word}", if follows_word { " " } else { "" }),
    }
}

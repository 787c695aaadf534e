//! Format strings, in the syntax of `std::fmt`.

use crate::ir::{Count, MAX_COUNT, Spec};
use std::rc::Rc;

pub(crate) enum FormatPiece {
    Text(String),
    Placeholder(Source, Spec<Source>),
}

/// Which argument a placeholder, a width or a precision takes.
#[derive(Clone)]
pub(crate) enum Source {
    Position(usize),
    /// An argument of this name, or else a variable.
    Name(Rc<str>),
}

/// What is wrong with a format string, and how to mend it.
pub(crate) struct FormatMistake {
    pub problem: String,
    pub help: &'static str,
}

/// Longer ones come before those that they begin with.
const STYLES: [&str; 9] = ["x?", "X?", "?", "e", "E", "x", "X", "o", "b"];

pub(crate) fn parse_format(text: &str) -> Result<Vec<FormatPiece>, FormatMistake> {
    let (mut reader, mut pieces) = (Reader { rest: text, next_position: 0 }, Vec::new());
    while !reader.rest.is_empty() {
        pieces.push(if reader.eat("{{") {
            FormatPiece::Text("{".into())
        } else if reader.eat("}}") {
            FormatPiece::Text("}".into())
        } else if reader.eat("}") {
            let problem = "a `}` that closes nothing".into();
            return Err(FormatMistake { problem, help: "to print a `}`, write `}}`" });
        } else if reader.rest.starts_with('{') {
            reader.placeholder()?
        } else {
            FormatPiece::Text(reader.take_while(|c| !"{}".contains(c)).into())
        });
    }
    Ok(pieces)
}

impl FormatPiece {
    /// The arguments that it takes: any width, any precision, and then the value.
    pub fn sources(&self) -> Vec<&Source> {
        let Self::Placeholder(value, Spec { width, precision, .. }) = self else {
            return Vec::new();
        };
        let counts = [width, precision].into_iter().filter_map(|count| match count {
            Some(Count::Argument(source)) => Some(source),
            _ => None,
        });
        counts.chain([value]).collect()
    }
}

struct Reader<'a> {
    rest: &'a str,
    /// The argument that the next `{}` takes.
    next_position: usize,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    fn next_argument(&mut self) -> Source {
        self.next_position += 1;
        Source::Position(self.next_position - 1)
    }

    fn placeholder(&mut self) -> Result<FormatPiece, FormatMistake> {
        let Some(written) = self.rest.find('}').map(|end| &self.rest[..=end]) else {
            let problem = "a `{` that is never closed".into();
            return Err(FormatMistake { problem, help: "to print a `{`, write `{{`" });
        };
        let mistake =
            |help| FormatMistake { problem: format!("`{written}`, which is no placeholder"), help };
        self.eat("{");
        let source = self.source();
        self.take_while(char::is_whitespace);
        let has_spec = self.eat(":");
        let spec = if has_spec { self.spec() } else { Some(Spec::plain("", "")) };
        let spec = spec.ok_or_else(|| mistake("write a smaller width or precision"))?;
        self.take_while(char::is_whitespace);
        match (self.eat("}"), has_spec) {
            (true, _) => {
                Ok(FormatPiece::Placeholder(source.unwrap_or_else(|| self.next_argument()), spec))
            }
            (_, true) => {
                Err(mistake("formats are Rust's, such as `{:?}`, `{:.3}`, `{:>8}` and `{:e}`"))
            }
            _ => Err(mistake(
                "only a name can stand inside: write `{}`, and pass the value after the text",
            )),
        }
    }

    fn source(&mut self) -> Option<Source> {
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let digits = self.take_while(|c| c.is_ascii_digit());
            return Some(Source::Position(digits.parse().unwrap_or(usize::MAX)));
        }
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_');
        (!name.is_empty()).then(|| Source::Name(name.into()))
    }

    /// `None` if a count is too large.
    fn spec(&mut self) -> Option<Spec<Source>> {
        let start = self.rest;
        let aligned = start.char_indices().take(2).filter(|(_, c)| "<^>".contains(*c)).last();
        self.rest = &start[aligned.map_or(0, |(at, _)| at + 1)..];
        _ = self.eat("+") || self.eat("-");
        self.eat("#");
        _ = self.rest.starts_with("0$") || self.eat("0");
        let flags = start[..start.len() - self.rest.len()].into();
        let width = self.count()?;
        let precision = match self.eat(".") {
            true if self.eat("*") => Some(Count::Argument(self.next_argument())),
            true => self.count()?,
            false => None,
        };
        let style = STYLES.into_iter().find(|style| self.eat(style)).unwrap_or_default();
        Some(Spec { flags, width, precision, style })
    }

    /// The count ahead, if there is one. `None` if it is too large.
    fn count(&mut self) -> Option<Option<Count<Source>>> {
        let start = self.rest;
        match self.source() {
            Some(source) if self.eat("$") => Some(Some(Count::Argument(source))),
            Some(Source::Position(number)) => {
                let number = u16::try_from(number).ok().filter(|&number| number <= MAX_COUNT)?;
                Some(Some(Count::Number(number)))
            }
            _ => {
                self.rest = start;
                Some(None)
            }
        }
    }
}

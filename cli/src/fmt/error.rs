//! Why a text cannot be formatted.

use super::rustfmt::CannotStart;
use anyhow::anyhow;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    At(Position, String),
    /// One that has no place in the text, such as a mistake in `rustfmt.toml`.
    Other(String),
    CannotStart(CannotStart),
}

impl Error {
    pub fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Self::At(Position::of(text, offset), message.into())
    }

    pub fn in_file(self, name: &str) -> anyhow::Error {
        match self {
            Self::At(Position { line, column }, message) => {
                anyhow!("{name}:{line}:{column}: {message}")
            }
            Self::Other(message) => anyhow!("{name}: {message}"),
            Self::CannotStart(error) => error.into(),
        }
    }
}

/// Both count from 1, and a column is a character.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    fn of(text: &str, offset: usize) -> Self {
        let lines = text[..offset].split('\n');
        let column = lines.clone().next_back().map_or(0, |line| line.chars().count()) + 1;
        Self { line: lines.count(), column }
    }

    pub fn offset_in(self, text: &str) -> usize {
        let lines = text.split_inclusive('\n').take(self.line.saturating_sub(1));
        let start = lines.map(str::len).sum();
        let character = text[start..].char_indices().nth(self.column.saturating_sub(1));
        character.map_or(text.len(), |(offset, _)| start + offset)
    }
}

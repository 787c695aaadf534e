//! The one error type.

use crate::engine::Site;
use std::fmt;

/// Why a graph function, a constructor or a file operation failed.
///
/// It prints as one line that names the cause. Match on [`Error::kind`] to handle it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<(&'static str, u32)>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Sizes disagree, or a size is negative or does not divide.
    Shape,
    /// An index, slice or id is out of range.
    Index,
    /// A value is outside an operation's domain, such as an integer divisor of zero.
    Value,
    /// A tensor is past the allocation limit, or memory ran out.
    Memory,
    /// A file could not be opened, read or written.
    Io,
    /// A file is damaged, or does not hold what was asked for.
    Format,
    /// Made by [`Error::custom`].
    Custom,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), location: None }))
    }

    /// An error of the operation at `site`. `predicate` continues a sentence begun by its name.
    #[cold]
    pub(crate) fn at(site: &Site, kind: ErrorKind, predicate: impl fmt::Display) -> Self {
        let mut error = Self::new(kind, format!("`{}` {predicate}", site.operation));
        error.0.location = (site.line != 0).then_some((site.file, site.line));
        error
    }

    /// An error of your own, of kind [`ErrorKind::Custom`], for a closure that must return this
    /// type: `text.parse().map_err(Error::custom)`.
    pub fn custom(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Custom, cause.to_string())
    }

    /// Puts `context` before the cause, on one line whatever a path or a file's own text holds.
    #[cfg(any(feature = "datasets", feature = "npy", feature = "safetensors"))]
    #[cold]
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        let mut line = String::new();
        for c in format!("{context}: {}", self.0.message).chars() {
            if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
        }
        self.0.message = line;
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file and line of the operation that failed, if it stands in a `graph!`.
    pub fn location(&self) -> Option<(&'static str, u32)> {
        self.0.location
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        match self.0.location {
            Some((file, line)) => write!(f, " (at {file}:{line})"),
            None => Ok(()),
        }
    }
}

// `main` and `unwrap` print errors with `Debug`, so it reads as a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

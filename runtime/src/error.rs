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
    /// What stands before all else, such as the path of a file.
    context: String,
    message: String,
    /// The operation that failed, and then each call that led to it. Empty outside a `graph!`.
    chain: Vec<Site>,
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
        Self(Box::new(Details {
            kind,
            context: String::new(),
            message: message.into(),
            chain: Vec::new(),
        }))
    }

    /// An error of the operation at `site`. `predicate` continues a sentence begun by its name.
    #[cold]
    pub(crate) fn at(site: &Site, kind: ErrorKind, predicate: impl fmt::Display) -> Self {
        Self::new(kind, format!("`{}` {predicate}", site.operation)).called_at(site)
    }

    /// Adds `site` and its callers to the outer end of the chain.
    #[cold]
    pub(crate) fn called_at(mut self, site: &Site) -> Self {
        let sites = std::iter::successors(Some(site), |site| site.caller);
        self.0.chain.extend(sites.filter(|site| site.line != 0));
        self
    }

    /// Makes the whole chain so far a part of a library.
    #[cold]
    pub(crate) fn into_foreign(mut self) -> Self {
        self.0.chain.iter_mut().for_each(|site| site.is_foreign = true);
        self
    }

    /// The part of the chain that is inside a library, and the rest, which starts in the user's code.
    fn split_chain(&self) -> (&[Site], &[Site]) {
        self.0.chain.split_at(self.0.chain.iter().position(|site| !site.is_foreign).unwrap_or(0))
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
        let one_line = |text: &str| {
            let mut line = String::new();
            for c in text.chars() {
                if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
            }
            line
        };
        self.0.context = one_line(&format!("{context}: {}", self.0.context));
        self.0.message = one_line(&self.0.message);
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file and line of the operation that failed, if it stands in a `graph!`. If that is in
    /// another crate, they are those of your own call that led to it.
    pub fn location(&self) -> Option<(&'static str, u32)> {
        self.split_chain().1.first().map(|site| (site.file, site.line))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.context)?;
        match self.split_chain() {
            (library @ [_, ..], own @ [call, ..]) => {
                write!(
                    f,
                    "`{}`{}: {}{}",
                    call.operation,
                    Chain(own),
                    self.0.message,
                    Chain(library)
                )
            }
            _ => write!(f, "{}{}", self.0.message, Chain(&self.0.chain)),
        }
    }
}

/// Prints the place of the first site, and the calls that led there.
struct Chain<'a>(&'a [Site]);

impl fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((Site { file, line, .. }, callers)) = self.0.split_first() else { return Ok(()) };
        write!(f, " (at {file}:{line}")?;
        for Site { operation, file, line, .. } in callers {
            write!(f, ", in `{operation}` called at {file}:{line}")?;
        }
        f.write_str(")")
    }
}

// `main` and `unwrap` print errors with `Debug`, so it reads as a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

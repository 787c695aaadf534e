//! Why a model cannot be imported.

use std::fmt;
use std::path::Path;

/// Why a model cannot be imported or written.
pub struct Error(String);

impl Error {
    pub(crate) fn cannot(verb: &str, path: &Path, cause: Fault) -> Self {
        Self(format!("cannot {verb} `{}`: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A `build.rs` that returns the error shows this form, so it is the plain message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

#[derive(Debug)]
pub(crate) enum Fault {
    Refused(String),
    /// Each node is sound, but the compiler cannot fit all their sizes together.
    Misfit(String),
    /// It follows from a refusal that has been recorded.
    Consequence,
    /// A node's axes are known only at run time, so it must be lowered for each choice of them.
    UnknownAxes {
        input: usize,
        rank: usize,
        is_ordered: bool,
    },
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(cause) => f.write_str(cause),
            Self::Misfit(cause) => write!(f, "its sizes do not fit together: {cause}"),
            Self::Consequence => f.write_str("an earlier node was refused"),
            Self::UnknownAxes { .. } => f.write_str("its axes are known only at run time"),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// The end of each refusal that fixing a size may cure.
pub(crate) const RANK_DEPENDS: &str = "the rank of its result is not known before it runs";

/// A [`Fault::Refused`] with a formatted cause.
macro_rules! refusal {
    ($($cause:tt)*) => { $crate::error::Fault::Refused(format!($($cause)*)) };
}

/// Returns a refusal unless the condition holds.
macro_rules! require {
    ($condition:expr, $($cause:tt)*) => {
        if !$condition {
            return Err($crate::error::refusal!($($cause)*));
        }
    };
}

pub(crate) use {refusal, require};

/// A name from the file, in a form that is safe to print: short, on one line, and in quotes.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", String::from_iter(name.chars().take(200).flat_map(char::escape_debug)))
}

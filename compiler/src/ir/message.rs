//! The text of a check, which is shown while compiling or at run time, whenever it fails.

use crate::size::Size;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Piece {
    Text(String),
    Size(Size),
}

/// Continues a sentence that begins with the operation's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Message(pub Vec<Piece>);

impl From<&str> for Piece {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Piece {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&Size> for Piece {
    fn from(size: &Size) -> Self {
        Self::Size(size.clone())
    }
}

/// Joins text and sizes into a [`Message`].
macro_rules! message {
    ($($piece:expr),* $(,)?) => {
        $crate::ir::Message(vec![$($crate::ir::Piece::from($piece)),*])
    };
}
pub(crate) use message;

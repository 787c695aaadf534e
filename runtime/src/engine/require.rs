//! The checks on sizes that the compiler could not settle.

use crate::engine::size::OVERFLOW;
use crate::engine::{DType, Error, ErrorKind, Result};
use std::convert::Infallible;
use std::fmt::Write;

/// An operation in a user's program, for error messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The operation or function, as the user wrote it.
    pub operation: &'static str,
    /// The source file.
    pub file: &'static str,
    /// The line, from 1, or 0 outside a `graph!`.
    pub line: u32,
    /// Whether it is in another crate than the program.
    pub is_foreign: bool,
    /// The call from which it was inlined.
    pub caller: Option<&'static Site>,
}

impl Site {
    /// A function of this library, called from Rust.
    pub const fn library(operation: &'static str) -> Self {
        Self { operation, file: "", line: 0, is_foreign: false, caller: None }
    }
}

/// The error of a check on sizes. Its message has each of `shown` between two `words`.
#[cold]
pub fn unmet(kind: ErrorKind, words: &[&str], shown: &[i64], site: &Site) -> Error {
    let mut message = String::new();
    for (i, word) in words.iter().enumerate() {
        message += word;
        message.extend(shown.get(i).map(|&size| show(size)));
    }
    Error::at(site, kind, message)
}

fn show(size: i64) -> String {
    if size == OVERFLOW { "(overflow)".into() } else { size.to_string() }
}

/// Fails unless a tensor of this shape could exist. Returns its number of elements.
#[inline]
pub fn require_shape(dtype: DType, shape: &[i64], site: &Site) -> Result<usize> {
    // Empty axes count as 1, so that strides cannot overflow either.
    let bytes = shape.iter().try_fold(dtype.width() as isize, |bytes, &size| {
        bytes.checked_mul(isize::try_from(size).ok().filter(|&size| size >= 0)?.max(1))
    });
    match bytes {
        Some(_) => Ok(shape.iter().map(|&size| size as usize).product()),
        None => Err(impossible(dtype, shape, site)),
    }
}

#[cold]
fn impossible(dtype: DType, shape: &[i64], site: &Site) -> Error {
    let mut message = format!("would make {}, ", type_name(dtype, shape));
    match shape.iter().position(|&size| size < 0 && size != OVERFLOW) {
        Some(axis) => {
            let _ = write!(message, "but axis {axis} cannot be negative");
            Error::at(site, ErrorKind::Shape, message)
        }
        None => Error::at(site, ErrorKind::Memory, message + "which is too large to address"),
    }
}

/// As a user would write it: `f32[2, 3]`.
pub(crate) fn type_name(dtype: DType, shape: &[i64]) -> String {
    let sizes: Vec<_> = shape.iter().map(|&size| show(size)).collect();
    format!("{}[{}]", dtype.name(), sizes.join(", "))
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

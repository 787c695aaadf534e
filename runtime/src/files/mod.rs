//! Reading and writing `.npy` and safetensors files.
//!
//! Errors inside this module give only the cause. Each entry point puts the file's name in front.

mod convert;
#[cfg(feature = "npy")]
mod npy;
mod read;
#[cfg(feature = "safetensors")]
mod safetensors;
mod write;

#[cfg(feature = "safetensors")]
pub(crate) use safetensors::{load_safetensors, save_safetensors};

use crate::{Error, ErrorKind};
use std::fmt::Display;
use std::path::Path;

/// The error for a file that is damaged, or does not hold what was asked for.
fn malformed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, cause.to_string())
}

fn io_error(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, cause.to_string())
}

/// Puts `context` before the cause, on one line whatever a path or a file's own text holds.
fn within(context: impl Display, cause: &Error) -> Error {
    let mut line = String::new();
    for c in format!("{context}: {cause}").chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    Error::new(cause.kind(), line)
}

/// Names the file in an error from reading or writing it.
fn cannot(verb: &str, path: &Path) -> impl FnOnce(Error) -> Error {
    move |cause| within(format_args!("cannot {verb} `{}`", path.display()), &cause)
}

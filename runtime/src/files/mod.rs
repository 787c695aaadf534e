//! Reading and writing `.npy`, `.npz`, safetensors and GGUF files, and what TFRecord files share with them.
//!
//! Errors inside this module give only the cause. Each entry point puts the file's name in front.

#[cfg(any(feature = "npy", feature = "safetensors"))]
mod blocks;
#[cfg(feature = "safetensors")]
mod checkpoint;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod convert;
mod draft;
mod foreign;
#[cfg(feature = "gguf")]
mod gguf;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npz")]
mod npz;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod read;
#[cfg(feature = "safetensors")]
mod safetensors;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod write;

#[cfg(feature = "safetensors")]
pub(crate) use checkpoint::load;
pub(crate) use draft::Draft;
pub(crate) use foreign::foreign;
#[cfg(feature = "gguf")]
pub(crate) use gguf::GGUF;
#[cfg(feature = "gguf")]
pub use gguf::{GgufMetadata, GgufTensor, GgufValue};
#[cfg(feature = "npz")]
pub(crate) use npz::{NPZ, save_npz};
#[cfg(feature = "safetensors")]
pub(crate) use safetensors::{SAFETENSORS, load_safetensors_bytes, save_safetensors};

use crate::engine::{Error, ErrorKind, Result};
use std::fmt::Display;
use std::path::Path;

/// The error for a file that is damaged, or does not hold what was asked for.
pub(crate) fn malformed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, cause.to_string())
}

/// The error for a finite number that would become infinite as the float type `target`.
#[cold]
pub(crate) fn out_of_range(value: impl Display, target: &str) -> Error {
    malformed(format!("it holds {value}, which is too large for {target}"))
}

pub(crate) fn io_error(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, cause.to_string())
}

/// Fails for a directory, a pipe or a device.
pub(crate) fn require_regular(metadata: &std::fs::Metadata) -> Result<()> {
    if metadata.is_file() {
        return Ok(());
    }
    let cause = if metadata.is_dir() { "it is a directory" } else { "it is not a regular file" };
    Err(Error::new(ErrorKind::Io, cause))
}

/// Collects into a `BTreeMap` or a `BTreeSet`. `collect` would compile a sort for each type.
#[cfg(feature = "safetensors")]
fn inserted<C: Default + Extend<T>, T>(items: impl IntoIterator<Item = T>) -> C {
    let mut collection = C::default();
    collection.extend(items);
    collection
}

/// Names the file in an error from reading or writing it.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl FnOnce(Error) -> Error {
    move |cause| cause.within(format_args!("cannot {verb} `{}`", path.display()))
}

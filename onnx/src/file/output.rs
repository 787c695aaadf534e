//! Writing `model.rs` and `model.safetensors`, without losing what was there.

use super::Stored;
use crate::error::{Result, refusal, require};
use safetensors::tensor::TensorView;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use tempfile::{Builder, NamedTempFile};

pub fn write(
    folder: &Path,
    source: &str,
    weights: &[(String, Stored)],
    overwrites_edits: bool,
) -> Result<()> {
    let source_path = folder.join("model.rs");
    match fs::read(&source_path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        old => require!(
            overwrites_edits || is_unedited(&String::from_utf8_lossy(&old?)),
            "its `model.rs` has been edited; to replace that, pass `--force`"
        ),
    }
    let views = weights.iter().map(|(key, Stored { dtype, sizes, bytes })| {
        // Quantised blocks are saved as rows of bytes, and the metadata names their type.
        let sizes = if dtype.is_quantised() {
            vec![sizes[0], bytes.len() / sizes[0]]
        } else {
            sizes.clone()
        };
        (key, TensorView::new(dtype.saved(), sizes, bytes).expect("the length was checked"))
    });
    let quantised = weights.iter().filter(|(_, stored)| stored.dtype.is_quantised());
    let types =
        quantised.map(|(key, stored)| (format!("shapewise.type:{key}"), stored.dtype.to_string()));
    let saved = safetensors::serialize(views, Some(types.collect()))
        .map_err(|cause| refusal!("{cause}"))?;

    fs::create_dir_all(folder)?;
    let draft = |bytes: &[u8]| -> Result<NamedTempFile> {
        // `create_new` gives a file the usual permissions, where tempfile's own would be private.
        let mut draft = Builder::new().make_in(folder, |path| File::create_new(path))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    };
    let source = draft(format!("{}\n{source}", first_line(source)).as_bytes())?;
    draft(&saved)?.persist(folder.join("model.safetensors")).map_err(|failure| failure.error)?;
    source.persist(source_path).map_err(|failure| failure.error)?;
    Ok(())
}

/// Its checksum leaves out white space, so that other line endings are no edit.
fn first_line(source: &str) -> String {
    let checksum = crc32c::crc32c(String::from_iter(source.split_whitespace()).as_bytes());
    format!(
        "// Made by `shapewise import`, which keeps this file once it is edited. [{checksum:08x}]"
    )
}

fn is_unedited(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(first, source)| first.trim_end() == first_line(source))
}

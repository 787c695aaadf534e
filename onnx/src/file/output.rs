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
    let (source_path, weights_path) = (folder.join("model.rs"), folder.join("model.safetensors"));
    if !overwrites_edits {
        require_unedited(read_if_present(&source_path)?, read_if_present(&weights_path)?)?;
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
    let metadata = types.clone().next().is_some().then(|| types.collect());
    let mut saved = safetensors::serialize(views, metadata).map_err(|cause| refusal!("{cause}"))?;
    sort_metadata(&mut saved);

    fs::create_dir_all(folder)?;
    let draft = |bytes: &[u8]| -> Result<NamedTempFile> {
        // `create_new` gives a file the usual permissions, where tempfile's own would be private.
        let mut draft = Builder::new().make_in(folder, |path| File::create_new(path))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    };
    let source = draft(
        format!("{}{}\n{source}", start_of_heading(source), end_of_heading(&saved)).as_bytes(),
    )?;
    draft(&saved)?.persist(weights_path).map_err(|failure| failure.error)?;
    source.persist(source_path).map_err(|failure| failure.error)?;
    Ok(())
}

/// Makes the same model give the same bytes, whatever order a hash map had. The metadata comes first
/// in the header, and ours holds no comma or brace of its own.
fn sort_metadata(saved: &mut [u8]) {
    const START: &[u8] = br#"{"__metadata__":{"#;
    if saved[8..].starts_with(START) {
        let text =
            saved[8 + START.len()..].split_mut(|&byte| byte == b'}').next().expect("a first part");
        let mut entries = Vec::from_iter(text.split(|&byte| byte == b','));
        entries.sort_unstable();
        text.copy_from_slice(&entries.join(&b','));
    }
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read?)),
    }
}

/// The source's first line has a checksum of the rest. That leaves out white space, so that other
/// line endings are no edit.
fn start_of_heading(source: &str) -> String {
    let checksum = crc32c::crc32c(String::from_iter(source.split_whitespace()).as_bytes());
    format!(
        "// Made by `shapewise import`, which replaces no file that has changed since. [{checksum:08x}"
    )
}

fn end_of_heading(weights: &[u8]) -> String {
    format!(" {:08x}]", crc32c::crc32c(weights))
}

/// Fails unless each file that is there is as an import left it.
fn require_unedited(source: Option<Vec<u8>>, weights: Option<Vec<u8>>) -> Result<()> {
    let text = String::from_utf8_lossy(source.as_deref().unwrap_or_default());
    let (heading, rest) = text.split_once('\n').unwrap_or_default();
    require!(
        source.is_none() || heading.starts_with(&start_of_heading(rest)),
        "its `model.rs` has been edited; to replace that, pass `--force`"
    );
    require!(
        weights.is_none_or(|weights| heading.trim_end().ends_with(&end_of_heading(&weights))),
        "its `model.safetensors` is not from the last import; to replace that, pass `--force`"
    );
    Ok(())
}

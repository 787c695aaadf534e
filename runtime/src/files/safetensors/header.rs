//! The JSON of a header, checked against the format's rules.
//!
//! The `safetensors` crate has types for it, but with `serde_derive` they would add a twentieth to
//! every clean build. The importer writes its files with that crate, so its tests compare the two.

use crate::engine::Result;
use crate::files::malformed;
use crate::files::read::data_bytes;
use crate::files::safetensors::DTYPES;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Display;

pub(super) const METADATA: &str = "__metadata__";

/// What a header says, which is consistent in itself.
pub(super) struct Header<'a> {
    pub metadata: BTreeMap<String, String>,
    pub tensors: Vec<(&'a String, Declared<'a>)>,
    /// The tensors' data covers so many bytes, without a gap or an overlap.
    pub data_len: u64,
}

/// One tensor of a header.
pub(super) struct Declared<'a> {
    /// The format's name for its element type, which need not be one of ours.
    pub dtype: &'a str,
    pub shape: Vec<usize>,
    /// Its first byte and its end, counted from the end of the header.
    pub offsets: [u64; 2],
}

impl<'a> Header<'a> {
    pub fn new(json: &'a Value) -> Result<Self> {
        let entries = json.as_object().ok_or_else(|| damaged("it is not a JSON object"))?;
        let (mut tensors, mut extents) = (Vec::new(), Vec::new());
        for (key, value) in entries.iter().filter(|(key, _)| *key != METADATA) {
            let tensor = Declared::new(value).ok_or_else(|| {
                damaged(format_args!("`{key}` lacks a valid `dtype`, `shape` or `data_offsets`"))
            })?;
            tensor.require_length().map_err(|cause| damaged(format_args!("`{key}`: {cause}")))?;
            extents.push((tensor.offsets[0], tensor.offsets[1], key));
            tensors.push((key, tensor));
        }
        extents.sort_unstable();
        let data_len = extents.into_iter().try_fold(0, |due, (start, end, key)| {
            let misplaced = || damaged(format_args!("`{key}` is at offset {start}, and not {due}"));
            (start == due).then_some(end).ok_or_else(misplaced)
        })?;
        Ok(Self { metadata: metadata(&json[METADATA])?, tensors, data_len })
    }
}

impl<'a> Declared<'a> {
    fn new(value: &'a Value) -> Option<Self> {
        let size = |size: &Value| usize::try_from(size.as_u64()?).ok();
        let shape = value["shape"].as_array()?.iter().map(size).collect::<Option<_>>()?;
        let [start, end] = &value["data_offsets"].as_array()?[..] else { return None };
        let offsets = [start.as_u64()?, end.as_u64()?];
        offsets.is_sorted().then_some(Self { dtype: value["dtype"].as_str()?, shape, offsets })
    }

    /// A tensor of another type is never read, so its length does not matter.
    fn require_length(&self) -> Result<()> {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(name, _)| *name == self.dtype) else {
            return Ok(());
        };
        let (needed, given) =
            (data_bytes(dtype.into(), &self.shape)?, self.offsets[1] - self.offsets[0]);
        (needed == given).then_some(()).ok_or_else(|| {
            malformed(format!("its shape needs {needed} bytes, but its offsets span {given}"))
        })
    }
}

fn metadata(json: &Value) -> Result<BTreeMap<String, String>> {
    let not_text = || damaged(format_args!("`{METADATA}` is not an object of strings"));
    let mut entries = BTreeMap::new();
    if !json.is_null() {
        for (name, text) in json.as_object().ok_or_else(not_text)? {
            entries.insert(name.clone(), text.as_str().ok_or_else(not_text)?.into());
        }
    }
    Ok(entries)
}

fn damaged(cause: impl Display) -> crate::Error {
    malformed(format!("the header is damaged: {cause}"))
}

//! Reading the header of one file, or the index that lists the shards of a checkpoint.

use crate::element::BLOCK;
use crate::engine::{DType, Result, Site, Tree};
use crate::files::checkpoint::{
    Checkpoint, Entry, Keys, LONGEST_HEADER, LazyShard, Shard, in_shard, load_from,
};
use crate::files::convert::Encoding;
use crate::files::malformed;
use crate::files::read::{ReadAt, Source};
use crate::files::safetensors::header::{Declared, Header};
use crate::files::safetensors::{BLANK_ENTRY, DTYPES, SAFETENSORS, type_entry};
use serde_core::de::DeserializeOwned;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::{Component, Path, PathBuf};

/// A header's `__metadata__`.
type FileMetadata = BTreeMap<String, String>;

/// The byte-order mark that some editors put before UTF-8 text.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn open(path: &Path) -> Result<Checkpoint> {
    let source = Source::open(path, SAFETENSORS.site)?;
    // A header's length may begin with the byte of `{` too, but its high bytes are zeros.
    let text = without_mark(&source.head);
    let is_text = text.iter().take(8).all(|&byte| byte >= b'\t' && byte.is_ascii());
    if is_text && matches!(text.trim_ascii_start(), [] | [b'{', ..]) && text.len() > 1 {
        return open_index(&source, path.parent().unwrap_or(path));
    }
    let (shard, metadata) = read_header(source)?;
    Checkpoint::new(vec![shard], metadata)
}

/// Loads a value from the bytes of one file.
pub(crate) fn load_safetensors_bytes<T: Tree>(
    bytes: impl AsRef<[u8]> + Send + 'static,
    ignored: &[&str],
) -> Result<T> {
    const SITE: &Site = &Site::library("from_safetensors_bytes");
    let len = bytes.as_ref().len() as u64;
    let load = || {
        let (shard, metadata) = read_header(Source::new(Cursor::new(bytes), len, SITE)?)?;
        load_from(Checkpoint::new(vec![shard], metadata)?, SITE, ignored)
    };
    load().map_err(|cause| cause.within("cannot read these bytes"))
}

fn open_index(source: &Source, folder: &Path) -> Result<Checkpoint> {
    let index: Value = json(source, 0, source.len, "index")?;
    let map = index["weight_map"].as_object().ok_or_else(|| {
        malformed("it is JSON, but not the index of a checkpoint: it has no `weight_map`")
    })?;
    let (mut keys, mut shards, mut positions) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for (key, name) in map {
        let stays_inside = |name: &&str| {
            Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let name = name.as_str().filter(stays_inside).ok_or_else(|| {
            malformed(format!("the index puts `{key}` in {name}, which is not in its folder"))
        })?;
        let position = *positions.entry(name).or_insert_with(|| {
            shards.push(lazy_shard(folder.join(name)));
            shards.len() - 1
        });
        keys.insert(key.clone(), position);
    }
    Ok(Checkpoint { keys: Keys { tensors: keys, metadata: BTreeMap::new() }, shards })
}

fn lazy_shard(path: PathBuf) -> LazyShard {
    LazyShard::new(Box::new(move || {
        let shard = Source::open(&path, SAFETENSORS.site).and_then(read_header);
        shard.map(|(shard, _)| shard.boxed()).map_err(in_shard(&path))
    }))
}

/// The tensors of one file, and its metadata.
fn read_header<R: ReadAt>(source: Source<R>) -> Result<(Shard<Source<R>>, FileMetadata)> {
    let header_len = match source.head.split_first_chunk() {
        Some((&len, [] | [b'{', ..])) => u64::from_le_bytes(len),
        // JSON may begin with white space, but then so may any text: only the length tells.
        Some((&len @ [_, _, _, _, 0, 0, 0, 0], rest))
            if matches!(without_mark(rest).trim_ascii_start(), [] | [b'{', ..]) =>
        {
            u64::from_le_bytes(len)
        }
        None if source.head.ends_with(&[0]) || source.len < 3 => {
            return Err(malformed("the file is truncated before its header"));
        }
        _ => return Err(source.foreign("a safetensors file")),
    };
    let Header { metadata, tensors: declared, data_len } = json(&source, 8, header_len, "header")?;
    let data_start = 8 + header_len;
    source.require_bytes(data_start, data_len, "the data")?;
    if let extra @ 1.. = source.len - data_start - data_len {
        return Err(malformed(format!("the file is damaged: {extra} bytes follow its data")));
    }
    let mut tensors = BTreeMap::new();
    for (key, tensor) in declared {
        if tensors.contains_key(&key) {
            return Err(malformed(format!("the header is damaged: it has `{key}` twice")));
        }
        let entry = entry(&tensor, metadata.get(&type_entry(&key)), data_start);
        tensors.insert(key, entry);
    }
    for (name, text) in &metadata {
        // Another program may have added the data, and kept the metadata.
        if let Some(key) = name.strip_prefix(BLANK_ENTRY).filter(|key| !tensors.contains_key(*key))
        {
            let damaged = || malformed(format!("the metadata describes `{key}` as {text:?}"));
            tensors.insert(key.into(), blank_entry(text).ok_or_else(damaged)?);
        }
    }
    Ok((Shard { source, tensors }, metadata))
}

fn blank_entry(text: &str) -> Option<Entry> {
    let mut words = text.split(' ');
    let (name, plain) = (words.next()?, DTYPES.into_iter().map(|(_, dtype)| dtype));
    let dtype = plain.chain([DType::Q8, DType::Q4]).find(|dtype| dtype.name() == name)?;
    let shape = words.map(|size| size.parse().ok()).collect::<Option<_>>()?;
    Some(Entry { encoding: Ok(dtype.into()), shape, start: 0, is_blank: true })
}

/// `own_type` is the type that the metadata gives the tensor.
fn entry(tensor: &Declared, own_type: Option<&String>, data_start: u64) -> Entry {
    let mut shape = tensor.shape.clone();
    let known =
        DTYPES.iter().find(|(name, _)| *name == tensor.dtype).map(|&(_, dtype)| dtype.into());
    let encoding = match own_type.filter(|_| tensor.dtype == "U8") {
        None => known.ok_or_else(|| tensor.dtype.clone()),
        Some(name) => quantised(name, &mut shape)
            .ok_or_else(|| format!("{name} in bytes of shape {:?}", tensor.shape)),
    };
    Entry { encoding, shape, start: data_start + tensor.offsets[0], is_blank: false }
}

/// The quantised type of this name, if `shape` is rows of its blocks. That then counts elements.
fn quantised(name: &str, shape: &mut [usize]) -> Option<Encoding> {
    let dtype = [DType::Q8, DType::Q4].into_iter().find(|dtype| dtype.name() == name)?;
    let last = shape.last_mut().filter(|bytes| bytes.is_multiple_of(dtype.block_bytes()))?;
    *last = (*last / dtype.block_bytes()).checked_mul(BLOCK)?;
    Some(dtype.into())
}

fn json<T: DeserializeOwned>(
    source: &Source<impl ReadAt>,
    start: u64,
    len: u64,
    what: &str,
) -> Result<T> {
    source.require_bytes(start, len, "the header")?;
    if len > LONGEST_HEADER {
        return Err(malformed(format!("a header of {len} bytes is longer than the format allows")));
    }
    let text = source.bytes(start, len, "the header")?;
    serde_json::from_slice(without_mark(&text)).map_err(|cause| {
        let state = if cause.is_eof() { "truncated" } else { "damaged" };
        malformed(format!("the {what} is {state}: {cause}"))
    })
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

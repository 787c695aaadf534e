//! Finding tensors by key, in one file or in the shards that an index lists.

use crate::engine::{Error, Result, Site};
use crate::files::malformed;
use crate::files::read::{Source, Stored};
use crate::files::safetensors::keys::Keys;
use crate::files::safetensors::{DTYPES, LONGEST_HEADER};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

pub(super) const LOAD: &Site = &Site::library("from_safetensors");

/// The byte-order mark that some editors put before UTF-8 text.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Checkpoint {
    /// The position in `shards` for each key.
    pub keys: Keys<usize>,
    /// Each is opened when a key first needs it, so that one which is not needed may be absent.
    shards: Vec<(PathBuf, OnceCell<Result<Shard>>)>,
}

/// One safetensors file, whose header has been checked against its length.
pub(super) struct Shard {
    pub source: Source,
    header: Metadata,
    data_start: u64,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let source = Source::open(path, LOAD)?;
        // A header's length may begin with the byte of `{` too, but its high bytes are zeros.
        let text = without_mark(&source.head);
        let is_text = text.iter().take(8).all(|&byte| byte >= b'\t' && byte.is_ascii());
        if is_text && matches!(text.trim_ascii_start(), [] | [b'{', ..]) && text.len() > 1 {
            return Self::from_index(&source, path.parent().unwrap_or(path));
        }
        let shard = Shard::new(source)?;
        let tensors = shard.header.offset_keys().into_iter().map(|key| (key, 0)).collect();
        let metadata = shard.header.metadata().clone().into_iter().flatten().collect();
        let keys = Keys { tensors, metadata };
        Ok(Self { keys, shards: vec![(path.into(), Ok(shard).into())] })
    }

    fn from_index(source: &Source, folder: &Path) -> Result<Self> {
        let text = json_text(source, 0, source.len)?;
        let index: serde_json::Value = serde_json::from_slice(without_mark(&text))
            .map_err(|cause| bad_json("index", &cause))?;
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
                shards.push((folder.join(name), OnceCell::new()));
                shards.len() - 1
            });
            keys.insert(key.clone(), position);
        }
        Ok(Self { keys: Keys { tensors: keys, metadata: BTreeMap::new() }, shards })
    }

    /// The file that should hold `key`, if any does.
    pub fn shard(&self, key: &str) -> Option<&Result<Shard>> {
        let (path, shard) = &self.shards[*self.keys.tensors.get(key)?];
        Some(shard.get_or_init(|| {
            let shard = Source::open(path, LOAD).and_then(Shard::new);
            shard.map_err(|cause| cause.within(format_args!("shard `{}`", path.display())))
        }))
    }

    fn info(&self, key: &str) -> Option<&TensorInfo> {
        self.shard(key)?.as_ref().ok()?.header.info(key)
    }

    /// The shape of `key`, if its shard can be read.
    pub fn shape(&self, key: &str) -> Option<&[usize]> {
        self.info(key).map(|info| &info.shape[..])
    }

    /// False only if the header of its shard says that `key` holds integers or `bool`.
    pub fn may_hold_floats(&self, key: &str) -> bool {
        use Dtype::{BOOL, I8, I16, I32, I64, U8, U16, U32, U64};
        !self.info(key).is_some_and(|info| {
            matches!(info.dtype, BOOL | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
        })
    }
}

impl Shard {
    fn new(source: Source) -> Result<Self> {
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
        let text = json_text(&source, 8, header_len)?;
        let header: Metadata = serde_json::from_slice(without_mark(&text))
            .map_err(|cause| bad_json("header", &cause))?;
        let (data_start, data_len) = (8 + header_len, header.data_len() as u64);
        source.require_bytes(data_start, data_len, "the data")?;
        match source.len - data_start - data_len {
            0 => Ok(Self { source, header, data_start }),
            extra => Err(malformed(format!("the file is damaged: {extra} bytes follow its data"))),
        }
    }

    /// What the header says of `key`.
    pub fn stored(&self, key: &str) -> Result<Stored<'_>> {
        let absent = || malformed("it is missing from the shard that the index names");
        let info = self.header.info(key).ok_or_else(absent)?;
        let &(_, dtype) = DTYPES.iter().find(|(name, _)| *name == info.dtype).ok_or_else(|| {
            malformed(format!("its element type is {}, which is not supported", info.dtype))
        })?;
        let start = self.data_start + info.data_offsets.0 as u64;
        Ok(Stored { dtype, shape: &info.shape, start, big_endian: false })
    }
}

fn json_text(source: &Source, start: u64, len: u64) -> Result<Vec<u8>> {
    source.require_bytes(start, len, "the header")?;
    if len > LONGEST_HEADER {
        return Err(malformed(format!("a header of {len} bytes is longer than the format allows")));
    }
    source.bytes(start, len, "the header")
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

fn bad_json(what: &str, cause: &serde_json::Error) -> Error {
    let state = if cause.is_eof() { "truncated" } else { "damaged" };
    malformed(format!("the {what} is {state}: {cause}"))
}

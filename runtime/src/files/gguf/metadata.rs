//! What users see of a header.

use crate::engine::Result;
use crate::files::cannot;
use crate::files::checkpoint::Entry;
use crate::files::gguf::header::{Values, open_shards, read_values};
use crate::files::inserted;
use std::collections::BTreeMap;
use std::path::Path;

/// What a GGUF file says of itself: a model's sizes, its vocabulary, and the types of its tensors.
///
/// [`Tree::from_gguf`](crate::Tree::from_gguf) loads the tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct GgufMetadata {
    values: Values,
    tensors: BTreeMap<String, GgufTensor>,
}

/// A value in the metadata of a GGUF file.
#[derive(Clone, Debug, PartialEq)]
pub enum GgufValue {
    /// An integer of any width, signed or not.
    Integer(i128),
    /// An `f32` or an `f64`.
    Float(f64),
    /// A `bool`.
    Bool(bool),
    /// Text. Bytes that are not UTF-8 are replaced by U+FFFD.
    Text(String),
    /// Values of one type.
    Array(Vec<GgufValue>),
}

/// How a GGUF file stores one tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GgufTensor {
    /// The type of field that loads it unchanged, such as `bf16` or `q8`, or else GGUF's name for
    /// its type, such as `Q6_K`.
    pub element_type: String,
    /// Its sizes in row-major order, which is the reverse of the order in the file.
    pub shape: Vec<usize>,
}

impl GgufMetadata {
    /// Reads the header of a file, or of each shard if `path` is the first of several.
    ///
    /// # Errors
    /// If the file is unreadable or damaged.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_shards(path.as_ref()).map_err(cannot("read", path.as_ref()))
    }

    fn read_shards(path: &Path) -> Result<Self> {
        let shards = open_shards(path)?;
        let values = read_values(&shards[0])?;
        let describe = |(key, Entry { encoding, shape, .. })| {
            let element_type = encoding.map_or_else(|name| name, |encoding| encoding.name().into());
            (key, GgufTensor { element_type, shape })
        };
        let tensors = inserted(shards.into_iter().flat_map(|shard| shard.tensors).map(describe));
        Ok(Self { values, tensors })
    }

    /// The value of a key such as `llama.block_count`.
    pub fn get(&self, key: &str) -> Option<&GgufValue> {
        self.values.get(key)
    }

    /// Every value, by its key.
    pub fn values(&self) -> &BTreeMap<String, GgufValue> {
        &self.values
    }

    /// Every tensor, by its key.
    pub fn tensors(&self) -> &BTreeMap<String, GgufTensor> {
        &self.tensors
    }
}

impl GgufValue {
    /// The integer, if it is one that a `u64` holds.
    pub fn as_u64(&self) -> Option<u64> {
        if let Self::Integer(n) = *self { n.try_into().ok() } else { None }
    }

    /// The integer, if it is one that an `i64` holds.
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Integer(n) = *self { n.try_into().ok() } else { None }
    }

    /// The float, or the one nearest to an integer.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(x) => Some(x),
            Self::Integer(n) => Some(n as f64),
            _ => None,
        }
    }

    /// The `bool`, if it is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = *self { Some(flag) } else { None }
    }

    /// The text, if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The elements, if it is an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(values) = self { Some(values) } else { None }
    }
}

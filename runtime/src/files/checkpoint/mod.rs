//! What safetensors, GGUF and `.npz` share: tensors that are found by key, and loading a value from them.
//!
//! | File | Holds |
//! |---|---|
//! | `keys` | A file's keys, and the key of the place where a walk stands |
//! | `load` | The two walks that load a value |
//! | `save` | The walk that finds the keys of a value |
//! | `unread` | Which unread keys are mistakes |

mod keys;
mod load;
mod save;
mod unread;

use keys::Key;
pub(super) use keys::Keys;
pub(crate) use load::load;
pub(super) use load::load_from;
pub(super) use save::{Visit, keys_to_save};

use crate::engine::{Array, DType, Error, Result, Site};
use crate::files::convert::Encoding;
use crate::files::malformed;
use crate::files::read::{ReadAt, Source, Stored, data_bytes};
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;

/// Safetensors' own limit, in bytes. It also serves for an index, and for GGUF.
pub(super) const LONGEST_HEADER: u64 = 100_000_000;

/// A kind of file that holds a checkpoint.
pub(crate) struct Format {
    /// Names the method that loads it.
    pub(super) site: &'static Site,
    pub(super) open: fn(&Path) -> Result<Checkpoint>,
}

pub(super) struct Checkpoint {
    /// The position in `shards` for each key.
    pub keys: Keys<usize>,
    pub shards: Vec<LazyShard>,
}

/// It is opened when a key first needs it, so that one which is not needed may be absent.
pub(super) type LazyShard = LazyCell<Result<AnyShard>, Box<dyn FnOnce() -> Result<AnyShard>>>;
type AnyShard = Shard<Box<dyn TensorSource>>;

/// One file, whose header has been checked against its length.
pub(super) struct Shard<S = Source> {
    pub source: S,
    pub tensors: BTreeMap<String, Entry>,
}

/// Where the tensors of a [`Shard`] are read from.
pub(super) trait TensorSource: 'static {
    /// Loads a tensor that passed [`Stored::require`].
    fn load(&self, stored: &Stored<'_>, dtype: DType) -> Result<Array<'static>>;
}

impl<R: ReadAt + 'static> TensorSource for Source<R> {
    fn load(&self, stored: &Stored<'_>, dtype: DType) -> Result<Array<'static>> {
        self.tensor(stored, dtype)
    }
}

/// What a header says of one tensor.
pub(super) struct Entry {
    /// Or else the name of an element type that is not supported.
    pub encoding: std::result::Result<Encoding, String>,
    pub shape: Vec<usize>,
    /// Where its data begins, or in an archive the number of its member.
    pub start: u64,
    /// Whether it is zeros, for which the file has no data.
    pub is_blank: bool,
}

impl Checkpoint {
    /// The checkpoint of files that are open already.
    pub fn new(
        shards: Vec<Shard<impl TensorSource>>,
        metadata: BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for (position, shard) in shards.iter().enumerate() {
            for key in shard.tensors.keys() {
                if tensors.insert(key.clone(), position).is_some() {
                    return Err(malformed(format!("two shards hold `{key}`")));
                }
            }
        }
        let shards = shards.into_iter().map(|shard| LazyShard::new(Box::new(|| Ok(shard.boxed()))));
        Ok(Self { keys: Keys { tensors, metadata }, shards: shards.collect() })
    }

    /// The file that should hold `key`, if any does.
    fn shard(&self, key: &str) -> Option<&Result<AnyShard>> {
        Some(&self.shards[*self.keys.tensors.get(key)?])
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        self.shard(key)?.as_ref().ok()?.tensors.get(key)
    }

    /// The shape of `key`, if its shard can be read.
    fn shape(&self, key: &str) -> Option<&[usize]> {
        self.entry(key).map(|entry| &entry.shape[..])
    }

    /// False only if the header of its shard says that `key` holds integers or `bool`.
    fn may_hold_floats(&self, key: &str) -> bool {
        self.entry(key).and_then(|entry| entry.encoding.clone().ok()).is_none_or(Encoding::is_float)
    }
}

impl<S: TensorSource> Shard<S> {
    pub fn boxed(self) -> AnyShard {
        Shard { source: Box::new(self.source), tensors: self.tensors }
    }
}

impl AnyShard {
    /// Loads a tensor that passed [`Stored::require`].
    fn tensor(&self, key: &str, dtype: DType) -> Result<Array<'static>> {
        let stored = self.stored(key)?;
        if !self.tensors[key].is_blank {
            return self.source.load(&stored, dtype);
        }
        data_bytes(dtype.into(), stored.shape).map(|_| Array::blank(dtype, &stored.sizes_as(dtype)))
    }

    /// What the header says of `key`.
    fn stored(&self, key: &str) -> Result<Stored<'_>> {
        let absent = || malformed("it is missing from the shard that the index names");
        let Entry { encoding, shape, start, .. } = self.tensors.get(key).ok_or_else(absent)?;
        let &encoding = encoding.as_ref().map_err(|name| {
            malformed(format!("its element type is {name}, which is not supported"))
        })?;
        Ok(Stored { encoding, shape, start: *start, big_endian: false })
    }
}

/// Names the shard in an error from opening it.
pub(super) fn in_shard(path: &Path) -> impl FnOnce(Error) -> Error {
    move |cause| cause.within(format_args!("shard `{}`", path.display()))
}

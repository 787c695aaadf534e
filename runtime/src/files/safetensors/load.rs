//! Loading a value in two walks: one finds every fault in the headers, and the next reads the data.

use super::Key;
use super::checkpoint::{Checkpoint, LOAD};
use crate::StaticShape;
use crate::engine::{
    Array, DType, Error, ErrorKind, Result, Rows, Site, Step, Supplier, Surveyor, Walk,
};
use crate::files::{cannot, malformed};
use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::path::Path;

/// How many list elements, in all, may have no key. Those of a `Vec<Option<_>>` rightly lack one,
/// but a single key such as `layers.9999999999` must not cost time and memory in proportion.
const MOST_GAPS: usize = 1 << 16;

/// How many of the file's own keys an error shows beside the missing ones.
const EXAMPLES: usize = 3;

/// Loads the value that `survey` describes and `build` makes.
pub(crate) fn load_safetensors(
    path: &Path,
    survey: fn(&mut dyn Surveyor),
    build: &mut dyn FnMut(&mut dyn Supplier<'_>) -> Result<()>,
) -> Result<()> {
    let mut load = || {
        let mut loader = Loader::new(Checkpoint::open(path)?);
        survey(&mut loader);
        loader.require_no_faults()?;
        loader.gaps = 0;
        build(&mut loader).map_err(|cause| loader.blame_key(&cause))
    };
    load().map_err(cannot("read", path))
}

struct Loader {
    checkpoint: Checkpoint,
    key: Key,
    gaps: usize,
    found: BTreeSet<String>,
    missing: Vec<String>,
    /// The first `Vec` that has no keys.
    empty_list: Option<String>,
    faults: Vec<Error>,
    /// Why shards could not be opened, once each.
    shard_faults: Vec<Error>,
}

impl Loader {
    fn new(checkpoint: Checkpoint) -> Self {
        Self {
            checkpoint,
            key: Key::default(),
            gaps: 0,
            found: BTreeSet::new(),
            missing: Vec::new(),
            empty_list: None,
            faults: Vec::new(),
            shard_faults: Vec::new(),
        }
    }

    fn blame_key(&self, cause: &Error) -> Error {
        cause.clone().within(format_args!("key `{}`", self.key.text))
    }

    fn require_no_faults(&self) -> Result<()> {
        let faults = || self.shard_faults.iter().chain(&self.faults);
        let absent = self.missing_keys().into_iter().chain(self.misnamed_list());
        let causes: Vec<_> = faults().map(Error::to_string).chain(absent).collect();
        let kind = faults().next().map_or(ErrorKind::Format, Error::kind);
        if causes.is_empty() { Ok(()) } else { Err(Error::new(kind, causes.join("; "))) }
    }

    /// Names what is missing, beside keys that went unused, which often show a wrong prefix.
    fn missing_keys(&self) -> Option<String> {
        let mut text = match &self.missing[..] {
            [] => return None,
            [key] => format!("key `{key}` is missing"),
            keys => format!("keys `{}` are missing", keys.join("`, `")),
        };
        let examples: Vec<_> = self.unused_keys().take(EXAMPLES).collect();
        if !examples.is_empty() {
            text += &format!(" (unused keys include `{}`)", examples.join("`, `"));
        }
        Some(text)
    }

    /// A `Vec` without keys is empty, unless the file has a list that nothing reads: a model whose
    /// field has the wrong name would then load with no layers, and run.
    fn misnamed_list(&self) -> Option<String> {
        let list = self.empty_list.as_ref()?;
        let unused = self.unused_keys().find(|key| self.is_in_unread_list(key))?;
        let list = if list.is_empty() { "the list".into() } else { format!("list `{list}`") };
        Some(format!(
            "{list} has no keys, but `{unused}` is unused; correct its key, or make it an \
             `Option` if it may be absent"
        ))
    }

    /// Whether `key` has an index, and no key was found that shares the text before that.
    fn is_in_unread_list(&self, key: &str) -> bool {
        let starts = [0].into_iter().chain(key.match_indices('.').map(|(dot, _)| dot + 1));
        starts.filter(|&start| leading_index(&key[start..]).is_some()).any(|start| {
            let list = &key[..start];
            let mut from_there = self.found.range::<str, _>((Included(list), Unbounded));
            !from_there.next().is_some_and(|found| found.starts_with(list))
        })
    }

    fn unused_keys(&self) -> impl Iterator<Item = &str> {
        self.checkpoint.below("").filter(|&key| !self.found.contains(key))
    }
}

impl Walk for Loader {
    fn enter(&mut self, step: Step) {
        self.key.push(step);
    }

    fn leave(&mut self, _: Step) {
        self.key.pop();
    }

    fn site(&self) -> &Site {
        LOAD
    }
}

impl Surveyor for Loader {
    fn expect_leaf(&mut self, dtype: DType, shape: StaticShape) {
        let key = &self.key.text;
        match self.checkpoint.shard(key) {
            None => return self.missing.push(key.clone()),
            Some(Err(fault)) if self.shard_faults.contains(fault) => {}
            Some(Err(fault)) => self.shard_faults.push(fault.clone()),
            Some(Ok(shard)) => {
                let fault = shard.stored(key).and_then(|stored| stored.require(dtype, shape)).err();
                self.faults.extend(fault.map(|cause| self.blame_key(&cause)));
            }
        }
        self.found.insert(key.clone());
    }

    fn expect_rows(&mut self, allowed: Rows) -> usize {
        let rows = self.rows(allowed);
        match (&rows, allowed) {
            (Ok(0), Rows::Any) => _ = self.empty_list.get_or_insert_with(|| self.key.text.clone()),
            (Err(cause), _) => self.faults.push(self.blame_key(cause)),
            _ => {}
        }
        rows.unwrap_or(0)
    }
}

impl<'a> Supplier<'a> for Loader {
    fn leaf(&mut self, dtype: DType, _: StaticShape) -> Result<Option<Array<'a>>> {
        let key = &self.key.text;
        let shard = self.checkpoint.shard(key).and_then(|shard| shard.as_ref().ok());
        let shard = shard.expect("the survey found it");
        shard.source.tensor(&shard.stored(key)?, dtype).map(Some)
    }

    fn rows(&mut self, allowed: Rows) -> Result<usize> {
        let (checkpoint, key) = (&self.checkpoint, &self.key.text);
        let mut below = checkpoint.below(key);
        let indices: BTreeSet<usize> = match allowed {
            Rows::Exactly(rows) => return Ok(rows),
            Rows::Optional => return Ok((checkpoint.has(key) || below.next().is_some()).into()),
            Rows::Any => below.filter_map(leading_index).collect(),
        };
        let Some(&last) = indices.last() else { return Ok(0) };
        self.gaps = self.gaps.saturating_add(last - (indices.len() - 1));
        if self.gaps > MOST_GAPS {
            let present = indices.len();
            return Err(malformed(format!(
                "its elements are numbered up to {last}, but only {present} have keys"
            )));
        }
        Ok(last + 1)
    }
}

/// The 12 of `12.weight`, if it is written as saving would write it.
fn leading_index(key: &str) -> Option<usize> {
    let first = key.split('.').next()?;
    first.parse().ok().filter(|index: &usize| index.to_string() == first)
}

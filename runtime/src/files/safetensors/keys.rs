//! A file's keys, and the lengths of lists that they show.
//!
//! Loading asks this for the length of each list, and saving asks it whether they would load back.

use crate::engine::{Result, Rows};
use crate::files::malformed;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

/// How many list elements, in all, may have no key. Those of a `Vec<Option<_>>` rightly lack one,
/// but a single key such as `layers.9999999999` must not cost time and memory in proportion.
const MOST_GAPS: usize = 1 << 16;

/// The keys of tensors, each with a `T`, and the file's `__metadata__`.
pub(super) struct Keys<T> {
    pub tensors: BTreeMap<String, T>,
    pub metadata: BTreeMap<String, String>,
}

impl<T> Keys<T> {
    /// What follows `parent` and a dot, in each key that begins so. The root's key is empty.
    pub fn below(&self, parent: &str) -> impl Iterator<Item = &str> {
        let prefix = if parent.is_empty() { String::new() } else { format!("{parent}.") };
        let from = self.tensors.range::<str, _>((Included(prefix.as_str()), Unbounded));
        from.map_while(move |(key, _)| key.strip_prefix(&prefix))
    }

    /// The length of the list at `key`. Its elements that have no key are added to `gaps`.
    pub fn length(&self, key: &str, allowed: Rows, gaps: &mut usize) -> Result<usize> {
        let recorded = || {
            let Some(text) = self.metadata.get(&length_entry(key, allowed)) else { return Ok(0) };
            text.parse::<usize>()
                .map_err(|_| malformed(format!("its length in the metadata is {text:?}")))
        };
        let indices: BTreeSet<usize> = match allowed {
            Rows::Exactly(rows) => return Ok(rows),
            Rows::Optional => {
                let has_keys = self.tensors.contains_key(key) || self.below(key).next().is_some();
                return Ok((has_keys || recorded()? > 0).into());
            }
            Rows::Any => self.below(key).filter_map(leading_index).collect(),
        };
        let Some(last) = indices.last().copied().max(recorded()?.checked_sub(1)) else {
            return Ok(0);
        };
        let (length, present) = (last.saturating_add(1), indices.len());
        *gaps = gaps.saturating_add(length - present);
        if *gaps > MOST_GAPS {
            return Err(malformed(format!(
                "its elements are numbered up to {last}, but only {present} have keys, and a \
                 file's lists may have at most {MOST_GAPS} elements without one"
            )));
        }
        Ok(length)
    }

    /// Records a length that the keys do not show, such as that of `[Some(x), None]`.
    pub fn record_length(&mut self, key: &str, allowed: Rows, length: usize) {
        self.metadata.insert(length_entry(key, allowed), length.to_string());
    }
}

/// The name of a list's entry in the metadata. An `Option<Vec<_>>` is two lists with one key.
fn length_entry(key: &str, allowed: Rows) -> String {
    let kind = if matches!(allowed, Rows::Optional) { "some" } else { "len" };
    format!("shapewise.{kind}:{key}")
}

/// The 12 of `12.weight`, if it is written as saving would write it.
pub(super) fn leading_index(key: &str) -> Option<usize> {
    let first = key.split('.').next()?;
    first.parse().ok().filter(|index: &usize| index.to_string() == first)
}

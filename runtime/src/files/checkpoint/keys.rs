//! A file's keys, and the lengths of lists that they show.
//!
//! Loading asks this for the length of each list, and saving asks it whether they would load back.

use crate::engine::{Result, Rows, Step};
use crate::files::{inserted, malformed};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Bound::{Included, Unbounded};

/// How many list elements, in all, may have no key. Those of a `Vec<Option<_>>` rightly lack one,
/// but a single key such as `layers.9999999999` must not cost time and memory in proportion.
const MOST_GAPS: usize = 1 << 16;

/// The keys of tensors, each with a `T`, and the file's `__metadata__`.
pub(in crate::files) struct Keys<T> {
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

    /// Whether anything is at or below `key`.
    pub fn has(&self, key: &str) -> bool {
        self.tensors.contains_key(key) || self.below(key).next().is_some()
    }

    /// The first of a field's `names` that the file has below `parent`. An empty one, which any
    /// file has, comes last. If the file has none of them, it is the first.
    pub fn choose(&self, parent: &str, names: &[&'static str]) -> &'static str {
        if let [name] = names {
            return name;
        }
        let found = names.iter().find(|name| !name.is_empty() && self.has(&joined(parent, name)));
        found.or_else(|| names.iter().find(|name| name.is_empty())).unwrap_or(&names[0])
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
            Rows::Optional => return Ok((self.has(key) || recorded()? > 0).into()),
            Rows::Any => inserted(self.below(key).filter_map(leading_index)),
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

pub(in crate::files) fn joined(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

/// The key of the place where a walk stands, such as `layers.0.weight`.
#[derive(Default)]
pub(in crate::files) struct Key {
    pub text: String,
    /// The length of the text before each open step.
    lengths: Vec<usize>,
}

impl Key {
    /// `choose` picks among a field's names, given its parent's key.
    pub fn push(&mut self, step: Step, choose: impl FnOnce(&str, Names) -> &'static str) {
        self.lengths.push(self.text.len());
        let dot = if self.text.is_empty() { "" } else { "." };
        let written = match step {
            Step::Field { keys, .. } => match choose(&self.text, keys) {
                // A field with an empty key adds no level.
                "" => Ok(()),
                name => write!(self.text, "{dot}{name}"),
            },
            Step::Index(index) => write!(self.text, "{dot}{index}"),
        };
        written.expect("a string takes any text");
    }

    pub fn pop(&mut self) {
        self.text.truncate(self.lengths.pop().expect("an open step"));
    }
}

/// The names that a field may have in a file. Saving uses the first.
pub(in crate::files) type Names = &'static [&'static str];

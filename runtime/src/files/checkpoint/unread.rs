//! Telling which unread keys show that a value's type misdescribes its file.
//!
//! A checkpoint may hold whole parts that a model does not use, such as a pooler, and buffers.
//! Any other key that is left unread means that the model would run with a weight missing.

use crate::files::checkpoint::Checkpoint;
use crate::files::checkpoint::keys::{joined, leading_index};
use crate::files::inserted;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

/// How many unread keys an error shows.
const EXAMPLES: usize = 3;

/// What a survey of the type asked of the file.
#[derive(Default)]
pub(super) struct Coverage {
    /// The keys that will be read.
    pub read: BTreeSet<String>,
    /// The length of each array, by its key.
    pub arrays: BTreeMap<String, usize>,
    /// The length of each tuple, array and `Vec` that has elements, by its key.
    pub sequences: BTreeMap<String, usize>,
    /// The fields that read nothing, such as an absent `Option`, by the key of their struct.
    pub absent_fields: BTreeMap<String, BTreeSet<&'static str>>,
    /// The key of each `Vec` that has no elements in the file.
    pub empty_lists: BTreeSet<String>,
}

impl Coverage {
    /// Names some keys that went unused, which beside missing ones often show a wrong prefix.
    pub fn unused_examples(&self, checkpoint: &Checkpoint) -> Option<String> {
        let examples: Vec<_> = self.unread(checkpoint).take(EXAMPLES).collect();
        (!examples.is_empty()).then(|| format!("unused keys include `{}`", examples.join("`, `")))
    }

    /// Describes the unread keys that show a mistake, leaving out those that match `ignored`.
    pub fn mistakes(&self, checkpoint: &Checkpoint, ignored: &[&str]) -> Option<String> {
        let is_ignored = |key: &str| ignored.iter().any(|pattern| covers(pattern, key));
        let parents: BTreeSet<_> = inserted(self.read.iter().map(|key| parent(key)));
        let unread = self.unread(checkpoint).filter(|key| !is_ignored(key));
        let mut causes = unread.filter_map(|key| {
            let holds_floats = || checkpoint.may_hold_floats(key);
            let is_forgotten = || {
                let owner = parent(key);
                let is_buffer = || checkpoint.shape(key).is_some_and(is_buffer_shape);
                !owner.is_empty()
                    && (parents.contains(owner) || self.reads_any_of(owner) && !is_buffer())
                    && holds_floats()
            };
            (self.extra_element(key, holds_floats))
                .or_else(|| self.not_a_list(key))
                .or_else(|| self.misspelt_field(key))
                .or_else(|| self.misnamed_list(key))
                .or_else(|| is_forgotten().then(|| forgotten_field(key)))
                .or_else(|| self.read.is_empty().then(|| nothing_read(key)))
        });
        let mut text = causes.by_ref().take(EXAMPLES).collect::<Vec<_>>().join("; ");
        if let more @ 1.. = causes.count() {
            text += &format!("; and so on for {more} more");
        }
        (!text.is_empty()).then_some(text)
    }

    fn unread<'a>(&self, checkpoint: &'a Checkpoint) -> impl Iterator<Item = &'a str> {
        checkpoint.keys.below("").filter(|&key| !self.read.contains(key))
    }

    /// An element past the end of an array. A tuple may leave an integer buffer, as a struct may.
    fn extra_element(&self, key: &str, holds_floats: impl Fn() -> bool) -> Option<String> {
        levels(key).find_map(|(list, rest)| {
            let array = self.arrays.get(list);
            let length = *array.max(self.sequences.get(list))?;
            let index = leading_index(rest).filter(|&index| index >= length)?;
            let element = joined(list, &index.to_string());
            (!self.reads_any_of(&element) && (array.is_some() || holds_floats())).then(|| {
                format!("`{key}` is unused, since {} has length {length}", named_list(list))
            })
        })
    }

    /// A tensor, or a part with named fields, that stands where the type has a `Vec`.
    fn not_a_list(&self, key: &str) -> Option<String> {
        let is_unread_list =
            |list: &str| self.empty_lists.contains(list) && !self.reads_any_of(list);
        if is_unread_list(key) {
            return Some(format!(
                "the file has one tensor `{key}` where the type has a list, whose keys would \
                 begin with `{key}.0`"
            ));
        }
        let (list, _) = levels(key).skip(1).find(|&(list, _)| is_unread_list(list))?;
        Some(format!(
            "`{key}` is unused, since the type has a list at `{list}`, whose keys are numbered"
        ))
    }

    /// A key that a field which read nothing was probably meant to read.
    fn misspelt_field(&self, key: &str) -> Option<String> {
        levels(key).find_map(|(owner, rest)| {
            let fields = self.absent_fields.get(owner)?;
            let field = fields.iter().find(|field| {
                let ends = rest.match_indices('.').map(|(dot, _)| dot).chain([rest.len()]);
                let mut names = ends.take_while(|&end| end <= 2 * field.len()).map(|n| &rest[..n]);
                names.any(|name| {
                    is_near_spelling(name, field) && !self.reads_any_of(&joined(owner, name))
                })
            })?;
            let field = joined(owner, field);
            Some(format!("`{key}` is unused, and is spelt nearly like `{field}`, which is absent"))
        })
    }

    /// A `Vec` without keys is empty, unless the file has a list that nothing reads: a model whose
    /// field has the wrong name would then load with no layers, and run.
    fn misnamed_list(&self, key: &str) -> Option<String> {
        let empty = self.empty_lists.first()?;
        let is_in_unread_list = levels(key)
            .any(|(list, rest)| leading_index(rest).is_some() && !self.reads_any_of(list));
        is_in_unread_list.then(|| {
            format!(
                "{} has no keys, but `{key}` is unused; correct its key, or make it an `Option` \
                 if it may be absent",
                named_list(empty)
            )
        })
    }

    /// Whether `part`, or a key below it, is read.
    fn reads_any_of(&self, part: &str) -> bool {
        let prefix = joined(part, "");
        let mut from_there = self.read.range::<str, _>((Included(&*prefix), Unbounded));
        self.read.contains(part) || from_there.next().is_some_and(|key| key.starts_with(&prefix))
    }
}

/// A scalar or an attention mask, which a block often keeps beside its layers, as those of GPT-2 do.
fn is_buffer_shape(shape: &[usize]) -> bool {
    match *shape {
        [] => true,
        [1, 1, rows, columns] => rows == columns && rows > 1,
        _ => false,
    }
}

fn forgotten_field(key: &str) -> String {
    format!("`{key}` is unused, though other tensors of `{}` are read", parent(key))
}

fn nothing_read(key: &str) -> String {
    format!("no key is read, not even `{key}`")
}

fn named_list(key: &str) -> String {
    if key.is_empty() { "the list".into() } else { format!("list `{key}`") }
}

fn parent(key: &str) -> &str {
    key.rsplit_once('.').map_or("", |(parent, _)| parent)
}

/// Each way to cut `key` into a parent's key and the rest, from the root down.
fn levels(key: &str) -> impl Iterator<Item = (&str, &str)> {
    let cuts = key.match_indices('.').map(|(dot, _)| (&key[..dot], &key[dot + 1..]));
    [("", key)].into_iter().chain(cuts)
}

/// Whether two names differ only in case and punctuation, by one slip, or by an ending such as
/// that of `biases`. Numbered parts, such as `fc1` and `fc2`, are different names.
fn is_near_spelling(a: &str, b: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-', '.'], "");
    let digits = |name: &str| name.replace(|c: char| !c.is_ascii_digit(), "");
    let (a, b) = (plain(a), plain(b));
    let is_renumbered =
        !digits(&a).is_empty() && !digits(&b).is_empty() && digits(&a) != digits(&b);
    let longer = a.len().max(b.len());
    !is_renumbered
        && match strsim::osa_distance(&a, &b) {
            0 => true,
            1 => longer >= 3,
            // Two changed letters often make another word, as in `encoder` and `decoder`.
            2 => longer >= 6 && a.len() != b.len(),
            _ => false,
        }
}

/// Whether `pattern`, in which `*` is any text, matches `key` or the key of a part that holds it.
fn covers(pattern: &str, key: &str) -> bool {
    let ends_a_level = |rest: &str| rest.is_empty() || rest.starts_with('.');
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| key.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else { return ends_a_level(rest) };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(last) || rest.contains(&format!("{last}."))
}

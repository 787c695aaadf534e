//! Finding the keys under which a value is saved, so that it loads back equal.

use crate::engine::{Array, Result, Rows, Site, Step, Visitor, Walk};
use crate::files::checkpoint::keys::{Key, Keys, Names, joined};
use crate::files::malformed;
use std::collections::BTreeMap;

const SAVE: &Site = &Site::library("save");

/// Shows the leaves of a value to a visitor.
pub(crate) type Visit<'v, 'a> = &'v dyn Fn(&mut dyn Visitor<'a>) -> Result<()>;

/// Each leaf by its key, with the lengths that the keys do not show as metadata.
pub(in crate::files) fn keys_to_save<'a>(visit: Visit<'_, 'a>) -> Result<Keys<Array<'a>>> {
    let mut leaves = Leaves::default();
    visit(&mut leaves)?;
    let mut keys = Keys { tensors: leaves.arrays, metadata: BTreeMap::new() };
    require_first_names(&keys, &leaves.choices)?;
    record_lengths(&mut keys, &leaves.lists)?;
    Ok(keys)
}

/// Fails if a field would load from another of its names than the one that it is saved under.
fn require_first_names(keys: &Keys<Array<'_>>, choices: &[(String, Names)]) -> Result<()> {
    choices.iter().try_for_each(|(parent, names)| match keys.choose(parent, names) {
        chosen if chosen == names[0] => Ok(()),
        chosen => Err(malformed(format!(
            "`{}` would load from `{}`, which is the key of another part of the value",
            joined(parent, names[0]),
            joined(parent, chosen)
        ))),
    })
}

/// Records each length that the keys do not show. Fails if a list would still load with another.
fn record_lengths(keys: &mut Keys<Array<'_>>, lists: &[List]) -> Result<()> {
    let loaded_length = |keys: &Keys<_>, list: &List, gaps: &mut usize| {
        let length = keys.length(&list.key, list.allowed, gaps);
        length.map_err(|cause| cause.within(format_args!("key `{}`", list.key)))
    };
    for list in lists {
        if loaded_length(keys, list, &mut 0)? < list.length {
            keys.record_length(&list.key, list.allowed, list.length);
        }
    }
    let mut gaps = 0;
    lists.iter().try_for_each(|list @ List { key, length, .. }| {
        let change = match (loaded_length(keys, list, &mut gaps)?, list.allowed) {
            (loaded, _) if loaded == *length => return Ok(()),
            (_, Rows::Optional) => "is `None`, but would load as `Some`".into(),
            (loaded, _) => format!("has length {length}, but would load with length {loaded}"),
        };
        Err(malformed(format!("`{key}` {change}, since another part of the value shares its key")))
    })
}

#[derive(Default)]
struct Leaves<'a> {
    key: Key,
    arrays: BTreeMap<String, Array<'a>>,
    lists: Vec<List>,
    /// Each field that has several names, with its parent's key.
    choices: Vec<(String, Names)>,
    /// The kind of each list that is open.
    open_lists: Vec<Rows>,
}

/// A `Vec` or an `Option`, whose length loading must find from the file.
struct List {
    key: String,
    allowed: Rows,
    length: usize,
}

impl Walk for Leaves<'_> {
    fn enter(&mut self, step: Step) {
        self.key.push(step, |parent, names| {
            if names.len() > 1 {
                self.choices.push((parent.into(), names));
            }
            names[0]
        });
    }

    fn leave(&mut self, _: Step) {
        self.key.pop();
    }

    fn site(&self) -> &Site {
        SAVE
    }
}

impl<'a> Visitor<'a> for Leaves<'a> {
    fn leaf(&mut self, array: Array<'a>) -> Result<()> {
        let key = &self.key.text;
        // Tied weights may share a key for as long as they are equal.
        let differs = |other: &Array<'a>| {
            let [old, new] = [other, &array].map(|x| (!x.is_blank()).then(|| x.as_bytes()));
            (other.dtype(), other.shape(), old) != (array.dtype(), array.shape(), new)
        };
        if self.arrays.get(key).is_some_and(differs) {
            return Err(malformed(format!("two different tensors have the key `{key}`")));
        }
        self.arrays.insert(key.clone(), array);
        Ok(())
    }

    fn open_list(&mut self, allowed: Rows) {
        self.open_lists.push(allowed);
    }

    fn close_list(&mut self, length: usize) -> Result<()> {
        let allowed = self.open_lists.pop().expect("an open list");
        if !matches!(allowed, Rows::Exactly(_)) {
            self.lists.push(List { key: self.key.text.clone(), allowed, length });
        }
        Ok(())
    }
}

//! Saving a value, straight from its tensors' own memory.

use crate::engine::{Array, Result, Rows, Site, Step, Visitor, Walk};
use crate::files::checkpoint::{Key, Keys, LONGEST_HEADER, Names, joined};
use crate::files::safetensors::{BLANK_ENTRY, DTYPES, type_entry};
use crate::files::write::{replace, write_elements};
use crate::files::{cannot, io_error, malformed};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

const SAVE: &Site = &Site::library("save_safetensors");

/// Saves the leaves that `walk` shows to a visitor.
pub(crate) fn save_safetensors<'a>(
    path: &Path,
    walk: &dyn Fn(&mut dyn Visitor<'a>) -> Result<()>,
) -> Result<()> {
    let save = || {
        let mut leaves = Leaves::default();
        walk(&mut leaves)?;
        // Hugging Face's libraries refuse a file that does not say whose layout its weights have.
        let mut metadata = BTreeMap::from([("format".into(), "pt".into())]);
        metadata.extend(leaves.arrays.iter().filter_map(|(key, array)| description(key, array)));
        let mut keys = Keys { tensors: leaves.arrays, metadata };
        require_first_names(&keys, &leaves.choices)?;
        record_lengths(&mut keys, &leaves.lists)?;
        write(path, keys)
    };
    save().map_err(cannot("write", path))
}

/// The entry of the metadata for a tensor that the format itself cannot describe.
fn description(key: &str, array: &Array<'_>) -> Option<(String, String)> {
    let name = String::from(array.dtype().name());
    if array.is_blank() {
        let text = array.logical_shape().iter().fold(name, |text, size| format!("{text} {size}"));
        return Some((format!("{BLANK_ENTRY}{key}"), text));
    }
    array.dtype().is_quantised().then(|| (type_entry(key), name))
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

/// The header for tensors whose data follows in this order.
fn header(metadata: &BTreeMap<String, String>, arrays: &[(String, Array<'_>)]) -> Result<Vec<u8>> {
    // Written entry by entry, since the crate's own header puts the metadata in a random order.
    let mut header = br#"{"__metadata__":"#.to_vec();
    serde_json::to_writer(&mut header, metadata).map_err(malformed)?;
    let mut end = 0;
    for (key, array) in arrays {
        let mut shape = array.shape().to_vec();
        let dtype = match DTYPES.iter().find(|(_, dtype)| *dtype == array.dtype()) {
            Some(&(name, _)) => name,
            None => {
                *shape.last_mut().expect("rows of blocks") *= array.dtype().width();
                Dtype::U8
            }
        };
        let data_offsets = (end, end + array.as_bytes().len());
        end = data_offsets.1;
        let info = TensorInfo { dtype, shape, data_offsets };
        header.push(b',');
        serde_json::to_writer(&mut header, key).map_err(malformed)?;
        header.push(b':');
        serde_json::to_writer(&mut header, &info).map_err(malformed)?;
    }
    header.push(b'}');
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > LONGEST_HEADER {
        return Err(malformed(format!(
            "its {} tensors need a header of {} bytes, but the format allows {LONGEST_HEADER}; \
             stack them into fewer tensors",
            arrays.len(),
            header.len()
        )));
    }
    Ok(header)
}

fn write(path: &Path, keys: Keys<Array<'_>>) -> Result<()> {
    // Widest first, which leaves every tensor aligned for readers that map the file.
    let mut arrays =
        Vec::from_iter(keys.tensors.into_iter().filter(|(_, array)| !array.is_blank()));
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype().width()));
    let header = header(&keys.metadata, &arrays)?;
    replace(path, &|writer| {
        writer.write_all(&(header.len() as u64).to_le_bytes()).map_err(io_error)?;
        writer.write_all(&header).map_err(io_error)?;
        arrays
            .iter()
            .try_for_each(|(_, array)| write_elements(writer, array.dtype(), array.as_bytes()))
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
        if key == "__metadata__" {
            return Err(malformed("the format reserves the key `__metadata__`"));
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_that_could_not_be_read_is_refused() {
        let tensor = |key_length| [("k".repeat(key_length), Array::scalar(&1u8))];
        assert!(header(&BTreeMap::new(), &tensor(1000)).is_ok());
        let error = header(&BTreeMap::new(), &tensor(LONGEST_HEADER as usize)).unwrap_err();
        assert!(error.to_string().contains("the format allows 100000000"));
    }
}

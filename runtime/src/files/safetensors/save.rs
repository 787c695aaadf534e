//! Saving a value, straight from its tensors' own memory.

use super::{DTYPES, Key};
use crate::engine::{Array, Result, Site, Step, Visitor, Walk};
use crate::files::write::{replace, write_elements};
use crate::files::{cannot, io_error, malformed};
use safetensors::tensor::{Metadata, TensorInfo};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

const SAVE: &Site = &Site::library("save_safetensors");

/// Saves the leaves that `walk` shows to a visitor.
pub(crate) fn save_safetensors<'a>(
    path: &Path,
    walk: &dyn Fn(&mut dyn Visitor<'a>) -> Result<()>,
) -> Result<()> {
    let mut leaves = Leaves::default();
    walk(&mut leaves).and_then(|()| write(path, leaves.arrays)).map_err(cannot("write", path))
}

fn write(path: &Path, arrays: BTreeMap<String, Array<'_>>) -> Result<()> {
    // Widest first, which leaves every tensor aligned for readers that map the file.
    let mut arrays = Vec::from_iter(arrays);
    arrays.sort_by_key(|(_, array)| Reverse(array.element_type().width()));
    let mut end = 0;
    let describe = |(key, array): &(String, Array<'_>)| {
        let name = DTYPES.iter().find(|(_, dtype)| *dtype == array.element_type());
        let data_offsets = (end, end + array.as_bytes().len());
        end = data_offsets.1;
        let dtype = name.expect("the format has every element type").0;
        (key.clone(), TensorInfo { dtype, shape: array.shape().into(), data_offsets })
    };
    let header = Metadata::new(None, arrays.iter().map(describe).collect()).map_err(malformed)?;
    let mut header = serde_json::to_vec(&header).map_err(malformed)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    replace(path, &|writer| {
        writer.write_all(&(header.len() as u64).to_le_bytes()).map_err(io_error)?;
        writer.write_all(&header).map_err(io_error)?;
        arrays.iter().try_for_each(|(_, array)| {
            write_elements(writer, array.element_type(), array.as_bytes())
        })
    })
}

#[derive(Default)]
struct Leaves<'a> {
    key: Key,
    arrays: BTreeMap<String, Array<'a>>,
}

impl Walk for Leaves<'_> {
    fn enter(&mut self, step: Step) {
        self.key.push(step);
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
        let differs = |other: &Array<'_>| {
            (other.element_type(), other.shape(), other.as_bytes())
                != (array.element_type(), array.shape(), array.as_bytes())
        };
        if self.arrays.get(key).is_some_and(differs) {
            return Err(malformed(format!("two different tensors have the key `{key}`")));
        }
        self.arrays.insert(key.clone(), array);
        Ok(())
    }
}

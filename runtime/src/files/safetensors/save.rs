//! Saving a value, straight from its tensors' own memory.

use crate::engine::{Array, Result};
use crate::files::checkpoint::{Keys, LONGEST_HEADER, Visit, keys_to_save};
use crate::files::safetensors::header::METADATA;
use crate::files::safetensors::{BLANK_ENTRY, DTYPES, type_entry};
use crate::files::write::{replace, write_elements};
use crate::files::{cannot, io_error, malformed};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

pub(crate) fn save_safetensors(path: &Path, visit: Visit<'_, '_>) -> Result<()> {
    let save = || {
        let mut keys = keys_to_save(visit)?;
        if keys.tensors.contains_key(METADATA) {
            return Err(malformed("the format reserves the key `__metadata__`"));
        }
        // Hugging Face's libraries refuse a file that does not say whose layout its weights have.
        keys.metadata.insert("format".into(), "pt".into());
        keys.metadata
            .extend(keys.tensors.iter().filter_map(|(key, array)| description(key, array)));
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

/// The header for tensors whose data follows in this order.
fn header(metadata: &BTreeMap<String, String>, arrays: &[(String, Array<'_>)]) -> Result<Vec<u8>> {
    // Written entry by entry, so that the keys have the order of the data.
    let mut header = br#"{"__metadata__":"#.to_vec();
    serde_json::to_writer(&mut header, metadata).map_err(malformed)?;
    let mut end = 0;
    for (key, array) in arrays {
        let mut shape = array.shape().to_vec();
        let dtype = match DTYPES.iter().find(|(_, dtype)| *dtype == array.dtype()) {
            Some(&(name, _)) => name,
            None => {
                *shape.last_mut().expect("rows of blocks") *= array.dtype().width();
                "U8"
            }
        };
        let start = end;
        end += array.as_bytes().len();
        header.push(b',');
        serde_json::to_writer(&mut header, key).map_err(malformed)?;
        write!(header, r#":{{"dtype":"{dtype}","shape":"#).map_err(io_error)?;
        serde_json::to_writer(&mut header, &shape).map_err(malformed)?;
        write!(header, r#","data_offsets":[{start},{end}]}}"#).map_err(io_error)?;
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

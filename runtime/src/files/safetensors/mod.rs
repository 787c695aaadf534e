//! Safetensors files and sharded checkpoints.

mod header;
mod open;
mod save;

pub(crate) use open::load_safetensors_bytes;
pub(crate) use save::save_safetensors;

use crate::engine::{DType, Site};
use crate::files::checkpoint::Format;

pub(crate) const SAFETENSORS: Format =
    Format { site: &Site::library("from_safetensors"), open: open::open };

/// The format's name for each element type.
const DTYPES: [(&str, DType); 13] = [
    ("F16", DType::F16),
    ("BF16", DType::BF16),
    ("F32", DType::F32),
    ("F64", DType::F64),
    ("I8", DType::I8),
    ("I16", DType::I16),
    ("I32", DType::I32),
    ("I64", DType::I64),
    ("U8", DType::U8),
    ("U16", DType::U16),
    ("U32", DType::U32),
    ("U64", DType::U64),
    ("BOOL", DType::Bool),
];

/// The format has no quantised types, so their blocks are saved as rows of `U8`. This entry of the
/// metadata then names the tensor's own type.
fn type_entry(key: &str) -> String {
    format!("shapewise.type:{key}")
}

/// A blank tensor has no data. It is only an entry of the metadata, whose name is this and then its
/// key, and whose text is its type and its sizes, such as `f32 576 64`.
const BLANK_ENTRY: &str = "shapewise.zeros:";

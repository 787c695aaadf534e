//! GGUF files, as llama.cpp writes them.
//!
//! | File | Holds |
//! |---|---|
//! | `reader` | The numbers, strings and values of a header, each checked against the file's length |
//! | `header` | A whole header, and the shards that it tells of |
//! | `types` | The element types, and how each quantised one expands |
//! | `metadata` | What users see of a header |

mod header;
mod metadata;
mod reader;
mod types;

pub use metadata::{GgufMetadata, GgufTensor, GgufValue};

use crate::engine::Site;
use crate::files::checkpoint::{Checkpoint, Format};

pub(crate) const GGUF: Format = Format {
    site: &Site::library("from_gguf"),
    open: |path| Checkpoint::new(header::open_shards(path)?, Default::default()),
};

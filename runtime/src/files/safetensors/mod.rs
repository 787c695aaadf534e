//! Safetensors files and sharded checkpoints.

mod checkpoint;
mod keys;
mod load;
mod save;
mod unread;

pub(crate) use load::load_safetensors;
pub(crate) use save::save_safetensors;

use crate::engine::{DType, Step};
use safetensors::Dtype;
use std::fmt::Write;

/// The format's own limit, in bytes. It also serves for an index.
const LONGEST_HEADER: u64 = 100_000_000;

/// The format's name for each element type.
const DTYPES: [(Dtype, DType); 13] = [
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::BOOL, DType::Bool),
];

/// The key of the place where a walk stands, such as `layers.0.weight`.
#[derive(Default)]
struct Key {
    text: String,
    /// The length of the text before each open step.
    lengths: Vec<usize>,
}

impl Key {
    fn push(&mut self, step: Step) {
        self.lengths.push(self.text.len());
        let dot = if self.text.is_empty() { "" } else { "." };
        let written = match step {
            // A field with an empty key adds no level.
            Step::Field { key: "", .. } => Ok(()),
            Step::Field { key, .. } => write!(self.text, "{dot}{key}"),
            Step::Index(index) => write!(self.text, "{dot}{index}"),
        };
        written.expect("a string takes any text");
    }

    fn pop(&mut self) {
        self.text.truncate(self.lengths.pop().expect("an open step"));
    }
}

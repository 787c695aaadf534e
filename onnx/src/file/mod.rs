//! The ONNX file that comes in, and the two files that go out.

mod dtype;
mod output;
pub(crate) mod proto;
mod stored;

pub(crate) use dtype::{BLOCK, DType};
pub(crate) use output::write;
pub(crate) use stored::Stored;

use crate::error::{Result, refusal, require};
use prost::Message;
use prost::bytes::Bytes;
use std::fs;
use std::path::Path;

/// Protobuf allows no more. Larger models keep their tensors in other files.
const MOST_BYTES: u64 = 1 << 31;

pub(crate) fn read_model(path: &Path) -> Result<proto::Model> {
    let metadata = fs::metadata(path)?;
    require!(metadata.is_file(), "it is not a regular file");
    require!(metadata.len() <= MOST_BYTES, "an ONNX file has at most 2 GiB");
    let bytes = Bytes::from(fs::read(path)?);
    require!(
        !bytes.starts_with(b"version https://git-lfs"),
        "it is a Git LFS pointer, not the model; fetch that with `git lfs pull`"
    );
    proto::Model::decode(bytes)
        .map_err(|cause| refusal!("it is damaged, cut short, or not an ONNX model ({cause})"))
}

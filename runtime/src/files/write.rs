//! What the formats share in writing.

use crate::engine::{DType, Result};
use crate::files::convert::swap_bytes;
use crate::files::{Draft, io_error};
use std::io::Write;
use std::path::Path;

/// Replaces the file at `path` with what `write` writes, or leaves it whole.
pub(super) fn replace(path: &Path, write: &dyn Fn(&mut Draft) -> Result<()>) -> Result<()> {
    let mut draft = Draft::begin(path)?;
    write(&mut draft)?;
    draft.sync()?.publish()
}

/// Writes elements in little-endian order.
pub(super) fn write_elements(writer: &mut dyn Write, dtype: DType, bytes: &[u8]) -> Result<()> {
    if cfg!(target_endian = "little") {
        return writer.write_all(bytes).map_err(io_error);
    }
    bytes.chunks(dtype.block_bytes() << 10).try_for_each(|piece| {
        let mut piece = piece.to_vec();
        swap_bytes(dtype, &mut piece);
        writer.write_all(&piece).map_err(io_error)
    })
}

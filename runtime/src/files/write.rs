//! What the two formats share in writing.

use super::convert::swap_bytes;
use super::io_error;
use super::read::require_regular;
use crate::engine::{DType, Error, ErrorKind, Result};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

/// Writes a file beside `path` and then renames it, so that neither a failure nor a crash leaves
/// half a file there. A file that is replaced keeps its permissions, and a link stays a link.
pub(super) fn replace(path: &Path, write: &dyn Fn(&mut dyn Write) -> Result<()>) -> Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let old = fs::metadata(&path).ok();
    if let Some(old) = &old {
        require_regular(old)?;
        if old.permissions().readonly() {
            return Err(Error::new(ErrorKind::Io, "the file is read-only"));
        }
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    // `create_new` gives a new file the usual permissions, where tempfile's own would be private.
    let mut draft = tempfile::Builder::new()
        .make_in(folder, |path| File::create_new(path))
        .map_err(io_error)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions()).map_err(io_error)?;
    }
    let mut writer = BufWriter::new(draft.as_file_mut());
    write(&mut writer)?;
    let file = writer.into_inner().map_err(|failure| io_error(failure.into_error()))?;
    file.sync_all().map_err(io_error)?;
    draft.persist(&path).map(drop).map_err(|failure| io_error(failure.error))
}

/// Writes elements in little-endian order.
pub(super) fn write_elements(writer: &mut dyn Write, dtype: DType, bytes: &[u8]) -> Result<()> {
    if cfg!(target_endian = "little") {
        return writer.write_all(bytes).map_err(io_error);
    }
    bytes.chunks(1 << 16).try_for_each(|piece| {
        let mut piece = piece.to_vec();
        swap_bytes(dtype, &mut piece);
        writer.write_all(&piece).map_err(io_error)
    })
}

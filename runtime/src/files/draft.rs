//! Replacing a file all at once.

use super::{io_error, require_regular};
use crate::engine::{Error, ErrorKind, Result};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// A file that is written beside its target and then renamed, so that neither a failure nor a crash
/// leaves half a file there. Dropping it removes it.
pub(crate) struct Draft {
    file: BufWriter<File>,
    rename: Rename,
}

/// The last step of a [`Draft`].
pub(crate) struct Rename {
    from: TempPath,
    to: PathBuf,
}

impl Draft {
    /// A file that is replaced keeps its permissions, and a link stays a link.
    pub fn begin(path: &Path) -> Result<Self> {
        let to = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(io_error)?;
        let old = fs::metadata(&to).ok();
        if let Some(old) = &old {
            require_regular(old)?;
            if old.permissions().readonly() {
                return Err(Error::new(ErrorKind::Io, "the file is read-only"));
            }
        }
        let folder = to.parent().unwrap_or(Path::new("."));
        // `create_new` gives a new file the usual permissions, where tempfile's own would be private.
        let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        let (file, from) = draft.map_err(io_error)?.into_parts();
        if let Some(old) = old {
            file.set_permissions(old.permissions()).map_err(io_error)?;
        }
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), rename: Rename { from, to } })
    }

    /// Puts everything written on the disk.
    pub fn sync(self) -> Result<Rename> {
        let file = self.file.into_inner().map_err(|failure| io_error(failure.into_error()))?;
        file.sync_all().map_err(io_error)?;
        Ok(self.rename)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Rename {
    pub fn publish(self) -> Result<()> {
        self.from.persist(self.to).map_err(|failure| io_error(failure.error))
    }
}

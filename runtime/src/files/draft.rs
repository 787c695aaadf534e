//! Replacing a file all at once.

use crate::engine::{Error, ErrorKind, Result};
use crate::files::{io_error, require_regular};
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf, is_separator};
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
        let to = destination(path).map_err(io_error)?;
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

/// The absolute path that `path` leads to, where there need be no file yet.
fn destination(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        // A cycle of links is another kind of error, so this ends.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => match fs::read_link(path) {
            Ok(target) => destination(&path.with_file_name(target)),
            // Otherwise only the rename would fail, after everything has been written.
            Err(_) if path.to_string_lossy().ends_with(is_separator) => Err(cause),
            Err(_) => std::path::absolute(path),
        },
        found => found,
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

impl Seek for Draft {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl Rename {
    pub fn publish(self) -> Result<()> {
        self.from.persist(self.to).map_err(|failure| io_error(failure.error))
    }
}

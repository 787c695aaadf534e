//! Datasets of the records in files.

use crate::datasets::pipe::{Item, Origin, Source, Stage};
use crate::datasets::tfrecord::frames::Frames;
use crate::datasets::{Bytes, Dataset, Example};
use crate::engine::{Error, ErrorKind, Result, Site};
use crate::files::{cannot, io_error, require_regular};
use std::path::{Path, PathBuf};

impl Dataset<Bytes> {
    /// The records of a TFRecord file, which may be compressed with GZIP or ZLIB. Both checksums of
    /// each record are verified.
    ///
    /// A path that names no file and has a `*`, a `?` or a `[..]` is a pattern, as in a shell. The
    /// files that match `data/train-*` are read in the order of their names.
    ///
    /// # Errors
    /// If there is no such file. Damage is an error in its place among the records.
    pub fn tfrecord(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_files(vec![path.as_ref().into()])
    }

    /// The records of each file, or pattern of files, in turn. Only one file is open at a time.
    ///
    /// # Errors
    /// If one of the files does not exist, or there are none.
    pub fn tfrecords(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        Self::of_files(paths.into_iter().map(|path| path.as_ref().into()).collect())
    }

    fn of_files(paths: Vec<PathBuf>) -> Result<Self> {
        if paths.is_empty() {
            let site = Site::library("tfrecords");
            return Err(Error::at(&site, ErrorKind::Value, "is given no files"));
        }
        let mut files = Vec::new();
        for path in &paths {
            files.extend(expand(path).map_err(cannot("read", path))?);
        }
        for path in &files {
            let metadata = std::fs::metadata(path).map_err(io_error);
            metadata.and_then(|found| require_regular(&found)).map_err(cannot("read", path))?;
        }
        Ok(Self::new(Source::of_files(files), Records::default()))
    }

    /// Parses each record as a `tf.train.Example`.
    pub fn parse<E: Example>(self) -> Dataset<E> {
        self.map(|record| E::from_record(&record))
    }
}

/// The files that `path` stands for: itself, or those that match it as a pattern.
fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    // A folder that exists is meant literally, even if it is called `[2024]`.
    let folder = path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new(""));
    let rest = path.strip_prefix(folder).ok().and_then(Path::to_str);
    let (Some(folder), Some(rest)) =
        (folder.to_str(), rest.filter(|rest| rest.contains(['*', '?', '['])))
    else {
        return Ok(vec![path.into()]);
    };
    let pattern = Path::new(&glob::Pattern::escape(folder)).join(rest);
    let matches = glob::glob(&pattern.to_string_lossy()).map_err(|cause| {
        Error::new(ErrorKind::Value, format!("it is neither a file nor a pattern: {}", cause.msg))
    })?;
    let files = matches.collect::<std::result::Result<Vec<_>, _>>();
    let mut files = files.map_err(|cause| Error::new(ErrorKind::Io, cause.to_string()))?;
    // Hidden files include the drafts of a writer that has not finished. glob's own option for
    // this panics at a name that is not UTF-8.
    let is_hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    files.retain(|file| is_hidden(path) || !is_hidden(file));
    if files.is_empty() {
        return Err(Error::new(ErrorKind::Io, "no file matches this pattern"));
    }
    Ok(files)
}

#[derive(Default)]
struct Records {
    frames: Option<Frames>,
    next: Origin,
}

impl Records {
    fn next_file(&mut self) {
        (self.frames, self.next.file, self.next.number) = (None, self.next.file + 1, 0);
    }
}

impl Stage<Bytes> for Records {
    fn next(&mut self, source: &Source) -> Option<Item<Bytes>> {
        loop {
            let origin = self.next;
            let frames = match &mut self.frames {
                Some(frames) => frames,
                None => match Frames::open(source.files.get(origin.file as usize)?) {
                    Ok(frames) => self.frames.insert(frames),
                    Err(cause) => {
                        self.next_file();
                        return Some(Err(source.blame(cause, origin)));
                    }
                },
            };
            let Some(record) = frames.next().transpose() else {
                self.next_file();
                continue;
            };
            self.next.number += 1;
            return Some(source.attribute(record.map(Bytes::from), origin));
        }
    }

    fn rewind(&mut self, _: u64) {
        *self = Self::default();
    }
}

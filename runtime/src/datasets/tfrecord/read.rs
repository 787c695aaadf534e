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
    /// # Errors
    /// If there is no such file. Damage is an error in its place among the records.
    pub fn tfrecord(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_files(vec![path.as_ref().into()])
    }

    /// The records of each file in turn. Only one file is open at a time.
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
        for path in &paths {
            let metadata = std::fs::metadata(path).map_err(io_error);
            metadata.and_then(|found| require_regular(&found)).map_err(cannot("read", path))?;
        }
        Ok(Self::new(Source::of_files(paths), Records::default()))
    }

    /// Parses each record as a `tf.train.Example`.
    pub fn parse<E: Example>(self) -> Dataset<E> {
        self.map(|record| E::from_record(&record))
    }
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

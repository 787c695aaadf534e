//! Writing records to one file or to a sharded set.

use crate::datasets::Example;
use crate::datasets::example::encode;
use crate::datasets::tfrecord::{Compression, checksum, header_for};
use crate::engine::{Error, ErrorKind, Result, Site};
use crate::files::{Draft, cannot, io_error};
use flate2::write::{GzEncoder, ZlibEncoder};
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// A shard's number has five digits in its name.
const MOST_SHARDS: usize = 99_999;

/// Writes TFRecord files, which take their names only when [`finish`](Self::finish) succeeds.
///
/// Until then an older file of the same name is untouched. A writer that is dropped unfinished, as
/// by a `?`, discards its records and says so on standard error: half a set of records would pass
/// for a whole one.
///
/// ```
/// use shapewise::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("points.tfrecord");
///
/// #[derive(Example)]
/// struct Point { x: f32, y: f32 }
///
/// let mut writer = TfRecordWriter::create(&path)?;
/// writer.write(&Point { x: 1.0, y: 2.0 })?;
/// writer.finish()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing is saved until `finish` is called"]
pub struct TfRecordWriter {
    paths: Vec<PathBuf>,
    /// One for each path, until the writer is finished.
    sinks: Vec<Sink>,
    count: u64,
    /// The first failure to write. The file may then end in half a record, so it is never kept.
    failure: Option<Error>,
    scratch: Vec<u8>,
}

impl TfRecordWriter {
    /// Begins a file, compressed with GZIP if its name ends in `.gz`.
    ///
    /// # Errors
    /// If the file cannot be created.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let gzip = path.as_ref().extension().is_some_and(|suffix| suffix == "gz");
        Self::create_with(path, if gzip { Compression::Gzip } else { Compression::None })
    }

    /// Begins a file with this compression.
    ///
    /// # Errors
    /// As [`create`](Self::create).
    pub fn create_with(path: impl AsRef<Path>, compression: Compression) -> Result<Self> {
        Self::begin(vec![path.as_ref().into()], compression)
    }

    /// Begins `count` files, named as in `prefix-00000-of-00004`, which take records in turn.
    ///
    /// # Errors
    /// If a file cannot be created, or `count` is not from 1 to 99,999.
    pub fn create_sharded(
        prefix: impl AsRef<Path>,
        count: usize,
        compression: Compression,
    ) -> Result<Self> {
        if !(1..=MOST_SHARDS).contains(&count) {
            let predicate = format!("needs 1 to {MOST_SHARDS} shards, but is given {count}");
            return Err(Error::at(&Site::library("create_sharded"), ErrorKind::Value, predicate));
        }
        let path = |index| {
            let mut path = prefix.as_ref().as_os_str().to_owned();
            path.push(format!("-{index:05}-of-{count:05}"));
            path.into()
        };
        Self::begin((0..count).map(path).collect(), compression)
    }

    fn begin(paths: Vec<PathBuf>, compression: Compression) -> Result<Self> {
        let begin = |path: &PathBuf| {
            Ok(Sink::new(Draft::begin(path).map_err(cannot("write", path))?, compression))
        };
        let sinks = paths.iter().map(begin).collect::<Result<_>>()?;
        Ok(Self { paths, sinks, count: 0, failure: None, scratch: Vec::new() })
    }

    /// Adds one `tf.train.Example`.
    ///
    /// # Errors
    /// If a value does not fit the format, which leaves the writer as it was. Otherwise as
    /// [`write_record`](Self::write_record).
    pub fn write(&mut self, example: &impl Example) -> Result<()> {
        let mut record = std::mem::take(&mut self.scratch);
        record.clear();
        encode(example, &mut record).map_err(cannot("write", &self.paths[self.shard()]))?;
        let written = self.write_record(&record);
        self.scratch = record;
        written
    }

    /// Adds a record of any bytes.
    ///
    /// # Errors
    /// If writing fails, after which every call fails.
    pub fn write_record(&mut self, record: &[u8]) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let shard = self.shard();
        let sink = self.sinks[shard].writer();
        let parts = [&header_for(record.len() as u64)[..], record, &checksum(record)];
        self.count += 1;
        let written = parts.iter().try_for_each(|part| sink.write_all(part));
        let written = written.map_err(io_error).map_err(cannot("write", &self.paths[shard]));
        written.inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn shard(&self) -> usize {
        (self.count % self.paths.len() as u64) as usize
    }

    /// Flushes every file to the disk, then gives each its name. Returns those names.
    ///
    /// # Errors
    /// If this or an earlier write failed.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        let (paths, sinks) = (std::mem::take(&mut self.paths), std::mem::take(&mut self.sinks));
        self.failure.take().map_or(Ok(()), Err)?;
        let sync = |(sink, path): (Sink, &PathBuf)| {
            sink.finish().map_err(io_error).and_then(Draft::sync).map_err(cannot("write", path))
        };
        let synced: Vec<_> = sinks.into_iter().zip(&paths).map(sync).collect::<Result<_>>()?;
        for (file, path) in synced.into_iter().zip(&paths) {
            file.publish().map_err(cannot("write", path))?;
        }
        Ok(paths)
    }
}

impl Drop for TfRecordWriter {
    fn drop(&mut self) {
        if let (Some(path), None) = (self.paths.first(), &self.failure) {
            let cause = "its `TfRecordWriter` was dropped without `finish`";
            let _ = writeln!(io::stderr(), "shapewise: {path:?} was not saved: {cause}");
        }
    }
}

impl fmt::Debug for TfRecordWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TfRecordWriter").field("paths", &self.paths).finish_non_exhaustive()
    }
}

/// An encoder has a buffer before it, since each call into one is costly.
enum Sink {
    Plain(Draft),
    Gzip(BufWriter<GzEncoder<Draft>>),
    Zlib(BufWriter<ZlibEncoder<Draft>>),
}

impl Sink {
    fn new(file: Draft, compression: Compression) -> Self {
        let level = flate2::Compression::default();
        match compression {
            Compression::None => Self::Plain(file),
            Compression::Gzip => Self::Gzip(BufWriter::new(GzEncoder::new(file, level))),
            Compression::Zlib => Self::Zlib(BufWriter::new(ZlibEncoder::new(file, level))),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(file) => file,
            Self::Gzip(encoder) => encoder,
            Self::Zlib(encoder) => encoder,
        }
    }

    fn finish(self) -> io::Result<Draft> {
        match self {
            Self::Plain(file) => Ok(file),
            Self::Gzip(encoder) => encoder.into_inner()?.finish(),
            Self::Zlib(encoder) => encoder.into_inner()?.finish(),
        }
    }
}

//! What the formats share in reading: opening a file, and loading one tensor from it.

use crate::StaticShape;
use crate::engine::memory::vec_with_capacity;
use crate::engine::{Array, DType, Error, ErrorKind, Out, Result, Site};
use crate::files::convert::{Encoding, convert, swap_bytes};
use crate::files::{foreign, io_error, malformed, require_regular};
use crate::shapes::element_count;
use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// Where the bytes of a [`Source`] come from.
pub(super) trait ReadAt: Send {
    /// Whether each read must begin where the last one ended, as in compressed data.
    const IS_SEQUENTIAL: bool;

    fn read_at(&mut self, start: u64, bytes: &mut [u8]) -> Result<()>;
}

/// What can be read in any order.
pub(super) trait Seekable: Read + Seek + Send {}

impl Seekable for File {}
impl<B: AsRef<[u8]> + Send> Seekable for Cursor<B> {}

impl<R: Seekable> ReadAt for R {
    const IS_SEQUENTIAL: bool = false;

    fn read_at(&mut self, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.seek(SeekFrom::Start(start)).and_then(|_| self.read_exact(bytes)).map_err(io_error)
    }
}

/// An open file that is not empty.
pub(super) struct Source<R = File> {
    file: Mutex<R>,
    pub len: u64,
    /// The first few bytes.
    pub head: Vec<u8>,
    site: &'static Site,
}

/// A tensor in a file, as its header describes it.
pub(super) struct Stored<'a> {
    pub encoding: Encoding,
    pub shape: &'a [usize],
    pub start: u64,
    pub big_endian: bool,
}

impl Stored<'_> {
    /// The sizes of an array of this type that holds it.
    pub fn sizes_as(&self, dtype: DType) -> Vec<i64> {
        let mut sizes: Vec<_> = self.shape.iter().map(|&size| size as i64).collect();
        if let Some(last) = sizes.last_mut() {
            *last = dtype.stored_size(*last as usize) as i64;
        }
        sizes
    }

    /// Fails unless it can be loaded as a tensor of this type.
    pub fn require(&self, dtype: DType, shape: StaticShape) -> Result<()> {
        let (kind, cause) = if shape.rank() != self.shape.len() {
            (ErrorKind::Shape, "the rank differs")
        } else if !shape.admits(self.shape) {
            (ErrorKind::Shape, "the shape differs")
        } else if !self.encoding.converts(dtype) {
            (ErrorKind::Format, "the element type does not convert")
        } else if !Encoding::from(dtype).fits(self.shape) {
            (ErrorKind::Shape, "the last axis is not a multiple of 32")
        } else {
            return Ok(());
        };
        let (found, sizes) = (self.encoding.name(), self.shape);
        let (needed, axes) = (dtype.name(), shape.axes());
        let message = format!("it is {found}{sizes:?}, but {needed}[{axes}] is needed ({cause})");
        Err(Error::new(kind, message))
    }
}

/// The bytes that a file has for a tensor.
pub(super) fn data_bytes(encoding: Encoding, shape: &[usize]) -> Result<u64> {
    let count = element_count(encoding.dtype().unwrap_or(DType::U8), shape)
        .ok_or_else(|| malformed(format!("the shape {shape:?} is too large to address")))?;
    Ok(encoding.bytes(count))
}

impl Source {
    pub fn open(path: &Path, site: &'static Site) -> Result<Self> {
        // Asked before opening, since opening a pipe would wait for a writer.
        require_regular(&std::fs::metadata(path).map_err(io_error)?)?;
        let file = File::open(path).map_err(io_error)?;
        let len = file.metadata().map_err(io_error)?.len();
        Self::new(file, len, site)
    }
}

impl<R: ReadAt> Source<R> {
    pub fn new(file: R, len: u64, site: &'static Site) -> Result<Self> {
        if len == 0 {
            return Err(malformed("the file is empty"));
        }
        let mut source = Self { file: Mutex::new(file), len, head: Vec::new(), site };
        source.head = source.bytes(0, len.min(32), "its start")?;
        Ok(source)
    }

    #[cfg(feature = "npz")]
    pub fn into_inner(self) -> R {
        self.file.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// The error for a file that is not `expected`, saying what it is if that can be told.
    pub fn foreign(&self, expected: &str) -> Error {
        foreign(&self.head, expected).unwrap_or_else(|| malformed(format!("it is not {expected}")))
    }

    /// Fails unless the file has `len` bytes from `start` on, which `what` needs.
    pub fn require_bytes(&self, start: u64, len: u64, what: &str) -> Result<()> {
        let left = self.len.saturating_sub(start);
        if len <= left {
            return Ok(());
        }
        Err(malformed(format!(
            "the file is truncated: {what} needs {len} bytes, but {left} remain"
        )))
    }

    /// The bytes of `what`. Nothing is allocated unless the file holds them.
    pub fn bytes(&self, start: u64, len: u64, what: &str) -> Result<Vec<u8>> {
        self.require_bytes(start, len, what)?;
        self.copy_of(start, usize::try_from(len).unwrap_or(usize::MAX))
    }

    /// Loads a tensor that passed [`Stored::require`] straight into the memory that it will keep.
    pub fn tensor(&self, stored: &Stored<'_>, dtype: DType) -> Result<Array<'static>> {
        let Stored { encoding: from, shape, start, big_endian } = *stored;
        self.require_bytes(start, data_bytes(from, shape)?, "the data")?;
        let to_native_order = |dtype, bytes: &mut [u8]| {
            if big_endian != cfg!(target_endian = "big") {
                swap_bytes(dtype, bytes);
            }
        };
        let out = Out::result(dtype, &stored.sizes_as(dtype), self.site)?;
        out.fill_bytes(R::IS_SEQUENTIAL, &|first, target| {
            let start = start + from.bytes(first);
            if from.dtype() == Some(dtype) {
                return self.read_at(start, target).map(|()| to_native_order(dtype, target));
            }
            let count = Encoding::from(dtype).elements(target.len());
            let mut source = self.copy_of(start, from.bytes(count) as usize)?;
            if let Encoding::Plain(from) = from {
                to_native_order(from, &mut source);
            }
            convert(from, &source, dtype, target)
        })
    }

    fn copy_of(&self, start: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec_with_capacity(len, self.site)?;
        bytes.resize(len, 0);
        self.read_at(start, &mut bytes).map(|()| bytes)
    }

    fn read_at(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        // The head is read only once, so that a sequential file never has to go back.
        let known = &self.head[start.min(self.head.len() as u64) as usize..];
        let (first, rest) = bytes.split_at_mut(known.len().min(bytes.len()));
        first.copy_from_slice(&known[..first.len()]);
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.read_at(start + first.len() as u64, rest)
    }
}

//! Cutting one file into records.

use crate::datasets::tfrecord::inflate::Inflate;
use crate::datasets::tfrecord::{Compression, FOOTER, HEADER, checksum, length_in};
use crate::engine::memory::{admit, refusal};
use crate::engine::{Error, Result, Site};
use crate::files::{foreign, io_error, malformed};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

const SITE: &Site = &Site::library("tfrecord");
const BUFFER: usize = 1 << 16;
/// Enough of a file's start to tell what it is.
const HEAD: u64 = 32;

/// An open file. Its errors give only the cause.
pub(super) struct Frames {
    input: BufReader<Box<dyn Read + Send>>,
    /// The bytes not yet read, which only a plain file knows.
    left: Option<u64>,
    /// Whether it is unknown where the next record begins.
    lost: bool,
}

impl Frames {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(io_error)?;
        let len = file.metadata().map_err(io_error)?.len();
        let (mut file, mut head) = (file.take(len), Vec::new());
        file.by_ref().take(HEAD).read_to_end(&mut head).map_err(io_error)?;
        let compression = compression_of(&head)?;
        let whole = io::Cursor::new(head).chain(file);
        let (input, left): (Box<dyn Read + Send>, _) = match compression {
            Compression::None => (Box::new(whole), Some(len)),
            _ => {
                (Box::new(Inflate::new(BufReader::with_capacity(BUFFER, whole), compression)), None)
            }
        };
        Ok(Self { input: BufReader::with_capacity(BUFFER, input), left, lost: false })
    }

    /// The next record. Only after damage to a record's data does the file go on.
    pub fn next(&mut self) -> Result<Option<Vec<u8>>> {
        if std::mem::replace(&mut self.lost, true) {
            return Ok(None);
        }
        let mut header = [0; HEADER];
        match self.fill(&mut header)? {
            0 => return Ok(None),
            HEADER => {}
            found => return Err(truncated("length", HEADER as u64, found as u64)),
        }
        let len = length_in(&header).ok_or_else(|| corrupt("length"))?;
        let data = self.data(len)?;
        let mut footer = [0; FOOTER];
        match self.fill(&mut footer)? {
            FOOTER => self.lost = false,
            found => return Err(truncated("checksum", FOOTER as u64, found as u64)),
        }
        if footer == checksum(&data) { Ok(Some(data)) } else { Err(corrupt("data")) }
    }

    /// Allocates only for bytes that are known to be there, whatever `claimed` says.
    fn data(&mut self, claimed: u64) -> Result<Vec<u8>> {
        if let Some(left) = self.left.filter(|&left| left < claimed) {
            return Err(truncated("data", claimed, left));
        }
        let len = usize::try_from(claimed).unwrap_or(usize::MAX);
        admit(len, SITE)?;
        if let Some(whole) = self.input.buffer().get(..len) {
            let data = whole.to_vec();
            self.consume(len);
            return Ok(data);
        }
        let mut data = Vec::new();
        while data.len() < len {
            let (piece, missing) = (self.input.fill_buf().map_err(read_error)?, len - data.len());
            let count = piece.len().min(missing);
            if count == 0 {
                return Err(truncated("data", claimed, data.len() as u64));
            }
            if data.capacity() - data.len() < count {
                let room = if self.left.is_some() { missing } else { count.max(data.len()) };
                data.try_reserve_exact(room.min(missing)).map_err(|_| refusal(len, SITE))?;
            }
            data.extend_from_slice(&piece[..count]);
            self.consume(count);
        }
        Ok(data)
    }

    /// Fills as much of `bytes` as the file allows, and says how much that is.
    #[inline]
    fn fill<const N: usize>(&mut self, bytes: &mut [u8; N]) -> Result<usize> {
        if let Some(whole) = self.input.buffer().first_chunk() {
            *bytes = *whole;
            self.consume(N);
            return Ok(N);
        }
        for (count, byte) in bytes.iter_mut().enumerate() {
            let Some(&next) = self.input.fill_buf().map_err(read_error)?.first() else {
                return Ok(count);
            };
            *byte = next;
            self.consume(1);
        }
        Ok(N)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.input.consume(count);
        self.left = self.left.map(|left| left - count as u64);
    }
}

/// A plain file can begin as GZIP or ZLIB do, so the first length's checksum decides.
fn compression_of(head: &[u8]) -> Result<Compression> {
    if head.is_empty() || length_in(head).is_some() {
        return Ok(Compression::None);
    }
    match *head {
        [0x1f, 0x8b, 8, ..] => Ok(Compression::Gzip),
        // A short length with a wrong checksum: damage is the likeliest cause.
        [_, _, _, _, 0, 0, 0, 0, next, ..] if next != b'{' => Ok(Compression::None),
        [method, flags, ..] if is_zlib(u16::from_be_bytes([method, flags])) => {
            Ok(Compression::Zlib)
        }
        _ if head.len() < HEADER => Ok(Compression::None),
        _ => Err(foreign(head, "a TFRecord file").unwrap_or_else(|| {
            malformed("the checksum of the length is wrong: the file is corrupt, or is no TFRecord")
        })),
    }
}

/// Whether a header names DEFLATE with no dictionary, and passes its own check.
fn is_zlib(header: u16) -> bool {
    header & 0x8f20 == 0x0800 && header.is_multiple_of(31)
}

fn read_error(cause: io::Error) -> Error {
    if cause.kind() == io::ErrorKind::InvalidData { malformed(cause) } else { io_error(cause) }
}

#[cold]
fn truncated(part: &str, needed: u64, left: u64) -> Error {
    malformed(format!("the file is truncated: the {part} needs {needed} bytes, but {left} remain"))
}

#[cold]
fn corrupt(part: &str) -> Error {
    malformed(format!("the checksum of the {part} is wrong: the file is corrupt"))
}

//! TFRecord files.
//!
//! A record is its length as a `u64`, a checksum of that, its data, and a checksum of those, all
//! little-endian. A compressed file is the whole of such a file in one or more streams.

mod frames;
mod inflate;
mod read;
mod write;

pub use write::TfRecordWriter;

const HEADER: usize = 12;
const FOOTER: usize = 4;

/// How a [`TfRecordWriter`] compresses its files. Reading needs no telling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Plain records.
    #[default]
    None,
    /// TensorFlow's `compression_type="GZIP"`.
    Gzip,
    /// TensorFlow's `compression_type="ZLIB"`.
    Zlib,
}

/// The format's masked CRC-32C.
fn checksum(bytes: &[u8]) -> [u8; FOOTER] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn header_for(len: u64) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(&len.to_le_bytes());
    header[8..].copy_from_slice(&checksum(&len.to_le_bytes()));
    header
}

/// The length in the header that `bytes` begin with, if that is whole and sound.
fn length_in(bytes: &[u8]) -> Option<u64> {
    let (len, rest) = bytes.split_first_chunk()?;
    (*rest.first_chunk()? == checksum(len)).then_some(u64::from_le_bytes(*len))
}

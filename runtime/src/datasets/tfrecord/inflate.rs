//! Decompressing a file.
//!
//! flate2's own readers drop what they decoded in the call that meets damage, which would lose
//! sound records and blame the wrong one.

use crate::datasets::tfrecord::Compression;
use flate2::{Decompress, FlushDecompress, Status};
use std::io::{self, BufRead, ErrorKind, Read};

/// The streams in `input`, one after another, as `cat` joins them.
pub(super) struct Inflate<R> {
    input: R,
    compression: Compression,
    /// `None` between streams.
    stream: Option<Decompress>,
    /// Waits until the bytes before it have been read.
    damage: Option<io::Error>,
}

impl<R: BufRead> Inflate<R> {
    pub fn new(input: R, compression: Compression) -> Self {
        Self { input, compression, stream: None, damage: None }
    }
}

impl<R: BufRead> Read for Inflate<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let gzip = self.compression == Compression::Gzip;
        let format = if gzip { "GZIP" } else { "ZLIB" };
        loop {
            self.damage.take().map_or(Ok(()), Err)?;
            let input = self.input.fill_buf()?;
            let exhausted = input.is_empty();
            if exhausted && self.stream.is_none() || output.is_empty() {
                return Ok(0);
            }
            let fresh = || if gzip { Decompress::new_gzip(15) } else { Decompress::new(true) };
            let stream = self.stream.get_or_insert_with(fresh);
            let (read_before, made_before) = (stream.total_in(), stream.total_out());
            let status = stream.decompress(input, output, FlushDecompress::None);
            let made = (stream.total_out() - made_before) as usize;
            self.input.consume((stream.total_in() - read_before) as usize);
            match status {
                Ok(Status::StreamEnd) => self.stream = None,
                Ok(_) if exhausted && made == 0 => {
                    let cause = format!("the file is truncated: its {format} data ends early");
                    return Err(io::Error::new(ErrorKind::InvalidData, cause));
                }
                Ok(_) => {}
                Err(error) => {
                    let detail = error.message().unwrap_or("cannot be decoded");
                    let cause = format!("the {format} data is corrupt: {detail}");
                    self.damage = Some(io::Error::new(ErrorKind::InvalidData, cause));
                }
            }
            if made > 0 {
                return Ok(made);
            }
        }
    }
}

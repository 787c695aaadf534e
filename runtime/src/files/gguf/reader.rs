//! Reading a header from front to back. No count is believed before the file shows room for it.

use crate::engine::Result;
use crate::engine::memory::vec_with_capacity;
use crate::files::checkpoint::LONGEST_HEADER;
use crate::files::gguf::{GGUF, GgufValue};
use crate::files::malformed;
use crate::files::read::Source;

/// The format's limit on a key, in bytes. It also serves for a tensor's name.
const LONGEST_KEY: u64 = 65_535;
/// How many arrays may be inside each other.
const DEEPEST: usize = 8;
/// How many elements of arrays may be kept. A vocabulary of 250,000 words has about a million.
const MOST_ELEMENTS: u64 = 1 << 22;
/// The bytes of one read from the file.
const WINDOW: u64 = 1 << 14;

const STRING: u32 = 8;
const ARRAY: u32 = 9;

pub(super) struct Reader<'a> {
    source: &'a Source,
    pub position: u64,
    /// The bytes of the file from `window_start` on.
    window: Vec<u8>,
    window_start: u64,
    /// If not, strings and arrays in values are checked, but come back empty.
    keeps_values: bool,
    elements_kept: u64,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, keeps_values: bool) -> Self {
        Self {
            source,
            position: 0,
            window: Vec::new(),
            window_start: 0,
            keeps_values,
            elements_kept: 0,
        }
    }

    /// Fails unless the header can have `len` more bytes, which `what` needs.
    pub fn require(&self, len: u64, what: &str) -> Result<()> {
        self.source.require_bytes(self.position, len, what)?;
        if self.position + len > LONGEST_HEADER {
            return Err(malformed(format!("the header is longer than {LONGEST_HEADER} bytes")));
        }
        Ok(())
    }

    fn skip(&mut self, len: u64, what: &str) -> Result<()> {
        self.require(len, what).map(|()| self.position += len)
    }

    fn take(&mut self, len: u64, what: &str) -> Result<&[u8]> {
        let start = self.position;
        self.skip(len, what)?;
        if self.position > self.window_start + self.window.len() as u64 {
            self.window =
                self.source.bytes(start, len.max(WINDOW).min(self.source.len - start), what)?;
            self.window_start = start;
        }
        Ok(&self.window[(start - self.window_start) as usize..][..len as usize])
    }

    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(*self.take(N as u64, "the header")?.first_chunk().expect("so many were taken"))
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub fn key(&mut self) -> Result<String> {
        match self.u64()? {
            len @ ..=LONGEST_KEY => self.text(len),
            len => Err(malformed(format!("the header is damaged: a key has {len} bytes"))),
        }
    }

    fn text(&mut self, len: u64) -> Result<String> {
        Ok(String::from_utf8_lossy(self.take(len, "a string")?).into())
    }

    /// A value of the type that has the number `kind`, inside `depth` arrays.
    pub fn value(&mut self, kind: u32, depth: usize) -> Result<GgufValue> {
        use GgufValue::{Array, Bool, Float, Integer};
        Ok(match kind {
            0 => Integer(u8::from_le_bytes(self.bytes()?).into()),
            1 => Integer(i8::from_le_bytes(self.bytes()?).into()),
            2 => Integer(u16::from_le_bytes(self.bytes()?).into()),
            3 => Integer(i16::from_le_bytes(self.bytes()?).into()),
            4 => Integer(self.u32()?.into()),
            5 => Integer(i32::from_le_bytes(self.bytes()?).into()),
            6 => Float(f32::from_le_bytes(self.bytes()?).into()),
            7 => Bool(self.bytes()? != [0]),
            STRING => GgufValue::Text(match self.u64()? {
                len if self.keeps_values => self.text(len)?,
                len => self.skip(len, "a string").map(|()| String::new())?,
            }),
            ARRAY => Array(self.array(depth + 1)?),
            10 => Integer(self.u64()?.into()),
            11 => Integer(i64::from_le_bytes(self.bytes()?).into()),
            12 => Float(f64::from_le_bytes(self.bytes()?)),
            _ => return Err(unknown_type(kind)),
        })
    }

    fn array(&mut self, depth: usize) -> Result<Vec<GgufValue>> {
        // The fewest bytes of a value, by the number of its type.
        const WIDTHS: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8];
        if depth > DEEPEST {
            return Err(malformed(format!("its arrays are nested more than {DEEPEST} deep")));
        }
        let (kind, count) = (self.u32()?, self.u64()?);
        let width = WIDTHS.get(kind as usize).ok_or_else(|| unknown_type(kind))?;
        self.require(count.saturating_mul(*width), "an array")?;
        if !self.keeps_values {
            match kind {
                STRING | ARRAY => (0..count).try_for_each(|_| self.value(kind, depth).map(drop))?,
                _ => self.position += count * width,
            }
            return Ok(Vec::new());
        }
        self.elements_kept += count;
        if self.elements_kept > MOST_ELEMENTS {
            return Err(malformed(format!("the arrays have more than {MOST_ELEMENTS} elements")));
        }
        let mut values = vec_with_capacity(count as usize, GGUF.site)?;
        for _ in 0..count {
            values.push(self.value(kind, depth)?);
        }
        Ok(values)
    }
}

fn unknown_type(kind: u32) -> crate::Error {
    malformed(format!("the header is damaged: no type of value has the number {kind}"))
}

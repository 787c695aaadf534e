//! NumPy's `.npy` files.

use crate::engine::threads::without_starting;
use crate::engine::{Array, Axis, DType, Result, Site, tensor};
use crate::files::convert::convert;
use crate::files::foreign::NPY_MAGIC;
use crate::files::read::{ReadAt, Source, Stored};
use crate::files::write::{replace, write_elements};
use crate::files::{cannot, io_error, malformed};
use crate::{Element, Shape, StaticShape, Tensor};
use std::io::Write;
use std::path::Path;

const READ: &Site = &Site::library("read_npy");

/// NumPy refuses longer headers too.
const LONGEST_HEADER: u64 = 10_000;
/// NumPy pads a header so that the data starts at a multiple of this.
const ALIGNMENT: usize = 64;

/// The Python dictionary at the start of a file. `ndarray-npy` reads it with a general parser,
/// whose build needs a C compiler, and these three entries need none.
pub(super) struct Header {
    /// The element type's name, or `None` for a list of fields.
    pub descr: Option<String>,
    fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes).replace('"', "'");
        let entries = text.trim().strip_prefix('{')?.strip_suffix('}')?;
        let value = |key: &str| {
            let mut mentions = entries.match_indices(key).map(|(at, _)| &entries[at + key.len()..]);
            mentions.find_map(|rest| rest.trim_start().strip_prefix(':')).map(str::trim_start)
        };
        // Python 2 wrote a `u` before a Unicode string.
        let descr = value("'descr'")?.trim_start_matches('u').strip_prefix('\'');
        let descr = descr.and_then(|rest| rest.split_once('\''));
        let order = value("'fortran_order'")?.split(',').next()?.trim_end();
        let (sizes, _) = value("'shape'")?.strip_prefix('(')?.split_once(')')?;
        // Python 2 wrote its integers with an `L`.
        let shape = sizes
            .trim()
            .split_terminator(',')
            .map(|size| size.trim().trim_end_matches('L').parse().ok());
        Some(Self {
            descr: descr.map(|(name, _)| name.into()),
            fortran_order: ["False", "True"].iter().position(|&word| word == order)? == 1,
            shape: shape.collect::<Option<_>>()?,
        })
    }
}

/// The start of a file of version 1.0.
fn header_bytes(code: &str, width: usize, shape: &[usize]) -> Vec<u8> {
    // A single byte has no order, and some readers refuse a file that gives it one.
    let order = if width == 1 { '|' } else { '<' };
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let prefix = NPY_MAGIC.len() + 4;
    let len = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    let padded = format!("{text:<width$}\n", width = len - 1);
    [NPY_MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
}

/// NumPy's names for each element type that it has, after the mark of byte order. It writes the
/// first, and reads them all.
const CODES: [(&[&str], DType); 12] = [
    (&["f2", "e", "float16", "half"], DType::F16),
    (&["f4", "f", "float32", "single"], DType::F32),
    (&["f8", "d", "float64", "double", "float"], DType::F64),
    (&["i1", "b", "int8", "byte"], DType::I8),
    (&["i2", "h", "int16", "short"], DType::I16),
    (&["i4", "i", "int32", "intc"], DType::I32),
    (&["i8", "q", "int64", "longlong"], DType::I64),
    (&["u1", "B", "uint8", "ubyte"], DType::U8),
    (&["u2", "H", "uint16", "ushort"], DType::U16),
    (&["u4", "I", "uint32", "uintc"], DType::U32),
    (&["u8", "Q", "uint64", "ulonglong"], DType::U64),
    (&["b1", "?", "bool", "bool_"], DType::Bool),
];

/// NumPy's names for integers that have 4 bytes on some machines, and 8 on others.
const MACHINE_INTEGERS: [&str; 13] =
    ["l", "L", "p", "P", "n", "N", "int", "int_", "uint", "long", "ulong", "intp", "uintp"];

impl<T: Element, S: Shape> Tensor<T, S> {
    /// Reads a `.npy` file of any version, memory order and byte order.
    ///
    /// A float converts to any float type in whose range it is, and an integer to any number type
    /// that holds it exactly.
    ///
    /// # Errors
    /// If the file is unreadable or damaged, or its contents do not fit `T` and `S`.
    pub fn read_npy(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        without_starting(|| tensor(read(path, T::DTYPE, S::STATIC)?, READ))
            .map_err(cannot("read", path))
    }

    /// Writes a `.npy` file. NumPy has no `bf16`, so that is written as `f32`, which is exact.
    ///
    /// # Errors
    /// If the file cannot be written. Whatever was at `path` is then unchanged.
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), &|writer| write(writer, &self.borrowed()))
            .map_err(cannot("write", path.as_ref()))
    }
}

fn read(path: &Path, dtype: DType, shape: StaticShape) -> Result<Array<'static>> {
    load(&Source::open(path, READ)?, dtype, &|stored| stored.require(dtype, shape))
}

/// The array in an `.npy` file, if what its header says passes `check`.
pub(super) fn load(
    source: &Source<impl ReadAt>,
    dtype: DType,
    check: &dyn Fn(&Stored<'_>) -> Result<()>,
) -> Result<Array<'static>> {
    let (header, start) = read_header(source)?;
    let (from, big_endian) = element_type(&header)?;
    let stored = Stored { encoding: from.into(), shape: &header.shape, start, big_endian };
    check(&stored)?;
    if !header.fortran_order {
        return source.tensor(&stored, dtype);
    }
    // Fortran order is the transpose in row-major order.
    let reversed: Vec<_> = header.shape.iter().rev().copied().collect();
    let axes: Vec<_> = (0..reversed.len()).rev().map(Axis::Whole).collect();
    Ok(source.tensor(&Stored { shape: &reversed, ..stored }, dtype)?.view(&[], &axes))
}

/// The header, and where the data starts.
pub(super) fn read_header(source: &Source<impl ReadAt>) -> Result<(Header, u64)> {
    if !source.head.iter().zip(NPY_MAGIC).all(|(a, b)| a == b) {
        return Err(source.foreign("an .npy file"));
    }
    let (prefix, len) = match *source.head.get(NPY_MAGIC.len()..).unwrap_or_default() {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]).into()),
        [version @ (0 | 4..), ..] => {
            return Err(malformed(format!(
                "version {version} of the .npy format is not supported"
            )));
        }
        _ => return Err(malformed("the file is truncated before its header")),
    };
    source.require_bytes(prefix, len, "the header")?;
    if len > LONGEST_HEADER {
        return Err(malformed(format!("a header of {len} bytes is too long for a plain array")));
    }
    let header = Header::parse(&source.bytes(prefix, len, "the header")?).ok_or_else(|| {
        malformed("the header is damaged: it gives no valid type, order and shape")
    })?;
    Ok((header, prefix + len))
}

const STRUCTURED: &str = "it holds a structured array; save each field by itself";
const UNTYPED: &str =
    "it holds untyped pairs of bytes, as NumPy saves bfloat16; save it as float32";

/// The element type, and whether it is big-endian.
pub(super) fn element_type(header: &Header) -> Result<(DType, bool)> {
    let name = header.descr.as_ref().ok_or_else(|| malformed(STRUCTURED))?;
    let code = name.trim_start_matches(['<', '>', '|', '=']);
    let big_endian = name.starts_with('>') || cfg!(target_endian = "big") && !name.starts_with('<');
    if let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| known.contains(&code)) {
        return Ok((dtype, big_endian));
    }
    if MACHINE_INTEGERS.contains(&code) {
        return Err(malformed(format!(
            "its element type is `{name}`, whose width depends on the machine that wrote it; \
             save it as int32 or int64"
        )));
    }
    if code == "V2" {
        return Err(malformed(UNTYPED));
    }
    let what = match code.chars().next() {
        Some('O') => "pickled Python objects",
        Some('U' | 'S') => "strings",
        Some('c') => "complex numbers",
        Some('M' | 'm') => "dates or durations",
        _ => "elements",
    };
    Err(malformed(format!("it holds {what} of type `{name}`, which a tensor cannot hold")))
}

/// Writes a row-major array that is not quantised.
pub(super) fn write(writer: &mut dyn Write, array: &Array<'_>) -> Result<()> {
    let from = array.dtype();
    let known = CODES.iter().copied().find(|&(_, dtype)| dtype == from);
    let (code, to) = known.map_or(("f4", DType::F32), |(names, dtype)| (names[0], dtype));
    writer.write_all(&header_bytes(code, to.width(), array.shape())).map_err(io_error)?;
    if from == to {
        return write_elements(writer, to, array.as_bytes());
    }
    array.as_bytes().chunks(1 << 16).try_for_each(|piece| {
        let mut wide = vec![0; piece.len() / from.width() * to.width()];
        convert(from.into(), piece, to, &mut wide)?;
        write_elements(writer, to, &wide)
    })
}

//! Converting a file's elements to the type that was asked for.

use crate::element::with_type;
use crate::engine::{DType, Result, quantise_finite};
use crate::files::blocks::{Blocks, Q4_0, Q8_0};
use crate::files::{malformed, out_of_range};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// Elements go through a common type in runs of this many, so that no pair of types needs a loop
/// of its own. It is whole blocks of every encoding.
const RUN: usize = 512;

/// How a file stores the elements of a tensor.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Plain(DType),
    Blocks(&'static Blocks),
}

impl From<DType> for Encoding {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::Q8 => Self::Blocks(&Q8_0),
            DType::Q4 => Self::Blocks(&Q4_0),
            _ => Self::Plain(dtype),
        }
    }
}

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain(dtype) => dtype.name(),
            Self::Blocks(blocks) => blocks.name,
        }
    }

    /// The type of tensor that has the same bytes.
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Plain(dtype) => Some(dtype),
            Self::Blocks(blocks) => blocks.dtype,
        }
    }

    /// The elements and the bytes of the least part that stands alone.
    pub fn unit(self) -> (usize, usize) {
        match self {
            Self::Plain(dtype) => (1, dtype.width()),
            Self::Blocks(blocks) => (blocks.elements, blocks.bytes),
        }
    }

    /// The bytes of so many elements, which must be whole blocks.
    pub fn bytes(self, elements: usize) -> u64 {
        let (unit_elements, unit_bytes) = self.unit();
        ((elements / unit_elements) as u64).saturating_mul(unit_bytes as u64)
    }

    /// The inverse of [`bytes`](Self::bytes).
    pub fn elements(self, bytes: usize) -> usize {
        let (unit_elements, unit_bytes) = self.unit();
        bytes / unit_bytes * unit_elements
    }

    /// Whether its elements are floats, which quantised ones stand for.
    pub fn is_float(self) -> bool {
        self.dtype().is_none_or(is_float)
    }

    /// Whether the last axis of `shape` is whole blocks.
    pub fn fits(self, shape: &[usize]) -> bool {
        shape.last().unwrap_or(&1).is_multiple_of(self.unit().0)
    }

    /// A float converts to any float or quantised type, and an integer to any number type.
    pub fn converts(self, to: DType) -> bool {
        match self {
            _ if self.is_float() => is_float(to),
            Self::Plain(DType::Bool) => to == DType::Bool,
            _ => to != DType::Bool && !to.is_quantised(),
        }
    }
}

fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::F16 | DType::BF16) || dtype.is_quantised()
}

/// Converts between two different types for which [`Encoding::converts`] holds. Plain elements are
/// in the machine's byte order, and the blocks of `source` are little-endian.
///
/// Fails on an integer that `to` does not hold exactly, and on a finite float that would become
/// infinite.
pub(super) fn convert(from: Encoding, source: &[u8], to: DType, target: &mut [u8]) -> Result<()> {
    let targets = target.chunks_mut(Encoding::from(to).bytes(RUN) as usize);
    let mut runs = source.chunks(from.bytes(RUN) as usize).zip(targets);
    let is_always_exact = |from: DType| from.width() <= 2 && matches!(to, DType::F32 | DType::F64);
    if let Some(from) = from.dtype().filter(|&from| !is_float(from) && !is_always_exact(from)) {
        let mut integers = [0; RUN];
        return runs.try_for_each(|(source, target)| {
            let integers = &mut integers[..source.len() / from.width()];
            with_type!(from, integer T => decode(source, integers, |bytes| T::from_ne_bytes(bytes).into()));
            from_integers(integers, to, target).map_err(|value| {
                malformed(format!("it holds {value}, which {} cannot hold exactly", to.name()))
            })
        });
    }
    // Of two different float types one is no wider than `f32`, so nothing is lost on the way.
    let mut floats = [0.0; RUN];
    runs.try_for_each(|(source, target)| {
        let floats = &mut floats[..from.elements(source.len())];
        match from {
            Encoding::Plain(from) => to_f32(from, source, floats),
            Encoding::Blocks(&Blocks { elements, bytes, expand, .. }) => {
                let blocks = source.chunks_exact(bytes).zip(floats.chunks_exact_mut(elements));
                blocks.for_each(|(block, floats)| expand(block, floats));
            }
        }
        require_in_range(from.dtype().unwrap_or(DType::F32), source, floats, to)?;
        if to.is_quantised() {
            return quantise_finite(to, floats, target).map_err(|value| {
                malformed(format!("it holds {value:?}, which {} cannot hold", to.name()))
            });
        }
        from_f32(floats, to, target);
        Ok(())
    })
}

/// Fails if a finite element of `source`, which `floats` holds as `f32`, is infinite as a `to`.
fn require_in_range(from: DType, source: &[u8], floats: &[f32], to: DType) -> Result<()> {
    // The least magnitude that rounds to infinity is half a unit past the greatest finite one.
    let limit = match (from, to) {
        (_, DType::F16) => 65520.0,
        (_, DType::BF16) => f32::from_bits(0x7f7f_8000),
        (DType::F64, _) => f32::INFINITY,
        _ => return Ok(()),
    };
    // With no early exit, this loop runs in vectors.
    if !floats.iter().fold(false, |any, x| any | (x.abs() >= limit)) {
        return Ok(());
    }
    let mut beyond = floats.iter().enumerate().filter(|(_, x)| x.abs() >= limit);
    let finite = beyond.find_map(|(at, x)| match from {
        DType::F64 => {
            let x = f64::from_ne_bytes(source.as_chunks().0[at]);
            x.is_finite().then(|| format!("{x:?}"))
        }
        _ => x.is_finite().then(|| format!("{x:?}")),
    });
    finite.map_or(Ok(()), |value| Err(out_of_range(value, to.name())))
}

/// Reverses the bytes of each element, or of the scale of each block.
pub(super) fn swap_bytes(dtype: DType, elements: &mut [u8]) {
    fn swap<const WIDTH: usize>(elements: &mut [u8]) {
        elements.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|element| element.reverse());
    }
    match dtype.width() {
        _ if dtype.is_quantised() => {
            elements.chunks_exact_mut(dtype.block_bytes()).for_each(|block| block.swap(0, 1));
        }
        2 => swap::<2>(elements),
        4 => swap::<4>(elements),
        8 => swap::<8>(elements),
        _ => {}
    }
}

fn to_f32(from: DType, source: &[u8], floats: &mut [f32]) {
    match from {
        DType::F16 => {
            let halves = &mut [f16::ZERO; RUN][..floats.len()];
            decode(source, halves, f16::from_ne_bytes);
            halves.convert_to_f32_slice(floats);
        }
        DType::BF16 => decode(source, floats, |bytes| bf16::from_ne_bytes(bytes).to_f32()),
        DType::F64 => decode(source, floats, |bytes| f64::from_ne_bytes(bytes) as f32),
        DType::F32 => decode(source, floats, f32::from_ne_bytes),
        _ => with_type!(from, [I8 i8, I16 i16, U8 u8, U16 u16] T => {
            decode(source, floats, |bytes| <f32 as From<T>>::from(T::from_ne_bytes(bytes)))
        }),
    }
}

fn from_f32(floats: &[f32], to: DType, target: &mut [u8]) {
    match to {
        DType::F16 => {
            let halves = &mut [f16::ZERO; RUN][..floats.len()];
            halves.convert_from_f32_slice(floats);
            encode(halves, target, f16::to_ne_bytes);
        }
        DType::BF16 => encode(floats, target, |x| bf16::from_f32(x).to_ne_bytes()),
        DType::F32 => encode(floats, target, f32::to_ne_bytes),
        _ => with_type!(to, [F64 f64] T => encode(floats, target, |x| T::from(x).to_ne_bytes())),
    }
}

/// Fails with the first integer that `to` does not hold.
fn from_integers(integers: &[i128], to: DType, target: &mut [u8]) -> std::result::Result<(), i128> {
    if !is_float(to) {
        return with_type!(to, integer T => {
            require(integers, |n| T::try_from(n).is_ok())?;
            encode(integers, target, |n| (n as T).to_ne_bytes());
            Ok(())
        });
    }
    let (digits, largest) = match to {
        DType::F16 => (f16::MANTISSA_DIGITS, f16::MAX.to_f32() as u64),
        DType::BF16 => (bf16::MANTISSA_DIGITS, u64::MAX),
        DType::F32 => (f32::MANTISSA_DIGITS, u64::MAX),
        _ => (f64::MANTISSA_DIGITS, u64::MAX),
    };
    let magnitude = |n: i128| n.unsigned_abs() as u64;
    require(integers, |n| {
        let significand = magnitude(n).unbounded_shr(n.trailing_zeros());
        significand >> digits == 0 && magnitude(n) <= largest
    })?;
    let float = |n: i128| if n < 0 { -(magnitude(n) as f64) } else { magnitude(n) as f64 };
    if to == DType::F64 {
        encode(integers, target, |n| float(n).to_ne_bytes());
    } else {
        let floats = &mut [0.0; RUN][..integers.len()];
        floats.iter_mut().zip(integers).for_each(|(x, &n)| *x = float(n) as f32);
        from_f32(floats, to, target);
    }
    Ok(())
}

fn require(integers: &[i128], holds: impl Fn(i128) -> bool) -> std::result::Result<(), i128> {
    integers.iter().copied().find(|&n| !holds(n)).map_or(Ok(()), Err)
}

fn decode<T, const WIDTH: usize>(bytes: &[u8], values: &mut [T], read: impl Fn([u8; WIDTH]) -> T) {
    values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &bytes)| *value = read(bytes));
}

fn encode<T: Copy, const WIDTH: usize>(
    values: &[T],
    bytes: &mut [u8],
    write: impl Fn(T) -> [u8; WIDTH],
) {
    bytes
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(values)
        .for_each(|(bytes, &value)| *bytes = write(value));
}

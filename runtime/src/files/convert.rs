//! Converting a file's elements to the type that was asked for.

use crate::element::with_type;
use crate::engine::{DType, Result};
use crate::files::{malformed, out_of_range};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// Elements go through a common type in blocks of this many, so that no pair of types needs a loop
/// of its own.
const BLOCK: usize = 512;

fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::F16 | DType::BF16)
}

/// A float converts to any float type, and an integer to any number type.
pub(super) fn converts(from: DType, to: DType) -> bool {
    let numbers = from != DType::Bool && to != DType::Bool;
    from == to || numbers && (is_float(to) || !is_float(from))
}

/// Converts between two different types for which [`converts`] holds, in the machine's byte order.
/// Fails on an integer that `to` does not hold exactly, and on a finite float that would become
/// infinite.
pub(super) fn convert(from: DType, source: &[u8], to: DType, target: &mut [u8]) -> Result<()> {
    let always_exact = from.width() <= 2 && matches!(to, DType::F32 | DType::F64);
    let targets = target.chunks_mut(BLOCK * to.width());
    let mut blocks = source.chunks(BLOCK * from.width()).zip(targets);
    if is_float(from) || always_exact {
        // Of two different float types one is no wider than `f32`, so nothing is lost on the way.
        let mut floats = [0.0; BLOCK];
        for (source, target) in blocks {
            let floats = &mut floats[..source.len() / from.width()];
            to_f32(from, source, floats);
            require_in_range(from, source, floats, to)?;
            from_f32(floats, to, target);
        }
        return Ok(());
    }
    let mut integers = [0; BLOCK];
    blocks.try_for_each(|(source, target)| {
        let integers = &mut integers[..source.len() / from.width()];
        with_type!(from, integer T => decode(source, integers, |bytes| T::from_ne_bytes(bytes).into()));
        from_integers(integers, to, target).map_err(|value| {
            malformed(format!("it holds {value}, which {} cannot hold exactly", to.name()))
        })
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

/// Reverses the bytes of each element.
pub(super) fn swap_bytes(dtype: DType, elements: &mut [u8]) {
    fn swap<const WIDTH: usize>(elements: &mut [u8]) {
        elements.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|element| element.reverse());
    }
    match dtype.width() {
        2 => swap::<2>(elements),
        4 => swap::<4>(elements),
        8 => swap::<8>(elements),
        _ => {}
    }
}

fn to_f32(from: DType, source: &[u8], floats: &mut [f32]) {
    match from {
        DType::F16 => {
            let halves = &mut [f16::ZERO; BLOCK][..floats.len()];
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
            let halves = &mut [f16::ZERO; BLOCK][..floats.len()];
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
        let floats = &mut [0.0; BLOCK][..integers.len()];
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

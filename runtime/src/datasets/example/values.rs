//! The three kinds of list in a feature, and the Rust types that their values can be.

use crate::StaticShape;
use crate::datasets::example::wire::{
    Payload, fields, invalid, listed_varint, put_bytes, put_nested, put_varint,
};
use crate::datasets::{Bytes, Shaped};
use crate::engine::{Error, ErrorKind, Result};
use crate::files::{malformed, out_of_range};
use half::{bf16, f16};

/// The fields of `tf.train.Feature`.
const BYTES: u64 = 1;
const FLOATS: u64 = 2;
const INTEGERS: u64 = 3;
/// The one field of each kind of list.
const VALUE: u64 = 1;

/// One value of a feature's list.
pub trait Value: Default + Shaped<Shapes = StaticShape> {
    /// Adds the values in an encoded `tf.train.Feature` to `values`.
    fn read_all(feature: &[u8], values: &mut impl Extend<Self>) -> Result<()>;

    /// Appends the fields of a `tf.train.Feature`.
    fn write_all(values: &[Self], out: &mut Vec<u8>) -> Result<()>;
}

/// A value whose `Vec` is a list. That is any but `u8`, since a `Vec<u8>` is one string of bytes.
pub trait Listed: Value {}

/// Calls `visit` with each value, or packed run of values, in a feature that must be of `kind`.
#[inline]
fn runs<'a>(
    feature: &'a [u8],
    kind: u64,
    mut visit: impl FnMut(Payload<'a>) -> Result<()>,
) -> Result<()> {
    fields(feature, |found, list| match found {
        _ if found == kind => {
            fields(
                list.delimited()?,
                |number, run| if number == VALUE { visit(run) } else { Ok(()) },
            )
        }
        BYTES | FLOATS | INTEGERS => Err(wrong_kind(found, kind)),
        _ => Ok(()),
    })
}

#[cold]
fn wrong_kind(found: u64, needed: u64) -> Error {
    let names = |kind| match kind {
        BYTES => ("a bytes_list", "`Bytes` or `String`"),
        FLOATS => ("a float_list", "`f32`"),
        _ => ("an int64_list", "`i64`"),
    };
    let ((found, hint), (needed, _)) = (names(found), names(needed));
    malformed(format!("it is {found}, but the field's type needs {needed}; read it as {hint}"))
}

#[inline]
fn read_integers<T: Default>(
    feature: &[u8],
    values: &mut impl Extend<T>,
    name: &str,
    convert: impl Fn(i64) -> Option<T>,
) -> Result<()> {
    runs(feature, INTEGERS, |run| {
        let (Payload::Delimited(mut run) | Payload::Varint(mut run)) = run else {
            return Err(invalid());
        };
        // Counting first lets the list be allocated once and filled without checks.
        let count = run.iter().filter(|&&byte| byte < 0x80).count();
        let (mut sound, mut misfit) = (true, None);
        let mut fit = |n: i64| {
            convert(n).unwrap_or_else(|| {
                misfit.get_or_insert(n);
                T::default()
            })
        };
        if count == run.len() {
            values.extend(run.iter().map(|&byte| fit(byte.into())));
        } else {
            values.extend((0..count).map(|_| {
                let n = listed_varint(&mut run);
                sound &= n.is_some();
                fit(n.unwrap_or(0) as i64)
            }));
            sound &= run.is_empty();
        }
        match misfit {
            _ if !sound => Err(invalid()),
            Some(n) => Err(malformed(format!("it holds {n}, which {name} cannot hold"))),
            None => Ok(()),
        }
    })
}

/// Appends a list of numbers. An empty one has no field at all, as protobuf writes it.
#[inline]
fn write_packed(
    out: &mut Vec<u8>,
    kind: u64,
    is_empty: bool,
    numbers: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    put_nested(out, kind, |out| if is_empty { Ok(()) } else { put_nested(out, VALUE, numbers) })
}

#[cold]
fn past_int64(value: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Value, format!("it holds {value}, which an int64_list cannot hold"))
}

#[cold]
fn past_float32(value: impl std::fmt::Debug) -> Error {
    let cause = format!("it holds {value:?}, which is too large for the f32 of a float_list");
    Error::new(ErrorKind::Value, cause)
}

fn fitted<T: TryFrom<i64>>(n: i64) -> Option<T> {
    T::try_from(n).ok()
}

macro_rules! integers {
    ($($ty:ty)* => $convert:expr) => {$(
        impl Value for $ty {
            #[inline]
            fn read_all(feature: &[u8], values: &mut impl Extend<Self>) -> Result<()> {
                read_integers(feature, values, stringify!($ty), $convert)
            }

            #[inline]
            fn write_all(values: &[Self], out: &mut Vec<u8>) -> Result<()> {
                write_packed(out, INTEGERS, values.is_empty(), |out| {
                    values.iter().try_for_each(|&n| {
                        put_varint(out, i64::try_from(n).map_err(|_| past_int64(n))? as u64);
                        Ok(())
                    })
                })
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 u8 u16 u32 u64 usize => fitted);
integers!(bool => |n| matches!(n, 0 | 1).then_some(n == 1));

fn to_f32(x: f64) -> f32 {
    x as f32
}

macro_rules! floats {
    ($($ty:ty: $from_f32:expr, $to_f32:expr;)*) => {$(
        impl Value for $ty {
            #[inline]
            fn read_all(feature: &[u8], values: &mut impl Extend<Self>) -> Result<()> {
                runs(feature, FLOATS, |run| {
                    let (Payload::Delimited(run) | Payload::Fixed32(run)) = run else {
                        return Err(invalid());
                    };
                    let (floats, []) = run.as_chunks() else { return Err(invalid()) };
                    let floats = floats.iter().copied().map(f32::from_le_bytes);
                    if size_of::<Self>() < size_of::<f32>() {
                        let overflows = |&x: &f32| x.is_finite() & $from_f32(x).is_infinite();
                        if let Some(x) = floats.clone().find(overflows) {
                            return Err(out_of_range(format_args!("{x:?}"), stringify!($ty)));
                        }
                    }
                    values.extend(floats.map($from_f32));
                    Ok(())
                })
            }

            #[inline]
            fn write_all(values: &[Self], out: &mut Vec<u8>) -> Result<()> {
                if size_of::<Self>() > size_of::<f32>() {
                    let overflows = |x: &&Self| x.is_finite() & $to_f32(**x).is_infinite();
                    if let Some(x) = values.iter().find(overflows) {
                        return Err(past_float32(x));
                    }
                }
                write_packed(out, FLOATS, values.is_empty(), |out| {
                    out.extend(values.iter().copied().map($to_f32).flat_map(f32::to_le_bytes));
                    Ok(())
                })
            }
        }
    )*};
}

floats! {
    f32: f32::from, f32::from;
    f64: f64::from, to_f32;
    f16: f16::from_f32, f16::to_f32;
    bf16: bf16::from_f32, bf16::to_f32;
}

macro_rules! strings {
    ($($ty:ty: $convert:expr;)*) => {$(
        impl Value for $ty {
            #[inline]
            fn read_all(feature: &[u8], values: &mut impl Extend<Self>) -> Result<()> {
                runs(feature, BYTES, |value| {
                    value.delimited().and_then($convert).map(|value| values.extend([value]))
                })
            }

            #[inline]
            fn write_all(values: &[Self], out: &mut Vec<u8>) -> Result<()> {
                put_nested(out, BYTES, |out| {
                    values.iter().for_each(|value| put_bytes(out, VALUE, value.as_ref()));
                    Ok(())
                })
            }
        }
    )*};
}

strings! {
    Bytes: |bytes| Ok(Bytes::from(bytes));
    Vec<u8>: |bytes| Ok(bytes.to_vec());
    String: |bytes| match str::from_utf8(bytes) {
        Ok(text) => Ok(text.to_owned()),
        Err(_) => Err(malformed("it is not UTF-8 text; read it as `Bytes`")),
    };
}

macro_rules! listed {
    ($($ty:ty)*) => { $(impl Listed for $ty {})* };
}

listed!(i8 i16 i32 i64 u16 u32 u64 usize bool f32 f64 f16 bf16 Bytes Vec<u8> String);

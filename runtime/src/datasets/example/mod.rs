//! `tf.train.Example`: the trait, and what its derive calls.

mod feature;
mod values;
mod wire;

pub use crate::StaticShape;
pub use crate::engine::Result;
pub use feature::{Feature, fits_a_list};

use crate::engine::Error;
use crate::files::malformed;
use wire::{fields, invalid, put_bytes, put_nested};

/// The field of `Example` that holds the `Features`, and the field of that which holds an entry.
const INNER: u64 = 1;
/// The fields of an entry.
const KEY: u64 = 1;
const VALUE: u64 = 2;
/// An error for a missing feature shows this many of the record's keys, and this much of each.
const KEYS_SHOWN: usize = 20;
const KEY_BYTES_SHOWN: usize = 80;

/// A struct that is read and written as a `tf.train.Example`. Derive it.
///
/// ```
/// use shapewise::prelude::*;
///
/// #[derive(Example, Debug, PartialEq)]
/// struct Sample {
///     image: Bytes,
///     #[example(key = "image/class/label", default)]
///     label: Tensor<i64, shape![?]>,
/// }
///
/// let sample = Sample { image: b"raw".into(), label: vec![3, 7].into() };
/// assert_eq!(Sample::from_record(&sample.to_record()?)?, sample);
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// | A field's type | Its feature |
/// |---|---|
/// | an integer, `bool` | an `int64_list` of one value, which must fit |
/// | a float | a `float_list` of one value, which is stored as `f32` |
/// | [`Bytes`](super::Bytes), `Vec<u8>`, `String` | a `bytes_list` of one value |
/// | `Vec<T>`, `[T; N]` | a list of any length, or of `N` |
/// | `Tensor<T, S>` | a flat list, whose length settles at most one `?` of `S` |
/// | `Option` of any of these | one that may be missing |
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[example(key = "image/height")]` | the feature's key, if it is not the field's name |
/// | `#[example(default)]` | a missing feature is 0 or empty |
/// | `#[example(default = -1)]` | a missing feature is this value |
/// | `#[example(crate = sw)]`, on the struct | the path of this crate, if it is renamed |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Example`",
    note = "add `#[derive(Example)]` to a struct with a field for each feature"
)]
pub trait Example: Sized {
    #[doc(hidden)]
    const FIELDS: &'static [(&'static str, StaticShape)];

    /// Parses a serialised `tf.train.Example`. Features without a field are ignored.
    ///
    /// # Errors
    /// If it is not one, or a feature is missing or does not fit its field.
    fn from_record(record: &[u8]) -> Result<Self>;

    /// Serialises it as a `tf.train.Example`.
    ///
    /// # Errors
    /// If an integer is past `i64::MAX`.
    fn to_record(&self) -> Result<Vec<u8>> {
        let mut record = Vec::new();
        encode(self, &mut record).map(|()| record)
    }

    #[doc(hidden)]
    fn write_entries(example: &Self, out: &mut Vec<u8>) -> Result<()>;
}

/// Appends a whole `tf.train.Example`.
pub(super) fn encode<E: Example>(example: &E, out: &mut Vec<u8>) -> Result<()> {
    put_nested(out, INNER, |out| E::write_entries(example, out))
}

/// Appends one feature under its key, unless `write` appends nothing.
#[inline]
pub fn write_entry(
    out: &mut Vec<u8>,
    key: &str,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let (start, mut left_out) = (out.len(), false);
    put_nested(out, INNER, |out| {
        put_bytes(out, KEY, key.as_bytes());
        put_nested(out, VALUE, |out| {
            let before = out.len();
            write(out).map(|()| left_out = out.len() == before)
        })
    })
    .map_err(|cause| in_feature(cause, key))?;
    if left_out {
        out.truncate(start);
    }
    Ok(())
}

/// Where in a record the features of a struct's `N` fields are.
pub struct Found<'a, const N: usize> {
    record: &'a [u8],
    keys: &'static [&'static str; N],
    features: [Option<&'a [u8]>; N],
}

impl<'a, const N: usize> Found<'a, N> {
    /// Of two features with one key the later counts, as in any protobuf map.
    #[inline]
    pub fn search(record: &'a [u8], keys: &'static [&'static str; N]) -> Result<Self> {
        let mut features = [None; N];
        entries(record, |key, feature| {
            if let Some(index) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                features[index] = Some(feature);
            }
        })?;
        Ok(Self { record, keys, features })
    }

    /// Reads one field. `default` gives its value if it may be missing.
    #[inline]
    pub fn field<F>(
        &self,
        index: usize,
        read: impl FnOnce(&[u8]) -> Result<F>,
        default: impl FnOnce() -> Option<Result<F>>,
    ) -> Result<F> {
        let key = self.keys[index];
        let value = match self.features[index] {
            None => default().ok_or_else(|| missing(self.record, key))?,
            // A feature of no kind at all is as good as missing, or else as an empty list.
            Some([]) => default().unwrap_or_else(|| read(&[])),
            Some(feature) => read(feature),
        };
        value.map_err(|cause| in_feature(cause, key))
    }
}

/// Calls `visit` with the key and the encoded `tf.train.Feature` of each entry in a record.
#[inline]
fn entries<'a>(record: &'a [u8], mut visit: impl FnMut(&'a [u8], &'a [u8])) -> Result<()> {
    inner(record, |features| {
        inner(features, |entry| {
            let (mut key, mut feature) = (&[][..], None);
            fields(entry, |number, payload| {
                match number {
                    KEY => key = payload.delimited()?,
                    VALUE if feature.is_some() => return Err(invalid()),
                    VALUE => feature = Some(payload.delimited()?),
                    _ => {}
                }
                Ok(())
            })?;
            visit(key, feature.unwrap_or_default());
            Ok(())
        })
    })
}

#[inline]
fn inner<'a>(message: &'a [u8], mut visit: impl FnMut(&'a [u8]) -> Result<()>) -> Result<()> {
    fields(message, |number, payload| match number {
        INNER => visit(payload.delimited()?),
        _ => Ok(()),
    })
}

#[cold]
fn in_feature(cause: Error, key: &str) -> Error {
    cause.within(format_args!("feature `{key}`"))
}

#[cold]
fn missing(record: &[u8], key: &str) -> Error {
    let (mut keys, mut count) = (Vec::new(), 0);
    // The search has been through this record, so it is sound.
    let _ = entries(record, |key, _| {
        count += 1;
        if count <= KEYS_SHOWN {
            let key = String::from_utf8_lossy(&key[..key.len().min(KEY_BYTES_SHOWN)]);
            keys.push(format!("`{}`", key.escape_debug()));
        }
    });
    keys.sort_unstable();
    let present = match count {
        0 => "no features".into(),
        1..=KEYS_SHOWN => keys.join(", "),
        _ => format!("{} and {} more", keys.join(", "), count - KEYS_SHOWN),
    };
    malformed(format!(
        "feature `{key}` is missing; the record has {present}; `#[example(default)]` lets a \
         feature be missing"
    ))
}

//! The types that a field of an `Example` can have.

use crate::datasets::Shaped;
use crate::datasets::example::values::{Listed, Value};
use crate::engine::{Error, ErrorKind, Result, Site};
use crate::{Element, Shape, StaticShape, Tensor};
use std::fmt::Display;

const SITE: &Site = &Site::library("parse");

/// A type that a field of an [`Example`](super::Example) can have. That trait lists them.
#[diagnostic::on_unimplemented(
    message = "a `tf.train.Example` cannot hold `{Self}`",
    label = "no feature has this type",
    note = "a field is a number, `bool`, `Bytes` or `String`; a `Vec`, array or `Tensor` of those; \
            or an `Option` of any of these"
)]
pub trait Feature: Sized {
    #[doc(hidden)]
    const SHAPE: StaticShape;

    /// Reads an encoded `tf.train.Feature`.
    #[doc(hidden)]
    fn read(feature: &[u8]) -> Result<Self>;

    /// Appends the fields of a `tf.train.Feature`, or nothing if the feature is to be left out.
    #[doc(hidden)]
    fn write(field: &Self, out: &mut Vec<u8>) -> Result<()>;

    /// What `default` gives.
    #[doc(hidden)]
    fn zero() -> Result<Self>;

    /// What a missing feature gives without `default`.
    #[doc(hidden)]
    fn missing() -> Option<Result<Self>> {
        None
    }
}

/// Keeps the last value and counts them all, so that a scalar allocates no list.
#[derive(Default)]
struct Counted<V>(V, usize);

impl<V> Extend<V> for Counted<V> {
    #[inline]
    fn extend<I: IntoIterator<Item = V>>(&mut self, values: I) {
        values.into_iter().for_each(|value| *self = Self(value, self.1 + 1));
    }
}

#[cold]
fn wrong_length(found: usize, needed: impl Display) -> Error {
    let plural = if found == 1 { "" } else { "s" };
    let cause = format!("it has {found} value{plural}, but the field's shape needs {needed}");
    Error::new(ErrorKind::Shape, cause)
}

fn list<V: Value>(feature: &[u8]) -> Result<Vec<V>> {
    let mut values = Vec::new();
    V::read_all(feature, &mut values).map(|()| values)
}

#[diagnostic::do_not_recommend]
impl<V: Value> Feature for V {
    const SHAPE: StaticShape = Self::SHAPES;

    #[inline]
    fn read(feature: &[u8]) -> Result<V> {
        let mut values = Counted::default();
        V::read_all(feature, &mut values)?;
        if values.1 == 1 { Ok(values.0) } else { Err(wrong_length(values.1, 1)) }
    }

    fn write(field: &V, out: &mut Vec<u8>) -> Result<()> {
        V::write_all(std::slice::from_ref(field), out)
    }

    fn zero() -> Result<V> {
        Ok(V::default())
    }
}

#[diagnostic::do_not_recommend]
impl<V: Listed> Feature for Vec<V> {
    const SHAPE: StaticShape = Self::SHAPES;

    fn read(feature: &[u8]) -> Result<Self> {
        list(feature)
    }

    fn write(field: &Self, out: &mut Vec<u8>) -> Result<()> {
        V::write_all(field, out)
    }

    fn zero() -> Result<Self> {
        Ok(Vec::new())
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value, const N: usize> Feature for [V; N] {
    const SHAPE: StaticShape = Self::SHAPES;

    fn read(feature: &[u8]) -> Result<Self> {
        Self::try_from(list(feature)?).map_err(|values| wrong_length(values.len(), N))
    }

    fn write(field: &Self, out: &mut Vec<u8>) -> Result<()> {
        V::write_all(field, out)
    }

    fn zero() -> Result<Self> {
        Ok(std::array::from_fn(|_| V::default()))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Value + Element, S: Shape> Feature for Tensor<T, S> {
    const SHAPE: StaticShape = Self::SHAPES;

    fn read(feature: &[u8]) -> Result<Self> {
        let values = list(feature)?;
        Self::checked(sizes_for::<S>(values.len())?.as_ref(), values, SITE)
    }

    fn write(field: &Self, out: &mut Vec<u8>) -> Result<()> {
        if sizes_for::<S>(field.len())? != field.shape() {
            let cause = format!("an empty list cannot keep the shape {:?}", field.shape());
            return Err(Error::new(ErrorKind::Shape, cause));
        }
        T::write_all(field.as_slice(), out)
    }

    fn zero() -> Result<Self> {
        Self::zeros(sizes_with::<S>(0))
    }
}

#[diagnostic::do_not_recommend]
impl<F: Feature> Feature for Option<F> {
    const SHAPE: StaticShape = F::SHAPE;

    fn read(feature: &[u8]) -> Result<Self> {
        F::read(feature).map(Some)
    }

    fn write(field: &Self, out: &mut Vec<u8>) -> Result<()> {
        field.as_ref().map_or(Ok(()), |field| F::write(field, out))
    }

    fn zero() -> Result<Self> {
        Ok(None)
    }

    fn missing() -> Option<Result<Self>> {
        Some(Ok(None))
    }
}

/// Whether the length of a flat list settles every axis of `shape`.
pub const fn fits_a_list(shape: StaticShape) -> bool {
    let (mut axes, mut unknown) = (shape.0, 0);
    while let [axis, rest @ ..] = axes {
        (axes, unknown) = (rest, unknown + axis.is_none() as usize);
    }
    unknown <= 1
}

/// The sizes of an `S` that holds `len` values.
#[inline]
fn sizes_for<S: Shape>(len: usize) -> Result<S::Index> {
    if !fits_a_list(S::STATIC) {
        let cause = format!("a flat list cannot give more than one `?` in {}", S::STATIC);
        return Err(Error::new(ErrorKind::Shape, cause));
    }
    let known = S::STATIC.0.iter().flatten().fold(1usize, |all, &size| all.saturating_mul(size));
    let open = S::STATIC.0.contains(&None);
    let unknown = if open { len.checked_div(known).unwrap_or(0) } else { 1 };
    match unknown * known == len {
        true => Ok(sizes_with::<S>(unknown)),
        false if open => Err(wrong_length(len, format_args!("a multiple of {known}"))),
        false => Err(wrong_length(len, known)),
    }
}

#[inline]
fn sizes_with<S: Shape>(unknown: usize) -> S::Index {
    let mut sizes = S::Index::default();
    let axes = sizes.as_mut().iter_mut().zip(S::STATIC.0);
    axes.for_each(|(size, axis)| *size = axis.unwrap_or(unknown));
    sizes
}

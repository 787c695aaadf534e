//! The checks on arguments whose sizes the signature fixes.

use super::{Input, InputMut};
use crate::Storage;
use crate::engine::{Array, Destination, Error, ErrorKind, Out, Result, Site, array};

/// The bound on a parameter that is a function. No type meets it.
#[diagnostic::on_unimplemented(
    message = "Rust cannot pass a function to a graph function",
    label = "only a graph can give this argument",
    note = "make this call from a graph function, with the closure inside it, and call that from Rust"
)]
pub trait GraphFunction {}

/// The bound on a parameter of a function whose `..S` Rust cannot follow. No type meets it.
#[diagnostic::on_unimplemented(
    message = "Rust cannot call this graph function for any number of axes",
    label = "only a graph can give this argument",
    note = "call it from a graph function whose tensors have no `..`, and call that from Rust",
    note = "Rust needs each `..` in a parameter, and at most one in a tensor; unless the function \
            treats those axes as a batch, it needs only one `..`, and a written result type"
)]
pub trait AnyRank {}

/// A parameter of a graph function, for error messages.
#[derive(Debug)]
pub struct Argument {
    /// The parameter's name.
    pub name: &'static str,
    /// The function.
    pub site: Site,
}

/// The elements of an argument of static shape. `spare` holds a copy if they are not row-major.
#[inline]
pub fn fixed_input<'a, T: Storage, S, const N: usize>(
    x: impl Input<T, S> + 'a,
    shape: &[usize],
    spare: &'a mut Option<[T; N]>,
    argument: &Argument,
) -> Result<&'a [T; N]> {
    match Input::elements(x, shape) {
        Ok(elements) => Ok(elements.try_into().expect("`N` is the number of elements")),
        Err(x) => fixed_copy(&Input::array(x), shape, spare, argument),
    }
}

/// Likewise, the elements that a `&mut` argument has on entry.
#[inline]
pub fn fixed_input_mut<'a, T: Storage, S, const N: usize>(
    x: &'a mut (impl InputMut<T, S> + ?Sized),
    shape: &[usize],
    spare: &'a mut Option<[T; N]>,
    argument: &Argument,
) -> Result<&'a [T; N]> {
    if InputMut::elements(x, shape).is_none() {
        return fixed_copy(&InputMut::lend(x), shape, spare, argument);
    }
    let elements = &*InputMut::elements(x, shape).expect("just seen");
    Ok(elements.try_into().expect("`N` is the number of elements"))
}

/// Overwrites an argument that has passed [`fixed_input_mut`].
#[inline]
pub fn store_fixed<T: Storage, S, const N: usize>(
    x: &mut (impl InputMut<T, S> + ?Sized),
    shape: &[usize],
    new: &[T; N],
    site: &Site,
) -> Result<()> {
    match InputMut::elements(x, shape) {
        Some(elements) => elements.copy_from_slice(new),
        None => InputMut::store(x, Array::from_slice(new, shape), site)?,
    }
    Ok(())
}

#[inline]
fn fixed_copy<'a, T: Storage, const N: usize>(
    array: &Array<'_>,
    shape: &[usize],
    spare: &'a mut Option<[T; N]>,
    argument: &Argument,
) -> Result<&'a [T; N]> {
    // nalgebra's matrices and ndarray's transposes. For constant sizes this is a few shuffles.
    if let &[rows, cols] = shape
        && let Some(columns) = array.as_column_major::<T>([rows, cols])
    {
        return Ok(spare.insert(std::array::from_fn(|at| columns[at % cols * rows + at / cols])));
    }
    let spare = spare.insert([T::default(); N]);
    copy_strided(array, shape, spare, argument)?;
    Ok(spare)
}

#[cold]
fn copy_strided<T: Storage>(
    array: &Array<'_>,
    shape: &[usize],
    elements: &mut [T],
    argument: &Argument,
) -> Result<()> {
    require_sizes(array.shape(), shape, argument)?;
    copy_to_slice(array, elements, &argument.site)
}

/// Overwrites `elements` with those of `array`, in row-major order.
pub(super) fn copy_to_slice<T: Storage>(
    array: &Array<'_>,
    elements: &mut [T],
    site: &Site,
) -> Result<()> {
    array::copy(
        array,
        Out::over(Array::lend(elements, array.shape()), Destination::Argument, site)?,
    );
    Ok(())
}

/// An argument of static shape, with whatever strides it has.
#[inline]
pub fn static_input<'a, T: Storage, S>(
    x: impl Input<T, S> + 'a,
    shape: &[usize],
    argument: &Argument,
) -> Result<Array<'a>> {
    with_sizes::<T>(Input::array(x), shape, argument)
}

/// Likewise a `&mut` argument, whose memory is lent.
#[inline]
pub fn static_input_mut<'a, T: Storage, S>(
    x: &'a mut (impl InputMut<T, S> + ?Sized),
    shape: &[usize],
    argument: &Argument,
) -> Result<Array<'a>> {
    with_sizes::<T>(InputMut::lend(x), shape, argument)
}

#[inline]
fn with_sizes<'a, T: Storage>(
    array: Array<'a>,
    shape: &[usize],
    argument: &Argument,
) -> Result<Array<'a>> {
    match T::DTYPE.is_quantised() {
        true => require_sizes(&array.logical_shape(), shape, argument)?,
        false => require_sizes(array.shape(), shape, argument)?,
    }
    Ok(array)
}

/// Fails unless an argument has the sizes that it needs. It must have their number.
#[inline]
pub fn require_sizes(given: &[usize], needed: &[usize], argument: &Argument) -> Result<()> {
    assert_eq!(given.len(), needed.len());
    match given.iter().zip(needed).position(|(given, needed)| given != needed) {
        None => Ok(()),
        Some(axis) => Err(wrong_size(axis, given[axis], needed[axis], argument)),
    }
}

#[cold]
fn wrong_size(axis: usize, given: usize, needed: usize, argument: &Argument) -> Error {
    let Argument { name, site } = argument;
    let predicate = format!("needs axis {axis} of `{name}` to be {needed}, but it is {given}");
    Error::at(site, ErrorKind::Shape, predicate)
}

/// A `usize` argument as the `i64` that it is inside a graph.
#[inline]
pub fn size_input(n: usize, argument: &Argument) -> Result<i64> {
    i64::try_from(n).map_err(|_| {
        let predicate = format!("needs `{}` to fit an i64, but it is {n}", argument.name);
        Error::at(&argument.site, ErrorKind::Value, predicate)
    })
}

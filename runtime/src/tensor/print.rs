//! Printing a tensor. ndarray lays out the rows.

use crate::{Element, Shape, Storage, Tensor};
use ndarray::{ArrayView, Dimension};
use std::fmt::{self, Debug, Display, Formatter, LowerExp};

/// An element that prints with an exponent if it is very small or very large, as `1e-30`.
#[repr(transparent)]
struct Readable<T>(T);

impl<T: Element> Display for Readable<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // A float's `Debug` takes an exponent below 1e-4 and from 1e16 on, but it prints 1 as `1.0`.
        match f.precision().is_none() && format!("{:?}", self.0).contains('e') {
            true => Debug::fmt(&self.0, f),
            false => Display::fmt(&self.0, f),
        }
    }
}

/// `Display` for a tensor of these elements.
pub(crate) fn display_elements<T: Element, D: Dimension>(
    elements: ArrayView<'_, T, D>,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    // SAFETY: `Readable<T>` has the layout of `T`, and the new view ends before `elements` does.
    Display::fmt(&unsafe { elements.raw_view().cast::<Readable<T>>().deref_into_view() }, f)
}

/// `Debug` for a tensor of these elements.
pub(crate) fn debug_elements<T: Storage, D: Dimension>(
    elements: ArrayView<'_, T, D>,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let mut sizes = elements.shape().to_vec();
    sizes.last_mut().into_iter().for_each(|last| *last = T::DTYPE.logical_size(*last));
    let gap = if sizes.len() > 1 && !T::DTYPE.is_quantised() { '\n' } else { ' ' };
    write!(f, "{}{sizes:?}{gap}", T::DTYPE.name())?;
    let rows = Rows(elements);
    // `dbg!` asks for `{:#?}`, which to ndarray means every element of a model.
    match f.precision() {
        Some(digits) => write!(f, "{rows:.digits$}"),
        None => write!(f, "{rows}"),
    }
}

struct Rows<'a, T, D>(ArrayView<'a, T, D>);

impl<T: Storage, D: Dimension> Display for Rows<'_, T, D> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        T::show(self.0.view(), f)
    }
}

/// Prints nested rows as ndarray does: a large tensor is abridged, unless the format is `{:#}`.
impl<T: Element, S: Shape> Display for Tensor<T, S> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        display_elements(self.view(), f)
    }
}

impl<T: Element + LowerExp, S: Shape> LowerExp for Tensor<T, S> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        LowerExp::fmt(&self.view(), f)
    }
}

/// Prints the type with its run-time sizes, then the rows, always abridged if they are many.
impl<T: Storage, S: Shape> Debug for Tensor<T, S> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        debug_elements(self.array.view(), f)
    }
}

//! Conversions between tensors, scalars, `Vec`s and ndarray's arrays.

use crate::engine::{Array, Error, Result, Site, tensor};
use crate::{Dyn, Element, Shape, Tensor};
use ndarray::{ArrayBase, ArrayView, Data, Dimension};

const TRY_FROM: &Site = &Site::library("try_from");

impl<T: Element> Tensor<T, ()> {
    /// A tensor of rank 0.
    pub fn scalar(value: T) -> Self {
        Self::from_vec([], vec![value]).expect("rank 0 has one element")
    }
}

impl<T: Element> From<T> for Tensor<T, ()> {
    fn from(value: T) -> Self {
        Self::scalar(value)
    }
}

impl<T: Element> From<Vec<T>> for Tensor<T, (Dyn,)> {
    fn from(elements: Vec<T>) -> Self {
        Self::from_vec([elements.len()], elements).expect("any length fits a `Dyn` axis")
    }
}

impl<T: Element> FromIterator<T> for Tensor<T, (Dyn,)> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<T: Element, S: Shape> From<Tensor<T, S>> for Vec<T> {
    fn from(tensor: Tensor<T, S>) -> Self {
        tensor.into_vec()
    }
}

impl<T: Element, S: Shape> From<Tensor<T, S>> for ndarray::Array<T, S::Ix> {
    fn from(tensor: Tensor<T, S>) -> Self {
        tensor.into_array()
    }
}

/// Takes over the memory of a row-major array, and copies any other. Fails if the array's rank or
/// sizes contradict `S`.
impl<T: Element, S: Shape, D: Dimension> TryFrom<ndarray::Array<T, D>> for Tensor<T, S> {
    type Error = Error;

    fn try_from(array: ndarray::Array<T, D>) -> Result<Self> {
        if !array.is_standard_layout() {
            return Self::try_from(array.view());
        }
        let (sizes, len) = (array.shape().to_vec(), array.len());
        // An array that was sliced in place still owns the elements around it.
        let (mut elements, start) = array.into_raw_vec_and_offset();
        elements.drain(..start.unwrap_or(0));
        elements.truncate(len);
        Self::checked(&sizes, elements, TRY_FROM)
    }
}

/// Copies a view. Fails if its rank or sizes contradict `S`.
impl<T: Element, S: Shape, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor<T, S> {
    type Error = Error;

    fn try_from(view: ArrayView<'_, T, D>) -> Result<Self> {
        S::STATIC.require(view.shape(), TRY_FROM)?;
        tensor(Array::from_view(view), TRY_FROM)
    }
}

/// Copies an array. Fails if its rank or sizes contradict `S`.
impl<T: Element, S: Shape, A: Data<Elem = T>, D: Dimension> TryFrom<&ArrayBase<A, D>>
    for Tensor<T, S>
{
    type Error = Error;

    fn try_from(array: &ArrayBase<A, D>) -> Result<Self> {
        Self::try_from(array.view())
    }
}

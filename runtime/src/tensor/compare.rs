//! Comparing tensors, exactly and within a tolerance.

use super::Nested;
use crate::engine::Borrowed;
use crate::{Float, Shape, Storage, Tensor};

/// Tensors of one rank are equal if their sizes and elements are, whatever their static shapes.
impl<T: Storage, S: Shape, R: Shape<Index = S::Index>> PartialEq<Tensor<T, R>> for Tensor<T, S> {
    fn eq(&self, other: &Tensor<T, R>) -> bool {
        self.shape() == other.shape() && self.stored() == other.stored()
    }
}

/// A tensor equals the nested rows that have its sizes and elements.
impl<T: Storage, S: Shape, Row, const N: usize> PartialEq<[Row; N]> for Tensor<T, S>
where
    [Row; N]: Nested<Element = T, Shape: Shape<Index = S::Index>>,
{
    fn eq(&self, rows: &[Row; N]) -> bool {
        self.shape().as_ref() == <[Row; N]>::SIZES && self.stored() == rows.elements()
    }
}

impl<T: Float, S: Shape> Tensor<T, S> {
    /// [`allclose_with`](Self::allclose_with) NumPy's and PyTorch's tolerances: `rtol` is 1e-5, and
    /// `atol` is 1e-8.
    pub fn allclose(&self, expected: impl Borrowed<Element = T>) -> bool {
        self.allclose_with(expected, 1e-5, 1e-8)
    }

    /// Whether the shapes are equal, and each element is within `atol + rtol * abs(e)` of its
    /// element `e` in `expected`. That is anything that a graph function takes for a tensor.
    ///
    /// An infinity is close only to itself, and a NaN to nothing.
    pub fn allclose_with(
        &self,
        expected: impl Borrowed<Element = T>,
        rtol: f64,
        atol: f64,
    ) -> bool {
        let expected = expected.into_array();
        let is_close = |(&found, &expected): (&T, &T)| {
            let (found, expected): (f64, f64) = (found.into(), expected.into());
            found == expected
                || expected.is_finite() && (found - expected).abs() <= atol + rtol * expected.abs()
        };
        let copy = expected.row_major(&crate::engine::Site::library("allclose"));
        let copy = copy.unwrap_or_else(|error| panic!("{error}"));
        copy.shape() == self.shape().as_ref()
            && self.as_slice().iter().zip(copy.as_slice().expect("row-major")).all(is_close)
    }
}

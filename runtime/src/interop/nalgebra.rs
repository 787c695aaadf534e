//! nalgebra's matrices and vectors. They are column-major, so a matrix crosses as a strided view.

use crate::engine::{Array, borrowed, viewed};
use crate::tensor::Length;
use crate::{Dim, Dyn, Element, Shape, Tensor};
use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Matrix, OMatrix, Storage, StorageMut};
use ndarray::{ArrayView, ArrayViewMut, Dimension, ShapeBuilder, StrideShape};
use typenum::{B1, UInt, UTerm};

/// One of nalgebra's sizes.
pub trait Size: nalgebra::Dim {
    type Dim: Dim;
}

impl Size for nalgebra::Dyn {
    type Dim = Dyn;
}

impl<const N: usize> Size for nalgebra::Const<N>
where
    typenum::Const<N>: Length,
{
    type Dim = <typenum::Const<N> as Length>::Dim;
}

/// A number of columns. A matrix whose type says that it has one is a vector, of rank 1.
pub trait Columns {
    type Shape<Rows: Dim>: Shape;
}

impl Columns for Dyn {
    type Shape<Rows: Dim> = (Rows, Self);
}

impl Columns for UTerm {
    type Shape<Rows: Dim> = (Rows, Self);
}

impl Columns for UInt<UTerm, B1> {
    type Shape<Rows: Dim> = (Rows,);
}

impl<High, Middle, Low> Columns for UInt<UInt<High, Middle>, Low>
where
    Self: Dim,
{
    type Shape<Rows: Dim> = (Rows, Self);
}

type ShapeOf<R, C> = <<C as Size>::Dim as Columns>::Shape<<R as Size>::Dim>;
type IxOf<R, C> = <ShapeOf<R, C> as Shape>::Ix;

#[inline]
fn layout<T: Element, R: Size, C: Size<Dim: Columns>, S: Storage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
) -> StrideShape<IxOf<R, C>> {
    let leading = |(first, second)| {
        let mut axes = IxOf::<R, C>::zeros(ShapeOf::<R, C>::STATIC.rank());
        (0..axes.ndim()).for_each(|axis| axes[axis] = [first, second][axis]);
        axes
    };
    // Along an axis of an empty matrix, a stride would lead out of its memory.
    let strides = if matrix.is_empty() { (0, 0) } else { matrix.strides() };
    leading(matrix.shape()).strides(leading(strides))
}

#[inline]
fn view<T: Element, R: Size, C: Size<Dim: Columns>, S: Storage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
) -> ArrayView<'_, T, IxOf<R, C>> {
    // SAFETY: `Storage` promises an initialised element at each index, by these strides.
    unsafe { ArrayView::from_shape_ptr(layout(matrix), matrix.as_ptr()) }
}

#[inline]
fn view_mut<T: Element, R: Size, C: Size<Dim: Columns>, S: StorageMut<T, R, C>>(
    matrix: &mut Matrix<T, R, C, S>,
) -> ArrayViewMut<'_, T, IxOf<R, C>> {
    if matrix.is_empty() {
        return ArrayViewMut::from_shape(view(matrix).raw_dim(), &mut []).expect("it is empty");
    }
    // SAFETY: as in `view`, and `StorageMut` promises that no two indices share an element.
    unsafe { ArrayViewMut::from_shape_ptr(layout(matrix), matrix.as_mut_ptr()) }
}

borrowed! {
    [T: Element, R: Size, C: Size<Dim: Columns>, S: Storage<T, R, C>] &Matrix<T, R, C, S>
        => T, ShapeOf<R, C>, |x, shape| {
        array: Array::from_view(view(x)),
        row_major: view(x).shape() == shape && view(x).is_standard_layout(),
        slice: view(x).to_slice().expect("row-major"),
    }
}

viewed! {
    [T: Element, R: Size, C: Size<Dim: Columns>, S: StorageMut<T, R, C>] Matrix<T, R, C, S>
        => T, ShapeOf<R, C>, |x| view_mut(x);
}

/// Copies a matrix, so that `t[[i, j]]` is its `m[(i, j)]`.
impl<T: Element, R: Size, C: Size<Dim: Columns>, S: Storage<T, R, C>> From<&Matrix<T, R, C, S>>
    for Tensor<T, ShapeOf<R, C>>
{
    fn from(matrix: &Matrix<T, R, C, S>) -> Self {
        let rows = view(matrix).as_standard_layout().into_owned();
        Self::try_from(rows).expect("the matrix's own shape")
    }
}

/// Copies a tensor, so that `m[(i, j)]` is its `t[[i, j]]`.
impl<T: Element, R: Size, C: Size<Dim: Columns>> From<&Tensor<T, ShapeOf<R, C>>>
    for OMatrix<T, R, C>
where
    DefaultAllocator: Allocator<R, C>,
{
    fn from(tensor: &Tensor<T, ShapeOf<R, C>>) -> Self {
        let shape = tensor.shape();
        let (rows, cols) = (shape.as_ref()[0], shape.as_ref().get(1).copied().unwrap_or(1));
        Self::from_row_slice_generic(R::from_usize(rows), C::from_usize(cols), tensor.as_slice())
    }
}

impl<T: Element, R: Size, C: Size<Dim: Columns>> From<Tensor<T, ShapeOf<R, C>>> for OMatrix<T, R, C>
where
    DefaultAllocator: Allocator<R, C>,
{
    fn from(tensor: Tensor<T, ShapeOf<R, C>>) -> Self {
        Self::from(&tensor)
    }
}

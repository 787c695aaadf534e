//! The Rust values that can be passed for a `&mut` tensor.

use super::arguments::copy_to_slice;
use super::input::{Ranked, SameElement, SameRank};
use super::results::tensor;
use crate::engine::{Array, Result, Site};
use crate::tensor::Nested;
use crate::{Dyn, Element, Shape, Storage, Tensor};
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, DataMut, Dimension};
use std::cell::RefMut;
use std::slice::from_mut;
use std::sync::{MutexGuard, RwLockWriteGuard};

/// What a graph function takes a `&mut` to, for a `&mut` tensor of `T`s with the static shape `S`.
///
/// | Argument | Its axes |
/// |---|---|
/// | `&mut Tensor` | as its type says |
/// | `&mut [T; 6]`, `&mut [[T; 3]; 2]` and so on | static |
/// | `&mut [T]`, `&mut Vec<T>` | [`Dyn`] |
/// | `&mut [[T; 3]]`, `&mut Vec<[T; 3]>` and so on | [`Dyn`], then static |
/// | `&mut` an ndarray array or mutable view, with any strides | [`Dyn`] |
/// | `&mut` a `Box`, a `RefMut` or a lock's guard | those of what it holds |
#[diagnostic::on_unimplemented(
    message = "a graph function cannot write to this argument",
    label = "expected a `&mut` to a tensor",
    note = "pass a `&mut` to a `Tensor`, an array, a slice, a `Vec`, or an ndarray array or mutable view"
)]
pub trait InputMut<T, S> {
    // These take no `self`, so that they never show up as methods of the user's values.

    /// The elements, which kernels may overwrite if they are row-major.
    #[doc(hidden)]
    fn lend(input: &mut Self) -> Array<'_>;

    /// The elements, if they are row-major and have this shape.
    #[doc(hidden)]
    fn elements<'a>(input: &'a mut Self, shape: &[usize]) -> Option<&'a mut [T]>;

    /// Overwrites the elements with those of an array of the same shape.
    #[doc(hidden)]
    fn store(input: &mut Self, array: Array<'_>, site: &Site) -> Result<()>;
}

impl<X, T, S, const GIVEN: usize, const NEEDED: usize> InputMut<T, S> for X
where
    X: BorrowedMut<Shape: Shape<Index = [usize; GIVEN]>> + ?Sized,
    S: Shape<Index = [usize; NEEDED]>,
    (): SameElement<X::Element, T>,
    X::Shape: SameRank<S, GIVEN, NEEDED>,
{
    #[inline]
    fn lend(input: &mut Self) -> Array<'_> {
        input.lend()
    }

    #[inline]
    fn elements<'a>(input: &'a mut Self, shape: &[usize]) -> Option<&'a mut [T]> {
        input.row_major_with(shape).map(<()>::same_mut)
    }

    #[inline]
    fn store(input: &mut Self, array: Array<'_>, site: &Site) -> Result<()> {
        input.store(array, site)
    }
}

/// The methods of [`InputMut`], for the one element type and shape that a Rust type has.
#[diagnostic::on_unimplemented(
    message = "a graph function cannot write to this argument",
    note = "`shapewise::InputMut` lists what can be passed for a `&mut` tensor"
)]
pub trait BorrowedMut {
    type Element: Storage;
    type Shape: Shape;

    fn lend(&mut self) -> Array<'_>;
    fn row_major_with(&mut self, shape: &[usize]) -> Option<&mut [Self::Element]>;
    fn store(&mut self, array: Array<'_>, site: &Site) -> Result<()>;
}

#[diagnostic::do_not_recommend]
impl<T: Storage, S: Shape> BorrowedMut for Tensor<T, S> {
    type Element = T;
    type Shape = S;

    #[inline]
    fn lend(&mut self) -> Array<'_> {
        self.as_blank().unwrap_or_else(|| self.lent())
    }

    #[inline]
    fn row_major_with(&mut self, shape: &[usize]) -> Option<&mut [T]> {
        self.shape().as_ref().iter().eq(shape).then(|| self.stored_mut())
    }

    /// Only a tensor can take another shape, as a parameter with a `?` lets it.
    fn store(&mut self, array: Array<'_>, site: &Site) -> Result<()> {
        if !array.is_blank() && *array.logical_shape() == *self.shape().as_ref() {
            return copy_to_slice(&array, self.stored_mut(), site);
        }
        tensor(array, site).map(|new| *self = new)
    }
}

/// Implements [`BorrowedMut`] for types whose elements an ndarray view `$view` of `$x` describes.
macro_rules! viewed {
    ($([$($generics:tt)*] $ty:ty $(where [$($bounds:tt)*])? => $element:ty, $shape:ty, |$x:ident| $view:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::engine::BorrowedMut for $ty $(where $($bounds)*)? {
            type Element = $element;
            type Shape = $shape;

            #[inline]
            fn lend(&mut self) -> $crate::engine::Array<'_> {
                let $x = self;
                $crate::engine::Array::lend_view($view)
            }

            #[inline]
            fn row_major_with(&mut self, shape: &[usize]) -> Option<&mut [$element]> {
                let $x = self;
                Some($view).filter(|view| view.shape() == shape)?.into_slice()
            }

            #[inline]
            fn store(
                &mut self,
                array: $crate::engine::Array<'_>,
                site: &$crate::engine::Site,
            ) -> $crate::engine::Result<()> {
                let $x = self;
                $crate::engine::copy_to_view(&array, $view, site)
            }
        }
    )*};
}
#[cfg(any(feature = "image", feature = "nalgebra"))]
pub(crate) use viewed;

viewed! {
    [T: Element] [T] => T, (Dyn,), |x| ArrayViewMut::from(x);
    [T: Element, D: Ranked] ArrayRef<T, D> => T, D::Shape, |x| x.view_mut();
    [T: Element, Row, const N: usize] [[Row; N]] where [[Row; N]: Nested<Element = T>]
        => T, <[Row; N] as Nested>::Rows,
        |x| row_major_view::<T, Self::Shape>(&<[Row; N]>::sizes_of(x), Nested::flatten_mut(x));
    [T: Element, Row, const N: usize] [Row; N] where [Self: Nested<Element = T>]
        => T, <Self as Nested>::Shape,
        |x| row_major_view::<T, <Self as Nested>::Shape>(Self::SIZES, Nested::flatten_mut(from_mut(x)));
}

#[inline]
fn row_major_view<'a, T, S: Shape>(
    sizes: &[usize],
    elements: &'a mut [T],
) -> ArrayViewMut<'a, T, S::Ix> {
    let mut dimension = S::Ix::zeros(sizes.len());
    sizes.iter().enumerate().for_each(|(axis, &size)| dimension[axis] = size);
    ArrayViewMut::from_shape(dimension, elements).expect("the elements have this shape")
}

/// Overwrites the elements of a view with those of an array of its shape.
#[inline]
pub(crate) fn copy_to_view<T: Element, D: Dimension>(
    array: &Array<'_>,
    mut view: ArrayViewMut<'_, T, D>,
    site: &Site,
) -> Result<()> {
    if let Some(elements) = view.as_slice_mut() {
        return copy_to_slice(array, elements, site);
    }
    let array = array.row_major(site)?;
    let new = ArrayView::from_shape(view.raw_dim(), array.as_slice().expect("row-major"));
    view.assign(&new.expect("the compiler keeps an argument's shape"));
    Ok(())
}

/// A generic parameter gets no deref coercion, so each owner of a tensor is listed.
macro_rules! owners {
    ($([$($generics:tt)*] $owner:ty => $owned:ty,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> BorrowedMut for $owner
        where
            $owned: BorrowedMut,
        {
            type Element = <$owned as BorrowedMut>::Element;
            type Shape = <$owned as BorrowedMut>::Shape;

            #[inline]
            fn lend(&mut self) -> Array<'_> {
                <$owned as BorrowedMut>::lend(self)
            }

            #[inline]
            fn row_major_with(&mut self, shape: &[usize]) -> Option<&mut [Self::Element]> {
                <$owned as BorrowedMut>::row_major_with(self, shape)
            }

            #[inline]
            fn store(&mut self, array: Array<'_>, site: &Site) -> Result<()> {
                <$owned as BorrowedMut>::store(self, array, site)
            }
        }
    )*};
}

owners! {
    [T] Vec<T> => [T],
    [A: DataMut, D: Dimension] ArrayBase<A, D> => ArrayRef<A::Elem, D>,
    [X: ?Sized] &mut X => X,
    [X: ?Sized] Box<X> => X,
    [X: ?Sized] RefMut<'_, X> => X,
    [X: ?Sized] MutexGuard<'_, X> => X,
    [X: ?Sized] RwLockWriteGuard<'_, X> => X,
}

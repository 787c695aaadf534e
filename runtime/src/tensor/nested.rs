//! Rust's nested arrays, as tensors of static shape.

use crate::engine::MAX_RANK;
use crate::{Dim, Dyn, Element, Shape, Tensor};
use arrayvec::ArrayVec;
use typenum::{Const, ToUInt};

/// A tensor of static shape, from nested rows.
///
/// ```
/// use shapewise::prelude::*;
///
/// let t: Tensor<f32, shape![2, 3]> = tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// assert_eq!(t[[1, 0]], 4.0);
/// assert_eq!(tensor![7u8; 4].to_vec(), [7, 7, 7, 7]);
/// ```
#[macro_export]
macro_rules! tensor {
    ($($rows:tt)*) => { $crate::Tensor::from([$($rows)*]) };
}

/// `[T; A]`, `[[T; B]; A]` and so on.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of tensor elements",
    note = "the element types are f32, f64, f16, bf16, i8 to i64, u8 to u64 and bool"
)]
pub trait Nested: Sized {
    type Element: Element;
    type Shape: Shape;
    /// The shape of a slice of these.
    type Rows: Shape;
    const SIZES: &'static [usize];

    fn flatten(rows: &[Self]) -> &[Self::Element];
    fn flatten_mut(rows: &mut [Self]) -> &mut [Self::Element];

    #[inline]
    fn elements(&self) -> &[Self::Element] {
        Self::flatten(std::slice::from_ref(self))
    }

    /// The sizes of a slice of these.
    #[inline]
    fn sizes_of(rows: &[Self]) -> ArrayVec<usize, MAX_RANK> {
        const { assert!(Self::SIZES.len() < MAX_RANK, "a tensor has at most 8 axes") };
        [rows.len()].into_iter().chain(Self::SIZES.iter().copied()).collect()
    }
}

/// A length that has a `typenum` integer. Stable Rust can only look one up in a table.
#[diagnostic::on_unimplemented(
    message = "an array of this length has no static size",
    note = "lengths up to 1024 have, and powers of 2 and 10, but not a `const N` of a generic function",
    note = "pass a slice, as in `&x[..]`, or use `Tensor::from_vec`"
)]
pub trait Length {
    type Dim: Dim;
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Length for Const<N>
where
    Self: ToUInt<Output: Dim>,
{
    type Dim = <Self as ToUInt>::Output;
}

macro_rules! nested {
    (@array) => { T };
    (@array $outer:ident $($inner:ident)*) => { [nested!(@array $($inner)*); $outer] };
    (@flat $rows:expr, $method:ident) => { $rows };
    (@flat $rows:expr, $method:ident $outer:ident $($inner:ident)*) => {
        nested!(@flat $rows.$method(), $method $($inner)*)
    };
    (@zeros) => { T::default() };
    (@zeros $outer:ident $($inner:ident)*) => { [nested!(@zeros $($inner)*); $outer] };
    ($(($($len:ident)+))*) => {$(
        impl<T: Element, $(const $len: usize),+> Nested for nested!(@array $($len)+)
        where
            $(Const<$len>: Length),+
        {
            type Element = T;
            type Shape = ($(<Const<$len> as Length>::Dim,)+);
            type Rows = <Self::Shape as Shape>::Prepend<Dyn>;
            const SIZES: &'static [usize] = &[$($len),+];

            #[inline]
            fn flatten(rows: &[Self]) -> &[T] {
                nested!(@flat rows, as_flattened $($len)+)
            }

            #[inline]
            fn flatten_mut(rows: &mut [Self]) -> &mut [T] {
                nested!(@flat rows, as_flattened_mut $($len)+)
            }
        }

        impl<T: Element, $(const $len: usize),+> From<Tensor<T, ($(<Const<$len> as Length>::Dim,)+)>>
            for nested!(@array $($len)+)
        where
            $(Const<$len>: Length),+
        {
            #[inline]
            fn from(tensor: Tensor<T, ($(<Const<$len> as Length>::Dim,)+)>) -> Self {
                let mut rows = nested!(@zeros $($len)+);
                Self::flatten_mut(std::slice::from_mut(&mut rows)).copy_from_slice(tensor.as_slice());
                rows
            }
        }

        impl<T: Element, $(const $len: usize),+> From<nested!(@array $($len)+)>
            for Tensor<T, ($(<Const<$len> as Length>::Dim,)+)>
        where
            $(Const<$len>: Length),+
        {
            #[inline]
            fn from(rows: nested!(@array $($len)+)) -> Self {
                Self::from_vec([$($len),+], rows.elements().to_vec()).expect("the array's own shape")
            }
        }
    )*};
}

nested! {
    (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G) (A B C D E F G H)
}

/// Takes over the memory of a list of points.
impl<T: Element, const N: usize> From<Vec<[T; N]>> for Tensor<T, (Dyn, <Const<N> as Length>::Dim)>
where
    Const<N>: Length,
{
    fn from(rows: Vec<[T; N]>) -> Self {
        Self::from_vec([rows.len(), N], rows.into_flattened()).expect("the rows' own shape")
    }
}

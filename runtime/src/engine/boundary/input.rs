//! The Rust values that can be passed for a tensor.

use crate::engine::Array;
use crate::tensor::Nested;
use crate::{Dyn, Element, Shape, Storage, Tensor};
use ndarray::{ArrayBase, ArrayRef, ArrayView, Data, Dimension};
use std::convert::Infallible;

/// What a graph function takes for a tensor parameter of `T`s with the static shape `S`.
///
/// | Argument | Its axes |
/// |---|---|
/// | `&Tensor`, `&mut Tensor` | as its type says |
/// | `&[T; 6]`, `&[[T; 3]; 2]` and so on | static |
/// | `&[T]`, `&Vec<T>`, `&Bytes` | [`Dyn`] |
/// | `&[[T; 3]]`, `&Vec<[T; 3]>` and so on | [`Dyn`], then static |
/// | an ndarray view, or `&` any ndarray array, with any strides | [`Dyn`] |
/// | `&` a nalgebra matrix, an image buffer or an Arrow `Column`, with the feature for it | as its type says |
#[diagnostic::on_unimplemented(
    message = "this argument must be a borrowed tensor",
    label = "is a `&` missing?",
    note = "pass a `&Tensor`, a `&[T; N]` (nested for more axes), a `&[T]`, a `&[[T; N]]`, an \
            ndarray view, or `&` an ndarray array"
)]
pub trait Input<T, S>: Sized {
    // These take no `self`, so that they never show up as methods of the user's values.
    #[doc(hidden)]
    fn array<'a>(input: Self) -> Array<'a>
    where
        Self: 'a;

    /// The elements, if they are row-major and have this shape. Otherwise it returns the input.
    #[doc(hidden)]
    fn elements<'a>(input: Self, shape: &[usize]) -> Result<&'a [T], Self>
    where
        Self: 'a;
}

// Each way to get an argument wrong fails a bound of its own, and so has its own message.
impl<X, T, S, const GIVEN: usize, const NEEDED: usize> Input<T, S> for X
where
    X: Borrowed<Shape: Shape<Index = [usize; GIVEN]>>,
    S: Shape<Index = [usize; NEEDED]>,
    (): SameElement<X::Element, T>,
    X::Shape: SameRank<S, GIVEN, NEEDED>,
{
    #[inline]
    fn array<'a>(input: Self) -> Array<'a>
    where
        Self: 'a,
    {
        input.into_array()
    }

    #[inline]
    fn elements<'a>(input: Self, shape: &[usize]) -> Result<&'a [T], Self>
    where
        Self: 'a,
    {
        if input.is_row_major_with(shape) { Ok(<()>::same(input.into_slice())) } else { Err(input) }
    }
}

/// It is a trait of `()` so that rustc infers either type from the other.
#[diagnostic::on_unimplemented(
    message = "this argument holds `{Given}`, but the function takes a tensor of `{Needed}`",
    label = "element types never convert by themselves"
)]
pub trait SameElement<Given, Needed> {
    fn same(elements: &[Given]) -> &[Needed];
    fn same_mut(elements: &mut [Given]) -> &mut [Needed];
}

#[diagnostic::do_not_recommend]
impl<T> SameElement<T, T> for () {
    #[inline]
    fn same(elements: &[T]) -> &[T] {
        elements
    }

    #[inline]
    fn same_mut(elements: &mut [T]) -> &mut [T] {
        elements
    }
}

// With only one implementation, rustc would quote it, and say that it "expected" the wrong type.
#[diagnostic::do_not_recommend]
impl SameElement<(), Infallible> for () {
    fn same(_: &[()]) -> &[Infallible] {
        &[]
    }

    fn same_mut(_: &mut [()]) -> &mut [Infallible] {
        &mut []
    }
}

#[diagnostic::on_unimplemented(
    message = "this argument has rank {GIVEN}, but the function takes a tensor of rank {NEEDED}",
    label = "wrong number of axes"
)]
pub trait SameRank<S, const GIVEN: usize, const NEEDED: usize> {}

impl<Given: SameSizes<S>, S, const RANK: usize> SameRank<S, RANK, RANK> for Given {}

#[diagnostic::on_unimplemented(
    message = "the sizes of this argument are not those that `::<..>` names",
    label = "a graph function takes its sizes from its arguments",
    note = "leave out the `::<..>`; to make a static size `Dyn`, pass `&x.into_dyn()`"
)]
pub trait SameSizes<S> {}

impl<S> SameSizes<S> for S {}

#[diagnostic::on_unimplemented(
    message = "this argument is not a borrowed tensor",
    note = "`shapewise::Input` lists what can be passed for one"
)]
pub trait Borrowed {
    type Element: Storage;
    type Shape: Shape;

    fn into_array<'a>(self) -> Array<'a>
    where
        Self: 'a;

    /// Whether it has this shape and is row-major.
    fn is_row_major_with(&self, shape: &[usize]) -> bool;

    /// Panics unless it is row-major.
    fn into_slice<'a>(self) -> &'a [Self::Element]
    where
        Self: 'a;
}

/// Implements `Borrowed` from the bodies of its three methods, in which `$x` is `self`.
macro_rules! borrowed {
    ($([$($generics:tt)*] $($ty:ty),+ $(where [$($bounds:tt)*])? => $element:ty, $static:ty,
        |$x:ident, $shape:ident| $body:tt)*) => {
        $(borrowed!(@each [$($generics)*] [$($($bounds)*)?] [$($ty),+] $element, $static, $x, $shape, $body);)*
    };
    (@each $generics:tt $bounds:tt [$($ty:ty),+] $element:ty, $static:ty, $x:ident, $shape:ident, $body:tt) => {
        $(borrowed!(@one $generics $bounds $ty, $element, $static, $x, $shape, $body);)+
    };
    (@one [$($generics:tt)*] [$($bounds:tt)*] $ty:ty, $element:ty, $static:ty, $x:ident, $shape:ident,
        { array: $array:expr, row_major: $row_major:expr, slice: $slice:expr, }) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::engine::Borrowed for $ty where $($bounds)* {
            type Element = $element;
            type Shape = $static;

            #[inline]
            fn into_array<'a>(self) -> Array<'a> where Self: 'a {
                let $x = self;
                $array
            }

            #[inline]
            fn is_row_major_with(&self, $shape: &[usize]) -> bool {
                let $x = self;
                $row_major
            }

            #[inline]
            fn into_slice<'a>(self) -> &'a [$element] where Self: 'a {
                let $x = self;
                $slice
            }
        }
    };
}

#[cfg(any(feature = "arrow", feature = "image", feature = "nalgebra"))]
pub(crate) use borrowed;

borrowed! {
    [T: Storage, S: Shape] &Tensor<T, S>, &mut Tensor<T, S>, &&Tensor<T, S> => T, S, |x, shape| {
        array: Tensor::borrowed(x),
        row_major: x.shape().as_ref().iter().eq(shape),
        slice: Tensor::stored(x),
    }
    [T: Element] &[T], &Vec<T> => T, (Dyn,), |x, shape| {
        array: Array::from_slice(x, &[x.len()]),
        row_major: shape == [x.len()],
        slice: x,
    }
    [T: Element, Row, const N: usize] &[[Row; N]], &Vec<[Row; N]> where [[Row; N]: Nested<Element = T>]
        => T, <[Row; N] as Nested>::Rows, |x, shape| {
        array: Array::from_slice(Nested::flatten(x), &<[Row; N]>::sizes_of(x)),
        row_major: *<[Row; N]>::sizes_of(x) == *shape,
        slice: Nested::flatten(x),
    }
    [T: Element, D: Ranked] ArrayView<'_, T, D> => T, D::Shape, |x, shape| {
        array: Array::from_view(x.reborrow()),
        row_major: x.shape() == shape && x.is_standard_layout(),
        slice: x.to_slice().expect("row-major"),
    }
    [T: Element, D: Ranked] &ArrayRef<T, D> => T, D::Shape, |x, shape| {
        array: Array::from_view(x.view()),
        row_major: x.shape() == shape && x.is_standard_layout(),
        slice: x.as_slice().expect("row-major"),
    }
    [A: Data<Elem: Element>, D: Ranked] &ArrayBase<A, D> => A::Elem, D::Shape, |x, shape| {
        array: Array::from_view(x.view()),
        row_major: x.shape() == shape && x.is_standard_layout(),
        slice: x.as_slice().expect("row-major"),
    }
}

#[cfg(feature = "datasets")]
borrowed! {
    [] &crate::Bytes, &&crate::Bytes => u8, (Dyn,), |x, shape| {
        array: Array::from_slice(x.as_slice(), &[x.len()]),
        row_major: shape == [x.len()],
        slice: x.as_slice(),
    }
}

impl<Row, const N: usize> Borrowed for &[Row; N]
where
    [Row; N]: Nested,
{
    type Element = <[Row; N] as Nested>::Element;
    type Shape = <[Row; N] as Nested>::Shape;

    #[inline]
    fn into_array<'a>(self) -> Array<'a>
    where
        Self: 'a,
    {
        Array::from_slice(self.elements(), <[Row; N]>::SIZES)
    }

    #[inline]
    fn is_row_major_with(&self, shape: &[usize]) -> bool {
        <[Row; N]>::SIZES == shape
    }

    #[inline]
    fn into_slice<'a>(self) -> &'a [Self::Element]
    where
        Self: 'a,
    {
        self.elements()
    }
}

#[diagnostic::on_unimplemented(
    message = "the rank of this array is not known when compiling",
    note = "fix it with `.into_dimensionality::<Ix2>()`, or convert it with `Tensor::try_from`"
)]
pub trait Ranked: Dimension {
    type Shape: Shape;
}

macro_rules! ranked {
    ($($ix:ident ($($axis:ident)*))*) => {$(
        impl Ranked for ndarray::$ix {
            type Shape = ($($axis,)*);
        }
    )*};
}

ranked! {
    Ix0 () Ix1 (Dyn) Ix2 (Dyn Dyn) Ix3 (Dyn Dyn Dyn) Ix4 (Dyn Dyn Dyn Dyn)
    Ix5 (Dyn Dyn Dyn Dyn Dyn) Ix6 (Dyn Dyn Dyn Dyn Dyn Dyn)
}

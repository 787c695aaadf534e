//! What can be an element, and what its type says about its shape.

use crate::datasets::{Bytes, Example};
use crate::engine::{Error, Result};
use crate::{Dyn, Element, Shape, StaticShape, Tensor};
use half::{bf16, f16};
use std::fmt::{self, Debug, Display};
use std::ops::Deref;

/// Calls a macro with the members of each size of tuple that can be an element.
macro_rules! for_tuples {
    ($each:ident) => {
        $each!(A 0);
        $each!(A 0, B 1);
        $each!(A 0, B 1, C 2);
        $each!(A 0, B 1, C 2, D 3);
        $each!(A 0, B 1, C 2, D 3, E 4);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
    };
}
pub(super) use for_tuples;

/// What a dataset's closure may return for a `T`: `Result<T, Error>` for any `T`, or else a plain
/// tensor, scalar, string, list, tuple or [`Example`].
#[diagnostic::on_unimplemented(
    message = "a dataset cannot take `{Self}` from this closure or iterator",
    note = "give a tensor, a scalar or a tuple, or any type in a `Result<_, shapewise::Error>`",
    note = "`.map_err(shapewise::Error::custom)` converts another type of error"
)]
pub trait IntoElement<T> {
    #[doc(hidden)]
    fn into_element(self) -> Result<T>;
}

#[diagnostic::do_not_recommend]
impl<T> IntoElement<T> for std::result::Result<T, Error> {
    #[inline]
    fn into_element(self) -> Result<T> {
        self
    }
}

/// An element whose static shape [`element_shape`](super::Dataset::element_shape) can give.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no static shape",
    note = "tensors, scalars, `Bytes`, `#[derive(Example)]` structs and tuples of them have one"
)]
pub trait Shaped {
    /// A [`StaticShape`], [`TupleShapes`] or [`FieldShapes`].
    type Shapes: Copy + Debug + Display + PartialEq;
    #[doc(hidden)]
    const SHAPES: Self::Shapes;
}

macro_rules! element {
    ([$($generics:tt)*] $ty:ty $(where [$($shaped:tt)*])?, $shapes:ty = $value:expr) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> IntoElement<Self> for $ty {
            #[inline]
            fn into_element(self) -> Result<Self> {
                Ok(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Shaped for $ty $(where $($shaped)*)? {
            type Shapes = $shapes;
            const SHAPES: $shapes = $value;
        }
    };
}

macro_rules! scalars {
    ($($ty:ty)*) => { $(element!([] $ty, StaticShape = <()>::STATIC);)* };
}

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        element!([$($member),*] ($($member,)*) where [$($member: Shaped),*],
            TupleShapes<($($member::Shapes,)*)> = TupleShapes { members: ($($member::SHAPES,)*) });
    };
}

scalars!(f32 f64 f16 bf16 i8 i16 i32 i64 u8 u16 u32 u64 usize bool String);
element!([T: Element, S: Shape] Tensor<T, S>, StaticShape = S::STATIC);
element!([] Bytes, StaticShape = <(Dyn,)>::STATIC);
element!([T] Vec<T>, StaticShape = <(Dyn,)>::STATIC);
element!([T, const N: usize] [T; N], StaticShape = StaticShape(&[Some(N)]));
element!([T] Option<T> where [T: Shaped], T::Shapes = T::SHAPES);
element!([E: Example] E, FieldShapes = FieldShapes(E::FIELDS));
for_tuples!(tuple);

/// The static shapes in a tuple. It prints as `((32, 784), (32,))`, and `.0` is the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TupleShapes<T> {
    members: T,
}

impl<T> Deref for TupleShapes<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.members
    }
}

impl<T: Debug> Display for TupleShapes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:?}", self.members))
    }
}

impl<T: Debug> Debug for TupleShapes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Each key of an [`Example`] with its static shape. It prints as `{"image": (?,), "label": ()}`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FieldShapes(pub &'static [(&'static str, StaticShape)]);

impl Display for FieldShapes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.iter().copied()).finish()
    }
}

impl Debug for FieldShapes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

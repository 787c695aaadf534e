//! Shapes as types.

use crate::dims::{Dim, Dyn, Prepend, Unify, UnifyShapes};
use crate::engine::{DType, Error, ErrorKind, Result, Site};
use ndarray::{Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};
use std::fmt::{self, Debug, Display};

/// A tuple of up to 8 [`Dim`]s, such as `(Dyn, U784)`. [`shape!`](crate::shape) spells one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "a shape is a tuple of up to 8 sizes, such as `shape![?, 784]` or `(U3,)`"
)]
pub trait Shape: sealed::Sealed + Send + Sync + 'static {
    /// What is known of each axis when compiling.
    const STATIC: StaticShape;
    /// `[usize; R]` for rank `R`: a run-time shape, or the index of an element.
    type Index: Copy + Debug + Default + Eq + AsRef<[usize]> + AsMut<[usize]> + Send + Sync;
    /// ndarray's dimension type of this rank, which is `IxDyn` above 6.
    type Ix: Dimension;
    /// The shape of this rank with every axis [`Dyn`].
    type Dynamic: Shape<Index = Self::Index, Ix = Self::Ix>;

    // As with sizes, each operation is defined for all shapes. An axis that a shape lacks is `Dyn`,
    // and one too many is left out. The checks on a rank come first, so neither is ever seen.
    #[doc(hidden)]
    type Rank: Dim;
    #[doc(hidden)]
    type First: Dim;
    #[doc(hidden)]
    type Last: Dim;
    #[doc(hidden)]
    type Tail: Shape;
    #[doc(hidden)]
    type Init: Shape;
    #[doc(hidden)]
    type Prepend<New: Dim>: Shape;
    #[doc(hidden)]
    type Append<New: Dim>: Shape;
    #[doc(hidden)]
    type Unify<Other: Shape>: Shape;
}

/// `[usize; R]`: the sizes of a tensor at run time.
#[diagnostic::on_unimplemented(message = "a shape is an array of up to 8 sizes, such as `[2, 3]`")]
pub trait Sizes: AsRef<[usize]> {
    /// The shape of this rank with every axis [`Dyn`].
    type Shape: Shape;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! shapes {
    ($($rank:literal $number:ident $ix:ident ($($axis:ident)*) ($($init:ident)*) $last:ident,)*) => {$(
        impl<$($axis: Dim),*> sealed::Sealed for ($($axis,)*) {}

        impl Sizes for [usize; $rank] {
            type Shape = ($(shapes!(@dyn $axis),)*);
        }

        impl<$($axis: Dim),*> Shape for ($($axis,)*) {
            const STATIC: StaticShape = StaticShape(&[$($axis::SIZE),*]);
            type Index = [usize; $rank];
            type Ix = $ix;
            type Dynamic = ($(shapes!(@dyn $axis),)*);
            type Rank = typenum::$number;
            type Init = ($($init,)*);
            type Last = $last;
            shapes!(@front $($axis)*);
            shapes!(@grown $ix $last $($axis)*);
        }
    )*};
    (@dyn $axis:ident) => { Dyn };
    (@front) => {
        type First = Dyn;
        type Tail = ();
        type Unify<Other: Shape> = ();
    };
    (@front $first:ident $($tail:ident)*) => {
        type First = $first;
        type Tail = ($($tail,)*);
        type Unify<Other: Shape> =
            Prepend<UnifyShapes<($($tail,)*), Other::Tail>, Unify<$first, Other::First>>;
    };
    (@grown IxDyn H $($axis:ident)*) => {
        type Prepend<New: Dim> = Self;
        type Append<New: Dim> = Self;
    };
    (@grown $ix:ident $last:ident $($axis:ident)*) => {
        type Prepend<New: Dim> = (New, $($axis,)*);
        type Append<New: Dim> = ($($axis,)* New,);
    };
}

shapes! {
    0 U0 Ix0 () () Dyn,
    1 U1 Ix1 (A) () A,
    2 U2 Ix2 (A B) (A) B,
    3 U3 Ix3 (A B C) (A B) C,
    4 U4 Ix4 (A B C D) (A B C) D,
    5 U5 Ix5 (A B C D E) (A B C D) E,
    6 U6 Ix6 (A B C D E F) (A B C D E) F,
    7 U7 IxDyn (A B C D E F G) (A B C D E F) G,
    8 U8 IxDyn (A B C D E F G H) (A B C D E F G) H,
}

/// The [`Shape`] with these axes: `?` for [`Dyn`], or anything that [`dim!`](crate::dim) takes.
///
/// ```
/// use shapewise::prelude::*;
///
/// let images: Tensor<f32, shape![?, 28 * 28]> = Tensor::zeros([2, 784])?;
/// let _: Tensor<f32, (Dyn, U784)> = images;
/// # Ok::<(), shapewise::Error>(())
/// ```
#[macro_export]
macro_rules! shape {
    (@ [$($done:tt)*]) => { ($($done)*) };
    (@ [$($done:tt)*] ? $(, $($rest:tt)*)?) => {
        $crate::shape!(@ [$($done)* $crate::Dyn,] $($($rest)*)?)
    };
    (@ [$($done:tt)*] $size:expr $(, $($rest:tt)*)?) => {
        $crate::shape!(@ [$($done)* $crate::dim!($size),] $($($rest)*)?)
    };
    (@ $($malformed:tt)*) => {
        ::core::compile_error!("each axis of a shape is `?` or a constant, as in `shape![?, 784]`")
    };
    ($($axes:tt)*) => { $crate::shape!(@ [] $($axes)*) };
}

/// What a type says about a shape. It prints as `(?, 5)`, `(4,)` or `()`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StaticShape(pub(crate) &'static [Option<usize>]);

impl StaticShape {
    /// The size of each axis, with `None` for one that is known only at run time.
    pub fn as_list(&self) -> Vec<Option<usize>> {
        self.0.to_vec()
    }

    /// The size of one axis, or `None` if it is known only at run time.
    ///
    /// # Panics
    /// If there is no such axis.
    pub const fn size(&self, axis: usize) -> Option<usize> {
        self.0[axis]
    }

    /// The number of axes.
    #[inline]
    pub const fn rank(&self) -> usize {
        self.0.len()
    }

    /// Whether a tensor of this type can have these sizes.
    #[inline]
    pub(crate) fn admits(self, sizes: &[usize]) -> bool {
        self.rank() == sizes.len()
            && self.0.iter().zip(sizes).all(|(known, &size)| known.is_none_or(|n| n == size))
    }

    /// Fails unless a tensor of this type can have these sizes.
    #[inline]
    pub(crate) fn require(self, sizes: &[usize], site: &Site) -> Result<()> {
        if self.admits(sizes) { Ok(()) } else { Err(self.mismatch(sizes, site)) }
    }

    #[cold]
    fn mismatch(self, sizes: &[usize], site: &Site) -> Error {
        let wrong = self.0.iter().zip(sizes).enumerate().find_map(|(axis, (known, size))| {
            known.filter(|known| known != size).map(|known| (axis, known, size))
        });
        let predicate = match wrong.filter(|_| self.rank() == sizes.len()) {
            Some((axis, known, size)) => {
                format!("needs axis {axis} to be {known}, but it is {size}")
            }
            None => format!(
                "needs rank {}, but the shape {sizes:?} has rank {}",
                self.rank(),
                sizes.len()
            ),
        };
        Error::at(site, ErrorKind::Shape, predicate)
    }

    /// As a user would write them: `?, 3`.
    pub(crate) fn axes(self) -> String {
        let show = |size: &Option<usize>| size.map_or("?".into(), |size| size.to_string());
        self.0.iter().map(show).collect::<Vec<_>>().join(", ")
    }
}

impl Display for StaticShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("({}{})", self.axes(), if self.rank() == 1 { "," } else { "" }))
    }
}

impl Debug for StaticShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// The number of elements in a shape, unless a tensor of it would be too large to address.
#[inline]
pub(crate) fn element_count(dtype: DType, sizes: &[usize]) -> Option<usize> {
    // Empty axes count as 1, so that strides cannot overflow either.
    let bytes = sizes.iter().try_fold(dtype.width(), |bytes, &size| bytes.checked_mul(size.max(1)));
    bytes.filter(|&bytes| bytes <= isize::MAX as usize).map(|_| sizes.iter().product())
}

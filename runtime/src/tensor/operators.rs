//! Arithmetic on tensors outside a graph: Rust's own operators on each element, without broadcasting.

use crate::{Number, Shape, Tensor};
use std::convert::Infallible;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// It is a trait of `()` so that rustc infers either shape from the other.
#[diagnostic::on_unimplemented(
    message = "these tensors have different static shapes",
    label = "outside a graph, an operator needs one shape type on both sides",
    note = "`set_shape` changes a static shape, and a `graph!` function broadcasts"
)]
pub trait SameShape<Left, Right> {}

#[diagnostic::do_not_recommend]
impl<S> SameShape<S, S> for () {}

// With only one implementation, rustc would spell out both shapes in typenum's bits.
#[diagnostic::do_not_recommend]
impl SameShape<(), Infallible> for () {}

impl<T: Number, S: Shape> Tensor<T, S> {
    /// The elements of the other operand. Panics if a `Dyn` size differs.
    #[inline]
    #[track_caller]
    fn operand<'a, R: Shape>(&self, symbol: &str, other: &'a Tensor<T, R>) -> &'a [T] {
        let (left, right) = (self.shape(), other.shape());
        assert!(
            left.as_ref() == right.as_ref(),
            "`{symbol}` needs tensors of one shape, but they are {left:?} and {right:?}"
        );
        other.as_slice()
    }
}

/// An owned left operand gives its memory to the result.
macro_rules! operators {
    ($($symbol:tt $Op:ident $op:ident $Assign:ident $assign:ident,)*) => {$(
        operators!(@tensors $symbol $Op $op $Assign $assign Tensor<T, R>);
        operators!(@tensors $symbol $Op $op $Assign $assign &Tensor<T, R>);
        operators!(@scalars $symbol $Op $op f32 f64 i8 i16 i32 i64 u8 u16 u32 u64);

        impl<T: Number, S: Shape> $Assign<T> for Tensor<T, S> {
            fn $assign(&mut self, scalar: T) {
                self.iter_mut().for_each(|x| *x = *x $symbol scalar);
            }
        }

        impl<T: Number, S: Shape> $Op<T> for Tensor<T, S> {
            type Output = Self;

            fn $op(mut self, scalar: T) -> Self {
                self.$assign(scalar);
                self
            }
        }

        impl<T: Number, S: Shape> $Op<T> for &Tensor<T, S> {
            type Output = Tensor<T, S>;

            fn $op(self, scalar: T) -> Tensor<T, S> {
                self.map(|x| x $symbol scalar)
            }
        }
    )*};
    (@tensors $symbol:tt $Op:ident $op:ident $Assign:ident $assign:ident $Other:ty) => {
        impl<T: Number, S: Shape, R: Shape> $Assign<$Other> for Tensor<T, S> where (): SameShape<S, R> {
            #[track_caller]
            fn $assign(&mut self, other: $Other) {
                let other = self.operand(stringify!($symbol), &other);
                self.iter_mut().zip(other).for_each(|(x, &y)| *x = *x $symbol y);
            }
        }

        impl<T: Number, S: Shape, R: Shape> $Op<$Other> for Tensor<T, S> where (): SameShape<S, R> {
            type Output = Self;

            #[track_caller]
            fn $op(mut self, other: $Other) -> Self {
                <Self as $Assign<$Other>>::$assign(&mut self, other);
                self
            }
        }

        impl<T: Number, S: Shape, R: Shape> $Op<$Other> for &Tensor<T, S> where (): SameShape<S, R> {
            type Output = Tensor<T, S>;

            #[track_caller]
            fn $op(self, other: $Other) -> Tensor<T, S> {
                let pairs = self.as_slice().iter().zip(self.operand(stringify!($symbol), &other));
                self.with_elements(pairs.map(|(&x, &y)| x $symbol y).collect())
            }
        }
    };
    (@scalars $symbol:tt $Op:ident $op:ident $($T:ty)*) => {$(
        impl<S: Shape> $Op<&Tensor<$T, S>> for $T {
            type Output = Tensor<$T, S>;

            fn $op(self, tensor: &Tensor<$T, S>) -> Tensor<$T, S> {
                tensor.map(|x| self $symbol x)
            }
        }

        impl<S: Shape> $Op<Tensor<$T, S>> for $T {
            type Output = Tensor<$T, S>;

            fn $op(self, mut tensor: Tensor<$T, S>) -> Tensor<$T, S> {
                tensor.iter_mut().for_each(|x| *x = self.$op(*x));
                tensor
            }
        }
    )*};
}

operators! {
    + Add add AddAssign add_assign,
    - Sub sub SubAssign sub_assign,
    * Mul mul MulAssign mul_assign,
    / Div div DivAssign div_assign,
}

impl<T: Number + Neg<Output = T>, S: Shape> Neg for &Tensor<T, S> {
    type Output = Tensor<T, S>;

    fn neg(self) -> Tensor<T, S> {
        self.map(T::neg)
    }
}

impl<T: Number + Neg<Output = T>, S: Shape> Neg for Tensor<T, S> {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.iter_mut().for_each(|x| *x = -*x);
        self
    }
}

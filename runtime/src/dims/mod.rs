//! Sizes as types, and the arithmetic and checks that generated signatures do on them.

mod axes;
mod check;
mod decimal;
mod nat;
mod report;

pub use axes::{Append, First, Init, Last, Prepend, Rank, Tail, UnifyShapes};
pub use check::{
    At, CanSub, Holds, Is, IsField, Parameter, Pass, RankAtLeast, RankAtMost, RankIs, Same,
    SameAxis, SameField, Then,
};
pub use shapewise_macros::static_size;
pub use typenum::{B0, B1, UInt, UTerm};

use nat::{And, Bit, Equal, Less, Nat, Not, Push};
use std::fmt::Debug;

/// A size known only at run time, written `?` in `graph!` and [`shape!`](crate::shape).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dyn;

/// The size of one axis, as a type: a `typenum` integer such as `U3` or `dim![50257]`, or [`Dyn`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the size of an axis",
    note = "write `Dyn`, a typenum integer such as `U3`, or `dim![50257]`"
)]
pub trait Dim:
    nat::Sealed
    + Versus<Self, Differs = B0, Unified = Self>
    + Versus<Dyn, Differs = B0, Unified = Self>
    + Copy
    + Debug
    + Default
    + Send
    + Sync
    + 'static
{
    /// The size, or `None` for [`Dyn`].
    const SIZE: Option<usize>;

    #[doc(hidden)]
    type Known: Bit;
    #[doc(hidden)]
    type Value: Nat;
    // Each operation is defined for all operands, so that using one needs no where-clause.
    #[doc(hidden)]
    type Add<R: Dim>: Dim;
    #[doc(hidden)]
    type Sub<R: Dim>: Dim;
    #[doc(hidden)]
    type Mul<R: Dim>: Dim;
    #[doc(hidden)]
    type Div<R: Dim>: Dim;
    #[doc(hidden)]
    type Unify<R: Dim>: Dim;
    #[doc(hidden)]
    type Unequal<R: Dim>: Bit;
}

/// Compares two sizes that must be equal.
///
/// rustc cannot work this out for a generic size. So [`Dim`] states what holds for every size: it
/// agrees with itself, and with [`Dyn`].
pub trait Versus<Other> {
    /// Whether both are static, and unequal.
    type Differs: Bit;
    /// Whichever is static.
    type Unified: Dim;
}

impl<A: Dim, B: Dim> Versus<B> for A {
    type Differs = A::Unequal<B>;
    type Unified = A::Unify<B>;
}

impl Dim for Dyn {
    const SIZE: Option<usize> = None;

    type Known = B0;
    type Value = UTerm;
    type Add<R: Dim> = Dyn;
    type Sub<R: Dim> = Dyn;
    type Mul<R: Dim> = Dyn;
    type Div<R: Dim> = Dyn;
    type Unify<R: Dim> = R;
    type Unequal<R: Dim> = B0;
}

#[diagnostic::do_not_recommend]
impl<N: Nat> Dim for N {
    const SIZE: Option<usize> = Some(N::SATURATED);

    type Known = B1;
    type Value = N;
    type Add<R: Dim> = OrDyn<R::Known, N::Plus<R::Value, B0>>;
    type Sub<R: Dim> = OrDyn<And<R::Known, Not<Less<N, R::Value>>>, N::Minus<R::Value, B0>>;
    type Mul<R: Dim> = OrDyn<R::Known, N::Times<R::Value>>;
    type Div<R: Dim> = OrDyn<<R::Value as Nat>::NonZero, N::Over<R::Value>>;
    type Unify<R: Dim> = N;
    type Unequal<R: Dim> = And<R::Known, Not<Equal<N, R::Value>>>;
}

type OrDyn<Known, N> = <Known as Bit>::OrDyn<N>;

/// `A + B`, or `Dyn` if either is.
pub type Sum<A, B> = <A as Dim>::Add<B>;
/// `A - B`, or `Dyn` if either is or if it would be negative, which [`CanSub`] reports.
pub type Diff<A, B> = <A as Dim>::Sub<B>;
/// `A * B`, or `Dyn` if either is.
pub type Prod<A, B> = <A as Dim>::Mul<B>;
/// `A / B` rounded down, or `Dyn` if either is or if `B` is 0.
pub type Quot<A, B> = <A as Dim>::Div<B>;
/// Whichever of two equal sizes is static.
pub type Unify<A, B> = <A as Versus<B>>::Unified;

/// `Known` if the size `D` is static, and otherwise `Stored`.
pub type IfStatic<D, Known, Stored> = <<D as Dim>::Known as Bit>::IfSizes<Known, Stored>;

/// How rustdoc shows a size that typenum has no name for. No compiled code uses it.
pub type U<const SIZE: usize> = Dyn;

/// A [`Dim`] that is not [`Dyn`]. A generic size needs this bound where no argument gives it, as
/// for a layer's `init`.
#[diagnostic::on_unimplemented(
    message = "this size must be known when compiling, but it is `{Self}`",
    label = "no argument gives this size at run time",
    note = "write a number such as `U64` or `dim![50257]`, or pass the size as a `dim<N>` parameter",
    note = "a generic size needs the bound `shapewise::Static`"
)]
pub trait Static: Dim {}

#[diagnostic::do_not_recommend]
impl<N: Nat> Static for N {}

/// The size of `D`, if it is static.
#[inline]
pub const fn known<D: Dim>() -> Option<i64> {
    match D::SIZE {
        Some(size) if size <= isize::MAX as usize => Some(size as i64),
        Some(_) => Some(crate::engine::size::OVERFLOW),
        None => None,
    }
}

/// The `typenum` integer for a literal or a constant `usize` expression below 2^48.
///
/// ```
/// use shapewise::prelude::*;
///
/// const HEADS: usize = 12;
/// assert_eq!(<dim![50257]>::SIZE, Some(50257));
/// let _: U768 = <dim![64 * HEADS]>::default();
/// ```
#[macro_export]
macro_rules! dim {
    ($size:expr) => { $crate::dims::static_size!($crate $size) };
}

type Appended<N, const DIGIT: u8> = <Hex<DIGIT> as AppendDigit>::To<N>;
type ThreeMore<N, const A: u8, const B: u8, const C: u8> = Appended<Appended<Appended<N, C>, B>, A>;

/// The number with these hexadecimal digits, lowest first. As one flat type, it keeps clippy from
/// finding users' types too complex.
#[rustfmt::skip]
pub type FromDigits<
    const A: u8, const B: u8, const C: u8, const D: u8, const E: u8, const F: u8,
    const G: u8, const H: u8, const I: u8, const J: u8, const K: u8, const L: u8,
> = ThreeMore<ThreeMore<ThreeMore<ThreeMore<UTerm, J, K, L>, G, H, I>, D, E, F>, A, B, C>;

/// One hexadecimal digit of a size. Stable Rust turns a constant into a type only by table.
pub struct Hex<const DIGIT: u8>;

/// The digit of `size` at `place`, for [`dim!`].
pub const fn hex_digit(size: usize, place: u32) -> u8 {
    let rest = size as u64 >> (4 * place);
    assert!(place < 11 || rest < 16, "a static size must be below 2^48");
    rest as u8 & 15
}

/// Appends a digit to a number.
pub trait AppendDigit {
    /// `16 * N` plus the digit.
    type To<N: Nat>: Nat;
}

macro_rules! hex_digits {
    ($($digit:literal $a:ident $b:ident $c:ident $d:ident,)*) => {$(
        impl AppendDigit for Hex<$digit> {
            type To<N: Nat> = Push<Push<Push<Push<N, $a>, $b>, $c>, $d>;
        }
    )*};
}

hex_digits! {
    0 B0 B0 B0 B0, 1 B0 B0 B0 B1, 2 B0 B0 B1 B0, 3 B0 B0 B1 B1,
    4 B0 B1 B0 B0, 5 B0 B1 B0 B1, 6 B0 B1 B1 B0, 7 B0 B1 B1 B1,
    8 B1 B0 B0 B0, 9 B1 B0 B0 B1, 10 B1 B0 B1 B0, 11 B1 B0 B1 B1,
    12 B1 B1 B0 B0, 13 B1 B1 B0 B1, 14 B1 B1 B1 B0, 15 B1 B1 B1 B1,
}

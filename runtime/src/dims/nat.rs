//! Binary arithmetic on typenum's types. Every operation is a GAT defined for all operands,
//! so using one needs no where-clause. The module is private, which seals the traits.

use crate::dims::check::{Fail, Outcome, Pass};
use crate::dims::decimal::{Digit, Digits};
use crate::dims::{Dim, Dyn};
use crate::engine::HiddenSizes;
use std::fmt::Debug;
use typenum::{B0, B1, U0, U1, UInt, Unsigned};

/// A type-level boolean. There is one `if` for each bound that a result must keep.
pub trait Bit: typenum::Bit + BitEquals<Self, Output = B1> + Debug + Send + Sync {
    type IfBit<T: Bit, E: Bit>: Bit;
    type IfNat<T: Nat, E: Nat>: Nat;
    type IfDigits<T: Digits, E: Digits>: Digits;
    type IfSizes<T: HiddenSizes, E: HiddenSizes>: HiddenSizes;
    type OrDyn<N: Nat>: Dim;
    type Fails<Kind, At, A: Nat, B: Nat>: Outcome;
}

impl Bit for B0 {
    type IfBit<T: Bit, E: Bit> = E;
    type IfNat<T: Nat, E: Nat> = E;
    type IfDigits<T: Digits, E: Digits> = E;
    type IfSizes<T: HiddenSizes, E: HiddenSizes> = E;
    type OrDyn<N: Nat> = Dyn;
    type Fails<Kind, At, A: Nat, B: Nat> = Pass;
}

impl Bit for B1 {
    type IfBit<T: Bit, E: Bit> = T;
    type IfNat<T: Nat, E: Nat> = T;
    type IfDigits<T: Digits, E: Digits> = T;
    type IfSizes<T: HiddenSizes, E: HiddenSizes> = T;
    type OrDyn<N: Nat> = N;
    type Fails<Kind, At, A: Nat, B: Nat> =
        Fail<Kind, At, <A::Decimal as Digits>::Paired, <B::Decimal as Digits>::Paired>;
}

pub type Not<A> = <A as Bit>::IfBit<B0, B1>;
pub type And<A, B> = <A as Bit>::IfBit<B, B0>;
pub type Or<A, B> = <A as Bit>::IfBit<B1, B>;
type Xor<A, B> = <A as Bit>::IfBit<Not<B>, B>;
type Carry<A, B, C> = <A as Bit>::IfBit<Or<B, C>, And<B, C>>;

// As supertraits, these two prove by induction that every number equals itself.
pub trait BitEquals<Other> {
    type Output: Bit;
}

impl<A: Bit, B: Bit> BitEquals<B> for A {
    type Output = A::IfBit<B, Not<B>>;
}

pub trait Equals<Other> {
    type Output: Bit;
}

impl<A: Nat, B: Nat> Equals<B> for A {
    type Output = A::Equal<B>;
}

/// A `typenum` integer.
pub trait Nat: Unsigned + Equals<Self, Output = B1> + Debug + Send + Sync {
    /// The value, or `usize::MAX` if it is larger: a product of sizes must not wrap.
    const SATURATED: usize;

    type Half: Nat;
    type Odd: Bit;
    type Decimal: Digits;
    /// `2 * Self + C`, never with a leading zero, so that results are typenum's own types.
    type Push<C: Bit>: Nat;
    type Inc<C: Bit>: Nat;
    type Plus<R: Nat, C: Bit>: Nat;
    /// `Self - R - C`; meaningless when `Less<R, C>`.
    type Minus<R: Nat, C: Bit>: Nat;
    /// `Self < R + C`.
    type Less<R: Nat, C: Bit>: Bit;
    type Equal<R: Nat>: Bit;
    type NonZero: Bit;
    type Times<R: Nat>: Nat;
    /// Long division; meaningless when `R` is 0.
    type Over<R: Nat>: Nat;
    type Rem<R: Nat>: Nat;
}

impl Nat for U0 {
    const SATURATED: usize = 0;

    type Half = U0;
    type Odd = B0;
    type Decimal = Digit<0>;
    type Push<C: Bit> = C::IfNat<U1, U0>;
    type Inc<C: Bit> = C::IfNat<U1, U0>;
    type Plus<R: Nat, C: Bit> = R::Inc<C>;
    type Minus<R: Nat, C: Bit> = U0;
    type Less<R: Nat, C: Bit> = Or<R::NonZero, C>;
    type Equal<R: Nat> = Not<R::NonZero>;
    type NonZero = B0;
    type Times<R: Nat> = U0;
    type Over<R: Nat> = U0;
    type Rem<R: Nat> = U0;
}

impl<U: Nat, B: Bit> Nat for UInt<U, B> {
    const SATURATED: usize = U::SATURATED.saturating_mul(2) | B::U8 as usize;

    type Half = U;
    type Odd = B;
    type Decimal = <U::Decimal as Digits>::Twice<B>;
    type Push<C: Bit> = UInt<Self, C>;
    type Inc<C: Bit> = UInt<U::Inc<And<B, C>>, Xor<B, C>>;
    type Plus<R: Nat, C: Bit> = UInt<U::Plus<R::Half, Carry<B, R::Odd, C>>, Low<B, R, C>>;
    type Minus<R: Nat, C: Bit> = Push<U::Minus<R::Half, Carry<Not<B>, R::Odd, C>>, Low<B, R, C>>;
    type Less<R: Nat, C: Bit> = U::Less<R::Half, Carry<Not<B>, R::Odd, C>>;
    type Equal<R: Nat> = And<<B as BitEquals<R::Odd>>::Output, Equal<U, R::Half>>;
    type NonZero = B1;
    type Times<R: Nat> = <Push<U::Times<R>, B0> as Nat>::Plus<B::IfNat<R, U0>, B0>;
    type Over<R: Nat> = Push<U::Over<R>, Not<Less<Push<U::Rem<R>, B>, R>>>;
    type Rem<R: Nat> = Reduce<Push<U::Rem<R>, B>, R>;
}

pub type Push<N, B> = <N as Nat>::Push<B>;
pub type Equal<A, B> = <A as Equals<B>>::Output;
pub type Less<A, B> = <A as Nat>::Less<B, B0>;
type Low<B, R, C> = Xor<Xor<B, <R as Nat>::Odd>, C>;
type Reduce<N, R> = <Less<N, R> as Bit>::IfNat<N, <N as Nat>::Minus<R, B0>>;

pub trait Sealed {}
impl Sealed for Dyn {}
impl<N: Nat> Sealed for N {}

//! Checks on the static sizes at a Rust call. A `Dyn` passes, and is left to the check on entry.

use crate::dims::nat::{And, Bit, Less};
use crate::dims::report::{
    AxisDiffers, Differ, FieldsDiffer, HighRank, LowRank, Negative, Wrong, WrongField, WrongRank,
};
use crate::dims::{Dim, Versus};
use std::marker::PhantomData;

/// An axis of the parameter at position `P` of a function, and one of that at `Q`. After a `..S`
/// they count from the end.
pub struct At<Function, const P: usize, const AXIS: isize, const Q: usize, const Q_AXIS: isize>(
    PhantomData<Function>,
);

/// Names a function's parameter at position `P`.
pub trait Parameter<const P: usize> {
    /// A type declared in the function's body, whose path therefore prints as `function::name`.
    type Name;
}

/// A check that succeeded.
pub struct Pass;
pub struct Fail<Kind, At, A, B>(PhantomData<(Kind, At, A, B)>);

pub trait Outcome {
    type Then<Next: Outcome>: Outcome;
}

impl Outcome for Pass {
    type Then<Next: Outcome> = Next;
}

impl<Kind, At, A, B> Outcome for Fail<Kind, At, A, B> {
    type Then<Next: Outcome> = Self;
}

/// The first failure. A function chains all its checks into one bound, so a call has one error.
pub type Then<A, B> = <A as Outcome>::Then<B>;

/// The bound that a function puts on the outcome of its checks.
///
/// Both traits here are implemented only for all types at once. rustc would list any other
/// implementations in its error.
pub trait Holds {}

impl<Outcome> Holds for Outcome where (): Allows<Outcome> {}

/// `report` implements it for each failure, on a condition that never holds and words the error.
#[diagnostic::on_unimplemented(
    message = "the sizes at this call are not known to fit",
    note = "a generic size is known to equal only itself: pass `x.view()`, whose sizes are checked at \
            run time, or make the caller a graph function"
)]
pub trait Allows<Outcome> {}

impl<T> Allows<Pass> for T {}

/// Two axes have one size.
pub type Same<A, B, At> = Check<Unequal<A, B>, Differ, At, A, B>;
/// An axis of size `A` has the declared size `B`.
pub type Is<A, B, At> = Check<Unequal<A, B>, Wrong, At, A, B>;
/// As [`Same`], where the first size is a struct's parameter and so has no axis number.
pub type SameAxis<A, B, At> = Check<Unequal<A, B>, AxisDiffers, At, A, B>;
/// As [`Same`], where both are.
pub type SameField<A, B, At> = Check<Unequal<A, B>, FieldsDiffer, At, A, B>;
/// As [`Is`], where the size is a struct's parameter.
pub type IsField<A, B, At> = Check<Unequal<A, B>, WrongField, At, A, B>;
/// `A - B` is not negative.
pub type CanSub<A, B, At> = Check<Below<A, B>, Negative, At, A, B>;
/// A tensor with a `..S` has the rank `A`, which must be `B`, or at least or at most that.
pub type RankIs<A, B, At> = Check<Unequal<A, B>, WrongRank, At, A, B>;
/// See [`RankIs`].
pub type RankAtLeast<A, B, At> = Check<Below<A, B>, LowRank, At, A, B>;
/// See [`RankIs`].
pub type RankAtMost<A, B, At> = Check<Below<B, A>, HighRank, At, A, B>;

/// Fails if `Bad` is set.
type Check<Bad, Kind, At, A, B> = <Bad as Bit>::Fails<Kind, At, Value<A>, Value<B>>;
type BothKnown<A, B> = And<<A as Dim>::Known, <B as Dim>::Known>;
type Value<D> = <D as Dim>::Value;
type Unequal<A, B> = <A as Versus<B>>::Differs;
type Below<A, B> = And<BothKnown<A, B>, Less<Value<A>, Value<B>>>;

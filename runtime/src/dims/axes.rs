//! Taking a shape apart and putting one together, for the signature of a function with `..S`.

use crate::Shape;

/// The number of axes.
pub type Rank<S> = <S as Shape>::Rank;
/// The first axis.
pub type First<S> = <S as Shape>::First;
/// The last axis.
pub type Last<S> = <S as Shape>::Last;
/// All axes but the first.
pub type Tail<S> = <S as Shape>::Tail;
/// All axes but the last.
pub type Init<S> = <S as Shape>::Init;
/// The axis `D`, and then those of `S`.
pub type Prepend<S, D> = <S as Shape>::Prepend<D>;
/// The axes of `S`, and then `D`.
pub type Append<S, D> = <S as Shape>::Append<D>;
/// For each axis of two equal shapes, whichever size is static.
pub type UnifyShapes<A, B> = <A as Shape>::Unify<B>;

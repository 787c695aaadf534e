//! How two numbers combine in a reduction, and how a row of floats is folded in vectors.

use crate::engine::cpu::with_simd;
use crate::engine::math::{Float, Number};
use fearless_simd::{Simd, SimdFloat, SimdFloatElement, SimdMask, f32x8, f32x16, f64x4, f64x8};

/// How elements combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Prod,
    /// NaN propagates. For `bool` it is "any".
    Max,
    /// NaN propagates. For `bool` it is "all".
    Min,
    /// The `i64` position of the first NaN, or else of the first greatest element.
    ArgMax,
    /// The `i64` position of the first NaN, or else of the first least element.
    ArgMin,
}

impl Reduction {
    /// Each one, at the position that `as u8` gives.
    pub(super) const ALL: [Self; 6] =
        [Self::Sum, Self::Prod, Self::Max, Self::Min, Self::ArgMax, Self::ArgMin];
}

/// One of the first four [`Reduction`]s, as a const parameter, which cannot be an enum.
pub(super) type FoldOp = u8;
/// Adds.
pub const SUM: FoldOp = Reduction::Sum as u8;
pub(super) const PROD: FoldOp = Reduction::Prod as u8;
/// Takes the greater.
pub const MAX: FoldOp = Reduction::Max as u8;
/// Takes the lesser.
pub const MIN: FoldOp = Reduction::Min as u8;

/// An integer or a float that can be reduced.
pub trait Combine: Number {
    /// The identity of each [`FoldOp`].
    const IDENTITIES: [Self; 4];

    /// Integers wrap, and NaN propagates.
    fn combine<const OP: FoldOp>(self, other: Self) -> Self;
}

/// A float with the vectors that fold it. They have the same width on every CPU, so that the terms
/// of a sum have the same order.
pub trait FoldFloat: Combine + Float + SimdFloatElement {
    /// 512 bits.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// 256 bits.
    type HalfVector<S: Simd>: SimdFloat<S, Element = Self>;
    /// The lanes of a [`Self::Vector`].
    const LANES: usize = 64 / size_of::<Self>();
}

macro_rules! combine {
    ($($Int:ident)*; $($Float:ident $Vector:ident $HalfVector:ident),*) => {
        $(impl Combine for $Int {
            const IDENTITIES: [Self; 4] = [0, 1, $Int::MIN, $Int::MAX];

            #[inline(always)]
            fn combine<const OP: FoldOp>(self, other: Self) -> Self {
                match OP {
                    SUM => self.wrapping_add(other),
                    PROD => self.wrapping_mul(other),
                    MAX => self.max(other),
                    _ => self.min(other),
                }
            }
        })*

        $(impl Combine for $Float {
            const IDENTITIES: [Self; 4] = [0.0, 1.0, $Float::NEG_INFINITY, $Float::INFINITY];

            #[inline(always)]
            fn combine<const OP: FoldOp>(self, other: Self) -> Self {
                let extreme = match OP {
                    SUM => return self + other,
                    PROD => return self * other,
                    MAX => if self > other { self } else { other },
                    _ => if self < other { self } else { other },
                };
                // All ones is a NaN. Selecting `self` would become a masked store, which is slow.
                Self::from_bits(extreme.to_bits() | if self.is_nan() { !0 } else { 0 })
            }
        }

        impl FoldFloat for $Float {
            type Vector<S: Simd> = $Vector<S>;
            type HalfVector<S: Simd> = $HalfVector<S>;
        })*
    };
}
combine!(i8 i16 i32 i64 u8 u16 u32 u64; f32 f32x16 f32x8, f64 f64x8 f64x4);

/// The state of a fold along a row of floats: a partial result in each lane.
#[derive(Clone, Copy)]
pub struct LaneFold<S: Simd, V: SimdFloat<S>, const OP: FoldOp> {
    lanes: V,
    /// The lanes that have met NaN, which a vector's own maximum and minimum forget.
    nan: V::Mask,
}

impl<S: Simd, V: SimdFloat<S, Element: FoldFloat>, const OP: FoldOp> LaneFold<S, V, OP> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        let lanes = V::splat(simd, V::Element::IDENTITIES[OP as usize]);
        Self { lanes, nan: SimdMask::splat(simd, false) }
    }

    /// Takes in two vectors. They are combined first, which halves the chain of dependent steps.
    #[inline(always)]
    pub(super) fn push(&mut self, a: V, b: V) {
        if const { OP >= MAX } {
            self.nan |= a.is_nan() | b.is_nan();
        }
        self.lanes = match OP {
            SUM => self.lanes + (a + b),
            PROD => self.lanes * (a * b),
            MAX => self.lanes.max(a.max(b)),
            _ => self.lanes.min(a.min(b)),
        };
    }

    #[inline(always)]
    pub(super) fn finish(self) -> V::Element {
        match OP {
            SUM => self.lanes.reduce_sum(),
            PROD => self.lanes.reduce_product(),
            _ if self.nan.any_true() => Float::of(f64::NAN),
            MAX => self.lanes.reduce_max(),
            _ => self.lanes.reduce_min(),
        }
    }
}

/// Runs `body` with this CPU's vectors if `T` is a float, `i32` or `i64`. The rarer types get only
/// the baseline's vectors, which saves build time.
#[inline(always)]
pub(super) fn vectorized_if_common<T: Number>(body: impl FnOnce()) {
    use crate::engine::DType::{F32, F64, I32, I64};
    if const { matches!(T::DTYPE, F32 | F64 | I32 | I64) } {
        with_simd!(|_, _| body())
    } else {
        body()
    }
}

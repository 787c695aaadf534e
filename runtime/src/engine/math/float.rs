//! What lets an algorithm be written once for `f32` and `f64`, and the exact operations on them.

use super::coefficients::Coefficients;
use super::{Math, Number};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// `f32` or `f64`. The `bit_` methods treat a value as the unsigned integer with the same bits.
pub trait Float:
    Number
    + Coefficients
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The stored bits of the significand.
    const FRACTION_BITS: u32;
    /// The stored exponent of 1.
    const BIAS: u32;
    /// From this value on floats are 1 apart, so adding it to a smaller one rounds to an integer.
    const WHOLE: f64 = (1u64 << Self::FRACTION_BITS) as f64;

    /// The nearest value to `x`.
    fn of(x: f64) -> Self;
    fn of_bits(bits: u64) -> Self;
    fn bit_and(self, other: Self) -> Self;
    fn bit_xor(self, other: Self) -> Self;
    fn bit_add(self, other: Self) -> Self;
    fn bit_sub(self, other: Self) -> Self;
    fn bit_shl(self, count: u32) -> Self;
    fn bit_shr(self, count: u32) -> Self;
    fn has_sign_bit(self) -> bool;
    fn native_mul_add(self, b: Self, c: Self) -> Self;
    fn native_sqrt(self) -> Self;
    fn native_floor(self) -> Self;
    fn native_round(self) -> Self;

    /// The lesser of `self` and `limit`; a NaN stays.
    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        select(Self::of(limit) < self, Self::of(limit), self)
    }

    /// The greater of `self` and `limit`; a NaN stays.
    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        select(Self::of(limit) > self, Self::of(limit), self)
    }
}

macro_rules! floats {
    ($($ty:ident $bits:ident),*) => {$(
        impl Float for $ty {
            const FRACTION_BITS: u32 = $ty::MANTISSA_DIGITS - 1;
            const BIAS: u32 = $ty::MAX_EXP as u32 - 1;

            inlined! {
                fn of(x: f64) -> Self { x as $ty }
                fn of_bits(bits: u64) -> Self { Self::from_bits(bits as $bits) }
                fn bit_and(self, other: Self) -> Self {
                    Self::from_bits(self.to_bits() & other.to_bits())
                }
                fn bit_xor(self, other: Self) -> Self {
                    Self::from_bits(self.to_bits() ^ other.to_bits())
                }
                fn bit_add(self, other: Self) -> Self {
                    Self::from_bits(self.to_bits().wrapping_add(other.to_bits()))
                }
                fn bit_sub(self, other: Self) -> Self {
                    Self::from_bits(self.to_bits().wrapping_sub(other.to_bits()))
                }
                fn bit_shl(self, count: u32) -> Self {
                    Self::from_bits(self.to_bits().wrapping_shl(count))
                }
                fn bit_shr(self, count: u32) -> Self {
                    Self::from_bits(self.to_bits().wrapping_shr(count))
                }
                fn has_sign_bit(self) -> bool { self.is_sign_negative() }
                fn native_mul_add(self, b: Self, c: Self) -> Self { self.mul_add(b, c) }
                fn native_sqrt(self) -> Self { self.sqrt() }
                fn native_floor(self) -> Self { self.floor() }
                fn native_round(self) -> Self { self.round_ties_even() }
            }
        }
    )*};
}
floats!(f32 u32, f64 u64);

/// Chooses between two values that are both computed, so that there is nothing to branch around.
#[inline(always)]
pub(super) fn select<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}

/// The rounded sum and its error, where `large` is zero or has the greater exponent.
#[inline(always)]
pub(super) fn fast_two_sum<T: Float>(large: T, small: T) -> (T, T) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

impl Math<'_> {
    /// The square root, correctly rounded.
    #[inline(always)]
    pub fn sqrt<T: Float>(self, x: T) -> T {
        x.native_sqrt()
    }

    /// `1 / sqrt(x)`, within 1.5 ULP.
    #[inline(always)]
    pub fn rsqrt<T: Float>(self, x: T) -> T {
        T::ONE / x.native_sqrt()
    }

    /// The nearest integer, with ties going to the even one.
    #[inline(always)]
    pub fn round<T: Float>(self, x: T) -> T {
        if self.has_fma {
            return x.native_round();
        }
        let (size, whole) = (self.abs(x), T::of(T::WHOLE));
        select(size < whole, ((size + whole) - whole).with_sign_of(x), x)
    }

    /// The greatest integer that is not above `x`.
    #[inline(always)]
    pub fn floor<T: Float>(self, x: T) -> T {
        if self.has_fma {
            return x.native_floor();
        }
        let nearest = self.round(x);
        nearest - select(nearest > x, T::ONE, T::ZERO)
    }

    /// The least integer that is not below `x`.
    #[inline(always)]
    pub fn ceil<T: Float>(self, x: T) -> T {
        -self.floor(-x)
    }

    /// Whether `x` is neither infinite nor NaN.
    #[inline(always)]
    pub fn is_finite<T: Float>(self, x: T) -> bool {
        self.abs(x) < T::of(f64::INFINITY)
    }

    /// The polynomial with these coefficients, the constant one first.
    #[inline(always)]
    pub(super) fn polynomial<T: Float>(self, x: T, coefficients: &[T]) -> T {
        self.scaled_polynomial(x, coefficients, T::ONE)
    }

    /// The same with the fewest multiplications, for a loop that has enough else to do meanwhile.
    #[inline(always)]
    pub(super) fn horner<T: Float>(self, x: T, coefficients: &[T]) -> T {
        let &[ref lower @ .., mut value] = coefficients else { return T::ZERO };
        let mut rest = lower;
        while let &[ref lower @ .., coefficient] = rest {
            (value, rest) = (self.mul_add(value, x, coefficient), lower);
        }
        value
    }

    /// A polynomial times a constant power of two, which is folded into the coefficients.
    #[inline(always)]
    pub(super) fn scaled_polynomial<T: Float>(self, x: T, coefficients: &[T], scale: T) -> T {
        // Latency bounds these loops, and taking terms in pairs halves it. The constant term is
        // added last, so that only one rounding is as large as the result's.
        let square = x * x;
        let (mut value, mut rest) = match coefficients {
            [rest @ .., a, b] if rest.len() % 2 == 1 => {
                (self.mul_add(x, *b * scale, *a * scale), rest)
            }
            [rest @ .., a] => (*a * scale, rest),
            [] => return T::ZERO,
        };
        while let [lower @ .., a, b] = rest {
            let pair = self.mul_add(x, *b * scale, *a * scale);
            (value, rest) = (self.mul_add(value, square, pair), lower);
        }
        if let [constant] = rest { self.mul_add(value, x, *constant * scale) } else { value }
    }

    /// The rounded product and its error.
    #[inline(always)]
    pub(super) fn two_product<T: Float>(self, a: T, b: T) -> (T, T) {
        let product = a * b;
        if self.has_fma {
            return (product, a.native_mul_add(b, -product));
        }
        // Halves of the significands multiply without rounding.
        let mask = T::of_bits(u64::MAX << (T::FRACTION_BITS / 2 + 1));
        let (a_high, b_high) = (a.bit_and(mask), b.bit_and(mask));
        let (a_low, b_low) = (a - a_high, b - b_high);
        (product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low)
    }
}

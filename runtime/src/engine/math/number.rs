//! The operations that floats and integers share. Integers wrap, and never trap.

use super::Math;
use super::float::{Float, select};
use crate::Element;

/// An element type with arithmetic: `f32`, `f64` or an integer.
pub trait Number: Element {
    const ZERO: Self;
    const ONE: Self;
    const IS_FLOAT: bool;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn magnitude(self) -> Self;
    fn times_plus(self, b: Self, c: Self, m: Math) -> Self;
    fn quotient(self, other: Self, m: Math) -> Self;
    fn floor_quotient(self, other: Self, m: Math) -> Self;
    fn remainder(self, other: Self, m: Math) -> Self;
    /// Gives a float, even a zero, the sign of `other`. An integer stays as it is.
    fn with_sign_of(self, other: Self) -> Self;
    fn power(self, other: Self, m: Math) -> Self;
}

macro_rules! floats {
    ($($ty:ident $remainder:ident),*) => {$(
        impl Number for $ty {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const IS_FLOAT: bool = true;

            inlined! {
                fn plus(self, other: Self) -> Self { self + other }
                fn minus(self, other: Self) -> Self { self - other }
                fn times(self, other: Self) -> Self { self * other }
                fn magnitude(self) -> Self { self.abs() }
                fn times_plus(self, b: Self, c: Self, m: Math) -> Self {
                    if m.has_fma { self.mul_add(b, c) } else { self * b + c }
                }
                fn quotient(self, other: Self, _: Math) -> Self { self / other }

                fn floor_quotient(self, other: Self, m: Math) -> Self {
                    // Division may round up to a whole number, which the exact remainder shows.
                    let whole = m.floor(self / other);
                    let rest = match m.has_fma || size_of::<Self>() == 8 {
                        true => whole.mul_add(-other, self),
                        false => (f64::from(self) - f64::from(whole) * f64::from(other)) as Self,
                    };
                    // Zero times an infinite divisor is NaN.
                    let rest = select(whole == 0.0, self, rest);
                    let is_exact = whole.abs() <= 2.0 * Self::WHOLE as Self;
                    let floor = whole - select(has_opposite_sign(rest, other) & is_exact, 1.0, 0.0);
                    select(m.is_finite(self) | (other == 0.0), floor, Self::NAN)
                }

                fn with_sign_of(self, other: Self) -> Self { self.copysign(other) }
                fn remainder(self, other: Self, m: Math) -> Self { $remainder(m, self, other) }
                fn power(self, other: Self, m: Math) -> Self { m.float_pow(self, other) }
            }
        }
    )*};
}
floats!(f32 remainder_f32, f64 remainder_f64);

/// Long division, with digits that are short enough to keep every step exact in an `f64`.
#[inline(always)]
fn remainder_f32(m: Math, a: f32, b: f32) -> f32 {
    // No quotient of two `f32`s reaches 2^280.
    let (digits, bits) = if m.has_fma { (6, 47) } else { (10, 28) };
    let (mut rest, divisor) = (f64::from(a.abs()), f64::from(b.abs()));
    let inverse = 1.0 / divisor;
    for place in (0..digits).rev() {
        // Adding this rounds to a multiple of the digit's place value.
        let rounder = f64::from_bits((1.5 * f64::WHOLE).to_bits() + ((place * bits) << 52));
        let digit = m.mul_add(rest, inverse, rounder) - rounder;
        rest = m.mul_add(digit, -divisor, rest);
    }
    let rest = rest + select(rest < 0.0, divisor, 0.0);
    select(a.abs() < b.abs(), a, (rest as f32).copysign(a))
}

/// One step of long division where that is enough. The other case is a call, so it is scalar.
#[inline(always)]
fn remainder_f64(m: Math, a: f64, b: f64) -> f64 {
    let quotient = m.floor(a.abs() / b.abs());
    if !(m.has_fma & (quotient < f64::WHOLE) & m.is_finite(b)) {
        return long_remainder(a, b);
    }
    // Division may have rounded up to a whole number.
    let rest = m.mul_add(-quotient, b.abs(), a.abs());
    (rest + select(rest < 0.0, b.abs(), 0.0)).copysign(a)
}

/// A function of its own, or LLVM would compute it for every element and then choose.
#[cold]
#[inline(never)]
fn long_remainder(a: f64, b: f64) -> f64 {
    a % b
}

macro_rules! integers {
    ($($ty:ident in $float:ident),*) => {$(
        impl Number for $ty {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const IS_FLOAT: bool = false;

            inlined! {
                fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
                fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
                fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
                fn magnitude(self) -> Self { select(self < Self::ZERO, self.wrapping_neg(), self) }
                fn times_plus(self, b: Self, c: Self, _: Math) -> Self { self.times(b).plus(c) }
                fn with_sign_of(self, _: Self) -> Self { self }

                fn quotient(self, other: Self, m: Math) -> Self {
                    if m.is_scalar {
                        return if other == 0 { 0 } else { self.wrapping_div(other) };
                    }
                    if Self::BITS == 64 {
                        // LLVM uses a quicker division if both fit 32 bits. With magnitudes, that
                        // branch does not depend on the signs.
                        let size = self.magnitude() as u64 / (other.magnitude() as u64).max(1);
                        let differ = (self < Self::ZERO) != (other < Self::ZERO);
                        return (size as Self ^ Self::from(differ).wrapping_neg()).plus(differ.into());
                    }
                    // Vectors divide only floats. This type is precise enough that a quotient
                    // never rounds up to an integer.
                    let ratio = self as $float / other as $float;
                    let whole = m.floor(ratio.abs()).copysign(ratio);
                    (whole + 1.5 * $float::WHOLE as $float).to_bits() as Self
                }

                fn floor_quotient(self, other: Self, m: Math) -> Self {
                    let rounded_up = has_opposite_sign(self.remainder(other, m), other);
                    self.quotient(other, m).minus(Self::from(rounded_up))
                }

                fn remainder(self, other: Self, m: Math) -> Self {
                    if m.is_scalar && other != 0 {
                        return self.wrapping_rem(other);
                    }
                    self.minus(self.quotient(other, m).times(other))
                }

                fn power(self, other: Self, _: Math) -> Self {
                    let (mut result, mut square, mut bits) = (Self::ONE, self, other);
                    for _ in 0..Self::BITS {
                        // A fixed count vectorises, which gains nothing for 64-bit products.
                        if Self::BITS == 64 && bits == 0 {
                            break;
                        }
                        result = result.times(select(bits & 1 == 1, square, 1));
                        (square, bits) = (square.times(square), bits >> 1);
                    }
                    result
                }
            }
        }
    )*};
}
integers!(i8 in f32, i16 in f32, i32 in f64, i64 in f64);
integers!(u8 in f32, u16 in f32, u32 in f64, u64 in f64);

/// Whether a remainder is nonzero and differs in sign from its divisor.
#[inline(always)]
fn has_opposite_sign<T: Number>(remainder: T, divisor: T) -> bool {
    (remainder != T::ZERO) & ((remainder < T::ZERO) != (divisor < T::ZERO))
}

/// The rounded sum and its rounding error, which is 0 if the sum is not finite.
#[inline(always)]
pub(crate) fn two_sum<T: Number>(a: T, b: T) -> (T, T) {
    let sum = a.plus(b);
    let of_b = sum.minus(a);
    let lost = a.minus(sum.minus(of_b)).plus(b.minus(of_b));
    (sum, select(lost.times(T::ZERO) == T::ZERO, lost, T::ZERO))
}

impl Math<'_> {
    /// `a * b + c`, rounded once where that is the faster way.
    #[inline(always)]
    pub fn mul_add<T: Number>(self, a: T, b: T, c: T) -> T {
        a.times_plus(b, c, self)
    }

    /// Whether `x` is NaN, which only a float can be.
    #[inline(always)]
    #[allow(clippy::eq_op)]
    pub fn is_nan<T: Element>(self, x: T) -> bool {
        x != x
    }

    /// The absolute value. The least signed integer is its own.
    #[inline(always)]
    pub fn abs<T: Number>(self, x: T) -> T {
        x.magnitude()
    }

    /// 1 or -1, or `x` itself if it is zero or NaN.
    #[inline(always)]
    pub fn sign<T: Number>(self, x: T) -> T {
        select(x > T::ZERO, T::ONE, select(x < T::ZERO, T::ZERO.minus(T::ONE), x))
    }

    /// The lesser value, or NaN if either is. A constant is cheaper as `b`.
    #[inline(always)]
    pub fn minimum<T: Element>(self, a: T, b: T) -> T {
        select(self.is_nan(b), b, select(b < a, b, a))
    }

    /// The greater value, or NaN if either is. A constant is cheaper as `b`.
    #[inline(always)]
    pub fn maximum<T: Element>(self, a: T, b: T) -> T {
        select(self.is_nan(b), b, select(b > a, b, a))
    }

    /// `a / b`. An integer divided by zero gives an arbitrary value.
    #[inline(always)]
    pub fn div<T: Number>(self, a: T, b: T) -> T {
        a.quotient(b, self)
    }

    /// `a % b`, which is exact and has the sign of `a`.
    #[inline(always)]
    pub fn rem<T: Number>(self, a: T, b: T) -> T {
        a.remainder(b, self)
    }

    /// The exact `a / b`, rounded down to an integer. As in Python, an infinite `a` gives NaN.
    #[inline(always)]
    pub fn floor_div<T: Number>(self, a: T, b: T) -> T {
        a.floor_quotient(b, self)
    }

    /// The remainder that has the sign of `b`.
    #[inline(always)]
    pub fn floor_mod<T: Number>(self, a: T, b: T) -> T {
        let remainder = a.remainder(b, self);
        // Scalar code would branch on the signs, and often guess wrong.
        std::hint::select_unpredictable(
            has_opposite_sign(remainder, b),
            remainder.plus(b),
            remainder,
        )
        .with_sign_of(b)
    }

    /// `a` to the power `b`. Floats have C's special cases and are within 2 ULP. An integer to a
    /// negative power gives an arbitrary value.
    #[inline(always)]
    pub fn pow<T: Number>(self, a: T, b: T) -> T {
        a.power(b, self)
    }
}

//! Logarithms, the inverse hyperbolic functions, and powers of floats.

use super::Math;
use super::coefficients::{EXP2, LOG2};
use super::float::{Float, fast_two_sum, select};
use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_E};

/// `(n, m)` such that a positive normal `x` is `2^n m`, with `m` between `√½` and `√2`, if `bias`
/// is `WHOLE + BIAS`. A greater `bias` is subtracted from `n`.
#[inline(always)]
fn split_normal<T: Float>(x: T, bias: T) -> (T, T) {
    let (whole, least) = (T::of(T::WHOLE), T::of(FRAC_1_SQRT_2));
    let shifted = x.bit_add(T::ONE.bit_sub(least));
    let fraction = shifted.bit_and(T::of_bits((1 << T::FRACTION_BITS) - 1));
    (shifted.bit_shr(T::FRACTION_BITS).bit_add(whole) - bias, fraction.bit_add(least))
}

/// `(n, f)` such that a positive finite `x` is `2^n (1 + f)`, with `1 + f` between `√½` and `√2`.
#[inline(always)]
fn split<T: Float>(x: T) -> (T, T) {
    let subnormal = x < T::of_bits(1 << T::FRACTION_BITS);
    let normal = x * select(subnormal, T::of(T::WHOLE), T::ONE);
    let bias = T::WHOLE + T::BIAS as f64;
    let bias = select(subnormal, T::of(bias + T::FRACTION_BITS as f64), T::of(bias));
    let (n, significand) = split_normal(normal, bias);
    (n, significand - T::ONE)
}

/// `log` if `x` is positive and finite, or else the logarithm of that special value.
#[inline(always)]
fn with_special_cases<T: Float>(x: T, log: T) -> T {
    let log = select(x < T::of(f64::INFINITY), log, x);
    select(x > T::ZERO, log, select(x == T::ZERO, T::of(f64::NEG_INFINITY), T::of(f64::NAN)))
}

impl Math<'_> {
    /// `ln(1 + f) - f + addend`, for an `f` from [`split`].
    #[inline(always)]
    fn log_tail<T: Float>(self, f: T, addend: T) -> T {
        // ln(1 + f) is 2 atanh(s), whose first term 2s is f - s f.
        let s = f / (f + T::of(2.0));
        let square = s * s;
        self.mul_add(s, self.mul_add(square, self.polynomial(square, T::LOG), -f), addend)
    }

    /// `ln(2^n (1 + f))`.
    #[inline(always)]
    fn split_log<T: Float>(self, n: T, f: T) -> T {
        self.mul_add(n, T::LN_2_HIGH, f + self.log_tail(f, n * T::LN_2_LOW))
    }

    /// The natural logarithm, within 2 ULP.
    #[inline(always)]
    pub fn log<T: Float>(self, x: T) -> T {
        let (n, f) = split(x);
        with_special_cases(x, self.split_log(n, f))
    }

    /// `ln(1 + x)`, plus `ln 2` if it `doubles`.
    #[inline(always)]
    fn doubled_log1p<T: Float>(self, x: T, doubles: bool) -> T {
        let (sum, bias) = (T::ONE + x, T::WHOLE + T::BIAS as f64);
        let (n, significand) = split_normal(sum, select(doubles, T::of(bias - 1.0), T::of(bias)));
        // What the sum rounded away is scaled as the sum was. The greatest scale needs two steps.
        let scale = T::of(4.0).bit_add(significand).bit_sub(sum);
        let lost = (x - (sum - T::ONE)) * scale;
        let f = self.mul_add(lost, T::of(0.25), significand - T::ONE);
        with_special_cases(sum, self.split_log(n, f))
    }

    /// `ln(1 + x)`, within 2 ULP.
    #[inline(always)]
    pub fn log1p<T: Float>(self, x: T) -> T {
        self.doubled_log1p(x, false).with_sign_of(x)
    }

    /// The logarithm to base 2, within 2.5 ULP, and exact for a power of 2.
    #[inline(always)]
    pub fn log2<T: Float>(self, x: T) -> T {
        let (n, f) = split(x);
        with_special_cases(x, self.mul_add(self.log_tail(f, f), T::of(LOG2_E), n))
    }

    /// The logarithm to base 10, within 2.5 ULP, and whole for a power of 10 that is not subnormal.
    #[inline(always)]
    pub fn log10<T: Float>(self, x: T) -> T {
        let (n, f) = split(x);
        let rest = self.mul_add(self.log_tail(f, f), T::of(LOG10_E), n * T::LOG10_2_LOW);
        with_special_cases(x, self.mul_add(n, T::LOG10_2_HIGH, rest))
    }

    /// `ln(1 + excess)`, or `ln 2x` where `x` is so large that the excess may have overflowed.
    #[inline(always)]
    fn log_of_hyperbola<T: Float>(self, x: T, excess: T) -> T {
        let is_large = x > T::of(T::WHOLE);
        self.doubled_log1p(select(is_large, x, excess), is_large)
    }

    /// The inverse hyperbolic sine, within 2.5 ULP.
    #[inline(always)]
    pub fn asinh<T: Float>(self, x: T) -> T {
        let size = self.abs(x);
        let root = self.mul_add(size, size, T::ONE).native_sqrt();
        let excess = self.mul_add(size, size / (root + T::ONE), size);
        self.log_of_hyperbola(size, excess).with_sign_of(x)
    }

    /// The inverse hyperbolic cosine, within 3 ULP.
    #[inline(always)]
    pub fn acosh<T: Float>(self, x: T) -> T {
        let over = select(x < T::ONE, T::of(f64::NAN), x - T::ONE);
        self.log_of_hyperbola(x, over + self.mul_add(over, over, over + over).native_sqrt())
    }

    /// The inverse hyperbolic tangent, within 3 ULP.
    #[inline(always)]
    pub fn atanh<T: Float>(self, x: T) -> T {
        let size = self.abs(x);
        self.doubled_log1p((size + size) / (T::ONE - size), false) * T::of(0.5).with_sign_of(x)
    }

    /// `ln x` as a sum of two floats, since a power magnifies its error by up to the largest
    /// exponent.
    #[inline(always)]
    fn precise_log<T: Float>(self, x: T) -> (T, T) {
        // ln(1 + f) = 2s + s³ (2/3 + s² P(s²)), where s = f / (2 + f).
        let (n, f) = split(x);
        let inverse = T::ONE / (f + T::of(2.0));
        let s = f * inverse;
        let (sf, sf_low) = self.two_product(s, f);
        let s_low = (f - (s + s) - sf - sf_low) * inverse;

        let (square, square_low) = self.two_product(s, s);
        let (cube, cube_low) = self.two_product(square, s);
        let cube_low = self.mul_add(square_low, s, cube_low);
        let series = self.mul_add(square, self.polynomial(square, T::POW), T::TWO_THIRDS_LOW);
        let (factor, factor_low) = fast_two_sum(T::of(2.0 / 3.0), series);
        let (tail, low) = self.two_product(cube, factor);
        let low = self.mul_add(cube_low, factor, self.mul_add(cube, factor_low, low));
        let slope = self.polynomial(square, &[T::of(2.0); 3]);
        let low = self.mul_add(s_low, slope, low);

        let (head, head_low) = fast_two_sum(n * T::LN_2_HIGH, s + s);
        let (high, high_low) = fast_two_sum(head, tail);
        (with_special_cases(x, high), self.mul_add(n, T::LN_2_LOW, low + head_low + high_low))
    }

    /// A power of one `f32` by another, for which an `f64` has digits and exponents to spare.
    #[inline(always)]
    fn pow_f32(self, size: f64, y: f64) -> f64 {
        let (n, significand) = split_normal(size, f64::WHOLE + f64::from(f64::BIAS));
        let n = select(size == 0.0, f64::NEG_INFINITY, select(size < f64::INFINITY, n, size));
        let s = (significand - 1.0) / (significand + 1.0);
        let log = self.mul_add(s, self.polynomial(s * s, &LOG2), n);
        let exponent = (log * y).at_least(-160.0).at_most(160.0);
        let rounder = 1.5 * f64::WHOLE + f64::from(f64::BIAS);
        let rounded = exponent + rounder;
        self.polynomial(exponent - (rounded - rounder), &EXP2) * rounded.bit_shl(f64::FRACTION_BITS)
    }

    #[inline(always)]
    pub(super) fn float_pow<T: Float>(self, x: T, y: T) -> T {
        let size = self.abs(x);
        let half = y * T::of(0.5);
        let (whole, even) = (self.round(y) == y, self.round(half) == half);
        let sign = select(whole & !even, T::ONE.with_sign_of(x), T::ONE);
        // Infinity times zero is NaN, so only a finite `x` counts as negative.
        let imaginary = !whole & (self.mul_add(x, T::ZERO, x) < T::ZERO);
        let factor = select(imaginary, T::of(f64::NAN), sign);
        let power = if const { size_of::<T>() == 4 } {
            T::of(self.pow_f32(size.into(), y.into()))
        } else {
            let (log, log_low) = self.precise_log(size);
            let (high, low) = self.two_product(log, y);
            self.precise_exp(high, self.mul_add(log_low, y, low))
        };
        select((y == T::ZERO) | (size == T::ONE), T::ONE, power) * factor
    }
}

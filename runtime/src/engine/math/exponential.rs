//! The exponential, and the functions that are built on it.

use super::Math;
use super::float::{Float, fast_two_sum, select};
use std::f64::consts::{LN_2, LOG2_E};

/// `2^n` is applied as two factors, one of them `2^±HEADROOM`, since the results span more
/// exponents than one float has: from the least subnormal up to infinity.
const HEADROOM: u32 = 60;
const SHRINK: f64 = 1.0 / (1u64 << HEADROOM) as f64;

/// Beyond this, `1 + exp(-x)` rounds to 1.
const SATURATED: f64 = 40.0;

/// The argument at which the factor `2^(n + HEADROOM)` has the bits of zero. Clamping to it gives
/// very negative arguments an exact 0, without the slow arithmetic of subnormals.
#[inline(always)]
fn lowest<T: Float>() -> f64 {
    -LN_2 * (T::BIAS + HEADROOM) as f64
}

/// An argument whose exponential has just overflowed.
#[inline(always)]
fn highest<T: Float>() -> f64 {
    LN_2 * (T::BIAS + 2) as f64
}

/// `value * 2^n`, given a float whose exponent field is `n` plus twice the bias.
#[inline(always)]
fn scale<T: Float>(value: T, exponent: T, shrinks: bool) -> T {
    let headroom = select(shrinks, T::of(SHRINK), T::of(1.0 / SHRINK));
    value * exponent.bit_sub(headroom) * headroom
}

impl Math<'_> {
    /// The integer `n` nearest to `x * factor`, and a float whose stored exponent is `n + bias`.
    #[inline(always)]
    fn round_to_exponent<T: Float>(self, x: T, factor: f64, bias: u32) -> (T, T) {
        let rounder = T::of(1.5 * T::WHOLE + bias as f64);
        let rounded = self.mul_add(x, T::of(factor), rounder);
        (rounded - rounder, rounded.bit_shl(T::FRACTION_BITS))
    }

    /// `x - n ln 2`.
    #[inline(always)]
    fn reduce<T: Float>(self, x: T, n: T) -> T {
        self.mul_add(n, -T::LN_2_LOW, self.mul_add(n, -T::LN_2_HIGH, x))
    }

    /// `exp(r) - 1` for `|r| <= ln 2 / 2`.
    #[inline(always)]
    fn small_expm1<T: Float>(self, r: T) -> T {
        self.mul_add(r * r, self.polynomial(r, T::EXPM1), r)
    }

    /// `e^x`, within 3 ULP.
    #[inline(always)]
    pub fn exp<T: Float>(self, x: T) -> T {
        let x = x.at_least(lowest::<T>()).at_most(highest::<T>());
        let (n, exponent) = self.round_to_exponent(x, LOG2_E, 2 * T::BIAS);
        scale(self.polynomial(self.reduce(x, n), T::EXP), exponent, x.has_sign_bit())
    }

    /// A shorter [`exp`](Self::exp) for an `x` that is at most 0, or NaN, as in a softmax. It is
    /// within 7 ULP, and nears that only where the result is about to underflow.
    #[inline(always)]
    pub fn exp_nonpositive<T: Float>(self, x: T) -> T {
        let (value, power) =
            self.exp_factors(x.at_least(lowest::<T>()), 1.0, T::BIAS + HEADROOM, SHRINK);
        value * power
    }

    /// `e^(rate * x)` as a number near `scale`, and a power of two whose exponent has this bias.
    /// The rate and the scale are constant powers of two, which fold into the coefficients.
    #[inline(always)]
    fn exp_factors<T: Float>(self, x: T, rate: f64, bias: u32, scale: f64) -> (T, T) {
        let (n, power) = self.round_to_exponent(x, rate * LOG2_E, bias);
        let step = T::of(-1.0 / rate);
        // Using `ln 2` as one `f32`, and not as two parts, costs 1 ULP for each 30 of `rate * x`.
        let is_short = self.has_fma && size_of::<T>() == 4;
        let r = if is_short {
            self.mul_add(n, T::of(LN_2) * step, x)
        } else {
            self.mul_add(n, T::LN_2_LOW * step, self.mul_add(n, T::LN_2_HIGH * step, x))
        };
        // This is short enough to be bound by its multiplications, and Horner's rule has fewest.
        let mut degree = T::EXP.len() - 1;
        let mut factor = scale * rate.powi(degree as i32);
        let mut value = T::EXP[degree] * T::of(factor);
        while degree > 0 {
            (degree, factor) = (degree - 1, factor / rate);
            value = self.mul_add(value, r, T::EXP[degree] * T::of(factor));
        }
        (value, power)
    }

    /// `e^(high + low)` for a tiny `low`, with little error besides the last rounding.
    #[inline(always)]
    pub(super) fn precise_exp<T: Float>(self, high: T, low: T) -> T {
        let x = high.at_least(lowest::<T>()).at_most(highest::<T>());
        let (n, exponent) = self.round_to_exponent(x, LOG2_E, 2 * T::BIAS);
        let low = self.mul_add(n, -T::LN_2_LOW, select(x == high, low, T::ZERO));
        let (r, r_low) = fast_two_sum(self.mul_add(n, -T::LN_2_HIGH, x), low);
        let (head, head_low) = fast_two_sum(T::ONE, r);
        let errors = self.mul_add(r_low, head, head_low);
        let tail = self.mul_add(r * r, self.polynomial(r, T::EXPM1), errors);
        scale(head + tail, exponent, x.has_sign_bit())
    }

    /// `e^x - 1`, within 2.5 ULP.
    #[inline(always)]
    pub fn expm1<T: Float>(self, x: T) -> T {
        let clamped = x.at_least(-SATURATED).at_most(highest::<T>());
        // A quarter of the result is computed, since `2^n` overflows before the result does.
        let (n, quarter) = self.round_to_exponent(clamped, LOG2_E, T::BIAS - 2);
        let small = self.small_expm1(self.reduce(clamped, n));
        let result = self.mul_add(small, quarter, quarter - T::of(0.25)) * T::of(4.0);
        select(self.abs(x) < T::of(SHRINK), x, result)
    }

    /// `(e^size - 1) / 2`, which overflows only where `sinh` and `cosh` do.
    #[inline(always)]
    fn half_expm1<T: Float>(self, size: T) -> T {
        let clamped = size.at_most(highest::<T>() + 0.25);
        let (n, eighth) = self.round_to_exponent(clamped, LOG2_E, T::BIAS - 3);
        let small = self.small_expm1(self.reduce(clamped, n));
        self.mul_add(small, eighth, eighth - T::of(0.125)) * T::of(4.0)
    }

    /// The hyperbolic sine, within 3 ULP.
    #[inline(always)]
    pub fn sinh<T: Float>(self, x: T) -> T {
        let (size, half) = (self.abs(x), T::of(0.5));
        let rising = self.half_expm1(size);
        let bounded = rising.at_most(T::WHOLE);
        let result = self.mul_add(bounded / (bounded + half), half, rising);
        select(size < T::of(SHRINK), size, result).with_sign_of(x)
    }

    /// The hyperbolic cosine, within 3 ULP.
    #[inline(always)]
    pub fn cosh<T: Float>(self, x: T) -> T {
        let rising = self.half_expm1(self.abs(x)) + T::of(0.5);
        rising + T::of(0.25) / rising
    }

    /// The hyperbolic tangent, within 3.5 ULP.
    #[inline(always)]
    pub fn tanh<T: Float>(self, x: T) -> T {
        // The formula for the tanh of a sum, where tanh(n ln 2 / 2) is (2^n - 1) / (2^n + 1).
        let size = self.abs(x).at_most(SATURATED / 2.0);
        let (n, power) = self.round_to_exponent(size, 2.0 * LOG2_E, T::BIAS);
        let r = self.mul_add(n, T::of(-LN_2 / 2.0), size);
        let small = self.mul_add(r * r * r, self.polynomial(r * r, T::TANH), r);
        let (less, more) = (power - T::ONE, power + T::ONE);
        (self.mul_add(more, small, less) / self.mul_add(less, small, more)).with_sign_of(x)
    }

    /// `1 / (1 + e^-x)`, within 8 ULP.
    #[inline(always)]
    pub fn sigmoid<T: Float>(self, x: T) -> T {
        self.logistic(x, 1.0)
    }

    /// `1 + tanh(x)`, within 8 ULP however small it is, and quicker than `tanh` alone.
    #[inline(always)]
    pub fn one_plus_tanh<T: Float>(self, x: T) -> T {
        self.logistic(x, 2.0)
    }

    /// `k / (1 + e^(-k x))`, for a constant power of two.
    #[inline(always)]
    fn logistic<T: Float>(self, x: T, k: f64) -> T {
        // Numerator and divisor are both scaled down, so that the divisor overflows only where the
        // result is 0. At the lower limit, the power's bits are those of infinity.
        let x = x.at_least(-LN_2 * (T::BIAS + 1 + HEADROOM) as f64 / k).at_most(SATURATED / k);
        let (value, power) = self.exp_factors(x, -k, T::BIAS - HEADROOM, 1.0);
        T::of(k * SHRINK) / self.mul_add(value, power, T::of(SHRINK))
    }

    /// The error function, within 3 ULP.
    #[inline(always)]
    pub fn erf<T: Float>(self, x: T) -> T {
        let size = self.abs(x).at_most(T::ERF_SATURATED.into());
        let log_erfc = self.mul_add(size, self.polynomial(size, T::ERF), -size);
        let (n, power) = self.round_to_exponent(log_erfc, LOG2_E, T::BIAS);
        let small = self.small_expm1(self.mul_add(n, T::of(-LN_2), log_erfc));
        self.mul_add(small, power, power - T::ONE).with_sign_of(x)
    }

    /// `1 - erf(x)`, within 6.5 ULP however small it is.
    #[inline(always)]
    pub fn erfc<T: Float>(self, x: T) -> T {
        let size = self.abs(x).at_most((-lowest::<T>()).sqrt());
        let (square, square_low) = self.two_product(size, -size);
        let (n, power) = self.round_to_exponent(square, LOG2_E, T::BIAS + HEADROOM);
        let r = self.reduce(square, n) + square_low;
        let gaussian = self.scaled_polynomial(r, T::EXP, T::of(SHRINK));
        // The divisor is nearly a line, so the polynomials' roundings hardly reach the result.
        let line = self.mul_add(size, T::of(1.75), T::ONE);
        let above = size * self.polynomial(size, T::ERFC_ABOVE);
        let below = self.polynomial(size, T::ERFC_BELOW);
        let tail = gaussian * (below / self.mul_add(line, below, above)) * power;
        select(x.has_sign_bit(), T::of(2.0) - tail, tail)
    }

    /// The chance that a standard normal number is below `x`, as in a GELU. It is within `8 + x²` ULP
    /// for a negative `x`, like any formula that rounds `x²` or `x / √2`, and else within 8.
    #[inline(always)]
    pub fn normal_cdf<T: Float>(self, x: T) -> T {
        let size = self.abs(x).at_most((-2.0 * lowest::<T>()).sqrt());
        let (value, power) = self.exp_factors(size * size, -0.5, T::BIAS + HEADROOM, SHRINK);
        let above = self.horner(size, T::NORMAL_ABOVE);
        let tail = value * (above / self.horner(size, T::NORMAL_BELOW) * power);
        select(x.has_sign_bit(), tail, T::ONE - tail)
    }
}

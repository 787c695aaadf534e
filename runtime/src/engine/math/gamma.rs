//! The logarithm of the gamma function, and its derivatives.
//!
//! All are computed in `f64`. At negative arguments they are differences of two terms, so near
//! their zeros there the bounds of an `f64` are in ULP of the greater term.

use super::Math;
use super::coefficients::{
    DIGAMMA_ABOVE, DIGAMMA_BELOW, DIGAMMA_ROOT, DIGAMMA_SERIES, EULER_MACLAURIN, LGAMMA_ABOVE,
    LGAMMA_BELOW, SINC, STIRLING,
};
use super::float::{Float, select};

/// From here on the asymptotic series serve. `coefficients.py` has the same number.
const LARGE: f64 = 8.0;
/// `ln √2π - 1/2`.
const STIRLING_CONSTANT: f64 = 0.4189385332046727;
/// How many terms of a zeta function are summed before the rest is taken as an integral.
const ZETA_TERMS: u32 = 10;

impl Math<'_> {
    /// `sin(πx) / π`, for `|x| <= 1/2`.
    #[inline(always)]
    fn scaled_sine(self, x: f64) -> f64 {
        x * self.polynomial(x * x, &SINC)
    }

    /// `ln |Γ(x)|`, within 1 ULP for an `f32` and 8 for an `f64`. It is infinite at each pole.
    #[inline(always)]
    pub fn lgamma<T: Float>(self, x: T) -> T {
        let x: f64 = x.into();
        let (size, log) = (x.abs(), self.log(x.abs()));
        // Near 0 it is `lgamma(x + 1) - ln |x|`. The zeros at 1 and 2 are factors, so they are exact.
        let is_small = size < 0.5;
        let past_one = select(is_small, x, size - 1.0);
        let zeros = past_one * select(is_small, x - 1.0, size - 2.0);
        let [above, below] = [
            self.polynomial(past_one + 0.5, &LGAMMA_ABOVE),
            self.polynomial(past_one + 0.5, &LGAMMA_BELOW),
        ];
        // One division serves both ranges.
        let is_large = size >= LARGE;
        let quotient =
            select(is_large, 1.0, below) / select(is_large, size, self.mul_add(below, 1.25, above));
        let series = self.polynomial(quotient * quotient, &STIRLING);
        let large =
            self.mul_add(size - 0.5, log - 1.0, self.mul_add(quotient, series, STIRLING_CONSTANT));
        let direct =
            select(is_large, large, self.mul_add(zeros, quotient, select(is_small, -log, 0.0)));

        let sine = self.scaled_sine((size - self.round(size)).abs());
        let reflected = -self.log(size * sine) - direct;
        let is_pole = (sine == 0.0) | (size == f64::INFINITY);
        T::of(select(x <= -0.5, select(is_pole, f64::INFINITY, reflected), direct))
    }

    /// The derivative of `lgamma`, within 1 ULP for an `f32` and 8 for an `f64`. It is infinite at
    /// 0, and NaN at the other poles.
    #[inline(always)]
    pub fn digamma<T: Float>(self, x: T) -> T {
        let x: f64 = x.into();
        let y = select(x < 0.0, 1.0 - x, x);
        let is_large = y >= LARGE;
        let above = (y - DIGAMMA_ROOT[0] - DIGAMMA_ROOT[1]) * self.polynomial(y, &DIGAMMA_ABOVE);
        let below = select(is_large, 1.0, self.polynomial(y, &DIGAMMA_BELOW));
        let quotient = select(is_large, 1.0, above) / (y * below);
        let series = self.polynomial(quotient * quotient, &DIGAMMA_SERIES);
        let large = self.mul_add(-quotient, self.mul_add(quotient, series, 0.5), self.log(y));
        let direct = select(is_large, large, quotient);

        let part = x - self.round(x);
        let cotangent = self.scaled_sine(0.5 - part.abs()) / self.scaled_sine(part);
        let reflected = self.mul_add(cotangent, -std::f64::consts::PI, direct);
        T::of(select(x < 0.0, select(part == 0.0, f64::NAN, reflected), direct))
    }

    /// Hurwitz's zeta function, the sum of `(x + k)^-order` from `k = 0`, for an `x` that is not
    /// negative. `order` is a whole constant from 2 on. Up to order 4 it is within 8 ULP.
    #[inline(always)]
    pub fn zeta<T: Float>(self, x: T, order: T) -> T {
        let (x, order): (f64, f64) = (x.into(), order.into());
        let inverse = 1.0 / (x + f64::from(ZETA_TERMS));
        let (mut coefficients, mut rising) = (EULER_MACLAURIN, order);
        for (k, coefficient) in (0..).zip(&mut coefficients) {
            *coefficient *= rising;
            rising *= (order + f64::from(2 * k + 1)) * (order + f64::from(2 * k + 2));
        }
        let series = self.mul_add(inverse, self.polynomial(inverse * inverse, &coefficients), 0.5);
        let mut sum =
            inverse.powi(order as i32 - 1) * self.mul_add(inverse, series, 1.0 / (order - 1.0));
        for k in (0..ZETA_TERMS).rev() {
            sum += (1.0 / (x + f64::from(k))).powi(order as i32);
        }
        T::of(sum)
    }
}

//! Sine, cosine and tangent, their inverses, and the angle and distance of a point.

use super::Math;
use super::coefficients::{
    SIN_OF_TURNS, TAN_WITHOUT_POLES, TURNS_PER_HUGE_RADIAN, TURNS_PER_RADIAN,
};
use super::float::{Float, select};
use std::f64::consts::{FRAC_PI_2, PI};

impl Math<'_> {
    /// Range reduction: a positive `f32` angle in periods, less the nearest whole number. A turn
    /// has `per_turn` periods, which is a power of two.
    #[inline(always)]
    fn periods(self, radians: f64, per_turn: f64) -> f64 {
        let huge = radians >= (1u128 << 75) as f64;
        let piece = |i: usize| {
            select(huge, TURNS_PER_HUGE_RADIAN[i] * per_turn, TURNS_PER_RADIAN[i] * per_turn)
        };
        // Each piece is short enough for an exact product, whose whole periods can then be dropped.
        let fraction = |periods: f64| periods - self.round(periods);
        let head = fraction(radians * piece(0)) + fraction(radians * piece(1));
        self.mul_add(radians, piece(3), fraction(self.mul_add(radians, piece(2), head)))
    }

    /// The sine and cosine of an `f32`, whose angles an `f64` can reduce exactly.
    #[inline(always)]
    fn sin_cos_f32(self, radians: f64) -> (f64, f64) {
        let turns = self.periods(radians.abs(), 1.0);
        let (size, sign) = (turns.abs(), turns.bit_xor(radians).bit_and(-0.0));
        let folded = select(0.5 - size < size, 0.5 - size, size);
        (self.sin_of_turns(folded).bit_xor(sign), self.sin_of_turns(0.25 - size))
    }

    /// The sine of at most a quarter turn.
    #[inline(always)]
    fn sin_of_turns(self, turns: f64) -> f64 {
        turns * self.polynomial(turns * turns, &SIN_OF_TURNS)
    }

    /// Of the two results, LLVM computes only the one that is used.
    #[inline(always)]
    fn sin_cos<T: Float>(self, x: T) -> (f64, f64) {
        if const { size_of::<T>() == 4 } {
            self.sin_cos_f32(x.into())
        } else if self.has_fma && !self.is_scalar {
            self.sin_cos_f64(x.into())
        } else {
            x.into().sin_cos()
        }
    }

    /// The sine, within 2 ULP.
    #[inline(always)]
    pub fn sin<T: Float>(self, x: T) -> T {
        self.by_size_of_angle(x, self.moderate_sin_cos(x).0, T::of(self.sin_cos(x).0))
    }

    /// The cosine, within 2 ULP.
    #[inline(always)]
    pub fn cos<T: Float>(self, x: T) -> T {
        self.by_size_of_angle(x, self.moderate_sin_cos(x).1, T::of(self.sin_cos(x).1))
    }

    /// The tangent of an `f32`, as a short polynomial over a parabola that is zero at its poles.
    #[inline(always)]
    fn tan_f32(self, radians: f32) -> f32 {
        let half_turns = self.periods(radians.abs().into(), 2.0);
        let (angle, poles) =
            ((half_turns * PI) as f32, self.mul_add(half_turns, -half_turns, 0.25) as f32);
        // Latency bounds this loop, so the terms are taken in pairs (Estrin's scheme).
        let (square, [a, b, c, d]) = (angle * angle, TAN_WITHOUT_POLES);
        let (low, high) = (self.mul_add(square, b, a), self.mul_add(square, d, c));
        let numerator =
            self.mul_add(angle * square, self.mul_add(square * square, high, low), angle);
        numerator / (poles * 4f32.copysign(radians))
    }

    /// The tangent, within 4 ULP.
    #[inline(always)]
    pub fn tan<T: Float>(self, x: T) -> T {
        let for_any = if const { size_of::<T>() == 4 } {
            self.tan_f32(x.into() as f32).into()
        } else {
            let (sin, cos) = self.sin_cos(x);
            sin / cos
        };
        let (sin, cos) = self.moderate_sin_cos(x);
        self.by_size_of_angle(x, sin / cos, T::of(for_any))
    }

    /// `asin(|x|)` up to 1/2. Beyond that it is half of `acos(|x|)`, and the flag is set.
    #[inline(always)]
    fn small_arc<T: Float>(self, x: T) -> (T, bool) {
        let (size, half) = (self.abs(x), T::of(0.5));
        let is_steep = size > half;
        let square = select(is_steep, self.mul_add(size, -half, half), size * size);
        let sine = select(is_steep, square.native_sqrt(), size);
        (self.mul_add(sine * square, self.polynomial(square, T::ASIN), sine), is_steep)
    }

    /// The inverse sine, within 3 ULP.
    #[inline(always)]
    pub fn asin<T: Float>(self, x: T) -> T {
        let (arc, is_steep) = self.small_arc(x);
        select(is_steep, self.mul_add(arc, T::of(-2.0), T::of(FRAC_PI_2)), arc).with_sign_of(x)
    }

    /// The inverse cosine, within 2 ULP.
    #[inline(always)]
    pub fn acos<T: Float>(self, x: T) -> T {
        let (arc, is_steep) = self.small_arc(x);
        let (arc, end) = (arc.with_sign_of(x), select(x.has_sign_bit(), T::of(PI), T::ZERO));
        select(is_steep, self.mul_add(arc, T::of(2.0), end), T::of(FRAC_PI_2) - arc)
    }

    /// The inverse tangent, within 3 ULP.
    #[inline(always)]
    pub fn atan<T: Float>(self, x: T) -> T {
        self.atan2(x, T::ONE)
    }

    /// `sqrt(a² + b²)`, within 1.5 ULP. As in C, an infinity wins over a NaN.
    #[inline(always)]
    pub fn hypot<T: Float>(self, a: T, b: T) -> T {
        let power = |exponent: u32| T::of_bits(u64::from(exponent) << T::FRACTION_BITS);
        // The longer side is brought within `2^±reach`, where its square has all its digits.
        let (a, b, reach) = (self.abs(a), self.abs(b), T::BIAS * 2 / 5);
        let longer = select(a > b, a, b);
        let scale = select(longer < power(T::BIAS - reach), power(T::BIAS + 2 * reach), T::ONE);
        let scale = select(longer > power(T::BIAS + reach), power(T::BIAS - 2 * reach), scale);
        let (x, y, infinity) = (a * scale, b * scale, T::of(f64::INFINITY));
        let length = self.mul_add(x, x, y * y).native_sqrt() * power(2 * T::BIAS).bit_sub(scale);
        select((a == infinity) | (b == infinity), infinity, length)
    }

    /// The angle of the point `(x, y)`, from -π to π, within 3 ULP.
    #[inline(always)]
    pub fn atan2<T: Float>(self, y: T, x: T) -> T {
        let (rise, run) = (self.abs(y), self.abs(x));
        let steep = rise > run;
        let slope = select(steep, run, rise) / select(steep, rise, run);
        // Two zeros or two infinities have no quotient, but do have an angle.
        let slope = select(rise == run, select(run == T::ZERO, T::ZERO, T::ONE), slope);
        let square = slope * slope;
        let angle = self.mul_add(slope * square, self.polynomial(square, T::ATAN), slope);
        let angle = select(steep, T::of(FRAC_PI_2) - angle, angle);
        select(x.has_sign_bit(), T::of(PI) - angle, angle).with_sign_of(y)
    }
}

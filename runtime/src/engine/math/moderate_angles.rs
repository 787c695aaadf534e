//! Sine, cosine and tangent for the angles that programs usually have. See [`Angles`].

use super::Math;
use super::float::{Float, select};
use crate::engine::cpu::Angles;
use std::f64::consts::FRAC_2_PI;

/// The sine and cosine of an angle plus some quarter turns, whose count is in the lowest bits of
/// `quadrant`, given those of the angle.
#[inline(always)]
pub(super) fn turned<T: Float>((sin, cos): (T, T), quadrant: T) -> (T, T) {
    let top = 8 * size_of::<T>() as u32 - 1;
    let is_odd = quadrant.bit_shl(top).has_sign_bit();
    let sign = |quadrant: T| quadrant.bit_shl(top - 1).bit_and(T::of(-0.0));
    (
        select(is_odd, cos, sin).bit_xor(sign(quadrant)),
        select(is_odd, sin, cos).bit_xor(sign(quadrant.bit_add(T::of_bits(1)))),
    )
}

impl Math<'_> {
    /// Cody and Waite's reduction. It needs fused multiply-adds, of which the first is exact.
    #[inline(always)]
    pub(super) fn moderate_sin_cos<T: Float>(self, x: T) -> (T, T) {
        let (size, rounder) = (self.abs(x), T::of(1.5 * T::WHOLE));
        let quadrant = self.mul_add(size, T::of(FRAC_2_PI), rounder);
        let angle = self.mul_add(rounder - quadrant, T::HALF_PI[0], size);
        let angle = self.mul_add(rounder - quadrant, T::HALF_PI[1], angle);
        let angle = self.mul_add(rounder - quadrant, T::HALF_PI[2], angle);
        let square = angle * angle;
        let sin = self.mul_add(angle * square, self.horner(square, T::SIN), angle);
        let even = self.mul_add(square, self.horner(square, T::COS), T::of(-0.5));
        let (sin, cos) = turned((sin, self.mul_add(square, even, T::ONE)), quadrant);
        (sin.bit_xor(x.bit_and(T::of(-0.0))), cos)
    }

    /// The one of a function's two values at `x` that is to be used. LLVM drops one that never is.
    #[inline(always)]
    pub(super) fn by_size_of_angle<T: Float>(self, x: T, if_moderate: T, for_any: T) -> T {
        // Beyond these, the three parts of π/2 have too few digits for an angle near a multiple of it.
        let most = if const { size_of::<T>() == 4 } { 1u64 << 20 } else { 1 << 40 };
        let is_huge = self.abs(x) > T::of(most as f64);
        match self.angles {
            Angles::Moderate(met_huge) if self.has_fma => {
                met_huge.set(met_huge.get() | is_huge);
                if_moderate
            }
            Angles::Either if self.has_fma => select(is_huge, for_any, if_moderate),
            _ => for_any,
        }
    }
}

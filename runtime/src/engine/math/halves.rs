//! Conversions to and from half precision.

use super::cast::{Cast, Wide};
use super::float::select;
use half::{bf16, f16};

impl Cast for bf16 {
    #[inline(always)]
    fn widen(self) -> Wide {
        Wide::F32(f32::from_bits(u32::from(self.to_bits()) << 16))
    }

    #[inline(always)]
    fn narrow(value: Wide) -> Self {
        let x = round_to_odd(value);
        let quiet_nan = x.to_bits() >> 16 | 0x40;
        Self::from_bits(select(x.is_nan(), quiet_nan, shift_to_even(x.to_bits(), 16)) as u16)
    }
}

/// The difference between the stored exponents of an `f32` and an equal `f16`, in place.
const REBIAS: u32 = (127 - 15) << 23;
const F16_INFINITY: u32 = 0x7c00;

impl Cast for f16 {
    #[inline(always)]
    fn widen(self) -> Wide {
        let bits = u32::from(self.to_bits());
        let size = bits & 0x7fff;
        let normal = (size << 13).wrapping_add(select(size < F16_INFINITY, REBIAS, 2 * REBIAS));
        let subnormal = (size as i32 as f32 / (1 << 24) as f32).to_bits();
        Wide::F32(f32::from_bits(select(size < 0x400, subnormal, normal) | (bits & 0x8000) << 16))
    }

    #[inline(always)]
    fn narrow(value: Wide) -> Self {
        let x = round_to_odd(value);
        let size = x.abs();
        let normal = shift_to_even(size.to_bits().wrapping_sub(REBIAS), 13).min(F16_INFINITY);
        // Floats next to a half are as far apart as subnormal `f16`s, so the sum rounds for us.
        let subnormal = (size + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let number = select(size < 1.0 / (1 << 14) as f32, subnormal, normal);
        Self::from_bits((select(x.is_nan(), 0x7e00, number) | x.to_bits() >> 16 & 0x8000) as u16)
    }
}

/// `bits >> count`, rounded to nearest with ties to even.
#[inline(always)]
fn shift_to_even(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1).wrapping_add(bits >> count & 1) >> count
}

/// The value as an `f32` whose last bit is set if it is inexact. Rounding that to fewer bits gives
/// what rounding the value itself would.
#[inline(always)]
fn round_to_odd(value: Wide) -> f32 {
    // Likewise folds the 11 bits that an `f64` may have no room for into the next one.
    macro_rules! sticky {
        ($x:ident, $size:expr) => {
            select($size < 1 << 53, $x, ($x | ($x & 0x7ff).wrapping_add(0x7ff)) & !0x7ff) as f64
        };
    }
    let exact = match value {
        Wide::F32(x) => return x,
        Wide::I64(x) => sticky!(x, x.unsigned_abs()),
        Wide::U64(x) => sticky!(x, x),
        other => f64::narrow(other),
    };
    let nearest = exact as f32;
    let overshot = f64::from(nearest).abs() > exact.abs();
    let inexact = f64::from(nearest) != exact;
    f32::from_bits(nearest.to_bits().wrapping_sub(overshot.into()) | u32::from(inexact))
}

//! Conversions to and from half precision.

use super::cast::{Cast, CastValue};
use super::float::select;
use half::{bf16, f16};

impl Cast for bf16 {
    #[inline(always)]
    fn widen(self) -> CastValue {
        CastValue::F32(f32::from_bits(u32::from(self.to_bits()) << 16))
    }

    #[inline(always)]
    fn narrow(value: CastValue) -> Self {
        let x = round_to_odd(value);
        let quiet_nan = x.to_bits() >> 16 | 0x40;
        Self::from_bits(select(x.is_nan(), quiet_nan, shift_to_even(x.to_bits(), 16)) as u16)
    }
}

/// The difference between the stored exponents of an `f32` and an equal `f16`, at bit 23.
const REBIAS: u32 = (127 - 15) << 23;
const F16_INFINITY: u32 = 0x7c00;

impl Cast for f16 {
    #[inline(always)]
    fn widen(self) -> CastValue {
        let bits = u32::from(self.to_bits());
        let size = bits & 0x7fff;
        let normal = (size << 13).wrapping_add(select(size < F16_INFINITY, REBIAS, 2 * REBIAS));
        let subnormal = (size as i32 as f32 / (1 << 24) as f32).to_bits();
        CastValue::F32(f32::from_bits(
            select(size < 0x400, subnormal, normal) | (bits & 0x8000) << 16,
        ))
    }

    #[inline(always)]
    fn narrow(value: CastValue) -> Self {
        let x = round_to_odd(value);
        let size = x.abs();
        let normal = shift_to_even(size.to_bits().wrapping_sub(REBIAS), 13).min(F16_INFINITY);
        // The `f32`s just above 0.5 are as far apart as subnormal `f16`s, so this sum rounds.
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
fn round_to_odd(value: CastValue) -> f32 {
    // Rounds a 64-bit integer to odd in the same way, since an `f64` may lack its lowest 11 bits.
    macro_rules! sticky {
        ($x:ident, $size:expr) => {
            select($size < 1 << 53, $x, ($x | ($x & 0x7ff).wrapping_add(0x7ff)) & !0x7ff) as f64
        };
    }
    let exact = match value {
        CastValue::F32(x) => return x,
        CastValue::I64(x) => sticky!(x, x.unsigned_abs()),
        CastValue::U64(x) => sticky!(x, x),
        other => f64::narrow(other),
    };
    let nearest = exact as f32;
    let overshot = f64::from(nearest).abs() > exact.abs();
    let inexact = f64::from(nearest) != exact;
    f32::from_bits(nearest.to_bits().wrapping_sub(overshot.into()) | u32::from(inexact))
}

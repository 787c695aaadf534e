//! The sine and cosine of any `f64`, without a branch or a table look-up.

use super::Math;
use super::float::{Float, fast_two_sum, select};
use super::moderate_angles::turned;
use std::f64::consts::TAU;

/// The binary fraction of `1 / 2π`, after 52 zeros.
#[rustfmt::skip]
const TURNS_PER_RADIAN_BITS: [u64; 19] = [
    0x000000000000028B, 0xE60DB9391054A7F0, 0x9D5F47D4D377036D, 0x8A5664F10E4107F9,
    0x458EAF7AEF1586DC, 0x91B8E909374B8019, 0x24BBA827464873F8, 0x77AC72C4A69CFBA2,
    0x08D7D4BAED1213A6, 0x71C09AD17DF904E6, 0x4758E60D4CE7D272, 0x117E2EF7E4A0EC7F,
    0xE25FFF7816603FBC, 0xBC462D6829B47DB4, 0xD9FB3C9F2C26DD3D, 0x18FD9A797FA8B5D4,
    0x9EEB1FAF97C5ECF4, 0x1CE7DE294A4BA9AF, 0xED7EC47E35742158,
];
/// `2π - TAU`, the rounding error of that constant.
const TAU_LOW: f64 = 2.4492935982947064e-16;
/// The bits in each piece of the fraction. A few are spare, so that sums of pieces are exact.
const PIECE: u32 = 48;

/// Taylor's coefficients from the power `first` on, enough for angles up to 1.
const fn series(first: u32) -> [f64; 9] {
    let (mut coefficients, mut factorial, mut power) = ([0.0; 9], 1.0, 1);
    while power < first + 17 {
        factorial *= power as f64;
        if power >= first && (power - first).is_multiple_of(2) {
            coefficients[(power - first) as usize / 2] =
                [1.0, -1.0][power as usize / 2 % 2] / factorial;
        }
        power += 1;
    }
    coefficients
}

/// These elements of `$words`, or those `$step` further on if `$index` has that bit. LLVM would
/// make a loop into a copy from a computed address, which does not vectorise.
macro_rules! window {
    ($words:ident, $index:ident, $step:literal, $($i:literal)*) => {
        [$(select($index & $step != 0, $words[$i + $step], $words[$i])),*]
    };
}

/// The angle of one ULP of a float with this exponent, in turns and modulo 1, in four pieces.
#[inline(always)]
fn turns_per_unit(exponent: u64) -> [f64; 4] {
    let (word, bit) = (exponent / 64, exponent % 64);
    let words = window!(TURNS_PER_RADIAN_BITS, word, 8, 0 1 2 3 4 5 6 7 8 9 10);
    let words = window!(words, word, 4, 0 1 2 3 4 5 6);
    let words = window!(words, word, 2, 0 1 2 3 4);
    let words = window!(words, word, 1, 0 1 2 3);
    let shifted = |i: usize| words[i] << bit | words[i + 1] >> 1 >> (63 - bit);
    let (a, b, c) = (shifted(0), shifted(1), shifted(2));
    let piece = |bits: u64, place: u32| {
        let unit = f64::WHOLE.to_bits() - (u64::from(place * PIECE) << 52);
        f64::from_bits(unit | bits & ((1 << PIECE) - 1)) - f64::from_bits(unit)
    };
    [piece(a >> 16, 1), piece(a << 32 | b >> 32, 2), piece(b << 16 | c >> 48, 3), piece(c, 4)]
}

impl Math<'_> {
    /// An angle of at least 1 as whole quarter turns and the turns left over, which are the sum of
    /// two floats. This is Payne and Hanek's method, and needs fused multiply-adds.
    #[inline(always)]
    fn reduce_angle(self, radians: f64) -> (f64, f64, f64) {
        let bits = radians.to_bits();
        let units = f64::from_bits(bits & ((1 << 52) - 1) | f64::WHOLE.to_bits());
        let [first, second, third, fourth] = turns_per_unit((bits >> 52).wrapping_sub(1023));
        // Every step is exact until the last piece.
        let head = units.mul_add(first, -self.round(units * first));
        let rounder = 1.5 * 256.0;
        let middle = units.mul_add(second, rounder) - rounder;
        let turns = head + (middle - self.round(middle));
        let quadrants = self.round(4.0 * turns);
        let (high, low) =
            fast_two_sum(quadrants.mul_add(-0.25, turns), units.mul_add(second, -middle));
        let (tail, tail_low) = self.two_product(units, third);
        let (high, error) = fast_two_sum(high, tail);
        (quadrants, high, low + error + units.mul_add(fourth, tail_low))
    }

    #[inline(always)]
    pub(super) fn sin_cos_f64(self, radians: f64) -> (f64, f64) {
        let size = radians.abs();
        let (quadrants, high, low) = self.reduce_angle(size);
        let (angle, error) = self.two_product(high, TAU);
        let error = low.mul_add(TAU, high.mul_add(TAU_LOW, error));
        // Infinity minus itself is NaN, which is the result for an infinite angle.
        #[allow(clippy::eq_op)]
        let angle = select(size < 1.0, size, angle + (size - size));
        let (quadrants, error) =
            (select(size < 1.0, 0.0, quadrants), select(size < 1.0, 0.0, error));

        let square = angle * angle;
        let odd = self.polynomial(square, &const { series(3) });
        let even = self.polynomial(square, &const { series(4) });
        let sin = angle + (angle * square).mul_add(odd, error);
        let cos = square.mul_add(-0.5, 1.0) + (square * square).mul_add(even, -angle * error);

        let (sin, cos) = turned((sin, cos), quadrants + 1.5 * f64::WHOLE);
        (sin.bit_xor(radians.bit_and(-0.0)), cos)
    }
}

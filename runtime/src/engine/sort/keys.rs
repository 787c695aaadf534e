//! Unsigned keys that compare as the elements do.

use crate::engine::array::Word;
use crate::engine::{DType, vectorized};

/// Converts between the bits of one element type and keys.
#[derive(Clone, Copy)]
pub(super) struct KeyOrder<W> {
    /// The sign bit, or 0 if there is none.
    sign: W,
    /// The bits of infinity, for floats.
    infinity: Option<W>,
    /// All ones if the order is descending.
    flip: W,
}

impl<W: Word> KeyOrder<W> {
    #[inline(always)]
    pub fn new(dtype: DType, descending: bool) -> Self {
        use DType::*;
        let infinity = match dtype {
            F16 => Some(0x7c00),
            BF16 => Some(0x7f80),
            F32 => Some(f32::INFINITY.to_bits().into()),
            F64 => Some(f64::INFINITY.to_bits()),
            _ => None,
        };
        let signed = !matches!(dtype, U8 | U16 | U32 | U64 | Bool);
        Self {
            sign: W::truncate(u64::from(signed) << (8 * size_of::<W>() - 1)),
            infinity: infinity.map(W::truncate),
            flip: W::truncate(if descending { u64::MAX } else { 0 }),
        }
    }

    #[inline(always)]
    pub fn is_nan(self, bits: W) -> bool {
        self.infinity.is_some_and(|infinity| bits & !self.sign > infinity)
    }

    /// A key under which the two zeros tie, and all NaNs tie above infinity.
    #[inline(always)]
    pub fn key(self, bits: W) -> W {
        if self.infinity.is_none() {
            return bits ^ self.sign ^ self.flip;
        }
        let (magnitude, negative) = (bits & !self.sign, sign_mask(bits));
        let signed = (magnitude ^ negative).wrapping_sub(negative);
        (if self.is_nan(bits) { !W::default() } else { signed ^ self.sign }) ^ self.flip
    }

    /// A key that breaks the ties of [`Self::key`] by bits, so that [`Self::decode`] can undo it.
    #[inline(always)]
    pub fn encode(self, bits: W) -> W {
        let Some(infinity) = self.infinity else { return self.key(bits) };
        let ordered = bits ^ self.sign ^ (sign_mask(bits) & !self.sign);
        // Subtracting the key of minus infinity wraps the negative NaNs round to the top.
        ordered.wrapping_sub(!(infinity ^ self.sign)) ^ self.flip
    }

    #[inline(always)]
    pub fn decode(self, key: W) -> W {
        let Some(infinity) = self.infinity else { return self.key(key) };
        let ordered = (key ^ self.flip).wrapping_add(!(infinity ^ self.sign));
        ordered ^ self.sign ^ (sign_mask(!ordered) & !self.sign)
    }
}

/// All ones if the top bit is set. A branch on the signs of data would be mispredicted.
#[inline(always)]
fn sign_mask<W: Word>(bits: W) -> W {
    W::truncate((bits.into() >> (8 * size_of::<W>() - 1)).wrapping_neg())
}

/// The least and the greatest key.
pub(super) fn min_and_max(keys: impl Iterator<Item = u64>) -> (u64, u64) {
    let widen = |(least, greatest): (u64, u64), key: u64| (least.min(key), greatest.max(key));
    vectorized(
        #[inline(always)]
        |_| keys.fold((u64::MAX, 0), widen),
    )
}

//! Which keys a panel of rows has to read.

use super::heads::Heads;
use crate::engine::cpu::{magnitude_bits, with_simd};
use fearless_simd::{Simd, SimdBase};
use std::ops::Range;
use std::slice::from_raw_parts;

/// Exporters hide a key with a bias such as `f32::MIN`. Its weight is exactly 0 if the bias is below
/// `HIDING`, its row has another bias above `SHOWING`, and no product comes near the gap between those.
/// Operands below `MODERATE` make sure of that for any depth up to 10¹³.
const HIDING: f32 = -1e30;
const SHOWING: f32 = -1e20;
const MODERATE: f32 = 1e8;

/// For each key, whether it is read.
pub(super) struct Visible(Vec<bool>);

impl Visible {
    pub fn new(heads: &Heads<'_>) -> Self {
        Self(vec![true; if heads.mask.is_some() || heads.bias.is_some() { heads.keys } else { 0 }])
    }

    /// Leaves out the keys that the mask hides, or to which the bias gives no weight in any of these rows.
    ///
    /// # Safety
    /// The heads must be valid, and have one item with these rows.
    #[inline]
    pub unsafe fn update(&mut self, heads: &Heads<'_>, rows: Range<usize>) {
        // SAFETY: the caller's conditions are the same.
        unsafe {
            if let Some(mask) = &heads.mask {
                (0..).zip(&mut self.0).for_each(|(key, is_read)| *is_read = *mask.at(0, 0, key));
            } else if heads.bias.is_some() && !self.read_by_bias(heads, rows) {
                self.0.fill(true);
            }
        }
    }

    /// Tells whether the keys that it has left out can be.
    ///
    /// # Safety
    /// As for [`Self::update`].
    unsafe fn read_by_bias(&mut self, heads: &Heads<'_>, rows: Range<usize>) -> bool {
        let Some(bias) = heads.bias.as_ref().filter(|bias| bias.key_step == 1 && !heads.is_causal)
        else {
            return false;
        };
        let distinct = if bias.rows.step == 0 { rows.start..rows.start + 1 } else { rows.clone() };
        self.0.fill(false);
        with_simd!(
            // SAFETY: each slice is a row of an operand.
            |simd, _| unsafe {
                for row in distinct {
                    let mut shows = false;
                    for (is_read, &bias) in
                        self.0.iter_mut().zip(from_raw_parts(bias.at(0, row, 0), heads.keys))
                    {
                        (*is_read, shows) =
                            (*is_read | bias.is_nan() | (bias >= HIDING), shows | (bias > SHOWING));
                    }
                    if !shows {
                        return false;
                    }
                }
                let hidden = (0..heads.keys).filter(|&key| !self.0[key]);
                self.0.contains(&false)
                    && heads.scale.abs() <= 1.0
                    && greatest_magnitude(simd, rows.map(|row| heads.q.row(0, row)), heads.depth)
                        < MODERATE
                    && greatest_magnitude(
                        simd,
                        (0..heads.keys).map(|key| heads.k.token(0, key)),
                        heads.depth,
                    ) < MODERATE
                    && greatest_magnitude(
                        simd,
                        hidden.map(|key| heads.v.token(0, key)),
                        heads.width,
                    ) < MODERATE
            }
        )
    }

    /// The runs of keys below `end` that are read.
    pub fn runs(&self, end: usize) -> impl Iterator<Item = Range<usize>> {
        let (flags, mut start) = (&self.0[..end.min(self.0.len())], 0);
        let runs = flags.chunk_by(bool::eq).filter_map(move |run| {
            start += run.len();
            run[0].then_some(start - run.len()..start)
        });
        runs.chain((self.0.is_empty() && end > 0).then_some(0..end))
    }
}

/// It is NaN if any element is.
///
/// # Safety
/// Each row must have `len` readable elements.
#[inline(always)]
unsafe fn greatest_magnitude<S: Simd>(
    simd: S,
    rows: impl Iterator<Item = *mut f32>,
    len: usize,
) -> f32 {
    let mut bits = S::i32s::splat(simd, 0);
    for row in rows {
        // SAFETY: the caller vouches for the row.
        bits = bits.max(unsafe { magnitude_bits(simd, row, len) });
    }
    f32::from_bits(bits.reduce_max() as u32)
}

//! Quantised elements in files, and expanding them to floats.

use crate::element::BLOCK;
use crate::engine::{DType, Math, Q4_OFFSET};
use half::f16;
use std::array::from_fn;

/// A way to store elements in blocks that share scales.
pub(super) struct Blocks {
    pub name: &'static str,
    /// The elements of one block.
    pub elements: usize,
    /// The bytes of one block.
    pub bytes: usize,
    /// The type of tensor that holds such blocks as they are.
    pub dtype: Option<DType>,
    /// Turns the bytes of one block into its elements.
    pub expand: fn(&[u8], &mut [f32]),
}

pub(super) const Q8_0: Blocks = Blocks::of(DType::Q8, |block, floats| {
    let (scale, codes) = half_and_rest(block);
    floats.iter_mut().zip(codes).for_each(|(x, &code)| *x = f32::from(code as i8) * scale);
});

pub(super) const Q4_0: Blocks = Blocks::of(DType::Q4, |block, floats| {
    let (scale, pairs) = half_and_rest(block);
    centred(&nibbles(pairs), Q4_OFFSET, scale, floats);
});

impl Blocks {
    const fn of(dtype: DType, expand: fn(&[u8], &mut [f32])) -> Self {
        let (name, bytes) = (dtype.name(), dtype.block_bytes());
        Self { name, elements: BLOCK, bytes, dtype: Some(dtype), expand }
    }
}

/// The `f16` with which `bytes` begin, and what follows it.
#[inline]
pub(super) fn half_and_rest(bytes: &[u8]) -> (f32, &[u8]) {
    let (&half, rest) = bytes.split_first_chunk().expect("a whole block");
    (Math::BASELINE.cast(f16::from_le_bytes(half)), rest)
}

/// The low halves of 16 bytes, and then their high halves.
#[inline]
pub(super) fn nibbles(pairs: &[u8]) -> [u8; BLOCK] {
    let pairs: &[u8; 16] = pairs.first_chunk().expect("a whole block");
    from_fn(|at| if at < 16 { pairs[at] & 15 } else { pairs[at - 16] >> 4 })
}

/// Writes `(code - zero) * scale` for each code.
#[inline]
pub(super) fn centred<const N: usize>(codes: &[u8; N], zero: i32, scale: f32, floats: &mut [f32]) {
    let elements = floats[..N].iter_mut().zip(codes);
    elements.for_each(|(x, &code)| *x = (i32::from(code) - zero) as f32 * scale);
}

//! GGUF's element types, and how each quantised one expands to floats.

use crate::engine::DType;
use crate::files::blocks::{Blocks, centred, half_and_rest, nibbles};
use crate::files::convert::Encoding;
use std::array::from_fn;

/// The encoding that has this number, or else the name of one that is not supported.
pub(super) fn encoding(number: u32) -> Result<Encoding, String> {
    Ok(match number {
        0 => DType::F32.into(),
        1 => DType::F16.into(),
        2 => DType::Q4.into(),
        3 => Encoding::Blocks(&Q4_1),
        6 => Encoding::Blocks(&Q5_0),
        7 => Encoding::Blocks(&Q5_1),
        8 => DType::Q8.into(),
        12 => Encoding::Blocks(&Q4_K),
        13 => Encoding::Blocks(&Q5_K),
        14 => Encoding::Blocks(&Q6_K),
        24 => DType::I8.into(),
        25 => DType::I16.into(),
        26 => DType::I32.into(),
        27 => DType::I64.into(),
        28 => DType::F64.into(),
        30 => DType::BF16.into(),
        _ => {
            let name = UNSUPPORTED.iter().find(|(known, _)| *known == number);
            return Err(name.map_or_else(|| format!("number {number}"), |&(_, name)| name.into()));
        }
    })
}

#[rustfmt::skip]
const UNSUPPORTED: [(u32, &str); 16] = [
    (9, "Q8_1"), (10, "Q2_K"), (11, "Q3_K"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"),
    (18, "IQ3_XXS"), (19, "IQ1_S"), (20, "IQ4_NL"), (21, "IQ3_S"), (22, "IQ2_S"), (23, "IQ4_XS"),
    (29, "IQ1_M"), (34, "TQ1_0"), (35, "TQ2_0"), (39, "MXFP4"),
];

const fn blocks(
    name: &'static str,
    elements: usize,
    bytes: usize,
    expand: fn(&[u8], &mut [f32]),
) -> Blocks {
    Blocks { name, elements, bytes, dtype: None, expand }
}

/// A scale, an offset, and codes of 4 bits.
const Q4_1: Blocks = blocks("Q4_1", 32, 20, |block, floats| {
    let (scale, rest) = half_and_rest(block);
    let (offset, pairs) = half_and_rest(rest);
    affine(&nibbles(pairs), scale, offset, floats);
});

/// A scale, and codes of 5 bits.
const Q5_0: Blocks = blocks("Q5_0", 32, 22, |block, floats| {
    let (scale, codes) = half_and_rest(block);
    centred(&five_bits(codes), 16, scale, floats);
});

/// A scale, an offset, and codes of 5 bits.
const Q5_1: Blocks = blocks("Q5_1", 32, 24, |block, floats| {
    let (scale, rest) = half_and_rest(block);
    let (offset, codes) = half_and_rest(rest);
    affine(&five_bits(codes), scale, offset, floats);
});

/// The scales of eight groups, and codes of 4 bits.
const Q4_K: Blocks = blocks("Q4_K", 256, 144, |block, floats| {
    expand_groups(&block[..16], &[0; 32], &block[16..], floats);
});

/// The scales of eight groups, the fifth bit of each code, and its other 4.
const Q5_K: Blocks = blocks("Q5_K", 256, 176, |block, floats| {
    expand_groups(&block[..16], &block[16..48], &block[48..], floats);
});

/// The low 4 bits of each code, its high 2, a signed factor for each 16, and one scale.
const Q6_K: Blocks = blocks("Q6_K", 256, 210, |block, floats| {
    let (scale, _) = half_and_rest(&block[208..]);
    for (group, floats) in floats.chunks_exact_mut(16).enumerate() {
        // Each half of the block fills its bytes a pair of bits or a nibble at a time.
        let (half, at) = (group / 8, group % 8 * 16);
        let low = &block[64 * half + at % 64..][..16];
        let high = &block[128 + 32 * half + at % 32..][..16];
        let (low_shift, high_shift) = (at / 64 * 4, at / 32 * 2);
        let codes: [u8; 16] =
            from_fn(|i| low[i] >> low_shift & 15 | (high[i] >> high_shift & 3) << 4);
        centred(&codes, 32, scale * f32::from(block[192 + group] as i8), floats);
    }
});

/// Writes `code * scale + offset` for each code.
#[inline]
fn affine(codes: &[u8; 32], scale: f32, offset: f32, floats: &mut [f32]) {
    floats[..32].iter_mut().zip(codes).for_each(|(x, &code)| *x = f32::from(code) * scale + offset);
}

/// Codes whose fifth bits come first, in four bytes, and then their nibbles.
#[inline]
fn five_bits(bytes: &[u8]) -> [u8; 32] {
    let (fifths, pairs) = bytes.split_first_chunk::<4>().expect("a whole block");
    let (fifths, low) = (fifths.map(|byte| [byte; 8]), nibbles(pairs));
    from_fn(|at| low[at] | if fifths.as_flattened()[at] & 1 << (at % 8) != 0 { 16 } else { 0 })
}

/// Expands eight groups of 32. `head` has two `f16`s, and for each group a factor of 6 bits for both.
/// Bit `g` of `fifths` belongs to group `g`, and each 32 of `pairs` hold two groups.
#[inline]
fn expand_groups(head: &[u8], fifths: &[u8], pairs: &[u8], floats: &mut [f32]) {
    let (scale, rest) = half_and_rest(head);
    let (offset, packed) = half_and_rest(rest);
    for (group, floats) in floats.chunks_exact_mut(32).enumerate() {
        // The last four groups keep their top two bits in the bytes of the first four.
        let factor = |which: usize| match group {
            0..4 => packed[4 * which + group] & 63,
            _ => packed[4 + group] >> (4 * which) & 15 | packed[4 * which + group - 4] >> 6 << 4,
        };
        let (pairs, fifths, shift) = (&pairs[group / 2 * 32..][..32], &fifths[..32], group % 2 * 4);
        let codes = from_fn(|at| pairs[at] >> shift & 15 | (fifths[at] >> group & 1) << 4);
        affine(&codes, scale * f32::from(factor(0)), -offset * f32::from(factor(1)), floats);
    }
}

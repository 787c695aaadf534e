//! The blocks of `q8` and `q4`.
//!
//! A block is an `f16` scale, and then the codes of 32 elements. In `q8` each code is a signed byte.
//! In `q4` byte `i` has the code of element `i` in its low half and that of `i + 16` in its high
//! half, and 8 is subtracted from each. An element is its code times the scale.

use crate::element::{BLOCK, is_type};
use crate::engine::cpu::with_simd;
use crate::engine::math::{Math, Narrow};
use crate::engine::threads::{for_rows, loop_nanoseconds};
use crate::engine::{Array, Out, Result, Site, array};
use crate::{Storage, q4, q8};
use fearless_simd::{Bytes, Simd, SimdBase, SimdFloat, SimdInt, SimdNarrow, f32x16, i32x16};
use half::f16;
use std::mem::MaybeUninit;

/// The bytes of a block before its codes.
pub(crate) const SCALE_BYTES: usize = size_of::<f16>();
/// What is subtracted from a code of `q4`.
pub(crate) const Q4_OFFSET: i32 = 8;

/// Where the code of an element is, given its block and its position in that.
#[inline(always)]
fn code_address<Q: Storage>(block: *const u8, position: usize) -> *const u8 {
    block.wrapping_add(SCALE_BYTES + if is_type!(Q, Q8) { position } else { position % 16 })
}

macro_rules! narrow {
    ($($ty:ty: |$byte:ident, $position:ident| $code:expr;)*) => {$(
        impl Narrow for $ty {
            #[inline(always)]
            unsafe fn get(base: *const Self, at: isize) -> f32 {
                let (block, $position) = (Self::address(base, at), at as usize % BLOCK);
                // SAFETY: the element's block is readable.
                unsafe {
                    let $byte = *code_address::<Self>(block, $position);
                    $code as f32 * f16::get(block.cast(), 0)
                }
            }

            #[inline(always)]
            unsafe fn load<S: Simd>(simd: S, base: *const Self, at: isize) -> S::f32s {
                let (block, $position) = (Self::address(base, at), at as usize % BLOCK);
                // SAFETY: the elements' blocks are readable.
                unsafe {
                    if !$position.is_multiple_of(S::f32s::LEN) {
                        return S::f32s::from_fn(simd, |lane| Self::get(base, at + lane as isize));
                    }
                    let codes = S::i32s::from_fn(simd, |lane| {
                        let $byte = *code_address::<Self>(block, $position).add(lane);
                        $code
                    });
                    codes.to_float::<S::f32s>() * f16::get(block.cast(), 0)
                }
            }

            #[inline(always)]
            fn address(base: *const Self, at: isize) -> *const u8 {
                let block = at.div_euclid(BLOCK as isize);
                base.cast::<u8>().wrapping_offset(block * Self::DTYPE.block_bytes() as isize)
            }
        }
    )*};
}

narrow! {
    q8: |byte, position| i32::from(byte as i8);
    q4: |byte, position| (i32::from(byte) >> (position / 16 * 4) & 15) - Q4_OFFSET;
}

/// The two halves of a block, and the greatest magnitude in it, which is NaN if any element is.
#[inline(always)]
fn halves_and_peak<S: Simd>(simd: S, x: &[f32; BLOCK]) -> ([f32x16<S>; 2], f32) {
    let [low, high] = [f32x16::from_slice(simd, &x[..16]), f32x16::from_slice(simd, &x[16..])];
    // As integers the magnitudes keep their order, and NaN is the greatest.
    let peaks = low.abs().bitcast::<i32x16<S>>().max(high.abs().bitcast::<i32x16<S>>());
    ([low, high], f32::from_bits(peaks.reduce_max() as u32))
}

/// What turns elements into codes. A block that is too small for that is all zeros.
#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if (1.0 / scale).is_finite() { 1.0 / scale } else { 0.0 }
}

/// The scale of a block of 8 bits whose greatest magnitude is `peak`, and the scale's [`inverse`].
#[inline(always)]
pub(crate) fn q8_scale(peak: f32) -> (f32, f32) {
    let scale = if peak.is_finite() { peak / 127.0 } else { f32::NAN };
    (scale, inverse(scale))
}

/// A block rounded to 8 bits, with a scale that is not yet rounded.
#[derive(Clone, Copy)]
pub(crate) struct RoundedBlock {
    pub codes: [i8; BLOCK],
    pub sum_of_codes: i32,
    /// NaN if the block has a NaN or an infinity.
    pub scale: f32,
}

impl RoundedBlock {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, x: &[f32; BLOCK]) -> Self {
        let ([low, high], peak) = halves_and_peak(simd, x);
        let (scale, inverse) = q8_scale(peak);
        let low: i32x16<S> = (low * inverse).round().to_int();
        let high: i32x16<S> = (high * inverse).round().to_int();
        let pairs = low.narrow(high);
        let codes = *pairs.narrow(pairs).as_slice().first_chunk().expect("twice the codes");
        Self { codes, sum_of_codes: (low + high).reduce_sum(), scale }
    }
}

/// The scale and the codes of a block of `q4`. Its element of greatest magnitude gets the code -8.
#[inline(always)]
fn q4_block<S: Simd>(simd: S, x: &[f32; BLOCK]) -> (f32, [u8; BLOCK / 2]) {
    let ([low, high], peak) = halves_and_peak(simd, x);
    let signed_peak = x.iter().copied().find(|x| x.abs() == peak && peak.is_finite());
    let scale = signed_peak.unwrap_or(f32::NAN) / -Q4_OFFSET as f32;
    let (inverse, offset) = (inverse(scale), Q4_OFFSET as f32 + 0.5);
    let low = (low * inverse + offset).to_int::<i32x16<S>>().min(15);
    let high = (high * inverse + offset).to_int::<i32x16<S>>().min(15);
    (scale, (low | high << 4).to_array().map(|byte| byte as u8))
}

/// Writes a block of `Q` for each 32 of `floats`. One whose scale no `f16` holds is all NaN.
pub(crate) fn quantise_blocks<Q: Storage>(floats: &[f32], bytes: &mut [MaybeUninit<u8>]) {
    let (floats, block_bytes) = (floats.as_chunks::<BLOCK>().0, Q::DTYPE.block_bytes());
    assert!(Q::DTYPE.is_quantised() && floats.len() * block_bytes == bytes.len());
    let fill = |to: &mut [MaybeUninit<u8>], from: &[u8]| {
        to.iter_mut().zip(from).for_each(|(to, &byte)| _ = to.write(byte));
    };
    with_simd!(
        |simd, math| for (x, block) in floats.iter().zip(bytes.chunks_exact_mut(block_bytes)) {
            let (head, codes) = block.split_at_mut(SCALE_BYTES);
            let scale = if is_type!(Q, Q8) {
                let rounded = RoundedBlock::new(simd, x);
                fill(codes, &rounded.codes.map(|code| code as u8));
                rounded.scale
            } else {
                let (scale, pairs) = q4_block(simd, x);
                fill(codes, &pairs);
                scale
            };
            let scale: f16 = Math::cast(math, scale);
            fill(head, &if scale.is_finite() { scale } else { f16::NAN }.to_ne_bytes());
        }
    );
}

/// As [`quantise_blocks`], but fails with an element that makes its block NaN.
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(crate) fn quantise_finite(
    dtype: super::DType,
    floats: &[f32],
    bytes: &mut [u8],
) -> std::result::Result<(), f32> {
    // SAFETY: only initialised bytes are written.
    let target = unsafe { &mut *(std::ptr::from_mut(bytes) as *mut [MaybeUninit<u8>]) };
    crate::element::with_type!(dtype, [Q8 q8, Q4 q4] Q => quantise_blocks::<Q>(floats, target));
    let mut blocks = bytes.chunks_exact(dtype.block_bytes()).zip(floats.chunks_exact(BLOCK));
    let spoilt = blocks.find(|(block, _)| f16::from_ne_bytes([block[0], block[1]]).is_nan());
    let peak = |x: &[f32]| x.iter().copied().max_by_key(|x| x.abs().to_bits());
    spoilt.and_then(|(_, x)| peak(x)).map_or(Ok(()), Err)
}

/// `x as q8` or `x as q4`, for an `x` of `f32`s.
pub fn quantise<'o, Q: Storage>(x: &Array<'_>, mut out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    assert!(out.dtype() == Q::DTYPE);
    let (x, block_bytes) = (x.row_major(site)?, Q::DTYPE.block_bytes());
    let (floats, bytes) = (array::elements::<f32>(&x), array::uninit_words::<u8>(&mut out));
    assert_eq!(floats.len() * block_bytes, bytes.len() * BLOCK, "whole blocks");
    for_rows(bytes, block_bytes, loop_nanoseconds(floats.len(), 12, 5), |first, blocks| {
        let len = blocks.len() / block_bytes * BLOCK;
        quantise_blocks::<Q>(&floats[first * BLOCK..][..len], blocks);
    });
    // SAFETY: the tasks have written every block.
    Ok(unsafe { out.assume_filled() })
}

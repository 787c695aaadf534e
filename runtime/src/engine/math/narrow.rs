//! Reading weights that are stored narrow as `f32`s.

use crate::Storage;
use crate::engine::cpu::{MAX_LANES, store, with_simd};
use crate::engine::threads::{for_rows, loop_nanoseconds};
use crate::engine::{Array, Out, Result, Site};
use fearless_simd::{Simd, SimdBase, SimdInt};
#[cfg(feature = "half")]
use {
    super::Math,
    half::{bf16, f16},
};

/// A storage type whose elements are exactly `f32`s. Each is reached by its offset in elements
/// from a `base`, which for a quantised type is the start of a block.
pub trait Narrow: Storage {
    /// # Safety
    /// The element must be readable.
    unsafe fn get(base: *const Self, at: isize) -> f32;

    /// The vector of consecutive elements that starts there.
    ///
    /// # Safety
    /// All of them must be readable.
    unsafe fn load<S: Simd>(simd: S, base: *const Self, at: isize) -> S::f32s;

    /// Where an element is stored, or its block starts.
    #[inline(always)]
    fn address(base: *const Self, at: isize) -> *const u8 {
        base.wrapping_offset(at).cast()
    }
}

impl Narrow for i8 {
    #[inline(always)]
    unsafe fn get(base: *const Self, at: isize) -> f32 {
        // SAFETY: the element is readable.
        unsafe { *base.offset(at) }.into()
    }

    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, base: *const Self, at: isize) -> S::f32s {
        // SAFETY: the elements are readable.
        S::i32s::from_fn(simd, |lane| unsafe { *base.offset(at).add(lane) }.into()).to_float()
    }
}

#[cfg(feature = "half")]
impl Narrow for bf16 {
    #[inline(always)]
    unsafe fn get(base: *const Self, at: isize) -> f32 {
        // SAFETY: the element is readable.
        Math::BASELINE.cast(unsafe { *base.offset(at) })
    }

    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, base: *const Self, at: isize) -> S::f32s {
        use fearless_simd::Bytes;
        // SAFETY: the elements are readable.
        let bits = |lane| unsafe { *base.offset(at).add(lane) }.to_bits().into();
        (S::u32s::from_fn(simd, bits) << 16).bitcast()
    }
}

#[cfg(feature = "half")]
impl Narrow for f16 {
    #[inline(always)]
    unsafe fn get(base: *const Self, at: isize) -> f32 {
        // SAFETY: the element is readable.
        Math::BASELINE.cast(unsafe { *base.offset(at) })
    }

    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, base: *const Self, at: isize) -> S::f32s {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the elements are readable. Only AVX-512 has 16 lanes and only AVX2 has 8, and
        // both include the conversion. Its result is as large as the vector.
        unsafe {
            use std::{arch::x86_64::*, mem::transmute_copy};
            let from = base.offset(at);
            match S::f32s::LEN {
                16 => return transmute_copy(&_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))),
                8 => return transmute_copy(&_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))),
                _ => {}
            }
        }
        // SAFETY: the elements are readable.
        S::f32s::from_fn(simd, |lane| unsafe { Self::get(base, at + lane as isize) })
    }
}

/// `x as f32`, for a type that fuses with no map.
pub fn widen<'o, W: Narrow>(x: &Array<'_>, mut out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    assert!(x.dtype() == W::DTYPE && *x.logical_shape() == *out.shape());
    let (x, floats) = (x.row_major(site)?, out.as_uninit::<f32>());
    assert!(W::DTYPE.stored_size(floats.len()) <= x.layout().len());
    let time = loop_nanoseconds(floats.len(), 4, 5);
    for_rows(floats, 1, time, |first, floats| {
        let (base, first) = (x.data().as_ptr().cast_const().cast::<W>(), first as isize);
        let (to, len) = (floats.as_mut_ptr().cast::<f32>(), floats.len());
        // Vectors that start at multiples of their length stay within one block.
        let head = ((first as usize).next_multiple_of(MAX_LANES) - first as usize).min(len);
        let tail = head + (len - head) / MAX_LANES * MAX_LANES;
        // SAFETY: `x` is row-major, and has an element for each of `out`.
        with_simd!(|simd, _| unsafe {
            for at in (head..tail).step_by(lanes(simd)) {
                store(W::load(simd, base, first + at as isize), to.add(at));
            }
            for at in (0..head).chain(tail..len) {
                to.add(at).write(W::get(base, first + at as isize));
            }
        });
    });
    // SAFETY: the tasks have written every element.
    Ok(unsafe { out.assume_filled() })
}

#[inline(always)]
fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

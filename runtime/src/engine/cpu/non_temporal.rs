//! Writing results that the last cache cannot keep, without first reading their lines into it.

#[cfg(target_arch = "x86_64")]
use super::CACHE_LINE;
use super::caches;
use fearless_simd::Simd;

/// Whether a loop over arrays of so many bytes would push its own results out of the last cache.
#[inline]
pub(crate) fn overflow_cache(bytes: impl Iterator<Item = usize>) -> bool {
    bytes.fold(0, usize::saturating_add) >= caches().l3
}

/// Copies `values`, which are whole lines, past the cache where the CPU can.
///
/// # Safety
/// They must be initialised. `to` must be exclusive, and aligned to 16 bytes, or to a line if it
/// `IS_ON_LINE`. A [`Fence`] must be dropped before it is read.
#[inline(always)]
#[allow(unused_variables)]
pub(crate) unsafe fn store<const IS_ON_LINE: bool, S: Simd, T: Copy>(
    simd: S,
    values: &T,
    to: *mut T,
) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..size_of::<T>() / CACHE_LINE {
        use fearless_simd::{SimdBase, SimdSplit, u32x16};
        use std::arch::x86_64::{__m128i, __m512i, _mm_stream_si128, _mm512_stream_si512};
        // SAFETY: the line is within both, and every x86-64 has the instruction.
        unsafe {
            // If the values were read in short pieces, LLVM would cut ordinary stores up too.
            // A debug build's checks of `add` and `read_unaligned` would keep them out of registers.
            let bytes = *std::ptr::from_ref(values).cast::<[u8; CACHE_LINE]>().wrapping_add(line);
            let words = std::mem::transmute::<[u8; CACHE_LINE], [u32; 16]>(bytes);
            if let (true, Some(_)) = (IS_ON_LINE, simd.level().as_avx512()) {
                _mm512_stream_si512(
                    to.cast::<__m512i>().add(line),
                    std::mem::transmute::<[u32; 16], __m512i>(words),
                );
                continue;
            }
            let (low, high) = u32x16::load_array(simd, words).split();
            let ((a, b), (c, d)) = (low.split(), high.split());
            let to = to.cast::<__m128i>().add(4 * line);
            _mm_stream_si128(to, a.into());
            _mm_stream_si128(to.add(1), b.into());
            _mm_stream_si128(to.add(2), c.into());
            _mm_stream_si128(to.add(3), d.into());
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller vouches for the place.
    unsafe {
        to.write(*values);
    }
}

/// Dropping it, even in a panic, orders this thread's non-temporal stores before what it does next.
#[derive(Default)]
pub(crate) struct Fence(());

impl Drop for Fence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has the instruction.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

//! Loading and storing the first few elements of a vector, as AVX-512 can. That spares a sweep's
//! short rows a packed copy.

use crate::Element;
use crate::engine::Math;
use crate::engine::cpu::has_widest_vectors;
use std::mem::MaybeUninit;

/// The most elements that are moved at a time.
pub(super) const MASKED: usize = 16;

/// Which of them are moved. Only a CPU with such instructions has one.
#[derive(Clone, Copy)]
pub struct Mask(u16);

impl Mask {
    /// Whether this CPU has masks.
    #[inline]
    pub(super) fn exists() -> bool {
        has_widest_vectors()
    }

    /// The first `count` elements, or all.
    #[inline(always)]
    pub(super) fn first(math: Math, count: usize) -> Self {
        assert!(math.is_widest());
        Self(((1u32 << count.min(MASKED)) - 1) as u16)
    }

    /// A bit for each element.
    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        self.0.into()
    }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
impl Mask {
    /// Gives zero for the other elements, and does not touch their memory.
    ///
    /// # Safety
    /// The chosen elements must be readable.
    #[inline(always)]
    pub(super) unsafe fn load<T: Element>(self, from: *const T) -> [T; MASKED] {
        use arch::*;
        use std::mem::transmute_copy as cast;
        let (Self(bits), upper) = (self, from.wrapping_add(MASKED / 2));
        // SAFETY: a mask proves the instructions, and zero bits are a value of every element type.
        unsafe {
            match size_of::<T>() {
                1 => cast(&_mm_maskz_loadu_epi8(bits, from.cast())),
                2 => cast(&_mm256_maskz_loadu_epi16(bits, from.cast())),
                4 => cast(&_mm512_maskz_loadu_epi32(bits, from.cast())),
                _ => cast(&[
                    _mm512_maskz_loadu_epi64(bits as u8, from.cast()),
                    _mm512_maskz_loadu_epi64((bits >> 8) as u8, upper.cast()),
                ]),
            }
        }
    }

    /// # Safety
    /// The chosen elements must be writable, and all [`MASKED`] values must be there.
    #[inline(always)]
    pub(super) unsafe fn store<T: Element>(self, values: &[MaybeUninit<T>], to: *mut T) {
        use arch::*;
        let (Self(bits), upper, from) = (self, to.wrapping_add(MASKED / 2), values.as_ptr());
        // SAFETY: a mask proves the instructions, and the caller vouches for the rest.
        unsafe {
            match size_of::<T>() {
                1 => _mm_mask_storeu_epi8(to.cast(), bits, _mm_loadu_epi8(from.cast())),
                2 => _mm256_mask_storeu_epi16(to.cast(), bits, _mm256_loadu_epi16(from.cast())),
                4 => _mm512_mask_storeu_epi32(to.cast(), bits, _mm512_loadu_epi32(from.cast())),
                _ => {
                    let [low, high] = from.cast::<[__m512i; 2]>().read_unaligned();
                    _mm512_mask_storeu_epi64(to.cast(), bits as u8, low);
                    _mm512_mask_storeu_epi64(upper.cast(), (bits >> 8) as u8, high);
                }
            }
        }
    }
}

#[cfg(target_arch = "x86")]
use std::arch::x86 as arch;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as arch;

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
impl Mask {
    pub(super) unsafe fn load<T: Element>(self, _: *const T) -> [T; MASKED] {
        unreachable!("this CPU has no masks")
    }

    pub(super) unsafe fn store<T: Element>(self, _: &[MaybeUninit<T>], _: *mut T) {
        unreachable!("this CPU has no masks")
    }
}

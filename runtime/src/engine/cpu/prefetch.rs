//! Asking for memory before it is needed.

use super::CACHE_LINE;

/// Asks for the cache line at any address.
#[inline(always)]
#[allow(unused_variables)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// Asks for a cache line that is about to be written, so that other cores give it up now.
#[cfg(feature = "half")]
#[inline(always)]
pub(crate) fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults. An x86-64 that lacks this one does nothing for it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

/// Asks for each cache line in a run of bytes.
#[inline(always)]
pub(crate) fn prefetch_lines(start: *const u8, bytes: usize) {
    let mut offset = 0;
    while offset < bytes {
        prefetch(start.wrapping_add(offset));
        offset += CACHE_LINE;
    }
}

/// Asks for the cache lines at the start of a row of `bytes`; the hardware follows a longer one.
#[inline(always)]
pub(crate) fn prefetch_row(start: *const u8, bytes: usize) {
    let bytes = bytes.min(512);
    prefetch_lines(start, bytes);
    if bytes > 8 {
        prefetch(start.wrapping_add(bytes - 1));
    }
}

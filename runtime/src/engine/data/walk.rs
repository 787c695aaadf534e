//! Reaching strided memory in place, and asking for it early.

use crate::engine::MAX_RANK;
use std::ops::Range;

/// Arrays of more bytes than this are likely not to be in a core's own cache.
pub(super) const CACHED_BYTES: usize = 256 << 10;
/// How many ids ahead of its use a row is asked for.
pub(super) const LOOKAHEAD: usize = 16;

/// Some axes of an array, merged where they are evenly spaced, and innermost first.
pub(super) struct Walk {
    rank: usize,
    axes: [(usize, isize); MAX_RANK],
}

/// Positions that are consecutive in row-major order and [`Walk::stride`] apart in memory.
pub(super) struct Run {
    pub positions: Range<usize>,
    /// Of the first, in elements.
    pub offset: isize,
}

impl Walk {
    /// From sizes, none of them 0, and strides, outermost first.
    #[inline]
    pub fn new(sizes: &[usize], strides: &[isize]) -> Self {
        let mut walk = Self { rank: 1, axes: [(1, 1); MAX_RANK] };
        for (&size, &stride) in sizes.iter().zip(strides).rev().filter(|&(&size, _)| size != 1) {
            let last = &mut walk.axes[walk.rank - 1];
            if last.0 == 1 {
                *last = (size, stride);
            } else if stride == last.1.wrapping_mul(last.0 as isize) {
                last.0 *= size;
            } else {
                walk.axes[walk.rank] = (size, stride);
                walk.rank += 1;
            }
        }
        walk
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.axes[..self.rank].iter().map(|&(size, _)| size).product()
    }

    #[inline]
    pub fn stride(&self) -> isize {
        self.axes[0].1
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.rank == 1 && self.stride() == 1
    }

    /// Covers `positions`, which are less than `len`, in order.
    #[inline(always)]
    pub fn for_runs(&self, positions: Range<usize>, mut visit: impl FnMut(Run)) {
        let axes = &self.axes[..self.rank];
        let (mut index, mut offset, mut rest) = ([0; MAX_RANK], 0, positions.start);
        for (index, &(size, stride)) in index.iter_mut().zip(axes) {
            (*index, rest) = if rest < size { (rest, 0) } else { (rest % size, rest / size) };
            offset += *index as isize * stride;
        }
        let (mut start, mut skipped) = (positions.start, index[0]);
        while start < positions.end {
            let end = positions.end.min(start + axes[0].0 - skipped);
            visit(Run { positions: start..end, offset });
            offset -= skipped as isize * self.stride();
            (start, skipped) = (end, 0);
            for (index, &(size, stride)) in index.iter_mut().zip(axes).skip(1) {
                if *index + 1 < size {
                    (*index, offset) = (*index + 1, offset + stride);
                    break;
                }
                (*index, offset) = (0, offset - *index as isize * stride);
            }
        }
    }
}

/// Asks for the cache lines at the start of a row of `bytes`; the hardware follows a longer one.
#[inline(always)]
pub(super) fn prefetch_row(start: *const u8, bytes: usize) {
    let bytes = bytes.min(512);
    let mut offset = 0;
    while offset < bytes {
        prefetch(start.wrapping_add(offset));
        offset += 64;
    }
    if bytes > 8 {
        prefetch(start.wrapping_add(bytes - 1));
    }
}

/// Asks for the cache line at any address.
#[inline(always)]
#[allow(unused_variables)]
pub(super) fn prefetch(address: *const u8) {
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

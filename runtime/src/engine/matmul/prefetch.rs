//! What the microkernel prefetches while it works.

use crate::engine::cpu::CACHE_LINE;

/// Evenly spaced runs of memory. The address need not be valid.
#[derive(Clone, Copy)]
pub(crate) struct PrefetchRegion {
    start: *const u8,
    count: usize,
    /// The bytes in each run, and between their starts.
    len: usize,
    stride: isize,
}

impl PrefetchRegion {
    /// `count` runs, which must be at least one, of `len` elements that start `stride` apart.
    pub fn new<T>(start: *const T, count: usize, len: usize, stride: isize) -> Self {
        let (start, width) = (start.cast(), size_of::<T>());
        if stride == len as isize {
            return Self { start, count: 1, len: count * len * width, stride: 0 };
        }
        Self { start, count, len: len * width, stride: stride.wrapping_mul(width as isize) }
    }
}

/// An address that the microkernel prefetches, and advances, with each term that it adds.
#[derive(Clone, Copy)]
pub(crate) struct Prefetcher {
    pub(super) address: *const u8,
    /// The bytes by which each term advances it.
    pub(super) step: isize,
    /// The terms until it reaches the end of a run.
    pub(super) terms_left: usize,
    terms_per_run: usize,
    /// The bytes from where a run's last term leaves it to the start of the next run.
    gap: isize,
    /// If set, it instead stays this many bytes ahead of the row of `b` that is being read.
    distance: Option<isize>,
}

impl Prefetcher {
    /// Stays `distance` bytes ahead of the row of `b` that is being read.
    #[inline]
    pub const fn at_distance(distance: isize) -> Self {
        let (address, distance) = (std::ptr::null(), Some(distance));
        Self {
            address,
            step: 0,
            terms_left: usize::MAX,
            terms_per_run: usize::MAX,
            gap: 0,
            distance,
        }
    }

    /// Stays far enough ahead in a panel to cover the latency of L3, at a cache line every few cycles.
    #[inline]
    pub const fn along_panel() -> Self {
        Self::at_distance(2048)
    }

    /// Passes evenly over the `next` block in the course of so many terms, counted over all tiles.
    /// Otherwise the first strip to meet that block would wait for memory.
    pub fn covering(next: PrefetchRegion, terms: usize) -> Self {
        let terms_per_run = (terms / next.count).max(1);
        // A run that does not start on a cache line ends on one more.
        let step = (next.len + CACHE_LINE).div_ceil(terms_per_run) as isize;
        let gap = next.stride.wrapping_sub(step * terms_per_run as isize);
        Self {
            address: next.start,
            step,
            terms_left: terms_per_run,
            terms_per_run,
            gap,
            distance: None,
        }
    }

    /// To be called as a tile starts on `b`, whose rows are `stride` apart.
    #[inline(always)]
    pub(super) fn begin_tile<T>(&mut self, b: *const T, stride: isize) {
        if let Some(distance) = self.distance {
            self.address = b.cast::<u8>().wrapping_offset(distance);
            self.step = stride.wrapping_mul(size_of::<T>() as isize);
        }
    }

    /// Notes that `terms`, which are at most those left, have advanced it to `address`.
    #[inline(always)]
    pub(super) fn advanced(&mut self, address: *const u8, terms: usize) {
        (self.address, self.terms_left) = (address, self.terms_left - terms);
        if self.terms_left == 0 {
            (self.address, self.terms_left) =
                (address.wrapping_offset(self.gap), self.terms_per_run);
        }
    }
}

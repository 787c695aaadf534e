//! What a tile prefetches while it works.

use super::problem::Matrix;
use crate::engine::cpu::{CACHE_LINE, prefetch};
use std::ops::Range;

/// Evenly spaced stretches of memory. The address need not be valid.
#[derive(Clone, Copy)]
pub(crate) struct PrefetchRegion {
    pub start: *const u8,
    pub count: usize,
    /// The bytes in each, and between their starts.
    pub len: usize,
    pub stride: isize,
}

impl PrefetchRegion {
    pub fn new<T>(start: *const T, count: usize, len: usize, stride: isize) -> Self {
        let (start, width) = (start.cast(), size_of::<T>());
        if stride == len as isize {
            return Self { start, count: 1, len: count * len * width, stride: 0 };
        }
        Self { start, count, len: len * width, stride: stride.wrapping_mul(width as isize) }
    }

    /// A block of a matrix, if that has evenly spaced rows or columns which are dense.
    pub fn within<T>(
        matrix: Matrix<'_, T>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Option<Self> {
        let regular = matrix.rows.is_single() && matrix.columns.is_single();
        if !regular || rows.is_empty() || columns.is_empty() {
            return None;
        }
        let start = matrix.address(rows.start, columns.start);
        match [matrix.rows.step, matrix.columns.step] {
            [step, 1] => Some(Self::new(start, rows.len(), columns.len(), step)),
            [1, step] => Some(Self::new(start, columns.len(), rows.len(), step)),
            _ => None,
        }
    }
}

/// Memory of which each tile fetches a few lines as it starts.
#[derive(Clone, Copy)]
pub(crate) struct Burst {
    rest: PrefetchRegion,
    /// The bytes of the first of those that have been fetched.
    done: usize,
    lines: usize,
}

impl Burst {
    const NONE: Self = {
        let rest = PrefetchRegion { start: std::ptr::null(), count: 0, len: 0, stride: 0 };
        Self { rest, done: 0, lines: 0 }
    };
    /// More lines than this would wait for each other, and the tile for them.
    const MOST: usize = 48;

    /// Covers `memory` in the course of so many tiles, if they are enough.
    pub fn over(memory: Option<PrefetchRegion>, tiles: usize) -> Self {
        memory.map_or(Self::NONE, |memory| {
            let aligned = (memory.start.addr() | memory.stride as usize).is_multiple_of(CACHE_LINE);
            let len = memory.len + if aligned { 0 } else { CACHE_LINE - 1 };
            let lines = (memory.count * len.div_ceil(CACHE_LINE)).div_ceil(tiles).min(Self::MOST);
            Self { rest: PrefetchRegion { len, ..memory }, done: 0, lines }
        })
    }

    #[inline(always)]
    pub fn next(&mut self) {
        if self.rest.count > 0 {
            self.fire();
        }
    }

    #[inline(never)]
    fn fire(&mut self) {
        let Self { mut rest, mut done, lines } = *self;
        for _ in 0..lines {
            prefetch(rest.start.wrapping_add(done));
            done += CACHE_LINE;
            if done >= rest.len {
                (rest.start, rest.count, done) =
                    (rest.start.wrapping_offset(rest.stride), rest.count - 1, 0);
                if rest.count == 0 {
                    break;
                }
            }
        }
        *self = Self { rest, done, lines };
    }
}

/// A cursor that moves with each term that a tile adds.
///
/// Only the first strip of `a` to meet a block of `b` waits for memory. With few strips that wait
/// would be most of the time, so the cursor fetches the next block, evenly, during all of them.
#[derive(Clone, Copy)]
pub(crate) struct Prefetcher {
    pub at: *const u8,
    /// The bytes that each term moves it.
    pub pace: isize,
    /// The terms until it reaches the end of its stretch.
    pub left: usize,
    terms_per_stretch: usize,
    /// From where a stretch's terms leave it to the start of the next.
    skip: isize,
    /// If set, the cursor instead keeps this many bytes from the row of `b` that is being read.
    distance: Option<isize>,
    pub burst: Burst,
    /// Whether each strip also fetches the next one's rows of `a`.
    pub fetches_strips: bool,
}

impl Prefetcher {
    /// Stays `distance` bytes from the row that is being read.
    #[inline]
    pub const fn at_distance(distance: isize) -> Self {
        let (at, distance) = (std::ptr::null(), Some(distance));
        Self {
            at,
            pace: 0,
            left: usize::MAX,
            terms_per_stretch: usize::MAX,
            skip: 0,
            distance,
            burst: Burst::NONE,
            fetches_strips: false,
        }
    }

    /// Covers `next` in the course of so many terms, counted over all tiles.
    pub fn covering(next: PrefetchRegion, terms: usize) -> Self {
        // A stretch that does not start on a line ends on one more.
        let len = next.len + CACHE_LINE;
        let left = (terms / next.count).max(1);
        let pace = len.div_ceil(left) as isize;
        let skip = next.stride.wrapping_sub(pace * left as isize);
        Self {
            at: next.start,
            pace,
            left,
            terms_per_stretch: left,
            skip,
            distance: None,
            burst: Burst::NONE,
            fetches_strips: false,
        }
    }

    /// To be called as a tile starts on `b`, whose rows are `stride` apart.
    #[inline(always)]
    pub fn begin<T>(&mut self, b: *const T, stride: isize) {
        self.burst.next();
        if let Some(distance) = self.distance {
            self.at = b.cast::<u8>().wrapping_offset(distance);
            self.pace = stride.wrapping_mul(size_of::<T>() as isize);
        }
    }

    /// Notes that the cursor has moved to `at` in `terms`, which are at most those `left`.
    #[inline(always)]
    pub fn moved(&mut self, at: *const u8, terms: usize) {
        (self.at, self.left) = (at, self.left - terms);
        if self.left == 0 {
            (self.at, self.left) = (at.wrapping_offset(self.skip), self.terms_per_stretch);
        }
    }
}

//! What a tile prefetches while it works.

/// The bytes of a cache line.
pub(super) const LINE: usize = 64;

/// Evenly spaced stretches of memory. The address need not be valid.
#[derive(Clone, Copy)]
pub(super) struct Stretches {
    pub start: *const u8,
    pub count: usize,
    /// The bytes in each, and between their starts.
    pub len: usize,
    pub stride: isize,
}

impl Stretches {
    pub fn of<T>(start: *const T, count: usize, len: usize, stride: isize) -> Self {
        let (start, width) = (start.cast(), size_of::<T>());
        if stride == len as isize {
            return Self { start, count: 1, len: count * len * width, stride: 0 };
        }
        Self { start, count, len: len * width, stride: stride.wrapping_mul(width as isize) }
    }
}

/// A cursor that moves with each term that a tile adds.
///
/// Only the first strip of `a` to meet a block of `b` waits for memory. With few strips that wait
/// would be most of the time, so the cursor fetches the next block, evenly, during all of them.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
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
    /// Whether each strip also fetches the next one's rows of `a`.
    pub fetches_strips: bool,
}

impl Ahead {
    /// Stays `distance` bytes from the row that is being read.
    #[inline]
    pub const fn near(distance: isize) -> Self {
        let (at, distance) = (std::ptr::null(), Some(distance));
        Self {
            at,
            pace: 0,
            left: usize::MAX,
            terms_per_stretch: usize::MAX,
            skip: 0,
            distance,
            fetches_strips: false,
        }
    }

    /// Covers `next` in the course of so many terms, counted over all tiles.
    pub fn over(next: Stretches, terms: usize) -> Self {
        // A stretch that does not start on a line ends on one more.
        let len = next.len + LINE;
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
            fetches_strips: false,
        }
    }

    /// To be called as a tile starts on `b`, whose rows are `stride` apart.
    #[inline(always)]
    pub fn begin<T>(&mut self, b: *const T, stride: isize) {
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

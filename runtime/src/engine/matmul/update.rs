//! Writing sums to the result.

use crate::engine::cpu::Real;

/// What becomes of the elements already in `c`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Update {
    Overwrite,
    /// For rows narrower than a vector: they are overwritten in order, each by a whole one.
    Overrun,
    Add,
    Subtract,
}

impl Update {
    /// # Safety
    /// `c` must be writable, and initialised unless it is overwritten.
    #[inline(always)]
    pub unsafe fn apply<T: Real>(self, c: *mut T, sum: T) {
        // SAFETY: the caller's promise.
        unsafe {
            c.write(match self {
                Self::Overwrite | Self::Overrun => sum,
                Self::Add => *c + sum,
                Self::Subtract => *c - sum,
            });
        }
    }
}

/// Updates `len` elements, fewer than `lanes`, with one move for each bit of `len`.
///
/// # Safety
/// As for [`Update::apply`], for each element.
#[inline(always)]
pub(crate) unsafe fn update_lanes<T: Real>(
    update: Update,
    sums: *const T,
    c: *mut T,
    len: usize,
    lanes: usize,
) {
    // SAFETY: as for `apply`. The moves add up to `len`.
    unsafe {
        if update != Update::Overwrite {
            return update_each(update, sums, c, len);
        }
        for size in [8, 4, 2, 1] {
            if size < lanes && len & size != 0 {
                let done = len & !(2 * size - 1);
                c.add(done).copy_from_nonoverlapping(sums.add(done), size);
            }
        }
    }
}

#[inline(never)]
unsafe fn update_each<T: Real>(update: Update, sums: *const T, c: *mut T, len: usize) {
    // SAFETY: as for `apply`.
    (0..len).for_each(|lane| unsafe { update.apply(c.add(lane), *sums.add(lane)) });
}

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

    /// Whether it is all one run.
    #[inline]
    pub fn is_straight(&self) -> bool {
        self.rank == 1
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_straight() && self.stride() == 1
    }

    /// Covers `positions`, which are less than `len`, in order.
    #[inline(always)]
    pub fn for_runs(&self, positions: Range<usize>, mut visit: impl FnMut(Run)) {
        let [(len, stride), (rows, row_stride), ..] = self.axes;
        let mut start = positions.start;
        while start < positions.end {
            // Dividing is slow, so it is done once for each plane of the two innermost axes.
            let (mut rest, mut skipped) = divide(start, len);
            let first_row = divide(rest, rows).1;
            let mut offset = 0;
            for &(size, stride) in &self.axes[1..self.rank] {
                let index;
                (rest, index) = divide(rest, size);
                offset += index as isize * stride;
            }
            let plane_end = positions.end.min(start - skipped + (rows - first_row) * len);
            while start < plane_end {
                let end = plane_end.min(start - skipped + len);
                visit(Run { positions: start..end, offset: offset + skipped as isize * stride });
                (start, skipped, offset) = (end, 0, offset.wrapping_add(row_stride));
            }
        }
    }
}

/// The quotient and the remainder.
#[inline(always)]
fn divide(index: usize, size: usize) -> (usize, usize) {
    if index < size { (0, index) } else { (index / size, index % size) }
}

//! Indirect GEMM: a matmul that finds its rows and its terms through tables of offsets. It reads
//! overlapping windows where they lie, where im2col would copy each pixel once for each tap.

use crate::engine::cpu::with_simd;
use crate::engine::matmul::{Prefetcher, RhsBlock, Terms, Update, multiply_strips};

/// About how many terms one call should sum. A panel of `b` this deep stays in the first-level
/// cache or near it, and updating `c` once in so many terms costs about 1%.
pub(super) const INDIRECT_DEPTH: usize = 256;

/// The matmul `c = a b`, or `c += a b`.
pub(super) struct IndirectGemm<'a> {
    pub a: *const f32,
    /// The offset of each row from `a`.
    pub rows: &'a [usize],
    /// From [`term_table`].
    pub terms: &'a [[isize; 2]],
    pub c: *mut f32,
    /// The elements between rows of `c`.
    pub pitch: usize,
    pub accumulates: bool,
}

/// The table for so many `runs` of terms, which lie `steps` apart in `a` and in `b`. `first_run` has the
/// offsets of the first run's terms, and the first of those must be `[0, 0]`. Each entry leads to the term
/// after its own, since the microkernel reads a step ahead.
pub(super) fn term_table(
    first_run: impl ExactSizeIterator<Item = [usize; 2]>,
    runs: usize,
    steps: [usize; 2],
) -> Vec<[isize; 2]> {
    let len = first_run.len();
    let mut table = vec![[0; 2]; runs * len];
    // A run may be very short, so the inner loop goes from one run to the next.
    for (position, mut offsets) in first_run.skip(1).chain([steps]).enumerate() {
        for run in table.chunks_exact_mut(len) {
            run[position] = offsets.map(|offset| offset as isize);
            offsets = [0, 1].map(|side| offsets[side].wrapping_add(steps[side]));
        }
    }
    table
}

impl IndirectGemm<'_> {
    /// # Safety
    /// Each of the first `b.depth` terms must be readable in each row of `a`, and in whole vectors
    /// in `b`. `c` must be exclusive, with a row as wide as `b` for each row of `a`, and
    /// initialised if this accumulates.
    #[inline(never)]
    pub unsafe fn multiply(&self, b: &RhsBlock<f32>, prefetcher: &mut Prefetcher) {
        let row =
            |i: usize| (self.a.wrapping_add(self.rows[i]), self.c.wrapping_add(i * self.pitch));
        let update = if self.accumulates { Update::Add } else { Update::Overwrite };
        // SAFETY: the caller vouches for the rows and the terms.
        with_simd!(|simd, _| unsafe {
            let terms = Terms::Listed(&self.terms[..b.depth]);
            multiply_strips(simd, self.rows.len(), row, terms, b, update, prefetcher)
        })
    }
}

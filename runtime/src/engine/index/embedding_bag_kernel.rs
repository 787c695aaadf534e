//! The loop that adds up the rows of embedding bags.

use super::ids::{PREFETCH_IDS, clamp, needs_prefetch};
use crate::engine::array::chunks;
use crate::engine::cpu::{CACHE_LINE, prefetch, with_simd};
use ndarray::NdFloat;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most rows that are added one after another. A longer bag is a sum of the sums of such
/// blocks, which bounds its rounding error and lets threads share it.
pub(super) const BLOCK: usize = 64;

/// Bags of `bag_len` ids into a row-major table. None of the sizes is 0.
#[derive(Clone, Copy)]
pub(super) struct Bags<'a, T> {
    pub table: &'a [T],
    pub width: usize,
    /// The columns that are summed at once. The last strip of a row may overlap the one before.
    pub strip: usize,
    pub ids: &'a [i64],
    pub bag_len: usize,
    pub divisor: T,
}

impl<T: NdFloat> Bags<'_, T> {
    /// The range of `ids` in each block from `first` on.
    #[inline(always)]
    fn blocks(self, first: usize) -> impl Iterator<Item = Range<usize>> {
        let (bag_len, blocks) = (self.bag_len, self.bag_len.div_ceil(BLOCK));
        let mut bag_end = first / blocks * bag_len + bag_len;
        let mut end = bag_end - bag_len + first % blocks * BLOCK;
        std::iter::repeat_with(move || {
            let start = end;
            bag_end += if start == bag_end { bag_len } else { 0 };
            end = bag_end.min(start + BLOCK);
            start..end
        })
    }

    /// Fills the rows of `out` with the sums of the blocks from `first` on. A strip is held in `N`
    /// chunks of `LANES`, of which the last may overlap others, or the last two if `N` is above 4.
    pub fn sum_in_registers<const N: usize, const LANES: usize>(
        self,
        first: usize,
        out: &mut [MaybeUninit<T>],
    ) {
        with_simd!(|_, _| {
            let Self { table, width, strip, ids, divisor, .. } = self;
            let whole = if N <= 4 { N - 1 } else { N - 2 };
            assert!(whole.max(1) * LANES <= strip && strip <= width.min(N * LANES));
            let (last, prefetches) = (table.len() / width - 1, needs_prefetch(size_of_val(table)));
            let column = |chunk: usize| match chunk < whole {
                true => chunk * LANES,
                false => (chunk * LANES).min(strip - LANES),
            };
            // Whether a strip can reach into one more cache line than it has chunks.
            let starts = table.as_ptr().addr() | ((width | strip) * size_of::<T>()) | CACHE_LINE;
            let straddles = LANES * size_of::<T>() == CACHE_LINE
                && strip * size_of::<T>() + CACHE_LINE - (1 << starts.trailing_zeros())
                    > N * CACHE_LINE;
            for (out, block) in out.chunks_exact_mut(width).zip(self.blocks(first)) {
                // Adding a row takes less time than copying it, so the prefetch runs further ahead.
                let later = &ids[(block.start + 2 * PREFETCH_IDS).min(ids.len() - block.len())..];
                for start in chunks(0..width, strip).map(|columns| columns.end - strip) {
                    let (table, out) = (table[start..].as_ptr(), out[start..].as_mut_ptr());
                    let mut sums = [[T::zero(); LANES]; N];
                    for (&id, &later) in ids[block.clone()].iter().zip(later) {
                        if prefetches {
                            let row = table.wrapping_add((later as usize).wrapping_mul(width));
                            (0..N - 1).for_each(|chunk| prefetch(row.wrapping_add(column(chunk))));
                            if straddles {
                                prefetch(row.wrapping_add((N - 1) * LANES));
                            }
                            prefetch(row.wrapping_add(strip - 1));
                        }
                        let row = table.wrapping_add(clamp(id, last) * width);
                        for (chunk, sums) in sums.iter_mut().enumerate() {
                            // SAFETY: the row is the table's, and the chunk is within it.
                            let terms: [T; LANES] = unsafe { *row.add(column(chunk)).cast() };
                            for lane in 0..LANES {
                                sums[lane] += terms[lane];
                            }
                        }
                    }
                    for (chunk, results) in sums.iter().enumerate() {
                        let mut results = *results;
                        for result in &mut results {
                            *result /= divisor;
                        }
                        // SAFETY: `out` is a row too.
                        unsafe { *out.add(column(chunk)).cast() = results };
                    }
                }
            }
        });
    }
}

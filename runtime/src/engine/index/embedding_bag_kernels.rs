//! The loops that add up the rows of embedding bags.

use super::ids::{PREFETCH_IDS, clamp, needs_prefetch};
use crate::Element;
use crate::engine::cpu::{CACHE_LINE, load, prefetch, store, with_simd};
use fearless_simd::{Simd, SimdBase, SimdFloat, SimdFloatElement, f32x16, f64x8};
use ndarray::NdFloat;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most rows that are added one after another. A longer bag is a sum of the sums of such
/// blocks, which bounds its rounding error and lets threads share it.
pub(super) const BLOCK: usize = 64;
/// The rows that [`Bags::sum_in_memory`] adds in one pass. More would spare loads and stores of the
/// sums, but their addresses would not fit the registers.
const ROWS_PER_PASS: usize = 4;
/// How many bytes ahead [`Bags::sum_in_memory`] prefetches: well within any L1 cache.
const PREFETCH_BYTES: usize = 12 << 10;

/// `f32` or `f64`, with the vector of them that fills a cache line.
pub(super) trait LineVector: Element + NdFloat + SimdFloatElement {
    type Line<S: Simd>: SimdFloat<S, Element = Self>;
}

impl LineVector for f32 {
    type Line<S: Simd> = f32x16<S>;
}

impl LineVector for f64 {
    type Line<S: Simd> = f64x8<S>;
}

/// Bags of `bag_len` ids into a row-major table. None of the sizes is 0.
#[derive(Clone, Copy)]
pub(super) struct Bags<'a, T> {
    pub table: &'a [T],
    pub width: usize,
    pub ids: &'a [i64],
    pub bag_len: usize,
    pub divisor: T,
}

impl<T: LineVector> Bags<'_, T> {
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

    /// Fills the rows of `out` with the sums of the blocks from `first` on. A sum is held in `N`
    /// chunks of `LANES`, of which the last may overlap others, or the last two if `N` is above 4.
    pub fn sum_in_registers<const N: usize, const LANES: usize>(
        self,
        first: usize,
        out: &mut [MaybeUninit<T>],
    ) {
        with_simd!(|simd, _| {
            let Self { table, width, ids, divisor, .. } = self;
            let whole = if N <= 4 { N - 1 } else { N - 2 };
            assert!(whole.max(1) * LANES <= width && width <= N * LANES);
            let (last, prefetches) = (table.len() / width - 1, needs_prefetch(size_of_val(table)));
            let column = |chunk: usize| match chunk < whole {
                true => chunk * LANES,
                false => (chunk * LANES).min(width - LANES),
            };
            // Whether a row can reach into one more cache line than it has chunks.
            let starts = table.as_ptr().addr() | (width * size_of::<T>()) | CACHE_LINE;
            let straddles = LANES * size_of::<T>() == CACHE_LINE
                && width * size_of::<T>() + CACHE_LINE - (1 << starts.trailing_zeros())
                    > N * CACHE_LINE;
            for (out, block) in out.chunks_exact_mut(width).zip(self.blocks(first)) {
                // Adding a row takes less time than copying it, so the prefetch runs further ahead.
                let later = &ids[(block.start + 2 * PREFETCH_IDS).min(ids.len() - block.len())..];
                let mut sums = [[T::default(); LANES]; N];
                for (&id, &later) in ids[block].iter().zip(later) {
                    if prefetches {
                        let row = table.as_ptr().wrapping_add((later as usize).wrapping_mul(width));
                        (0..N - 1).for_each(|chunk| prefetch(row.wrapping_add(column(chunk))));
                        if straddles {
                            prefetch(row.wrapping_add((N - 1) * LANES));
                        }
                        prefetch(row.wrapping_add(width - 1));
                    }
                    let row = table.as_ptr().wrapping_add(clamp(id, last) * width);
                    for (chunk, sums) in sums.iter_mut().enumerate() {
                        // SAFETY: the row is the table's, and the chunk is within it.
                        let terms: [T; LANES] = unsafe { *row.wrapping_add(column(chunk)).cast() };
                        add_chunk(simd, sums, &terms);
                    }
                }
                for (chunk, results) in sums.iter().enumerate() {
                    let mut results = *results;
                    for result in &mut results {
                        *result /= divisor;
                    }
                    // SAFETY: `out` is a row too.
                    unsafe { *out.as_mut_ptr().wrapping_add(column(chunk)).cast() = results };
                }
            }
        });
    }

    /// As [`Self::sum_in_registers`], for rows that the registers cannot hold.
    pub fn sum_in_memory(self, first: usize, out: &mut [MaybeUninit<T>]) {
        with_simd!(|simd, _| {
            for (out, block) in out.chunks_exact_mut(self.width).zip(self.blocks(first)) {
                out.fill(MaybeUninit::new(T::default()));
                // SAFETY: every element has just been written.
                let sums = unsafe { &mut *(std::ptr::from_mut(out) as *mut [T]) };
                let rest = block.end - block.len() % ROWS_PER_PASS;
                for at in (block.start..rest).step_by(ROWS_PER_PASS) {
                    self.add_rows::<_, ROWS_PER_PASS>(simd, at, sums);
                }
                for at in rest..block.end {
                    self.add_rows::<_, 1>(simd, at, sums);
                }
                for sum in sums {
                    *sum /= self.divisor;
                }
            }
        });
    }

    /// Adds the rows of the `ROWS` ids from `at` to `sums`, and prefetches as many later rows.
    #[inline(always)]
    fn add_rows<S: Simd, const ROWS: usize>(self, simd: S, at: usize, sums: &mut [T]) {
        let (Self { table, width, ids, .. }, lanes) = (self, T::Line::<S>::LEN);
        assert!(lanes <= width && sums.len() == width);
        let (last, distance) = (table.len() / width - 1, PREFETCH_BYTES / size_of_val(sums));
        let row = |at: usize| {
            table.as_ptr().wrapping_add(clamp(ids[at.min(ids.len() - 1)], last) * width)
        };
        let (mut rows, sums) = ([(table.as_ptr(), table.as_ptr()); ROWS], sums.as_mut_ptr());
        for (at, pair) in (at..).zip(&mut rows) {
            *pair = (row(at), row(at + distance.max(ROWS)));
        }
        // Vectors are aligned in the first row. The two at the ends overlap their neighbours, so
        // they are loaded before any other is stored.
        let (mut column, tail) = (lanes - rows[0].0.addr() / size_of::<T>() % lanes, width - lanes);
        // SAFETY: each vector is within `sums`, and within rows of the table.
        unsafe {
            let first_sums = add_vectors::<S, T, ROWS>(simd, load(simd, sums), &rows, 0);
            let last_sums = load(simd, sums.add(tail));
            while column < tail {
                let sums = sums.add(column);
                store(add_vectors(simd, load(simd, sums), &rows, column), sums);
                column += lanes;
            }
            store(first_sums, sums);
            store(add_vectors(simd, last_sums, &rows, tail), sums.add(tail));
        }
    }
}

/// A whole cache line is added as a vector. Left to itself, LLVM gave each of eight such chunks a lane,
/// and gathered those, which was ten times as slow.
#[inline(always)]
fn add_chunk<S: Simd, T: LineVector, const LANES: usize>(
    simd: S,
    sums: &mut [T; LANES],
    terms: &[T; LANES],
) {
    if const { size_of::<[T; LANES]>() == CACHE_LINE } {
        (T::Line::<S>::from_slice(simd, sums) + T::Line::<S>::from_slice(simd, terms))
            .store_slice(sums);
    } else {
        for lane in 0..LANES {
            sums[lane] += terms[lane];
        }
    }
}

/// Adds a vector from the first row of each pair, and prefetches that of the second.
///
/// # Safety
/// The first rows must have a vector's worth of elements from `column`.
#[inline(always)]
unsafe fn add_vectors<S: Simd, T: LineVector, const ROWS: usize>(
    simd: S,
    mut sums: T::Line<S>,
    rows: &[(*const T, *const T); ROWS],
    column: usize,
) -> T::Line<S> {
    for &(row, later) in rows {
        prefetch(later.wrapping_add(column));
        // SAFETY: the caller vouches for the vector.
        sums += unsafe { load::<S, T::Line<S>>(simd, row.add(column)) };
    }
    sums
}

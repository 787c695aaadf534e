//! The loops that add up a bag's rows.

use super::ids::clamp;
use super::walk::CACHED_BYTES;
use crate::Element;
use crate::engine::cpu::{CACHE_LINE, prefetch, with_simd};
use fearless_simd::{Simd, SimdBase, f32x16, f64x8};
use ndarray::NdFloat;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most rows that are added one after another. A longer bag is a sum of such sums.
pub(super) const BLOCK: usize = 64;
/// How many ids ahead of its use a narrow row is asked for. Main memory needs more, and the
/// widest leave room for fewer.
const LOOKAHEAD: usize = 32;
/// Tables of more bytes than this are likely to be in no cache.
const SHARED_CACHE_BYTES: usize = 24 << 20;
/// About how many bytes ahead of its use a wide row is asked for.
const WIDE_LOOKAHEAD: usize = 12 << 10;
/// Where the hardware follows rows by itself, this many are added in one pass and none is asked for.
const STREAMS: usize = 8;

/// Floats of which `LANES` fill a cache line.
pub(super) trait Line<const LANES: usize>: Element + NdFloat {
    fn add_lanes(simd: impl Simd, sums: [Self; LANES], terms: [Self; LANES]) -> [Self; LANES];
}

/// Left to itself, the optimiser may make vectors across a row's chunks rather than along them.
macro_rules! vectors {
    ($($T:ident $LANES:literal $Vector:ident),*) => {$(
        impl Line<$LANES> for $T {
            #[inline(always)]
            fn add_lanes(simd: impl Simd, sums: [$T; $LANES], terms: [$T; $LANES]) -> [$T; $LANES] {
                ($Vector::load_array(simd, sums) + $Vector::load_array(simd, terms)).to_array()
            }
        }
    )*};
}
vectors!(f32 16 f32x16, f64 8 f64x8);

/// A `for` loop up to a constant of at most 24, written out so that what it indexes stays in registers.
macro_rules! unrolled {
    (for $index:ident in 0..$end:ident $body:block) => {
        unrolled!($index, $end, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23)
    };
    ($index:ident, $end:ident, $body:block, $($each:literal)*) => {{
        const { assert!($end <= 24) };
        $(if const { $each < $end } {
            let $index: usize = $each;
            $body
        })*
    }};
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

impl<T: Element + NdFloat> Bags<'_, T> {
    /// The places in `ids` of each block from `first` on.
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

    /// Fills `out` with the sums of the blocks from `first` on, each held in `N` vectors. The last
    /// few of those may overlap.
    pub fn sum_narrow<const N: usize, const LANES: usize>(
        self,
        first: usize,
        out: &mut [MaybeUninit<T>],
    ) {
        with_simd!(|_, _| {
            let Self { table, width, ids, divisor, .. } = self;
            let whole = if N <= 8 { N - 1 } else { N - N / 4 };
            assert!(LANES.max(whole * LANES) <= width && width <= N * LANES);
            let (last, far) = (table.len() / width - 1, size_of_val(table) > CACHED_BYTES);
            let place = |vector: usize| match vector {
                _ if vector < whole => vector * LANES,
                _ if vector + 1 < N => (vector * LANES).min(width - LANES),
                _ => width - LANES,
            };
            let ahead = (LOOKAHEAD / N.div_ceil(8))
                << usize::from(N <= 4 && size_of_val(table) > SHARED_CACHE_BYTES);
            // Whether a row can reach into one more cache line than it has vectors.
            let starts = table.as_ptr().addr() | (width * size_of::<T>()) | CACHE_LINE;
            let spills = LANES * size_of::<T>() == CACHE_LINE
                && width * size_of::<T>() + CACHE_LINE - (1 << starts.trailing_zeros())
                    > N * CACHE_LINE;
            for (out, block) in out.chunks_exact_mut(width).zip(self.blocks(first)) {
                let coming = &ids[(block.start + ahead).min(ids.len() - block.len())..];
                let mut sums = [[T::default(); LANES]; N];
                for (&id, &coming) in ids[block].iter().zip(coming) {
                    if far {
                        let row =
                            table.as_ptr().wrapping_add((coming as usize).wrapping_mul(width));
                        for vector in 0..N - 1 {
                            prefetch(row.wrapping_add(place(vector)));
                        }
                        if spills {
                            prefetch(row.wrapping_add((N - 1) * LANES));
                        }
                        prefetch(row.wrapping_add(width - 1));
                    }
                    let row = table.as_ptr().wrapping_add(clamp(id, last) * width);
                    unrolled!(for vector in 0..N {
                        // SAFETY: the row is the table's, and the vector is within it.
                        let terms: [T; LANES] = unsafe { *row.wrapping_add(place(vector)).cast() };
                        for lane in 0..LANES {
                            sums[vector][lane] += terms[lane];
                        }
                    });
                }
                unrolled!(for vector in 0..N {
                    let mut results = sums[vector];
                    for result in &mut results {
                        *result /= divisor;
                    }
                    // SAFETY: `out` is a row too.
                    unsafe { *out.as_mut_ptr().wrapping_add(place(vector)).cast() = results };
                });
            }
        });
    }

    /// As [`Self::sum_narrow`], for rows that registers cannot hold.
    pub fn sum_wide<const LANES: usize>(self, first: usize, out: &mut [MaybeUninit<T>])
    where
        T: Line<LANES>,
    {
        with_simd!(|simd, _| {
            let row_bytes = self.width * size_of::<T>();
            let is_aligned = (self.table.as_ptr().addr() | row_bytes).is_multiple_of(CACHE_LINE);
            let is_followed =
                row_bytes >= if is_aligned { 48 * CACHE_LINE } else { 128 * CACHE_LINE };
            for (out, block) in out.chunks_exact_mut(self.width).zip(self.blocks(first)) {
                out.fill(MaybeUninit::new(T::default()));
                // SAFETY: every element has just been written.
                let sums = unsafe { &mut *(std::ptr::from_mut(out) as *mut [T]) };
                let mut at = block.start;
                while is_followed && at + STREAMS <= block.end {
                    self.add_rows::<STREAMS, LANES>(simd, at, sums);
                    at += STREAMS;
                }
                while at + 4 <= block.end {
                    self.add_rows::<4, LANES>(simd, at, sums);
                    at += 4;
                }
                for at in at..block.end {
                    self.add_rows::<1, LANES>(simd, at, sums);
                }
                for sum in sums {
                    *sum /= self.divisor;
                }
            }
        });
    }

    /// Adds the rows at `ROWS` ids from `at` to `sums`.
    #[inline(always)]
    fn add_rows<const ROWS: usize, const LANES: usize>(
        self,
        simd: impl Simd,
        at: usize,
        sums: &mut [T],
    ) where
        T: Line<LANES>,
    {
        let Self { table, width, ids, .. } = self;
        assert!(LANES <= width && sums.len() == width);
        let (last, ahead) = (table.len() / width - 1, WIDE_LOOKAHEAD / size_of_val(sums));
        let row = |at: usize| {
            table.as_ptr().wrapping_add(clamp(ids[at.min(ids.len() - 1)], last) * width)
        };
        let (mut rows, sums) = ([(table.as_ptr(), table.as_ptr()); ROWS], sums.as_mut_ptr());
        for (at, pair) in (at..).zip(&mut rows) {
            *pair = (row(at), row(at + ahead.max(ROWS)));
        }
        // Vectors start on the first row's cache lines. Those at the ends overlap their neighbours,
        // so they are read before any is written.
        let (mut column, tail) = (LANES - rows[0].0.addr() / size_of::<T>() % LANES, width - LANES);
        // SAFETY: each vector is within `sums`, and within rows of the table.
        unsafe {
            let first_sums = add_column(simd, *sums.cast(), &rows, 0);
            let last_sums = *sums.wrapping_add(tail).cast();
            while column < tail {
                *sums.wrapping_add(column).cast() =
                    add_column(simd, *sums.wrapping_add(column).cast(), &rows, column);
                column += LANES;
            }
            *sums.cast() = first_sums;
            *sums.wrapping_add(tail).cast() = add_column(simd, last_sums, &rows, tail);
        }
    }
}

/// Adds a vector from the first row of each pair, and asks for the same of the second.
///
/// # Safety
/// The first rows must have `LANES` elements from `column`.
#[inline(always)]
unsafe fn add_column<T: Line<LANES>, const LANES: usize, const ROWS: usize>(
    simd: impl Simd,
    mut sums: [T; LANES],
    rows: &[(*const T, *const T); ROWS],
    column: usize,
) -> [T; LANES] {
    for &(row, coming) in rows {
        if ROWS < STREAMS {
            prefetch(coming.wrapping_add(column));
        }
        // SAFETY: the caller's promise.
        sums = T::add_lanes(simd, sums, unsafe { *row.wrapping_add(column).cast() });
    }
    sums
}

//! Indirect GEMM: a matmul that finds its rows and its terms through tables of offsets. It reads
//! overlapping windows where they lie, where im2col would copy each pixel once for each tap.

use crate::engine::cpu::{TILE_ROWS, with_simd};
use crate::engine::matmul::{Prefetcher, RhsBlock, Strip, Update, multiply_strip, strip_rows};
use fearless_simd::Simd;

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

/// The table for `depth` terms, whose offsets in `a` and in `b` are given by `offsets`. Each entry
/// leads from the first term to the one after its own, since the microkernel reads a step ahead.
pub(super) fn term_table(depth: usize, offsets: impl Fn(usize) -> [usize; 2]) -> Vec<[isize; 2]> {
    let first = offsets(0);
    let from_first = |next: [usize; 2]| [0, 1].map(|i| next[i] as isize - first[i] as isize);
    (1..depth).map(&offsets).chain([first]).map(from_first).collect()
}

impl IndirectGemm<'_> {
    /// # Safety
    /// Each of the first `b.depth` terms must be readable in each row of `a`, and in whole vectors
    /// in `b`. `c` must be exclusive, with a row as wide as `b` for each row of `a`, and
    /// initialised if this accumulates.
    #[inline(never)]
    pub unsafe fn multiply(&self, b: &RhsBlock<f32>, mut prefetcher: Prefetcher) {
        let (terms, next) = (Some(&self.terms[..b.depth]), &mut prefetcher);
        let update = if self.accumulates { Update::Add } else { Update::Overwrite };
        with_simd!(|simd, _| {
            let mut first = 0;
            while first < self.rows.len() {
                let rows = strip_rows(self.rows.len() - first);
                let (mut a, mut c) = ([self.a; TILE_ROWS], [self.c; TILE_ROWS]);
                for i in 0..TILE_ROWS {
                    let row = first + i.min(rows - 1);
                    a[i] = self.a.wrapping_add(self.rows[row]);
                    c[i] = self.c.wrapping_add(row * self.pitch);
                }
                let strip = &Strip { rows, a, a_step: 0, c, update, count: 1, jumps: [0; 2] };
                // SAFETY: the strip is made of the rows that the caller vouches for.
                unsafe { multiply_any_strip(simd, strip, b, terms, next) };
                first += rows;
            }
        })
    }
}

/// Picks the microkernel for the strip's height.
///
/// # Safety
/// As for [`multiply_strip`].
#[inline(always)]
unsafe fn multiply_any_strip<S: Simd>(
    simd: S,
    strip: &Strip<f32>,
    b: &RhsBlock<f32>,
    terms: Option<&[[isize; 2]]>,
    next: &mut Prefetcher,
) {
    // SAFETY: the caller's conditions are the callee's.
    unsafe {
        match strip.rows {
            1 => multiply_strip::<_, _, S::f32s, 1>(simd, strip, b, [0; 2], terms, next),
            2..=4 => multiply_strip::<_, _, S::f32s, 4>(simd, strip, b, [0; 2], terms, next),
            _ => multiply_strip::<_, _, S::f32s, TILE_ROWS>(simd, strip, b, [0; 2], terms, next),
        }
    }
}

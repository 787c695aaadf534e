//! Tiles that read windows where they lie.

use crate::engine::cpu::{TILE_ROWS, with_simd};
use crate::engine::matmul::{Prefetcher, RhsBlock, Strip, Update, multiply_strip, strip_rows};
use fearless_simd::Simd;

/// A product whose rows and terms lie where tables say.
pub(super) struct Gathered<'a> {
    pub a: *const f32,
    pub rows: &'a [usize],
    /// For each term, the offsets of the next in `a` and in `b`. The first has none.
    pub terms: &'a [[isize; 2]],
    pub c: *mut f32,
    /// The elements between rows of `c`.
    pub pitch: usize,
    pub adds: bool,
}

impl Gathered<'_> {
    /// # Safety
    /// The offsets must lead to readable elements, and `c` must have the rows and columns.
    #[inline(never)]
    pub unsafe fn multiply(&self, block: &RhsBlock<f32>, ahead: Prefetcher) {
        // SAFETY: the caller's promise.
        with_simd!(|simd, _| unsafe { self.strips(simd, block, ahead) })
    }

    #[inline(always)]
    unsafe fn strips<S: Simd>(&self, simd: S, block: &RhsBlock<f32>, mut ahead: Prefetcher) {
        let (terms, ahead) = (Some(&self.terms[..block.depth]), &mut ahead);
        let update = if self.adds { Update::Add } else { Update::Overwrite };
        let mut first = 0;
        while first < self.rows.len() {
            let rows = strip_rows(self.rows.len() - first);
            let (mut a, mut c) = ([self.a; TILE_ROWS], [self.c; TILE_ROWS]);
            for i in 0..TILE_ROWS {
                let row = first + i.min(rows - 1);
                (a[i], c[i]) =
                    (self.a.wrapping_add(self.rows[row]), self.c.wrapping_add(row * self.pitch));
            }
            let strip = &Strip { rows, a, a_step: 0, c, update, count: 1, jumps: [0; 2] };
            // SAFETY: the caller's promise.
            unsafe {
                match rows {
                    1 => multiply_strip::<_, f32, S::f32s, 1>(
                        simd, strip, block, [0; 2], terms, ahead,
                    ),
                    2..=4 => multiply_strip::<_, f32, S::f32s, 4>(
                        simd, strip, block, [0; 2], terms, ahead,
                    ),
                    _ => multiply_strip::<_, f32, S::f32s, TILE_ROWS>(
                        simd, strip, block, [0; 2], terms, ahead,
                    ),
                }
            }
            first += rows;
        }
    }
}

/// The [`Gathered::terms`] of a product whose terms lie at `offsets` in `a` and `step` apart in `b`.
pub(super) fn next_terms(offsets: &[usize], step: usize) -> Vec<[isize; 2]> {
    let offset = |term: usize| offsets.get(term).map_or(0, |offset| offset - offsets[0]);
    (1..offsets.len() + 1).map(|term| [offset(term) as isize, (term * step) as isize]).collect()
}

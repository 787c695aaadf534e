//! Short weighted sums of the rows of `b`, read where they lie: depthwise convolutions and filters.

use super::problem::{Piece, Problem};
use crate::engine::array::{TABLE, Table};
use crate::engine::cpu::{Real, load_every, store, with_simd};
use fearless_simd::{Simd, SimdFloat};

/// The vectors of the result that are summed at once. They may come from different runs.
const GROUP: usize = 8;

/// Where one vector of the result is read from, within any row of `b`, and where it is written.
#[derive(Clone, Copy, Default)]
struct Slot {
    source: isize,
    column: usize,
}

/// Computes a piece.
///
/// # Safety
/// The problem must be live and at most [`TABLE`] deep. The columns of `b` must be side by side
/// or have readable gaps, in runs of at least a short vector within the piece.
pub(crate) unsafe fn compute<T: Real>(problem: &Problem, piece: &Piece<T>, lanes: usize) {
    let columns = &problem.b.columns;
    let wide = columns.run.min(piece.columns.len()) >= lanes;
    let lanes = if wide { lanes } else { T::SHORT };
    let (mut a_table, mut b_table) = (Table::new(), Table::new());
    let a_terms = a_table.fill(&problem.a.columns, piece.depth.clone());
    let b_terms = b_table.fill(&problem.b.rows, piece.depth.clone());

    // Every product of the batch has the same slots, so each list of them serves all.
    let flush = |slots: &[Slot]| {
        let sums = Sums { problem, piece, a_terms, b_terms, slots };
        // SAFETY: the caller's promise. Each slot's vector ends within its run.
        with_simd!(|simd, _| unsafe {
            match (wide, columns.step) {
                (true, 1) => sums.compute::<_, T::Wide<_>, 1>(simd),
                (true, _) => sums.compute::<_, T::Wide<_>, 2>(simd),
                (false, 1) => sums.compute::<_, T::Short<_>, 1>(simd),
                (false, _) => sums.compute::<_, T::Short<_>, 2>(simd),
            }
        })
    };
    let (mut slots, mut len) = ([Slot::default(); TABLE], 0);
    for run in columns.runs(piece.columns.clone()) {
        for start in (0..run.len).step_by(lanes) {
            if len == TABLE {
                flush(&slots);
                len = 0;
            }
            let start = start.min(run.len - lanes);
            let column = piece.columns.start + run.position + start;
            slots[len] = Slot { source: run.offset + start as isize * columns.step, column };
            len += 1;
        }
    }
    let (last, padded) = (slots[len - 1], len.next_multiple_of(GROUP));
    slots[len..padded].fill(last);
    flush(&slots[..padded]);
}

struct Sums<'a, T> {
    problem: &'a Problem,
    piece: &'a Piece<T>,
    a_terms: &'a [isize],
    b_terms: &'a [isize],
    slots: &'a [Slot],
}

impl<T: Real> Sums<'_, T> {
    #[inline(always)]
    unsafe fn compute<S: Simd, V: SimdFloat<S, Element = T>, const STEP: usize>(&self, simd: S) {
        for item in self.piece.items.clone() {
            let [a, b, c] = self.problem.matrices(self.piece, item);
            for row in self.piece.rows.clone() {
                let (a, c) = (a.address(row, 0), c.address(row, 0));
                for group in self.slots.as_chunks::<GROUP>().0 {
                    let mut sums = [V::splat(simd, T::default()); GROUP];
                    // SAFETY: as for `compute`.
                    unsafe {
                        for (&a_term, &b_term) in self.a_terms.iter().zip(self.b_terms) {
                            let weight = V::splat(simd, *a.offset(a_term));
                            for i in 0..GROUP {
                                let source = b.data.offset(b_term).offset(group[i].source);
                                let vector = load_every::<S, V, STEP>(simd, source);
                                sums[i] = weight.mul_add(vector, sums[i]);
                            }
                        }
                        for i in 0..GROUP {
                            store(sums[i], c.add(group[i].column));
                        }
                    }
                }
            }
        }
    }
}

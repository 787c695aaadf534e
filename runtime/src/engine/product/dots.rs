//! Products with a thin side, as dot products whose vectors run along the summed axes.
//!
//! The operand with *many* rows streams past once, while the *few* rows of the other stay in cache.

use super::axes::{Axes, chunks, even_chunk};
use super::pack::{Panels, Scratch, pack};
use super::problem::{Matrix, Piece, Problem};
use super::vector::{MAX_LANES, Real, load, prefetch};
use crate::engine::math::with_simd;
use crate::engine::{Result, Site};
use fearless_simd::{Select, Simd, SimdFloat};
use std::ops::Range;

/// The terms that are summed in registers before they are added to the result.
const DEPTH: usize = 4096;
/// The rows of the larger operand in a tile. With four of the other, they fill 16 registers.
pub(super) const MANY: usize = 3;
/// The rows of the larger operand that are packed at a time.
const PACKED_ROWS: usize = 4 * MANY;

/// Computes a piece. `few_columns` tells which side is thin; the piece must span that side.
///
/// # Safety
/// The problem must be live, and the piece at least [`MAX_LANES`] deep.
pub(super) unsafe fn compute<T: Real>(
    problem: &Problem,
    piece: &Piece<T>,
    few_columns: bool,
    site: &Site,
) -> Result<()> {
    let a_side = (&problem.a.columns, &piece.rows);
    let b_side = (&problem.b.rows, &piece.columns);
    let ((few_terms, few_rows), (many_terms, many_rows)) =
        if few_columns { (b_side, a_side) } else { (a_side, b_side) };
    let depth = even_chunk(piece.depth.len(), DEPTH, MAX_LANES);
    let room = |terms: &Axes, rows: usize| {
        let len = rows * Panels::<T>::row_width(depth + MAX_LANES);
        Scratch::<T>::new(if terms.is_dense() { 0 } else { len }, site)
    };
    let few_scratch = room(few_terms, few_rows.len())?;
    let many_scratch = room(many_terms, many_rows.len().min(PACKED_ROWS))?;
    let at_a_time = if many_terms.is_dense() { many_rows.len() } else { PACKED_ROWS };
    let single = problem.c.rows.len == 1 && problem.c.columns.len == 1;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        let (few, many, c) =
            if few_columns { (b.transposed(), a, c.transposed()) } else { (a, b.transposed(), c) };
        let mut terms = piece.depth.start..piece.depth.start;
        while terms.end < piece.depth.end {
            // What is too short for a vector joins the terms before it.
            let left = piece.depth.end - terms.end;
            terms = terms.end..terms.end + if left < depth + MAX_LANES { left } else { depth };
            let adds = terms.start > piece.depth.start;
            // SAFETY: the ranges are within the piece, and the scratch was sized for them.
            unsafe {
                let few = Rows::dense(few, few_rows.clone(), &terms, few_scratch.data);
                for rows in chunks(many_rows.clone(), at_a_time) {
                    let many = Rows::dense(many, rows, &terms, many_scratch.data);
                    let block = Block { few: &few, many: &many, c, depth: terms.len(), adds };
                    if single { block.single() } else { block.tiles() }
                }
            }
        }
    }
    Ok(())
}

/// Some rows of a matrix, each with its terms side by side.
struct Rows<'a, T> {
    data: *const T,
    range: Range<usize>,
    /// Where the rows lie if they were not packed.
    axes: Option<&'a Axes>,
    width: usize,
}

impl<'a, T: Real> Rows<'a, T> {
    #[inline(always)]
    unsafe fn dense(
        matrix: Matrix<'a, T>,
        range: Range<usize>,
        terms: &Range<usize>,
        scratch: *mut T,
    ) -> Self {
        if matrix.columns.is_dense() {
            let data = matrix.data.wrapping_add(terms.start);
            return Self { data, range, axes: Some(matrix.rows), width: 0 };
        }
        let panel = Panels::for_rows(scratch, terms.len());
        // SAFETY: as for `compute`, which sized the scratch.
        unsafe { pack(matrix, range.clone(), terms.clone(), panel) };
        Self { data: scratch, range, axes: None, width: panel.width }
    }

    /// Where `N` rows from `first` on begin. The last stands in for those past the end.
    #[inline(always)]
    fn starts<const N: usize>(&self, first: usize) -> [*const T; N] {
        let mut starts = [self.data; N];
        for (i, start) in starts.iter_mut().enumerate() {
            let row = (first + i).min(self.range.end - 1);
            *start = match self.axes {
                Some(axes) => start.wrapping_offset(axes.offset(row)),
                None => start.wrapping_add((row - self.range.start) * self.width),
            };
        }
        starts
    }
}

/// `c` has a row for each of `few` and a column for each of `many`.
struct Block<'a, T> {
    few: &'a Rows<'a, T>,
    many: &'a Rows<'a, T>,
    c: Matrix<'a, T>,
    depth: usize,
    adds: bool,
}

// Counted loops over the registers are what the optimiser unrolls most surely.
#[allow(clippy::needless_range_loop)]
impl<T: Real> Block<'_, T> {
    #[inline(always)]
    unsafe fn single(&self) {
        // SAFETY: as for `compute`.
        unsafe { self.tile::<1, 1, 4>(0, 0) }
    }

    #[inline(always)]
    unsafe fn tiles(&self) {
        for many in chunks(self.many.range.clone(), MANY) {
            for few in chunks(self.few.range.clone(), 4) {
                // SAFETY: as for `compute`.
                unsafe {
                    match few.len() {
                        1 => self.tile::<1, MANY, 2>(few.start, many.start),
                        2 => self.tile::<2, MANY, 1>(few.start, many.start),
                        _ => self.tile::<4, MANY, 1>(few.start, many.start),
                    }
                }
            }
        }
    }

    #[inline(never)]
    unsafe fn tile<const F: usize, const M: usize, const CHAINS: usize>(&self, i: usize, j: usize) {
        // SAFETY: as for `compute`.
        with_simd!(|simd, _| unsafe { self.sum::<_, T::Wide<_>, F, M, CHAINS>(simd, i, j) })
    }

    /// Computes `F` by `M` elements, each as `CHAINS` sums that do not wait for each other.
    #[inline(always)]
    unsafe fn sum<S, V, const F: usize, const M: usize, const CHAINS: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
    ) where
        S: Simd,
        V: SimdFloat<S, Element = T>,
    {
        let (few, many) = (self.few.starts::<F>(row), self.many.starts::<M>(column));
        let ahead = (many[M - 1].addr().wrapping_sub(many[0].addr()) as isize / 2).wrapping_mul(3);
        let zero = V::splat(simd, T::default());
        let mut chains = [[[zero; M]; F]; CHAINS];
        let mut at = 0;
        // SAFETY: every vector ends within the rows, which are at least one vector long.
        unsafe {
            while at + CHAINS * V::LEN <= self.depth {
                for sums in &mut chains {
                    *sums = step(simd, few, many, at, *sums);
                    at += V::LEN;
                }
                if M > 1 && F < 4 {
                    for start in many {
                        prefetch(start.wrapping_byte_offset(ahead).wrapping_add(at));
                    }
                }
            }
            let mut sums = chains[0];
            for chain in 1..CHAINS {
                for i in 0..F {
                    for j in 0..M {
                        sums[i][j] += chains[chain][i][j];
                    }
                }
                if at + V::LEN <= self.depth {
                    sums = step(simd, few, many, at, sums);
                    at += V::LEN;
                }
            }
            if at < self.depth {
                // The last vector overlaps the one before, so only its new lanes count.
                let lanes = V::from_fn(simd, |lane| T::from(lane as u8));
                let new = lanes.simd_ge(V::splat(simd, T::from((at + V::LEN - self.depth) as u8)));
                let last = step(simd, few, many, self.depth - V::LEN, [[zero; M]; F]);
                for i in 0..F {
                    for j in 0..M {
                        sums[i][j] += new.select(last[i][j], zero);
                    }
                }
            }
            let mut totals = [[T::default(); M]; F];
            for i in 0..F {
                for j in 0..M {
                    totals[i][j] = sums[i][j].reduce_sum();
                }
            }
            let rows = self.c.row_starts::<F>(row, F.min(self.few.range.end - row));
            for j in 0..M.min(self.many.range.end - column) {
                let offset = self.c.columns.offset(column + j);
                for i in 0..F.min(self.few.range.end - row) {
                    let c = rows[i].offset(offset);
                    c.write(if self.adds { *c + totals[i][j] } else { totals[i][j] });
                }
            }
        }
    }
}

/// Adds the products of the vectors that begin `at` elements into each row.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn step<S: Simd, V: SimdFloat<S>, const F: usize, const M: usize>(
    simd: S,
    few: [*const V::Element; F],
    many: [*const V::Element; M],
    at: usize,
    mut sums: [[V; M]; F],
) -> [[V; M]; F] {
    let mut columns = sums[0];
    // SAFETY: the caller keeps the vectors within the rows.
    unsafe {
        for j in 0..M {
            columns[j] = load(simd, many[j].add(at));
        }
        for i in 0..F {
            let row: V = load(simd, few[i].add(at));
            for j in 0..M {
                sums[i][j] = row.mul_add(columns[j], sums[i][j]);
            }
        }
    }
    sums
}

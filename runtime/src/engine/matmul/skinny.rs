//! Products with a thin side, as dot products whose vectors run along the summed axes.
//!
//! The operand with *many* rows streams past once, while the *few* rows of the other stay in cache.

use super::dot::dot_products;
use super::pack::{Panels, pack};
use super::problem::{Matrix, Piece, Problem};
use crate::engine::array::{Axes, chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, Real, Widths, tile_vectors, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::Simd;
use std::ops::Range;

/// The terms that are summed in registers before they are added to the result.
const DEPTH: usize = 4096;
/// The rows of the larger operand in a tile. With four of the other they fill 16 registers, and
/// with eight, 32.
pub(crate) const MANY: usize = 3;
/// The bytes of the larger operand that are passed over before moving on.
const CACHED_BYTES: usize = 24 << 10;
/// How many bytes ahead each of its rows is prefetched.
const DISTANCE: usize = 3 << 10;
/// The rows of the larger operand that are packed at a time.
const PACKED_ROWS: usize = 4 * MANY;

/// Computes a piece. `few_columns` tells which side is thin; the piece must span that side.
///
/// # Safety
/// The problem must be live, and the piece at least [`MAX_LANES`] deep.
pub(crate) unsafe fn compute<T: Real>(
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
        Scratch::<T>::with_capacity(if terms.is_dense() { 0 } else { len }, site)
    };
    let few_scratch = room(few_terms, few_rows.len())?;
    let many_scratch = room(many_terms, many_rows.len().min(PACKED_ROWS))?;
    let at_a_time = if many_terms.is_dense() { many_rows.len() } else { PACKED_ROWS };

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        let (few, many, c) =
            if few_columns { (b.transposed(), a, c.transposed()) } else { (a, b.transposed(), c) };
        for terms in spans(piece.depth.clone(), depth) {
            let adds = terms.start > piece.depth.start;
            // SAFETY: the ranges are within the piece, and the scratch was sized for them.
            unsafe {
                let few = Rows::dense(few, few_rows.clone(), &terms, few_scratch.data());
                for rows in chunks(many_rows.clone(), at_a_time) {
                    let many = Rows::dense(many, rows, &terms, many_scratch.data());
                    let block = Block { few: &few, many: &many, c, depth: terms.len(), adds };
                    block.compute();
                }
            }
        }
    }
    Ok(())
}

/// Computes a piece that has one dot product for each item, of rows that are both dense.
///
/// # Safety
/// As for [`compute`].
pub(crate) unsafe fn compute_pairs<T: Real>(problem: &Problem, piece: &Piece<T>) {
    // SAFETY: the caller's promise.
    with_simd!(|simd, _| unsafe {
        for item in piece.items.clone() {
            let [a, b, c] = problem.matrices(piece, item);
            let mut total = T::default();
            for terms in spans(piece.depth.clone(), DEPTH) {
                let [a, b] = [a.data.add(terms.start), b.data.add(terms.start)];
                total += dot_products::<_, T, 1, 1, 4>(simd, [a], [b], terms.len(), 0)[0][0];
            }
            c.data.write(total);
        }
    })
}

/// Cuts `terms` into spans of `size`. What would be too short for a vector joins the last.
#[inline(always)]
fn spans(mut terms: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = terms.start;
        terms.start = if terms.len() < size + MAX_LANES { terms.end } else { start + size };
        (start < terms.end).then_some(start..terms.start)
    })
}

/// A constant, so that a tile is compiled only for the instructions that it suits.
#[inline(always)]
fn has_registers_for<S: Simd, T: Real, const F: usize>(_: S) -> bool {
    const { F <= 2 * tile_vectors::<T::Wide<S>>() }
}

/// Some rows of a matrix, each with its terms side by side.
struct Rows<'a, T> {
    /// Where row 0 would be.
    data: *const T,
    range: Range<usize>,
    step: isize,
    /// Where the rows lie, if `step` does not tell.
    nested: Option<&'a Axes>,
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
            let nested = Some(matrix.rows).filter(|rows| !rows.is_single());
            let data = matrix.data.wrapping_add(terms.start);
            return Self { data, range, step: matrix.rows.step, nested };
        }
        let panel = Panels::for_rows(scratch, terms.len());
        // SAFETY: as for `compute`, which sized the scratch.
        unsafe { pack(matrix, range.clone(), terms.clone(), panel) };
        let data = scratch.wrapping_sub(range.start.wrapping_mul(panel.width));
        Self { data, range, step: panel.width as isize, nested: None }
    }

    /// Where `N` rows, `gap` apart from `first` on, begin. The last row stands in for any past it.
    #[inline(always)]
    fn starts<const N: usize>(&self, first: usize, gap: usize) -> [*const T; N] {
        std::array::from_fn(|i| {
            let row = (first + i * gap).min(self.range.end - 1);
            let even = (row as isize).wrapping_mul(self.step);
            self.data.wrapping_offset(self.nested.map_or(even, |axes| axes.offset(row)))
        })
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

impl<T: Real> Block<'_, T> {
    /// How far apart a tile's rows of `many` are. Memory is quickest when read in long streams.
    fn gap(&self) -> usize {
        self.many.range.len().div_ceil(MANY)
    }

    unsafe fn compute(&self) {
        // Several passes over the same rows of `many` should find them in the first-level cache.
        let cached = (CACHED_BYTES / (MANY * self.depth * size_of::<T>())).max(1);
        let (first, gap) = (self.many.range.start, self.gap());
        let Widths { lanes, panel } = Widths::of::<T>();
        let most = 2 * panel / lanes;
        for many in
            chunks(first..first + gap, if self.few.range.len() > most { cached } else { gap })
        {
            for few in chunks(self.few.range.clone(), most) {
                // SAFETY: as for `compute`.
                unsafe {
                    match few.len() {
                        1 => self.pass::<1, 2>(few, many.clone()),
                        2 => self.pass::<2, 1>(few, many.clone()),
                        3..=4 => self.pass::<4, 1>(few, many.clone()),
                        _ => self.pass::<8, 1>(few, many.clone()),
                    }
                }
            }
        }
    }

    /// Multiplies up to `F` rows of `few` by the tiles of `many` that begin at `columns`.
    #[inline(never)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn pass<const F: usize, const CHAINS: usize>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let few = self.few.starts::<F>(rows.start, 1);
        let targets = self.c.row_starts::<F>(rows.start, rows.len());
        let last = rows.end == self.few.range.end;
        let (gap, ahead) =
            (self.gap(), if last { (DISTANCE / size_of::<T>()) as isize } else { 0 });
        // SAFETY: as for `compute`.
        with_simd!(|simd, _| unsafe {
            assert!(has_registers_for::<_, T, F>(simd));
            for column in columns {
                let many = self.many.starts::<MANY>(column, gap);
                let totals =
                    dot_products::<_, T, F, MANY, CHAINS>(simd, few, many, self.depth, ahead);
                for j in 0..MANY {
                    if column + j * gap >= self.many.range.end {
                        break;
                    }
                    let offset = self.c.columns.offset(column + j * gap);
                    for i in 0..F {
                        if i == rows.len() {
                            break;
                        }
                        let c = targets[i].offset(offset);
                        c.write(if self.adds { *c + totals[i][j] } else { totals[i][j] });
                    }
                }
            }
        })
    }
}

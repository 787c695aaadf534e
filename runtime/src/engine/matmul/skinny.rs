//! Matmuls with a thin side, as dot products whose vectors run along the depth.
//!
//! Both operands are seen as rows of terms, so `b` is transposed. The one with *many* rows is read
//! once, while the *few* rows of the other stay in cache. Rows that are not contiguous are packed.

use super::dot::dot_products;
use super::pack::Panels;
use super::problem::{Matrix, Piece, Problem};
use super::rhs::Rhs;
use crate::engine::array::{Axes, chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, Real, Widths, array_of, caches, tile_vectors, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::Simd;
use std::ops::Range;

/// The most terms that are summed in registers. Longer sums would lose accuracy, and shorter ones
/// would spend more than 2% of their time adding up lanes.
/// The error follows the terms in each lane, so 128-bit vectors get half as many.
#[inline]
pub(super) fn longest_span() -> usize {
    (512 * Widths::of::<f32>().lanes).min(4096)
}
/// The rows of the larger operand in a tile. With four of the other they fill 16 registers, and
/// with eight, 32.
const MANY: usize = 3;
/// How far ahead each of those rows is prefetched. Together that is about as far as in `gemv`.
const PREFETCH_BYTES: usize = 3 << 10;
/// The rows of the larger operand that are packed at a time: whole tiles, and whole short vectors.
const PACKED_ROWS: usize = 4 * MANY;

/// The side of the result that is short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ThinSide {
    Rows,
    Columns,
}

impl ThinSide {
    /// The rows and columns in the smallest piece of an `m` by `n` result.
    pub fn units(self, m: usize, n: usize) -> [usize; 2] {
        if self == Self::Rows { [m, MANY] } else { [MANY, n] }
    }
}

/// Computes a piece.
///
/// # Safety
/// The problem must be valid, with `a` and `b` as its operands.
pub(super) unsafe fn compute<T: Real, A: Rhs<T>, B: Rhs<T>>(
    problem: &Problem,
    a: &dyn Fn(usize) -> A,
    b: &dyn Fn(usize) -> B,
    piece: &Piece,
    side: ThinSide,
    site: &Site,
) -> Result<()> {
    assert!(piece.depth.len() >= MAX_LANES);
    let span = even_chunk(piece.depth.len(), longest_span(), MAX_LANES);
    let (a_terms, b_terms) = (&problem.a.columns, &problem.b.rows);
    for item in piece.items.clone() {
        let a = (a(item), &piece.rows, a_terms.is_dense());
        let b = (b(item).transposed(), &piece.columns, b_terms.is_dense());
        let c = problem.result(piece, item);
        for terms in spans(piece.depth.clone(), span) {
            let adds = terms.start > piece.depth.start;
            // SAFETY: the ranges are within the piece.
            unsafe {
                match side {
                    ThinSide::Rows => multiply(a, b, terms, c, adds, site)?,
                    ThinSide::Columns => multiply(b, a, terms, c.transposed(), adds, site)?,
                }
            }
        }
    }
    Ok(())
}

/// Computes a piece that has one dot product of contiguous vectors for each item.
///
/// # Safety
/// As for [`compute`].
pub(super) unsafe fn compute_dots<T: Real, R: Rhs<T>>(
    problem: &Problem,
    b: &impl Fn(usize) -> R,
    piece: &Piece,
) -> Result<()> {
    assert!(problem.a.columns.is_dense() && problem.b.rows.is_dense());
    assert!(piece.depth.len() >= MAX_LANES && problem.c.rows.len * problem.c.columns.len == 1);
    // SAFETY: each span is within both vectors, and at least a register long.
    with_simd!(|simd, _| unsafe {
        for item in piece.items.clone() {
            let (a, b) = (problem.a.matrix::<T>(item), b(item).transposed());
            let mut total = T::default();
            for terms in spans(piece.depth.clone(), longest_span()) {
                let (a, b) = (a.data.add(terms.start).cast_const(), b.row(0, terms.start));
                total += dot_products::<_, T, 1, 1, 4>(simd, [a], [b], terms.len(), 0)[0][0];
            }
            problem.result::<T>(piece, item).data.write(total);
        }
    });
    Ok(())
}

/// Cuts `terms` into spans of `size`. A rest that is too short for a vector joins the last.
#[inline(always)]
fn spans(mut terms: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = terms.start;
        terms.start = if terms.len() < size + MAX_LANES { terms.end } else { start + size };
        (start < terms.end).then_some(start..terms.start)
    })
}

/// Multiplies `terms` of both operands into `c`, which has a row for each of `few`. Each operand
/// comes with its rows, and with whether its terms are contiguous.
///
/// # Safety
/// The ranges must be within the matrices, and the terms must fill a vector.
#[inline(always)]
unsafe fn multiply<T: Real>(
    (few, few_rows, few_are_dense): (impl Rhs<T>, &Range<usize>, bool),
    (many, many_rows, many_are_dense): (impl Rhs<T>, &Range<usize>, bool),
    terms: Range<usize>,
    c: Matrix<'_, T>,
    adds: bool,
    site: &Site,
) -> Result<()> {
    let pitch = Panels::<T>::row_width(terms.len());
    let (rows, columns) = (&Axes::single(usize::MAX, pitch as isize), &Axes::single(terms.end, 1));
    // Packed rows are addressed by the indices that they have in their operand.
    let packed = |room: &Scratch<T>, top: usize| {
        let data = room.data().wrapping_sub(top.wrapping_mul(pitch).wrapping_add(terms.start));
        Matrix { data, rows, columns }
    };
    let panel = |room: &Scratch<T>| Panels::for_rows(room.data(), terms.len());
    let few_room;
    // SAFETY: the ranges are within the matrices, and each room holds the rows packed into it.
    unsafe {
        // The few rows are also packed to widen them.
        let few = if let Some(plain) = few.as_plain().filter(|_| few_are_dense) {
            plain
        } else {
            few_room = Scratch::with_capacity(few_rows.len() * pitch, site)?;
            few.pack(few_rows.clone(), terms.clone(), panel(&few_room));
            packed(&few_room, few_rows.start)
        };
        let block = SkinnyBlock { few, few_rows, terms: &terms, c, adds };
        if many_are_dense {
            block.compute(many, many_rows);
            return Ok(());
        }
        let room = &Scratch::with_capacity(many_rows.len().min(PACKED_ROWS) * pitch, site)?;
        for range in chunks(many_rows.clone(), PACKED_ROWS) {
            many.pack(range.clone(), terms.clone(), panel(room));
            block.compute(packed(room, range.start), &range);
        }
    }
    Ok(())
}

/// A span of the few rows, ready to be multiplied by rows of the larger operand.
struct SkinnyBlock<'a, T> {
    few: Matrix<'a, T>,
    few_rows: &'a Range<usize>,
    terms: &'a Range<usize>,
    c: Matrix<'a, T>,
    adds: bool,
}

impl<T: Real> SkinnyBlock<'_, T> {
    /// # Safety
    /// `many` must have these `rows`, and both operands contiguous terms that fill a vector.
    unsafe fn compute(&self, many: impl Rhs<T>, rows: &Range<usize>) {
        let (Widths { lanes, panel }, gap) = (Widths::of::<T>(), rows.len().div_ceil(MANY));
        let most_few = 2 * panel / lanes;
        // If it takes several passes over the same rows of `many`, the later ones find them in L1.
        let in_l1 = || (caches().l1 / 2 / (MANY * self.terms.len() * size_of::<T>())).max(1);
        let at_a_time = if self.few_rows.len() > most_few { in_l1() } else { gap };
        for tiles in chunks(rows.start..rows.start + gap, at_a_time) {
            for few in chunks(self.few_rows.clone(), most_few) {
                // SAFETY: the caller's conditions are the same.
                unsafe {
                    match few.len() {
                        1 => self.pass::<1, 2>(few, many, rows, tiles.clone()),
                        2 => self.pass::<2, 1>(few, many, rows, tiles.clone()),
                        3..=4 => self.pass::<4, 1>(few, many, rows, tiles.clone()),
                        _ => self.pass::<8, 1>(few, many, rows, tiles.clone()),
                    }
                }
            }
        }
    }

    /// Multiplies up to `F` of the few rows by the tiles of `many` whose first rows are `tiles`. A
    /// tile takes one row from each third of `rows`, so that memory is read in long sequential
    /// streams.
    ///
    /// # Safety
    /// As for [`Self::compute`].
    #[inline(never)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn pass<const F: usize, const CHAINS: usize>(
        &self,
        few: Range<usize>,
        many: impl Rhs<T>,
        rows: &Range<usize>,
        tiles: Range<usize>,
    ) {
        // SAFETY: the last row stands in for any past it, and only results of real rows are
        // written.
        with_simd!(|simd, _| unsafe {
            assert!(has_registers_for::<_, T, F>(simd));
            let (first, depth, end) = (self.terms.start, self.terms.len(), rows.end);
            let starts = array_of(|i| self.few.row((few.start + i).min(few.end - 1), first));
            let targets = self.c.row_starts::<F>(few.start, few.len());
            let reach = many.elements_in(PREFETCH_BYTES) as isize;
            let distance = if few.end == self.few_rows.end { reach } else { 0 };
            let gap = rows.len().div_ceil(MANY);
            let (many, c, adds) = (many, self.c, self.adds);
            for tile in tiles {
                let many = array_of(|j| many.row((tile + j * gap).min(end - 1), first));
                let sums =
                    dot_products::<_, T, F, MANY, CHAINS>(simd, starts, many, depth, distance);
                for j in (0..MANY).take_while(|j| tile + j * gap < end) {
                    let offset = c.columns.offset(tile + j * gap);
                    for i in (0..F).take_while(|&i| i < few.len()) {
                        let c = targets[i].offset(offset);
                        c.write(if adds { *c + sums[i][j] } else { sums[i][j] });
                    }
                }
            }
        })
    }
}

/// A constant, so that a tile is compiled only for the instructions that it suits.
#[inline(always)]
fn has_registers_for<S: Simd, T: Real, const F: usize>(_: S) -> bool {
    const { F <= 2 * tile_vectors::<T::Wide<S>>() }
}

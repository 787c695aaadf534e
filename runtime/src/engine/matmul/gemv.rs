//! GEMV, for up to a few rows: a row-major `b` is read once, in place, and the sums stay in cache.
//!
//! Memory is quickest when it is read in several long sequential streams. So each pass over the
//! sums takes one row from each of several ranges of `b`, and the next pass takes the rows after
//! those.

use super::pack::Panels;
use super::problem::{Matrix, Piece, Problem};
use super::rhs::{Rhs, RhsRow};
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, Real, array_of, caches, load, store, tile_vectors, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The most rows of `a`.
pub(super) const MAX_ROWS: usize = 16;
/// What a piece loses on each row of `b` if it has only some columns: about one wait for memory.
pub(super) const ROW_START_NANOSECONDS: f32 = 100.0;
/// Streams that are whole pages apart share one set of L1, which may hold only eight lines.
const STREAMS: usize = 8;
/// With one or two rows of sums to pass over, this many streams are 8 to 25% quicker.
const FEW_STREAMS: usize = 3;
/// How far ahead the streams are prefetched, all together: twice what memory delivers to a core
/// during one wait for it.
const PREFETCH_BYTES: usize = 8 << 10;

/// The fewest terms in a part of the depth, for so many `rows`. Threads that share the depth keep
/// their streams whole, which is up to 2.5 times as quick as sharing the columns.
pub(super) fn part_depth(problem: &Problem, rows: usize) -> usize {
    /// Each part costs about a microsecond, which is 6% of reading this many bytes from memory.
    const PART_BYTES: usize = 512 << 10;
    /// Further threads share the columns. Eight parts would cost two threads about a tenth.
    const MOST_PARTS: usize = 4;
    /// The partial sums are at least this many times smaller than `b`.
    const TERMS_PER_ROW: usize = 16;
    let [_, _, k, n] = problem.sizes();
    (PART_BYTES / problem.dtype.width() / n).max(k / MOST_PARTS).max(TERMS_PER_ROW * rows.max(2))
}

/// Computes a piece. The columns of `c` may have any strides.
///
/// # Safety
/// The problem must be valid, with `b` as its right operand.
pub(super) unsafe fn compute<T: Real, R: Rhs<T>>(
    problem: &Problem,
    b: &dyn Fn(usize) -> R,
    piece: &Piece,
    lanes: usize,
    site: &Site,
) -> Result<()> {
    let (rows, terms) = (piece.rows.len(), &piece.depth);
    assert!(rows <= MAX_ROWS && problem.b.columns.is_dense() && piece.columns.len() >= lanes);
    let most = (caches().l2 / 2 / size_of::<T>() / rows + 1).next_multiple_of(MAX_LANES);
    let width = even_chunk(piece.columns.len(), most, MAX_LANES);
    // The sums are kept in scratch, where they share no cache line with another thread's.
    let pitch = Panels::<T>::row_width(width.next_multiple_of(2 * lanes));
    let scratch = Scratch::<T>::with_capacity(rows * pitch, site)?;
    let streams = if rows <= 2 { FEW_STREAMS } else { STREAMS };
    let (k, reach) = (problem.b.rows.len, b(0).elements_in(PREFETCH_BYTES) / streams);
    // A part of the depth stands for its share of every stream, so that a thread which takes the
    // next part continues where it was. The last part takes the terms that are left over.
    let (gap, passes) = (k / streams, terms.start / streams..terms.end / streams);
    let rest = if terms.end == k { gap * streams..k } else { 0..0 };

    for item in piece.items.clone() {
        let (a, b, c) = (problem.a.matrix::<T>(item), b(item), problem.result(piece, item));
        let a_rows = &a.row_starts::<MAX_ROWS>(piece.rows.start, rows)[..rows];
        for mut columns in chunks(piece.columns.clone(), width) {
            columns.start = columns.start.min(columns.end - lanes);
            let (len, step) = (columns.len(), problem.b.rows.step);
            // A stream that has only a few of the columns continues in a later row.
            let is_long = step == len as isize || len > 2 * reach;
            let prefetch_distance = if is_long {
                reach as isize
            } else {
                step.wrapping_mul(reach.div_ceil(len) as isize)
            };
            let sums = GemvSums { a: a_rows, data: scratch.data(), len, pitch, prefetch_distance };
            let term = |term| (a.columns.offset(term), b.row(term, columns.start));
            // SAFETY: the rows, terms and columns are within the problem, and the sums have room.
            unsafe {
                sums.data.write_bytes(0, rows * pitch);
                with_simd!(|simd, _| {
                    for first in passes.clone() {
                        let term = |stream| term(first + stream * gap);
                        match streams {
                            STREAMS => sums.add::<_, _, STREAMS>(simd, array_of(term)),
                            _ => sums.add::<_, _, FEW_STREAMS>(simd, array_of(term)),
                        }
                    }
                    for last in rest.clone() {
                        sums.add(simd, [term(last)]);
                    }
                });
                sums.write(c, piece.rows.start, columns, lanes);
            }
        }
    }
    Ok(())
}

/// `len` sums for each row of `a`. Their last vector ends with the columns, and has a place of its
/// own even where it overlaps the one before.
struct GemvSums<'a, T> {
    a: &'a [*mut T],
    data: *mut T,
    len: usize,
    pitch: usize,
    /// How many elements of `b` lie between a load and the address that it prefetches.
    prefetch_distance: isize,
}

// Counted loops over the registers are what the optimiser unrolls most surely.
#[allow(clippy::needless_range_loop)]
impl<T: Real> GemvSums<'_, T> {
    /// Adds terms, each given as its offset in a row of `a` and its row of `b`.
    ///
    /// # Safety
    /// The terms must be readable for `len` columns, which must fill a vector.
    #[inline(always)]
    unsafe fn add<S: Simd, L: RhsRow<T>, const N: usize>(&self, simd: S, terms: [(isize, L); N]) {
        let (mut factors, lanes) = ([[T::default(); N]; MAX_ROWS], T::Wide::<S>::LEN);
        // SAFETY: every vector of `b` ends within the columns, and `pitch` has room for whole
        // pairs.
        unsafe {
            for (factors, row) in factors.iter_mut().zip(self.a) {
                *factors = array_of(|term| *row.offset(terms[term].0));
            }
            // With 32 registers, each factor serves two vectors.
            let count = tile_vectors::<T::Wide<S>>() / 2;
            for Range { start, .. } in chunks(0..self.len, count * lanes) {
                let mut vectors = [[T::Wide::<S>::splat(simd, T::default()); N]; 2];
                for i in 0..N {
                    for j in 0..count {
                        let at = (start + j * lanes).min(self.len - lanes);
                        vectors[j][i] = terms[i].1.load(simd, at);
                        terms[i].1.prefetch(self.prefetch_distance.wrapping_add_unsigned(at));
                    }
                }
                for (row, factors) in factors[..self.a.len()].iter().enumerate() {
                    let factors = *factors;
                    for j in 0..count {
                        let mut sum = vectors[j][0] * factors[0];
                        for i in 1..N {
                            sum = vectors[j][i].mul_add(factors[i], sum);
                        }
                        let sums = self.data.add(row * self.pitch + start + j * lanes);
                        store(sum + load::<S, T::Wide<S>>(simd, sums), sums);
                    }
                }
            }
        }
    }

    /// Copies the sums to `columns` of `c`, from the row `top` on.
    ///
    /// # Safety
    /// Those elements must be writable, and the sums must have been added in vectors of `lanes`.
    unsafe fn write(&self, c: Matrix<'_, T>, top: usize, columns: Range<usize>, lanes: usize) {
        let (whole, rest) = (self.len - self.len % lanes, self.len % lanes);
        for row in 0..self.a.len() {
            // SAFETY: the sums have `len` elements once the last vector's new lanes are moved up.
            unsafe {
                let sums = self.data.add(row * self.pitch);
                if rest > 0 {
                    sums.add(whole + lanes - rest).copy_to(sums.add(whole), rest);
                }
                if c.columns.is_dense() {
                    sums.copy_to(c.address(top + row, columns.start), self.len);
                } else {
                    for (i, column) in columns.clone().enumerate() {
                        c.address(top + row, column).write(*sums.add(i));
                    }
                }
            }
        }
    }
}

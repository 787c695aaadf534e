//! Products with too few rows to repay packing, in which `b` streams past once, where it lies.
//!
//! Memory is quickest when it is read in several long streams. So each pass takes one row from each
//! of several parts of `b`, and the next pass carries on where those rows ended.

use super::pack::Panels;
use super::problem::{Piece, Problem};
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, Real, load, prefetch, store, tile_vectors, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::{Simd, SimdFloat};
use std::ops::Range;

/// The most rows of `a`.
pub(crate) const ROWS: usize = 16;
/// Streams that are whole pages apart share a set of the cache, which may hold but eight lines.
const STREAMS: usize = 8;
/// Fewer are quicker still, if there are few sums to pass over.
const FEW_STREAMS: usize = 3;
/// The most bytes of sums that are passed over again and again.
const SUMS_BYTES: usize = 256 << 10;
/// How many bytes ahead the streams are prefetched, all together.
const DISTANCE: usize = 8 << 10;

/// Computes a piece.
///
/// # Safety
/// The problem must be live and have at most [`ROWS`]. The columns of `b` must be dense, and those
/// of the piece must fill a vector of `lanes`.
pub(crate) unsafe fn compute<T: Real>(
    problem: &Problem,
    piece: &Piece<T>,
    lanes: usize,
    site: &Site,
) -> Result<()> {
    let (rows, terms) = (piece.rows.len(), &piece.depth);
    let most = (SUMS_BYTES / size_of::<T>() / rows).next_multiple_of(MAX_LANES);
    let width = even_chunk(piece.columns.len(), most, MAX_LANES);
    // The sums are kept where no other thread comes near.
    let pitch = Panels::<T>::row_width(width.next_multiple_of(2 * lanes));
    let sums = Scratch::<T>::with_capacity(rows * pitch, site)?;
    let streams = if problem.a.rows.len <= 2 { FEW_STREAMS } else { STREAMS };
    let gap = terms.len() / streams;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        let a_rows = &a.row_starts::<ROWS>(piece.rows.start, rows)[..rows];
        for mut columns in chunks(piece.columns.clone(), width) {
            columns.start = columns.start.min(columns.end - lanes);
            let (len, first) = (columns.len(), b.data.wrapping_add(columns.start));
            let reach = DISTANCE / size_of::<T>() / streams;
            // A stream that has only some of the columns goes on in its next row.
            let ahead = match b.rows.step == len as isize || len > 2 * reach {
                true => reach as isize,
                false => b.rows.step.wrapping_mul(reach.div_ceil(len) as isize),
            };
            let pass = Pass { a: a_rows, b: first, len, sums: sums.data(), pitch, ahead };
            let offsets =
                |term| [a.columns.offset(terms.start + term), b.rows.offset(terms.start + term)];
            // SAFETY: the rows, terms and columns are within the piece, and the sums have room.
            unsafe {
                sums.data().write_bytes(0, rows * pitch);
                with_simd!(|simd, _| {
                    for first in 0..gap {
                        let term = |stream| offsets(first + stream * gap);
                        match streams {
                            STREAMS => {
                                pass.add::<_, T::Wide<_>, STREAMS>(simd, std::array::from_fn(term))
                            }
                            _ => pass
                                .add::<_, T::Wide<_>, FEW_STREAMS>(simd, std::array::from_fn(term)),
                        }
                    }
                    for term in gap * streams..terms.len() {
                        pass.add::<_, T::Wide<_>, 1>(simd, [offsets(term)]);
                    }
                });
                let (whole, rest) = (len - len % lanes, len % lanes);
                for row in 0..rows {
                    let sums = sums.data().add(row * pitch);
                    if rest > 0 {
                        sums.add(whole + lanes - rest).copy_to(sums.add(whole), rest);
                    }
                    let target = c.address(piece.rows.start + row, 0);
                    if c.columns.is_dense() {
                        sums.copy_to(target.add(columns.start), len);
                    } else {
                        for (i, column) in columns.clone().enumerate() {
                            target.offset(c.columns.offset(column)).write(*sums.add(i));
                        }
                    }
                }
            }
        }
    }
    Ok(())
}

/// `len` columns of `b`, and a row of sums for each row of `a`.
struct Pass<'a, T> {
    a: &'a [*mut T],
    b: *const T,
    len: usize,
    sums: *mut T,
    pitch: usize,
    /// From an element of `b` to the one to prefetch.
    ahead: isize,
}

// Counted loops over the registers are what the optimiser unrolls most surely.
#[allow(clippy::needless_range_loop)]
impl<T: Real> Pass<'_, T> {
    /// Adds the terms at these offsets in `a` and `b`. The last vector ends with the columns, and
    /// has sums of its own even where it overlaps the one before.
    #[inline(always)]
    unsafe fn add<S: Simd, V: SimdFloat<S, Element = T>, const N: usize>(
        &self,
        simd: S,
        terms: [[isize; 2]; N],
    ) {
        let mut factors = [[T::default(); N]; ROWS];
        // SAFETY: as for `compute`.
        unsafe {
            for (factors, row) in factors.iter_mut().zip(self.a) {
                *factors = terms.map(|[offset, _]| *row.offset(offset));
            }
            // With registers to spare, each factor serves two vectors.
            let count = tile_vectors::<V>() / 2;
            for Range { start, .. } in chunks(0..self.len, count * V::LEN) {
                let mut vectors = [[V::splat(simd, T::default()); N]; 2];
                for i in 0..N {
                    for j in 0..count {
                        let b = self.b.add((start + j * V::LEN).min(self.len - V::LEN));
                        vectors[j][i] = load(simd, b.offset(terms[i][1]));
                        prefetch(b.offset(terms[i][1]).wrapping_offset(self.ahead));
                    }
                }
                for (row, factors) in factors[..self.a.len()].iter().enumerate() {
                    let factors = *factors;
                    for j in 0..count {
                        let mut sum = vectors[j][0] * factors[0];
                        for i in 1..N {
                            sum = vectors[j][i].mul_add(factors[i], sum);
                        }
                        let sums = self.sums.add(row * self.pitch + start + j * V::LEN);
                        store(sum + load::<S, V>(simd, sums), sums);
                    }
                }
            }
        }
    }
}

//! Batches of matmuls that are too small to fill a vector, computed one item to a lane.

use super::problem::{Operand, Piece, Problem};
use super::rhs::Rhs;
use crate::engine::Result;
use crate::engine::array::{TABLE, Table, chunks};
use crate::engine::cpu::{MAX_LANES, Real, load, with_simd};
use fearless_simd::{Simd, SimdFloat};
use std::ops::Range;

/// The most elements of each matrix that are held as vectors at a time.
const ELEMENTS: usize = 64;
/// Roughly, the multiply-adds in a nanosecond. Moving elements to and from lanes takes most of it.
pub(super) const SPEED: usize = 4;

/// Whether this kernel is the quickest for these items, rows, depth and columns. It is 13 times as
/// quick as GEMM on 2 by 2 matrices, and 1.3 times on 6 by 6. If the items are `interleaved`, so
/// that they load as vectors, it suits any depth.
#[inline]
pub(super) fn suits([items, m, k, n]: [usize; 4], interleaved: bool) -> bool {
    /// A longer dot product is quicker with its terms in the lanes.
    const DOT_DEPTH: usize = 24;
    let (side, most) = (ELEMENTS.isqrt(), if m * n == 1 { DOT_DEPTH } else { ELEMENTS });
    items >= 4 && m <= side && n < side && (interleaved || m.max(n) * k <= most)
}

/// Computes a piece.
///
/// # Safety
/// The problem must be valid, with `b` as its right operand.
pub(super) unsafe fn compute<T: Real, R: Rhs<T>>(
    problem: &Problem,
    b: &dyn Fn(usize) -> R,
    piece: &Piece,
) -> Result<()> {
    assert!(piece.rows.len() * piece.columns.len() <= ELEMENTS);
    assert!(b(0).as_plain().is_some_and(|b| b.data.cast() == problem.b.data), "`b` holds `T`s");
    // SAFETY: the problem is valid, and `problem.b` holds `T`s.
    with_simd!(|simd, _| unsafe { multiply::<_, T, T::Wide<_>>(simd, problem, piece) });
    Ok(())
}

/// # Safety
/// The problem must be valid, and all three operands must hold `T`s.
#[inline(always)]
unsafe fn multiply<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(
    simd: S,
    Problem { a, b, c, .. }: &Problem,
    piece: &Piece,
) {
    let (m, n) = (piece.rows.len(), piece.columns.len());
    let zero = V::splat(simd, T::default());
    let (mut a_vectors, mut b_vectors) = ([zero; ELEMENTS], [zero; ELEMENTS]);
    let [mut a_table, mut b_table, mut c_table] = [const { Table::new() }; 3];
    let (c_elements, mut room) = (elements(c, &piece.rows, &piece.columns), [0; MAX_LANES]);

    for terms in chunks(piece.depth.clone(), ELEMENTS / m.max(n)) {
        let (k, adds) = (terms.len(), terms.start > piece.depth.start);
        let a_elements = &elements(a, &piece.rows, &terms)[..m * k];
        let b_elements = &elements(b, &terms, &piece.columns)[..k * n];
        for items in chunks(piece.items.clone(), TABLE) {
            let a_items = a_table.fill(&a.batch, items.clone()).chunks(V::LEN);
            let b_items = b_table.fill(&b.batch, items.clone()).chunks(V::LEN);
            let c_items = c_table.fill(&c.batch, items).chunks(V::LEN);
            for ((a_items, b_items), c_items) in a_items.zip(b_items).zip(c_items) {
                let c_items = all_lanes(c_items, V::LEN, &mut room);
                // SAFETY: each offset is that of an item plus that of one of its elements.
                unsafe {
                    gather(simd, a, a_items, a_elements, &mut a_vectors);
                    gather(simd, b, b_items, b_elements, &mut b_vectors);
                    for i in 0..m {
                        for j in 0..n {
                            let mut sum = zero;
                            for p in 0..k {
                                // The remainders change nothing, but spare the bounds checks.
                                let (x, y) = ((i * k + p) % ELEMENTS, (p * n + j) % ELEMENTS);
                                sum = a_vectors[x].mul_add(b_vectors[y], sum);
                            }
                            let c = piece.c.cast::<T>().offset(c_elements[i * n + j]);
                            if adds {
                                sum += V::from_fn(simd, |lane| *c.offset(c_items[lane]));
                            }
                            (0..V::LEN).for_each(|lane| c.offset(c_items[lane]).write(sum[lane]));
                        }
                    }
                }
            }
        }
    }
}

/// The offsets of so many `lanes` of items. The last item fills any spare lanes, where it is
/// computed and written again.
#[inline(always)]
fn all_lanes<'a>(items: &'a [isize], lanes: usize, room: &'a mut [isize]) -> &'a [isize] {
    if items.len() == lanes {
        return items;
    }
    room.fill(items[items.len() - 1]);
    room[..items.len()].copy_from_slice(items);
    &room[..lanes]
}

/// The offsets of a block's elements within any item, in row-major order.
#[inline(never)]
fn elements(operand: &Operand, rows: &Range<usize>, columns: &Range<usize>) -> [isize; ELEMENTS] {
    let mut offsets = [0; ELEMENTS];
    for (row, offsets) in rows.clone().zip(offsets.chunks_mut(columns.len())) {
        for (column, offset) in columns.clone().zip(offsets) {
            *offset = operand.rows.offset(row) + operand.columns.offset(column);
        }
    }
    offsets
}

/// Fills a vector for each of `elements`, with a lane for each of `items`.
///
/// # Safety
/// The operand must be readable at each sum of an item's offset and an element's.
#[inline(always)]
unsafe fn gather<S: Simd, V: SimdFloat<S>>(
    simd: S,
    operand: &Operand,
    items: &[isize],
    elements: &[isize],
    vectors: &mut [V],
) {
    let (data, mut room) = (operand.data.cast::<V::Element>(), [0; MAX_LANES]);
    let lanes = all_lanes(items, V::LEN, &mut room);
    let is_dense = items.len() == V::LEN && operand.batch.is_dense();
    for (vector, &element) in vectors.iter_mut().zip(elements) {
        // SAFETY: only those sums are read. The items of a dense batch are consecutive.
        *vector = unsafe {
            match is_dense {
                true => load(simd, data.offset(lanes[0] + element)),
                false => V::from_fn(simd, |lane| *data.offset(element).offset(lanes[lane])),
            }
        };
    }
}

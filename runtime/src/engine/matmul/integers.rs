//! Matmuls of integers. They wrap, so signed and unsigned types of one width share a kernel.

use super::problem::{Piece, Problem};
use super::schedule::{Grain, PACK_NANOSECONDS, READ_NANOSECONDS, Schedule};
use crate::engine::array::{TABLE, Table, chunks, with_word};
use crate::engine::cpu::MAX_LANES;
use crate::engine::{Result, Site};
use std::num::Wrapping;
use std::ops::{Add, Mul};
use std::slice::from_raw_parts_mut;

/// The rows of `c` in a block. With [`TABLE`] columns, a block of 32-bit integers takes 32 KiB.
const BLOCK_ROWS: usize = 32;

/// Adds the sums to `c`. If the depth is empty, the elements may be floats too.
///
/// # Safety
/// The problem must be valid, with a `c` that is a whole row-major array, and initialised.
pub(super) unsafe fn run(problem: &Problem, site: &Site) -> Result<()> {
    let costs = [READ_NANOSECONDS, PACK_NANOSECONDS];
    let grain = Grain { units: [1, MAX_LANES], part_depth: usize::MAX, speed: 4, costs };
    let schedule = Schedule::new(problem, grain, problem.a.rows.len);
    let kernel = |piece: &Piece| {
        // SAFETY: the problem is valid, `W` is as wide as its elements, and `c` is initialised.
        with_word!(problem.dtype, W => unsafe { accumulate::<W>(problem, piece) });
        Ok(())
    };
    // SAFETY: `c` is as the caller promised, so each piece is filled.
    unsafe { schedule.run(&kernel, site) }
}

/// Adds a piece's sums to `c`.
///
/// # Safety
/// The problem must be valid and hold `T`s, and the piece of `c` must be initialised.
unsafe fn accumulate<T: Copy + Default>(problem: &Problem, piece: &Piece)
where
    Wrapping<T>: Add<Output = Wrapping<T>> + Mul<Output = Wrapping<T>>,
{
    let (mut table, mut b_row) = (Table::new(), [T::default(); TABLE]);
    for columns in chunks(piece.columns.clone(), TABLE) {
        let offsets = table.fill(&problem.b.columns, columns.clone());
        for item in piece.items.clone() {
            let (a, b) = (problem.a.matrix::<T>(item), problem.b.matrix::<T>(item));
            let c = problem.result::<T>(piece, item);
            for rows in chunks(piece.rows.clone(), BLOCK_ROWS) {
                // SAFETY: every index is within the piece.
                piece.depth.clone().for_each(|term| unsafe {
                    let start = b.address(term, 0);
                    b_row.iter_mut().zip(offsets).for_each(|(b, &at)| *b = *start.offset(at));
                    for row in rows.clone() {
                        let (a, c) =
                            (Wrapping(*a.address(row, term)), c.address(row, columns.start));
                        for (sum, &b) in from_raw_parts_mut(c, columns.len()).iter_mut().zip(&b_row)
                        {
                            *sum = (Wrapping(*sum) + a * Wrapping(b)).0;
                        }
                    }
                });
            }
        }
    }
}

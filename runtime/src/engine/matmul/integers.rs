//! Matmuls of integers. They wrap, so signed and unsigned types of one width share a kernel.

use super::epilogue::Epilogue;
use super::problem::{Piece, Problem};
use super::schedule::{Grain, PACK_NANOSECONDS, READ_NANOSECONDS, Schedule};
use crate::element::with_type;
use crate::engine::array::{TABLE, Table, chunks};
use crate::engine::cpu::MAX_LANES;
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use std::num::Wrapping;
use std::ops::{Add, Mul};

/// The rows of `b` in a block. With [`TABLE`] columns, a block of 32-bit integers takes 64 KiB.
const BLOCK_DEPTH: usize = 64;

/// Fills `c`. If the depth is empty, that is with zeros, and the elements may be floats too.
///
/// # Safety
/// The problem must be valid, with a `c` that is a whole row-major array.
pub(super) unsafe fn run(
    problem: &Problem,
    epilogue: Option<Epilogue<'_>>,
    site: &Site,
) -> Result<()> {
    let costs = [READ_NANOSECONDS, PACK_NANOSECONDS];
    let grain = Grain { units: [1, MAX_LANES], part_depth: usize::MAX, speed: 4, costs };
    let schedule = Schedule::new(problem, grain, problem.a.rows.len, epilogue.is_some());
    let kernel = |piece: &Piece| {
        let width = problem.dtype.width();
        for run in problem.result_runs(piece) {
            // SAFETY: the run is within the piece, which is this task's own.
            unsafe { piece.c.add(run.start * width).write_bytes(0, run.len() * width) };
        }
        if piece.depth.is_empty() {
            return Ok(());
        }
        with_type!(problem.dtype,
            [I8 u8, U8 u8, I16 u16, U16 u16, I32 u32, U32 u32, I64 u64, U64 u64] T => {
            // SAFETY: the problem is valid, `T` is as wide as its elements, and the piece is
            // zeroed.
            unsafe { accumulate::<T>(problem, piece, site) }
        })
    };
    // SAFETY: `c` is as the caller promised, and the kernel fills each piece.
    unsafe { schedule.run(&kernel, epilogue, site) }
}

/// Adds a piece's sums to `c`.
///
/// # Safety
/// The problem must be valid and hold `T`s, and the piece of `c` must be initialised.
unsafe fn accumulate<T>(problem: &Problem, piece: &Piece, site: &Site) -> Result<()>
where
    T: Copy,
    Wrapping<T>: Add<Output = Wrapping<T>> + Mul<Output = Wrapping<T>>,
{
    let len = piece.depth.len().min(BLOCK_DEPTH) * piece.columns.len().min(TABLE);
    let scratch = Scratch::<T>::with_capacity(len, site)?;
    let [mut a_table, mut b_table, mut column_table] = [const { Table::new() }; 3];
    for columns in chunks(piece.columns.clone(), TABLE) {
        let offsets = column_table.fill(&problem.b.columns, columns.clone());
        let n = offsets.len();
        for terms in chunks(piece.depth.clone(), BLOCK_DEPTH) {
            let a_terms = a_table.fill(&problem.a.columns, terms.clone());
            let b_terms = b_table.fill(&problem.b.rows, terms.clone());
            for item in piece.items.clone() {
                let (a, b) = (problem.a.matrix::<T>(item), problem.b.matrix::<T>(item));
                let c = problem.result::<T>(piece, item);
                // SAFETY: every index is within the piece. The block is written before it is
                // borrowed.
                unsafe {
                    for (p, &term) in b_terms.iter().enumerate() {
                        for (j, &column) in offsets.iter().enumerate() {
                            scratch.data().add(p * n + j).write(*b.data.offset(term + column));
                        }
                    }
                    let block = std::slice::from_raw_parts(scratch.data(), terms.len() * n);
                    for row in piece.rows.clone() {
                        let a = a.address(row, 0);
                        let sums = std::slice::from_raw_parts_mut(c.address(row, columns.start), n);
                        for (&term, b) in a_terms.iter().zip(block.chunks_exact(n)) {
                            let a = Wrapping(*a.offset(term));
                            for (sum, &b) in sums.iter_mut().zip(b) {
                                *sum = (Wrapping(*sum) + a * Wrapping(b)).0;
                            }
                        }
                    }
                }
            }
        }
    }
    Ok(())
}

//! Products of integers. They wrap, so signed and unsigned types of one width share a kernel.

use super::problem::{Piece, Problem};
use crate::engine::array::{TABLE, Table, chunks};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use std::num::Wrapping;
use std::ops::{Add, Mul};

/// The rows of `b` in a block.
const DEPTH: usize = 64;

/// Computes a piece.
///
/// # Safety
/// The problem must be live.
pub(crate) unsafe fn compute<T>(problem: &Problem, piece: &Piece<T>, site: &Site) -> Result<()>
where
    T: Copy + Default,
    Wrapping<T>: Add<Output = Wrapping<T>> + Mul<Output = Wrapping<T>>,
{
    let len = piece.depth.len().min(DEPTH) * piece.columns.len().min(TABLE);
    let scratch = Scratch::<T>::with_capacity(len, site)?;
    let [mut a_table, mut b_table, mut column_table] = [const { Table::new() }; 3];
    for columns in chunks(piece.columns.clone(), TABLE) {
        let offsets = column_table.fill(&problem.b.columns, columns.clone());
        let n = offsets.len();
        for terms in chunks(piece.depth.clone(), DEPTH) {
            let a_terms = a_table.fill(&problem.a.columns, terms.clone());
            let b_terms = b_table.fill(&problem.b.rows, terms.clone());
            for item in piece.items.clone() {
                let [a, b, c] = problem.matrices(piece, item);
                // SAFETY: every index is within the piece. The block and each row of `c` are
                // written before they are borrowed.
                unsafe {
                    for (p, &term) in b_terms.iter().enumerate() {
                        for (j, &column) in offsets.iter().enumerate() {
                            scratch.data().add(p * n + j).write(*b.data.offset(term + column));
                        }
                    }
                    let block = std::slice::from_raw_parts(scratch.data(), terms.len() * n);
                    for row in piece.rows.clone() {
                        let (a, c) = (a.address(row, 0), c.address(row, columns.start));
                        if terms.start == piece.depth.start {
                            c.write_bytes(0, n);
                        }
                        let sums = std::slice::from_raw_parts_mut(c, n);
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

//! Products with a sequence of Householder's reflectors, in the form that faer gives them.

use super::batch::for_column_groups;
use super::workspace::{Columns, Field, Stack};
use crate::engine::{Result, Site};
use faer::dyn_stack::MemStack;
use faer::linalg::householder;
use faer::{Conj, MatMut, MatRef, Par};
use std::ops::Range;

/// Up to this many reflectors are applied one by one, since a matmul would not fill its tiles.
pub(super) const LEAF: usize = 8;
/// A matrix with up to this many elements has blocks of `SMALL_BLOCK`, whose triangles cost less to make.
const SMALL: usize = 48 * 48;
const SMALL_BLOCK: usize = 4;
/// The reflectors in a block. More make better matmuls, but leave more work to a single thread.
const BLOCK: usize = 32;

/// Which product with `q` is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Times {
    Q,
    QTransposed,
}

/// The orthogonal matrix `q`, as a product of reflectors.
#[derive(Clone, Copy)]
pub(super) struct Reflectors<'a, T> {
    /// Each is a column below the diagonal, after a 1 that is not stored.
    pub vectors: MatRef<'a, T>,
    /// Side by side, a triangle `t` for each block `v` of vectors, whose product is `1 - v inv(t) v^T`.
    pub triangles: MatRef<'a, T>,
}

/// The memory for the triangles of a matrix's reflectors. Its rows are the size of a block.
pub(super) fn triangles_for<T: Field>(
    rows: usize,
    columns: usize,
    site: &Site,
) -> Result<Columns<T>> {
    let count = rows.min(columns);
    let block = if rows.saturating_mul(columns) <= SMALL { SMALL_BLOCK } else { BLOCK };
    Columns::new(if count <= LEAF { 1 } else { block.min(count) }, count, site)
}

impl<T: Field> Reflectors<'_, T> {
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<T> {
        let (size, count) = self.triangles.shape();
        (0..count.div_ceil(size)).map(move |index| index * size..count.min((index + 1) * size))
    }

    /// Multiplies `target` from the left.
    pub fn multiply(&self, times: Times, mut target: MatMut<'_, T>, site: &Site) -> Result<()> {
        let step = |block| self.multiply_by_block(block, times, target.as_mut(), site);
        match times {
            Times::Q => self.blocks().rev().try_for_each(step),
            Times::QTransposed => self.blocks().try_for_each(step),
        }
    }

    pub fn multiply_by_block(
        &self,
        block: Range<usize>,
        times: Times,
        target: MatMut<'_, T>,
        site: &Site,
    ) -> Result<()> {
        let vectors = self.vectors.get(block.start.., block.clone());
        let target = target.get_mut(block.start.., ..);
        reflect(vectors, self.triangles.get(..block.len(), block), times, target, site)
    }
}

/// Multiplies `target` from the left by one block of reflectors.
pub(super) fn reflect<T: Field>(
    reflectors: MatRef<'_, T>,
    triangle: MatRef<'_, T>,
    times: Times,
    target: MatMut<'_, T>,
    site: &Site,
) -> Result<()> {
    let (rows, count) = reflectors.shape();
    let apply = match times {
        Times::Q => householder::apply_block_householder_on_the_left_in_place_with_conj,
        Times::QTransposed => {
            householder::apply_block_householder_transpose_on_the_left_in_place_with_conj
        }
    };
    if target.ncols() == 0 {
        return Ok(());
    }
    for_column_groups(target, 2 * count, &|_, group| {
        // faer applies one reflector to contiguous columns without working memory.
        if count == 1 && group.row_stride() == 1 {
            apply(reflectors, triangle, Conj::No, group, Par::Seq, MemStack::new(&mut []));
            return Ok(());
        }
        let needed = householder::apply_block_householder_on_the_left_in_place_scratch::<T>;
        let mut stack = Stack::new(needed(rows, count, group.ncols()), site)?;
        apply(reflectors, triangle, Conj::No, group, Par::Seq, stack.get());
        Ok(())
    })
}

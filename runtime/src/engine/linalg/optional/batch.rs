//! Reading the matrices of a batch, and sharing them or their columns among threads.

use crate::engine::cpu::Real;
use crate::engine::matmul::Operand;
use crate::engine::threads::{self, SharedSlice, cut};
use crate::engine::{Array, Out, Result};
use faer::{MatMut, MatRef};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// The fewest columns in a task. Fewer would balance threads better, but each task packs the other
/// operand of its matmuls again.
const TASK_COLUMNS: usize = 96;
/// The most tasks that the columns of one matrix are cut into, for the same reason.
const MOST_COLUMN_TASKS: usize = 16;
/// Work of so many nanoseconds is cut in two even if it has fewer columns, as a tall matrix has.
const HALVED_FROM: usize = 200_000;
/// A task has a multiple of this many columns, which fills the tiles of a matmul.
const COLUMN_UNIT: usize = 8;

/// The matrices in the last two axes of an array.
pub(super) struct Matrices<'a, T> {
    operand: Operand,
    strides: [isize; 2],
    elements: PhantomData<&'a T>,
}

impl<'a, T: Real> Matrices<'a, T> {
    pub fn of(array: &'a Array<'_>) -> Self {
        assert_eq!(array.dtype(), T::DTYPE);
        let (operand, last) = (Operand::of_matrices(array), array.shape().len() - 1);
        let strides = [last - 1, last].map(|axis| array.layout().strides()[axis]);
        Self { operand, strides, elements: PhantomData }
    }

    /// The number of matrices, and the rows and columns of each.
    pub fn sizes(&self) -> [usize; 3] {
        [self.operand.batch.len, self.operand.rows.len, self.operand.columns.len]
    }

    /// Panics if there is no such matrix, or it is empty.
    pub fn get(&self, item: usize) -> MatRef<'a, T> {
        let ([items, rows, columns], [down, across]) = (self.sizes(), self.strides);
        assert!(item < items && rows > 0 && columns > 0);
        let data = self.operand.matrix::<T>(item).data;
        // SAFETY: the borrowed array holds `T`s, and this is one of its matrices.
        unsafe { MatRef::from_raw_parts(data, rows, columns, down, across) }
    }
}

/// Calls `compute` for each of `items`, with its part of each result, which holds zeros. Each task
/// makes one `workspace` for all of its items. The error is that of the first item.
pub(super) fn for_items<'o, T: Real, W, const N: usize>(
    items: usize,
    nanoseconds_each: usize,
    mut outs: [Out<'o>; N],
    workspace: impl Fn() -> Result<W> + Sync,
    compute: impl Fn(&mut W, usize, [&mut [T]; N]) -> Result<()> + Sync,
) -> Result<[Array<'o>; N]> {
    if items == 0 {
        return Ok(zeros(outs));
    }
    let targets = outs.each_mut().map(|out| {
        let target = out.as_uninit::<T>();
        assert!(target.len().is_multiple_of(items));
        (target.len() / items, SharedSlice::new(target))
    });
    let nanoseconds = nanoseconds_each.saturating_mul(items);
    let tasks = threads::task_count(nanoseconds).min(items);
    threads::try_for_each(tasks, nanoseconds, &|task| {
        let mut workspace = workspace()?;
        cut(items, 1, tasks, task).try_for_each(|item| {
            // SAFETY: each item is in one task only, and its part is filled before it is read.
            let parts = targets.each_ref().map(|(len, target)| unsafe {
                let part = target.part(item * len..(item + 1) * len);
                part.fill(MaybeUninit::new(T::default()));
                std::slice::from_raw_parts_mut(part.as_mut_ptr().cast::<T>(), *len)
            });
            compute(&mut workspace, item, parts)
        })
    })?;
    // SAFETY: no task failed, so each filled the parts of its items.
    Ok(outs.map(|out| unsafe { out.assume_filled() }))
}

/// The results for matrices that have no elements.
pub(super) fn zeros<'o, const N: usize>(outs: [Out<'o>; N]) -> [Array<'o>; N] {
    outs.map(|out| out.zeroed().into_array())
}

/// Roughly the time of so many multiply-adds for each element of a matrix, and of moving it.
pub(super) fn nanoseconds(rows: usize, columns: usize, terms: usize) -> usize {
    rows.saturating_mul(columns).saturating_mul(2 + terms / 32)
}

/// Covers `matrix` with groups of columns, for work of `terms` multiply-adds on each element. Only
/// the sizes decide where it is cut. `work` is given the index of its first column.
pub(super) fn for_column_groups<T: Real>(
    matrix: MatMut<'_, T>,
    terms: usize,
    work: &(dyn Fn(usize, MatMut<'_, T>) -> Result<()> + Sync),
) -> Result<()> {
    let (rows, columns) = matrix.shape();
    let time = nanoseconds(rows, columns, terms);
    let is_worth_halving = columns >= 2 * COLUMN_UNIT && time >= HALVED_FROM;
    if columns < 2 * TASK_COLUMNS && !is_worth_halving {
        return work(0, matrix);
    }
    let most = (columns / TASK_COLUMNS).clamp(2, MOST_COLUMN_TASKS);
    // A power of two divides evenly among the usual numbers of threads.
    let (tasks, shared) = (1 << threads::fixed_task_count(time, most).ilog2(), matrix.as_ref());
    threads::try_for_each(tasks, time, &|task| {
        let group = cut(columns, COLUMN_UNIT, tasks, task);
        // SAFETY: the matrix is borrowed mutably, and each column is in one task only.
        work(group.start, unsafe { shared.subcols(group.start, group.len()).const_cast() })
    })
}

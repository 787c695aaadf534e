//! Cutting work into tasks that write to separate parts of one array.
//!
//! Costs are rough, and in picoseconds.

use crate::engine::{Result, threads};
use std::marker::PhantomData;
use std::ops::Range;

/// Long enough to hide the cost of handing it out, short enough to share evenly.
const TASK_COST: usize = 20_000_000;

/// Covers a grid whose cells each take `cost` with tiles, given as rows and columns. A tile is
/// either whole rows or part of one row, so its cells are consecutive. None is empty.
#[inline]
pub(crate) fn for_tiles(
    (rows, columns): (usize, usize),
    cost: usize,
    task: &(dyn Fn(Range<usize>, Range<usize>) + Sync),
) {
    let total = (rows * columns).saturating_mul(cost.max(1));
    if total <= TASK_COST {
        return if total > 0 {
            task(0..rows, 0..columns)
        };
    }
    let cells = TASK_COST.div_ceil(cost.max(1));
    let (height, across) = ((cells / columns).max(1), columns.div_ceil(cells));
    threads::for_each(rows.div_ceil(height) * across, total / 1000, &|tile| {
        let (top, left) = (tile / across * height, tile % across * cells);
        task(top..rows.min(top + height), left..columns.min(left + cells));
    });
}

/// Covers `0..len`, where each index takes `cost`, with ranges that are not empty.
#[inline]
pub(crate) fn for_chunks(len: usize, cost: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    for_tiles((1, len), cost, &|_, range| task(range));
}

/// Covers `items` with runs of whole rows of `width` items, the last of which may be short. Each
/// task is told the index of its first row. A row takes `cost`.
#[inline]
pub(crate) fn for_rows<T: Send>(
    items: &mut [T],
    width: usize,
    cost: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    let (len, items) = (items.len(), SharedSlice::new(items));
    for_chunks(len.div_ceil(width.max(1)), cost, &|rows| {
        // SAFETY: the ranges of different tasks do not overlap.
        task(rows.start, unsafe { items.part(rows.start * width..len.min(rows.end * width)) });
    });
}

/// As [`for_chunks`], for tasks that may fail.
pub(crate) fn try_for_chunks(
    len: usize,
    cost: usize,
    task: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let per_task = TASK_COST.div_ceil(cost.max(1));
    let chunk = |task: usize| task * per_task..len.min((task + 1) * per_task);
    threads::try_for_each(len.div_ceil(per_task), len.saturating_mul(cost) / 1000, &|index| {
        task(chunk(index))
    })
}

/// As [`for_rows`], for tasks that may fail.
pub(crate) fn try_for_rows<T: Send>(
    items: &mut [T],
    width: usize,
    cost: usize,
    task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (len, items) = (items.len(), SharedSlice::new(items));
    try_for_chunks(len.div_ceil(width.max(1)), cost, &|rows| {
        // SAFETY: the ranges of different tasks do not overlap.
        task(rows.start, unsafe { items.part(rows.start * width..len.min(rows.end * width)) })
    })
}

/// A slice that several tasks write to at once.
pub(crate) struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each item is reached by one thread at a time, as `part` requires.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    #[inline]
    pub fn new(items: &'a mut [T]) -> Self {
        Self { start: items.as_mut_ptr(), len: items.len(), borrow: PhantomData }
    }

    /// Panics if the range is out of bounds.
    ///
    /// # Safety
    /// Nothing else may use these items while the result lives.
    #[inline(always)]
    pub unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }

    /// The item at `index`, as [`Self::part`] would give it.
    ///
    /// # Safety
    /// As for `part`.
    #[inline(always)]
    pub unsafe fn item(&self, index: usize) -> &'a mut T {
        assert!(index < self.len);
        // SAFETY: the index is in bounds, and the caller has it to itself.
        unsafe { &mut *self.start.add(index) }
    }
}

//! Sharing a range or a slice among threads, for kernels whose result does not depend on the cuts.
//!
//! Each function takes the nanoseconds that the whole job would need on one thread.

use super::{cut, fixed_task_count, for_ranges, try_for_ranges};
use crate::engine::Result;
use std::marker::PhantomData;
use std::ops::Range;

/// The indices that belong to some consecutive `tasks`, when `0..len` is cut into `count` of them.
fn indices(len: usize, count: usize, tasks: Range<usize>) -> Range<usize> {
    let start = |task| if task == count { len } else { cut(len, 1, count, task).start };
    if count == 1 { 0..len } else { start(tasks.start)..start(tasks.end) }
}

/// Covers `0..len` with ranges that are not empty.
#[inline]
pub(crate) fn for_chunks(len: usize, nanoseconds: usize, run: &(dyn Fn(Range<usize>) + Sync)) {
    let count = fixed_task_count(nanoseconds, len);
    if len > 0 {
        for_ranges(count, nanoseconds, &|tasks| run(indices(len, count, tasks)));
    }
}

/// As [`for_chunks`], for work that may fail. The error is that of the lowest range.
pub(crate) fn try_for_chunks(
    len: usize,
    nanoseconds: usize,
    run: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let count = fixed_task_count(nanoseconds, len);
    match len {
        0 => Ok(()),
        _ => try_for_ranges(count, nanoseconds, &|tasks| run(indices(len, count, tasks))),
    }
}

/// Covers `items` with groups of whole rows of `width` items. The last row may be short. `run` is
/// given the index of its first row.
#[inline]
pub(crate) fn for_rows<T: Send>(
    items: &mut [T],
    width: usize,
    nanoseconds: usize,
    run: impl Fn(usize, &mut [T]) + Sync,
) {
    let run = |first, rows: &mut [T]| {
        run(first, rows);
        Ok(())
    };
    try_for_rows(items, width, nanoseconds, run).expect("no task fails");
}

/// As [`for_rows`], for work that may fail.
pub(crate) fn try_for_rows<T: Send>(
    items: &mut [T],
    width: usize,
    nanoseconds: usize,
    run: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (len, items) = (items.len(), SharedSlice::new(items));
    try_for_chunks(len.div_ceil(width.max(1)), nanoseconds, &|rows| {
        // SAFETY: the ranges of different tasks do not overlap.
        run(rows.start, unsafe { items.part(rows.start * width..len.min(rows.end * width)) })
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

    /// The first item's address, for a loop that cannot afford a check of each index.
    #[inline(always)]
    pub fn start(&self) -> *mut T {
        self.start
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

//! Running sums, and counting.
//!
//! A running sum of floats is a base plus the sum of a few recent terms. Now and then the base takes
//! those over, and what its rounding loses starts the next few. So errors do not grow with length.

use super::feed::Aligned;
use super::number::{Number, SUM, compiled_for, with_arithmetic};
use super::plan::SHORT;
use super::tree::Shared;
use crate::engine::array::{Transfer, write};
use crate::engine::math::two_sum;
use crate::engine::threads::loop_nanoseconds;
use crate::engine::{Array, DType, Out, math, threads, vectorized};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// About this many elements make a task.
const TASK: usize = 8192;
/// Rows are divided among tasks in strips of this many columns.
const STRIP: usize = 1024;
/// How many recent rows, or groups along a line, are summed apart from the base.
const RECENT: usize = 32;
/// The terms of a line that are summed apart from the rest, so that only one addition waits for that.
const GROUP: usize = 8;

/// The cumulative sum of `x` along `axis`. Integers wrap.
pub fn scan<'o>(x: &Array<'_>, axis: usize, out: Out<'o>) -> Array<'o> {
    assert_eq!((x.dtype(), x.shape()), (out.dtype(), out.shape()));
    let (len, width, rows) = (x.layout().len(), x.dtype().width(), x.shape()[axis]);
    let cols: usize = x.shape()[axis + 1..].iter().product();
    if len > 0 {
        let (mut from, to) = (Shared(x.data().as_ptr()), Shared(out.data().as_ptr()));
        if !x.layout().is_row_major() {
            // SAFETY: the target is all of `out`.
            unsafe { write(Transfer::copy(x.dtype()), x, out.target()) };
            from = to;
        }
        let sum: unsafe fn(_, _, _) = with_arithmetic!(x.dtype(), T => {
            if cols < SHORT { sum_lines::<T> } else { sum_rows::<T> }
        });
        let (plane, strips) = (rows * cols, cols.div_ceil(STRIP));
        let (planes, together) = (len / plane, (TASK / plane).max(1));
        let time = loop_nanoseconds(len, if cols < SHORT { 24 } else { 1 }, 2 * width);
        threads::for_each(planes.div_ceil(together) * strips, time, &|task| {
            let (first, col) = (task / strips * together, task % strips * STRIP);
            let (planes, strip) = (together.min(planes - first), STRIP.min(cols - col));
            let start = (first * plane + col) * width;
            // SAFETY: tasks cover disjoint parts of two row-major arrays of one shape.
            unsafe { sum(from.at(start), to.at(start), [planes, rows, cols, strip]) };
        });
    }
    // SAFETY: the tasks cover every element.
    unsafe { out.assume_filled() }
}

/// Sums down the first `strip` columns of row-major planes.
///
/// # Safety
/// Those elements must be readable at `from` and exclusive at `to`, which may be the same place.
unsafe fn sum_rows<T: Number + math::Number>(
    from: *mut u8,
    to: *mut u8,
    [planes, rows, cols, strip]: [usize; 4],
) {
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    let first_rows = if T::IS_FLOAT { rows.min(RECENT) } else { rows };
    for plane in (0..planes).map(|plane| plane * rows * cols) {
        // SAFETY: every row is in the strip, and the one above it has been written.
        unsafe {
            to.add(plane).copy_from(from.add(plane), strip);
            for start in (1..first_rows).map(|row| plane + row * cols) {
                let (above, row) = (from_raw_parts(to.add(start - cols), strip), to.add(start));
                if from == to {
                    let row = from_raw_parts_mut(row, strip).iter_mut();
                    row.zip(above).for_each(|(value, above)| *value = above.join::<SUM>(*value));
                } else {
                    let pairs =
                        above.iter().zip(from_raw_parts(from.add(start), strip)).enumerate();
                    pairs.for_each(|(col, (above, &value))| {
                        row.add(col).write(above.join::<SUM>(value))
                    });
                }
            }
            if T::IS_FLOAT && first_rows < rows {
                sum_later_rows(from.add(plane), to.add(plane), first_rows..rows, [cols, strip]);
            }
        }
    }
}

/// Goes on down `rows` of one plane, with the row above them as the first base.
///
/// # Safety
/// As for [`sum_rows`], and the row above must have been written.
unsafe fn sum_later_rows<T: Number + math::Number>(
    from: *mut T,
    to: *mut T,
    rows: Range<usize>,
    [cols, strip]: [usize; 2],
) {
    #[inline(always)]
    fn add<T: math::Number>(base: T, recent: &mut T, term: T) -> T {
        *recent = recent.plus(term);
        base.plus(*recent)
    }

    let mut memory = MaybeUninit::<Aligned<{ 2 * STRIP * 8 }>>::uninit();
    let start = memory.as_mut_ptr().cast::<T>();
    // SAFETY: the memory holds two strips, which are filled here. Zero bytes are a number.
    let (bases, recents) = unsafe {
        start.copy_from_nonoverlapping(to.add((rows.start - 1) * cols), strip);
        start.add(STRIP).write_bytes(0, strip);
        (from_raw_parts_mut(start, strip), from_raw_parts_mut(start.add(STRIP), strip))
    };
    compiled_for::<T>(
        #[inline(always)]
        || {
            for row in rows {
                let sums = bases.iter().zip(recents.iter_mut());
                // SAFETY: the row is in the strip, and has one slice where it is summed in place.
                unsafe {
                    if from == to {
                        let values = from_raw_parts_mut(to.add(row * cols), strip);
                        for ((&base, recent), value) in sums.zip(values) {
                            *value = add(base, recent, *value);
                        }
                    } else {
                        let terms = from_raw_parts(from.add(row * cols), strip);
                        let out = to.add(row * cols).cast::<MaybeUninit<T>>();
                        let pairs = terms.iter().zip(from_raw_parts_mut(out, strip));
                        for ((&base, recent), (&term, out)) in sums.zip(pairs) {
                            out.write(add(base, recent, term));
                        }
                    }
                }
                if (row + 1).is_multiple_of(RECENT) {
                    for (base, recent) in bases.iter_mut().zip(recents.iter_mut()) {
                        (*base, *recent) = two_sum(*base, *recent);
                    }
                }
            }
        },
    );
}

/// Like [`sum_rows`], for rows too short for vectors.
///
/// # Safety
/// As for [`sum_rows`].
unsafe fn sum_lines<T: math::Number>(
    from: *mut u8,
    to: *mut u8,
    [planes, rows, cols, strip]: [usize; 4],
) {
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    let block = if T::IS_FLOAT { RECENT * GROUP } else { rows };
    for col in 0..strip {
        for start in (0..planes).map(|plane| plane * rows * cols + col) {
            let line = |row: usize| [from, to].map(|data| data.wrapping_add(start + row * cols));
            // SAFETY: each block is part of a column of the strip.
            unsafe {
                let mut base = sum_block(line(0), [rows.min(block), cols], T::ZERO, |sum| sum);
                let (mut recent, mut row) = (T::ZERO, block);
                while T::IS_FLOAT && row < rows {
                    let len = block.min(rows - row);
                    recent = sum_block(line(row), [len, cols], recent, |sum| base.plus(sum));
                    (base, recent) = two_sum(base, recent);
                    row += block;
                }
            }
        }
    }
}

/// Adds `len` terms that lie `step` apart to `total`, writing the `result` of each sum on the way.
///
/// # Safety
/// They must be readable at `from` and exclusive at `to`, which may be the same place.
#[inline(always)]
unsafe fn sum_block<T: math::Number>(
    [from, to]: [*mut T; 2],
    [len, step]: [usize; 2],
    mut total: T,
    result: impl Fn(T) -> T,
) -> T {
    let (mut at, mut left) = (0, len);
    while left > 0 {
        let (before, mut within) = (total, T::ZERO);
        for _ in 0..GROUP {
            // SAFETY: the position is one of the terms, and is read before it is written.
            unsafe {
                within = within.plus(*from.add(at));
                total = before.plus(within);
                to.add(at).write(result(total));
            }
            (at, left) = (at + step, left - 1);
            if left == 0 {
                break;
            }
        }
    }
    total
}

/// `start`, `start + step` and so on, as wrapping `i64`s, which are cast if `out` is for `f32`s.
pub fn iota<'o>(start: i64, step: i64, mut out: Out<'o>) -> Array<'o> {
    match out.dtype() {
        DType::F32 => count(start, step, out.as_uninit(), |value| value as f32),
        _ => count(start, step, out.as_uninit(), |value| value),
    }
    // SAFETY: `count` writes every element.
    unsafe { out.assume_filled() }
}

fn count<T>(start: i64, step: i64, memory: &mut [MaybeUninit<T>], cast: impl Fn(i64) -> T + Sync) {
    let (len, to) = (memory.len(), Shared(memory.as_mut_ptr().cast()));
    threads::for_each(len.div_ceil(TASK), loop_nanoseconds(len, 1, size_of::<T>()), &|task| {
        let first = task * TASK;
        let to = to.at(first * size_of::<T>()).cast::<T>();
        vectorized(
            #[inline(always)]
            |_| {
                let (to, step) = (to, step);
                let mut value = start.wrapping_add(step.wrapping_mul(first as i64));
                for at in 0..TASK.min(len - first) {
                    // SAFETY: tasks cover disjoint parts of `out`.
                    unsafe { to.add(at).write(cast(value)) };
                    value = value.wrapping_add(step);
                }
            },
        );
    });
}

//! Running sums, and counting.

use super::map::nanoseconds;
use super::number::{Number, SUM, with_arithmetic};
use super::parallel;
use super::plan::SHORT;
use super::transfer::Transfer;
use super::tree::Shared;
use super::write::{window, write};
use crate::engine::{Array, DType, Out, vectorized};
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// About this many elements make a task.
const TASK: usize = 8192;
/// Rows are divided among tasks in strips of this many columns.
const STRIP: usize = 1024;

/// The cumulative sum of `x` along `axis`. Integers wrap.
pub fn scan<'o>(x: &Array<'_>, axis: usize, out: Out<'o>) -> Array<'o> {
    assert_eq!((x.dtype, x.shape()), (out.target.dtype, out.target.shape()));
    let (len, width, rows) = (x.layout.len(), x.dtype.width(), x.shape()[axis]);
    let cols: usize = x.shape()[axis + 1..].iter().product();
    if len > 0 {
        let (mut from, to) = (Shared(x.data.as_ptr()), Shared(out.target.data.as_ptr()));
        if !x.layout.is_row_major() {
            // SAFETY: the target is all of `out`.
            unsafe { write(Transfer::copy(x.dtype), x, &window(&out, 0, out.target.layout)) };
            from = to;
        }
        let sum: unsafe fn(_, _, _) = with_arithmetic!(x.dtype, T => {
            if cols < SHORT { sum_lines::<T> } else { sum_rows::<T> }
        });
        let (plane, strips) = (rows * cols, cols.div_ceil(STRIP));
        let (planes, together) = (len / plane, (TASK / plane).max(1));
        let time = nanoseconds(len, if cols < SHORT { 24 } else { 1 }, 2 * width);
        parallel::for_each(planes.div_ceil(together) * strips, time, &|task| {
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
unsafe fn sum_rows<T: Number>(from: *mut u8, to: *mut u8, [planes, rows, cols, strip]: [usize; 4]) {
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    for plane in (0..planes).map(|plane| plane * rows * cols) {
        // SAFETY: every row is in the strip, and the one above it has been written.
        unsafe {
            to.add(plane).copy_from(from.add(plane), strip);
            for start in (1..rows).map(|row| plane + row * cols) {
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
        }
    }
}

/// Like [`sum_rows`], for rows too short for vectors.
///
/// # Safety
/// As for [`sum_rows`].
unsafe fn sum_lines<T: Number>(
    from: *mut u8,
    to: *mut u8,
    [planes, rows, cols, strip]: [usize; 4],
) {
    const GROUP: usize = 8;
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    for col in 0..strip {
        let mut at = col;
        for _ in 0..planes {
            let (mut total, mut left) = (T::default(), rows);
            // A group is summed apart from the total, so that only one addition waits for that.
            while left > 0 {
                let (before, mut within) = (total, T::default());
                for _ in 0..GROUP {
                    // SAFETY: the position is in the strip, and is read before it is written.
                    unsafe {
                        within = within.join::<SUM>(*from.add(at));
                        total = before.join::<SUM>(within);
                        to.add(at).write(total);
                    }
                    (at, left) = (at + cols, left - 1);
                    if left == 0 {
                        break;
                    }
                }
            }
        }
    }
}

/// `start`, `start + step` and so on, as wrapping `i64`s, which are cast if `out` is for `f32`s.
pub fn iota<'o>(start: i64, step: i64, mut out: Out<'o>) -> Array<'o> {
    match out.target.dtype {
        DType::F32 => count(start, step, out.as_uninit(), |value| value as f32),
        _ => count(start, step, out.as_uninit(), |value| value),
    }
    // SAFETY: `count` writes every element.
    unsafe { out.assume_filled() }
}

fn count<T>(start: i64, step: i64, memory: &mut [MaybeUninit<T>], cast: impl Fn(i64) -> T + Sync) {
    let (len, to) = (memory.len(), Shared(memory.as_mut_ptr().cast()));
    parallel::for_each(len.div_ceil(TASK), nanoseconds(len, 1, size_of::<T>()), &|task| {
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

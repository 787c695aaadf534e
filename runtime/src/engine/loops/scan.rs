//! Running sums, and counting.

use super::map::nanoseconds;
use super::number::{Number, SUM, compiled_for};
use super::parallel;
use super::transfer::Transfer;
use super::tree::Shared;
use super::write::{window, write};
use crate::element::with_type;
use crate::engine::{Array, Out, vectorized};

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
        let sum: unsafe fn(_, _, _) = with_type!(x.dtype, number T => sum_planes::<T>);
        let (plane, strips) = (rows * cols, cols.div_ceil(STRIP));
        let (planes, together) = (len / plane, (TASK / plane).max(1));
        let time = nanoseconds(len, if cols < 8 { 16 } else { 1 }, 2 * width);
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
unsafe fn sum_planes<T: Number>(
    from: *mut u8,
    to: *mut u8,
    [planes, rows, cols, strip]: [usize; 4],
) {
    let (from, to, add) = (from.cast::<T>(), to.cast::<T>(), T::join::<SUM>);
    compiled_for::<T>(
        #[inline(always)]
        // SAFETY: every position is in the strip, and is read before it is written.
        || unsafe {
            for plane in (0..planes).map(|plane| plane * rows * cols) {
                let (from, to) = (from.add(plane), to.add(plane));
                if cols < 8 {
                    (0..strip).for_each(|col| sum_line(from.add(col), to.add(col), rows, cols));
                    continue;
                }
                to.copy_from(from, strip);
                for start in (1..rows).map(|row| row * cols) {
                    let (above, row) = (to.add(start - cols), to.add(start));
                    let from = from.add(start);
                    if from == row {
                        (0..strip)
                            .for_each(|col| *row.add(col) = add(*above.add(col), *row.add(col)));
                    } else {
                        (0..strip).for_each(|col| {
                            row.add(col).write(add(*above.add(col), *from.add(col)))
                        });
                    }
                }
            }
        },
    );
}

/// Sums groups apart from the total so far, so that only one addition in a group waits for it.
///
/// # Safety
/// As for [`sum_planes`], for `len` elements that are `stride` apart.
#[inline(always)]
unsafe fn sum_line<T: Number>(from: *const T, to: *mut T, len: usize, stride: usize) {
    const GROUP: usize = 8;
    let mut total = T::default();
    let mut group = |first: usize, len: usize| {
        let (before, mut within) = (total, T::default());
        for at in (first..first + len).map(|at| at * stride) {
            // SAFETY: the position is on the line.
            unsafe {
                within = within.join::<SUM>(*from.add(at));
                total = before.join::<SUM>(within);
                to.add(at).write(total);
            }
        }
    };
    (0..len / GROUP).for_each(|index| group(index * GROUP, GROUP));
    group(len - len % GROUP, len % GROUP);
}

/// `start`, `start + step` and so on, as wrapping `i64`s.
pub fn iota<'o>(start: i64, step: i64, mut out: Out<'o>) -> Array<'o> {
    let memory = out.as_uninit::<i64>();
    let (len, to) = (memory.len(), Shared(memory.as_mut_ptr().cast()));
    parallel::for_each(len.div_ceil(TASK), nanoseconds(len, 1, 8), &|task| {
        let first = task * TASK;
        let to = to.at(first * 8).cast::<i64>();
        vectorized(
            #[inline(always)]
            |_| {
                let mut value = start.wrapping_add(step.wrapping_mul(first as i64));
                for at in 0..TASK.min(len - first) {
                    // SAFETY: tasks cover disjoint parts of `out`.
                    unsafe { to.add(at).write(value) };
                    value = value.wrapping_add(step);
                }
            },
        );
    });
    // SAFETY: the tasks cover every element.
    unsafe { out.assume_filled() }
}

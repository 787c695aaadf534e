//! Cumulative sums, and `iota`.
//!
//! A cumulative sum of floats is a base plus the sum of a few recent terms. Now and then the base
//! takes those over, and its rounding error starts the next few. So errors do not grow with length.

use super::combine::{vectorized_if_common, with_signed_type};
use super::tile::SHORT_ROW;
use crate::engine::array::{Transfer, write};
use crate::engine::math::{Number, two_sum};
use crate::engine::threads::{cut, for_each, for_rows, loop_nanoseconds, task_count};
use crate::engine::{Array, DType, Out, vectorized};
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// The most columns in a task. Their bases and recent sums take at most half of the L1 cache.
const WIDEST_STRIP: usize = 1024;
/// Columns are cut in multiples of this. Two tasks share a cache line where they meet, which is
/// then at most a quarter of the `f32` lines that each writes.
const STRIP_UNIT: usize = 64;
/// How many recent rows, or groups of one column, are summed apart from the base. More would round
/// worse, and fewer would spend more on `two_sum`, which takes about ten instructions.
const RECENT: usize = 32;
/// One column's terms are summed in groups of this many, so that the additions of several groups
/// overlap. It is twice the latency of an addition in cycles.
const GROUP: usize = 8;
/// The cost of a term in scalar code, in the units of a vector loop, which does 16 elements at once.
const SCALAR_COST: usize = 24;

/// The first `width` columns of row-major planes, which are summed down their rows. To sum them,
/// they must be readable at `from` and exclusive at `to`, which may be the same place.
struct ScanPart {
    from: *const u8,
    to: *mut u8,
    planes: usize,
    rows: usize,
    cols: usize,
    width: usize,
}

/// The cumulative sum of `x` along `axis`. Integers wrap.
pub fn scan<'o>(x: &Array<'_>, axis: usize, out: Out<'o>) -> Array<'o> {
    assert_eq!((x.dtype(), x.shape()), (out.dtype(), out.shape()));
    let (len, bytes, rows) = (x.layout().len(), x.dtype().width(), x.shape()[axis]);
    let cols: usize = x.shape()[axis + 1..].iter().product();
    if len > 0 {
        let mut source = x;
        if !x.layout().is_row_major() {
            // SAFETY: the copy fills all of `out` before anything reads it.
            unsafe {
                source = out.target();
                write(Transfer::copy(x.dtype()), x, source);
            }
        }
        let sum: unsafe fn(_) = with_signed_type!(x.dtype(), T => {
            if cols < SHORT_ROW { sum_columns::<T> } else { sum_rows::<T> }
        });
        let cost = if cols < SHORT_ROW { SCALAR_COST } else { 1 };
        let (planes, nanoseconds) = (len / (rows * cols), loop_nanoseconds(len, cost, 2 * bytes));
        let tasks = task_count(nanoseconds);
        let strips = tasks.div_ceil(planes).min(cols / STRIP_UNIT).max(cols.div_ceil(WIDEST_STRIP));
        let plane_groups = tasks.min(planes);
        for_each(plane_groups * strips, nanoseconds, &|task| {
            let planes = cut(planes, 1, plane_groups, task / strips);
            let strip = cut(cols, STRIP_UNIT, strips, task % strips);
            let offset = (planes.start * rows * cols + strip.start) * bytes;
            let [from, to] =
                [source.data(), out.data()].map(|all| all.as_ptr().wrapping_add(offset));
            // SAFETY: tasks cover disjoint parts of two row-major arrays of one shape.
            unsafe {
                sum(ScanPart { from, to, planes: planes.len(), rows, cols, width: strip.len() })
            };
        });
    }
    // SAFETY: the tasks cover every element.
    unsafe { out.assume_filled() }
}

/// Sums a row at a time, in vectors.
///
/// # Safety
/// The part must meet its type's conditions, with elements of type `T`.
unsafe fn sum_rows<T: Number>(ScanPart { from, to, planes, rows, cols, width }: ScanPart) {
    let mut memory = [[MaybeUninit::<T>::uninit(); WIDEST_STRIP]; 3];
    let [bases, recents, copy] = memory.each_mut().map(|all| all[..width].as_mut_ptr().cast::<T>());
    vectorized_if_common::<T>(
        #[inline(always)]
        // SAFETY: each row is in the part, and zero bytes are a number. Terms that are about to be
        // overwritten are copied first, so no two slices overlap.
        move || unsafe {
            for plane in 0..planes {
                bases.write_bytes(0, width);
                recents.write_bytes(0, width);
                let (bases, recents) =
                    (from_raw_parts_mut(bases, width), from_raw_parts_mut(recents, width));
                for row in 0..rows {
                    let start = (plane * rows + row) * cols;
                    let mut terms = from.cast::<T>().add(start);
                    if from == to {
                        copy.copy_from_nonoverlapping(terms, width);
                        terms = copy;
                    }
                    let out = from_raw_parts_mut(to.cast::<MaybeUninit<T>>().add(start), width);
                    add_row(bases, recents, from_raw_parts(terms, width), out);
                    if T::IS_FLOAT && (row + 1).is_multiple_of(RECENT) {
                        for (base, recent) in bases.iter_mut().zip(recents.iter_mut()) {
                            (*base, *recent) = two_sum(*base, *recent);
                        }
                    }
                }
            }
        },
    );
}

/// A function of its own, since its parameters tell LLVM that the slices do not overlap.
#[inline(always)]
fn add_row<T: Number>(bases: &[T], recents: &mut [T], terms: &[T], out: &mut [MaybeUninit<T>]) {
    for (((base, recent), &term), out) in bases.iter().zip(recents).zip(terms).zip(out) {
        *recent = recent.plus(term);
        out.write(base.plus(*recent));
    }
}

/// Sums a column at a time, for rows that are too short for vectors.
///
/// # Safety
/// As for [`sum_rows`].
unsafe fn sum_columns<T: Number>(ScanPart { from, to, planes, rows, cols, width }: ScanPart) {
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    let run = if T::IS_FLOAT { RECENT * GROUP } else { rows };
    for col in 0..width {
        for start in (0..planes).map(|plane| plane * rows * cols + col) {
            // SAFETY: each run is part of this column.
            unsafe {
                let (from, to) = (from.add(start), to.add(start));
                let mut base = sum_run(from, to, rows.min(run), cols, T::ZERO, |sum| sum);
                let (mut recent, mut row) = (T::ZERO, run);
                while T::IS_FLOAT && row < rows {
                    let (from, to) = (from.add(row * cols), to.add(row * cols));
                    recent =
                        sum_run(from, to, run.min(rows - row), cols, recent, |sum| base.plus(sum));
                    (base, recent) = two_sum(base, recent);
                    row += run;
                }
            }
        }
    }
}

/// Adds `len` terms that lie `stride` apart to `total`, and writes the `result` of each partial sum.
///
/// # Safety
/// They must be readable at `from` and exclusive at `to`, which may be the same place.
#[inline(always)]
unsafe fn sum_run<T: Number>(
    from: *const T,
    to: *mut T,
    len: usize,
    stride: usize,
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
            (at, left) = (at + stride, left - 1);
            if left == 0 {
                break;
            }
        }
    }
    total
}

/// 0, 1, 2 and so on, as `i64`s or `f32`s.
pub fn iota(mut out: Out<'_>) -> Array<'_> {
    match out.dtype() {
        DType::F32 => count(out.as_uninit(), |value| value as f32),
        _ => count(out.as_uninit(), |value| value),
    }
    // SAFETY: `count` writes every element.
    unsafe { out.assume_filled() }
}

fn count<T: Send>(memory: &mut [MaybeUninit<T>], cast: impl Fn(i64) -> T + Sync) {
    let nanoseconds = loop_nanoseconds(memory.len(), 1, size_of::<T>());
    for_rows(memory, STRIP_UNIT, nanoseconds, |row, part| {
        let first = (row * STRIP_UNIT) as i64;
        vectorized(
            #[inline(always)]
            |_| part.iter_mut().zip(first..).for_each(|(out, value)| _ = out.write(cast(value))),
        );
    });
}

//! Cumulative sums, and `iota`.
//!
//! A cumulative sum of floats is a base plus the sum of a few recent terms. Now and then the base
//! takes those over, and its rounding error starts the next few. So errors do not grow with length.

use super::combine::vectorized_if_common;
use super::tile::SHORT_ROW;
use crate::engine::math::{Number, two_sum};
use crate::engine::threads::{cut, for_each, for_rows, loop_nanoseconds, task_count};
use crate::engine::{Array, DType, Out, Result, Site, vectorized};
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// Like `with_type!` for numbers, but unsigned types use signed ones, which wrap to the same bits.
macro_rules! with_signed_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::element::with_type!($dtype, [F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 i8, U16 i16, U32 i32, U64 i64] $T => $body)
    };
}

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

/// The first `width` columns of row-major planes that begin at the element `start`. It is not empty.
#[derive(Clone, Copy)]
pub(super) struct ScanPart {
    pub start: usize,
    pub planes: usize,
    pub rows: usize,
    pub cols: usize,
    pub width: usize,
}

/// Covers a row-major array with parts whose columns run along `axis`. The kernel moves `bytes`
/// for each element.
pub(super) fn for_parts(
    shape: &[usize],
    axis: usize,
    bytes: usize,
    run: &(dyn Fn(ScanPart) + Sync),
) {
    if shape.contains(&0) {
        return;
    }
    let [planes, cols] = [&shape[..axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product());
    let (rows, cost) = (shape[axis], if cols < SHORT_ROW { SCALAR_COST } else { 1 });
    let nanoseconds = loop_nanoseconds(planes * rows * cols, cost, bytes);
    let tasks = task_count(nanoseconds);
    let strips = tasks.div_ceil(planes).min(cols / STRIP_UNIT).max(cols.div_ceil(WIDEST_STRIP));
    let plane_groups = tasks.min(planes);
    for_each(plane_groups * strips, nanoseconds, &|task| {
        let planes = cut(planes, 1, plane_groups, task / strips);
        let strip = cut(cols, STRIP_UNIT, strips, task % strips);
        let start = planes.start * rows * cols + strip.start;
        run(ScanPart { start, planes: planes.len(), rows, cols, width: strip.len() });
    });
}

/// The cumulative sum of `x` along `axis`. Integers wrap.
pub fn scan<'o>(x: &Array<'_>, axis: usize, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    assert_eq!((x.dtype(), x.shape()), (out.dtype(), out.shape()));
    let (x, bytes) = (x.row_major(site)?, x.dtype().width());
    for_parts(x.shape(), axis, 2 * bytes, &|part| {
        let sum: unsafe fn(_, _, _) = with_signed_type!(x.dtype(), T => {
            if part.cols < SHORT_ROW { sum_columns::<T> } else { sum_rows::<T> }
        });
        let [from, to] =
            [x.data(), out.data()].map(|all| all.as_ptr().wrapping_add(part.start * bytes));
        // SAFETY: tasks cover disjoint parts of two row-major arrays of one shape.
        unsafe { sum(from, to, part) };
    });
    // SAFETY: the tasks cover every element.
    Ok(unsafe { out.assume_filled() })
}

/// Sums a row at a time, in vectors.
///
/// # Safety
/// The part's elements, of type `T`, must be readable from `from` on, and exclusive from `to` on.
unsafe fn sum_rows<T: Number>(from: *mut u8, to: *mut u8, part: ScanPart) {
    let ScanPart { planes, rows, cols, width, .. } = part;
    let mut memory = [[MaybeUninit::<T>::uninit(); WIDEST_STRIP]; 2];
    let [bases, recents] = memory.each_mut().map(|all| all[..width].as_mut_ptr().cast::<T>());
    vectorized_if_common::<T>(
        #[inline(always)]
        // SAFETY: each row is in the part, and zero bytes are a number.
        move || unsafe {
            for plane in 0..planes {
                bases.write_bytes(0, width);
                recents.write_bytes(0, width);
                let (bases, recents) =
                    (from_raw_parts_mut(bases, width), from_raw_parts_mut(recents, width));
                for row in 0..rows {
                    let start = (plane * rows + row) * cols;
                    let terms = from_raw_parts(from.cast::<T>().add(start), width);
                    let out = from_raw_parts_mut(to.cast::<MaybeUninit<T>>().add(start), width);
                    add_row(bases, recents, terms, out);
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
unsafe fn sum_columns<T: Number>(from: *mut u8, to: *mut u8, part: ScanPart) {
    let ScanPart { planes, rows, cols, width, .. } = part;
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    // Short columns save an addition. LLVM makes a loop for each case.
    let has_base = T::IS_FLOAT && rows > RECENT * GROUP;
    for col in 0..width {
        for start in (0..planes).map(|plane| plane * rows * cols + col) {
            let (mut base, mut recent, mut at, end) =
                (T::ZERO, T::ZERO, start, start + rows * cols);
            'column: loop {
                for _ in 0..RECENT {
                    let (before, mut within) = (recent, T::ZERO);
                    for _ in 0..GROUP {
                        // SAFETY: the position is in the column, which is not empty.
                        unsafe {
                            within = within.plus(*from.add(at));
                            recent = before.plus(within);
                            to.add(at).write(if has_base { base.plus(recent) } else { recent });
                        }
                        at += cols;
                        if at == end {
                            break 'column;
                        }
                    }
                }
                if T::IS_FLOAT {
                    (base, recent) = two_sum(base, recent);
                }
            }
        }
    }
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

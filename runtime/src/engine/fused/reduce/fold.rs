//! The loops that reduce one tile, chosen for a type and a reduction, and those that go down columns.

use super::plan::MOST_RESULTS;
use super::rows::{FoldFn, find_in_rows, fold_rows};
use crate::element::with_type;
use crate::engine::DType;
use crate::engine::cpu::vectorized;
use crate::engine::fused::combine::{Combine, FoldOp, MAX, MIN, PROD, SUM};
use crate::engine::fused::{Aligned, Reduction};
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// Narrow rows are read several at a time, as one row of up to this many elements. That is 16
/// AVX-512 vectors of `f32`, so the scalar tail of a row matters little.
const WIDE_ROW: usize = 256;
/// Rows that are too wide for this many to fit have enough whole vectors already.
const FEWEST_ROWS_TOGETHER: usize = 8;

/// A tile of terms, as rows of adjacent elements.
#[derive(Clone, Copy)]
pub struct TermRows {
    pub start: *const u8,
    /// The elements from one row to the next.
    pub stride: isize,
    pub rows: usize,
    pub cols: usize,
    /// The position of its first term along the reduced axis.
    pub first: usize,
}

impl TermRows {
    /// # Safety
    /// The row must exist and hold `T`s.
    #[inline(always)]
    pub(super) unsafe fn row<T>(&self, row: usize) -> &[T] {
        // SAFETY: the row exists.
        unsafe {
            from_raw_parts(self.start.cast::<T>().offset(row as isize * self.stride), self.cols)
        }
    }
}

/// Where the results over some of the terms go.
#[derive(Clone, Copy)]
pub struct Partial {
    pub values: *mut u8,
    /// Where each value was found. Only an argmax or argmin uses it.
    pub indices: *mut i64,
}

impl Partial {
    pub fn values(values: *mut u8) -> Self {
        Self { values, indices: std::ptr::null_mut() }
    }
}

/// One reduction of one element type, and its loops.
#[derive(Clone, Copy)]
pub struct Folder {
    pub(super) reduction: Reduction,
    pub(super) dtype: DType,
    /// Writes a result for each row. The terms must be readable and not empty, and the partial
    /// exclusive and large enough. Both must have the folder's element type.
    pub(super) rows: FoldFn,
    /// Writes a result for each column, on the same conditions.
    pub(in crate::engine::fused) columns: FoldFn,
    /// Combines so many results of later terms, in the second partial, into the first. Both must
    /// be initialised, and the first exclusive.
    pub(super) merge: unsafe fn(Partial, Partial, usize),
}

impl Folder {
    /// `REDUCTION` is a [`Reduction`] cast to `u8`. It and `T` are parameters so that a program
    /// compiles only the loops that it uses. A `bool` is ordered like its byte, so its `T` is `u8`.
    #[inline(always)]
    pub fn new<T: Combine, const REDUCTION: u8>() -> Self {
        const ARG_MAX: u8 = Reduction::ArgMax as u8;
        const ARG_MIN: u8 = Reduction::ArgMin as u8;
        let reduction = const { Reduction::ALL[REDUCTION as usize] };
        if const { REDUCTION == ARG_MAX } {
            Self::of_indices::<T, MAX>(reduction)
        } else if const { REDUCTION == ARG_MIN } {
            Self::of_indices::<T, MIN>(reduction)
        } else if const { matches!(T::DTYPE, DType::F32 | DType::F64) && REDUCTION != PROD } {
            Self::of_floats(reduction, T::DTYPE)
        } else {
            Self::of_values::<T, REDUCTION>()
        }
    }

    /// The sums and extremes of floats, which most programs use, are compiled once in this crate.
    #[inline(never)]
    pub(in crate::engine::fused) fn of_floats(reduction: Reduction, dtype: DType) -> Self {
        with_type!(dtype, float T => match reduction {
            Reduction::Sum => Self::of_values::<T, SUM>(),
            Reduction::Max => Self::of_values::<T, MAX>(),
            Reduction::Min => Self::of_values::<T, MIN>(),
            _ => panic!("{reduction:?} is compiled where it is used"),
        })
    }

    /// Whether it reduces terms of this type to valid results.
    #[inline]
    pub(super) fn suits(&self, dtype: DType) -> bool {
        let only_orders = !matches!(self.reduction, Reduction::Sum | Reduction::Prod);
        self.dtype == if dtype == DType::Bool && only_orders { DType::U8 } else { dtype }
    }

    fn of_values<T: Combine, const OP: FoldOp>() -> Self {
        Self {
            reduction: Reduction::ALL[OP as usize],
            dtype: T::DTYPE,
            rows: const { fold_rows::<T, OP>() },
            columns: fold_columns::<T, OP>,
            merge: merge_values::<T, OP>,
        }
    }

    /// An argmax or argmin finds each extreme, and then its first position. Neither pass branches much.
    fn of_indices<T: Combine, const OP: FoldOp>(reduction: Reduction) -> Self {
        Self {
            reduction,
            dtype: T::DTYPE,
            // SAFETY: both passes need what `rows` does, and the first writes the values.
            rows: |terms, out| unsafe {
                (const { fold_rows::<T, OP>() })(terms, out);
                (const { find_in_rows::<T>() })(terms, out);
            },
            // SAFETY: likewise.
            columns: |terms, out| unsafe {
                fold_columns::<T, OP>(terms, out);
                find_in_columns::<T>(terms, out);
            },
            merge: merge_indices::<T, OP>,
        }
    }
}

/// Fills whole vectors even if the rows are narrow, provided that they are contiguous.
///
/// # Safety
/// As for [`Folder::columns`].
unsafe fn fold_columns<T: Combine, const OP: FoldOp>(terms: &TermRows, out: Partial) {
    let (&TermRows { start, stride, rows, cols, .. }, out) = (terms, out.values.cast::<T>());
    let most = (WIDE_ROW / cols).min(rows / 2);
    if most < FEWEST_ROWS_TOGETHER || stride != cols as isize {
        // SAFETY: the terms and the results exist.
        return unsafe { fold_wide_columns::<T, OP>(terms, out) };
    }
    let mut memory = MaybeUninit::<Aligned<{ WIDE_ROW * size_of::<u64>() }>>::uninit();
    let (wide, width) = (memory.as_mut_ptr().cast::<T>(), cols << most.ilog2());
    let wide_rows =
        TermRows { stride: width as isize, rows: rows >> most.ilog2(), cols: width, ..*terms };
    // SAFETY: the terms are contiguous, so the wide rows and the rest cover them. One fits `memory`.
    unsafe {
        fold_wide_columns::<T, OP>(&wide_rows, wide);
        let rest = &from_raw_parts(start.cast::<T>(), rows * cols)[wide_rows.rows * width..];
        let mut partials = from_raw_parts_mut(wide, width);
        combine_into::<T, OP>(partials, rest);
        while partials.len() > cols {
            let (first, second) = partials.split_at_mut(partials.len() / 2);
            combine_into::<T, OP>(first, second);
            partials = first;
        }
        out.copy_from_nonoverlapping(partials.as_ptr(), cols);
    }
}

/// Takes four rows at a time, so that the results are loaded and stored a quarter as often.
///
/// # Safety
/// As for [`Folder::columns`].
#[allow(clippy::needless_range_loop)]
#[inline(never)]
unsafe fn fold_wide_columns<T: Combine, const OP: FoldOp>(terms: &TermRows, out: *mut T) {
    vectorized(
        #[inline(always)]
        // SAFETY: each row exists, and the copy initialises the results.
        |_| unsafe {
            let terms = *terms;
            out.copy_from_nonoverlapping(terms.start.cast(), terms.cols);
            let (out, mut row) = (from_raw_parts_mut(out, terms.cols), 1);
            while row + 4 <= terms.rows {
                let (a, b) = (terms.row::<T>(row), terms.row::<T>(row + 1));
                let (c, d) = (terms.row::<T>(row + 2), terms.row::<T>(row + 3));
                for col in 0..terms.cols {
                    let (ab, cd) = (a[col].combine::<OP>(b[col]), c[col].combine::<OP>(d[col]));
                    out[col] = out[col].combine::<OP>(ab.combine::<OP>(cd));
                }
                row += 4;
            }
            (row..terms.rows).for_each(|row| combine_into::<T, OP>(out, terms.row(row)));
        },
    );
}

#[inline(never)]
fn combine_into<T: Combine, const OP: FoldOp>(all: &mut [T], later: &[T]) {
    vectorized(
        #[inline(always)]
        |_| all.iter_mut().zip(later).for_each(|(all, &later)| *all = all.combine::<OP>(later)),
    );
}

/// Writes the first row in which each column holds its result, or a NaN.
///
/// # Safety
/// As for [`Folder::columns`], and the values must have been written.
#[allow(clippy::eq_op)]
#[inline(never)]
unsafe fn find_in_columns<T: Combine>(terms: &TermRows, out: Partial) {
    let mut memory = [MaybeUninit::<u32>::uninit(); MOST_RESULTS];
    let found = &mut memory[..terms.cols];
    vectorized(
        #[inline(always)]
        // SAFETY: the rows and the results exist, and `found` is filled before it is read.
        |_| unsafe {
            found.fill(MaybeUninit::new(u32::MAX));
            let found = from_raw_parts_mut(found.as_mut_ptr().cast::<u32>(), terms.cols);
            let best = from_raw_parts(out.values.cast::<T>(), terms.cols);
            for row in 0..terms.rows {
                for ((found, &term), &best) in found.iter_mut().zip(terms.row::<T>(row)).zip(best) {
                    let is_match = (term == best) | (term != term);
                    // With a constant for a miss, this would become a masked store, which is slow.
                    *found = (if is_match { row } else { terms.rows } as u32).min(*found);
                }
            }
            for (col, &row) in found.iter().enumerate() {
                out.indices.add(col).write(terms.first as i64 + i64::from(row));
            }
        },
    );
}

/// # Safety
/// As for [`Folder::merge`].
unsafe fn merge_values<T: Combine, const OP: FoldOp>(into: Partial, later: Partial, len: usize) {
    // SAFETY: both partials hold `len` values.
    unsafe {
        let all = from_raw_parts_mut(into.values.cast(), len);
        combine_into::<T, OP>(all, from_raw_parts(later.values.cast(), len));
    }
}

/// # Safety
/// As for [`Folder::merge`].
#[allow(clippy::eq_op)]
unsafe fn merge_indices<T: Combine, const OP: FoldOp>(into: Partial, later: Partial, len: usize) {
    for at in 0..len {
        // SAFETY: both partials hold `len` values and indices.
        unsafe {
            let (best, value) =
                (into.values.cast::<T>().add(at), *later.values.cast::<T>().add(at));
            // An earlier NaN stays, and so does an earlier value that ties.
            let is_beaten = if OP == MAX { value <= *best } else { value >= *best };
            if !is_beaten & (*best == *best) {
                (*best, *into.indices.add(at)) = (value, *later.indices.add(at));
            }
        }
    }
}

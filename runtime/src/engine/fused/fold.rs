//! Reducing one tile, along its rows or down its columns.

use super::Reduction;
use super::feed::Aligned;
use super::number::{Join, MAX, MIN, Number, PROD, SUM, compiled_for, with_arithmetic};
use super::plan::RESULTS;
use crate::element::with_type;
use crate::engine::DType;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// Narrow rows are laid side by side, to make rows of up to this many elements.
const WIDENED: usize = 256;

/// Rows of adjacent elements.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub start: *const u8,
    /// In elements.
    pub stride: isize,
    pub rows: usize,
    pub cols: usize,
    /// The position of its first term along the reduced axis.
    pub first: usize,
}

impl Grid {
    /// # Safety
    /// The row must exist and hold `T`s.
    #[inline(always)]
    pub unsafe fn row<T>(&self, row: usize) -> &[T] {
        // SAFETY: the caller vouches for the row.
        unsafe {
            from_raw_parts(self.start.cast::<T>().offset(row as isize * self.stride), self.cols)
        }
    }
}

/// Where the results for some of the terms go.
#[derive(Clone, Copy)]
pub(super) struct Partial {
    pub values: *mut u8,
    /// Where each value was found. Only searches use it.
    pub indices: *mut i64,
}

/// One reduction of one element type.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    /// Writes a result for each row. The grid must be readable and not empty, and the partial
    /// exclusive and large enough, both with the fold's element type.
    pub across: unsafe fn(&Grid, Partial),
    /// Writes a result for each column, on the same terms.
    pub down: unsafe fn(&Grid, Partial),
    /// Joins this many results of later terms, in the second partial, into the first.
    pub merge: unsafe fn(Partial, Partial, usize),
}

impl Fold {
    #[inline]
    pub fn new(reduction: Reduction, dtype: DType) -> Self {
        // A `bool` is ordered like its byte.
        let ordered = if dtype == DType::Bool { DType::U8 } else { dtype };
        match reduction {
            Reduction::Sum => with_arithmetic!(dtype, T => Self::joining::<T, SUM>()),
            Reduction::Prod => with_arithmetic!(dtype, T => Self::joining::<T, PROD>()),
            Reduction::Max => with_type!(ordered, number T => Self::joining::<T, MAX>()),
            Reduction::Min => with_type!(ordered, number T => Self::joining::<T, MIN>()),
            Reduction::ArgMax => with_type!(ordered, number T => Self::searching::<T, MAX>()),
            Reduction::ArgMin => with_type!(ordered, number T => Self::searching::<T, MIN>()),
        }
    }

    fn joining<T: Number, const JOIN: Join>() -> Self {
        Self { across: T::fold_rows::<JOIN>, down: join_down::<T, JOIN>, merge: merge::<T, JOIN> }
    }

    fn searching<T: Number, const JOIN: Join>() -> Self {
        let (down, merge) = (search_down::<T, JOIN>, merge_found::<T, JOIN>);
        Self { across: T::search_rows::<JOIN>, down, merge }
    }

    /// Like `down`, which it may not be for a search, but fills vectors with narrow dense rows.
    ///
    /// # Safety
    /// As for `down`. Elements have `width` bytes.
    pub unsafe fn down_narrow(&self, grid: &Grid, out: Partial, width: usize) {
        let Grid { rows, cols, .. } = *grid;
        let most = (WIDENED / cols).min(rows / 2);
        if most < 8 || grid.stride != cols as isize {
            // SAFETY: the caller's promise is passed on.
            return unsafe { (self.down)(grid, out) };
        }
        let mut together = 1 << most.ilog2();
        let mut memory = MaybeUninit::<Aligned<{ WIDENED * 8 }>>::uninit();
        let wide = Partial { values: memory.as_mut_ptr().cast(), ..out };
        let after = |start: *const u8, rows: usize| Partial {
            values: start.wrapping_add(rows * cols * width).cast_mut(),
            ..out
        };
        let (stride, left) = (grid.stride * together as isize, rows % together);
        // SAFETY: the grid is dense, so wide rows and those left over cover it. They fit `memory`.
        unsafe {
            (self.down)(
                &Grid { stride, rows: rows / together, cols: cols * together, ..*grid },
                wide,
            );
            (self.merge)(wide, after(grid.start, rows - left), left * cols);
            while together > 1 {
                together /= 2;
                (self.merge)(wide, after(wide.values, together), together * cols);
            }
            out.values.copy_from_nonoverlapping(wide.values, cols * width);
        }
    }
}

#[allow(clippy::needless_range_loop)]
#[inline(never)]
unsafe fn join_down<T: Number, const JOIN: Join>(grid: &Grid, out: Partial) {
    compiled_for::<T>(
        #[inline(always)]
        // SAFETY: the caller vouches for the grid and the results, which the copy initialises.
        || unsafe {
            let (grid, out) = (*grid, out.values.cast::<T>());
            out.copy_from_nonoverlapping(grid.start.cast(), grid.cols);
            let (out, mut row) = (from_raw_parts_mut(out, grid.cols), 1);
            while row + 4 <= grid.rows {
                let (a, b) = (grid.row::<T>(row), grid.row::<T>(row + 1));
                let (c, d) = (grid.row::<T>(row + 2), grid.row::<T>(row + 3));
                for col in 0..grid.cols {
                    let (ab, cd) = (a[col].join::<JOIN>(b[col]), c[col].join::<JOIN>(d[col]));
                    out[col] = out[col].join::<JOIN>(ab.join::<JOIN>(cd));
                }
                row += 4;
            }
            for row in row..grid.rows {
                join_into::<T, JOIN>(out, grid.row(row));
            }
        },
    );
}

#[inline(always)]
fn join_into<T: Number, const JOIN: Join>(all: &mut [T], later: &[T]) {
    all.iter_mut().zip(later).for_each(|(all, &later)| *all = all.join::<JOIN>(later));
}

unsafe fn merge<T: Number, const JOIN: Join>(into: Partial, later: Partial, len: usize) {
    // SAFETY: the caller vouches for both partials.
    let (all, later) = unsafe {
        (from_raw_parts_mut(into.values.cast(), len), from_raw_parts(later.values.cast(), len))
    };
    compiled_for::<T>(
        #[inline(always)]
        || join_into::<T, JOIN>(all, later),
    );
}

/// Finds each column's extreme, and then the first row that has it. Neither pass branches.
unsafe fn search_down<T: Number, const JOIN: Join>(grid: &Grid, out: Partial) {
    // SAFETY: the caller vouches for the grid and the results.
    let best = unsafe {
        join_down::<T, JOIN>(grid, out);
        from_raw_parts(out.values.cast::<T>(), grid.cols)
    };
    // SAFETY: as above.
    unsafe { find_down(grid, best, out.indices) }
}

/// # Safety
/// The grid must be readable, with at most `RESULTS` columns, and `indices` exclusive for each.
#[allow(clippy::eq_op)]
#[inline(never)]
unsafe fn find_down<T: Number>(grid: &Grid, best: &[T], indices: *mut i64) {
    let mut memory = [MaybeUninit::<u32>::uninit(); RESULTS];
    let found = &mut memory[..best.len()];
    compiled_for::<T>(
        #[inline(always)]
        // SAFETY: the caller vouches for the grid and the indices, and `found` is filled first.
        || unsafe {
            found.fill(MaybeUninit::new(u32::MAX));
            let found = from_raw_parts_mut(found.as_mut_ptr().cast::<u32>(), best.len());
            for row in 0..grid.rows {
                for ((found, &value), &best) in found.iter_mut().zip(grid.row::<T>(row)).zip(best) {
                    let hit = (value == best) | (value != value);
                    // With a constant for a miss, this would become a masked store, which is slow.
                    *found = (if hit { row } else { grid.rows } as u32).min(*found);
                }
            }
            for (col, &row) in found.iter().enumerate() {
                indices.add(col).write(grid.first as i64 + i64::from(row));
            }
        },
    );
}

unsafe fn merge_found<T: Number, const JOIN: Join>(into: Partial, later: Partial, len: usize) {
    for at in 0..len {
        // SAFETY: the caller vouches for both partials.
        unsafe {
            let (best, value) =
                (into.values.cast::<T>().add(at), *later.values.cast::<T>().add(at));
            if value.beats::<JOIN>(*best) {
                (*best, *into.indices.add(at)) = (value, *later.indices.add(at));
            }
        }
    }
}

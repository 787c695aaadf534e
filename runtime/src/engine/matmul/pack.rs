//! Copying a block of any matrix into the order in which a kernel reads it.

use super::problem::Matrix;
use super::rhs::Rhs;
use crate::engine::array::{TABLE, Table, chunks};
use crate::engine::cpu::{CACHE_LINE, MAX_LANES, Real, Widths, load, store, transpose, with_simd};
use fearless_simd::{Simd, SimdBase};
use std::ops::Range;

/// The rows of a regular matrix that are copied together. The CPU prefetches only so many streams.
const ROWS_AT_A_TIME: usize = 16;

/// Row-major panels of `width` columns each, which start `stride` elements apart.
#[derive(Clone, Copy)]
pub(crate) struct Panels<T> {
    pub data: *mut T,
    pub width: usize,
    pub stride: usize,
}

// SAFETY: panels only describe memory. Reading or writing that memory is `unsafe`.
unsafe impl<T> Sync for Panels<T> {}

impl<T: Real> Panels<T> {
    /// The layout in which the microkernel reads a `b` with `depth` rows.
    pub fn for_tiles(data: *mut T, depth: usize, widths: Widths) -> Self {
        Self { data, width: widths.panel, stride: depth * widths.panel }
    }

    /// One panel that holds whole rows. They start an odd number of cache lines apart, so that
    /// they do not compete for the same sets of the cache.
    pub fn for_rows(data: *mut T, columns: usize) -> Self {
        Self { data, width: Self::row_width(columns), stride: 0 }
    }

    /// The elements between the starts of such rows.
    pub fn row_width(columns: usize) -> usize {
        let line = CACHE_LINE / size_of::<T>();
        columns.next_multiple_of(line) | line
    }

    #[inline(always)]
    pub fn address(&self, row: usize, column: usize) -> *mut T {
        let (panel, lane) = (column / self.width, column % self.width);
        self.data.wrapping_add(panel * self.stride + row * self.width + lane)
    }
}

/// Packs a block of `b` for the microkernel. A last panel narrower than a vector is padded with zeros.
///
/// # Safety
/// The block must be within `from`, and its rows of each panel writable in full.
pub(super) unsafe fn pack_padded<T: Real>(
    from: impl Rhs<T>,
    rows: Range<usize>,
    columns: Range<usize>,
    to: Panels<T>,
    widths: Widths,
) {
    let last = columns.len() & (widths.panel - 1);
    // SAFETY: the zeros go in the block's rows of the last panel.
    unsafe {
        if (1..widths.lanes).contains(&last) {
            to.address(0, columns.len() - last).write_bytes(0, rows.len() * to.width);
        }
        from.pack(rows, columns, to);
    }
}

/// Copies a block of `from` to the start of `to`.
///
/// # Safety
/// The block must be readable, and its place in `to` writable. Unless one panel holds all of the
/// columns, the width of each must be a multiple of a vector's.
#[inline(never)]
pub(crate) unsafe fn pack<T: Real>(
    from: Matrix<'_, T>,
    rows: Range<usize>,
    columns: Range<usize>,
    to: Panels<T>,
) {
    let transposes = from.rows.has_runs_of(T::SHORT) && !from.columns.has_runs_of(T::SHORT);
    let reads_rows = !transposes && from.rows.is_single() && from.columns.is_single();
    let mut table = Table::new();
    for chunk in chunks(rows.clone(), if reads_rows { ROWS_AT_A_TIME } else { TABLE }) {
        let to = Panels { data: to.data.wrapping_add((chunk.start - rows.start) * to.width), ..to };
        // SAFETY: each chunk is within the block, and has its place in `to`.
        unsafe {
            if transposes {
                with_simd!(|simd, _| pack_transposed(simd, from, chunk, columns.clone(), to));
            } else {
                let rows = table.fill(from.rows, chunk);
                with_simd!(|simd, _| pack_rows(simd, from, rows, columns.clone(), to));
            }
        }
    }
}

/// Packs along the columns, cutting them wherever a run or a panel ends.
///
/// # Safety
/// As for [`pack`], with `rows` as the offsets of the block's rows.
#[inline(always)]
unsafe fn pack_rows<S: Simd, T: Real>(
    simd: S,
    from: Matrix<'_, T>,
    rows: &[isize],
    columns: Range<usize>,
    to: Panels<T>,
) {
    let step = from.columns.step;
    let (mut panel, mut lane) = (to.data, 0);
    for run in from.columns.runs(columns) {
        let (mut source, mut left) = (from.data.wrapping_offset(run.offset), run.len);
        while left > 0 {
            let len = left.min(to.width - lane);
            let span =
                PanelSpan { source, rows, target: panel.wrapping_add(lane), width: to.width, len };
            // SAFETY: the span is within the block, and as long as the vectors that copy it.
            unsafe {
                match step {
                    1 if len >= T::Wide::<S>::LEN => span.copy_vectors::<S, T::Wide<S>>(simd),
                    1 if len >= T::SHORT => span.copy_vectors::<S, T::Short<S>>(simd),
                    _ => span.copy_elements(step),
                }
            }
            (source, left) = (source.wrapping_offset(len as isize * step), left - len);
            lane += len;
            if lane == to.width {
                (panel, lane) = (panel.wrapping_add(to.stride), 0);
            }
        }
    }
}

/// `len` evenly spaced columns of each of `rows`, all bound for one panel.
struct PanelSpan<'a, T> {
    source: *const T,
    rows: &'a [isize],
    target: *mut T,
    width: usize,
    len: usize,
}

impl<T: Real> PanelSpan<'_, T> {
    /// Copies two vectors at a time. They overlap where the length does not divide.
    ///
    /// # Safety
    /// The span must be contiguous, readable, writable in its panel, and at least a vector long.
    #[inline(always)]
    unsafe fn copy_vectors<S: Simd, V: SimdBase<S, Element = T>>(&self, simd: S) {
        let last = self.len - V::LEN;
        for pair in chunks(0..self.len, 2 * V::LEN) {
            let (first, second) = (pair.start.min(last), (pair.start + V::LEN).min(last));
            let mut target = self.target;
            for &row in self.rows {
                // SAFETY: both vectors end within the span.
                unsafe {
                    let source = self.source.offset(row);
                    let low = load::<S, V>(simd, source.add(first));
                    let high = load::<S, V>(simd, source.add(second));
                    store(low, target.add(first));
                    store(high, target.add(second));
                }
                target = target.wrapping_add(self.width);
            }
        }
    }

    /// # Safety
    /// The span must be readable with columns `step` apart, and writable in its panel.
    #[inline(always)]
    unsafe fn copy_elements(&self, step: isize) {
        // A long row whose elements share cache lines is best read from end to end.
        if self.len >= MAX_LANES && step.unsigned_abs() < CACHE_LINE / size_of::<T>() {
            for (i, &row) in self.rows.iter().enumerate() {
                let (source, target) =
                    (self.source.wrapping_offset(row), self.target.wrapping_add(i * self.width));
                for column in 0..self.len {
                    // SAFETY: the element is in the span.
                    unsafe { target.add(column).write(*source.offset(column as isize * step)) };
                }
            }
            return;
        }
        for column in 0..self.len {
            let source = self.source.wrapping_offset(column as isize * step);
            for (i, &row) in self.rows.iter().enumerate() {
                // SAFETY: the element is in the span.
                unsafe { self.target.add(i * self.width + column).write(*source.offset(row)) };
            }
        }
    }
}

/// Packs a column-major matrix, by transposing squares of it in registers.
///
/// # Safety
/// As for [`pack`], and the rows must have a step of 1.
#[inline(always)]
unsafe fn pack_transposed<S: Simd, T: Real>(
    simd: S,
    from: Matrix<'_, T>,
    rows: Range<usize>,
    columns: Range<usize>,
    to: Panels<T>,
) {
    let mut table = Table::new();
    let lanes = T::Wide::<S>::LEN;
    for chunk in chunks(columns.clone(), TABLE) {
        let first = chunk.start - columns.start;
        let offsets = table.fill(from.columns, chunk);
        for run in from.rows.runs(rows.clone()) {
            let source = from.data.wrapping_offset(run.offset);
            for (index, group) in offsets.chunks(lanes).enumerate() {
                let target = to.address(run.position, first + index * lanes);
                // SAFETY: the group's columns are in the block and share a panel.
                unsafe {
                    if group.len() == lanes && run.len >= lanes {
                        transpose_columns::<S, T::Wide<S>>(
                            simd, source, group, run.len, target, to.width,
                        );
                        continue;
                    }
                    for (index, group) in group.chunks(T::SHORT).enumerate() {
                        let target = target.add(index * T::SHORT);
                        if group.len() == T::SHORT && run.len >= T::SHORT {
                            transpose_columns::<S, T::Short<S>>(
                                simd, source, group, run.len, target, to.width,
                            );
                            continue;
                        }
                        for (column, &offset) in group.iter().enumerate() {
                            for row in 0..run.len {
                                let element = *source.offset(offset).add(row);
                                target.add(row * to.width + column).write(element);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Transposes as many `columns` as a vector has lanes into `len` rows that start `width` apart.
///
/// # Safety
/// Each column must have `len` contiguous elements, which fill a vector. The rows must be writable.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn transpose_columns<S: Simd, V: SimdBase<S>>(
    simd: S,
    source: *const V::Element,
    columns: &[isize],
    len: usize,
    target: *mut V::Element,
    width: usize,
) {
    let columns = &columns[..V::LEN];
    for rows in chunks(0..len, V::LEN) {
        let row = rows.start.min(len - V::LEN);
        // SAFETY: the last square overlaps the one before, so that it ends with the columns.
        unsafe {
            let mut square = [load::<S, V>(simd, source.offset(columns[0]).add(row)); MAX_LANES];
            for i in 1..V::LEN {
                square[i] = load(simd, source.offset(columns[i]).add(row));
            }
            transpose(&mut square);
            for i in 0..V::LEN {
                store(square[i], target.add((row + i) * width));
            }
        }
    }
}

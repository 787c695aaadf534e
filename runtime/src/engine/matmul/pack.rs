//! Copying a block of any matrix into the order in which a kernel reads it.

use super::problem::Matrix;
use super::rhs::{Rhs, RhsRow};
use crate::engine::array::{Spans, Transfer, chunks};
use crate::engine::cpu::{CACHE_LINE, MAX_LANES, Real, Widths, store, transpose, with_simd};
use fearless_simd::{Simd, SimdBase};
use std::ops::Range;

/// The contiguous rows that are copied together. The CPU prefetches only so many streams.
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

/// Packs a block of `b` for the microkernel. A last panel narrower than a vector is padded with
/// zeros.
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
/// The block must be readable, and its place in `to` writable.
#[inline(never)]
pub(crate) unsafe fn pack<T: Real>(
    from: Matrix<'_, T>,
    rows: Range<usize>,
    columns: Range<usize>,
    to: Panels<T>,
) {
    let (row_step, step) = (from.rows.step, from.columns.step);
    let height = if from.columns.is_dense() { ROWS_AT_A_TIME } else { rows.len() };
    for down in from.rows.runs(rows) {
        for across in from.columns.runs(columns.clone()) {
            for rows in chunks(0..down.len, height) {
                // A run of columns is copied as the rest of a panel, whole panels, and a last part.
                let mut done = 0;
                while done < across.len {
                    let (column, left) = (across.position + done, across.len - done);
                    let len = left.min(to.width - column % to.width);
                    let panels = if len == to.width { left / len } else { 1 };
                    let start = rows.start as isize * row_step + done as isize * step;
                    let source = from.data.wrapping_offset(down.offset + across.offset + start);
                    let target = to.address(down.position + rows.start, column);
                    done += panels * len;
                    if row_step == 1 && step != 1 && len.min(rows.len()) >= Widths::of::<T>().lanes
                    {
                        with_simd!(|simd, _| for panel in 0..panels {
                            let source = source.wrapping_offset((panel * len) as isize * step);
                            let column =
                                |at: usize| source.wrapping_offset(at as isize * step).cast_const();
                            let target = (target.wrapping_add(panel * to.stride), to.width);
                            // SAFETY: these rows and columns are within the block, and fill a square.
                            unsafe { transpose_block(simd, column, target, [rows.len(), len]) }
                        });
                        continue;
                    }
                    let mut spans = Spans::default();
                    spans.wrap(len, [step, 1]);
                    spans.wrap(rows.len(), [row_step, to.width as isize]);
                    spans.wrap(panels, [step.wrapping_mul(len as isize), to.stride as isize]);
                    // SAFETY: these rows and columns are within the block.
                    unsafe {
                        Transfer::copy(T::DTYPE).run(source.cast(), target.cast(), &mut spans)
                    };
                }
            }
        }
    }
}

/// Copies the contiguous columns that `source` gives to rows that start `pitch` apart, by
/// transposing squares in registers. For `f64`, that makes a matmul of 16 to 32 rows about 1.4
/// times as quick as the general copy does.
///
/// # Safety
/// The block must be readable and writable, and at least a vector long in each direction.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn transpose_block<S: Simd, T: Real, Column: RhsRow<T>>(
    simd: S,
    source: impl Fn(usize) -> Column,
    (target, pitch): (*mut T, usize),
    [height, width]: [usize; 2],
) {
    let lanes = T::Wide::<S>::LEN;
    for column in vector_starts(width, lanes) {
        for row in vector_starts(height, lanes) {
            // SAFETY: each square is within the block.
            unsafe {
                let mut square = [source(column).load(simd, row); MAX_LANES];
                for i in 1..lanes {
                    square[i] = source(column + i).load(simd, row);
                }
                transpose(&mut square);
                for i in 0..lanes {
                    store(square[i], target.add((row + i) * pitch + column));
                }
            }
        }
    }
}

/// Where the vectors that cover `len` elements start. The last overlaps the one before.
#[inline(always)]
pub(super) fn vector_starts(len: usize, lanes: usize) -> impl Iterator<Item = usize> {
    chunks(0..len, lanes).map(move |chunk| chunk.start.min(len - lanes))
}

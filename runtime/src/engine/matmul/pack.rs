//! Copying a block of any matrix into the order in which a kernel reads it.

use super::problem::Matrix;
use super::rhs::Rhs;
use crate::engine::array::{Spans, TABLE, Table, Transfer, chunks};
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
    let transposes = from.rows.has_runs_of(T::SHORT) && !from.columns.has_runs_of(T::SHORT);
    let is_regular = from.rows.is_single() && from.columns.is_single();
    // SAFETY: each segment is within the block and within one panel, for the rows that it is given.
    with_simd!(|simd, _| unsafe {
        if transposes {
            for run in from.rows.runs(rows) {
                for segment in segments(from, &columns, to, run.position) {
                    segment.transpose::<_, T::Wide<_>>(simd, run.offset, run.len);
                }
            }
            return;
        }
        let mut table = Table::new();
        for chunk in chunks(rows.clone(), if is_regular { ROWS_AT_A_TIME } else { TABLE }) {
            let (top, offsets) = (chunk.start - rows.start, table.fill(from.rows, chunk));
            for segment in segments(from, &columns, to, top) {
                segment.copy(simd, offsets);
            }
        }
    })
}

/// Evenly spaced columns that are bound for one panel, whose rows start `pitch` apart.
#[derive(Clone, Copy)]
struct Segment<T> {
    /// The first column, in row 0 of its matrix.
    source: *const T,
    step: isize,
    len: usize,
    target: *mut T,
    pitch: usize,
}

/// Cuts `columns` wherever a run or a panel ends. The targets are in the row `top` of the panels.
#[inline(always)]
fn segments<T: Real>(
    from: Matrix<'_, T>,
    columns: &Range<usize>,
    to: Panels<T>,
    top: usize,
) -> impl Iterator<Item = Segment<T>> {
    let (mut runs, step) = (from.columns.runs(columns.clone()), from.columns.step);
    let (mut source, mut left) = (from.data.cast_const(), 0);
    let (mut panel, mut lane) = (to.data.wrapping_add(top * to.width), 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            if left == 0 {
                let run = runs.next()?;
                (source, left) = (from.data.wrapping_offset(run.offset), run.len);
            }
            if lane == to.width {
                (panel, lane) = (panel.wrapping_add(to.stride), 0);
            }
            let len = left.min(to.width - lane);
            let segment =
                Segment { source, step, len, target: panel.wrapping_add(lane), pitch: to.width };
            (source, left, lane) =
                (source.wrapping_offset(len as isize * step), left - len, lane + len);
            Some(segment)
        },
    )
}

impl<T: Real> Segment<T> {
    /// Copies the rows at these offsets.
    ///
    /// # Safety
    /// The segment must be readable in each of them, and writable for as many rows.
    #[inline(always)]
    unsafe fn copy<S: Simd>(self, simd: S, rows: &[isize]) {
        let Self { source, step, len, target, pitch } = self;
        // SAFETY: the vectors are no longer than the segment, and the elements are within it.
        unsafe {
            match step {
                1 if len >= T::Wide::<S>::LEN => self.copy_vectors::<S, T::Wide<S>>(simd, rows),
                1 if len >= T::SHORT => self.copy_vectors::<S, T::Short<S>>(simd, rows),
                _ => {
                    for column in 0..len {
                        let source = source.wrapping_offset(column as isize * step);
                        for (i, &row) in rows.iter().enumerate() {
                            target.add(i * pitch + column).write(*source.wrapping_offset(row));
                        }
                    }
                }
            }
        }
    }

    /// Copies two vectors of each row at a time. They overlap where the length does not divide.
    ///
    /// # Safety
    /// As for [`Self::copy`]. The segment must be contiguous, and at least a vector long.
    #[inline(always)]
    unsafe fn copy_vectors<S: Simd, V: SimdBase<S, Element = T>>(self, simd: S, rows: &[isize]) {
        for pair in chunks(0..self.len, 2 * V::LEN) {
            let [first, second] =
                [pair.start, pair.start + V::LEN].map(|at| at.min(self.len - V::LEN));
            for (i, &row) in rows.iter().enumerate() {
                // SAFETY: both vectors end within the segment.
                unsafe {
                    let (source, target) =
                        (self.source.wrapping_offset(row), self.target.add(i * self.pitch));
                    let (low, high): (V, V) =
                        (load(simd, source.add(first)), load(simd, source.add(second)));
                    store(low, target.add(first));
                    store(high, target.add(second));
                }
            }
        }
    }

    /// Copies `height` rows that are contiguous from `offset` on, by transposing squares in
    /// registers. For `f64`, that makes a matmul of 16 to 32 rows about 1.4 times as quick as the
    /// general copy does.
    ///
    /// # Safety
    /// As for [`Self::copy`], for those rows.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn transpose<S: Simd, V: SimdBase<S, Element = T>>(
        self,
        simd: S,
        offset: isize,
        height: usize,
    ) {
        let Self { step, len, target, pitch, .. } = self;
        let source = self.source.wrapping_offset(offset);
        let starts =
            |len: usize| chunks(0..len, V::LEN).map(move |chunk| chunk.start.min(len - V::LEN));
        // SAFETY: the last square in each direction overlaps the one before, to end with the
        // segment.
        unsafe {
            if height.min(len) < V::LEN {
                let mut spans = Spans::default();
                spans.wrap(len, [step, 1]);
                spans.wrap(height, [1, pitch as isize]);
                return Transfer::copy(T::DTYPE).run(source.cast(), target.cast(), &mut spans);
            }
            for column in starts(len) {
                for row in starts(height) {
                    let corner = source.offset(column as isize * step).add(row);
                    let mut square = [load::<S, V>(simd, corner); MAX_LANES];
                    for i in 1..V::LEN {
                        square[i] = load(simd, corner.offset(i as isize * step));
                    }
                    transpose(&mut square);
                    for i in 0..V::LEN {
                        store(square[i], target.add((row + i) * pitch + column));
                    }
                }
            }
        }
    }
}

//! GEMM's microkernel, which sums a *tile* of the result in registers.
//!
//! A tile is a *strip* of up to [`TILE_ROWS`] rows of `a` times a *panel* of `b`, which is a few
//! vectors wide.

use super::prefetch::Prefetcher;
use super::problem::Matrix;
use super::rhs::Rhs;
use crate::engine::cpu::{
    CACHE_LINE, Real, TILE_ROWS, array_of, load, prefetch, store, tile_vectors, with_simd,
};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The vectors in a tile of one row. Two multiply-add units with a latency of four need eight sums.
const ONE_ROW_VECTORS: usize = 8;
/// Up to this depth, the CPU overlaps the sums of several rows without the help of a strip.
const SHORT_SUM: usize = 8;

/// What becomes of the elements already in `c`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Update {
    Overwrite,
    Add,
    Subtract,
}

/// A block of `b`, packed or in place, as panels of one tile's width.
#[derive(Clone, Copy)]
pub(crate) struct RhsBlock<T> {
    pub data: *const T,
    /// At least 1.
    pub depth: usize,
    pub columns: usize,
    pub row_stride: isize,
    pub panel_stride: usize,
    /// Whether a last panel that is narrower than a vector is padded to one. If not, the vector
    /// that ends with the panel must be readable.
    pub is_padded: bool,
}

impl<T> RhsBlock<T> {
    /// Packed panels of `width` columns, which start `panel_stride` apart.
    #[inline]
    pub fn packed(
        data: *const T,
        [depth, columns]: [usize; 2],
        width: usize,
        panel_stride: usize,
    ) -> Self {
        let row_stride = width as isize;
        Self { data, depth, columns, row_stride, panel_stride, is_padded: true }
    }
}

/// Multiplies the rows of `a` from `a_row` on by a block, into `rows` of `c`.
///
/// # Safety
/// The block must be readable, and those rows of `a` for as many evenly spaced terms. The rows of
/// `c` must be contiguous and writable for the block's columns, and initialised unless overwritten.
#[inline(never)]
pub(crate) unsafe fn multiply_rows<T: Real>(
    (a, a_row): (Matrix<'_, T>, usize),
    block: &RhsBlock<T>,
    (c, rows): (Matrix<'_, T>, Range<usize>),
    update: Update,
    prefetcher: &mut Prefetcher,
) {
    assert!(block.depth > 0 && a.columns.is_single());
    let row = move |i| (a.row(a_row + i, 0), c.row(rows.start + i, 0).cast_mut());
    let is_regular =
        a.rows.is_single() && c.rows.is_single() && c.rows.step == block.columns as isize;
    let may_overrun = is_regular && block.is_padded && update == Update::Overwrite;
    // SAFETY: the caller's conditions are the same, and `may_overrun` tells of the others.
    with_simd!(|simd, _| unsafe {
        let (steps, len) = ([a.rows.step, a.columns.step], rows.len());
        let done = if may_overrun { multiply_narrow(simd, len, row(0), steps, *block) } else { 0 };
        let (row, terms) = (|i| row(done + i), Terms::Evenly(a.columns.step));
        multiply_strips(simd, len - done, row, terms, block, update, prefetcher)
    })
}

/// If the block is shallow and narrower than a vector, computes all but the last few `rows`, and
/// returns how many. Each is stored as a whole vector, which the next partly overwrites. That is
/// several times as quick for points times a 3 by 3 matrix.
///
/// # Safety
/// As for [`multiply_strips`], with a padded block. The rows of `c` must have no gaps between them.
#[inline(always)]
unsafe fn multiply_narrow<S: Simd, T: Real>(
    simd: S,
    rows: usize,
    (mut a, mut c): (*const T, *mut T),
    [row_step, step]: [isize; 2],
    RhsBlock { data, depth, columns, row_stride, .. }: RhsBlock<T>,
) -> usize {
    let suits = columns < T::Wide::<S>::LEN && depth <= SHORT_SUM;
    let count = if suits { rows.saturating_sub(T::Wide::<S>::LEN.div_ceil(columns)) } else { 0 };
    for _ in 0..count {
        let mut sum = T::Wide::<S>::splat(simd, T::default());
        // SAFETY: the block is padded, and the rows that follow this one hold a vector.
        unsafe {
            for term in 0..depth as isize {
                let b: T::Wide<S> = load(simd, data.offset(term * row_stride));
                sum = T::Wide::<S>::splat(simd, *a.offset(term * step)).mul_add(b, sum);
            }
            store(sum, c);
        }
        (a, c) = (a.wrapping_offset(row_step), c.wrapping_add(columns));
    }
    count
}

/// Where the terms lie in `a` and in `b`.
#[derive(Clone, Copy)]
pub(crate) enum Terms<'a> {
    /// So far apart in `a`, and a row apart in `b`.
    Evenly(isize),
    /// For each term, the offsets in `a` and in `b` of the next. Reading those a step early keeps
    /// the sums in registers.
    Listed(&'a [[isize; 2]]),
}

/// Multiplies so many `rows` by a block. `row` tells where one starts in `a` and in `c`.
///
/// # Safety
/// As for [`multiply_rows`], for these rows and terms. A list must be as long as the block is deep.
#[inline(always)]
pub(crate) unsafe fn multiply_strips<S: Simd, T: Real>(
    simd: S,
    rows: usize,
    row: impl Fn(usize) -> (*const T, *mut T),
    terms: Terms<'_>,
    block: &RhsBlock<T>,
    update: Update,
    prefetcher: &mut Prefetcher,
) {
    let mut first = 0;
    while first < rows {
        // Two strips of four rows are quicker than one of six and one of one or two.
        let height = if matches!(rows - first, 7 | 8) { 4 } else { TILE_ROWS.min(rows - first) };
        let starts = array_of(|i| row(first + i.min(height - 1)));
        let strip = Strip { height, starts, terms, block, update };
        // SAFETY: the strip is made of the rows that the caller vouches for.
        unsafe {
            match height {
                1 => strip.multiply::<S, T::Wide<S>, 1>(simd, prefetcher),
                2..=4 => strip.multiply::<S, T::Wide<S>, 4>(simd, prefetcher),
                _ => strip.multiply::<S, T::Wide<S>, TILE_ROWS>(simd, prefetcher),
            }
        }
        first += height;
    }
}

/// Up to [`TILE_ROWS`] rows, and the block that they are multiplied by.
struct Strip<'a, T> {
    height: usize,
    /// Where each row starts in `a` and in `c`. Those past the height repeat the last row.
    starts: [(*const T, *mut T); TILE_ROWS],
    terms: Terms<'a>,
    block: &'a RhsBlock<T>,
    update: Update,
}

/// The columns of one tile, and where they start in `b`.
#[derive(Clone, Copy)]
struct Microtile<T> {
    b: *const T,
    column: usize,
    width: usize,
}

// Counted loops over the registers are what the optimiser unrolls most surely.
#[allow(clippy::needless_range_loop)]
impl<T: Real> Strip<'_, T> {
    /// # Safety
    /// As for [`multiply_strips`], and the strip must have at most `ROWS` rows.
    #[inline(always)]
    unsafe fn multiply<S: Simd, V: SimdFloat<S, Element = T>, const ROWS: usize>(
        &self,
        simd: S,
        prefetcher: &mut Prefetcher,
    ) {
        let (block, panel) = (self.block, V::LEN * tile_vectors::<V>());
        let (mut b, mut column, wide) = (block.data, 0, ONE_ROW_VECTORS * V::LEN);
        // One row leaves registers for a wider tile, if the panels lie side by side.
        while ROWS == 1 && block.panel_stride == panel && column + wide <= block.columns {
            let tile = Microtile { b, column, width: wide };
            // SAFETY: the tile is within the block.
            unsafe { self.compute::<S, V, 1, ONE_ROW_VECTORS>(simd, tile, prefetcher) };
            (b, column) = (b.wrapping_add(wide), column + wide);
        }
        while column < block.columns {
            let tile = Microtile { b, column, width: panel.min(block.columns - column) };
            // SAFETY: the tile is within the block, and has just enough vectors.
            unsafe {
                match tile.width.div_ceil(V::LEN) {
                    1 if tile.width < V::LEN => self.compute_edge::<S, V, ROWS>(simd, tile),
                    1 => self.compute::<S, V, ROWS, 1>(simd, tile, prefetcher),
                    3 if const { tile_vectors::<V>() > 2 } => {
                        self.compute::<S, V, ROWS, 3>(simd, tile, prefetcher)
                    }
                    4 if const { tile_vectors::<V>() > 2 } => {
                        self.compute::<S, V, ROWS, 4>(simd, tile, prefetcher)
                    }
                    _ => self.compute::<S, V, ROWS, 2>(simd, tile, prefetcher),
                }
            }
            (b, column) = (b.wrapping_add(block.panel_stride), column + tile.width);
        }
    }

    /// The last vector ends where the tile does, overlapping the one before it if need be.
    ///
    /// # Safety
    /// As for [`Self::multiply`], and the tile must fill a vector and need exactly `VECTORS`.
    #[inline(always)]
    unsafe fn compute<
        S: Simd,
        V: SimdFloat<S, Element = T>,
        const ROWS: usize,
        const VECTORS: usize,
    >(
        &self,
        simd: S,
        tile: Microtile<T>,
        prefetcher: &mut Prefetcher,
    ) {
        let (Microtile { column, width, .. }, block) = (tile, self.block);
        let mut starts = [0; VECTORS];
        for j in 0..VECTORS - 1 {
            starts[j] = (j * V::LEN) as isize;
        }
        starts[VECTORS - 1] = (width - V::LEN) as isize;
        for i in 0..ROWS {
            prefetch(self.starts[i].1.wrapping_add(column + width - 1));
        }

        let zero = V::splat(simd, T::default());
        let mut sums = [[zero; VECTORS]; ROWS];
        let (mut b, mut along, mut done) = (tile.b, 0, 0);
        prefetcher.begin_tile(b, block.row_stride);
        // SAFETY: `starts` keeps every vector within the block, and within the tile's columns of
        // `c`.
        unsafe {
            // A loop that tests at its end has one exit, which lets the sums stay in registers.
            loop {
                let len = prefetcher.terms_left.min(block.depth - done);
                let (mut cursor, step, end) = (prefetcher.address, prefetcher.step, done + len);
                loop {
                    let mut row = [zero; VECTORS];
                    for j in 0..VECTORS {
                        row[j] = load(simd, b.offset(starts[j]));
                        if (j * size_of::<V>()).is_multiple_of(CACHE_LINE) {
                            prefetch(cursor.wrapping_add(j * size_of::<V>()));
                        }
                    }
                    for i in 0..ROWS {
                        let a = V::splat(simd, *self.starts[i].0.offset(along));
                        for j in 0..VECTORS {
                            sums[i][j] = a.mul_add(row[j], sums[i][j]);
                        }
                    }
                    (b, along) = self.next_term(tile.b, done, (b, along));
                    (cursor, done) = (cursor.wrapping_offset(step), done + 1);
                    if done == end {
                        break;
                    }
                }
                prefetcher.advanced(cursor, len);
                if done == block.depth {
                    break;
                }
            }

            let sign = V::splat(simd, T::from(if self.update == Update::Add { 1i8 } else { -1 }));
            for i in 0..ROWS {
                if i < self.height {
                    let c = self.starts[i].1.add(column);
                    if self.update != Update::Overwrite {
                        for j in 0..VECTORS {
                            let old: V = load(simd, c.offset(starts[j]));
                            sums[i][j] = sums[i][j].mul_add(sign, old);
                        }
                    }
                    for j in 0..VECTORS {
                        store(sums[i][j], c.offset(starts[j]));
                    }
                }
            }
        }
    }

    /// Where the term after number `done` is in `b` and in `a`, given where that one is, and where
    /// the `first` is in `b`.
    ///
    /// # Safety
    /// `done` must be less than the block's depth.
    #[inline(always)]
    unsafe fn next_term(
        &self,
        first: *const T,
        done: usize,
        (b, a): (*const T, isize),
    ) -> (*const T, isize) {
        match self.terms {
            Terms::Evenly(step) => (b.wrapping_offset(self.block.row_stride), a.wrapping_add(step)),
            Terms::Listed(list) => {
                // SAFETY: the list is as long as the block is deep.
                let [in_a, in_b] = unsafe { *list.get_unchecked(done) };
                (first.wrapping_offset(in_b), in_a)
            }
        }
    }

    /// Computes an edge tile, which is narrower than a vector.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    #[inline(always)]
    unsafe fn compute_edge<S: Simd, V: SimdFloat<S, Element = T>, const ROWS: usize>(
        &self,
        simd: S,
        tile: Microtile<T>,
    ) {
        let (Microtile { column, width, .. }, &Self { block, update, .. }) = (tile, self);
        let first_lane = if block.is_padded { 0 } else { V::LEN - width };
        let mut sums = [V::splat(simd, T::default()); ROWS];
        let (mut b, mut along) = (tile.b, 0);
        // SAFETY: the vector is readable, as `is_padded` says. Stores stay within the tile.
        unsafe {
            for done in 0..block.depth {
                let row: V = load(simd, b.sub(first_lane));
                for i in 0..ROWS {
                    sums[i] = V::splat(simd, *self.starts[i].0.offset(along)).mul_add(row, sums[i]);
                }
                (b, along) = self.next_term(tile.b, done, (b, along));
            }
            for i in 0..ROWS {
                if i < self.height {
                    let (sum, c) = (sums[i], self.starts[i].1.add(column));
                    let lanes = sum.as_slice().as_ptr().add(first_lane);
                    match width {
                        _ if update != Update::Overwrite => accumulate(lanes, c, width, update),
                        8.. if V::LEN > 8 => copy_ends::<T, 8>(lanes, c, width),
                        4.. => copy_ends::<T, 4>(lanes, c, width),
                        2.. => copy_ends::<T, 2>(lanes, c, width),
                        _ => c.write(*lanes),
                    }
                }
            }
        }
    }
}

/// Copies `len` elements as the first `N` and the last `N`, which is quicker than any loop.
///
/// # Safety
/// `len` must be from `N` to twice that, and so many elements readable and writable.
#[inline(always)]
unsafe fn copy_ends<T, const N: usize>(from: *const T, to: *mut T, len: usize) {
    // SAFETY: both ends are within the `len` elements.
    unsafe {
        to.copy_from_nonoverlapping(from, N);
        to.add(len - N).copy_from_nonoverlapping(from.add(len - N), N);
    }
}

/// Adds `len` sums to `c`, or subtracts them.
///
/// # Safety
/// Both must have so many initialised elements, and those of `c` must be writable.
#[inline(never)]
unsafe fn accumulate<T: Real>(sums: *const T, c: *mut T, len: usize, update: Update) {
    for i in 0..len {
        // SAFETY: `i` is less than `len`.
        unsafe { *c.add(i) += if update == Update::Add { *sums.add(i) } else { -*sums.add(i) } };
    }
}

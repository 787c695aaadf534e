//! GEMM's microkernel, which sums a *tile* of the result in registers.
//!
//! A tile is a *strip* of up to [`TILE_ROWS`] rows of `a` times a *panel* of `b`, which is a few
//! vectors wide.

use super::prefetch::Prefetcher;
use super::problem::Matrix;
use crate::engine::cpu::{
    CACHE_LINE, Real, TILE_ROWS, load, prefetch, store, tile_vectors, with_simd,
};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The vectors in a tile of one row. Two multiply-add units with a latency of four need eight sums.
const ONE_ROW_VECTORS: usize = 8;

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

/// The rows in the next strip, when `left` rows remain.
#[inline(always)]
pub(crate) fn strip_rows(left: usize) -> usize {
    // Two strips of four rows are quicker than one of six and one of two.
    if left == 8 { 4 } else { left.min(TILE_ROWS) }
}

/// Up to [`TILE_ROWS`] rows of `a` and of `c`. The pointers past `rows` repeat the last row.
#[derive(Clone, Copy)]
pub(crate) struct Strip<T> {
    pub rows: usize,
    pub a: [*const T; TILE_ROWS],
    pub a_step: isize,
    pub c: [*mut T; TILE_ROWS],
    pub update: Update,
    /// How many such strips there are, and how far apart in `a` and in `c`.
    pub count: usize,
    pub jumps: [isize; 2],
}

/// Multiplies the rows of `a` from `a_row` on by a block, into `rows` of `c`.
///
/// # Safety
/// The block must be readable, and those rows of `a` for as many evenly spaced terms. The rows of
/// `c` must be contiguous and writable for the block's columns, and initialised unless overwritten.
#[inline]
pub(crate) unsafe fn multiply_rows<T: Real>(
    (a, mut a_row): (Matrix<'_, T>, usize),
    block: &RhsBlock<T>,
    (c, mut rows): (Matrix<'_, T>, Range<usize>),
    update: Update,
    prefetcher: &mut Prefetcher,
) {
    assert!(block.depth > 0 && a.columns.is_single());
    while !rows.is_empty() {
        let len = strip_rows(rows.len());
        // Whole strips that are evenly spaced take one call. If eight rows would be left at the
        // end, they are kept for `strip_rows` to cut in two.
        let is_regular = len == TILE_ROWS && a.rows.is_single() && c.rows.is_single();
        let whole = rows.len() / TILE_ROWS - usize::from(rows.len() % TILE_ROWS == 2 && is_regular);
        let strip = Strip {
            count: if is_regular { whole } else { 1 },
            jumps: [a.rows.step, c.rows.step].map(|step| step.wrapping_mul(TILE_ROWS as isize)),
            rows: len,
            a: a.row_starts(a_row, len).map(<*mut T>::cast_const),
            a_step: a.columns.step,
            c: c.row_starts(rows.start, len),
            update,
        };
        // SAFETY: the strips are within the rows.
        unsafe {
            match len {
                1 => multiply_strips::<T, 1>(&strip, block, prefetcher),
                2..=4 => multiply_strips::<T, 4>(&strip, block, prefetcher),
                _ => multiply_strips::<T, TILE_ROWS>(&strip, block, prefetcher),
            }
        }
        (a_row, rows.start) = (a_row + strip.count * len, rows.start + strip.count * len);
    }
}

/// # Safety
/// As for [`multiply_rows`], for the rows of each strip, which are at most `ROWS`.
#[inline(never)]
unsafe fn multiply_strips<T: Real, const ROWS: usize>(
    strip: &Strip<T>,
    block: &RhsBlock<T>,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: each offset is that of one of the strips.
    with_simd!(|simd, _| unsafe {
        let offsets = |index: usize| strip.jumps.map(|jump| index as isize * jump);
        if block.columns < lanes::<_, T>(simd) {
            // With copies of both, the choices that an edge tile makes move out of the loop.
            let (strip, block, width) = (&{ *strip }, &{ *block }, block.columns);
            let is_contiguous = strip.jumps[1] == (ROWS * width) as isize;
            for index in 0..strip.count {
                let ([a, c], later) = (offsets(index), (strip.count - 1 - index) * ROWS * width);
                let tile = Microtile { strip, block, terms: None, a, b: block.data, c, width };
                tile.compute_edge::<_, T::Wide<_>, ROWS>(
                    simd,
                    if is_contiguous { later } else { 0 },
                );
            }
            return;
        }
        for offsets in (0..strip.count).map(offsets) {
            multiply_strip::<_, T, T::Wide<_>, ROWS>(simd, strip, block, offsets, None, prefetcher);
        }
    })
}

#[inline(always)]
fn lanes<S: Simd, T: Real>(_: S) -> usize {
    T::Wide::<S>::LEN
}

/// Multiplies one strip, moved by these offsets in `a` and `c`, by a block. If the terms are not
/// evenly spaced, `terms` lists for each the offsets in `a` and in `b` of the next. Reading those a
/// step early keeps the sums in registers.
///
/// # Safety
/// As for [`multiply_rows`], for the strip's rows. `terms` must be as long as the block is deep.
#[inline(always)]
pub(crate) unsafe fn multiply_strip<
    S: Simd,
    T: Real,
    V: SimdFloat<S, Element = T>,
    const ROWS: usize,
>(
    simd: S,
    strip: &Strip<T>,
    block: &RhsBlock<T>,
    [a, c]: [isize; 2],
    terms: Option<&[[isize; 2]]>,
    prefetcher: &mut Prefetcher,
) {
    let panel = V::LEN * tile_vectors::<V>();
    let (mut b, mut column) = (block.data, 0);
    // One row leaves registers for a wider tile, if the panels lie side by side.
    while ROWS == 1
        && block.panel_stride == panel
        && column + ONE_ROW_VECTORS * V::LEN <= block.columns
    {
        let tile = Microtile {
            strip,
            block,
            terms,
            a,
            b,
            c: c + column as isize,
            width: ONE_ROW_VECTORS * V::LEN,
        };
        // SAFETY: the tile is within the strip and the block.
        unsafe { tile.compute::<S, V, 1, ONE_ROW_VECTORS>(simd, prefetcher) };
        (b, column) = (b.wrapping_add(tile.width), column + tile.width);
    }
    while column < block.columns {
        let width = panel.min(block.columns - column);
        let tile = Microtile { strip, block, terms, a, b, c: c + column as isize, width };
        // SAFETY: the tile is within the strip and the block, and has just enough vectors.
        unsafe {
            match width.div_ceil(V::LEN) {
                1 if width < V::LEN => tile.compute_edge::<S, V, ROWS>(simd, 0),
                1 => tile.compute::<S, V, ROWS, 1>(simd, prefetcher),
                3 if const { tile_vectors::<V>() > 2 } => {
                    tile.compute::<S, V, ROWS, 3>(simd, prefetcher)
                }
                4 if const { tile_vectors::<V>() > 2 } => {
                    tile.compute::<S, V, ROWS, 4>(simd, prefetcher)
                }
                _ => tile.compute::<S, V, ROWS, 2>(simd, prefetcher),
            }
        }
        (b, column) = (b.wrapping_add(block.panel_stride), column + width);
    }
}

struct Microtile<'a, T> {
    strip: &'a Strip<T>,
    block: &'a RhsBlock<T>,
    terms: Option<&'a [[isize; 2]]>,
    /// Where the tile begins, for `a` and `c` as offsets from the strip's rows.
    a: isize,
    b: *const T,
    c: isize,
    width: usize,
}

// Counted loops over the registers are what the optimiser unrolls most surely.
#[allow(clippy::needless_range_loop)]
impl<T: Real> Microtile<'_, T> {
    /// The last vector ends where the tile does, overlapping the one before it if need be.
    ///
    /// # Safety
    /// As for [`multiply_strip`], and the tile must fill a vector and need exactly `VECTORS`.
    #[inline(always)]
    unsafe fn compute<S, V, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        prefetcher: &mut Prefetcher,
    ) where
        S: Simd,
        V: SimdFloat<S, Element = T>,
    {
        let Self { strip, block, width, .. } = *self;
        let mut starts = [0; VECTORS];
        for j in 0..VECTORS - 1 {
            starts[j] = (j * V::LEN) as isize;
        }
        starts[VECTORS - 1] = (width - V::LEN) as isize;
        for i in 0..ROWS {
            prefetch(strip.c[i].wrapping_offset(self.c).wrapping_add(width - 1));
        }

        let zero = V::splat(simd, T::default());
        let mut sums = [[zero; VECTORS]; ROWS];
        let (mut b, mut along, mut done) = (self.b, self.a, 0);
        prefetcher.begin_tile(b, block.row_stride);
        // SAFETY: `starts` keeps every vector within the block, and within the tile's columns of
        // `c`.
        unsafe {
            // A loop that tests at its end has one exit, which lets the sums stay in registers.
            loop {
                let (len, mut cursor, step) = (
                    prefetcher.terms_left.min(block.depth - done),
                    prefetcher.address,
                    prefetcher.step,
                );
                let end = done + len;
                loop {
                    let mut row = [zero; VECTORS];
                    for j in 0..VECTORS {
                        row[j] = load(simd, b.offset(starts[j]));
                        if (j * size_of::<V>()).is_multiple_of(CACHE_LINE) {
                            prefetch(cursor.wrapping_add(j * size_of::<V>()));
                        }
                    }
                    for i in 0..ROWS {
                        let a = V::splat(simd, *strip.a[i].offset(along));
                        for j in 0..VECTORS {
                            sums[i][j] = a.mul_add(row[j], sums[i][j]);
                        }
                    }
                    (b, along) = self.next_term(done, b, along);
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

            let sign = V::splat(simd, T::from(if strip.update == Update::Add { 1i8 } else { -1 }));
            for i in 0..ROWS {
                if i < strip.rows {
                    let c = strip.c[i].offset(self.c);
                    if strip.update != Update::Overwrite {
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

    /// Where the term after number `done` is in `b` and in `a`, given where that one is.
    ///
    /// # Safety
    /// `done` must be less than the block's depth.
    #[inline(always)]
    unsafe fn next_term(&self, done: usize, b: *const T, along: isize) -> (*const T, isize) {
        let Some(terms) = self.terms else {
            return (
                b.wrapping_offset(self.block.row_stride),
                along.wrapping_add(self.strip.a_step),
            );
        };
        // SAFETY: the list is as long as the block is deep.
        let [in_a, in_b] = unsafe { *terms.get_unchecked(done) };
        (self.b.wrapping_offset(in_b), in_a)
    }

    /// Computes an edge tile, which is narrower than a vector. With enough `slack` it stores whole
    /// vectors, each of which the next row partly overwrites. That is twice as quick at a depth of
    /// 3.
    ///
    /// # Safety
    /// As for [`multiply_strip`]. Unless `slack` is 0, the tile must be contiguous in `c`, and
    /// followed by so many writable elements that later tiles will write.
    #[inline(always)]
    unsafe fn compute_edge<S: Simd, V: SimdFloat<S, Element = T>, const ROWS: usize>(
        &self,
        simd: S,
        slack: usize,
    ) {
        let Self { strip, block, width, .. } = *self;
        let first_lane = if block.is_padded { 0 } else { V::LEN - width };
        let mut sums = [V::splat(simd, T::default()); ROWS];
        let (mut b, mut along) = (self.b, self.a);
        // SAFETY: the vector is readable, as `is_padded` says. Stores stay within the tile and its
        // slack.
        unsafe {
            for done in 0..block.depth {
                let row: V = load(simd, b.sub(first_lane));
                for i in 0..ROWS {
                    sums[i] = V::splat(simd, *strip.a[i].offset(along)).mul_add(row, sums[i]);
                }
                (b, along) = self.next_term(done, b, along);
            }
            for i in 0..ROWS {
                if i < strip.rows {
                    let (sum, c) = (sums[i], strip.c[i].offset(self.c));
                    let lanes = sum.as_slice().as_ptr().add(first_lane);
                    match width {
                        _ if strip.update != Update::Overwrite => {
                            accumulate(lanes, c, width, strip.update)
                        }
                        _ if slack >= V::LEN && block.is_padded => store(sum, c),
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

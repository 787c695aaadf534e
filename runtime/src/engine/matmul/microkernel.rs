//! The innermost loop of a product: a tile of the result, summed in registers.

use super::dot::dot_products;
use super::prefetch::Prefetcher;
use super::update::{Update, update_lanes};
use crate::engine::cpu::{
    CACHE_LINE, Real, TILE_ROWS, load, prefetch, store, tile_vectors, with_simd,
};
use fearless_simd::{Simd, SimdBase, SimdFloat};

/// A block of `b`, packed or where it lies, as panels of one tile's width.
#[derive(Clone, Copy)]
pub(crate) struct RhsBlock<T> {
    pub data: *const T,
    /// At least 1.
    pub depth: usize,
    pub columns: usize,
    pub row_stride: isize,
    pub panel_stride: usize,
    /// Whether a vector can be read from the start of a last panel that is narrower. If not, one
    /// that ends where the panel does can be.
    pub padded: bool,
    /// Columns after `columns` that are too few for a vector, each with its terms side by side.
    pub leftovers: (*const T, usize),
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
        Self { data, depth, columns, row_stride, panel_stride, padded: true, leftovers: (data, 0) }
    }
}

/// The rows in the next strip, if so many are left.
#[inline(always)]
pub(crate) fn strip_rows(left: usize) -> usize {
    // Two strips of four rows are quicker than one of six and one of two.
    if left == 8 { 4 } else { left.min(TILE_ROWS) }
}

/// Up to [`TILE_ROWS`] rows of `a` and of `c`. The pointers past `rows` repeat the last row.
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

/// Multiplies strips of `a` by a block of `b`.
///
/// # Safety
/// Both must be readable, and the strip of `c` writable. Unless it is overwritten, it is read too.
#[inline]
pub(crate) unsafe fn multiply<T: Real>(
    strip: &Strip<T>,
    block: &RhsBlock<T>,
    ahead: &mut Prefetcher,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match strip.rows {
            _ if strip.update == Update::Overrun => overrun(strip, block),
            1 => multiply_strips::<T, 1>(strip, block, ahead),
            2..=4 => multiply_strips::<T, 4>(strip, block, ahead),
            _ => multiply_strips::<T, TILE_ROWS>(strip, block, ahead),
        }
    }
}

#[inline(never)]
unsafe fn multiply_strips<T: Real, const ROWS: usize>(
    strip: &Strip<T>,
    block: &RhsBlock<T>,
    ahead: &mut Prefetcher,
) {
    // SAFETY: as for `multiply`.
    with_simd!(|simd, _| unsafe {
        for index in 0..strip.count as isize {
            let offsets = [index * strip.jumps[0], index * strip.jumps[1]];
            if ahead.fetches_strips && strip.a_step == 1 {
                let next =
                    strip.a.map(|row| row.wrapping_offset(offsets[0].wrapping_add(strip.jumps[0])));
                for line in 0..=block.depth * size_of::<T>() / CACHE_LINE {
                    next.iter().for_each(|row| prefetch(row.wrapping_byte_add(line * CACHE_LINE)));
                }
            }
            multiply_strip::<_, T, T::Wide<_>, ROWS>(simd, strip, block, offsets, None, ahead);
            if block.leftovers.1 > 0 {
                leftovers(strip, block, offsets);
            }
        }
    })
}

/// Writes rows that are narrower than a vector. With few terms, a tile's choices would take as long
/// as its sums.
///
/// # Safety
/// As for [`multiply`]. The block must be padded, and a vector writable at each row of `c`.
#[inline(never)]
#[allow(clippy::needless_range_loop)]
unsafe fn overrun<T: Real>(strip: &Strip<T>, block: &RhsBlock<T>) {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, strip: &Strip<T>, block: &RhsBlock<T>) {
        let Strip { a, a_step, c, count, jumps: [a_jump, c_jump], .. } = *strip;
        let RhsBlock { data, depth, row_stride, .. } = *block;
        for index in 0..count as isize {
            let mut sums = [T::Wide::<S>::splat(simd, T::default()); TILE_ROWS];
            // SAFETY: the caller's promise. The rows past a strip's own repeat its last.
            unsafe {
                for term in 0..depth as isize {
                    let row: T::Wide<S> = load(simd, data.offset(term * row_stride));
                    for i in 0..TILE_ROWS {
                        let factor = *a[i].offset(index * a_jump + term * a_step);
                        sums[i] = T::Wide::<S>::splat(simd, factor).mul_add(row, sums[i]);
                    }
                }
                for i in 0..TILE_ROWS {
                    store(sums[i], c[i].offset(index * c_jump));
                }
            }
        }
    }
    // SAFETY: the caller's promise.
    with_simd!(|simd, _| unsafe { run(simd, strip, block) })
}

/// A dot product for each row and column, where a tile would leave most of its lanes empty.
#[inline(never)]
unsafe fn leftovers<T: Real>(strip: &Strip<T>, block: &RhsBlock<T>, [a, c]: [isize; 2]) {
    let rows = strip.a.map(|row| row.wrapping_offset(a));
    let (data, len) = block.leftovers;
    // SAFETY: as for `multiply`. There are leftovers only if the rows of `a` are dense and long.
    with_simd!(|simd, _| unsafe {
        for column in 0..len {
            let b = [data.add(column * block.depth)];
            let sums = dot_products::<_, T, TILE_ROWS, 1, 2>(simd, rows, b, block.depth, 0);
            for (row, [sum]) in strip.c.into_iter().zip(sums).take(strip.rows) {
                strip.update.apply(row.offset(c).add(block.columns + column), sum);
            }
        }
    })
}

/// Multiplies one strip by a block. Unless the terms are evenly spaced, `terms` lists for each the
/// offsets in `a` and in `b` of the next. Reading those a step early keeps the sums in registers.
///
/// # Safety
/// As for [`multiply`].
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
    ahead: &mut Prefetcher,
) {
    let panel = V::LEN * tile_vectors::<V>();
    let (mut b, mut column) = (block.data, 0);
    // One row leaves registers for a wider tile, if the panels lie side by side.
    while ROWS == 1 && block.panel_stride == panel && column + 8 * V::LEN <= block.columns {
        let tile = Tile { strip, block, terms, a, b, c: c + column as isize, width: 8 * V::LEN };
        // SAFETY: the tile is within the strip and the block.
        unsafe { tile.compute::<S, V, 1, 8>(simd, ahead) };
        (b, column) = (b.wrapping_add(tile.width), column + tile.width);
    }
    while column < block.columns {
        let width = panel.min(block.columns - column);
        let tile = Tile { strip, block, terms, a, b, c: c + column as isize, width };
        // SAFETY: the tile is within the strip and the block, and has just enough vectors.
        unsafe {
            match width.div_ceil(V::LEN) {
                1 => tile.compute::<S, V, ROWS, 1>(simd, ahead),
                3 if const { tile_vectors::<V>() > 2 } => {
                    tile.compute::<S, V, ROWS, 3>(simd, ahead)
                }
                4 if const { tile_vectors::<V>() > 2 } => {
                    tile.compute::<S, V, ROWS, 4>(simd, ahead)
                }
                _ => tile.compute::<S, V, ROWS, 2>(simd, ahead),
            }
        }
        (b, column) = (b.wrapping_add(block.panel_stride), column + width);
    }
}

struct Tile<'a, T> {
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
impl<T: Real> Tile<'_, T> {
    /// The last vector ends where the tile does, overlapping the one before it if need be.
    #[inline(always)]
    unsafe fn compute<S, V, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        ahead: &mut Prefetcher,
    ) where
        S: Simd,
        V: SimdFloat<S, Element = T>,
    {
        let Self { strip, block, width, .. } = *self;
        let narrow = VECTORS == 1 && width < V::LEN;
        let mut starts = [0; VECTORS];
        for j in 0..VECTORS - 1 {
            starts[j] = (j * V::LEN) as isize;
        }
        if !(narrow && block.padded) {
            starts[VECTORS - 1] = width as isize - V::LEN as isize;
        }
        for i in 0..ROWS {
            prefetch(strip.c[i].wrapping_offset(self.c).wrapping_add(width - 1));
        }

        let zero = V::splat(simd, T::default());
        let mut sums = [[zero; VECTORS]; ROWS];
        let (mut b, mut along, mut done) = (self.b, self.a, 0);
        ahead.begin(b, block.row_stride);
        // SAFETY: as for `multiply`; `starts` keeps every vector within what can be accessed.
        unsafe {
            // Loops that test at their ends leave the sums one way out, and so in registers.
            loop {
                let (len, mut cursor, pace) =
                    (ahead.left.min(block.depth - done), ahead.at, ahead.pace);
                let end = done + len;
                loop {
                    let mut row = [zero; VECTORS];
                    for j in 0..VECTORS {
                        row[j] = load(simd, b.offset(starts[j]));
                        if (j * size_of::<V>()).is_multiple_of(64) {
                            prefetch(cursor.wrapping_add(j * size_of::<V>()));
                        }
                    }
                    for i in 0..ROWS {
                        let a = V::splat(simd, *strip.a[i].offset(along));
                        for j in 0..VECTORS {
                            sums[i][j] = a.mul_add(row[j], sums[i][j]);
                        }
                    }
                    (b, along) = match self.terms {
                        Some(terms) => {
                            let [in_a, in_b] = *terms.get_unchecked(done);
                            (self.b.wrapping_offset(in_b), in_a)
                        }
                        None => {
                            (b.wrapping_offset(block.row_stride), along.wrapping_add(strip.a_step))
                        }
                    };
                    (cursor, done) = (cursor.wrapping_offset(pace), done + 1);
                    if done == end {
                        break;
                    }
                }
                ahead.moved(cursor, len);
                if done == block.depth {
                    break;
                }
            }

            if narrow {
                for i in 0..ROWS {
                    if i < strip.rows {
                        let (sum, c) = (sums[i][0], strip.c[i].offset(self.c));
                        let lanes = sum.as_slice().as_ptr().add(starts[0].unsigned_abs());
                        update_lanes(strip.update, lanes, c, width, V::LEN);
                    }
                }
                return;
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
}

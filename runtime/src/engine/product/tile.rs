//! The innermost loop of a product: a tile of the result, summed in registers.

use super::dot::dot_products;
use super::vector::{Real, TILE_ROWS, load, store, tile_vectors};
use crate::engine::math::with_simd;
use crate::engine::memory::prefetch;
use fearless_simd::{Simd, SimdFloat};

/// What becomes of the elements already in `c`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    Overwrite,
    Add,
    Subtract,
}

impl Update {
    #[inline(always)]
    unsafe fn apply<T: Real>(self, c: *mut T, sum: T) {
        // SAFETY: as for `multiply`.
        unsafe {
            c.write(match self {
                Self::Overwrite => sum,
                Self::Add => *c + sum,
                Self::Subtract => *c - sum,
            });
        }
    }
}

/// A block of `b`, packed or where it lies, as panels of one tile's width.
#[derive(Clone, Copy)]
pub(super) struct Block<T> {
    pub data: *const T,
    pub depth: usize,
    pub columns: usize,
    pub row_stride: isize,
    pub panel_stride: usize,
    /// How far from the row being read to prefetch.
    pub ahead: isize,
    /// Whether a vector can be read from the start of a last panel that is narrower. If not, one
    /// that ends where the panel does can be.
    pub padded: bool,
    /// Columns after `columns` that are too few for a vector, each with its terms side by side.
    pub leftovers: (*const T, usize),
}

/// Up to [`TILE_ROWS`] rows of `a` and of `c`. The pointers past `rows` repeat the last row.
pub(super) struct Strip<T> {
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
pub(super) unsafe fn multiply<T: Real>(strip: &Strip<T>, block: &Block<T>) {
    // SAFETY: the caller's promise.
    unsafe {
        match strip.rows {
            1 => multiply_rows::<T, 1>(strip, block),
            2..=4 => multiply_rows::<T, 4>(strip, block),
            _ => multiply_rows::<T, TILE_ROWS>(strip, block),
        }
    }
}

#[inline(never)]
unsafe fn multiply_rows<T: Real, const ROWS: usize>(strip: &Strip<T>, block: &Block<T>) {
    // SAFETY: as for `multiply`.
    with_simd!(|simd, _| unsafe {
        for index in 0..strip.count as isize {
            let offsets = [index * strip.jumps[0], index * strip.jumps[1]];
            tiles::<_, T, T::Wide<_>, ROWS>(simd, strip, block, offsets);
            if block.leftovers.1 > 0 {
                leftovers(strip, block, offsets);
            }
        }
    })
}

/// A dot product for each row and column, where a tile would leave most of its lanes empty.
#[inline(never)]
unsafe fn leftovers<T: Real>(strip: &Strip<T>, block: &Block<T>, [a, c]: [isize; 2]) {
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

#[inline(always)]
unsafe fn tiles<S: Simd, T: Real, V: SimdFloat<S, Element = T>, const ROWS: usize>(
    simd: S,
    strip: &Strip<T>,
    block: &Block<T>,
    [a, c]: [isize; 2],
) {
    let panel = V::LEN * tile_vectors::<V>();
    let (mut b, mut column) = (block.data, 0);
    // One row leaves registers for a wider tile, if the panels lie side by side.
    while ROWS == 1 && block.panel_stride == panel && column + 8 * V::LEN <= block.columns {
        let tile = Tile { strip, block, a, b, c: c + column as isize, width: 8 * V::LEN };
        // SAFETY: the tile is within the strip and the block.
        unsafe { tile.compute::<S, V, 1, 8>(simd) };
        (b, column) = (b.wrapping_add(tile.width), column + tile.width);
    }
    while column < block.columns {
        let width = panel.min(block.columns - column);
        let tile = Tile { strip, block, a, b, c: c + column as isize, width };
        // SAFETY: the tile is within the strip and the block, and has just enough vectors.
        unsafe {
            match width.div_ceil(V::LEN) {
                1 => tile.compute::<S, V, ROWS, 1>(simd),
                3 if const { tile_vectors::<V>() > 2 } => tile.compute::<S, V, ROWS, 3>(simd),
                4 if const { tile_vectors::<V>() > 2 } => tile.compute::<S, V, ROWS, 4>(simd),
                _ => tile.compute::<S, V, ROWS, 2>(simd),
            }
        }
        (b, column) = (b.wrapping_add(block.panel_stride), column + width);
    }
}

struct Tile<'a, T> {
    strip: &'a Strip<T>,
    block: &'a Block<T>,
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
    unsafe fn compute<S, V, const ROWS: usize, const VECTORS: usize>(&self, simd: S)
    where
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
        let (mut b, mut along) = (self.b, self.a);
        // SAFETY: as for `multiply`; `starts` keeps every vector within what can be accessed.
        unsafe {
            for _ in 0..block.depth {
                let mut row = [zero; VECTORS];
                for j in 0..VECTORS {
                    row[j] = load(simd, b.offset(starts[j]));
                    if (j * size_of::<V>()).is_multiple_of(64) {
                        prefetch(b.wrapping_offset(block.ahead).wrapping_add(j * V::LEN));
                    }
                }
                for i in 0..ROWS {
                    let a = V::splat(simd, *strip.a[i].offset(along));
                    for j in 0..VECTORS {
                        sums[i][j] = a.mul_add(row[j], sums[i][j]);
                    }
                }
                (b, along) =
                    (b.wrapping_offset(block.row_stride), along.wrapping_add(strip.a_step));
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

/// Updates `len` elements, fewer than `lanes`, with one move for each bit of `len`.
#[inline(always)]
unsafe fn update_lanes<T: Real>(
    update: Update,
    sums: *const T,
    c: *mut T,
    len: usize,
    lanes: usize,
) {
    // SAFETY: as for `multiply`. The moves add up to `len`.
    unsafe {
        if update != Update::Overwrite {
            return update_each(update, sums, c, len);
        }
        for size in [8, 4, 2, 1] {
            if size < lanes && len & size != 0 {
                let done = len & !(2 * size - 1);
                c.add(done).copy_from_nonoverlapping(sums.add(done), size);
            }
        }
    }
}

#[inline(never)]
unsafe fn update_each<T: Real>(update: Update, sums: *const T, c: *mut T, len: usize) {
    // SAFETY: as for `multiply`.
    (0..len).for_each(|lane| unsafe { update.apply(c.add(lane), *sums.add(lane)) });
}

//! The innermost loop of a product: a tile of the result, summed in registers.

use super::vector::{MAX_LANES, Real, TILE_ROWS, load, prefetch, store, tile_vectors};
use crate::engine::math::with_simd;
use fearless_simd::{Simd, SimdFloat};

/// What becomes of the elements already in `c`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    Overwrite,
    Add,
    Subtract,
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
}

/// Up to [`TILE_ROWS`] rows of `a` and of `c`. The pointers past `rows` repeat the last row.
pub(super) struct Strip<T> {
    pub rows: usize,
    pub a: [*const T; TILE_ROWS],
    pub a_step: isize,
    pub c: [*mut T; TILE_ROWS],
    pub update: Update,
}

/// Multiplies a strip of `a` by a block of `b`.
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
    with_simd!(|simd, _| unsafe { tiles::<_, T, T::Wide<_>, ROWS>(simd, strip, block) })
}

#[inline(always)]
unsafe fn tiles<S: Simd, T: Real, V: SimdFloat<S, Element = T>, const ROWS: usize>(
    simd: S,
    strip: &Strip<T>,
    block: &Block<T>,
) {
    let panel = V::LEN * tile_vectors::<V>();
    let (mut b, mut column) = (block.data, 0);
    while column < block.columns {
        let width = panel.min(block.columns - column);
        let tile = Tile { strip, block, b, column, width };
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
    b: *const T,
    column: usize,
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
        let Self { strip, block, column, width, .. } = *self;
        let narrow = VECTORS == 1 && width < V::LEN;
        let mut starts = [0; VECTORS];
        for j in 0..VECTORS - 1 {
            starts[j] = (j * V::LEN) as isize;
        }
        if !(narrow && block.padded) {
            starts[VECTORS - 1] = width as isize - V::LEN as isize;
        }
        for i in 0..ROWS {
            prefetch(strip.c[i].wrapping_add(column + width - 1));
        }

        let zero = V::splat(simd, T::default());
        let mut sums = [[zero; VECTORS]; ROWS];
        let (mut b, mut along) = (self.b, 0);
        // SAFETY: as for `multiply`; `starts` keeps every vector within what can be accessed.
        unsafe {
            for _ in 0..block.depth {
                let mut row = [zero; VECTORS];
                for j in 0..VECTORS {
                    row[j] = load(simd, b.offset(starts[j]));
                    if j * size_of::<V>() % 64 == 0 {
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
                let mut spilled = [[T::default(); MAX_LANES]; ROWS];
                for i in 0..ROWS {
                    store(sums[i][0], spilled[i].as_mut_ptr());
                }
                return self.finish_narrow(&spilled, starts[0].unsigned_abs());
            }
            let sign = V::splat(simd, T::from(if strip.update == Update::Add { 1i8 } else { -1 }));
            for i in 0..ROWS {
                if i < strip.rows {
                    let c = strip.c[i].add(column);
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

    /// Updates `c` from the lanes that begin at `first`.
    #[inline(never)]
    unsafe fn finish_narrow(&self, sums: &[[T; MAX_LANES]], first: usize) {
        let rows = &self.strip.c[..self.strip.rows];
        for lane in 0..self.width {
            for (row, sums) in rows.iter().zip(sums) {
                let sum = sums[first + lane];
                // SAFETY: the element is in the tile.
                unsafe {
                    let c = row.add(self.column + lane);
                    c.write(match self.strip.update {
                        Update::Overwrite => sum,
                        Update::Add => *c + sum,
                        Update::Subtract => *c - sum,
                    });
                }
            }
        }
    }
}

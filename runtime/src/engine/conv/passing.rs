//! Winograd's products for few cells and many filters, which are transformed in registers as they
//! pass. Transformed beforehand, they would take four times the memory, and the time to read it.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::transforms;
use super::transforms::{FINITE_POINTS, POINTS, SCALES};
use crate::engine::array::chunks;
use crate::engine::cpu::{load, prefetch, store, with_simd};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The cells that are summed together. With a row of points each, they need 32 registers.
pub(super) const CELLS: usize = 4;
/// The channels whose filters stay in the first-level cache while every row of points uses them.
const DEPTH: usize = 64;

/// Transformed pixels: `[cells / CELLS, row of points, channels / lanes, point, CELLS, lanes]`.
#[derive(Clone, Copy)]
pub(super) struct Cells {
    /// A multiple of [`CELLS`].
    pub count: usize,
    pub channels: usize,
    pub lanes: usize,
}

impl Cells {
    /// The elements between rows of points, and between the points of a row.
    #[inline(always)]
    pub fn steps(&self) -> [usize; 2] {
        [self.channels.next_multiple_of(self.lanes) * POINTS * CELLS, CELLS * self.lanes]
    }

    /// Of a cell's first point, for a channel that begins a vector.
    #[inline(always)]
    pub fn offset(&self, cell: usize, channel: usize) -> usize {
        cell / CELLS * POINTS * self.steps()[0]
            + channel * POINTS * CELLS
            + cell % CELLS * self.lanes
    }
}

/// The products for one vector of filters.
pub(super) struct Product {
    pub cells: Cells,
    pub a: *const f32,
    /// `[channel, tap, lanes]`
    pub filters: *const f32,
    pub c: *mut f32,
    /// The elements of `c` between points, and between cells.
    pub c_steps: [usize; 2],
}

impl Product {
    /// # Safety
    /// `a` and `filters` must be readable, and `c` must have a vector for each point and cell.
    #[inline(never)]
    pub unsafe fn run(&self) {
        let Cells { count, channels, lanes } = self.cells;
        let vector = 9 * lanes * size_of::<f32>();
        // The passes over some channels fetch the next ones between them.
        let pace = vector.div_ceil(POINTS * count / CELLS);
        // SAFETY: the caller's promise.
        with_simd!(|simd, _| unsafe {
            for some in chunks(0..channels, DEPTH) {
                let mut ahead = self.filters.wrapping_byte_add(some.end * vector);
                for cell in (0..count).step_by(CELLS) {
                    for row in 0..POINTS {
                        match row {
                            0 | 5 => self.pass::<_, true>(simd, [cell, row], &some, (ahead, pace)),
                            _ => self.pass::<_, false>(simd, [cell, row], &some, (ahead, pace)),
                        }
                        ahead = ahead.wrapping_byte_add(pace * some.len());
                    }
                }
            }
        })
    }

    /// Sums one row of points. At an `END` of the rows, the filter is just one row of its taps.
    #[inline(always)]
    unsafe fn pass<S: Simd, const END: bool>(
        &self,
        simd: S,
        [cell, row]: [usize; 2],
        channels: &Range<usize>,
        (mut ahead, pace): (*const f32, usize),
    ) {
        let lanes = S::f32s::LEN;
        let mut sums = [[S::f32s::splat(simd, 0.0); CELLS]; POINTS];
        let at = S::f32s::splat(simd, if END { 0.0 } else { FINITE_POINTS[row] });
        let first_tap = if END && row > 0 { 6 } else { 0 };
        // SAFETY: as for `run`. The channels begin a vector.
        unsafe {
            let mut taps = self.filters.add((channels.start * 9 + first_tap) * lanes);
            let mut a =
                self.a.add(self.cells.offset(cell, channels.start) + row * self.cells.steps()[0]);
            let mut channel = channels.start;
            // A loop that tests at its end leaves the sums one way out, and so in registers.
            loop {
                prefetch(ahead);
                prefetch(ahead.wrapping_byte_add(64));
                let mut line = [at; 3];
                for j in 0..3 {
                    line[j] = load(simd, taps.add(j * lanes));
                    if !END {
                        let middle: S::f32s = load(simd, taps.add((3 + j) * lanes));
                        let last: S::f32s = load(simd, taps.add((6 + j) * lanes));
                        line[j] = last.mul_add(at, middle).mul_add(at, line[j]);
                    }
                }
                let filter = transforms::evaluated::<S, _>(line);
                for point in 0..POINTS {
                    for i in 0..CELLS {
                        let pixel = S::f32s::splat(simd, *a.add((point * CELLS + i) * lanes));
                        sums[point][i] = pixel.mul_add(filter[point], sums[point][i]);
                    }
                }
                channel += 1;
                if channel == channels.end {
                    break;
                }
                let skip =
                    if channel.is_multiple_of(lanes) { (POINTS * CELLS - 1) * lanes } else { 0 };
                (a, taps, ahead) =
                    (a.add(skip + 1), taps.add(9 * lanes), ahead.wrapping_byte_add(pace));
            }
            for point in 0..POINTS {
                let scale = SCALES[row] * SCALES[point];
                for i in 0..CELLS {
                    let c = self.c.add(
                        (row * POINTS + point) * self.c_steps[0] + (cell + i) * self.c_steps[1],
                    );
                    let sum = sums[point][i];
                    store(
                        if channels.start == 0 {
                            sum * scale
                        } else {
                            sum.mul_add(scale, load::<S, S::f32s>(simd, c))
                        },
                        c,
                    );
                }
            }
        }
    }
}

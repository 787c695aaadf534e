//! Measuring each pixel's magnitude: its greatest absolute value in any channel.

use crate::engine::conv::{PixelGrid, Region};
use crate::engine::cpu::MAX_LANES;
use crate::engine::vectorized;

/// A magnitude for each pixel of a planar grid, and then [`MAX_LANES`] zeros. They are kept as
/// bits, which compare as the numbers do and have NaN as the greatest.
pub(crate) struct Magnitudes {
    pub grid: PixelGrid,
    pub bits: Vec<u32>,
}

impl Magnitudes {
    /// Those of `source`, and zeros for the rest of `grid`.
    ///
    /// # Safety
    /// `source` must be readable.
    pub unsafe fn measure(grid: PixelGrid, source: Region) -> Self {
        let ([images, channels, rows, columns], len) = (source.sizes, source.run_len());
        let mut dense = vec![0u32; images * rows * columns];
        for (bits, run) in dense.chunks_mut(len.max(1)).zip(source.stepped(1, 0, 1, 1).runs()) {
            // SAFETY: this run is within each channel. The last stands in for any that are missing.
            let channel = |index: usize| unsafe {
                std::slice::from_raw_parts(
                    run.add(index.min(channels - 1) * source.strides[1]),
                    len,
                )
            };
            vectorized(
                #[inline(always)]
                |_| {
                    // Four channels share each load and store of the magnitudes.
                    for first in (0..channels).step_by(4) {
                        let (bits, four) =
                            (&mut bits[..len], [0, 1, 2, 3].map(|i| channel(first + i)));
                        for (i, bits) in bits.iter_mut().enumerate() {
                            *bits =
                                four.iter().fold(*bits, |most, x| most.max(x[i].abs().to_bits()));
                        }
                    }
                },
            );
        }
        let dense = Region::row_major(dense.as_ptr().cast::<f32>(), [images, 1, rows, columns]);
        let mut all = Self { grid, bits: vec![0; grid.len() + MAX_LANES] };
        let target = grid.planar(all.bits.as_mut_ptr().cast(), 1, 0);
        // SAFETY: each region is within its own vector, and a copy keeps every bit.
        unsafe { target.paste(Region { padding: source.padding, ..dense }) };
        all
    }

    /// Takes in the magnitudes of other channels of the same pixels.
    pub fn merge(&mut self, other: &Self) {
        self.bits.iter_mut().zip(&other.bits).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// For each pixel, the greatest magnitude in the 3 by 3 window that starts there.
    #[inline(always)]
    pub fn of_windows(&self) -> Self {
        let bits = greatest_of_three(&greatest_of_three(&self.bits, 1), self.grid.sizes[2]);
        Self { grid: self.grid, bits }
    }

    /// Folds the magnitudes in so many rows and columns from the pixel at `corner`.
    #[inline(always)]
    pub fn fold(
        &self,
        corner: usize,
        [rows, columns]: [usize; 2],
        pick: impl Fn(u32, u32) -> u32,
    ) -> f32 {
        let rows = (0..rows).map(|row| &self.bits[corner + row * self.grid.sizes[2]..][..columns]);
        f32::from_bits(
            rows.fold(self.bits[corner], |bits, row| row.iter().copied().fold(bits, &pick)),
        )
    }
}

#[inline(always)]
fn greatest_of_three(bits: &[u32], step: usize) -> Vec<u32> {
    let mut greatest = vec![0; bits.len() - 2 * step];
    let threes = bits.iter().zip(&bits[step..]).zip(&bits[2 * step..]);
    for (greatest, ((&a, &b), &c)) in greatest.iter_mut().zip(threes) {
        *greatest = a.max(b).max(c);
    }
    greatest
}

//! Measuring each pixel's magnitude: its greatest absolute value in any channel.

use crate::engine::conv::region::{PaddedRegion, Region};
use crate::engine::conv::staging::PixelGrid;
use crate::engine::cpu::MAX_LANES;
use crate::engine::vectorized;

/// The channels that are read between two updates of a magnitude.
const CHANNELS_AT_ONCE: usize = 8;

/// A magnitude for each pixel of a planar grid, and then [`MAX_LANES`] zeros. They are kept as bits,
/// which compare as the numbers do and have NaN as the greatest.
pub(in crate::engine::conv) struct Magnitudes {
    pub grid: PixelGrid,
    pub bits: Vec<u32>,
}

impl Magnitudes {
    pub fn zeros(grid: PixelGrid) -> Self {
        Self { grid, bits: vec![0; grid.len() + MAX_LANES] }
    }

    /// Those of `source`, and zeros for the rest of `grid`.
    ///
    /// # Safety
    /// `source` must be readable.
    pub unsafe fn measure(grid: PixelGrid, source: PaddedRegion) -> Self {
        let Region { sizes: [images, channels, rows, columns], strides, .. } = source.pixels;
        let (mut dense, len) = (vec![0u32; images * rows * columns], source.pixels.run_len());
        let runs = source.pixels.narrowed(1, &(0..1)).runs();
        for (bits, run) in dense.chunks_mut(len.max(1)).zip(runs) {
            // SAFETY: this run is within each channel. The last stands in for any that are missing.
            let channel = |index: usize| unsafe {
                std::slice::from_raw_parts(run.add(index.min(channels - 1) * strides[1]), len)
            };
            vectorized(
                #[inline(always)]
                |_| {
                    for first in (0..channels).step_by(CHANNELS_AT_ONCE) {
                        let runs = std::array::from_fn(|index| channel(first + index));
                        match len {
                            16.. => raise::<16>(bits, runs),
                            4.. => raise::<4>(bits, runs),
                            _ => raise::<1>(bits, runs),
                        }
                    }
                },
            );
        }
        let pixels = Region::row_major(dense.as_ptr().cast(), [images, 1, rows, columns]);
        let mut all = Self::zeros(grid);
        // SAFETY: each region is within its own vector, and a copy keeps every bit.
        unsafe {
            grid.planar(all.bits.as_mut_ptr().cast(), 1, 0).paste(PaddedRegion { pixels, ..source })
        };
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

/// Raises `bits` to the absolute values in `runs`, `N` at a time. The last `N` overlap those before.
#[inline(always)]
fn raise<const N: usize>(bits: &mut [u32], runs: [&[f32]; CHANNELS_AT_ONCE]) {
    for at in (0..bits.len()).step_by(N) {
        let at = at.min(bits.len() - N);
        let bits: &mut [u32; N] = bits[at..].first_chunk_mut().expect("a whole vector");
        let mut most = *bits;
        for run in runs {
            let pixels: &[f32; N] = run[at..].first_chunk().expect("a whole vector");
            (0..N).for_each(|lane| most[lane] = most[lane].max(pixels[lane].abs().to_bits()));
        }
        *bits = most;
    }
}

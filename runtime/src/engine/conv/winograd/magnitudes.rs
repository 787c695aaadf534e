//! Measuring each pixel's magnitude: its greatest absolute value in any channel.

use crate::engine::conv::{ConvShape, PixelGrid, Region};
use crate::engine::cpu::{MAX_LANES, magnitude_bits, with_simd};
use crate::engine::vectorized;
use fearless_simd::{Simd, SimdBase};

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
        let mut all = Self { grid, bits: vec![0; grid.len() + MAX_LANES] };
        // SAFETY: the caller's conditions are the same.
        unsafe {
            match source.strides[1] {
                1 => with_simd!(|simd, _| all.measure_pixels(simd, source)),
                _ => all.measure_planes(source),
            }
        }
        all
    }

    /// # Safety
    /// `source` must be readable, and have its channels last.
    #[inline(always)]
    unsafe fn measure_pixels<S: Simd>(&mut self, simd: S, source: Region) {
        let ([images, channels, rows, columns], [top, left]) = (source.sizes, source.padding);
        for (image, row) in (0..images).flat_map(|image| (0..rows).map(move |row| (image, row))) {
            let start = self.grid.offset(image, top + row, left);
            for (column, bits) in self.bits[start..][..columns].iter_mut().enumerate() {
                // SAFETY: the pixel's channels are adjacent.
                let most =
                    unsafe { magnitude_bits(simd, source.pixel(image, row, column), channels) };
                *bits = most.reduce_max() as u32;
            }
        }
    }

    /// # Safety
    /// `source` must be readable.
    unsafe fn measure_planes(&mut self, source: Region) {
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
        let target = self.grid.planar(self.bits.as_mut_ptr().cast(), 1, 0);
        // SAFETY: each region is within its own vector, and a copy keeps every bit.
        unsafe { target.paste(Region { padding: source.padding, ..dense }) };
    }

    /// Takes in the magnitudes of other channels of the same pixels.
    pub fn merge(&mut self, other: &Self) {
        self.bits.iter_mut().zip(&other.bits).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// For each pixel, the greatest magnitude in the window that starts there.
    #[inline(always)]
    pub fn of_windows(&self, ConvShape { axes: [down, across], .. }: &ConvShape) -> Self {
        let mut bits = greatest(&self.bits, across.taps, across.dilation);
        if down.taps > 1 {
            bits = greatest(&bits, down.taps, down.dilation * self.grid.sizes[2]);
        }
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

/// The greatest of each `count` that lie `step` apart.
#[inline(always)]
fn greatest(bits: &[u32], count: usize, step: usize) -> Vec<u32> {
    let mut greatest = bits[(count - 1) * step..].to_vec();
    for tap in 0..count - 1 {
        greatest
            .iter_mut()
            .zip(&bits[tap * step..])
            .for_each(|(most, &own)| *most = own.max(*most));
    }
    greatest
}

//! Turning planes into vectors that each hold one pixel of several channels, and back.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::patch::{Job, Patch};
use crate::engine::array::chunks;
use crate::engine::cpu::{MAX_LANES, load, store, transpose, with_simd};
use fearless_simd::{Simd, SimdBase};
use std::ops::Range;

/// Some pixels of a channel, and where each one's vector lies in scratch memory.
pub(super) struct Pixels {
    /// The elements between channels.
    plane: usize,
    /// Stretches of the channel.
    runs: Vec<Range<usize>>,
    /// For each pixel of the runs, in order.
    slots: Vec<usize>,
}

/// Scratch memory with a vector for each pixel of some images.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub rows: usize,
    pub columns: usize,
    /// The elements between pixels.
    pub pitch: usize,
}

impl Grid {
    #[inline(always)]
    pub fn slot(&self, image: usize, row: usize, column: usize) -> usize {
        ((image * self.rows + row) * self.columns + column) * self.pitch
    }

    /// The elements that hold so many images.
    pub fn len(&self, images: usize) -> usize {
        [self.rows, self.columns, self.pitch].into_iter().fold(images, usize::saturating_mul)
    }

    /// The slots of a box of `[images, rows, columns]`, with pixels `steps` apart.
    pub fn slots(&self, [images, rows, columns]: [usize; 3], steps: [usize; 2]) -> Vec<usize> {
        let mut slots = Vec::with_capacity(images * rows * columns + MAX_LANES);
        for image in 0..images {
            for row in 0..rows {
                let (first, step) = (self.slot(image, row * steps[0], 0), steps[1] * self.pitch);
                slots.extend((0..columns).map(|column| first + column * step));
            }
        }
        slots
    }
}

impl Pixels {
    /// Whole planes of `len` pixels, whose vectors are `pitch` apart.
    pub fn dense(len: usize, pitch: usize) -> Self {
        let slots = (0..len).map(|pixel| pixel * pitch).collect();
        Self { plane: len, runs: std::iter::once(0..len).collect(), slots }
    }

    /// What a patch reads, from its first image on. The grid's other slots stand for padding.
    pub fn of_input(job: &Job<'_>, patch: &Patch, grid: Grid) -> Self {
        let sides = job.shape.sides;
        let [(rows, top), (columns, left)] =
            [(0, grid.rows), (1, grid.columns)].map(|(axis, len)| {
                sides[axis].inside(patch.sides[axis].start * sides[axis].stride, 1, len)
            });
        let sizes = [patch.images.len(), rows.len(), columns.len()];
        let planes = [job.shape.groups * job.shape.channels, sides[0].input, sides[1].input];
        let mut pixels = Self::new(sizes, planes, [top, left], grid);
        let first = grid.slot(0, rows.start, columns.start);
        pixels.slots.iter_mut().for_each(|slot| *slot += first);
        pixels
    }

    /// What a patch writes, from its first image on.
    pub fn of_output(job: &Job<'_>, patch: &Patch, grid: Grid) -> Self {
        let sides = job.shape.sides;
        let planes = [job.shape.groups * job.shape.filters, sides[0].output, sides[1].output];
        Self::new(patch.sizes(), planes, [patch.sides[0].start, patch.sides[1].start], grid)
    }

    /// A box of `sizes` at a corner of images that are `[planes, height, width]`.
    fn new(
        sizes: [usize; 3],
        [planes, height, width]: [usize; 3],
        [top, left]: [usize; 2],
        grid: Grid,
    ) -> Self {
        let [images, rows, columns] = sizes;
        let (count, len) = if columns == width { (1, rows * columns) } else { (rows, columns) };
        let mut runs = Vec::with_capacity(images * count);
        for image in 0..images {
            let start = |row| (image * planes * height + top + row) * width + left;
            runs.extend((0..count).map(|row| start(row)..start(row) + len));
        }
        Self { plane: height * width, runs, slots: grid.slots(sizes, [1, 1]) }
    }

    /// Fills the first `channels` lanes of each slot, and leaves numbers in the others.
    ///
    /// # Safety
    /// The channels must be readable and at most a vector's lanes, and the slots initialised.
    #[inline(never)]
    pub unsafe fn to_vectors(&self, planes: *const f32, channels: usize, vectors: *mut f32) {
        // SAFETY: the caller's promise.
        with_simd!(|simd, _| unsafe {
            self.transpose::<_, true>(simd, planes.cast_mut(), channels, vectors)
        })
    }

    /// Writes the first `channels` lanes of each slot.
    ///
    /// # Safety
    /// The channels must be writable and at most a vector's lanes, and the slots initialised.
    #[inline(never)]
    pub unsafe fn to_planes(&self, vectors: *const f32, channels: usize, planes: *mut f32) {
        // SAFETY: the caller's promise.
        with_simd!(|simd, _| unsafe {
            self.transpose::<_, false>(simd, planes, channels, vectors.cast_mut())
        })
    }

    #[inline(always)]
    unsafe fn transpose<S: Simd, const TO_VECTORS: bool>(
        &self,
        simd: S,
        planes: *mut f32,
        channels: usize,
        vectors: *mut f32,
    ) {
        let (lanes, plane, mut rest) = (S::f32s::LEN, self.plane, &self.slots[..]);
        for run in &self.runs {
            let (slots, planes) = (&rest[..run.len()], planes.wrapping_add(run.start));
            rest = &rest[run.len()..];
            // SAFETY: as for the callers. The last square of a run overlaps the one before.
            unsafe {
                if slots.len() < lanes {
                    for (pixel, &slot) in slots.iter().enumerate() {
                        for channel in 0..channels {
                            let (element, lane) =
                                (planes.add(channel * plane + pixel), vectors.add(slot + channel));
                            if TO_VECTORS { lane.write(*element) } else { element.write(*lane) }
                        }
                    }
                    continue;
                }
                for pixels in chunks(0..slots.len(), lanes) {
                    let first = pixels.start.min(slots.len() - lanes);
                    let (slots, mut row) = (&slots[first..][..lanes], planes.add(first));
                    let mut square = [S::f32s::splat(simd, 0.0); MAX_LANES];
                    for i in 0..lanes {
                        if !TO_VECTORS {
                            square[i] = load(simd, vectors.add(slots[i]));
                        } else if i < channels {
                            square[i] = load(simd, row);
                            row = row.wrapping_add(plane);
                        }
                    }
                    transpose(&mut square);
                    for i in 0..lanes {
                        if TO_VECTORS {
                            store(square[i], vectors.add(slots[i]));
                        } else if i < channels {
                            store(square[i], row);
                            row = row.wrapping_add(plane);
                        }
                    }
                }
            }
        }
    }
}

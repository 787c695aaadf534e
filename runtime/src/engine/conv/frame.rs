//! The part of the input that a patch reads, padded, and so arranged that the stride is 1.

use super::patch::{Job, Patch};
use super::pixels::Grid;
use super::shape::Side;
use crate::engine::Result;
use crate::engine::cpu::{MAX_LANES, load_every, store, with_simd};
use crate::engine::matmul::Panels;
use crate::engine::memory::Scratch;
use fearless_simd::{Simd, SimdBase, f32x4, f32x8};

/// `[channel, phase, image, row, column]`. A phase holds the pixels that lie whole strides apart,
/// so each tap reads neighbouring windows from neighbouring elements.
pub(super) struct Frame {
    pub scratch: Scratch<f32>,
    /// Of one phase.
    pub grid: Grid,
    /// The elements between channels.
    pub channel: usize,
    /// The offset of each tap from its window.
    pub taps: Vec<usize>,
    /// What fills each phase, and where that starts in an image and in the frame.
    phases: Vec<(Rows, [usize; 2])>,
}

impl Side {
    pub fn phases(&self) -> usize {
        self.stride.min(self.reach() + 1)
    }

    /// The length of a phase that so many windows read.
    pub fn phase_len(&self, windows: usize) -> usize {
        windows + self.reach() / self.stride
    }
}

impl Frame {
    /// Zeros in the place of a group's channels. A vector can be read from any element.
    pub fn new(job: &Job<'_>, patch: &Patch) -> Result<Self> {
        let ([down, across], [images, rows, columns]) = (job.shape.sides, patch.sizes());
        let grid =
            Grid { rows: down.phase_len(rows), columns: across.phase_len(columns), pitch: 1 };
        let phase = grid.len(images);
        let len = phase.saturating_mul(down.phases()).saturating_mul(across.phases());
        let channel = Panels::<f32>::row_width(len.min(isize::MAX as usize));
        let len = channel.saturating_mul(job.shape.channels).saturating_add(MAX_LANES);
        let scratch = Scratch::<f32>::zeroed(len, job.site)?;

        let inside = |axis: usize, phase: usize, len: usize| {
            let side = job.shape.sides[axis];
            side.inside(patch.sides[axis].start * side.stride + phase, side.stride, len)
        };
        let from = [job.shape.input_plane(), down.stride.wrapping_mul(across.input), across.stride];
        let copy = |index: usize| {
            let (rows, top) = inside(0, index / across.phases(), grid.rows);
            let (columns, left) = inside(1, index % across.phases(), grid.columns);
            let counts = [job.shape.channels, rows.len(), columns.len()];
            let starts = [
                top * across.input + left,
                index * phase + grid.slot(0, rows.start, columns.start),
            ];
            (Rows { counts, from, to: [channel, grid.columns] }, starts)
        };
        let tap = |tap: usize| {
            let (i, j) = (tap / across.taps * down.dilation, tap % across.taps * across.dilation);
            let index = i % down.stride * across.phases() + j % across.stride;
            index * phase + grid.slot(0, i / down.stride, j / across.stride)
        };
        let phases = (0..down.phases() * across.phases()).map(copy).collect();
        Ok(Self { scratch, grid, channel, taps: (0..job.shape.taps()).map(tap).collect(), phases })
    }

    /// Copies in the channels of `group`.
    ///
    /// # Safety
    /// The job must be live, and the frame made for it and the patch.
    pub unsafe fn fill(&self, job: &Job<'_>, patch: &Patch, group: usize) {
        for (position, image) in patch.images.clone().enumerate() {
            for (copy, [from, to]) in &self.phases {
                let target = self.scratch.data().wrapping_add(to + self.grid.slot(position, 0, 0));
                // SAFETY: the rows and columns are inside both the image and the phase.
                unsafe { copy.run(job.input(image, group, 0).wrapping_add(*from), target) };
            }
        }
    }

    /// A frame that holds the patch's group.
    ///
    /// # Safety
    /// The job must be live.
    pub unsafe fn stage(job: &Job<'_>, patch: &Patch) -> Result<Self> {
        let frame = Self::new(job, patch)?;
        // SAFETY: the caller's promise.
        unsafe { frame.fill(job, patch, patch.group) };
        Ok(frame)
    }

    /// The offset of each tap of the first `channels`.
    pub fn terms(&self, channels: usize) -> Vec<usize> {
        let mut terms = Vec::with_capacity(channels * self.taps.len());
        for channel in 0..channels {
            terms.extend(self.taps.iter().map(|tap| channel * self.channel + tap));
        }
        terms
    }
}

/// A copy of `[planes, rows, columns]`, with strides for each but the target's dense columns.
pub(super) struct Rows {
    pub counts: [usize; 3],
    pub from: [usize; 3],
    pub to: [usize; 2],
}

impl Rows {
    /// # Safety
    /// The source's rows must be readable from end to end, and the target's writable.
    #[inline(never)]
    pub unsafe fn run(&self, source: *const f32, target: *mut f32) {
        // SAFETY: the caller's promise.
        with_simd!(|simd, _| unsafe {
            match self.from[2] {
                1 => self.with_step::<_, 1>(simd, source, target),
                2 => self.with_step::<_, 2>(simd, source, target),
                _ => self.elements(source, target),
            }
        })
    }

    #[inline(always)]
    unsafe fn with_step<S: Simd, const STEP: usize>(
        &self,
        simd: S,
        source: *const f32,
        target: *mut f32,
    ) {
        // SAFETY: as for `run`. A row is as long as the vectors that copy it.
        unsafe {
            match self.counts[2] {
                len if len >= S::f32s::LEN => {
                    self.vectors::<S, S::f32s, STEP>(simd, source, target)
                }
                8.. => self.vectors::<S, f32x8<S>, STEP>(simd, source, target),
                4.. => self.vectors::<S, f32x4<S>, STEP>(simd, source, target),
                _ => self.elements(source, target),
            }
        }
    }

    /// Copies two vectors at a time, since a loop over single ones would become a call to `memcpy`.
    #[inline(always)]
    unsafe fn vectors<S: Simd, V: SimdBase<S, Element = f32>, const STEP: usize>(
        &self,
        simd: S,
        source: *const f32,
        target: *mut f32,
    ) {
        let Self { counts: [planes, rows, len], from, to } = *self;
        let last = len - V::LEN;
        for plane in 0..planes {
            for row in 0..rows {
                // SAFETY: as for `run`. Every vector ends within its row.
                unsafe {
                    let source = source.add(plane * from[0] + row * from[1]);
                    let target = target.add(plane * to[0] + row * to[1]);
                    let mut at = 0;
                    loop {
                        for start in [at.min(last), (at + V::LEN).min(last)] {
                            let vector = load_every::<S, V, STEP>(simd, source.add(start * STEP));
                            store(vector, target.add(start));
                        }
                        at += 2 * V::LEN;
                        if at >= len {
                            break;
                        }
                    }
                }
            }
        }
    }

    #[inline(never)]
    unsafe fn elements(&self, source: *const f32, target: *mut f32) {
        let Self { counts: [planes, rows, columns], from, to } = *self;
        for plane in 0..planes {
            for row in 0..rows {
                for column in 0..columns {
                    // SAFETY: as for `run`.
                    unsafe {
                        let element =
                            *source.add(plane * from[0] + row * from[1] + column * from[2]);
                        target.add(plane * to[0] + row * to[1] + column).write(element);
                    }
                }
            }
        }
    }
}

//! The two layouts in which kernels keep pixels in scratch memory: planar and channels-last.

use super::{ConvBlock, ConvJob, ConvShape, Region, StagedInput};
use crate::engine::cpu::{MAX_LANES, Real, caches};
use crate::engine::matmul::Panels;
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use std::ops::Range;

/// The pixels of some images in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct PixelGrid {
    /// The images, rows and columns.
    pub sizes: [usize; 3],
    /// The elements between pixels: 1 if it is planar, and else the room for each one's channels.
    pub pitch: usize,
}

impl PixelGrid {
    #[inline(always)]
    pub fn offset(&self, image: usize, row: usize, column: usize) -> usize {
        ((image * self.sizes[1] + row) * self.sizes[2] + column) * self.pitch
    }

    /// The elements that it takes. A size that overflows is one that no allocation admits.
    pub fn len(&self) -> usize {
        self.sizes.into_iter().fold(self.pitch, usize::saturating_mul)
    }

    /// The offsets of so many images, rows and columns of pixels, which lie `steps` apart.
    pub fn offsets(&self, sizes: [usize; 3], steps: [usize; 2]) -> Vec<usize> {
        offsets(sizes, [self.offset(1, 0, 0), self.offset(0, steps[0], 0), steps[1] * self.pitch])
    }

    /// A grid for each of `channels`, which start at `data` and lie `channel_stride` apart.
    pub fn planar<T>(&self, data: *mut T, channels: usize, channel_stride: usize) -> Region<T> {
        let [images, rows, columns] = self.sizes;
        let strides = [self.offset(1, 0, 0), channel_stride, self.offset(0, 1, 0), self.pitch];
        Region { data, sizes: [images, channels, rows, columns], strides, padding: [0; 2] }
    }

    /// One grid at `data`, with each pixel's `channels` side by side.
    pub fn channels_last<T>(&self, data: *mut T, channels: usize) -> Region<T> {
        assert!(channels <= self.pitch);
        self.planar(data, channels, 1)
    }
}

/// The padded input of a block, as `[channel, phase, image, row, column]`.
///
/// Splitting it into phases removes the stride: each tap finds neighbouring windows in neighbouring
/// elements. A whole vector can be read from any element.
pub(super) struct PlanarInput<T = f32> {
    scratch: Scratch<T>,
    channels: usize,
    channel_stride: usize,
    /// One phase of one channel. A window's offset is that of its own row and column here.
    pub grid: PixelGrid,
    /// The offset of each tap from its window.
    pub taps: Vec<usize>,
}

impl<T: Real> PlanarInput<T> {
    /// How many windows' input takes a quarter of the second-level cache. The rest is for its source,
    /// that of the next block, the filters and the sums.
    pub fn windows_in_cache(shape: &ConvShape) -> usize {
        let [down, across] = shape.axes.map(|axis| axis.phases());
        caches().l2 / 4 / size_of::<T>() / shape.channels / down / across
    }

    /// Uninitialised room for so many channels.
    pub fn with_channels(job: &ConvJob<'_, T>, block: &ConvBlock, channels: usize) -> Result<Self> {
        let ([down, across], [images, rows, columns]) = (job.shape.axes, block.sizes());
        let sizes = [images, down.phase_len(rows), across.phase_len(columns)];
        let grid = PixelGrid { sizes, pitch: 1 };
        let len = grid.len().saturating_mul(down.phases()).saturating_mul(across.phases());
        let channel_stride = Panels::<T>::row_width(len.min(isize::MAX as usize));
        let len = channel_stride.saturating_mul(channels);
        let scratch = Scratch::<T>::with_capacity(len.saturating_add(MAX_LANES), job.site)?;
        // SAFETY: the scratch has room for one vector after the last channel.
        unsafe { scratch.data().add(len).write_bytes(0, MAX_LANES) };
        let tap = |tap: usize| {
            let (i, j) = (tap / across.taps * down.dilation, tap % across.taps * across.dilation);
            let phase = i % down.stride * across.phases() + j % across.stride;
            phase * grid.len() + grid.offset(0, i / down.stride, j / across.stride)
        };
        let taps = (0..job.shape.taps()).map(tap).collect();
        Ok(Self { scratch, channels, channel_stride, grid, taps })
    }

    /// The first element of a channel.
    pub fn channel(&self, channel: usize) -> *mut T {
        self.scratch.data().wrapping_add(channel * self.channel_stride)
    }

    /// The offset from a window of each tap of so many channels.
    pub fn term_offsets(&self, channels: usize) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(channels * self.taps.len());
        for channel in 0..channels {
            offsets.extend(self.taps.iter().map(|tap| channel * self.channel_stride + tap));
        }
        offsets
    }

    /// Copies `channels` of the input to the channels from `first` on, and skips their padding.
    ///
    /// # Safety
    /// It must have been made for this job and block. Nothing else may use those channels.
    pub unsafe fn copy_in(
        &self,
        job: &ConvJob<'_, T>,
        block: &ConvBlock,
        channels: &Range<usize>,
        first: usize,
    ) {
        assert!(first + channels.len() <= self.channels);
        let ([down, across], [_, rows, columns]) = (job.shape.axes, self.grid.sizes);
        for phase in 0..down.phases() * across.phases() {
            let offsets = [phase / across.phases(), phase % across.phases()];
            let source = job.input(block, channels, [rows, columns], Some(offsets));
            let start = self.channel(first).wrapping_add(phase * self.grid.len());
            // SAFETY: a job's input is readable, and the target is one phase of those channels.
            unsafe { self.grid.planar(start, channels.len(), self.channel_stride).paste(source) };
        }
    }
}

impl<T: Real> StagedInput<T> for PlanarInput<T> {
    fn allocate(job: &ConvJob<'_, T>, block: &ConvBlock) -> Result<Self> {
        Self::with_channels(job, block, job.shape.channels)
    }

    unsafe fn fill(
        &self,
        job: &ConvJob<'_, T>,
        block: &ConvBlock,
        channels: Range<usize>,
    ) -> Result<()> {
        assert!(channels.end <= self.channels);
        // SAFETY: these channels exist, and the caller has them to itself.
        unsafe {
            self.channel(channels.start).write_bytes(0, channels.len() * self.channel_stride);
            self.copy_in(job, block, &channels, channels.start);
        }
        Ok(())
    }
}

/// A box of the padded input with its channels last. It is the input itself if that already is one.
pub(super) struct PixelInput<T = f32> {
    pub pixels: Region<T>,
    copy: Option<Scratch<T>>,
}

impl<T: Real> PixelInput<T> {
    /// For so many rows and columns, of which `source` is the real pixels. Channels can be read in
    /// whole `unit`s once they have been [copied in](Self::copy_in).
    pub fn new(
        source: Region<T>,
        [rows, columns]: [usize; 2],
        unit: usize,
        site: &Site,
    ) -> Result<Self> {
        let [images, channels, ..] = source.sizes;
        let pitch = channels.next_multiple_of(unit);
        if source.is_channels_last() && source.sizes[1..] == [pitch, rows, columns] {
            return Ok(Self { pixels: source, copy: None });
        }
        let grid = PixelGrid { sizes: [images, rows, columns], pitch };
        let room = if pitch == channels { Scratch::with_capacity } else { Scratch::zeroed };
        let copy = room(grid.len(), site)?;
        Ok(Self { pixels: grid.channels_last(copy.data(), channels), copy: Some(copy) })
    }

    /// Copies some channels of the real pixels to those from `first` on, with zeros around them.
    ///
    /// # Safety
    /// `source` must be readable, and those channels of what it was made for. Nothing else may use them.
    pub unsafe fn copy_in(&self, source: Region<T>, first: usize) {
        if self.copy.is_none() {
            return;
        }
        let (mut inside, zero) = (self.pixels.stepped(1, first, source.sizes[1], 1), T::default());
        for axis in [2, 3] {
            let real = source.padding[axis - 2]..source.padding[axis - 2] + source.sizes[axis];
            for border in [0..real.start, real.end..inside.sizes[axis]] {
                let border = inside.narrowed(axis, &border);
                let zeros =
                    Region { strides: [0; 4], ..Region::row_major(&raw const zero, border.sizes) };
                // SAFETY: the border is within these channels of the copy.
                unsafe { border.paste(zeros) };
            }
            inside = inside.narrowed(axis, &real);
        }
        // SAFETY: the caller vouches for the source, and the rest of these channels has its sizes.
        unsafe { inside.paste(Region { padding: [0; 2], ..source }) };
    }
}

/// The pixels that a block's windows read, and how many rows and columns those span with their padding.
fn read_by<T: Real>(
    job: &ConvJob<'_, T>,
    block: &ConvBlock,
    channels: &Range<usize>,
) -> (Region<T>, [usize; 2]) {
    let spans = [0, 1].map(|i| job.shape.axes[i].span(block.sizes()[1 + i]));
    (job.input(block, channels, spans, None), spans)
}

impl<T: Real> StagedInput<T> for PixelInput<T> {
    fn allocate(job: &ConvJob<'_, T>, block: &ConvBlock) -> Result<Self> {
        let (source, spans) = read_by(job, block, &(0..job.shape.channels));
        Self::new(source, spans, 1, job.site)
    }

    unsafe fn fill(
        &self,
        job: &ConvJob<'_, T>,
        block: &ConvBlock,
        channels: Range<usize>,
    ) -> Result<()> {
        // SAFETY: a job's input is readable, and the caller has these channels to itself.
        unsafe { self.copy_in(read_by(job, block, &channels).0, channels.start) };
        Ok(())
    }
}

/// A staged input in which an indirect GEMM finds each window's terms.
pub(super) trait WindowInput: StagedInput {
    /// The first element of the first channel.
    fn start(&self) -> *mut f32;

    fn channel_stride(&self) -> usize;

    /// The offset of each of the block's windows from the start of a channel, and of each tap from its window.
    fn offsets(&self, shape: &ConvShape, block: &ConvBlock) -> [Vec<usize>; 2];
}

impl WindowInput for PlanarInput {
    fn start(&self) -> *mut f32 {
        self.channel(0)
    }

    fn channel_stride(&self) -> usize {
        self.channel_stride
    }

    fn offsets(&self, _: &ConvShape, block: &ConvBlock) -> [Vec<usize>; 2] {
        [self.grid.offsets(block.sizes(), [1, 1]), self.taps.clone()]
    }
}

impl WindowInput for PixelInput {
    fn start(&self) -> *mut f32 {
        self.pixels.data
    }

    fn channel_stride(&self) -> usize {
        1
    }

    fn offsets(&self, shape: &ConvShape, block: &ConvBlock) -> [Vec<usize>; 2] {
        let ([image, _, row, column], [down, across]) = (self.pixels.strides, shape.axes);
        [
            offsets(block.sizes(), [image, row * down.stride, column * across.stride]),
            offsets(
                [1, down.taps, across.taps],
                [0, row * down.dilation, column * across.dilation],
            ),
        ]
    }
}

/// Those of a box with these sizes and strides, in row-major order.
fn offsets([planes, rows, columns]: [usize; 3], strides: [usize; 3]) -> Vec<usize> {
    let mut offsets = Vec::with_capacity(planes * rows * columns);
    for plane in 0..planes {
        for row in 0..rows {
            let first = plane * strides[0] + row * strides[1];
            offsets.extend((0..columns).map(|column| first + column * strides[2]));
        }
    }
    offsets
}

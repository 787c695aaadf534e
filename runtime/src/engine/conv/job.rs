//! One convolution: where its arrays are, and running its blocks on threads.

use super::{
    BlockGrid, BlockLimits, ConvBlock, ConvMethod, ConvOutput, ConvShape, ForwardConv, Region,
    Widening,
};
use crate::engine::cpu::{Real, Widths};
use crate::engine::matmul::{PrefetchRegion, Prefetcher};
use crate::engine::threads::{cut, task_count, team_size, try_for_each};
use crate::engine::{Array, Result, Site};
use arrayvec::ArrayVec;
use std::ops::Range;

/// The most images that a block prefetches: its result, two residuals and the next input.
const MOST_PREFETCHED: usize = 4;

/// What the kernels share. The input can be read for as long as the job lives, and so can the
/// gradient of a [`backward`](Self::backward) job. The result of a [`forward`](Self::forward) job
/// belongs to the job, and a task may write the blocks of it that no other task has.
pub(crate) struct ConvJob<'a, T = f32> {
    pub shape: &'a ConvShape,
    pub widths: Widths,
    /// Roughly how long it takes on one thread.
    pub nanoseconds: usize,
    pub site: &'a Site,
    pub(super) widening: Option<Widening>,
    x: Region<T>,
    /// The result, or its gradient.
    y: ConvOutput<'a, T>,
}

/// The input of one block, in the form that a kernel reads.
pub(crate) trait StagedInput<T = f32>: Sized + Sync {
    /// Room for all the channels of the block's group.
    fn allocate(job: &ConvJob<'_, T>, block: &ConvBlock) -> Result<Self>;

    /// Stages some channels, which start at a multiple of a vector's lanes.
    ///
    /// # Safety
    /// It must have been allocated for this job and block. Nothing else may use these channels.
    unsafe fn fill(
        &self,
        job: &ConvJob<'_, T>,
        block: &ConvBlock,
        channels: Range<usize>,
    ) -> Result<()>;
}

/// Panics unless `array` is row-major, holds `T`s, and has these sizes.
fn region_of<T: Real>(array: &Array<'_>, sizes: [usize; 4]) -> Region<T> {
    assert_eq!(array.shape(), sizes);
    Region::row_major(array.as_slice::<T>().expect("a row-major array").as_ptr(), sizes)
}

/// The array, if it has several channels, and each pixel's are adjacent.
pub(super) fn channels_last<T: Real>(array: &Array<'_>) -> Option<Region<T>> {
    Region::of(array).filter(|region| region.strides[1] == 1)
}

impl<'a, T: Real> ConvJob<'a, T> {
    /// `x` is the input, which is row-major or has its channels last.
    pub(super) fn forward(
        ForwardConv { w, shape, site, .. }: ForwardConv<'a>,
        x: &'a Array<'_>,
        y: ConvOutput<'a, T>,
        nanoseconds: usize,
    ) -> Self {
        assert!(x.shape() == shape.input_sizes() && y.region.sizes == shape.output_sizes());
        let x = channels_last(x).unwrap_or_else(|| region_of(x, shape.input_sizes()));
        Self { shape, widths: Widths::of::<T>(), nanoseconds, site, widening: w.widening, x, y }
    }

    pub fn backward(
        shape: &'a ConvShape,
        x: &'a Array<'_>,
        gradient: &'a Array<'_>,
        site: &'a Site,
    ) -> Self {
        // The weight gradient has as many terms as the forward convolution.
        let nanoseconds = ConvMethod::choose(shape, T::DTYPE).nanoseconds(shape, [false; 2]);
        let (x, y) = (region_of(x, shape.input_sizes()), region_of(gradient, shape.output_sizes()));
        let (widths, y) = (Widths::of::<T>(), ConvOutput::plain(y));
        Self { shape, widths, nanoseconds, site, widening: None, x, y }
    }

    /// Whether the channels of each pixel of the input are adjacent.
    pub fn reads_channels_last(&self) -> bool {
        self.x.is_channels_last()
    }

    /// Some of the job's filters, as row-major `T`s.
    pub fn dense_filters<'w>(&self, w: &'w Array<'_>) -> Result<Array<'w>> {
        match self.widening {
            Some(widening) => (widening.copy)(w, self.site),
            None => w.row_major(self.site),
        }
    }

    /// The real pixels in a box of `sizes` rows and columns of some channels of the padded input.
    /// It starts at the block's first window. With a `phase`, it starts that many pixels later and
    /// has only pixels that lie whole strides apart.
    #[inline]
    pub fn input(
        &self,
        block: &ConvBlock,
        channels: &Range<usize>,
        sizes: [usize; 2],
        phase: Option<[usize; 2]>,
    ) -> Region<T> {
        let first = block.group * self.shape.channels + channels.start;
        let mut input = self.x.narrowed(0, &block.images).stepped(1, first, channels.len(), 1);
        for (i, window) in [block.rows.start, block.columns.start].into_iter().enumerate() {
            let axis = self.shape.axes[i];
            let (offset, step) = phase.map_or((0, 1), |phase| (phase[i], axis.stride));
            let real = axis.unpadded(window * axis.stride + offset, step, sizes[i]);
            input = input.stepped(2 + i, real.first_pixel, real.positions.len(), step);
            input.padding[i] = real.positions.start;
        }
        input
    }

    fn part(&self, block: &ConvBlock, whole: Region<T>) -> Region<T> {
        let first = block.group * self.shape.filters + block.filters.start;
        let planes = whole.narrowed(0, &block.images).stepped(1, first, block.filters.len(), 1);
        planes.narrowed(2, &block.rows).narrowed(3, &block.columns)
    }

    /// The block's part of the result, or of its gradient. Panics unless its rows are dense.
    pub fn output(&self, block: &ConvBlock) -> Region<T> {
        self.part(block, self.y.planar().expect("a row-major array"))
    }

    /// Fills a block of the result from the start of `sums`, which may be larger.
    ///
    /// # Safety
    /// The caller must have the block to itself, and that part of `sums` must be readable.
    pub unsafe fn write(&self, block: &ConvBlock, sums: Region<T>) -> Result<()> {
        // SAFETY: the caller vouches for both, and the epilogue's operands live as long as the job.
        unsafe {
            self.y.viewed(|whole| self.part(block, whole), |part| part.write(sums, self.site))
        }
    }

    /// For filters that stay in cache: what the GEMMs of a block should prefetch in turn, in the course
    /// of so many terms. That is what the block will write and its epilogue will read, and the next
    /// block's input, all of which would otherwise be waited for with no arithmetic to do.
    pub fn prefetchers(
        &self,
        block: &ConvBlock,
        terms: usize,
    ) -> ArrayVec<Prefetcher, MOST_PREFETCHED> {
        let (axes, [_, rows, columns]) = (self.shape.axes, block.sizes());
        let mut next = block.clone();
        match block.columns.end < axes[1].output {
            true => next.columns.start += columns,
            false => (next.rows.start, next.columns.start) = (block.rows.end, 0),
        }
        let spans = [axes[0].span(rows), axes[1].span(columns)];
        let input = self.input(&next, &(0..self.shape.channels), spans, None);
        let outputs = self.y.images().map(|whole| self.part(block, whole));
        let is_runs = |region: &Region<T>| region.strides[1] == 1 && !region.sizes.contains(&0);
        let regions: ArrayVec<_, MOST_PREFETCHED> =
            outputs.chain([input]).filter(is_runs).take(MOST_PREFETCHED).collect();
        let covering =
            |&Region { data, sizes: [_, channels, rows, columns], strides, .. }: &Region<T>| {
                let region = PrefetchRegion::new(
                    data,
                    rows,
                    (columns - 1) * strides[3] + channels,
                    strides[2] as isize,
                );
                Prefetcher::covering(region, terms / regions.len())
            };
        regions.iter().map(covering).collect()
    }

    /// Calls `kernel` on blocks that cover the result once, each with all of its input staged.
    pub fn for_each_block<I: StagedInput<T>>(
        &self,
        limits: BlockLimits,
        kernel: &(dyn Fn(&ConvBlock, &I) -> Result<()> + Sync),
    ) -> Result<()> {
        let (channels, lanes, nanoseconds) =
            (self.shape.channels, self.widths.lanes, self.nanoseconds);
        let grid = BlockGrid::for_threads(self.shape, limits, nanoseconds);
        let sharers = grid.sharers(team_size(nanoseconds));
        if sharers == 1 {
            return try_for_each(grid.len(), nanoseconds, &|index| {
                let block = grid.block(index);
                kernel(&block, &self.stage(&block)?)
            });
        }
        // Several threads read each input, so they first stage all the inputs together.
        let first_reader = |input: usize| grid.block(input * sharers);
        let inputs = (0..grid.len() / sharers).map(|input| I::allocate(self, &first_reader(input)));
        let inputs = inputs.collect::<Result<Vec<I>>>()?;
        let parts = task_count(nanoseconds).div_ceil(inputs.len()).min(channels.div_ceil(lanes));
        try_for_each(inputs.len() * parts, nanoseconds, &|task| {
            let (input, vectors) =
                (task / parts, cut(channels.div_ceil(lanes), 1, parts, task % parts));
            let channels = vectors.start * lanes..channels.min(vectors.end * lanes);
            // SAFETY: the input was allocated for this block, and no other task has these channels.
            unsafe { inputs[input].fill(self, &first_reader(input), channels) }
        })?;
        try_for_each(grid.len(), nanoseconds, &|i| kernel(&grid.block(i), &inputs[i / sharers]))
    }

    /// Stages all the input of one block on this thread.
    pub fn stage<I: StagedInput<T>>(&self, block: &ConvBlock) -> Result<I> {
        let input = I::allocate(self, block)?;
        // SAFETY: it has just been allocated for this block.
        unsafe { input.fill(self, block, 0..self.shape.channels)? };
        Ok(input)
    }
}

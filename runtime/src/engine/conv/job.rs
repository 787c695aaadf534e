//! One convolution: where its arrays are, and running its blocks on threads.

use super::{
    BlockGrid, BlockLimits, ConvBlock, ConvMethod, ConvShape, ForwardConv, Region, Widening,
};
use crate::engine::cpu::{Real, Widths};
use crate::engine::threads::{cut, task_count, team_size, try_for_each};
use crate::engine::{Array, Epilogue, Out, OutputBlock, Result, Site};
use std::ops::Range;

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
    y: Region<T>,
    epilogue: Option<Epilogue<'a>>,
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

impl<'a, T: Real> ConvJob<'a, T> {
    /// `x` is the input in row-major order.
    pub(super) fn forward(
        ForwardConv { widening, shape, epilogue, site, .. }: ForwardConv<'a>,
        x: &'a Array<'_>,
        out: &'a mut Out<'_>,
        nanoseconds: usize,
    ) -> Self {
        assert_eq!(out.shape(), shape.output_sizes());
        let y = Region::row_major(out.as_uninit::<T>().as_mut_ptr().cast(), shape.output_sizes());
        let x = region_of(x, shape.input_sizes());
        Self { shape, widths: Widths::of::<T>(), nanoseconds, site, widening, x, y, epilogue }
    }

    pub fn backward(
        shape: &'a ConvShape,
        x: &'a Array<'_>,
        gradient: &'a Array<'_>,
        site: &'a Site,
    ) -> Self {
        // The weight gradient has as many terms as the forward convolution.
        let nanoseconds = ConvMethod::choose(shape, T::DTYPE).nanoseconds(shape);
        let (x, y) = (region_of(x, shape.input_sizes()), region_of(gradient, shape.output_sizes()));
        Self {
            shape,
            widths: Widths::of::<T>(),
            nanoseconds,
            site,
            widening: None,
            x,
            y,
            epilogue: None,
        }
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

    /// The block's part of the result, or of its gradient.
    pub fn output(&self, block: &ConvBlock) -> Region<T> {
        let first = block.group * self.shape.filters + block.filters.start;
        let planes = self.y.narrowed(0, &block.images).stepped(1, first, block.filters.len(), 1);
        planes.narrowed(2, &block.rows).narrowed(3, &block.columns)
    }

    /// Fills a block of the result from the start of `sums`, which may be larger.
    ///
    /// # Safety
    /// The caller must have the block to itself, and that part of `sums` must be readable.
    pub unsafe fn write(&self, block: &ConvBlock, sums: Region<T>) {
        let output = self.output(block);
        let sums = (0..4).fold(sums, |sums, axis| sums.stepped(axis, 0, output.sizes[axis], 1));
        // SAFETY: the caller vouches for both regions.
        unsafe { output.paste(sums) }
    }

    /// Hands a block to the epilogue. A kernel does so once for each element.
    ///
    /// # Safety
    /// The caller must have this block of the result to itself, and have written all of it.
    pub unsafe fn finish(&self, block: &ConvBlock) {
        if let Some(epilogue) = self.epilogue {
            let output = self.output(block);
            let index = |run: *mut T| (run.addr() - self.y.data.addr()) / size_of::<T>();
            let runs = &mut output.runs().map(index).map(|start| start..start + output.run_len());
            // SAFETY: the runs are disjoint, and make up the caller's block.
            epilogue(unsafe { OutputBlock::new(self.y.data.cast(), T::DTYPE, runs) });
        }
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

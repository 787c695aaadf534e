//! The gradient by the weights: for each tap and filter, a sum over every window.
//!
//! The windows are divided into parts by the shape alone. A task sums one part for some of the
//! filters, and then the parts are added in order, so the bits do not depend on the threads.

use crate::engine::array::chunks;
use crate::engine::conv::{
    BlockGrid, BlockLimits, ConvBlock, ConvJob, ConvShape, Convolution, PixelGrid, PlanarInput,
    Region, im2col, winograd,
};
use std::array::from_fn;

use crate::engine::conv::indirect::{INDIRECT_DEPTH, IndirectGemm, term_table};
use crate::engine::cpu::{MAX_LANES, Widths, with_simd};
use crate::engine::matmul::{Panels, Prefetcher, RhsBlock, dot_products};
use crate::engine::memory::Scratch;
use crate::engine::threads::{
    cut, fixed_task_count, for_each, loop_nanoseconds, task_count, team_size, try_for_each,
};
use crate::engine::{Array, DType, Out, Result, Site};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most filters that a task sums for, so that its part of the gradient stays in cache. If
/// threads would be idle it takes fewer, though each such task then stages the same input.
const FILTERS_PER_TASK: usize = 64;
/// The most parts that the windows of all groups are divided into: one for each of 64 cores.
const MOST_PARTS: usize = 64;
/// The most windows in a block of dot products, each of which ends with a sum over its lanes.
/// Larger blocks would gain little, and leave too few parts.
const MOST_WINDOWS: usize = 1024;

/// Sums that a task has to itself: a row for each tap of each channel, `pitch` apart, with whole
/// vectors for the task's filters.
#[derive(Clone, Copy)]
pub(crate) struct TapSums {
    pub data: *mut f32,
    pub pitch: usize,
}

type AddBlock = unsafe fn(&ConvJob<'_>, &ConvBlock, TapSums) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WeightGradientMethod {
    Im2col,
    DirectFilters,
    DirectWindows,
    Winograd,
}

impl WeightGradientMethod {
    /// The quickest method that sums each tap's own terms, and so is accurate for any data.
    fn direct(shape: &ConvShape) -> Self {
        if shape.filters <= Widths::of::<f32>().lanes {
            Self::DirectWindows
        } else if shape.has_disjoint_windows() || shape.tiles(1) <= INDIRECT_DEPTH {
            // Here im2col copies no more than staging would, or the sums are so short that adding
            // and transposing them afterwards would take much of the time.
            Self::Im2col
        } else {
            Self::DirectFilters
        }
    }
}

/// The gradient of [`conv2d`](crate::engine::conv2d) by `w`, whose shape `out` has. A tap's
/// rounding error is relative to the products that it sums, taking each pixel at its largest
/// channel.
pub fn conv2d_weight_gradient<'o>(
    x: &Array<'_>,
    gradient: &Array<'_>,
    geometry: Convolution,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (dtype, shapes) = (x.dtype(), [x.shape(), out.shape(), gradient.shape()]);
    let Some(shape) = ConvShape::checked([dtype, out.dtype(), gradient.dtype()], shapes, geometry)
    else {
        return Ok(out.zeroed().into_array());
    };
    let (x, gradient) = (x.row_major(site)?, gradient.row_major(site)?);
    if dtype == DType::F32 {
        let job = ConvJob::backward(&shape, &x, &gradient, site);
        // SAFETY: it is a backward job, and `out` has been filled if the sum says so.
        unsafe {
            let method = match winograd::suits_weight_gradient(&job) {
                true => WeightGradientMethod::Winograd,
                false => WeightGradientMethod::direct(&shape),
            };
            if sum_over_windows(method, &job, &mut out)? {
                return Ok(out.assume_filled());
            }
        }
    }
    im2col::weight_gradient(&x, &gradient, &shape, out, site)
}

/// Fills `out`, or returns `false` to leave that to im2col. That is also the answer if an infinity
/// or a NaN may have spread to taps that do not read it.
///
/// # Safety
/// It must be a backward job.
pub(crate) unsafe fn sum_over_windows(
    method: WeightGradientMethod,
    job: &ConvJob<'_>,
    out: &mut Out<'_>,
) -> Result<bool> {
    let (shape @ &ConvShape { groups, filters, .. }, lanes) = (job.shape, job.widths.lanes);
    let windows = PlanarInput::<f32>::windows_in_cache(shape).clamp(INDIRECT_DEPTH, MOST_WINDOWS);
    let (add_block, tile, most_tiles): (AddBlock, _, _) = match method {
        WeightGradientMethod::Im2col => return Ok(false),
        WeightGradientMethod::DirectFilters => (add_across_filters, 1, INDIRECT_DEPTH),
        WeightGradientMethod::DirectWindows => (add_across_windows, 1, windows),
        WeightGradientMethod::Winograd => {
            (winograd::add_block, winograd::TILE, winograd::MOST_TILES)
        }
    };
    let limits = BlockLimits { tile: [tile; 2], most_tiles, filter_unit: filters };
    assert_eq!(out.shape(), shape.weight_sizes());
    let (grid, terms) = (BlockGrid::for_cache(shape, limits), shape.channels * shape.taps());
    let (blocks, pitch) = (grid.len() / groups, filters.next_multiple_of(lanes));
    // Each part has its own sums. Together they take no more memory than the operands do.
    let affordable = shape.tiles(1).saturating_mul(shape.channels + filters) / (terms * pitch);
    let most_parts = MOST_PARTS.div_ceil(groups).min(blocks).min(affordable);
    let parts = fixed_task_count(job.nanoseconds / groups, most_parts);
    let len = (groups * parts).saturating_mul(terms * pitch);
    let scratch = Scratch::<f32>::with_capacity(len, job.site)?;
    // The sums are `[group, part, term, filter]`.
    let sums = |part: usize| scratch.data().wrapping_add(part * terms * pitch);

    let mut width = FILTERS_PER_TASK;
    while width > lanes && groups * parts * filters.div_ceil(width) < team_size(job.nanoseconds) {
        width /= 2;
    }
    let bands = filters.div_ceil(width);
    try_for_each(groups * parts * bands, job.nanoseconds, &|task| {
        let (part, first) = (task / bands, task % bands * width);
        let (data, len) = (sums(part).wrapping_add(first), width.min(pitch - first));
        // SAFETY: these columns of this part's sums are the task's own, and are zeroed first.
        unsafe {
            (0..terms).for_each(|term| data.add(term * pitch).write_bytes(0, len));
            cut(blocks, 1, parts, part % parts).try_for_each(|index| {
                let block = grid.block(part / parts * blocks + index);
                let block = block.with_filters(first..filters.min(first + width));
                add_block(job, &block, TapSums { data, pitch })
            })
        }
    })?;

    let result =
        Region::row_major(out.as_uninit::<f32>().as_mut_ptr().cast(), [groups, filters, 1, terms]);
    let (is_finite, nanoseconds) = (AtomicBool::new(true), loop_nanoseconds(len, 0, 16));
    let pieces = task_count(nanoseconds).div_ceil(groups).min(terms);
    for_each(groups * pieces, nanoseconds, &|task| {
        let (group, some) = (task / pieces, cut(terms, 1, pieces, task % pieces));
        // SAFETY: all sums have been written. No other task has these terms of them or of `out`.
        unsafe {
            let start = |part: usize| sums(group * parts + part).add(some.start * pitch);
            let part = |part| std::slice::from_raw_parts_mut(start(part), some.len() * pitch);
            let total = part(0);
            for other in (1..parts).map(part) {
                total.iter_mut().zip(other).for_each(|(total, sum)| *total += *sum);
            }
            if total.iter().fold(false, |found, sum| found | !sum.is_finite()) {
                is_finite.store(false, Relaxed);
            }
            let total =
                PixelGrid { sizes: [1, 1, some.len()], pitch }.channels_last(start(0), filters);
            result.stepped(0, group, 1, 1).narrowed(3, &some).paste(total);
        }
    });
    Ok(is_finite.into_inner() || method == WeightGradientMethod::DirectFilters)
}

/// Adds a block's terms to `sums`, with one filter in each lane of a vector.
///
/// # Safety
/// It must be a backward job, and the sums must be initialised and made for this block's filters.
unsafe fn add_across_filters(job: &ConvJob<'_>, block: &ConvBlock, sums: TapSums) -> Result<()> {
    let input: PlanarInput = job.stage(block)?;
    let width = block.filters.len().next_multiple_of(job.widths.lanes);
    let grid = PixelGrid { sizes: block.sizes(), pitch: width };
    let gradient = Scratch::<f32>::zeroed(grid.len(), job.site)?;
    // SAFETY: the scratch holds the grid, and a backward job's gradient is readable.
    unsafe { grid.channels_last(gradient.data(), block.filters.len()).paste(job.output(block)) };
    let windows = input.grid.offsets(block.sizes(), [1, 1]);
    let terms = &term_table(windows.iter().enumerate().map(|(i, &at)| [at, i * width]), 1, [0; 2]);
    let (a, rows) = (input.channel(0), &input.term_offsets(job.shape.channels));
    let b = RhsBlock::packed(gradient.data(), [windows.len(), width], width, job.widths.panel);
    let gemm = IndirectGemm { a, rows, terms, c: sums.data, pitch: sums.pitch, accumulates: true };
    // SAFETY: every tap of every window is staged, and the caller vouches for the sums.
    unsafe { gemm.multiply(&b, &mut Prefetcher::at_distance(0)) };
    Ok(())
}

/// Adds a block's terms to `sums`, with one window in each lane of a vector. The gradient is laid
/// out as the input is, with zeros between its rows, so that each sum is one dot product.
///
/// # Safety
/// As for [`add_across_filters`].
unsafe fn add_across_windows(job: &ConvJob<'_>, block: &ConvBlock, sums: TapSums) -> Result<()> {
    // The sums of this many filters and terms, with their operands, fit 16 registers.
    const FILTERS: usize = 4;
    const TERMS: usize = 3;
    let input: PlanarInput = job.stage(block)?;
    let ([images, rows, columns], filters) = (block.sizes(), block.filters.len());
    let len = input.grid.offset(images - 1, rows - 1, columns).next_multiple_of(MAX_LANES);
    let (plane, terms) = (Panels::<f32>::row_width(len), input.term_offsets(job.shape.channels));
    let gradient = Scratch::<f32>::zeroed(filters * plane, job.site)?;
    // SAFETY: each plane has room for the block's windows, and every vector starts in `input`.
    unsafe {
        input.grid.planar(gradient.data(), filters, plane).paste(job.output(block));
        for some in chunks(0..filters, FILTERS) {
            // The last filter and the last term stand in for any that are missing.
            let row = |i: usize| gradient[(some.start + i).min(some.end - 1) * plane..].as_ptr();
            for (index, terms) in terms.chunks(TERMS).enumerate() {
                let tap =
                    |i: usize| input.channel(0).add(terms[i.min(terms.len() - 1)]).cast_const();
                let (few, many): ([_; FILTERS], _) = (from_fn(row), from_fn(tap));
                let totals = with_simd!(|simd, _| match some.len() {
                    1 => [dot_products::<_, _, 1, _, 2>(simd, [few[0]], many, len, 0)[0]; FILTERS],
                    _ => dot_products::<_, _, FILTERS, TERMS, 1>(simd, few, many, len, 0),
                });
                for (filter, totals) in some.clone().zip(totals) {
                    for (term, total) in (index * TERMS..).zip(&totals[..terms.len()]) {
                        *sums.data.add(term * sums.pitch + filter) += total;
                    }
                }
            }
        }
    }
    Ok(())
}

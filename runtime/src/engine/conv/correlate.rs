//! The gradient by the filters: for each tap and filter, a sum over every window.
//!
//! The patches are dealt into parts by the shape alone. A task adds up one part for a band of
//! filters, and then the parts are added in order.

use super::direct::windows_in_frame;
use super::frame::{Frame, Rows};
use super::gathered::{Gathered, next_terms};
use super::patch::{Cuts, Job, Patch, Patches};
use super::pixels::{Grid, Pixels};
use super::shape::Shape;
use super::{outliers, transformed};
use crate::engine::Result;
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, with_simd};
use crate::engine::matmul::{Panels, Prefetcher, RhsBlock, dot_products};
use crate::engine::memory::Scratch;
use crate::engine::threads::{cut, try_for_each};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most filters that one task sums for.
const BAND: usize = 64;
/// Parts are made until there are this many tasks.
const TASKS: usize = 16;
/// The windows that tiles sum in registers.
const DEPTH: usize = 256;

/// Fills `out`, which has the filters' shape, from the gradient that stands in for the job's `y`.
/// If it returns `false`, an infinity may have spread, and `out` must be computed another way.
///
/// # Safety
/// The job's `x` and `y` must be readable, and `out` exclusive.
pub(super) unsafe fn run(job: &Job<'_>, out: *mut f32) -> Result<bool> {
    let (Shape { groups, channels, filters, .. }, lanes) = (job.shape, job.widths.lanes);
    let (terms, bands) = (channels * job.shape.taps(), filters.div_ceil(BAND));
    let in_tiles = filters > lanes;
    let cells =
        windows_in_frame(&job.shape).clamp(DEPTH, if in_tiles { 2 * DEPTH } else { 4 * DEPTH });
    let transforms = transformed::suits(&job.shape)
        // SAFETY: the caller's promise, and the shape suits.
        && unsafe { outliers::suit_weight_gradient::<{ transformed::CELL }>(job) };
    let (cell, cells) =
        if transforms { (transformed::CELL, transformed::CELLS) } else { (1, cells) };
    let patches = Patches::new(&job.shape, Cuts { cell, cells, filters, heavy_filters: false });
    let each = patches.len() / groups;
    let parts = TASKS.div_ceil(groups * bands).min(each);

    // Each task's sums are `[term, filter]`.
    let pitch = filters.min(BAND).next_multiple_of(lanes);
    let scratch = Scratch::<f32>::with_capacity(
        (groups * bands * parts).saturating_mul(terms * pitch),
        job.site,
    )?;
    let (start, out) = (scratch.data().expose_provenance(), out.expose_provenance());
    let sums = |task: usize| {
        std::ptr::with_exposed_provenance_mut::<f32>(start).wrapping_add(task * terms * pitch)
    };
    let band = |index: usize| index % bands * BAND..filters.min(index % bands * BAND + BAND);
    try_for_each(groups * bands * parts, job.nanoseconds, &|task| {
        // SAFETY: the caller's promise. These sums are the task's own.
        unsafe {
            sums(task).write_bytes(0, terms * pitch);
            cut(each, 1, parts, task % parts).try_for_each(|index| {
                let patch = Patch {
                    filters: band(task / parts),
                    ..patches.get(task / parts / bands * each + index)
                };
                if transforms {
                    return transformed::add(job, &patch, sums(task), pitch);
                }
                let add = if in_tiles { add_tiles } else { add_dots };
                add(job, &patch, &Frame::stage(job, &patch)?, sums(task), pitch)
            })
        }
    })?;

    let (layout, finite) = (Pixels::dense(terms, pitch), AtomicBool::new(true));
    try_for_each(groups * bands, groups * filters * terms * parts / 16, &|index| {
        // SAFETY: every task has written its sums, and these are the band's own, as are its filters.
        unsafe {
            let all = std::slice::from_raw_parts_mut(sums(index * parts), parts * terms * pitch);
            let (total, others) = all.split_at_mut(terms * pitch);
            for part in others.chunks_exact(terms * pitch) {
                total.iter_mut().zip(part).for_each(|(total, sum)| *total += sum);
            }
            let may_spread = transforms || !in_tiles;
            if may_spread && total.iter().fold(false, |found, sum| found | !sum.is_finite()) {
                finite.store(false, Relaxed);
            }
            for vector in chunks(band(index), lanes) {
                let first = (index / bands * filters + vector.start) * terms;
                let target = std::ptr::with_exposed_provenance_mut::<f32>(out).add(first);
                layout.to_planes(total[vector.start % BAND..].as_ptr(), vector.len(), target);
            }
        }
        Ok(())
    })?;
    Ok(finite.into_inner())
}

/// With a filter in each lane.
unsafe fn add_tiles(
    job: &Job<'_>,
    patch: &Patch,
    frame: &Frame,
    sums: *mut f32,
    pitch: usize,
) -> Result<()> {
    let (lanes, [images, rows, columns]) = (job.widths.lanes, patch.sizes());
    let grid = Grid { rows, columns, pitch };
    let gradient = Scratch::<f32>::zeroed(grid.len(images), job.site)?;
    let (pixels, taps) = (Pixels::of_output(job, patch, grid), frame.terms(job.shape.channels));
    let windows = frame.grid.slots(patch.sizes(), [1, 1]);
    // SAFETY: as for `run`. Every tap of every window is in the frame.
    unsafe {
        for vector in chunks(patch.filters.clone(), lanes) {
            let planes = job.output(patch.images.start, patch.group, vector.start);
            pixels.to_vectors(planes, vector.len(), gradient.data().add(vector.start % BAND));
        }
        for some in chunks(0..windows.len(), even_chunk(windows.len(), DEPTH, 1)) {
            let sizes = [some.len(), patch.filters.len().next_multiple_of(lanes)];
            let block = RhsBlock::packed(
                gradient.data().add(some.start * pitch),
                sizes,
                pitch,
                job.widths.panel,
            );
            let (a, terms) =
                (frame.scratch.data().add(windows[some.start]), &next_terms(&windows[some], pitch));
            Gathered { a, rows: &taps, terms, c: sums, pitch, adds: true }
                .multiply(&block, Prefetcher::at_distance(1024));
        }
    }
    Ok(())
}

/// With a window in each lane. The gradient is laid out as the frame is, with zeros between rows.
unsafe fn add_dots(
    job: &Job<'_>,
    patch: &Patch,
    frame: &Frame,
    sums: *mut f32,
    pitch: usize,
) -> Result<()> {
    let ([images, rows, columns], filters) = (patch.sizes(), patch.filters.len());
    let len = (frame.grid.slot(images - 1, rows - 1, 0) + columns).next_multiple_of(MAX_LANES);
    let (plane, width) = (Panels::<f32>::row_width(len), job.shape.sides[1].output);
    let gradient = Scratch::<f32>::zeroed(filters * plane, job.site)?;
    let copy = Rows {
        counts: [filters, rows, columns],
        from: [job.shape.output_plane(), width, 1],
        to: [plane, frame.grid.columns],
    };
    let (corner, taps) =
        (patch.sides[0].start * width + patch.sides[1].start, frame.terms(job.shape.channels));
    // SAFETY: as for `run`. Every vector starts in the frame.
    unsafe {
        for (position, image) in patch.images.clone().enumerate() {
            let source = job.output(image, patch.group, 0).add(corner);
            copy.run(source, gradient.data().add(frame.grid.slot(position, 0, 0)));
        }
        for some in chunks(0..filters, 4) {
            let few: [_; 4] = std::array::from_fn(|i| {
                gradient.data().add((some.start + i).min(some.end - 1) * plane).cast_const()
            });
            for (index, taps) in taps.chunks(3).enumerate() {
                let many = [0, 1, 2]
                    .map(|i| frame.scratch.data().add(taps[i.min(taps.len() - 1)]).cast_const());
                let totals = with_simd!(|simd, _| match some.len() {
                    1 => [dot_products::<_, f32, 1, 3, 2>(simd, [few[0]], many, len, 0)[0]; 4],
                    _ => dot_products::<_, f32, 4, 3, 1>(simd, few, many, len, 0),
                });
                for (filter, totals) in some.clone().zip(totals) {
                    for (tap, total) in totals[..taps.len()].iter().enumerate() {
                        *sums.add((3 * index + tap) * pitch + filter) += total;
                    }
                }
            }
        }
    }
    Ok(())
}

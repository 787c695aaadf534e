//! 3 by 3 filters with fewer multiplications: 36 for each cell of 4 by 4 results, or 16 for one of
//! 2 by 2. Each point of the transforms is a product of `[cells, channels]` and `[channels, filters]`.

use super::filters::{CHANNELS, Filters, Part};
use super::patch::{Cuts, Job, Patch};
use super::pixels::{Grid, Pixels};
use super::transforms::{FILTER, INPUT, OUTPUT, transform, zero};
use super::{direct, elements, outliers, passing};
use crate::engine::array::{Axes, chunks};
use crate::engine::cpu::{TILE_ROWS, with_simd};
use crate::engine::matmul::{
    Matrix, Panels, PrefetchRegion, Prefetcher, RhsBlock, Update, multiply_rows,
};
use crate::engine::memory::Scratch;
use crate::engine::{Array, Result};
use fearless_simd::{SimdBase, SimdFloat};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The transformed pixels and products that a patch should have at most.
const ELEMENTS: usize = 128 << 10;

/// Fills the result, or returns `false` if it must be computed directly: outliers are too many, or
/// an infinity or a NaN has spread over its whole cell.
///
/// # Safety
/// The job must be live, with 3 by 3 filters `w` and no stride or dilation. Only for cells of 4 can
/// the filters be transformed in `PASSING`.
pub(super) unsafe fn run<const CELL: usize, const PASSING: bool>(
    job: &Job<'_>,
    w: &Array<'_>,
) -> Result<bool> {
    let (shape, width, points) = (&job.shape, job.widths.panel, (CELL + 2) * (CELL + 2));
    // SAFETY: the caller's promise.
    let Some(repairs) = (unsafe { outliers::repairs::<CELL>(job) }) else { return Ok(false) };
    // SAFETY: the caller's promise.
    let filters = unsafe {
        match PASSING {
            true => Filters::of_taps(job, w, job.widths.lanes),
            false => {
                Filters::new(job, w, [points, width], &|part| transform_filters::<CELL>(job, part))
            }
        }
    }?;
    let all = shape.images * shape.output_plane() / (CELL * CELL);
    let heavy_filters = shape.filters > 2 * all;
    // Filters that do not stay in cache must be used for many cells each time that they pass.
    let fewest = if points * shape.channels * shape.filters > 4 * ELEMENTS { 64 } else { 24 };
    let cells = (ELEMENTS / points / (shape.channels + width)).max(fewest);
    let finite = AtomicBool::new(true);
    job.run(Cuts { cell: CELL, cells, filters: width, heavy_filters }, &|patch| {
        // SAFETY: the caller's promise.
        if finite.load(Relaxed) && !unsafe { compute::<CELL>(job, patch, &filters, PASSING)? } {
            finite.store(false, Relaxed);
        }
        Ok(())
    })?;
    let finite = finite.into_inner();
    if finite && !repairs.is_empty() {
        let job = &Job { only: Some(&repairs), ..*job };
        // SAFETY: the caller's promise. The repairs are disjoint parts of the result.
        unsafe { direct::across_windows(job, elements(&w.row_major(job.site)?))? };
    }
    Ok(finite)
}

/// Writes a part of a panel that is `[point, channel, filter]`.
unsafe fn transform_filters<const CELL: usize>(job: &Job<'_>, part: &Part<'_>) -> Result<()> {
    let (lanes, width) = (job.widths.lanes, job.widths.panel);
    let taps = Scratch::<f32>::with_capacity(CHANNELS * 9 * width, job.site)?;
    // SAFETY: as for `run`. The scratch holds a part, and these rows of the panel are its own.
    unsafe {
        part.pack(taps.data());
        with_simd!(|simd, _| for (row, channel) in part.channels.clone().enumerate() {
            for filters in chunks(0..width, lanes) {
                let from = taps.data().add(row * 9 * width + filters.start);
                let to = part.panel.add(channel * width + filters.start);
                let point = job.shape.channels * width;
                transform::<_, CELL, FILTER>(
                    simd,
                    (from, [3 * width, width]),
                    (to, [(CELL + 2) * point, point]),
                );
            }
        });
    }
    Ok(())
}

unsafe fn compute<const CELL: usize>(
    job: &Job<'_>,
    patch: &Patch,
    filters: &Filters,
    passing: bool,
) -> Result<bool> {
    let (lanes, width, depth) = (job.widths.lanes, job.widths.panel, job.shape.channels);
    let ([images, rows, columns], side) = (patch.sizes(), CELL + 2);
    let counts = [images, rows.div_ceil(CELL), columns.div_ceil(CELL)];
    let grid = Grid { rows: counts[1] * CELL + 2, columns: counts[2] * CELL + 2, pitch: lanes };
    let (frame, mut cells) =
        (Scratch::<f32>::zeroed(grid.len(images), job.site)?, grid.slots(counts, [CELL; 2]));
    if passing {
        // The first cell stands in for any that are missing, and is computed again.
        cells.resize(cells.len().next_multiple_of(passing::CELLS), cells[0]);
    }
    let grouped = passing::Cells { count: cells.len(), channels: depth, lanes };
    let in_frame = [grid.slot(0, 1, 0), lanes];
    // Both are `[point, cell, channel]`, unless `a` is `grouped`.
    let pitches = [depth, if passing { lanes } else { width.min(patch.filters.len()) }]
        .map(|len| len.next_multiple_of(lanes));
    let [a_point, c_point] = pitches.map(|pitch| Panels::<f32>::row_width(cells.len() * pitch));
    let a = Scratch::<f32>::with_capacity(side * side * a_point, job.site)?;
    let c = Scratch::<f32>::with_capacity(side * side * c_point, job.site)?;

    let input = Pixels::of_input(job, patch, grid);
    for channels in chunks(0..depth, lanes) {
        // SAFETY: as for `run`. Each scratch was sized for these cells.
        unsafe {
            let planes = job.input(patch.images.start, patch.group, channels.start);
            input.to_vectors(planes, channels.len(), frame.data());
            with_simd!(|simd, _| for (cell, &slot) in cells.iter().enumerate() {
                let to = match passing {
                    true => (a.data().add(grouped.offset(cell, channels.start)), grouped.steps()),
                    false => (
                        a.data().add(cell * pitches[0] + channels.start),
                        [side * a_point, a_point],
                    ),
                };
                transform::<_, CELL, INPUT>(simd, (frame.data().add(slot), in_frame), to);
            });
        }
    }

    let (output, mut finite) = (Pixels::of_output(job, patch, grid), true);
    let [a_rows, c_rows] = pitches.map(|pitch| Axes::single(cells.len(), pitch as isize));
    let columns = &Axes::none();
    for panel in chunks(patch.filters.clone(), width) {
        // SAFETY: as above. The products are written in whole vectors.
        unsafe {
            for point in (0..side * side).filter(|_| !passing) {
                let b = filters.panel(patch.group, panel.start).add(point * depth * width);
                let block =
                    RhsBlock::packed(b, [depth, panel.len().next_multiple_of(lanes)], width, 0);
                let next = PrefetchRegion::new(b.add(depth * width), 1, depth * width, 0);
                let ahead =
                    &mut Prefetcher::covering(next, depth * cells.len().div_ceil(TILE_ROWS));
                let a = Matrix { data: a.data().add(point * a_point), rows: &a_rows, columns };
                let c = Matrix { data: c.data().add(point * c_point), rows: &c_rows, columns };
                multiply_rows((a, 0), &block, (c, 0..cells.len()), Update::Overwrite, ahead);
            }
            for vector in chunks(panel.clone(), lanes) {
                let products = c.data().add(if passing { 0 } else { vector.start - panel.start });
                if passing {
                    let (filters, c_steps) =
                        (filters.panel(patch.group, vector.start), [c_point, pitches[1]]);
                    passing::Product { cells: grouped, a: a.data(), filters, c: products, c_steps }
                        .run();
                }
                finite &= with_simd!(|simd, _| {
                    // Zero times a total is NaN unless all of its terms are finite.
                    let mut zero = zero(simd);
                    for (cell, &slot) in cells.iter().enumerate() {
                        let from = (products.add(cell * pitches[1]), [side * c_point, c_point]);
                        let total = transform::<_, CELL, OUTPUT>(
                            simd,
                            from,
                            (frame.data().add(slot), in_frame),
                        );
                        zero = total.mul_add(0.0, zero);
                    }
                    zero.reduce_sum() == 0.0
                });
                let planes = job.output(patch.images.start, patch.group, vector.start);
                output.to_planes(frame.data(), vector.len(), planes);
            }
        }
    }
    Ok(finite)
}

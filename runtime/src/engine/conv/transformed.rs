//! The gradient by 3 by 3 filters, with Winograd's 36 multiplications for each cell of 4 by 4.
//!
//! It is `winograd` transposed: each point is a product of `[channels, cells]` and `[cells, filters]`.

use super::patch::{Job, Patch};
use super::pixels::{Grid, Pixels};
use super::shape::Shape;
use super::transforms::{GRADIENT, INPUT, POINTS, TAPS, transform};
use crate::engine::Result;
use crate::engine::array::{Axes, chunks};
use crate::engine::cpu::with_simd;
use crate::engine::matmul::{Matrix, Panels, Prefetcher, RhsBlock, Update, multiply_rows};
use crate::engine::memory::Scratch;

/// The side of a cell.
pub(super) const CELL: usize = 4;
/// The cells of a patch, whose transforms then fit the second-level cache.
pub(super) const CELLS: usize = 32;

/// Whether this is quicker than summing each window's own terms.
pub(super) fn suits(shape: &Shape) -> bool {
    let plain = shape.sides.iter().all(|side| [side.taps, side.stride, side.dilation] == [3, 1, 1]);
    let cells: usize = shape.sides.iter().map(|side| side.output.div_ceil(CELL)).product();
    let filled = 2 * shape.output_plane() >= CELL * CELL * cells;
    plain && filled && shape.channels.min(shape.filters) >= 16 && shape.images * cells >= CELLS / 2
}

/// Adds a patch's terms to `sums`, which is `[channel, tap, filter]` with rows `pitch` apart. An
/// infinity or a NaN spreads to every tap.
///
/// # Safety
/// The job's `x` and `y` must be readable, and its shape one that this [`suits`]. The sums must be
/// exclusive and initialised, with whole vectors for the patch's filters.
pub(super) unsafe fn add(job: &Job<'_>, patch: &Patch, sums: *mut f32, pitch: usize) -> Result<()> {
    let (lanes, [images, rows, columns]) = (job.widths.lanes, patch.sizes());
    let counts = [images, rows.div_ceil(CELL), columns.div_ceil(CELL)];
    let grid = Grid { rows: counts[1] * CELL + 2, columns: counts[2] * CELL + 2, pitch: lanes };
    let (cells, in_frame) = (grid.slots(counts, [CELL; 2]), [grid.slot(0, 1, 0), lanes]);
    let width = patch.filters.len().next_multiple_of(lanes);
    // For each point: `[cell, channel]`, `[cell, filter]` and `[channel, filter]`.
    let points =
        [cells.len() * lanes, cells.len() * width, lanes * width].map(Panels::<f32>::row_width);
    let [a, b, c] =
        points.map(|point| Scratch::<f32>::with_capacity(POINTS * POINTS * point, job.site));
    let (a, b, c) = (a?, b?, c?);
    let [in_a, in_b, in_c] = points.map(|point| [POINTS * point, point]);

    let (frame, gradient) =
        (Scratch::<f32>::zeroed(grid.len(images), job.site)?, Pixels::of_output(job, patch, grid));
    for filters in chunks(patch.filters.clone(), lanes) {
        let to = b.data().wrapping_add(filters.start - patch.filters.start);
        // SAFETY: the caller's promise. Each scratch was sized for these cells.
        unsafe {
            let planes = job.output(patch.images.start, patch.group, filters.start);
            gradient.to_vectors(planes, filters.len(), frame.data());
            with_simd!(|simd, _| for (cell, &slot) in cells.iter().enumerate() {
                transform::<_, CELL, GRADIENT>(
                    simd,
                    (frame.data().add(slot), in_frame),
                    (to.add(cell * width), in_b),
                );
            });
        }
    }

    // SAFETY: the frame has this many elements. Those that the input leaves are its padding.
    unsafe { frame.data().write_bytes(0, grid.len(images)) };
    let input = Pixels::of_input(job, patch, grid);
    let [a_rows, a_columns, c_rows, c_columns] =
        &[(lanes, 1), (cells.len(), lanes), (lanes, width), (width, 1)]
            .map(|(len, step)| Axes::single(len, step as isize));
    let taps = Scratch::<f32>::with_capacity(9 * width, job.site)?;
    for channels in chunks(0..job.shape.channels, lanes) {
        // SAFETY: as above. The products, and then the taps, are written in whole vectors.
        unsafe {
            let planes = job.input(patch.images.start, patch.group, channels.start);
            input.to_vectors(planes, channels.len(), frame.data());
            with_simd!(|simd, _| for (cell, &slot) in cells.iter().enumerate() {
                transform::<_, CELL, INPUT>(
                    simd,
                    (frame.data().add(slot), in_frame),
                    (a.data().add(cell * lanes), in_a),
                );
            });
            for point in 0..POINTS * POINTS {
                let block = RhsBlock::packed(
                    b.data().add(point * in_b[1]),
                    [cells.len(), width],
                    width,
                    job.widths.panel,
                );
                let a = Matrix {
                    data: a.data().add(point * in_a[1]),
                    rows: a_rows,
                    columns: a_columns,
                };
                let c = Matrix {
                    data: c.data().add(point * in_c[1]),
                    rows: c_rows,
                    columns: c_columns,
                };
                let ahead = &mut Prefetcher::at_distance((in_b[1] * size_of::<f32>()) as isize);
                multiply_rows((a, 0), &block, (c, 0..channels.len()), Update::Overwrite, ahead);
            }
            with_simd!(|simd, _| for (row, channel) in channels.clone().enumerate() {
                for filter in (0..width).step_by(lanes) {
                    let to = (taps.data().add(filter), [3 * width, width]);
                    transform::<_, CELL, TAPS>(
                        simd,
                        (c.data().add(row * width + filter), in_c),
                        to,
                    );
                }
                for tap in 0..9 {
                    let sums = std::slice::from_raw_parts_mut(
                        sums.add((9 * channel + tap) * pitch),
                        width,
                    );
                    let terms = std::slice::from_raw_parts(taps.data().add(tap * width), width);
                    for (sum, term) in sums.iter_mut().zip(terms) {
                        *sum += term;
                    }
                }
            });
        }
    }
    Ok(())
}

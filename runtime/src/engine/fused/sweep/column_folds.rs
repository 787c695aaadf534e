//! Sweeps that fold columns. A *slab* of consecutive batches gives one row of partial results, and
//! those rows are then reduced. Slabs do not depend on the threads, so neither does the result.

use super::batches::{BatchForm, BatchPlan};
use super::pass::CHUNK;
use super::program::MAX_SLOTS;
use super::runner::BatchRunner;
use crate::engine::fused::reduce::{Folder, Partial, TermRows, fill_with_identity, reduce};
use crate::engine::{Out, Result, Site, threads};
use arrayvec::ArrayVec;

/// The most batches in a slab. Their terms are added one after another, so rounding errors grow
/// with this number, while the cost of starting and ending slabs shrinks.
const LONGEST_SLAB: usize = 64;
/// The most tasks that are made for the threads' sake: one for each of 64 cores.
const MOST_TASKS: usize = 64;

#[inline(never)]
pub(super) fn run(plan: &BatchPlan<'_>, site: &Site) -> Result<()> {
    let (folds, [rows, cols]) = (&plan.program.column_folds, plan.loops());
    let out = |operand: usize| &plan.outs.arrays[operand - plan.inputs.len()];
    let row_tiles = plan.nest.tiles(0..plan.nest.loops.len() - 1);
    // A power of two is shared evenly by the usual numbers of cores.
    let tasks = 1usize << threads::fixed_task_count(plan.nanoseconds(), MOST_TASKS).ilog2();
    let slabs = tasks.div_ceil(cols.tiles).max(row_tiles.div_ceil(LONGEST_SLAB)).min(row_tiles);
    let mut partials = ArrayVec::<_, MAX_SLOTS>::new();
    for &(operand, _) in folds {
        partials.push(Out::temporary(
            out(operand).dtype(),
            &[slabs as i64, cols.size as i64],
            site,
        )?);
    }
    // A task is one slab of one strip of columns. Each row of a batch has accumulators of its own.
    let run_task = |runner: &mut BatchRunner<'_>, slab: usize, strip: usize| {
        let width = cols.step.min(cols.size - strip * cols.step);
        let stride = if plan.form == BatchForm::Flat { width } else { width.max(CHUNK) };
        // SAFETY: each task has its own batches and its own part of each row of partials. A buffer
        // holds a batch, and at least one chunk.
        unsafe {
            for &(operand, reduction) in folds {
                let len = (rows.step * stride).max(CHUNK);
                fill_with_identity(reduction, out(operand).dtype(), runner.buffer(operand), len);
            }
            runner
                .run(threads::cut(row_tiles, 1, slabs, slab).map(|tile| tile * cols.tiles + strip));
            for (&(operand, reduction), partial) in
                folds.iter().zip(&partials).filter(|_| width > 0)
            {
                let (start, stride) = (runner.buffer(operand), stride as isize);
                let terms = TermRows { start, stride, rows: rows.step, cols: width, first: 0 };
                let offset = (slab * cols.size + strip * cols.step) * partial.dtype().width();
                let results = Partial::values(partial.data().as_ptr().add(offset));
                (Folder::of_floats(reduction, partial.dtype()).columns)(&terms, results);
            }
        }
    };
    threads::try_for_ranges(slabs * cols.tiles, plan.nanoseconds(), &|tasks| {
        BatchRunner::with(plan, site, |runner| {
            tasks.for_each(|task| run_task(runner, task / cols.tiles, task % cols.tiles))
        })
    })?;
    for (&(operand, reduction), partial) in folds.iter().zip(partials) {
        let (out, folder) = (out(operand), Folder::of_floats(reduction, partial.dtype()));
        // SAFETY: the tasks have filled every row of partials, and nothing else writes this result.
        unsafe { reduce(folder, &partial.assume_filled(), 1, out.part(0, *out.layout())) };
    }
    Ok(())
}

//! A *sweep* is a fused loop of several passes over a *batch* of rows that stays in the L1 cache.
//!
//! A pass stores several values, perhaps over its own inputs, and folds others along rows or down
//! columns. So a softmax or a norm reads and writes memory once, and so does an optimiser's update.
//!
//! | File | What it does |
//! |---|---|
//! | `pass` | The inner loop of a pass, which is compiled for each kernel |
//! | `outputs`, `folds` | What that loop does with each value: it stores it or folds it |
//! | `program` | Checks the passes against one another and against the arrays |
//! | `batches` | Cuts the rows into batches, and flattens or transposes short rows |
//! | `runner` | Runs batches on one thread, and packs the operands that need it |
//! | `column_folds` | Shares a sweep that folds columns among threads |
//! | `long_rows` | Shares each pass over a very long row among threads |

mod batches;
mod column_folds;
mod folds;
mod long_rows;
mod outputs;
mod pass;
mod program;
mod runner;
#[cfg(test)]
mod tests;

pub use folds::{ColumnFold, RowFold};
pub use outputs::Stored;
pub use pass::{Batch, Pass};

use super::reduce::fill_with_identity;
use crate::engine::array::{Layout, MAX_INPUTS, assert_broadcasts};
use crate::engine::{Array, Destination, Out, Result, Site, threads};
use arrayvec::ArrayVec;
use batches::BatchPlan;
use program::Program;
use runner::BatchRunner;

/// Where one result of a sweep goes.
pub enum Place<'o> {
    /// It has the sweep's shape, or else an element for each row or for each column.
    New(Out<'o>),
    /// Over an input, if nothing else sees that.
    Over(Array<'o>, Destination),
}

/// The results of a sweep.
#[derive(Clone, Copy)]
struct SweepOuts<'a> {
    arrays: &'a [Out<'a>],
    /// For each, a mask with a bit for the input that it overwrites, if any.
    overwritten: &'a [u64],
    /// How many of them lie side by side in each row of one larger array, or else 1.
    side_by_side: usize,
}

/// Runs `passes` over the rows of `shape`, to which `inputs` broadcast.
#[inline]
pub fn sweep<'o, const N: usize>(
    passes: &[Pass<'_>],
    shape: &[i64],
    inputs: &[&Array<'_>],
    places: [Place<'o>; N],
    site: &Site,
) -> Result<[Array<'o>; N]> {
    let (mut outs, mut replaced) = (ArrayVec::<_, N>::new(), ArrayVec::<_, N>::new());
    let mut overwritten = [0; N];
    for (place, overwritten) in places.into_iter().zip(&mut overwritten) {
        outs.push(match place {
            Place::New(out) => out,
            Place::Over(mut array, destination) => {
                *overwritten = 1 << (inputs.len() + replaced.len());
                // SAFETY: only the sweep reads the array from here on.
                let out = unsafe { Out::replacing(&mut array, destination, site) }?;
                replaced.push(array);
                out
            }
        });
    }
    let all = SweepOuts { arrays: &outs, overwritten: &overwritten, side_by_side: 1 };
    fill(passes, shape, inputs, &replaced, all, site)?;
    let mut outs = outs.into_iter();
    // SAFETY: `fill` has checked that a pass writes each out, and has run it on every row.
    Ok(std::array::from_fn(|_| unsafe { outs.next().expect("`N` outs").assume_filled() }))
}

/// Like [`sweep`] with `N` results of its shape, which are concatenated along the last axis of `out`.
#[inline]
pub fn sweep_joined<'o, const N: usize>(
    passes: &[Pass<'_>],
    shape: &[i64],
    inputs: &[&Array<'_>],
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (mut part, last) = (*out.layout(), shape.len() - 1);
    let cols = part.sizes()[last] / N;
    assert!(part.sizes().len() == shape.len() && part.sizes()[last] == N * cols);
    part.shrink(last, cols);
    let step = if part.len() == 0 { 0 } else { cols };
    // SAFETY: the parts lie side by side within `out`, and `fill` is told so.
    let parts: [_; N] =
        std::array::from_fn(|index| unsafe { out.part((index * step) as isize, part) });
    let all = SweepOuts { arrays: &parts, overwritten: &[0; N], side_by_side: N };
    fill(passes, shape, inputs, &[], all, site)?;
    drop(parts);
    // SAFETY: `fill` has written each part, and they make up the whole.
    Ok(unsafe { out.assume_filled() })
}

fn fill(
    passes: &[Pass<'_>],
    shape: &[i64],
    borrowed: &[&Array<'_>],
    replaced: &[Array<'_>],
    outs: SweepOuts<'_>,
    site: &Site,
) -> Result<()> {
    let mut inputs = ArrayVec::<&Array<'_>, MAX_INPUTS>::new();
    inputs.extend(borrowed.iter().copied().chain(replaced));
    let whole = Layout::row_major(shape.iter().map(|&size| size as usize));
    let (shape, last) = (whole.sizes(), shape.len() - 1);
    assert_broadcasts(&inputs, shape);
    let mut program = Program::default();
    program.check(passes, shape, &inputs, outs);
    // Rows of no elements still have row folds, which the passes write.
    if shape[..last].contains(&0) || (shape[last] == 0 && !program.folds_rows) {
        for &(operand, reduction) in &program.column_folds {
            let out = &outs.arrays[operand - inputs.len()];
            // SAFETY: an out is exclusive and row-major.
            unsafe { fill_with_identity(reduction, out.dtype(), out.data().as_ptr(), shape[last]) };
        }
        return Ok(());
    }
    let mut plan = BatchPlan::new(&program, &inputs, outs);
    plan.cut(&whole);
    if !program.column_folds.is_empty() {
        return column_folds::run(&plan, site);
    }
    if long_rows::suits(&plan) {
        return long_rows::run(&plan, site);
    }
    threads::try_for_ranges(plan.nest.tiles(plan.nest.all()), plan.nanoseconds(), &|batches| {
        // SAFETY: each task has batches of its own.
        BatchRunner::with(&plan, site, |runner| unsafe { runner.run(batches) })
    })
}

//! Sweeps that fold rows too long for any cache, such as one softmax over a million scores. Threads
//! share each pass over a row in *spans*, whose folds are then reduced. Spans depend only on the
//! length of a row, so the result does not depend on the threads or on the other rows.

use super::batches::{BatchForm, BatchPlan};
use super::outputs::OutputKind;
use super::pass::{CHUNK, PassArgs};
use super::program::{CheckedPass, MAX_SLOTS, SweepOperand};
use crate::element::with_type;
use crate::engine::array::{Patch, elements};
use crate::engine::cpu::non_temporal;
use crate::engine::fused::combine::{Combine, FoldFloat, MAX, MIN, Reduction, SUM};
use crate::engine::fused::inputs::StridedPtr;
use crate::engine::{Out, Result, Site, threads};
use arrayvec::ArrayVec;
use std::mem::MaybeUninit;

/// The elements in a span. Even the cheapest pass takes a microsecond for them, which hides the
/// cost of starting it.
const SPAN: usize = 512 * CHUNK;
/// A row of fewer spans is over before other threads could join in.
const FEWEST_SPANS: usize = 4;

/// Whether each batch is one long row, which passes can read where it lies.
pub(super) fn suits(plan: &BatchPlan<'_>) -> bool {
    let ([rows, cols], operands) = (plan.loops(), &plan.program.operands);
    let is_direct = |input: usize| !operands[input].has_columns || plan.strides(input)[1] == 1;
    plan.program.folds_rows
        && plan.form == BatchForm::Rows
        && rows.step == 1
        && cols.step >= FEWEST_SPANS * SPAN
        && (0..plan.inputs.len()).all(is_direct)
}

/// Panics unless the plan [`suits`], and folds no column.
#[inline(never)]
pub(super) fn run(plan: &BatchPlan<'_>, site: &Site) -> Result<()> {
    assert!(suits(plan) && plan.program.column_folds.is_empty());
    let (nest, cols) = (&plan.nest, plan.loops()[1].size);
    let rows = nest.tiles(nest.all());
    threads::try_for_each(rows, plan.nanoseconds(), &|row| {
        let (mut patch, mut temporaries) = (Patch::default(), ArrayVec::<_, MAX_SLOTS>::new());
        nest.locate(nest.all(), row, &mut patch);
        let mut starts = ArrayVec::new();
        for (index, operand) in plan.program.operands.iter().enumerate() {
            if operand.is_in_array {
                starts.push(plan.address(index, &patch));
            } else {
                let len = if operand.has_columns { cols as i64 } else { 1 };
                let temporary = Out::temporary(operand.dtype, &[len], site)?;
                starts.push(temporary.data().as_ptr());
                temporaries.push(temporary);
            }
        }
        let nanoseconds = plan.nanoseconds() / rows / plan.program.passes.len();
        let row = LongRow { plan, starts, cols, nanoseconds };
        // SAFETY: no other task has this row, and the passes run in their order.
        plan.program.passes.iter().try_for_each(|pass| unsafe { row.run(pass, site) })
    })
}

/// The fold of a row, from those of its spans. A sum is kept in an `f64`, as it is within a span.
fn combined<T: FoldFloat>(reduction: Reduction, partials: &[T]) -> T {
    let combine = match reduction {
        Reduction::Sum => f64::combine::<SUM>,
        Reduction::Max => f64::combine::<MAX>,
        Reduction::Min => f64::combine::<MIN>,
        _ => unreachable!("no pass folds by {reduction:?}"),
    };
    T::of(partials.iter().map(|&partial| partial.into()).reduce(combine).expect("a span"))
}

struct LongRow<'a> {
    plan: &'a BatchPlan<'a>,
    /// Where each operand has this row, or its one element for the row.
    starts: ArrayVec<*mut u8, MAX_SLOTS>,
    cols: usize,
    /// Of an average pass.
    nanoseconds: usize,
}

// SAFETY: it only describes memory, and each use of that memory is `unsafe`.
unsafe impl Sync for LongRow<'_> {}

impl LongRow<'_> {
    /// # Safety
    /// Nothing else may use this row of the results, and the earlier passes must have run.
    unsafe fn run(&self, checked: &CheckedPass<'_>, site: &Site) -> Result<()> {
        let (spans, mut folds) = (self.cols / SPAN, ArrayVec::<_, MAX_SLOTS>::new());
        let outputs = checked.kernel.signature.outputs.iter().flatten();
        for (&index, &(dtype, kind)) in checked.pass.writes.iter().zip(outputs) {
            if let OutputKind::RowFold(reduction) = kind {
                folds.push((index, reduction, Out::temporary(dtype, &[spans as i64], site)?));
            }
        }
        threads::try_for_ranges(spans, self.nanoseconds, &|some| {
            let _fence = (self.plan.non_temporal != 0).then(non_temporal::Fence::default);
            for span in some {
                let partial = |index: u8| {
                    let (.., partials) = folds.iter().find(|(own, ..)| *own == index)?;
                    Some(partials.data().as_ptr().wrapping_add(span * partials.dtype().width()))
                };
                // SAFETY: the program has been checked, and each span has its own columns and its
                // own partial results.
                unsafe { checked.kernel.run(&self.args(checked, span, partial)) };
            }
            Ok(())
        })?;
        for (index, reduction, partials) in folds {
            // SAFETY: each span has written its partial result, and the fold has room for one.
            with_type!(partials.dtype(), float T => unsafe {
                let total = combined::<T>(reduction, elements(&partials.assume_filled()));
                self.starts[usize::from(index)].cast::<T>().write(total)
            });
        }
        Ok(())
    }

    /// The arguments for one span. The last also takes the columns that are left over. `partial`
    /// tells where an operand goes that this pass folds.
    fn args(
        &self,
        &CheckedPass { pass, in_place, .. }: &CheckedPass<'_>,
        span: usize,
        partial: impl Fn(u8) -> Option<*mut u8>,
    ) -> PassArgs {
        let (mut args, first) = (PassArgs::new(false), span * SPAN);
        let pointer = |index: u8| {
            let SweepOperand { dtype, has_columns, .. } =
                self.plan.program.operands[usize::from(index)];
            let offset = if has_columns { first * dtype.width() } else { 0 };
            let start =
                partial(index).unwrap_or(self.starts[usize::from(index)].wrapping_add(offset));
            MaybeUninit::new(StridedPtr { start, row: 0, depth: 0 })
        };
        let cols = if self.cols - first < 2 * SPAN { self.cols - first } else { SPAN };
        (args.rows, args.cols, args.in_place) = (1, cols, in_place);
        args.inputs.iter_mut().zip(pass.reads).for_each(|(to, &index)| *to = pointer(index));
        for (position, (to, &index)) in args.outputs.iter_mut().zip(pass.writes).enumerate() {
            *to = pointer(index);
            args.non_temporal |= ((self.plan.non_temporal >> index & 1) as u32) << position;
        }
        // The hardware follows a long row, so the loop is given a line that is in the cache already.
        args.prefetches
            .iter_mut()
            .for_each(|prefetch| prefetch.start = self.starts.as_ptr().cast());
        args
    }
}

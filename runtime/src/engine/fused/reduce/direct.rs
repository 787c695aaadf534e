//! A shortcut for small reductions of plain rows, which take less time than a plan would.

use super::plan::{COMPUTED_BYTES, FEW_RESULTS, MOST_ROW_TERMS};
use super::{Partial, Reduce, TermRows};
use crate::engine::fused::Aligned;
use crate::engine::fused::inputs::StridedPtr;
use crate::engine::fused::tile::{SHORT_ROW, TileArgs};
use std::mem::MaybeUninit;

/// Reduces trailing axes into `out`, or returns `None` and does nothing.
///
/// # Safety
/// There must be terms, and `out` must be exclusive, with room for the results.
#[inline]
pub(super) unsafe fn reduce(reduce: &Reduce<'_>, out: *mut u8) -> Option<()> {
    let (&Reduce { kernel, inputs, shape, .. }, width) = (reduce, reduce.dtype().width());
    let split = (reduce.axes.trailing_zeros() as usize).min(shape.len());
    let is_trailing = (split..shape.len()).all(|axis| reduce.reduces(axis));
    if !is_trailing || reduce.is_arg() || kernel.is_some_and(|kernel| kernel.signature.sums) {
        return None;
    }
    let mut args = TileArgs::new(kernel.map_or(0, |kernel| kernel.signature.map_broadcast()));
    args.cover(inputs, shape, split)?;
    let TileArgs { rows, cols, .. } = args;
    if cols > MOST_ROW_TERMS
        || cols * width > COMPUTED_BYTES
        || (cols < SHORT_ROW && rows > FEW_RESULTS)
        || kernel.is_some_and(|kernel| !kernel.suits_rows(&args))
    {
        return None;
    }
    let fold_rows = reduce.folder.rows;
    let Some(kernel) = kernel else {
        // SAFETY: `cover` has written the one pointer, whose rows make up the input.
        unsafe {
            let StridedPtr { start, row: stride, .. } = args.inputs[0].assume_init();
            fold_rows(&TermRows { start, stride, rows, cols, first: 0 }, Partial::values(out));
        }
        return Some(());
    };
    let mut computed = MaybeUninit::<Aligned<COMPUTED_BYTES>>::uninit();
    let cols = kernel.add_up(Some(reduce.folder.reduction), &mut args).unwrap_or(cols);
    (args.out, args.out_row) = (computed.as_mut_ptr().cast(), cols as isize);
    // A quarter of the buffer leaves most of the L1 cache to the inputs.
    let step = (COMPUTED_BYTES / 4 / (cols * width)).max(1);
    for first_row in (0..rows).step_by(step) {
        args.rows = step.min(rows - first_row);
        let terms =
            TermRows { start: args.out, stride: args.out_row, rows: args.rows, cols, first: 0 };
        // SAFETY: these rows are within the inputs and the results, and fit the buffer.
        unsafe {
            kernel.run(&args);
            fold_rows(&terms, Partial::values(out.add(first_row * width)));
            args.skip_inputs(args.rows, 0, inputs);
        }
    }
    Some(())
}

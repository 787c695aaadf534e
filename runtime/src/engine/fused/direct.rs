//! A shortcut for brief loops whose inputs are plain rows already. They need no tiles, packing or
//! threads, and planning for those would take longer than the loop.

use super::feed::{Aligned, flattening_pays};
use super::fold::{Fold, Grid, Partial};
use super::masked::Mask;
use super::plan::{COMPUTED_BYTES, SHORT, TERMS_ACROSS, Terms};
use super::tile::{Described, Operand, Work};
use crate::engine::Array;
use crate::engine::array::{Layout, StridedAxis, stride_along};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Roughly the instructions that it takes to begin packing.
const PACKING_SETUP: usize = 1200;
/// A kernel computes this many bytes at a time, or one row, so that they stay in the nearest cache.
const BATCH_BYTES: usize = 4 << 10;

/// The one stride that walks `layout` through these axes of `shape`, or `single` if they span one
/// element.
#[inline]
fn stride(layout: &Layout, shape: &[usize], axes: Range<usize>, single: isize) -> Option<isize> {
    let mut axes = axes.map(|axis| StridedAxis {
        size: shape[axis],
        strides: [stride_along(layout, shape, axis)],
    });
    let whole = axes.try_fold(StridedAxis { size: 1, strides: [single] }, StridedAxis::merged)?;
    Some(whole.strides[0])
}

/// Points `work` at all of `inputs`, with the axes from `split` on as columns, if it can.
#[inline]
fn point(work: &mut Work, inputs: &[&Array<'_>], shape: &[usize], split: usize) -> Option<()> {
    for (input, array) in inputs.iter().enumerate() {
        let wanted = isize::from(work.held >> input & 1 == 0);
        stride(array.layout(), shape, split..shape.len(), wanted).filter(|&step| step == wanted)?;
        let row = stride(array.layout(), shape, 0..split, 0)?;
        work.inputs[input].write(Operand { start: array.data().as_ptr(), row, depth: 0 });
    }
    (work.rows, work.cols) = (shape[..split].iter().product(), shape[split..].iter().product());
    Some(())
}

#[inline]
fn suits(kernel: &Described, work: &Work) -> bool {
    let scalar = if Mask::exists() { 0 } else { work.cols % SHORT };
    let remainders = work.rows * (scalar + 4) * (kernel.cost + 2);
    work.rows == 1 || remainders < PACKING_SETUP || !flattening_pays(kernel.cost, work.cols, 1)
}

#[inline]
fn held(kernel: &Described) -> u32 {
    if kernel.signature.sums { kernel.signature.scalars } else { kernel.signature.steady[0] }
}

/// Fills `target`, or returns `None` and does nothing.
///
/// # Safety
/// The kernel must be for these inputs, which broadcast to `target`. That must be row-major,
/// exclusive, not empty, and of the kernel's type.
#[inline]
pub(super) unsafe fn map(
    kernel: &Described,
    inputs: &[&Array<'_>],
    target: &Array<'_>,
) -> Option<()> {
    let (mut work, shape) = (Work::new(held(kernel)), target.shape());
    let last = shape.len().saturating_sub(1);
    [0, last].into_iter().find_map(|split| point(&mut work, inputs, shape, split))?;
    (work.out, work.out_row) = (target.data().as_ptr(), work.cols as isize);
    // SAFETY: the work covers the inputs and the target.
    suits(kernel, &work).then(|| unsafe { kernel.run(&work) })
}

/// Reduces trailing axes into `out`, or returns `None` and does nothing.
///
/// # Safety
/// The terms must not be empty, nor a search. `fold` must be for their type, and `out` exclusive
/// with room for the results.
#[inline]
pub(super) unsafe fn reduce(terms: &Terms<'_>, fold: &Fold, out: *mut u8) -> Option<()> {
    let (shape, width) = (terms.shape, terms.dtype().width());
    let split = (terms.axes.trailing_zeros() as usize).min(shape.len());
    let mut work = Work::new(terms.kernel.map_or(0, held));
    (split..shape.len()).all(|axis| terms.reduces(axis)).then_some(())?;
    point(&mut work, terms.inputs, shape, split)?;
    let (rows, cols) = (work.rows, work.cols);
    if cols > TERMS_ACROSS.min(COMPUTED_BYTES >> width.ilog2())
        || (cols < SHORT && rows > 4 * SHORT)
    {
        return None;
    }
    let partial = |row: usize| Partial {
        values: out.wrapping_add(row * width),
        indices: std::ptr::null_mut(),
    };
    let Some(kernel) = terms.kernel else {
        // SAFETY: `point` has written the one operand, which covers the input.
        unsafe {
            let Operand { start, row: stride, .. } = work.inputs[0].assume_init();
            (fold.across)(&Grid { start, stride, rows, cols, first: 0 }, partial(0));
        }
        return Some(());
    };
    suits(kernel, &work).then_some(())?;
    let mut computed = MaybeUninit::<Aligned<COMPUTED_BYTES>>::uninit();
    (work.out, work.out_row) = (computed.as_mut_ptr().cast(), cols as isize);
    let (batch, mut done) = ((BATCH_BYTES / (cols * width)).max(1), 0);
    while done < rows {
        work.rows = batch.min(rows - done);
        let grid = Grid { start: work.out, stride: work.out_row, rows: work.rows, cols, first: 0 };
        // SAFETY: a batch is within the inputs and fits `computed`, and `point` wrote each operand.
        unsafe {
            kernel.run(&work);
            (fold.across)(&grid, partial(done));
            work.skip_inputs([work.rows, 0], terms.inputs);
        }
        done += work.rows;
    }
    Some(())
}

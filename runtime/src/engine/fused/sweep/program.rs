//! A sweep's passes and the operands that they share, checked against each pass's signature.

use super::SweepOuts;
use super::outputs::OutputKind;
use super::pass::{Pass, PassKernel};
use crate::engine::array::MAX_INPUTS;
use crate::engine::fused::Reduction;
use crate::engine::fused::inputs::append_type;
use crate::engine::{Array, DType};
use arrayvec::ArrayVec;

const MAX_PASSES: usize = shapewise_macros::capacity!(MAX_PASSES);
/// A set of operands is a mask of 64 bits.
pub(super) const MAX_SLOTS: usize = shapewise_macros::capacity!(MAX_SLOTS);

#[derive(Clone, Copy)]
pub(super) struct SweepOperand {
    pub dtype: DType,
    /// Whether passes see an element for each column, rather than one for each row.
    pub has_columns: bool,
    /// Whether each batch has a part of an input or a result. Other operands are only in scratch.
    pub is_in_array: bool,
}

pub(super) struct CheckedPass<'a> {
    pub pass: &'a Pass<'a>,
    pub kernel: PassKernel,
    /// Whether it overwrites one of its own inputs.
    pub in_place: bool,
}

#[derive(Default)]
pub(super) struct Program<'a> {
    pub passes: ArrayVec<CheckedPass<'a>, MAX_PASSES>,
    pub operands: ArrayVec<SweepOperand, MAX_SLOTS>,
    pub folds_rows: bool,
    /// The operands that fold columns.
    pub column_folds: ArrayVec<(usize, Reduction), MAX_SLOTS>,
    /// The operands that some pass reads.
    pub read: u64,
}

impl<'a> Program<'a> {
    /// Panics unless each pass reads only what exists by then, with its true type and shape, and
    /// each result is written once.
    #[inline]
    pub fn check(
        &mut self,
        passes: &'a [Pass<'a>],
        shape: &[usize],
        inputs: &[&Array<'_>],
        outs: SweepOuts<'_>,
    ) {
        let unseen = |dtype| SweepOperand { dtype, has_columns: false, is_in_array: true };
        self.operands.extend(inputs.iter().map(|input| unseen(input.dtype())));
        let outputs = passes.iter().map(|pass| pass.writes.len()).sum::<usize>();
        assert!(outputs >= outs.arrays.len(), "each result is written");
        self.operands.extend((0..outputs).map(|_| unseen(DType::Bool)));
        let (&cols, rows) = shape.split_last().expect("a sweep has an axis");
        let rows: usize = rows.iter().product();
        let (mut readable, mut written, mut broadcast) = ((1u64 << inputs.len()) - 1, 0u64, 0u64);
        for pass in passes {
            let kernel @ PassKernel { signature, .. } = PassKernel::new(pass.kernel);
            let (mut types, mut read, mut overwritten) = (0, 0u64, 0);
            for (position, &index) in pass.reads.iter().enumerate() {
                let operand = &mut self.operands[usize::from(index)];
                let has_columns = signature.broadcast >> position & 1 == 0;
                operand.has_columns |= has_columns && usize::from(index) < inputs.len();
                assert!(operand.has_columns == has_columns, "an operand has one shape");
                broadcast |= u64::from(!has_columns) << index;
                (types, read) = (append_type(types, operand.dtype), read | 1 << index);
            }
            let is_match = pass.reads.len() <= MAX_INPUTS && types == signature.input_types;
            assert!(is_match, "a pass's input types");
            assert!(read & !readable == 0, "a pass reads what exists");
            assert_eq!(pass.writes.len(), signature.outputs.iter().flatten().count());
            for (&index, &(dtype, kind)) in
                pass.writes.iter().zip(signature.outputs.iter().flatten())
            {
                let index = usize::from(index);
                assert!(
                    index >= inputs.len() && written >> index & 1 == 0,
                    "an operand is written once"
                );
                written |= 1 << index;
                let out = outs.arrays.get(index - inputs.len());
                if let Some(out) = out {
                    let old = outs.overwritten[index - inputs.len()];
                    let is_plain = old == 0 && outs.side_by_side == 1;
                    let fits = match kind {
                        OutputKind::Stored => out.shape() == shape,
                        OutputKind::RowFold(_) => is_plain && out.layout().len() == rows,
                        OutputKind::ColumnFold(_) => is_plain && out.layout().len() == cols,
                    };
                    assert!(fits && out.dtype() == dtype, "a result's type and shape");
                    overwritten |= old;
                }
                let (has_columns, mut is_in_array) =
                    (!matches!(kind, OutputKind::RowFold(_)), out.is_some());
                if let OutputKind::ColumnFold(reduction) = kind {
                    assert!(std::mem::take(&mut is_in_array), "a column fold is a result");
                    self.column_folds.push((index, reduction));
                } else {
                    readable |= 1 << index;
                }
                self.operands[index] = SweepOperand { dtype, has_columns, is_in_array };
                self.folds_rows |= !has_columns;
            }
            readable &= !overwritten;
            self.read |= read;
            self.passes.push(CheckedPass { pass, kernel, in_place: read & overwritten != 0 });
        }
        // Without row folds, rows may be merged or flattened, so a broadcast input must be a scalar.
        let broadcast_axes = if self.folds_rows { 1 } else { usize::MAX };
        for (_, input) in inputs.iter().enumerate().filter(|(index, _)| broadcast >> index & 1 != 0)
        {
            let mut sizes = input.shape().iter().rev().take(broadcast_axes);
            assert!(sizes.all(|&size| size == 1), "an input is broadcast as its pass says");
        }
    }

    /// Whether it folds only rows, and every pass has a loop for transposed batches.
    #[inline]
    pub fn can_transpose(&self) -> bool {
        let has_loop = |pass: &CheckedPass<'_>| pass.kernel.signature.can_transpose;
        self.folds_rows && self.column_folds.is_empty() && self.passes.iter().all(has_loop)
    }
}

//! How a sweep is cut into batches of rows, and where each operand's part of a batch lies.

use super::SweepOuts;
use super::pass::{CHUNK, MOST_NON_TEMPORAL_OUTPUTS};
use super::program::{Program, SweepOperand};
use crate::engine::Array;
use crate::engine::array::{Layout, Loop, Nest, OUT, Patch, stride_along};
use crate::engine::cpu::{CACHE_LINE, caches, non_temporal};
use crate::engine::threads::loop_nanoseconds;

/// A batch of a column-major input has this many rows, so that it uses whole cache lines.
const COLUMN_MAJOR_ROWS: usize = CACHE_LINE / size_of::<f32>();
/// Folded rows are transposed up to this length. For a softmax and a norm with AVX2, that took 0.25
/// to 0.3 of the time of padded rows at length 4, 0.7 to 0.85 at 16, and 0.85 for a softmax at 20.
const LONGEST_TRANSPOSED: usize = shapewise_macros::capacity!(LONGEST_TRANSPOSED);
/// A pass of this many instructions or more takes about as long as memory does to deliver the lines
/// that it writes, so it prefetches them rather than use non-temporal stores.
const COSTLY_PASS: usize = 16;

/// How passes see a batch. Rows shorter than a chunk would leave most lanes idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BatchForm {
    /// As its rows, which are padded if they are short.
    Rows,
    /// As one row, in which short rows lie end to end. No row is folded.
    Flat,
    /// As its transpose. A row fold then goes down the columns, and its result is one row.
    Transposed,
}

pub(super) struct BatchPlan<'a> {
    pub program: &'a Program<'a>,
    pub inputs: &'a [&'a Array<'a>],
    pub outs: SweepOuts<'a>,
    /// Its tiles are the batches, and its last two loops are their rows and columns.
    pub nest: Nest,
    pub form: BatchForm,
    /// The operands that get non-temporal stores.
    pub non_temporal: u64,
    /// The elements in one of the sweep's rows, or 1 if rows are merged.
    row_len: usize,
}

impl<'a> BatchPlan<'a> {
    #[inline]
    pub fn new(program: &'a Program<'a>, inputs: &'a [&'a Array<'a>], outs: SweepOuts<'a>) -> Self {
        let (nest, form) = (Nest::default(), BatchForm::Rows);
        Self { program, inputs, outs, nest, form, non_temporal: 0, row_len: 1 }
    }

    /// The bytes that one position of a batch takes in the operands that `counts`.
    fn bytes_per_element(&self, counts: impl Fn(usize) -> bool) -> usize {
        let operands = self.program.operands.iter().enumerate();
        let full = operands.filter(|&(index, operand)| operand.has_columns && counts(index));
        full.map(|(_, operand)| operand.dtype.width()).sum::<usize>().max(size_of::<f32>())
    }

    pub fn nanoseconds(&self) -> usize {
        let cost = self.program.passes.iter().map(|pass| pass.kernel.cost + 1).sum();
        loop_nanoseconds(self.nest.len(self.nest.all()), cost, self.bytes_per_element(|_| true))
    }

    pub fn cut(&mut self, whole: &Layout) {
        self.order_loops(whole);
        // A vector that every row shares does not grow with the batch. Counting it made a layer norm
        // 19% slower, and other sweeps 3 to 5%.
        let is_shared_row =
            |input: &&Array<'_>| input.shape().len() == 1 && whole.sizes().len() > 1;
        let bytes =
            self.bytes_per_element(|index| !self.inputs.get(index).is_some_and(is_shared_row));
        // An eighth of the cache is left to those, and to operands with one element for each row.
        let capacity = caches().l1 / 8 * 7 / bytes;
        let (last, nest) = (self.nest.loops.len() - 1, &mut self.nest);
        let size = nest.loops[last].size;
        // Transposing changes the order of a sum, so it must not depend on the number of rows.
        if self.program.can_transpose() && (1..=LONGEST_TRANSPOSED).contains(&size) {
            let fills_lanes = (0..last).max_by_key(|&at| nest.loops[at].size.min(CHUNK));
            nest.loops[fills_lanes.expect("two loops")..].rotate_left(1);
            nest.cut(last - 1..last, size, 2);
            nest.cut(last..last + 1, (capacity / size).max(2 * CHUNK), 2);
            self.form = BatchForm::Transposed;
            return;
        }
        let [rows, cols] = [&nest.loops[last - 1], &nest.loops[last]];
        let is_column_major = |input: usize| {
            cols.strides[input].abs() > 2 && rows.distance(input) < cols.distance(input)
        };
        let fewest_rows =
            if (0..self.inputs.len()).any(is_column_major) { COLUMN_MAJOR_ROWS } else { 1 };
        let most_cols = match self.program.folds_rows {
            true => size,
            false => (capacity / fewest_rows).max(2 * CHUNK),
        };
        let mut pitch = nest.cut(last..last + 1, most_cols, 2).max(CHUNK);
        if !self.program.folds_rows && size < CHUNK {
            (self.form, pitch) = (BatchForm::Flat, size);
        }
        nest.cut(last - 1..last, (capacity / pitch).max(fewest_rows), 2);
        self.choose_non_temporal();
    }

    /// Makes at least two loops, and merges the last axis with the others if nothing needs rows.
    fn order_loops(&mut self, whole: &Layout) {
        let (shape, nest, inputs) = (whole.sizes(), &mut self.nest, self.inputs);
        let (last, folds_columns) = (shape.len() - 1, !self.program.column_folds.is_empty());
        let keeps_rows = self.program.folds_rows || folds_columns || self.outs.side_by_side > 1;
        nest.extend(0..last + usize::from(!keeps_rows), shape, inputs, whole);
        if keeps_rows {
            self.row_len = shape[last].max(1);
            nest.push_unmerged(shape[last]);
            let strides = &mut nest.loops.last_mut().expect("just pushed").strides;
            for (stride, input) in strides.iter_mut().zip(inputs) {
                *stride = stride_along(input.layout(), shape, last);
            }
            strides[OUT] = 1;
        }
        while nest.loops.len() < 2 {
            nest.push_unmerged(1);
            nest.loops.rotate_right(1);
        }
        // A column fold fixes the order of the rows. Other batches follow the memory.
        if let Some(dense) = nest.dense_loop(inputs.len())
            && !folds_columns
            && nest.loops[dense].size >= COLUMN_MAJOR_ROWS
        {
            let last = nest.loops.len() - 1;
            nest.loops[dense..last].rotate_left(1);
        }
    }

    /// Results that nothing reads again bypass the cache, if the sweep is too large for it.
    fn choose_non_temporal(&mut self) {
        let [_, &Loop { size, step, .. }] = self.loops();
        let inputs = self.inputs.iter().map(|input| input.bytes());
        let outs = self.outs.arrays.iter().map(|out| out.layout().len() * out.dtype().width());
        if size < CHUNK || !non_temporal::overflow_cache(inputs.chain(outs)) {
            return;
        }
        let cheap = self.program.passes.iter().filter(|pass| pass.kernel.cost < COSTLY_PASS);
        let writes = cheap.map(|checked| checked.pass.writes);
        for &index in writes.filter(|all| all.len() <= MOST_NON_TEMPORAL_OUTPUTS).flatten() {
            let SweepOperand { dtype, has_columns, is_in_array } =
                self.program.operands[usize::from(index)];
            if has_columns && is_in_array {
                let (out, width) =
                    (&self.outs.arrays[usize::from(index) - self.inputs.len()], dtype.width());
                let is_aligned =
                    (out.data().addr().get() | (size * width) | (step * width)) % 16 == 0;
                let is_read = out.initialised() || self.program.read >> index & 1 != 0;
                self.non_temporal |= u64::from(is_aligned && !is_read) << index;
            }
        }
    }

    /// The loop along which a thread goes from one batch to the next. A column fold goes down the
    /// rows, and other sweeps finish each row first.
    #[inline]
    pub fn batch_loop(&self) -> usize {
        let goes_along_rows = self.loops()[1].tiles > 1 && self.program.column_folds.is_empty();
        self.nest.loops.len() - if goes_along_rows { 1 } else { 2 }
    }

    /// The loops of a batch's rows and columns.
    #[inline]
    pub fn loops(&self) -> [&Loop; 2] {
        self.nest.loops.last_chunk().expect("two loops").each_ref()
    }

    /// The strides of an operand that is in an array, along a batch's rows and columns.
    #[inline]
    pub fn strides(&self, operand: usize) -> [isize; 2] {
        let ([rows, cols], is_transposed) = (self.loops(), self.form == BatchForm::Transposed);
        if operand < self.inputs.len() {
            return [rows.strides[operand], cols.strides[operand]];
        }
        let between_rows = if is_transposed { cols } else { rows }.strides[OUT];
        let [row, col] = match self.program.operands[operand].has_columns {
            true => [between_rows * self.outs.side_by_side as isize, 1],
            false => [(between_rows / self.row_len as isize).max(1), 0],
        };
        if is_transposed { [col, row] } else { [row, col] }
    }

    /// Where a batch begins in an operand that is in an array.
    #[inline]
    pub fn address(&self, operand: usize, patch: &Patch) -> *mut u8 {
        let Some(out) = operand.checked_sub(self.inputs.len()) else {
            return self.nest.address(patch, operand, self.inputs[operand]);
        };
        let SweepOperand { dtype, has_columns, .. } = self.program.operands[operand];
        let position = self.nest.offset(patch, OUT) as usize;
        let offset = match (has_columns, self.outs.side_by_side) {
            (true, 1) => position,
            (true, parts) => position + position / self.row_len * self.row_len * (parts - 1),
            (false, _) => position / self.row_len,
        };
        self.outs.arrays[out].data().as_ptr().wrapping_add(offset * dtype.width())
    }
}

//! Running a sweep's batches on one thread. An operand that passes cannot use where it lies is
//! packed into scratch memory, or unpacked from there.

use super::batches::{BatchForm, BatchPlan};
use super::pass::{CHUNK, Pass, PassArgs, Prefetch};
use super::program::{MAX_SLOTS, SweepOperand};
use crate::engine::array::{Loop, Patch, Spans, Transfer};
use crate::engine::cpu::{CACHE_LINE, non_temporal};
use crate::engine::fused::inputs::StridedPtr;
use crate::engine::memory::Scratch;
use crate::engine::{DType, Result, Site};
use arrayvec::ArrayVec;
use std::mem::MaybeUninit;

/// One operand's part of the current batch. The order of the fields keeps `start` and `row` apart.
/// LLVM would otherwise load them as one vector, which waits for the two stores that wrote them.
#[repr(C)]
struct BatchPart {
    /// Where passes find it.
    start: *const u8,
    /// The bytes from its part of one batch to its part of the next.
    to_next_batch: isize,
    /// The elements between the rows that passes see.
    row: isize,
    /// The strides of its array along a batch's rows and columns.
    strides: [isize; 2],
    /// Where its buffer starts in the scratch.
    offset: usize,
    /// Whether passes can use the array itself, unless rows need padding.
    is_direct: bool,
    /// Whether passes see one element for each row of a batch.
    is_one_column: bool,
    /// The address and extents from which an input's buffer was last filled.
    packed_from: (*const u8, [usize; 2]),
}

pub(super) struct BatchRunner<'a> {
    plan: &'a BatchPlan<'a>,
    parts: ArrayVec<BatchPart, MAX_SLOTS>,
    scratch: *mut u8,
    patch: Patch,
    args: PassArgs,
}

impl<'a> BatchRunner<'a> {
    /// Runs `body` with a runner, unless there is no memory for its scratch.
    #[inline(always)]
    pub fn with(plan: &'a BatchPlan<'a>, site: &Site, body: impl FnOnce(&mut Self)) -> Result<()> {
        let (args, scratch) =
            (PassArgs::new(plan.form == BatchForm::Transposed), std::ptr::null_mut());
        let mut runner =
            Self { plan, parts: ArrayVec::new(), scratch, patch: Patch::default(), args };
        let scratch = Scratch::with_capacity(runner.lay_out_parts(), site)?;
        runner.scratch = scratch.data();
        let _fence = (plan.non_temporal != 0).then(non_temporal::Fence::default);
        body(&mut runner);
        Ok(())
    }

    /// Returns the bytes of scratch that they need.
    fn lay_out_parts(&mut self) -> usize {
        let (plan, [rows, cols], mut bytes) = (self.plan, self.plan.loops(), 0usize);
        let goes_along_rows = plan.batch_loop() == plan.nest.loops.len() - 1;
        for (index, operand) in plan.program.operands.iter().enumerate() {
            let strides @ [row, col] =
                if operand.is_in_array { plan.strides(index) } else { [0; 2] };
            let is_one_column = !operand.has_columns && plan.form != BatchForm::Transposed;
            let has_gaps =
                plan.form == BatchForm::Flat && rows.size > 1 && row != cols.size as isize;
            let is_direct = operand.is_in_array && (is_one_column || (col == 1 && !has_gaps));
            let step =
                if goes_along_rows { col * cols.step as isize } else { row * rows.step as isize };
            self.parts.push(BatchPart {
                start: std::ptr::null(),
                to_next_batch: step * operand.dtype.width() as isize,
                row: 0,
                strides,
                offset: bytes,
                is_direct,
                is_one_column,
                packed_from: (std::ptr::null(), [0; 2]),
            });
            // Even a direct operand needs a buffer for a batch of short rows, which are padded.
            let pitch = if is_direct || is_one_column { CHUNK } else { cols.step.max(CHUNK) };
            let size = rows.step.saturating_mul(pitch).saturating_mul(operand.dtype.width());
            bytes = bytes.saturating_add(size.div_ceil(CACHE_LINE).saturating_mul(CACHE_LINE));
        }
        bytes
    }

    /// An operand's part of the scratch. It has room for a batch, or for a chunk of each row.
    pub fn buffer(&self, operand: usize) -> *mut u8 {
        self.scratch.wrapping_add(self.parts[operand].offset)
    }

    /// Runs every pass on these batches, which follow one another along the plan's `batch_loop`.
    ///
    /// # Safety
    /// They must exist, and nothing else may be using their part of the results. The buffer of each
    /// column fold must be initialised.
    pub unsafe fn run(&mut self, mut batches: impl Iterator<Item = usize>) {
        let along = self.plan.batch_loop();
        let Loop { size, step, .. } = self.plan.nest.loops[along];
        let copies_once = self.parts.iter().all(|part| part.is_direct || part.to_next_batch == 0);
        while let Some(batch) = batches.next() {
            // SAFETY: the batch exists, and so does each whole one after it in the same loop.
            unsafe {
                if self.run_located(batch) != 0 || !copies_once || self.args.cols < CHUNK {
                    continue;
                }
                // The whole batches that follow need only new addresses. Locating each of them
                // made column sums 6 to 11% slower.
                let whole = ((size - self.patch.starts[along]) / step).saturating_sub(1);
                for _ in batches.by_ref().take(whole) {
                    for BatchPart { start, to_next_batch, .. } in &mut self.parts {
                        *start = start.wrapping_offset(*to_next_batch);
                    }
                    self.run_passes(self.plan.non_temporal);
                }
            }
        }
    }

    /// Runs any one batch, and returns the results that went through their buffers.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_located(&mut self, batch: usize) -> u64 {
        let plan @ BatchPlan { nest, program, .. } = self.plan;
        nest.locate(nest.all(), batch, &mut self.patch);
        let extents @ [rows, cols] =
            *self.patch.extents[nest.all()].last_chunk().expect("two loops");
        // SAFETY: the program has been checked, and `load` puts each operand in place.
        unsafe {
            let buffered = self.load(extents);
            self.run_passes(plan.non_temporal & !buffered);
            for index in (0..self.parts.len()).filter(|index| buffered >> index & 1 != 0) {
                let BatchPart { start, row, strides, is_one_column, .. } = self.parts[index];
                let SweepOperand { dtype, has_columns, .. } = program.operands[index];
                let folded = if is_one_column { [rows, 1] } else { [1, cols] };
                let (extents, to) =
                    (if has_columns { extents } else { folded }, plan.address(index, &self.patch));
                copy(dtype, extents, start, [row, 1], to, strides);
            }
            buffered
        }
    }

    /// Points each part at the current batch, and returns the results that go through their buffers.
    ///
    /// # Safety
    /// Nothing else may be writing that batch of the inputs.
    unsafe fn load(&mut self, [rows, cols]: [usize; 2]) -> u64 {
        let (plan, is_flat) = (self.plan, self.plan.form == BatchForm::Flat);
        (self.args.rows, self.args.cols) = if is_flat { (1, rows * cols) } else { (rows, cols) };
        let (is_padded, mut buffered) = (self.args.cols < CHUNK, 0);
        let pitch = if is_flat { cols } else { cols.max(CHUNK) } as isize;
        for (index, (part, operand)) in
            self.parts.iter_mut().zip(&plan.program.operands).enumerate()
        {
            if part.is_direct && (part.is_one_column || !is_padded) {
                (part.start, part.row) = (plan.address(index, &self.patch), part.strides[0]);
                continue;
            }
            let buffer = self.scratch.wrapping_add(part.offset);
            part.start = buffer;
            if index >= plan.inputs.len() {
                part.row = if operand.has_columns { pitch } else { part.is_one_column.into() };
                buffered |= u64::from(operand.is_in_array) << index;
                continue;
            }
            // An input that is the same in every row is packed as one row, and usually only once.
            let extents = [if part.strides[0] == 0 && !is_flat { 1 } else { rows }, cols];
            part.row = if extents[0] == 1 { 0 } else { pitch };
            let from = plan.address(index, &self.patch).cast_const();
            let earlier = std::mem::replace(&mut part.packed_from, (from, extents));
            // SAFETY: the batch is within the array, and the buffer has room for it.
            unsafe {
                if is_padded && earlier.1 != extents {
                    let rows = self.args.rows.min(extents[0]);
                    buffer.write_bytes(0, rows * CHUNK * operand.dtype.width());
                }
                if earlier != (from, extents) {
                    copy(operand.dtype, extents, from, part.strides, buffer, [pitch, 1]);
                }
            }
        }
        buffered
    }

    /// # Safety
    /// The parts must point at a batch that nothing else is writing. The rows of the operands in
    /// `non_temporal` must be aligned to 16 bytes.
    #[inline]
    unsafe fn run_passes(&mut self, non_temporal: u64) {
        let (parts, args, program) = (&self.parts, &mut self.args, self.plan.program);
        let pointer = |index: u8| {
            let BatchPart { start, row, .. } = parts[usize::from(index)];
            MaybeUninit::new(StridedPtr { start, row, depth: 0 })
        };
        for checked in &program.passes {
            let Pass { reads, writes, prefetches, .. } = checked.pass;
            args.inputs.iter_mut().zip(*reads).for_each(|(to, &index)| *to = pointer(index));
            (args.in_place, args.non_temporal) = (checked.in_place, 0);
            for (position, (to, &index)) in args.outputs.iter_mut().zip(*writes).enumerate() {
                *to = pointer(index);
                args.non_temporal |= ((non_temporal >> index & 1) as u32) << position;
            }
            for (to, &index) in args.prefetches.iter_mut().zip(*prefetches) {
                let BatchPart { start, to_next_batch, row, .. } = parts[usize::from(index)];
                let width = program.operands[usize::from(index)].dtype.width();
                // The loop always prefetches, so what must stay out of the cache is swapped for a
                // line that is in it already.
                *to = if non_temporal >> index & 1 == 0 {
                    let start = start.wrapping_offset(to_next_batch);
                    Prefetch { start, row: row * width as isize, half_chunk: CHUNK / 2 * width }
                } else {
                    Prefetch { start: parts.as_ptr().cast(), row: 0, half_chunk: 0 }
                };
            }
            // SAFETY: the program has been checked against this kernel's signature.
            unsafe { checked.kernel.run(args) };
        }
    }
}

/// Copies rows and columns between two places, each with its strides along them.
///
/// # Safety
/// As for [`Transfer::run`], but there may be no columns.
unsafe fn copy(
    dtype: DType,
    [rows, cols]: [usize; 2],
    from: *const u8,
    [from_row, from_col]: [isize; 2],
    to: *mut u8,
    [to_row, to_col]: [isize; 2],
) {
    let mut spans = Spans::default();
    spans.wrap(cols, [from_col, to_col]);
    spans.wrap(rows, [from_row, to_row]);
    if cols > 0 {
        // SAFETY: the box is not empty.
        unsafe { Transfer::copy(dtype).run(from, to, &mut spans) }
    }
}

//! One thread's way through a sweep's batches. Slots that passes cannot use where they lie go
//! through a scratch.

use super::batches::Batches;
use super::pass::{CHUNKS, LANES, Pass, SHORT, Stream, TURNED, Work};
use super::slots::{MAX_SLOTS, Slot};
use crate::engine::array::{MAX_INPUTS, Patch, Spans, Transfer};
use crate::engine::cpu::{CACHE_LINE, non_temporal};
use crate::engine::fused::tile::Operand;
use crate::engine::memory::Buffer;
use crate::engine::{DType, Result, Site};
use arrayvec::ArrayVec;
use std::mem::MaybeUninit;

/// One slot's part of the current batch. If `start` stood beside `row` they would be read as one
/// vector, which would wait for every earlier store.
#[repr(C)]
struct Part {
    start: *const u8,
    /// The bytes to its part of the next batch, if nothing is staged.
    advance: isize,
    /// The elements between rows.
    row: isize,
    width: usize,
    /// Its room in the scratch.
    offset: usize,
}

pub(super) struct Cursor<'a> {
    batches: &'a Batches<'a>,
    parts: ArrayVec<Part, MAX_SLOTS>,
    scratch: Buffer,
    patch: Patch,
    work: Work,
    /// A bit for each out whose batch is in the scratch.
    staged: u64,
    /// What each input's room was last filled from.
    packed: [(*mut u8, [usize; 2]); MAX_INPUTS],
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        if self.batches.uncached != 0 {
            non_temporal::finish();
        }
    }
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(batches: &'a Batches<'a>, site: &Site) -> Result<Self> {
        let ([rows, cols], mut parts, mut bytes) = (batches.loops(), ArrayVec::new(), 0);
        for (slot, Slot { dtype, .. }) in batches.program.slots.iter().enumerate() {
            let (row, col) = if batches.is_shared(slot) { batches.strides(slot) } else { (0, 0) };
            let advance = if batches.goes_across() {
                col * cols.step as isize
            } else {
                row * rows.step as isize
            };
            let (start, width) = (std::ptr::null(), dtype.width());
            parts.push(Part {
                start,
                advance: advance * width as isize,
                row: 0,
                width,
                offset: bytes,
            });
            // Any slot may need room for a short batch, which is padded.
            let is_whole = batches.has_columns(slot) && !batches.is_direct(slot);
            let room = if is_whole { cols.step.max(LANES) } else { LANES };
            let lines = rows.step.saturating_mul(room).saturating_mul(width).div_ceil(CACHE_LINE);
            bytes = lines.saturating_mul(CACHE_LINE).saturating_add(bytes);
        }
        let (scratch, patch) = (Buffer::pooled(bytes, site)?, Patch::default());
        let work = Work::new(batches.gait);
        let packed = [(std::ptr::null_mut(), [0; 2]); MAX_INPUTS];
        Ok(Self { batches, parts, scratch, patch, work, staged: 0, packed })
    }

    /// A slot's part of the scratch.
    pub fn room(&self, slot: usize) -> *mut u8 {
        self.scratch.start().as_ptr().wrapping_add(self.parts[slot].offset)
    }

    /// Runs every pass on these batches, which follow one another down the rows, or across them.
    ///
    /// # Safety
    /// Nothing else may be using these batches. Rooms of partial results must be initialised.
    pub unsafe fn run(&mut self, mut tiles: impl Iterator<Item = usize>) {
        let nest = &self.batches.nest;
        let along = nest.loops.len() - if self.batches.goes_across() { 1 } else { 2 };
        let (size, step) = (nest.loops[along].size, nest.loops[along].step);
        while let Some(tile) = tiles.next() {
            // SAFETY: the program is checked, and each slot is put in place.
            unsafe {
                let can_advance = self.locate(tile);
                self.run_passes();
                self.write_staged();
                let mut end = self.patch.starts[along] + 2 * step;
                let (cols, is_stream) = (self.work.cols, can_advance && self.is_stream());
                while can_advance && end <= size && tiles.next().is_some() {
                    for Part { start, advance, .. } in &mut self.parts {
                        *start = start.wrapping_offset(*advance);
                    }
                    if is_stream {
                        self.work.cols =
                            cols * (1 + tiles.by_ref().take((size - end) / step).count());
                        self.run_passes();
                        break;
                    }
                    self.run_passes();
                    end += step;
                }
            }
        }
    }

    /// Whether batches that follow one another can be one. A lone pass keeps nothing in the cache,
    /// and each start would wait for the long chains of the batch before.
    fn is_stream(&self) -> bool {
        let (program, cols) = (self.batches.program, self.work.cols);
        let runs_on = |(slot, part): (&Slot, &Part)| {
            part.advance as usize == if slot.wide { cols * part.width } else { 0 }
        };
        (program.passes.len() == 1 && !program.folds && program.down.is_empty())
            && (self.work.rows == 1 && self.batches.gait == CHUNKS)
            && program.slots.iter().zip(&self.parts).all(runs_on)
    }

    fn extents(&self) -> [usize; 2] {
        *self.patch.extents[self.batches.nest.all()].last_chunk().expect("two loops")
    }

    /// Points each part at a batch, and tells whether advancing them would reach the next.
    ///
    /// # Safety
    /// Nothing else may be writing that batch of the inputs.
    unsafe fn locate(&mut self, tile: usize) -> bool {
        let batches @ &Batches { flat, gait, inputs, .. } = self.batches;
        batches.nest.locate(batches.nest.all(), tile, &mut self.patch);
        let [rows, cols] = self.extents();
        (self.work.rows, self.work.cols) = if flat { (1, rows * cols) } else { (rows, cols) };
        let (padded, mut can_advance) = (self.work.cols < LANES && gait != SHORT, true);
        let pitch = if flat { cols } else { cols.max(LANES) } as isize;
        self.staged = 0;
        for (slot, &Slot { dtype, wide }) in batches.program.slots.iter().enumerate() {
            let part = &mut self.parts[slot];
            if batches.is_direct(slot) && !(padded && batches.has_columns(slot)) {
                (part.start, part.row) =
                    (batches.address(slot, &self.patch), batches.strides(slot).0);
                continue;
            }
            let room = self.scratch.start().as_ptr().wrapping_add(part.offset);
            (part.start, part.row) = (room, if wide { pitch } else { isize::from(gait != TURNED) });
            can_advance &= part.advance == 0 && !padded;
            if slot >= inputs.len() {
                self.staged |= u64::from(batches.is_shared(slot)) << slot;
                continue;
            }
            let ((row, col), from) = (batches.strides(slot), batches.address(slot, &self.patch));
            let extents = [if row == 0 && !flat { 1 } else { rows }, cols];
            part.row = if extents[0] == 1 { 0 } else { pitch };
            let earlier = std::mem::replace(&mut self.packed[slot], (from, extents));
            if earlier != (from, extents) {
                // SAFETY: the batch is within the array, and the slot has room for it.
                unsafe {
                    if padded && earlier.1 != extents {
                        room.write_bytes(0, self.work.rows.min(extents[0]) * LANES * part.width);
                    }
                    copy(dtype, extents, (from, row, col), (room, pitch, 1));
                }
            }
        }
        can_advance && self.staged == 0
    }

    /// # Safety
    /// The parts must hold a batch of each slot, which nothing else is writing.
    #[inline]
    unsafe fn run_passes(&mut self) {
        let (parts, work) = (&self.parts, &mut self.work);
        let uncached = self.batches.uncached & !self.staged;
        for checked in &self.batches.program.passes {
            let operand = |slot: u8| {
                let Part { start, row, .. } = parts[usize::from(slot)];
                MaybeUninit::new(Operand { start, row, depth: 0 })
            };
            let Pass { reads, writes, ahead, .. } = checked.pass;
            work.inputs.iter_mut().zip(*reads).for_each(|(to, &slot)| *to = operand(slot));
            (work.in_place, work.uncached) = (checked.in_place, 0);
            for (position, (to, &slot)) in work.targets.iter_mut().zip(*writes).enumerate() {
                *to = operand(slot);
                work.uncached |= ((uncached >> slot & 1) as u32) << position;
            }
            for (to, &slot) in work.streams.iter_mut().zip(*ahead) {
                let Part { start, advance, row, width, .. } = parts[usize::from(slot)];
                *to = if uncached >> slot & 1 == 0 {
                    let start = start.wrapping_offset(advance);
                    Stream { start, row: row * width as isize, half_chunk: LANES / 2 * width }
                } else {
                    Stream { start: parts.as_ptr().cast(), row: 0, half_chunk: 0 }
                };
            }
            // SAFETY: the caller's promise is passed on, and uncached outs are aligned.
            unsafe { checked.pass.run(checked.signature, work) };
        }
    }

    /// # Safety
    /// The passes must have run on this batch.
    unsafe fn write_staged(&self) {
        let Batches { inputs, outs, program, gait, .. } = *self.batches;
        for slot in
            (inputs.len()..inputs.len() + outs.len()).filter(|slot| self.staged >> slot & 1 != 0)
        {
            let Part { start, row, .. } = self.parts[slot];
            let (to_row, to_col) = self.batches.strides(slot);
            let to = (self.batches.address(slot, &self.patch), to_row, to_col);
            let (Slot { dtype, wide }, [rows, cols]) = (program.slots[slot], self.extents());
            let folded = if gait == TURNED { [1, cols] } else { [rows, 1] };
            // SAFETY: a pass has filled the room, and this batch of the out is exclusive.
            unsafe { copy(dtype, if wide { [rows, cols] } else { folded }, (start, row, 1), to) };
        }
    }
}

/// Copies a batch. Each side is a start, and the strides along rows and columns.
///
/// # Safety
/// As for [`Transfer::run`], but the batch may be empty.
unsafe fn copy(
    dtype: DType,
    [rows, cols]: [usize; 2],
    (from, row, col): (*const u8, isize, isize),
    (to, to_row, to_col): (*mut u8, isize, isize),
) {
    let mut spans = Spans::default();
    spans.wrap(cols, [col, to_col]);
    spans.wrap(rows, [row, to_row]);
    if cols > 0 {
        // SAFETY: the caller's promise is passed on.
        unsafe { Transfer::copy(dtype).run(from, to, &mut spans) }
    }
}

//! How a sweep is cut into batches of rows, and where each slot's part of one lies.

use super::pass::{CHUNKS, Gait, LANES, MOST_UNCACHED_SINKS, SHORT, TURNED};
use super::slots::{Checked, Program, Slot};
use crate::engine::array::{Layout, Loop, Nest, OUT, Patch, stride_along};
use crate::engine::cpu::CACHE_LINE;
use crate::engine::cpu::non_temporal;
use crate::engine::fused::feed::flattening_pays;
use crate::engine::fused::masked::Mask;
use crate::engine::threads::loop_nanoseconds;
use crate::engine::{Array, Out};

/// The bytes of all the slots in a batch, unless one row that is folded has more.
const BATCH_BYTES: usize = 28 << 10;
/// A batch of a transposed input has this many rows, so that it uses whole cache lines.
const TRANSPOSED_ROWS: usize = 16;
/// Folded rows are turned up to this length.
const LONGEST_TURNED: usize = shapewise_macros::capacity!(LONGEST_TURNED);
const LONGEST_TURNED_WITH_MASKS: usize = 10;
/// A pass that costs more has time to fetch the lines that it writes.
const BRIEF_PASS: usize = 16;

pub(super) struct Batches<'a> {
    pub program: &'a Program<'a>,
    pub inputs: &'a [&'a Array<'a>],
    pub outs: &'a [Out<'a>],
    /// Its last two loops are a batch's rows and columns.
    pub nest: Nest,
    /// Whether passes see a batch of short rows as one row.
    pub flat: bool,
    /// If it is [`TURNED`], a batch's rows are the sweep's columns, and what has one element for
    /// each of the sweep's rows is a single row.
    pub gait: Gait,
    /// A bit for each out that is written past the cache.
    pub uncached: u64,
    /// How many rows' room each row of a wide out has. It is 1 unless the outs lie side by side.
    spacing: usize,
    /// The elements in a row, if rows are kept apart.
    row_len: usize,
    /// Whether the sweep would push its own results out of the last cache.
    is_large: bool,
}

impl<'a> Batches<'a> {
    #[inline]
    pub fn new(
        program: &'a Program<'a>,
        inputs: &'a [&'a Array<'a>],
        outs: &'a [Out<'a>],
        spacing: usize,
    ) -> Self {
        Self {
            program,
            inputs,
            outs,
            nest: Nest::default(),
            flat: false,
            gait: CHUNKS,
            uncached: 0,
            spacing,
            row_len: 1,
            is_large: non_temporal::overflow_cache(
                (inputs.iter().map(|input| input.bytes()))
                    .chain(outs.iter().map(|out| out.layout().len() * out.dtype().width())),
            ),
        }
    }

    /// The bytes that one position takes in all the slots.
    fn width(&self) -> usize {
        let wide = self.program.slots.iter().filter(|slot| slot.wide);
        wide.map(|slot| slot.dtype.width()).sum::<usize>().max(4)
    }

    pub fn nanoseconds(&self) -> usize {
        loop_nanoseconds(self.nest.len(self.nest.all()), self.program.cost(), self.width())
    }

    /// The positions in a batch. A repeated row takes little of the cache, and neither does what
    /// is written past it.
    fn capacity(&self, whole: &Layout) -> usize {
        let is_light = |slot: usize| match self.inputs.get(slot) {
            Some(input) => input.layout().sizes().len() == 1 && whole.sizes().len() > 1,
            None => self.is_shared(slot) && self.program.read >> slot & 1 == 0 && self.is_large,
        };
        let slots = self.program.slots.iter().enumerate();
        let heavy = slots.filter(|&(index, slot)| slot.wide && !is_light(index));
        BATCH_BYTES / heavy.map(|(_, slot)| slot.dtype.width()).sum::<usize>().max(4)
    }

    pub fn cut(&mut self, whole: &Layout) {
        let (capacity, folds) = (self.capacity(whole), self.program.folds);
        let (shape, nest, inputs) = (whole.sizes(), &mut self.nest, self.inputs);
        let last = shape.len() - 1;
        let keeps_rows = folds || !self.program.down.is_empty() || self.spacing > 1;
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
        let last = nest.loops.len() - 1;
        // Folds down the columns fix the order of the rows. Other batches follow the memory.
        if let Some(dense) = nest.dense_loop(inputs.len())
            && self.program.down.is_empty()
            && nest.loops[dense].size >= TRANSPOSED_ROWS
        {
            nest.loops[dense..last].rotate_left(1);
        }
        // Turning changes the order of a sum, so it cannot depend on how many rows a block has.
        let longest = if Mask::exists() { LONGEST_TURNED_WITH_MASKS } else { LONGEST_TURNED };
        if self.program.can_turn() && (1..=longest).contains(&nest.loops[last].size) {
            return self.cut_turned(capacity);
        }
        let [rows, cols] = [&nest.loops[last - 1], &nest.loops[last]];
        let is_transposed = |input: usize| {
            cols.strides[input].abs() > 2 && rows.distance(input) < cols.distance(input)
        };
        let fewest_rows = if (0..inputs.len()).any(is_transposed) { TRANSPOSED_ROWS } else { 1 };
        let size = cols.size;
        let has_masks = Mask::exists() && self.program.down.is_empty();
        let copies = || nest.uneven(inputs.len()) + (self.spacing - 1) * self.outs.len();
        self.flat = !folds
            && size < LANES
            && (!has_masks || flattening_pays(self.program.cost(), size, copies()));
        if has_masks && !self.flat && (1..LANES).contains(&size) {
            self.gait = SHORT;
        }
        if folds {
            (nest.loops[last].step, nest.loops[last].tiles) = (size, 1);
        } else {
            nest.cut(last..last + 1, (capacity / fewest_rows).max(2 * LANES), 2);
        }
        let pitch =
            if self.flat || self.gait == SHORT { size } else { nest.loops[last].step.max(LANES) };
        nest.cut(last - 1..last, (capacity / pitch).max(fewest_rows), 2);
        self.choose_uncached();
    }

    fn cut_turned(&mut self, capacity: usize) {
        let (last, loops) = (self.nest.loops.len() - 1, &mut self.nest.loops);
        let fills_lanes = (0..last).max_by_key(|&at| loops[at].size.min(LANES)).expect("two loops");
        loops[fills_lanes..].rotate_left(1);
        let rows = &mut loops[last - 1];
        (rows.step, rows.tiles) = (rows.size, 1);
        let room = (capacity / rows.size).max(2 * LANES);
        self.nest.cut(last..last + 1, room, 2);
        self.gait = TURNED;
    }

    fn choose_uncached(&mut self) {
        let [_, cols] = self.loops();
        if cols.size < LANES || !self.is_large {
            return;
        }
        let (size, step) = (cols.size, cols.step);
        for (slot, target) in (self.inputs.len()..).zip(self.outs) {
            let width = target.dtype().width();
            let is_aligned =
                (target.data().addr().get() | (size * width) | (step * width)) % 16 == 0;
            let is_read = target.initialised() || self.program.read >> slot & 1 != 0;
            let writes = |checked: &&Checked<'_>| checked.pass.writes.contains(&(slot as u8));
            let is_brief = self.program.passes.iter().find(writes).is_some_and(|own| {
                own.cost < BRIEF_PASS && own.pass.writes.len() <= MOST_UNCACHED_SINKS
            });
            let is_stored = self.program.slots[slot].wide && self.is_shared(slot);
            self.uncached |= u64::from(is_aligned && is_brief && is_stored && !is_read) << slot;
        }
    }

    /// Whether a thread finishes a row's batches before the next row's.
    #[inline]
    pub fn goes_across(&self) -> bool {
        self.loops()[1].tiles > 1 && self.program.down.is_empty()
    }

    /// Those of a batch's rows and columns.
    #[inline]
    pub fn loops(&self) -> [&Loop; 2] {
        self.nest.loops.last_chunk().expect("two loops").each_ref()
    }

    /// The strides of an input or an out along a batch's rows and columns.
    #[inline]
    pub fn strides(&self, slot: usize) -> (isize, isize) {
        let [rows, cols] = self.loops();
        if slot < self.inputs.len() {
            return (rows.strides[slot], cols.strides[slot]);
        }
        let between = if self.gait == TURNED { cols } else { rows }.strides[OUT];
        let (row, col) = match self.program.slots[slot].wide {
            true => (between * self.spacing as isize, 1),
            false if between <= self.row_len as isize => (1, 0),
            false => (between / self.row_len as isize, 0),
        };
        if self.gait == TURNED { (col, row) } else { (row, col) }
    }

    /// Whether passes see an element of a slot for each of a batch's columns.
    #[inline]
    pub fn has_columns(&self, slot: usize) -> bool {
        self.gait == TURNED || self.program.slots[slot].wide
    }

    /// Whether a slot is an input, or an out with a part for each batch.
    #[inline]
    pub fn is_shared(&self, slot: usize) -> bool {
        slot < self.inputs.len() + self.outs.len()
            && self.program.down.iter().all(|down| down.0 != slot)
    }

    /// Whether passes can use a slot's own memory, given rows that need no padding.
    #[inline]
    pub fn is_direct(&self, slot: usize) -> bool {
        self.is_shared(slot) && {
            let ([rows, cols], (row, col)) = (self.loops(), self.strides(slot));
            let is_even = !self.flat || rows.size == 1 || row == cols.size as isize;
            match self.has_columns(slot) {
                true => col == 1 && is_even && !(row == 0 && self.is_worth_aligning(slot)),
                false => slot < self.inputs.len() || row == 1,
            }
        }
    }

    /// Whether an input's one row straddles cache lines, and is read by enough batches to pay for
    /// a copy that does not.
    #[inline]
    fn is_worth_aligning(&self, slot: usize) -> bool {
        let ([rows, cols], input) = (self.loops(), self.inputs.get(slot));
        (rows.tiles >= 64 && rows.step > 1 && cols.tiles == 1 && self.gait == CHUNKS)
            && input.is_some_and(|input| input.data().addr().get() % CACHE_LINE != 0)
    }

    /// Where a batch begins in an input or an out.
    #[inline]
    pub fn address(&self, slot: usize, patch: &Patch) -> *mut u8 {
        let Some(out) = slot.checked_sub(self.inputs.len()) else {
            return self.nest.address(patch, slot, self.inputs[slot]);
        };
        let (Slot { dtype, wide }, position) =
            (self.program.slots[slot], self.nest.offset(patch, OUT));
        let row = || position as usize / self.row_len;
        let offset = match (wide, self.spacing) {
            (true, 1) => position as usize,
            (true, spacing) => position as usize + row() * self.row_len * (spacing - 1),
            (false, _) => row(),
        };
        self.outs[out].data().as_ptr().wrapping_add(offset * dtype.width())
    }
}

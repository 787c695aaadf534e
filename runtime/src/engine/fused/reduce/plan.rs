//! How a reduction is cut into tiles. It depends on shapes and strides, and never on threads.

use super::Reduce;
use crate::engine::array::{Layout, Nest, OUT, sort_axes, stride_along};
use crate::engine::fused::Reduction;
use crate::engine::fused::inputs::set_bits;
use crate::engine::fused::tile::{
    ACCUMULATOR_BYTES, InputFormat, PACKED_BYTES, SHORT_ROW, TileKernel, flattening_pays,
    packable_len,
};
use crate::engine::{Array, MAX_RANK};
use arrayvec::ArrayVec;
use std::ops::Range;

/// The most bytes of terms that a kernel computes at a time: half of the smallest L1 cache.
pub(super) const COMPUTED_BYTES: usize = 16 << 10;
/// The most results in a tile. As `f32`s they are a page, so each row of terms is a long read.
pub(super) const MOST_RESULTS: usize = 1024;
/// Room for a tile's results, each with a value and an index of 8 bytes.
pub(super) const PARTIAL_BYTES: usize = MOST_RESULTS * 16;
/// The most rows of accumulators in a tile.
const MOST_REGISTER_ROWS: usize = PARTIAL_BYTES / ACCUMULATOR_BYTES;
/// The most terms that a tile combines down a column. Rounding errors grow with this number, since
/// only whole tiles combine pairwise, and the cost of merging them shrinks.
const MOST_COLUMN_TERMS: usize = 128;
/// A row is spread over 32 chains of additions, which are then as long as those down a column.
pub(super) const MOST_ROW_TERMS: usize = 32 * MOST_COLUMN_TERMS;
/// The elements in a tile that is not packed. They take about half as long as the shortest task.
const UNPACKED_TILE: usize = 32 << 10;
/// A tile takes in a further loop, which usually means packing, only while it is smaller than this.
const SMALL_TILE: usize = 1024;
/// Four vectors. So few results do not pay for transposing their terms.
pub(super) const FEW_RESULTS: usize = 4 * SHORT_ROW;
/// The `f32`s in a cache line. A tile that is packed across its input's rows reads so many of each.
const LINE_OF_TERMS: usize = 16;

/// What the lanes of a vector hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ReduceMethod {
    /// Terms of one result. Each row of a tile is folded.
    #[default]
    Rows,
    /// Different results. Each column of a tile is folded.
    Columns,
    /// Different results, which the kernel itself sums in registers.
    Registers,
}

/// A nest in three groups of loops: kept loops, reduced loops, and kept loops along which vectors lie.
#[derive(Default)]
pub(super) struct ReducePlan {
    pub nest: Nest,
    pub outer: Range<usize>,
    pub reduced: Range<usize>,
    pub inner: Range<usize>,
    pub method: ReduceMethod,
    pub format: InputFormat,
}

impl ReducePlan {
    /// Plans for terms that are not empty. `out` broadcasts to their shape. A plan is large, so it is
    /// filled in where it lies.
    pub fn choose(&mut self, reduce: &Reduce<'_>, out: &Layout) {
        let Reduce { folder, kernel, inputs, shape, .. } = *reduce;
        // The largest input decides the order, so that memory is read as it lies.
        let lead = inputs.iter().rev().max_by_key(|input| input.layout().len()).expect("an input");
        // An axis along which it is broadcast counts as the farthest.
        let distance =
            |axis: usize| stride_along(lead.layout(), shape, axis).unsigned_abs().wrapping_sub(1);
        let [kept, reduced] = [false, true].map(|is_reduced| {
            let is_chosen = |&axis: &usize| shape[axis] > 1 && reduce.reduces(axis) == is_reduced;
            let mut axes: ArrayVec<_, MAX_RANK> = (0..shape.len()).filter(is_chosen).collect();
            sort_axes(&mut axes, distance);
            axes
        });
        assert!(!reduce.is_arg() || reduced.len() <= 1, "an argmax or argmin has one axis");
        self.outer = self.nest.extend(kept.iter().copied(), shape, inputs, out);
        self.reduced = self.nest.extend(reduced.iter().copied(), shape, inputs, out);
        self.inner = self.reduced.end..self.reduced.end;
        if let Some(kernel) = kernel.filter(|kernel| kernel.signature.sums)
            && folder.reduction == Reduction::Sum
            && let Some((along, broadcast)) = self.register_loop(kernel, inputs.len())
        {
            return self.cut_for_registers(kernel, inputs, along, broadcast);
        }
        let terms_are_adjacent = match (reduced.last(), kept.last()) {
            (Some(&term), Some(&result)) => distance(term) <= distance(result),
            (_, result) => result.is_none(),
        };
        let results = self.nest.len(self.outer.clone());
        let folds_rows = if terms_are_adjacent {
            results < SHORT_ROW || self.row_terms() >= SHORT_ROW
        } else {
            (results < SHORT_ROW && kernel.is_some()) || (results < FEW_RESULTS && reduce.is_arg())
        };
        if !folds_rows {
            let (kept, end) = (self.outer.len(), self.reduced.end);
            self.nest.loops.rotate_left(kept);
            (self.outer, self.reduced, self.inner) = (0..0, 0..end - kept, end - kept..end);
            self.method = ReduceMethod::Columns;
        }
        self.cut(reduce, terms_are_adjacent);
    }

    /// The size of the innermost reduced loop.
    fn row_terms(&self) -> usize {
        self.nest.loops[self.reduced.clone()].last().map_or(1, |inner| inner.size)
    }

    fn cut(&mut self, reduce: &Reduce<'_>, terms_are_adjacent: bool) {
        let Reduce { kernel, inputs, .. } = *reduce;
        let folds_rows = self.method == ReduceMethod::Rows;
        let split = if folds_rows { self.reduced.start } else { self.inner.start };
        if kernel.is_none() {
            let cols = self.cut_within(UNPACKED_TILE, terms_are_adjacent);
            self.format = InputFormat::for_map(&self.nest, split, None);
            // The columns of narrow rows are only quick to fold if those rows are contiguous.
            let is_contiguous = || self.nest.stride(self.nest.all(), 0, 1) == Some(1);
            if self.format.unpacked(&self.nest, 0).is_some()
                && (folds_rows || cols >= SHORT_ROW || is_contiguous())
            {
                return;
            }
        }
        let packable = packable_len(inputs, kernel.map_or(0, |kernel| kernel.signature.scalars));
        let computable = COMPUTED_BYTES / reduce.dtype().width();
        let cols = self.cut_within(packable.min(computable), terms_are_adjacent);
        let is_flat = kernel.map_or(cols < SHORT_ROW, |kernel| {
            flattening_pays(kernel.cost, cols, self.nest.uneven(inputs.len()))
        });
        self.format = InputFormat::for_map(&self.nest, if is_flat { 0 } else { split }, kernel);
    }

    /// Cuts tiles of at most `capacity` elements, and returns their columns. Columns are cut first,
    /// but leave room for several rows if those are what is adjacent in memory.
    #[inline]
    fn cut_within(&mut self, capacity: usize, terms_are_adjacent: bool) -> usize {
        let (reduced, nest) = (self.reduced.clone(), &mut self.nest);
        let enough_beside = |other: usize| (SMALL_TILE >> other.ilog2()).max(2);
        if self.method == ReduceMethod::Rows {
            let most_cols = if terms_are_adjacent { capacity } else { capacity / SHORT_ROW };
            let cols = nest.cut(reduced, most_cols.min(MOST_ROW_TERMS), FEW_RESULTS);
            nest.cut(self.outer.clone(), (capacity / cols).min(MOST_RESULTS), enough_beside(cols));
            return cols;
        }
        let terms = nest.len(reduced.clone());
        // A fold of columns takes four rows at a time.
        let fewest_rows = terms.min(if terms_are_adjacent { LINE_OF_TERMS } else { 4 });
        let most_cols = (capacity / fewest_rows).min(MOST_RESULTS);
        let cols = nest.cut(self.inner.clone(), most_cols, enough_beside(terms));
        // Narrow rows are read several at a time, so their terms are spread as those of a row are.
        let most_rows = MOST_COLUMN_TERMS.max(MOST_ROW_TERMS / cols);
        nest.cut(reduced, (capacity / cols).min(most_rows), enough_beside(cols).max(SHORT_ROW));
        cols
    }

    /// The kept loop that best fills the kernel's accumulators, and the inputs that are broadcast
    /// along it, if that beats folding rows.
    fn register_loop(&self, kernel: &TileKernel, inputs: usize) -> Option<(usize, u32)> {
        // Estimates in sixteenths of a cycle, which is what one instruction costs each element.
        const MOVE_ELEMENT: usize = 8;
        const LOAD_AND_STORE_TERM: usize = 4;
        const FINISH_ROW: usize = 100;
        let (width, loops) = (kernel.signature.output.width(), &self.nest.loops);
        let (lanes, depth) = (ACCUMULATOR_BYTES / width, self.nest.len(self.reduced.clone()));
        let cost_of_result = |&(at, broadcast): &(usize, u32)| {
            let size = loops[at].size;
            // A packed input serves each row of a tile.
            let rows = (self.nest.len(self.outer.clone()) / size).min(MOST_REGISTER_ROWS);
            let packing = MOVE_ELEMENT * inputs.saturating_sub(set_bits(broadcast).count()) / rows;
            let padding = size.next_multiple_of(lanes) as f32 / size as f32;
            let storing = if loops[at].strides[OUT] == 1 { 0 } else { MOVE_ELEMENT };
            ((kernel.cost + packing) as f32 * padding * depth as f32 + storing as f32) as usize
        };
        let is_usable = |&(at, broadcast): &(usize, u32)| {
            let is_broadcast = |input: usize| loops[at].strides[input] == 0;
            width >= 4 && loops[at].size >= lanes / 4 && set_bits(broadcast).all(is_broadcast)
        };
        let by_rows = (kernel.cost + LOAD_AND_STORE_TERM).saturating_mul(depth);
        let choices =
            self.outer.clone().flat_map(|at| kernel.signature.broadcast.map(|set| (at, set)));
        let best = choices.filter(is_usable).min_by_key(cost_of_result)?;
        (cost_of_result(&best) < by_rows.saturating_add(FINISH_ROW)).then_some(best)
    }

    fn cut_for_registers(
        &mut self,
        kernel: &TileKernel,
        inputs: &[&Array<'_>],
        along: usize,
        broadcast: u32,
    ) {
        let lanes = ACCUMULATOR_BYTES / kernel.signature.output.width();
        let (kept, last) = (self.outer.len() - 1, self.reduced.end - 1);
        let Self { nest, outer, reduced, inner, method, format } = self;
        nest.loops[along..].rotate_left(1);
        (*outer, *reduced, *inner) = (0..kept, kept..last, last..last + 1);
        *method = ReduceMethod::Registers;
        let vector = &mut nest.loops[last];
        (vector.step, vector.tiles) = (lanes.min(vector.size), vector.size.div_ceil(lanes));
        let groups = [outer.clone(), reduced.clone(), inner.clone()];
        *format = InputFormat { groups, broadcast, padded_cols: lanes };
        // The tile is halved until its packed inputs fit.
        let (mut rows, mut terms) = (MOST_REGISTER_ROWS, MOST_COLUMN_TERMS / 2);
        loop {
            nest.cut(outer.clone(), rows, SMALL_TILE / MOST_REGISTER_ROWS);
            nest.cut(reduced.clone(), terms, SMALL_TILE / MOST_REGISTER_ROWS);
            let packed = (0..inputs.len()).filter(|&input| format.unpacked(nest, input).is_none());
            let bytes = |input| format.packed_len(nest, input) * inputs[input].dtype().width();
            if packed.map(bytes).sum::<usize>() <= PACKED_BYTES {
                return;
            }
            *(if rows > terms { &mut rows } else { &mut terms }) /= 2;
        }
    }

    /// Roughly how many elements are moved for each term, as an estimate of time. Finishing a short
    /// row, or finding a position, counts as two more.
    pub fn accesses(&self, reduce: &Reduce<'_>) -> usize {
        let inputs = if self.method == ReduceMethod::Registers { 0 } else { reduce.inputs.len() };
        let is_short = self.method == ReduceMethod::Rows && self.row_terms() < 2 * FEW_RESULTS;
        inputs.min(3) + 2 * usize::from(is_short || reduce.is_arg())
    }
}

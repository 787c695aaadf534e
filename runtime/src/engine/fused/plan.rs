//! How a reduction is cut into tiles. It depends on shapes and strides, and never on threads.

use super::feed;
use super::feed::{Demand, PACKED_BYTES};
use super::tile::{ACCUMULATOR_BYTES, Described};
use crate::engine::array::{Layout, Nest, OUT, sort_axes, stride_along};
use crate::engine::{Array, DType, MAX_RANK};
use arrayvec::ArrayVec;
use std::ops::Range;

/// The most bytes that a kernel computes at a time.
pub(super) const COMPUTED_BYTES: usize = 16 << 10;
/// The most results in a tile.
pub(super) const RESULTS: usize = 1024;
/// The most terms that a tile joins along a row, and down a column. Tiles then join pairwise.
pub(super) const TERMS_ACROSS: usize = 4096;
const TERMS_DOWN: usize = 128;
/// The elements in a tile that is read where it is.
const DIRECT_TILE: usize = 32 << 10;
/// Fewer elements than this do not fill a vector.
pub(super) const SHORT: usize = 8;

/// What is reduced: a kernel's results, or else the only input.
pub(super) struct Terms<'a> {
    pub kernel: Option<&'a Described>,
    pub inputs: &'a [&'a Array<'a>],
    pub shape: &'a [usize],
    pub axes: u32,
    /// Whether the result is a position.
    pub searches: bool,
}

impl Terms<'_> {
    #[inline]
    pub fn dtype(&self) -> DType {
        self.kernel.map_or_else(|| self.inputs[0].dtype(), |kernel| kernel.signature.output)
    }

    /// Roughly, vector instructions for each term.
    #[inline]
    pub fn cost(&self) -> usize {
        self.kernel.map_or(1, |kernel| kernel.cost + 1)
    }

    #[inline]
    pub fn reduces(&self, axis: usize) -> bool {
        self.axes >> axis & 1 != 0
    }
}

/// Which way vectors lie.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Direction {
    /// Along the terms of one result.
    #[default]
    Across,
    /// Along the results.
    Down,
    /// Along the results, which a kernel keeps in registers.
    InRegisters,
}

/// A nest in three groups: kept loops, reduced loops, and kept loops that vectors lie along.
#[derive(Default)]
pub(super) struct Plan {
    pub nest: Nest,
    pub before: Range<usize>,
    pub reduced: Range<usize>,
    pub after: Range<usize>,
    pub direction: Direction,
    pub demand: Demand,
}

type Axes = ArrayVec<usize, MAX_RANK>;

impl Plan {
    /// Plans for terms that are not empty. `out` broadcasts to their shape.
    pub fn choose(&mut self, terms: &Terms<'_>, out: &Layout, sums: bool) {
        let Terms { inputs, shape, .. } = *terms;
        // The largest input decides the order, so that memory is read as it lies.
        let lead = inputs.iter().rev().max_by_key(|input| input.layout().len()).expect("an input");
        let distance =
            |axis: usize| stride_along(lead.layout(), shape, axis).unsigned_abs().wrapping_sub(1);
        let (mut kept, mut reduced, mut results) = (Axes::new(), Axes::new(), 1);
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            let axes = if terms.reduces(axis) { &mut reduced } else { &mut kept };
            axes.push(axis);
            if axes.len() > 1 {
                sort_axes(axes, distance);
            }
            results *= if terms.reduces(axis) { 1 } else { shape[axis] };
        }
        assert!(!terms.searches || reduced.len() <= 1, "a search has one axis");
        self.before = self.nest.extend(kept.iter().copied(), shape, inputs, out);
        self.reduced = self.nest.extend(reduced.iter().copied(), shape, inputs, out);
        self.after = self.reduced.end..self.reduced.end;
        if let Some(kernel) = terms.kernel.filter(|kernel| sums && kernel.signature.sums)
            && self.keep_in_registers(kernel, inputs)
        {
            return;
        }
        let nearest = |axes: &Axes| axes.last().map(|&axis| distance(axis));
        let terms_adjacent = match (nearest(&reduced), nearest(&kept)) {
            (Some(term), Some(result)) => term <= result,
            (_, result) => result.is_none(),
        };
        let across = if terms_adjacent {
            results < SHORT || self.inner_size(self.reduced.clone()) >= SHORT
        } else {
            (results < SHORT && terms.kernel.is_some()) || (results < 4 * SHORT && terms.searches)
        };
        if !across {
            let (kept, end) = (self.before.len(), self.reduced.end);
            self.nest.loops.rotate_left(kept);
            (self.before, self.reduced, self.after) = (0..0, 0..end - kept, end - kept..end);
            self.direction = Direction::Down;
        }
        self.cut(terms, terms_adjacent);
    }

    fn inner_size(&self, loops: Range<usize>) -> usize {
        self.nest.loops[loops].last().map_or(1, |inner| inner.size)
    }

    fn cut(&mut self, terms: &Terms<'_>, terms_adjacent: bool) {
        let across = self.direction == Direction::Across;
        let split = if across { self.reduced.start } else { self.after.start };
        if terms.kernel.is_none() {
            let cols = self.cut_within(DIRECT_TILE, terms_adjacent);
            self.demand = Demand::map(&self.nest, split, None);
            // Narrow rows are only quick to join when they are dense.
            let dense = || self.nest.stride(self.nest.all(), 0, 1) == Some(1);
            if self.demand.direct(&self.nest, 0).is_some() && (across || cols >= SHORT || dense()) {
                return;
            }
        }
        let scalars = terms.kernel.map_or(0, |kernel| kernel.signature.scalars);
        let computed = COMPUTED_BYTES >> terms.dtype().width().ilog2();
        let cols =
            self.cut_within(feed::capacity(terms.inputs, scalars).min(computed), terms_adjacent);
        let flat = terms.kernel.map_or(cols < SHORT, |kernel| {
            feed::flattening_pays(kernel.cost, cols, self.nest.uneven(terms.inputs.len()))
        });
        self.demand = Demand::map(&self.nest, if flat { 0 } else { split }, terms.kernel);
    }

    /// Cuts tiles of at most `capacity` elements, and returns their columns. The group that is
    /// adjacent in memory chooses first. A group takes in a further loop, which usually means
    /// packing, only if the tile would otherwise be small.
    #[inline]
    fn cut_within(&mut self, capacity: usize, terms_adjacent: bool) -> usize {
        let (reduced, nest) = (self.reduced.clone(), &mut self.nest);
        let enough = |other: usize| (1024 >> other.ilog2()).max(2);
        if self.direction == Direction::Across {
            let share = if terms_adjacent { capacity } else { capacity / SHORT };
            let cols = nest.cut(reduced, share.min(TERMS_ACROSS), 32);
            nest.cut(self.before.clone(), (capacity / cols).min(RESULTS), enough(cols));
            return cols;
        }
        let count = nest.len(reduced.clone());
        let fewest_rows = count.min(if terms_adjacent { 16 } else { 4 });
        let cols =
            nest.cut(self.after.clone(), (capacity / fewest_rows).min(RESULTS), enough(count));
        let most_rows = if cols < 32 { TERMS_ACROSS / cols } else { TERMS_DOWN };
        nest.cut(reduced, (capacity / cols).min(most_rows), enough(cols).max(SHORT));
        cols
    }

    /// Plans for [`Direction::InRegisters`], if some kept loop can fill the accumulators.
    fn keep_in_registers(&mut self, kernel: &Described, inputs: &[&Array<'_>]) -> bool {
        let width = kernel.signature.output.width();
        let (lanes, loops) = (ACCUMULATOR_BYTES / width, &self.nest.loops);
        let depth = self.nest.len(self.reduced.clone());
        let candidates =
            self.before.clone().flat_map(|at| kernel.signature.steady.map(|held| (at, held)));
        let usable = candidates
            .filter(|&(at, held)| feed::bits(held).all(|input| loops[at].strides[input] == 0));
        // Sixteenths of a cycle for each result: padded arithmetic, packing, and a strided store.
        let price = |&(at, held): &(usize, u32)| {
            let (size, others) =
                (loops[at].size, self.nest.len(self.before.clone()) / loops[at].size);
            let packing =
                8 * (inputs.len() - feed::bits(held).count().min(inputs.len())) / others.min(64);
            let storing = if loops[at].strides[OUT] == 1 { 0 } else { 8 };
            let each =
                (kernel.cost + packing) as f32 * size.next_multiple_of(lanes) as f32 / size as f32;
            (each * depth as f32) as usize + storing
        };
        let best = usable.filter(|&(at, _)| loops[at].size >= lanes / 4).min_by_key(price);
        let by_rows = (kernel.cost + 4).saturating_mul(depth).saturating_add(100);
        let Some((along, held)) = best.filter(|best| width >= 4 && price(best) < by_rows) else {
            return false;
        };
        let (kept, last) = (self.before.len() - 1, self.reduced.end - 1);
        self.nest.loops[along..].rotate_left(1);
        (self.before, self.reduced, self.after) = (0..kept, kept..last, last..last + 1);
        self.direction = Direction::InRegisters;
        let vector = &mut self.nest.loops[last];
        (vector.step, vector.tiles) = (lanes.min(vector.size), vector.size.div_ceil(lanes));
        let groups = [self.before.clone(), self.reduced.clone(), self.after.clone()];
        self.demand = Demand { groups, held, pitch: lanes };
        let (mut rows, mut terms) = (RESULTS * 16 / ACCUMULATOR_BYTES, TERMS_DOWN / 2);
        loop {
            self.nest.cut(self.before.clone(), rows, 16);
            self.nest.cut(self.reduced.clone(), terms, 16);
            let bytes = |(input, array): (usize, &&Array<'_>)| match self
                .demand
                .direct(&self.nest, input)
            {
                Some(_) => 0,
                None => self.demand.packed_bytes(&self.nest, input, array.dtype().width()),
            };
            if inputs.iter().enumerate().map(bytes).sum::<usize>() <= PACKED_BYTES {
                return true;
            }
            *(if rows > terms { &mut rows } else { &mut terms }) /= 2;
        }
    }

    /// Roughly the bytes read for each term.
    pub fn traffic(&self, terms: &Terms<'_>) -> usize {
        let inputs = if self.direction == Direction::InRegisters { 0 } else { terms.inputs.len() };
        let short =
            self.direction == Direction::Across && self.inner_size(self.reduced.clone()) < 64;
        terms.dtype().width() * (inputs.min(3) + 2 * usize::from(short || terms.searches))
    }
}

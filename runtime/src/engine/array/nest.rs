//! A nest of loops over several arrays at once, and its division into tiles.

use super::axes::StridedAxis;
use super::layout::Layout;
use crate::engine::{Array, MAX_RANK};
use arrayvec::ArrayVec;
use std::ops::Range;

/// The most inputs that a loop can have.
pub(crate) const MAX_INPUTS: usize = shapewise_macros::capacity!(MAX_INPUTS);
/// The output's place among the operands, after the inputs.
pub(crate) const OUT: usize = MAX_INPUTS;
/// A tile reads at least this many consecutive elements of a transposed input. That is a whole
/// cache line even of bytes, and a longer run would shorten the rows that the tile writes.
const TRANSPOSED_RUN: usize = 64;

/// One loop of a [`Nest`], over one axis or several merged ones.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    pub size: usize,
    /// The size of every tile but the last.
    pub step: usize,
    pub tiles: usize,
    /// In elements, for each operand.
    pub strides: [isize; OUT + 1],
}

impl Loop {
    /// How far apart an operand's elements are. A broadcast operand counts as the farthest.
    #[inline]
    pub fn distance(&self, operand: usize) -> usize {
        self.strides[operand].unsigned_abs().wrapping_sub(1)
    }
}

/// One tile: a range of each loop.
#[derive(Default)]
pub(crate) struct Patch {
    pub starts: [usize; MAX_RANK],
    pub extents: [usize; MAX_RANK],
}

impl Patch {
    /// The iterations of these loops in this tile.
    #[inline]
    pub fn len(&self, loops: Range<usize>) -> usize {
        self.extents[loops].iter().product()
    }
}

/// The stride of `layout` along an axis of `shape`, to which it broadcasts.
#[inline]
pub(crate) fn stride_along(layout: &Layout, shape: &[usize], axis: usize) -> isize {
    match (axis + layout.sizes().len()).checked_sub(shape.len()) {
        Some(own) if layout.sizes()[own] != 1 => layout.strides()[own],
        _ => 0,
    }
}

/// Panics unless each input broadcasts to `shape`.
#[inline]
pub(crate) fn assert_broadcasts(inputs: &[&Array<'_>], shape: &[usize]) {
    for input in inputs {
        let mut wanted = shape.iter().rev();
        let fits = |size: &usize| wanted.next() == Some(size) || *size == 1;
        assert!(input.shape().iter().rev().all(fits), "an input broadcasts to the loop's shape");
    }
}

/// Loops, outermost first.
#[derive(Default)]
pub(crate) struct Nest {
    pub loops: ArrayVec<Loop, MAX_RANK>,
}

impl Nest {
    /// Appends a loop for each of `axes`, merging neighbours where every operand's strides allow.
    /// Returns the range of the new loops. `shape` has elements, and all operands broadcast to it.
    #[inline]
    pub fn extend(
        &mut self,
        axes: impl IntoIterator<Item = usize>,
        shape: &[usize],
        inputs: &[&Array<'_>],
        out: &Layout,
    ) -> Range<usize> {
        let first = self.loops.len();
        for axis in axes {
            let mut inner = StridedAxis { size: shape[axis], strides: [0; OUT + 1] };
            if inner.size == 1 {
                continue;
            }
            for (stride, input) in inner.strides.iter_mut().zip(inputs) {
                *stride = stride_along(&input.layout, shape, axis);
            }
            inner.strides[OUT] = stride_along(out, shape, axis);
            let outer = self.loops[first..]
                .last()
                .map(|&Loop { size, strides, .. }| StridedAxis { size, strides });
            if let Some(merged) = outer.and_then(|outer| outer.merged(inner)) {
                self.loops.pop();
                inner = merged;
            }
            let StridedAxis { size, strides } = inner;
            self.loops.push(Loop { size, step: 1, tiles: size, strides });
        }
        first..self.loops.len()
    }

    /// Appends a loop without strides, for a caller that only tiles a shape. `size` is not 0.
    #[inline]
    pub fn push_unmerged(&mut self, size: usize) {
        self.loops.push(Loop { size, step: 1, tiles: size, strides: [0; OUT + 1] });
    }

    /// Every loop.
    #[inline]
    pub fn all(&self) -> Range<usize> {
        0..self.loops.len()
    }

    /// The iterations of these loops.
    #[inline]
    pub fn len(&self, loops: Range<usize>) -> usize {
        self.loops[loops].iter().map(|each| each.size).product()
    }

    /// The iterations of these loops in a whole tile.
    #[inline]
    pub fn tile_len(&self, loops: Range<usize>) -> usize {
        self.loops[loops].iter().map(|each| each.step).product()
    }

    /// The tiles that these loops are cut into.
    #[inline]
    pub fn tiles(&self, loops: Range<usize>) -> usize {
        self.loops[loops].iter().map(|each| each.tiles).product()
    }

    /// Cuts these loops into tiles of at most `capacity` iterations, and returns the iterations in
    /// a tile. It takes whole loops from the innermost outwards, and stops once it has `enough`.
    #[inline]
    pub fn cut(&mut self, loops: Range<usize>, capacity: usize, mut enough: usize) -> usize {
        let mut len_so_far = 1;
        for each in self.loops[loops].iter_mut().rev() {
            (each.step, each.tiles) = if len_so_far >= enough {
                (1, each.size)
            } else if len_so_far * each.size <= capacity {
                (each.size, 1)
            } else {
                enough = 0;
                // The tiles are nearly equal, and multiples of a vector where there is room.
                let room = (capacity / len_so_far).max(1);
                let unit = [32, 8].into_iter().find(|unit| 2 * unit <= room).unwrap_or(1);
                let tiles = each.size.div_ceil(room / unit * unit);
                let step = each.size.div_ceil(tiles).next_multiple_of(unit);
                (step, each.size.div_ceil(step))
            };
            len_so_far *= each.step;
        }
        len_so_far
    }

    /// How many more inputs each tile would have to pack, if it ran its last two loops as one. An
    /// input that broadcasts one row does not count, since one packed copy serves all tiles.
    #[inline]
    pub fn uneven(&self, inputs: usize) -> usize {
        let Some([rows, cols]) = self.loops.last_chunk() else { return 0 };
        let is_uneven = |&input: &usize| {
            let (row, col) = (rows.strides[input], cols.strides[input]);
            row != 0 && (row, col) != (cols.size as isize, 1)
        };
        let is_packed_anyway = |&input: &usize| !matches!(cols.strides[input], 0 | 1);
        (0..inputs).filter(is_uneven).filter(|input| !is_packed_anyway(input)).count()
    }

    /// If some input is transposed, the loop along which its stride is smallest.
    #[inline]
    pub fn dense_loop(&self, inputs: usize) -> Option<usize> {
        let (last, outer) = self.loops.split_last()?;
        (0..inputs).filter(|&input| last.strides[input].abs() > 1).find_map(|input| {
            let nearest = (0..outer.len()).min_by_key(|&at| outer[at].distance(input))?;
            (outer[nearest].distance(input) < last.distance(input)).then_some(nearest)
        })
    }

    /// If some input is transposed, cuts tiles that are long both in the last loop and in the one
    /// that [`Self::dense_loop`] names, which becomes the last but one. Returns whether it did.
    #[inline]
    pub fn cut_transposed(&mut self, inputs: usize, capacity: usize) -> bool {
        let Some(dense) = self.dense_loop(inputs) else { return false };
        let last = self.loops.len() - 1;
        let run = TRANSPOSED_RUN.max(capacity / self.loops[last].size);
        self.loops[dense..last].rotate_left(1);
        let rows = self.cut(0..last, run.min(capacity), 2);
        self.cut(last..last + 1, capacity / rows, 2);
        true
    }

    /// The stride of an operand through a tile of these loops, if they merge into one axis. It
    /// is `single` if the tile has one iteration.
    #[inline]
    pub fn stride(&self, loops: Range<usize>, operand: usize, single: isize) -> Option<isize> {
        let (mut whole, mut is_cut) = (StridedAxis { size: 1, strides: [single] }, false);
        for each in self.loops[loops].iter().rev().filter(|each| each.step > 1) {
            // An inner loop that is cut leaves gaps, unless the operand is broadcast along it.
            if is_cut && whole.strides != [0] {
                return None;
            }
            whole =
                StridedAxis { size: each.size, strides: [each.strides[operand]] }.merged(whole)?;
            is_cut = each.tiles > 1;
        }
        Some(whole.strides[0])
    }

    /// Moves `patch` to a tile of these loops, counted in row-major order. Returns what is left
    /// of `index` for loops further out.
    #[inline]
    pub fn locate(&self, loops: Range<usize>, mut index: usize, patch: &mut Patch) -> usize {
        for at in loops.rev() {
            let Loop { size, step, tiles, .. } = self.loops[at];
            let tile;
            (index, tile) = if index < tiles { (0, index) } else { (index / tiles, index % tiles) };
            patch.starts[at] = tile * step;
            patch.extents[at] = step.min(size - tile * step);
        }
        index
    }

    /// The offset of the patch's first element in an operand, in elements.
    #[inline]
    pub fn offset(&self, patch: &Patch, operand: usize) -> isize {
        let steps = self.loops.iter().zip(&patch.starts);
        steps.map(|(each, &at)| each.strides[operand] * at as isize).sum()
    }

    /// The address of the patch's first element in `array`, which is this operand.
    #[inline]
    pub fn address(&self, patch: &Patch, operand: usize, array: &Array<'_>) -> *mut u8 {
        let bytes = self.offset(patch, operand) * array.dtype.width() as isize;
        array.data.as_ptr().wrapping_offset(bytes)
    }
}

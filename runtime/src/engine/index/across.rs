//! Gathering single elements along an axis whose slices lie far apart.

use super::ids::clamp;
use super::walk::Walk;
use crate::engine::array::{Layout, Word, sort_axes, uninit_words};
use crate::engine::cpu::prefetch;
use crate::engine::threads::{SharedSlice, for_tiles};
use crate::engine::{Array, MAX_RANK, Out};
use arrayvec::ArrayVec;
use std::ops::Range;

/// The slices that are read side by side, few enough for their cache lines to be used up.
pub(super) const SLICES: usize = 32;
/// The positions of each that a tile reads.
const POSITIONS: usize = 512;
/// How many positions ahead each slice is asked for, which happens twice in that distance.
const AHEAD: usize = 32;

/// Fills `out`, which has a row of `ids` for each position of the axes before `axis`. Slices are
/// read in the order of the memory. `x` must not be empty, and any later axes must have size 1.
pub(super) fn gather_across<W: Word>(x: &Array<'_>, ids: &[i64], axis: usize, out: &mut Out<'_>) {
    assert_eq!(x.dtype().width(), size_of::<W>());
    let (sizes, strides) = (x.shape(), x.layout().strides());
    let mut order: ArrayVec<usize, MAX_RANK> = (0..axis).collect();
    sort_axes(&mut order, |axis| strides[axis].unsigned_abs());
    let sorted = |strides: &[isize]| {
        let axes = order.iter().map(|&axis| (sizes[axis], strides[axis]));
        let (sizes, strides): (ArrayVec<_, MAX_RANK>, ArrayVec<_, MAX_RANK>) = axes.unzip();
        Walk::new(&sizes, &strides)
    };
    let sources = sorted(strides);
    let rows = sorted(Layout::row_major(sizes[..axis].iter().copied()).strides());
    let ahead = sources.stride().wrapping_mul(AHEAD as isize);

    let target = SharedSlice::new(uninit_words::<W>(out));
    let grid = (sources.len().div_ceil(POSITIONS), ids.len().div_ceil(SLICES));
    for_tiles(grid, 450 * POSITIONS * SLICES, &|bands, blocks| {
        let data = x.data().cast::<W>().as_ptr().cast_const();
        for start in bands.map(|band| band * POSITIONS) {
            let positions = start..sources.len().min(start + POSITIONS);
            let (sources, rows) = (offsets(&sources, &positions), offsets(&rows, &positions));
            for first in blocks.clone().map(|block| block * SLICES) {
                let slice = |&id: &i64| clamp(id, sizes[axis] - 1) as isize * strides[axis];
                let slices: ArrayVec<_, SLICES> =
                    ids[first..].iter().take(SLICES).map(slice).collect();
                for (position, (&source, &row)) in sources.iter().zip(&rows).enumerate() {
                    let source = data.wrapping_offset(source);
                    for &slice in slices.iter().skip(position % (AHEAD / 2)).step_by(AHEAD / 2) {
                        prefetch(source.wrapping_offset(slice).wrapping_offset(ahead));
                    }
                    let start = row as usize * ids.len() + first;
                    // SAFETY: each block of each row belongs to one tile.
                    let slots = unsafe { target.part(start..start + slices.len()) };
                    for (slot, &slice) in slots.iter_mut().zip(&slices) {
                        // SAFETY: the position and the clamped id lead to an element of `x`.
                        slot.write(unsafe { *source.offset(slice) });
                    }
                }
            }
        }
    });
}

fn offsets(walk: &Walk, positions: &Range<usize>) -> ArrayVec<isize, POSITIONS> {
    let mut offsets = ArrayVec::new();
    walk.for_runs(positions.clone(), |run| {
        offsets.extend((0..run.positions.len() as isize).map(|i| run.offset + i * walk.stride()));
    });
    offsets
}

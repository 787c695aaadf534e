//! Sweeps that fold columns. Each slab of batches gives a row of partial results, and those rows
//! are then reduced. Slabs depend on the shape alone, and so do the bits of the result.

use super::batches::Batches;
use super::cursor::Cursor;
use super::pass::LANES;
use super::share;
use super::slots::MAX_SLOTS;
use crate::engine::array::Layout;
use crate::engine::fused::fold::{Fold, Grid, Partial};
use crate::engine::fused::reduce::{fill_with_identity, reduce};
use crate::engine::memory::Buffer;
use crate::engine::{Array, Out, Result, Site};
use arrayvec::ArrayVec;
use std::ptr::NonNull;

/// The most batches whose terms are joined one after another.
const SLAB: usize = 64;

/// # Safety
/// The batches must be cut, and their outs exclusive.
#[inline(never)]
pub(super) unsafe fn run(batches: &Batches<'_>, site: &Site) -> Result<()> {
    let (down, [rows, cols]) = (&batches.program.down, batches.loops());
    let out = |slot: usize| &batches.outs[slot - batches.inputs.len()];
    let row_tiles = batches.nest.tiles(0..batches.nest.loops.len() - 1);
    // An even number of slabs keeps two threads equally busy.
    let slabs = if row_tiles <= SLAB / 4 { 1 } else { row_tiles.div_ceil(2 * SLAB) * 2 };
    let mut partials = ArrayVec::<_, MAX_SLOTS>::new();
    for &(slot, _) in down {
        partials.push(Out::temporary(out(slot).dtype(), &[slabs as i64, cols.size as i64], site)?);
    }
    share(batches, slabs * cols.tiles, site, &|cursor: &mut Cursor<'_>, tasks| {
        for (slab, strip) in tasks.map(|task| (task / cols.tiles, task % cols.tiles)) {
            let width = cols.step.min(cols.size - strip * cols.step);
            let stride = if batches.flat { width } else { width.max(LANES) };
            // SAFETY: each task has its own batches and its own part of each row of partials. A
            // room holds a batch, or one chunk.
            unsafe {
                for &(slot, reduction) in down {
                    let room = NonNull::new(cursor.room(slot)).expect("scratch");
                    let layout = Layout::row_major([(rows.step * stride).max(LANES)]);
                    let room = Array::new(room, out(slot).dtype(), layout, Buffer::BORROWED);
                    fill_with_identity(reduction, &room);
                }
                let own = row_tiles * slab / slabs..row_tiles * (slab + 1) / slabs;
                cursor.run(own.map(|tile| tile * cols.tiles + strip));
                for (&(slot, reduction), target) in down.iter().zip(&partials).filter(|_| width > 0)
                {
                    let (start, stride) = (cursor.room(slot).cast_const(), stride as isize);
                    let grid = Grid { start, stride, rows: rows.step, cols: width, first: 0 };
                    let offset = (slab * cols.size + strip * cols.step) * target.dtype().width();
                    let values = target.data().as_ptr().add(offset);
                    let partial = Partial { values, indices: std::ptr::null_mut() };
                    (Fold::new(reduction, target.dtype()).down)(&grid, partial);
                }
            }
        }
    })?;
    for (&(slot, reduction), partial) in down.iter().zip(partials) {
        // SAFETY: the tasks have covered every row of partials, and nothing else writes this out.
        unsafe {
            reduce(reduction, &partial.assume_filled(), 1, out(slot).part(0, *out(slot).layout()))
        };
    }
    Ok(())
}

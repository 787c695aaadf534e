//! Several passes over a few rows at a time, while they are in the nearest cache.
//!
//! A pass stores several values, perhaps over its own inputs, and folds others in registers. So a
//! softmax or a norm reads and writes memory once, and so does an optimiser's update.
//!
//! Short rows would leave most lanes of a vector idle. So a batch of them is laid end to end, or
//! each is covered by a mask, or the batch is *turned*: passes see its transpose, and fold downwards.

mod batches;
mod cursor;
mod folds;
mod pass;
mod sink;
mod slabs;
mod slots;

pub use folds::{Across, Down};
pub use pass::{Batch, Pass};
pub use sink::Keep;

use super::reduce::fill_with_identity;
use crate::engine::array::{Layout, MAX_INPUTS, assert_broadcasts};
use crate::engine::{Array, Destination, Out, Result, Site, threads};
use arrayvec::ArrayVec;
use batches::Batches;
use cursor::Cursor;
use slots::Program;
use std::ops::Range;

/// Where one result of a sweep goes.
pub enum Place<'o> {
    /// It has the sweep's shape, or else an element for each row or for each column.
    New(Out<'o>),
    /// Over an input, if nothing else sees that.
    Over(Array<'o>, Destination),
}

/// Runs `passes` over the rows of `shape`, to which `inputs` broadcast.
#[inline]
pub fn sweep<'o, const N: usize>(
    passes: &[Pass<'_>],
    shape: &[i64],
    inputs: &[&Array<'_>],
    places: [Place<'o>; N],
    site: &Site,
) -> Result<[Array<'o>; N]> {
    let (mut outs, mut replaced) = (ArrayVec::<_, N>::new(), ArrayVec::<_, N>::new());
    let mut old = [0; N];
    for (place, old) in places.into_iter().zip(&mut old) {
        outs.push(match place {
            Place::New(out) => out,
            Place::Over(mut array, destination) => {
                *old = 1 << (inputs.len() + replaced.len());
                // SAFETY: only the sweep reads the array from here on.
                let out = unsafe { Out::replacing(&mut array, destination, site) }?;
                replaced.push(array);
                out
            }
        });
    }
    fill(passes, shape, (inputs, &replaced), (&outs, &old, 1), site)?;
    let mut outs = outs.into_iter();
    // SAFETY: `fill` has checked that a pass writes each out, and has run it on every row.
    Ok(std::array::from_fn(|_| unsafe { outs.next().expect("`N` outs").assume_filled() }))
}

/// Like [`sweep`] with `N` outs of its shape, which lie side by side along the last axis of `out`.
#[inline]
pub fn sweep_joined<'o, const N: usize>(
    passes: &[Pass<'_>],
    shape: &[i64],
    inputs: &[&Array<'_>],
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (mut part, last) = (*out.layout(), shape.len() - 1);
    let cols = part.sizes()[last] / N;
    assert!(part.sizes().len() == shape.len() && part.sizes()[last] == N * cols);
    part.shrink(last, cols);
    let step = if part.len() == 0 { 0 } else { cols };
    // SAFETY: the parts lie side by side within `out`, and `fill` is told their spacing.
    let parts: [_; N] =
        std::array::from_fn(|index| unsafe { out.part((index * step) as isize, part) });
    fill(passes, shape, (inputs, &[]), (&parts, &[0; N], N), site)?;
    drop(parts);
    // SAFETY: `fill` has written each part, and they make up the whole.
    Ok(unsafe { out.assume_filled() })
}

fn fill(
    passes: &[Pass<'_>],
    shape: &[i64],
    (given, replaced): (&[&Array<'_>], &[Array<'_>]),
    (outs, old, spacing): (&[Out<'_>], &[u64], usize),
    site: &Site,
) -> Result<()> {
    let mut inputs = ArrayVec::<&Array<'_>, MAX_INPUTS>::new();
    inputs.extend(given.iter().copied());
    inputs.extend(replaced);
    let inputs = &inputs[..];
    let whole = Layout::row_major(shape.iter().map(|&size| size as usize));
    let (shape, last) = (whole.sizes(), shape.len() - 1);
    assert_broadcasts(inputs, shape);
    let mut program = Program::default();
    program.check(passes, shape, inputs, (outs, old));
    assert!(spacing == 1 || program.stores_only(inputs.len()..inputs.len() + outs.len()));
    if shape[..last].contains(&0) || (shape[last] == 0 && !program.folds) {
        for &(slot, reduction) in &program.down {
            // SAFETY: an out is exclusive and row-major.
            unsafe { fill_with_identity(reduction, &outs[slot - inputs.len()].target()) };
        }
        return Ok(());
    }
    let mut batches = Batches::new(&program, inputs, outs, spacing);
    batches.cut(&whole);
    // SAFETY: outs are exclusive, and each thread has batches of its own.
    unsafe {
        if program.down.is_empty() {
            let count = batches.nest.tiles(batches.nest.all());
            share(&batches, count, site, &|cursor, tiles| cursor.run(tiles))
        } else {
            slabs::run(&batches, site)
        }
    }
}

/// Divides `count` tasks among threads, each with a cursor.
fn share(
    batches: &Batches<'_>,
    count: usize,
    site: &Site,
    run: &(dyn Fn(&mut Cursor<'_>, Range<usize>) + Sync),
) -> Result<()> {
    threads::try_for_ranges(count, batches.nanoseconds(), &|tasks| match &mut Cursor::new(
        batches, site,
    ) {
        Ok(cursor) => {
            run(cursor, tasks);
            Ok(())
        }
        Err(error) => Err(error.clone()),
    })
}

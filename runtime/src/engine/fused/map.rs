//! Elementwise loops.

use super::feed::{Aligned, Demand, Feed};
use super::masked::Mask;
use super::tile::{Described, Kernel, Work};
use super::{direct, feed};
use crate::engine::array::{MAX_INPUTS, Nest, OUT, Patch, Spans, Transfer, assert_broadcasts};
use crate::engine::cpu::{CACHE_LINE, non_temporal};
use crate::engine::threads::is_worth_sharing;
use crate::engine::threads::loop_nanoseconds;
use crate::engine::{Array, Destination, Out, Result, Site, threads};
use arrayvec::ArrayVec;
use std::mem::MaybeUninit;

/// A tile that needs no scratch has about this many vector instructions times their lanes.
const TILE_WORK: usize = 1 << 17;
/// A tile with fewer elements costs more to set up than to run.
const SMALLEST_TILE: usize = 256;

/// Shorter rows lose more at their ends, which go through the cache, than they gain by passing it.
const SHORTEST_UNCACHED: usize = 3072;
/// The bytes of a tile that is updated in place.
const STAGED_BYTES: usize = 8 << 10;

/// Applies `kernel` to `inputs`, which broadcast to the shape of `out`.
pub fn map<'o>(kernel: Kernel, inputs: &[&Array<'_>], out: Out<'o>) -> Array<'o> {
    fill(kernel, inputs, false, &out);
    // SAFETY: `fill` wrote every element.
    unsafe { out.assume_filled() }
}

/// Like [`map`], with the old contents of `out`, which came from [`Out::over`], as input 0.
pub fn map_in_place<'o>(kernel: Kernel, others: &[&Array<'_>], out: Out<'o>) -> Array<'o> {
    assert!(out.initialised(), "an update needs old contents");
    let mut inputs = ArrayVec::<_, MAX_INPUTS>::new();
    // SAFETY: it is initialised.
    inputs.push(unsafe { out.target() });
    inputs.extend(others.iter().copied());
    fill(kernel, &inputs, true, &out);
    drop(inputs);
    // SAFETY: it was initialised.
    unsafe { out.assume_filled() }
}

/// Like [`map`], with `first` as input 0 and the result in its place, if nothing else sees it.
pub fn map_over<'o>(
    kernel: Kernel,
    mut first: Array<'o>,
    others: &[&Array<'_>],
    destination: Destination,
    site: &Site,
) -> Result<Array<'o>> {
    if first.can_overwrite(destination) {
        return Ok(map_in_place(kernel, others, Out::over(first, destination, site)?));
    }
    let out = Out::beside(&first, destination, site)?;
    let mut inputs = ArrayVec::<_, MAX_INPUTS>::new();
    inputs.push(&first);
    inputs.extend(others.iter().copied());
    Ok(map(kernel, &inputs, out))
}

/// If `in_place`, input 0 is `out` itself.
fn fill(kernel: Kernel, inputs: &[&Array<'_>], in_place: bool, out: &Out<'_>) {
    // SAFETY: the loops below only write it, unless it is in place and so initialised.
    let (kernel, target) = (Described::new(kernel, inputs), unsafe { out.target() });
    assert_eq!(kernel.signature.output, target.dtype());
    assert_broadcasts(inputs, target.shape());
    let (len, bytes) = (target.layout().len(), target.dtype().width() * (inputs.len().min(3) + 1));
    let time = loop_nanoseconds(len, kernel.cost, bytes);
    // SAFETY: the kernel and the shapes have been checked, and an `Out` is exclusive and row-major.
    unsafe {
        let brief = len > 0 && !is_worth_sharing(time) && !in_place;
        if len > 0 && !(brief && direct::map(&kernel, inputs, target).is_some()) {
            fill_tiles(&kernel, inputs, in_place, target, time);
        }
    }
}

/// # Safety
/// As for [`direct::map`], except that input 0 is the target if `in_place`.
#[inline(never)]
unsafe fn fill_tiles(
    kernel: &Described,
    inputs: &[&Array<'_>],
    in_place: bool,
    target: &Array<'_>,
    nanoseconds: usize,
) {
    let (mut nest, shape) = (Nest::default(), target.shape());
    nest.extend(0..shape.len(), shape, inputs, target.layout());
    let most = if in_place { STAGED_BYTES >> target.dtype().width().ilog2() } else { usize::MAX };
    let split = cut(&mut nest, kernel, inputs, most);
    let demand = Demand::map(&nest, split, Some(kernel));
    let out_row = nest.stride(0..split, OUT, 0).expect("rows are one loop");
    let is_uncached = !in_place
        && Mask::exists()
        && nest.tile_len(split..nest.loops.len()) >= SHORTEST_UNCACHED
        && non_temporal::overflow_cache(inputs.iter().copied().chain([target]).map(Array::bytes));
    threads::for_ranges(nest.tiles(nest.all()), nanoseconds, &|tiles| {
        Feed::with(&nest, inputs, &demand, |feed| {
            let mut patch = Patch::default();
            for tile in tiles {
                nest.locate(nest.all(), tile, &mut patch);
                (feed.work.out, feed.work.out_row) = (nest.address(&patch, OUT, target), out_row);
                // SAFETY: tiles are disjoint, and their columns are dense in a row-major output.
                unsafe {
                    feed.load(&patch);
                    if in_place {
                        run_staged(kernel, &mut feed.work)
                    } else if is_uncached {
                        run_uncached(kernel, &feed.work, inputs)
                    } else {
                        kernel.run(&feed.work)
                    }
                }
            }
        });
        if is_uncached {
            non_temporal::finish();
        }
    });
}

/// Writes each row past the cache, from its first whole line on.
///
/// # Safety
/// As for [`Described::run`], with these inputs. [`non_temporal::finish`] must follow.
unsafe fn run_uncached(kernel: &Described, work: &Work, inputs: &[&Array<'_>]) {
    let output = kernel.signature.output;
    for row in 0..work.rows {
        // SAFETY: the two parts make up a row of the work, and the second starts on a line.
        unsafe {
            let head = work.starting_at([row, 0], inputs, output);
            let cols =
                (head.out.addr().wrapping_neg() % CACHE_LINE / output.width()).min(work.cols);
            let rest = work.starting_at([row, cols], inputs, output);
            for part in
                [Work { cols, ..head }, Work { cols: work.cols - cols, uncached: true, ..rest }]
            {
                if part.cols > 0 {
                    kernel.run(&Work { rows: 1, ..part });
                }
            }
        }
    }
}

/// Computes a tile aside and then moves it, since inner loops assume that nothing overlaps.
///
/// # Safety
/// As for [`Described::run`], but inputs may overlap the output, which fits `STAGED_BYTES`.
#[inline(never)]
unsafe fn run_staged(kernel: &Described, work: &mut Work) {
    let (mut stage, mut spans) = (MaybeUninit::<Aligned<STAGED_BYTES>>::uninit(), Spans::default());
    let (out, pitch) = (work.out, work.cols as isize);
    spans.wrap(work.cols, [1, 1]);
    spans.wrap(work.rows, [pitch, work.out_row]);
    (work.out, work.out_row) = (stage.as_mut_ptr().cast(), pitch);
    // SAFETY: the caller vouches for the work, and the kernel fills what is then moved.
    unsafe {
        kernel.run(work);
        Transfer::copy(kernel.signature.output).run(work.out, out, &mut spans);
    }
}

/// Cuts the nest into tiles of at `most` so many elements, and returns the first of the loops that
/// make up their columns.
#[inline]
fn cut(nest: &mut Nest, kernel: &Described, inputs: &[&Array<'_>], most: usize) -> usize {
    let Some(last) = nest.loops.len().checked_sub(1) else { return 0 };
    let packable = feed::capacity(inputs, kernel.signature.scalars);
    let cols = nest.loops[last].size;
    let small_planes = last > 1 && cols * nest.loops[last - 1].size < SMALLEST_TILE;
    if last > 0
        && (small_planes || feed::flattening_pays(kernel.cost, cols, nest.uneven(inputs.len())))
    {
        nest.cut(nest.all(), most.min(packable / 2), usize::MAX);
        return 0;
    }
    let (strides, steady) = (&nest.loops[last].strides, kernel.signature.steady[0]);
    let wanted = |input: usize| isize::from(steady >> input & 1 == 0);
    let direct =
        !kernel.signature.sums && (0..inputs.len()).all(|input| strides[input] == wanted(input));
    // What is the same in every row is packed once for a tile, however many rows that has.
    let is_one_row =
        |input| last > 0 && wanted(input) == 1 && nest.loops[last - 1].strides[input] == 0;
    let packs_one_row = !kernel.signature.sums
        && (0..inputs.len()).all(|input| strides[input] == wanted(input) || is_one_row(input));
    if packs_one_row || !nest.cut_transposed(inputs.len(), most.min(packable)) {
        let roomy = (TILE_WORK >> (kernel.cost + 4).ilog2()).max(1024);
        let capacity = most.min(if packs_one_row { roomy } else { packable / 2 });
        let cols =
            nest.cut(last..last + 1, if direct { capacity } else { capacity.min(packable / 2) }, 2);
        nest.cut(0..last, capacity / cols, 2);
    }
    last
}

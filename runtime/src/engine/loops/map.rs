//! Elementwise loops.

use super::feed::{self, Demand, Feed};
use super::nest::{Nest, OUT, Patch, assert_broadcasts};
use super::parallel;
use super::tile::{Described, Kernel, MAX_INPUTS};
use crate::engine::{Array, Out};
use arrayvec::ArrayVec;

/// A tile that needs no scratch has about this many vector instructions times their lanes.
const TILE_WORK: usize = 1 << 17;
/// A tile with fewer elements costs more to set up than to run.
const SMALLEST_TILE: usize = 256;

/// Applies `kernel` to `inputs`, which broadcast to the shape of `out`.
pub fn map<'o>(kernel: Kernel, inputs: &[&Array<'_>], out: Out<'o>) -> Array<'o> {
    fill(kernel, inputs, 0, &out);
    // SAFETY: `fill` wrote every element.
    unsafe { out.assume_filled() }
}

/// Like [`map`], with the old contents of `out`, which came from [`Out::over`], as input 0.
pub fn map_in_place<'o>(kernel: Kernel, others: &[&Array<'_>], out: Out<'o>) -> Array<'o> {
    assert!(out.initialised, "an update needs old contents");
    let mut inputs = ArrayVec::<_, MAX_INPUTS>::new();
    inputs.push(&out.target);
    inputs.extend(others.iter().copied());
    // Each tile of it is read through the scratch, since inner loops assume no overlap.
    fill(kernel, &inputs, 1, &out);
    drop(inputs);
    // SAFETY: it was initialised.
    unsafe { out.assume_filled() }
}

/// Roughly how long one thread takes over elements of this cost, which move this many bytes.
#[inline]
pub(super) fn nanoseconds(elements: usize, cost: usize, bytes: usize) -> usize {
    elements.saturating_mul(cost + bytes) / 64
}

/// The inputs in `copied` may be `out` itself.
fn fill(kernel: Kernel, inputs: &[&Array<'_>], copied: u32, out: &Out<'_>) {
    let (kernel, target) = (Described::new(kernel, inputs), &out.target);
    let (shape, len) = (target.shape(), target.layout.len());
    assert_eq!(kernel.signature.output, target.dtype);
    assert_broadcasts(inputs, shape);
    if len == 0 {
        return;
    }
    let mut nest = Nest::default();
    nest.extend(0..shape.len(), shape, inputs, &target.layout);
    let split = cut(&mut nest, &kernel, inputs, copied);
    let demand = Demand { copied, ..Demand::map(&nest, split, Some(&kernel)) };
    let out_row = nest.stride(0..split, OUT, 0).expect("rows are one loop");
    let time = nanoseconds(len, kernel.cost, target.dtype.width() * (inputs.len().min(3) + 1));
    parallel::for_ranges(nest.tiles(nest.all()), time, &|tiles| {
        Feed::with(&nest, inputs, &demand, |feed| {
            let mut patch = Patch::default();
            for tile in tiles {
                nest.locate(nest.all(), tile, &mut patch);
                (feed.work.out, feed.work.out_row) = (nest.address(&patch, OUT, target), out_row);
                // SAFETY: tiles are disjoint, and their columns are dense in a row-major output.
                unsafe {
                    feed.load(&patch);
                    kernel.run(&feed.work);
                }
            }
        });
    });
}

/// Cuts the nest into tiles, and returns the first of the loops that make up their columns.
#[inline]
fn cut(nest: &mut Nest, kernel: &Described, inputs: &[&Array<'_>], copied: u32) -> usize {
    let Some(last) = nest.loops.len().checked_sub(1) else { return 0 };
    let capacity = feed::capacity(inputs, kernel.signature.scalars);
    let cols = nest.loops[last].size;
    let small_planes = last > 1 && cols * nest.loops[last - 1].size < SMALLEST_TILE;
    if last > 0 && (small_planes || feed::flattening_pays(kernel, cols)) {
        nest.cut(nest.all(), capacity / 2, usize::MAX);
        return 0;
    }
    let (strides, steady) = (&nest.loops[last].strides, kernel.signature.steady[0]);
    let wanted = |input: usize| isize::from(steady >> input & 1 == 0);
    let direct = copied == 0
        && !kernel.signature.sums
        && (0..inputs.len()).all(|input| strides[input] == wanted(input));
    if direct || !nest.cut_transposed(inputs.len(), capacity) {
        let roomy = (TILE_WORK >> (kernel.cost + 4).ilog2()).max(1024);
        let capacity = if direct { roomy } else { capacity / 2 };
        let cols = nest.cut(last..last + 1, capacity, 2);
        nest.cut(0..last, capacity / cols, 2);
    }
    last
}

//! Elementwise loops.

use super::Aligned;
use super::tile::{
    InputFormat, Tile, TileArgs, TileKernel, TilePacker, flattening_pays, packable_len,
};
use crate::engine::array::{MAX_INPUTS, Nest, OUT, Patch, Spans, Transfer, assert_broadcasts};
use crate::engine::cpu::{CACHE_LINE, has_widest_vectors, non_temporal};
use crate::engine::{Array, Destination, Out, Result, Site, threads};
use arrayvec::ArrayVec;
use std::mem::MaybeUninit;

/// Tiles follow the shape, so their number is seldom the one asked for. With this many for each
/// task, one tile more or less delays a thread by a quarter of a task at most.
const TILES_PER_TASK: usize = 4;
/// A tile of fewer elements is 32 vectors at most, which take less time than locating it.
const SMALLEST_TILE: usize = 256;
/// The two ends of a row need ordinary stores, which read their lines first. Rows of `f32` get
/// non-temporal stores from this length on, where those ends are about 1% of the lines.
const SHORTEST_NON_TEMPORAL_ROW: usize = 3072;
/// The bytes of a tile that is updated in place. It is a quarter of the smallest L1 cache, so that
/// the old values are still there when the new ones replace them.
const STAGED_BYTES: usize = 8 << 10;

/// Applies `kernel` to `inputs`, which broadcast to the shape of `out`.
pub fn map<'o>(kernel: fn(&mut Tile<'_>), inputs: &[&Array<'_>], out: Out<'o>) -> Array<'o> {
    fill(kernel, inputs, false, &out);
    // SAFETY: `fill` wrote every element.
    unsafe { out.assume_filled() }
}

/// Like [`map`], with `first` as input 0 and the result in its memory, if nothing else sees that.
pub fn map_over<'o>(
    kernel: fn(&mut Tile<'_>),
    mut first: Array<'o>,
    others: &[&Array<'_>],
    destination: Destination,
    site: &Site,
) -> Result<Array<'o>> {
    // SAFETY: only `fill` reads `first` from here on, and it reads each tile before it writes it.
    let out = unsafe { Out::replacing(&mut first, destination, site) }?;
    let mut inputs = ArrayVec::<_, MAX_INPUTS>::new();
    inputs.push(&first);
    inputs.extend(others.iter().copied());
    fill(kernel, &inputs, out.initialised(), &out);
    // SAFETY: `fill` wrote every element.
    Ok(unsafe { out.assume_filled() })
}

/// If `in_place`, input 0 has the memory of `out`.
fn fill(kernel: fn(&mut Tile<'_>), inputs: &[&Array<'_>], in_place: bool, out: &Out<'_>) {
    let (kernel, shape) = (TileKernel::checked(kernel, inputs), out.shape());
    assert_eq!(kernel.signature.output, out.dtype());
    assert_broadcasts(inputs, shape);
    // Inputs after the third are usually broadcast, and so come from the cache.
    let (len, bytes) = (out.layout().len(), out.dtype().width() * (inputs.len().min(3) + 1));
    let nanoseconds = threads::loop_nanoseconds(len, kernel.cost, bytes);
    if len == 0 {
        return;
    }
    // A small map of plain rows is one call, since planning tiles would take longer than it does.
    let mut args = TileArgs::new(kernel.signature.map_broadcast());
    let splits = [0, shape.len().saturating_sub(1)];
    if !in_place
        && !threads::is_worth_sharing(nanoseconds)
        && splits.into_iter().any(|split| args.cover(inputs, shape, split).is_some())
        && kernel.suits_rows(&args)
    {
        (args.out, args.out_row) = (out.data().as_ptr(), args.cols as isize);
        // SAFETY: the tile covers the inputs and `out`, which is exclusive and row-major.
        return unsafe { kernel.run(&args) };
    }
    // SAFETY: the types and shapes have been checked.
    unsafe { fill_tiles(&kernel, inputs, in_place, out, nanoseconds) }
}

/// # Safety
/// The kernel must be for these inputs and for `out`, which is not empty and to which they broadcast.
#[inline(never)]
unsafe fn fill_tiles(
    kernel: &TileKernel,
    inputs: &[&Array<'_>],
    in_place: bool,
    out: &Out<'_>,
    nanoseconds: usize,
) {
    // SAFETY: it is only used for its address and size.
    let (mut nest, target) = (Nest::default(), unsafe { out.target() });
    nest.extend(0..out.shape().len(), out.shape(), inputs, out.layout());
    let mut most = match threads::task_count(nanoseconds) {
        1 => out.layout().len(),
        tasks => (out.layout().len() / (tasks * TILES_PER_TASK)).max(SMALLEST_TILE),
    };
    // The inner loop goes down a tile once more for each vector that is left over from a row.
    let has_ragged_rows =
        nest.loops.len() > 1 && nest.loops[nest.loops.len() - 1].size < SMALLEST_TILE;
    if in_place || has_ragged_rows {
        most = most.min(STAGED_BYTES / out.dtype().width());
    }
    let split = cut_tiles(&mut nest, kernel, inputs, most);
    let format = InputFormat::for_map(&nest, split, Some(kernel));
    let out_row = nest.stride(0..split, OUT, 0).expect("rows are one loop");
    let is_non_temporal = !in_place
        && has_widest_vectors()
        && nest.tile_len(split..nest.loops.len()) >= SHORTEST_NON_TEMPORAL_ROW
        && non_temporal::overflow_cache(inputs.iter().copied().chain([target]).map(Array::bytes));
    threads::for_ranges(nest.tiles(nest.all()), nanoseconds, &|tiles| {
        let _fence = is_non_temporal.then(non_temporal::Fence::default);
        TilePacker::with(&nest, inputs, &format, |packer| {
            let mut patch = Patch::default();
            for tile in tiles {
                nest.locate(nest.all(), tile, &mut patch);
                (packer.args.out, packer.args.out_row) =
                    (nest.address(&patch, OUT, target), out_row);
                // SAFETY: tiles are disjoint, and their columns are adjacent in a row-major output.
                unsafe {
                    packer.load(&patch);
                    if in_place {
                        run_staged(kernel, &mut packer.args)
                    } else if is_non_temporal {
                        run_non_temporal(kernel, packer.args, inputs)
                    } else {
                        kernel.run(&packer.args)
                    }
                }
            }
        });
    });
}

/// Writes each row with non-temporal stores, from its first whole cache line on.
///
/// # Safety
/// `args` must meet its type's conditions for these inputs, and a [`non_temporal::Fence`] must follow.
pub(super) unsafe fn run_non_temporal(kernel: &TileKernel, args: TileArgs, inputs: &[&Array<'_>]) {
    let width = kernel.signature.output.width();
    for row in 0..args.rows {
        let start = args.out.wrapping_offset(row as isize * args.out_row * width as isize);
        let head = (start.addr().wrapping_neg() % CACHE_LINE / width).min(args.cols);
        for (cols, non_temporal) in [(0..head, false), (head..args.cols, true)] {
            let out = start.wrapping_add(cols.start * width);
            let mut part = TileArgs { out, rows: 1, cols: cols.len(), non_temporal, ..args };
            if part.cols > 0 {
                // SAFETY: the two parts make up a row of the tile, and the second starts on a line.
                unsafe {
                    part.skip_inputs(row, cols.start, inputs);
                    kernel.run(&part);
                }
            }
        }
    }
}

/// Computes a tile into a buffer and then copies it, since inner loops assume that nothing overlaps.
///
/// # Safety
/// `args` must meet its type's conditions, except that inputs may overlap the output.
#[inline(never)]
unsafe fn run_staged(kernel: &TileKernel, args: &mut TileArgs) {
    let dtype = kernel.signature.output;
    assert!(args.rows * args.cols * dtype.width() <= STAGED_BYTES, "a tile fits its buffer");
    let (mut buffer, mut spans) =
        (MaybeUninit::<Aligned<STAGED_BYTES>>::uninit(), Spans::default());
    spans.wrap(args.cols, [1, 1]);
    spans.wrap(args.rows, [args.cols as isize, args.out_row]);
    let out = args.out;
    (args.out, args.out_row) = (buffer.as_mut_ptr().cast(), args.cols as isize);
    // SAFETY: nothing overlaps the buffer, and the kernel fills what is then copied.
    unsafe {
        kernel.run(args);
        Transfer::copy(dtype).run(args.out, out, &mut spans);
    }
}

/// Cuts the nest into tiles of at `most` so many elements, and returns the first of the loops that
/// make up their columns.
#[inline]
fn cut_tiles(nest: &mut Nest, kernel: &TileKernel, inputs: &[&Array<'_>], most: usize) -> usize {
    let Some(last) = nest.loops.len().checked_sub(1) else { return 0 };
    let packable = packable_len(inputs, kernel.signature.scalars);
    // Packed inputs get half of the L1 cache, since their sources and the output pass through it.
    let packed = most.min(packable / 2);
    let cols = nest.loops[last].size;
    let has_small_planes = last > 1 && cols * nest.loops[last - 1].size < SMALLEST_TILE;
    if last > 0
        && (has_small_planes || flattening_pays(kernel.cost, cols, nest.uneven(inputs.len())))
    {
        nest.cut(nest.all(), packed, usize::MAX);
        return 0;
    }
    let wanted = |input: usize| isize::from(kernel.signature.map_broadcast() >> input & 1 == 0);
    let is_unpacked = |input: usize| nest.loops[last].strides[input] == wanted(input);
    // An input that is the same in every row is packed once, however many rows a tile has.
    let is_one_row =
        |input| last > 0 && wanted(input) == 1 && nest.loops[last - 1].strides[input] == 0;
    let packs_nothing = (0..inputs.len()).all(is_unpacked);
    let packs_one_row = (0..inputs.len()).all(|input| is_unpacked(input) || is_one_row(input));
    if packs_one_row || !nest.cut_transposed(inputs.len(), most.min(packable)) {
        let cols = nest.cut(last..last + 1, if packs_nothing { most } else { packed }, 2);
        nest.cut(0..last, if packs_one_row { most } else { packed } / cols, 2);
    }
    last
}

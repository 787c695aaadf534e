//! Running a chain of steps on one block of rows at a time, so that its arrays stay in the L2 cache.
//!
//! A step may choose its method from the size of a block. So blocks never depend on the number of
//! threads. If there are more threads than blocks, each block's steps get a share of them.

use super::tile::SHORT_ROW;
use crate::engine::array::Layout;
use crate::engine::cpu::{PrefetchQueue, TILE_ROWS, caches};
use crate::engine::{Array, MAX_RANK, Out, Result, threads};

/// A block is sized so that this many of its largest array fit in L2: a step's inputs and result.
const ARRAYS_IN_CACHE: usize = 4;
/// A matmul reads all of its right operand for each block, which eight rows of tiles share. More
/// would use that operand better, but would leave fewer blocks for the threads.
const FEWEST_MATMUL_ROWS: usize = 8 * TILE_ROWS;
/// By this many rows that read is under 1% of the loads, so larger blocks would only fill the cache.
const MOST_MATMUL_ROWS: usize = 256;
/// Starting a block's steps takes a microsecond or two, so a block with a matmul has this much work if the
/// cache has room. It is counted by `OPERATIONS_PER_NANOSECOND`, and a matmul takes about a quarter of that.
const FEWEST_MATMUL_NANOSECONDS: usize = 40_000;
/// Work is cut into this many blocks for the threads' sake, and into more only for the cache's. It
/// gives 16 threads two each, while 64 threads work in pairs.
const SHARED_BLOCKS: usize = 32;
/// Fewer rows than this, if each overflows a block, are left for the steps themselves to split.
const FEW_HUGE_ROWS: usize = 8;
/// Roughly the scalar operations that a core does in a nanosecond in vector loops, and the bytes of
/// its largest array that a chain of steps gets through.
const OPERATIONS_PER_NANOSECOND: usize = 32;
const BYTES_PER_NANOSECOND: usize = 16;

/// What one row costs. A size may be [`OVERFLOW`](crate::engine::size::OVERFLOW).
#[derive(Clone, Copy, Debug)]
pub struct RowCost {
    /// Its bytes in the largest array that a step touches.
    pub bytes: i64,
    /// Roughly, its scalar operations.
    pub work: i64,
    /// If a step is a matmul, the bytes of the largest right operand that all blocks share, or 0.
    pub weights: Option<i64>,
}

/// A range of each axis of the *domain*, which is the leading axes that the steps' results share.
/// Its rows are consecutive in row-major order.
pub struct RowBlock {
    domain: Layout,
    starts: [usize; MAX_RANK],
    extents: [usize; MAX_RANK],
    /// What this block will write and the next will read, if a matmul is there to prefetch it. A map
    /// or a thin matmul would otherwise wait for memory, with no arithmetic to do meanwhile.
    upcoming: Option<PrefetchQueue>,
}

impl RowBlock {
    /// This block's size along an axis of the domain.
    #[inline]
    pub fn size(&self, axis: usize) -> i64 {
        self.extents[..self.domain.sizes().len()][axis] as i64
    }

    /// This block's part of `array`, whose axis `d - missing` is axis `d` of the domain for `d` in
    /// `missing..count`. An axis of size 1 is broadcast, and stays as it is.
    pub fn part<'x>(&self, array: &'x Array<'_>, missing: usize, count: usize) -> Array<'x> {
        let (mut starts, mut extents) = ([0; MAX_RANK], [1; MAX_RANK]);
        for (own, axis) in (missing..count).enumerate().filter(|&(own, _)| array.shape()[own] != 1)
        {
            (starts[own], extents[own]) = (self.starts[axis], self.extents[axis]);
        }
        let cut = count.saturating_sub(missing);
        let part = array.narrowed(&starts[..cut], &extents[..cut]);
        self.prefetch_later(array, &part, 1);
        part
    }

    pub(crate) fn upcoming(&self) -> Option<&PrefetchQueue> {
        self.upcoming.as_ref()
    }

    /// Queues the part of an array that is so many blocks after `part`, unless it may be in cache.
    fn prefetch_later(&self, whole: &Array<'_>, part: &Array<'_>, blocks: usize) {
        if let Some(queue) = &self.upcoming
            && whole.bytes() > caches().l2 / 2
            && part.bytes() < whole.bytes()
            && part.layout().is_row_major()
        {
            queue.push(part.data().addr().get().wrapping_add(blocks * part.bytes()), part.bytes());
        }
    }

    /// # Safety
    /// The shape of `whole` must start with the domain, and nothing else may use these rows of it.
    unsafe fn out<'b>(&self, whole: &'b Out<'_>) -> Out<'b> {
        let rank = self.domain.sizes().len();
        let offset = whole.layout().strides().iter().zip(&self.starts[..rank]);
        let offset = offset.map(|(&stride, &start)| stride * start as isize).sum();
        let layout =
            Layout::row_major(self.extents[..rank].iter().chain(&whole.shape()[rank..]).copied());
        // SAFETY: a block's rows are consecutive, and the caller has them to itself.
        let part = unsafe { whole.part(if layout.len() == 0 { 0 } else { offset }, layout) };
        // SAFETY: no element is read.
        unsafe { self.prefetch_later(whole.target(), part.target(), 0) };
        part
    }
}

/// The signature of the steps that [`rows`] runs.
type Steps<'f, const N: usize> =
    dyn for<'b> Fn(&RowBlock, [Out<'b>; N]) -> Result<[Array<'b>; N]> + Sync + 'f;

/// Runs `body` on each block of `domain`, with that block's part of each of `outs`, whose shapes
/// start with `domain`. It must fill them and return them in order. The blocks depend only on
/// `domain` and `cost`.
///
/// # Errors
/// The error of the first block that fails.
pub fn rows<'a, const N: usize>(
    domain: &[i64],
    cost: RowCost,
    outs: [Out<'a>; N],
    body: &Steps<'_, N>,
) -> Result<[Array<'a>; N]> {
    for_blocks(domain, cost, &outs, &|block| {
        // SAFETY: `for_blocks` has checked the shapes, and its blocks are disjoint.
        let parts = outs.each_ref().map(|whole| unsafe { block.out(whole) });
        // SAFETY: `extent_in_memory` reads no element.
        let given = parts.each_ref().map(|part| extent_in_memory(unsafe { part.target() }));
        let filled = body(block, parts)?;
        assert!(
            filled.iter().map(extent_in_memory).eq(given),
            "a block returns the outs that it is given"
        );
        Ok(())
    })?;
    // SAFETY: only filling an `Out` yields an array at its address, and the blocks cover the domain.
    Ok(outs.map(|out| unsafe { out.assume_filled() }))
}

/// An array's address and bytes, and whether it is row-major.
fn extent_in_memory(array: &Array<'_>) -> (usize, usize, bool) {
    let bytes = array.layout().len().wrapping_mul(array.dtype().width());
    (array.data().addr().get(), bytes, array.layout().is_row_major())
}

fn for_blocks(
    domain: &[i64],
    cost: RowCost,
    outs: &[Out<'_>],
    run: &(dyn Fn(&RowBlock) -> Result<()> + Sync),
) -> Result<()> {
    let domain = Layout::row_major(domain.iter().map(|&size| size as usize));
    let sizes = domain.sizes();
    assert!(outs.iter().all(|out| out.shape().starts_with(sizes)), "outs span the domain");
    let mut extents = [1; MAX_RANK];
    extents[..sizes.len()].copy_from_slice(sizes);
    let whole = RowBlock { domain, starts: [0; MAX_RANK], extents, upcoming: None };
    let row_nanoseconds = positive(cost.work) / OPERATIONS_PER_NANOSECOND
        + positive(cost.bytes).div_ceil(BYTES_PER_NANOSECOND);
    let nanoseconds = domain.len().saturating_mul(row_nanoseconds);
    let Some(grid) = RowGrid::new(&domain, cost, nanoseconds) else { return run(&whole) };
    let count = sizes[..grid.axis].iter().product::<usize>() * grid.pieces;
    threads::try_for_each(count, nanoseconds, &|index| {
        run(&grid.block(&whole, index, cost.weights.map(|_| PrefetchQueue::default())))
    })
}

/// Whether so many rows are left whole for the sake of a matmul's right operand of so many bytes. Each
/// block would read that from beyond the L2 cache, whereas few rows stay near while it passes once.
pub(crate) fn reads_weights_once(rows: usize, bytes: usize) -> bool {
    rows <= MOST_MATMUL_ROWS && bytes > caches().l2
}

/// A cost as a positive number. One that overflowed is the greatest.
fn positive(cost: i64) -> usize {
    usize::try_from(cost).unwrap_or(usize::MAX).max(1)
}

/// A block has one index of each axis before `axis`, one of its `pieces`, and all of the later axes.
struct RowGrid {
    axis: usize,
    pieces: usize,
    /// Pieces start at multiples of this.
    unit: usize,
}

impl RowGrid {
    /// `None` if the rows are best left whole.
    fn new(domain: &Layout, cost: RowCost, nanoseconds: usize) -> Option<Self> {
        let (rows, bytes) = (domain.len(), positive(cost.bytes));
        if cost.weights.is_some_and(|weights| reads_weights_once(rows, positive(weights))) {
            return None;
        }
        let block_bytes = caches().l2 / ARRAYS_IN_CACHE;
        // Larger blocks use a matmul's right operand better, which is worth some cache misses.
        let (fewest, most) = match cost.weights.is_some() {
            true => {
                let worth_starting = FEWEST_MATMUL_NANOSECONDS / (nanoseconds / rows.max(1)).max(1);
                let fewest = worth_starting.min(block_bytes / 2 / bytes).max(FEWEST_MATMUL_ROWS);
                (fewest, (2 * block_bytes / bytes).min(MOST_MATMUL_ROWS))
            }
            false => (1, block_bytes / bytes),
        };
        let tasks = 1 << threads::fixed_task_count(nanoseconds, SHARED_BLOCKS).ilog2();
        let wanted = rows.div_ceil(tasks).min(most).max(fewest);
        if rows <= wanted || rows < 2 * fewest || (rows < FEW_HUGE_ROWS && bytes > block_bytes) {
            return None;
        }
        // Row-major strides count the rows that one index of an axis stands for.
        let axis = domain.strides().iter().position(|&inner| inner as usize <= wanted)?;
        let (size, inner) = (domain.sizes()[axis], domain.strides()[axis] as usize);
        let mut pieces = size.div_ceil(wanted / inner).min(size * inner / fewest).max(1);
        // A piece that is this long can be made a little longer or shorter, and all stay even.
        let is_long = |pieces: usize, unit: usize| size / pieces >= 4 * unit;
        // Few blocks are shared evenly by the usual numbers of cores only as a power of two.
        if rows / (size * inner) * pieces < 2 * SHARED_BLOCKS && is_long(pieces, 1) {
            pieces = 1 << pieces.ilog2();
        }
        // Blocks are whole tiles of a matmul, or whole vectors of an array with one element a row.
        let multiple = if cost.weights.is_some() { TILE_ROWS } else { SHORT_ROW };
        let unit = (1..=multiple).find(|unit| unit * inner % multiple == 0);
        Some(Self { axis, pieces, unit: unit.filter(|&unit| is_long(pieces, unit)).unwrap_or(1) })
    }

    fn block(&self, whole: &RowBlock, index: usize, upcoming: Option<PrefetchQueue>) -> RowBlock {
        let (mut block, sizes) = (RowBlock { upcoming, ..*whole }, whole.domain.sizes());
        let piece = threads::cut(sizes[self.axis], self.unit, self.pieces, index % self.pieces);
        (block.starts[self.axis], block.extents[self.axis]) = (piece.start, piece.len());
        let mut outer = index / self.pieces;
        for axis in (0..self.axis).rev() {
            (block.starts[axis], block.extents[axis]) = (outer % sizes[axis], 1);
            outer /= sizes[axis];
        }
        block
    }
}

//! Running a chain of steps over one cache-sized block of rows at a time.

use crate::engine::array::Layout;
use crate::engine::{Array, Error, MAX_RANK, Out, Result, threads};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes of a block's largest array. Several such arrays fit the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// A product rereads its other operand for each block, so its blocks are larger.
const PRODUCT_BLOCK_BYTES: usize = 256 << 10;
const FEWEST_PRODUCT_ROWS: usize = 48;
const MOST_PRODUCT_ROWS: usize = 256;
/// Products compute this many rows at a time.
const PRODUCT_UNIT: usize = 12;
/// A job is cut into this many blocks if it can be, so that threads can share it evenly.
const ENOUGH_BLOCKS: usize = 8;
/// A block with fewer operations spends too much of its time between steps.
const LEAST_BLOCK_WORK: usize = 1 << 17;

/// What one row costs. A size may be [`OVERFLOW`](crate::engine::size::OVERFLOW).
#[derive(Clone, Copy, Debug)]
pub struct RowCost {
    /// Its bytes in the largest array that a step touches.
    pub bytes: i64,
    /// Roughly, its scalar operations.
    pub work: i64,
    /// Whether a step is a matrix product.
    pub product: bool,
}

impl RowCost {
    /// Blocks of a transposed input would each use a little of many cache lines. If it is about as
    /// large as any array of the steps, this makes the cost that of a job which is left whole.
    #[inline]
    pub fn given(self, input: &Array<'_>, domain: &[i64]) -> Self {
        let mut moving = input.layout().axes().filter(|&(size, stride)| size > 1 && stride != 0);
        let (first, last) = (moving.next(), moving.next_back());
        let is_transposed = first.zip(last).is_some_and(|(a, b)| a.1.abs() < b.1.abs());
        let largest = || domain.iter().fold(self.bytes, |bytes, &size| bytes.saturating_mul(size));
        let bytes = || input.layout().len().saturating_mul(input.dtype().width());
        match is_transposed && !self.product && amount(largest()) / 2 <= bytes() {
            true => Self { bytes: 0, work: 0, ..self },
            false => self,
        }
    }
}

/// Rows that are consecutive in row-major order, and form a box.
pub struct Block {
    domain: Layout,
    starts: [usize; MAX_RANK],
    extents: [usize; MAX_RANK],
}

impl Block {
    /// This block's size along an axis of the domain.
    #[inline]
    pub fn size(&self, axis: usize) -> i64 {
        self.extents[..self.domain.sizes().len()][axis] as i64
    }

    /// The row-major position in the domain of this block's first row.
    #[inline]
    pub fn first_row(&self) -> i64 {
        self.domain.strides().iter().zip(self.starts).map(|(&by, at)| by as i64 * at as i64).sum()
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
        array.narrowed(&starts[..cut], &extents[..cut])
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
        unsafe { whole.part(if layout.len() == 0 { 0 } else { offset }, layout) }
    }
}

/// The signature of the steps that [`rows`] runs.
type Body<'f, const N: usize> =
    dyn for<'b> Fn(&Block, [Out<'b>; N]) -> Result<[Array<'b>; N]> + Sync + 'f;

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
    body: &Body<'_, N>,
) -> Result<[Array<'a>; N]> {
    for_blocks(domain, cost, &outs, &|block| {
        // SAFETY: `for_blocks` has checked the shapes, and its blocks are disjoint.
        let parts = outs.each_ref().map(|whole| unsafe { block.out(whole) });
        // SAFETY: `identity` reads no element.
        let given = parts.each_ref().map(|part| identity(unsafe { part.target() }));
        let filled = body(block, parts)?;
        assert!(filled.iter().map(identity).eq(given), "a block returns the outs that it is given");
        Ok(())
    })?;
    // SAFETY: only filling an `Out` yields an array at its address, and the blocks cover the domain.
    Ok(outs.map(|out| unsafe { out.assume_filled() }))
}

/// The memory that an array covers, if it is row-major.
fn identity(array: &Array<'_>) -> (usize, usize, bool) {
    let bytes = array.layout().len().wrapping_mul(array.dtype().width());
    (array.data().addr().get(), bytes, array.layout().is_row_major())
}

fn for_blocks(
    domain: &[i64],
    cost: RowCost,
    outs: &[Out<'_>],
    run: &(dyn Fn(&Block) -> Result<()> + Sync),
) -> Result<()> {
    let domain = Layout::row_major(domain.iter().map(|&size| size as usize));
    let sizes = domain.sizes();
    assert!(outs.iter().all(|out| out.shape().starts_with(sizes)), "outs span the domain");
    let mut extents = [1; MAX_RANK];
    extents[..sizes.len()].copy_from_slice(sizes);
    let whole = Block { domain, starts: [0; MAX_RANK], extents };
    let Some(cut) = Cut::new(&domain, cost) else { return run(&whole) };

    let (first_failed, failure) = (AtomicUsize::new(usize::MAX), Mutex::new(None::<Error>));
    let time = domain.len().saturating_mul(amount(cost.work) / 32 + amount(cost.bytes) / 16 + 1);
    let count = sizes[..cut.axis].iter().product::<usize>() * cut.pieces;
    threads::for_each(count, time, &|index| {
        if index < first_failed.load(Relaxed)
            && let Err(error) = run(&cut.block(&whole, index))
            && let Ok(mut failure) = failure.lock()
            && index < first_failed.fetch_min(index, Relaxed)
        {
            *failure = Some(error);
        }
    });
    failure.into_inner().expect("nothing panics under the lock").map_or(Ok(()), Err)
}

/// A cost as a positive number. One that overflowed is the greatest.
fn amount(cost: i64) -> usize {
    usize::try_from(cost).unwrap_or(usize::MAX).max(1)
}

/// Blocks have one index of each axis before `axis`, one of its `pieces`, and all of the others.
struct Cut {
    axis: usize,
    pieces: usize,
    /// Pieces start at multiples of this.
    unit: usize,
}

impl Cut {
    /// `None` if the job is best left whole.
    fn new(domain: &Layout, cost: RowCost) -> Option<Self> {
        if cost.bytes == 0 && cost.work == 0 {
            return None;
        }
        let (rows, bytes) = (domain.len(), amount(cost.bytes));
        let shared = rows.div_ceil(ENOUGH_BLOCKS).max(LEAST_BLOCK_WORK / amount(cost.work));
        let wanted = if cost.product {
            let fewest = FEWEST_PRODUCT_ROWS.max(LEAST_BLOCK_WORK / amount(cost.work));
            shared.min(PRODUCT_BLOCK_BYTES / bytes).min(MOST_PRODUCT_ROWS).max(fewest)
        } else {
            shared.min(BLOCK_BYTES / bytes).max(1)
        };
        // A few huge rows are better split by the steps themselves.
        if rows < 2 * wanted || (rows < ENOUGH_BLOCKS && bytes > BLOCK_BYTES) {
            return None;
        }
        // Row-major strides count the rows that one index of an axis stands for.
        let axis = domain.strides().iter().position(|&inner| inner as usize <= wanted)?;
        let (size, inner) = (domain.sizes()[axis], domain.strides()[axis] as usize);
        let mut pieces = (size * inner).div_ceil(wanted).min(size);
        if cost.product && size * inner / pieces < FEWEST_PRODUCT_ROWS {
            pieces = (pieces - 1).max(1);
        }
        // An odd block at the end would leave all threads but one idle.
        if rows == size * inner && (3..2 * ENOUGH_BLOCKS).contains(&pieces) {
            pieces -= pieces % 2;
        }
        let multiple = if cost.product { PRODUCT_UNIT } else { 8 };
        let unit = (1..=multiple).find(|unit| unit * inner % multiple == 0).unwrap_or(1);
        Some(Self { axis, pieces, unit: if size / pieces >= 4 * unit { unit } else { 1 } })
    }

    fn block(&self, whole: &Block, index: usize) -> Block {
        let (mut block, sizes) = (Block { ..*whole }, whole.domain.sizes());
        let (mut outer, piece, size) = (index / self.pieces, index % self.pieces, sizes[self.axis]);
        let units = size.div_ceil(self.unit) as u128;
        let start = |piece: usize| {
            ((units * piece as u128 / self.pieces as u128) as usize * self.unit).min(size)
        };
        block.starts[self.axis] = start(piece);
        block.extents[self.axis] = start(piece + 1) - start(piece);
        for axis in (0..self.axis).rev() {
            (block.starts[axis], block.extents[axis]) = (outer % sizes[axis], 1);
            outer /= sizes[axis];
        }
        block
    }
}

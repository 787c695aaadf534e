//! The general matmul: the loops over blocks of `b` and bands of `a` around the microkernel.
//!
//! `b` is usually packed into panels. `a` is read in place unless its terms are scattered.

use super::blocking::{Blocking, max_depth, packs_lhs};
use super::floats::Matmul;
use super::microkernel::{RhsBlock, Update, multiply_rows};
use super::pack::{Panels, pack_padded};
use super::prefetch::{PrefetchRegion, Prefetcher};
use super::prepack;
use super::problem::{Matrix, Piece};
use super::rhs::Rhs;
use crate::engine::Result;
use crate::engine::array::{Axes, chunks};
use crate::engine::cpu::{PrefetchQueue, Real, TILE_ROWS, Widths, caches};
use crate::engine::memory::Scratch;
use std::ops::Range;

/// The rows of `a` that are packed at a time: whole strips, and whole cache lines of a transpose.
const BAND_ROWS: usize = 8 * TILE_ROWS;
/// How far ahead the rows of `a` or of the result are prefetched, which is the time of four strips.
const PREFETCH_ROWS: usize = 4 * TILE_ROWS;

/// For each byte that it prefetches from a queue, a strip of `a` reads at least this many of `b`.
/// Memory can deliver no more in that time.
const FEWEST_READS_PER_PREFETCH: usize = 2;
/// And at most this many, so that a short queue leaves most strips to prefetch for themselves.
const MOST_READS_PER_PREFETCH: usize = 6;

/// Where the microkernel finds `b`. The bits are the same for all three.
#[derive(Clone, Copy)]
enum RhsSource<T> {
    InPlace,
    /// Each block is packed to this scratch memory before its use.
    PackEachBlock(*mut T),
    Prepacked(Panels<T>),
}

/// The terms and the columns of a block of `b`.
type GemmBlock = [Range<usize>; 2];

/// Computes a piece.
///
/// # Safety
/// The problem must be valid, with `a` and `b` as its operands, and `b` in any packed copy.
pub(super) unsafe fn compute<T: Real, A: Rhs<T>, B: Rhs<T>>(
    &Matmul { problem, method, all_rows, packed, update, upcoming, site }: &Matmul<'_>,
    a: &dyn Fn(usize) -> A,
    b: &dyn Fn(usize) -> B,
    piece: &Piece,
    widths: Widths,
) -> Result<()> {
    assert!(problem.c.columns.is_dense() && piece.columns.start.is_multiple_of(widths.panel));
    let packed = packed.filter(|_| method.packs_rhs());
    // An operand that is not stored as `T`s cannot be read in place.
    let packs_b = packed.is_none() && (method.packs_rhs() || !B::IS_PLAIN);
    let packs_a = !A::IS_PLAIN || packs_lhs(&problem.a.columns, piece.columns.len());
    let by_rows = packed.is_none() && problem.b.columns.step == 1;
    let Blocking { depth, width, prefetches_next } =
        Blocking::new::<T>(piece, max_depth::<T>(method, all_rows), by_rows, widths);
    let a_len = BAND_ROWS.min(piece.rows.len()) * Panels::<T>::row_width(depth);
    let b_len = depth * width.next_multiple_of(widths.panel);
    let a_scratch = Scratch::<T>::with_capacity(if packs_a { a_len } else { 0 }, site)?;
    let b_scratch = Scratch::<T>::with_capacity(if packs_b { b_len } else { 0 }, site)?;
    let band = packs_a.then(|| Panels::for_rows(a_scratch.data(), depth));
    let source = match packed {
        Some(buffer) => RhsSource::Prepacked(prepack::panels(buffer, &problem.b, widths)),
        None if packs_b => RhsSource::PackEachBlock(b_scratch.data()),
        None => RhsSource::InPlace,
    };

    let b_bytes = problem.b.rows.len * problem.b.columns.len * size_of::<T>();
    // The microkernel is free to prefetch the queue only if `b` itself stays in L2.
    let queue = upcoming.filter(|_| b_bytes <= caches().l2 / 4);
    for item in piece.items.clone() {
        let (a, b, c) = (a(item), b(item), problem.result::<T>(piece, item));
        let down = |columns: Range<usize>| {
            chunks(piece.depth.clone(), depth).map(move |terms| [terms, columns.clone()])
        };
        let mut blocks = chunks(piece.columns.clone(), width).flat_map(down).peekable();
        while let Some(ref at @ [ref terms, ref columns]) = blocks.next() {
            let next = blocks.peek().filter(|_| prefetches_next);
            let prefetcher_for = |rows: &Range<usize>| {
                let tiles = rows.len().div_ceil(TILE_ROWS) * columns.len().div_ceil(widths.panel);
                let streamed =
                    (b_bytes <= caches().l1).then(|| streamed_region(a.as_plain(), c, rows, at));
                match streamed.flatten().or_else(|| source.region(b, next?)) {
                    Some(region) => Prefetcher::covering(region, tiles * terms.len()),
                    None => Prefetcher::along_panel(),
                }
            };
            let accumulates = update == Update::Overwrite && terms.start > piece.depth.start;
            let update = if accumulates { Update::Add } else { update };
            let c = Matrix { data: c.data.wrapping_add(columns.start), ..c };
            // SAFETY: the block is within the piece, both scratches were sized for it, and the
            // columns of `c` are contiguous.
            unsafe {
                let (block, rows) = (&source.block(b, at, widths), piece.rows.clone());
                let Some(band) = band else {
                    let a = a.as_plain().expect("any other is packed");
                    let a = Matrix { data: a.address(0, terms.start), ..a };
                    let mut rows = rows;
                    while let Some((len, mut own)) =
                        queue.and_then(|queue| prefetching_rows(queue, block, rows.len(), widths))
                    {
                        let some = rows.start..rows.start + len;
                        multiply_rows((a, rows.start), block, (c, some), update, &mut own);
                        rows.start += len;
                    }
                    let prefetcher = &mut prefetcher_for(&rows);
                    multiply_rows((a, rows.start), block, (c, rows), update, prefetcher);
                    continue;
                };
                let axes = [(BAND_ROWS, band.width as isize), (terms.len(), 1)];
                let axes = axes.map(|(len, step)| Axes::single(len, step));
                let packed = Matrix { data: band.data, rows: &axes[0], columns: &axes[1] };
                let prefetcher = &mut prefetcher_for(&rows);
                for rows in chunks(rows, BAND_ROWS) {
                    a.pack(rows.clone(), terms.clone(), band);
                    multiply_rows((packed, 0), block, (c, rows), update, prefetcher);
                }
            }
        }
    }
    Ok(())
}

/// What to prefetch if `b` stays in L1: the later `rows` of `a` or of `c`, whichever are longer.
/// Sums are short then, so a strip would otherwise wait for its cache lines.
fn streamed_region<T>(
    a: Option<Matrix<'_, T>>,
    c: Matrix<'_, T>,
    rows: &Range<usize>,
    [terms, columns]: &GemmBlock,
) -> Option<PrefetchRegion> {
    let (matrix, along) = match a.filter(|a| a.columns.is_dense() && terms.len() >= columns.len()) {
        Some(a) => (a, terms),
        None => (c, columns),
    };
    (matrix.rows.is_single() && rows.len() > PREFETCH_ROWS).then(|| {
        let start = matrix.address(rows.start + PREFETCH_ROWS, along.start);
        PrefetchRegion::new(start, rows.len(), along.len(), matrix.rows.step)
    })
}

/// Takes from the queue what up to so many `rows` can prefetch while they are multiplied by `block`.
/// It gives how many rows that needs, and their prefetcher.
fn prefetching_rows<T>(
    queue: &PrefetchQueue,
    block: &RhsBlock<T>,
    rows: usize,
    widths: Widths,
) -> Option<(usize, Prefetcher)> {
    let strips = Some(rows / TILE_ROWS).filter(|&strips| strips > 0)?;
    let b_bytes = block.depth * block.columns.next_multiple_of(widths.lanes) * size_of::<T>();
    let [least, most] = [b_bytes / MOST_READS_PER_PREFETCH, b_bytes / FEWEST_READS_PER_PREFETCH];
    let mut strip_bytes = 0;
    let (start, bytes) = queue.take(|queued| {
        strip_bytes = queued.div_ceil(strips).clamp(least, most);
        strips * strip_bytes
    })?;
    let strips = bytes.div_ceil(strip_bytes).max(1);
    let terms = strips * block.depth * block.columns.div_ceil(widths.panel);
    Some((strips * TILE_ROWS, Prefetcher::covering(PrefetchRegion::new(start, 1, bytes, 0), terms)))
}

impl<T: Real> RhsSource<T> {
    /// Makes a block of `b` ready for the microkernel.
    ///
    /// # Safety
    /// The block must be within `b`, and any scratch memory must have room for it.
    #[inline]
    unsafe fn block(self, b: impl Rhs<T>, at: &GemmBlock, widths: Widths) -> RhsBlock<T> {
        let [terms, columns] = at;
        let block = |data, stride| {
            RhsBlock::packed(data, [terms.len(), columns.len()], widths.panel, stride)
        };
        match self {
            Self::InPlace => {
                let b = b.as_plain().expect("any other is packed");
                assert!(b.rows.is_single() && b.columns.is_dense() && columns.end >= widths.lanes);
                let data = b.address(terms.start, columns.start);
                RhsBlock { row_stride: b.rows.step, is_padded: false, ..block(data, widths.panel) }
            }
            Self::PackEachBlock(scratch) => {
                let panels = Panels::for_tiles(scratch, terms.len(), widths);
                // SAFETY: the block is readable, and the scratch has room for its panels.
                unsafe { pack_padded(b, terms.clone(), columns.clone(), panels, widths) };
                block(scratch, panels.stride)
            }
            Self::Prepacked(all) => block(all.address(terms.start, columns.start), all.stride),
        }
    }

    /// The memory that [`Self::block`] will read, if it is worth prefetching.
    #[inline]
    fn region(self, b: impl Rhs<T>, [terms, columns]: &GemmBlock) -> Option<PrefetchRegion> {
        match self {
            Self::InPlace => None,
            Self::PackEachBlock(_) => b.region(terms.clone(), columns.clone()),
            Self::Prepacked(all @ Panels { width, stride, .. }) => {
                let start = all.address(terms.start, columns.start);
                let count = columns.len().div_ceil(width);
                Some(PrefetchRegion::new(start, count, terms.len() * width, stride as isize))
            }
        }
    }
}

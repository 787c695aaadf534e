//! The general product: a block of `b` stays in the second-level cache while strips of `a`, each
//! in the first, are multiplied by it. `a` is read where it lies unless its rows are scattered.

use super::axes::{Axes, chunks, even_chunk};
use super::pack::{Panels, Scratch, pack, pack_for_tiles};
use super::problem::{Matrix, Piece, Problem};
use super::tile::{Block, Strip, Update, multiply};
use super::vector::{Real, TILE_ROWS, Widths};
use crate::engine::{Result, Site};
use std::ops::Range;

/// Half of a small second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The bytes of each row of a strip, which leave most of the first-level cache to `b`.
const STRIP_BYTES: usize = 2048;
/// The rows of a streamed `b` that are read side by side.
const STREAMS: usize = 16;
/// The rows of `a` that are packed at a time: whole strips, and whole cache lines of a transpose.
const PACKED_ROWS: usize = 8 * TILE_ROWS;

/// How tiles come by `b`.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// It is small, and read where it lies.
    InPlace,
    /// It is read where it lies, a few rows at a time, since `a` has too few to repay packing.
    Streamed,
    /// Each block is packed when its turn comes.
    Blocks,
    /// The whole was packed beforehand, at this address. The bits are those of `Blocks`.
    Packed(*mut u8),
}

// SAFETY: the address is only read, under the contract of `Problem`.
unsafe impl Sync for Source {}

/// Whether `a` must be packed before it is multiplied by `columns` columns.
pub(super) fn packs_a(depth: &Axes, columns: usize) -> bool {
    !depth.is_single() || (depth.step.unsigned_abs() > 8 && depth.len > 64 && columns > 32)
}

/// Computes a piece. `first` is `Overwrite`, or `Subtract` to take the product from `c`.
///
/// # Safety
/// The problem must be live, and fit `source`.
pub(super) unsafe fn compute<T: Real>(
    problem: &Problem,
    piece: &Piece<T>,
    (source, first): (Source, Update),
    widths: Widths,
    site: &Site,
) -> Result<()> {
    let most = if let Source::Streamed = source { STREAMS } else { STRIP_BYTES / size_of::<T>() };
    let depth = even_chunk(piece.depth.len(), most, 4);
    let mut width = piece.columns.len();
    if width * depth * size_of::<T>() > BLOCK_BYTES {
        let most = (BLOCK_BYTES / size_of::<T>() / depth) & !(widths.panel - 1);
        width = even_chunk(width, most, widths.panel);
    }
    let packs_a = packs_a(&problem.a.columns, piece.columns.len());
    let a_len = PACKED_ROWS.min(piece.rows.len()) * Panels::<T>::row_width(depth);
    let a_scratch = Scratch::<T>::new(if packs_a { a_len } else { 0 }, site)?;
    let b_len = match source {
        Source::Blocks => depth * width.next_multiple_of(widths.panel),
        _ => 0,
    };
    let b_scratch = Scratch::<T>::new(b_len, site)?;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        for columns in chunks(piece.columns.clone(), width) {
            let c = Matrix { data: c.data.wrapping_add(columns.start), ..c };
            let mut update = first;
            for terms in chunks(piece.depth.clone(), depth) {
                // SAFETY: the ranges are within the piece, and the scratch was sized for them.
                unsafe {
                    let block = block(b, &terms, &columns, source, b_scratch.data, widths);
                    if packs_a {
                        let panel = Panels::for_rows(a_scratch.data, depth);
                        let rows = &Axes::single(PACKED_ROWS, panel.width as isize);
                        let packed = Matrix { data: panel.data, rows, columns: &Axes::NONE };
                        for rows in chunks(piece.rows.clone(), PACKED_ROWS) {
                            pack(a, rows.clone(), terms.clone(), panel);
                            strips((packed, 0), &block, (c, rows), update);
                        }
                    } else {
                        let a = Matrix { data: a.address(0, terms.start), ..a };
                        strips((a, piece.rows.start), &block, (c, piece.rows.clone()), update);
                    }
                }
                if update == Update::Overwrite {
                    update = Update::Add;
                }
            }
        }
    }
    Ok(())
}

/// Makes a block of `b` ready for tiles.
#[inline]
unsafe fn block<T: Real>(
    b: Matrix<'_, T>,
    terms: &Range<usize>,
    columns: &Range<usize>,
    source: Source,
    scratch: *mut T,
    widths: Widths,
) -> Block<T> {
    let packed = |data: *mut T, panel_stride| Block {
        data,
        depth: terms.len(),
        columns: columns.len(),
        row_stride: widths.panel as isize,
        panel_stride,
        ahead: 2048 / size_of::<T>() as isize,
        padded: true,
    };
    match source {
        Source::InPlace | Source::Streamed => Block {
            row_stride: b.rows.step,
            ahead: 256 / size_of::<T>() as isize,
            padded: false,
            ..packed(b.address(terms.start, columns.start), widths.panel)
        },
        Source::Blocks => {
            let panels = Panels::for_tiles(scratch, terms.len(), widths);
            // SAFETY: as for `compute`, which sized the scratch.
            unsafe { pack_for_tiles(b, terms.clone(), columns.clone(), panels, widths) };
            packed(panels.data, panels.stride)
        }
        Source::Packed(data) => {
            let panels = Panels::for_tiles(data.cast(), b.rows.len, widths);
            packed(panels.address(terms.start, columns.start), panels.stride)
        }
    }
}

/// Multiplies the rows of `a` from `a_row` on by a block, into `rows` of `c`.
#[inline]
unsafe fn strips<T: Real>(
    (a, mut a_row): (Matrix<'_, T>, usize),
    block: &Block<T>,
    (c, mut rows): (Matrix<'_, T>, Range<usize>),
    update: Update,
) {
    while !rows.is_empty() {
        // Two strips of four rows are quicker than one of six and one of two.
        let len = if rows.len() == 8 { 4 } else { rows.len().min(TILE_ROWS) };
        let strip = Strip {
            rows: len,
            a: a.row_starts(a_row, len).map(<*mut T>::cast_const),
            a_step: a.columns.step,
            c: c.row_starts(rows.start, len),
            update,
        };
        // SAFETY: as for `compute`.
        unsafe { multiply(&strip, block) };
        (a_row, rows.start) = (a_row + len, rows.start + len);
    }
}

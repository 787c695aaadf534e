//! The general product: a block of `b` stays in the second-level cache while strips of `a`, each
//! in the first, are multiplied by it. `a` is read where it lies unless its rows are scattered.

use super::axes::{Axes, chunks, even_chunk};
use super::pack::{Panels, Scratch, pack, pack_for_tiles};
use super::problem::{Matrix, Piece, Problem};
use super::tile::{Block, Strip, Update, multiply};
use super::vector::{Real, TILE_ROWS, Widths};
use crate::engine::{Result, Site};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Half of a small second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The bytes of each row of a strip, which leave most of the first-level cache to `b`.
const STRIP_BYTES: usize = 2048;
/// The rows of `a` that are packed at a time: whole strips, and whole cache lines of a transpose.
const PACKED_ROWS: usize = 8 * TILE_ROWS;
/// The most columns, and their elements, that are computed as dot products.
const LEFTOVERS: usize = 4;
const LEFTOVER_ELEMENTS: usize = LEFTOVERS * STRIP_BYTES / size_of::<f32>();

/// How tiles come by `b`.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// It is small, and read where it lies.
    InPlace,
    /// It is read where it lies, this many rows at a time, since `a` has too few to repay packing.
    Streamed(usize),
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
    let most = match source {
        Source::Streamed(streams) => streams,
        _ => STRIP_BYTES / size_of::<T>(),
    };
    let depth = even_chunk(piece.depth.len(), most, 4);
    let mut width = piece.columns.len();
    // A streamed product passes over `c` again and again, so it sums where no thread comes near.
    let sums_apart = matches!(source, Source::Streamed(_)) && first == Update::Overwrite;
    let height = if sums_apart { depth + piece.rows.len() } else { depth };
    if width * height * size_of::<T>() > BLOCK_BYTES {
        let most = (BLOCK_BYTES / size_of::<T>() / height) & !(widths.panel - 1);
        width = even_chunk(width, most, widths.panel);
    }
    let packs_a = packs_a(&problem.a.columns, problem.b.columns.len);
    let packs_b = matches!(source, Source::Blocks | Source::Packed(_));
    let takes_dots = packs_b && (packs_a || problem.a.columns.step == 1);
    let mut leftovers = [const { MaybeUninit::uninit() }; LEFTOVER_ELEMENTS];
    let a_len = PACKED_ROWS.min(piece.rows.len()) * Panels::<T>::row_width(depth);
    let a_scratch = Scratch::<T>::new(if packs_a { a_len } else { 0 }, site)?;
    let b_len = match source {
        Source::Blocks => depth * width.next_multiple_of(widths.panel),
        _ => 0,
    };
    let b_scratch = Scratch::<T>::new(b_len, site)?;
    let c_rows = Axes::single(piece.rows.end, Panels::<T>::row_width(width) as isize);
    let c_len = if sums_apart { c_rows.len * c_rows.step as usize } else { 0 };
    let c_scratch = Scratch::<T>::new(c_len, site)?;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        for columns in chunks(piece.columns.clone(), width) {
            let target = Matrix { data: c.data.wrapping_add(columns.start), ..c };
            let c = if sums_apart {
                Matrix { data: c_scratch.data, rows: &c_rows, ..c }
            } else {
                target
            };
            let mut update = first;
            for terms in chunks(piece.depth.clone(), depth) {
                // SAFETY: the ranges are within the piece, and the scratch was sized for them.
                unsafe {
                    let mut block = block(b, &terms, &columns, source, b_scratch.data, widths);
                    if takes_dots {
                        set_aside_leftovers(&mut block, &mut leftovers, widths);
                    }
                    if packs_a {
                        let panel = Panels::for_rows(a_scratch.data, depth);
                        let rows = &Axes::single(PACKED_ROWS, panel.width as isize);
                        let packed =
                            Matrix { data: panel.data, rows, columns: &Axes::single(depth, 1) };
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
            if sums_apart {
                for row in piece.rows.clone() {
                    // SAFETY: both rows have these columns, and the sums have been written.
                    unsafe { c.address(row, 0).copy_to(target.address(row, 0), columns.len()) };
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
        leftovers: (data, 0),
    };
    match source {
        Source::InPlace | Source::Streamed(_) => Block {
            row_stride: b.rows.step,
            ahead: 128 / size_of::<T>() as isize,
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

/// Moves the last columns of a deep packed block into `room`, if they would half fill a vector.
#[inline]
unsafe fn set_aside_leftovers<T: Real>(
    block: &mut Block<T>,
    room: &mut [MaybeUninit<T>],
    widths: Widths,
) {
    let len = block.columns & (widths.lanes - 1);
    if len == 0 || len > LEFTOVERS.min(widths.lanes / 2) || block.depth < 64 * len {
        return;
    }
    block.columns -= len;
    let panels =
        Panels { data: block.data.cast_mut(), width: widths.panel, stride: block.panel_stride };
    for (column, room) in room.chunks_exact_mut(block.depth).take(len).enumerate() {
        let top = panels.address(0, block.columns + column);
        for (row, element) in room.iter_mut().enumerate() {
            // SAFETY: the element is in the block.
            element.write(unsafe { *top.add(row * widths.panel) });
        }
    }
    block.leftovers = (room.as_ptr().cast(), len);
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
        let even = len == TILE_ROWS && a.rows.is_single() && c.rows.is_single();
        let count = if even {
            rows.len() / TILE_ROWS - usize::from(rows.len() % TILE_ROWS == 2)
        } else {
            1
        };
        let strip = Strip {
            count,
            jumps: [a.rows.step, c.rows.step].map(|step| step.wrapping_mul(TILE_ROWS as isize)),
            rows: len,
            a: a.row_starts(a_row, len).map(<*mut T>::cast_const),
            a_step: a.columns.step,
            c: c.row_starts(rows.start, len),
            update,
        };
        // SAFETY: as for `compute`.
        unsafe { multiply(&strip, block) };
        (a_row, rows.start) = (a_row + count * len, rows.start + count * len);
    }
}

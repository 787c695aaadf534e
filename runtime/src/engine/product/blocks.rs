//! The general product: a block of `b` stays in the second-level cache while strips of `a`, each
//! in the first, are multiplied by it. `a` is read where it lies unless its rows are scattered.

use super::ahead::{Ahead, Burst, Stretches};
use super::axes::{Axes, chunks, even_chunk};
use super::pack::{Panels, Scratch, pack};
use super::problem::{Matrix, Operand, Piece, Problem};
use super::source::{Source, after, block, next_block};
use super::tile::{Block, Strip, multiply, strip_rows};
use super::update::Update;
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

/// The fewest terms, for each such column, that repay a dot product.
const DOT_DEPTH: usize = 64;
/// Up to this many rows, a block is used so briefly that the next must be on its way meanwhile.
const BRIEF_ROWS: usize = 32 * TILE_ROWS;
/// Up to this many, blocks are small as well, so that little time passes before the first is here.
const FEW_ROWS: usize = 8 * TILE_ROWS;
/// Such a block and the next then fit the first-level cache together.
const FEW_ROWS_BYTES: usize = 24 << 10;
/// Up to this many rows, blocks are shallower than usual, so that the first arrives soon.
pub(super) const SOME_ROWS: usize = 128;

/// Whether `a` must be packed before it is multiplied by `columns` columns.
pub(super) fn packs_a(depth: &Axes, columns: usize) -> bool {
    !depth.is_single() || (depth.step.unsigned_abs() > 8 && depth.len > 64 && columns > 32)
}

/// The most terms that are summed in registers, in a product that has `rows` rows in all.
pub(super) fn depth<T>(problem: &Problem, source: Source, rows: usize) -> usize {
    let bytes = match source {
        Source::InPlace => STRIP_BYTES,
        _ if rows <= FEW_ROWS => FEW_ROWS_BYTES / 64,
        // Shallow blocks are wide, so that `a` is packed for fewer of them.
        _ if packs_a(&problem.a.columns, problem.b.columns.len) => STRIP_BYTES * 3 / 8,
        _ if rows <= SOME_ROWS => STRIP_BYTES / 2,
        _ => STRIP_BYTES,
    };
    bytes / size_of::<T>()
}

/// The terms that are summed in registers, if that is at `most` so many.
pub(super) fn even_depth<T>(piece: &Piece<T>, most: usize) -> usize {
    even_chunk(piece.depth.len(), most, 4)
}

/// Computes a piece, with a [`depth`] for the source. `first` is `Overwrite`, or `Subtract` to take
/// the product from `c`.
///
/// # Safety
/// The problem must be live, and fit `source`.
pub(super) unsafe fn compute<T: Real>(
    problem: &Problem,
    piece: &Piece<T>,
    (source, most, first): (Source, usize, Update),
    widths: Widths,
    site: &Site,
) -> Result<()> {
    let depth = even_depth(piece, most);
    let mut width = piece.columns.len();
    let packs_a = packs_a(&problem.a.columns, problem.b.columns.len);
    let packs_b = !matches!(source, Source::InPlace);
    let brief = packs_b && (packs_a || piece.rows.len() <= BRIEF_ROWS);
    // Packing narrow blocks of a row-major `b` would read it in crumbs.
    let crumbles = matches!(source, Source::Blocks) && problem.b.columns.step == 1;
    let few = packs_b && piece.rows.len() <= FEW_ROWS && !crumbles;
    let unpacked = crumbles && reads_in_place::<T>(&problem.b, piece.rows.len());
    // CPUs with 64-byte vectors have larger caches too. A brief block shares its room with the next.
    let roomy = widths.lanes * size_of::<T>() == 64 && piece.rows.len() > BRIEF_ROWS && !brief;
    let bytes = if few { FEW_ROWS_BYTES } else { BLOCK_BYTES << usize::from(roomy) };
    if width * depth * size_of::<T>() > bytes {
        let most = ((bytes / size_of::<T>() / depth) & !(widths.panel - 1)).max(widths.panel);
        width = even_chunk(width, most, widths.panel);
    }
    let takes_dots = packs_b && (packs_a || problem.a.columns.step == 1);
    let runs_on = runs_on(&problem.b, widths);
    let mut leftovers = [const { MaybeUninit::uninit() }; LEFTOVER_ELEMENTS];
    let a_len = PACKED_ROWS.min(piece.rows.len()) * Panels::<T>::row_width(depth);
    let a_scratch = Scratch::<T>::new(if packs_a { a_len } else { 0 }, site)?;
    let b_len = match source {
        Source::Blocks => depth * width.next_multiple_of(widths.panel),
        _ => 0,
    };
    let b_scratch = Scratch::<T>::new(b_len, site)?;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        let overreads = item + 1 < problem.b.batch.len && runs_on;
        let source = if overreads { Source::InPlace } else { source };
        for columns in chunks(piece.columns.clone(), width) {
            let c = Matrix { data: c.data.wrapping_add(columns.start), ..c };
            let mut update = first;
            // Only whole vectors give the bits of a packed block, which may have leftovers.
            let whole = columns.len().is_multiple_of(widths.lanes);
            let source = if unpacked && whole { Source::InPlace } else { source };
            for terms in chunks(piece.depth.clone(), depth) {
                let next =
                    brief.then(|| next_block(b, piece, &terms, &columns, source, widths)).flatten();
                let panels = columns.len().div_ceil(widths.panel);
                let tiles = piece.rows.len().div_ceil(TILE_ROWS) * panels;
                let mut ahead = match next {
                    Some(next) => Ahead::over(next, tiles * terms.len()),
                    None if matches!(source, Source::InPlace) && unpacked => {
                        Ahead::near(4 * b.rows.step * size_of::<T>() as isize)
                    }
                    None => Ahead::near(if packs_b || b.rows.step.unsigned_abs() <= widths.panel {
                        2048
                    } else {
                        128
                    }),
                };
                // The CPU cannot foresee rows that are read a little at a time.
                ahead.fetches_strips =
                    unpacked && depth < piece.depth.len() && columns.start == piece.columns.start;
                // SAFETY: the ranges are within the piece, and the scratch was sized for them.
                unsafe {
                    let mut block = block(b, &terms, &columns, source, b_scratch.data, widths);
                    block.padded |= overreads;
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
                            let next = next_rows(a, piece, &rows, &terms);
                            ahead.burst =
                                Burst::over(next, rows.len().div_ceil(TILE_ROWS) * panels);
                            strips((packed, 0), &block, (c, rows), update, &mut ahead);
                        }
                    } else {
                        let a = Matrix { data: a.address(0, terms.start), ..a };
                        let Range { mut start, end } = piece.rows;
                        if update == Update::Overwrite && can_overrun(&block, c.rows, widths) {
                            let safe = end.saturating_sub(widths.lanes / block.columns).max(start);
                            let rows = start..safe - (safe - start) % TILE_ROWS;
                            start = rows.end;
                            strips((a, rows.start), &block, (c, rows), Update::Overrun, &mut ahead);
                        }
                        strips((a, start), &block, (c, start..end), update, &mut ahead);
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

/// The part of `a` that is packed after this one, for the same columns.
fn next_rows<T>(
    a: Matrix<'_, T>,
    piece: &Piece<T>,
    rows: &Range<usize>,
    terms: &Range<usize>,
) -> Option<Stretches> {
    let Range { start, end } = piece.rows;
    if rows.end < end {
        Stretches::within(a, after(rows, end), terms.clone())
    } else {
        Stretches::within(a, start..end.min(start + PACKED_ROWS), after(terms, piece.depth.end))
    }
}

/// Whether so few rows use a row-major `b` that packing it would cost more than it saves. Rows of
/// `b` that are far apart compete for the same sets of the cache.
#[inline]
fn reads_in_place<T>(b: &Operand, rows: usize) -> bool {
    let apart = b.rows.step.unsigned_abs().saturating_mul(size_of::<T>());
    let most = match apart {
        ..=2048 => BRIEF_ROWS,
        2049..=4096 => SOME_ROWS / 2,
        _ => 0,
    };
    rows <= most && b.rows.is_single() && b.columns.is_dense()
}

/// Whether `b` is a dense batch of small matrices that are narrower than a vector. All but the last
/// then need no packing, since a vector that is read from any row ends in the next at the latest.
#[inline]
fn runs_on(b: &Operand, widths: Widths) -> bool {
    let (k, n) = (b.rows.len, b.columns.len);
    (n < widths.lanes && k < DOT_DEPTH && k * n >= widths.lanes)
        && (b.columns.is_dense() && b.rows.is_single() && b.rows.step == n as isize)
        && (b.batch.is_single() && b.batch.step == (k * n) as isize)
}

/// Whether the block makes whole rows of `c` that are narrower than a vector and lie side by side.
#[inline]
fn can_overrun<T>(block: &Block<T>, rows: &Axes, widths: Widths) -> bool {
    let adjacent = rows.is_single() && rows.step == block.columns as isize;
    block.padded && adjacent && (1..widths.lanes).contains(&block.columns)
}

/// Moves the last columns of a deep packed block into `room`, if they would half fill a vector.
#[inline]
unsafe fn set_aside_leftovers<T: Real>(
    block: &mut Block<T>,
    room: &mut [MaybeUninit<T>],
    widths: Widths,
) {
    let len = block.columns & (widths.lanes - 1);
    if len == 0 || len > LEFTOVERS.min(widths.lanes / 2) || block.depth < DOT_DEPTH * len {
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
///
/// # Safety
/// As for [`multiply`].
#[inline]
pub(super) unsafe fn strips<T: Real>(
    (a, mut a_row): (Matrix<'_, T>, usize),
    block: &Block<T>,
    (c, mut rows): (Matrix<'_, T>, Range<usize>),
    update: Update,
    ahead: &mut Ahead,
) {
    while !rows.is_empty() {
        let len = strip_rows(rows.len());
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
        unsafe { multiply(&strip, block, ahead) };
        (a_row, rows.start) = (a_row + count * len, rows.start + count * len);
    }
}

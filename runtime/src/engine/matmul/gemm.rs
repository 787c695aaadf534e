//! The general product: a block of `b` stays in the second-level cache while strips of `a`, each
//! in the first, are multiplied by it. `a` is read where it lies unless its rows are scattered.

use super::blocking::{Blocking, STRIP_BYTES};
use super::microkernel::{RhsBlock, Strip, multiply, strip_rows};
use super::pack::{Panels, pack};
use super::prefetch::{Burst, PrefetchRegion, Prefetcher};
use super::problem::{Matrix, Operand, Piece, Problem};
use super::source::{Source, after, block, next_block};
use super::update::Update;
use crate::engine::array::{Axes, chunks};
use crate::engine::cpu::{Real, TILE_ROWS, Widths};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The rows of `a` in a band: whole strips, and whole cache lines of a transpose.
const BAND: usize = 8 * TILE_ROWS;
/// The most columns, and their elements, that are computed as dot products.
const LEFTOVERS: usize = 4;
const LEFTOVER_ELEMENTS: usize = LEFTOVERS * STRIP_BYTES / size_of::<f32>();
/// The fewest terms, for each such column, that repay a dot product.
const DOT_DEPTH: usize = 64;

/// Computes a piece, with a [`depth`](super::blocking::depth) for the source. `first` is `Overwrite`, or `Subtract` to take
/// the product from `c`.
///
/// # Safety
/// The problem must be live, and fit `source`.
pub(crate) unsafe fn compute<T: Real>(
    problem: &Problem,
    piece: &Piece<T>,
    (source, most, first): (Source, usize, Update),
    widths: Widths,
    site: &Site,
) -> Result<()> {
    let Blocking { depth, width, brief, b_in_place, in_bands, packs_a, takes_dots } =
        Blocking::new(problem, piece, source, most, widths);
    let packs_b = !matches!(source, Source::InPlace);
    let runs_on = runs_on(&problem.b, widths);
    let mut leftovers = [const { MaybeUninit::uninit() }; LEFTOVER_ELEMENTS];
    let a_len = BAND.min(piece.rows.len()) * Panels::<T>::row_width(depth);
    let a_scratch = Scratch::<T>::with_capacity(if packs_a { a_len } else { 0 }, site)?;
    let b_len = match source {
        Source::Blocks => depth * width.next_multiple_of(widths.panel),
        _ => 0,
    };
    let b_scratch = Scratch::<T>::with_capacity(b_len, site)?;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        let overreads = item + 1 < problem.b.batch.len && runs_on;
        let source = if overreads { Source::InPlace } else { source };
        for columns in chunks(piece.columns.clone(), width) {
            let c = Matrix { data: c.data.wrapping_add(columns.start), ..c };
            let mut update = first;
            // Only whole vectors give the bits of a packed block, which may have leftovers.
            let whole = columns.len().is_multiple_of(widths.lanes);
            let source = if b_in_place && whole { Source::InPlace } else { source };
            for terms in chunks(piece.depth.clone(), depth) {
                let next =
                    brief.then(|| next_block(b, piece, &terms, &columns, source, widths)).flatten();
                let panels = columns.len().div_ceil(widths.panel);
                let tiles = piece.rows.len().div_ceil(TILE_ROWS) * panels;
                let mut ahead = match next {
                    Some(next) => Prefetcher::covering(next, tiles * terms.len()),
                    None if matches!(source, Source::InPlace) && b_in_place => {
                        Prefetcher::at_distance(4 * b.rows.step * size_of::<T>() as isize)
                    }
                    None => Prefetcher::at_distance(
                        if packs_b || b.rows.step.unsigned_abs() <= widths.panel {
                            2048
                        } else {
                            128
                        },
                    ),
                };
                // The CPU cannot foresee rows that are read a little at a time.
                ahead.fetches_strips = b_in_place
                    && !in_bands
                    && depth < piece.depth.len()
                    && columns.start == piece.columns.start;
                // SAFETY: the ranges are within the piece, and the scratch was sized for them.
                unsafe {
                    let mut block = block(b, &terms, &columns, source, b_scratch.data(), widths);
                    block.padded |= overreads;
                    if takes_dots {
                        set_aside_leftovers(&mut block, &mut leftovers, widths);
                    }
                    let at_terms = Matrix { data: a.address(0, terms.start), ..a };
                    if in_bands {
                        let panel = Panels::for_rows(a_scratch.data(), depth);
                        let rows = &Axes::single(BAND, panel.width as isize);
                        let packed =
                            Matrix { data: panel.data, rows, columns: &Axes::single(depth, 1) };
                        for rows in chunks(piece.rows.clone(), BAND) {
                            if packs_a {
                                pack(a, rows.clone(), terms.clone(), panel);
                            }
                            let next = next_band(a, piece, &rows, &terms);
                            ahead.burst =
                                Burst::over(next, rows.len().div_ceil(TILE_ROWS) * panels);
                            let band = if packs_a { (packed, 0) } else { (at_terms, rows.start) };
                            multiply_rows(band, &block, (c, rows), update, &mut ahead);
                        }
                    } else {
                        let Range { mut start, end } = piece.rows;
                        if update == Update::Overwrite && can_overrun(&block, c.rows, widths) {
                            let safe = end.saturating_sub(widths.lanes / block.columns).max(start);
                            let rows = start..safe - (safe - start) % TILE_ROWS;
                            start = rows.end;
                            multiply_rows(
                                (at_terms, rows.start),
                                &block,
                                (c, rows),
                                Update::Overrun,
                                &mut ahead,
                            );
                        }
                        multiply_rows(
                            (at_terms, start),
                            &block,
                            (c, start..end),
                            update,
                            &mut ahead,
                        );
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

/// The band of `a` that is used after this one, for the same columns.
fn next_band<T>(
    a: Matrix<'_, T>,
    piece: &Piece<T>,
    rows: &Range<usize>,
    terms: &Range<usize>,
) -> Option<PrefetchRegion> {
    let Range { start, end } = piece.rows;
    if rows.end < end {
        PrefetchRegion::within(a, after(rows, end), terms.clone())
    } else {
        PrefetchRegion::within(a, start..end.min(start + BAND), after(terms, piece.depth.end))
    }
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
fn can_overrun<T>(block: &RhsBlock<T>, rows: &Axes, widths: Widths) -> bool {
    let adjacent = rows.is_single() && rows.step == block.columns as isize;
    block.padded && adjacent && (1..widths.lanes).contains(&block.columns)
}

/// Moves the last columns of a deep packed block into `room`, if they would half fill a vector.
#[inline]
unsafe fn set_aside_leftovers<T: Real>(
    block: &mut RhsBlock<T>,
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
pub(crate) unsafe fn multiply_rows<T: Real>(
    (a, mut a_row): (Matrix<'_, T>, usize),
    block: &RhsBlock<T>,
    (c, mut rows): (Matrix<'_, T>, Range<usize>),
    update: Update,
    ahead: &mut Prefetcher,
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

//! The general matmul: the loops over blocks of `b` and bands of `a` around the microkernel.
//!
//! `b` is usually packed into panels. `a` is read in place unless its terms are scattered.

use super::blocking::{Blocking, packs_lhs};
use super::microkernel::{RhsBlock, Update, multiply_rows};
use super::pack::{Panels, pack, pack_padded};
use super::prefetch::{PrefetchRegion, Prefetcher};
use super::problem::{Matrix, Piece, Problem};
use super::rhs::Rhs;
use crate::engine::array::{Axes, chunks};
use crate::engine::cpu::{CACHE_LINE, Real, TILE_ROWS, Widths};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use std::ops::Range;

/// The rows of `a` that are packed at a time: whole strips, and whole cache lines of a transpose.
const BAND_ROWS: usize = 8 * TILE_ROWS;
/// How far ahead the microkernel prefetches a panel. At a cache line every few cycles, this covers
/// the latency of L3.
const PANEL_PREFETCH_BYTES: isize = 2048;

/// Where the microkernel finds `b`. The bits are the same for all three.
#[derive(Clone, Copy)]
pub(super) enum RhsSource<T> {
    /// If `b` is not stored as `T`s, each block is packed after all.
    InPlace,
    PackEachBlock,
    Prepacked(Panels<T>),
}

/// What all the pieces of one matmul share.
pub(super) struct Gemm<'a, T, R> {
    pub problem: &'a Problem,
    pub b: &'a (dyn Fn(usize) -> R + Sync),
    pub source: RhsSource<T>,
    pub max_depth: usize,
    pub update: Update,
    pub widths: Widths,
}

/// The place of a block in `b`.
struct GemmBlock {
    terms: Range<usize>,
    columns: Range<usize>,
}

impl GemmBlock {
    /// The block that follows within `piece`: the one below, or else the top one to the right.
    fn next(&self, piece: &Piece, blocking: &Blocking) -> Option<Self> {
        let below = chunks(self.terms.end..piece.depth.end, blocking.depth).next();
        if let Some(terms) = below {
            return Some(Self { terms, columns: self.columns.clone() });
        }
        let columns = chunks(self.columns.end..piece.columns.end, blocking.width).next()?;
        Some(Self { terms: piece.depth.start..piece.depth.start + blocking.depth, columns })
    }
}

impl<T: Real, R: Rhs<T>> Gemm<'_, T, R> {
    /// Computes a piece.
    ///
    /// # Safety
    /// The problem must be valid, with `b` as its right operand and in any prepacked panels.
    pub unsafe fn compute(&self, piece: &Piece, site: &Site) -> Result<()> {
        let Self { problem, widths, .. } = *self;
        let packs_b = match self.source {
            RhsSource::InPlace => (self.b)(0).as_plain().is_none(),
            RhsSource::PackEachBlock => true,
            RhsSource::Prepacked(_) => false,
        };
        assert!(problem.c.columns.is_dense() && piece.columns.start.is_multiple_of(widths.panel));
        let is_packed = matches!(self.source, RhsSource::Prepacked(_));
        let by_rows = !is_packed && problem.b.columns.step == 1;
        let blocking = Blocking::new::<T>(piece, self.max_depth, by_rows, widths);
        let packs_a = packs_lhs(&problem.a.columns, piece.columns.len());
        let a_len = BAND_ROWS.min(piece.rows.len()) * Panels::<T>::row_width(blocking.depth);
        let b_len = blocking.depth * blocking.width.next_multiple_of(widths.panel);
        let a_scratch = Scratch::<T>::with_capacity(if packs_a { a_len } else { 0 }, site)?;
        let b_scratch = Scratch::<T>::with_capacity(if packs_b { b_len } else { 0 }, site)?;
        let band = packs_a.then(|| Panels::for_rows(a_scratch.data(), blocking.depth));

        for item in piece.items.clone() {
            let (a, b, c) = (problem.a.matrix(item), (self.b)(item), problem.result(piece, item));
            let columns = piece.columns.start..piece.columns.start + blocking.width;
            let terms = piece.depth.start..piece.depth.start + blocking.depth;
            let mut place = Some(GemmBlock { terms, columns });
            while let Some(at) = place {
                place = at.next(piece, &blocking);
                let next = place.as_ref().filter(|_| blocking.prefetches_next);
                let mut prefetcher = self.prefetcher(b, &at, next, piece.rows.len());
                // SAFETY: the block is within the piece, and the scratch was sized for it.
                unsafe {
                    let block = self.rhs_block(b, &at, b_scratch.data());
                    self.multiply([a, c], &block, &at, piece, band, &mut prefetcher);
                }
            }
        }
        Ok(())
    }

    /// Makes a block of `b` ready for the microkernel.
    ///
    /// # Safety
    /// The block must be within `b`, and `scratch` must have room for it if it is packed now.
    #[inline]
    unsafe fn rhs_block(&self, b: R, at: &GemmBlock, scratch: *mut T) -> RhsBlock<T> {
        let (GemmBlock { terms, columns }, widths) = (at, self.widths);
        let block = |data, stride| {
            RhsBlock::packed(data, [terms.len(), columns.len()], widths.panel, stride)
        };
        match (self.source, b.as_plain()) {
            (RhsSource::Prepacked(panels), _) => {
                block(panels.address(terms.start, columns.start), panels.stride)
            }
            (RhsSource::InPlace, Some(b)) => {
                assert!(b.rows.is_single() && b.columns.is_dense() && columns.end >= widths.lanes);
                let data = b.address(terms.start, columns.start);
                RhsBlock { row_stride: b.rows.step, is_padded: false, ..block(data, widths.panel) }
            }
            _ => {
                let panels = Panels::for_tiles(scratch, terms.len(), widths);
                // SAFETY: the block is readable, and the scratch has room for its panels.
                unsafe { pack_padded(b, terms.clone(), columns.clone(), panels, widths) };
                block(scratch, panels.stride)
            }
        }
    }

    /// What to prefetch while so many `rows` are multiplied by the block `at`.
    #[inline]
    fn prefetcher(
        &self,
        b: R,
        at: &GemmBlock,
        next: Option<&GemmBlock>,
        rows: usize,
    ) -> Prefetcher {
        let panel = self.widths.panel;
        let region = next.and_then(|GemmBlock { terms, columns }| match self.source {
            RhsSource::Prepacked(panels) => {
                let start = panels.address(terms.start, columns.start);
                let count = columns.len().div_ceil(panel);
                Some(PrefetchRegion::new(start, count, terms.len() * panel, panels.stride as isize))
            }
            RhsSource::PackEachBlock => b.region(terms.clone(), columns.clone()),
            RhsSource::InPlace => None,
        });
        if let Some(region) = region {
            let tiles = rows.div_ceil(TILE_ROWS) * at.columns.len().div_ceil(panel);
            return Prefetcher::covering(region, tiles * at.terms.len());
        }
        // In place, a tile prefetches the columns of a later tile, unless it reads whole rows.
        let reads_across = matches!(self.source, RhsSource::InPlace)
            && self.problem.b.rows.step.unsigned_abs() > panel;
        Prefetcher::at_distance(if reads_across {
            2 * CACHE_LINE as isize
        } else {
            PANEL_PREFETCH_BYTES
        })
    }

    /// Multiplies the piece's rows of `a` by a block, packing them a `band` at a time if one is
    /// given.
    ///
    /// # Safety
    /// `block` must hold the part of `b` that `at` names, and a band must have room for its terms.
    #[inline]
    unsafe fn multiply(
        &self,
        [a, c]: [Matrix<'_, T>; 2],
        block: &RhsBlock<T>,
        at: &GemmBlock,
        piece: &Piece,
        band: Option<Panels<T>>,
        prefetcher: &mut Prefetcher,
    ) {
        let accumulates = self.update == Update::Overwrite && at.terms.start > piece.depth.start;
        let update = if accumulates { Update::Add } else { self.update };
        let c = Matrix { data: c.data.wrapping_add(at.columns.start), ..c };
        // SAFETY: the rows and terms are within the piece, and the columns of `c` are contiguous.
        unsafe {
            let Some(band) = band else {
                let (a, rows) = (Matrix { data: a.address(0, at.terms.start), ..a }, &piece.rows);
                return multiply_rows(
                    (a, rows.start),
                    block,
                    (c, rows.clone()),
                    update,
                    prefetcher,
                );
            };
            let rows = &Axes::single(BAND_ROWS, band.width as isize);
            let packed = Matrix { data: band.data, rows, columns: &Axes::single(block.depth, 1) };
            for rows in chunks(piece.rows.clone(), BAND_ROWS) {
                pack(a, rows.clone(), at.terms.clone(), band);
                multiply_rows((packed, 0), block, (c, rows), update, prefetcher);
            }
        }
    }
}

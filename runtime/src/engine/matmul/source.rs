//! Where tiles find a block of `b`.

use super::microkernel::RhsBlock;
use super::pack::{Panels, pack_for_tiles};
use super::prefetch::PrefetchRegion;
use super::problem::{Matrix, Piece};
use crate::engine::cpu::{Real, Widths};
use std::ops::Range;

/// How tiles come by `b`.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// It is small, and read where it lies.
    InPlace,
    /// Each block is packed when its turn comes.
    Blocks,
    /// The whole was packed beforehand, at this address. The bits are those of `Blocks`.
    Packed(*mut u8),
}

// SAFETY: the address is only read, under the contract of `Problem`.
unsafe impl Sync for Source {}

/// As many indices again, or those that are left before `end`.
pub(crate) fn after(range: &Range<usize>, end: usize) -> Range<usize> {
    range.end..end.min(range.end + range.len())
}

/// The memory to fetch while this block of `b` is in use, if there is more and it is regular.
pub(crate) fn next_block<T: Real>(
    b: Matrix<'_, T>,
    piece: &Piece<T>,
    terms: &Range<usize>,
    columns: &Range<usize>,
    source: Source,
    widths: Widths,
) -> Option<PrefetchRegion> {
    let (below, beside) = (after(terms, piece.depth.end), after(columns, piece.columns.end));
    let packed = matches!(source, Source::Packed(_));
    if !packed && b.rows.is_dense() && b.columns.is_single() {
        // Whole columns make long streams. Each block fetches its share of the next ones.
        let share =
            |term| beside.start + beside.len() * (term - piece.depth.start) / piece.depth.len();
        let ours = share(terms.start)..share(terms.end);
        let start = b.address(piece.depth.start, ours.start);
        return (!ours.is_empty())
            .then(|| PrefetchRegion::new(start, ours.len(), piece.depth.len(), b.columns.step));
    }
    let top = piece.depth.start..piece.depth.start + terms.len();
    let (terms, columns) = if below.is_empty() { (top, beside) } else { (below, columns.clone()) };
    match source {
        _ if columns.is_empty() => None,
        Source::Packed(data) => {
            let panels = Panels::<T>::for_tiles(data.cast(), b.rows.len, widths);
            let (start, count) =
                (panels.address(terms.start, columns.start), columns.len().div_ceil(widths.panel));
            Some(PrefetchRegion::new(
                start,
                count,
                terms.len() * widths.panel,
                panels.stride as isize,
            ))
        }
        _ => PrefetchRegion::within(b, terms, columns),
    }
}

/// Makes a block of `b` ready for tiles.
///
/// # Safety
/// The block must be readable as `source` says, and `scratch` must have room if it is packed now.
#[inline]
pub(crate) unsafe fn block<T: Real>(
    b: Matrix<'_, T>,
    terms: &Range<usize>,
    columns: &Range<usize>,
    source: Source,
    scratch: *mut T,
    widths: Widths,
) -> RhsBlock<T> {
    let packed = |data: *mut T, stride| {
        RhsBlock::packed(data, [terms.len(), columns.len()], widths.panel, stride)
    };
    match source {
        Source::InPlace => RhsBlock {
            row_stride: b.rows.step,
            padded: false,
            ..packed(b.address(terms.start, columns.start), widths.panel)
        },
        Source::Blocks => {
            let panels = Panels::for_tiles(scratch, terms.len(), widths);
            // SAFETY: the caller's promise.
            unsafe { pack_for_tiles(b, terms.clone(), columns.clone(), panels, widths) };
            packed(panels.data, panels.stride)
        }
        Source::Packed(data) => {
            let panels = Panels::for_tiles(data.cast(), b.rows.len, widths);
            packed(panels.address(terms.start, columns.start), panels.stride)
        }
    }
}

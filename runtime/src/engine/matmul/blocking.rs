//! The sizes of GEMM's blocks, from the sizes of the caches.
//!
//! Usually a block of `b` stays in L2, while each strip of `a` stays in L1 and is multiplied by all
//! of it. With few rows, the block is used too briefly to hide the wait for the next. Then the next
//! is prefetched meanwhile, and with very few rows both are small enough for L1.

use super::choose::Method;
use super::problem::Piece;
use crate::engine::array::{Axes, even_chunk};
use crate::engine::cpu::{CACHE_LINE, TILE_ROWS, Widths, caches};

/// Up to this many rows, the next block is prefetched. On weights that come from memory, that gains
/// 19 to 31% at 16 rows, and 2 to 6% at 128.
const PREFETCHING_ROWS: usize = 256;
/// Up to this many, blocks are sized for L1. That gains 12 to 16% at 16 rows, and 5% at 48.
const L1_BLOCK_ROWS: usize = 8 * TILE_ROWS;
/// The bytes of each column of such a block. Shallower blocks are wider, but update `c` more often.
const L1_BLOCK_COLUMN_BYTES: usize = 384;

/// The most terms that are summed in registers, in a matmul of so many `rows`. This is the only
/// size here that affects the bits.
#[inline]
pub(super) fn max_depth<T>(method: Method, rows: usize) -> usize {
    let bytes = match method.packs_rhs() && rows <= L1_BLOCK_ROWS {
        true => L1_BLOCK_COLUMN_BYTES,
        // A strip takes at most 6/16 of L1, which leaves the rest for `b` to pass through.
        false => 1 << (caches().l1 / 16).max(1).ilog2(),
    };
    bytes.max(CACHE_LINE) / size_of::<T>()
}

/// Whether `a` is packed before it is multiplied by so many `columns`. The microkernel needs evenly
/// spaced terms. In a transposed `a` each term lies in another cache line. Packing that pays only
/// if a strip is deep enough to fill much of L1, and is used for several tiles.
#[inline]
pub(super) fn packs_lhs(terms: &Axes, columns: usize) -> bool {
    const SPARSE_STEP: usize = 8;
    const CROWDING_DEPTH: usize = 64;
    const FEW_COLUMNS: usize = 32;
    let is_crowded = terms.step.unsigned_abs() > SPARSE_STEP && terms.len > CROWDING_DEPTH;
    !terms.is_single() || (is_crowded && columns > FEW_COLUMNS)
}

/// How one piece is cut into blocks of `b`.
pub(super) struct Blocking {
    pub depth: usize,
    /// A whole number of panels, unless one block spans the piece.
    pub width: usize,
    pub prefetches_next: bool,
}

impl Blocking {
    /// For a `b` that is packed block by block from rows, if `packs_rows`.
    #[inline]
    pub fn new<T>(piece: &Piece, max_depth: usize, packs_rows: bool, widths: Widths) -> Self {
        let (depth, rows) = (even_chunk(piece.depth.len(), max_depth, 4), piece.rows.len());
        let prefetches_next = rows <= PREFETCHING_ROWS;
        let bytes = match rows {
            // A narrow block would take only a few cache lines from each row of `b`.
            ..=L1_BLOCK_ROWS if !packs_rows => caches().l1 / 2,
            _ if prefetches_next => caches().l2 / 4,
            _ => caches().l2 / 2,
        };
        let mut width = piece.columns.len();
        if width * depth * size_of::<T>() > bytes {
            let panels = (bytes / size_of::<T>() / depth / widths.panel).max(1);
            width = even_chunk(width, panels * widths.panel, widths.panel);
        }
        Self { depth, width, prefetches_next }
    }
}

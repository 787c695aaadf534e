//! How `blocks` cuts a product, and which operands it packs.

use super::problem::{Operand, Piece, Problem};
use super::source::Source;
use crate::engine::array::{Axes, even_chunk};
use crate::engine::cpu::{CACHE_LINE, TILE_ROWS, Widths};

/// Half of a small second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The bytes of each row of a strip, which leave most of the first-level cache to `b`.
pub(crate) const STRIP_BYTES: usize = 2048;
/// Up to this many rows, a block is used so briefly that the next must be on its way meanwhile.
const BRIEF_ROWS: usize = 32 * TILE_ROWS;
/// Up to this many, blocks are shallower than usual, so that the first arrives soon.
pub(crate) const SOME_ROWS: usize = 128;
/// Up to this many, a block and the next are small enough to share the first-level cache.
const FEW_ROWS: usize = 8 * TILE_ROWS;
const FEW_ROWS_BYTES: usize = 24 << 10;
/// Terms of `a` that are more bytes apart than this crowd too few sets of the second-level cache.
const FARTHEST_TERMS: usize = 8 << 10;

/// Whether the terms of `a` are too scattered to multiply by `columns` columns in the usual way.
pub(crate) fn is_scattered(terms: &Axes, columns: usize) -> bool {
    !terms.is_single() || (terms.step.unsigned_abs() > 8 && terms.len > 64 && columns > 32)
}

/// Whether they are scattered as a transpose's are, and few enough at a time can stay in cache.
fn is_turned<T>(Problem { a, b, .. }: &Problem) -> bool {
    let is_near = a.columns.step.unsigned_abs() <= FARTHEST_TERMS / size_of::<T>();
    a.columns.is_single() && is_near && is_scattered(&a.columns, b.columns.len)
}

/// The most terms that are summed in registers, in a product that has `rows` rows in all.
pub(crate) fn depth<T>(problem: &Problem, source: Source, rows: usize) -> usize {
    let bytes = match source {
        Source::Blocks | Source::Packed(_) if rows <= FEW_ROWS => FEW_ROWS_BYTES / 64,
        _ if is_turned::<T>(problem) => STRIP_BYTES / 4,
        Source::Blocks | Source::Packed(_) if rows <= SOME_ROWS => STRIP_BYTES / 2,
        _ => STRIP_BYTES,
    };
    bytes / size_of::<T>()
}

/// The terms that a piece sums in registers, if that is at `most` so many.
pub(crate) fn even_depth<T>(piece: &Piece<T>, most: usize) -> usize {
    even_chunk(piece.depth.len(), most, 4)
}

/// The choices for one piece. Only `depth` and `takes_dots` affect its bits.
pub(crate) struct Blocking {
    /// Of a block of `b`.
    pub depth: usize,
    pub width: usize,
    /// Whether the next block is fetched during this one.
    pub brief: bool,
    /// Whether blocks of whole vectors are read where they lie, though the source is `Blocks`.
    pub b_in_place: bool,
    /// Whether `a` is fetched a band of rows ahead, and whether each band is then packed.
    pub in_bands: bool,
    pub packs_a: bool,
    /// Whether a few last columns are computed as dot products.
    pub takes_dots: bool,
}

impl Blocking {
    #[inline]
    pub fn new<T>(
        problem: &Problem,
        piece: &Piece<T>,
        source: Source,
        most: usize,
        widths: Widths,
    ) -> Self {
        let (Problem { a, b, .. }, rows) = (problem, piece.rows.len());
        let (depth, mut width) = (even_depth(piece, most), piece.columns.len());
        let (in_bands, turned) = (is_scattered(&a.columns, b.columns.len), is_turned::<T>(problem));
        let packs_b = !matches!(source, Source::InPlace);
        let brief = packs_b && (turned || rows <= BRIEF_ROWS);
        // Packing narrow blocks of a row-major `b` would read it in crumbs.
        let crumbles = matches!(source, Source::Blocks) && b.columns.step == 1;
        // CPUs with 64-byte vectors have larger caches too. A brief block shares its room.
        let roomy = widths.lanes * size_of::<T>() == 64 && rows > BRIEF_ROWS && !brief;
        let few = packs_b && rows <= FEW_ROWS && !crumbles;
        let bytes = if few { FEW_ROWS_BYTES } else { BLOCK_BYTES << usize::from(roomy) };
        if width * depth * size_of::<T>() > bytes {
            let most = ((bytes / size_of::<T>() / depth) & !(widths.panel - 1)).max(widths.panel);
            width = even_chunk(width, most, widths.panel);
        }
        Self {
            depth,
            width,
            brief,
            b_in_place: crumbles && brief && suits_in_place::<T>(b, rows),
            in_bands,
            packs_a: in_bands && !(turned && a.rows.is_dense()),
            takes_dots: packs_b && !turned && (in_bands || a.columns.step == 1),
        }
    }
}

/// Whether packing a row-major `b` for so many rows would cost more than it saves. Where it lies,
/// its vectors may straddle cache lines, and rows that are far apart compete for the same sets.
#[inline]
fn suits_in_place<T>(b: &Operand, rows: usize) -> bool {
    let apart = b.rows.step.unsigned_abs().saturating_mul(size_of::<T>());
    let most = match apart {
        4097.. => 0,
        _ if rows > BRIEF_ROWS && (b.data.addr() | apart).is_multiple_of(CACHE_LINE) => usize::MAX,
        2049.. => SOME_ROWS / 2,
        _ => BRIEF_ROWS,
    };
    rows <= most && b.rows.is_single() && b.columns.is_dense()
}

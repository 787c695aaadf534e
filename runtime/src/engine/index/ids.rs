//! The bounds check of ids, and what the kernels that follow ids have in common.

use crate::element::with_type;
use crate::engine::array::{Word, elements, with_word, words};
use crate::engine::cpu::caches;
use crate::engine::threads::{loop_nanoseconds, try_for_chunks};
use crate::engine::{Array, Error, ErrorKind, Result, Site, vectorized};

/// How many ids ahead a row is prefetched. A short row takes several nanoseconds, so this is about
/// the latency of main memory.
pub(super) const PREFETCH_IDS: usize = 16;

/// Whether a table is too large to stay in the L2 cache beside the other operands.
#[inline]
pub(super) fn needs_prefetch(bytes: usize) -> bool {
    bytes > caches().l2 / 2
}

/// Roughly how long it takes to copy rows by their ids. Finding a row measured half a nanosecond.
#[inline]
pub(super) fn row_nanoseconds(rows: usize, row_bytes: usize) -> usize {
    rows / 2 + loop_nanoseconds(rows, 0, row_bytes.saturating_mul(2))
}

/// Fails unless every one of `ids`, of any integer type, is at least 0 and less than `limit`.
pub fn require_ids(ids: &Array<'_>, limit: i64, site: &Site) -> Result<()> {
    let ids = ids.row_major(site)?;
    if limit <= 0 {
        return if ids.layout().len() == 0 { Ok(()) } else { Err(bad_id(&ids, 0, limit, site)) };
    }
    // As bare bits, a negative id is greater than any that its type can hold.
    let greatest = with_type!(ids.dtype(), integer T => i128::from(T::MAX));
    let greatest = greatest.min(i128::from(limit) - 1) as u64;
    let time = loop_nanoseconds(ids.layout().len(), 1, ids.dtype().width());
    try_for_chunks(ids.layout().len(), time, &|range| {
        let first = with_word!(ids.dtype(), W => first_above(&words(&ids)[range.clone()], W::truncate(greatest)));
        first.map_or(Ok(()), |at| Err(bad_id(&ids, range.start + at, limit, site)))
    })
}

fn first_above<W: Word>(ids: &[W], greatest: W) -> Option<usize> {
    // The top bit is the borrow of `greatest - id`, which is set where `id > greatest`. Before
    // AVX-512, x86 cannot compare unsigned vectors directly.
    let borrow = |id: W| {
        let difference = greatest.wrapping_sub(id);
        difference ^ ((greatest ^ id) & (id ^ difference))
    };
    // A loop that cannot end early vectorises, where a search would not.
    let clear = vectorized(
        #[inline(always)]
        |_| ids.iter().fold(!W::default(), |clear, &id| clear & !borrow(id)),
    );
    let has_any = clear.into() >> (8 * size_of::<W>() - 1) == 0;
    has_any.then(|| ids.iter().take_while(|&&id| id <= greatest).count())
}

#[cold]
fn bad_id(ids: &Array<'_>, position: usize, limit: i64, site: &Site) -> Error {
    let id = with_type!(ids.dtype(), integer T => i128::from(elements::<T>(ids)[position]));
    let message = format!("got the id {id}, but ids must be at least 0 and less than {limit}");
    Error::at(site, ErrorKind::Index, message)
}

/// `id` as an index of at most `last`, even if it has not been checked.
#[inline(always)]
pub(super) fn clamp(id: i64, last: usize) -> usize {
    (id as usize).min(last)
}

/// Panics unless `spliced` is `base` with the sizes `middle` in place of `axis`.
#[inline]
pub(super) fn assert_spliced(base: &[usize], axis: usize, middle: &[usize], spliced: &[usize]) {
    let expected = base[..axis].iter().chain(middle).chain(&base[axis + 1..]);
    assert!(expected.eq(spliced), "the shapes agree off the indexed axis");
}

//! Copying many contiguous rows whose length is known only at run time. Strided copies, gathers and
//! partitions all end here.

use crate::engine::cpu::CACHE_LINE;
use crate::engine::vectorized;
use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

/// Rows of more bytes than this are left to `memcpy`, whose call then costs little beside the copy.
const LONG_ROW: usize = 16 * CACHE_LINE;

/// The source and the destination of each of some rows.
pub(crate) trait RowAddresses {
    /// Calls `copy(from, to)` for each row. `bytes` is their length, as a constant if possible.
    fn for_each(&self, bytes: usize, copy: impl FnMut(*const u8, *mut u8));
}

/// Chooses a loop for the length once, so that a short row takes only a few instructions.
///
/// # Safety
/// Each source must have `bytes` readable bytes, and each destination as many exclusive ones.
#[inline]
pub(crate) unsafe fn copy_rows<R: RowAddresses>(rows: &R, bytes: usize) {
    let copy = match bytes {
        0 => return,
        1 => both_ends::<R, 1>,
        2..4 => both_ends::<R, 2>,
        4..8 => both_ends::<R, 4>,
        8..=16 => both_ends::<R, 8>,
        17..=32 => both_ends::<R, 16>,
        33..=CACHE_LINE => both_ends::<R, 32>,
        _ if bytes <= LONG_ROW => by_lines,
        // SAFETY: the caller vouches for the rows.
        _ => return rows.for_each(bytes, |from, to| unsafe { to.copy_from(from, bytes) }),
    };
    // SAFETY: the caller vouches for the rows.
    unsafe { copy(rows, bytes) }
}

/// Copies the first and the last `END` bytes of each row, which may overlap.
///
/// # Safety
/// As for [`copy_rows`].
unsafe fn both_ends<R: RowAddresses, const END: usize>(rows: &R, bytes: usize) {
    assert!((END..=2 * END).contains(&bytes));
    if const { END <= size_of::<u64>() } && bytes == END {
        // SAFETY: a row has `END` bytes. Such rows are often single elements.
        return rows.for_each(END, |from, to| unsafe { copy_nonoverlapping(from, to, END) });
    }
    // SAFETY: both ends lie within the row.
    rows.for_each(bytes, |from, to| unsafe {
        let end = |at| from.add(at).cast::<MaybeUninit<[u8; END]>>().read();
        let ends = [end(0), end(bytes - END)];
        to.cast::<MaybeUninit<_>>().write(ends[0]);
        to.add(bytes - END).cast::<MaybeUninit<_>>().write(ends[1]);
    });
}

/// Copies a cache line's worth at a time. The last one overlaps, which avoids a remainder loop.
///
/// # Safety
/// As for [`copy_rows`].
unsafe fn by_lines<R: RowAddresses>(rows: &R, bytes: usize) {
    let last = bytes.checked_sub(CACHE_LINE).expect("a row of at least a line");
    vectorized(
        #[inline(always)]
        move |_| {
            rows.for_each(
                bytes,
                #[inline(always)]
                move |from, to| {
                    for offset in (0..bytes).step_by(CACHE_LINE).map(|offset| offset.min(last)) {
                        // SAFETY: the last line ends where the row does.
                        unsafe { copy_nonoverlapping(from.add(offset), to.add(offset), CACHE_LINE) }
                    }
                },
            );
        },
    );
}

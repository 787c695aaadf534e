//! Copying rows whose length is known only at run time.

use crate::engine::cpu::CACHE_LINE;
use crate::engine::vectorized;
use std::ptr::copy_nonoverlapping;

/// Rows, and where each goes.
pub(super) trait Moves {
    /// Calls `copy(from, to)` for each row. `bytes` is their length, as a constant if possible.
    fn for_each(&self, bytes: usize, copy: impl Fn(*const u8, *mut u8));
}

/// Short rows are moved by a few instructions, since a call to `memcpy` would cost more.
///
/// # Safety
/// Each row must have `bytes` that are readable, and as many to go to that are exclusive.
#[inline]
pub(super) unsafe fn copy_rows<M: Moves>(moves: &M, bytes: usize) {
    let copy = match bytes {
        0 => return,
        1 => copy_exact::<M, 1>,
        2 => copy_exact::<M, 2>,
        3 => copy_exact::<M, 3>,
        4 => copy_exact::<M, 4>,
        5..8 => copy_ends::<M, 4>,
        8 => copy_exact::<M, 8>,
        9..=16 => copy_ends::<M, 8>,
        17..=32 => copy_ends::<M, 16>,
        33..CACHE_LINE => copy_ends::<M, 32>,
        CACHE_LINE..=1024 => copy_lines,
        _ => copy_long,
    };
    // SAFETY: the caller vouches for the rows, and each function gets the lengths that it needs.
    unsafe { copy(moves, bytes) }
}

unsafe fn copy_exact<M: Moves, const BYTES: usize>(moves: &M, _: usize) {
    // SAFETY: a row has `BYTES`.
    moves.for_each(BYTES, |from, to| unsafe { copy_nonoverlapping(from, to, BYTES) });
}

unsafe fn copy_ends<M: Moves, const END: usize>(moves: &M, bytes: usize) {
    let tail = bytes - END;
    // SAFETY: a row has from one to two times `END` bytes, so both moves lie within it.
    moves.for_each(bytes.clamp(END, 2 * END), |from, to| unsafe {
        copy_nonoverlapping(from, to, END);
        copy_nonoverlapping(from.add(tail), to.add(tail), END);
    });
}

unsafe fn copy_lines<M: Moves>(moves: &M, bytes: usize) {
    vectorized(
        #[inline(always)]
        move |_| {
            if bytes == CACHE_LINE {
                // SAFETY: a row has that many bytes.
                return moves.for_each(CACHE_LINE, |from, to| unsafe { copy_line(from, to, 0) });
            }
            moves.for_each(
                bytes,
                #[inline(always)]
                move |from, to| {
                    for offset in (0..bytes).step_by(CACHE_LINE) {
                        // SAFETY: the last move ends where the row does.
                        unsafe { copy_line(from, to, offset.min(bytes - CACHE_LINE)) };
                    }
                },
            );
        },
    );
}

#[inline(always)]
unsafe fn copy_line(from: *const u8, to: *mut u8, offset: usize) {
    // SAFETY: the caller keeps the line within both rows.
    unsafe { copy_nonoverlapping(from.add(offset), to.add(offset), CACHE_LINE) }
}

unsafe fn copy_long<M: Moves>(moves: &M, bytes: usize) {
    // SAFETY: a row has `bytes`.
    moves.for_each(bytes, |from, to| unsafe { copy_nonoverlapping(from, to, bytes) });
}

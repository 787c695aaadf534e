//! Interleaving a few contiguous columns into rows, as for coordinates or complex numbers.

use crate::engine::vectorized;

/// The most columns that have a kernel.
pub(super) const MOST_COLUMNS: usize = 4;

/// Writes `rows` rows to `to`, each with the next element of every column.
pub(super) type Interleave = unsafe fn(columns: &[*const u8], to: *mut u8, rows: usize);

/// The kernel for so many columns of elements of this width, if there is one. Each measured two to
/// four times as fast as a strided copy.
#[inline]
pub(super) fn interleave_kernel(columns: usize, width: usize) -> Option<Interleave> {
    match (columns, width) {
        (2, 4) => Some(interleave::<u32, 2>),
        (3, 4) => Some(interleave::<u32, 3>),
        (4, 4) => Some(interleave::<u32, 4>),
        (2, 8) => Some(interleave::<u64, 2>),
        _ => None,
    }
}

/// # Safety
/// Each column must have `rows` readable `T`s, and `to` must have exclusive room for all of them.
unsafe fn interleave<T: Copy, const N: usize>(columns: &[*const u8], to: *mut u8, rows: usize) {
    let columns: [*const u8; N] = columns.try_into().expect("the kernel's number of columns");
    vectorized(
        #[inline(always)]
        move |_| {
            for row in 0..rows {
                for (column, from) in columns.iter().map(|from| from.cast::<T>()).enumerate() {
                    // SAFETY: the caller vouches for both places.
                    unsafe { to.cast::<T>().add(row * N + column).write(*from.add(row)) };
                }
            }
        },
    );
}

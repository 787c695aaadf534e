//! Stacking a few arrays along a new last axis, as for coordinates or complex numbers.

use crate::engine::threads::loop_nanoseconds;
use crate::engine::{Array, Out, threads, vectorized};

/// The elements of each part in a task.
const TASK: usize = 4096;

/// Fills `out` with an element of each part in turn, or returns `None` and does nothing.
pub(super) fn interleave(parts: &[&Array<'_>], out: &Out<'_>) -> Option<()> {
    let (Array { dtype, layout, .. }, len) = (&out.target, parts.first()?.layout.len());
    let is_plain = |part: &&Array<'_>| {
        part.dtype == *dtype && part.layout.len() == len && part.layout.is_row_major()
    };
    let is_woven = parts.iter().all(is_plain) && len * parts.len() == layout.len();
    let task = match (parts.len(), dtype.width()) {
        _ if !is_woven => return None,
        (2, 4) => run::<u32, 2>,
        (3, 4) => run::<u32, 3>,
        (4, 4) => run::<u32, 4>,
        (2, 8) => run::<u64, 2>,
        _ => return None,
    };
    threads::for_each(
        len.div_ceil(TASK),
        loop_nanoseconds(layout.len(), 0, 2 * dtype.width()),
        &|index| {
            // SAFETY: the sizes have been checked, and each task has its own rows of the `Out`.
            unsafe { task(parts, &out.target, index * TASK, TASK.min(len - index * TASK)) }
        },
    );
    Some(())
}

/// # Safety
/// There must be `N` row-major parts as wide as `T`, which have these elements. Their rows of the
/// row-major `target` must be exclusive.
unsafe fn run<T: Copy, const N: usize>(
    parts: &[&Array<'_>],
    target: &Array<'_>,
    first: usize,
    len: usize,
) {
    let from: [*const T; N] =
        std::array::from_fn(|part| parts[part].data.as_ptr().cast_const().cast());
    let to = target.data.as_ptr().cast::<T>();
    vectorized(
        #[inline(always)]
        move |_| {
            for row in first..first + len {
                for (part, from) in from.iter().enumerate() {
                    // SAFETY: the caller vouches for both places.
                    unsafe { to.add(row * N + part).write(*from.add(row)) };
                }
            }
        },
    );
}

//! Splitting work among threads.

use rayon::prelude::*;

/// Runs `task(0)` to `task(count - 1)`, on several threads if `nanoseconds`, a rough estimate of
/// their total time on one, makes that pay.
pub(crate) fn for_each(count: usize, nanoseconds: usize, task: &(dyn Fn(usize) + Sync)) {
    if count > 1 && nanoseconds > 50_000 {
        (0..count).into_par_iter().for_each(task);
    } else {
        (0..count).for_each(task);
    }
}

/// How many threads `for_each` may use from here.
pub(crate) fn threads() -> usize {
    rayon::current_num_threads()
}

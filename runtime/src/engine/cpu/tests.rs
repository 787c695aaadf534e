//! Running a test at each level of vector instructions that this CPU has, and the sizes of its caches.

use super::caches::{Caches, caches};
use fearless_simd::Level;
use std::cell::Cell;

thread_local! {
    static FORCED_LEVEL: Cell<Option<Level>> = const { Cell::new(None) };
}

pub(super) fn forced_level() -> Option<Level> {
    FORCED_LEVEL.get()
}

fn at_level(level: Option<Level>, body: impl FnOnce()) {
    // Tests share their pools, so one that fails must not leave its level to the others.
    struct Restore(Option<Level>);
    impl Drop for Restore {
        fn drop(&mut self) {
            FORCED_LEVEL.set(self.0);
        }
    }
    let _restore = Restore(FORCED_LEVEL.replace(level));
    body();
}

/// Makes `task` run at the caller's level on any thread, since all the threads of a job must agree
/// on the width of a vector.
pub(crate) fn at_this_level<T>(task: impl Fn(T) + Sync) -> impl Fn(T) + Sync {
    let level = forced_level();
    move |argument| at_level(level, || task(argument))
}

/// Runs `test` once for each level that this CPU has.
pub(crate) fn for_each_level(mut test: impl FnMut()) {
    let best = Level::new();
    let mut levels = vec![Level::baseline(), best];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    levels.extend(best.as_avx2().map(Level::Avx2));
    levels.dedup_by_key(|level| std::mem::discriminant(level));
    for level in levels {
        at_level(Some(level), &mut test);
    }
}

#[test]
fn each_cache_is_larger_than_the_one_before() {
    let Caches { l1, l2, l3 } = caches();
    assert!(4096 < l1 && l1 < l2 && l2 < l3, "{:?}", caches());
}

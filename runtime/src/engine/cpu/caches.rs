//! The sizes of the data caches.

use std::sync::LazyLock;

/// The bytes of a cache line. Temporaries start on one, so that no vector load straddles two.
pub(crate) const CACHE_LINE: usize = 64;

/// In bytes. A core has `l1` and `l2` to itself, and shares `l3`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caches {
    pub l1: usize,
    pub l2: usize,
    pub l3: usize,
}

/// For a CPU that does not tell its sizes: those of a common ARM server core.
const TYPICAL: Caches = Caches { l1: 64 << 10, l2: 1 << 20, l3: 32 << 20 };

#[inline]
pub(crate) fn caches() -> Caches {
    static CACHES: LazyLock<Caches> = LazyLock::new(|| Caches {
        l1: cache_size::l1_cache_size().unwrap_or(TYPICAL.l1),
        l2: cache_size::l2_cache_size().unwrap_or(TYPICAL.l2),
        l3: cache_size::l3_cache_size().unwrap_or(TYPICAL.l3),
    });
    *CACHES
}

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
        l1: data_cache(1).unwrap_or(TYPICAL.l1),
        l2: data_cache(2).unwrap_or(TYPICAL.l2),
        l3: data_cache(3).unwrap_or(TYPICAL.l3),
    });
    *CACHES
}

/// The bytes of the data cache at a level, if the CPU describes it.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn data_cache(level: u8) -> Option<usize> {
    use raw_cpuid::{CacheType, CpuId};
    let mut all = CpuId::new().get_cache_parameters()?;
    let cache =
        all.find(|cache| cache.level() == level && cache.cache_type() != CacheType::Instruction)?;
    let lines = cache.sets() * cache.associativity() * cache.physical_line_partitions();
    Some(lines * cache.coherency_line_size())
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
fn data_cache(_level: u8) -> Option<usize> {
    None
}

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

/// The bytes of the data cache at a level, if the CPU describes it. `raw-cpuid` would add two
/// seconds of processor time to every clean build, for this one question.
#[cfg(target_arch = "x86_64")]
fn data_cache(level: u32) -> Option<usize> {
    #[allow(unused_unsafe, reason = "it is unsafe in older versions of Rust")]
    // SAFETY: every x86-64 CPU has the instruction.
    let cpuid = |leaf, index| unsafe { std::arch::x86_64::__cpuid_count(leaf, index) };
    // Intel lists its caches in the first leaf, and AMD alike in the second.
    let leaves = [4, 0x8000_001d].into_iter().filter(|&leaf| cpuid(leaf & 1 << 31, 0).eax >= leaf);
    let (none, instructions) = (0, 2);
    let mut all = leaves.flat_map(|leaf| {
        (0..16).map(move |index| cpuid(leaf, index)).take_while(move |cache| cache.eax & 31 != none)
    });
    let cache = all.find(|cache| cache.eax >> 5 & 7 == level && cache.eax & 31 != instructions)?;
    // Ways, partitions, the bytes of a line, and sets. Each is stored less one.
    let factors = [cache.ebx >> 22, cache.ebx >> 12 & 1023, cache.ebx & 4095, cache.ecx];
    Some(factors.iter().map(|&factor| factor as usize + 1).product())
}

#[cfg(not(target_arch = "x86_64"))]
fn data_cache(_level: u32) -> Option<usize> {
    None
}

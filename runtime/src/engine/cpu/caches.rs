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

/// The bytes of the data cache at a level, if the CPU describes it. `raw-cpuid` would answer too, but
/// is slow to compile for one question.
#[cfg(target_arch = "x86_64")]
fn data_cache(level: u32) -> Option<usize> {
    // Intel and AMD list their caches alike, each under a CPUID leaf of its own. The first leaf of a
    // range tells how far that range goes.
    const RANGES_AND_LEAVES: [(u32, u32); 2] = [(0, 4), (0x8000_0000, 0x8000_001d)];
    const END_OF_LIST: u32 = 0;
    const INSTRUCTION_CACHE: u32 = 2;
    #[allow(unused_unsafe, reason = "it is unsafe in older versions of Rust")]
    // SAFETY: every x86-64 CPU has the instruction.
    let cpuid = |leaf, index| unsafe { std::arch::x86_64::__cpuid_count(leaf, index) };
    let bits = |word: u32, first: u32, count: u32| word >> first & u32::MAX >> (32 - count);
    for (range, leaf) in RANGES_AND_LEAVES {
        for index in (0..16).take_while(|_| cpuid(range, 0).eax >= leaf) {
            let cache = cpuid(leaf, index);
            let (kind, own_level) = (bits(cache.eax, 0, 5), bits(cache.eax, 5, 3));
            if kind == END_OF_LIST {
                break;
            } else if kind != INSTRUCTION_CACHE && own_level == level {
                let (line, partitions) = (bits(cache.ebx, 0, 12), bits(cache.ebx, 12, 10));
                let (ways, sets) = (bits(cache.ebx, 22, 10), cache.ecx);
                // Each is stored less one.
                return Some(
                    [line, partitions, ways, sets].iter().map(|&n| n as usize + 1).product(),
                );
            }
        }
    }
    None
}

#[cfg(not(target_arch = "x86_64"))]
fn data_cache(_level: u32) -> Option<usize> {
    None
}

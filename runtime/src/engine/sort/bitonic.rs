//! Sorting a few hundred keys in registers, with a bitonic network.
//!
//! Lane `l` of vector `v` holds position `l * N + v`, so most steps compare whole vectors.

use crate::engine::cpu::transpose_rows;
use fearless_simd::{Bytes, Select, Simd, SimdBase, SimdInt, SimdMask};

/// Sorts the first `N` vectors' worth of `keys`. `N` is a power of two, and at most 16.
#[inline(always)]
pub(super) fn sort_vectors<S: Simd, V: SimdInt<S>, const N: usize>(
    simd: S,
    keys: &mut [V::Element],
) {
    let keys = &mut keys[..N * V::LEN];
    let mut vectors = [V::from_slice(simd, &keys[..V::LEN]); N];
    for at in 1..N {
        vectors[at] = V::from_slice(simd, &keys[at * V::LEN..][..V::LEN]);
    }
    // Written out, so that every index and shuffle is a constant.
    macro_rules! merges {
        ($($size:literal: $($flip:literal)*;)*) => {$(
            if const { $size <= N * V::LEN } {
                $(compare::<S, V, N, $flip>(simd, &mut vectors);)*
            }
        )*};
    }
    merges! {
        2: 1;
        4: 3 1;
        8: 7 2 1;
        16: 15 4 2 1;
        32: 31 8 4 2 1;
        64: 63 16 8 4 2 1;
        128: 127 32 16 8 4 2 1;
        256: 255 64 32 16 8 4 2 1;
    }
    transpose_rows(&mut vectors, N);
    for at in 0..N {
        vectors[at].store_slice(&mut keys[at * V::LEN..][..V::LEN]);
    }
}

/// Orders each pair of keys whose positions differ by the bits of `FLIP`.
#[inline(always)]
fn compare<S: Simd, V: SimdInt<S>, const N: usize, const FLIP: usize>(
    simd: S,
    vectors: &mut [V; N],
) {
    let (before, top) = (*vectors, 1 << FLIP.ilog2());
    let (bytes, later_lanes) = const { &shuffle(FLIP / N, size_of::<V::Element>()) };
    for at in 0..N {
        let (own, other) = (before[at], before[at ^ (FLIP % N)]);
        vectors[at] = if const { FLIP < N } {
            if at & top == 0 { own.min(other) } else { own.max(other) }
        } else {
            let bytes = <V as Bytes>::Bytes::from_slice(simd, &bytes[..size_of::<V>()]);
            let other = other.swizzle_dyn(bytes);
            V::Mask::from_bitmask(simd, *later_lanes).select(own.max(other), own.min(other))
        };
    }
}

/// For pairs of lanes that differ by the bits of `flip`: where each byte's partner is, and which
/// lanes are the later of their pair.
const fn shuffle(flip: usize, width: usize) -> ([u8; 64], u64) {
    let (mut bytes, mut later, mut at) = ([0; 64], 0, 0);
    while at < 64 {
        bytes[at] = (at ^ (flip * width)) as u8;
        later |= (((at / width) ^ flip < at / width) as u64) << (at / width);
        at += 1;
    }
    (bytes, later)
}

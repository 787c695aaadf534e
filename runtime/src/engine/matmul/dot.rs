//! A few dot products at once, summed in registers.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::rhs::RhsRow;
use crate::engine::cpu::{CACHE_LINE, Real};
use fearless_simd::{Select, Simd, SimdBase, SimdFloat};

/// The dot product of each of `few` with each of `many`, as `CHAINS` sums that do not wait for each
/// other. Unless it is 0, the memory `distance` elements past each read of `many` is prefetched.
///
/// # Safety
/// Each row must have `depth` readable elements, and they must fill a vector.
#[inline(always)]
pub(crate) unsafe fn dot_products<S, T, const F: usize, const M: usize, const CHAINS: usize>(
    simd: S,
    few: [*const T; F],
    many: [impl RhsRow<T>; M],
    depth: usize,
    distance: isize,
) -> [[T; M]; F]
where
    S: Simd,
    T: Real,
{
    let (zero, lanes) = (T::Wide::<S>::splat(simd, T::default()), T::Wide::<S>::LEN);
    debug_assert!(depth >= lanes);
    let mut chains = [[[zero; M]; F]; CHAINS];
    let mut at = 0;
    // SAFETY: every vector ends within the rows.
    unsafe {
        while at + CHAINS * lanes <= depth {
            for (chain, sums) in chains.iter_mut().enumerate() {
                if distance != 0 && (chain * size_of::<T::Wide<S>>()).is_multiple_of(CACHE_LINE) {
                    for start in many {
                        start.prefetch(distance.wrapping_add_unsigned(at));
                    }
                }
                *sums = step(simd, few, many, at, *sums);
                at += lanes;
            }
        }
        let mut sums = chains[0];
        for chain in 1..CHAINS {
            for i in 0..F {
                for j in 0..M {
                    sums[i][j] += chains[chain][i][j];
                }
            }
            if at + lanes <= depth {
                sums = step(simd, few, many, at, sums);
                at += lanes;
            }
        }
        if at < depth {
            // The last vector overlaps the one before, so only its new lanes count.
            let lane = T::Wide::<S>::from_fn(simd, |lane| T::from(lane as u8));
            let new = lane.simd_ge(T::Wide::<S>::splat(simd, T::from((at + lanes - depth) as u8)));
            for i in 0..F {
                let [last] = step(simd, [few[i]], many, depth - lanes, [[zero; M]]);
                for j in 0..M {
                    sums[i][j] += new.select(last[j], zero);
                }
            }
        }
        totals(sums)
    }
}

/// Adds up each vector's lanes pairwise. Two vectors share each step, since it halves them.
#[inline(always)]
pub(crate) fn totals<S: Simd, V: SimdFloat<S, Element: Default>, const F: usize, const M: usize>(
    mut sums: [[V; M]; F],
) -> [[V::Element; M]; F] {
    let (vectors, mut len) = (sums.as_flattened_mut(), F * M);
    // Written out, since the optimiser leaves a loop over the stages rolled.
    macro_rules! stages {
        ($($lanes:literal)*) => {$(
            if V::LEN >= $lanes {
                for i in 0..(F * M).div_ceil($lanes) {
                    let (a, b) = (vectors[2 * i], vectors[(2 * i + 1).min(len - 1)]);
                    vectors[i] = a.unzip_low(b) + a.unzip_high(b);
                }
                len = len.div_ceil(2);
            }
        )*};
    }
    stages!(2 4 8 16);
    let mut totals = [[V::Element::default(); M]; F];
    for (totals, vector) in totals.as_flattened_mut().chunks_mut(V::LEN).zip(&vectors[..len]) {
        totals.copy_from_slice(&vector.as_slice()[..totals.len()]);
    }
    totals
}

/// Adds the products of the vectors that begin `at` elements into each row.
///
/// # Safety
/// Those vectors must be within the rows.
#[inline(always)]
unsafe fn step<S: Simd, T: Real, const F: usize, const M: usize>(
    simd: S,
    few: [*const T; F],
    many: [impl RhsRow<T>; M],
    at: usize,
    mut sums: [[T::Wide<S>; M]; F],
) -> [[T::Wide<S>; M]; F] {
    let mut columns = sums[0];
    // SAFETY: the vectors are within the rows.
    unsafe {
        for j in 0..M {
            columns[j] = many[j].load(simd, at);
        }
        for i in 0..F {
            let row = few[i].load(simd, at);
            for j in 0..M {
                sums[i][j] = row.mul_add(columns[j], sums[i][j]);
            }
        }
    }
    sums
}

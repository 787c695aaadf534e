//! The first `N` values that the general kernels would give, for at most [`LANES`] floats on the stack.

use super::distributions::{normal_f32, normal_f64, unit_f32, unit_f64};
use super::philox::{LANES, philox_4x32};
use crate::element::is_type;
use crate::engine::math::Cast;
use crate::engine::{Math, small};

/// Floats uniform in `[0, 1)`.
#[inline(always)]
pub fn small_random_uniform<T: Cast, const N: usize>(math: Math, key: u64) -> [T; N] {
    let [a, _, c, _] = first_words::<N>(key);
    small::map(
        #[inline(always)]
        |i| {
            if is_type!(T, F32) {
                math.cast(unit_f32(a[i]))
            } else {
                math.cast(unit_f64(a[i], c[i]))
            }
        },
    )
}

/// Standard normal floats.
#[inline(always)]
pub fn small_random_normal<T: Cast, const N: usize>(math: Math, key: u64) -> [T; N] {
    let [a, b, c, d] = first_words::<N>(key);
    small::map(
        #[inline(always)]
        |i| match is_type!(T, F32) {
            true => math.cast(normal_f32(math, [a[i], b[i], c[i], d[i]])[0]),
            false => math.cast(normal_f64(math, [a[i], b[i], c[i], d[i]])[0]),
        },
    )
}

/// The words of the first `N` counters. Each gives one of a tensor's first [`LANES`] elements.
#[inline(always)]
fn first_words<const N: usize>(key: u64) -> [[u32; N]; 4] {
    assert!(N <= LANES);
    philox_4x32(key, small::map(|lane| lane as u32), [0; 3])
}

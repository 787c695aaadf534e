//! Random tensors. Each draws one key from the user's generator, and its elements are functions
//! of that key and their position, however the work is split.

use super::philox::{LANES, philox_4x32};
use crate::Element;
use crate::element::is_type;
use crate::engine::threads::for_rows;
use crate::engine::{Array, Error, ErrorKind, Math, Out, Result, Site, vectorized};
use ndarray::NdFloat;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Gamma};
use std::mem::MaybeUninit;

/// Floats uniform in `[0, 1)`, or any `u64`s.
pub fn random_uniform<'o, T: Element>(key: u64, out: Out<'o>, _site: &Site) -> Result<Array<'o>> {
    Ok(if is_type!(T, F32) {
        generate(key, out, |_, [a, b, c, d]| [unit_f32(a), unit_f32(b), unit_f32(c), unit_f32(d)])
    } else if is_type!(T, U64) {
        generate(key, out, |_, [a, b, c, d]| [join(a, c), join(b, d)])
    } else {
        generate(key, out, |_, [a, b, c, d]| [unit_f64(a, c), unit_f64(b, d)])
    })
}

/// Standard normal floats.
#[allow(clippy::redundant_closure, reason = "a function that is passed itself is not inlined")]
pub fn random_normal<'o, T: Element>(key: u64, out: Out<'o>, _site: &Site) -> Result<Array<'o>> {
    Ok(match is_type!(T, F32) {
        true => generate(
            key,
            out,
            #[inline(always)]
            |math, words| normal_f32(math, words),
        ),
        false => generate(
            key,
            out,
            #[inline(always)]
            |math, words| normal_f64(math, words),
        ),
    })
}

/// Floats from the gamma distribution of shape `alpha` and rate 1. They are positive and finite.
pub fn random_gamma<'o, T: Element + NdFloat>(
    key: u64,
    alpha: f64,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    /// Sampling rejects some draws, so each chunk of this many elements has its own stream.
    /// Changing it would change the numbers that a seed gives.
    const STREAM_LEN: usize = 512;
    let Some(gamma) = Gamma::new(alpha, 1.0).ok().filter(|_| alpha.is_finite()) else {
        let message = format!("got {alpha} for `alpha`, which must be positive and finite");
        return Err(Error::at(site, ErrorKind::Value, message));
    };
    // A sample takes a normal and a uniform draw, and often a logarithm: roughly 12 ns.
    let time = out.layout().len().saturating_mul(12);
    for_rows(out.as_uninit::<T>(), STREAM_LEN, time, |first, out| {
        for (index, chunk) in (first as u64..).zip(out.chunks_mut(STREAM_LEN)) {
            let mut rng = stream(key, index);
            for out in chunk {
                let value = T::from(gamma.sample(&mut rng)).unwrap_or(T::max_value());
                out.write(value.max(T::min_positive_value()).min(T::max_value()));
            }
        }
    });
    // SAFETY: the chunks cover it.
    Ok(unsafe { out.assume_filled() })
}

/// A uniformly random permutation of the positions of `out`, by the Fisher-Yates shuffle.
pub fn permutation<'o>(key: u64, mut out: Out<'o>, _site: &Site) -> Result<Array<'o>> {
    let (ids, mut rng) = (out.as_uninit::<i64>(), stream(key, 0));
    for next in 0..ids.len() {
        ids[next].write(next as i64);
        ids.swap(next, below(next as u64 + 1, &mut rng) as usize);
    }
    // SAFETY: each element was written, and swapped only with those before it.
    Ok(unsafe { out.assume_filled() })
}

/// A sequential generator that belongs to `key` and `index`.
pub(super) fn stream(key: u64, index: u64) -> Xoshiro256PlusPlus {
    let words = philox_4x32(key, [0, 1], [1, index as u32, (index >> 32) as u32]);
    let words = words.as_flattened();
    Xoshiro256PlusPlus::from_seed(std::array::from_fn(|i| words[i / 4].to_le_bytes()[i % 4]))
}

/// Exactly uniform below `limit`, by Lemire's method. `rand`'s quick ranges are slightly biased.
#[inline]
fn below(limit: u64, rng: &mut impl Rng) -> u64 {
    loop {
        let product = u128::from(rng.next_u64()) * u128::from(limit);
        if product as u64 >= limit || product as u64 >= limit.wrapping_neg() % limit {
            return (product >> 64) as u64;
        }
    }
}

/// Fills `out` with the `N` values that `distribution` makes from the random words of each counter.
/// A block has the first value of [`LANES`] counters, then their second value, and so on.
fn generate<T: Element, const N: usize>(
    key: u64,
    mut out: Out<'_>,
    distribution: impl Fn(Math, [u32; 4]) -> [T; N] + Sync,
) -> Array<'_> {
    // A block of normal values measured about 100 ns.
    let time = (out.layout().len() / (N * LANES)).saturating_mul(100);
    for_rows(out.as_uninit::<T>(), N * LANES, time, |first, out| {
        vectorized(
            #[inline(always)]
            |math| {
                for (index, out) in (first as u64..).zip(out.chunks_mut(N * LANES)) {
                    let lanes: [u32; LANES] = std::array::from_fn(|lane| lane as u32);
                    let [a, b, c, d] =
                        philox_4x32(key, lanes, [0, index as u32, (index >> 32) as u32]);
                    let mut block = [[MaybeUninit::uninit(); LANES]; N];
                    for lane in 0..LANES {
                        let values = distribution(math, [a[lane], b[lane], c[lane], d[lane]]);
                        (0..N).for_each(|at| _ = block[at][lane].write(values[at]));
                    }
                    // A whole block has a constant length, and so is copied without a call.
                    match out.get_mut(..N * LANES) {
                        Some(whole) => whole.copy_from_slice(block.as_flattened()),
                        None => out.copy_from_slice(&block.as_flattened()[..out.len()]),
                    }
                }
            },
        );
    });
    // SAFETY: the blocks cover it.
    unsafe { out.assume_filled() }
}

#[inline(always)]
pub(super) fn unit_f32(word: u32) -> f32 {
    (word >> 8) as i32 as f32 / (1 << 24) as f32
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
pub(super) fn unit_f64(high: u32, low: u32) -> f64 {
    f64::from_bits(1f64.to_bits() | join(high, low) >> 12) - 1.0
}

/// Two normal values, by Box and Muller's method, from uniform ones: `$tail` in `(0, 1]`, `$angle`
/// in `[0, 1)`, and two `$bits`. The angle spans a quarter turn, over which `$terms` of the sine's
/// series are enough, and the bits reflect it to the other quadrants.
macro_rules! box_muller {
    ($T:ty, $terms:literal, $math:ident, $tail:expr, $angle:expr, $bits:expr) => {{
        let radius = $math.sqrt(-2.0 * $math.log($tail));
        let angle = ($angle - 0.5) * std::f64::consts::FRAC_PI_2 as $T;
        let mut series = 1.0;
        for term in (1..$terms).rev() {
            let factor = -1.0 / (2 * term * (2 * term + 1)) as $T;
            series = $math.mul_add(series, angle * angle * factor, 1.0);
        }
        let sine = angle * series;
        let cosine = $math.sqrt(1.0 - sine * sine);
        let (x, y) = (radius * if $bits & 1 == 0 { cosine } else { -cosine }, radius * sine);
        if $bits & 2 == 0 { [x, y] } else { [y, x] }
    }};
}

#[inline(always)]
pub(super) fn normal_f32(math: Math, [a, b, c, d]: [u32; 4]) -> [f32; 4] {
    // Never 0, and finer near it than `unit_f32`, so that the tails reach past six deviations.
    let tail = |word: u32| ((word >> 1) as i32 as f32 + 0.5) / (1u32 << 31) as f32;
    let first = box_muller!(f32, 5, math, tail(a), unit_f32(c), c);
    let second = box_muller!(f32, 5, math, tail(b), unit_f32(d), d);
    [first[0], second[0], first[1], second[1]]
}

#[inline(always)]
pub(super) fn normal_f64(math: Math, [a, b, c, d]: [u32; 4]) -> [f64; 2] {
    box_muller!(f64, 9, math, 1.0 - unit_f64(a, b), unit_f64(c, d), d)
}

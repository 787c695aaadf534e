//! Each method against a reference, in a loop that is compiled for every vector level.

mod accuracy;
mod exact;

use super::Float;
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// The results of `$body` for each of `$inputs`, from a loop like a generated kernel's.
macro_rules! apply {
    ($inputs:expr, |$m:ident, $input:pat_param| $body:expr) => {{
        let mut out = vec![Default::default(); $inputs.len()];
        $crate::engine::vectorized(
            #[inline(always)]
            |$m| {
                for (slot, &$input) in out.iter_mut().zip($inputs.iter()) {
                    *slot = $body;
                }
            },
        );
        out
    }};
}
use apply;

/// How many random arguments each test draws. `SHAPEWISE_SAMPLES` asks for a longer search.
fn sample_count() -> usize {
    std::env::var("SHAPEWISE_SAMPLES").map_or(3000, |count| count.parse().unwrap())
}

/// The values at which something special happens, with both signs.
fn landmarks<T: Float>() -> Vec<T> {
    let least_normal = T::of_bits(1 << T::FRACTION_BITS);
    let greatest = T::of(f64::INFINITY).bit_sub(T::of_bits(1));
    let plain = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 1e3, T::WHOLE - 0.5, T::WHOLE + 1.0];
    let extreme = [T::of_bits(1), least_normal, greatest, T::of(f64::INFINITY), T::of(f64::NAN)];
    plain.map(T::of).into_iter().chain(extreme).flat_map(|x| [x, -x]).collect()
}

/// The landmarks, then random bit patterns, and random values at the scales where functions bend.
fn samples<T: Float>(seed: u64) -> Vec<T> {
    let mut rng = StdRng::seed_from_u64(seed);
    let random = (0..sample_count()).map(|_| {
        let scales = [0.0, 0.0, 0.1, 1.0, 2.0, 6.0, 30.0, 0.9 * T::BIAS as f64];
        match scales[rng.random_range(..scales.len())] {
            0.0 => T::of_bits(rng.random()),
            scale => T::of(rng.random_range(-scale..scale)),
        }
    });
    landmarks().into_iter().chain(random).collect()
}

/// Every pair of landmarks, then random pairs.
fn pairs<T: Float>() -> Vec<(T, T)> {
    let marked = landmarks().into_iter().flat_map(|a| landmarks().into_iter().map(move |b| (a, b)));
    marked.chain(samples(1).into_iter().zip(samples(2))).collect()
}

/// Whether two floats have the same bits, or are both NaN.
fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

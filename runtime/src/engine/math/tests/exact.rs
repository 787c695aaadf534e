//! The operations that have one right answer.

use super::{apply, pairs, same, sample_count, samples};
use crate::engine::cpu::for_each_level;
use crate::engine::math::{Float, Math};
use half::{bf16, f16};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// Asserts that a method agrees with a reference on every input.
macro_rules! agree {
    ($inputs:expr, $equal:expr, |$m:ident, $input:pat_param| $actual:expr, $expected:expr) => {
        let inputs = &$inputs;
        let results: Vec<_> = apply!(inputs, |$m, $input| $actual);
        for (&input, actual) in inputs.iter().zip(results) {
            let $input = input;
            let (call, expected) = (stringify!($actual), $expected);
            assert!($equal(actual, expected), "{call} of {input:?}: {actual:?}, not {expected:?}");
        }
    };
}

fn equal<T: PartialEq>(a: T, b: T) -> bool {
    a == b
}

fn same_float<T: Into<f64>>(a: T, b: T) -> bool {
    same(a.into(), b.into())
}

/// Integers of every length and both signs, to be cut down to any type.
fn integers(seed: u64) -> Vec<i64> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..sample_count()).map(|_| rng.random::<i64>() >> rng.random_range(0..64)).collect()
}

fn check_floats<T: Float>() {
    let (xs, pairs) = (samples::<T>(0), pairs::<T>());
    agree!(xs, same, |m, x| m.floor(x).into(), x.into().floor());
    agree!(xs, same, |m, x| m.ceil(x).into(), x.into().ceil());
    agree!(xs, same, |m, x| m.round(x).into(), x.into().round_ties_even());
    agree!(xs, equal, |m, x| m.is_finite(x), x.into().is_finite());
    agree!(xs, equal, |m, x| m.is_nan(x), x.into().is_nan());
    let sign = |x: f64| if x == 0.0 { x } else { x.signum() };
    agree!(xs, same, |m, x| m.sign(x).into(), sign(x.into()));
    agree!(pairs, same, |m, (a, b)| m.rem(a, b).into(), a.into() % b.into());

    let equivalent = |a: f64, b: f64| a == b || same(a, b);
    let unless_nan = |a: T, b: T, f: fn(f64, f64) -> f64| match a.partial_cmp(&b) {
        Some(_) => f(a.into(), b.into()),
        None => f64::NAN,
    };
    agree!(pairs, equivalent, |m, (a, b)| m.minimum(a, b).into(), unless_nan(a, b, f64::min));
    agree!(pairs, equivalent, |m, (a, b)| m.maximum(a, b).into(), unless_nan(a, b, f64::max));

    let signed = [(7.5, 2.0), (-7.5, 2.0), (7.5, -2.0), (-7.5, -2.0), (-6.0, 2.0)];
    let floored = apply!(signed, |m, (a, b)| {
        (m.floor_div(T::of(a), T::of(b)).into(), m.floor_mod(T::of(a), T::of(b)).into())
    });
    assert_eq!(floored, [(3.0, 1.5), (-4.0, 0.5), (-4.0, -0.5), (3.0, -1.5), (-3.0, 0.0)]);

    // These follow Python's definitions, which begin with the exact remainder.
    let modulus = |a: f64, b: f64| match a % b {
        0.0 => 0f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => T::of(rest + b).into(),
        rest => rest,
    };
    let quotient = |a: f64, b: f64| {
        let is_below = a % b != 0.0 && (a < 0.0) != (b < 0.0);
        let whole = ((a - a % b) / b).round() - f64::from(is_below);
        if b == 0.0 { a / b } else { whole.copysign(a / b) }
    };
    let mut pairs = pairs;
    for (count, step) in (-60..60).flat_map(|n| [0.1, -0.1, 0.3, 1e-3, 7e20].map(|x| (n, x))) {
        pairs.push((T::of(f64::from(count) * step), T::of(step)));
    }
    agree!(pairs, same, |m, (a, b)| m.floor_mod(a, b).into(), modulus(a.into(), b.into()));
    let is_vast = |a: f64, b: f64| a.is_finite() && b != 0.0 && (a / b).abs() > T::WHOLE / 8.0;
    pairs.retain(|&(a, b)| !is_vast(a.into(), b.into()));
    agree!(pairs, same, |m, (a, b)| m.floor_div(a, b).into(), quotient(a.into(), b.into()));
}

#[test]
fn floats_round_compare_and_divide_exactly() {
    for_each_level(|| {
        check_floats::<f32>();
        check_floats::<f64>();
    });
}

#[test]
fn integers_wrap_and_never_trap() {
    macro_rules! check {
        ($($ty:ident)*) => {$(
            let edges = [0, 1, 2, $ty::MAX, $ty::MIN, !0];
            let random = integers(1).into_iter().zip(integers(2));
            let random = random.map(|(a, b)| (a as $ty, b as $ty));
            let mut pairs: Vec<_> = edges.iter().flat_map(|&a| edges.map(|b| (a, b))).collect();
            // Any value will do for a zero divisor or a negative exponent, but not a panic.
            let _: Vec<$ty> =
                apply!(pairs, |m, (a, b)| m.floor_div(a, b) ^ m.floor_mod(a, b) ^ m.pow(a, b));
            pairs.extend(random);
            agree!(pairs, equal, |m, (a, b)| m.pow(a, b & 63), a.wrapping_pow((b & 63) as u32));
            agree!(edges, equal, |m, a| m.abs(a), i128::from(a).unsigned_abs() as $ty);
            agree!(edges, equal, |m, a| m.sign(a), i128::from(a).signum() as $ty);
            pairs.retain(|&(_, b)| b != 0);
            let floored = |a: i128, b: i128| (a * b.signum()).div_euclid(b.abs());
            agree!(pairs, equal, |m, (a, b)| m.div(a, b), a.wrapping_div(b));
            agree!(pairs, equal, |m, (a, b)| m.rem(a, b), a.wrapping_rem(b));
            agree!(pairs, equal, |m, (a, b)| m.floor_div(a, b), floored(a.into(), b.into()) as $ty);
            agree!(pairs, equal, |m, (a, b)| m.floor_mod(a, b),
                a.wrapping_sub(b.wrapping_mul(floored(a.into(), b.into()) as $ty)));
        )*};
    }
    for_each_level(|| {
        check!(i8 i16 i32 i64 u8 u16 u32 u64);
    });
}

#[test]
fn casts_of_primitives_are_rusts() {
    macro_rules! check {
        ($inputs:expr => $($from:ident)*) => {$(
            let inputs: Vec<$from> = $inputs.iter().map(|&x| x as $from).collect();
            check!(@to inputs: i8 i32 i64 u16 u32 u64);
            agree!(inputs, same_float, |m, x| m.cast::<_, f32>(x), x as f32);
            agree!(inputs, same_float, |m, x| m.cast::<_, f64>(x), x as f64);
            agree!(inputs, equal, |m, x| m.cast::<_, bool>(x), x != 0 as $from);
        )*};
        (@to $inputs:ident: $($to:ident)*) => {$(
            agree!($inputs, equal, |m, x| m.cast::<_, $to>(x), x as $to);
        )*};
    }
    let limits = [7, 16, 31, 32, 63, 64].map(|bits| 2f64.powi(bits)).into_iter();
    let limits = limits.flat_map(|x| [x, x - 0.5, x - 1.0, x.next_down(), -x, -x - 1.0]);
    let floats: Vec<f64> = samples::<f64>(0).into_iter().chain(limits).collect();
    for_each_level(|| {
        check!(floats => f32 f64);
        check!(integers(0) => i8 u32 i64 u64);
        assert_eq!(apply!([false, true], |m, x| m.cast::<_, f32>(x)), [0.0, 1.0]);
    });
}

#[test]
fn short_floats_round_once_to_nearest_even() {
    macro_rules! check {
        ($($ty:ident)*) => {$(
            let all: Vec<$ty> = (0..=u16::MAX).map($ty::from_bits).collect();
            agree!(all, same_float, |m, x| m.cast::<_, f32>(x), x.to_f32());
            agree!(samples::<f32>(0), same_float, |m, x| m.cast::<_, $ty>(x), $ty::from_f32(x));
            // Each tie between neighbours, and the `f64`s on either side of it.
            let ties = (0..$ty::MAX.to_bits()).step_by(7).flat_map(|low| {
                let tie = ($ty::from_bits(low).to_f64() + $ty::from_bits(low + 1).to_f64()) / 2.0;
                [(tie.next_down(), low), (tie, low + low % 2), (tie.next_up(), low + 1)]
            });
            for (x, bits) in ties {
                assert_eq!(Math::BASELINE.cast::<_, $ty>(x).to_bits(), bits, "{x}");
                assert_eq!(Math::BASELINE.cast::<_, $ty>(-x).to_bits(), bits | 0x8000, "-{x}");
            }
            agree!([f64::MAX, f64::INFINITY, f64::NAN, -0.0], same_float,
                |m, x| m.cast::<_, $ty>(x), $ty::from_f64(x));
        )*};
    }
    for_each_level(|| {
        check!(f16 bf16);
    });
    let (low, step) = (1i64 << 60, 1 << 53);
    for (offset, rounded) in [(-1, low), (0, low), (1, low + step)] {
        let (m, x) = (Math::BASELINE, low + step / 2 + offset);
        assert_eq!(m.cast::<_, bf16>(x as u64).to_f64(), rounded as f64);
        assert_eq!(m.cast::<_, bf16>(-x).to_f64(), -rounded as f64);
    }
}

//! The stated error bounds.

use super::{apply, pairs, same, samples};
use crate::engine::cpu::for_each_level;
use crate::engine::math::Float;
use std::fmt::Debug;

/// The distance from `actual` to `expected` in ULP. NaN and the sign of a zero must match.
fn error<T: Float>(actual: T, expected: f64) -> f64 {
    let (actual, rounded): (f64, f64) = (actual.into(), T::of(expected).into());
    if !actual.is_finite() || !rounded.is_finite() || expected == 0.0 {
        return if same(actual, rounded) { 0.0 } else { f64::INFINITY };
    }
    let binade = expected.bit_and(f64::INFINITY);
    (actual - expected).abs() / (binade / T::WHOLE).max(T::of_bits(1).into())
}

fn assert_within<I: Copy + Debug, T: Float>(
    name: &str,
    bound: f64,
    inputs: &[I],
    results: Vec<T>,
    reference: impl Fn(I) -> f64,
) {
    // The reference is an `f64` itself, so there its own error comes on top.
    let bound = bound + if size_of::<T>() == 8 { 1.0 } else { 0.0 };
    let errors = inputs.iter().zip(results).map(|(&x, y)| (error(y, reference(x)), x, y));
    let (worst, x, y) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let report = format!("{} {name}({x:?}) = {y:?} is {worst:.2} ULP off", T::DTYPE.name());
    println!("{report}");
    assert!(worst <= bound, "{report} from {:?}", reference(x));
}

fn sigmoid(x: f64) -> f64 {
    x.min(0.0).exp() / (1.0 + (-x.abs()).exp())
}

fn check_unary<T: Float>() {
    let mut inputs = samples::<T>(0);
    // The edges of overflow, and an `f32` that is uncommonly close to a multiple of π/2.
    inputs.extend([88.72, 88.73, 709.78, 709.79, 16367173.0 * 2f64.powi(72)].map(T::of));
    // Angles near the first such multiples.
    inputs
        .extend((1..40).map(|quadrants| T::of(f64::from(quadrants) * std::f64::consts::FRAC_PI_2)));
    // Either side of where the reduction of angles changes its constants.
    inputs.extend((70..80).map(|power| T::of(1.999_999 * 2f64.powi(power))));
    macro_rules! check {
        ($($name:ident $bound:literal $reference:expr;)*) => {$(
            let results = apply!(inputs, |m, x| m.$name(x));
            assert_within(stringify!($name), $bound, &inputs, results, |x| $reference(x.into()));
        )*};
    }
    check! {
        rsqrt 1.5 |x: f64| 1.0 / x.sqrt();
        exp 3.0 f64::exp;
        expm1 2.5 f64::exp_m1;
        log 2.0 f64::ln;
        log1p 2.0 f64::ln_1p;
        sin 2.0 f64::sin;
        cos 2.0 f64::cos;
        tan 4.0 f64::tan;
        tanh 3.5 f64::tanh;
        sigmoid 8.0 sigmoid;
        one_plus_tanh 8.0 |x: f64| 2.0 * sigmoid(2.0 * x);
        erf 3.0 libm::erf;
        erfc 6.5 libm::erfc;
    }
    let results = apply!(inputs, |m, x| m.exp_nonpositive(-m.abs(x)));
    assert_within("exp_nonpositive", 7.0, &inputs, results, |x| (-x.into().abs()).exp());
    inputs.retain(|&x| x.into().abs() < 10.0);
    let results = apply!(inputs, |m, x| m.exp_nonpositive(-m.abs(x)));
    assert_within("exp_nonpositive", 3.5, &inputs, results, |x| (-x.into().abs()).exp());
}

fn check_binary<T: Float>() {
    let mut inputs = pairs::<T>();
    let results = apply!(inputs, |m, (y, x)| m.atan2(y, x));
    assert_within("atan2", 3.0, &inputs, results, |(y, x)| y.into().atan2(x.into()));

    // Powers whose results span the whole range, where the logarithm's error counts most.
    let extreme =
        pairs::<T>().into_iter().map(|(x, y)| (x.magnitude(), y / T::of(x.into().abs().ln())));
    inputs.extend(extreme);
    let results = apply!(inputs, |m, (x, y)| m.pow(x, y));
    assert_within("pow", 2.0, &inputs, results, |(x, y)| x.into().powf(y.into()));
}

#[test]
fn functions_keep_their_bounds() {
    for_each_level(|| {
        check_unary::<f32>();
        check_unary::<f64>();
        check_binary::<f32>();
        check_binary::<f64>();
    });
}

fn check_round_results<T: Float>() {
    let inputs = [0.0, 1e3, -1e3].map(T::of);
    let expect = |results: Vec<T>, expected: [f64; 3]| assert_eq!(results, expected.map(T::of));
    expect(apply!(inputs, |m, x| m.exp(x)), [1.0, f64::INFINITY, 0.0]);
    expect(apply!(inputs, |m, x| m.exp_nonpositive(-m.abs(x))), [1.0, 0.0, 0.0]);
    expect(apply!(inputs, |m, x| m.sigmoid(x)), [0.5, 1.0, 0.0]);
    expect(apply!(inputs, |m, x| m.one_plus_tanh(x)), [1.0, 2.0, 0.0]);
    expect(apply!(inputs, |m, x| m.tanh(x)), [0.0, 1.0, -1.0]);
    expect(apply!(inputs, |m, x| m.erf(x)), [0.0, 1.0, -1.0]);
    expect(apply!(inputs, |m, x| m.erfc(x)), [1.0, 0.0, 2.0]);
    assert_eq!(apply!([T::ZERO], |m, x| m.cos(x)), [T::ONE]);
    // The `f64` closest to a multiple of π/2. Some standard libraries miss its last digits.
    let (angle, cosine) = (6381956970095103.0 * 2f64.powi(797), -4.687165924254628e-19);
    assert_eq!(apply!([angle], |m, x| !m.has_fma || m.cos(x) == cosine), [true]);

    for exponent in 1..4 {
        let bases: Vec<T> = (-255..255).map(|base| T::of(base.into())).collect();
        let powers: Vec<T> = (-255..255i32).map(|base| T::of(base.pow(exponent).into())).collect();
        assert_eq!(apply!(bases, |m, x| m.pow(x, T::of(exponent.into()))), powers);
    }
}

#[test]
fn round_results_are_exact() {
    for_each_level(|| {
        check_round_results::<f32>();
        check_round_results::<f64>();
    });
}

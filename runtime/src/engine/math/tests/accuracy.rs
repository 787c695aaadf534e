//! The stated error bounds.

use super::{apply, pairs, same, samples};
use crate::engine::cpu::{Angles, for_each_level};
use crate::engine::math::{Float, Math};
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

fn one_plus_tanh(x: f64) -> f64 {
    // Far out, half of it underflows before it does.
    if x < -370.0 { 2.0 * x.exp() * x.exp() } else { 2.0 * sigmoid(2.0 * x) }
}

fn check_unary<T: Float>() {
    let mut inputs = samples::<T>(0);
    // The edges of overflow, and an `f32` that is uncommonly close to a multiple of π/2.
    inputs.extend([88.72, 88.73, 709.78, 709.79, 16367173.0 * 2f64.powi(72)].map(T::of));
    // Those of `sinh` and `cosh`, and either side of 1 and 2, where several functions cancel.
    inputs.extend([89.41, 89.42, 710.47, 710.48].map(T::of));
    let near = |bits: i32| [1.0, -1.0].map(|side| 1.0 + side * 1.3 * 0.5f64.powi(bits));
    inputs.extend((1..53).flat_map(near).flat_map(|x| [x, -x, 2.0 * x]).map(T::of));
    // Angles near the first multiples of π/2.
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
        log2 2.5 f64::log2;
        log10 2.5 f64::log10;
        asin 3.0 f64::asin;
        acos 2.0 f64::acos;
        atan 3.0 f64::atan;
        sinh 3.0 libm::sinh;
        cosh 3.0 libm::cosh;
        asinh 2.5 libm::asinh;
        acosh 3.0 |x: f64| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
        atanh 3.0 libm::atanh;
        sin 2.0 f64::sin;
        cos 2.0 f64::cos;
        tan 4.0 f64::tan;
        tanh 3.5 f64::tanh;
        sigmoid 8.0 sigmoid;
        one_plus_tanh 8.0 one_plus_tanh;
        erf 3.0 libm::erf;
        erfc 6.5 libm::erfc;
    }
    // Angles near multiples of π/2 of every size, which are the hardest to reduce.
    let mut angles = inputs.clone();
    let multiples = (4..4500).map(|step| 1.007f64.powi(step).round() * std::f64::consts::FRAC_PI_2);
    angles.extend(multiples.flat_map(|angle| [angle, angle + 0.52, 0.8 - angle]).map(T::of));
    macro_rules! check_angles {
        ($($name:ident $bound:literal;)*) => {$(
            let results = apply!(angles, |m, x| Math { angles: Angles::Either, ..m }.$name(x));
            assert_within(stringify!($name), $bound, &angles, results, |x| x.into().$name());
        )*};
    }
    check_angles! { sin 2.0; cos 2.0; tan 4.0; }
    for (&x, y) in inputs.iter().zip(apply!(inputs, |m, x| m.normal_cdf(x))) {
        let (x, square) = (x.into(), x.into().min(0.0).powi(2));
        let error = error(y, libm::erfc(-x / 2f64.sqrt()) / 2.0);
        // For an `f64`, the reference has such an error too.
        let bound = (8.0 + square) * if size_of::<T>() == 8 { 2.5 } else { 1.0 };
        assert!(error <= bound, "normal_cdf({x}) = {y} is {error} ULP off");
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
    let results = apply!(inputs, |m, (a, b)| m.hypot(a, b));
    assert_within("hypot", 1.5, &inputs, results, |(a, b)| a.into().hypot(b.into()));
    // Sides of like length, at every scale.
    let sides = samples::<T>(3);
    let results = apply!(sides, |m, a| m.hypot(a, a * T::of(0.7)));
    assert_within("hypot", 1.5, &sides, results, |a| a.into().hypot((a * T::of(0.7)).into()));

    // Powers whose results span the whole range, where the logarithm's error counts most.
    let extreme =
        pairs::<T>().into_iter().map(|(x, y)| (x.magnitude(), y / T::of(x.into().abs().ln())));
    inputs.extend(extreme);
    let results = apply!(inputs, |m, (x, y)| m.pow(x, y));
    assert_within("pow", 2.0, &inputs, results, |(x, y)| x.into().powf(y.into()));
}

/// `digamma` and the zeta functions of orders 2 to 4, from mpmath. Each argument is an `f32`.
const POLYGAMMAS: [(f64, [f64; 4]); 13] = [
    (
        9.313225746154785e-10,
        [-1073741824.5772157, 1.152921504606847e+18, 1.2379400392853803e+27, 1.329227995784916e+36],
    ),
    (0.125, [-8.388492663295855, 65.38813344498803, 512.8766690590678, 4096.690569843928]),
    (0.75, [-1.0858608797864722, 2.5418796476716063, 2.6513166081688198, 3.2938854224750997]),
    (1.0, [-0.5772156649015329, 1.6449340668482264, 1.2020569031595942, 1.0823232337111381]),
    (
        1.4616321325302124,
        [-1.203605254910667e-08, 0.9676722564619307, 0.4427631786293686, 0.258499769112227],
    ),
    (
        1.461632251739502,
        [1.0331946336967871e-07, 0.9676721508989737, 0.44276308618266114, 0.25849969093826536],
    ),
    (2.5, [0.7031566406452432, 0.49035775610023485, 0.1181020258208637, 0.03731764146954201]),
    (5.25, [1.5599773364075455, 0.20976041229725417, 0.02192117693585068, 0.0030438568926570374]),
    (
        7.9375,
        [2.0072856526575245, 0.13425249264731706, 0.008998481178385835, 0.0008029998457346627],
    ),
    (8.0, [2.01564147795561, 0.1331370146940314, 0.008849784597883888, 0.0007832066326575174]),
    (
        37.5,
        [3.6109483445963386, 0.027025382266785015, 0.0003651634268452418, 6.578320488365521e-06],
    ),
    (
        1000000.0,
        [13.815510057964191, 1.0000005000001667e-06, 5.0000050000025e-13, 3.3333383333366667e-19],
    ),
    (
        1.2676506002282294e+30,
        [69.31471805599453, 7.888609052210118e-31, 3.111507638930571e-61, 1.6363644884325754e-91],
    ),
];
const NEGATIVE_DIGAMMAS: [(f64, f64); 6] = [
    (-9.5367431640625e-07, 1048575.4227827664),
    (-0.25, 2.9141391202135276),
    (-0.875, -7.245635520438712),
    (-3.0625, 17.06755489318592),
    (-20.25, 6.174235633614484),
    (-1000.75, 3.7674118863554633),
];

fn check_gamma<T: Float>() {
    let bound = |double: f64| if size_of::<T>() == 4 { 1.0 } else { double };
    let near_zeros = (1..53).flat_map(|bits| [1.0, 2.0].map(|x| x - 1.3 * (-0.5f64).powi(bits)));
    let mut inputs = samples::<T>(4);
    inputs.extend(near_zeros.map(T::of));
    // The reflection of an `f64` is as accurate as its terms, which may cancel.
    let cancels = |x: f64| x < -1.0 && libm::lgamma(x).abs() < libm::lgamma(-x).max(1.0) / 2.0;
    let (loose, inputs): (Vec<T>, Vec<T>) =
        inputs.iter().partition(|&&x| size_of::<T>() == 8 && cancels(x.into()));
    let results = apply!(inputs, |m, x| m.lgamma(x));
    assert_within("lgamma", bound(8.0), &inputs, results, |x| libm::lgamma(x.into()));
    for (&x, y) in loose.iter().zip(apply!(loose, |m, x| m.lgamma(x))) {
        let unit = libm::lgamma(-x.into()).max(1.0) * f64::EPSILON;
        assert!((y.into() - libm::lgamma(x.into())).abs() <= 6.0 * unit, "lgamma({x}) = {y}");
    }

    let results = apply!(POLYGAMMAS, |m, (x, _)| m.digamma(T::of(x)));
    assert_within("digamma", bound(8.0), &POLYGAMMAS, results, |(_, y)| y[0]);
    let results = apply!(NEGATIVE_DIGAMMAS, |m, (x, _)| m.digamma(T::of(x)));
    assert_within("digamma", bound(8.0), &NEGATIVE_DIGAMMAS, results, |(_, y)| y);
    let poles = [0.0, -0.0, -1.0, -1e30, f64::NEG_INFINITY, f64::INFINITY, f64::NAN];
    let limits =
        [f64::NEG_INFINITY, f64::INFINITY, f64::NAN, f64::NAN, f64::NAN, poles[5], poles[6]];
    let results = apply!(poles, |m, x| m.digamma(T::of(x)));
    assert!(results.iter().zip(limits).all(|(&y, limit)| same(y.into(), limit)), "{results:?}");
    for order in 2..=4u8 {
        let results = apply!(POLYGAMMAS, |m, (x, _)| m.zeta(T::of(x), T::of(order.into())));
        assert_within("zeta", bound(8.0), &POLYGAMMAS, results, |(_, y)| y[usize::from(order) - 1]);
    }
}

#[test]
fn functions_keep_their_bounds() {
    for_each_level(|| {
        check_unary::<f32>();
        check_unary::<f64>();
        check_binary::<f32>();
        check_binary::<f64>();
        check_gamma::<f32>();
        check_gamma::<f64>();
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
    expect(apply!(inputs, |m, x| m.normal_cdf(x)), [0.5, 1.0, 0.0]);
    assert_eq!(apply!([T::ZERO], |m, x| m.cos(x)), [T::ONE]);
    // The `f64` closest to a multiple of π/2. Some standard libraries miss its last digits.
    let (angle, cosine) = (6381956970095103.0 * 2f64.powi(797), -4.687165924254628e-19);
    assert_eq!(apply!([angle], |m, x| !m.has_fma || m.cos(x) == cosine), [true]);

    let (least, greatest) = (1 - T::BIAS as i32, T::BIAS as i32);
    let exponents: Vec<_> = (least - T::FRACTION_BITS as i32..=greatest).collect();
    let whole = |exponents: &[i32]| exponents.iter().map(|&n| T::of(n.into())).collect::<Vec<_>>();
    assert_eq!(apply!(exponents, |m, n| m.log2(T::of(libm::exp2(n.into())))), whole(&exponents));
    let exponents: Vec<_> = (least * 3 / 10..=greatest * 3 / 10).collect();
    let powers: Vec<_> =
        exponents.iter().map(|n| T::of(format!("1e{n}").parse().unwrap())).collect();
    assert_eq!(apply!(powers, |m, x| m.log10(x)), whole(&exponents));
    expect(
        apply!([3.0, 5.0, 0.0].map(T::of), |m, x| m.hypot(x, x * x / T::of(2.0) - T::of(0.5))),
        [5.0, 13.0, 0.5],
    );
    expect(apply!(inputs, |m, x| m.cosh(x)), [1.0, f64::INFINITY, f64::INFINITY]);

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

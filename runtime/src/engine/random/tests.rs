use super::philox;
use crate::Element;
use crate::engine::array::tests::*;
use crate::engine::{
    Array, ErrorKind, Generator, Math, Out, Result, Rng, Site, permutation, random_gamma,
    random_normal, random_uniform,
};
use rand::SeedableRng;
use std::collections::HashMap;

const LEN: usize = 40_000;

type Sequence = for<'o> fn(u64, Out<'o>, &Site) -> Result<Array<'o>>;

/// A draw at each precision.
macro_rules! draws {
    ($function:ident($($argument:expr),*)) => {{
        let narrow = read::<f32>($function::<f32>($($argument,)* out::<f32>(&[LEN]), SITE));
        let wide = read($function::<f64>($($argument,)* out::<f64>(&[LEN]), SITE));
        [narrow.into_iter().map(f64::from).collect::<Vec<_>>(), wide]
    }};
}

/// Checks the moments, the correlation at several lags, and the Kolmogorov-Smirnov statistic.
fn assert_follows(mut values: Vec<f64>, mean: f64, variance: f64, cdf: impl Fn(f64) -> f64) {
    let noise = (LEN as f64).sqrt().recip();
    let scores: Vec<_> = values.iter().map(|x| (x - mean) / variance.sqrt()).collect();
    let correlation =
        |lag| scores.iter().zip(&scores[lag..]).map(|(a, b)| a * b).sum::<f64>() / LEN as f64;
    assert!((scores.iter().sum::<f64>() / LEN as f64).abs() < 4.0 * noise);
    assert!((correlation(0) - 1.0).abs() < 15.0 * noise);
    assert!([1, 16, 32, 64, 512].iter().all(|&lag| correlation(lag).abs() < 4.0 * noise));
    values.sort_by(f64::total_cmp);
    let gaps = (0..).zip(values).map(|(rank, x)| (cdf(x) - f64::from(rank) / LEN as f64).abs());
    assert!(gaps.fold(0.0, f64::max) < 1.95 * noise);
}

#[test]
fn philox_gives_its_published_answers() {
    let words = |key, word| philox::philox_4x32(key, [word], [word; 3]).concat();
    assert_eq!(words(0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(words(u64::MAX, u32::MAX), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
}

#[test]
fn uniform_values_are_uniform() {
    for values in draws!(random_uniform(1)) {
        assert!(values.iter().all(|x| (0.0..1.0).contains(x)));
        assert_follows(values, 0.5, 1.0 / 12.0, |x| x);
    }
}

#[test]
fn normal_values_are_normal() {
    for values in draws!(random_normal(2)) {
        assert_follows(values, 0.0, 1.0, |x| 0.5 + 0.5 * Math::BASELINE.erf(x / 2f64.sqrt()));
    }
}

#[test]
fn gamma_values_follow_their_shape() {
    let check = |alpha, cdf: fn(f64) -> f64| {
        for values in draws!(random_gamma(3, alpha)) {
            assert_follows(values, alpha, alpha, cdf);
        }
    };
    check(0.5, |x| Math::BASELINE.erf(x.sqrt()));
    check(1.0, |x| 1.0 - (-x).exp());
    check(3.0, |x| 1.0 - (-x).exp() * (1.0 + x + x * x / 2.0));
    let [short, long] =
        [700, LEN].map(|len| read::<f32>(random_gamma::<f32>(3, 1e-3, out::<f32>(&[len]), SITE)));
    assert!(long.starts_with(&short) && long.iter().all(|&x| x > 0.0));
    for alpha in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let result = random_gamma::<f32>(0, alpha, out::<f32>(&[0]), SITE);
        assert_eq!(result.err().map(|error| error.kind()), Some(ErrorKind::Value));
    }
}

#[test]
fn an_element_depends_on_its_key_and_position_alone() {
    fn check<T: Element>(sequence: Sequence) {
        let draw = |key, len| on_any_threads(|| read::<T>(sequence(key, out::<T>(&[len]), SITE)));
        let whole = draw(7, 2 * LEN);
        for len in [0, 5, 64, 65, LEN + 3] {
            assert_eq!(draw(7, len), whole[..len]);
        }
        assert!(draw(7 + (1 << 32), 9) != whole[..9]);
    }
    check::<f32>(random_uniform::<f32>);
    check::<f64>(random_uniform::<f64>);
    check::<f32>(random_normal::<f32>);
    check::<f64>(random_normal::<f64>);
}

#[test]
fn every_permutation_is_as_likely() {
    let mut counts = HashMap::new();
    for key in 0..12_000 {
        *counts.entry(read::<i64>(permutation(key, out::<i64>(&[4]), SITE))).or_insert(0.0) += 1.0;
    }
    assert!(counts.len() == 24 && counts.keys().all(|ids| (0..4).all(|id| ids.contains(&id))));
    let chi_squared: f64 = counts.values().map(|count: &f64| (count - 500.0).powi(2) / 500.0).sum();
    assert!(chi_squared < 49.7, "past the 99.9th percentile");
}

#[test]
fn keys_come_from_any_generator() {
    let (mut plain, mut erased) = (Seeded::seed_from_u64(5), Seeded::seed_from_u64(5));
    let mut erased: &mut dyn Rng = &mut erased;
    assert_eq!(Generator::new(&mut erased).key(), plain.next_u64());
}

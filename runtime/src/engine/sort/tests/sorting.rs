use super::super::network::Network;
use super::super::quicksort::quicksort;
use super::*;
use crate::engine::{argsort, bf16, f16, sort, top_k_ids};
use ndarray::{ArrayD, Axis, Slice};
use std::cmp::Ordering;

/// NaN, which alone is not comparable with itself, is greatest.
pub(super) fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

fn check<T: Element>(rng: &mut Seeded, shape: &[usize], element: fn(&mut Seeded) -> T) {
    let x = Sample::new(rng, shape, element);
    let (axis, descending) = (rng.random_range(0..shape.len()), rng.random());
    let ranked = |axis, descending| {
        let mut ids = ArrayD::zeros(shape);
        for (mut ids, lane) in ids.lanes_mut(Axis(axis)).into_iter().zip(x.view().lanes(Axis(axis)))
        {
            let mut pairs: Vec<_> = lane.iter().zip(0i64..).collect();
            pairs.sort_by(|a, b| if descending { compare(b.0, a.0) } else { compare(a.0, b.0) });
            ids.iter_mut().zip(pairs).for_each(|(id, pair)| *id = pair.1);
        }
        ids
    };
    let expected = ranked(axis, descending);
    let ids = read::<i64>(argsort::<T>(&x.array(), axis, descending, out::<i64>(shape), SITE));
    assert_eq!(ids, expected.as_slice().unwrap());

    let (sorted, view) =
        (read::<T>(sort::<T>(&x.array(), axis, descending, out::<T>(shape), SITE)), x.view());
    for ((mut index, &id), value) in expected.indexed_iter().zip(sorted) {
        index[axis] = id as usize;
        assert_eq!(compare(&value, &view[index]), Ordering::Equal);
    }

    let last = shape.len() - 1;
    let expected = ranked(last, true);
    for most in [8, shape[last] / 32, shape[last]] {
        let kept = rng.random_range(0..=most.min(shape[last]));
        let expected = expected.slice_axis(Axis(last), Slice::from(..kept));
        let top = read::<i64>(top_k_ids::<T>(&x.array(), out::<i64>(expected.shape()), SITE));
        assert!(top.iter().eq(expected));
    }
}

fn check_some_type(rng: &mut Seeded, kind: u32, shape: &[usize]) {
    match kind {
        0 => check(rng, shape, special_float),
        1 => check(rng, shape, |rng| special_float(rng) as f32),
        2 => check(rng, shape, |rng| special_float(rng) as i64),
        3 => check::<u64>(rng, shape, |rng| rng.random::<u64>() >> rng.random_range(0..64)),
        4 => check::<i64>(rng, shape, |rng| rng.random_range(-500..500)),
        5 => check::<i8>(rng, shape, |rng| rng.random()),
        6 => check(rng, shape, |rng| f16::from_bits(rng.random())),
        7 => check(rng, shape, |rng| bf16::from_f64(special_float(rng))),
        8 => check::<i32>(rng, shape, |rng| rng.random()),
        _ => check::<bool>(rng, shape, |rng| rng.random()),
    }
}

#[test]
fn sorts_match_a_stable_comparison_sort() {
    seeded(80, |rng| {
        let (rank, kind) = (rng.random_range(1..4), rng.random_range(0..10));
        let shape = any_shape(rng, rank, 900 / rank / rank);
        check_some_type(rng, kind, &shape);
    });
}

#[test]
fn long_segments_and_many_segments_sort_on_any_threads() {
    on_any_threads(|| {
        let rng = &mut Seeded::seed_from_u64(0);
        (0..10).for_each(|kind| check_some_type(rng, kind, &[5000]));
        check_some_type(rng, 1, &[150, 200]);
        [0, 1, 3].into_iter().for_each(|kind| check_some_type(rng, kind, &[30_000]));
    });
}

#[test]
fn the_network_sorts_along_any_axis() {
    let shape = [9, 13, 10];
    assert!((0..3).all(|axis| Network::along(&shape, axis).is_some()));
    seeded(2, |rng| (0..10).for_each(|kind| check_some_type(rng, kind, &shape)));
}

#[test]
fn quicksort_finds_the_least_keys_at_every_length() {
    fn check<K: super::super::quicksort::Key>(mut keys: Vec<K>, kept: usize) {
        let (mut expected, mut spare, mut out) =
            (keys.clone(), keys.clone(), keys[..kept].to_vec());
        expected.sort();
        quicksort(&mut keys, &mut spare, &mut out, |key| key);
        assert_eq!(out, expected[..kept]);
    }
    seeded(1, |rng| {
        for len in 0..400 {
            let (shift, kept) = ([0, 30, 31][len % 3], if len % 4 == 0 { len / 3 } else { len });
            check((0..len).map(|_| rng.random::<u32>() >> shift).collect(), kept);
            check((0..len).map(|_| rng.random::<u64>() >> (2 * shift)).collect(), kept);
        }
    });
}

#[test]
fn sorting_keeps_the_bits_of_zeros_and_nans() {
    let x = [-f32::NAN, 0.0, f32::from_bits(0x7f80_0001), -0.0, f32::NEG_INFINITY];
    let sorted = read::<f32>(sort::<f32>(&vector(&x), 0, false, out::<f32>(&[5]), SITE));
    assert!(sorted.iter().map(|x| x.to_bits()).eq([4, 3, 1, 2, 0].map(|i| x[i].to_bits())));
}

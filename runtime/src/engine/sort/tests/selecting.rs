use super::*;
use crate::engine::{ErrorKind, non_max_suppression, unique};
use std::collections::HashMap;

fn check_unique<T: Element>(rng: &mut Seeded, element: fn(&mut Seeded) -> T) {
    let len = rng.random_range(0..700);
    let x = Sample::new(rng, &[len], element);
    let mut seen = Vec::new();
    let number = |value: T| {
        seen.iter().position(|&old| old == value).unwrap_or_else(|| {
            seen.push(value);
            seen.len() - 1
        }) as i64
    };
    let expected: Vec<_> = x.to_vec().into_iter().map(number).collect();
    let [values, ids] = unique::<T>(&x.array(), SITE).unwrap();
    assert_eq!(read::<i64>(Ok(ids)), expected);
    // As text, so that NaN equals itself and the sign of the first zero counts.
    assert_eq!(format!("{:?}", read::<T>(Ok(values))), format!("{seen:?}"));
}

#[test]
fn unique_matches_a_linear_search() {
    seeded(15, |rng| {
        check_unique(rng, special_float);
        check_unique(rng, |rng| special_float(rng) as f32);
        check_unique(rng, |rng| special_float(rng) as i64);
        check_unique(rng, |_| f64::NAN);
        check_unique(rng, |rng| half::f16::from_f64(special_float(rng)));
        check_unique::<u64>(rng, |rng| rng.random_range(0..200u64) << 40);
        check_unique::<i32>(rng, |rng| rng.random_range(-90..90));
        check_unique::<bool>(rng, |rng| rng.random());
    });
}

#[test]
fn unique_keeps_its_numbering_as_the_table_grows() {
    let rng = &mut Seeded::seed_from_u64(0);
    for distinct in [30_000, 1_000_000] {
        let x: Vec<i64> = (0..300_000).map(|_| rng.random_range(0..distinct) << 32).collect();
        let mut seen = HashMap::new();
        let [values, ids] = unique::<i64>(&vector(&x), SITE).unwrap();
        let (values, ids) = (read::<i64>(Ok(values)), read::<i64>(Ok(ids)));
        for (&value, id) in x.iter().zip(ids) {
            let next = seen.len() as i64;
            assert_eq!((*seen.entry(value).or_insert(next), value), (id, values[id as usize]));
        }
        assert_eq!(values.len(), seen.len());
    }
}

fn overlap(a: &[f64], b: &[f64]) -> f64 {
    let span = |r: &[f64], axis: usize| (r[axis].min(r[axis + 2]), r[axis].max(r[axis + 2]));
    let shared = |a, b| -> f64 {
        let spans = [0, 1].map(|axis| (span(a, axis), span(b, axis)));
        spans.iter().map(|(a, b)| (a.1.min(b.1) - a.0.max(b.0)).max(0.0)).product()
    };
    let (first, second) = (shared(a, a), shared(b, b));
    if first.min(second) > 0.0 { shared(a, b) / (first + second - shared(a, b)) } else { 0.0 }
}

#[test]
fn suppression_matches_a_greedy_loop() {
    seeded(60, |rng| {
        let (len, most) = (rng.random_range(0..90), rng.random_range(0..60));
        let boxes = Sample::new(rng, &[len, 4], |rng| f64::from(rng.random_range(0..9)));
        let (scores, iou) =
            (Sample::new(rng, &[len], special_float), f64::from(rng.random_range(0..5)) / 4.0);
        let (corners, score) = (boxes.to_vec(), scores.to_vec());
        let mut ranked: Vec<_> = (0..len).filter(|&i| score[i] > f64::NEG_INFINITY).collect();
        ranked.sort_by(|&a, &b| score[b].partial_cmp(&score[a]).unwrap());
        let mut kept = Vec::<usize>::new();
        for i in ranked {
            let apart = |&k: &usize| overlap(&corners[4 * i..], &corners[4 * k..]) <= iou;
            if kept.len() < most && kept.iter().all(apart) {
                kept.push(i);
            }
        }
        let narrow: Vec<_> = corners.iter().map(|&corner| corner as f32).collect();
        let (narrow, scores, most) =
            (Array::from_slice(&narrow, &[len, 4]), scores.array(), most as i64);
        for found in [
            non_max_suppression::<f64, f64>(&boxes.array(), &scores, most, iou, SITE),
            non_max_suppression::<f32, f64>(&narrow, &scores, most, iou, SITE),
        ] {
            assert!(read::<i64>(found).iter().map(|&i| i as usize).eq(kept.iter().copied()));
        }
    });
}

#[test]
fn suppression_refuses_bad_parameters() {
    let (boxes, scores) = (Array::from_slice(&[0f32; 4], &[1, 4]), vector(&[1f32]));
    for (most, iou) in [(-1, 0.5), (1, 1.5), (1, -0.1), (1, f64::NAN)] {
        let result = non_max_suppression::<f32, f32>(&boxes, &scores, most, iou, SITE);
        assert_eq!(result.err().map(|error| error.kind()), Some(ErrorKind::Value));
    }
}

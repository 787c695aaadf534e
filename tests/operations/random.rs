//! Random operations have their distributions, and depend on the seed alone.

use crate::{Outcome, failure};
use shapewise::prelude::*;
use shapewise::rand::SeedableRng;
use shapewise::rand::rngs::Xoshiro256PlusPlus as Seeded;

const COUNT: usize = 40_000;

graph! {
    fn floats(rng: &mut Rng, n: usize) -> _ {
        (
            random_uniform(rng, [n], -1.0, 3.0),
            random_normal(rng, [n], 2.0, 3.0),
            random_gamma(rng, [n], 0.5, 2.0),
            dropout(rng, ones([n]), 0.25),
        )
    }

    fn bytes(rng: &mut Rng, n: usize) -> _ {
        random_uniform(rng, [n], -128, 127, i8)
    }
    fn wide(rng: &mut Rng, n: usize, low: i64, high: i64) -> _ {
        random_uniform(rng, [n], low, high, i64)
    }
    fn columns(rng: &mut Rng, n: usize) -> _ {
        mean(random_normal(rng, [n, 2], [-5.0, 5.0], [0.0, 1.0]), 0)
    }
    fn shuffled(rng: &mut Rng) -> _ {
        permutation(rng, 3)
    }
    fn sampled<V>(rng: &mut Rng, logits: f32[V], n: usize, heat: f32, k: usize, p: f32) -> i64[?] {
        categorical(rng, broadcast_to(logits, [n, V]), heat, k, p)
    }
    fn sampled_once(rng: &mut Rng, logits: f64[3]) -> i64[3] {
        [categorical(rng, logits), categorical(rng, logits, 0), categorical(rng, logits, top_k = 1)]
    }
}

fn seeded(seed: u64) -> Seeded {
    Seeded::seed_from_u64(seed)
}

/// Requires the share of `sample` below each bound to be within four deviations of its chance.
#[track_caller]
fn assert_shares<T: PartialOrd + Copy>(sample: &[T], chances: &[(T, f64)]) {
    for &(bound, chance) in chances {
        let share = sample.iter().filter(|&&x| x < bound).count() as f64 / sample.len() as f64;
        let deviation = (chance * (1.0 - chance) / sample.len() as f64).sqrt();
        assert!((share - chance).abs() <= 4.0 * deviation, "{share} should be near {chance}");
    }
}

#[test]
fn floats_have_their_distributions() -> Outcome {
    let (uniform, normal, gamma, dropped) = floats(&mut seeded(0), COUNT)?;
    assert_shares(uniform.as_slice(), &[(-1.0, 0.0), (0.0, 0.25), (2.6, 0.9), (3.0, 1.0)]);
    assert_shares(
        normal.as_slice(),
        &[(-7.0, 0.00135), (-1.0, 0.15866), (2.0, 0.5), (8.0, 0.97725)],
    );
    // It is a quarter of the square of a standard normal value.
    assert_shares(gamma.as_slice(), &[(0.0, 0.0), (0.25, 0.68269), (1.0, 0.95450)]);
    assert_shares(dropped.as_slice(), &[(0.001, 0.25), (1.333, 0.25), (1.334, 1.0)]);
    let means = columns(&mut seeded(0), COUNT)?.to_vec();
    assert!(means[0] == -5.0 && (means[1] - 5.0).abs() < 0.02);
    Ok(())
}

#[test]
fn integers_are_uniform_over_any_span() -> Outcome {
    let rng = &mut seeded(1);
    let chances = [(-127, 1.0 / 255.0), (0, 128.0 / 255.0), (64, 192.0 / 255.0), (127, 1.0)];
    assert_shares(bytes(rng, COUNT)?.as_slice(), &chances);

    let far = 1 << 60;
    let near = wide(rng, COUNT, far, far + 4)?;
    assert_shares(near.as_slice(), &[(far, 0.0), (far + 1, 0.25), (far + 3, 0.75), (far + 4, 1.0)]);
    let any = wide(rng, COUNT, i64::MIN, i64::MAX)?;
    assert_shares(any.as_slice(), &[(0, 0.5), (1 << 62, 0.75)]);
    assert_shares(
        any.view().mapv(|x| x & 3).as_slice().expect("a vector"),
        &[(1, 0.25), (3, 0.75)],
    );
    assert!(failure(wide(rng, 1, 5, 5)).contains("`low` to be below `high`"));
    Ok(())
}

#[test]
fn every_order_is_as_likely() -> Outcome {
    let rng = &mut seeded(2);
    let orders = (0..3000).map(|_| shuffled(rng).map(|order| <[i64; 3]>::try_from(order.to_vec())));
    let orders: Vec<_> = orders.map(|order| order.map(Result::unwrap)).collect::<Result<_, _>>()?;
    let all = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    assert!(orders.iter().all(|order| all.contains(order)));
    assert_shares(&orders, &[1, 2, 3, 4, 5].map(|below| (all[below], below as f64 / 6.0)));
    Ok(())
}

#[test]
fn values_depend_on_the_seed_alone() -> Outcome {
    let (short, long) = (floats(&mut seeded(3), 700)?, floats(&mut seeded(3), 10 * COUNT)?);
    // The long ones were shared among threads.
    for (short, long) in [(&short.0, long.0), (&short.1, long.1), (&short.2, long.2)] {
        assert_eq!(short.as_slice(), &long.as_slice()[..700]);
    }
    assert_eq!(short, floats(&mut seeded(3), 700)?);
    assert_ne!(short.0, floats(&mut seeded(4), 700)?.0);
    Ok(())
}

/// The chance of each id, by the definitions, with a sort.
fn chances(logits: &[f32], temperature: f32, top_k: usize, top_p: f32) -> Vec<f64> {
    let mut order: Vec<_> = (0..logits.len()).collect();
    order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    let least = logits[order[top_k.min(logits.len()) - 1]];
    order.retain(|&id| logits[id] >= least);
    let weight = |id: usize| f64::from((logits[id] - logits[order[0]]) / temperature).exp();
    let wanted = f64::from(top_p) * order.iter().map(|&id| weight(id)).sum::<f64>();
    let (mut kept, mut total) = (vec![0.0; logits.len()], 0.0);
    for &id in &order {
        if total == 0.0 || total < wanted {
            (kept[id], total) = (weight(id), total + weight(id));
        }
    }
    kept.iter().map(|weight| weight / total).collect()
}

#[test]
fn categorical_draws_by_the_chances_that_are_kept() -> Outcome {
    let (rng, never) = (&mut seeded(5), f32::NEG_INFINITY);
    let short = vec![0.5, never, 2.0, 1.0, 1.0, -1.0, 1.0, never];
    // Several blocks and a rest, with ties across them.
    let long: Vec<_> = (0..1111).map(|id| (id * 37 % 101) as f32 / 16.0).collect();
    let settings =
        [(1.0, 9999, 1.0), (0.5, 2, 1.0), (2.0, 9999, 0.6), (0.7, 40, 0.8), (1.0, 5, 0.0)];
    for (logits, count) in [(short, 4000), (long, 1000)] {
        for (temperature, top_k, top_p) in settings {
            let ids = sampled(rng, &logits[..], count, temperature, top_k, top_p)?;
            let chances = chances(&logits, temperature, top_k, top_p);
            assert!(ids.as_slice().iter().all(|&id| chances[id as usize] > 0.0));
            let below = |end: usize| (end as i64, chances[..end].iter().sum::<f64>());
            let bounds = (1..8).map(|part| below(part * logits.len() / 8));
            let bounds: Vec<_> = bounds.filter(|&(_, chance)| chance < 0.9999).collect();
            assert_shares(ids.as_slice(), &bounds);
        }
    }
    Ok(())
}

#[test]
fn categorical_at_its_limits() -> Outcome {
    let (rng, never) = (&mut seeded(6), f32::NEG_INFINITY);
    assert_eq!(sampled(rng, &[0.0, 1e-30, 1e-30][..], 9, 0.0, 3, 1.0)?.to_vec(), [1; 9]);
    assert_eq!(sampled(rng, &[-3e38, 3e38, 1.0][..], 9, 1e-44, 3, 1.0)?.to_vec(), [1; 9]);
    assert_eq!(sampled(rng, &[1.0][..], 0, 1.0, 1, 0.5)?.shape(), [0]);
    assert_eq!(sampled_once(rng, &[-900.0, 0.0, 900.0][..])?.to_vec(), [2; 3]);
    for (logits, temperature, top_k, top_p, cause) in [
        (&[0.0, f32::NAN][..], 0.0, 1, 1.0, "was given a NaN"),
        (&[never, never], 1.0, 1, 1.0, "the greatest of each row"),
        (&[0.0, f32::INFINITY], 1.0, 1, 1.0, "the greatest of each row"),
        (&[], 1.0, 1, 1.0, "at least one element"),
        (&[0.0], -1.0, 1, 1.0, "`heat` to be at least 0"),
        (&[0.0], f32::INFINITY, 1, 1.0, "`heat` to be finite"),
        (&[0.0], 1.0, 0, 1.0, "`k` to be at least 1"),
        (&[0.0], 1.0, 1, 1.5, "`p` to be at most 1"),
        (&[0.0], 1.0, 1, f32::NAN, "`p` to be at least 0"),
    ] {
        let message = failure(sampled(rng, logits, 2, temperature, top_k, top_p));
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}

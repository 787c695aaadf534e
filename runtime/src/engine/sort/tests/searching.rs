use super::sorting::compare;
use super::*;
use crate::engine::math::{Cast, Float};
use crate::engine::{histogram, order_statistics, search_left, search_right};

fn sorted<T: Element>(mut elements: Vec<T>) -> Vec<T> {
    elements.sort_by(compare);
    elements
}

fn check_ranks<T: Float>(rng: &mut Seeded, element: fn(&mut Seeded) -> T) {
    let (rows, longest) = (rng.random_range(0..7), [20, 300, 5000][rng.random_range(0..3)]);
    let len = rng.random_range(1..=longest);
    let x = Sample::new(rng, &[rows, len], element);
    let count = [0, 1, 2, 40][rng.random_range(0..4)];
    let ranks: Vec<_> = (0..count).map(|_| rng.random_range(0..len as i64)).collect();
    let found = order_statistics::<T>(&x.array(), &vector(&ranks), out::<T>(&[rows, count]), SITE);
    let mut found = read::<T>(found).into_iter();
    for row in x.to_vec().chunks(len).map(|row| sorted(row.to_vec())) {
        for &rank in &ranks {
            let expected = row[if row[len - 1].into().is_nan() { len - 1 } else { rank as usize }];
            assert!(compare(&found.next().unwrap(), &expected).is_eq(), "rank {rank} of {len}");
        }
    }
}

#[test]
fn order_statistics_match_a_sort() {
    seeded(25, |rng| {
        check_ranks::<f32>(rng, |rng| rng.random_range(-1.0..1.0));
        check_ranks::<f64>(rng, |rng| rng.random_range(-1.0..1.0));
        check_ranks::<f32>(rng, |rng| rng.random_range(-2..2i8).into());
        check_ranks::<f64>(rng, |_| f64::NEG_INFINITY);
        check_ranks(rng, special_float);
    });
}

/// Tables that are even, nearly even or arbitrary, and values that are in order or not.
fn check_places<T: Cast>(rng: &mut Seeded, element: fn(f64) -> T) {
    let (rows, len, count) =
        (rng.random_range(1..4), rng.random_range(0..60), rng.random_range(0..600));
    let strays = [0.0, 0.03, 1.0][rng.random_range(0..3)];
    let mut draw = |plain: f64, share: f64| {
        element(if rng.random_bool(share) { special_float(rng) } else { plain })
    };
    let mut table = || sorted((0..len).map(|at| draw(at as f64 * 1.1 - 9.0, strays)).collect());
    let tables: Vec<_> = (0..rows).flat_map(|_| table()).collect();
    let mut values: Vec<_> =
        (0..rows * count).map(|at| draw((at * 37 % 131) as f64 * 0.55 - 11.2, 0.1)).collect();
    if rng.random() {
        values = sorted(values);
    }
    let queries = Array::from_slice(&values, &[rows, count]);
    for (shape, stride) in [(&[rows, len][..], len), (&[len], 0)] {
        let table = Array::from_slice(&tables[..shape.iter().product()], shape);
        let left =
            read::<i64>(search_left::<T>(&table, &queries, out::<i64>(&[rows, count]), SITE));
        let right =
            read::<i64>(search_right::<T>(&table, &queries, out::<i64>(&[rows, count]), SITE));
        for (at, value) in values.iter().enumerate() {
            let orders =
                tables[at / count * stride..][..len].iter().map(|entry| compare(entry, value));
            assert_eq!(left[at] as usize, orders.clone().filter(|order| order.is_lt()).count());
            assert_eq!(right[at] as usize, orders.filter(|order| order.is_le()).count());
        }
    }

    let edges: Vec<_> =
        tables[..len].iter().copied().filter(|edge| edge.partial_cmp(edge).is_some()).collect();
    let Some(bins) = edges.len().checked_sub(1) else { return };
    let counts = histogram::<T>(&queries, &vector(&edges), out::<i64>(&[rows, bins]), SITE);
    for (at, found) in read::<i64>(counts).into_iter().enumerate() {
        let (row, bin) = (&values[at / bins * count..][..count], at % bins);
        let is_in = |&&x: &&T| {
            edges[bin] <= x && (x < edges[bin + 1] || (bin + 1 == bins && x == edges[bins]))
        };
        assert_eq!(found as usize, row.iter().filter(is_in).count());
    }
}

#[test]
fn searches_and_histograms_match_counting() {
    seeded(25, |rng| {
        check_places(rng, |x| x);
        check_places(rng, |x| x as f32);
        check_places(rng, |x| (x * 10.0).round() as i64);
    });
}

#[test]
fn a_long_histogram_adds_up_its_pieces() {
    let x: Vec<f32> = (0..300_000).map(|at| (at % 10) as f32).collect();
    let counts = histogram::<f32>(&vector(&x), &vector(&[1f32, 2.5, 8.0]), out::<i64>(&[2]), SITE);
    assert_eq!(read::<i64>(counts), [60_000, 180_000]);
}

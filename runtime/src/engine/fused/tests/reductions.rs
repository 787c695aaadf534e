use super::*;
use crate::engine::Reduction::{ArgMax, ArgMin, Max, Min, Prod, Sum};
use crate::engine::{Reduction, Tile, broadcast_sum, map_reduce, reduce, scan};

/// The terms of each result.
fn groups<T: Copy>(values: &[T], shape: &[usize], axes: u32) -> Vec<Vec<T>> {
    let dense = crate::engine::array::Layout::row_major(shape.iter().copied());
    let side = |bit: u32| {
        let chosen = dense.axes().enumerate().filter(|(axis, _)| axes >> axis & 1 == bit);
        offsets(chosen.map(|(_, axis)| axis))
    };
    let terms = side(1);
    let group = |start| terms.iter().map(|term| values[(start + term) as usize]).collect();
    side(0).into_iter().map(group).collect()
}

fn check_join<T: Element>(
    reduction: Reduction,
    identity: T,
    join: fn(T, T) -> T,
    value: fn(&mut StdRng) -> T,
) {
    cases(120, |rng| {
        let shape = random_shape(rng, 20_000);
        let (x, axes) = (random_array(rng, &shape, value), rng.random_range(0..1 << shape.len()));
        let groups = groups(&elements::<T>(&x, &shape), &shape, axes).into_iter();
        let expected: Vec<_> = groups.map(|terms| terms.into_iter().fold(identity, join)).collect();
        assert_same(&reduce(reduction, &x, axes, out::<T>(&[expected.len()])), &expected, &[&x]);
    });
}

fn rarely_nan(rng: &mut StdRng) -> f32 {
    if rng.random_ratio(1, 3000) { f32::NAN } else { rng.random_range(-300..300) as f32 }
}

#[test]
fn floats_reduce_over_any_axes() {
    check_join(Sum, 0.0, |a, b| a + b, small);
    check_join(Prod, 1.0f64, |a, b| a * b, |rng| if rng.random() { 1.0 } else { -1.0 });
    let max = |a: f32, b: f32| if a.is_nan() || a > b { a } else { b };
    check_join(Max, f32::NEG_INFINITY, max, rarely_nan);
    let min = |a: f64, b: f64| if a.is_nan() || a < b { a } else { b };
    check_join(Min, f64::INFINITY, min, |rng| rarely_nan(rng).into());
}

#[test]
fn integers_and_bools_reduce_over_any_axes() {
    check_join(Sum, 0, u8::wrapping_add, |rng| rng.random());
    check_join(Prod, 1, i64::wrapping_mul, |rng| rng.random::<i64>() | 1);
    check_join(Max, i16::MIN, i16::max, |rng| rng.random());
    check_join(Min, u32::MAX, u32::min, |rng| rng.random());
    check_join(Max, false, |a, b| a | b, |rng| rng.random_ratio(1, 50));
    check_join(Min, true, |a, b| a & b, |rng| rng.random_ratio(49, 50));
}

fn check_search<T: Element>(value: fn(&mut StdRng) -> T) {
    cases(200, |rng| {
        let mut shape = random_shape(rng, 20_000);
        shape.resize(shape.len().max(1), 1);
        let (x, axes) = (random_array(rng, &shape, value), 1 << rng.random_range(0..shape.len()));
        let reduction = if rng.random() { ArgMax } else { ArgMin };
        let search = |terms: Vec<T>| {
            let beats = |a: T, b: T| if reduction == ArgMax { a > b } else { a < b };
            let better =
                |best: usize, at: usize| if beats(terms[at], terms[best]) { at } else { best };
            let nan = terms.iter().position(|term| term.partial_cmp(term).is_none());
            nan.unwrap_or_else(|| (0..terms.len()).fold(0, better)) as i64
        };
        let groups = groups(&elements::<T>(&x, &shape), &shape, axes);
        let expected: Vec<_> = groups.into_iter().map(search).collect();
        assert_same(&reduce(reduction, &x, axes, out::<i64>(&[expected.len()])), &expected, &[&x]);
    });
}

#[test]
fn searches_find_the_first_nan_or_extreme() {
    check_search(rarely_nan);
    check_search(|rng| f64::from(rarely_nan(rng)));
    check_search(|rng| rng.random::<i8>());
}

fn squared(tile: &mut Tile<'_>) {
    tile.map::<0, 0b10, _, _>(2, |_, (a, b): (f32, f32)| (a - b) * (a - b));
}

fn distance(tile: &mut Tile<'_>) {
    tile.sum::<0, 0b01, 0b10, _, _>(2, |_, sum: f32, (a, b): (f32, f32)| sum + (a - b) * (a - b));
}

fn sums_of_squares(a: &Array<'_>, b: &Array<'_>, shape: &[usize], axes: u32) -> Vec<f32> {
    let pairs = elements::<f32>(a, shape).into_iter().zip(elements::<f32>(b, shape));
    let terms: Vec<_> = pairs.map(|(a, b)| (a - b) * (a - b)).collect();
    groups(&terms, shape, axes).iter().map(|terms| terms.iter().sum()).collect()
}

#[test]
fn kernels_reduce_over_any_axes() {
    cases(300, |rng| {
        let shape = random_shape(rng, 30_000);
        let [a, b] =
            [(); 2].map(|()| shrunk(rng, &shape)).map(|own| random_array(rng, &own, small));
        let axes = rng.random_range(0..1 << shape.len());
        let (expected, inputs) = (sums_of_squares(&a, &b, &shape, axes), [&a, &b]);
        let (shape, out) = (signed(&shape), || out::<f32>(&[expected.len()]));
        assert_same(&map_reduce(Sum, squared, &shape, &inputs, axes, out()), &expected, &inputs);
        assert_same(&broadcast_sum(distance, &shape, &inputs, axes, out()), &expected, &inputs);
    });
}

#[test]
fn distances_sum_along_either_kept_axis() {
    let sizes = [[150, 64, 16], [200, 3, 5], [3, 130, 2], [70, 20, 150], [2, 64, 3000], [5, 4, 40]];
    cases(24, |rng| {
        let shape @ [n, k, d] = *sizes.choose(rng).unwrap();
        let (a, b) = (random_array(rng, &[n, 1, d], small), random_array(rng, &[k, d], small));
        let actual =
            broadcast_sum(distance, &signed(&shape), &[&a, &b], 0b100, out::<f32>(&[n, k]));
        assert_same(&actual, &sums_of_squares(&a, &b, &shape, 0b100), &[&a, &b]);
    });
}

#[test]
fn overlapping_windows_pool() {
    cases(8, |rng| {
        let image = random_array(rng, &[3, 41, 75], small);
        let walks = [(0, 3, 1), (1, 20, 2), (2, 37, 2), (1, 3, 1), (2, 3, 1)];
        let x = image.view(&[], &walks.map(|(axis, size, step)| Axis::Walk(axis, size, step)));
        let windows = groups(&elements::<f32>(&x, x.shape()), x.shape(), 0b11000).into_iter();
        let expected: Vec<_> = windows.map(|all| all.into_iter().fold(-9.0, f32::max)).collect();
        assert_same(&reduce(Max, &x, 0b11000, out::<f32>(&[3, 20, 37])), &expected, &[&x]);
    });
}

#[test]
fn long_sums_are_accurate_and_ignore_the_thread_count() {
    let rng = &mut StdRng::seed_from_u64(0);
    let values: Vec<f32> = (0..600_000).map(|_| rng.random()).collect();
    for (shape, axes) in
        [([600_000, 1], 1), ([200_000, 3], 1), ([15_000, 40], 1), ([3, 200_000], 2)]
    {
        let (x, groups) = (owned(&values, &shape), groups(&values, &shape, axes));
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| reduce(Sum, &x, axes, out::<f32>(&[groups.len()])))
        });
        assert_same(&one, three.as_slice::<f32>().unwrap(), &[&x]);
        for (&sum, terms) in one.as_slice::<f32>().unwrap().iter().zip(groups) {
            let exact: f64 = terms.into_iter().map(f64::from).sum();
            assert!((f64::from(sum) / exact - 1.0).abs() < 3e-7, "{sum} for {exact}");
        }
    }
}

#[test]
fn scans_run_along_any_axis() {
    cases(200, |rng| {
        let mut shape = random_shape(rng, 30_000);
        shape.resize(shape.len().max(1), 1);
        let axis = rng.random_range(0..shape.len());
        let x = random_array(rng, &shape, |rng| rng.random::<i32>());
        let inner: usize = shape[axis + 1..].iter().product();
        let mut expected = elements::<i32>(&x, &shape);
        for at in (0..expected.len()).filter(|at| !(at / inner).is_multiple_of(shape[axis])) {
            expected[at] = expected[at].wrapping_add(expected[at - inner]);
        }
        assert_same(&scan(&x, axis, out::<i32>(&shape)), &expected, &[&x]);
    });
}

#[test]
fn long_running_sums_do_not_drift() {
    fn check<T: crate::engine::math::Float>(shape: [usize; 3], epsilon: f64) {
        let term = T::of(0.1);
        let dense = owned(&vec![term; shape.iter().product()], &shape);
        for x in [dense, Array::scalar(&term).stretch(&signed(&shape))] {
            let sums = scan(&x, 1, out::<T>(&shape));
            for (at, &sum) in sums.as_slice::<T>().unwrap().iter().enumerate() {
                let exact = (at / shape[2] % shape[1] + 1) as f64 * term.into();
                assert!((sum.into() / exact - 1.0).abs() < 6.0 * epsilon, "{sum} at {at}");
            }
        }
    }
    for shape in [[1, 300_001, 1], [2, 30_000, 3], [2, 20_003, 17], [1, 200, 1030]] {
        check::<f32>(shape, f32::EPSILON.into());
        check::<f64>(shape, f64::EPSILON);
    }
}

#[test]
fn running_sums_never_fall_and_keep_an_infinity() {
    cases(4, |rng| {
        for cols in [1, 9] {
            let mut terms: Vec<f32> =
                (0..3000 * cols).map(|_| rng.random_range(-1f32..1.0).max(0.0)).collect();
            terms[2000 * cols] = f32::INFINITY;
            let sums = scan(&owned(&terms, &[3000, cols]), 0, out::<f32>(&[3000, cols]));
            let sums = sums.as_slice::<f32>().unwrap();
            for at in cols..terms.len() {
                let (sum, above) = (sums[at], sums[at - cols]);
                assert!(if terms[at] == 0.0 { sum == above } else { sum >= above }, "at {at}");
            }
            assert_eq!(sums[2999 * cols], f32::INFINITY);
        }
    });
}

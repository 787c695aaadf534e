use super::*;
use crate::engine::{cumprod, iota, linear_recurrence, scan};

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
        assert_same(&scan(&x, axis, out::<i32>(&shape), &SITE).unwrap(), &expected, &[&x]);
    });
}

#[test]
fn recurrences_run_along_any_axis_both_ways() {
    cases(60, |rng| {
        let mut shape = random_shape(rng, 30_000);
        shape.resize(shape.len().max(1), 1);
        let axis = rng.random_range(0..shape.len());
        let [x, y] = [(); 2].map(|()| random_array(rng, &shape, |rng| rng.random::<i32>() | 1));
        let (factors, inner) =
            (elements::<i32>(&x, &shape), shape[axis + 1..].iter().product::<usize>());
        let (mut products, mut forward) = (factors.clone(), elements::<i32>(&y, &shape));
        let mut backward = forward.clone();
        let later = (0..factors.len()).filter(|at| !(at / inner).is_multiple_of(shape[axis]));
        for at in later.clone() {
            products[at] = factors[at].wrapping_mul(products[at - inner]);
            forward[at] = factors[at].wrapping_mul(forward[at - inner]).wrapping_add(forward[at]);
        }
        for at in later.rev() {
            let carried = factors[at].wrapping_mul(backward[at]);
            backward[at - inner] = carried.wrapping_add(backward[at - inner]);
        }
        assert_same(
            &cumprod::<i32>(&x, axis, out::<i32>(&shape), &SITE).unwrap(),
            &products,
            &[&x],
        );
        for (backwards, expected) in [(false, forward), (true, backward)] {
            let found =
                linear_recurrence::<i32>(&x, &y, axis, backwards, out::<i32>(&shape), &SITE);
            assert_same(&found.unwrap(), &expected, &[&x, &y]);
        }
    });
}

#[test]
fn long_running_sums_do_not_drift() {
    fn check<T: crate::engine::math::Float>(shape: [usize; 3], epsilon: f64) {
        let term = T::of(0.1);
        let dense = owned(&vec![term; shape.iter().product()], &shape);
        for x in [dense, Array::scalar(&term).stretch(&signed(&shape))] {
            let sums = scan(&x, 1, out::<T>(&shape), &SITE).unwrap();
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
            let sums =
                scan(&owned(&terms, &[3000, cols]), 0, out::<f32>(&[3000, cols]), &SITE).unwrap();
            let sums = sums.as_slice::<f32>().unwrap();
            for at in cols..terms.len() {
                let (sum, above) = (sums[at], sums[at - cols]);
                assert!(if terms[at] == 0.0 { sum == above } else { sum >= above }, "at {at}");
            }
            assert_eq!(sums[2999 * cols], f32::INFINITY);
        }
    });
}

#[test]
fn scans_have_the_same_bits_on_any_threads() {
    for shape in [[1, 150, 2100], [5, 100, 700], [300, 400, 2]] {
        let x = noise(&shape);
        on_any_threads::<f32>(|| scan(&x, 1, out::<f32>(&shape), &SITE).unwrap());
    }
}

#[test]
fn iota_counts_from_zero() {
    for len in [0, 5, 200_003] {
        let counted = on_any_threads::<i64>(|| iota(out::<i64>(&[len])));
        assert_eq!(counted, Vec::from_iter(0..len as i64));
        assert_same(&iota(out::<f32>(&[len])), &Vec::from_iter((0..len).map(|at| at as f32)), &[]);
    }
}

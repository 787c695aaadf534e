//! Solutions and factors, checked by multiplying back, and matrices that have none.

use super::{cholesky, small_cholesky, small_solve, solve};
use crate::engine::cpu::Real;
use crate::engine::cpu::for_each_level;
use crate::engine::matmul::tests::{computed, elements, noise, out};
use crate::engine::threads::in_pool;
use crate::engine::{Array, Axis, ErrorKind, Result, Site};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const SITE: &Site = &Site::library("factor");

#[test]
fn a_system_may_have_an_empty_slice_on_its_right() {
    let data = noise(81);
    let a = Array::from_slice(&data, &[9, 9]);
    let none = a.view(&[], &[Axis::Whole(0), Axis::Walk(1, 0, 1)]);
    let solution = solve(&a, &none, out::<f32>(&[9, 0]), SITE);
    assert_eq!(solution.unwrap().shape(), [9, 0]);
}

fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-8), "{found:?}");
}

#[test]
fn solutions_and_factors_multiply_back() {
    for (n, k) in [(0, 2), (1, 1), (3, 2), (8, 0), (9, 0), (9, 1), (37, 20), (70, 3)] {
        let data: Vec<f64> = noise(2 * n * (n + k)).into_iter().map(f64::from).collect();
        let transpose = [Axis::Whole(0), Axis::Whole(2), Axis::Whole(1)];
        let a = Array::from_slice(&data[..2 * n * n], &[2, n, n]).view(&[], &transpose);
        let b = Array::from_slice(&data[2 * n * n..], &[2, n, k]);
        let x = solve(&a, &b, out::<f64>(b.shape()), SITE).unwrap();
        assert_close(&computed(&a, &x, 1, 1), &elements(&b));

        let square = computed::<f64>(&a, &a.view(&[], &transpose), 1, 1);
        let mut lower = square.clone();
        let above = |index: usize| index % n > index / n % n;
        (0..lower.len()).filter(|&i| above(i)).for_each(|i| lower[i] = f64::NAN);
        let lower = Array::from_slice(&lower, a.shape());
        let l = cholesky(&lower, out::<f64>(a.shape()), SITE).unwrap();
        assert_close(&computed(&l, &l.view(&[], &transpose), 1, 1), &square);
        assert!(elements::<f64>(&l).iter().enumerate().all(|(i, &x)| !above(i) || x == 0.0));
    }
}

#[test]
fn a_matrix_without_a_factor_is_an_error() {
    let message = |result: Result<Array<'_>>| {
        let error = result.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Value);
        error.to_string()
    };
    let a = Array::from_slice(&[0f32, 1., 1., 0., 1., 2., 2., 4.], &[2, 2, 2]);
    assert_eq!(
        message(solve(&a, &a, out::<f32>(&[2, 2, 2]), SITE)),
        "`factor` was given a matrix that is singular (at index 1 of 2)"
    );
    assert_eq!(
        message(cholesky(&a, out::<f32>(&[2, 2, 2]), SITE)),
        "`factor` was given a matrix that is not positive definite (at index 0 of 2)"
    );
}

/// The solution for a right side that is the sum of the columns, each times its `x`.
fn solved<T: Real>(a: &[f64], x: &[f64]) -> Option<Vec<f64>> {
    let n = x.len();
    let dot = |row: &[f64]| T::nearest(row.iter().zip(x).map(|(a, x)| a * x).sum());
    let b: Vec<_> = a.chunks(n).map(dot).collect();
    let a: Vec<_> = a.iter().map(|&a| T::nearest(a)).collect();
    let (a, b) = (Array::from_slice(&a, &[n, n]), Array::from_slice(&b, &[n, 1]));
    let found = solve(&a, &b, out::<T>(&[n, 1]), SITE).ok()?;
    Some(elements::<T>(&found).into_iter().map(T::widened).collect())
}

fn has_cholesky_factor<T: Real>(a: &[f64], n: usize) -> bool {
    let a: Vec<_> = a.iter().map(|&a| T::nearest(a)).collect();
    cholesky(&Array::from_slice(&a, &[n, n]), out::<T>(&[n, n]), SITE).is_ok()
}

fn square(n: usize, mut element: impl FnMut(usize, usize) -> f64) -> Vec<f64> {
    (0..n * n).map(|at| element(at / n, at % n)).collect()
}

/// Scales of up to so many decimal digits, either way.
fn scales(n: usize, digits: f64, rng: &mut StdRng) -> Vec<f64> {
    (0..n).map(|_| 10f64.powf(digits * rng.random_range(-1.0..1.0))).collect()
}

#[test]
fn a_pivot_that_is_rounding_noise_is_singular() {
    fn check<T: Real>(n: usize, rng: &mut StdRng) {
        // Sums of fewer than `n` outer products, which may be sparse.
        let (rank, density) = (n - rng.random_range(1..n.min(3)), rng.random_range(0.3..1.5));
        let mut entry = |_, k| match k < rank && rng.random::<f64>() < density {
            true => f64::from(rng.random_range(-99..100)),
            false => 0.0,
        };
        let [p, q] = [(); 2].map(|()| square(n, &mut entry));
        let digits = *[0.0, 0.3, 6.0].choose(rng).unwrap();
        let [rows, columns] = [(); 2].map(|()| scales(n, digits, rng));
        let dot = |q: &[f64], i, j| (0..n).map(|k| p[i * n + k] * q[j * n + k]).sum::<f64>();
        let a = square(n, |i, j| dot(&q, i, j) * rows[i] * columns[j]);
        let case = || format!("{n} rows of {:?}, {digits} digits, density {density}", T::DTYPE);
        assert_eq!(solved::<T>(&a, &vec![1.0; n]).map(|x| x[0]), None, "{}", case());
        let a = square(n, |i, j| dot(&p, i, j) * rows[i] * rows[j]);
        assert!(!has_cholesky_factor::<T>(&a, n), "{}", case());
    }
    for (n, count) in [(2, 2000), (3, 2000), (4, 2000), (7, 1000), (12, 500), (40, 50), (130, 3)] {
        // The roundings differ with and without a fused multiply-add.
        for_each_level(|| {
            // The matrices must not depend on how many levels this CPU has.
            let rng = &mut StdRng::seed_from_u64(0);
            for _ in 0..count {
                check::<f32>(n, rng);
                check::<f64>(n, rng);
            }
            // In the Laplacian of a complete graph, the roundings all lean the same way.
            let a = square(n, |i, j| if i == j { 0.1 * (n - 1) as f64 } else { -0.1 });
            let ones = vec![1.0; n];
            assert!(
                solved::<f32>(&a, &ones).is_none() && solved::<f64>(&a, &ones).is_none(),
                "{n}"
            );
            assert!(
                !has_cholesky_factor::<f32>(&a, n) && !has_cholesky_factor::<f64>(&a, n),
                "{n}"
            );
        });
    }
}

#[test]
fn a_badly_scaled_matrix_is_not_singular() {
    fn check<T: Real>(n: usize, digits: f64, rng: &mut StdRng) {
        let [rows, columns] = [(); 2].map(|()| scales(n, digits, rng));
        let noise = square(n, |_, _| rng.random_range(-1.0..1.0));
        let plain =
            |i, j| if i == j { 2.0 * n as f64 } else { noise[i * n + j] + noise[j * n + i] };
        assert!(has_cholesky_factor::<T>(&square(n, |i, j| plain(i, j) * rows[i] * rows[j]), n));
        let x: Vec<_> = columns.iter().map(|scale| 1.0 / scale).collect();
        let found = solved::<T>(&square(n, |i, j| plain(i, j) * rows[i] * columns[j]), &x).unwrap();
        assert!(found.iter().zip(x).all(|(found, x)| (found / x - 1.0).abs() < T::EPSILON.cbrt()));
    }
    let rng = &mut StdRng::seed_from_u64(0);
    for n in [1, 2, 3, 5, 9, 30, 70].repeat(8) {
        check::<f32>(n, 8.0, rng);
        check::<f64>(n, 70.0, rng);
    }
    let swamping = [2.0, 1e20, 1e20, 1.0, 1.0, 0.0, 1.0, 0.0, 1.0];
    assert_close(&solved::<f64>(&swamping, &[1.0, 2.0, 3.0]).unwrap(), &[1.0, 2.0, 3.0]);
}

#[test]
fn an_ill_conditioned_matrix_is_not_singular() {
    let hilbert = |n| square(n, |i, j| 1.0 / (i + j + 1) as f64);
    assert!(solved::<f64>(&hilbert(11), &[1.0; 11]).is_some());
    assert!(solved::<f32>(&hilbert(5), &[1.0; 5]).is_some());
    assert!(has_cholesky_factor::<f64>(&hilbert(11), 11));
    assert!(solved::<f64>(&[1.0, 1.0, 1.0, 1.0 + 1e-14], &[1.0; 2]).is_some());
    // A Gaussian process, with a little added to its diagonal.
    let near = |i: usize, j: usize| (-(i.abs_diff(j) as f64 / 30.0).powi(2)).exp();
    let kernel = square(200, |i, j| near(i, j) + if i == j { 1e-5 } else { 0.0 });
    assert!(has_cholesky_factor::<f32>(&kernel, 200));
    assert!(solved::<f32>(&kernel, &[1.0; 200]).is_some());
    let random: Vec<_> = noise(300 * 300).into_iter().map(f64::from).collect();
    assert!(solved::<f32>(&random, &[1.0; 300]).is_some());
}

#[test]
fn threads_change_neither_the_bits_nor_the_error() {
    let run = |data: &[f32], shape: [usize; 3]| {
        let a = Array::from_slice(data, &shape);
        let solved = || solve(&a, &a, out::<f32>(&shape), SITE).map(|x| elements::<f32>(&x));
        [1, 16].map(|threads| in_pool(threads, || solved().map_err(|error| error.to_string())))
    };
    for shape @ [items, n, _] in [[1, 200, 200], [500, 5, 5]] {
        let [one, sixteen] = run(&noise(items * n * n), shape);
        assert!(one.is_ok() && one == sixteen);
    }
    let mut data = noise(500 * 25);
    data[130 * 25..].fill(0.0);
    for error in run(&data, [500, 5, 5]) {
        assert!(error.unwrap_err().ends_with("(at index 130 of 500)"));
    }
}

#[test]
fn small_matrices_are_solved_or_refused_as_large_ones_are() {
    fn check<const N: usize, const LEN: usize>(rng: &mut StdRng) {
        let rank = N - usize::from(rng.random_bool(0.5));
        let p = square(N, |_, k| if k < rank { rng.random_range(-1.0..1.0) } else { 0.0 });
        let dot = |i, j| (0..N).map(|k| p[i * N + k] * p[j * N + k]).sum::<f64>();
        let a: [f64; LEN] = square(N, dot).try_into().unwrap();
        let sums: [f64; N] = std::array::from_fn(|i| a[i * N..][..N].iter().sum());
        let (x, lower) =
            (small_solve::<_, N, 1, N>(&a, &sums, SITE), small_cholesky::<_, N, LEN>(&a, SITE));
        assert_eq!([x.is_ok(), lower.is_ok()], [rank == N; 2], "{a:?}");
        let (Ok(x), Ok(l)) = (x, lower) else { return };
        let rows = a.chunks(N).map(|row| row.iter().zip(x).map(|(a, x)| a * x).sum());
        assert_close(&rows.collect::<Vec<_>>(), &sums);
        assert_close(&square(N, |i, j| (0..N).map(|k| l[i * N + k] * l[j * N + k]).sum()), &a);
    }
    let rng = &mut StdRng::seed_from_u64(0);
    for _ in 0..200 {
        check::<1, 1>(rng);
        check::<2, 4>(rng);
        check::<5, 25>(rng);
        check::<16, 256>(rng);
    }
}

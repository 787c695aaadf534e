//! Every method against a plain loop, on seeded shapes and strides.

use super::problem::Problem;
use super::sparse::Zeros;
use super::{contract, contract_with, weights};
use crate::Element;
use crate::engine::cpu::{Real, Widths, for_each_level};
use crate::engine::memory::WeightCache;
use crate::engine::{Array, Axis, ErrorKind, Out, Result, Site, cholesky, solve};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::LazyLock;

pub(crate) const SITE: &Site = &Site::library("product");

pub(crate) static POOLS: LazyLock<[ThreadPool; 2]> = LazyLock::new(|| {
    [1, 3].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap())
});

pub(crate) fn out<T: Element>(shape: &[usize]) -> Out<'static> {
    let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    Out::temporary(T::DTYPE, &shape, SITE).unwrap()
}

pub(crate) fn elements<T: Element>(array: &Array<'_>) -> Vec<T> {
    array.row_major(SITE).unwrap().as_slice().unwrap().to_vec()
}

fn product<T: Element>(a: &Array<'_>, b: &Array<'_>, batch: usize, summed: usize) -> Vec<T> {
    let shape = [&a.shape()[..a.shape().len() - summed], &b.shape()[batch + summed..]].concat();
    elements(&contract(a, b, batch, summed, out::<T>(&shape), SITE).unwrap())
}

/// A view of a flat buffer.
pub(crate) struct Strided {
    start: i64,
    axes: Vec<Axis>,
    pub span: usize,
}

impl Strided {
    fn new(sizes: &[usize], strides: &[i64]) -> Self {
        let reach =
            || sizes.iter().zip(strides).map(|(&size, step)| (size.max(1) as i64 - 1) * step);
        let axes = sizes.iter().zip(strides).map(|(&size, &step)| Axis::Walk(0, size as i64, step));
        let start = -reach().filter(|&end| end < 0).sum::<i64>();
        Self { start, axes: axes.collect(), span: reach().map(i64::abs).sum::<i64>() as usize + 1 }
    }

    /// Row-major, or with its axes permuted, padded, reversed, spread out or repeated.
    pub(crate) fn random(sizes: &[usize], rng: &mut StdRng) -> Self {
        let mut order: Vec<_> = (0..sizes.len()).rev().collect();
        if rng.random_bool(0.5) {
            order.shuffle(rng);
        }
        let (odd, mut strides, mut next) = (rng.random_bool(0.4), vec![0; sizes.len()], 1);
        for axis in order {
            let factor: i64 = if odd { *[1, 1, 1, -1, 2, 0].choose(rng).unwrap() } else { 1 };
            strides[axis] = next * factor;
            next = next * factor.abs().max(1) * sizes[axis] as i64 + i64::from(odd);
        }
        Self::new(sizes, &strides)
    }

    pub(crate) fn over<'a, T: Element>(&self, data: &'a [T]) -> Array<'a> {
        Array::from_slice(data, &[data.len()]).view(&[(0, self.start)], &self.axes)
    }
}

/// Small whole numbers make every order of summing exact.
fn check<T: Element + From<i8> + Into<f64>>(a: &Strided, b: &Strided, batch: usize, summed: usize) {
    let mut rng = StdRng::seed_from_u64(a.span as u64);
    let mut data = |len| (0..len).map(|_| T::from(rng.random_range(-4..=4))).collect::<Vec<_>>();
    let (a_data, b_data) = (data(a.span), data(b.span));
    let (a, b) = (a.over(&a_data), b.over(&b_data));
    let len = |sizes: &[usize]| sizes.iter().product::<usize>();
    let (k, n) = (len(&b.shape()[batch..][..summed]), len(&b.shape()[batch + summed..]));
    let m = len(&a.shape()[batch..a.shape().len() - summed]);
    let (x, y) = (elements::<T>(&a), elements::<T>(&b));
    let element = |index: usize| -> f64 {
        let (row, j) = (index / n, index % n);
        (0..k).map(|p| x[row * k + p].into() * y[(row / m * k + p) * n + j].into()).sum()
    };
    let expected: Vec<_> = (0..len(&a.shape()[..batch]) * m * n).map(element).collect();
    let compare = || {
        let found = product::<T>(&a, &b, batch, summed).into_iter().map(Into::<f64>::into);
        assert!(found.eq(expected.iter().copied()), "{:?} by {:?}", a.layout(), b.layout());
    };
    // A level is forced on one thread only, so that thread must do all of the work.
    POOLS[0].install(|| for_each_level(compare));
    POOLS[1].install(compare);
}

fn check_shape(groups: [&[usize]; 4], rng: &mut StdRng) {
    let [batch, m, k, n] = groups;
    let a = Strided::random(&[batch, m, k].concat(), rng);
    let b = Strided::random(&[batch, k, n].concat(), rng);
    let check =
        [check::<f32>, check::<f32>, check::<f32>, check::<f64>, check::<f64>, check::<i32>];
    check.choose(rng).unwrap()(&a, &b, batch.len(), k.len());
}

#[test]
fn random_shapes_and_strides_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(1);
    let sizes =
        [0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 33, 49, 65, 130];
    let mut checked = 0;
    while checked < 1200 {
        let groups = [(); 4].map(|()| {
            let rank = *[0, 1, 1, 1, 2].choose(rng).unwrap();
            (0..rank).map(|_| *sizes.choose(rng).unwrap()).collect::<Vec<usize>>()
        });
        if groups.concat().iter().map(|&size| size.max(1)).product::<usize>() < 40_000 {
            check_shape(groups.each_ref().map(Vec::as_slice), rng);
            checked += 1;
        }
    }
}

#[test]
fn sizes_that_span_several_blocks_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(2);
    let shapes = [
        [1, 17, 530, 131],
        [1, 55, 70, 35],
        [1, 200, 150, 66],
        [1, 20, 300, 49],
        [1, 2, 40, 1100],
        [1, 1, 5, 4500],
        [1, 1, 70, 300],
        [2, 2, 4100, 5],
        [3, 1, 17_000, 1],
        [1, 7, 16_500, 3],
        [300, 2, 3, 3],
        [5, 19, 8, 9],
        [7, 13, 6, 3],
        [9, 1, 200, 1],
        [1, 300, 90, 1],
    ];
    for [batch, m, k, n] in shapes {
        (0..4).for_each(|_| check_shape([&[batch], &[m], &[k], &[n]], rng));
    }
}

#[test]
fn streams_match_a_plain_loop() {
    for [m, k, n] in [[1, 301, 1003], [2, 37, 131], [7, 70, 10_001], [13, 1030, 1027]] {
        let [rows, columns] = [k, n].map(|size| size as i64);
        let (few, many) = (Strided::new(&[m, k], &[rows, 1]), Strided::new(&[k, n], &[columns, 1]));
        check::<f32>(&few, &many, 0, 1);
        let (many, few) = (Strided::new(&[n, k], &[1, columns]), Strided::new(&[k, m], &[1, rows]));
        check::<f32>(&many, &few, 0, 1);
        check::<f64>(&many, &few, 0, 1);
    }
}

#[test]
fn gradients_of_weights_match_a_plain_loop() {
    for [m, k, n] in [[200, 140, 80], [50, 1030, 129], [2100, 70, 33]] {
        let (x, g) = (Strided::new(&[m, k], &[1, m as i64]), Strided::new(&[k, n], &[n as i64, 1]));
        check::<f32>(&x, &g, 0, 1);
    }
}

#[test]
fn convolutions_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(3);
    for _ in 0..80 {
        let mut pick = |sizes: &[usize]| *sizes.choose(rng).unwrap();
        let (images, groups, o, c) =
            (pick(&[1, 2]), pick(&[1, 3]), pick(&[1, 1, 2, 7]), pick(&[1, 2]));
        let (side, step, rows) = (pick(&[1, 2, 3]), pick(&[1, 2]), pick(&[1, 3, 7]));
        let (columns, flip) = (pick(&[2, 4, 7, 8, 14, 19, 37]), pick(&[0, 1]) as i64 * 2 - 1);
        let width = ((columns - 1) * step + side) as i64;
        let plane = width * ((rows - 1) * step + side) as i64;
        let [g, filters, channels, s, step] = [groups, o, c, side, step].map(|size| size as i64);
        let a = Strided::new(
            &[images, groups, o, c, side, side],
            &[0, filters * channels * s * s, channels * s * s, s * s, flip * s, flip],
        );
        let b = Strided::new(
            &[images, groups, c, side, side, rows, columns],
            &[g * channels * plane, channels * plane, plane, width, 1, step * width, step],
        );
        check::<f32>(&a, &b, 2, 3);
        check::<f64>(&a, &b, 2, 3);
    }
}

pub(crate) fn noise(len: usize) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(len as u64);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// A matrix, stored by rows or by columns.
fn matrix<T: Element>(data: &[T], [rows, columns]: [usize; 2], turned: bool) -> Array<'_> {
    let strides = if turned { [1, rows as i64] } else { [columns as i64, 1] };
    Strided::new(&[rows, columns], &strides).over(data)
}

#[test]
fn threads_do_not_change_the_bits() {
    for [m, k, n] in [
        [70, 600, 83],
        [20, 700, 208],
        [1, 600, 1501],
        [5, 300, 1501],
        [1300, 300, 3],
        [2, 90_000, 2],
        [1, 9, 70_003],
    ] {
        let (x, y) = (noise(m * k), noise(k * n));
        for turned in [false, true] {
            let (a, b) = (matrix(&x, [m, k], false), matrix(&y, [k, n], turned));
            let [one, three] =
                POOLS.each_ref().map(|pool| pool.install(|| product::<f32>(&a, &b, 0, 1)));
            assert!(one == three, "{m} by {k} by {n}");
        }
    }
}

#[test]
fn the_cache_fills_on_the_second_use_of_a_view_and_keeps_the_bits() {
    let (x, y) = (noise(18 * 530), noise(530 * 67));
    let mut cache = WeightCache::default();
    let run = |cache: &WeightCache, rows, turned| {
        let b = matrix(&y, [530, 67], turned).with_cache(cache);
        product::<f32>(&matrix(&x, [rows, 530], false), &b, 0, 1)
    };
    assert!(run(&cache, 2, false) == run(&cache, 2, false) && !cache.is_filled());
    let first = run(&cache, 18, false);
    assert!(!cache.is_filled());
    assert!(run(&cache, 18, false) == first && cache.is_filled());
    let turned = run(&cache, 18, true);
    assert!(turned != first && run(&cache, 18, true) == turned && run(&cache, 18, false) == first);
    cache.clear();
    assert!(run(&cache, 18, false) == first && !cache.is_filled());
}

#[test]
fn blocks_of_rows_give_the_bits_of_the_whole() {
    for [m, k, n] in [
        [25, 530, 67],
        [20, 700, 208],
        [100, 300, 80],
        [17, 90, 80],
        [18, 100, 1],
        [40, 200, 3],
        [20, 5, 9],
        [3, 0, 4],
    ] {
        let (x, y) = (noise(m * k + m), noise(k * n + n));
        for turned in [false, true] {
            let (a, b) = (matrix(&x, [m, k], false), matrix(&y, [k, n], turned));
            let ready = weights(&b, 1, m as i64, SITE).unwrap();
            let blocks = [(0, m - 1), (m - 1, 1)].map(|(start, len)| {
                let a =
                    a.view(&[(0, start as i64)], &[Axis::Walk(0, len as i64, 1), Axis::Whole(1)]);
                elements::<f32>(&contract_with(&a, &ready, out::<f32>(&[len, n]), SITE).unwrap())
            });
            assert!(blocks.concat() == product::<f32>(&a, &b, 0, 1), "{m} by {k} by {n}");
        }
    }
}

#[test]
fn an_infinity_reaches_its_own_row_and_no_other() {
    for [m, k, n] in [[7, 21, 19], [2, 21, 1], [3, 70, 5], [5, 3, 3]] {
        for (turned, term) in [(false, k - 1), (true, k - 1), (true, k * 2 / 3)] {
            let (mut x, mut y) = (vec![1f32; m * k], vec![1f32; k * n]);
            x[k + term] = f32::INFINITY;
            y[if turned { term } else { term * n }] = 0.0;
            let c = product::<f32>(&matrix(&x, [m, k], false), &matrix(&y, [k, n], turned), 0, 1);
            assert!(c[n].is_nan() && c[n + 1..2 * n].iter().all(|&c| c == f32::INFINITY));
            assert!(c[..n].iter().chain(&c[2 * n..]).all(|c| c.is_finite()));
        }
    }
}

/// Noise in which three elements of four are zero.
fn mostly_zeros(len: usize) -> Vec<f32> {
    noise(len).into_iter().map(|x| if x > 0.5 { x - 0.75 } else { 0.0 }).collect()
}

#[test]
fn skipping_zeros_changes_no_bit() {
    for ([rows, k, columns], turned) in [([131, 70, 259], false), ([70, 530, 140], true)] {
        let (zeros, mut other) = (mostly_zeros(rows * k), noise(k * columns));
        other[k + 3] = f32::INFINITY;
        // No product with an element of `other` survives being added to a sum of normal size.
        let tiny: Vec<_> = zeros.iter().map(|&x| if x == 0.0 { 1e-25 } else { x }).collect();
        let run = |sparse: &[f32], side: Zeros| {
            let (a, b) = match side {
                Zeros::InA => {
                    (matrix(sparse, [rows, k], turned), matrix(&other, [k, columns], turned))
                }
                Zeros::InB => {
                    (matrix(&other, [columns, k], !turned), matrix(sparse, [k, rows], !turned))
                }
            };
            let mut problem = Problem::at(&a, &b, &out::<f32>(&[1]));
            problem.group(&a, &b, 0, 1);
            // SAFETY: only `a` and `b` are read.
            (unsafe { Zeros::find(&problem, Widths::of::<f32>()) }, product::<f32>(&a, &b, 0, 1))
        };
        let compare = || {
            for side in [Zeros::InA, Zeros::InB] {
                let ((chosen, found), (plain, expected)) = (run(&zeros, side), run(&tiny, side));
                assert_eq!([chosen, plain], [Some(side), None]);
                let is_near = |(x, y): (&f32, &f32)| {
                    x == y || (x - y).abs() < 1e-20 || (x.is_nan() && y.is_infinite())
                };
                assert!(found.iter().zip(&expected).all(is_near), "{side:?}, {k} terms");
                let column = if turned { 3 } else { (k + 3) / columns };
                let meets =
                    |row: usize| zeros[if turned { column * rows + row } else { row * k + column }];
                let nans = (0..rows).filter(|&row| meets(row) == 0.0).count();
                assert_eq!(found.iter().filter(|x| x.is_nan()).count(), nans);
            }
        };
        POOLS[0].install(|| for_each_level(compare));
        POOLS[1].install(compare);
    }
}

#[test]
fn a_long_dot_product_is_accurate() {
    let tenth = Array::scalar(&0.1f32).stretch(&[2_000_000]);
    let sum = product::<f32>(&tenth, &tenth, 0, 1)[0];
    assert!((sum / 20_000.0 - 1.0).abs() < 3e-6, "{sum}");
}

#[test]
fn integers_wrap() {
    let a = Array::from_slice(&[100i8, -100], &[2]);
    assert_eq!(product::<i8>(&a, &a, 0, 1), [20_000i32 as i8]);
}

#[test]
fn a_system_may_have_an_empty_slice_on_its_right() {
    let data = noise(81);
    let none = Strided::new(&[9, 0], &[9, 1]).over(&data);
    let solution = solve(&matrix(&data, [9, 9], false), &none, out::<f32>(&[9, 0]), SITE);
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
        assert_close(&product(&a, &x, 1, 1), &elements(&b));

        let square = product::<f64>(&a, &a.view(&[], &transpose), 1, 1);
        let mut lower = square.clone();
        let above = |index: usize| index % n > index / n % n;
        (0..lower.len()).filter(|&i| above(i)).for_each(|i| lower[i] = f64::NAN);
        let lower = Array::from_slice(&lower, a.shape());
        let l = cholesky(&lower, out::<f64>(a.shape()), SITE).unwrap();
        assert_close(&product(&l, &l.view(&[], &transpose), 1, 1), &square);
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
        "`product` was given a matrix that is singular (at index 1 of 2)"
    );
    assert_eq!(
        message(cholesky(&a, out::<f32>(&[2, 2, 2]), SITE)),
        "`product` was given a matrix that is not positive definite (at index 0 of 2)"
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
        assert!(solved::<T>(&a, &vec![1.0; n]).is_none(), "{n} rows of {digits} digits: {a:?}");
        let a = square(n, |i, j| dot(&p, i, j) * rows[i] * rows[j]);
        assert!(!has_cholesky_factor::<T>(&a, n), "{n} rows of {digits} digits: {a:?}");
    }
    let rng = &mut StdRng::seed_from_u64(0);
    for (n, count) in [(2, 3000), (3, 3000), (4, 3000), (7, 3000), (12, 1000), (40, 200), (130, 20)]
    {
        for _ in 0..count {
            check::<f32>(n, rng);
            check::<f64>(n, rng);
        }
        // In the Laplacian of a complete graph, the roundings all lean the same way.
        let a = square(n, |i, j| if i == j { 0.1 * (n - 1) as f64 } else { -0.1 });
        let ones = vec![1.0; n];
        assert!(solved::<f32>(&a, &ones).is_none() && solved::<f64>(&a, &ones).is_none(), "{n}");
        assert!(!has_cholesky_factor::<f32>(&a, n) && !has_cholesky_factor::<f64>(&a, n), "{n}");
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

//! Every method against a plain loop, on seeded shapes and strides.

mod kernels;
#[cfg(feature = "half")]
mod narrow;

use super::{matmul, matmul_prepacked, prepack_rhs};
use crate::Element;
use crate::engine::cpu::{CACHE_LINE, caches, for_each_level};
use crate::engine::memory::WeightCache;
use crate::engine::threads::in_pool;
use crate::engine::{Array, Axis, Out, RowCost, Site, rows};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

pub(crate) const SITE: &Site = &Site::library("matmul");

pub(crate) fn out<T: Element>(shape: &[usize]) -> Out<'static> {
    let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    Out::temporary(T::DTYPE, &shape, SITE).unwrap()
}

pub(crate) fn elements<T: Element>(array: &Array<'_>) -> Vec<T> {
    array.row_major(SITE).unwrap().as_slice().unwrap().to_vec()
}

pub(crate) fn computed<T: Element>(
    a: &Array<'_>,
    b: &Array<'_>,
    batch: usize,
    summed: usize,
) -> Vec<T> {
    let shape = [&a.shape()[..a.shape().len() - summed], &b.shape()[batch + summed..]].concat();
    elements(&matmul(a, b, batch, summed, out::<T>(&shape), SITE).unwrap())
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
        let found = computed::<T>(&a, &b, batch, summed).into_iter().map(Into::<f64>::into);
        assert!(found.eq(expected.iter().copied()), "{:?} by {:?}", a.layout(), b.layout());
    };
    // A level is forced on one thread only, so that thread must do all of the work.
    in_pool(1, || for_each_level(compare));
    in_pool(3, compare);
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
        if groups.concat().iter().map(|&size| size.max(1) as u128).product::<u128>() < 40_000 {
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
        [1, 100, 3, 3],
        [1, 61, 5, 2],
    ];
    for [batch, m, k, n] in shapes {
        (0..4).for_each(|_| check_shape([&[batch], &[m], &[k], &[n]], rng));
    }
}

#[test]
fn gemv_shapes_match_a_plain_loop() {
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

pub(crate) fn noise(len: usize) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(len as u64);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// A matrix, stored by rows or by columns.
fn matrix<T: Element>(data: &[T], [rows, columns]: [usize; 2], transposed: bool) -> Array<'_> {
    let strides = if transposed { [1, rows as i64] } else { [columns as i64, 1] };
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
        [40, 2100, 50],
    ] {
        let (x, y) = (noise(m * k), noise(k * n));
        for transposed in [false, true] {
            let (a, b) = (matrix(&x, [m, k], false), matrix(&y, [k, n], transposed));
            let [one, three, sixteen] =
                [1, 3, 16].map(|threads| in_pool(threads, || computed::<f32>(&a, &b, 0, 1)));
            assert!(one == three && one == sixteen, "{m} by {k} by {n}");
        }
    }
}

#[test]
fn the_cache_fills_on_the_second_use_of_a_view_and_keeps_the_bits() {
    let (x, y) = (noise(18 * 530), noise(530 * 67));
    let mut cache = WeightCache::default();
    let run = |cache: &WeightCache, rows, transposed| {
        let b = matrix(&y, [530, 67], transposed).with_cache(cache);
        computed::<f32>(&matrix(&x, [rows, 530], false), &b, 0, 1)
    };
    assert!(run(&cache, 2, false) == run(&cache, 2, false) && !cache.is_filled());
    let first = run(&cache, 18, false);
    assert!(!cache.is_filled());
    assert!(run(&cache, 18, false) == first && cache.is_filled());
    let transposed = run(&cache, 18, true);
    assert!(
        transposed != first
            && run(&cache, 18, true) == transposed
            && run(&cache, 18, false) == first
    );
    cache.clear();
    assert!(run(&cache, 18, false) == first && !cache.is_filled());
}

#[test]
fn one_row_times_misaligned_weights_keeps_an_aligned_copy_and_the_bits() {
    let [k, n] = [128, 2 * caches().l1 / 128 / size_of::<f32>()];
    let (x, spare) = (noise(k), noise(k * n + 1));
    let y = &spare[usize::from(spare.as_ptr().addr().is_multiple_of(CACHE_LINE))..][..k * n];
    for transposed in [false, true] {
        let (a, b, cache) =
            (matrix(&x, [1, k], false), matrix(y, [k, n], transposed), WeightCache::default());
        let (plain, b) = (computed::<f32>(&a, &b, 0, 1), b.with_cache(&cache));
        assert!((0..3).all(|_| computed::<f32>(&a, &b, 0, 1) == plain) && cache.is_filled());
    }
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
        [20, 2100, 40],
        [3, 0, 4],
        // These are large enough for each block to prefetch its result and the next one's rows.
        [9001, 33, 50],
        [20_003, 1, 40],
    ] {
        let (x, y) = (noise(m * k + m), noise(k * n + n));
        for transposed in [false, true] {
            let (a, b) = (matrix(&x, [m, k], false), matrix(&y, [k, n], transposed));
            let ready = prepack_rhs(&b, 1, m as i64, SITE).unwrap();
            let whole = computed::<f32>(&a, &b, 0, 1);
            // The group's own blocks, and then two of any size.
            let cost = RowCost { bytes: 4 * k.max(n) as i64, work: 1, weights: Some(0) };
            let [grouped] = rows(&[m as i64], cost, [out::<f32>(&[m, n])], &|block, [part]| {
                if block.size(0) == m as i64 {
                    let blocks = [(0, m - 1), (m - 1, 1)].map(|(start, len)| {
                        let (a, out) = (a.narrowed(&[start], &[len]), out::<f32>(&[len, n]));
                        elements::<f32>(&matmul_prepacked(&a, &ready, block, out, SITE).unwrap())
                    });
                    assert!(blocks.concat() == whole, "{m} by {k} by {n}");
                }
                Ok([matmul_prepacked(&block.part(&a, 0, 1), &ready, block, part, SITE)?])
            })
            .unwrap();
            assert!(elements::<f32>(&grouped) == whole, "{m} by {k} by {n}");
        }
    }
}

#[test]
fn an_infinity_reaches_its_own_row_and_no_other() {
    for [m, k, n] in [[7, 21, 19], [2, 21, 1], [3, 70, 5], [5, 3, 3]] {
        for (transposed, term) in [(false, k - 1), (true, k - 1), (true, k * 2 / 3)] {
            let (mut x, mut y) = (vec![1f32; m * k], vec![1f32; k * n]);
            x[k + term] = f32::INFINITY;
            y[if transposed { term } else { term * n }] = 0.0;
            let c =
                computed::<f32>(&matrix(&x, [m, k], false), &matrix(&y, [k, n], transposed), 0, 1);
            assert!(c[n].is_nan() && c[n + 1..2 * n].iter().all(|&c| c == f32::INFINITY));
            assert!(c[..n].iter().chain(&c[2 * n..]).all(|c| c.is_finite()));
        }
    }
}

#[test]
fn a_long_dot_product_is_accurate() {
    let tenth = Array::scalar(&0.1f32).stretch(&[2_000_000]);
    let check = || {
        let sum = computed::<f32>(&tenth, &tenth, 0, 1)[0];
        assert!((sum / 20_000.0 - 1.0).abs() < 3e-6, "{sum}");
    };
    in_pool(1, || for_each_level(check));
}

#[test]
fn integers_wrap() {
    let a = Array::from_slice(&[100i8, -100], &[2]);
    assert_eq!(computed::<i8>(&a, &a, 0, 1), [20_000i32 as i8]);
}

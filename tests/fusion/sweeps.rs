//! Sweeps against ndarray in `f64`, at sizes around their chunks and batches, and with any strides.

use crate::{Matrix, matrix, on_threads, vector};
use shapewise::ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use shapewise::prelude::*;

graph! {
    fn across<N, C>(x: f32[N, C], gain: f32[C]) -> (f32[N, C], f32[N], f32[N, C]) {
        let z = exp(x * gain);
        let spread = max(z, axis = 1, initial = 0.0) + sum(z, axis = 1);
        (z / expand_dims(spread, 1), spread, softmax(x))
    }

    fn down<N, C>(x: f32[N, C], gain: f32[C]) -> (f32[C], f32[C], f32[C], f32[N, C]) {
        let z = exp(x * gain);
        (sum(z, axis = 0), max(x, axis = 0, initial = -9.0), min(z, axis = 0, initial = 99.0), z)
    }

    fn both_ways<N, C>(x: f32[N, C]) -> (f32[C], f32[N, C]) {
        let centred = exp(x) - mean(exp(x), axis = 1, keepdims = true);
        (sum(centred * centred, axis = 0), centred)
    }

    fn step<N, C>(w: &mut f32[N, C], m: &mut f32[N, C], g: f32[N, C], rate: f32[C]) -> bool[N, C] {
        m = 0.5 * m + g;
        w -= rate * sin(tanh(exp(m)));
        m > g
    }

    fn side_by_side<N, C>(x: f32[N, C], gain: f32[C]) -> f32[N, 2 * C] {
        let (doubled, z) = (x + x, exp(x * gain));
        concat([z, doubled], axis = 1)
    }

    fn stacked<B, N, C>(x: f32[B, N, C]) -> (f32[B, N, C], f32[B, N]) {
        let z = exp(x);
        (z / sum(z, axis = 2, keepdims = true), sum(z * z, axis = 2))
    }

    fn raised<N>(x: f32[N]) -> (f32[N], f32[N]) {
        let twice = tanh(2.0 * x);
        (1.0 + tanh(x), (twice + 1.0) * twice)
    }

    /// A sum along rows, used along columns, must not be taken for a value of its own row.
    fn crossed<N>(x: f32[N, N], y: f32[N]) -> (f32[N, N], f32[N, N]) {
        let z = exp(x);
        (z - sum(z, axis = 1), z * expand_dims(sum(x, axis = 1) * y, 1))
    }
}

const SIZES: [[usize; 2]; 20] = [
    [0, 5],
    [3, 0],
    [1, 1],
    [7, 1],
    [1, 31],
    [700, 3],
    [333, 10],
    [40, 11],
    [90, 16],
    [9, 17],
    [70, 24],
    [5, 32],
    [41, 33],
    [300, 65],
    [60, 200],
    [3, 1500],
    [2, 4096],
    [2, 4113],
    [18, 4500],
    [9000, 5],
];

fn wide(x: ArrayView2<f32>) -> Array2<f64> {
    x.mapv(f64::from)
}

#[track_caller]
fn assert_close<'a>(
    got: &[f32],
    expected: impl IntoIterator<Item = &'a f64>,
    what: impl std::fmt::Debug,
) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(got.len(), expected.len(), "{what:?}");
    for (index, (&got, &expected)) in got.iter().zip(expected).enumerate() {
        let is_close = (f64::from(got) - expected).abs() <= 2e-5 * expected.abs().max(1.0);
        assert!(
            is_close || (got.is_nan() && expected.is_nan()),
            "{what:?} at {index}: {got} for {expected}"
        );
    }
}

/// Calls `test` with dense, transposed, strided and broadcast views of each size.
fn for_each_view(test: impl Fn(ArrayView2<f32>, &[f32])) {
    for [rows, cols] in SIZES {
        let (turned, roomy) = (matrix(cols, rows, 1), matrix(rows, 2 * cols, 2));
        let (column, gain) = (matrix(rows, 1, 3), vector(cols, 4));
        test(matrix(rows, cols, 0).view(), gain.as_slice());
        test(turned.view().t(), gain.as_slice());
        test(roomy.view().slice(s![..;-1, ..cols]), gain.as_slice());
        test(roomy.view().slice(s![.., ..;2]), gain.as_slice());
        test(column.view().broadcast([rows, cols]).unwrap(), gain.as_slice());
    }
}

fn scaled_exp(x: ArrayView2<f32>, gain: &[f32]) -> Array2<f64> {
    (wide(x) * Array1::from_iter(gain.iter().map(|&gain| f64::from(gain)))).exp()
}

#[test]
fn rows_fold() {
    for_each_view(|x, gain| {
        let (shares, spread, weights) = across(x, gain).unwrap();
        let (z, e, what) = (scaled_exp(x, gain), wide(x).exp(), (x.shape(), x.strides()));
        let expected = z.fold_axis(Axis(1), 0.0, |a: &f64, &b| a.max(b)) + z.sum_axis(Axis(1));
        assert_close(spread.as_slice(), &expected, what);
        assert_close(shares.as_slice(), &(z / expected.insert_axis(Axis(1))), what);
        assert_close(weights.as_slice(), &(&e / &e.sum_axis(Axis(1)).insert_axis(Axis(1))), what);
    });
}

#[test]
fn columns_fold() {
    for_each_view(|x, gain| {
        let (sums, highs, lows, kept) = down(x, gain).unwrap();
        let (z, what) = (scaled_exp(x, gain), (x.shape(), x.strides()));
        assert_close(sums.as_slice(), &z.sum_axis(Axis(0)), what);
        assert_close(
            highs.as_slice(),
            &wide(x).fold_axis(Axis(0), -9.0, |a: &f64, &b| a.max(b)),
            what,
        );
        assert_close(lows.as_slice(), &z.fold_axis(Axis(0), 99.0, |a: &f64, &b| a.min(b)), what);
        assert_close(kept.as_slice(), &z, what);
    });
}

#[test]
fn rows_and_columns_fold_together() {
    for_each_view(|x, _| {
        let (squares, centred) = both_ways(x).unwrap();
        let (e, what) = (wide(x).exp(), (x.shape(), x.strides()));
        let expected = &e - &(e.sum_axis(Axis(1)).insert_axis(Axis(1)) / x.ncols() as f64);
        assert_close(centred.as_slice(), &expected, what);
        assert_close(squares.as_slice(), &expected.pow2().sum_axis(Axis(0)), what);
    });
}

#[test]
fn each_element_is_updated_once() {
    for_each_view(|g, rate| {
        let (rows, cols) = g.dim();
        let (mut w, mut m) = (matrix(rows, cols, 5), matrix(rows, cols, 6));
        let moment = wide(m.view()) * 0.5 + wide(g);
        let rates = Array1::from_iter(rate.iter().map(|&rate| f64::from(rate)));
        let weights = wide(w.view()) - moment.mapv(|m| m.exp().tanh().sin()) * rates;
        let grew = step(&mut w, &mut m, g, rate).unwrap();
        assert_close(m.as_slice(), &moment, g.shape());
        assert_close(w.as_slice(), &weights, g.shape());
        assert!(grew.as_slice().iter().copied().eq(m.view().iter().zip(g).map(|(m, g)| m > g)));
    });
}

#[test]
fn results_are_written_into_their_concatenation() {
    assert!(!explain!(side_by_side).contains("copy:"));
    for_each_view(|x, gain| {
        let expected = concatenate![Axis(1), scaled_exp(x, gain), wide(x) * 2.0];
        assert_close(side_by_side(x, gain).unwrap().as_slice(), &expected, x.shape());
    });
}

#[test]
fn batches_follow_a_transposed_input() {
    for [cols, rows, count] in [[40, 3, 50], [5, 20, 17], [3, 50, 2], [13, 4, 40]] {
        let x = matrix(cols, rows * count, 0).into_array();
        let x = x.into_shape_with_order([cols, rows, count]).unwrap().reversed_axes();
        let (shares, squares) = stacked(&x).unwrap();
        let z = x.mapv(f64::from).exp();
        assert_close(shares.as_slice(), &(&z / &z.sum_axis(Axis(2)).insert_axis(Axis(2))), cols);
        assert_close(squares.as_slice(), &z.pow2().sum_axis(Axis(2)), cols);
    }
}

#[test]
fn a_fold_broadcasts_as_its_shape_says() {
    let (x, y) = (matrix(40, 40, 0), vector(40, 1));
    let (less, times) = crossed(&x, &y).unwrap();
    let z = wide(x.view()).exp();
    let factors = wide(x.view()).sum_axis(Axis(1)) * y.view().mapv(f64::from);
    assert_close(less.as_slice(), &(&z - &z.sum_axis(Axis(1))), "less");
    assert_close(times.as_slice(), &(&z * &factors.insert_axis(Axis(1))), "times");
}

#[test]
fn a_nan_spoils_only_its_own_row_and_column() {
    let long = [[0, 0, 70], [2, 17, 70], [4, 69, 70], [4, 40, 70]];
    let short = [[0, 0, 3], [39, 2, 3], [20, 1, 3], [1, 11, 12], [3, 0, 20], [3, 19, 20]];
    for [row, col, cols] in long.into_iter().chain(short) {
        let (mut x, gain) = (matrix(40, cols, 0), vector(cols, 1));
        x.as_mut_slice()[cols * row + col] = f32::NAN;
        let nans = |x: &[f32]| (0..x.len()).filter(|&at| x[at].is_nan()).collect::<Vec<_>>();
        let (_, highs, lows, _) = down(&x, &gain).unwrap();
        assert_eq!(nans(across(&x, &gain).unwrap().1.as_slice()), [row]);
        assert_eq!([nans(highs.as_slice()), nans(lows.as_slice())], [[col], [col]]);
    }
}

#[test]
fn one_plus_a_tanh_is_right_whoever_else_reads_it() {
    let x = vector(100, 0);
    let (alone, shared) = raised(&x).unwrap();
    let x = x.view().mapv(f64::from);
    assert_close(alone.as_slice(), &x.mapv(|x| 1.0 + x.tanh()), "alone");
    assert_close(
        shared.as_slice(),
        &x.mapv(|x| (2.0 * x).tanh()).mapv(|t| (t + 1.0) * t),
        "shared",
    );
}

#[test]
fn long_sums_stay_accurate() {
    let (len, term) = (1_000_000, f64::from(0.1f32).exp());
    let (row, column): (Matrix, Matrix) =
        (Tensor::from_fn([1, len], |_| 0.1).unwrap(), Tensor::from_fn([len, 1], |_| 0.1).unwrap());
    assert_close(
        across(&row, &vec![1.0; len]).unwrap().1.as_slice(),
        &[term * (len + 1) as f64],
        "row",
    );
    assert_close(down(&column, &[1.0]).unwrap().0.as_slice(), &[term * len as f64], "column");
}

#[test]
fn the_spans_of_a_long_row_may_cancel_beyond_the_range_of_f32() {
    graph! {
        fn sum_and_double<C>(x: f32[?, C]) -> (f32[?], f32[?, C]) {
            (sum(x, axis = 1), x + x)
        }
    }
    let (len, term) = (1 << 20, 2f32.powi(112));
    let x: Matrix =
        Tensor::from_fn([1, len], |[_, at]| if at <= len / 2 { term } else { -term }).unwrap();
    assert_eq!(sum_and_double(&x).unwrap().0.as_slice(), [2.0 * term]);
}

#[test]
fn threads_share_one_long_row() {
    let (x, gain) = (matrix(1, 300_007, 0), vector(300_007, 1));
    let [one, three] = [1, 3].map(|threads| on_threads(threads, || across(&x, &gain).unwrap()));
    assert!(one == three);
    let powers = x.view().mapv(|x| f64::from(x).exp());
    assert_close(one.2.as_slice(), &(&powers / powers.sum()), "softmax");
}

#[test]
fn large_results_have_the_same_bits_on_any_threads() {
    // Large enough to be written past the cache.
    let (x, gain) = (matrix(4200, 1004, 0), vector(1004, 1));
    let [one, three] = [1, 3].map(|threads| on_threads(threads, || down(&x, &gain).unwrap()));
    assert!(one.0.as_slice() == three.0.as_slice() && one.3.as_slice() == three.3.as_slice());
    let last = scaled_exp(x.view().slice(s![4100.., ..]), gain.as_slice());
    assert_close(&one.3.as_slice()[4100 * 1004..], &last, "large");
}

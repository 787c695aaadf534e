//! Each kernel against a plain loop, at every vector level.

use super::*;
use crate::engine::cpu::for_each_level;
use crate::engine::math::Cast;
use crate::engine::{Math, vectorized};
use std::array::from_fn;

/// Small whole numbers, whose sums are exact in any order.
fn numbers<T: Cast>(len: usize, seed: usize) -> Vec<T> {
    (0..len).map(|i| Math::BASELINE.cast(((i + seed).pow(2) % 101 % 13) as i32 - 6)).collect()
}

fn check_matmul<T, const M: usize, const K: usize, const N: usize, const LEN: usize>()
where
    T: matmul::Multiply + Cast,
{
    let batch = LEN / (M * N);
    let (a, b) = (numbers::<T>(batch * M * K, 1), numbers::<T>(batch * K * N, 7));
    let expected: [T; LEN] = from_fn(|at| {
        let (row, matrix, column) = (at / N, at / (M * N), at % N);
        let term = |k: usize| a[row * K + k].times(b[(matrix * K + k) * N + column]);
        (0..K).map(term).fold(T::ZERO, T::plus)
    });
    for_each_level(|| {
        let product = vectorized(|m| matmul::<T, M, K, N, LEN>(m, &a, &b));
        assert_eq!(product, expected, "{batch} of {M}x{K}x{N} in {}", T::DTYPE.name());
    });
}

#[test]
fn matmuls_match_plain_loops() {
    macro_rules! check {
        ($($ty:ident: $([$batch:literal $m:literal $k:literal $n:literal])*),*) => {
            $($(check_matmul::<$ty, $m, $k, $n, { $batch * $m * $n }>();)*)*
        };
    }
    check!(
        f32: [1 1 1 1] [2 3 3 3] [1 6 6 6] [1 1 67 4] [1 1 9 101] [1 7 5 29] [1 13 3 2] [1 2 19 11]
            [1 5 7 1] [2 9 21 1] [1 1 301 1] [1 8 8 16] [1 3 32 1],
        f64: [1 2 2 2] [3 3 35 3] [1 5 6 14] [1 3 39 1],
        i8: [2 3 50 5],
        u64: [1 4 9 1]
    );
}

fn check_reductions<const N: usize>(len: usize, inner: usize) {
    let x = numbers::<i32>(N * len, 3);
    let lines: [Vec<i32>; N] =
        from_fn(|at| (0..len).map(|i| x[(at / inner * len + i) * inner + at % inner]).collect());
    let each = |f: fn(&[i32]) -> i32| lines.each_ref().map(|line| f(line));
    let first = |wanted: [i32; N]| {
        from_fn(|at| lines[at].iter().position(|&x| x == wanted[at]).unwrap() as i64)
    };
    let odd: Vec<i32> = x.iter().map(|x| x | 1).collect();
    let product = |line: &[i32]| line.iter().fold(1i32, |a, b| a.wrapping_mul(b | 1));
    let greatest = each(|line| *line.iter().max().unwrap());
    let least = each(|line| *line.iter().min().unwrap());
    assert_eq!(reduce(&x, len, inner, i32::wrapping_add), each(|line| line.iter().sum()));
    assert_eq!(reduce(&odd, len, inner, i32::wrapping_mul), each(product));
    assert_eq!([i32::max, i32::min].map(|f| reduce(&x, len, inner, f)), [greatest, least]);
    assert_eq!(locate(&x, len, inner, greatest), first(greatest));
    assert_eq!(locate(&x, len, inner, least), first(least));
}

#[test]
fn reductions_match_plain_loops() {
    for len in 1..70 {
        check_reductions::<1>(len, 1);
        for inner in [1, 2, 3, 8, 16, 24, 48] {
            check_reductions::<48>(len, inner);
        }
    }
}

#[test]
fn the_first_nan_wins_and_bools_are_ordered() {
    let m = Math::BASELINE;
    for at in 0..40 {
        let mut x = numbers::<f32>(41, 0);
        (x[at], x[40]) = (f32::NAN, f32::NAN);
        let [greatest] = reduce(&x[..40], 40, 1, |a, b| m.maximum(a, b));
        let [least] = reduce(&x[..40], 40, 1, |a, b| m.minimum(a, b));
        assert!(greatest.is_nan() && least.is_nan());
        assert_eq!(locate(&x, 41, 1, [greatest]), [at as i64]);
    }
    let flags = [false, true, false, false, true, true];
    assert_eq!(reduce(&flags, 2, 1, |a, b| m.maximum(a, b)), [true, false, true]);
    assert_eq!(reduce(&flags, 2, 1, |a, b| m.minimum(a, b)), [false, false, true]);
}

#[test]
fn views_read_and_write_any_strides() {
    let x: [i32; 12] = map(|i| i as i32);
    assert_eq!(view(&x, 7, [], []), [7]);
    assert_eq!(view(&x, 1, [2, 2], [4, 1]), [1, 2, 5, 6]);
    assert_eq!(view(&x, 0, [3, 2], [1, 3]), [0, 3, 1, 4, 2, 5]);
    assert_eq!(view(&x, 11, [2, 2, 2], [-6, 0, -2]), [11, 9, 11, 9, 5, 3, 5, 3]);
    let (mut rows, mut reversed, mut one) = ([0; 6], [0; 6], [1; 2]);
    update(&mut rows, 1, [2, 2], [3, 1], &[1, 2, 3, 4], |_, new| new);
    update(&mut reversed, 5, [2, 2], [-1, -3], &[1, 2, 3, 4], |_, new| new);
    update(&mut one, 1, [], [], &[9], |old, new| old + new);
    assert_eq!((rows, reversed, one), ([0, 1, 2, 0, 3, 4], [0, 4, 2, 0, 3, 1], [1, 10]));
    assert_eq!(concat(2, [&x[..4], &[], &x[10..]]), [0, 1, 10, 2, 3, 11]);
}

//! `solve` and `cholesky` for small static matrices, on the stack.
//!
//! Both handle only matrices whose pivots are plainly sound. Any other goes to the general kernel,
//! which alone decides whether it is an error.

#![allow(private_bounds, reason = "generated code names the types, and not their trait")]

use super::pivots::{Factors, is_small_pivot};
use super::{cholesky, solve};
use crate::engine::cpu::Real;
use crate::engine::{Array, Out, Result, Site, small};
use std::mem::MaybeUninit;

/// The solutions of `LEN / (N * K)` systems, each `[N, N]` in `a` and `[N, K]` in `b`.
#[inline(always)]
pub fn small_solve<T: Real, const N: usize, const K: usize, const LEN: usize>(
    a: &[T],
    b: &[T; LEN],
    site: &Site,
) -> Result<[T; LEN]> {
    let (mut x, items) = (*b, LEN / (N * K));
    for item in 0..items {
        let square = a.as_chunks::<N>().0.as_chunks::<N>().0[item];
        let sides = &mut x.as_chunks_mut::<K>().0.as_chunks_mut::<N>().0[item];
        if !eliminate(square, sides) {
            return generally([items, N, K], |out| {
                let (a, b) =
                    (Array::from_slice(a, &[items, N, N]), Array::from_slice(b, &[items, N, K]));
                solve(&a, &b, out, site)
            });
        }
    }
    Ok(x)
}

/// The lower factors of `LEN / (N * N)` matrices.
#[inline(always)]
pub fn small_cholesky<T: Real, const N: usize, const LEN: usize>(
    a: &[T; LEN],
    site: &Site,
) -> Result<[T; LEN]> {
    let (mut lower, shape) = ([T::default(); LEN], [LEN / (N * N), N, N]);
    for item in 0..shape[0] {
        let square = &a.as_chunks::<N>().0.as_chunks::<N>().0[item];
        if !factor(square, &mut lower.as_chunks_mut::<N>().0.as_chunks_mut::<N>().0[item]) {
            return generally(shape, |out| cholesky(&Array::from_slice(a, &shape), out, site));
        }
    }
    Ok(lower)
}

/// The result of a general kernel, which has this shape.
#[cold]
#[inline(never)]
fn generally<T: Real, const LEN: usize>(
    shape: [usize; 3],
    kernel: impl FnOnce(Out<'_>) -> Result<Array<'_>>,
) -> Result<[T; LEN]> {
    let mut memory = [MaybeUninit::<T>::uninit(); LEN];
    kernel(Out::from_uninit(&mut memory, &shape)).map(|result| small::load(&result))
}

/// Replaces `b` with the solution, by elimination with partial pivoting. Returns whether the pivots
/// were sound.
#[inline(always)]
fn eliminate<T: Real, const N: usize, const K: usize>(
    mut a: [[T; N]; N],
    b: &mut [[T; K]; N],
) -> bool {
    for j in 0..N {
        // Swapping at each better row keeps every index a constant, and so the rows in registers.
        for i in j + 1..N {
            if a[i][j].magnitude() > a[j][j].magnitude() {
                a.swap(i, j);
                b.swap(i, j);
            }
        }
        let is_usable = a[j][j].magnitude() > T::default();
        if !is_usable || is_small_pivot((Factors::Lu, N), |i, j| a[i][j], j) {
            return false;
        }
        for i in j + 1..N {
            let (factor, row, side) = (a[i][j] / a[j][j], a[j], b[j]);
            (j + 1..N).for_each(|column| a[i][column] -= factor * row[column]);
            (0..K).for_each(|column| b[i][column] -= factor * side[column]);
        }
    }
    for i in (0..N).rev() {
        let mut side = b[i];
        for known in i + 1..N {
            (0..K).for_each(|column| side[column] -= a[i][known] * b[known][column]);
        }
        (0..K).for_each(|column| b[i][column] = side[column] / a[i][i]);
    }
    true
}

/// Puts the Cholesky factor of `a` in `lower`, which holds zeros. Returns whether the pivots were
/// sound.
#[inline(always)]
fn factor<T: Real, const N: usize>(a: &[[T; N]; N], lower: &mut [[T; N]; N]) -> bool {
    for j in 0..N {
        let rest = |lower: &[[T; N]; N], i: usize| {
            (0..j).fold(a[i][j], |rest, k| rest - lower[j][k] * lower[i][k])
        };
        let square = rest(lower, j);
        let is_positive = square > T::default();
        lower[j][j] = square.root();
        if !is_positive || is_small_pivot((Factors::Cholesky, N), |i, j| lower[j][i], j) {
            return false;
        }
        for i in j + 1..N {
            lower[i][j] = rest(lower, i) / lower[j][j];
        }
    }
    true
}

//! Telling a small pivot from one that is only rounding noise.
//!
//! Elimination gives the exact factors of a slightly different matrix, each of whose terms
//! `l[i, k] * u[k, m]` is off by about one rounding. With `y` a row of the inverse of `l` and `x` a
//! column of the inverse of `u`, that moves their pivot by `y[i] * l[i, k] * u[k, m] * x[m]` times
//! the rounding, as a share of itself. Scaling a row or a column changes none of these products.

use super::eliminate::{Factorisation, Failure, Outcome};
use crate::engine::cpu::Real;
use std::cmp::Reverse;

/// The most pivots of one matrix that are examined, since each takes a pass over the factors.
const MOST_SUSPECTS: usize = 8;
/// The passes that bring the scales of rows and of columns into agreement.
const BALANCING_PASSES: usize = 8;

/// What the square of a [`Factorisation`] holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Factors {
    Lu,
    /// The upper factor alone.
    Cholesky,
}

/// Whether pivot `j` of factors with so many rows could be noise, given their elements.
///
/// A pivot that is noise is far smaller than an element above it, or comes after such a pivot.
/// Several fairly small ones can magnify noise as much, hence the lower bound.
#[inline(always)]
pub(super) fn is_small_pivot<T: Real>(
    (factors, rows): (Factors, usize),
    at: impl Fn(usize, usize) -> T,
    j: usize,
) -> bool {
    let small = (T::EPSILON.sqrt() * rows as f64).clamp(1e-4, 1.0 / 16.0);
    let small = T::nearest(if factors == Factors::Lu { small } else { small.sqrt() });
    let pivot = at(j, j).magnitude();
    (0..j).any(|k| at(k, j).magnitude() * small > pivot)
}

impl<T: Real> Factorisation<'_, T> {
    /// Fails if rounding alone could have made one of the pivots.
    #[inline]
    pub fn require_pivots(&self, factors: Factors) -> Outcome {
        let is_small = |j: usize| is_small_pivot((factors, self.rows), |i, j| self.at(i, j), j);
        match (1..self.rows).find(|&j| is_small(j)) {
            Some(first) => self.examine(first, &is_small, factors),
            None => Ok(()),
        }
    }

    /// Examines those pivots, from `first` on, that are the likeliest to be noise.
    #[cold]
    fn examine(&self, first: usize, is_small: &dyn Fn(usize) -> bool, factors: Factors) -> Outcome {
        let mut suspects: Vec<_> = (first..self.rows).collect();
        if suspects.len() > MOST_SUSPECTS {
            // The bits of floats that are not negative are in the order of their values.
            let rank = |j| (is_small(j), self.cancellation(j, factors).to_bits());
            suspects.sort_by_cached_key(|&j| Reverse(rank(j)));
        }
        let is_noise = |&j: &usize| {
            // A term is also rounded in each of the sums that it passes through.
            // The factor is the least that catches a graph's Laplacian, where all lean one way.
            let roundings = 2.0 + 0.75 * (j as f64).sqrt();
            let noise = roundings * T::EPSILON * self.sensitivity(j, factors);
            noise.is_finite() && noise >= 1.0
        };
        if suspects.iter().take(MOST_SUSPECTS).any(is_noise) { Err(Failure::Pivot) } else { Ok(()) }
    }

    /// How many times larger than pivot `j` are the terms that were subtracted from it.
    fn cancellation(&self, j: usize, factors: Factors) -> f64 {
        let share = |k: usize| self.at(k, j).widened() / self.at(j, j).widened();
        let term = |k: usize| match factors {
            Factors::Lu => (self.at(j, k).widened() * share(k)).abs(),
            Factors::Cholesky => share(k) * share(k),
        };
        (0..j).map(term).sum()
    }

    /// The root of the sum of squares of the products by which roundings change pivot `j`.
    fn sensitivity(&self, j: usize, factors: Factors) -> f64 {
        let row = |i: usize| &self.elements[i * self.width..][..=j];
        // Here `x` ends in 1. Each of `lengths` is that of a row of `u` times `x`, over the pivot.
        let (mut x, mut lengths) = (vec![1.0; j + 1], vec![1.0; j + 1]);
        let pivot = self.at(j, j).widened().abs();
        for k in (0..j).rev() {
            let sum = sum_pairs(&row(k)[k + 1..], &x[k + 1..], |u, x| u * x);
            x[k] = -sum / self.at(k, k).widened();
            // Dividing by the size of the terms keeps their squares in range.
            let size = sum_pairs(&row(k)[k..], &x[k..], |u, x| (u * x).abs());
            let unit = 1.0 / size.max(f64::MIN_POSITIVE);
            let squares = sum_pairs(&row(k)[k..], &x[k..], |u, x| (u * x * unit).powi(2));
            lengths[k] = squares.sqrt() * size / pivot;
        }
        if factors == Factors::Cholesky {
            // Here `y` is `x`, and an error lies on both sides of the diagonal.
            return (2.0 * lengths.iter().map(|length| length.powi(4)).sum::<f64>()).sqrt();
        }
        let (mut y, mut squares) = (vec![0.0; j + 1], 0.0);
        y[j] = 1.0;
        for i in (0..=j).rev() {
            let (lower, own) = (&row(i)[..i], y[i]);
            y.iter_mut().zip(lower).for_each(|(y, l)| *y -= own * l.widened());
            squares += sum_pairs(lower, &lengths[..i], |l, length| (own * l * length).powi(2));
            squares += (own * lengths[i]).powi(2);
        }
        squares.sqrt()
    }

    /// Multiplies each row by the power of two that brings the square's rows to a like scale,
    /// whatever the scales of its columns. Without that, a large row can win a pivot with what is
    /// for it a tiny element, and swamp the others.
    #[cold]
    pub fn balance_rows(&mut self) {
        let n = self.rows;
        // For the rows and the columns, the mean exponent that the others leave unexplained.
        let mut exponents = [vec![0.0; n], vec![0.0; n]];
        for side in (0..2 * BALANCING_PASSES).map(|pass| pass % 2) {
            let mut sums = vec![(0.0, 0.0); n];
            for place in (0..n).flat_map(|i| (0..n).map(move |j| [i, j])) {
                let size = self.at(place[0], place[1]).widened().abs();
                if size.is_normal() {
                    let exponent = (size.to_bits() >> 52) as f64 - 1023.0;
                    let (sum, count) = &mut sums[place[side]];
                    *sum += exponent - exponents[1 - side][place[1 - side]];
                    *count += 1.0;
                }
            }
            exponents[side] = sums.iter().map(|&(sum, count)| sum / f64::max(count, 1.0)).collect();
        }
        for (row, exponent) in self.elements.chunks_exact_mut(self.width).zip(&exponents[0]) {
            let scale = 2f64.powi(-exponent.round().clamp(-1022.0, 1022.0) as i32);
            row.iter_mut().for_each(|x| *x = T::nearest(x.widened() * scale));
        }
    }
}

/// The sum of `term` over the pairs, in lanes that vectorise.
#[inline(always)]
fn sum_pairs<T: Real>(a: &[T], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_groups.iter().zip(b_groups) {
        (0..8).for_each(|lane| sums[lane] += term(a[lane].widened(), b[lane]));
    }
    a_rest.iter().zip(b_rest).map(|(a, &b)| term(a.widened(), b)).chain(sums).sum()
}

//! A real signal of even length, transformed as a complex one of half the length: its even samples
//! are the real parts, and its odd ones the imaginary parts.
//!
//! `realfft` does the same, but it takes one row at a time, and separates the two halves without wide
//! vectors. This is up to twice as quick.

use super::plans::root_of_unity;
use super::slices::Slot;
use crate::engine::cpu::Real;
use crate::engine::vectorized;
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};
use std::mem::MaybeUninit;
use std::sync::Arc;

pub(super) struct Halved<T> {
    pub complex: Arc<dyn Fft<T>>,
    /// The [`weight`] of each frequency but the first and the last.
    weights: Vec<Complex<T>>,
}

impl<T: Real + FftNum> Halved<T> {
    pub fn new(n: usize) -> Self {
        let weight = |k: usize| {
            let Complex { re, im } = weight(root_of_unity(k, n));
            Complex::new(T::nearest(re), T::nearest(im))
        };
        let complex = FftPlanner::new().plan_fft_forward(n / 2);
        Self { complex, weights: (1..n / 2).map(weight).collect() }
    }

    /// Turns rows of the complex transform into rows of the real one, which are longer by one.
    pub fn separate(&self, halves: &[Complex<T>], spectra: &mut [Slot<T>]) {
        let (weights, half) = (&self.weights[..], self.weights.len() + 1);
        assert!(halves.len().is_multiple_of(half));
        assert_eq!(halves.len() / half * (half + 1), spectra.len());
        vectorized(
            #[inline(always)]
            |_| {
                for (row, out) in halves.chunks_exact(half).zip(spectra.chunks_exact_mut(half + 1))
                {
                    separate_row(row, weights, out);
                }
            },
        );
    }
}

#[inline(always)]
fn separate_row<T: Real + FftNum>(row: &[Complex<T>], weights: &[Complex<T>], out: &mut [Slot<T>]) {
    [out[0], out[row.len()]] = first_and_last(row[0]).map(MaybeUninit::new);
    let pairs = row[1..].iter().zip(row[1..].iter().rev());
    for ((out, (&own, &opposite)), &weight) in out[1..].iter_mut().zip(pairs).zip(weights) {
        out.write(mixed(own, opposite, weight));
    }
}

/// The two frequencies of the real transform that follow from the first of the complex one.
#[inline(always)]
pub(super) fn first_and_last<T: Real + FftNum>(first: Complex<T>) -> [Complex<T>; 2] {
    [first.re + first.im, first.re - first.im].map(|re| Complex::new(re, T::default()))
}

/// Any other frequency, from its own in the complex transform and the opposite one.
#[inline(always)]
pub(super) fn mixed<T: FftNum>(
    own: Complex<T>,
    opposite: Complex<T>,
    weight: Complex<T>,
) -> Complex<T> {
    opposite.conj() + weight * (own - opposite.conj())
}

/// `(1 - i root) / 2`, for the frequency's root of unity.
#[inline(always)]
pub(super) fn weight<T: Real + FftNum>(root: Complex<T>) -> Complex<T> {
    Complex::new(T::nearest(1.0) + root.im, -root.re) * T::nearest(0.5)
}

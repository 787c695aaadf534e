//! A real signal of even length, transformed as a complex one of half the length: its even samples
//! are the real parts, and its odd ones the imaginary parts.
//!
//! `realfft` does the same, but it takes one row at a time, and separates the two halves without wide
//! vectors. This is up to twice as quick.

use crate::engine::cpu::Real;
use crate::engine::vectorized;
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};
use std::mem::MaybeUninit;
use std::sync::Arc;

pub(super) struct Halved<T> {
    pub complex: Arc<dyn Fft<T>>,
    /// For each frequency but the first and the last, `(1 - i exp(-2 pi i k / n)) / 2`.
    weights: Vec<Complex<T>>,
}

impl<T: Real + FftNum> Halved<T> {
    pub fn new(n: usize) -> Self {
        let weight = |k: usize| {
            let (sine, cosine) = (std::f64::consts::TAU * k as f64 / n as f64).sin_cos();
            Complex::new(T::nearest(0.5 - 0.5 * sine), T::nearest(-0.5 * cosine))
        };
        let complex = FftPlanner::new().plan_fft_forward(n / 2);
        Self { complex, weights: (1..n / 2).map(weight).collect() }
    }

    /// Turns rows of the complex transform into rows of the real one, which are longer by one.
    pub fn separate(&self, halves: &[Complex<T>], spectra: &mut [MaybeUninit<T>]) {
        let (weights, half) = (&self.weights[..], self.weights.len() + 1);
        assert!(halves.len().is_multiple_of(half));
        assert_eq!(halves.len() / half * (half + 1) * 2, spectra.len());
        let (spectra, _) = spectra.as_chunks_mut::<2>();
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
fn separate_row<T: Real + FftNum>(
    row: &[Complex<T>],
    weights: &[Complex<T>],
    out: &mut [[MaybeUninit<T>; 2]],
) {
    let (first, rest) = (row[0], &row[1..]);
    let parts = |re: T, im: T| [MaybeUninit::new(re), MaybeUninit::new(im)];
    out[0] = parts(first.re + first.im, T::default());
    out[row.len()] = parts(first.re - first.im, T::default());
    let pairs = rest.iter().zip(rest.iter().rev());
    for ((out, (own, opposite)), weight) in out[1..].iter_mut().zip(pairs).zip(weights) {
        let Complex { re, im } = opposite.conj() + weight * (own - opposite.conj());
        *out = parts(re, im);
    }
}

//! The plan for each kind and length of transform, which holds its twiddle factors.

use super::halved::Halved;
use crate::engine::cpu::Real;
use crate::engine::memory::{admit, kept_plan};
use crate::engine::{Result, Site};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use std::any::Any;
use std::sync::Arc;

/// The direction is in the type, since a plan is kept under its type and its length.
struct ComplexPlan<T, const INVERSE: bool>(Arc<dyn Fft<T>>);

pub(super) fn complex<T: FftNum>(
    len: usize,
    inverse: bool,
    site: &Site,
) -> Result<Arc<dyn Fft<T>>> {
    fn directed<T: FftNum, const INVERSE: bool>(
        len: usize,
        site: &Site,
    ) -> Result<Arc<dyn Fft<T>>> {
        let direction = if INVERSE { FftDirection::Inverse } else { FftDirection::Forward };
        let make = || ComplexPlan::<T, INVERSE>(FftPlanner::new().plan_fft(len, direction));
        Ok(plan::<T, _>(len, site, make)?.0.clone())
    }
    if inverse { directed::<T, true>(len, site) } else { directed::<T, false>(len, site) }
}

pub(super) fn halved<T: Real + FftNum>(len: usize, site: &Site) -> Result<Arc<Halved<T>>> {
    plan::<T, _>(len / 2, site, || Halved::new(len))
}

pub(super) fn real<T: FftNum>(len: usize, site: &Site) -> Result<Arc<Arc<dyn RealToComplex<T>>>> {
    plan::<T, _>(len, site, || RealFftPlanner::new().plan_fft_forward(len))
}

pub(super) fn real_inverse<T: FftNum>(
    len: usize,
    site: &Site,
) -> Result<Arc<Arc<dyn ComplexToReal<T>>>> {
    plan::<T, _>(len, site, || RealFftPlanner::new().plan_fft_inverse(len))
}

/// The matrix `[len, len / 2 + 1, 2]` whose product with a real signal is its transform.
pub(super) fn real_matrix<T: Real>(len: usize, site: &Site) -> Result<Arc<Vec<T>>> {
    kept_plan(len, || {
        let row = |j: usize| (0..=len / 2).map(move |k| root_of_unity(j * k % len, len));
        let matrix: Vec<_> =
            (0..len).flat_map(row).flat_map(|z| [z.re, z.im].map(T::nearest)).collect();
        let bytes = size_of_val(&matrix[..]);
        admit(bytes, site).map(|()| (matrix, bytes))
    })
}

/// `exp(-2 pi i power / order)`.
pub(super) fn root_of_unity(power: usize, order: usize) -> Complex<f64> {
    let (sine, cosine) = (std::f64::consts::TAU * power as f64 / order as f64).sin_cos();
    Complex::new(cosine, -sine)
}

/// A planner holds on to every plan that it has made, so `make` uses one of its own.
fn plan<T, P: Any + Send + Sync>(
    len: usize,
    site: &Site,
    make: impl FnOnce() -> P,
) -> Result<Arc<P>> {
    kept_plan(len, || {
        let bytes = estimated_bytes::<T>(len);
        admit(bytes, site).map(|()| (make(), bytes))
    })
}

/// A plan does not tell its size. It has about one factor for each element, or if its length has a
/// large prime factor, those of a convolution that is up to four times as long.
fn estimated_bytes<T>(len: usize) -> usize {
    let mut rest = len;
    for prime in [2, 3, 5, 7, 11] {
        while rest > 1 && rest.is_multiple_of(prime) {
            rest /= prime;
        }
    }
    let factors = len.saturating_mul(2).saturating_add(rest.saturating_mul(8));
    factors.saturating_mul(size_of::<Complex<T>>()).saturating_add(1024)
}

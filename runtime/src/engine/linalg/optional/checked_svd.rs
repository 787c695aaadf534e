//! faer's SVD, guarded against two faults that it has in version 0.24.
//!
//! Its divide and conquer can give factors that are wrong in the fourth digit, or out of order, for
//! a matrix of low rank. So they are checked, and QR iteration takes over if they fail. That in turn
//! can stall on rounding errors when singular values repeat. It is then given a multiple of the
//! matrix, which rounds another way.

use super::workspace::{Columns, Field, Stack, multiply, no_convergence};
use crate::engine::cpu::Real;
use crate::engine::{Result, Site};
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{self, ComputeSvdVectors::Thin, SvdParams};
use faer::{Accum, Auto, MatMut, MatRef, Par, Spec};

/// From this size on, divide and conquer is quicker than QR iteration.
const DIVIDED_FROM: usize = 128;
/// QR iteration stalls on about one in 500 of the matrices that are hardest for it.
const ATTEMPTS: usize = 6;
/// What the matrix is multiplied by between attempts. Any number that is no power of two would do.
const RESCALING: f64 = 0.87;
/// The random vectors that factors are checked on. An error hides only if all of them miss it.
const PROBES: usize = 4;
/// The error that factors may have, in the Frobenius norm, in roundings for each column. Right ones
/// have about one.
const MOST_ROUNDINGS: f64 = 8.0;

/// The factors of `u diag(s) v^T`, where `s` is one column.
pub(super) struct Factors<M> {
    pub u: M,
    pub s: M,
    pub v: M,
}

/// The memory for decomposing matrices of one shape, which is not wide.
pub(super) struct CheckedSvd<T> {
    /// The matrix to decompose. It must be finite, with its largest element near 1.
    pub input: Columns<T>,
    stack: Stack,
}

fn parameters<T: Field>(recursion_threshold: usize) -> Spec<SvdParams, T> {
    // faer must not take its own QR, for the reason that `qr` gives.
    let qr_ratio_threshold = f64::INFINITY;
    SvdParams { qr_ratio_threshold, recursion_threshold, ..Auto::<T>::auto() }.into()
}

impl<T: Field> CheckedSvd<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        let input = Columns::new(rows, columns, site)?;
        let needed =
            svd::svd_scratch::<T>(rows, columns, Thin, Thin, Par::Seq, parameters(DIVIDED_FROM));
        Ok(Self { input, stack: Stack::new(needed, site)? })
    }

    pub fn decompose(&mut self, mut factors: Factors<MatMut<'_, T>>, site: &Site) -> Result<()> {
        if factors.s.nrows() >= DIVIDED_FROM && self.converges(&mut factors, DIVIDED_FROM) {
            sort(&mut factors);
            if are_right(self.input.view(), &factors, site)? {
                return Ok(());
            }
        }
        let mut scale = 1.0;
        for _ in 0..ATTEMPTS {
            if self.converges(&mut factors, usize::MAX) {
                multiply(factors.s, 1.0 / scale);
                return Ok(());
            }
            multiply(self.input.view_mut(), RESCALING);
            scale *= RESCALING;
        }
        Err(no_convergence(site))
    }

    fn converges(&mut self, factors: &mut Factors<MatMut<'_, T>>, divided_from: usize) -> bool {
        let (u, v) = (Some(factors.u.as_mut()), Some(factors.v.as_mut()));
        let s = factors.s.as_mut().col_mut(0).as_diagonal_mut();
        let (input, stack) = (self.input.view(), self.stack.get());
        svd::svd(input, s, u, v, Par::Seq, stack, parameters(divided_from)).is_ok()
    }
}

/// Puts values that are nearly in order into it, from the greatest down.
fn sort<T: Field>(Factors { u, s, v }: &mut Factors<MatMut<'_, T>>) {
    for next in 1..s.nrows() {
        let mut j = next;
        while j > 0 && s[(j - 1, 0)] < s[(j, 0)] {
            for factor in [u.as_mut(), s.as_mut().transpose_mut(), v.as_mut()] {
                faer::perm::swap_cols_idx(factor, j - 1, j);
            }
            j -= 1;
        }
    }
}

/// Whether the vectors are orthonormal and the factors multiply to `a`, as far as products with a
/// few vectors show.
fn are_right<T: Field>(
    a: MatRef<'_, T>,
    factors: &Factors<MatMut<'_, T>>,
    site: &Site,
) -> Result<bool> {
    let (u, s, v, n) = (factors.u.as_ref(), &factors.s, factors.v.as_ref(), a.ncols());
    let product = |a: MatRef<'_, T>, b: &Columns<T>| -> Result<_> {
        let mut c = Columns::<T>::new(a.nrows(), PROBES, site)?;
        matmul(c.view_mut(), Accum::Replace, a, b.view(), T::nearest(1.0), Par::Seq);
        Ok(c)
    };
    let is_near = |a: &Columns<T>, b: &Columns<T>, unit: f64| {
        let pairs = (0..PROBES).flat_map(|j| a.view().col(j).iter().zip(b.view().col(j).iter()));
        let squares: f64 = pairs.map(|(a, b)| (a.widened() - b.widened()).powi(2)).sum();
        (squares / PROBES as f64).sqrt() <= MOST_ROUNDINGS * n as f64 * <T as Real>::EPSILON * unit
    };
    let (mut probes, mut state) = (Columns::<T>::new(n, PROBES, site)?, 1u64);
    for probe in probes.view_mut().col_iter_mut().flat_map(|column| column.iter_mut()) {
        // The generator of Knuth's MMIX, scaled to a variance of 1.
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        *probe = T::nearest(state as i64 as f64 / i64::MAX as f64 * 3f64.sqrt());
    }
    for vectors in [u, v] {
        if !is_near(&product(vectors.transpose(), &product(vectors, &probes)?)?, &probes, 1.0) {
            return Ok(false);
        }
    }
    let mut weighted = product(v.transpose(), &probes)?;
    (0..n).for_each(|i| multiply(weighted.view_mut().subrows_mut(i, 1), s[(i, 0)].widened()));
    let is_product = is_near(&product(u, &weighted)?, &product(a, &probes)?, s[(0, 0)].widened());
    Ok(is_product && s[(n - 1, 0)] >= T::default())
}

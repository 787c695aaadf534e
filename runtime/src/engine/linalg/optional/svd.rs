//! The thin singular value decomposition.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::qr::{Qr, Times};
use super::workspace::{
    Columns, Field, Stack, copy, fill_with_nan, leans_negative, multiply, no_convergence, result,
};
use crate::element::with_type;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::svd::{self, ComputeSvdVectors::Thin, SvdParams};
use faer::{Auto, MatRef, Par, Spec};

/// From this size on, the bidiagonal matrix is divided and conquered. Below it, QR iteration has
/// less to set up.
const DIVIDED_FROM: usize = 32;

/// `[u, s, vt]` of each matrix. The element of greatest magnitude in each row of `vt` is positive.
/// A matrix with an element that is not finite gives NaNs.
pub fn svd<'o>(
    a: &Array<'_>,
    u: Out<'o>,
    s: Out<'o>,
    vt: Out<'o>,
    site: &Site,
) -> Result<[Array<'o>; 3]> {
    with_type!(a.dtype(), float T => {
        let matrices = Matrices::<T>::of(a);
        let [items, m, n] = matrices.sizes();
        let k = m.min(n);
        if k == 0 {
            return Ok(zeros([u, s, vt]));
        }
        let (workspace, time) = (|| Svd::<T>::new(m, n, site), 1000 + nanoseconds(m, n, 30 * k + 1000));
        for_items::<T, _, 3>(items, time, [u, s, vt], workspace, |svd, item, [u, s, vt]| {
            let Some(factors) = svd.of(matrices.get(item), site)? else {
                return fill_with_nan([u, s, vt]);
            };
            copy(factors.u, result(u, m, k));
            copy(factors.s, result(s, k, 1));
            copy(factors.v.transpose(), result(vt, k, n));
            Ok(())
        })
    })
}

/// A matrix as `u diag(s) v^T`, where `s` is one column.
pub(super) struct Factors<'a, T> {
    pub u: MatRef<'a, T>,
    pub s: MatRef<'a, T>,
    pub v: MatRef<'a, T>,
}

/// The memory for decomposing matrices of one shape. A wide one is decomposed as its transpose.
pub(super) struct Svd<T> {
    /// Reduces a matrix that is far from square to a triangle first.
    qr: Option<Qr<T>>,
    /// What faer decomposes.
    input: Columns<T>,
    long_vectors: Columns<T>,
    values: Columns<T>,
    short_vectors: Columns<T>,
    stack: Stack,
}

fn parameters<T: Field>() -> Spec<SvdParams, T> {
    // faer must not take its own QR, for the reason that `qr` gives.
    let (qr_ratio_threshold, recursion_threshold) = (f64::INFINITY, DIVIDED_FROM);
    SvdParams { qr_ratio_threshold, recursion_threshold, ..Auto::<T>::auto() }.into()
}

impl<T: Field> Svd<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        let (long, short) = (rows.max(columns), rows.min(columns));
        let qr = (long / 2 >= short).then(|| Qr::new(long, short, site)).transpose()?;
        let kept = if qr.is_some() { short } else { long };
        Ok(Self {
            qr,
            input: Columns::new(kept, short, site)?,
            long_vectors: Columns::new(long, short, site)?,
            values: Columns::new(short, 1, site)?,
            short_vectors: Columns::new(short, short, site)?,
            stack: Stack::new(
                svd::svd_scratch::<T>(kept, short, Thin, Thin, Par::Seq, parameters()),
                site,
            )?,
        })
    }

    /// `None` if an element is not finite.
    pub fn of(&mut self, a: MatRef<'_, T>, site: &Site) -> Result<Option<Factors<'_, T>>> {
        let is_wide = a.nrows() < a.ncols();
        let first = self.qr.as_mut().map_or(&mut self.input, |qr| &mut qr.matrix);
        copy(if is_wide { a.transpose() } else { a }, first.view_mut());
        let Some(scale) = first.normalise() else { return Ok(None) };
        if let Some(qr) = &mut self.qr {
            qr.factor(site)?;
            qr.write_r(self.input.view_mut());
        }
        let (input, values) = (self.input.view(), self.values.view_mut().col_mut(0));
        let (top, mut bottom) = self.long_vectors.view_mut().split_at_row_mut(input.nrows());
        let (short, stack) = (self.short_vectors.view_mut(), self.stack.get());
        svd::svd(input, values.as_diagonal_mut(), Some(top), Some(short), Par::Seq, stack, parameters())
            .map_err(|_| no_convergence(site))?;
        if let Some(qr) = &self.qr {
            bottom.fill(T::default());
            qr.multiply(Times::Q, self.long_vectors.view_mut(), site)?;
        }
        multiply(self.values.view_mut(), 1.0 / scale);

        let (long, short) = (&mut self.long_vectors, &mut self.short_vectors);
        let (u, v) = if is_wide { (short, long) } else { (long, short) };
        for j in 0..input.ncols() {
            if leans_negative(v.view().col(j)) {
                multiply(u.view_mut().subcols_mut(j, 1), -1.0);
                multiply(v.view_mut().subcols_mut(j, 1), -1.0);
            }
        }
        Ok(Some(Factors { u: u.view(), s: self.values.view(), v: v.view() }))
    }
}

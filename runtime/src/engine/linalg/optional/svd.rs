//! The thin singular value decomposition.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::checked_svd::{CheckedSvd, Factors};
use super::qr::{Qr, Times};
use super::workspace::{Columns, Field, copy, fill_with_nan, leans_negative, multiply, result};
use crate::element::with_type;
use crate::engine::{Array, Out, Result, Site};
use faer::MatRef;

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

/// The memory for decomposing matrices of one shape. A wide one is decomposed as its transpose.
pub(super) struct Svd<T> {
    /// Reduces a matrix that is far from square to a triangle first.
    qr: Option<Qr<T>>,
    core: CheckedSvd<T>,
    long_vectors: Columns<T>,
    values: Columns<T>,
    short_vectors: Columns<T>,
}

impl<T: Field> Svd<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        let (long, short) = (rows.max(columns), rows.min(columns));
        let qr = (long / 2 >= short).then(|| Qr::new(long, short, site)).transpose()?;
        let kept = if qr.is_some() { short } else { long };
        Ok(Self {
            qr,
            core: CheckedSvd::new(kept, short, site)?,
            long_vectors: Columns::new(long, short, site)?,
            values: Columns::new(short, 1, site)?,
            short_vectors: Columns::new(short, short, site)?,
        })
    }

    /// `None` if an element is not finite.
    pub fn of(&mut self, a: MatRef<'_, T>, site: &Site) -> Result<Option<Factors<MatRef<'_, T>>>> {
        let is_wide = a.nrows() < a.ncols();
        let first = self.qr.as_mut().map_or(&mut self.core.input, |qr| &mut qr.matrix);
        copy(if is_wide { a.transpose() } else { a }, first.view_mut());
        let Some(scale) = first.normalise() else { return Ok(None) };
        if let Some(qr) = &mut self.qr {
            qr.factor(site)?;
            qr.write_r(self.core.input.view_mut());
        }
        let (kept, count) = self.core.input.view().shape();
        let (u, mut bottom) = self.long_vectors.view_mut().split_at_row_mut(kept);
        let (s, v) = (self.values.view_mut(), self.short_vectors.view_mut());
        self.core.decompose(Factors { u, s, v }, site)?;
        if let Some(qr) = &self.qr {
            bottom.fill(T::default());
            qr.multiply(Times::Q, self.long_vectors.view_mut(), site)?;
        }
        multiply(self.values.view_mut(), 1.0 / scale);

        let (long, short) = (&mut self.long_vectors, &mut self.short_vectors);
        let (u, v) = if is_wide { (short, long) } else { (long, short) };
        for j in 0..count {
            if leans_negative(v.view().col(j)) {
                multiply(u.view_mut().subcols_mut(j, 1), -1.0);
                multiply(v.view_mut().subcols_mut(j, 1), -1.0);
            }
        }
        Ok(Some(Factors { u: u.view(), s: self.values.view(), v: v.view() }))
    }
}

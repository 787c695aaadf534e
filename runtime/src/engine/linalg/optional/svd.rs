//! The thin singular value decomposition.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::divide::Band;
use super::qr::Qr;
use super::reflectors::{Reflectors, Times, triangles_for};
use super::secular::Poles;
use super::workspace::{Columns, Field, Stack, copy, fill_with_nan, result};
use crate::element::with_type;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::svd::bidiag::{bidiag_in_place, bidiag_in_place_scratch};
use faer::{MatRef, Par};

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
        let (workspace, time) = (|| Svd::<T>::new(m, n, site), 1000 + nanoseconds(m, n, 6 * k + 2000));
        for_items::<T, _, 3>(items, time, [u, s, vt], workspace, |svd, item, [u, s, vt]| {
            let Some(factors) = svd.of(matrices.get(item), site)? else {
                return fill_with_nan([u, s, vt]);
            };
            copy(factors.u, result(u, m, k));
            s.copy_from_slice(factors.s);
            copy(factors.v.transpose(), result(vt, k, n));
            Ok(())
        })
    })
}

/// A matrix as `u diag(s) v^T`.
pub(super) struct Factors<'a, T> {
    pub u: MatRef<'a, T>,
    pub s: &'a [T],
    pub v: MatRef<'a, T>,
}

/// The memory for decomposing matrices of one shape. A wide one is decomposed as its transpose.
pub(super) struct Svd<T> {
    /// Reduces a matrix that is far from square to a triangle first.
    qr: Option<Qr<T>>,
    /// It is reduced to a bidiagonal matrix, with reflectors below that and to the right of it.
    matrix: Columns<T>,
    triangles: [Columns<T>; 2],
    stack: Stack,
    band: Band<T>,
    long_vectors: Columns<T>,
    values: Scratch<T>,
    short_vectors: Columns<T>,
}

impl<T: Field> Svd<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        let (long, n) = (rows.max(columns), rows.min(columns));
        let qr = (long / 2 >= n).then(|| Qr::new(long, n, site)).transpose()?;
        let m = if qr.is_some() { n } else { long };
        Ok(Self {
            qr,
            matrix: Columns::new(m, n, site)?,
            triangles: [triangles_for(m, n, site)?, triangles_for(m, n, site)?],
            stack: Stack::new(
                bidiag_in_place_scratch::<T>(m, n, Par::Seq, Default::default()),
                site,
            )?,
            band: Band::new(Poles::SingularValues, n, site)?,
            long_vectors: Columns::new(long, n, site)?,
            values: Scratch::zeroed(n, site)?,
            short_vectors: Columns::new(n, n, site)?,
        })
    }

    /// `None` if an element is not finite.
    pub fn of(&mut self, a: MatRef<'_, T>, site: &Site) -> Result<Option<Factors<'_, T>>> {
        let is_wide = a.nrows() < a.ncols();
        let first = self.qr.as_mut().map_or(&mut self.matrix, |qr| &mut qr.matrix);
        copy(if is_wide { a.transpose() } else { a }, first.view_mut());
        let Some(scale) = first.normalise() else { return Ok(None) };
        if let Some(qr) = &mut self.qr {
            qr.factor(site)?;
            qr.write_r(self.matrix.view_mut());
        }
        self.decompose_matrix(scale, site)?;
        if let Some(qr) = &self.qr {
            qr.reflectors().multiply(Times::Q, self.long_vectors.view_mut(), site)?;
        }
        let (long, short) = (&mut self.long_vectors, &mut self.short_vectors);
        let (u, v) = if is_wide { (short, long) } else { (long, short) };
        for j in 0..self.values.len() {
            if v.leans_negative(j) {
                u.negate(j);
                v.negate(j);
            }
        }
        Ok(Some(Factors { u: u.view(), s: &self.values, v: v.view() }))
    }

    /// Decomposes `matrix`, which has been multiplied by `scale`.
    fn decompose_matrix(&mut self, scale: f64, site: &Site) -> Result<()> {
        let ((m, n), [left, right]) = (self.matrix.view().shape(), &mut self.triangles);
        let (mut right, stack) = (right.view_mut().get_mut(.., 1..), self.stack.get());
        let matrix = self.matrix.view_mut();
        bidiag_in_place(
            matrix,
            left.view_mut(),
            right.as_mut(),
            Par::Seq,
            stack,
            Default::default(),
        );
        self.band.decompose(self.matrix.view())?;
        for (j, value) in self.values.iter_mut().enumerate() {
            let (scaled, short, long) = self.band.nth(n - 1 - j);
            *value = T::nearest(scaled / scale);
            self.short_vectors.column_mut(j).copy_from_slice(short);
            let (start, rest) = self.long_vectors.column_mut(j).split_at_mut(n);
            start.copy_from_slice(long);
            rest.fill(T::default());
        }
        let reflectors = Reflectors { vectors: self.matrix.view(), triangles: left.view() };
        reflectors.multiply(Times::Q, self.long_vectors.view_mut().get_mut(..m, ..), site)?;

        // The reflectors on the right are rows, which are quicker to apply as columns.
        let mut matrix = self.matrix.view_mut();
        (0..n).for_each(|j| (j + 1..n).for_each(|i| matrix[(i, j)] = matrix[(j, i)]));
        let vectors = self.matrix.view().get(1..n, ..n - 1);
        let reflectors = Reflectors { vectors, triangles: right.as_ref() };
        reflectors.multiply(Times::Q, self.short_vectors.view_mut().get_mut(1.., ..), site)
    }
}

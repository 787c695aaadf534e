//! Least squares. As in NumPy, the work is done in `f64` whatever the type, so that the rank of an
//! `f32` matrix is not lost in rounding.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::qr::Qr;
use super::reflectors::Times;
use super::svd::{Factors, Svd};
use super::triangular::{Triangle, substitute};
use super::workspace::{Columns, Field, copy, fill_with_nan, multiply, result};
use crate::element::with_type;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Accum, MatMut, MatRef, Par};

/// For each `[m, n]` matrix of `a` and `[m, k]` matrix of `b`, the shortest `x` that minimises the
/// length of `a x - b`. Singular values up to `rcond` times the greatest count as zero. An element
/// of `a` that is not finite gives NaNs.
pub fn lstsq<'o>(
    a: &Array<'_>,
    b: &Array<'_>,
    rcond: f64,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let [x] = with_type!(a.dtype(), float T => {
        let (a, b) = (Matrices::<T>::of(a), Matrices::<T>::of(b));
        let ([items, m, n], [.., k]) = (a.sizes(), b.sizes());
        assert_eq!(b.sizes(), [items, m, k]);
        if m.min(n).min(k) == 0 {
            zeros([out])
        } else {
            let workspace = || LeastSquares::new([m, n, k], rcond, site);
            let time = 500 + nanoseconds(m, n + k, 4 * m.min(n));
            for_items(items, time, [out], workspace, |system, item, [x]| {
                system.solve(a.get(item), b.get(item), x, site)
            })?
        }
    });
    Ok(x)
}

/// The memory for solving systems of one shape.
struct LeastSquares {
    /// Of the matrix, or of its transpose if it is wide.
    qr: Qr<f64>,
    /// The right-hand sides, which become the solutions.
    sides: Columns<f64>,
    r: Columns<f64>,
    inverse: Columns<f64>,
    /// Made for the first matrix whose rank is in doubt, with room for one product.
    svd: Option<(Svd<f64>, Columns<f64>)>,
    rcond: f64,
}

impl LeastSquares {
    fn new([m, n, k]: [usize; 3], rcond: f64, site: &Site) -> Result<Self> {
        let (long, short) = (m.max(n), m.min(n));
        Ok(Self {
            qr: Qr::new(long, short, site)?,
            sides: Columns::new(long, k, site)?,
            r: Columns::new(short, short, site)?,
            inverse: Columns::new(short, short, site)?,
            svd: None,
            rcond,
        })
    }

    fn solve<T: Field>(
        &mut self,
        a: MatRef<'_, T>,
        b: MatRef<'_, T>,
        x: &mut [T],
        site: &Site,
    ) -> Result<()> {
        let ((m, n), is_wide) = (a.shape(), a.nrows() < a.ncols());
        copy(if is_wide { a.transpose() } else { a }, self.qr.matrix.view_mut());
        let Some(scale) = self.qr.matrix.normalise() else { return fill_with_nan([x]) };
        let (given, mut rest) = self.sides.view_mut().split_at_row_mut(m);
        copy(b, given);
        rest.fill(0.0);
        self.qr.factor(site)?;
        self.qr.write_r(self.r.view_mut());
        if is_wide {
            self.divide_by_r(true, site)?;
            self.qr.reflectors().multiply(Times::Q, self.sides.view_mut(), site)?;
        } else {
            self.qr.reflectors().multiply(Times::QTransposed, self.sides.view_mut(), site)?;
            self.divide_by_r(false, site)?;
        }
        multiply(self.sides.view_mut().get_mut(..n, ..), scale);
        copy(self.sides.view().get(..n, ..), result(x, n, b.ncols()));
        Ok(())
    }

    /// Multiplies the first rows of `sides` by the pseudoinverse of `r`, or of its transpose.
    fn divide_by_r(&mut self, transposed: bool, site: &Site) -> Result<()> {
        let (r, n) = (self.r.view(), self.r.view().nrows());
        let sides = self.sides.view_mut().get_mut(..n, ..);
        invert_upper_triangular(self.inverse.view_mut(), r, Par::Seq);
        // The product of these norms is at least the ratio of the extreme singular values.
        let condition = (r.squared_norm_l2() * self.inverse.view().squared_norm_l2()).sqrt();
        let matrix = if transposed { r.transpose() } else { r };
        if condition * self.rcond < 1.0 {
            return substitute(matrix, Triangle { lower: transposed, unit_diagonal: false }, sides);
        }
        let (svd, product) = match &mut self.svd {
            Some(made) => made,
            empty => empty.insert((Svd::new(n, n, site)?, Columns::new(n, sides.ncols(), site)?)),
        };
        let factors = svd.of(matrix, site)?.expect("a matrix of elements near 1 has a finite `r`");
        divide_by_factors(&factors, self.rcond, sides, product.view_mut());
        Ok(())
    }
}

fn divide_by_factors(
    Factors { u, s, v }: &Factors<'_, f64>,
    rcond: f64,
    sides: MatMut<'_, f64>,
    mut product: MatMut<'_, f64>,
) {
    matmul(product.as_mut(), Accum::Replace, u.transpose(), sides.as_ref(), 1.0, Par::Seq);
    for (i, &value) in s.iter().enumerate() {
        let weight = if value > rcond * s[0] { 1.0 / value } else { 0.0 };
        multiply(product.as_mut().subrows_mut(i, 1), weight);
    }
    matmul(sides, Accum::Replace, *v, product.as_ref(), 1.0, Par::Seq);
}

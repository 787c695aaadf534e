//! Householder's QR, with LAPACK's signs.
//!
//! faer's own QR drops a column whose new part is under `16 * rows * EPSILON` of its length, which
//! for a tall `f32` matrix is most of it. So the recursion is here, and faer supplies the reflectors.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::narrow::{NarrowQr, is_narrow};
use super::reflectors::{LEAF, Reflectors, Times, reflect, triangles_for};
use super::workspace::{Columns, Field, copy, keep_upper, result};
use crate::element::with_type;
use crate::engine::array::chunks;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::householder;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, Par};

/// `[q, r]` of each matrix, with as many columns in `q` as the shorter side has.
pub fn qr<'o>(a: &Array<'_>, q: Out<'o>, r: Out<'o>, site: &Site) -> Result<[Array<'o>; 2]> {
    with_type!(a.dtype(), float T => {
        let matrices = Matrices::<T>::of(a);
        let [items, m, n] = matrices.sizes();
        let k = m.min(n);
        if k == 0 {
            return Ok(zeros([q, r]));
        }
        let time = 300 + nanoseconds(m, n, 4 * k);
        if is_narrow(m, n) {
            return for_items(items, time, [q, r], || NarrowQr::<T>::new(m, n, site), |qr, item, results| {
                qr.factor(matrices.get(item), results);
                Ok(())
            });
        }
        let workspace = || Ok((Qr::<T>::new(m, n, site)?, Columns::new(m, k, site)?));
        for_items::<T, _, 2>(items, time, [q, r], workspace, |(qr, basis), item, [q, r]| {
            copy(matrices.get(item), qr.matrix.view_mut());
            qr.factor(site)?;
            qr.write_r(result(r, k, n));
            qr.write_q(basis, site)?;
            copy(basis.view(), result(q, m, k));
            Ok(())
        })
    })
}

pub(super) struct Qr<T> {
    /// Once it is factored, `r` is on and above the diagonal, and the reflectors are below it.
    pub matrix: Columns<T>,
    triangles: Columns<T>,
}

impl<T: Field> Qr<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        let triangles = triangles_for(rows, columns, site)?;
        Ok(Self { matrix: Columns::new(rows, columns, site)?, triangles })
    }

    pub fn reflectors(&self) -> Reflectors<'_, T> {
        Reflectors { vectors: self.matrix.view(), triangles: self.triangles.view() }
    }

    pub fn factor(&mut self, site: &Site) -> Result<()> {
        self.reflectors().blocks().try_for_each(|block| {
            let rest = self.matrix.view_mut().get_mut(block.start.., block.start..);
            let (mut panel, right) = rest.split_at_col_mut(block.len());
            let mut triangle = self.triangles.view_mut().get_mut(..block.len(), block);
            factor_panel(panel.as_mut(), triangle.as_mut(), site)?;
            reflect(panel.as_ref(), triangle.as_ref(), Times::QTransposed, right, site)
        })
    }

    pub fn write_r(&self, mut r: MatMut<'_, T>) {
        copy(self.matrix.view().get(..r.nrows(), ..), r.as_mut());
        keep_upper(r);
    }

    fn write_q(&self, q: &mut Columns<T>, site: &Site) -> Result<()> {
        q.set_identity();
        // The columns before a block are still zero on its rows.
        self.reflectors().blocks().rev().try_for_each(|block| {
            let columns = q.view_mut().get_mut(.., block.start..);
            self.reflectors().multiply_by_block(block, Times::Q, columns, site)
        })
    }
}

/// Turns a panel into reflectors, and fills their triangle.
fn factor_panel<T: Field>(
    mut panel: MatMut<'_, T>,
    mut triangle: MatMut<'_, T>,
    site: &Site,
) -> Result<()> {
    use BlockStructure::{Rectangular, StrictTriangularUpper};
    let width = panel.ncols();
    if width == 1 {
        let (mut head, tail) = panel.col_mut(0).split_at_row_mut(1);
        triangle[(0, 0)] = householder::make_householder_in_place(&mut head[0], tail).tau;
        return Ok(());
    }
    // The parts are single columns, or else two halves.
    let part = if width <= LEAF { 1 } else { width.div_ceil(2).next_multiple_of(LEAF) };
    for own in chunks(0..width, part) {
        let rest = panel.as_mut().get_mut(own.start.., own.start..);
        let (mut left, right) = rest.split_at_col_mut(own.len());
        let mut corner = triangle.as_mut().get_mut(own.clone(), own);
        factor_panel(left.as_mut(), corner.as_mut(), site)?;
        reflect(left.as_ref(), corner.as_ref(), Times::QTransposed, right, site)?;
    }
    // Above its diagonal the triangle holds the reflectors' inner products. Those within a part
    // are there already.
    let done = if part == 1 { 0 } else { part };
    let (top, bottom) = panel.as_ref().split_at_row(width);
    for j in done.max(1)..width {
        for i in 0..if part == 1 { j } else { part } {
            let sum = (j + 1..width).fold(top[(j, i)], |sum, k| sum + top[(k, i)] * top[(k, j)]);
            triangle[(i, j)] = sum;
        }
    }
    let one = T::nearest(1.0);
    if part == 1 {
        let (a, b, upper) = (bottom.transpose(), bottom, StrictTriangularUpper);
        triangular::matmul(
            triangle,
            upper,
            Accum::Add,
            a,
            Rectangular,
            b,
            Rectangular,
            one,
            Par::Seq,
        );
    } else {
        let (left, right) = bottom.split_at_col(part);
        matmul(
            triangle.get_mut(..part, part..),
            Accum::Add,
            left.transpose(),
            right,
            one,
            Par::Seq,
        );
    }
    Ok(())
}

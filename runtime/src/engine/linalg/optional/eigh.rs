//! The eigenvalues and eigenvectors of symmetric matrices.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::divide::Band;
use super::reflectors::{Reflectors, Times, triangles_for};
use super::secular::Poles;
use super::tridiagonal::Reduction;
use super::workspace::{Columns, Field, copy, fill_with_nan, result};
use crate::element::with_type;
use crate::engine::{Array, Out, Result, Site};
use faer::MatRef;

/// The rising eigenvalues of each matrix, and its eigenvectors as columns. Only the lower triangle
/// is read, and an element of it that is not finite gives NaNs. The element of greatest magnitude in
/// each vector is positive.
pub fn eigh<'o>(
    a: &Array<'_>,
    values: Out<'o>,
    vectors: Out<'o>,
    site: &Site,
) -> Result<[Array<'o>; 2]> {
    with_type!(a.dtype(), float T => {
        let matrices = Matrices::<T>::of(a);
        let [items, n, columns] = matrices.sizes();
        assert_eq!(n, columns);
        if n == 0 {
            return Ok(zeros([values, vectors]));
        }
        let (workspace, time) = (|| Eigh::<T>::new(n, site), 500 + nanoseconds(n, n, 3 * n + 1000));
        for_items(items, time, [values, vectors], workspace, |eigh, item, results| {
            eigh.decompose(matrices.get(item), results, site)
        })
    })
}

/// The memory for decomposing matrices of one size.
struct Eigh<T> {
    matrix: Reduction<T>,
    triangles: Columns<T>,
    band: Band<T>,
    vectors: Columns<T>,
}

impl<T: Field> Eigh<T> {
    fn new(n: usize, site: &Site) -> Result<Self> {
        Ok(Self {
            matrix: Reduction::new(n, site)?,
            triangles: triangles_for(n, n, site)?,
            band: Band::new(Poles::Eigenvalues, n, site)?,
            vectors: Columns::new(n, n, site)?,
        })
    }

    fn decompose(
        &mut self,
        a: MatRef<'_, T>,
        [values, vectors]: [&mut [T]; 2],
        site: &Site,
    ) -> Result<()> {
        let n = a.nrows();
        let Some(scale) = self.matrix.load(a) else { return fill_with_nan([values, vectors]) };
        let mut triangles = self.triangles.view_mut().get_mut(.., 1..);
        self.matrix.run(triangles.as_mut());
        self.band.decompose(self.matrix.view().transpose())?;
        for (j, value) in values.iter_mut().enumerate() {
            let (scaled, vector, _) = self.band.nth(j);
            *value = T::nearest(scaled / scale);
            self.vectors.column_mut(j).copy_from_slice(vector);
        }
        let reflectors = Reflectors {
            vectors: self.matrix.view().get(1.., ..n - 1),
            triangles: triangles.as_ref(),
        };
        reflectors.multiply(Times::Q, self.vectors.view_mut().get_mut(1.., ..), site)?;
        for j in 0..n {
            if self.vectors.leans_negative(j) {
                self.vectors.negate(j);
            }
        }
        copy(self.vectors.view(), result(vectors, n, n));
        Ok(())
    }
}

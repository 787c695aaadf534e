//! The eigenvalues and eigenvectors of symmetric matrices.

use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::workspace::{
    Columns, Field, Stack, copy, fill_with_nan, keep_upper, leans_negative, multiply,
    no_convergence, result,
};
use crate::element::with_type;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::{Auto, MatRef, Par, Spec};

/// From this size on, the tridiagonal matrix is divided and conquered. Below it, QR iteration has
/// less to set up.
const DIVIDED_FROM: usize = 64;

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
        let (workspace, time) = (|| Eigh::<T>::new(n, site), 500 + nanoseconds(n, n, 15 * n + 500));
        for_items(items, time, [values, vectors], workspace, |eigh, item, results| {
            eigh.decompose(matrices.get(item), results, site)
        })
    })
}

/// The memory for decomposing matrices of one size.
struct Eigh<T> {
    input: Columns<T>,
    vectors: Columns<T>,
    stack: Stack,
}

fn parameters<T: Field>() -> Spec<SelfAdjointEvdParams, T> {
    SelfAdjointEvdParams { recursion_threshold: DIVIDED_FROM, ..Auto::<T>::auto() }.into()
}

impl<T: Field> Eigh<T> {
    fn new(n: usize, site: &Site) -> Result<Self> {
        let (input, vectors) = (Columns::new(n, n, site)?, Columns::new(n, n, site)?);
        let needed =
            evd::self_adjoint_evd_scratch::<T>(n, ComputeEigenvectors::Yes, Par::Seq, parameters());
        Ok(Self { input, vectors, stack: Stack::new(needed, site)? })
    }

    fn decompose(
        &mut self,
        a: MatRef<'_, T>,
        [values, vectors]: [&mut [T]; 2],
        site: &Site,
    ) -> Result<()> {
        let n = a.nrows();
        copy(a, self.input.view_mut());
        keep_upper(self.input.view_mut().transpose_mut());
        let Some(scale) = self.input.normalise() else { return fill_with_nan([values, vectors]) };
        let diagonal = faer::ColMut::from_slice_mut(values).as_diagonal_mut();
        let (input, basis, stack) = (self.input.view(), self.vectors.view_mut(), self.stack.get());
        evd::self_adjoint_evd(input, diagonal, Some(basis), Par::Seq, stack, parameters())
            .map_err(|_| no_convergence(site))?;
        multiply(result(values, n, 1), 1.0 / scale);
        for j in 0..n {
            if leans_negative(self.vectors.view().col(j)) {
                multiply(self.vectors.view_mut().subcols_mut(j, 1), -1.0);
            }
        }
        copy(self.vectors.view(), result(vectors, n, n));
        Ok(())
    }
}

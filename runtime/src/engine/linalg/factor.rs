//! Linear systems and Cholesky factors, over a batch of matrices.

use super::eliminate::{Factorisation, Failure, Outcome};
use super::pivots::Factors;
use crate::element::with_type;
use crate::engine::cpu::Real;
use crate::engine::matmul::{Operand, Panels};
use crate::engine::memory::Scratch;
use crate::engine::threads::{self, SharedSlice, cut};
use crate::engine::{Array, Error, ErrorKind, Out, Result, Site};

/// Rows of at least this many elements are padded, so that they do not compete for sets of the
/// cache. On shorter ones, padding would take too large a share of it.
const PADDED_WIDTH: usize = 64;

/// Solves `a x = b` for each `[n, n]` matrix of `a` and `[n, k]` matrix of `b`, by elimination
/// with partial pivoting. A singular matrix is an error, and so is one with a pivot that is only
/// rounding noise.
pub fn solve<'o>(a: &Array<'_>, b: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let (a_matrices, b_matrices) = (Operand::of_matrices(a), Operand::of_matrices(b));
    let (n, k) = (a_matrices.rows.len, b_matrices.columns.len);
    assert!(a_matrices.columns.len == n && a.dtype() == b.dtype());
    assert_eq!(a.shape()[..a.shape().len() - 1], b.shape()[..b.shape().len() - 1]);
    with_type!(a.dtype(), float T => {
        let load = |matrix: &mut Factorisation<'_, T>, item| {
            // SAFETY: the item is in both batches, whose matrices have these sizes.
            unsafe {
                matrix.load(&a_matrices, item, 0, false);
                matrix.load(&b_matrices, item, n, false);
            }
        };
        let factor = |matrix: &mut Factorisation<'_, T>, item| {
            load(matrix, item);
            match matrix.solve(n..n + k) {
                // The scales of the rows may have chosen bad pivots.
                Err(Failure::Pivot) => {
                    load(matrix, item);
                    matrix.balance_rows();
                    matrix.solve(n..n + k)
                }
                outcome => outcome,
            }
        };
        let fault = "is singular";
        let job = FactorJob { matrices: &a_matrices, width: n + k, columns: k, fault };
        job.run(out, site, factor, |matrix, i, j| matrix.at(i, n + j))
    })
}

/// The lower Cholesky factor of each matrix, of which only the lower triangle is read. A matrix
/// that is not positive definite by more than rounding noise is an error.
pub fn cholesky<'o>(a: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let matrices = Operand::of_matrices(a);
    let n = matrices.rows.len;
    assert_eq!(matrices.columns.len, n);
    with_type!(a.dtype(), float T => {
        let factor = |matrix: &mut Factorisation<'_, T>, item| {
            // The work is done on the transpose, where eliminating runs along rows.
            // SAFETY: the item is in the batch, whose matrices are square.
            unsafe { matrix.load(&matrices, item, 0, true) };
            matrix.cholesky(0..n)?;
            matrix.require_pivots(Factors::Cholesky)
        };
        let fault = "is not positive definite";
        let job = FactorJob { matrices: &matrices, width: n, columns: n, fault };
        let lower = |matrix: &Factorisation<'_, T>, i, j| if j <= i { matrix.at(j, i) } else { 0.0 };
        job.run(out, site, factor, lower)
    })
}

/// A batch of square matrices, each of which yields `columns` columns of the result.
struct FactorJob<'a> {
    matrices: &'a Operand,
    /// The columns of the matrix that is worked on.
    width: usize,
    columns: usize,
    /// What the error says of a matrix that has no factor.
    fault: &'static str,
}

impl FactorJob<'_> {
    /// Calls `factor` on each item, and fills `out` from `result`. The error is that of the first
    /// item.
    fn run<'o, T: Real>(
        &self,
        mut out: Out<'o>,
        site: &Site,
        factor: impl Fn(&mut Factorisation<'_, T>, usize) -> Outcome + Sync,
        result: impl Fn(&Factorisation<'_, T>, usize, usize) -> T + Sync,
    ) -> Result<Array<'o>> {
        let (items, n) = (self.matrices.batch.len, self.matrices.rows.len);
        let (len, target) = (n.saturating_mul(self.columns), out.as_uninit::<T>());
        assert_eq!(items.saturating_mul(len), target.len());
        let target = SharedSlice::new(target);
        let width = padded_width::<T>(self.width);
        let size = n.saturating_mul(width);
        // Roughly, each element takes a few nanoseconds of scalar work, and `n` multiply-adds in
        // vectors.
        let nanoseconds = size.saturating_mul(4 + n / 32).saturating_mul(items);
        let tasks = if n == 0 { 0 } else { threads::task_count(nanoseconds).min(items) };

        threads::try_for_each(tasks, nanoseconds, &|task| {
            let mut elements = Scratch::<T>::zeroed(size, site)?;
            let mut matrix = Factorisation { elements: &mut elements, rows: n, width, site };
            for item in cut(items, 1, tasks, task) {
                factor(&mut matrix, item).map_err(|failure| match failure {
                    Failure::Pivot => fault(self.fault, item, items, site),
                    Failure::Matmul(error) => error,
                })?;
                // SAFETY: each item is in one task only.
                let target = unsafe { target.part(item * len..(item + 1) * len) };
                for (i, row) in target.chunks_mut(self.columns.max(1)).enumerate() {
                    for (j, element) in row.iter_mut().enumerate() {
                        element.write(result(&matrix, i, j));
                    }
                }
            }
            Ok(())
        })?;
        // SAFETY: no task failed, so each wrote its items.
        Ok(unsafe { out.assume_filled() })
    }
}

/// The width to give rows of so many elements.
pub(super) fn padded_width<T: Real>(len: usize) -> usize {
    if len < PADDED_WIDTH { len } else { Panels::<T>::row_width(len) }
}

/// The error for one of so many matrices.
#[cold]
pub(super) fn fault(fault: &str, item: usize, items: usize, site: &Site) -> Error {
    let which = if items > 1 { format!(" (at index {item} of {items})") } else { String::new() };
    Error::at(site, ErrorKind::Value, format_args!("was given a matrix that {fault}{which}"))
}

//! Linear systems and Cholesky factors, over a batch of matrices.

use super::eliminate::{Failure, Outcome, Work};
use super::pivots::Factors;
use crate::element::with_type;
use crate::engine::cpu::Real;
use crate::engine::matmul::Operand;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Error, ErrorKind, Out, Result, Site, threads};
use std::ops::Range;
use std::sync::Mutex;

/// Solves `a x = b` for each `[n, n]` matrix of `a` and `[n, k]` matrix of `b`, by elimination
/// with partial pivoting. A singular matrix is an error, and so is one with a pivot that is only
/// rounding noise.
pub fn solve<'o>(a: &Array<'_>, b: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let (a_matrices, b_matrices) = (Operand::of_matrices(a), Operand::of_matrices(b));
    let (n, k) = (a_matrices.rows.len, b_matrices.columns.len);
    assert!(a_matrices.columns.len == n && a.dtype() == b.dtype());
    assert_eq!(a.shape()[..a.shape().len() - 1], b.shape()[..b.shape().len() - 1]);
    with_type!(a.dtype(), float T => {
        let load = |work: &mut Work<'_, T>, item| {
            // SAFETY: the item is in both batches, whose matrices have these sizes.
            unsafe {
                work.load(&a_matrices, item, 0, false);
                work.load(&b_matrices, item, n, false);
            }
        };
        let factor = |work: &mut Work<'_, T>, item| {
            load(work, item);
            match work.solve(n..n + k) {
                // The scales of the rows may have chosen bad pivots.
                Err(Failure::Pivot) => {
                    load(work, item);
                    work.balance_rows();
                    work.solve(n..n + k)
                }
                outcome => outcome,
            }
        };
        let job = Job { matrices: &a_matrices, width: n + k, columns: k, fault: "is singular" };
        job.run(out, site, factor, |work, i, j| work.at(i, n + j))
    })
}

/// The lower Cholesky factor of each matrix, of which only the lower triangle is read. A matrix
/// that is not positive definite by more than rounding noise is an error.
pub fn cholesky<'o>(a: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let matrices = Operand::of_matrices(a);
    let n = matrices.rows.len;
    assert_eq!(matrices.columns.len, n);
    with_type!(a.dtype(), float T => {
        let factor = |work: &mut Work<'_, T>, item| {
            // The work is done on the transpose, where eliminating runs along rows.
            // SAFETY: the item is in the batch, whose matrices are square.
            unsafe { work.load(&matrices, item, 0, true) };
            work.cholesky(0..n)?;
            work.require_pivots(Factors::Cholesky)
        };
        let job = Job { matrices: &matrices, width: n, columns: n, fault: "is not positive definite" };
        let lower = |work: &Work<'_, T>, i, j| if j <= i { work.at(j, i) } else { 0.0 };
        job.run(out, site, factor, lower)
    })
}

/// A batch of square matrices, each of which yields `columns` columns of the result.
struct Job<'a> {
    matrices: &'a Operand,
    /// The columns of the matrix that is worked on.
    width: usize,
    columns: usize,
    fault: &'static str,
}

impl Job<'_> {
    fn run<'o, T: Real>(
        &self,
        mut out: Out<'o>,
        site: &Site,
        factor: impl Fn(&mut Work<'_, T>, usize) -> Outcome + Sync,
        result: impl Fn(&Work<'_, T>, usize, usize) -> T + Sync,
    ) -> Result<Array<'o>> {
        let (items, n) = (self.matrices.batch.len, self.matrices.rows.len);
        let (len, target) = (n.saturating_mul(self.columns), out.as_uninit::<T>());
        assert_eq!(items.saturating_mul(len), target.len());
        let target = Operand::at(target.as_mut_ptr().cast());
        let width = if self.width < 64 { self.width } else { self.width.next_multiple_of(16) | 16 };
        let each = n.saturating_mul(width).saturating_mul(4 + n / 32);
        let group = (20_000 / each.max(1)).max(1);

        let factor_all = |items: Range<usize>| -> std::result::Result<(), (usize, Error)> {
            let len = n.saturating_mul(width);
            let scratch =
                Scratch::<T>::with_capacity(len, site).map_err(|error| (items.start, error))?;
            // SAFETY: the scratch has `len` elements, and zero bytes are a valid number.
            let elements = unsafe {
                scratch.data().write_bytes(0, len);
                std::slice::from_raw_parts_mut(scratch.data(), len)
            };
            let mut work = Work { elements, rows: n, width, site };
            for item in items {
                factor(&mut work, item).map_err(|failure| match failure {
                    Failure::Pivot => (item, self.fault(item, site)),
                    Failure::Product(error) => (item, error),
                })?;
                let target = target.matrix::<T>(0).data.wrapping_add(item * n * self.columns);
                for i in 0..n {
                    for j in 0..self.columns {
                        // SAFETY: this item's part of the result is written by this task alone.
                        unsafe { target.add(i * self.columns + j).write(result(&work, i, j)) };
                    }
                }
            }
            Ok(())
        };
        // The earliest failure is the one reported, whichever thread meets it first.
        let failures = Mutex::new(None::<(usize, Error)>);
        let tasks = if n == 0 { 0 } else { items.div_ceil(group) };
        threads::for_each(tasks, each.saturating_mul(items), &|task| {
            if let Err(failure) = factor_all(task * group..items.min((task + 1) * group)) {
                let mut earliest = failures.lock().expect("no holder panics");
                *earliest = earliest.take().filter(|other| other.0 < failure.0).or(Some(failure));
            }
        });
        match failures.into_inner().expect("no holder panics") {
            Some((_, error)) => Err(error),
            // SAFETY: no task failed, so each wrote its items.
            None => Ok(unsafe { out.assume_filled() }),
        }
    }

    #[cold]
    fn fault(&self, item: usize, site: &Site) -> Error {
        let (items, fault) = (self.matrices.batch.len, self.fault);
        let which =
            if items > 1 { format!(" (at index {item} of {items})") } else { String::new() };
        Error::at(site, ErrorKind::Value, format_args!("was given a matrix that {fault}{which}"))
    }
}

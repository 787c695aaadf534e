//! Triangular systems.

use super::super::factor::fault;
use super::batch::{Matrices, for_column_groups, for_items, nanoseconds, zeros};
use super::workspace::{Field, copy, result};
use crate::element::with_type;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::triangular_solve;
use faer::{MatMut, MatRef, Par};

/// The part of a matrix that is read.
#[derive(Clone, Copy)]
pub(super) struct Triangle {
    pub lower: bool,
    /// Whether the diagonal is taken as ones.
    pub unit_diagonal: bool,
}

/// Solves `a x = b` for each `[n, n]` matrix of `a` and `[n, k]` matrix of `b`, reading only one
/// triangle of `a`. A zero on its diagonal is an error.
pub fn solve_triangular<'o>(
    a: &Array<'_>,
    b: &Array<'_>,
    lower: bool,
    unit_diagonal: bool,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let [x] = with_type!(a.dtype(), float T => {
        let (a, b) = (Matrices::<T>::of(a), Matrices::<T>::of(b));
        let [items, n, k] = b.sizes();
        assert_eq!(a.sizes(), [items, n, n]);
        if n.min(k) == 0 {
            zeros([out])
        } else {
            let time = 50 + nanoseconds(n, k, n / 2) + n.saturating_mul(n) / 16;
            for_items::<T, _, 1>(items, time, [out], || Ok(()), |(), item, [x]| {
                let a = a.get(item);
                if !unit_diagonal && (0..n).any(|i| a[(i, i)] == 0.0) {
                    return Err(fault("is singular", item, items, site));
                }
                copy(b.get(item), result(x, n, k));
                substitute(a, Triangle { lower, unit_diagonal }, result(x, n, k))
            })?
        }
    });
    Ok(x)
}

/// Replaces `sides` with the solutions for them.
pub(super) fn substitute<T: Field>(
    a: MatRef<'_, T>,
    triangle: Triangle,
    sides: MatMut<'_, T>,
) -> Result<()> {
    let solve = match (triangle.lower, triangle.unit_diagonal) {
        (true, false) => triangular_solve::solve_lower_triangular_in_place_with_conj,
        (true, true) => triangular_solve::solve_unit_lower_triangular_in_place_with_conj,
        (false, false) => triangular_solve::solve_upper_triangular_in_place_with_conj,
        (false, true) => triangular_solve::solve_unit_upper_triangular_in_place_with_conj,
    };
    for_column_groups(sides, a.nrows() / 2, &|_, group| {
        solve(a, faer::Conj::No, group, Par::Seq);
        Ok(())
    })
}

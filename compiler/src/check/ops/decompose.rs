//! The operations of the feature `linalg`.

use super::linear::{require_square, solve_with};
use super::{Call, operations};
use crate::check::expressions::operator::Domain::Floats;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, MapFn, Node, Routine};
use crate::size::Size;

/// The determinant of a matrix whose static size is at most this is plain arithmetic, which needs
/// no call and vectorises across a batch. A larger one would take long to compile.
const MOST_WRITTEN_OUT: i64 = 3;

operations! {
    feature = "linalg";
    "qr(a)" "`(q, r)` of each `[.., M, N]`: orthonormal columns `[.., M, K]` and an upper triangle `[.., K, N]`, where `K` is the lesser of `M` and `N`."
        => qr;
    "svd(a)" "`(u, s, vt)` of each `[.., M, N]`: `[.., M, K]`, the singular values `[.., K]` from the greatest down, and `[.., K, N]`, where `K` is the lesser of `M` and `N`."
        => svd;
    "eigh(a)" "`(values, vectors)` of each symmetric `[.., N, N]`: the eigenvalues `[.., N]` from the least up, and the eigenvectors as the columns of `[.., N, N]`. Only the lower triangle is read."
        => eigh;
    "lstsq(a, b, rcond = none)" "The shortest `x` that brings `matmul(a, x)` nearest to `b`: `[.., N, K]` for `[.., M, N]` and `[.., M, K]`, or `[.., N]` for one vector `[M]`. Singular values up to `rcond` times the greatest count as 0."
        => lstsq;
    "inv(a)" "The inverse of each `[.., N, N]`. A matrix that is singular for `solve` is an error."
        => |c| Ok(square(c)?.inverse().into());
    "det(a)" "The determinant `[..]` of each `[.., N, N]`." => det;
    "slogdet(a)" "`(sign, logarithm)` of the determinant of each `[.., N, N]`, both `[..]`. A determinant of 0 gives 0 and minus infinity."
        => |c| Ok(Val::tuple(square(c)?.for_each_matrix(Routine::Slogdet, [&[], &[]])));
    "solve_triangular(a, b, lower = false, unit_diagonal = false)" "As `solve`, but it reads only the upper triangle of `a`, or the lower. A 0 on the diagonal is an error, unless the diagonal is taken as ones."
        => solve_triangular;
}

fn square<'g>(c: &mut Call<'_, 'g>) -> Result<Node<'g>> {
    let a = c.x("a", Floats)?;
    require_square(c, a).map(|()| a)
}

/// The argument, with its rows, its columns and the lesser of those.
fn rectangle<'g>(c: &mut Call<'_, 'g>) -> Result<(Node<'g>, [Size; 3])> {
    let a = c.x("a", Floats)?;
    c.require_rank(a, 2..)?;
    let (_, m, n) = a.matrix_sizes();
    let k = c.lesser(&m, &n);
    Ok((a, [m, n, k]))
}

fn qr<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (a, [m, n, k]) = rectangle(c)?;
    Ok(Val::tuple(a.for_each_matrix(Routine::Qr, [&[m, k.clone()], &[k, n]])))
}

fn svd<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (a, [m, n, k]) = rectangle(c)?;
    let (u, vt) = ([m, k.clone()], [k.clone(), n]);
    Ok(Val::tuple(a.for_each_matrix(Routine::Svd, [&u, &[k], &vt])))
}

/// The side of square matrices, as whichever of their two sizes says more.
fn side(a: Node) -> Size {
    let (_, m, n) = a.matrix_sizes();
    std::cmp::min_by_key(m, n, Size::vagueness)
}

fn eigh<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let a = square(c)?;
    Ok(Val::tuple(a.for_each_matrix(Routine::Eigh, [&[side(a)], &[side(a), side(a)]])))
}

fn lstsq<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [a, b] = c.xs(["a", "b"], Floats)?;
    c.require_rank(a, 2..)?;
    let rcond = if c.is("rcond", "none") {
        let (_, m, n) = a.matrix_sizes();
        let longer = c.graph.size_value(m).binary(MapFn::Maximum, c.graph.size_value(n));
        longer.cast(DType::F64) * f64::EPSILON
    } else {
        let rcond = c.scalar("rcond", a.dtype())?;
        c.require_value(rcond, MapFn::Ge, 0.0, "at least 0")?;
        rcond.cast(DType::F64)
    };
    solve_with(c, [a, b], |a, b| a.least_squares(b, rcond))
}

fn solve_triangular<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [a, b] = c.xs(["a", "b"], Floats)?;
    require_square(c, a)?;
    let (lower, unit_diagonal) = (c.switch("lower")?, c.switch("unit_diagonal")?);
    solve_with(c, [a, b], |a, b| a.solve_by(Routine::SolveTriangular { lower, unit_diagonal }, b))
}

fn det<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let a = square(c)?;
    let Some(n @ 1..=MOST_WRITTEN_OUT) = c.facts.resolve(&side(a)).constant() else {
        return Ok(a.for_each_matrix(Routine::Det, [&[]])[0].into());
    };
    // As in NumPy, the work is done in `f64`, where no product of `f32`s overflows.
    let element = |i: i64, j: i64| a.at(a.rank() - 1, j).at(a.rank() - 2, i).cast(DType::F64);
    let rows: Vec<Vec<_>> = (0..n).map(|i| (0..n).map(|j| element(i, j)).collect()).collect();
    Ok(expanded(&rows).with_value(eliminated(rows)).cast(a.dtype()).into())
}

/// The determinant as a polynomial, whose derivatives are right even for a singular matrix.
fn expanded<'g>(rows: &[Vec<Node<'g>>]) -> Node<'g> {
    if let [row] = rows {
        return row[0];
    }
    let term = |i: usize| {
        let mut minor: Vec<_> = rows.iter().map(|row| row[1..].to_vec()).collect();
        minor.remove(i);
        rows[i][0] * expanded(&minor)
    };
    (1..rows.len()).fold(term(0), |sum, i| if i % 2 == 0 { sum + term(i) } else { sum - term(i) })
}

/// The determinant by elimination with partial pivoting, which keeps the digits that the
/// polynomial's terms would cancel.
fn eliminated<'g>(mut rows: Vec<Vec<Node<'g>>>) -> Node<'g> {
    let mut top = rows.remove(0);
    if rows.is_empty() {
        return top[0];
    }
    for row in &mut rows {
        let swaps = row[0].unary(MapFn::Abs).binary(MapFn::Gt, top[0].unary(MapFn::Abs));
        // Negating one of two rows that are swapped keeps the determinant.
        for (upper, lower) in top.iter_mut().zip(row) {
            (*upper, *lower) = (swaps.select(*lower, *upper), swaps.select(-*upper, *lower));
        }
    }
    let divisor = top[0].binary(MapFn::Ne, 0.0).select(top[0], 1.0);
    let reduced = |row: &Vec<Node<'g>>| {
        let factor = row[0] / divisor;
        row.iter().zip(&top).skip(1).map(|(&own, &upper)| own - factor * upper).collect()
    };
    top[0] * eliminated(rows.iter().map(reduced).collect())
}

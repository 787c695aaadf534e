//! Diagonals of matrices, and the cross product.

use super::integers::without_wrapping;
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Axes, DType, MapFn, Node, Op, Routine, View, ViewAxis, small_len};
use crate::size::Size;

operations! {
    "diag(x, k = 0)"
        "The diagonal `k` of each matrix, above the main one if `k` is positive: `[.., N, N]` gives `[.., N]`. A `k` past the corner gives none, but is an error if that size is a name. Of a vector, the matrix that has it as that diagonal, and zeros elsewhere."
        => diag;
    "trace(x, offset = 0, axis1 = -2, axis2 = -1)" "The sum of the diagonal `offset` of each matrix: `[.., M, N]` gives `[..]`." => trace;
    "cross(a, b, axis = -1)" "The cross product along an axis of size 3. The other axes broadcast." => cross;
}

/// The row and the column at which the diagonal that this argument names begins.
fn corner(c: &mut Call, name: &str) -> Result<[Size; 2]> {
    let k = c.integer(name)?;
    Ok([c.at_least_zero(&-&k), c.at_least_zero(&k)])
}

/// A diagonal of matrices that have been flattened, as a view of the `last` axis.
fn flat_diagonal(last: usize, columns: &Size, [row, column]: &[Size; 2], len: Size) -> View {
    let mut view = View::slice(last + 1, last, row * columns + column, len.clone());
    view.axes[last] = ViewAxis::Walk { source: last, size: len, step: columns + 1 };
    view
}

/// `len` elements of the last two axes, from a corner on.
pub(super) fn diagonal<'g>(x: Node<'g>, corner: &[Size; 2], len: Size) -> Node<'g> {
    let (shape, last) = (x.shape(), x.rank() - 2);
    let flat = super::index::merged(x, last, 2);
    let view = flat.view(flat_diagonal(last, &shape[last + 1], corner, len.clone()));
    if small_len(&shape).is_some() {
        return view;
    }
    // To flatten a strided matrix would copy all of it, so the view serves only the gradient.
    let square = x.slice(last, &corner[0], &len).slice(last + 1, &corner[1], &len);
    view.with_value(square.derive(Op::Routine(Routine::Diagonal), &[], view.shape()))
}

/// The square matrix that has a vector as its diagonal from a corner on.
pub(super) fn diagonal_matrix<'g>(x: Node<'g>, corner: &[Size; 2]) -> Node<'g> {
    let side = x.size(0) + &corner[0] + &corner[1];
    let (shape, place) = ([side.clone(), side.clone()], flat_diagonal(0, &side, corner, x.size(0)));
    x.graph.zeros(x.dtype(), &shape).flatten().update(Op::Assign(place), &[x]).reshape(&shape)
}

fn diag<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, corner) = (c.x("x", Any)?, corner(c, "k")?);
    c.require_rank(x, 1..)?;
    if x.rank() == 1 {
        let side = x.size(0) + &corner[0] + &corner[1];
        c.graph.perform(Op::RequireShape(x.dtype(), [side.clone(), side].into()), &[]);
        return Ok(diagonal_matrix(x, &corner).into());
    }
    let rows = c.shortened((x, x.rank() - 2), &corner[0])?;
    let columns = c.shortened((x, x.rank() - 1), &corner[1])?;
    Ok(diagonal(x, &corner, c.extreme_size(MapFn::Minimum, &rows, &columns)).into())
}

fn trace<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, corner) = (c.x("x", Numbers)?, corner(c, "offset")?);
    c.require_rank(x, 2..)?;
    let axes = [c.axis("axis1", x.rank())?, c.axis("axis2", x.rank())?];
    if axes[0] == axes[1] {
        return Err(c.error(format!("names axis {} twice", axes[0])));
    }
    let [rows, columns] = [0, 1].map(|i| c.at_least_zero(&(x.size(axes[i]) - &corner[i])));
    let matrices = x.permute((0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes));
    let terms = diagonal(matrices, &corner, c.extreme_size(MapFn::Minimum, &rows, &columns));
    let sum = |wide| terms.cast(wide).sum(Axes::one(x.rank() - 2), false);
    Ok(without_wrapping(c, x.dtype(), DType::I64, sum).into())
}

fn cross<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let mut vectors = c.xs(["a", "b"], Numbers)?;
    for x in &mut vectors {
        let (axis, label) = (c.axis("axis", x.rank())?, c.label(*x));
        c.require_size((*x, axis), &3.into())?;
        *x = x.move_axis(axis, x.rank() - 1);
        c.labels.insert(x.value, label);
    }
    let last = c.broadcast(&vectors, 1)?.len();
    let axis = c.axis("axis", last + 1)?;
    let product = without_wrapping(c, vectors[0].dtype(), DType::I64, |wide| {
        let [a, b] = vectors.map(|x| [0, 1, 2].map(|at| x.at(x.rank() - 1, at).cast(wide)));
        let parts = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i]);
        parts[0].graph.concat(&parts.map(|part| part.insert_axis(axis, 1)), axis)
    });
    Ok(product.into())
}

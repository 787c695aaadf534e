//! Sampled functions: differences, searching and linear interpolation.

use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Floats, Ordered};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{Abs, Eq, FloorMod, Gt, Lt, Ne, Sub};
use crate::ir::{DType, Node, Op, Routine, Type, message};
use crate::size::Size;

/// Each order of a difference is compiled.
const HIGHEST_DIFFERENCE: i64 = 64;

operations! {
    "diff(x, n = 1, axis = -1, prepend = none, append = none)"
        "Each element less the one before it, `n` times over: `[.., N]` gives `[.., N - n]`. `prepend` and `append` are joined to `x` first. An axis that is too short gives none, but is an error if its size is a name."
        => diff;
    "searchsorted(sorted, values, side = \"left\")"
        "Where each value would go to keep a vector sorted, as `i64`: before its equals, or with `\"right\"` after them. NaN is greatest. With `[.., N]` and `[.., M]`, each row is searched for its own values, and leading axes broadcast."
        => searchsorted;
    "interp(x, xp, fp, left = none, right = none, period = none)"
        "The line through the points `(xp, fp)` at each `x`, batched as `searchsorted` is. An `xp` that decreases is an `Error`, unless a `period` wraps it. Outside it the result is `left` or `right`, or else the nearest `fp`."
        => interp;
}

fn diff<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, order) = (c.x("x", Ordered)?, c.get("n"));
    let (axis, order) = (c.axis("axis", x.rank())?, c.constant(&order)?);
    if !(0..=HIGHEST_DIFFERENCE).contains(&order) {
        return Err(
            c.error(format!("needs `n` to be from 0 to {HIGHEST_DIFFERENCE}, but it is {order}"))
        );
    }
    let parts = [end(c, "prepend", x, axis)?, Some(x), end(c, "append", x, axis)?];
    let mut terms = match &parts.into_iter().flatten().collect::<Vec<_>>()[..] {
        // NumPy leaves the ends out of a difference of order 0.
        parts if parts.len() > 1 && order > 0 => c.graph.concat(parts, axis),
        _ => x,
    };
    let label = c.label(x);
    c.labels.insert(terms.value, label);
    let (whole, function) = (terms, if x.dtype() == DType::Bool { Ne } else { Sub });
    c.shortened((whole, axis), &order.into())?;
    for cut in 1..=order {
        let len = c.shortened((whole, axis), &cut.into())?;
        terms = terms.slice(axis, 1, &len).binary(function, terms.slice(axis, 0, &len));
    }
    Ok(terms.into())
}

/// What `diff` joins to one end of `x`. A number stands for one slice.
fn end<'g>(c: &mut Call<'_, 'g>, name: &str, x: Node<'g>, axis: usize) -> Result<Option<Node<'g>>> {
    let Some(part) = c.optional(name, x.dtype())? else { return Ok(None) };
    let mut shape = x.shape().to_vec();
    if part.rank() == 0 {
        shape[axis] = 1.into();
        return Ok(Some(part.broadcast(&shape)));
    }
    c.same_rank(x, part)?;
    let mut others = (0..x.rank()).filter(|&other| other != axis);
    others.try_for_each(|other| c.same_size((x, other), (part, other))).map(|()| Some(part))
}

/// `x` with these leading axes before its last.
fn batched<'g>(x: Node<'g>, batch: &[Size]) -> Node<'g> {
    x.broadcast(&[batch, &[x.size(x.rank() - 1)]].concat())
}

/// The axes of `x` but for its last.
fn batch_of(x: Node) -> Vec<Size> {
    x.shape()[..x.rank() - 1].to_vec()
}

/// Checks tables `[.., N]` against the values that are looked up in them. If any table has leading
/// axes, it gives the values as `[.., M]` with all of those.
fn queries<'g>(c: &mut Call<'_, 'g>, tables: &[Node<'g>], values: Node<'g>) -> Result<Node<'g>> {
    tables.iter().try_for_each(|&table| c.require_rank(table, 1..))?;
    if tables.iter().all(|table| table.rank() == 1) {
        return Ok(values);
    }
    let row = if values.rank() == 0 { values.insert_axis(0, 1) } else { values };
    Ok(batched(row, &c.broadcast(&[tables, &[row]].concat(), 1)?))
}

/// A result for the [`queries`] of `values`, without the axis that they gave one number.
fn answers<'g>(result: Node<'g>, values: Node<'g>) -> Val<'g> {
    let added = usize::from(values.rank() == 0 && result.rank() > 0);
    result.permute(0..result.rank() - added).into()
}

/// The places of [`queries`] in a sorted table.
pub(super) fn places<'g>(routine: Routine, table: Node<'g>, queries: Node<'g>) -> Node<'g> {
    let table = if table.rank() == 1 { table } else { batched(table, &batch_of(queries)) };
    let ty = Type::tensor(DType::I64, queries.shape());
    table.graph.apply(Op::Routine(routine), &[table, queries], ty)
}

/// The entries of a table at the [`places`] of queries.
fn entries<'g>(table: Node<'g>, ids: Node<'g>) -> Node<'g> {
    match table.rank() {
        1 => table.gather(ids, 0),
        _ => batched(table, &batch_of(ids)).gather_along(ids, ids.rank() - 1),
    }
}

fn searchsorted<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [sorted, values] = c.xs(["sorted", "values"], Ordered)?;
    let side =
        c.choice("side", &[("left", Routine::SearchLeft), ("right", Routine::SearchRight)])?;
    Ok(answers(places(side, sorted, queries(c, &[sorted], values)?), values))
}

fn interp<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [values, mut xp, mut fp] = c.xs(["x", "xp", "fp"], Floats)?;
    let mut x = queries(c, &[xp, fp], values)?;
    c.same_size((xp, xp.rank() - 1), (fp, fp.rank() - 1))?;
    c.require_source((xp, xp.rank() - 1), &1.into())?;
    let [left, right, period] = ["left", "right", "period"]
        .map(|name| (!c.is(name, "none")).then(|| c.scalar(name, x.dtype())).transpose());
    let (left, right) = (left?, right?);
    if let Some(period) = period? {
        c.require_value(period, Ne, 0.0, "other than 0")?;
        let period = period.unary(Abs);
        (x, [xp, fp]) = (x.binary(FloorMod, period), periodic([xp, fp], period));
    } else {
        let (axis, steps) = (xp.rank() - 1, xp.size(xp.rank() - 1) - 1);
        let decreases = xp.slice(axis, 1, &steps).binary(Lt, xp.slice(axis, 0, &steps));
        c.forbid(decreases, message!["needs an `xp` that never decreases"]);
    }
    let inner = c.at_least_zero(&(xp.size(xp.rank() - 1) - 2));
    let [knots, heights] = match [xp, fp].map(Node::rank) {
        [1, 1] => [xp, fp],
        _ => [xp, fp].map(|table| batched(table, &batch_of(x))),
    };
    let value = knots.derive(Op::Routine(Routine::Interp), &[heights, x], x.shape());
    let mut result = differentiable_line(x, [xp, fp], &inner).with_value(value);
    for (outside, relation, end) in [(left, Lt, 0.into()), (right, Gt, xp.size(xp.rank() - 1) - 1)]
    {
        if let Some(outside) = outside {
            let bound =
                if xp.rank() == 1 { xp.at(0, end) } else { xp.slice(xp.rank() - 1, end, 1) };
            result = x.binary(relation, bound).select(outside, result);
        }
    }
    Ok(answers(result, values))
}

/// `interp` as its gradients see it. The `inner` points divide the segments, and a lone point is
/// both ends of one.
fn differentiable_line<'g>(x: Node<'g>, [xp, fp]: [Node<'g>; 2], inner: &Size) -> Node<'g> {
    let (axis, one) = (xp.rank() - 1, x.like(1.0));
    let ids = places(Routine::SearchRight, xp.slice(axis, 1, inner), x);
    let [[x0, x1], [f0, f1]] = [xp, fp].map(|table| {
        [0.into(), xp.size(axis) - inner - 1]
            .map(|start: Size| entries(table.slice(table.rank() - 1, start, inner + 1), ids))
    });
    let is_below = x.binary(Lt, x0);
    let is_level = is_below | x.binary(Gt, x1) | x0.binary(Eq, x1);
    let offset = is_below.select(x.like(0.0), is_level.select(one, x - x0));
    let share = offset / is_level.select(one, x1 - x0);
    f0 * (one - share) + f1 * share
}

/// The points within one period and in order, with their neighbours from the periods beside it.
fn periodic<'g>([xp, fp]: [Node<'g>; 2], period: Node<'g>) -> [Node<'g>; 2] {
    let (graph, axis, xp) = (xp.graph, xp.rank() - 1, xp.binary(FloorMod, period));
    let argsort = Op::Routine(Routine::Argsort { axis, descending: false });
    let order = graph.apply(argsort, &[xp], Type::tensor(DType::I64, xp.shape()));
    // Only its shape is used, which is that of the two broadcast together.
    let both = (xp + fp).shape();
    let extended = |table: Node<'g>, shift: Node<'g>| {
        let (last, count) = (table.rank() - 1, xp.size(axis));
        let ends =
            [table.slice(last, count - 1, 1) - shift, table, table.slice(last, 0, 1) + shift];
        graph.concat(&ends, last)
    };
    [
        extended(entries(xp, order), period),
        extended(entries(fp, order.broadcast(&both)), fp.like(0.0)),
    ]
}

//! Indexing by tensors of ids, and sorting. An id that is negative or too large is an error.

use super::integers::without_wrapping;
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Integers, Numbers, Ordered};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, ErrorKind, Node, Op, Routine, Type, message};
use crate::size::Size;

operations! {
    "gather(x, ids, axis = 0)" "The slices of `x` at `ids`, whose axes take the place of `axis`. Those of a `q8` or `q4` are `f32`." => gather;
    "embedding_lookup(table, ids)" "Rows of `[V, D]` at `[..]`: `[.., D]`." => embedding_lookup;
    "gather_nd(x, ids)" "Each `[.., k]` row of `ids` indexes the first `k` axes of `x`." => gather_nd;
    "take_along_axis(x, ids, axis)" "One element of `x` for each id. The other axes broadcast." => take_along_axis;
    "scatter(x, ids, updates, axis = 0)"
        "`x` with the slice at each id replaced by that of `updates`, which has the shape that `gather` gives, or is one number. Of equal ids the last wins."
        => scatter;
    "scatter_add(x, ids, updates)" "`x` with each slice of `updates` added to the row that its id names, as accurately as by `sum`." => scatter_add;
    "unsorted_segment_sum(x, ids, count)" "Sums the slices of `x` that share an id: `[count, ..]`." => unsorted_segment_sum;
    "sort(x, axis = -1, descending = false)" "Sorted along an axis, with NaN greatest." => |c| sort(c, false);
    "argsort(x, axis = -1, descending = false)" "The `i64` ids that sort it. Equal elements keep their order." => |c| sort(c, true);
    "top_k(x, k)" "`(values, ids)` of the `k` greatest along the last axis, each `[.., k]`." => top_k;
}

fn gather<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, ids) = (c.x("x", Any)?, c.x("ids", Integers)?);
    let axis = c.axis("axis", x.rank())?;
    Ok(expanding_gather(x, c.checked_ids(ids, &x.size(axis)), axis).into())
}

/// A gather that gives `f32`s if `x` is quantised.
fn expanding_gather<'g>(x: Node<'g>, ids: Node<'g>, axis: usize) -> Node<'g> {
    // Planning moves the gather before the cast.
    if x.dtype().is_quantised() { x.cast(DType::F32) } else { x }.gather(ids, axis)
}

fn embedding_lookup<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (table, ids) = (c.x("table", Any)?, c.x("ids", Integers)?);
    c.require_rank(table, 1..)?;
    Ok(expanding_gather(table, c.checked_ids(ids, &table.size(0)), 0).into())
}

/// `x` with `count` axes from `first` on made into one.
pub(super) fn merged(x: Node, first: usize, count: usize) -> Node {
    let shape = x.shape();
    x.reshape(
        &[&shape[..first], &[Size::product(&shape[first..first + count])], &shape[first + count..]]
            .concat(),
    )
}

fn gather_nd<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, ids) = (c.x("x", Any)?, c.x("ids", Integers)?);
    c.require_rank(ids, 1..)?;
    let last = ids.rank() - 1;
    let depth = c
        .facts
        .resolve(&ids.size(last))
        .constant()
        .filter(|&depth| depth <= x.rank() as i64)
        .ok_or_else(|| {
            c.error(format!(
                "needs the last axis of {} to be a known number, at most the rank of {}",
                c.label(ids),
                c.label(x)
            ))
        })? as usize;
    let mut flat = c.graph.zeros(DType::I64, &ids.shape()[..last]);
    for axis in 0..depth {
        flat = flat * c.graph.size_value(x.size(axis))
            + c.checked_ids(ids.at(last, axis as i64), &x.size(axis));
    }
    Ok(merged(x, 0, depth).gather(flat, 0).into())
}

fn take_along_axis<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, ids) = (c.x("x", Any)?, c.x("ids", Integers)?);
    c.same_rank(x, ids)?;
    let axis = c.axis("axis", x.rank())?;
    let [mut source, mut shape] = [x, ids].map(|node| node.shape().to_vec());
    for other in (0..x.rank()).filter(|&other| other != axis) {
        match (source[other].is(1), shape[other].is(1)) {
            (true, _) => source[other] = ids.size(other),
            (_, true) => shape[other] = x.size(other),
            _ => c.same_size((x, other), (ids, other))?,
        }
    }
    Ok(x.broadcast(&source)
        .gather_along(c.checked_ids(ids, &x.size(axis)).broadcast(&shape), axis)
        .into())
}

/// Requires `updates` to have the shape of the slices of `x` at `ids`.
fn require_slices<'g>(
    c: &mut Call<'_, 'g>,
    [x, ids, updates]: [Node<'g>; 3],
    axis: usize,
) -> Result<()> {
    let rank = ids.rank() + x.rank() - 1;
    c.require_rank(updates, rank..=rank)?;
    c.same_axes(updates, axis, ids)?;
    (0..x.rank()).filter(|&other| other != axis).try_for_each(|other| {
        c.same_size(
            (updates, if other < axis { other } else { other + ids.rank() - 1 }),
            (x, other),
        )
    })
}

fn scatter<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ([x, updates], ids) = (c.xs(["x", "updates"], Any)?, c.x("ids", Integers)?);
    let axis = c.axis("axis", x.rank())?;
    if updates.rank() > 0 {
        require_slices(c, [x, ids, updates], axis)?;
    }
    let (ids, target) = (c.checked_ids(ids, &x.size(axis)).flatten(), x.move_axis(axis, 0));
    let rows = match updates.rank() {
        0 => updates.broadcast(&[&ids.shape(), &target.shape()[1..]].concat()),
        rank => merged(updates, axis, rank + 1 - x.rank()).move_axis(axis, 0),
    };
    Ok(target.update(Op::Scatter, &[rows, ids]).move_axis(0, axis).into())
}

fn scatter_add<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ([x, updates], ids) = (c.xs(["x", "updates"], Numbers)?, c.x("ids", Integers)?);
    c.require_rank(x, 1..)?;
    require_slices(c, [x, ids, updates], 0)?;
    let ids = c.checked_ids(ids, &x.size(0));
    let sums = |wide| x.cast(wide).update(Op::ScatterAdd(0), &[updates.cast(wide), ids]);
    Ok(without_wrapping(c, x.dtype(), DType::I64, sums).into())
}

/// Sums the slices of `x` into `count` rows, by checked `ids`.
pub(super) fn segment_sum<'g>(x: Node<'g>, ids: Node<'g>, count: Size) -> Node<'g> {
    x.graph
        .zeros(x.dtype(), &[&[count], &x.shape()[ids.rank()..]].concat())
        .update(Op::ScatterAdd(0), &[x, ids])
}

fn unsorted_segment_sum<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, ids, count) = (c.x("x", Numbers)?, c.x("ids", Integers)?, c.count("count", 0)?);
    c.same_axes(x, 0, ids)?;
    let ids = c.checked_ids(ids, &count);
    Ok(without_wrapping(c, x.dtype(), DType::I64, |wide| segment_sum(x.cast(wide), ids, count))
        .into())
}

fn sort<'g>(c: &mut Call<'_, 'g>, gives_ids: bool) -> Result<Val<'g>> {
    let x = c.x("x", Ordered)?;
    let (axis, descending) = (c.axis("axis", x.rank())?, c.switch("descending")?);
    Ok(match gives_ids {
        true => c.graph.apply(
            Op::Routine(Routine::Argsort { axis, descending }),
            &[x],
            Type::tensor(DType::I64, x.shape()),
        ),
        false => x.update(Op::Routine(Routine::Sort { axis, descending }), &[]),
    }
    .into())
}

fn top_k<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, k) = (c.x("x", Ordered)?, c.count("k", 0)?);
    c.require_rank(x, 1..)?;
    let (last, mut shape) = (x.rank() - 1, x.shape().to_vec());
    c.require_at_most((&k, &shape[last]), ErrorKind::Shape, |c| {
        message![
            "wants ",
            &k,
            format!(" elements, but axis {last} of {} has ", c.label(x)),
            &x.size(last)
        ]
    })?;
    shape[last] = k;
    let ids = c.graph.apply(Op::Routine(Routine::TopKIds), &[x], Type::tensor(DType::I64, shape));
    Ok(Val::tuple([x.gather_along(ids, last), ids]))
}

//! Operations whose sizes depend on the data. Each such size is `?`.

use super::index::{merged, segment_sum};
use super::join::{part_count, tensors};
use super::{Call, arrange, operations};
use crate::check::checker::{Checker, Derived};
use crate::check::expressions::operator::Domain::{Any, Bools, Floats, Integers, Ordered};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, MapFn, Node, Op, Reduction, Routine, Type};
use crate::size::Size;

operations! {
    "unique(x)" "`(values, ids)` of a vector `[N]`: `[?]` in the order first seen, and each element's id among them, `i64[N]`."
        => |c| unique(c).map(Val::tuple);
    "unique_with_counts(x)" "`(values, ids, counts)`, where the values and counts have one size." => unique_with_counts;
    "dynamic_partition(x, ids, count)" "A tuple of `count` parts `[?, ..]`, each with the slices of `x` that have its id."
        => dynamic_partition;
    "dynamic_stitch(ids, parts)" "Puts each slice of each part at its id: `[?, ..]`. The last wins, and holes are 0." => dynamic_stitch;
    "boolean_mask(x, mask, axis = 0)" "The slices where `mask` is true. Its axes, from `axis` on, become one `?`." => boolean_mask;
    "nonzero(x)" "The indices of the elements that are not 0: `i64[?, rank]`." => nonzero;
    "repeat(x, counts, axis = 0)" "Each slice along an axis, as often as its count says. One count serves for all." => repeat;
    "bincount(ids)" "How often each id occurs, from 0 to the greatest: `i64[?]`." => bincount;
    "non_max_suppression(boxes, scores, max_count, iou = 0.5)"
        "The ids `i64[?]` of the best boxes of `[N, 4]`, without those that overlap a better one by more than `iou`."
        => non_max_suppression;
}

/// Runs a routine. A hole in the types of its outputs is a size that it decides.
fn sized<'g>(
    c: &mut Checker<'g>,
    routine: Routine,
    inputs: &[Node<'g>],
    outputs: &[Type],
) -> Vec<Node<'g>> {
    let (first, origin) = (c.graph.next_symbol(), c.through_data());
    let outputs: Vec<_> = outputs.iter().map(|ty| c.declare(ty, &origin)).collect();
    c.graph.add(Op::Routine(routine), inputs, &outputs, Vec::new());
    c.measure(&outputs, first);
    outputs
}

fn some_ids() -> Type {
    Type::tensor(DType::I64, [Size::hole()])
}

fn true_ids<'g>(c: &mut Checker<'g>, mask: Node<'g>) -> Node<'g> {
    c.once(mask, Derived::Nonzero, |c| sized(c, Routine::Nonzero, &[mask], &[some_ids()])[0].into())
        .leaves()[0]
}

fn unique<'g>(c: &mut Call<'_, 'g>) -> Result<Vec<Node<'g>>> {
    let x = c.x("x", Ordered)?;
    c.require_rank(x, 1..=1).map_err(|error| error.help("flatten it with `reshape(x, [-1])`"))?;
    Ok(sized(
        c,
        Routine::Unique,
        &[x],
        &[Type::tensor(x.dtype(), [Size::hole()]), Type::tensor(DType::I64, x.shape())],
    ))
}

fn unique_with_counts<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [values, ids] = unique(c)?[..] else { unreachable!("two outputs") };
    Ok(Val::tuple([
        values,
        ids,
        segment_sum(ids.like(1.0).broadcast(&ids.shape()), ids, values.size(0)),
    ]))
}

fn dynamic_partition<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, ids, count) = (c.x("x", Any)?, c.x("ids", Integers)?, c.count("count", 1)?);
    let parts = part_count(c, &count, "`count`")?;
    c.same_axes(x, 0, ids)?;
    let rows = merged(x, 0, ids.rank());
    let positions = c.once(ids, Derived::Partition(parts), |c| {
        let ids = c.checked_ids(ids.flatten(), &count);
        Val::tuple(sized(c, Routine::PartitionIds, &[ids], &vec![some_ids(); parts]))
    });
    Ok(Val::tuple(positions.leaves().into_iter().map(|positions| rows.gather(positions, 0))))
}

/// How many rows these ids need, and the ids, checked.
fn rows_for<'g>(c: &mut Call<'_, 'g>, ids: Node<'g>) -> Result<(Size, Node<'g>)> {
    let ids = c.checked_ids(ids, &i64::MAX.into());
    let greatest = ids.reduce(Reduction::Max, ids.all_axes(), false).binary(MapFn::Maximum, -1.0);
    let count = c.unknown(c.through_data());
    c.graph.perform(Op::Read(count), &[greatest + 1.0]);
    Ok((count.into(), ids))
}

fn dynamic_stitch<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (ids, parts) = (tensors(c, "ids")?, tensors(c, "parts")?);
    if ids.len() != parts.len() {
        return Err(c.error(format!(
            "needs ids for each part, but the lists have lengths {} and {}",
            ids.len(),
            parts.len()
        )));
    }
    let (ids, parts) = (c.alike(&ids, DType::I64)?, c.alike(&parts, Any.fallback())?);
    let mut rows: Vec<Node> = Vec::new();
    for (&ids, &part) in ids.iter().zip(&parts) {
        c.require_domain(ids, Integers)?;
        c.same_axes(part, 0, ids)?;
        let (flat, label) = (merged(part, 0, ids.rank()), c.label(part));
        c.labels.insert(flat.value, label);
        rows.push(flat);
        c.same_rank(rows[0], flat)?;
        (1..flat.rank()).try_for_each(|axis| c.same_size((rows[0], axis), (flat, axis)))?;
    }
    let flat: Vec<_> = ids.iter().map(|ids| ids.flatten()).collect();
    let (rows, flat) = (c.graph.concat(&rows, 0), c.graph.concat(&flat, 0));
    let (count, ids) = rows_for(c, flat)?;
    Ok(c.graph
        .zeros(rows.dtype(), &[&[count], &rows.shape()[1..]].concat())
        .update(Op::Scatter, &[rows, ids])
        .into())
}

fn boolean_mask<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, mask) = (c.x("x", Any)?, c.x("mask", Bools)?);
    c.require_rank(mask, 1..)?;
    let axis = c.axis("axis", x.rank())?;
    c.same_axes(x, axis, mask)?;
    Ok(merged(x, axis, mask.rank()).gather(true_ids(c, mask), axis).into())
}

fn nonzero<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Ordered)?;
    let mask = if x.dtype() == DType::Bool { x } else { x.binary(MapFn::Ne, 0.0) };
    let positions = true_ids(c, mask).insert_axis(1, 1);
    if x.rank() < 2 {
        return Ok(positions.slice(1, 0, x.rank() as i64).into());
    }
    // Vectors divide only floats, in which every position is exact.
    let counts_from = |first: usize| {
        let count = |axis: usize| c.graph.size_value(Size::product(&x.shape()[axis..]));
        let counts: Vec<_> =
            (first..first + x.rank()).map(|axis| count(axis).insert_axis(0, 1)).collect();
        c.graph.concat(&counts, 0).cast(DType::F64)
    };
    let (positions, periods, strides) =
        (positions.cast(DType::F64), counts_from(0), counts_from(1));
    let within = positions - positions.binary(MapFn::FloorDiv, periods) * periods;
    Ok(within.binary(MapFn::FloorDiv, strides).cast(DType::I64).into())
}

fn repeat<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, counts) = (c.x("x", Any)?, c.x("counts", Integers)?);
    let axis = c.axis("axis", x.rank())?;
    if counts.rank() == 0 {
        return Ok(arrange::repeated(x, axis, &c.count("counts", 0)?, false).into());
    }
    c.require_rank(counts, 1..=1)?;
    let counts = if counts.size(0).is(1) { counts.broadcast(&[x.size(axis)]) } else { counts };
    c.same_size((x, axis), (counts, 0))?;
    let ids = c.once(counts, Derived::RepeatIds, |c| {
        sized(c, Routine::RepeatIds, &[counts.cast(DType::I64)], &[some_ids()])[0].into()
    });
    Ok(x.gather(ids.leaves()[0], axis).into())
}

fn bincount<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ids = c.x("ids", Integers)?;
    let (count, ids) = rows_for(c, ids)?;
    Ok(segment_sum(ids.like(1.0).broadcast(&ids.shape()), ids, count).into())
}

fn non_max_suppression<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ([boxes, scores], most) = (c.xs(["boxes", "scores"], Floats)?, c.count("max_count", 0)?);
    c.require_rank(boxes, 2..=2)?;
    c.require_rank(scores, 1..=1)?;
    c.require_size((boxes, 1), &4.into())?;
    c.same_size((boxes, 0), (scores, 0))?;
    let iou = c.scalar("iou", boxes.dtype())?;
    c.require_value(iou, MapFn::Ge, 0.0, "at least 0")?;
    c.require_value(iou, MapFn::Le, 1.0, "at most 1")?;
    let inputs = [boxes, scores, c.graph.size_value(most), iou.cast(DType::F64)];
    Ok(sized(c, Routine::NonMaxSuppression, &inputs, &[some_ids()])[0].into())
}

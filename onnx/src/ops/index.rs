//! Operators that pick elements by their ids.

use super::slice::strided;
use crate::error::{Result, refusal, require};
use crate::file::DType;
use crate::node::Node;
use crate::operands::{bind, integer};
use crate::scalar::Scalar;
use crate::source::code::list;
use crate::value::Value;
use ndarray::Axis;

pub fn gather(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis("axis", 0, x.rank())?;
    let ids = n.wrapped(&n.input(1)?, &integer(&x.shape[axis]))?;
    let result = if axis == 0 {
        bind!(n, "gather({x}, {ids})")?
    } else {
        bind!(n, "gather({x}, {ids}, {axis})")?
    };
    Ok(result.folded(|_| {
        let known = x.foldable()?;
        let position = |id: i64| usize::try_from(id).ok().filter(|&id| id < known.shape()[axis]);
        let positions: Vec<_> = ids.ints()?.into_iter().map(position).collect::<Option<_>>()?;
        Some(known.select(Axis(axis), &positions).iter().cloned().collect())
    }))
}

pub fn gather_elements(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis("axis", 0, x.rank())?;
    elements_at(n, x, &n.input(1)?, axis)
}

/// An element of `x` for each id. On the other axes the ids may be fewer than the elements.
pub fn elements_at(n: &mut Node<'_, '_>, mut x: Value, ids: &Value, axis: usize) -> Result<Value> {
    require!(ids.rank() == x.rank(), "the ids must have the rank of the data");
    for other in (0..x.rank()).filter(|&other| other != axis) {
        x = strided(n, &x, other, [Scalar::Int(0), ids.shape[other].clone()], 1)?;
    }
    let ids = n.wrapped(ids, &integer(&x.shape[axis]))?;
    bind!(n, "take_along_axis({x}, {ids}, {axis})")
}

pub fn gather_nd(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, ids, batch) = (n.input(0)?, n.ranked(1, 1..)?, n.int("batch_dims", 0));
    require!((0..ids.rank() as i64).contains(&batch), "`batch_dims` is out of range");
    let (batch, last) = (batch as usize, ids.rank() - 1);
    let ids = wrapped_rows(n, &ids, x.shape.get(batch..).unwrap_or_default())?;
    let mut columns = Vec::new();
    for axis in 0..batch {
        let own = bind!(n, "range({})", ids.shape[axis])?;
        let own = n.along(&own, axis, ids.rank())?;
        columns.push(bind!(
            n,
            "broadcast_to({own}, {})",
            list([&ids.shape[..last], &[1.into()]].concat())
        )?);
    }
    columns.push(ids);
    let rows = super::shape::joined_along(n, &columns, last)?;
    bind!(n, "gather_nd({x}, {rows})")
}

/// Rows of ids, each of which indexes the first axes of `shape`, with none negative.
pub fn wrapped_rows(n: &mut Node<'_, '_>, ids: &Value, shape: &[Scalar]) -> Result<Value> {
    let depth = ids.shape[ids.rank() - 1]
        .int()
        .ok_or_else(|| refusal!("the length of a row of ids must be known"))?;
    let sizes = shape
        .get(..depth as usize)
        .ok_or_else(|| refusal!("a row has more ids than there are axes"))?;
    let sizes =
        if let [only] = sizes { integer(only) } else { Value::vector(DType::I64, sizes.to_vec()) };
    n.wrapped(ids, &sizes)
}

pub fn nonzero(n: &mut Node<'_, '_>) -> Result<Value> {
    bind!(n, "transpose(nonzero({}))", n.input(0)?)
}

pub fn compress(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, condition) = (n.input(0)?, n.ranked(1, 1..=1)?);
    let ids = format!("nonzero({condition})[.., 0]");
    match n.attribute("axis") {
        Some(_) => bind!(n, "gather({x}, {ids}, {})", n.axis("axis", 0, x.rank())?),
        None => bind!(n, "gather(reshape({x}, [-1]), {ids})"),
    }
}

/// An id that is out of range gives a row of the off value.
pub fn one_hot(n: &mut Node<'_, '_>) -> Result<Value> {
    let (ids, values, depth) = (n.input(0)?, n.ranked(2, 1..=1)?, n.entry(1)?);
    let (axis, depth) = (n.axis("axis", -1, ids.rank() + 1)?, n.size(depth));
    let ids = n.cast(&ids, DType::I64)?;
    let (ids, classes) = (n.wrapped(&ids, &integer(&depth))?, bind!(n, "range({depth})")?);
    let classes = n.along(&classes, axis, ids.rank() + 1)?;
    bind!(n, "select(expand_dims({ids}, {axis}) == {classes}, {values}[1], {values}[0])")
}

pub fn top_k(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["sorted"]);
    let x = n.input(0)?;
    let axis = n.axis("axis", -1, x.rank())?;
    let k = if n.opset < 10 { Scalar::Int(n.int("k", 0)) } else { n.entry(1)? };
    let (k, is_largest) = (n.size(k), n.int("largest", 1) != 0);
    if is_largest && axis == x.rank() - 1 {
        return n.bind_all(format!("top_k({x}, {k})"));
    }
    let order = bind!(n, "argsort({x}, {axis}, {is_largest})")?;
    let ids = strided(n, &order, axis, [Scalar::Int(0), k], 1)?;
    Ok(vec![bind!(n, "take_along_axis({x}, {ids}, {axis})")?, ids])
}

pub fn triangle(n: &mut Node<'_, '_>) -> Result<Value> {
    let function = if n.int("upper", 1) != 0 { "triu" } else { "tril" };
    let k = if n.optional(1).is_some() { n.entry(1)? } else { Scalar::Int(0) };
    bind!(n, "{function}({}, {k})", n.input(0)?)
}

pub fn reverse_sequence(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.ranked(0, 2..)?;
    let (batch, time) = (n.axis("batch_axis", 1, 2)?, n.axis("time_axis", 0, 2)?);
    require!(batch != time, "it names an axis twice");
    let (lengths, steps) = (
        n.agreeing(&n.ranked(1, 1..=1)?, &[Some(&x.shape[batch])])?,
        bind!(n, "range({})", x.shape[time])?,
    );
    let (lengths, steps) = (n.along(&lengths, batch, x.rank())?, n.along(&steps, time, x.rank())?);
    bind!(
        n,
        "take_along_axis({x}, select({steps} < {lengths}, {lengths} - 1 - {steps}, {steps}), {time})"
    )
}

/// Gives a row of its image, its class and its own id for each box that is kept.
pub fn suppress(n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut boxes, scores) = (n.ranked(0, 3..=3)?, n.ranked(1, 3..=3)?);
    if n.flag("center_point_box") {
        let (centres, halves) =
            (bind!(n, "{boxes}[.., .., ..2]")?, bind!(n, "{boxes}[.., .., 2..] / 2.0")?);
        boxes = bind!(n, "concat([{centres} - {halves}, {centres} + {halves}], 2)")?;
    }
    let boxes = n.agreeing(&boxes, &[Some(&scores.shape[0]), Some(&scores.shape[2]), None])?;
    let most = if n.optional(2).is_some() {
        n.entry(2)?.max(0).min(&scores.shape[2])
    } else {
        Scalar::Int(0)
    };
    let mut threshold = |at: usize, default: f64| {
        n.optional(at).map_or(Ok(scores.number(default)), |given| n.only(&given))
    };
    let (overlap, least) = (threshold(3, 0.0)?, threshold(4, f64::NEG_INFINITY)?);
    let [rows, image, class, ids, kept] = n.locals(["rows", "image", "class", "ids", "kept"]);
    bind!(
        n,
        "{{
    let mut {rows}: i64[?, 3] = zeros([0, 3], i64);
    for {image} in 0..{} {{
        for {class} in 0..{} {{
            let {ids} = nonzero({scores}[{image}, {class}] > {least})[.., 0];
            let {kept} = gather({ids}, non_max_suppression(gather({boxes}[{image}], {ids}), gather({scores}[{image}, {class}], {ids}), {most}, {overlap}));
            {rows} = concat([{rows}, stack([fill(shape({kept}), {image}), fill(shape({kept}), {class}), {kept}], 1)]);
        }}
    }}
    {rows}
}}",
        scores.shape[0].operand(),
        scores.shape[1].operand()
    )
}

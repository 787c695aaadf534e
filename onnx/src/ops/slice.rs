//! Operators that cut and pad axes.

use crate::error::{Result, refusal, require};
use crate::node::{NO_INPUT, Node};
use crate::operands::bind;
use crate::scalar::Scalar::{self, Int, Signed, Size};
use crate::source::code::list;
use crate::value::Value;
use ndarray::Axis;

/// Exporters write "to the end" as this number or a greater one.
const FAR: i64 = i32::MAX as i64;

pub fn slice(n: &mut Node<'_, '_>) -> Result<Value> {
    let mut x = n.input(0)?;
    let bounds = n.numbers("starts", 1)?.zip(n.numbers("ends", 2)?);
    let (starts, ends) = bounds.ok_or_else(|| refusal!("its bounds are missing"))?;
    let axes =
        n.axes(3, x.rank(), true)?.unwrap_or_else(|| (0..starts.len().min(x.rank())).collect());
    let steps = n.numbers("steps", 4)?.unwrap_or_else(|| vec![Int(1); starts.len()]);
    require!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its lists differ in length"
    );
    for (at, &axis) in axes.iter().enumerate() {
        let (start, end, size) = (&starts[at], &ends[at], x.shape[axis].clone());
        x = match (start, end, &steps[at], &size) {
            (.., Int(0), _) => return Err(refusal!("a step is 0")),
            (.., &Int(step @ 1..), _) => {
                let (start, end) = (clamped(n, start, &size), clamped(n, end, &size));
                let end = if start.is(0) || end == size { end } else { n.size(end.max(&start)) };
                strided(n, &x, axis, [start, end], step)?
            }
            (Int(-1), &Int(end), &Int(step), _) if end <= -FAR => {
                strided(n, &x, axis, [Int(0), size], step)?
            }
            (&Int(start), &Int(end), &Int(step), &Int(size @ 1..)) => {
                let after = |at: i64, least| {
                    (if at < 0 { at + size } else { at }).clamp(least, size - 1) + 1
                };
                let high = after(start, 0);
                strided(n, &x, axis, [Int(after(end, -1).min(high)), Int(high)], step)?
            }
            (.., step, _) => gathered(n, &x, axis, [start, end, step])?,
        };
    }
    Ok(x)
}

/// A bound of a forward slice, counted from the start and kept within the axis.
fn clamped(n: &mut Node<'_, '_>, bound: &Scalar, size: &Scalar) -> Scalar {
    let within = match bound {
        Int(FAR..) if size.int().is_none() => size.clone(),
        &Int(bound) if bound <= -FAR && size.int().is_none() => Int(0),
        Int(..0) => (size.clone() + bound).max(0),
        Signed(_) => {
            Size(format!("clip(select({bound} < 0, {bound} + {size}, {bound}), 0, {size})").into())
        }
        _ => bound.min(size),
    };
    let within = n.size(within);
    // As in `positions[..tokens]`: the lesser of a size and a positive number is 1 if that size is.
    if let (asked @ Size(_), Int(1..)) | (Int(1..), asked @ Size(_)) = (bound, size) {
        n.walker.builder.note_cover(asked, &within);
    }
    within
}

/// The elements in a range that lies within the axis, from its end if the step is negative.
pub fn strided(
    n: &mut Node<'_, '_>,
    x: &Value,
    axis: usize,
    [low, high]: [Scalar; 2],
    step: i64,
) -> Result<Value> {
    let (is_from_start, is_to_end) = (low.is(0), high == x.shape[axis]);
    if is_from_start && is_to_end && step == 1 {
        return Ok(x.clone());
    }
    let step = step.clamp(-FAR, FAR);
    let bound = |bound: &Scalar, is_left_out: bool| {
        if is_left_out { String::new() } else { bound.operand() }
    };
    let by = if step == 1 { String::new() } else { format!(";{step}") };
    let result = n.sliced(
        x,
        axis,
        &format!("{}..{}{by}", bound(&low, is_from_start), bound(&high, is_to_end)),
    )?;
    Ok(result.folded(|_| {
        let range =
            ndarray::Slice::new(low.int()? as isize, Some(high.int()? as isize), step as isize);
        Some(x.foldable()?.slice_axis(Axis(axis), range).iter().cloned().collect())
    }))
}

/// A slice whose direction is known only at run time, or that runs backwards between such bounds.
fn gathered(
    n: &mut Node<'_, '_>,
    x: &Value,
    axis: usize,
    [start, end, step]: [&Scalar; 3],
) -> Result<Value> {
    let (size, step) = (x.shape[axis].operand(), step.operand());
    let back = bind!(n, "({step} < 0) as i64")?;
    let mut within = |bound: &Scalar, least: String| {
        let bound = bound.operand();
        bind!(n, "clip(select({bound} < 0, {bound} + {size}, {bound}), {least}, {size} - {back})")
    };
    let (first, last) = (within(start, "0".into())?, within(end, format!("-{back}"))?);
    let count =
        n.size(Size(format!("clip(-floor_div({first} - {last}, {step}), 0, {size})").into()));
    bind!(n, "gather({x}, {first} + range({count}) * {step}, {axis})")
}

pub fn split(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let (x, count) = (n.input(0)?, n.proto.outputs.len() as i64);
    let axis = n.axis("axis", 0, x.rank())?;
    require!(
        count > 0 && n.int("num_outputs", count) == count,
        "`num_outputs` is not the number of its outputs"
    );
    let (whole, given) = (&x.shape[axis], n.numbers("split", 1)?);
    let sizes = match given {
        Some(sizes) => list(sizes.into_iter().map(|size| n.size(size))),
        None if n.opset < 18 || whole.int().is_some_and(|size| size % count == 0) => {
            count.to_string()
        }
        None => {
            let part = n.size(whole.ceil_div(count));
            let last = whole.clone() - part.clone() * (count - 1);
            list(std::iter::repeat_n(part, count as usize - 1).chain([last]))
        }
    };
    if count == 1 { Ok(vec![x]) } else { n.bind_all(format!("split({x}, {sizes}, {axis})")) }
}

pub fn pad(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let pads = n.numbers("pads", 1)?.ok_or_else(|| refusal!("`pads` is missing"))?;
    let axes = n.axes(3, x.rank(), true)?.unwrap_or_else(|| (0..x.rank()).collect());
    require!(pads.len() == 2 * axes.len(), "`pads` must have two numbers for each axis");
    let mut widths = vec![[Int(0), Int(0)]; x.rank()];
    for (at, &axis) in axes.iter().enumerate() {
        widths[axis] = [pads[at].clone(), pads[axes.len() + at].clone()];
    }
    let value = match (n.attribute("value"), n.optional(2)) {
        (Some(attribute), _) => x.number(attribute.float.into()),
        (None, Some(value)) => n.only(&value)?,
        (None, None) => x.number(0.0),
    };
    match n.choice("mode", &["constant", "reflect", "edge", "wrap"])? {
        "constant" => padded(n, &x, &widths, &value.to_string()),
        mode => padded(n, &x, &widths, &format!("mode = \"{mode}\"")),
    }
}

/// `x` with so many elements before and after each of its last axes. A negative number cuts some
/// off. `filling` is the last argument of `pad`.
pub fn padded(
    n: &mut Node<'_, '_>,
    x: &Value,
    widths: &[[Scalar; 2]],
    filling: &str,
) -> Result<Value> {
    let first = x.rank() - widths.len();
    let cut = |n: &mut Node<'_, '_>, mut x: Value| {
        for (axis, pair) in (first..).zip(widths) {
            let count =
                |width: &Scalar| if width.is_natural() { Int(0) } else { (Int(0) - width).max(0) };
            let [before, after] = pair.each_ref().map(|width| n.size(count(width)));
            let end = x.shape[axis].clone() - after;
            require!(end.int().is_none_or(|end| end >= 0), "it cuts more than an axis has");
            x = strided(n, &x, axis, [before, end], 1)?;
        }
        Ok(x)
    };
    let add = |n: &mut Node<'_, '_>, x: Value| {
        let mut added = vec![[Int(0), Int(0)]; first];
        added.extend(widths.iter().map(|pair| pair.each_ref().map(|width| n.size(width.max(0)))));
        let is_none = added.iter().flatten().all(|width| width.is(0));
        if is_none {
            Ok(x)
        } else {
            bind!(n, "pad({x}, {}, {filling})", list(added.iter().map(list)))
        }
    };
    // A mode repeats only what is left, but a cut may reach into a constant at the other end.
    match filling.starts_with("mode") {
        true => cut(n, x.clone()).and_then(|x| add(n, x)),
        false => add(n, x.clone()).and_then(|x| cut(n, x)),
    }
}

pub fn centre(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, sizes) = (n.input(0)?, n.entries(1)?);
    let axes = n.axes(NO_INPUT, x.rank(), true)?.unwrap_or_else(|| (0..x.rank()).collect());
    require!(axes.len() == sizes.len(), "it needs a size for each axis");
    let mut widths = vec![[Int(0), Int(0)]; x.rank()];
    for (axis, size) in axes.into_iter().zip(sizes) {
        let change = size - &x.shape[axis];
        // Both the pad and the cut at the start are rounded down.
        let before = change
            .int()
            .map_or_else(|| Signed(format!("{} / 2", change.operand()).into()), |all| Int(all / 2));
        widths[axis] = [before.clone(), change - before];
    }
    padded(n, &x, &widths, &x.number(0.0).to_string())
}

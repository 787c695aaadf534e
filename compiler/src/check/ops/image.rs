//! Convolution and resizing, on `[N, C, H, W]`.

use super::neural::per_channel;
use super::pool::{average_pool, max_pool};
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Floats};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Convolution, Convolved, DType, ErrorKind, MapFn, Node, Op, message};
use crate::size::Size;

operations! {
    "conv2d(x, w, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)"
        "`[N, C, H, W]` by `[O, C / groups, KH, KW]` gives `[N, O, (H + 2 * padding - dilation * (KH - 1) - 1) / stride + 1, ..]`. Each option is one number or a pair."
        => |c| convolve(c, 2);
    "conv1d(x, w, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)"
        "Likewise for `[N, C, L]` and `[O, C / groups, K]`." => |c| convolve(c, 1);
    "max_pool2d(x, size, stride = size, padding = 0)" "The greatest of each window, with sizes as for `conv2d`." => max_pool;
    "avg_pool2d(x, size, stride = size, padding = 0)" "The mean of each window, in which padding counts as 0." => average_pool;
    "resize(x, dims, axes = [-2, -1], method = bilinear)"
        "Resamples `axes` to `dims` with half-pixel centres. `nearest` also takes integers." => resize;
}

/// An option for each of two spatial axes. With only one, the first is `neutral`.
pub(super) fn pair<'g>(
    c: &mut Call<'_, 'g>,
    name: &str,
    spatial: usize,
    neutral: i64,
) -> Result<[Size; 2]> {
    let sizes = c
        .one_or_list(name)?
        .iter()
        .map(|entry| c.bounded(entry, neutral))
        .collect::<Result<Vec<_>>>()?;
    match (&sizes[..], spatial) {
        ([only], 1) => Ok([neutral.into(), only.clone()]),
        ([both], _) => Ok([both.clone(), both.clone()]),
        ([first, second], 2) => Ok([first.clone(), second.clone()]),
        _ => Err(c.error_at(
            c.get(name).loc,
            format!("needs `{name}` to be one number, or one for each spatial axis"),
        )),
    }
}

/// How many windows that span `window` fit along an axis of `x`.
pub(super) fn window_count<'g>(
    c: &mut Call<'_, 'g>,
    (x, axis): (Node<'g>, usize),
    window: &Size,
    padding: &Size,
    stride: &Size,
) -> Result<Size> {
    let room = x.size(axis) + padding * 2;
    c.require_at_most((window, &room), ErrorKind::Shape, |c| {
        message![
            "has a window of ",
            window,
            format!(", but axis {axis} of {} is ", c.label(x)),
            &room,
            " with its padding"
        ]
    })?;
    let count = c.named_if_long((&room - window).floor_div(stride) + 1);
    c.facts.learn_natural(&(&count - 1));
    Ok(count)
}

fn convolve<'g>(c: &mut Call<'_, 'g>, spatial: usize) -> Result<Val<'g>> {
    let ([x, w], rank) = (c.xs(["x", "w"], Floats)?, spatial + 2);
    [x, w].into_iter().try_for_each(|operand| c.require_rank(operand, rank..=rank))?;
    let (stride, padding) = (pair(c, "stride", spatial, 1)?, pair(c, "padding", spatial, 0)?);
    let (dilation, groups) = (pair(c, "dilation", spatial, 1)?, c.count("groups", 1)?);
    if groups.is(1) {
        c.same_size((x, 1), (w, 1))?;
    } else {
        c.require_size((x, 1), &(w.size(1) * &groups))
            .map_err(|error| error.note("that is axis 1 of the weights times `groups`"))?;
        let subject = format!("axis 0 of {}", c.label(w));
        c.divided(&w.size(0), &groups, &subject)?;
    }
    let mut shape = vec![x.size(0), w.size(0), 1.into(), 1.into()];
    for (axis, side) in (2..rank).zip(2 - spatial..) {
        let subject = format!("axis {axis} of {}", c.label(w));
        c.require_at_least(&w.size(axis), 1, &subject)?;
        let window = (w.size(axis) - 1) * &dilation[side] + 1;
        shape[2 + side] = window_count(c, (x, axis), &window, &padding[side], &stride[side])?;
    }
    let [image, weights] =
        [x, w].map(|operand| if spatial == 1 { operand.insert_axis(2, 1) } else { operand });
    let convolution = Convolution { gives: Convolved::Output, stride, padding, dilation, groups };
    let output = image.derive(Op::Convolve(convolution.into()), &[weights], shape);
    let output = if spatial == 1 { output.at(2, 0) } else { output };
    if c.is("bias", "none") {
        return Ok(output.into());
    }
    let bias = c.typed("bias", x.dtype())?;
    c.require_rank(bias, 1..=1)?;
    c.same_size((w, 0), (bias, 0))?;
    Ok((output + per_channel(bias, rank)).into())
}

fn resize<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let is_nearest = c.choice("method", &[("bilinear", false), ("nearest", true)])?;
    let source = c.x("x", if is_nearest { Any } else { Floats })?;
    let (sizes, axes) = (c.sizes("dims")?, c.axis_list("axes", source.rank())?);
    if sizes.len() != axes.len() {
        return Err(c.error(format!("has {} in `dims` and {} in `axes`", sizes.len(), axes.len())));
    }
    let mut x = source;
    for (size, axis) in sizes.into_iter().zip(axes).rev() {
        let from = source.size(axis);
        c.require_at_most((&size, &(&size * &from)), ErrorKind::Shape, |c| {
            message![format!(
                "has nothing to sample, since axis {axis} of {} is empty",
                c.label(source)
            )]
        })?;
        x = resampled(x, axis, size, is_nearest);
    }
    Ok(x.into())
}

/// Positions are integers, in units of `1 / (2 * size)` of a pixel, so they are exact on any axis.
fn resampled(x: Node, axis: usize, size: Size, is_nearest: bool) -> Node {
    let graph = x.graph;
    let [from, to] = [x.size(axis), size.clone()].map(|size| graph.size_value(size));
    let (centres, pixel) = ((graph.iota(size) * 2.0 + 1.0) * from, to * 2.0);
    if is_nearest {
        // A broadcast axis can be so long that a centre wraps. Then any pixel is the right one.
        return x.gather(centres.binary(MapFn::Maximum, 0.0) / pixel, axis);
    }
    let position =
        (centres - to).binary(MapFn::Minimum, (from - 1.0) * pixel).binary(MapFn::Maximum, 0.0);
    let before = position / pixel;
    let offset = position - before * pixel;
    let after = before + offset.binary(MapFn::Gt, 0.0).cast(DType::I64);
    let weight = |part| {
        let share = Node::cast(part, x.dtype()) / pixel.cast(x.dtype());
        (axis + 1..x.rank()).fold(share, |share, _| share.insert_axis(1, 1))
    };
    let (low, high) = (x.gather(before, axis), x.gather(after, axis));
    let blend = low * weight(pixel - offset) + high * weight(offset);
    // Equal neighbours give exactly their value. That includes an infinite pixel on which a
    // position falls, whose second weight is 0.
    blend.with_value(low.binary(MapFn::Eq, high).select(low, blend))
}

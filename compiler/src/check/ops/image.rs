//! Convolution and resizing, on `[N, C, H, W]`.

use super::neural::per_channel;
use super::pool::{average_pool, max_pool};
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Floats};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Convolution, Convolved, DType, ErrorKind, MapFn, Node, Op, message};
use crate::size::{Size, Verdict};

operations! {
    "conv2d(x, w, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)"
        "`[N, C, H, W]` by `[O, C / groups, KH, KW]` gives `[N, O, (H + 2 * padding - dilation * (KH - 1) - 1) / stride + 1, ..]`. Each option is one number or a pair."
        => |c| convolve(c, 2);
    "conv1d(x, w, bias = none, stride = 1, padding = 0, dilation = 1, groups = 1)"
        "Likewise for `[N, C, L]` and `[O, C / groups, K]`." => |c| convolve(c, 1);
    "conv_transpose2d(x, w, bias = none, stride = 1, padding = 0, output_padding = 0, groups = 1, dilation = 1)"
        "The transpose of `conv2d`: `[N, C, H, W]` by `[C, O / groups, KH, KW]` gives `[N, O, (H - 1) * stride - 2 * padding + dilation * (KH - 1) + output_padding + 1, ..]`. `output_padding` must be less than `stride` or than `dilation`."
        => |c| convolve_transposed(c, 2);
    "conv_transpose1d(x, w, bias = none, stride = 1, padding = 0, output_padding = 0, groups = 1, dilation = 1)"
        "Likewise for `[N, C, L]` and `[C, O / groups, K]`." => |c| convolve_transposed(c, 1);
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

/// `x` and `w`, and the options that all convolutions have.
fn operands<'g>(
    c: &mut Call<'_, 'g>,
    spatial: usize,
    gives: Convolved,
) -> Result<([Node<'g>; 2], Convolution)> {
    let ([x, w], rank) = (c.xs(["x", "w"], Floats)?, spatial + 2);
    [x, w].into_iter().try_for_each(|operand| c.require_rank(operand, rank..=rank))?;
    let (stride, padding) = (pair(c, "stride", spatial, 1)?, pair(c, "padding", spatial, 0)?);
    let (dilation, groups) = (pair(c, "dilation", spatial, 1)?, c.count("groups", 1)?);
    Ok((
        [x, w],
        Convolution {
            gives,
            stride,
            padding,
            dilation,
            groups,
            is_channels_last: false,
            epilogue: None,
        },
    ))
}

/// How many pixels a filter spans along one of its axes.
fn window<'g>(c: &mut Call<'_, 'g>, (w, axis): (Node<'g>, usize), dilation: &Size) -> Result<Size> {
    let subject = format!("axis {axis} of {}", c.label(w));
    c.require_at_least(&w.size(axis), 1, &subject)?;
    Ok((w.size(axis) - 1) * dilation + 1)
}

fn require_whole_groups<'g>(c: &mut Call<'_, 'g>, w: Node<'g>, groups: &Size) -> Result<()> {
    let subject = format!("axis 0 of {}", c.label(w));
    c.divided(&w.size(0), groups, &subject).map(drop)
}

/// The convolution, whose `shape` has a height of 1 if the operands have no height.
fn convolved<'g>([x, w]: [Node<'g>; 2], convolution: Convolution, shape: Vec<Size>) -> Node<'g> {
    let is_flat = x.rank() == 3;
    let [image, weights] = [x, w].map(|x| if is_flat { x.insert_axis(2, 1) } else { x });
    let output = image.derive(Op::Convolve(convolution.into()), &[weights], shape);
    if is_flat { output.at(2, 0) } else { output }
}

fn bias<'g>(c: &mut Call<'_, 'g>, dtype: DType) -> Result<Option<Node<'g>>> {
    let bias = c.optional("bias", dtype)?;
    bias.map(|bias| c.require_rank(bias, 1..=1).map(|()| bias)).transpose()
}

fn convolve<'g>(c: &mut Call<'_, 'g>, spatial: usize) -> Result<Val<'g>> {
    let ([x, w], convolution) = operands(c, spatial, Convolved::Output)?;
    let Convolution { stride, padding, dilation, groups, .. } = &convolution;
    if groups.is(1) {
        c.same_size((x, 1), (w, 1))?;
    } else {
        c.require_size((x, 1), &(w.size(1) * groups))
            .map_err(|error| error.note("that is axis 1 of the weights times `groups`"))?;
        require_whole_groups(c, w, groups)?;
    }
    let mut shape = vec![x.size(0), w.size(0), 1.into(), 1.into()];
    for (axis, side) in (2..x.rank()).zip(2 - spatial..) {
        let window = window(c, (w, axis), &dilation[side])?;
        shape[2 + side] = window_count(c, (x, axis), &window, &padding[side], &stride[side])?;
    }
    let output = convolved([x, w], convolution, shape);
    let Some(bias) = bias(c, x.dtype())? else { return Ok(output.into()) };
    c.same_size((w, 0), (bias, 0))?;
    Ok((output + per_channel(bias, x.rank())).into())
}

/// It is the gradient by the input of the convolution that leads from its result to `x`.
fn convolve_transposed<'g>(c: &mut Call<'_, 'g>, spatial: usize) -> Result<Val<'g>> {
    let ([x, w], convolution) = operands(c, spatial, Convolved::InputGradient)?;
    let Convolution { stride, padding, dilation, groups, .. } = &convolution;
    let output_padding = pair(c, "output_padding", spatial, 0)?;
    c.same_size((x, 1), (w, 0))
        .map_err(|error| error.note("its weights have the input's channels first"))?;
    require_whole_groups(c, w, groups)?;
    let (mut shape, mut extended) = (vec![x.size(0), w.size(1) * groups, 1.into(), 1.into()], x);
    for (axis, side) in (2..x.rank()).zip(2 - spatial..) {
        let (window, extra) = (window(c, (w, axis), &dilation[side])?, &output_padding[side]);
        let (stride, padding) = (&stride[side], &padding[side]);
        c.require_source((x, axis), &1.into())?;
        let limit = c.extreme_size(MapFn::Maximum, stride, &dilation[side]);
        c.require_at_most((&(extra + 1), &limit), ErrorKind::Shape, |_| {
            let needs = "needs `output_padding` to be less than `stride` or than `dilation`";
            message![format!("{needs}, but it is "), extra]
        })?;
        let full = (x.size(axis) - 1) * stride + window + extra;
        c.require_at_most((&(padding * 2 + 1), &full), ErrorKind::Shape, |_| {
            message!["has a `padding` of ", padding, ", which leaves nothing of ", &full, " pixels"]
        })?;
        shape[2 + side] = c.named_if_long(full - padding * 2);
        // Each whole stride of `output_padding` makes room for another window, which adds nothing.
        if c.facts.at_most(&(extra + 1), stride) != Verdict::Proved {
            let mut border = extended.shape().to_vec();
            border[axis] = c.named_if_long(extra.floor_div(stride));
            extended = c.graph.concat(&[extended, c.graph.zeros(x.dtype(), &border)], axis);
        }
    }
    let output = convolved([extended, w], convolution, shape);
    let Some(bias) = bias(c, x.dtype())? else { return Ok(output.into()) };
    c.require_size((bias, 0), &output.size(1))?;
    Ok((output + per_channel(bias, x.rank())).into())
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

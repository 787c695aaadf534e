//! The pieces of neural networks. All are compositions, so they fuse with what is around them.

use super::attention::attention;
use super::losses::{binary_cross_entropy, cross_entropy};
use super::moments::centred_with_variance;
use super::rotary::{rotary, rotary_angles};
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Floats, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{ExpNonpositive, Gate, Gt, Le, Log, Log1p, Lt, NormalCdf, Rsqrt, Sigmoid};
use crate::ir::{Axes, Node};
use std::f64::consts::FRAC_2_PI;

operations! {
    "relu(x)" "`x` where it is positive or NaN, and else 0."
        => |c| c.x("x", Numbers).map(|x| x.binary(Le, 0.0).select(x.like(0.0), x).into());
    "sigmoid(x)" "`1 / (1 + exp(-x))`." => |c| Ok(c.x("x", Floats)?.unary(Sigmoid).into());
    "silu(x)" "`x * sigmoid(x)`." => |c| Ok(gated(c.x("x", Floats)?, |x| x.unary(Gate)).into());
    "softplus(x)" "`log(1 + exp(x))`, without overflow." => softplus;
    "leaky_relu(x, alpha = 0.01)" "`x` where it is positive, and else `alpha * x`." => leaky_relu;
    "gelu(x, approximate = false)" "`x` times the normal distribution function, or its `tanh` approximation." => gelu;
    "softmax(x, axis = -1)" "`exp(x)`, scaled to sum to 1 along an axis." => softmax;
    "log_softmax(x, axis = -1)" "The logarithm of `softmax`, without underflow." => log_softmax;
    "layer_norm(x, gain, bias, eps = 1e-5)" "Standardises `[.., D]` along its last axis, then applies a `[D]` gain and bias."
        => layer_norm;
    "rms_norm(x, gain, eps = 1e-5)" "Divides `[.., D]` by its root mean square, then applies a `[D]` gain." => rms_norm;
    "batch_norm(x, mean, var, gain, bias, eps = 1e-5)" "Standardises `[N, C, ..]` with the given `[C]` statistics." => batch_norm;
    "group_norm(x, groups, gain, bias, eps = 1e-5)"
        "Standardises each of `groups` runs of channels in each item of `[N, C, ..]`, then applies a `[C]` gain and bias."
        => group_norm;
    "attention(q, k, v, mask = none, causal = false, *, bias = none, scale = none, grouped = false)"
        "`[.., T, D]`, `[.., S, D]` and `[.., S, E]` give `[.., T, E]`, with scores scaled by `scale`, or else by `1 / sqrt(D)`. `mask` and `bias` broadcast to `[.., T, S]`: one is true where attended, and the other is added to the scores. A row with no key gives 0. `causal` aligns to the last key. If `grouped`, the third axis from the end is of heads, and consecutive heads of `q` share one of `k` and `v`, without a copy. A NaN or infinity in a key or value reaches only the queries that attend to it."
        => attention;
    "rotary_angles(positions, width, base = 10000)"
        "The `f32` angles of a rotary embedding: integer positions `[..]` give `[.., width / 2]`, where pair `i` turns by `position * pow(base, -2 * i / width)`."
        => rotary_angles;
    "rotary(x, angles, interleaved = false)"
        "Turns each pair of features of `[.., E]` by its angle. `angles` broadcasts to `[.., E / 2]`. Feature `i` pairs with `i + E / 2`, or if `interleaved` with its neighbour."
        => rotary;
    "cross_entropy(logits, labels, *, label_smoothing = 0, ignore_index = none, reduction = \"none\")"
        "One loss for each row of `[.., C]`, given integer labels `[..]` or each class's chance `[.., C]`. `label_smoothing` is the share of a label that is spread evenly. A row whose label is `ignore_index` has the loss 0. `reduction` may be `\"sum\"`, or `\"mean\"`, which leaves those rows out and is 0 if all are ignored."
        => cross_entropy;
    "binary_cross_entropy(logits, labels, *, reduction = \"none\")"
        "One loss for each logit, which takes no `sigmoid` first. `labels` has the same shape, and holds chances, `bool`s, or 0 and 1. `reduction` may be `\"sum\"` or `\"mean\"`."
        => binary_cross_entropy;
}

fn softplus<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Floats)?;
    let is_positive = x.binary(Gt, 0.0);
    Ok((is_positive.select(x, 0.0) + is_positive.select(-x, x).unary(ExpNonpositive).unary(Log1p))
        .into())
}

fn leaky_relu<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, alpha] = c.xs(["x", "alpha"], Floats)?;
    c.elementwise(&[x, alpha])?;
    let is_positive = x.binary(Gt, 0.0);
    // An infinite `x` that is positive must stay out of the gradient of `alpha`.
    let leaked = if alpha.number().is_some() { x } else { is_positive.select(x.like(0.0), x) };
    Ok(is_positive.select(x, leaked * alpha).into())
}

/// `x * share(x)`, for a share that rises from 0 to 1. Its argument is clamped where it has long
/// been constant, so that neither the result nor the gradient multiplies an infinity by 0.
fn gated<'g>(x: Node<'g>, share: impl FnOnce(Node<'g>) -> Node<'g>) -> Node<'g> {
    /// `exp(-SATURATED)` is 0 even in an `f64`.
    const SATURATED: f64 = 1000.0;
    let raised = x.binary(Lt, -SATURATED).select(x.like(-SATURATED), x);
    // The slope at a bound is the slope beyond it, so the backward pass needs only `clamped`.
    let clamped = x.with_value(raised.binary(Gt, SATURATED).select(x.like(SATURATED), raised));
    let share = share(clamped);
    (clamped * share).with_value(raised * share)
}

fn gelu<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Floats)?;
    // `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel.
    let slope = 2.0 * FRAC_2_PI.sqrt();
    Ok(match c.switch("approximate")? {
        true => gated(x, |x| (x * (x * x * (0.044715 * slope) + slope)).unary(Gate)),
        false => gated(x, |x| x.unary(NormalCdf)),
    }
    .into())
}

fn shifted<'g>(c: &mut Call<'_, 'g>) -> Result<(Node<'g>, Axes)> {
    let x = c.x("x", Floats)?;
    let axes = Axes::one(c.axis("axis", x.rank())?);
    Ok((x - x.peak(axes), axes))
}

fn softmax<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes) = shifted(c)?;
    let weights = x.unary(ExpNonpositive);
    Ok((weights * (x.like(1.0) / weights.sum(axes, true))).into())
}

fn log_softmax<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes) = shifted(c)?;
    Ok((x - x.unary(ExpNonpositive).sum(axes, true).unary(Log)).into())
}

/// The last axes of `x`, which must be those of `gain`.
fn normalised_axes<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, gain: Node<'g>) -> Result<Axes> {
    c.require_rank(gain, 1..)?;
    c.require_rank(x, gain.rank()..)?;
    let first = x.rank() - gain.rank();
    c.same_axes(x, first, gain).map(|()| (first..x.rank()).collect())
}

fn rescaled<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, mean_square: Node<'g>) -> Result<Node<'g>> {
    Ok(x * (mean_square + c.scalar("eps", x.dtype())?).unary(Rsqrt))
}

fn layer_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, gain, bias] = c.xs(["x", "gain", "bias"], Floats)?;
    let axes = normalised_axes(c, x, gain)?;
    c.same_shape(gain, bias)?;
    let (centred, variance) = centred_with_variance(x, axes);
    Ok((rescaled(c, centred, variance)? * gain + bias).into())
}

fn rms_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, gain] = c.xs(["x", "gain"], Floats)?;
    let axes = normalised_axes(c, x, gain)?;
    Ok((rescaled(c, x, (x * x).mean(axes, true))? * gain).into())
}

/// A `[C]` vector with axes added so that it broadcasts along axis 1 of a tensor of this rank.
pub(super) fn per_channel(vector: Node, rank: usize) -> Node {
    (2..rank).fold(vector, |vector, _| vector.insert_axis(1, 1))
}

fn require_per_channel<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, vectors: &[Node<'g>]) -> Result<()> {
    c.require_rank(x, 2..)?;
    vectors.iter().try_for_each(|&vector| {
        c.require_rank(vector, 1..=1)?;
        c.same_size((x, 1), (vector, 0))
    })
}

fn batch_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, mean, var, gain, bias] = c.xs(["x", "mean", "var", "gain", "bias"], Floats)?;
    require_per_channel(c, x, &[mean, var, gain, bias])?;
    let scale = gain * (var + c.scalar("eps", x.dtype())?).unary(Rsqrt);
    let [mean, scale, bias] = [mean, scale, bias].map(|vector| per_channel(vector, x.rank()));
    Ok(((x - mean) * scale + bias).into())
}

fn group_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ([x, gain, bias], groups) = (c.xs(["x", "gain", "bias"], Floats)?, c.count("groups", 1)?);
    require_per_channel(c, x, &[gain, bias])?;
    let subject = format!("axis 1 of {}", c.label(x));
    let (each, pixels) =
        (c.divided(&x.size(1), &groups, &subject)?, x.count((2..x.rank()).collect()));
    let grouped = x.reshape(&[x.size(0), groups.clone(), each.clone(), pixels]);
    let [gain, bias] =
        [gain, bias].map(|vector| vector.reshape(&[groups.clone(), each.clone(), 1.into()]));
    let (centred, variance) = centred_with_variance(grouped, (2..4).collect());
    Ok((rescaled(c, centred, variance)? * gain + bias).reshape(&x.shape()).into())
}

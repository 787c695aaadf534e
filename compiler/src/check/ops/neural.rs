//! The pieces of neural networks. All are compositions, so they fuse with what is around them.

use super::linear::batched;
use super::reduce::peak;
use super::{Call, operations};
use crate::check::operator::Domain::{Bools, Floats, Integers, Numbers};
use crate::check::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{Eq, Erfc, ExpNonpositive, Gt, Le, Log, Log1p, Rsqrt, Sigmoid};
use crate::ir::{Axes, Node};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

operations! {
    "relu(x)" "`x` where it is positive or NaN, and else 0."
        => |c| c.x("x", Numbers).map(|x| x.binary(Le, 0.0).select(x.like(0.0), x).into());
    "sigmoid(x)" "`1 / (1 + exp(-x))`." => |c| Ok(c.x("x", Floats)?.unary(Sigmoid).into());
    "silu(x)" "`x * sigmoid(x)`." => |c| c.x("x", Floats).map(|x| (x * x.unary(Sigmoid)).into());
    "softplus(x)" "`log(1 + exp(x))`, without overflow." => softplus;
    "leaky_relu(x, alpha = 0.01)" "`x` where it is positive, and else `alpha * x`." => leaky_relu;
    "gelu(x, approximate = false)" "`x` times the normal distribution function, or its `tanh` approximation." => gelu;
    "softmax(x, axis = -1)" "`exp(x)`, scaled to sum to 1 along an axis." => softmax;
    "log_softmax(x, axis = -1)" "The logarithm of `softmax`, without underflow." => log_softmax;
    "layer_norm(x, gain, bias, eps = 1e-5)" "Standardises `[.., D]` along its last axis, then applies a `[D]` gain and bias."
        => layer_norm;
    "rms_norm(x, gain, eps = 1e-5)" "Divides `[.., D]` by its root mean square, then applies a `[D]` gain." => rms_norm;
    "batch_norm(x, mean, var, gain, bias, eps = 1e-5)" "Standardises `[N, C, ..]` with the given `[C]` statistics." => batch_norm;
    "attention(q, k, v, mask = none, causal = false)"
        "`[.., T, D]`, `[.., S, D]` and `[.., S, E]` give `[.., T, E]`, scaled by `1 / sqrt(D)`. `mask` broadcasts to `[.., T, S]` and is true where attended; a row with none gives 0. `causal` aligns to the last key."
        => attention;
    "cross_entropy(logits, labels)" "One loss for each row of `[.., C]`, given integer labels `[..]`." => cross_entropy;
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
    Ok(x.binary(Gt, 0.0).select(x, x * alpha).into())
}

fn gelu<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Floats)?;
    // `(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, and `1 + erf(u)` is `erfc(-u)`. Neither cancels.
    let slope = 2.0 * FRAC_2_PI.sqrt();
    let share = match c.switch("approximate")? {
        true => (x * (x * x * (0.044715 * slope) + slope)).unary(Sigmoid),
        false => (x * -FRAC_1_SQRT_2).unary(Erfc) * 0.5,
    };
    Ok((x * share).into())
}

fn shifted<'g>(c: &mut Call<'_, 'g>) -> Result<(Node<'g>, Axes)> {
    let x = c.x("x", Floats)?;
    let axes = Axes::one(c.axis("axis", x.rank())?);
    Ok((x - peak(x, axes), axes))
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

fn rescaled<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, axes: Axes) -> Result<Node<'g>> {
    Ok(x * ((x * x).mean(axes, true) + c.scalar("eps", x.dtype())?).unary(Rsqrt))
}

fn layer_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, gain, bias] = c.xs(["x", "gain", "bias"], Floats)?;
    let axes = normalised_axes(c, x, gain)?;
    c.same_shape(gain, bias)?;
    Ok((rescaled(c, x - x.mean(axes, true), axes)? * gain + bias).into())
}

fn rms_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, gain] = c.xs(["x", "gain"], Floats)?;
    let axes = normalised_axes(c, x, gain)?;
    Ok((rescaled(c, x, axes)? * gain).into())
}

/// A `[C]` vector with axes added so that it broadcasts along axis 1 of a tensor of this rank.
pub(super) fn per_channel(vector: Node, rank: usize) -> Node {
    (2..rank).fold(vector, |vector, _| vector.insert_axis(1, 1))
}

fn batch_norm<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, mean, var, gain, bias] = c.xs(["x", "mean", "var", "gain", "bias"], Floats)?;
    c.require_rank(x, 2..)?;
    for vector in [mean, var, gain, bias] {
        c.require_rank(vector, 1..=1)?;
        c.same_size((x, 1), (vector, 0))?;
    }
    let scale = gain * (var + c.scalar("eps", x.dtype())?).unary(Rsqrt);
    let [mean, scale, bias] = [mean, scale, bias].map(|vector| per_channel(vector, x.rank()));
    Ok(((x - mean) * scale + bias).into())
}

fn attention<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [q, k, v] = c.xs(["q", "k", "v"], Floats)?;
    [q, k, v].into_iter().try_for_each(|x| c.require_rank(x, 2..))?;
    c.same_size((q, q.rank() - 1), (k, k.rank() - 1))?;
    c.same_size((k, k.rank() - 2), (v, v.rank() - 2))?;
    let batch = c.broadcast(&[q, k, v], 2)?;
    let scale = c.graph.size_value(q.size(q.rank() - 1)).cast(q.dtype()).unary(Rsqrt);
    let mut scores = batched(q * scale, &batch).matmul(batched(k, &batch).transposed());
    let (last, excluded) = (batch.len() + 1, q.like(f64::NEG_INFINITY));
    if !c.is("mask", "none") {
        let mask = c.x("mask", Bools)?;
        c.labels.insert(scores.value, "the scores".into());
        scores = c.broadcast_like(mask, scores)?.select(scores, excluded);
    }
    if c.switch("causal")? {
        let (queries, keys) = (scores.size(last - 1), scores.size(last));
        let latest = c.graph.iota(queries.clone()) + c.graph.size_value(&keys - &queries);
        scores = c.graph.iota(keys).binary(Le, latest.insert_axis(1, 1)).select(scores, excluded);
    }
    let peak = peak(scores, Axes::one(last));
    let weights =
        (scores - peak.binary(Eq, excluded).select(q.like(0.0), peak)).unary(ExpNonpositive);
    let total = weights.sum(Axes::one(last), true);
    Ok((weights.matmul(batched(v, &batch))
        * (q.like(1.0) / total.binary(Eq, 0.0).select(q.like(1.0), total)))
    .into())
}

fn cross_entropy<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (logits, labels) = (c.x("logits", Floats)?, c.x("labels", Integers)?);
    let last = labels.rank();
    c.require_rank(logits, last + 1..=last + 1)?;
    c.same_axes(logits, 0, labels)?;
    let labels = c.checked_ids(labels, &logits.size(last)).insert_axis(last, 1);
    let peak = peak(logits, Axes::one(last));
    let total = (logits - peak).unary(ExpNonpositive).sum(Axes::one(last), true);
    Ok((total.unary(Log) - (logits.gather_along(labels, last) - peak)).at(last, 0).into())
}

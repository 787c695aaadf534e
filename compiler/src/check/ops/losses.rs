//! Losses on logits.

use super::Call;
use crate::check::advice::code;
use crate::check::expressions::operator::Domain::{Floats, Integers, Numbers, Ordered};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{ExpNonpositive, Ge, Gt, IsFinite, Le, Log, Log1p, Maximum, Ne, Sigmoid};
use crate::ir::{Axes, DType, Node, Op};

/// `weight * x`, but a weight of 0 makes an infinity count for nothing.
fn weighted<'g>(weight: Node<'g>, x: Node<'g>) -> Node<'g> {
    weight * (weight.binary(Ne, 0.0) | x.unary(IsFinite)).select(x, 0.0)
}

/// The losses as `reduction` wants them. If only some are `counted`, the others are 0.
fn reduced<'g>(c: &Call<'_, 'g>, losses: Node<'g>, counted: Option<Node<'g>>) -> Result<Val<'g>> {
    let choices = [("none", None), ("sum", Some(false)), ("mean", Some(true))];
    let axes = losses.all_axes();
    Ok(match (c.choice("reduction", &choices)?, counted) {
        (None, _) => losses,
        (Some(false), _) => losses.sum(axes, false),
        (Some(true), None) => losses.mean(axes, false),
        (Some(true), Some(counted)) => {
            let count = counted.cast(DType::I64).sum(axes, false).binary(Maximum, 1.0);
            losses.sum(axes, false) / count.cast(losses.dtype())
        }
    }
    .into())
}

/// `label_smoothing`, unless it is known to be 0.
fn smoothing<'g>(c: &mut Call<'_, 'g>, dtype: DType) -> Result<Option<Node<'g>>> {
    let share = c.scalar("label_smoothing", dtype)?;
    c.require_value(share, Ge, 0.0, "at least 0")?;
    c.require_value(share, Le, 1.0, "at most 1")?;
    Ok(Some(share).filter(|share| share.number().is_none_or(|number| number.as_f64() != 0.0)))
}

/// The greatest logit of each row, and the logarithm of the sum of `exp` once that is subtracted.
fn normalisers(logits: Node) -> [Node; 2] {
    let classes = Axes::one(logits.rank() - 1);
    let peak = logits.peak(classes);
    [peak, (logits - peak).unary(ExpNonpositive).sum(classes, true).unary(Log)]
}

pub(super) fn cross_entropy<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let labels = c.get("labels").value;
    let has_floats = labels.dtype().map_or(labels.has_float_literal(), DType::is_float);
    if has_floats && c.x("labels", Numbers)?.rank() == c.x("logits", Floats)?.rank() {
        return with_soft_labels(c);
    }
    let (logits, labels) = (c.x("logits", Floats)?, c.x("labels", Integers)?);
    let last = labels.rank();
    c.require_rank(logits, last + 1..=last + 1)?;
    c.same_axes(logits, 0, labels)?;
    let counted = match c.is("ignore_index", "none") {
        true => None,
        false => {
            let ignored = c.x("ignore_index", Integers)?;
            c.require_rank(ignored, 0..=0)?;
            Some(labels.cast(DType::I64).binary(Ne, ignored.cast(DType::I64)))
        }
    };
    // A NaN in an ignored row would otherwise reach the gradient.
    let logits = counted.map_or(logits, |rows| rows.insert_axis(last, 1).select(logits, 0.0));
    let labels = counted.map_or(labels, |rows| rows.select(labels, 0.0));
    let labels = c.checked_ids(labels, &logits.size(last)).insert_axis(last, 1);
    let [peak, log_total] = normalisers(logits);
    let mut wanted = logits.gather_along(labels, last) - peak;
    if let Some(share) = smoothing(c, logits.dtype())? {
        let average = (logits - peak).mean(Axes::one(last), true);
        wanted = weighted(share.like(1.0) - share, wanted) + weighted(share, average);
    }
    let losses = (log_total - wanted).at(last, 0);
    reduced(c, counted.map_or(losses, |rows| rows.select(losses, 0.0)), counted)
}

fn with_soft_labels<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [logits, mut labels] = c.xs(["logits", "labels"], Floats)?;
    c.require_rank(logits, 1..)?;
    c.same_shape(logits, labels)?;
    let (last, classes) = (logits.rank() - 1, logits.size(logits.rank() - 1));
    if classes.is(1) {
        let [x, y] = [logits, labels].map(|x| code(&c.label(x)).to_owned());
        let error = c.error("has only one class, so its loss would always be 0");
        return Err(error.help(format!("for a yes or no, write `binary_cross_entropy({x}, {y})`")));
    }
    if !c.is("ignore_index", "none") {
        let error = c.error_at(c.get("ignore_index").loc, "can ignore only an integer label");
        return Err(error.help("without smoothing, a row of zeros has no loss"));
    }
    if let Some(share) = smoothing(c, logits.dtype())? {
        let even = share / c.graph.size_value(classes).cast(logits.dtype());
        labels = labels * (share.like(1.0) - share) + even;
    }
    let [peak, log_total] = normalisers(logits);
    reduced(c, weighted(labels, log_total - (logits - peak)).sum(Axes::one(last), false), None)
}

fn is_sigmoid(mut x: Node) -> bool {
    while let Some((Op::Alias, source)) = x.producer() {
        x = source[0];
    }
    matches!(x.producer(), Some((Op::Map(Sigmoid), _)))
}

pub(super) fn binary_cross_entropy<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [logits, labels] = match c.get("labels").value.dtype() {
        Some(dtype) if !dtype.is_float() => [c.x("logits", Floats)?, c.x("labels", Ordered)?],
        _ => c.xs(["logits", "labels"], Floats)?,
    };
    c.same_shape(logits, labels)?;
    if is_sigmoid(logits) {
        let error = c.error(format!("takes logits, but {} is a sigmoid", c.label(logits)));
        return Err(error.help("leave the `sigmoid` out, since this applies it"));
    }
    // One comparison decides both terms, so the gradient is right at 0, where `abs` has a kink.
    let (labels, is_positive) = (labels.cast(logits.dtype()), logits.binary(Gt, 0.0));
    let size = is_positive.select(logits, -logits);
    let against = is_positive.select(labels.like(1.0) - labels, labels);
    reduced(c, weighted(against, size) + (-size).unary(ExpNonpositive).unary(Log1p), None)
}

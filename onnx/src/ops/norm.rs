//! Softmax and the normalisations.

use super::shape::as_matrix;
use super::slice::{padded, strided};
use crate::error::{Result, require};
use crate::file::DType;
use crate::node::{NO_INPUT, Node};
use crate::operands::bind;
use crate::scalar::Scalar::Int;
use crate::source::code::list;
use crate::value::Value;

/// Before opset 13, these work on all the axes from `axis` on.
pub fn softmax(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis("axis", if n.opset < 13 { 1 } else { -1 }, x.rank())?;
    let (rows, axis) = if n.opset < 13 && axis + 1 < x.rank() {
        (as_matrix(n, &x, axis)?, 1)
    } else {
        (x.clone(), axis)
    };
    let result = match &*n.proto.operator {
        "Softmax" => bind!(n, "softmax({rows}, {axis})")?,
        "LogSoftmax" => log_softmax(n, &rows, axis)?,
        _ => {
            let hot =
                bind!(n, "one_hot(argmax({rows}, {axis}), {}, {})", rows.shape[axis], x.dtype)?;
            n.move_axis(&hot, rows.rank() - 1, axis)?
        }
    };
    n.reshape(&result, &x.shape)
}

/// Unlike in Shapewise's own, the tiny result for a score that is far above the others keeps its digits.
pub fn log_softmax(n: &mut Node<'_, '_>, x: &Value, axis: usize) -> Result<Value> {
    let below = bind!(
        n,
        "{x} - max({x}, axis = {axis}, keepdims = true, initial = {})",
        x.number(f64::NEG_INFINITY)
    )?;
    let others =
        bind!(n, "sum(select({below} == 0.0, expm1({below}), exp({below})), {axis}, true)")?;
    let ties = bind!(n, "sum(({below} == 0.0) as {}, {axis}, true) - 1.0", x.dtype)?;
    bind!(n, "{below} - log1p({others} + {ties})")
}

pub fn batch(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let (x, gain, bias, mean, variance) =
        (n.ranked(0, 2..)?, n.input(1)?, n.input(2)?, n.input(3)?, n.input(4)?);
    let (eps, momentum) = (n.float("epsilon", 1e-5), n.float("momentum", 0.9));
    require!(n.int("spatial", 1) == 1, "statistics for each position are not supported");
    [&mean, &variance].into_iter().for_each(|statistic| n.walker.builder.mark_buffer(statistic));
    if !n.flag("training_mode") {
        return Ok(vec![bind!(n, "batch_norm({x}, {mean}, {variance}, {gain}, {bias}, {eps})")?]);
    }
    let axes = list((0..x.rank()).filter(|&axis| axis != 1));
    let own = [bind!(n, "mean({x}, {axes})")?, bind!(n, "var({x}, {axes})")?];
    let mut results =
        vec![bind!(n, "batch_norm({x}, {}, {}, {gain}, {bias}, {eps})", own[0], own[1])?];
    for (old, new) in [mean, variance].iter().zip(own) {
        results.push(bind!(n, "{momentum} * {old} + (1.0 - {momentum}) * {new}")?);
    }
    Ok(results)
}

pub fn group(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["stash_type"]);
    let (x, mut gain, mut bias) = (n.ranked(0, 2..)?, n.input(1)?, n.input(2)?);
    let groups = if n.is("InstanceNormalization") {
        x.shape[1].clone()
    } else {
        Int(n.count("num_groups", 0)?)
    };
    if let Int(groups) = groups.clone()
        && n.is("GroupNormalization")
        && n.opset < 21
    {
        let each = x.shape[1].floor_div(groups);
        (gain, bias) = (bind!(n, "repeat({gain}, {each})")?, bind!(n, "repeat({bias}, {each})")?);
    }
    bind!(n, "group_norm({x}, {groups}, {gain}, {bias}, {})", n.float("epsilon", 1e-5))
}

/// Whether Shapewise's own normalisations take `parameter` as the gain or the bias of `x`.
pub fn spans_last_axis(parameter: &Value, x: &Value) -> bool {
    parameter.rank() == 1 && parameter.shape.last() == x.shape.last() && parameter.dtype == x.dtype
}

pub fn layer(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["stash_type"]);
    let (x, gain, bias, eps) = (n.input(0)?, n.input(1)?, n.optional(2), n.float("epsilon", 1e-5));
    let axis = n.axis("axis", -1, x.rank())?;
    let axes = list(axis..x.rank());
    let (mean, scale) =
        (bind!(n, "mean({x}, {axes}, true)")?, bind!(n, "rsqrt(var({x}, {axes}, true) + {eps})")?);
    let is_plain =
        axis + 1 == x.rank() && bias.iter().chain([&gain]).all(|one| spans_last_axis(one, &x));
    let result = if is_plain {
        bind!(
            n,
            "layer_norm({x}, {gain}, {}, {eps})",
            bias.map_or(format!("zeros_like({gain})"), |bias| bias.to_string())
        )?
    } else {
        let standard = bind!(n, "({x} - {mean}) * {scale}")?;
        let scaled = n.binary(&standard, "*", &gain)?;
        bias.map_or(Ok(scaled.clone()), |bias| n.binary(&scaled, "+", &bias))?
    };
    Ok(vec![result, n.cast(&mean, DType::F32)?, n.cast(&scale, DType::F32)?])
}

pub fn root_mean_square(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["stash_type"]);
    let (x, gain, eps) = (n.input(0)?, n.input(1)?, n.float("epsilon", 1e-5));
    let axis = n.axis("axis", -1, x.rank())?;
    if axis + 1 == x.rank() && spans_last_axis(&gain, &x) {
        return bind!(n, "rms_norm({x}, {gain}, {eps})");
    }
    let standard =
        bind!(n, "{x} * rsqrt(mean(square({x}), {}, true) + {eps})", list(axis..x.rank()))?;
    n.binary(&standard, "*", &gain)
}

/// Its second and third outputs, which only training uses, are not supported.
pub fn skip(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    require!(!n.wants(1) && !n.wants(2), "its statistics are not supported as outputs");
    let (is_simple, gain, eps) =
        (n.proto.operator.contains("Simplified"), n.input(2)?, n.float("epsilon", 1e-12));
    let mut sum = n.binary(&n.input(0)?, "+", &n.input(1)?)?;
    if let Some(bias) = n.optional(if is_simple { 3 } else { 4 }) {
        sum = n.binary(&sum, "+", &bias)?;
    }
    let result = match (is_simple, n.optional(3)) {
        (true, _) => bind!(n, "rms_norm({sum}, {gain}, {eps})")?,
        (false, Some(shift)) => bind!(n, "layer_norm({sum}, {gain}, {shift}, {eps})")?,
        (false, None) => bind!(n, "layer_norm({sum}, {gain}, zeros_like({gain}), {eps})")?,
    };
    Ok(vec![result, sum.clone(), sum.clone(), sum])
}

/// BERT's embeddings of words, positions and segments. Its second output is each text's length.
pub fn embedded(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["mask_index_type"]);
    let ids = n.ranked(0, 2..=2)?;
    let positions = n.optional(8).map_or_else(|| bind!(n, "range({})", ids.shape[1]), Ok)?;
    let mut sum = bind!(n, "gather({}, {ids})", n.input(2)?)?;
    for (table, ids) in [(n.optional(3), Some(positions)), (n.optional(4), n.optional(1))] {
        if let (Some(table), Some(ids)) = (table, ids) {
            let rows = bind!(n, "gather({table}, {ids})")?;
            sum = n.binary(&sum, "+", &rows)?;
        }
    }
    let result = bind!(
        n,
        "layer_norm({sum}, {}, {}, {})",
        n.input(5)?,
        n.input(6)?,
        n.float("epsilon", 1e-12)
    )?;
    let lengths = match n.optional(7) {
        Some(mask) => bind!(n, "sum(({mask} == 1) as i32, 1)")?,
        None => bind!(n, "zeros([{}], i32)", ids.shape[0])?,
    };
    Ok(vec![result, lengths, sum])
}

pub fn by_length(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, p) = (n.input(0)?, n.int("p", 2));
    let axis = n.axis("axis", -1, x.rank())?;
    require!(p == 1 || p == 2, "`p` must be 1 or 2");
    let length = if p == 1 {
        bind!(n, "sum(abs({x}), {axis}, true)")?
    } else {
        bind!(n, "sqrt(sum(square({x}), {axis}, true))")?
    };
    bind!(n, "{x} / select({length} == 0.0, 1.0, {length})")
}

pub fn mean_variance(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let axes = n.axes(NO_INPUT, x.rank(), false)?.unwrap_or(vec![0, 2, 3]);
    let axes = if axes.is_empty() { list(0..x.rank()) } else { list(axes) };
    bind!(
        n,
        "({x} - mean({x}, {axes}, true)) / (std({x}, {axes}, true) + {})",
        n.float("epsilon", 1e-9)
    )
}

pub fn local_response(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, size) = (n.ranked(0, 2..)?, n.count("size", 0)?);
    require!(size <= 64, "`size` may be at most 64");
    let (squares, mut widths) = (bind!(n, "square({x})")?, vec![[Int(0), Int(0)]; x.rank() - 1]);
    widths[0] = [Int((size - 1) / 2), Int(size / 2)];
    let squares = padded(n, &squares, &widths, "0.0")?;
    let mut neighbour = |first: i64| {
        strided(n, &squares, 1, [Int(first), x.shape[1].clone() + first], 1)
            .map(|one| one.to_string())
    };
    let sum = (0..size).map(&mut neighbour).collect::<Result<Vec<_>>>()?.join(" + ");
    let (alpha, beta, bias) = (n.float("alpha", 1e-4), n.float("beta", 0.75), n.float("bias", 1.0));
    bind!(n, "{x} / pow({bias} + {alpha} / {size}.0 * ({sum}), {beta})")
}

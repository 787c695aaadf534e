//! Attention, and rotary embeddings.

use super::shape::joined_along;
use super::slice::{padded, strided};
use crate::error::{Result, require};
use crate::file::DType;
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::{self, Int};
use crate::value::Value;

fn split_heads(n: &mut Node<'_, '_>, x: &Value, heads: i64) -> Result<Value> {
    bind!(n, "rearrange({x}, \"b t (h d) -> b h t d\", h = {heads})")
}

fn merge_heads(n: &mut Node<'_, '_>, x: &Value) -> Result<Value> {
    bind!(n, "rearrange({x}, \"b h t d -> b t (h d)\")")
}

pub fn attention(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["softmax_precision", "q_num_heads", "kv_num_heads"]);
    let rank = n.ranked(0, 3..=4)?.rank();
    let mut operand = |at: usize, heads: &str| match n.ranked(at, rank..=rank)? {
        x if rank == 3 => split_heads(n, &x, n.count(heads, 0)?),
        x => Ok(x),
    };
    let (q, mut k, mut v) =
        (operand(0, "q_num_heads")?, operand(1, "kv_num_heads")?, operand(2, "kv_num_heads")?);
    let mut past = Int(0);
    if n.optional(4).is_some() {
        let keys = n.ranked(4, 4..=4)?;
        past = keys.shape[2].clone();
        (k, v) = (joined_along(n, &[keys, k], 2)?, joined_along(n, &[n.input(5)?, v], 2)?);
    }
    let bias = bias(n, &q, &k.shape[2], &past)?;
    let scale = match n.attribute("scale") {
        Some(_) => n.float("scale", 1.0),
        None => format!("rsqrt({} as {})", q.shape[3].operand(), q.dtype),
    };
    let (cap, stage) = (n.float("softcap", 0.0), n.int("qk_matmul_output_mode", 0));
    require!((0..4).contains(&stage), "`qk_matmul_output_mode` must be from 0 to 3");
    let mut outputs = vec![q.clone(), k.clone(), v.clone()];
    outputs[0] = if cap == "0.0" && !n.wants(3) {
        let bias = bias.map_or(String::new(), |bias| format!(", bias = {bias}"));
        bind!(n, "attention({q}, {k}, {v}{bias}, scale = {scale}, grouped = true)")?
    } else {
        let heads = format!("range({0}) / ({0} / {1})", q.shape[1].operand(), k.shape[1].operand());
        let scores = bind!(n, "matmul({q}, swap_axes(gather({k}, {heads}, 1), 2, 3)) * {scale}")?;
        let capped =
            if cap == "0.0" { scores.clone() } else { bind!(n, "{cap} * tanh({scores} / {cap})")? };
        let biased = bias.map_or(Ok(capped.clone()), |bias| n.binary(&capped, "+", &bias))?;
        let is_blind = format!("all({biased} == {}, 3, true)", q.number(f64::NEG_INFINITY));
        let weights = bind!(n, "select({is_blind}, 0.0, softmax({biased}))")?;
        outputs.push([&scores, &capped, &biased, &weights][stage as usize].clone());
        bind!(n, "matmul({weights}, gather({v}, {heads}, 1))")?
    };
    if rank == 3 {
        outputs[0] = merge_heads(n, &outputs[0])?;
    }
    Ok(outputs)
}

/// What is added to the scores: the mask, and minus infinity for each key that a query may not see.
fn bias(n: &mut Node<'_, '_>, q: &Value, keys: &Scalar, past: &Scalar) -> Result<Option<Value>> {
    let (hidden, zero) = (q.number(f64::NEG_INFINITY), q.number(0.0));
    let mut bias = None;
    if n.optional(3).is_some() {
        let mut mask = n.ranked(3, 1..=4)?;
        mask = if mask.dtype == DType::Bool {
            bind!(n, "select({mask}, {zero}, {hidden})")?
        } else {
            n.cast(&mask, q.dtype)?
        };
        let missing = n.size((keys.clone() - &mask.shape[mask.rank() - 1]).max(0));
        let mask = padded(n, &mask, &[[Int(0), missing]], &hidden.to_string())?;
        let mask = n.stretched(&mask, &[&q.shape[..3], std::slice::from_ref(keys)].concat())?;
        bias = Some(n.reshape(&mask, &[&vec![Int(1); 4 - mask.rank()], &*mask.shape].concat())?);
    }
    let key = bind!(n, "reshape(range({keys}), [1, 1, 1, {keys}])")?;
    let (mut conditions, mut first) = (Vec::new(), past.operand());
    if let Some(lengths) = n.optional(6) {
        let lengths = n.reshape(&lengths, &[q.shape[0].clone(), Int(1), Int(1), Int(1)])?;
        conditions.push(format!("({key} < {lengths})"));
        first = format!("{lengths} - {}", q.shape[2].operand());
    }
    let query = bind!(n, "reshape(range({0}), [1, 1, {0}, 1]) + {first}", q.shape[2])?;
    let (left, right) = (n.int("left_window_size", -1), n.int("right_window_size", -1));
    let right = if n.flag("is_causal") { 0 } else { right };
    conditions.extend((left >= 0).then(|| format!("({query} - {key} <= {left})")));
    conditions.extend((right >= 0).then(|| format!("({key} - {query} <= {right})")));
    if conditions.is_empty() {
        return Ok(bias);
    }
    bind!(n, "select({}, {}, {hidden})", conditions.join(" & "), bias.unwrap_or(zero)).map(Some)
}

/// ONNX Runtime's self-attention, with its three projections in one matrix.
pub fn fused(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, w, heads) = (n.ranked(0, 3..=3)?, n.ranked(1, 2..=2)?, n.count("num_heads", 0)?);
    let bias = n.optional(2).map_or(String::new(), |bias| format!(" + {bias}"));
    let sizes = n.ints("qkv_hidden_sizes").map_or("3".into(), crate::source::code::list);
    let parts = n.bind_all(format!("split(matmul({x}, {w}){bias}, {sizes}, 2)"))?;
    require!(parts.len() == 3, "`qkv_hidden_sizes` must be three numbers");
    let parts: Vec<_> =
        parts.iter().map(|part| split_heads(n, part, heads)).collect::<Result<_>>()?;
    let (mut options, hidden) = (String::new(), n.float("mask_filter_value", -1e4));
    if let Some(mask) = n.optional(3) {
        let (batch, tokens) = (&x.shape[0], &x.shape[1]);
        let mask = n.agreeing(&mask, &[Some(batch), Some(tokens)][..mask.rank().min(2)])?;
        let is_seen = match mask.rank() {
            1 => format!("expand_dims(range({tokens}), 0) < expand_dims({mask} as i64, 1)"),
            2 => format!("{mask} > 0"),
            _ => return Err(crate::error::refusal!("a mask for each query is not supported")),
        };
        options += &format!(
            ", bias = reshape(select({is_seen}, {}, {hidden}), [{batch}, 1, 1, {tokens}])",
            x.number(0.0)
        );
    }
    if n.float("scale", 0.0) != "0.0" {
        options += &format!(", scale = {}", n.float("scale", 0.0));
    }
    let attended = bind!(
        n,
        "attention({}, {}, {}, causal = {}{options})",
        parts[0],
        parts[1],
        parts[2],
        n.flag("unidirectional")
    )?;
    merge_heads(n, &attended)
}

pub fn rotary(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["num_heads"]);
    let given = n.ranked(0, 3..=4)?;
    let x = if given.rank() == 3 {
        split_heads(n, &given, n.count("num_heads", 0)?)?
    } else {
        given.clone()
    };
    let width = match n.int("rotary_embedding_dim", 0) {
        0 => x.shape[3].clone(),
        _ => Int(n.count("rotary_embedding_dim", 0)?),
    };
    let mut table = |at: usize| match (n.input(at)?, n.optional(3)) {
        (table, Some(positions)) => bind!(n, "expand_dims(gather({table}, {positions}), 1)"),
        (table, None) => bind!(n, "expand_dims({table}, 1)"),
    };
    let (cos, sin, is_interleaved) = (table(1)?, table(2)?, n.flag("interleaved"));
    let half = width.floor_div(2);
    let (ranges, step) = match is_interleaved {
        true => ([[Int(0), width.clone()], [Int(1), width.clone()]], 2),
        false => ([[Int(0), half.clone()], [half, width.clone()]], 1),
    };
    let [a, b] = ranges.map(|range| strided(n, &x, 3, range, step));
    let [a, b, cos, sin] = n.broadcast([&a?, &b?, &cos, &sin])?;
    let pairs = bind!(
        n,
        "stack([{cos} * {a} - {sin} * {b}, {sin} * {a} + {cos} * {b}], {})",
        3 + u8::from(is_interleaved)
    )?;
    let mut turned = n.reshape(&pairs, &[&x.shape[..3], std::slice::from_ref(&width)].concat())?;
    if width != x.shape[3] {
        let rest = strided(n, &x, 3, [width, x.shape[3].clone()], 1)?;
        turned = joined_along(n, &[turned, rest], 3)?;
    }
    if given.rank() == 3 { merge_heads(n, &turned) } else { Ok(turned) }
}

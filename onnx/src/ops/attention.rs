//! Attention, and rotary embeddings.

use super::shape::joined_along;
use super::slice::{padded, strided};
use crate::error::{Result, require};
use crate::file::DType;
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::{self, Int};
use crate::value::Value;

pub fn split_heads(n: &mut Node<'_, '_>, x: &Value, heads: i64) -> Result<Value> {
    bind!(n, "rearrange({x}, \"b t (h d) -> b h t d\", h = {heads})")
}

pub fn merge_heads(n: &mut Node<'_, '_>, x: &Value) -> Result<Value> {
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

pub fn rotary(n: &mut Node<'_, '_>) -> Result<Value> {
    // The tables have that width too.
    n.ignore(&["num_heads", "rotary_embedding_dim"]);
    let given = n.ranked(0, 3..=4)?;
    let x = if given.rank() == 3 {
        split_heads(n, &given, n.count("num_heads", 0)?)?
    } else {
        given.clone()
    };
    let mut table = |at: usize| match (n.input(at)?, n.optional(3)) {
        (table, Some(positions)) => bind!(n, "gather({table}, {positions})"),
        (table, None) => Ok(table),
    };
    let (cos, sin) = (table(1)?, table(2)?);
    let result = turned(n, &x, [&cos, &sin], n.flag("interleaved"))?;
    if given.rank() == 3 { merge_heads(n, &result) } else { Ok(result) }
}

/// `[B, H, T, E]` with its first pairs turned, by cosines and sines that are `[B, T, pairs]`.
pub fn turned(
    n: &mut Node<'_, '_>,
    x: &Value,
    [cos, sin]: [&Value; 2],
    is_interleaved: bool,
) -> Result<Value> {
    require!(cos.rank() == 3, "there must be a cosine for each text, token and pair");
    let (half, width) = (cos.shape[2].clone(), cos.shape[2].clone() * 2);
    let (cos, sin) = (bind!(n, "expand_dims({cos}, 1)")?, bind!(n, "expand_dims({sin}, 1)")?);
    let (ranges, step) = match is_interleaved {
        true => ([[Int(0), width.clone()], [Int(1), width.clone()]], 2),
        false => ([[Int(0), half.clone()], [half, width.clone()]], 1),
    };
    let [a, b] = ranges.map(|range| strided(n, x, 3, range, step));
    let (a, b) = (a?, b?);
    let (cos, sin) = (n.stretched(&cos, &a.shape)?, n.stretched(&sin, &a.shape)?);
    let axis = 3 + u8::from(is_interleaved);
    let pairs = bind!(n, "stack([{cos} * {a} - {sin} * {b}, {sin} * {a} + {cos} * {b}], {axis})")?;
    let turned = n.reshape(&pairs, &[&x.shape[..3], std::slice::from_ref(&width)].concat())?;
    if width == x.shape[3] {
        return Ok(turned);
    }
    let rest = strided(n, x, 3, [width, x.shape[3].clone()], 1)?;
    joined_along(n, &[turned, rest], 3)
}

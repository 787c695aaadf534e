//! ONNX Runtime's own operators for attention.

use super::attention::{merge_heads, split_heads, turned};
use super::shape::joined_along;
use crate::error::{Result, refusal, require};
use crate::node::Node;
use crate::operands::bind;
use crate::source::code::list;
use crate::value::Value;

fn three(parts: Vec<Value>) -> Result<[Value; 3]> {
    parts.try_into().map_err(|_| refusal!("it needs queries, keys and values"))
}

/// Self-attention, with its three projections in one matrix.
pub fn projected(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, w, heads) = (n.ranked(0, 3..=3)?, n.ranked(1, 2..=2)?, n.count("num_heads", 0)?);
    let bias = n.optional(2).map_or(String::new(), |bias| format!(" + {bias}"));
    let sizes = n.ints("qkv_hidden_sizes").map_or("3".into(), list);
    let parts = three(n.bind_all(format!("split(matmul({x}, {w}){bias}, {sizes}, 2)"))?)?;
    let [q, k, v] = parts.map(|part| split_heads(n, &part, heads));
    let (is_causal, mask, bias) = (n.flag("unidirectional"), n.optional(3), n.optional(5));
    attended(n, [&q?, &k?, &v?], is_causal, mask, bias)
}

pub fn multi_head(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let (mut parts, heads) =
        ([n.ranked(0, 3..=3)?, n.ranked(1, 3..=3)?, n.ranked(2, 3..=3)?], n.count("num_heads", 0)?);
    if let Some(bias) = n.optional(3) {
        let biases = n.bind_all(format!(
            "split({bias}, {})",
            list(parts.iter().map(|part| &part.shape[2]))
        ))?;
        for (part, bias) in parts.iter_mut().zip(biases) {
            *part = bind!(n, "{part} + {bias}")?;
        }
    }
    let [q, k, v] = parts.map(|part| split_heads(n, &part, heads));
    let (k, v) = (after_past(n, 6, k?)?, after_past(n, 7, v?)?);
    let (is_causal, mask, bias) = (n.flag("unidirectional"), n.optional(4), n.optional(5));
    Ok(vec![attended(n, [&q?, &k, &v], is_causal, mask, bias)?, k, v])
}

/// The past must be exactly the earlier tokens of every text. Padding, or a past that has room for
/// more, is an error when the model runs.
pub fn grouped(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let is_plain = n.int("local_window_size", -1) == -1
        && n.float("softcap", 0.0) == "0.0"
        && n.int("smooth_softmax", 0) <= 0;
    require!(is_plain, "a window, a cap and a smooth softmax are not supported");
    let (x, heads, shared) =
        (n.ranked(0, 3..=3)?, n.count("num_heads", 0)?, n.count("kv_num_heads", 0)?);
    let [mut q, mut k, v] = if n.optional(1).is_some() {
        [
            split_heads(n, &x, heads)?,
            split_heads(n, &n.ranked(1, 3..=3)?, shared)?,
            split_heads(n, &n.ranked(2, 3..=3)?, shared)?,
        ]
    } else {
        let all = split_heads(n, &x, heads + 2 * shared)?;
        three(n.bind_all(format!("split({all}, [{heads}, {shared}, {shared}], 1)"))?)?
    };
    let past =
        if n.optional(3).is_some() { n.ranked(3, 4..=4)?.shape[2].clone() } else { 0.into() };
    let (lengths, total, tokens) =
        (n.input(5)?, n.input(6)?, (past.clone() + &x.shape[1]).operand());
    q = bind!(
        n,
        "{{
    let is_whole = all({lengths} as i64 + 1 == {tokens}) & all({total} as i64 == {tokens});
    require(is_whole, \"the past and the new tokens must be all of each text\");
    {q}
}}"
    )?;
    let (tables, is_interleaved) = (n.optional(7).zip(n.optional(8)), n.flag("rotary_interleaved"));
    if let Some((cos, sin)) = tables.filter(|_| n.flag("do_rotary")) {
        let positions = bind!(n, "expand_dims(range({}) + {}, 0)", x.shape[1], past.operand())?;
        let [cos, sin] = [cos, sin].map(|table| bind!(n, "gather({table}, {positions})"));
        let (cos, sin) = (cos?, sin?);
        (q, k) = (
            turned(n, &q, [&cos, &sin], is_interleaved)?,
            turned(n, &k, [&cos, &sin], is_interleaved)?,
        );
    }
    n.ignore(&["do_rotary"]);
    let (k, v) = (after_past(n, 3, k)?, after_past(n, 4, v)?);
    Ok(vec![attended(n, [&q, &k, &v], true, None, None)?, k, v])
}

pub fn rotary(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["rotary_embedding_dim"]);
    require!(
        n.float("scale", 1.0) == "1.0" && !n.flag("is_packed_batching"),
        "a scale and packed batches are not supported"
    );
    let (given, mut positions, cos) = (n.ranked(0, 3..=4)?, n.input(1)?, n.ranked(2, 2..=2)?);
    let x = match (given.rank(), n.int("num_heads", 0)) {
        (4, _) => given.clone(),
        (_, 0) => bind!(
            n,
            "rearrange({given}, \"b t (h d) -> b h t d\", d = {})",
            cos.shape[1].clone() * 2
        )?,
        _ => split_heads(n, &given, n.count("num_heads", 0)?)?,
    };
    if positions.rank() < 2 {
        positions = bind!(n, "expand_dims(range({}) + {}, 0)", x.shape[2], n.only(&positions)?)?;
    }
    let (cos, sin) = (
        bind!(n, "gather({cos}, {positions})")?,
        bind!(n, "gather({}, {positions})", n.input(3)?)?,
    );
    let result = turned(n, &x, [&cos, &sin], n.flag("interleaved"))?;
    if given.rank() == 3 { merge_heads(n, &result) } else { Ok(result) }
}

fn after_past(n: &mut Node<'_, '_>, input: usize, new: Value) -> Result<Value> {
    match n.optional(input) {
        Some(_) => joined_along(n, &[n.ranked(input, 4..=4)?, new], 2),
        None => Ok(new),
    }
}

/// `mask` has the length of each text, or tells for each key whether it is seen.
fn attended(
    n: &mut Node<'_, '_>,
    [q, k, v]: [&Value; 3],
    is_causal: bool,
    mask: Option<Value>,
    bias: Option<Value>,
) -> Result<Value> {
    let (batch, keys, hidden) = (&q.shape[0], &k.shape[2], n.float("mask_filter_value", -1e4));
    let (k, v) = (
        n.agreeing(k, &[Some(batch), None, None, None])?,
        n.agreeing(v, &[Some(batch), None, Some(keys), None])?,
    );
    let mut bias = bias
        .map(|bias| n.stretched(&bias, &[&q.shape[..3], std::slice::from_ref(keys)].concat()))
        .transpose()?;
    if let Some(mask) = mask {
        require!(matches!(mask.rank(), 1 | 2), "a mask for each query is not supported");
        let mask = n.agreeing(&mask, &[Some(batch), Some(keys)][..mask.rank()])?;
        let is_seen = match mask.rank() {
            1 => format!("expand_dims(range({keys}), 0) < expand_dims({mask} as i64, 1)"),
            _ => format!("{mask} > 0"),
        };
        let masked = bind!(
            n,
            "reshape(select({is_seen}, {}, {hidden}), [{batch}, 1, 1, {keys}])",
            q.number(0.0)
        )?;
        bias = Some(bias.map_or(Ok(masked.clone()), |bias| n.binary(&bias, "+", &masked))?);
    }
    let scale = Some(n.float("scale", 0.0)).filter(|scale| scale != "0.0");
    let options = [
        is_causal.then(|| ", causal = true".into()),
        bias.map(|bias| format!(", bias = {bias}")),
        scale.map(|scale| format!(", scale = {scale}")),
        (q.shape[1] != k.shape[1]).then(|| ", grouped = true".into()),
    ];
    let result =
        bind!(n, "attention({q}, {k}, {v}{})", options.into_iter().flatten().collect::<String>())?;
    merge_heads(n, &result)
}

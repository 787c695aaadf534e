//! The arguments of `attention`, and the choice of its kernel.

use super::Call;
use crate::check::expressions::operator::Domain::{Bools, Floats};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::Rsqrt;
use crate::ir::{Attention, DType, MAX_RANK, Node, Op, Routine, Type, small_len};
use crate::size::Size;

pub(super) fn attention<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ([q, k, v], is_grouped) = (c.xs(["q", "k", "v"], Floats)?, c.switch("grouped")?);
    [q, k, v].into_iter().try_for_each(|x| c.require_rank(x, 2 + usize::from(is_grouped)..))?;
    c.same_size((q, q.rank() - 1), (k, k.rank() - 1))?;
    c.same_size((k, k.rank() - 2), (v, v.rank() - 2))?;
    let (mut batch, groups) = (
        c.broadcast(&[q, k, v], 2 + usize::from(is_grouped))?,
        is_grouped.then(|| groups(c, [q, k, v])).transpose()?,
    );
    batch.extend(is_grouped.then(|| q.size(q.rank() - 3)));
    let (queries, keys) = (q.size(q.rank() - 2), k.size(k.rank() - 2));
    let result = [&batch[..], &[queries.clone(), v.size(v.rank() - 1)]].concat();
    let mask = if c.is("mask", "none") { None } else { Some(c.x("mask", Bools)?) };
    let bias = c.optional("bias", q.dtype())?;
    for operand in mask.into_iter().chain(bias) {
        let scores = [&batch[..], &[queries.clone(), keys.clone()]].concat();
        let like_scores = c.graph.declare(Type::tensor(q.dtype(), scores));
        c.labels.insert(like_scores.value, "the scores".into());
        c.require_stretches(operand, like_scores)?;
    }
    let scale = match c.is("scale", "none") {
        true => c.graph.size_value(q.size(q.rank() - 1)).cast(q.dtype()).unary(Rsqrt),
        false => c.scalar("scale", q.dtype())?,
    };
    // A lone query is the last one, which sees every key.
    let is_causal = c.switch("causal")? && !queries.is(1);

    // The heads of a group get an axis of their own, along which their keys are broadcast.
    let split = |x: Node<'g>| groups.as_ref().map_or(x, |groups| split_heads(x, groups));
    let shared = |x: Node<'g>| if is_grouped { x.insert_axis(x.rank() - 2, 1) } else { x };
    if let Some(groups) = &groups {
        batch.splice(batch.len() - 1.., groups.clone());
    }
    let (q, k, v, mask, bias) = (split(q), shared(k), shared(v), mask.map(split), bias.map(split));
    let attention = Attention { batch: batch.into(), q, k, v, scale, mask, bias, is_causal };
    // The kernel never reads a hidden key, so all queries must share its mask. A gradient needs one more axis.
    let has_kernel = q.dtype() == DType::F32
        && mask.is_none_or(|mask| mask.rank() < 2 || mask.size(mask.rank() - 2).is(1))
        && small_len(&attention.scores_shape()).is_none()
        && attention.scores_shape().len() < MAX_RANK;
    let kernel = || {
        let [q, k, v] = [q, k, v].map(|x| x.batched(&attention.batch));
        let shape = [&attention.batch[..], &result[result.len() - 2..]].concat();
        let (mask, bias) =
            (mask.unwrap_or_else(|| c.graph.flag(true)), bias.unwrap_or_else(|| q.like(0.0)));
        q.derive(Op::Routine(Routine::Attention { is_causal }), &[k, v, mask, bias, scale], shape)
    };
    let attended =
        attention.with_value(|| if has_kernel { kernel() } else { attention.composed() });
    Ok(if is_grouped { attended.reshape(&result) } else { attended }.into())
}

/// The number of heads of keys, and how many heads of queries share each.
fn groups<'g>(c: &mut Call<'_, 'g>, [q, k, v]: [Node<'g>; 3]) -> Result<[Size; 2]> {
    let [heads, shared] = [q, k].map(|x| (x, x.rank() - 3));
    c.same_size(shared, (v, v.rank() - 3))?;
    let name = |(x, axis): (Node, usize)| format!("axis {axis} of {}", c.label(x));
    let (subject, count) = (format!("the heads on {}", name(heads)), k.size(shared.1));
    let shared_name = name(shared);
    c.require_at_least(&count, 1, &shared_name)?;
    let each = c.divided(&q.size(heads.1), &count, &subject)?;
    Ok([count, each])
}

/// `x` with two axes for its heads, if it has one.
fn split_heads<'g>(x: Node<'g>, groups: &[Size; 2]) -> Node<'g> {
    match x.rank().checked_sub(3) {
        Some(axis) if x.size(axis).is(1) => x.insert_axis(axis, 1),
        Some(axis) => x.reshape(&[&x.shape()[..axis], groups, &x.shape()[axis + 1..]].concat()),
        None => x,
    }
}

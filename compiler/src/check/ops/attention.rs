//! Scaled dot-product attention.
//!
//! A hidden key has the weight 0, and 0 times a NaN or an infinity is NaN. So under a mask the
//! matrix products, forwards and backwards, are given finite operands, and what was taken out of
//! them is added to the results of just those queries that attend to it.

use super::Call;
use super::linear::batched;
use super::reduce::peak;
use crate::check::expressions::operator::Domain::{Bools, Floats};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{Detach, Eq, ExpNonpositive, Gt, IsFinite, Le, Lt, Maximum, Rsqrt, Scale};
use crate::ir::{Axes, DType, Node, Op, Reduction, Routine, Type, small_len};
use crate::size::{Size, SymbolKind};

const EXCLUDED: f64 = f64::NEG_INFINITY;

/// Which keys each query attends to.
struct Visibility<'g> {
    /// As the user gave it, so it broadcasts to `scores`.
    mask: Option<Node<'g>>,
    is_causal: bool,
    /// The shape of the scores: `[.., T, S]`.
    scores: Vec<Size>,
}

impl<'g> Visibility<'g> {
    fn queries_and_keys(&self) -> [Size; 2] {
        [2, 1].map(|from_end| self.scores[self.scores.len() - from_end].clone())
    }

    /// `x` where the key is attended to, and else `filler`. `x` has the axes of the scores, and
    /// perhaps further ones after them.
    fn select(&self, mut x: Node<'g>, filler: f64) -> Node<'g> {
        let (graph, further) = (x.graph, x.rank() - self.scores.len());
        let aligned = |x: Node<'g>| (0..further).fold(x, |x, _| x.insert_axis(x.rank(), 1));
        if let Some(mask) = self.mask {
            x = aligned(mask).select(x, filler);
        }
        if self.is_causal {
            let [queries, keys] = self.queries_and_keys();
            let latest = graph.iota(queries.clone()) + graph.size_value(&keys - &queries);
            let is_past = aligned(graph.iota(keys)).binary(Le, aligned(latest.insert_axis(1, 1)));
            x = is_past.select(x, filler);
        }
        x
    }

    /// The rows of `v` from the first key that is hidden from any query to the last. A step of
    /// decoding hides no key, or only padding, and so does not read its whole cache twice.
    fn hidden_rows(&self, v: Node<'g>) -> Node<'g> {
        if small_len(&v.shape()).is_some() {
            return v;
        }
        let (graph, [queries, keys]) = (v.graph, self.queries_and_keys());
        let (positions, mut is_hidden) = (graph.iota(keys.clone()), graph.flag(false));
        if let Some(mask) = self.mask {
            let leading = (0..mask.rank().saturating_sub(1)).collect();
            is_hidden = (!mask).reduce(Reduction::Max, leading, false);
        }
        if self.is_causal {
            is_hidden = is_hidden | positions.binary(Gt, graph.size_value(&keys - &queries));
        }
        let greatest = |counts: Node<'g>| {
            let counts = is_hidden.select(counts, 0.0);
            counts.reduce(Reduction::Max, Axes::one(0), false).binary(Maximum, 0.0)
        };
        let total = graph.size_value(keys);
        let (start, end) = (total - greatest(total - positions), greatest(positions + 1.0));
        let [start, count] = [start, (end - start).binary(Maximum, 0.0)].map(|number| {
            graph.read(number, SymbolKind::Unknown, "depends on the mask of `attention`")
        });
        v.slice(v.rank() - 2, start, count)
    }

    /// Values that are safe to multiply by weights of 0, and what each result then lacks: the sum
    /// of the NaNs and infinities that its query attends to.
    fn split_values(&self, v: Node<'g>, batch: &[Size]) -> [Node<'g>; 2] {
        let (fixed, last) = (v.unary(Detach), batch.len() + 1);
        let [queries, _] = self.queries_and_keys();
        let result = [batch, &[queries.clone(), v.size(v.rank() - 1)]].concat();
        let [safe, lacking] = (!self.hidden_rows(fixed).unary(IsFinite)).any().branch(
            || {
                let removed = fixed.unary(IsFinite).select(v.like(0.0), fixed);
                let for_each_query = batched(removed, batch).insert_axis(batch.len(), queries);
                [finite(fixed), self.select(for_each_query, 0.0).sum(Axes::one(last), false)]
            },
            || [fixed, v.graph.zeros(v.dtype(), &result)],
        );
        [v.with_value(safe), lacking]
    }
}

/// `x` with 0 for each NaN and infinity.
fn finite(x: Node) -> Node {
    x.with_value(x.unary(IsFinite).select(x, 0.0))
}

/// What decides the scores.
#[derive(Clone, Copy)]
struct Scoring<'g> {
    q: Node<'g>,
    k: Node<'g>,
    scale: Node<'g>,
    bias: Option<Node<'g>>,
}

impl<'g> Scoring<'g> {
    /// `products` is given the scaled queries, and the keys.
    fn scores(self, products: impl FnOnce(Node<'g>, Node<'g>) -> Node<'g>) -> Node<'g> {
        let scores = products(self.q * self.scale, self.k);
        self.bias.map_or(scores, |bias| scores + bias)
    }
}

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
    let wants_causal = c.switch("causal")?;
    let is_causal = wants_causal && !queries.is(1);

    // The heads of a group get an axis of their own, along which their keys are broadcast.
    let split = |x: Node<'g>| groups.as_ref().map_or(x, |groups| split_heads(x, groups));
    let shared = |x: Node<'g>| if is_grouped { x.insert_axis(x.rank() - 2, 1) } else { x };
    if let Some(groups) = &groups {
        batch.splice(batch.len() - 1.., groups.clone());
    }
    let (scoring, v) =
        (Scoring { q: split(q), k: shared(k), scale, bias: bias.map(split) }, shared(v));
    let (mask, scores) = (mask.map(split), [&batch[..], &[queries, keys]].concat());
    let has_kernel = q.dtype() == DType::F32
        && mask.or(bias).is_none()
        && (wants_causal || is_grouped)
        && small_len(&scores).is_none();
    let mut attended = match mask.is_some() || is_causal {
        true => masked(scoring, v, &batch, &Visibility { mask, is_causal, scores }),
        false => unmasked(scoring, v, &batch),
    };
    // The kernel skips hidden keys, and reads those of a group once.
    if has_kernel {
        let [q, k, v] = [scoring.q, scoring.k, v].map(|x| batched(x, &batch));
        let kernel = Op::Routine(Routine::Attention { is_causal });
        attended = attended.with_value(q.derive(kernel, &[k, v, scale], attended.shape()));
    }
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

fn products<'g>(q: Node<'g>, k: Node<'g>, batch: &[Size]) -> Node<'g> {
    batched(q, batch).matmul(batched(k, batch).transposed())
}

/// One over the sum of each row, or 1 if that is 0.
fn normaliser(weights: Node) -> Node {
    let total = weights.sum(Axes::one(weights.rank() - 1), true);
    total.like(1.0) / (total + total.binary(Eq, 0.0).cast(total.dtype()))
}

fn unmasked<'g>(scoring: Scoring<'g>, v: Node<'g>, batch: &[Size]) -> Node<'g> {
    let scores = scoring.scores(|q, k| products(q, k, batch));
    let peak = peak(scores, Axes::one(batch.len() + 1));
    let shift = peak.binary(Eq, EXCLUDED).select(v.like(0.0), peak);
    let weights = (scores - shift).unary(ExpNonpositive);
    let normaliser = normaliser(weights);
    weights.matmul(batched(v, batch)) * normaliser
}

fn masked<'g>(
    scoring: Scoring<'g>,
    v: Node<'g>,
    batch: &[Size],
    visibility: &Visibility<'g>,
) -> Node<'g> {
    // This branches, so it comes first, and the rest can be one row group.
    let [v, lacking] = visibility.split_values(v, batch);
    let scores = scoring
        .scores(|q, k| products(finite(q), finite(k), batch).with_value(products(q, k, batch)));
    let scores = visibility.select(scores, EXCLUDED);
    let peak = peak(scores, Axes::one(batch.len() + 1));
    // A query that attends to nothing, or to a score of NaN or infinity, gets weights of 0.
    let shifted = scores - peak;
    let shifted = shifted.with_value(peak.unary(IsFinite).select(shifted, EXCLUDED));
    let weights = shifted.unary(ExpNonpositive);
    let normaliser = normaliser(weights);
    let undefined = peak.binary(Lt, f64::INFINITY).select(v.like(0.0), f64::NAN);
    (weights.matmul(batched(v, batch)) + lacking + undefined).binary(Scale, normaliser)
}

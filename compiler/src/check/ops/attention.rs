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
use crate::ir::{Axes, Node, Reduction, Type, small_len};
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

pub(super) fn attention<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [q, k, v] = c.xs(["q", "k", "v"], Floats)?;
    [q, k, v].into_iter().try_for_each(|x| c.require_rank(x, 2..))?;
    c.same_size((q, q.rank() - 1), (k, k.rank() - 1))?;
    c.same_size((k, k.rank() - 2), (v, v.rank() - 2))?;
    let batch = c.broadcast(&[q, k, v], 2)?;
    let scores = [&batch[..], &[q.size(q.rank() - 2), k.size(k.rank() - 2)]].concat();
    let mask = if c.is("mask", "none") { None } else { Some(c.x("mask", Bools)?) };
    if let Some(mask) = mask {
        let like_scores = c.graph.declare(Type::tensor(q.dtype(), &scores[..]));
        c.labels.insert(like_scores.value, "the scores".into());
        c.require_stretches(mask, like_scores)?;
    }
    // A lone query is the last one, which sees every key.
    let is_causal = c.switch("causal")? && !scores[batch.len()].is(1);
    Ok(match mask.is_some() || is_causal {
        true => masked([q, k, v], &batch, &Visibility { mask, is_causal, scores }),
        false => unmasked([q, k, v], &batch),
    }
    .into())
}

fn scaled(q: Node) -> Node {
    q * q.graph.size_value(q.size(q.rank() - 1)).cast(q.dtype()).unary(Rsqrt)
}

fn products<'g>(q: Node<'g>, k: Node<'g>, batch: &[Size]) -> Node<'g> {
    batched(q, batch).matmul(batched(k, batch).transposed())
}

/// One over the sum of each row, or 1 if that is 0.
fn normaliser(weights: Node) -> Node {
    let total = weights.sum(Axes::one(weights.rank() - 1), true);
    total.like(1.0) / (total + total.binary(Eq, 0.0).cast(total.dtype()))
}

fn unmasked<'g>([q, k, v]: [Node<'g>; 3], batch: &[Size]) -> Node<'g> {
    let scores = products(scaled(q), k, batch);
    let peak = peak(scores, Axes::one(batch.len() + 1));
    let shift = peak.binary(Eq, EXCLUDED).select(q.like(0.0), peak);
    let weights = (scores - shift).unary(ExpNonpositive);
    let normaliser = normaliser(weights);
    weights.matmul(batched(v, batch)) * normaliser
}

fn masked<'g>([q, k, v]: [Node<'g>; 3], batch: &[Size], visibility: &Visibility<'g>) -> Node<'g> {
    // This branches, so it comes first, and the rest can be one row group.
    let [v, lacking] = visibility.split_values(v, batch);
    let q = scaled(q);
    let scores = products(finite(q), finite(k), batch).with_value(products(q, k, batch));
    let scores = visibility.select(scores, EXCLUDED);
    let peak = peak(scores, Axes::one(batch.len() + 1));
    // A query that attends to nothing, or to a score of NaN or infinity, gets weights of 0.
    let shifted = scores - peak;
    let shifted = shifted.with_value(peak.unary(IsFinite).select(shifted, EXCLUDED));
    let weights = shifted.unary(ExpNonpositive);
    let normaliser = normaliser(weights);
    let undefined = peak.binary(Lt, f64::INFINITY).select(q.like(0.0), f64::NAN);
    (weights.matmul(batched(v, batch)) + lacking + undefined).binary(Scale, normaliser)
}

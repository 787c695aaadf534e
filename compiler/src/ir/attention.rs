//! Scaled dot-product attention, composed of primitives.
//!
//! A hidden key has the weight 0, and 0 times a NaN or an infinity is NaN. So under a mask the
//! matrix products, forwards and backwards, are given finite operands, and what was taken out of
//! them is added to the results of just those queries that attend to it.

use super::MapFn::{Detach, Eq, ExpNonpositive, Gt, IsFinite, Le, Lt, Maximum, Scale};
use super::{Axes, Graph, Instruction, Node, Op, Reduction, Region, small_len};
use crate::size::{Size, SymbolKind};
use std::rc::Rc;

const EXCLUDED: f64 = f64::NEG_INFINITY;

/// Operands that have been checked.
#[derive(Clone)]
pub(crate) struct Attention<'g> {
    /// The leading axes that all of them broadcast to.
    pub batch: Rc<[Size]>,
    pub q: Node<'g>,
    pub k: Node<'g>,
    pub v: Node<'g>,
    pub scale: Node<'g>,
    /// These two broadcast to the scores: `[.., T, S]`.
    pub mask: Option<Node<'g>>,
    pub bias: Option<Node<'g>>,
    pub is_causal: bool,
}

/// What an `Op::Attention` says besides its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AttentionOptions {
    has_mask: bool,
    has_bias: bool,
    is_causal: bool,
}

impl<'g> Attention<'g> {
    /// Adds the `Op::Attention` whose result `value` computes.
    pub fn with_value(&self, value: impl FnOnce() -> Node<'g>) -> Node<'g> {
        let Self { q, k, v, scale, mask, bias, is_causal, .. } = *self;
        let (graph, mut region) = (q.graph, Region::default());
        let value = graph.extend(&mut region, value);
        region.results.push(value.value);
        let options =
            AttentionOptions { has_mask: mask.is_some(), has_bias: bias.is_some(), is_causal };
        let inputs: Vec<_> = [q, k, v, scale].into_iter().chain(mask).chain(bias).collect();
        let result = graph.declare(value.ty());
        graph.add(Op::Attention(options), &inputs, &[result], vec![region]);
        result
    }

    /// The operands of an `Op::Attention`.
    pub fn of(graph: &'g Graph, Instruction { op, inputs, outputs, .. }: &Instruction) -> Self {
        let &Op::Attention(AttentionOptions { has_mask, has_bias, is_causal }) = op else {
            unreachable!("it is an attention")
        };
        let (inputs, result) = (graph.nodes(inputs), graph.node(outputs[0]).shape());
        let [q, k, v, scale] = std::array::from_fn(|position| inputs[position]);
        let (mask, bias) =
            (has_mask.then(|| inputs[4]), has_bias.then(|| inputs[inputs.len() - 1]));
        Self { batch: result[..result.len() - 2].into(), q, k, v, scale, mask, bias, is_causal }
    }

    pub fn queries(&self) -> Size {
        self.q.size(self.q.rank() - 2)
    }

    pub fn keys(&self) -> Size {
        self.k.size(self.k.rank() - 2)
    }

    /// The shape of the scores.
    pub fn scores_shape(&self) -> Vec<Size> {
        [&self.batch[..], &[self.queries(), self.keys()]].concat()
    }

    /// That of `count` queries from `start` on, to all the keys or to the first `seen`.
    pub fn block(&self, start: &Size, count: &Size, seen: Option<&Size>) -> Self {
        let cut = |x: Node<'g>, from_end: usize, start: &Size, count: Option<&Size>| {
            let axis = x.rank().checked_sub(from_end).filter(|&axis| !x.size(axis).is(1));
            axis.zip(count).map_or(x, |(axis, count)| x.slice(axis, start, count))
        };
        let rows = |x| cut(x, 2, start, Some(count));
        let [k, v] = [self.k, self.v].map(|x| cut(x, 2, &0.into(), seen));
        let [mask, bias] = [self.mask, self.bias].map(|x| Some(cut(rows(x?), 1, &0.into(), seen)));
        Self { q: rows(self.q), k, v, mask, bias, ..self.clone() }
    }

    /// Its result, in primitives that have gradients.
    pub fn composed(&self) -> Node<'g> {
        let Self { mask, is_causal, .. } = *self;
        match mask.is_some() || is_causal {
            true => self.masked(&Visibility { mask, is_causal, scores: self.scores_shape() }),
            false => self.unmasked(),
        }
    }

    /// `products` is given the scaled queries, and the keys.
    fn scores(&self, products: impl FnOnce(Node<'g>, Node<'g>) -> Node<'g>) -> Node<'g> {
        let scores = products(self.q * self.scale, self.k);
        self.bias.map_or(scores, |bias| scores + bias)
    }

    fn products(&self, q: Node<'g>, k: Node<'g>) -> Node<'g> {
        q.batched(&self.batch).matmul(k.batched(&self.batch).transposed())
    }

    fn unmasked(&self) -> Node<'g> {
        let scores = self.scores(|q, k| self.products(q, k));
        let peak = scores.peak(Axes::one(self.batch.len() + 1));
        let shift = peak.binary(Eq, EXCLUDED).select(self.v.like(0.0), peak);
        let weights = (scores - shift).unary(ExpNonpositive);
        let normaliser = normaliser(weights);
        weights.matmul(self.v.batched(&self.batch)) * normaliser
    }

    fn masked(&self, visibility: &Visibility<'g>) -> Node<'g> {
        // This branches, so it comes first, and the rest can be one row group.
        let [v, lacking] = visibility.split_values(self.v, &self.batch);
        let scores =
            self.scores(|q, k| self.products(finite(q), finite(k)).with_value(self.products(q, k)));
        let scores = visibility.select(scores, EXCLUDED);
        let peak = scores.peak(Axes::one(self.batch.len() + 1));
        // A query that attends to nothing, or to a score of NaN or infinity, gets weights of 0.
        let shifted = scores - peak;
        let shifted = shifted.with_value(peak.unary(IsFinite).select(shifted, EXCLUDED));
        let weights = shifted.unary(ExpNonpositive);
        let normaliser = normaliser(weights);
        let undefined = peak.binary(Lt, f64::INFINITY).select(v.like(0.0), f64::NAN);
        (weights.matmul(v.batched(&self.batch)) + lacking + undefined).binary(Scale, normaliser)
    }
}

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
                let for_each_query = removed.batched(batch).insert_axis(batch.len(), queries);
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

/// One over the sum of each row, or 1 if that is 0.
fn normaliser(weights: Node) -> Node {
    let total = weights.sum(Axes::one(weights.rank() - 1), true);
    total.like(1.0) / (total + total.binary(Eq, 0.0).cast(total.dtype()))
}

//! The form of attention that a gradient goes back through.
//!
//! A short one is composed as it is, and keeps its weights. A long one is a loop over blocks of
//! queries, each a checkpoint, so the backward pass holds the weights of only one block. Its value
//! still comes from the forward form, and planning drops the loop's own.

use super::backward::Backward;
use crate::ir::MapFn::{Gt, Maximum, Minimum};
use crate::ir::{Attention, DType, Instruction, Node, Op, Region, Type, View};
use crate::size::{Size, SymbolKind};

/// With at most so many queries or keys, the weights are stored, which is quicker. From about here on,
/// the keys that causal blocks skip pay for computing the weights again.
const SHORT: i64 = 512;
/// The queries in a block. Fewer would take less memory, but add to the keys' gradients more often.
const BLOCK: i64 = 64;

impl Backward<'_, '_> {
    /// The instructions that take the place of an `Attention`.
    pub fn differentiable_attention(&mut self, written: Instruction) -> Vec<Instruction> {
        let (graph, attention) = (self.graph, Attention::of(self.graph, &written));
        let Instruction { mut inputs, outputs, mut regions, site, .. } = written;
        let (result, forward) = (graph.node(outputs[0]), regions.remove(0));
        let lengths = [attention.queries(), attention.keys()];
        let short = || [attention.composed()];
        let long = || {
            forward.instructions.into_iter().for_each(|step| graph.append(step));
            [in_blocks(&attention, &result.shape()).with_value(graph.node(forward.results[0]))]
        };
        let mut form = Region::default();
        graph.set_site(site);
        graph.extend(&mut form, || {
            let [attended] = match lengths.each_ref().map(Size::constant) {
                [Some(..=SHORT), _] | [_, Some(..=SHORT)] => short(),
                [Some(_), Some(_)] => long(),
                _ => {
                    let [queries, keys] = lengths.map(|length| graph.size_value(length));
                    queries.binary(Minimum, keys).binary(Gt, SHORT as f64).branch(long, short)
                }
            };
            graph.add(Op::Alias, &[attended], &[result], Vec::new());
        });
        inputs.retain(|&input| self.is_active(graph.node(input)));
        self.activate(&form.instructions, &inputs, &outputs);
        form.instructions
    }
}

/// The result, which has this shape, from a loop over blocks of queries.
fn in_blocks<'g>(attention: &Attention<'g>, shape: &[Size]) -> Node<'g> {
    let (graph, queries, keys) = (attention.q.graph, attention.queries(), attention.keys());
    let zeros = graph.zeros(attention.q.dtype(), shape);
    let [index, before, after] =
        [Type::scalar(DType::I64), zeros.ty(), zeros.ty()].map(|ty| graph.declare(ty));
    let read = |number| graph.read(number, SymbolKind::Unknown, "is that of a block of queries");
    let mut body = Region { parameters: Node::values(&[index, before]), ..Region::default() };
    let results = graph.extend(&mut body, || {
        let start = read(index) * BLOCK;
        let count = read(graph.size_value(&queries - &start).binary(Minimum, BLOCK as f64));
        let seen = attention.is_causal.then(|| {
            read(graph.size_value(&keys - &queries + &start + &count).binary(Maximum, 0.0))
        });
        // The slices are inside, since a tape would hold a copy of each.
        graph.perform(Op::BeginCheckpoint, &[]);
        let block = attention.block(&start, &count, seen.as_ref()).composed();
        graph.perform(Op::EndCheckpoint, &[]);
        let rows = View::slice(shape.len(), shape.len() - 2, start, count);
        [graph.flag(true), before.update(Op::AddToView(rows), &[block])]
    });
    body.results = Node::values(&results);
    let blocks = graph.size_value((queries + (BLOCK - 1)).floor_div(&BLOCK.into()));
    graph.add(Op::Loop, &[graph.size_value(0), blocks, zeros], &[after], vec![body]);
    after
}

//! The rules of lists. A list's cotangent is sparse: it holds only the fields that got one.

use super::backward::{Backward, Cotangent, zero};
use crate::ir::ListOp::{self, *};
use crate::ir::{Node, Op, Type};

/// One field of a sparse list, which is the cotangent of `like`.
fn peek<'g>(sparse: Node<'g>, row: Node<'g>, field: usize, like: Node<'g>) -> Node<'g> {
    let zero = zero(like);
    sparse.graph.apply(Op::List(Peek(field)), &[sparse, row, zero], zero.ty())
}

impl<'g> Backward<'_, 'g> {
    pub fn list(&mut self, op: &ListOp, inputs: &[Node<'g>], outputs: &[Node<'g>]) {
        let (graph, list, y) = (self.graph, inputs[0], outputs[0]);
        if let Get(field) | Peek(field) = *op {
            return self.field(list, inputs[1], field, y);
        }
        let g = self.take(y);
        let dense = |g, like| graph.list(Densify, &[g, like]);
        match op {
            Push(_) => {
                // Asked in the forward pass, so that the tape need not keep the whole list.
                let row = graph.extend(&mut self.prelude, || list.len());
                self.row(list, row, &inputs[1..], g);
            }
            Set(_) | Vacate => self.row(list, inputs[1], &inputs[2..], g),
            SplitLeaves(dtype) => {
                let parts = [dense(g, y), dense(self.take(outputs[1]), outputs[1])];
                self.give(list, || graph.list(Sparsify, &[graph.list(JoinLeaves(*dtype), &parts)]));
            }
            JoinLeaves(dtype) => {
                let parts = [Type::List, Type::List].map(|ty| graph.declare(ty));
                graph.add(Op::List(SplitLeaves(*dtype)), &[dense(g, y)], &parts, Vec::new());
                for (&input, part) in inputs.iter().zip(parts) {
                    self.give(input, || graph.list(Sparsify, &[part]));
                }
            }
            Accumulate(field) => {
                self.give(inputs[2], || peek(g, inputs[1], *field, inputs[2]));
                self.give(list, || g);
            }
            Forget(_) => self.give(list, || graph.list(op.clone(), &[g, inputs[1]])),
            Merge => inputs.iter().for_each(|&input| self.give(input, || g)),
            Densify | Sparsify => self.give(list, || g),
            New | Len | Get(_) | Peek(_) | LeafRanks(_) | ZerosLike(_) | Detach | RequireLike => {}
        }
    }

    /// `y` was read from a field of `list`.
    fn field(&mut self, list: Node<'g>, row: Node<'g>, field: usize, y: Node<'g>) {
        let g = match self.take_parts(y, Op::is_update) {
            // The field's sum so far comes out of the list, to be updated in place.
            Some(parts) => {
                let sums = self.take(self.owner(list));
                let (graph, sum) = (self.graph, peek(sums, row, field, y));
                self.give(list, || graph.list(Forget(Some(field)), &[sums, row]));
                Cotangent { whole: Some(sum), parts }.total(y)
            }
            None => self.take(y),
        };
        self.give_part(list, Op::List(Accumulate(field)), &[row, g]);
    }

    /// `g` is the cotangent of `list` with this row put in.
    fn row(&mut self, list: Node<'g>, row: Node<'g>, fields: &[Node<'g>], g: Node<'g>) {
        for (field, &x) in fields.iter().enumerate() {
            self.give(x, || peek(g, row, field, x));
        }
        self.give(list, || g.graph.list(Forget(None), &[g, row]));
    }
}

/// Divides the cotangent of a list into that of one element and the rest. `gets` lead to it.
pub(super) fn split_element<'g>(g: Node<'g>, gets: &[Node<'g>]) -> [Node<'g>; 2] {
    let (graph, empty) = (g.graph, g.graph.list(New, &[]));
    let Some((&get, inner)) = gets.split_first() else { return [g, empty] };
    let Some((Op::List(Get(field)), from)) = get.producer() else { unreachable!("it is a `Get`") };
    let (term, others) =
        (peek(g, from[1], field, get), graph.list(Forget(Some(field)), &[g, from[1]]));
    let put = |list, term| graph.list(Accumulate(field), &[list, from[1], term]);
    if inner.is_empty() {
        return [put(empty, term), others];
    }
    let [element, rest] = split_element(term, inner);
    [put(empty, element), put(others, rest)]
}

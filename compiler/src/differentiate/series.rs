//! The rules of cumulative products and order statistics.

use super::backward::Backward;
use crate::ir::MapFn::{Abs, Eq, IsNan};
use crate::ir::{DType, Node, Op, Routine, Type};

impl<'g> Backward<'_, 'g> {
    /// `y[i] = x[i] * y[i - 1]`, so a change of `x[i]` adds to a recurrence. Nothing is divided,
    /// and zeros need no case of their own.
    pub fn cumprod(&mut self, axis: usize, [x, y, g]: [Node<'g>; 3]) {
        self.give(x, || {
            let (before, after) = (delayed(y, axis, 1.0), recurrence(x, g, axis, true));
            // The product after a zero may overflow, although every result is finite.
            let is_void = before.binary(Eq, 0.0) & after.unary(Abs).binary(Eq, f64::INFINITY);
            before * is_void.select(g.like(0.0), after)
        });
    }

    pub fn recurrence(
        &mut self,
        axis: usize,
        backwards: bool,
        [factors, terms, y, g]: [Node<'g>; 4],
    ) {
        let transposed = recurrence(factors, g, axis, !backwards);
        let [forward, backward] = if backwards { [transposed, y] } else { [y, transposed] };
        self.give(terms, || transposed);
        self.give(factors, || delayed(forward, axis, 0.0) * backward);
    }

    /// Each goes to the element that a stable sort puts at its rank, and a NaN to the last NaN.
    pub fn order_statistics(&mut self, [x, ranks, y, g]: [Node<'g>; 4]) {
        let (axis, graph) = (x.rank() - 1, self.graph);
        let argsort = Op::Routine(Routine::Argsort { axis, descending: false });
        let order = graph.apply(argsort, &[x], Type::tensor(DType::I64, x.shape()));
        let ranks = y.unary(IsNan).select(graph.size_value(x.size(axis) - 1), ranks);
        self.give_part(x, Op::ScatterAddAlong(axis), &[g, order.gather_along(ranks, axis)]);
    }
}

fn recurrence<'g>(factors: Node<'g>, terms: Node<'g>, axis: usize, backwards: bool) -> Node<'g> {
    factors.update(Op::Routine(Routine::LinearRecurrence { axis, backwards }), &[terms])
}

/// `x[i - 1]` along an axis, with `first` at the start.
fn delayed(x: Node, axis: usize, first: f64) -> Node {
    let mut shape = x.shape().to_vec();
    shape[axis] = 1.into();
    x.graph.concat(&[x.like(first).broadcast(&shape), x], axis).slice(axis, 0, x.size(axis))
}

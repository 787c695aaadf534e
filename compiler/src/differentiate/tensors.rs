//! The rules of matmuls, updates, gathers and routines.

use super::backward::Backward;
use super::views::copied;
use super::{fourier, maps};
use crate::diagnostic::Result;
use crate::ir::Routine::{Cofactors, Det, Fft, Irfft, Lstsq, Rfft, SolveTriangular};
use crate::ir::{Convolution, Convolved, DType, MapFn, Node, Op, Routine, Type, ViewAxis};
use crate::size::Size;

impl<'g> Backward<'_, 'g> {
    /// `g` is the cotangent of the first output. A rule takes any others with `take`.
    pub fn tensor(
        &mut self,
        op: &Op,
        inputs: &[Node<'g>],
        outputs: &[Node<'g>],
        g: Node<'g>,
    ) -> Result<()> {
        let (graph, x, y) = (self.graph, inputs[0], outputs[0]);
        let zeros = |like: Node| graph.zeros(g.dtype(), &like.shape());
        match *op {
            Op::Alias | Op::Recall => self.give(x, || g),
            Op::Reshape => self.give(x, || g.reshape(&x.shape())),
            Op::Reduce(reduction, axes) => {
                self.give(x, || maps::reduction(reduction, axes, [x, y, g]))
            }
            Op::Scan(axis) => {
                self.give(x, || g.reverse(axis).update(op.clone(), &[]).reverse(axis))
            }
            Op::Contract { batch, summed } => self.contract([x, inputs[1], g], batch, summed),
            // The gradient passes straight through the rounding of `x`.
            Op::Routine(Routine::Linear) => {
                let (w, rows) = (inputs[1], g.rank() - 1);
                self.give(x, || g.contract(w.cast(DType::F32), 0, 1));
                let rounded = || x.with_value(x.cast(DType::BF16).cast(DType::F32));
                self.give(w, || g.move_axis(rows, 0).contract(rounded(), 0, rows));
            }
            Op::Convolve(ref convolution) => self.convolve(convolution, [x, inputs[1], g]),
            Op::Concat(axis) => {
                let mut start = Size::from(0);
                for &part in inputs {
                    self.give(part, || g.slice(axis, &start, part.size(axis)));
                    start = start + part.size(axis);
                }
            }
            Op::Assign(ref view) => {
                // A view of `g` would keep it from being cleared in place.
                let (part, is_cleared) = (g.view(view.clone()), self.is_active(x));
                self.give(inputs[1], || if is_cleared { copied(part) } else { part });
                self.give(x, || g.update(op.clone(), &[zeros(inputs[1])]));
            }
            Op::AddToView(ref view) => {
                self.give(inputs[1], || g.view(view.clone()));
                self.give(x, || g);
            }
            Op::Gather(axis) => self.give_part(x, Op::ScatterAdd(axis), &[g, inputs[1]]),
            Op::GatherAlong(axis) => self.give_part(x, Op::ScatterAddAlong(axis), &[g, inputs[1]]),
            Op::ScatterAdd(axis) => {
                self.give(inputs[1], || g.gather(inputs[2], axis));
                self.give(x, || g);
            }
            Op::ScatterAddAlong(axis) => {
                self.give(inputs[1], || g.gather_along(inputs[2], axis));
                self.give(x, || g);
            }
            Op::Scatter => {
                self.give(inputs[1], || for_last_ids(g, inputs[2]));
                self.give(x, || g.update(Op::Scatter, &[zeros(inputs[1]), inputs[2]]));
            }
            Op::Routine(Routine::Unique) => {
                self.give(x, || for_last_ids(g, outputs[1].reverse(0)).reverse(0))
            }
            Op::Routine(Routine::Sort { axis, descending }) => {
                let argsort = Op::Routine(Routine::Argsort { axis, descending });
                let ids = graph.apply(argsort, &[x], Type::tensor(DType::I64, x.shape()));
                self.give_part(x, Op::ScatterAddAlong(axis), &[g, ids]);
            }
            Op::Routine(Routine::OrderStatistics) => self.order_statistics([x, inputs[1], y, g]),
            Op::Routine(Routine::Cumprod { axis }) => self.cumprod(axis, [x, y, g]),
            Op::Routine(Routine::LinearRecurrence { axis, backwards }) => {
                self.recurrence(axis, backwards, [x, inputs[1], y, g])
            }
            Op::Routine(Routine::MaxPoolGradient) => self.unpool(inputs, g),
            Op::Routine(Routine::Solve) => {
                let right = solve(x.transposed(), g);
                self.give(inputs[1], || right);
                self.give(x, || -right.matmul(y.transposed()));
            }
            Op::Routine(Routine::Cholesky) => self.give(x, || cholesky(y, g)),
            Op::Routine(routine @ (Det | Cofactors | SolveTriangular { .. } | Lstsq)) => {
                self.matrix_function(routine, inputs, [y, g])
            }
            Op::Routine(routine @ (Fft { .. } | Rfft | Irfft)) => {
                self.give(x, || fourier::transposed(routine, x, g))
            }
            _ => return Err(self.blocked()),
        }
        Ok(())
    }

    fn contract(&mut self, [a, b, g]: [Node<'g>; 3], batch: usize, summed: usize) {
        let (rows, columns) = (a.rank() - batch - summed, b.rank() - batch - summed);
        // Exchanges the first `count` axes after the batch with the rest.
        let flip = |x: Node<'g>, count: usize| {
            x.permute((0..batch).chain(batch + count..x.rank()).chain(batch..batch + count))
        };
        self.give(a, || g.contract(flip(b, summed), batch, columns));
        // The gradient of a transposed operand is laid out like what it is a view of.
        self.give(b, || match is_transposed(b) {
            true => flip(flip(g, rows).contract(a, batch, rows), columns),
            false => flip(a, rows).contract(g, batch, rows),
        });
    }

    /// The three convolutions are the partial derivatives of one trilinear form.
    fn convolve(&mut self, convolution: &Convolution, [a, b, g]: [Node<'g>; 3]) {
        use Convolved::{InputGradient, Output, WeightGradient};
        let rules = match convolution.gives {
            Output => [(InputGradient, g, b), (WeightGradient, a, g)],
            InputGradient => [(Output, g, b), (WeightGradient, g, a)],
            WeightGradient => [(InputGradient, b, g), (Output, a, g)],
        };
        for (x, (gives, first, second)) in [a, b].into_iter().zip(rules) {
            let op = Op::Convolve(Convolution { gives, ..convolution.clone() }.into());
            self.give(x, || first.derive(op, &[second], x.shape()));
        }
    }
}

/// Whether it is a view whose last axis is not the last of its source.
fn is_transposed(x: Node) -> bool {
    matches!(x.producer(), Some((Op::View(view), source))
        if matches!(view.axes.last(), Some(&ViewAxis::Whole(axis)) if axis + 1 < source[0].rank()))
}

/// The rows of `g` at a vector of ids, with zeros for an id that occurs again later.
fn for_last_ids<'g>(g: Node<'g>, ids: Node<'g>) -> Node<'g> {
    let positions = g.graph.iota(ids.size(0));
    let last = g.graph.zeros(DType::I64, &[g.size(0)]).update(Op::Scatter, &[positions, ids]);
    let is_last = last.gather(ids, 0).binary(MapFn::Eq, positions);
    (1..g.rank()).fold(is_last, |mask, _| mask.insert_axis(1, 1)).select(g.gather(ids, 0), 0.0)
}

fn solve<'g>(a: Node<'g>, b: Node<'g>) -> Node<'g> {
    a.derive(Op::Routine(Routine::Solve), &[b], b.shape())
}

/// The symmetric gradient of a matrix with the factor `lower`, as in Murray, "Differentiation of
/// the Cholesky decomposition" (2016).
fn cholesky<'g>(lower: Node<'g>, g: Node<'g>) -> Node<'g> {
    let (upper, columns) = (lower.transposed(), g.graph.iota(g.size(g.rank() - 1)));
    let product = upper.matmul(g);
    let mirrored =
        columns.binary(MapFn::Le, columns.insert_axis(1, 1)).select(product, product.transposed());
    solve(upper, solve(upper, mirrored * 0.5).transposed())
}

//! The rules of maps and reductions. Ties and kinks follow TensorFlow.

use super::sweep::{Sweep, cotangent_type};
use crate::ir::MapFn::{self, *};
use crate::ir::{Axes, Node, Op, Reduction, View, ViewAxis};
use std::f64::consts::FRAC_2_SQRT_PI;

impl<'g> Sweep<'_, 'g> {
    pub fn map(&mut self, function: MapFn, operands: &[Node<'g>], y: Node<'g>, g: Node<'g>) {
        if let [a, b] = *operands
            && (function, a.value) == (Mul, b.value)
        {
            return self.give(a, || g * 2.0 * a);
        }
        if function == Maximum && self.pool(y, g).is_some() {
            return;
        }
        for (position, &x) in operands.iter().enumerate() {
            if self.is_active(x)
                && let Some(term) = partial(function, operands, position, y, g)
            {
                self.give(x, || unstretched(term, x));
            }
        }
    }
}

/// `g` times the derivative of `y` by one operand. `None` where that is zero throughout.
fn partial<'g>(
    function: MapFn,
    operands: &[Node<'g>],
    position: usize,
    y: Node<'g>,
    g: Node<'g>,
) -> Option<Node<'g>> {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    let (zero, one) = (|| g.like(0.0), || g.like(1.0));
    // Selecting, not multiplying by a mask, keeps an infinite `g` from the side that lost.
    let either = |first: Node<'g>, is_first| match is_first {
        true => first.select(g, 0.0),
        false => first.select(zero(), g),
    };
    Some(match (function, position) {
        (Cast(_), _) => g.cast(cotangent_type(a).dtype()?),
        (Add, _) | (Sub | Rem | FloorMod, 0) => g,
        (Neg | Sub, _) => -g,
        (Mul, _) => g * operands[1 - position],
        (Div, 0) => g / b,
        (Div, _) => -(g / b * y),
        (Rem | FloorMod, _) => g * ((y - a) / b).unary(Round),
        (Abs, _) => g * a.unary(Sign),
        (Sqrt, _) => g * 0.5 / y,
        (Rsqrt, _) => g * -0.5 * y * (y * y),
        (Exp | ExpNonpositive, _) => g * y,
        (Expm1, _) => g * a.unary(Exp),
        (Log, _) => g / a,
        (Log1p, _) => g / (a + 1.0),
        (Sin, _) => g * a.unary(Cos),
        (Cos, _) => -(g * a.unary(Sin)),
        (Tan, _) => g * (y * y + 1.0),
        (Tanh, _) => g * (one() - y * y),
        (Sigmoid, _) => g * (y * (one() - y)),
        (Erf, _) => g * ((-(a * a)).unary(ExpNonpositive) * FRAC_2_SQRT_PI),
        (Erfc, _) => g * ((-(a * a)).unary(ExpNonpositive) * -FRAC_2_SQRT_PI),
        // The power 0 is constant even at 0, where the power -1 is infinite.
        (Pow, 0) => g * b * a.binary(Pow, b.binary(Eq, 0.0).select(one(), b - 1.0)),
        (Pow, _) => g * y * a.binary(Gt, 0.0).select(a, 1.0).unary(Log),
        (Atan2, 0) => g / (a * a + b * b) * b,
        (Atan2, _) => -(g / (a * a + b * b) * a),
        (Maximum, _) => either(a.binary(Ge, b), position == 0),
        (Minimum, _) => either(a.binary(Le, b), position == 0),
        // The output of `relu` tells the sign, so its input need not be kept.
        (Select, _) if rectified(y).is_some() => either(y.binary(Le, 0.0), position == 1),
        (Select, _) => either(a, position == 1),
        _ => return None,
    })
}

/// The argument, if `y` is a `relu`.
pub(super) fn rectified(y: Node) -> Option<Node> {
    let (Op::Map(Select), operands) = y.producer()? else { return None };
    let (Op::Map(Le), compared) = operands[0].producer()? else { return None };
    let is_zero = |x: Node| x.number().is_some_and(|number| number.as_f64() == 0.0);
    (compared[0] == operands[2] && is_zero(compared[1]) && is_zero(operands[1]))
        .then_some(operands[2])
}

/// Sums over the axes along which a map stretched `x`.
fn unstretched<'g>(g: Node<'g>, x: Node<'g>) -> Node<'g> {
    let (full, own) = (g.shape(), x.shape());
    let missing = full.len() - own.len();
    let is_stretched = |&axis: &usize| axis < missing || own[axis - missing].is(1);
    let axes = (0..full.len()).filter(is_stretched).filter(|&axis| !full[axis].is(1)).collect();
    let sum = g.sum(axes, true);
    if missing == 0 { sum } else { sum.permute(missing..full.len()) }
}

/// The cotangent of the input `x` of a reduction.
pub(super) fn reduction<'g>(
    reduction: Reduction,
    axes: Axes,
    [x, y, g]: [Node<'g>; 3],
) -> Node<'g> {
    let kept = |reduced: Node<'g>| {
        let mut sources = 0..;
        let axis = |axis| match axes.contains(axis) {
            true => ViewAxis::Repeat(1.into()),
            false => ViewAxis::Whole(sources.next().expect("endless")),
        };
        let view = View::new((0..x.rank()).map(axis));
        if reduced.rank() == x.rank() { reduced } else { reduced.view(view) }
    };
    let g = kept(g);
    match reduction {
        Reduction::Sum => g.broadcast(&x.shape()),
        Reduction::Prod => g * product_of_others(x, axes),
        _ => {
            let wins = x.binary(Eq, kept(y)).cast(g.dtype());
            wins * (g / wins.sum(axes, true))
        }
    }
}

/// For each element, the product of the rest. It divides by no zero.
fn product_of_others(x: Node, axes: Axes) -> Node {
    let is_zero = x.binary(Eq, 0.0);
    let (nonzero, zero) = (is_zero.select(x.like(1.0), x), is_zero.select(x, 0.0));
    let others = |own| Node::sum(own, axes, true) - own;
    let zeros = others(is_zero.cast(x.dtype()));
    // A lone zero among the rest stays a factor, which the second derivative needs.
    let factor =
        zeros.binary(Eq, 0.0).select(x.like(1.0), zeros.binary(Eq, 1.0).select(others(zero), 0.0));
    nonzero.reduce(Reduction::Prod, axes, true) / nonzero * factor
}

//! The rules of maps and reductions. Ties and kinks follow TensorFlow.

use super::backward::{Backward, cotangent_type};
use crate::ir::MapFn::{self, *};
use crate::ir::{Axes, DType, Node, Op, Reduction, View, ViewAxis};
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};

impl<'g> Backward<'_, 'g> {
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
        (Add, _) | (Sub | Rem | FloorMod | StraightThrough, 0) => g,
        (Neg | Sub, _) => -g,
        (Mul, _) | (Scale, 0) => g * operands[1 - position],
        (Scale, _) => g * (g.binary(Eq, 0.0) & !a.unary(IsFinite)).select(zero(), a),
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
        (Log2, _) => g * LOG2_E / a,
        (Log10, _) => g * LOG10_E / a,
        (Asin, _) => g * one_less_square(a).unary(Rsqrt),
        (Acos, _) => -(g * one_less_square(a).unary(Rsqrt)),
        (Atan, _) => g / (a * a + 1.0),
        (Sinh, _) => g * a.unary(Cosh),
        (Cosh, _) => g * a.unary(Sinh),
        (Asinh, _) => g / a.binary(Hypot, 1.0),
        (Acosh, _) => g / ((a - 1.0).unary(Sqrt) * (a + 1.0).unary(Sqrt)),
        (Atanh, _) => g / one_less_square(a),
        (Hypot, _) => g * over_length(position, [a, b]),
        (Lgamma, _) => g * a.unary(Digamma),
        (Digamma, _) => g * trigamma(a),
        (Zeta, 0) => g * (-b * a.binary(Zeta, b + 1.0)),
        (Sin, _) => g * a.unary(Cos),
        (Cos, _) => -(g * a.unary(Sin)),
        (Tan, _) => g * (y * y + 1.0),
        (Tanh, _) => g * (sigmoid_slope(a * 2.0) * 4.0),
        (Sigmoid, _) => g * sigmoid_slope(a),
        (Gate, _) => g * (y * (one() - y)),
        (Erf, _) => g * ((-(a * a)).unary(ExpNonpositive) * FRAC_2_SQRT_PI),
        (NormalCdf, _) => {
            g * ((a * a * -0.5).unary(ExpNonpositive) * (FRAC_2_SQRT_PI / 8f64.sqrt()))
        }
        (Erfc, _) => g * ((-(a * a)).unary(ExpNonpositive) * -FRAC_2_SQRT_PI),
        (Pow, 0) => {
            // The power 0 is constant even at 0, where the power -1 is infinite.
            let is_singular = b.binary(Eq, 0.0) & !(one() / a).unary(IsFinite);
            g * b * a.binary(Pow, is_singular.select(zero(), b - 1.0))
        }
        (Pow, _) => {
            // Neither factor may be infinite where the other is 0.
            let is_flat = a.binary(Le, 0.0) | y.binary(Eq, 0.0);
            g * is_flat.select(one(), a).unary(Log) * a.binary(Eq, 0.0).select(zero(), y)
        }
        (Atan2, 0) => g * over_squared_length(b, [a, b]),
        (Atan2, _) => -(g * over_squared_length(a, [a, b])),
        (Maximum, _) => either(a.binary(Ge, b) | a.unary(IsNan), position == 0),
        (Minimum, _) => either(a.binary(Le, b) | a.unary(IsNan), position == 0),
        // The output of `relu` tells the sign, so its input need not be kept.
        (Select, _) if rectified(y).is_some() => either(y.binary(Le, 0.0), position == 1),
        (Select, _) => either(a, position == 1),
        _ => return None,
    })
}

/// The derivative of `sigmoid`. From the result it would be `y * (1 - y)`, which loses its digits
/// as `y` nears 1.
fn sigmoid_slope(x: Node) -> Node {
    // The slope is even. `Abs` would serve, but for the higher derivatives at 0.
    let tail = x.binary(Gt, 0.0).select(-x, x).unary(ExpNonpositive);
    let total = tail + 1.0;
    tail / (total * total)
}

/// `1 - x * x`, which does not cancel near 1.
fn one_less_square(x: Node) -> Node {
    (x.like(1.0) - x) * (x + 1.0)
}

/// The derivative of `digamma`. Below 0 it is found by reflection.
fn trigamma(x: Node) -> Node {
    let is_negative = x.binary(Lt, 0.0);
    let zeta = is_negative.select(x.like(1.0) - x, x).binary(Zeta, 2.0);
    let part = is_negative.select(x - x.unary(Detach).unary(Round), 0.5);
    let cosecant = x.like(PI) / (part * PI).unary(Sin);
    is_negative.select(cosecant * cosecant - zeta, zeta)
}

/// One of two sides over `hypot` of both, even where that overflows or is subnormal. It is 0 at
/// the origin.
fn over_length<'g>(position: usize, sides: [Node<'g>; 2]) -> Node<'g> {
    let [a, b] = sides.map(|side| side.unary(Detach).unary(Abs));
    let (longer, one) = (a.binary(Maximum, b), a.like(1.0));
    let is_origin = longer.binary(Eq, 0.0);
    let unit = is_origin.select(one, longer);
    let sides = sides.map(|side| {
        let is_infinite = side.unary(Abs).binary(Eq, f64::INFINITY);
        is_infinite.select(side.unary(Sign), is_infinite.select(one, side) / unit)
    });
    let square = is_origin.select(one, sides[0] * sides[0] + sides[1] * sides[1]);
    is_origin.select(one.like(0.0), sides[position] * square.unary(Rsqrt))
}

/// `x / (a * a + b * b)`, where `x` is `a` or `b`, without overflow or underflow of the squares.
/// It is 0 at the origin and at infinity.
fn over_squared_length<'g>(x: Node<'g>, [a, b]: [Node<'g>; 2]) -> Node<'g> {
    let unit = a.unary(Abs).binary(Maximum, b.unary(Abs)).unary(Detach);
    let is_flat = unit.binary(Eq, 0.0) | unit.binary(Eq, f64::INFINITY);
    let [unit, x, a, b] = [unit, x, a, b].map(|value| is_flat.select(x.like(1.0), value));
    let [x, a, b] = [x, a, b].map(|value| value / unit);
    is_flat.select(x.like(0.0), x / (a * a + b * b) / unit)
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
            let wins = x.binary(Eq, kept(y)) | x.unary(IsNan);
            wins.select(g / wins.cast(g.dtype()).sum(axes, true), 0.0)
        }
    }
}

/// For each element, the product of the rest. Zeros, infinities and NaNs cannot be divided out of
/// the whole product, so they are counted instead.
fn product_of_others<'g>(x: Node<'g>, axes: Axes) -> Node<'g> {
    let (zero, one) = (x.like(0.0), x.like(1.0));
    let others = |own: Node<'g>| own.sum(axes, true) - own;
    let count_others = |flags: Node<'g>| others(flags.cast(DType::I64));
    let (is_zero, is_finite) = (x.binary(Eq, 0.0), x.unary(IsFinite));
    let ordinary = (is_finite & !is_zero).select(x, x.binary(Lt, 0.0).select(-one, one));
    let product = product_of_ordinary_others(ordinary.cast(DType::F64), axes).cast(x.dtype());

    // A lone zero among the rest stays a factor, which the second derivative needs.
    let zeros = count_others(is_zero);
    let lone_zero = zeros.binary(Eq, 1.0).select(others(is_zero.select(x, 0.0)), 0.0);
    let with_zeros = lone_zero * product.unary(IsFinite).select(product, zero);
    let product = zeros.binary(Eq, 0.0).select(product, with_zeros);

    let unbounded = count_others(!is_finite).binary(Eq, 0.0).select(one, f64::INFINITY);
    product * count_others(x.unary(IsNan)).binary(Eq, 0.0).select(unbounded, f64::NAN)
}

/// Likewise for `f64`s that are finite and not 0. It divides the whole product, which is the more
/// accurate way, unless that overflows or underflows. Then it sums logarithms.
fn product_of_ordinary_others(x: Node, axes: Axes) -> Node {
    let product = |x| Node::reduce(x, Reduction::Prod, axes, true);
    let size = product(x.unary(Detach)).unary(Abs);
    let in_range = size.binary(Ge, f64::MIN_POSITIVE) & size.unary(IsFinite);
    // Each way sees only ones where the other is taken, so that its own gradient is finite there.
    let (near, far) = (in_range.select(x, 1.0), in_range.select(x.like(1.0), x));
    let (signs, logs) = (far.unary(Sign), far.unary(Abs).unary(Log));
    let by_logs = product(signs) * signs * (logs.sum(axes, true) - logs).unary(Exp);
    in_range.select(product(near) / near, by_logs)
}

//! Padding, with a value or with the tensor's own elements.

use super::{Call, operations};
use crate::check::expressions::operator::Domain::Any;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{FloorMod, Maximum, Minimum};
use crate::ir::{DType, Node, Number, Op, View, ViewAxis};
use crate::size::Size;

operations! {
    "pad(x, widths, value = 0, mode = \"constant\")"
        "Adds `value` around `x`. `widths` has `[before, after]` for each axis. The other modes add elements of `x`: before `a b c`, `\"edge\"` puts `a a`, `\"reflect\"` puts `c b`, `\"symmetric\"` puts `b a`, and `\"wrap\"` puts `b c`."
        => pad;
}

#[derive(Clone, Copy)]
enum Border {
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

const MODES: [(&str, Option<Border>); 5] = [
    ("constant", None),
    ("edge", Some(Border::Edge)),
    ("reflect", Some(Border::Reflect)),
    ("symmetric", Some(Border::Symmetric)),
    ("wrap", Some(Border::Wrap)),
];

impl Border {
    /// The element that stands at each of these positions outside an axis of `size` elements.
    fn source<'g>(self, positions: Node<'g>, size: Node<'g>) -> Node<'g> {
        let within = |period: Node<'g>| positions.binary(FloorMod, period.binary(Maximum, 1.0));
        let mirrored = |period: Node<'g>, turn: Node<'g>| {
            let phase = within(period);
            phase.binary(Minimum, turn - phase)
        };
        match self {
            Self::Edge => positions.binary(Minimum, size - 1.0).binary(Maximum, 0.0),
            Self::Reflect => mirrored(size * 2.0 - 2.0, size * 2.0 - 2.0),
            Self::Symmetric => mirrored(size * 2.0, size * 2.0 - 1.0),
            Self::Wrap => within(size),
        }
    }
}

/// `x` with `value` before and after it along each axis.
pub(super) fn padded<'g>(x: Node<'g>, widths: &[[Size; 2]], value: Node<'g>) -> Node<'g> {
    if widths.iter().flatten().all(|width| width.is(0)) {
        return x;
    }
    let shape: Vec<_> = widths
        .iter()
        .zip(&*x.shape())
        .map(|([before, after], size)| before + size + after)
        .collect();
    let mut inside = View::new((0..x.rank()).map(|source| ViewAxis::Walk {
        source,
        size: x.size(source),
        step: 1.into(),
    }));
    inside.starts = widths.iter().map(|[before, _]| before.clone()).enumerate().collect();
    value.broadcast(&shape).update(Op::Assign(inside), &[x])
}

/// `x` is copied once, and each border is then filled from what is already in place.
fn bordered<'g>(x: Node<'g>, widths: &[[Size; 2]], border: Border) -> Node<'g> {
    let (graph, mut whole) = (x.graph, padded(x, widths, x.like(0.0)));
    for (axis, [before, after]) in widths.iter().enumerate() {
        for (start, width) in [(0.into(), before), (before + &x.size(axis), after)] {
            if !width.is(0) {
                let positions = graph.iota(width.clone()) + graph.size_value(&start - before);
                let sources = border.source(positions, graph.size_value(x.size(axis)));
                let part = whole.gather(sources + graph.size_value(before), axis);
                let place = View::slice(x.rank(), axis, start, width.clone());
                whole = whole.update(Op::Assign(place), &[part]);
            }
        }
    }
    whole
}

fn pad<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, pairs) = (c.x("x", Any)?, c.list("widths")?);
    c.one_for_each_axis("widths", pairs.len(), x)?;
    let mut widths = Vec::new();
    for pair in &pairs {
        let [before, after] = &c.entries(pair)?[..] else {
            return Err(c.error_at(pair.loc, "needs `[before, after]` for each axis"));
        };
        widths.push([c.bounded(before, 0)?, c.bounded(after, 0)?]);
    }
    let value = c.get("value");
    if let Val::Text(mode) = &value.value {
        let error = c.error_at(value.loc, "takes a number as its third argument");
        return Err(error.help(format!("write `mode = {mode:?}`")));
    }
    if let Some(border) = c.choice("mode", &MODES)? {
        if value.expr.is_some() {
            return Err(c.error_at(value.loc, "takes a `value` only in the mode \"constant\""));
        }
        for (axis, [before, after]) in widths.iter().enumerate() {
            c.require_source((x, axis), &(before + after))?;
        }
        return Ok(bordered(x, &widths, border).into());
    }
    // The default, 0, is `false` for a `bool`.
    let is_false = x.dtype() == DType::Bool
        && matches!(value.value, Val::Literal(zero) if zero.number == Number::Integer(0));
    let value = if is_false { x.like(0.0) } else { c.scalar("value", x.dtype())? };
    Ok(padded(x, &widths, value).into())
}

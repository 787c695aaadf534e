//! Padding, with a value or with the tensor's own elements.

use super::{Call, operations};
use crate::check::expressions::operator::Domain::Any;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Border, DType, Node, Number, Op, Routine, View, ViewAxis};
use crate::size::Size;

operations! {
    "pad(x, widths, value = 0, mode = \"constant\")"
        "Adds `value` around `x`. `widths` has `[before, after]` for each axis. The other modes add elements of `x`: before `a b c`, `\"edge\"` puts `a a`, `\"reflect\"` puts `c b`, `\"symmetric\"` puts `b a`, and `\"wrap\"` puts `b c`."
        => pad;
}

const MODES: [(&str, Option<Border>); 5] = [
    ("constant", None),
    ("edge", Some(Border::Edge)),
    ("reflect", Some(Border::Reflect)),
    ("symmetric", Some(Border::Symmetric)),
    ("wrap", Some(Border::Wrap)),
];

fn padded_shape(x: Node, widths: &[[Size; 2]]) -> Vec<Size> {
    widths.iter().zip(&*x.shape()).map(|([before, after], size)| before + size + after).collect()
}

/// `x` with `value` before and after it along each axis.
pub(super) fn padded<'g>(x: Node<'g>, widths: &[[Size; 2]], value: Node<'g>) -> Node<'g> {
    if widths.iter().flatten().all(|width| width.is(0)) {
        return x;
    }
    let mut inside = View::new((0..x.rank()).map(|source| ViewAxis::Walk {
        source,
        size: x.size(source),
        step: 1.into(),
    }));
    inside.starts = widths.iter().map(|[before, _]| before.clone()).enumerate().collect();
    value.broadcast(&padded_shape(x, widths)).update(Op::Assign(inside), &[x])
}

/// `x` with its own elements before and after it along each axis.
fn bordered<'g>(x: Node<'g>, widths: &[[Size; 2]], border: Border) -> Node<'g> {
    let graph = x.graph;
    let extended = |x: Node<'g>, widths: &[[Size; 2]]| {
        let befores = widths.iter().map(|[before, _]| graph.size_value(before).insert_axis(0, 1));
        let befores = graph.concat(&befores.collect::<Vec<_>>(), 0);
        x.derive(Op::Routine(Routine::Pad { border }), &[befores], padded_shape(x, widths))
    };
    // It is differentiated as a gather along each axis, whose ids are the padded positions.
    let axes = (0..x.rank()).filter(|&axis| !widths[axis].iter().all(|width| width.is(0)));
    let gathered = axes.fold(x, |gathered, axis| {
        gathered.gather(extended(graph.iota(x.size(axis)), &widths[axis..=axis]), axis)
    });
    if gathered == x { x } else { gathered.with_value(extended(x, widths)) }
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

//! Reductions and running totals.

use super::slice::{padded, strided};
use crate::error::{Result, refusal};
use crate::file::DType;
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::{self, Int};
use crate::source::code::list;
use crate::value::Value;

pub fn reduce(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, keeps) = (n.input(0)?, n.int("keepdims", 1) != 0);
    let (mut axes, empty_is_none) =
        (n.axes(1, x.rank(), false)?.unwrap_or_default(), n.flag("noop_with_empty_axes"));
    if axes.is_empty() && !empty_is_none {
        axes.extend(0..x.rank());
    }
    let over = format!("axis = {}{}", list(&axes), if keeps { ", keepdims = true" } else { "" });
    let may_be_empty = axes.iter().any(|&axis| x.shape[axis].int().is_none_or(|size| size == 0));
    // Over no elements, an extreme is the furthest number on the other side.
    let extreme = |function: &str, float: &str, integer: &str| match may_be_empty {
        true => {
            let initial = if x.dtype.is_float() { float } else { integer };
            format!("{function}({x}, {over}, initial = {}::{initial})", x.dtype)
        }
        false => format!("{function}({x}, {over})"),
    };
    let code = match &n.proto.operator["Reduce".len()..] {
        "Max" if x.dtype == DType::Bool => format!("any({x}, {over})"),
        "Min" if x.dtype == DType::Bool => format!("all({x}, {over})"),
        "Max" => extreme("max", "NEG_INFINITY", "MIN"),
        "Min" => extreme("min", "INFINITY", "MAX"),
        "L1" => format!("sum(abs({x}), {over})"),
        "L2" => format!("sqrt(sum(square({x}), {over}))"),
        "LogSum" => format!("log(sum({x}, {over}))"),
        "SumSquare" => format!("sum(square({x}), {over})"),
        other => format!("{}({x}, {over})", other.to_lowercase()),
    };
    let is_size = n.is("ReduceProd") && !axes.is_empty() && x.rank() == 1 && x.dtype == DType::I64;
    Ok(n.bind(code)?.folded(|_| Some(vec![Scalar::product(x.foldable().filter(|_| is_size)?)])))
}

pub fn position(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, function) = (n.input(0)?, n.proto.operator.to_lowercase());
    let (axis, keeps) = (n.axis("axis", 0, x.rank())?, n.int("keepdims", 1) != 0);
    match n.flag("select_last_index") {
        true => bind!(
            n,
            "{} - {function}(reverse({x}, {axis}), {axis}, {keeps})",
            x.shape[axis].clone() - 1
        ),
        false => bind!(n, "{function}({x}, {axis}, {keeps})"),
    }
}

pub fn cumulative(n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut x, function) = (n.input(0)?, n.proto.operator.to_lowercase());
    let (is_reversed, is_exclusive) = (n.flag("reverse"), n.flag("exclusive"));
    let Some(&[axis]) = n.axes(1, x.rank(), true)?.as_deref() else {
        return Err(refusal!("it needs one axis"));
    };
    if is_reversed {
        x = bind!(n, "reverse({x}, {axis})")?;
    }
    if is_exclusive {
        let mut widths = vec![[Int(0), Int(0)]; x.rank() - axis];
        widths[0][0] = Int(1);
        let shifted = padded(n, &x, &widths, if n.is("CumSum") { "0" } else { "1" })?;
        x = strided(n, &shifted, axis, [Int(0), x.shape[axis].clone()], 1)?;
    }
    let totals = bind!(n, "{function}({x}, {axis})")?;
    if is_reversed { bind!(n, "reverse({totals}, {axis})") } else { Ok(totals) }
}

/// A running sum of exponentials would overflow or underflow, so each step takes its own logarithm.
pub fn log_cumulative(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis("axis", 0, x.rank())?;
    let (terms, [totals, at, peak, least]) =
        (n.move_axis(&x, axis, 0)?, n.locals(["totals", "at", "peak", "least"]));
    let totals = bind!(
        n,
        "{{
    let mut {totals} = {terms};
    for {at} in 1..maximum({}, 1) {{
        let {peak} = maximum({totals}[{at} - 1], {totals}[{at}]);
        let {least} = minimum({totals}[{at} - 1], {totals}[{at}]);
        {totals}[{at}] = select(is_finite({peak}), {peak} + log1p(exp({least} - {peak})), {peak});
    }}
    {totals}
}}",
        terms.shape[0]
    )?;
    n.move_axis(&totals, 0, axis)
}

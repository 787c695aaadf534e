//! Operators that work on each element.

use super::fold;
use crate::error::{Result, refusal, require};
use crate::file::DType;
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar;
use crate::value::Value;

/// Fills in a [`Lowering::Formula`](super::Lowering::Formula).
pub fn formula(n: &mut Node<'_, '_>, formula: &str) -> Result<Value> {
    let count = (0..).take_while(|at| formula.contains(&format!("{{{at}}}"))).count();
    let inputs: Vec<_> = (0..count).map(|at| n.input(at)).collect::<Result<_>>()?;
    apply(n, formula, &inputs)
}

fn apply(n: &mut Node<'_, '_>, formula: &str, inputs: &[Value]) -> Result<Value> {
    let operands = n.broadcast_leading(inputs, 0)?;
    let fill = |(at, part): (usize, &str)| match part.split_once('=') {
        _ if at % 2 == 0 => part.to_owned(),
        Some((name, default)) => n.float(name, default.parse().expect("a default")),
        None => operands[part.parse::<usize>().expect("an input")].to_string(),
    };
    let code = formula.split(['{', '}']).enumerate().map(fill).collect();
    let (result, proto) = (n.bind(code)?, n.proto);
    fold::elementwise(n, inputs, result, |elements| fold::operator(&proto.operator, elements))
}

pub fn relu(n: &mut Node<'_, '_>) -> Result<Value> {
    formula(n, if n.input(0)?.dtype.is_float() { "relu({0})" } else { "maximum({0}, 0)" })
}

pub fn remainder(n: &mut Node<'_, '_>) -> Result<Value> {
    formula(n, if n.flag("fmod") { "{0} % {1}" } else { "floor_mod({0}, {1})" })
}

pub fn gelu(n: &mut Node<'_, '_>) -> Result<Value> {
    let is_tanh = n.choice("approximate", &["none", "tanh"])? == "tanh";
    let gate = if is_tanh { "gelu({0}, approximate = true)" } else { "gelu({0})" };
    formula(n, &format!("{gate}{}", if n.is("GeGLU") { " * {1}" } else { "" }))
}

pub fn fast_gelu(n: &mut Node<'_, '_>) -> Result<Value> {
    let bias = if n.optional(1).is_some() { " + {1}" } else { "" };
    formula(n, &format!("gelu({{0}}{bias}, approximate = true)"))
}

pub fn variadic(n: &mut Node<'_, '_>) -> Result<Value> {
    let pair = match &*n.proto.operator {
        "Max" => "maximum({0}, {1})",
        "Min" => "minimum({0}, {1})",
        _ => "{0} + {1}",
    };
    let inputs = n.all(0)?;
    let all = inputs[1..]
        .iter()
        .try_fold(inputs[0].clone(), |all, next| apply(n, pair, &[all, next.clone()]))?;
    if n.is("Mean") { bind!(n, "{all} / {}", all.number(inputs.len() as f64)) } else { Ok(all) }
}

pub fn power(n: &mut Node<'_, '_>) -> Result<Value> {
    let (base, exponent) = (n.input(0)?, n.input(1)?);
    if exponent.constant() == Some(2.0) && exponent.rank() <= base.rank() {
        return bind!(n, "square({base})");
    }
    let is_mixed = !base.dtype.is_float() && exponent.dtype.is_float();
    let dtype = if is_mixed { DType::F64 } else { base.dtype };
    let operands = [n.cast(&base, dtype)?, n.cast(&exponent, dtype)?];
    let result = apply(n, "pow({0}, {1})", &operands)?;
    n.cast(&result, base.dtype)
}

/// A shift by less than 0, or by the width or more, leaves only the sign's extension.
pub fn shift(n: &mut Node<'_, '_>) -> Result<Value> {
    let is_right = n.choice("direction", &["RIGHT", "LEFT"])? == "RIGHT";
    let [x, by] = n.broadcast([&n.input(0)?, &n.input(1)?])?;
    let (operator, last) = (if is_right { ">>" } else { "<<" }, 8 * x.dtype.width() - 1);
    let beyond =
        if is_right && x.dtype.is_signed() { format!("{x} >> {last}") } else { "0".into() };
    let within = bind!(n, "clip({by}, 0, {last})")?;
    bind!(n, "select({within} == {by}, {x} {operator} {within}, {beyond})")
}

pub fn is_infinite(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let infinity = x.number(f64::INFINITY);
    match ["detect_positive", "detect_negative"].map(|name| n.int(name, 1) != 0) {
        [true, true] => bind!(n, "abs({x}) == {infinity}"),
        [true, false] => bind!(n, "{x} == {infinity}"),
        [false, true] => bind!(n, "{x} == -{infinity}"),
        [false, false] => bind!(n, "fill(shape({x}), false)"),
    }
}

/// Where the bounds cross, the result is the upper one.
pub fn clip(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let mut bound = |name: &str, at: usize| match n.attribute(name) {
        Some(attribute) => Ok(Some(x.number(attribute.float.into()))),
        None => n.optional(at).map(|bound| n.only(&bound)).transpose(),
    };
    let is_ordered = |low: &Value, high: &Value| {
        low.constant().zip(high.constant()).is_some_and(|(a, b)| a <= b)
    };
    match (bound("min", 1)?, bound("max", 2)?) {
        (None, None) => Ok(x),
        (Some(low), None) => bind!(n, "maximum({x}, {low})"),
        (None, Some(high)) => bind!(n, "minimum({x}, {high})"),
        (Some(low), Some(high)) if is_ordered(&low, &high) => bind!(n, "clip({x}, {low}, {high})"),
        (Some(low), Some(high)) => bind!(n, "minimum(maximum({x}, {low}), {high})"),
    }
}

pub fn cast(n: &mut Node<'_, '_>) -> Result<Value> {
    // Both apply only to 8-bit floats.
    n.ignore(&["saturate", "round_mode"]);
    let to = if n.is("CastLike") { Some(n.input(1)?.declared()) } else { n.dtype("to")? };
    let (x, to) = (n.input(0)?, to.ok_or_else(|| refusal!("`to` is missing"))?);
    converted(n, &x, to)
}

/// `x` as any of ONNX's types. A 16-bit float is rounded to that, and held as an `f32`.
pub fn converted(n: &mut Node<'_, '_>, x: &Value, to: DType) -> Result<Value> {
    let half = to.is_half().then_some(to);
    let result = match half {
        Some(half) => bind!(n, "{x} as {half} as f32")?,
        None if x.dtype == to => x.clone(),
        None => {
            let cast = n.cast(x, to)?;
            fold::elementwise(n, std::slice::from_ref(x), cast, |only| only.first().cloned())?
        }
    };
    Ok(Value { half, ..result })
}

pub fn dropout(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["ratio", "seed"]);
    let (x, _ratio) = (n.input(0)?, n.optional(1));
    let is_off = |mode: Value| mode.ints().is_some_and(|mode| mode == [0]);
    require!(n.optional(2).is_none_or(is_off), "training mode is not supported");
    let kept =
        if n.opset < 10 { x.number(1.0) } else { Value::scalar(DType::Bool, Scalar::Int(1)) };
    let mask = bind!(n, "fill(shape({x}), {kept})")?;
    Ok(vec![x, mask])
}

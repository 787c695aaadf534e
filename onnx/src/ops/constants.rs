//! Operators that make a tensor without reading one's elements.

use super::elementwise::converted;
use crate::error::{Result, refusal, require};
use crate::file::{DType, Stored};
use crate::node::Node;
use crate::operands::{bind, integer};
use crate::scalar::Scalar;
use crate::source::code::{RNG, list};
use crate::source::names;
use crate::value::Value;

pub fn constant(n: &mut Node<'_, '_>) -> Result<Value> {
    let listed = |dtype: DType, is_scalar: bool, bytes: Vec<u8>| {
        let sizes = Vec::from_iter((!is_scalar).then_some(bytes.len() / dtype.width()));
        Stored { dtype, sizes, bytes: bytes.into() }
    };
    let stored = if let Some(tensor) = n.attribute("value").and_then(|one| one.tensor.as_ref()) {
        Stored::read(tensor, n.walker.folder)?
    } else if let Some(one) = n.attribute("value_float") {
        listed(DType::F32, true, one.float.to_le_bytes().into())
    } else if let Some(one) = n.attribute("value_int") {
        listed(DType::I64, true, one.int.to_le_bytes().into())
    } else if let Some(one) = n.attribute("value_floats") {
        listed(DType::F32, false, one.floats.iter().flat_map(|x| x.to_le_bytes()).collect())
    } else if let Some(one) = n.attribute("value_ints") {
        listed(DType::I64, false, one.ints.iter().flat_map(|x| x.to_le_bytes()).collect())
    } else {
        return Err(refusal!("strings and sparse tensors are not supported"));
    };
    let name =
        names::of_constant(n.proto.outputs.first().map_or("", String::as_str), &n.proto.name);
    // Some exporters keep all weights in such nodes, and others only the constants of formulas.
    let is_weight = !n.proto.name.contains("Constant");
    n.walker.builder.constant(&name, stored, is_weight)
}

pub fn fill(n: &mut Node<'_, '_>) -> Result<Value> {
    let element = match n.attribute("value").and_then(|one| one.tensor.as_ref()) {
        Some(tensor) => {
            let stored = Stored::read(tensor, n.walker.folder)?;
            require!(stored.len() == 1, "`value` must have one element");
            n.walker.builder.constant("value", Stored { sizes: Vec::new(), ..stored }, false)?
        }
        None => Value::scalar(DType::F32, Scalar::Float(0.0)),
    };
    let dims = Vec::from_iter(n.entries(0)?.into_iter().map(|size| n.size(size)));
    let filled = bind!(n, "fill({}, {element})", list(dims))?;
    let copies =
        |sizes: &[usize]| Some(vec![element.foldable()?.first()?.clone(); sizes.iter().product()]);
    Ok(Value { half: element.half, ..filled.folded(copies) })
}

pub fn eye(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.ranked(0, 2..=2)?;
    let (dtype, k) = (n.dtype("dtype")?.unwrap_or(x.declared()), integer(n.int("k", 0)));
    let is_one = bind!(
        n,
        "expand_dims(range({}), 1) + {k} == expand_dims(range({}), 0)",
        x.shape[0],
        x.shape[1]
    )?;
    converted(n, &is_one, dtype)
}

/// Unlike Shapewise's, a range that steps away from its end is empty.
pub fn range(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["stash_type"]);
    let [start, stop, step] = [n.only(&n.input(0)?)?, n.only(&n.input(1)?)?, n.only(&n.input(2)?)?];
    let count = if start.dtype.is_float() {
        Scalar::Size(format!("maximum(ceil(({stop} - {start}) / {step}) as i64, 0)").into())
    } else {
        let (first, last) = (n.entry(0)?, n.entry(1)?);
        match n.entry(2)? {
            Scalar::Int(step @ 1..) => (last - first).ceil_div(step).max(0),
            step => {
                Scalar::Size(format!("maximum(-floor_div({}, {step}), 0)", first - last).into())
            }
        }
    };
    let count = n.size(count);
    let mut values = bind!(n, "range({count})")?;
    values = n.cast(&values, start.dtype)?;
    if step.constant() != Some(1.0) {
        values = bind!(n, "{values} * {step}")?;
    }
    if start.constant() != Some(0.0) {
        values = bind!(n, "{start} + {values}")?;
    }
    Ok(values.folded(|sizes| {
        let (start, step) = (Scalar::Int(start.ints()?[0]), Scalar::Int(step.ints()?[0]));
        Some((0..sizes[0]).map(|at| step.clone() * at as i64 + &start).collect())
    }))
}

/// The caller's generator takes the place of the node's seed.
pub fn random(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["seed"]);
    let (dims, like) = match n.ints("shape") {
        Some(sizes) => (list(sizes), DType::F32),
        None => n.input(0).map(|x| (list(&*x.shape), x.declared()))?,
    };
    let dtype = n.dtype("dtype")?.unwrap_or(like);
    let (function, a, b) = match n.proto.operator.contains("Normal") {
        true => ("random_normal", n.float("mean", 0.0), n.float("scale", 1.0)),
        false => ("random_uniform", n.float("low", 0.0), n.float("high", 1.0)),
    };
    let drawn = bind!(n, "{function}({RNG}, {dims}, {a}, {b}, {})", dtype.computed())?;
    converted(n, &drawn, dtype)
}

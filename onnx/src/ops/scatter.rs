//! Operators that write at ids. Each finds the flat position of every update by a gather from the
//! positions themselves, which also checks the ids.

use super::index::{elements_at, wrapped_rows};
use crate::error::{Result, require};
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar;
use crate::source::code::list;
use crate::value::Value;

pub fn elements(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let (axis, all) = (n.axis("axis", 0, x.rank())?, positions(n, &x.shape)?);
    let places = elements_at(n, all, &n.input(1)?, axis)?;
    scatter(n, &x, &places, x.rank())
}

pub fn slices(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let ids = wrapped_rows(n, &n.ranked(1, 1..)?, &x.shape)?;
    let depth = ids.shape[ids.rank() - 1].int().unwrap_or(0) as usize;
    let places = match positions(n, &x.shape[..depth])? {
        all if depth > 0 => bind!(n, "gather_nd({all}, {ids})")?,
        _ => bind!(n, "zeros({}, i64)", list(&ids.shape[..ids.rank() - 1]))?,
    };
    scatter(n, &x, &places, depth)
}

fn positions(n: &mut Node<'_, '_>, shape: &[Scalar]) -> Result<Value> {
    bind!(n, "reshape(range({}), {})", Scalar::product(shape), list(shape))
}

/// Updates the slices of `x` at `places`, which count through its first `depth` axes.
fn scatter(n: &mut Node<'_, '_>, x: &Value, places: &Value, depth: usize) -> Result<Value> {
    let (count, slice) = (Scalar::product(&*places.shape), &x.shape[depth..]);
    let rows = n.reshape(x, &[&[Scalar::product(&x.shape[..depth])], slice].concat())?;
    let ids = n.reshape(places, std::slice::from_ref(&count))?;
    let updates = n.reshape(&n.input(2)?, &[&[count], slice].concat())?;
    let updated = match n.choice("reduction", &["none", "add", "mean", "mul", "max", "min"])? {
        "none" => bind!(n, "scatter({rows}, {ids}, {updates})")?,
        "add" => bind!(n, "scatter_add({rows}, {ids}, {updates})")?,
        "mean" => {
            require!(x.dtype.is_float(), "the mean of integers is not supported");
            let counts = bind!(n, "scatter_add(ones_like({rows}), {ids}, ones_like({updates}))")?;
            bind!(n, "scatter_add({rows}, {ids}, {updates}) / {counts}")?
        }
        reduction => {
            let [result, id, update] = n.locals(["result", "id", "update"]);
            let combined = match reduction {
                "mul" => format!("{result}[{id}] * {update}"),
                _ => format!("{reduction}imum({result}[{id}], {update})"),
            };
            bind!(
                n,
                "{{
    let mut {result} = {rows};
    for ({id}, {update}) in zip({ids}, {updates}) {{
        {result}[{id}] = {combined};
    }}
    {result}
}}"
            )?
        }
    };
    n.reshape(&updated, &x.shape)
}

//! Matrix multiplications.

use super::narrow;
use crate::error::{Result, require};
use crate::node::Node;
use crate::operands::bind;
use crate::source::code::joined;
use crate::value::Value;

pub fn matmul(n: &mut Node<'_, '_>) -> Result<Value> {
    product(n, &n.ranked(0, 1..)?, &n.ranked(1, 1..)?)
}

/// For operands that each have an axis.
pub fn product(n: &mut Node<'_, '_>, a: &Value, b: &Value) -> Result<Value> {
    if let Some(product) = narrow::matmul(n, a, b, false)? {
        return Ok(product);
    }
    let inner = [a.rank() - 1, b.rank().saturating_sub(2)];
    let depths = [&a.shape[inner[0]], &b.shape[inner[1]]];
    let depth = depths.into_iter().find(|size| size.int().is_some()).unwrap_or(depths[0]);
    let mut agreeing = |x: &Value, inner: usize| {
        n.agreeing(x, &Vec::from_iter((0..x.rank()).map(|axis| (axis == inner).then_some(depth))))
    };
    let operands = [agreeing(a, inner[0])?, agreeing(b, inner[1])?];
    let operands = n.broadcast_leading(&operands, 2)?;
    bind!(n, "matmul({})", joined(operands))
}

pub fn gemm(n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut a, mut b, mut c) = (n.ranked(0, 1..)?, n.ranked(1, 2..=2)?, n.optional(2));
    let (alpha, beta, is_transposed) =
        (n.float("alpha", 1.0), n.float("beta", 1.0), n.flag("transB"));
    if n.flag("transA") && a.rank() > 1 {
        a = bind!(n, "swap_axes({a}, -2, -1)")?;
    }
    let narrow = narrow::matmul(n, &a, &b, is_transposed)?;
    if let Some(bias) =
        c.as_ref().filter(|bias| is_transposed && *bias.shape == b.shape[..1] && a.dtype.is_float())
        && narrow.is_none()
        && alpha == "1.0"
        && beta == "1.0"
        && a.shape.last() == b.shape.last()
    {
        return bind!(n, "linear({a}, {b}, {bias})");
    }
    if is_transposed {
        b = bind!(n, "transpose({b})")?;
    }
    let mut result = narrow.map_or_else(|| product(n, &a, &b), Ok)?;
    if alpha != "1.0" {
        result = bind!(n, "{alpha} * {result}")?;
    }
    // As in BLAS, a NaN in `C` does not reach the result if `beta` is 0.
    let Some(mut c) = c.take().filter(|_| beta != "0.0") else { return Ok(result) };
    if beta != "1.0" {
        c = bind!(n, "{beta} * {c}")?;
    }
    n.binary(&result, "+", &c)
}

pub fn scaled(n: &mut Node<'_, '_>) -> Result<Value> {
    require!(
        !n.flag("transBatchA") && !n.flag("transBatchB"),
        "transposed batches are not supported"
    );
    let mut operand = |at: usize, name: &str| match (n.ranked(at, 1..)?, n.flag(name)) {
        (x, true) if x.rank() > 1 => bind!(n, "swap_axes({x}, -2, -1)"),
        (x, _) => Ok(x),
    };
    let (a, b) = (operand(0, "transA")?, operand(1, "transB")?);
    bind!(n, "{} * {}", product(n, &a, &b)?, n.float("alpha", 1.0))
}

pub fn einsum(n: &mut Node<'_, '_>) -> Result<Value> {
    let text = n.attribute("equation").map_or("", |equation| &equation.text);
    let equation = String::from_iter(text.split_whitespace());
    require!(
        equation.chars().all(|c| c.is_ascii_alphabetic() || ",.->".contains(c)),
        "its equation is malformed"
    );
    // A dot after `self` would read as a field.
    require!(!equation.contains("self."), "its equation is not supported");
    bind!(n, "einsum(\"{equation}\", {})", joined(n.all(0)?))
}

pub fn grouped(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, weights, ids) = (n.ranked(0, 2..=2)?, n.ranked(1, 3..=3)?, n.ranked(2, 2..=2)?);
    let letters = if n.flag("transB") { "nk" } else { "kn" };
    let result = bind!(n, "einsum(\"mk,ms{letters}->msn\", {x}, gather({weights}, {ids}))")?;
    n.optional(3).map_or(Ok(result.clone()), |bias| bind!(n, "{result} + gather({bias}, {ids})"))
}

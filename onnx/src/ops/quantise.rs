//! Quantised operators. Sums of integers are exact, as ONNX defines them.

use super::blocks::QuantisedProduct;
use super::{conv, linear};
use crate::error::{Result, refusal, require};
use crate::file::DType;
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::Int;
use crate::value::Value;

/// A scale or a zero point, shaped to broadcast with `x`: one for all, for each slice or for each block.
fn spread(n: &mut Node<'_, '_>, parameter: &Value, x: &Value) -> Result<Value> {
    n.ignore(&["axis", "block_size"]);
    if parameter.shape.iter().all(|size| size.is(1)) {
        return n.only(parameter);
    }
    let axis = n.axis("axis", 1, x.rank())?;
    match n.int("block_size", 0) {
        0 => n.along(parameter, axis, x.rank()),
        _ => bind!(
            n,
            "gather({parameter}, range({}) / {}, {axis})",
            x.shape[axis],
            n.count("block_size", 0)?
        ),
    }
}

fn saturated(
    n: &mut Node<'_, '_>,
    steps: &Value,
    zero: Option<Value>,
    dtype: DType,
) -> Result<Value> {
    require!(!dtype.is_float() && dtype != DType::Bool, "it cannot give {dtype}");
    let rounded = bind!(n, "round({steps})")?;
    let zero = zero.map(|zero| n.cast(&zero, steps.dtype)).transpose()?;
    let shifted = zero.map_or(Ok(rounded.clone()), |zero| n.binary(&rounded, "+", &zero))?;
    // A cast from a float saturates.
    bind!(n, "{shifted} as {dtype}")
}

/// `x - zero`, in a type that holds the difference.
fn centred(n: &mut Node<'_, '_>, x: &Value, zero: Option<Value>, dtype: DType) -> Result<Value> {
    let x = n.cast(x, dtype)?;
    let Some(zero) =
        zero.filter(|zero| zero.floats().is_none_or(|all| all.iter().any(|&one| one != 0.0)))
    else {
        return Ok(x);
    };
    let zero = n.cast(&zero, dtype)?;
    n.binary(&x, "-", &zero)
}

pub fn quantize(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["saturate", "precision"]);
    let (x, zero) = (n.input(0)?, n.optional(2));
    let dtype =
        n.dtype("output_dtype")?.or(zero.as_ref().map(|zero| zero.dtype)).unwrap_or(DType::U8);
    let (scale, zero) =
        (spread(n, &n.input(1)?, &x)?, zero.map(|zero| spread(n, &zero, &x)).transpose()?);
    let x = n.cast(&x, scale.dtype)?;
    let steps = n.binary(&x, "/", &scale)?;
    saturated(n, &steps, zero, dtype)
}

pub fn dequantize(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["output_dtype"]);
    let x = n.input(0)?;
    let (scale, zero) =
        (spread(n, &n.input(1)?, &x)?, n.optional(2).map(|zero| spread(n, &zero, &x)).transpose()?);
    restored(n, &x, &scale, zero)
}

pub fn dynamic(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let least = bind!(n, "min({x}, initial = 0.0)")?;
    let extent = bind!(n, "max({x}, initial = 0.0) - {least}")?;
    let scale = bind!(n, "select({extent} == 0.0, 1.0, {extent} / 255.0)")?;
    let (zero, steps) = (bind!(n, "round(-{least} / {scale}) as u8")?, bind!(n, "{x} / {scale}")?);
    Ok(vec![saturated(n, &steps, Some(zero.clone()), DType::U8)?, scale, zero])
}

/// A vector beside the left operand of a matmul has an element for each row.
fn for_rows(n: &mut Node<'_, '_>, parameter: Value) -> Result<Value> {
    if parameter.rank() == 1 { n.along(&parameter, 0, 2) } else { Ok(parameter) }
}

fn integer_matmul(n: &mut Node<'_, '_>, [a, a_zero, b, b_zero]: [usize; 4]) -> Result<Value> {
    let a_zero = n.optional(a_zero).map(|zero| for_rows(n, zero)).transpose()?;
    let a = centred(n, &n.ranked(a, 1..)?, a_zero, DType::I32)?;
    let b = centred(n, &n.ranked(b, 1..)?, n.optional(b_zero), DType::I32)?;
    linear::product(n, &a, &b)
}

/// In `f64`, which holds every such sum exactly.
fn integer_conv(
    n: &mut Node<'_, '_>,
    [x, x_zero, w, w_zero]: [usize; 4],
    bias: Option<Value>,
) -> Result<Value> {
    let (x, w) = (centred(n, &n.input(x)?, n.optional(x_zero), DType::F64)?, n.input(w)?);
    let w_zero = n.optional(w_zero).map(|zero| n.along(&zero, 0, w.rank())).transpose()?;
    let (w, bias) = (
        centred(n, &w, w_zero, DType::F64)?,
        bias.map(|bias| n.cast(&bias, DType::F64)).transpose()?,
    );
    let sums = conv::convolved(n, &x, &w, bias)?;
    bind!(n, "round({sums}) as i32")
}

pub fn matmul_integer(n: &mut Node<'_, '_>) -> Result<Value> {
    integer_matmul(n, [0, 2, 1, 3])
}

pub fn dynamic_matmul(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.ranked(0, 1..)?;
    if let Some(product) = in_blocks(n, &x, [2, 3, 4])? {
        return Ok(product);
    }
    let rounded = dynamic(n)?;
    let x = restored(n, &rounded[0], &rounded[1], Some(rounded[2].clone()))?;
    in_floats(n, &x, [2, 3, 4])
}

pub fn matmul_to_float(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = restored(n, &n.ranked(0, 1..)?, &n.input(2)?, n.optional(4))?;
    in_blocks(n, &x, [3, 5, 6])?.map_or_else(|| in_floats(n, &x, [3, 5, 6]), Ok)
}

fn restored(
    n: &mut Node<'_, '_>,
    codes: &Value,
    scale: &Value,
    zero: Option<Value>,
) -> Result<Value> {
    let steps = centred(n, codes, zero, scale.dtype)?;
    n.binary(&steps, "*", scale)
}

/// `x` times input 1, whose scale, zero point and bias are these inputs.
fn in_blocks(
    n: &mut Node<'_, '_>,
    x: &Value,
    [scale, zero, bias]: [usize; 3],
) -> Result<Option<Value>> {
    let (codes, scale, zero) = (n.input(1)?, n.input(scale)?, n.optional(zero));
    let bias = n.optional(bias).map_or(String::new(), |bias| format!(" + {bias}"));
    let product = QuantisedProduct { x: x.clone(), codes, zero, scale, rounds_x: true }.code(n)?;
    product.map(|product| bind!(n, "{product}{bias}")).transpose()
}

/// As [`in_blocks`], for any weights.
fn in_floats(n: &mut Node<'_, '_>, x: &Value, [scale, zero, bias]: [usize; 3]) -> Result<Value> {
    let weights = restored(n, &n.ranked(1, 1..)?, &n.input(scale)?, n.optional(zero))?;
    let product = linear::product(n, x, &weights)?;
    n.optional(bias).map_or(Ok(product.clone()), |bias| n.binary(&product, "+", &bias))
}

pub fn conv_integer(n: &mut Node<'_, '_>) -> Result<Value> {
    integer_conv(n, [0, 2, 1, 3], None)
}

pub fn requantised(n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut left, mut right, zero) = (n.input(1)?, n.input(4)?, n.input(7)?);
    let sums = if n.is("QLinearConv") {
        let sums = integer_conv(n, [0, 2, 3, 5], n.optional(8))?;
        right = n.along(&right, 1, sums.rank())?;
        sums
    } else {
        left = for_rows(n, left)?;
        integer_matmul(n, [0, 2, 3, 5])?
    };
    let (scale, sums) = (n.binary(&left, "*", &right)?, n.cast(&sums, left.dtype)?);
    let scale = n.binary(&scale, "/", &n.input(6)?)?;
    let steps = n.binary(&sums, "*", &scale)?;
    saturated(n, &steps, Some(zero.clone()), zero.dtype)
}

/// ONNX Runtime's weights of 4 or 8 bits, in blocks along each row. Those that no block type holds
/// are expanded at each call.
pub fn matmul_bits(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["accuracy_level"]);
    let (depth, rows, block, bits) =
        (n.count("K", 0)?, n.count("N", 0)?, n.count("block_size", 0)?, n.int("bits", 4));
    let (x, blocks) = (n.input(0)?, Int(depth).ceil_div(block));
    let bias = n.optional(5).map_or(String::new(), |bias| format!(" + {bias}"));
    let sizes = [rows, depth, block].map(|size| size as usize);
    if let Some(product) =
        (bits == 4).then(|| super::blocks::four_bit_product(n, &x, sizes)).flatten()
    {
        return bind!(n, "{product}{bias}");
    }
    let unpacked = |n: &mut Node<'_, '_>, bytes: &Value| match (bytes.dtype, bits) {
        (DType::U8, 4) => bind!(
            n,
            "reshape(stack([{bytes} & 15, {bytes} >> 4], -1), [{rows}, -1]) as {}",
            x.dtype
        ),
        (_, 4 | 8) => bind!(n, "reshape({bytes}, [{rows}, -1]) as {}", x.dtype),
        _ => Err(refusal!("`bits` must be 4 or 8")),
    };
    let codes = unpacked(n, &n.input(1)?)?;
    let zeros = match n.optional(3) {
        Some(zeros) => format!("expand_dims({}[.., ..{blocks}], 2)", unpacked(n, &zeros)?),
        None => format!("{}.0", 1 << (bits - 1)),
    };
    let scales = n.reshape(&n.input(2)?, &[Int(rows), blocks.clone(), Int(1)])?;
    let weights = bind!(n, "(reshape({codes}, [{rows}, {blocks}, {block}]) - {zeros}) * {scales}")?;
    bind!(n, "linear({x}, reshape({weights}, [{rows}, -1])[.., ..{depth}]){bias}")
}

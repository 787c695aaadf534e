//! Matmuls by quantised constants, as `linear` on `q8` and `q4` weights.
//!
//! The weights keep their codes. Where the model rounds the activations to 8 bits, `linear` does
//! too, but with a scale for every 32 of them and not one for all. That is more accurate, and so it
//! differs from the model by about the model's own rounding.

use super::patterns::{Past, either, is_same};
use crate::error::Result;
use crate::file::{BLOCK, DType, Stored};
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::Int;
use crate::value::Value;
use half::f16;

/// `x` times `(codes - zero) * scale`, where `codes` is `[I, O]` and the other two are for each column.
pub struct QuantisedProduct {
    pub x: Value,
    pub codes: Value,
    pub zero: Option<Value>,
    pub scale: Value,
    pub rounds_x: bool,
}

impl Past<'_, '_, '_> {
    /// `MatMulInteger` of a `DynamicQuantizeLinear`, cast to floats and multiplied by both scales.
    pub fn dynamic_product(&self, sums: &Value, scales: &Value) -> Option<QuantisedProduct> {
        let [rounded, codes, x_zero, rest @ ..] =
            &self.origin(self.first(sums, "Cast")?, "MatMulInteger")?.inputs[..]
        else {
            return None;
        };
        let rounding = self.origin(rounded, "DynamicQuantizeLinear")?;
        let scale = either(self.pair(scales, "Mul")?, |own, other| {
            is_same(own, &rounding.outputs[1]).then(|| other.clone())
        })?;
        let (x, codes, zero) = (rounding.inputs[0].clone(), codes.clone(), rest.first().cloned());
        is_same(x_zero, &rounding.outputs[2]).then_some(QuantisedProduct {
            x,
            codes,
            zero,
            scale,
            rounds_x: true,
        })
    }

    /// `MatMul` by a `DequantizeLinear`.
    pub fn dequantised_product(&self, x: &Value, weights: &Value) -> Option<QuantisedProduct> {
        let origin = self.origin(weights, "DequantizeLinear")?;
        let [codes, scale, rest @ ..] = &origin.inputs[..] else { return None };
        let is_by_column =
            origin.attributes.iter().all(|&(name, value)| name == "axis" && value.int.abs() == 1);
        let rounds_x =
            self.first(x, "DequantizeLinear").is_some_and(|rounded| rounded.dtype.width() == 1);
        let [x, codes, scale] = [x, codes, scale].map(Value::clone);
        (is_by_column || scale.rank() == 0).then(|| QuantisedProduct {
            x,
            codes,
            zero: rest.first().cloned(),
            scale,
            rounds_x,
        })
    }
}

impl QuantisedProduct {
    /// `None` if the codes are not a constant matrix of whole blocks.
    pub fn code(self, n: &mut Node<'_, '_>) -> Result<Option<String>> {
        let Self { x, codes, zero, scale, rounds_x } = self;
        let Some((name, Stored { dtype, sizes, bytes })) = n.walker.builder.stored(&codes) else {
            return Ok(None);
        };
        let (&[depth, rows], DType::I8 | DType::U8) = (&sizes[..], dtype) else { return Ok(None) };
        let is_by_column = zero.iter().chain([&scale]).all(|one| one.rank() <= 1);
        if !(is_by_column && is_whole_blocks(&x, depth)) {
            return Ok(None);
        }
        let middle: u8 = if dtype == DType::U8 { 128 } else { 0 };
        let signed = |row: usize, at: usize| bytes[at * rows + row] ^ middle;
        let weights = n.walker.builder.quantised(&name, q8([rows, depth], signed, |_, _| f16::ONE));
        let product = multiplied(&x, &weights, rounds_x);
        let zeros = zero.as_ref().map_or(Some(vec![0.0]), |zero| n.walker.builder.floats(zero));
        if zeros.is_some_and(|all| all.iter().all(|&zero| zero == f64::from(middle))) {
            return Ok(Some(format!("{product} * {scale}")));
        }
        let offset = bind!(n, "{} as f32 - {middle}.0", zero.unwrap_or(x.number(0.0)))?;
        let sums = bind!(n, "sum({x}, -1, true)")?;
        Ok(Some(format!("({product} - {}) * {scale}", n.binary(&sums, "*", &offset)?)))
    }
}

pub fn is_whole_blocks(x: &Value, depth: usize) -> bool {
    x.dtype == DType::F32
        && x.shape.last() == Some(&Int(depth as i64))
        && depth > 0
        && depth.is_multiple_of(BLOCK)
}

fn multiplied(x: &Value, weights: &Value, rounds_x: bool) -> String {
    if rounds_x {
        format!("linear({x}, {weights})")
    } else {
        format!("matmul({x}, transpose({weights} as f32))")
    }
}

/// Blocks of `dtype`. Each is its scale, and then the bytes that `codes` gives for its row and start.
fn blocks<I: Iterator<Item = u8>>(
    dtype: DType,
    [rows, depth]: [usize; 2],
    codes: impl Fn(usize, usize) -> I,
    scale: impl Fn(usize, usize) -> f16,
) -> Stored {
    let starts = (0..rows).flat_map(|row| (0..depth).step_by(BLOCK).map(move |start| (row, start)));
    let bytes = starts.flat_map(|(row, start)| {
        scale(row, start).to_le_bytes().into_iter().chain(codes(row, start))
    });
    Stored { dtype, sizes: vec![rows, depth], bytes: bytes.collect() }
}

pub fn q8(
    sizes: [usize; 2],
    code: impl Fn(usize, usize) -> u8,
    scale: impl Fn(usize, usize) -> f16,
) -> Stored {
    let code = &code;
    blocks(
        DType::Q8,
        sizes,
        |row, start| (start..start + BLOCK).map(move |at| code(row, at)),
        scale,
    )
}

/// The product of a `MatMulNBits` of 4 bits, if its weights can be `q4`, or `q8` for the sake of zero
/// points. Their scales are `f16`s, so others are rounded only if the model allows 8-bit arithmetic.
pub fn four_bit_product(
    n: &mut Node<'_, '_>,
    x: &Value,
    [rows, depth, block]: [usize; 3],
) -> Option<String> {
    let (builder, rounds_x) = (&n.walker.builder, n.int("accuracy_level", 0) == 4);
    let ((name, packed), scales) =
        (builder.stored(&n.optional(1)?)?, builder.floats(&n.optional(2)?)?);
    let zeros = match n.optional(3) {
        Some(zeros) => Some(builder.floats(&zeros).filter(|_| zeros.dtype == DType::U8)?),
        None => None,
    };
    let (count, tolerance) = (depth / block, if rounds_x { f16::EPSILON.to_f64() } else { 0.0 });
    let fits = is_whole_blocks(x, depth)
        && block.is_multiple_of(BLOCK)
        && depth.is_multiple_of(block)
        && (packed.dtype, 2 * packed.len(), scales.len())
            == (DType::U8, rows * depth, rows * count)
        && zeros.as_ref().is_none_or(|zeros| zeros.len() == rows * count.div_ceil(2))
        && scales
            .iter()
            .all(|&scale| (f16::from_f64(scale).to_f64() - scale).abs() <= tolerance * scale.abs());
    fits.then_some(())?;
    let nibble = |byte: u8, at: usize| byte >> (at % 2 * 4) & 15;
    let code = &|row: usize, at: usize| nibble(packed.bytes[(row * depth + at) / 2], at);
    let scale = |row: usize, at: usize| f16::from_f64(scales[row * count + at / block]);
    let stored = match &zeros {
        Some(zeros) => {
            let zero = |row: usize, at: usize| {
                nibble(zeros[row * count.div_ceil(2) + at / block / 2] as u8, at / block)
            };
            q8([rows, depth], |row, at| code(row, at).wrapping_sub(zero(row, at)), scale)
        }
        None => {
            let pairs = |row, start| {
                (start..start + BLOCK / 2)
                    .map(move |at| code(row, at) | code(row, at + BLOCK / 2) << 4)
            };
            blocks(DType::Q4, [rows, depth], pairs, scale)
        }
    };
    Some(multiplied(x, &n.walker.builder.quantised(&name, stored), rounds_x))
}

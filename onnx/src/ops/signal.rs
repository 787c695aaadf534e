//! Windows and Fourier transforms. A transform is a matmul, so a model needs no feature for it.

use super::elementwise::converted;
use super::slice::padded;
use crate::error::{Result, refusal, require};
use crate::file::DType;
use crate::node::{self, Node};
use crate::operands::bind;
use crate::scalar::Scalar::{self, Int};
use crate::value::Value;

pub fn window(n: &mut Node<'_, '_>) -> Result<Value> {
    let size = n.entry(0)?;
    let size = n.size(size);
    let period = size.clone() - i64::from(n.int("periodic", 1) == 0);
    let angles = bind!(n, "range({size}) as f64 * f64::consts::TAU / {} as f64", period.operand())?;
    let values = match &*n.proto.operator {
        "HannWindow" => bind!(n, "0.5 - 0.5 * cos({angles})")?,
        "HammingWindow" if n.opset < 29 => bind!(n, "(25.0 - 21.0 * cos({angles})) / 46.0")?,
        "HammingWindow" => {
            bind!(n, "{} - {} * cos({angles})", n.float("alpha", 0.54), n.float("beta", 0.46))?
        }
        _ => bind!(n, "0.42 - 0.5 * cos({angles}) + 0.08 * cos(2.0 * {angles})")?,
    };
    converted(n, &values, n.dtype("output_datatype")?.unwrap_or(DType::F32))
}

/// The transform of `[.., N, 1]` or `[.., N, 2]`, for the frequencies up to half the rate or for all.
fn transform(
    n: &mut Node<'_, '_>,
    x: &Value,
    is_one_sided: bool,
    is_inverse: bool,
) -> Result<Value> {
    let last = x.rank() - 1;
    let length = x.shape[last - 1].operand();
    let count = n.size(if is_one_sided {
        x.shape[last - 1].floor_div(2) + 1
    } else {
        x.shape[last - 1].clone()
    });
    let turns =
        bind!(n, "expand_dims(range({length}), 1) * expand_dims(range({count}), 0) % {length}")?;
    let angles = bind!(n, "{turns} as f64 * f64::consts::TAU / {length} as f64")?;
    let (sign, scale) =
        if is_inverse { ("", format!(" / {length} as f64")) } else { ("-", String::new()) };
    let cos = bind!(n, "(cos({angles}){scale}) as {}", x.dtype)?;
    // The sine of half a turn is exactly 0, as it is in an FFT. A phase would otherwise jump there.
    let sin = bind!(
        n,
        "select(2 * {turns} == {length}, 0.0, {sign}sin({angles}){scale}) as {}",
        x.dtype
    )?;
    let re = n.sliced(x, last, "0")?;
    match x.shape[last] {
        Int(1) => bind!(n, "stack([matmul({re}, {cos}), matmul({re}, {sin})], -1)"),
        Int(2) => {
            let im = n.sliced(x, last, "1")?;
            bind!(
                n,
                "stack([matmul({re}, {cos}) - matmul({im}, {sin}), matmul({re}, {sin}) + matmul({im}, {cos})], -1)"
            )
        }
        _ => Err(refusal!("the last axis must be 1 or 2")),
    }
}

pub fn dft(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, is_one_sided, is_inverse) = (n.ranked(0, 2..)?, n.flag("onesided"), n.flag("inverse"));
    require!(!(is_one_sided && is_inverse), "the inverse of one side is not supported");
    let axis = match n.axes(2, x.rank(), true)?.as_deref() {
        Some(&[axis]) => axis,
        _ => node::axis(n.int("axis", if n.opset < 20 { 1 } else { -2 }), x.rank())?,
    };
    require!(axis + 1 < x.rank(), "it cannot transform the last axis");
    let mut signals = n.move_axis(&x, axis, x.rank() - 2)?;
    if n.optional(1).is_some() {
        signals = padded(
            n,
            &signals,
            &[[Int(0), n.entry(1)? - &x.shape[axis]], [Int(0), Int(0)]],
            "0.0",
        )?;
    }
    let spectra = transform(n, &signals, is_one_sided, is_inverse)?;
    n.move_axis(&spectra, x.rank() - 2, axis)
}

pub fn stft(n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut x, hop, window) = (n.ranked(0, 2..=3)?, n.entry(1)?, n.optional(2));
    if x.rank() == 2 {
        x = bind!(n, "expand_dims({x}, 2)")?;
    }
    let length = match (n.optional(3), &window) {
        (_, Some(window)) => Scalar::product(&*window.shape),
        _ => n.entry(3)?,
    };
    let length = n.size(length);
    let count = n.size(Scalar::Size(
        format!("floor_div({}, {hop}) + 1", x.shape[1].clone() - &length).into(),
    ));
    let ids = bind!(
        n,
        "expand_dims(range({count}) * {}, 1) + expand_dims(range({length}), 0)",
        hop.operand()
    )?;
    let mut frames = bind!(n, "gather({x}, {ids}, 1)")?;
    if let Some(window) = window {
        frames = bind!(n, "{frames} * {}", n.along(&window, 2, 4)?)?;
    }
    transform(n, &frames, n.int("onesided", 1) != 0, false)
}

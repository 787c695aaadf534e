//! Operators that read a shape, or rearrange elements.

use crate::error::{RANK_DEPENDS, Result, refusal, require};
use crate::file::DType;
use crate::node::{self, Node};
use crate::operands::{bind, integer, with_elements_of};
use crate::scalar::Scalar;
use crate::source::code::list;
use crate::value::Value;
use ndarray::{Array1, Axis};

pub fn shape(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let rank = x.rank() as i64;
    let clamped = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let (start, end) = (clamped(n.int("start", 0)), clamped(n.int("end", rank)));
    Ok(Value::vector(DType::I64, x.shape[start..end.max(start)].to_vec()))
}

pub fn size(n: &mut Node<'_, '_>) -> Result<Value> {
    Ok(integer(Scalar::product(&*n.input(0)?.shape)))
}

/// Unless `allowzero` is set, a 0 stands for the size that the axis has.
pub fn reshape(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, copies_zeros, mut dims) = (n.input(0)?, !n.flag("allowzero"), n.entries(1)?);
    let has_wildcard = dims.iter().any(|size| size.is(-1));
    for (axis, size) in dims.iter_mut().enumerate() {
        match (&*size, x.shape.get(axis).filter(|_| copies_zeros)) {
            (Scalar::Int(0), Some(own)) => *size = own.clone(),
            (Scalar::Signed(_), Some(own)) => {
                *size = Scalar::Signed(format!("select({size} == 0, {own}, {size})").into());
            }
            _ => {}
        }
        if size.is_natural() || (has_wildcard && !size.is(-1)) {
            *size = n.size(size.clone());
        }
    }
    if dims.iter().any(|size| matches!(size, Scalar::Signed(_))) {
        // Only in a vector that is read from data may a -1 turn up at run time.
        return bind!(n, "reshape({x}, maximum({}, -1))", list(dims));
    }
    n.reshape(&x, &dims)
}

pub fn flatten(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, number) = (n.input(0)?, n.int("axis", 1));
    let axis = if number == x.rank() as i64 { x.rank() } else { node::axis(number, x.rank())? };
    as_matrix(n, &x, axis)
}

/// `x` with the axes before `axis` merged, and the others too.
pub fn as_matrix(n: &mut Node<'_, '_>, x: &Value, axis: usize) -> Result<Value> {
    n.reshape(x, &[Scalar::product(&x.shape[..axis]), Scalar::product(&x.shape[axis..])])
}

pub fn squeeze(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let axes = match n.axes(1, x.rank(), false)? {
        Some(axes) => axes,
        None => {
            require!(
                x.shape.iter().all(|size| size.int().is_some()),
                "without `axes`, {RANK_DEPENDS}"
            );
            (0..x.rank()).filter(|&axis| x.shape[axis].is(1)).collect()
        }
    };
    // Unlike `squeeze`, this claims nothing of a declared size.
    let kept = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis].clone());
    match axes.iter().all(|&axis| x.shape[axis].is(1)) && !axes.is_empty() {
        true => Ok(with_elements_of(bind!(n, "squeeze({x}, {})", list(&axes))?, &x)),
        false => {
            let ones = (0..x.rank()).map(|axis| if axes.contains(&axis) { "1" } else { "?" });
            let checked = if axes.is_empty() {
                x.clone()
            } else {
                bind!(n, "set_shape({x}, {})", list(ones))?
            };
            n.reshape(&checked, &Vec::from_iter(kept))
        }
    }
}

pub fn unsqueeze(n: &mut Node<'_, '_>) -> Result<Value> {
    let count = n.numbers("axes", 1)?.ok_or_else(|| refusal!("`axes` is missing"))?.len();
    let x = n.input(0)?;
    let axes = n.axes(1, x.rank() + count, false)?.unwrap_or_default();
    axes.iter()
        .try_fold(x, |x, axis| Ok(with_elements_of(bind!(n, "expand_dims({x}, {axis})")?, &x)))
}

pub fn transpose(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let order = n.ints("perm").unwrap_or_else(|| (0..x.rank() as i64).rev().collect());
    let order: Vec<_> =
        order.into_iter().map(|axis| node::axis(axis, x.rank())).collect::<Result<_>>()?;
    n.permute(&x, &order)
}

pub fn concat(n: &mut Node<'_, '_>) -> Result<Value> {
    let parts = n.all(0)?;
    let axis = n.axis("axis", 0, parts[0].rank())?;
    joined_along(n, &parts, axis)
}

pub fn joined_along(n: &mut Node<'_, '_>, parts: &[Value], axis: usize) -> Result<Value> {
    require!(parts.iter().all(|part| part.rank() == parts[0].rank()), "the parts differ in rank");
    if let [only] = parts {
        return Ok(only.clone());
    }
    let size = |own: usize| {
        let number = parts.iter().map(|part| &part.shape[own]).find(|size| size.int().is_some());
        (own != axis).then(|| number.unwrap_or(&parts[0].shape[own]))
    };
    let sizes = Vec::from_iter((0..parts[0].rank()).map(size));
    let agreeing: Vec<_> =
        parts.iter().map(|part| n.agreeing(part, &sizes)).collect::<Result<_>>()?;
    let joined = bind!(n, "concat({}, {axis})", list(agreeing))?;
    // A shape may be joined from known sizes and from ones that are read from data.
    let is_shape = joined.dtype == DType::I64
        && joined.rank() == 1
        && parts.iter().any(|part| part.known.is_some());
    let elements = |part: &Value| match part.foldable() {
        None if is_shape => Some(Array1::from(node::entries(part).ok()?).into_dyn()),
        known => known.cloned(),
    };
    Ok(joined.clone().folded(|_| {
        let all: Vec<_> = parts.iter().map(elements).collect::<Option<_>>()?;
        let views = Vec::from_iter(all.iter().map(|part| part.view()));
        Some(ndarray::concatenate(Axis(axis), &views).ok()?.iter().cloned().collect())
    }))
}

pub fn expand(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.input(0)?;
    let dims = Vec::from_iter(n.entries(1)?.into_iter().map(|size| n.size(size)));
    let shape = n.broadcast_shape(&[&x.shape, &dims]);
    let is_possible =
        |(size, common): (&Scalar, &Scalar)| size.int().is_none() || size.is(1) || size == common;
    require!(
        dims.iter().rev().zip(shape.iter().rev()).all(is_possible),
        "{} does not broadcast with {}",
        x.type_text(),
        list(&dims)
    );
    if *shape == *x.shape {
        return Ok(x);
    }
    let result = bind!(n, "broadcast_to({x}, {})", list(shape))?;
    Ok(result.folded(|sizes| Some(x.foldable()?.broadcast(sizes)?.iter().cloned().collect())))
}

pub fn tile(n: &mut Node<'_, '_>) -> Result<Value> {
    let counts = Vec::from_iter(n.entries(1)?.into_iter().map(|count| n.size(count)));
    bind!(n, "tile({}, {})", n.input(0)?, list(counts))
}

pub fn blocks(n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, side) = (n.ranked(0, 4..=4)?, n.count("blocksize", 0)?);
    let channels = if n.choice("mode", &["DCR", "CRD"])? == "DCR" { "(i j c)" } else { "(c i j)" };
    let mut layouts = [format!("n {channels} h w"), "n c (h i) (w j)".into()];
    if n.is("SpaceToDepth") {
        layouts.reverse();
    }
    bind!(n, "rearrange({x}, \"{}\", i = {side}, j = {side})", layouts.join(" -> "))
}

//! Making tensors from nothing.

use super::diagonals::diagonal_matrix;
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Floats, Integers, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, ErrorKind, MapFn, Node, Number, message, small_len};
use crate::size::{Size, SymbolKind};

operations! {
    "zeros(dims, dtype = f32)" "Zeros of shape `dims`." => |c| filled(c, 0.0);
    "ones(dims, dtype = f32)" "Ones of shape `dims`." => |c| filled(c, 1.0);
    "fill(dims, value)" "One value throughout the shape `dims`." => fill;
    "zeros_like(x)" "Zeros in the shape of a tensor, or of each tensor in a struct, tuple or list." => zeros_like;
    "ones_like(x)" "Ones in the shape of `x`." => |c| c.x("x", Any).map(|x| x.like(1.0).broadcast(&x.shape()).into());
    "range(start, stop = none, step = 1)"
        "From `start` up to but without `stop`; `range(n)` starts at 0. To step away from `stop` is an error." => range;
    "linspace(start, stop, n)" "`n` evenly spaced floats, both ends included: `[n]`." => linspace;
    "eye(n, dtype = f32)" "The identity matrix: `[n, n]`." => eye;
    "one_hot(ids, depth, dtype = f32)" "`[..]` to `[.., depth]`. An id outside `depth` is an error." => one_hot;
}

fn filled<'g>(c: &mut Call<'_, 'g>, value: f64) -> Result<Val<'g>> {
    let dtype = c.dtype("dtype")?;
    Ok(c.graph.float(dtype, value).broadcast(&c.dims("dims", dtype)?).into())
}

fn fill<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let value = c.x("value", Any)?;
    c.require_rank(value, 0..=0)?;
    Ok(value.broadcast(&c.dims("dims", value.dtype())?).into())
}

fn zeros_like<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let value = match c.get("x").value {
        tree @ (Val::Struct(..) | Val::Tuple(_) | Val::List(..) | Val::Items(..)) => {
            c.with_default_types(tree)?
        }
        _ => c.x("x", Any)?.into(),
    };
    Ok(c.zeros_like(&value))
}

fn range<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [start, stop, step] = match c.is("stop", "none") {
        true => {
            c.xs(["start", "step"], Numbers).map(|[stop, step]| [stop.like(0.0), stop, step])?
        }
        false => c.xs(["start", "stop", "step"], Numbers)?,
    };
    [start, stop, step].into_iter().try_for_each(|x| c.require_rank(x, 0..=0))?;
    c.require_value(step, MapFn::Ne, 0.0, "other than 0")?;
    let len = if start.dtype().is_float() {
        float_steps(c, [start, stop, step])?
    } else {
        integer_steps(c, [start, stop, step])?
    };
    Ok((c.graph.iota(len).cast(start.dtype()) * step + start).into())
}

fn integer_steps<'g>(c: &mut Call<'_, 'g>, bounds: [Node<'g>; 3]) -> Result<Size> {
    let [start, stop, step] = bounds.map(|x| c.size_of(x));
    let direction = match step.constant() {
        Some(step) => step.signum().into(),
        None if c.facts.is_natural(&step) => 1.into(),
        None => c.read(bounds[2].cast(DType::I64).unary(MapFn::Sign), SymbolKind::Signed),
    };
    let (distance, stride) = ((&stop - &start) * &direction, &step * &direction);
    c.require_at_most((&0.into(), &distance), ErrorKind::Value, |_| {
        message!["cannot go from ", &start, " to ", &stop, " in steps of ", &step]
    })?;
    let len = c.named_if_long((distance + &stride - 1).floor_div(&stride));
    c.require_at_least(&len, 0, "its length").map(|()| len)
}

/// How many of `start + i * step` lie before `stop`. Decimal bounds are rounded, so a last element
/// that is `stop` but for that rounding is left out.
fn float_steps<'g>(c: &mut Call<'_, 'g>, [start, stop, step]: [Node<'g>; 3]) -> Result<Size> {
    const COMPLAINT: &str = "needs finite bounds, and a step that leads from `start` to `stop`";
    let (steps, (is_sound, count)) = c.region(|_| {
        let steps = (stop - start) / step;
        let count = steps.unary(MapFn::Ceil);
        let gap = stop - ((count - 1.0) * step + start);
        let gap = step.binary(MapFn::Gt, 0.0).select(gap, -gap);
        let epsilon = if step.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let rounding = (start.unary(MapFn::Abs) + stop.unary(MapFn::Abs)) * (2.0 * epsilon);
        // Where the bounds dwarf the step, their rounding is no reason to lose a whole element.
        let is_close =
            gap.binary(MapFn::Le, rounding) & gap.binary(MapFn::Le, step.unary(MapFn::Abs) / 256.0);
        let overshoots = is_close & count.binary(MapFn::Gt, 1.0);
        let is_sound = steps.binary(MapFn::Ge, 0.0) & steps.binary(MapFn::Lt, f64::INFINITY);
        (is_sound, count.cast(DType::I64) - overshoots.cast(DType::I64))
    });
    let known = steps.folded(c.graph);
    match (known.get(&is_sound.value), known.get(&count.value)) {
        (Some(Number::Bool(false)), _) => Err(c.error(COMPLAINT)),
        (_, Some(&Number::Integer(count))) => Ok((count as i64).into()),
        _ => {
            steps.instructions.into_iter().for_each(|step| c.graph.append(step));
            c.forbid(!is_sound, message![COMPLAINT]);
            Ok(c.read(count, SymbolKind::Unknown))
        }
    }
}

fn linspace<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let ([start, stop], n) = (c.xs(["start", "stop"], Floats)?, c.count("n", 0)?);
    [start, stop].into_iter().try_for_each(|x| c.require_rank(x, 0..=0))?;
    Ok(evenly_spaced(start, stop, n).into())
}

pub(super) fn evenly_spaced<'g>(start: Node<'g>, stop: Node<'g>, n: Size) -> Node<'g> {
    let graph = start.graph;
    let (index, last) =
        (graph.iota(n.clone()), graph.size_value(n - 1).binary(MapFn::Maximum, 1.0));
    let points = index.cast(start.dtype()) * ((stop - start) / last.cast(start.dtype())) + start;
    let points = index.binary(MapFn::Eq, last).select(stop, points);
    index.binary(MapFn::Eq, 0.0).select(start, points)
}

fn eye<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (n, dtype) = (c.count("n", 0)?, c.dtype("dtype")?);
    let shape = [n.clone(), n.clone()];
    // A small one fuses with its readers. A large one is quicker made by clearing memory.
    if small_len(&shape).is_some() {
        let index = c.graph.iota(n);
        return Ok(index.insert_axis(1, 1).binary(MapFn::Eq, index).cast(dtype).into());
    }
    let ones = c.graph.float(dtype, 1.0).broadcast(&[n]);
    Ok(diagonal_matrix(ones, &[0.into(), 0.into()]).into())
}

fn one_hot<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (ids, depth) = (c.x("ids", Integers)?, c.count("depth", 0)?);
    let ids = c.checked_ids(ids, &depth).insert_axis(ids.rank(), 1);
    Ok(ids.binary(MapFn::Eq, c.graph.iota(depth)).cast(c.dtype("dtype")?).into())
}

//! The elements of one tensor, in another arrangement.

use super::{Call, operations};
use crate::check::expressions::operator::Domain::Any;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::Result;
use crate::ir::{
    DType, ErrorKind, MAX_RANK, MapFn, Node, Op, Reduction, Routine, Type, View, ViewAxis, message,
};
use crate::size::{Size, SymbolKind, Verdict};

const BESIDE_ZERO: &str = "cannot work out `-1` beside a size of 0";

operations! {
    "reshape(x, dims)" "The same elements in the shape `dims`, of which one may be `-1`, also in a vector read from data." => reshape;
    "transpose(x, perm = reversed)" "Axis `i` of the result is axis `perm[i]` of `x`." => transpose;
    "swap_axes(x, a, b)" "Exchanges two axes." => swap_axes;
    "expand_dims(x, axis)" "Adds an axis of size 1." => expand_dims;
    "squeeze(x, axis)" "Drops one axis or a list of them, each of size 1." => squeeze;
    "broadcast_to(x, dims)" "Stretches `x` to `dims`. Here alone, a size that is 1 only at run time stretches too." => broadcast_to;
    "tile(x, multiples)" "Repeats the whole of `x`, so that each size is multiplied." => tile;
    "reverse(x, axis)" "Reverses one axis or a list of them." => reverse;
    "roll(x, shift, axis = none)"
        "Moves each element `shift` places on, and those that pass the end to the start. Both may be lists. Without an axis, it rolls `x` as one vector."
        => roll;
    "tril(x, k = 0)" "Zeroes each matrix above its diagonal `k`." => |c| triangle(c, MapFn::Le);
    "triu(x, k = 0)" "Zeroes each matrix below its diagonal `k`." => |c| triangle(c, MapFn::Ge);
    "decode_raw(bytes, dtype)" "Reads `u8[.., n]` as little-endian numbers: `[.., n / width]`." => decode_raw;
}

fn reshape<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    let (mut shape, mut free) = (Vec::new(), None);
    for entry in reshaped_dims(c, x)? {
        let size = c.size(&entry).map_err(|error| match entry.value {
            Val::Any => error.help("write `-1` for the size that is left over"),
            _ => error,
        })?;
        if size.is(-1) && free.replace(shape.len()).is_some() {
            return Err(c.error("takes at most one `-1`"));
        }
        shape.push(if size.is(-1) {
            1.into()
        } else {
            c.require_at_least(&size, 0, &entry.label).map(|()| size)?
        });
    }
    let [total, given] =
        [&*x.shape(), &shape].map(Size::product).map(|count| c.named_if_long(count));
    let subject = format!("the number of elements in {}", c.label(x));
    if let Some(axis) = free {
        shape[axis] = left_over(c, [&total, &given], &subject, BESIDE_ZERO)?;
    } else {
        c.require_equal(&total, &given, |_| {
            message![format!("needs {subject} to be "), &given, ", but it is ", &total]
        })?;
    }
    Ok(x.reshape(&shape).into())
}

/// The size that makes `total` with the `given` ones. `subject` is what `total` is to the user, and
/// `beside_zero` is the complaint if they are 0.
pub(super) fn left_over(
    c: &mut Call,
    [total, given]: [&Size; 2],
    subject: &str,
    beside_zero: &str,
) -> Result<Size> {
    let exact = total
        .exact_div(given)
        .or_else(|| c.facts.resolve(total).exact_div(&c.facts.resolve(given)));
    let is_natural =
        |quotient: &Size| c.facts.is_natural(quotient) || c.facts.is_natural(&(given - 1));
    if let Some(quotient) = exact.filter(is_natural) {
        return Ok(quotient);
    }
    c.require_at_most((&1.into(), given), ErrorKind::Shape, |_| message![beside_zero])?;
    c.divided(total, given, subject)
}

/// The entries of `dims`. Where it is a vector read from data, its `-1` is worked out at run time.
fn reshaped_dims<'g>(c: &mut Call<'_, 'g>, x: Node<'g>) -> Result<Vec<Argument<'g>>> {
    let (dims, mut entries) = (c.get("dims"), c.list("dims")?);
    let Val::Tensor(vector) = dims.value else { return Ok(entries) };
    let sizes = entries.iter().map(|entry| c.size(entry)).collect::<Result<Vec<_>>>()?;
    let is_read = |size: &Size| {
        size.mentions(|symbol| symbol.kind == SymbolKind::Signed) && !c.facts.is_natural(size)
    };
    let read: Vec<_> = (0..sizes.len()).filter(|&axis| is_read(&sizes[axis])).collect();
    if read.is_empty() || sizes.iter().any(|size| size.is(-1)) {
        return Ok(entries);
    }
    let (vector, all) = (vector.cast(DType::I64), vector.all_axes());
    let is_free = vector.binary(MapFn::Eq, -1.0);
    let given = is_free.select(vector.like(1.0), vector).reduce(Reduction::Prod, all, false);
    let free = is_free.cast(DType::I64).sum(all, false);
    c.forbid(free.binary(MapFn::Gt, 1.0), message!["takes at most one `-1`"]);
    c.forbid(is_free & given.binary(MapFn::Eq, 0.0), message![BESIDE_ZERO]);
    let total = c.graph.size_value(x.count(x.all_axes()));
    let settled = is_free.select(total / given.binary(MapFn::Maximum, 1.0), vector);
    for axis in read {
        let size = c.read(settled.at(0, axis as i64), SymbolKind::Signed);
        entries[axis].value = c.graph.size_value(size).into();
    }
    Ok(entries)
}

fn transpose<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    let order = if c.is("perm", "reversed") {
        (0..x.rank()).rev().collect()
    } else {
        c.axis_list("perm", x.rank())?
    };
    c.one_for_each_axis("perm", order.len(), x)
        .map_err(|error| error.help("to exchange two axes, write `swap_axes(x, a, b)`"))?;
    Ok(x.permute(order).into())
}

fn swap_axes<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    Ok(x.swap_axes(c.axis("a", x.rank())?, c.axis("b", x.rank())?).into())
}

fn expand_dims<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    Ok(x.insert_axis(c.axis("axis", x.rank() + 1)?, 1).into())
}

fn squeeze<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    let axes = c.axis_list("axis", x.rank())?;
    axes.iter().try_for_each(|&axis| c.require_size((x, axis), &1.into()))?;
    Ok(x.permute((0..x.rank()).filter(|axis| !axes.contains(axis))).into())
}

fn broadcast_to<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    let shape = c.dims("dims", x.dtype())?;
    let missing = shape
        .len()
        .checked_sub(x.rank())
        .ok_or_else(|| c.error(format!("cannot drop axes of {}", c.label(x))))?;
    let mut view = View::new(shape.iter().cloned().map(ViewAxis::Repeat));
    for (source, target) in shape[missing..].iter().enumerate() {
        let size = c.facts.resolve(&x.size(source));
        if size.is(1) {
            continue;
        }
        if size.constant().is_some() || c.facts.equal(&size, target) == Verdict::Proved {
            c.require_size((x, source), target)?;
            view.axes[missing + source] = ViewAxis::Whole(source);
            continue;
        }
        let is_walked = c.graph.size_value(&size).binary(MapFn::Ne, 1.0);
        let step = c.read(is_walked.cast(DType::I64), SymbolKind::Unknown);
        c.require_equal(&(&step * &size), &(&step * target), |c| {
            message![
                format!("needs axis {source} of {} to be 1 or ", c.label(x)),
                target,
                ", but it is ",
                &size
            ]
        })?;
        view.axes[missing + source] = ViewAxis::Walk { source, size: target.clone(), step };
    }
    Ok(x.derive(Op::View(view), &[], shape).into())
}

/// Repeats one axis `times` over: the whole of it, or else each element.
pub(super) fn repeated<'g>(x: Node<'g>, axis: usize, times: &Size, whole: bool) -> Node<'g> {
    let (graph, mut shape) = (x.graph, x.shape().to_vec());
    shape[axis] = &shape[axis] * times;
    if times.is(1) {
        x
    } else if x.rank() < MAX_RANK {
        x.insert_axis(axis + usize::from(!whole), times).reshape(&shape)
    } else {
        let (function, by) =
            if whole { (MapFn::Rem, x.size(axis)) } else { (MapFn::Div, times.clone()) };
        x.gather(graph.iota(shape[axis].clone()).binary(function, graph.size_value(by)), axis)
    }
}

fn tile<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, multiples) = (c.x("x", Any)?, c.sizes("multiples")?);
    c.one_for_each_axis("multiples", multiples.len(), x)?;
    Ok(multiples
        .iter()
        .enumerate()
        .rfold(x, |x, (axis, times)| repeated(x, axis, times, true))
        .into())
}

fn reverse<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    Ok(c.axis_list("axis", x.rank())?.into_iter().fold(x, Node::reverse).into())
}

fn roll<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, shifts) = (c.x("x", Any)?, c.one_or_list("shift")?);
    let (mut rolled, mut axes) = (x, Vec::new());
    if c.is("axis", "none") {
        (rolled, axes) = (x.flatten(), vec![0]);
    } else {
        for axis in c.one_or_list("axis")? {
            axes.push(c.axis_of(&axis, x.rank())?);
        }
    }
    let count = if shifts.len() == 1 { axes.len() } else { shifts.len() };
    if axes.len() != 1 && axes.len() != count {
        return Err(c.error(format!("has {count} in `shift` and {} in `axis`", axes.len())));
    }
    for (shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(count) {
        let (shift, size) = (c.size(shift)?, rolled.size(axis));
        let moved = match (shift.constant(), c.facts.resolve(&size).constant()) {
            (Some(shift), Some(size)) => shift.rem_euclid(size.max(1)).into(),
            _ => {
                let period = c.graph.size_value(&size).binary(MapFn::Maximum, 1.0);
                let moved = c.graph.size_value(shift).binary(MapFn::FloorMod, period);
                c.read(moved, SymbolKind::Unknown)
            }
        };
        let kept = &size - &moved;
        let parts = [rolled.slice(axis, &kept, moved), rolled.slice(axis, 0, kept)];
        rolled = c.graph.concat(&parts, axis);
    }
    Ok(rolled.reshape(&x.shape()).into())
}

fn triangle<'g>(c: &mut Call<'_, 'g>, keeps: MapFn) -> Result<Val<'g>> {
    let (x, k) = (c.x("x", Any)?, c.integer("k")?);
    c.require_rank(x, 2..)?;
    let [rows, columns] = [2, 1].map(|from_end| c.graph.iota(x.size(x.rank() - from_end)));
    Ok((columns - rows.insert_axis(1, 1))
        .binary(keeps, c.graph.size_value(k))
        .select(x, 0.0)
        .into())
}

fn decode_raw<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (bytes, dtype) = (c.typed("bytes", DType::U8)?, c.dtype("dtype")?);
    if dtype == DType::Bool {
        return Err(c
            .error("cannot make bool, since not every byte is one")
            .help("write `bytes != 0`"));
    }
    c.require_rank(bytes, 1..)?;
    let (mut shape, last) = (bytes.shape().to_vec(), bytes.rank() - 1);
    let subject = format!("axis {last} of {}", c.label(bytes));
    shape[last] = c.divided(&shape[last], &dtype.width().into(), &subject)?;
    Ok(c.graph.apply(Op::Routine(Routine::DecodeRaw), &[bytes], Type::tensor(dtype, shape)).into())
}

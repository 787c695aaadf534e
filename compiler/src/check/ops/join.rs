//! Joining tensors, and taking them apart.

use super::{Call, operations};
use crate::check::checker::Checker;
use crate::check::expressions::operator::Domain::Any;
use crate::check::types::ty::Ty;
use crate::check::values::value::{Argument, Val};
use crate::check::variables::scope::Access;
use crate::diagnostic::Result;
use crate::ir::{DType, Node, Op, View, message};
use crate::parse::ast::ExprKind;
use crate::size::{Size, SymbolKind};

/// The most tensors that one operation may give.
pub(super) const MAX_PARTS: i64 = 1024;

operations! {
    "concat(parts, axis = 0)" "Joins a list of tensors along an axis, whose sizes add up. The other axes must agree."
        => |c| join(c, false);
    "stack(parts, axis = 0)" "Joins a list of tensors of one shape along a new axis." => |c| join(c, true);
    "unstack(x, axis = 0)" "The tuple of slices along an axis, whose size must be a known number." => unstack;
    "split(x, sizes, axis = 0)" "A tuple of parts: as many equal ones as a constant says, or those of a list of sizes." => split;
}

/// The tensors of a list that is at hand, or whose length is a small number.
pub(super) fn tensors<'g>(c: &mut Call<'_, 'g>, name: &str) -> Result<Vec<Argument<'g>>> {
    let list = c.get(name);
    let parts = match list.value {
        Val::List(..) => {
            let len = c.length(&list.value);
            let len = part_count(c, &len, &format!("the length of {}", list.label))?;
            (0..len)
                .map(|i| Ok(list.part(&c.row(&list.value, &(i as i64).into())?, i)))
                .collect::<Result<_>>()?
        }
        Val::Tensor(_) => {
            let error = c.error_at(
                list.loc,
                format!("needs a list of tensors, but {} is one tensor", list.label),
            );
            return Err(error.help("put them in brackets, as in `[a, b]`"));
        }
        _ => c.entries(&list)?,
    };
    if parts.is_empty() {
        Err(c.error_at(list.loc, "needs at least one tensor"))
    } else {
        Ok(parts)
    }
}

pub(super) fn part_count(c: &Call, count: &Size, subject: &str) -> Result<usize> {
    match c.facts.resolve(count).constant() {
        Some(count @ 0..=MAX_PARTS) => Ok(count as usize),
        Some(count) => {
            Err(c.error(format!("needs {subject} to be from 0 to {MAX_PARTS}, but it is {count}")))
        }
        None => Err(c.error(format!(
            "needs {subject} to be a constant, since it sets the length of a tuple"
        ))),
    }
}

fn require_alike<'g>(c: &mut Checker<'g>, a: Node<'g>, b: Node<'g>, except: usize) -> Result<()> {
    c.same_rank(a, b)?;
    (0..a.rank())
        .filter(|&axis| axis != except)
        .try_for_each(|axis| c.same_size((a, axis), (b, axis)))
}

fn join<'g>(c: &mut Call<'_, 'g>, stacks: bool) -> Result<Val<'g>> {
    let list = c.get("parts");
    // A loop that is written in the call has stacked its values already.
    if let (&Val::Tensor(rows), Some(ExprKind::Collect(_))) =
        (&list.value, list.expr.map(|expr| &expr.kind))
    {
        let axis = c.axis("axis", rows.rank())?;
        return Ok(rows.permute((1..=axis).chain([0]).chain(axis + 1..rows.rank())).into());
    }
    if let Val::List(_, element, _) = &list.value
        && let Ty::Tensor { shape, .. } = &**element
    {
        let axis = c.axis("axis", shape.len() + usize::from(stacks))?;
        return join_rows(c, &list, axis, stacks).map(Val::Tensor);
    }
    let parts = tensors(c, "parts")?;
    let parts = c.alike(&parts, Any.fallback())?;
    if stacks {
        let axis = c.axis("axis", parts[0].rank() + 1)?;
        return c.stack(&parts, axis).map(Val::Tensor);
    }
    c.require_rank(parts[0], 1..).map_err(|error| error.help("to join scalars, write `stack`"))?;
    let axis = c.axis("axis", parts[0].rank())?;
    parts[1..].iter().try_for_each(|&part| require_alike(c, parts[0], part, axis))?;
    let joined = c.graph.concat(&parts, axis);
    let shape: Vec<_> = joined.shape().iter().map(|size| c.named_if_long(size.clone())).collect();
    Ok(joined.assume(&shape).into())
}

/// Joins a list of run-time length, by loops that measure it and then fill the result.
fn join_rows<'g>(
    c: &mut Checker<'g>,
    list: &Argument<'g>,
    axis: usize,
    stacks: bool,
) -> Result<Node<'g>> {
    let Ty::Tensor { dtype, shape, .. } = c.type_of(&list.value).parts()[0].clone() else {
        unreachable!("the caller saw tensors")
    };
    let (len, loc, mut shape) = (c.length(&list.value), c.loc, shape.to_vec());
    let part = |c: &mut Checker<'g>, index: &Size| {
        let row = c.row(&list.value, index)?.leaves()[0];
        let part = if stacks { row.insert_axis(axis, 1) } else { row };
        c.labels.insert(part.value, format!("an element of {}", list.label));
        Ok::<_, crate::diagnostic::Diagnostic>(part)
    };
    if stacks {
        shape.insert(axis, 1.into());
    }
    if shape.iter().enumerate().any(|(other, size)| other != axis && size.has_holes()) {
        c.require_at_least(&len, 1, &format!("the length of {}", list.label))?;
        let first = part(c, &0.into())?;
        (0..shape.len())
            .filter(|&other| other != axis)
            .for_each(|other| shape[other] = first.size(other));
    }
    let (mark, zero) = (c.scope.mark(), Val::Tensor(c.graph.size_value(0)));
    let end = c.scope.declare(None, zero.clone(), Access::Write, None);
    let advance = |c: &mut Checker<'g>, part: Node<'g>| {
        let start = c.scope.get(end).leaves()[0];
        c.scope.set(end, (start + c.graph.size_value(part.size(axis))).into());
        start
    };
    shape[axis] = if shape[axis].has_holes() {
        c.repeat(&len, &[end], loc, &mut |c, index| {
            part(c, index).map(|part| advance(c, part)).map(|_| None)
        })?;
        let total = c.scope.get(end).leaves()[0];
        c.scope.set(end, zero);
        c.read(total, SymbolKind::Unknown)
    } else {
        &shape[axis] * &len
    };
    let declared = Some(Ty::tensor(dtype, shape.clone()));
    let joined =
        c.scope.declare(None, c.graph.zeros(dtype, &shape).into(), Access::Write, declared);
    c.repeat(&len, &[end, joined], loc, &mut |c, index| {
        let (part, whole) = (part(c, index)?, c.scope.get(joined).leaves()[0]);
        c.labels.insert(whole.value, "the first".into());
        require_alike(c, part, whole, axis)?;
        let start = advance(c, part).cast(DType::I64);
        let view =
            View::slice(shape.len(), axis, c.read(start, SymbolKind::Unknown), part.size(axis));
        c.scope.set(joined, whole.update(Op::Assign(view), &[part]).into());
        Ok(None)
    })?;
    let joined = c.scope.get(joined).leaves()[0];
    c.scope.close(mark);
    Ok(joined)
}

fn unstack<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    let axis = c.axis("axis", x.rank())?;
    let count = part_count(c, &x.size(axis), &format!("axis {axis} of {}", c.label(x)))?;
    Ok(Val::tuple((0..count).map(|index| x.at(axis, index as i64))))
}

fn split<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, given) = (c.x("x", Any)?, c.get("sizes"));
    let axis = c.axis("axis", x.rank())?;
    let (total, subject) = (x.size(axis), format!("axis {axis} of {}", c.label(x)));
    let sizes = if given.value.is_scalars() && given.value.parts().is_empty() {
        let count = c.count("sizes", 1)?;
        let parts = part_count(c, &count, "the number of parts")?;
        vec![c.divided(&total, &(parts as i64).into(), &subject)?; parts]
    } else {
        let entries = c.list("sizes")?;
        let mut sizes = entries.iter().map(|entry| c.size(entry)).collect::<Result<Vec<_>>>()?;
        let sum = |sizes: &[Size]| sizes.iter().fold(Size::from(0), |sum, size| sum + size);
        if let Some(free) = sizes.iter().position(|size| size.is(-1)) {
            sizes[free] = &total - &sum(&sizes) - 1;
        }
        sizes
            .iter()
            .zip(&entries)
            .try_for_each(|(size, entry)| c.require_at_least(size, 0, &entry.label))?;
        let sum = sum(&sizes);
        c.require_equal(&sum, &total, |_| {
            message!["has sizes that add up to ", &sum, format!(", but {subject} is "), &total]
        })?;
        sizes
    };
    let mut start = Size::from(0);
    Ok(Val::tuple(sizes.into_iter().map(|size| {
        let next = &start + &size;
        x.slice(axis, std::mem::replace(&mut start, next), size)
    })))
}

//! `rearrange`, as in einops: a reshape that splits axes, a transpose, and a reshape that joins them.

use super::arrange::left_over;
use super::pattern::{self, ELLIPSIS, Group};
use super::{Call, operations};
use crate::check::expressions::operator::Domain::Any;
use crate::check::values::value::Val;
use crate::diagnostic::{Result, counted, listed};
use crate::ir::{Node, message};
use crate::size::Size;

operations! {
    "rearrange(x, pattern, **sizes)"
        "Splits, reorders and joins axes, as in einops: `rearrange(x, \"b t (h d) -> b h t d\", h = 12)`. Brackets hold the parts of one axis, of which all but one need a size on the left. `...` stands for further axes, and `1` or `()` for an axis of size 1."
        => rearrange;
}

/// Axes by name. Each of those that `...` stands for has that name.
type Named<'p> = Vec<(&'p str, Size)>;

fn rearrange<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, argument) = (c.x("x", Any)?, c.get("pattern"));
    let Val::Text(text) = &argument.value else {
        return Err(
            c.error_at(argument.loc, "needs a pattern in quotes, such as \"b t d -> t b d\"")
        );
    };
    let quoted = format!("{text:?}");
    let [left, right] = pattern::parse(text)
        .map_err(|cause| c.error_at(argument.loc, format!("cannot use {quoted}: {cause}")))?;
    let named = left.iter().filter(|group| !group.is_ellipsis()).count();
    if x.rank() < named || (x.rank() > named && named == left.len()) {
        let (bound, axes) =
            (if named < left.len() { "at least " } else { "" }, counted(named, "axis", "axes"));
        let found = format!("{} has {}", c.label(x), x.rank());
        return Err(c.error_at(
            argument.loc,
            format!("has {bound}{axes} on the left of {quoted}, but {found}"),
        ));
    }
    let given = given_sizes(c, &left, &quoted)?;
    let (mut parts, mut axes) = (Named::new(), 0..x.rank());
    for group in &left {
        if group.is_ellipsis() {
            parts.extend(axes.by_ref().take(x.rank() - named).map(|axis| (ELLIPSIS, x.size(axis))));
        } else {
            let axis = axes.next().expect("the rank was checked");
            parts.extend(split_axis(c, (x, axis), group, &given, &quoted)?);
        }
    }

    let (mut order, mut shape) = (Vec::new(), Vec::new());
    for group in &right {
        let positions = |&name: &&str| -> Vec<_> {
            (0..parts.len()).filter(|&at| parts[at].0 == name).collect()
        };
        let positions: Vec<_> = group.names.iter().flat_map(positions).collect();
        let sizes = positions.iter().map(|&at| &parts[at].1);
        match group.is_ellipsis() {
            true => shape.extend(sizes.cloned()),
            false => shape.push(c.named_if_long(Size::product(sizes))),
        }
        order.extend(positions);
    }
    let split: Vec<_> = parts.into_iter().map(|(_, size)| size).collect();
    c.require_possible_rank(split.len().max(shape.len()))?;
    Ok(x.reshape(&split).permute(order).reshape(&shape).into())
}

/// The sizes that were passed by name.
fn given_sizes<'g>(c: &mut Call<'_, 'g>, left: &[Group], quoted: &str) -> Result<Named<'g>> {
    let (names, mut given) = (pattern::names(left), Named::new());
    for (name, argument) in c.other_names.clone().into_iter().zip(c.all(&["**sizes"])) {
        if !names.contains(&&*name.text) {
            let error = c.error_at(
                name.loc,
                format!("has a size for `{name}`, but {quoted} has no such axis"),
            );
            return Err(error.suggest(&name.text, names));
        }
        if given.iter().any(|(earlier, _)| **earlier == *name.text) {
            return Err(name.loc.error(format!("`{name}` is given twice")));
        }
        given.push((&name.text, c.bounded(&argument, 0)?));
    }
    Ok(given)
}

/// The parts of one axis of `x`. One of them may take what the given sizes leave.
fn split_axis<'g, 'p>(
    c: &mut Call<'_, 'g>,
    (x, axis): (Node<'g>, usize),
    group: &Group<'p>,
    given: &Named,
    quoted: &str,
) -> Result<Named<'p>> {
    let size_of = |name: &str| given.iter().find(|(own, _)| *own == name).map(|(_, size)| size);
    let (total, known) =
        (x.size(axis), Size::product(group.names.iter().filter_map(|name| size_of(name))));
    let place = format!("`{}` in {quoted}", group.text());
    let subject = format!("axis {axis} of {}, which is {place},", c.label(x));
    let rest = match &group.names.iter().filter(|name| size_of(name).is_none()).collect::<Vec<_>>()
        [..]
    {
        [] => {
            c.require_equal(&total, &known, |_| {
                message![format!("needs {subject} to be "), &known, ", but it is ", &total]
            })?;
            total
        }
        [_] if known.is(1) => total,
        [name] => {
            let beside_zero = format!("cannot work out `{name}` beside a size of 0, for {place}");
            left_over(c, [&total, &known], &subject, &beside_zero)?
        }
        unknown => {
            let names = listed(unknown.iter().map(|name| format!("`{name}`")));
            let error = c.error_at(
                c.get("pattern").loc,
                format!("cannot split {place}: {names} have no size"),
            );
            return Err(error.help(format!("give all but one by name, as in `{} = 2`", unknown[0])));
        }
    };
    Ok(group.names.iter().map(|&name| (name, size_of(name).unwrap_or(&rest).clone())).collect())
}

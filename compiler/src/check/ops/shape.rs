//! Asking about shapes, and adding to what is known of them.

use super::{Call, operations};
use crate::check::checker::Derived;
use crate::check::expressions::operator::Domain::{Any, Bools};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, Op, Type, message};
use crate::size::Size;

operations! {
    "shape(x)" "The run-time sizes, as an `i64[rank]` whose entries the compiler tracks." => shape;
    "rank(x)" "The number of axes, as an `i64[]`." => rank;
    "size(x)" "The number of elements, as an `i64[]`." => size;
    "dtype(x)" "The element type, for a `dtype` argument, or to name with `let` and cast to."
        => |c| Ok(Val::DType(c.x("x", Any)?.dtype()));
    "set_shape(x, dims)" "`x` with these sizes, checked at run time. `?` leaves an axis as it is." => set_shape;
    "require(condition, message)" "Ends the call with an `Error` that quotes `message`, unless every element of `condition` is true." => require;
    "get_shape(x)" "The static sizes, as constants. To use one that is not a known number is a compile error." => get_shape;
    "show_shape(x)" "Gives `x`, and prints its type as a compiler warning." => show_shape;
}

fn shape<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    if x.rank() == 0 {
        return Ok(c
            .graph
            .apply(Op::Constant([].into()), &[], Type::tensor(DType::I64, [0.into()]))
            .into());
    }
    Ok(Val::array(x.shape().iter().map(|size| c.graph.size_value(size).into())))
}

fn rank<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    if let Some(rank) = c.derived(x, Derived::Rank) {
        return Ok(rank);
    }
    require_true_rank(c, &x.shape())?;
    Ok(c.graph.size_value(x.rank() as i64).into())
}

/// Refuses to count the axes of what may be a tensor of an unknown struct, flattened by `leaves`.
fn require_true_rank(c: &Call, shape: &[Size]) -> Result<()> {
    if !c.may_be_flattened(shape) {
        return Ok(());
    }
    Err(c
        .error("cannot count the axes of a tensor that `leaves` has flattened")
        .note("the tensors of a `Tree` parameter are all shown with one axis")
        .help(
            "ask for the `rank` of the loop's own variable before assigning to it, or give the \
             parameter its struct's own type, whose tensors keep their shapes",
        ))
}

/// Refuses to count the entries of `shape(x)` where that would tell the rank of a flattened `x`.
pub(super) fn require_true_length(c: &Call, list: &Val) -> Result<()> {
    let [Val::Tensor(entry)] = list.parts() else { return Ok(()) };
    match entry.producer() {
        Some((Op::SizeValue(size), _)) => require_true_rank(c, &[size]),
        _ => Ok(()),
    }
}

fn size<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    require_true_length(c, &c.get("x").value)?;
    let count = Size::product(&*c.x("x", Any)?.shape());
    Ok(c.graph.size_value(c.named_if_long(count)).into())
}

fn require<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (condition, argument) = (c.x("condition", Bools)?, c.get("message"));
    let Val::Text(text) = &argument.value else {
        return Err(c.error_at(argument.loc, "needs `message` to be text in quotes"));
    };
    c.forbid(!condition, message![format!("failed: {text}")]);
    Ok(Val::unit())
}

fn set_shape<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, dims) = (c.x("x", Any)?, c.list("dims")?);
    c.one_for_each_axis("dims", dims.len(), x)?;
    let mut shape = x.shape().to_vec();
    for (axis, entry) in
        dims.iter().enumerate().filter(|(_, entry)| !matches!(entry.value, Val::Any))
    {
        let (found, wanted) = (x.size(axis), c.size(entry)?);
        c.equate(&found, &wanted, true, |c| {
            message![
                format!("needs axis {axis} of {} to be ", c.label(x)),
                &wanted,
                ", but it is ",
                &found
            ]
        })
        .map_err(|error| {
            if wanted.is(-1) { error.help("write `?` for any size") } else { error }
        })?;
        shape[axis] = std::cmp::min_by_key(wanted, found, Size::vagueness);
    }
    Ok(x.assume(&shape).into())
}

fn get_shape<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Any)?;
    require_true_rank(c, &x.shape())?;
    let entry = |(axis, size): (usize, &Size)| match c.facts.resolve(size).constant() {
        Some(number) => Val::integer(number),
        None => {
            let (label, size) = (c.label(x), c.show_size(size));
            let error = c.error(format!(
                "has no number for axis {axis} of {label}, which is `{size}` while compiling"
            ));
            Val::Mistake(error.help(format!(
                "for the size at run time, write `shape({})[{axis}]`",
                label.trim_matches('`')
            )))
        }
    };
    Ok(Val::array(x.shape().iter().enumerate().map(entry)))
}

fn show_shape<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.get("x");
    let mut text = format!("{} is {}", x.label, c.show_type(&c.type_of(&x.value)));
    if let Val::Tensor(node) = x.value {
        let sizes: Vec<_> = node.shape().iter().map(|size| c.show_size(size)).collect();
        text += &format!(
            ", of shape ({}{})",
            sizes.join(", "),
            if sizes.len() == 1 { "," } else { "" }
        );
    }
    let loc = c.loc;
    c.notices.push((loc, text));
    Ok(x.value)
}

//! Gradients, and the few functions of lists.

use super::{Call, operations};
use crate::check::operator::Domain::{Any, Floats};
use crate::check::ty::{ListKind, Ty};
use crate::check::value::Val;
use crate::diagnostic::Result;
use crate::ir::{MapFn, Node, Op, Role};

operations! {
    "grad(loss, wrt)"
        "The gradient of a scalar with respect to a tensor, tuple, list or struct, in the type of `wrt`. An unused part gets zeros."
        => grad;
    "stop_gradient(x)" "`x`, through which no gradient passes." => |c| Ok(c.x("x", Any)?.unary(MapFn::Detach).into());
    "len(list)" "The number of elements in a list, or of rows in a tensor." => |c| len(c).map(Val::Tensor);
    "is_some(option)" "Whether an `Option` holds a value." => |c| Ok(len(c)?.binary(MapFn::Gt, 0.0).into());
    "Some(value)" "An `Option` that holds a value. The empty one is `None`."
        => |c| Ok(Val::Items(ListKind::Option, [c.get("value").value].into()));
}

fn len<'g>(c: &mut Call<'_, 'g>) -> Result<Node<'g>> {
    let list = c.all(&["list", "option"]).swap_remove(0);
    match list.value {
        Val::Tuple(_) | Val::Items(..) | Val::List(..) => {}
        _ => c.tensor(&list).and_then(|x| c.require_rank(x, 1..))?,
    }
    let len = c.length(&list.value);
    Ok(c.graph.size_value(len))
}

fn grad<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (loss, wrt) = (c.x("loss", Floats)?, c.get("wrt"));
    c.require_rank(loss, 0..=0)
        .map_err(|error| error.help("reduce it to one number with `sum` or `mean`"))?;
    let (mut inputs, mut outputs) = (vec![loss], Vec::new());
    let mut fresh = |node: Node<'g>| {
        inputs.push(node);
        outputs.push(c.graph.declare(node.ty()));
        outputs[outputs.len() - 1]
    };
    let gradient = like(c, &wrt.value, &mut fresh, true)?;
    c.graph.add(Op::Gradient, &inputs, &outputs, Vec::new());
    Ok(gradient)
}

/// A value like `wrt`, with what `fresh` gives in place of each leaf.
fn like<'g>(
    c: &Call<'_, 'g>,
    wrt: &Val<'g>,
    fresh: &mut dyn FnMut(Node<'g>) -> Node<'g>,
    must_be_float: bool,
) -> Result<Val<'g>> {
    match wrt {
        Val::Tensor(node)
            if !must_be_float || node.dtype().is_float() || node.dtype().is_half() =>
        {
            Ok(fresh(*node).into())
        }
        Val::List(kind, element, node) if **element != Ty::Never => {
            Ok(Val::List(kind.clone(), element.clone(), fresh(*node)))
        }
        Val::Struct(id, _, fields) => {
            let field = |(field, &role): (&Val<'g>, _)| match role {
                Role::Size => Ok(field.clone()),
                _ => like(c, field, fresh, false),
            };
            let roles = &c.program.known_struct(*id).roles;
            Ok(wrt.with_parts(fields.iter().zip(roles).map(field).collect::<Result<_>>()?))
        }
        Val::Tuple(parts) | Val::Items(_, parts) => {
            let parts = parts.iter().map(|part| like(c, part, fresh, must_be_float));
            Ok(wrt.with_parts(parts.collect::<Result<_>>()?))
        }
        other => Err(c.error_at(
            c.get("wrt").loc,
            format!("can be taken only with respect to float tensors, not {}", c.show(other)),
        )),
    }
}

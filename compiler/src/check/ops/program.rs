//! Gradients, and the few functions of lists.

use super::gradient::{grad, stop_gradient};
use super::shape::require_true_length;
use super::{Call, operations};
use crate::check::checker::Checker;
use crate::check::types::ty::ListKind;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::Result;
use crate::ir::{MapFn, Node, Op};
use crate::parse::ast::{Expr, Name};

operations! {
    "grad(loss, wrt, through_updates = false)"
        "The gradient of a scalar by the variables in `wrt`: a tensor, tuple, list or struct, whose type it has. An unused part gets zeros. Only with `through_updates` may it go back through an update such as `w -= rate * g`."
        => grad;
    "stop_gradient(x)" "A tensor, tuple, list or struct, through which no gradient passes." => stop_gradient;
    "checkpoint(call)"
        "The result of `call`. A gradient [does the call again](training.md#saving-memory), and so keeps only what it was given."
        => checkpoint;
    "len(list)" "The number of elements in a list, or of rows in a tensor." => |c| len(c).map(Val::Tensor);
    "is_some(option)" "Whether an `Option` holds a value." => |c| Ok(len(c)?.binary(MapFn::Gt, 0.0).into());
    "Some(value)" "An `Option` that holds a value. The empty one is `None`."
        => |c| Ok(Val::Items(ListKind::Option, [c.get("value").value].into()));
}

/// Its work was done around its argument, by `Checker::checkpointed`.
fn checkpoint<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let call = c.get("call");
    if call.value.is_function() {
        let error = c.error_at(call.loc, "needs a call, and not a function");
        return Err(error.help("write `checkpoint(f(x))`"));
    }
    Ok(call.value)
}

impl<'g> Checker<'g> {
    /// Evaluates the argument of a `checkpoint`.
    pub(super) fn checkpointed(&mut self, name: &Name, call: &'g Expr) -> Result<Argument<'g>> {
        self.blame(name.loc, name);
        self.graph.perform(Op::BeginCheckpoint, &[]);
        let result = self.evaluate(call, "its argument");
        self.graph.perform(Op::EndCheckpoint, &[]);
        result
    }
}

fn len<'g>(c: &mut Call<'_, 'g>) -> Result<Node<'g>> {
    let list = c.all(&["list", "option"]).swap_remove(0);
    require_true_length(c, &list.value)?;
    match list.value {
        Val::Tuple(_) | Val::Items(..) | Val::List(..) => {}
        _ => c.tensor(&list).and_then(|x| c.require_rank(x, 1..))?,
    }
    let len = c.length(&list.value);
    Ok(c.graph.size_value(len))
}

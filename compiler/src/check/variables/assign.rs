//! `=`, `+=` and their kin, and `push`.

use crate::check::checker::Checker;
use crate::check::limits::require_walkable;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Loc, Result};
use crate::ir::Handover;
use crate::parse::ast;
use crate::parse::ast::{Expr, ExprKind, Name, Operator};

impl<'g> Checker<'g> {
    pub(crate) fn assign(
        &mut self,
        target: &'g Expr,
        operator: Option<Operator>,
        expr: &'g Expr,
        loc: Loc,
    ) -> Result<Val<'g>> {
        let variable = target.as_name().and_then(|name| self.scope.find(&name.text));
        self.hint = variable.and_then(|slot| match self.scope.get(slot) {
            Val::Tensor(old) => Some(Ty::tensor(old.dtype(), [])),
            _ => self.scope.variable(slot).declared.clone(),
        });
        let value = Argument::written(self.outermost(expr)?, expr, "the right side");
        self.while_live(loc, |this| {
            this.assign_value(target, operator, value, loc).map(|()| Val::unit())
        })
    }

    fn assign_value(
        &mut self,
        target: &'g Expr,
        operator: Option<Operator>,
        mut value: Argument<'g>,
        loc: Loc,
    ) -> Result<()> {
        match (&target.kind, operator) {
            (ExprKind::Unknown, None) => return Ok(()),
            (ExprKind::Tuple(targets), None) => {
                if let Some(expr) = value.expr {
                    self.refuse_tensor_as_tuple(&value.value, expr, target.loc)?;
                }
                let parts = self.destructure(&value.value, targets.len(), target.loc)?;
                return targets.iter().zip(&parts).enumerate().try_for_each(
                    |(i, (target, part))| self.assign_value(target, None, value.part(part, i), loc),
                );
            }
            _ => {}
        }
        let (place, old) = self.place(target)?;
        self.release(&place, &old)?;
        if let Some(operator) = operator {
            let left = self.argument(self.viewed(&place, &old), place.label.clone(), target.loc);
            let combined = self.binary(&operator, left.clone(), value)?;
            value = self.argument(combined, "the result".into(), loc);
            // As in NumPy, the right side stretches and the left does not.
            let (before, after) = (self.tensor(&left)?, self.tensor(&value)?);
            self.same_shape(before, after)?;
        }
        self.blame(loc, format!("{}=", operator.map_or("", |operator| operator.text)));
        require_walkable(&value.value, loc)?;
        let operands = [value.clone()];
        let store = |this: &mut Self| this.store(&place, &old, value, Some(Handover::Assigned));
        self.operate(&operands, |this| store(this).map(|()| Val::unit())).map(drop)
    }

    pub(crate) fn push_method(
        &mut self,
        name: &Name,
        arguments: &'g [ast::Argument],
    ) -> Result<Val<'g>> {
        let [list, item] = arguments else {
            return Err(name.loc.error("`push` takes one argument"));
        };
        let item = self.evaluate(&item.value, "the new element")?;
        let (place, old) = self.place(&list.value)?;
        self.blame(name.loc, name);
        self.release(&place, &old)?;
        let longer = match &old {
            Val::Items(ListKind::Array(_) | ListKind::Vec, items) => Val::Items(
                ListKind::Vec,
                items.iter().cloned().chain([item.value.declared()]).collect(),
            ),
            Val::List(ListKind::Vec, element, list) if **element != Ty::Never => {
                let item = self.conform(item.value, element, &item.label)?;
                let item = item.replacing(&old, Handover::Assigned);
                Val::List(ListKind::Vec, element.clone(), self.push(*list, &item, element))
            }
            _ => {
                let error = self.error(format!(
                    "needs a `Vec` of a known type, but {} is {}",
                    place.label,
                    self.show(&old)
                ));
                return Err(error.help("declare it, as in `let mut rows: Vec<f32[?]> = [];`"));
            }
        };
        require_walkable(&longer, name.loc)?;
        let longer = self.argument(longer, item.label, item.loc);
        self.store(&place, &old, longer, None).map(|()| Val::unit())
    }
}

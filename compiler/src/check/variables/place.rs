//! Places: a variable gets a new value that differs from the old in one place.

use super::identity::Replacement;
use super::scope::{Access, Slot};
use crate::check::checker::Checker;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::Result;
use crate::ir::{Op, View};
use crate::parse::ast::{Expr, ExprKind};
use crate::size::Size;

#[derive(Clone)]
pub(crate) struct Place {
    pub slot: Slot,
    pub path: Vec<Step>,
    /// The part of the tensor at the end of the path.
    pub view: Option<View>,
    pub label: String,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Step {
    Field(usize),
    Row(Size),
}

impl Place {
    pub fn variable(slot: Slot, label: String) -> Self {
        Self { slot, path: Vec::new(), view: None, label }
    }

    pub fn then(&self, step: Step) -> Self {
        Self { path: [&self.path[..], &[step]].concat(), ..self.clone() }
    }
}

/// The variable and the fields that an expression names, as far as it can be told from its text.
pub(crate) fn written_path(expr: &Expr) -> Option<Vec<String>> {
    let extended = |base, step: String| Some([written_path(base)?, vec![step]].concat());
    match &expr.kind {
        ExprKind::Borrow { place, .. } => written_path(place),
        ExprKind::Field(base, field) => extended(base, field.to_string()),
        ExprKind::Index(base, _) => extended(base, "[]".into()),
        _ => Some(vec![expr.as_name()?.to_string()]),
    }
}

impl<'g> Checker<'g> {
    /// The place that `expr` names, and the value at the end of its path.
    pub(crate) fn place(&mut self, expr: &'g Expr) -> Result<(Place, Val<'g>)> {
        let (place, value) = self.locate(expr)?;
        self.require_not_lent(&place, expr.loc).map(|()| (place, value))
    }

    fn locate(&mut self, expr: &'g Expr) -> Result<(Place, Val<'g>)> {
        let label = format!("`{}`", expr.snippet().unwrap_or_default());
        match (&expr.kind, expr.as_name()) {
            (ExprKind::Borrow { place, .. }, _) => self.locate(place),
            (_, Some(name)) => {
                let Some(slot) = self.scope.mention(&name.text) else {
                    self.name_value(name).map_err(|error| {
                        error.note(format!("a new variable is declared with `let {name} = ..`"))
                    })?;
                    return Err(name
                        .loc
                        .error(format!("`{name}` is not a variable, so it cannot change")));
                };
                if self.scope.is_captured(slot) {
                    return Err(name
                        .loc
                        .error(format!("a closure cannot change `{name}`, which it captures"))
                        .help("return the new value, and assign that outside the closure"));
                }
                if self.scope.variable(slot).access == Access::Read {
                    let help = match &*name.text {
                        "self" => "take it as `&mut self`".into(),
                        _ => format!(
                            "declare it as `mut {name}`, or to change a caller's value, take it as `&mut`"
                        ),
                    };
                    return Err(name.loc.error(format!("`{name}` is not mutable")).help(help));
                }
                Ok((Place::variable(slot, label), self.scope.get(slot)))
            }
            (ExprKind::Field(base, field), _) => {
                let (place, value) = self.locate(base)?;
                let whole = self.argument(value.clone(), place.label.clone(), base.loc);
                let position = self.field_position(&whole, field, expr.loc)?;
                Ok((
                    Place { label, ..place.then(Step::Field(position)) },
                    self.unpacked(value.parts()[position].clone())?,
                ))
            }
            (ExprKind::Index(base, subscripts), _) => {
                let (place, value) = self.place(base)?;
                let part =
                    self.argument(self.viewed(&place, &value), place.label.clone(), base.loc);
                let positions = self.positions(&part, subscripts, expr.loc)?;
                if let Some(index) = self.row_index(&part, &positions)? {
                    let row = self.row(&value, &index)?;
                    return Ok((Place { label, ..place.then(Step::Row(index)) }, row));
                }
                let (tensor, whole) =
                    (self.tensor(&part)?, self.tensor(&Argument { value, ..part })?);
                let view = self.view_of(tensor, &positions)?;
                let view = place
                    .view
                    .as_ref()
                    .map_or(view.clone(), |outer| outer.then(&view, &whole.shape()));
                Ok((Place { view: Some(view), label, ..place }, whole.into()))
            }
            (ExprKind::Tuple(_), _) => Err(expr.loc.error("a tuple of several places can change as one only in a call, as `&mut (a, b)`").help(
                "change each by itself; to leave the other fields of a model alone, mark them `#[frozen]`",
            )),
            _ => Err(expr
                .loc
                .error("only a variable, or a field, element or slice of one, can change")),
        }
    }

    /// What a place holds, given the value at the end of its path.
    pub(crate) fn viewed(&self, place: &Place, value: &Val<'g>) -> Val<'g> {
        match (&place.view, value) {
            (Some(view), Val::Tensor(node)) => node.view(view.clone()).into(),
            _ => value.clone(),
        }
    }

    /// Whether the path goes through a list whose elements are not at hand.
    pub(crate) fn is_in_list(&self, place: &Place) -> bool {
        let whole = &self.scope.variable(place.slot).value;
        let at_hand = place.path.iter().try_fold(whole, |outer, step| match step {
            Step::Field(position) => outer.parts().get(*position),
            Step::Row(index) => outer.parts().get(usize::try_from(index.constant()?).ok()?),
        });
        at_hand.is_none()
    }

    /// Takes a value out of the list that holds it until it is stored, so that it can change in place.
    pub(crate) fn release(&mut self, place: &Place, value: &Val<'g>) -> Result<()> {
        if self.is_in_list(place) {
            let (whole, zeros) = (self.scope.get(place.slot), self.zeros_like(value));
            let emptied =
                self.replaced(whole, &place.path, zeros, None, (&place.label, &|new| new))?;
            self.scope.set(place.slot, emptied);
        }
        Ok(())
    }

    /// Puts `value` in a place, where `old` is the value at the end of its path. `how` is
    /// `None` for a value that is only being put back.
    pub(crate) fn store(
        &mut self,
        place: &Place,
        old: &Val<'g>,
        value: Argument<'g>,
        how: Option<Replacement>,
    ) -> Result<()> {
        let new = match (&place.view, old) {
            (Some(view), &Val::Tensor(whole)) => {
                let part =
                    self.argument(whole.view(view.clone()).into(), place.label.clone(), value.loc);
                let pair = self.alike(&[part, value], whole.dtype())?;
                whole
                    .update(Op::Assign(view.clone()), &[self.broadcast_like(pair[1], pair[0])?])
                    .into()
            }
            _ => value.value,
        };
        let declared = self.scope.variable(place.slot).declared.clone();
        let named = |new: Val<'g>| how.map_or(new.clone(), |how| new.replacing(old, how));
        let whole = self.scope.get(place.slot);
        let whole = self.replaced(whole, &place.path, new, declared, (&place.label, &named))?;
        self.scope.set(place.slot, whole);
        Ok(())
    }

    /// `whole` with `new` at the end of `path`. `declared` is the type that `whole` must keep, and
    /// `named` is applied to `new` once it has the form of its place.
    fn replaced(
        &mut self,
        whole: Val<'g>,
        path: &[Step],
        new: Val<'g>,
        declared: Option<Ty>,
        (label, named): (&str, &dyn Fn(Val<'g>) -> Val<'g>),
    ) -> Result<Val<'g>> {
        let [step, rest @ ..] = path else {
            let is_list = matches!(whole, Val::Items(ListKind::Vec, _));
            let kept = || {
                let old = (!is_list).then(|| self.type_of(&whole));
                Some(
                    old.filter(|old| !old.contains(&|ty| matches!(ty, Ty::List(..))))?
                        .forget(|_| true),
                )
            };
            return Ok(named(match declared.or_else(kept) {
                Some(ty) => self.conform(new, &ty, label)?,
                None => self.with_default_types(new)?,
            }));
        };
        let position = match step {
            Step::Field(position) => Some(*position),
            Step::Row(index) => index
                .constant()
                .map(|index| index as usize)
                .filter(|&index| index < whole.parts().len()),
        };
        match (&whole, position, step) {
            (Val::List(ListKind::Packed, ..), _, Step::Field(_)) => {
                let (ty, unpacked) = (self.type_of(&whole), self.unpacked(whole.clone())?);
                let changed = self.replaced(unpacked, path, new, None, (label, named))?;
                self.conform(changed, &ty, label)
            }
            (_, Some(position), _) => {
                let declared = match (&whole, declared) {
                    (Val::Struct(id, arguments, _), _) => {
                        Some(self.program.field(*id, arguments, position))
                    }
                    (_, declared) => declared
                        .and_then(|ty| ty.parts().get(position).or(ty.parts().first()).cloned()),
                };
                let mut parts = whole.parts().to_vec();
                parts[position] =
                    self.replaced(parts[position].clone(), rest, new, declared, (label, named))?;
                Ok(whole.with_parts(parts))
            }
            (Val::List(kind, element, list), _, Step::Row(index)) => {
                let row = if rest.is_empty() { Val::Never } else { self.row(&whole, index)? };
                let row =
                    self.replaced(row, rest, new, Some((**element).clone()), (label, named))?;
                Ok(Val::List(
                    kind.clone(),
                    element.clone(),
                    self.set_row(*list, index, &row, element),
                ))
            }
            (Val::Items(..), ..) if !whole.is_scalars() => {
                let listed = self.settle(whole)?;
                self.replaced(listed, path, new, None, (label, named))
            }
            _ => Err(self.error(format!(
                "needs a constant index in {label}, since a tuple's elements may differ"
            ))),
        }
    }
}

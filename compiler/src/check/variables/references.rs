//! Variables that stand for a place, as `row` does in `for row in &mut rows`.

use super::place::{Place, Step};
use super::scope::{Access, Slot};
use crate::check::checker::Checker;
use crate::check::types::ty::Ty;
use crate::check::values::value::Val;
use crate::diagnostic::{Loc, Result};
use crate::ir::ListOp;
use crate::parse::ast::{Name, Pattern};

/// A variable that holds the value of a place for a while, and is then stored there.
pub(crate) struct Loan<'g> {
    pub slot: Slot,
    place: Place,
    old: Val<'g>,
}

impl<'g> Checker<'g> {
    /// The value at the end of a place's path, and the type that it must keep, if one is declared.
    pub(crate) fn fetch(&mut self, place: &Place) -> Result<(Val<'g>, Option<Ty>)> {
        let mut found =
            (self.scope.get(place.slot), self.scope.variable(place.slot).declared.clone());
        for step in &place.path {
            let whole = self.unpacked(found.0)?;
            found = match (step, &whole) {
                (Step::Field(position), Val::Struct(id, arguments, fields)) => {
                    (fields[*position].clone(), Some(self.program.field(*id, arguments, *position)))
                }
                (Step::Field(position), _) => (self.row(&whole, &(*position as i64).into())?, None),
                (Step::Row(index), Val::List(_, element, _)) => {
                    (self.row(&whole, index)?, Some((**element).clone()))
                }
                (Step::Row(index), _) => (self.row(&whole, index)?, None),
            };
        }
        Ok(found)
    }

    /// Binds a pattern to a place, so that assigning to its names changes the place.
    pub(crate) fn lend(
        &mut self,
        pattern: &Pattern,
        place: Place,
        loans: &mut Vec<Loan<'g>>,
    ) -> Result<()> {
        match pattern {
            Pattern::Ignore => Ok(()),
            Pattern::Bind { name, .. } => {
                self.lend_as(Some(name), place).map(|loan| loans.push(loan))
            }
            Pattern::Parts { patterns, .. } => {
                let (value, _) = self.fetch(&place)?;
                if !matches!(&value, Val::Tuple(parts) if parts.len() == patterns.len()) {
                    return Err(self.error(format!(
                        "has a pattern that does not match {}",
                        self.show(&value)
                    )));
                }
                patterns.iter().enumerate().try_for_each(|(i, pattern)| {
                    self.lend(pattern, place.then(Step::Field(i)), loans)
                })
            }
        }
    }

    pub(crate) fn lend_as(&mut self, name: Option<&Name>, place: Place) -> Result<Loan<'g>> {
        self.require_not_lent(&place, self.loc)?;
        let (old, declared) = self.fetch(&place)?;
        let vacates = self.is_in_list(&place);
        match (&place.path[..], self.scope.get(place.slot)) {
            ([Step::Row(index)], Val::List(kind, element, list)) => {
                let vacated =
                    self.graph.list(ListOp::Vacate, &[list, self.graph.size_value(index)]);
                self.scope.set(place.slot, Val::List(kind, element, vacated));
            }
            _ => self.release(&place, &old)?,
        }
        let slot = self.declare_variable(name, old.clone(), Access::Borrowed, declared);
        // A list that is held without a name is lent on row by row, while the original goes stale.
        if vacates || name.is_none() {
            self.scope.lent.push((slot, place.clone()));
        }
        Ok(Loan { slot, place, old })
    }

    pub(crate) fn give_back(&mut self, loans: Vec<Loan<'g>>) -> Result<()> {
        loans.into_iter().rev().try_for_each(|Loan { slot, place, old }| {
            let value = self.argument(self.scope.get(slot), place.label.clone(), self.loc);
            self.store(&place, &old, value, None)
        })
    }

    /// A list lacks the element that is lent, so it cannot be used meanwhile, as in Rust.
    pub(crate) fn require_not_lent(&self, place: &Place, loc: Loc) -> Result<()> {
        let overlaps = |lent: &&Place| {
            let differ = |(a, b): (&Step, &Step)| matches!(a, Step::Field(_)) && a != b;
            lent.slot == place.slot && !lent.path.iter().zip(&place.path).any(differ)
        };
        let Some(lent) = self.scope.lent.iter().map(|(_, lent)| lent).find(overlaps) else {
            return Ok(());
        };
        let error = loc.error(format!("this overlaps {}, which is lent as `&mut`", lent.label));
        Err(error.help("take what you need from it first, with `let`"))
    }
}

//! `if`: checking each arm apart, and then joining what they leave.

use super::join_arms::{Arm, Join};
use crate::check::checker::Checker;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::{Argument, Val};
use crate::check::variables::place::Step;
use crate::check::variables::scope::{RESULT, Slot};
use crate::diagnostic::{Loc, Result};
use crate::ir::{MapFn, Node, Op, Region};
use crate::parse::ast::{ExprKind, If};
use std::collections::{BTreeSet, HashMap};

impl<'g> Checker<'g> {
    pub(crate) fn if_expr(
        &mut self,
        branch: &'g If,
        loc: Loc,
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let (subject, lent) = match branch.condition.kind {
            ExprKind::Borrow { mutable: true, .. } if branch.some.is_some() => {
                let (place, value) = self.place(&branch.condition)?;
                (Argument::written(value, &branch.condition, "it"), Some(place))
            }
            _ => (self.evaluate(&branch.condition, "the condition")?, None),
        };
        self.blame(loc, "if");
        let then = |this: &mut Self| {
            let (mark, mut loans) = (this.scope.mark(), Vec::new());
            match (&branch.some, &lent) {
                (Some(pattern), Some(place)) => {
                    this.lend(pattern, place.then(Step::Row(0.into())), &mut loans)?
                }
                (Some(pattern), None) => {
                    let inner = this.row(&subject.value, &0.into())?;
                    this.bind(pattern, inner, None)?
                }
                (None, _) => {}
            }
            let value = this.block(&branch.then, hint.clone())?;
            this.give_back(loans)?;
            this.scope.close(mark);
            Ok(this.hinted(value, &hint))
        };
        let otherwise = |this: &mut Self| {
            let Some(expr) = &branch.otherwise else { return Ok(Val::unit()) };
            this.hint = hint.clone();
            this.outermost(expr).map(|value| this.hinted(value, &hint))
        };
        let condition = match (&branch.some, &subject.value) {
            (None, _) => self.condition(&subject)?,
            (_, Val::Items(ListKind::Option, items)) => {
                return if items.is_empty() { otherwise(self) } else { then(self) };
            }
            (_, Val::List(ListKind::Option, _, list)) => list.len().binary(MapFn::Gt, 0.0),
            (_, other) => {
                let found = format!("{} is {}", subject.label, self.show(other));
                return Err(self.error_at(subject.loc, format!("needs an `Option`, but {found}")));
            }
        };
        self.branch(condition, loc, then, otherwise)
    }

    /// Gives the bare literals in an arm's value the type that the whole `if` is wanted as.
    fn hinted(&mut self, value: Val<'g>, hint: &Option<Ty>) -> Val<'g> {
        match (hint, &value) {
            (Some(Ty::Tensor { dtype, .. }), _)
                if value.is_scalars() && value.dtype().is_none() =>
            {
                let argument = self.argument(value.clone(), String::new(), self.loc);
                // One that does not fit is reported by whatever gave the hint.
                self.tensor_as(&argument, *dtype).map_or(value, Val::Tensor)
            }
            (Some(Ty::Tuple(types)), Val::Tuple(parts)) if types.len() == parts.len() => {
                let pairs = parts.iter().zip(types);
                Val::tuple(pairs.map(|(part, ty)| self.hinted(part.clone(), &Some(ty.clone()))))
            }
            _ => value,
        }
    }

    pub(crate) fn branch(
        &mut self,
        condition: Node<'g>,
        loc: Loc,
        then: impl FnOnce(&mut Self) -> Result<Val<'g>>,
        otherwise: impl FnOnce(&mut Self) -> Result<Val<'g>>,
    ) -> Result<Val<'g>> {
        let (first_local, site) = (self.graph.next_symbol(), self.graph.site());
        let arms = [self.arm(then)?, self.arm(otherwise)?];
        let first_output = self.graph.next_symbol();
        let mut join = Join {
            arms,
            outputs: Vec::new(),
            first_local,
            merged: HashMap::new(),
            arguments: Vec::new(),
        };
        self.blame(loc, "if");
        let values = join.arms.each_ref().map(|arm| arm.value.clone());
        let value = self.join(&mut join, values.clone())?.ok_or_else(|| {
            let error = self.error(format!(
                "gives {} in one arm and {} in the other",
                self.show(&values[0]),
                self.show(&values[1])
            ));
            match values.iter().any(|value| matches!(value, Val::Tuple(parts) if parts.is_empty()))
            {
                true => error.help("give it an `else`, and end both arms without `;`"),
                false => error,
            }
        })?;
        let slots: BTreeSet<Slot> =
            join.arms.iter().flat_map(|arm| arm.changes.keys().copied()).collect();
        for slot in slots {
            let values = join
                .arms
                .each_ref()
                .map(|arm| arm.changes.get(&slot).cloned().unwrap_or_else(|| self.scope.get(slot)));
            let joined = self.join(&mut join, values.clone())?.ok_or_else(|| {
                let name = self.scope.variable(slot).name.as_ref().map(|name| format!("`{name}`"));
                let name = name.filter(|_| slot != RESULT).unwrap_or("the result".into());
                loc.error(format!(
                    "{name} is {} on one path and {} on another",
                    self.show(&values[0]),
                    self.show(&values[1])
                ))
            })?;
            self.scope.set(slot, joined);
        }
        self.graph.add(Op::If, &[condition], &join.outputs, join.arms.map(|arm| arm.region).into());
        join.arguments
            .iter()
            .for_each(|&(symbol, output)| self.graph.perform(Op::Read(symbol), &[output]));
        self.measure(&join.outputs, first_output);
        self.graph.set_site(site);
        Ok(value)
    }

    fn arm(&mut self, work: impl FnOnce(&mut Self) -> Result<Val<'g>>) -> Result<Arm<'g>> {
        let mark = self.scope.mark();
        let (region, arm) = self.region(|this| {
            let (value, changes) = (work(this), this.scope.rewind(mark));
            let mut arm =
                Arm { region: Region::default(), value: value?, changes, learned: HashMap::new() };
            let leaves = [&arm.value].into_iter().chain(arm.changes.values()).flat_map(Val::leaves);
            let sizes = leaves.flat_map(|leaf| leaf.shape().to_vec());
            arm.learned = sizes.map(|size| (size.clone(), this.facts.resolve(&size))).collect();
            Ok(arm)
        });
        arm.map(|arm| Arm { region, ..arm })
    }
}

//! Loops, and leaving them early.

use crate::check::checker::Checker;
use crate::check::types::ty::Ty;
use crate::check::values::value::Val;
use crate::check::variables::scope::{Access, BREAKING, RETURNING, SKIPPING};
use crate::diagnostic::{Loc, Result};
use crate::parse::ast::{Block, Loop, LoopHead};
use crate::size::Size;

/// What `[for ..]` makes of the value of each pass.
#[derive(Clone)]
pub(crate) enum Collect {
    /// A list, with any hint for its elements.
    List(Option<Ty>),
    /// For `stack`: one tensor with a row for each pass, if those have one shape, and else a list.
    Rows,
}

impl<'g> Checker<'g> {
    pub(crate) fn run_loop(
        &mut self,
        repetition: &'g Loop,
        loc: Loc,
        collect: Option<Collect>,
    ) -> Result<Val<'g>> {
        let slots = repetition.mentions.iter().filter_map(|name| self.scope.find(name));
        let slots: Vec<_> =
            slots.filter(|&slot| self.scope.variable(slot).access != Access::Read).collect();
        let body = &repetition.body;
        self.scope.loops.push(false);
        self.blame(loc, "loop");
        let value = match &repetition.head {
            LoopHead::For(pattern, source) => {
                self.for_loop(pattern, source, body, (&slots, loc), collect)
            }
            LoopHead::Forever => {
                self.repeat(&i64::MAX.into(), &slots, loc, &mut |this, _| this.pass(body, None))
            }
            LoopHead::While(condition) => {
                self.repeat(&i64::MAX.into(), &slots, loc, &mut |this, _| {
                    let condition = this.evaluate(condition, "the condition")?;
                    this.blame(loc, "while");
                    let condition = this.condition(&condition)?;
                    this.branch(
                        condition,
                        loc,
                        |this| this.pass(body, None).map(|_| Val::unit()),
                        |this| this.leave_pass(true, loc),
                    )?;
                    Ok(None)
                })
            }
        };
        if self.scope.loops.pop() == Some(false) && matches!(repetition.head, LoopHead::Forever) {
            self.scope.set_flag(SKIPPING, true);
            return value.map(|_| Val::Never);
        }
        value
    }

    /// Runs a loop's body once. `continue` goes no further than this.
    pub(crate) fn pass(
        &mut self,
        body: &'g Block,
        collect: Option<Collect>,
    ) -> Result<Option<Val<'g>>> {
        self.take_step(body.loc)?;
        let collects = collect.is_some();
        let hint = if let Some(Collect::List(hint)) = collect { hint } else { None };
        let value = self.block(body, hint)?;
        if collects && !self.scope.is_live() {
            return Err(body
                .loc
                .error("`[for ..]` gives a value for every pass, so it cannot be left early"));
        }
        self.scope.set(SKIPPING, self.scope.get(BREAKING));
        Ok(collects.then_some(value))
    }

    pub(crate) fn leave_pass(&mut self, breaks: bool, loc: Loc) -> Result<Val<'g>> {
        *self.scope.loops.last_mut().ok_or_else(|| loc.error("this stands outside any loop"))? |=
            breaks;
        self.scope.set_flag(SKIPPING, true);
        self.scope.set_flag(BREAKING, breaks);
        Ok(Val::Never)
    }

    /// After a loop, only a `return` is still under way.
    pub(crate) fn end_loop(&mut self) {
        [SKIPPING, BREAKING]
            .into_iter()
            .for_each(|slot| self.scope.set(slot, self.scope.get(RETURNING)));
    }

    pub(crate) fn each_row(
        &mut self,
        list: &Val<'g>,
        mut work: impl FnMut(&mut Self, Val<'g>) -> Result<()>,
    ) -> Result<()> {
        let len = self.length(list);
        let mut pass = |this: &mut Self, index: &Size| {
            this.row(list, index).and_then(|row| work(this, row)).map(|()| None)
        };
        self.repeat(&len, &[], self.loc, &mut pass).map(drop)
    }
}

//! Bounds on the time, memory and stack that checking may take. `docs/limits.md` states them.

use super::checker::Checker;
use super::items::program::Program;
use super::types::ty::Ty;
use super::values::callable::misplaced_function;
use super::values::value::Val;
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::MAX_RANK;
use proc_macro2::Span;
use std::cell::Cell;

/// How deeply checking may recurse, through expressions, branches and inferred results together.
const MAX_DEPTH: usize = 256;
/// How many expressions a block may evaluate and values it may make, which bounds unrolling.
const MAX_STEPS: usize = 500_000;
/// How many parts a tuple or array may have at all its levels. `let t = (t, t)` doubles them.
const MAX_PARTS: usize = 100_000;
const MAX_LEVELS: usize = 64;

/// What checking has used, over all of a block's functions.
#[derive(Default)]
pub(crate) struct Effort {
    depth: Cell<usize>,
    steps: Cell<usize>,
    is_exhausted: Cell<bool>,
}

impl Program {
    /// Makes sure that the limit on steps is reported, even if only a rank that was tried met it.
    pub(super) fn report_exhaustion(&self) {
        if self.effort.is_exhausted.get() && self.errors.borrow().is_empty() {
            self.report(0, too_many_steps(Span::call_site().into()));
        }
    }
}

fn too_many_steps(loc: Loc) -> Diagnostic {
    loc.error(format!("this block takes more than {MAX_STEPS} steps to check"))
        .note("a `for` over a tuple, a written array or `leaves` is checked for each element")
        .help("loop over a range or a `Vec`, or move functions to a block of their own")
}

impl<'g> Checker<'g> {
    /// Runs `work` as one more step, one level deeper.
    pub(super) fn nested<T>(
        &mut self,
        loc: Loc,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.take_step(loc)?;
        let depth = &self.program.effort.depth;
        depth.set(depth.get() + 1);
        let done = work(self);
        depth.set(depth.get() - 1);
        done
    }

    pub(super) fn require_possible_rank(&self, rank: usize) -> Result<()> {
        if rank <= MAX_RANK {
            return Ok(());
        }
        Err(self.error(format!("would need {rank} axes, but a tensor has at most {MAX_RANK}")))
    }

    pub(super) fn take_step(&self, loc: Loc) -> Result<()> {
        let Effort { depth, steps, is_exhausted } = &self.program.effort;
        if depth.get() == MAX_DEPTH {
            return Err(loc
                .error(format!("this is nested more than {MAX_DEPTH} levels deep"))
                .note(
                    "what follows an early exit counts as nested, and so does a `-> _` function",
                ));
        }
        steps.set(steps.get() + 1);
        if steps.get() + self.graph.value_count() <= MAX_STEPS {
            Ok(())
        } else if is_exhausted.replace(true) {
            Err(Diagnostic::silent())
        } else {
            Err(too_many_steps(loc))
        }
    }
}

/// Refuses a value that is too large or too deep to walk, or that holds a function.
pub(super) fn require_walkable(value: &Val, loc: Loc) -> Result<()> {
    if value.parts().iter().any(Val::is_function) {
        return Err(misplaced_function(loc));
    }
    Walk { parts_left: MAX_PARTS }.value(value, 0).ok_or_else(|| {
        let excess = format!("more than {MAX_PARTS} parts, or more than {MAX_LEVELS} levels");
        loc.error(format!("this value has {excess}")).help("hold large data in a tensor")
    })
}

struct Walk {
    parts_left: usize,
}

impl Walk {
    fn enter(&mut self, level: usize) -> Option<()> {
        self.parts_left = self.parts_left.checked_sub(1)?;
        (level <= MAX_LEVELS).then_some(())
    }

    fn value(&mut self, value: &Val, level: usize) -> Option<()> {
        self.enter(level)?;
        let types = match value {
            Val::List(_, element, _) => std::slice::from_ref(&**element),
            Val::Struct(_, arguments, _) => arguments,
            _ => &[],
        };
        types.iter().try_for_each(|ty| self.ty(ty, level + 1))?;
        value.parts().iter().try_for_each(|part| self.value(part, level + 1))
    }

    fn ty(&mut self, ty: &Ty, level: usize) -> Option<()> {
        self.enter(level)?;
        ty.parts().iter().try_for_each(|part| self.ty(part, level + 1))
    }
}

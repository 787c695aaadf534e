//! The types that an editor shows, and going on after a mistake to find more of them.

use super::checker::Checker;
use super::items::function::Instance;
use super::items::program::Program;
use super::types::ty::Ty;
use super::values::value::Val;
use super::variables::scope::{Access, Mark};
use crate::diagnostic::{Diagnostic, Result};
use crate::parse::ast::{Pattern, Statement};
use proc_macro2::Span;
use std::cell::RefCell;
use std::collections::HashMap;

/// Tells one token of a block from the others. A span can be neither compared nor hashed, and in
/// an editor it may have no line, but its debug text is its own.
#[derive(PartialEq, Eq, Hash)]
struct TokenKey(String);

impl From<Span> for TokenKey {
    fn from(span: Span) -> Self {
        Self(format!("{span:?}"))
    }
}

/// The type of each variable where it is declared, and of the receiver at each field or method.
#[derive(Default)]
pub(crate) struct Observations {
    types: RefCell<HashMap<TokenKey, Ty>>,
    /// For each function that has been observed, whether it was then free of mistakes.
    is_sound: RefCell<HashMap<usize, bool>>,
}

impl Observations {
    pub fn type_at(&self, span: Span) -> Option<Ty> {
        self.types.borrow().get(&span.into()).cloned()
    }
}

/// The state before a statement.
#[derive(Clone, Copy)]
pub(crate) struct Checkpoint {
    mark: Mark,
    open_loops: usize,
}

impl Program {
    /// Keeps what was seen in a body. One that had a mistake is checked again, leniently, which
    /// may also find the type of its result.
    pub(crate) fn keep_observed(&self, instance: &Instance, is_sound: bool, seen: Vec<(Span, Ty)>) {
        let Some(kept) = self.observations.as_ref().filter(|_| instance.item.unit == 0) else {
            return;
        };
        // A function with `..S` is shown for the first rank that suits it.
        if kept.is_sound.borrow().get(&instance.item.index).is_some_and(|&old| old || !is_sound) {
            return;
        }
        kept.is_sound.borrow_mut().insert(instance.item.index, is_sound);
        let seen = if is_sound { seen } else { self.check_leniently(instance) };
        kept.types.borrow_mut().extend(seen.into_iter().map(|(span, ty)| (span.into(), ty)));
    }

    fn check_leniently(&self, instance: &Instance) -> Vec<(Span, Ty)> {
        let function = self.function(instance.item);
        let Some(block) = function.body.as_ref().ok().or(function.salvaged.as_ref()) else {
            return Vec::new();
        };
        let (_, seen) = Checker::run(self, 0, &function.name, |checker| {
            checker.is_lenient = true;
            if let Ok((_, result)) = checker.body(instance, function, block) {
                instance.result.get_or_init(|| result);
            }
            std::mem::take(&mut checker.observed)
        });
        seen
    }
}

impl<'g> Checker<'g> {
    /// Records the type of `value` for the token at `span`.
    pub(crate) fn observe(&mut self, span: Span, value: &Val<'g>) {
        if self.program.observations.is_some() && self.unit == 0 {
            let ty = self.type_of(value).map_sizes(&mut |size| self.facts.resolve(size));
            self.observed.push((span, ty));
        }
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint { mark: self.scope.mark(), open_loops: self.scope.loops.len() }
    }

    /// Fails with `error`, unless the check is lenient. Then it takes back what the statement did,
    /// and declares its variables with the type that was written for them, or as unusable.
    pub(crate) fn skip_statement(
        &mut self,
        error: Diagnostic,
        statement: &Statement,
        before: Checkpoint,
    ) -> Result<()> {
        if !self.is_lenient {
            return Err(error);
        }
        self.scope.rewind(before.mark);
        self.scope.loops.truncate(before.open_loops);
        let Statement::Let { pattern, ty, .. } = statement else { return Ok(()) };
        let mut bind_as_written = || {
            let ty = self.written_type(ty.as_ref().ok_or_else(Diagnostic::silent)?)?;
            let value = self.receive(&ty, &[], "", |_| ())?;
            self.bind(pattern, value, Some(&ty))
        };
        if bind_as_written().is_err() {
            self.declare_unusable(pattern);
        }
        Ok(())
    }

    fn declare_unusable(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind { name, .. } => {
                let value = Val::Mistake(Diagnostic::silent());
                self.scope.declare(Some(name), value, Access::Read, None);
            }
            Pattern::Parts { patterns, .. } => {
                patterns.iter().for_each(|part| self.declare_unusable(part))
            }
        }
    }
}

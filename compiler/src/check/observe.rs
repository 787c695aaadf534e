//! The types that an editor shows, and going on after a mistake to find more of them.

use super::checker::Checker;
use super::items::exports::{generalised, in_terms_of};
use super::items::function::Instance;
use super::items::program::{ItemId, Program};
use super::types::ty::Ty;
use super::values::value::Val;
use super::variables::scope::{Access, Mark};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::DType;
use crate::parse::ast::{Name, Pattern, Statement};
use proc_macro2::Span;
use std::cell::RefCell;
use std::collections::HashMap;

/// Tells one token of a block from the others. A span can be neither compared nor hashed, and in
/// an editor it may have no line, but its debug text is its own.
#[derive(Clone, PartialEq, Eq, Hash)]
struct TokenKey(String);

/// A type, and the element types of the instance in which it was seen.
type Sighting = (Vec<DType>, Ty);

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
    /// For a function with generic element types: the ranks that it is shown for, and all that was seen.
    first_ranks: RefCell<HashMap<usize, Vec<usize>>>,
    by_element: RefCell<HashMap<TokenKey, Vec<Sighting>>>,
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
        if is_sound && !instance.key.elements.is_empty() {
            return self.keep_generalised(kept, instance, seen);
        }
        // A function with `..S` is shown for the first rank that suits it.
        if kept.is_sound.borrow().get(&instance.item.index).is_some_and(|&old| old || !is_sound) {
            return;
        }
        kept.is_sound.borrow_mut().insert(instance.item.index, is_sound);
        let seen = if is_sound { seen } else { self.check_leniently(instance) };
        kept.types.borrow_mut().extend(seen.into_iter().map(|(span, ty)| (span.into(), ty)));
    }

    /// Shows `T` for an element type that follows `T` from one instance to the next.
    fn keep_generalised(&self, kept: &Observations, instance: &Instance, seen: Vec<(Span, Ty)>) {
        let Ok(declared) = self.declared(instance.item) else { return };
        let mut first_ranks = kept.first_ranks.borrow_mut();
        if *first_ranks.entry(instance.item.index).or_insert(instance.key.ranks.clone())
            != instance.key.ranks
        {
            return;
        }
        kept.is_sound.borrow_mut().insert(instance.item.index, true);
        let last_seen: HashMap<TokenKey, Ty> =
            seen.into_iter().map(|(span, ty)| (span.into(), ty)).collect();
        let mut by_element = kept.by_element.borrow_mut();
        for (token, ty) in last_seen {
            let all = by_element.entry(token.clone()).or_default();
            all.push((instance.key.elements.clone(), in_terms_of(&declared, instance, &ty)));
            let all: Vec<_> =
                all.iter().map(|(elements, ty)| (&elements[..], ty.clone())).collect();
            kept.types
                .borrow_mut()
                .insert(token, generalised(&declared.variables, &all).unwrap_or(ty));
        }
    }

    /// Observes the body of a function whose signature has a mistake, with one axis for each `..S`.
    pub(crate) fn observe_despite_signature(&self, item: ItemId) {
        if self.observations.is_none() {
            return;
        }
        let (_, instance) = Checker::run(self, item.unit, &self.function(item).name, |checker| {
            checker.is_lenient = true;
            checker.signature(&self.first_key(item))
        });
        if let Ok(instance) = instance {
            self.keep_observed(&instance, false, Vec::new());
        }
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
            let ty = match value {
                Val::DType(dtype) => Ty::tensor(*dtype, []),
                _ => self.type_of(value).map_sizes(&mut |size| self.facts.resolve(size)),
            };
            self.observed.push((span, ty));
        }
    }

    /// A variable that holds a closure has the type with which it is called or passed.
    pub(crate) fn observe_function(&mut self, name: &Name, ty: Ty) {
        let variable = self.scope.find(&name.text).map(|slot| self.scope.variable(slot));
        let closure = variable.filter(|variable| matches!(variable.value, Val::Callable(_)));
        if let Some(declared) = closure.and_then(|variable| variable.name.as_ref())
            && self.program.observations.is_some()
            && self.unit == 0
        {
            self.observed.push((declared.ident.span(), ty));
        }
    }

    /// Observes the lists that are about to end again, since one that began as `Vec::new()` or
    /// `None` had no element type then.
    pub(crate) fn observe_filled_lists(&mut self, since: Mark) {
        if self.program.observations.is_none() {
            return;
        }
        let is_filled = |value: &Val<'g>| {
            let ty = self.type_of(value);
            matches!(ty, Ty::List(..)) && !ty.contains(&|ty| *ty == Ty::Never)
        };
        let variables = self.scope.declared_since(since).iter();
        let lists: Vec<_> = variables
            .filter(|variable| is_filled(&variable.value))
            .filter_map(|variable| Some((variable.name.clone()?, variable.value.clone())))
            .collect();
        lists.iter().for_each(|(name, list)| self.observe(name.ident.span(), list));
    }

    /// Fails with the mistake in a field, unless this is for an editor. There it only reports it,
    /// so that all that uses the struct keeps its types.
    pub(crate) fn skip_field(&self, mistake: Diagnostic) -> Result<()> {
        if self.program.observations.is_none() {
            return Err(mistake);
        }
        self.program.report(self.unit, mistake);
        Ok(())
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
            self.bind_unusable(pattern);
        }
        Ok(())
    }

    fn bind_unusable(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind { name, .. } => self.declare_unusable(name),
            Pattern::Parts { patterns, .. } => {
                patterns.iter().for_each(|part| self.bind_unusable(part))
            }
        }
    }

    /// Declares a variable whose uses fail without an error of their own.
    pub(crate) fn declare_unusable(&mut self, name: &Name) {
        self.scope.declare(Some(name), Val::Mistake(Diagnostic::silent()), Access::Read, None);
    }
}

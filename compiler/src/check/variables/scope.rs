//! Variables, with a log of assignments that lets a branch be taken back.

use super::place::Place;
use crate::check::types::ty::Ty;
use crate::check::values::literal::Literal;
use crate::check::values::value::Val;
use crate::ir::Number;
use crate::parse::ast::Name;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

/// The position of a variable in its scope.
pub(crate) type Slot = usize;

// `return`, `break` and `continue` assign to hidden variables, which branches join like any other.

/// Whether the rest of the loop's body, or of the function, is to be skipped.
pub(crate) const SKIPPING: Slot = 0;
/// Whether the innermost loop is to end.
pub(crate) const BREAKING: Slot = 1;
pub(crate) const RETURNING: Slot = 2;
pub(crate) const RESULT: Slot = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// `let mut`
    Write,
    /// A `&mut`, which can be passed on as it is.
    Borrowed,
}

pub(crate) struct Variable<'g> {
    pub name: Option<Name>,
    pub value: Val<'g>,
    pub access: Access,
    /// The type that was written for it, which every assignment keeps.
    pub declared: Option<Ty>,
    pub used: bool,
    /// Whether it has its element type only for want of another, as after `let mut total = 0`.
    pub is_defaulted: bool,
}

/// A variable as a closure took it.
pub(crate) struct Capture<'g> {
    name: Name,
    value: Val<'g>,
    /// The parts of it that were lent.
    lent: Vec<Place>,
}

pub(crate) struct Scope<'g> {
    /// In a closure, the variables before this one are captured.
    first_own: Slot,
    /// How many closures are running.
    pub closures: usize,
    variables: Vec<Variable<'g>>,
    by_name: HashMap<Rc<str>, Vec<Slot>>,
    /// Each assignment, with the value before it.
    log: Vec<(Slot, Val<'g>)>,
    /// For each loop that is open, whether it has a `break`.
    pub loops: Vec<bool>,
    /// Places that cannot be used until the variable in this slot ends.
    pub lent: Vec<(Slot, Place)>,
    /// Every variable that has ended, and whether it was read. An unrolled one is there many times.
    pub ended: Vec<(Name, bool)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    variables: usize,
    log: usize,
}

impl<'g> Scope<'g> {
    pub fn new() -> Self {
        let (variables, log, loops, lent, ended) = Default::default();
        let mut scope = Self {
            first_own: 0,
            closures: 0,
            variables,
            by_name: HashMap::new(),
            log,
            loops,
            lent,
            ended,
        };
        for _ in 0..=RESULT {
            scope.declare(None, Val::Never, Access::Write, None);
        }
        scope.set_live();
        scope
    }

    /// The scope of a closure's body. As with a function's parameters, `grad` takes each capture
    /// for a variable of its own.
    pub fn capturing(&self, captures: &[Capture<'g>]) -> Self {
        let mut scope = Self { closures: self.closures + 1, ..Self::new() };
        for Capture { name, value, lent } in captures {
            let slot = scope.declare(Some(name), value.declared(), Access::Read, None);
            scope.lent.extend(lent.iter().map(|place| (slot, Place { slot, ..place.clone() })));
        }
        scope.first_own = scope.variables.len();
        scope
    }

    /// Takes a variable for a closure, which counts as a use.
    pub fn capture(&mut self, name: &str) -> Option<Capture<'g>> {
        let slot = self.mention(name)?;
        let lent = self.lent.iter().map(|(_, place)| place).filter(|place| place.slot == slot);
        let name = self.variables[slot].name.clone()?;
        Some(Capture { name, value: self.get(slot), lent: lent.cloned().collect() })
    }

    pub fn is_captured(&self, slot: Slot) -> bool {
        slot < self.first_own
    }

    pub fn declare(
        &mut self,
        name: Option<&Name>,
        value: Val<'g>,
        access: Access,
        declared: Option<Ty>,
    ) -> Slot {
        let slot = self.variables.len();
        if let Some(name) = name {
            self.by_name.entry(name.text.clone()).or_default().push(slot);
        }
        self.variables.push(Variable {
            name: name.cloned(),
            value,
            access,
            declared,
            used: false,
            is_defaulted: false,
        });
        slot
    }

    pub fn set_defaulted(&mut self, slot: Slot) {
        self.variables[slot].is_defaulted = true;
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.by_name.get(name)?.last().copied()
    }

    /// As `find`, and counts as a use.
    pub fn mention(&mut self, name: &str) -> Option<Slot> {
        self.find(name).inspect(|&slot| self.variables[slot].used = true)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().filter_map(|variable| Some(&*variable.name.as_ref()?.text))
    }

    pub fn values(&self) -> impl Iterator<Item = &Val<'g>> {
        self.variables.iter().map(|variable| &variable.value)
    }

    pub fn variable(&self, slot: Slot) -> &Variable<'g> {
        &self.variables[slot]
    }

    pub fn get(&self, slot: Slot) -> Val<'g> {
        self.variables[slot].value.clone()
    }

    pub fn set(&mut self, slot: Slot, value: Val<'g>) {
        self.log.push((slot, std::mem::replace(&mut self.variables[slot].value, value)));
    }

    pub fn set_flag(&mut self, slot: Slot, flag: bool) {
        self.set(slot, Number::Bool(flag).into());
    }

    /// The value of a hidden flag, if it is the same on every path.
    pub fn flag(&self, slot: Slot) -> Option<bool> {
        match self.variables[slot].value {
            Val::Literal(Literal { number: Number::Bool(flag), .. }) => Some(flag),
            _ => None,
        }
    }

    /// Records that no path to here has left early.
    pub fn set_live(&mut self) {
        [SKIPPING, BREAKING, RETURNING].into_iter().for_each(|slot| self.set_flag(slot, false));
        self.set(RESULT, Val::Never);
    }

    pub fn is_live(&self) -> bool {
        self.flag(SKIPPING) == Some(false)
    }

    pub fn mark(&self) -> Mark {
        Mark { variables: self.variables.len(), log: self.log.len() }
    }

    /// Ends the variables declared since `mark`.
    pub fn close(&mut self, mark: Mark) {
        self.lent.retain(|(slot, _)| *slot < mark.variables);
        for Variable { name, used, .. } in self.variables.drain(mark.variables..) {
            let Some(name) = name else { continue };
            self.by_name.get_mut(&name.text).and_then(Vec::pop);
            self.ended.push((name, used));
        }
    }

    pub fn declared_since(&self, mark: Mark) -> &[Variable<'g>] {
        &self.variables[mark.variables..]
    }

    /// Closes, and takes back every assignment since `mark`. Returns the values that they left.
    pub fn rewind(&mut self, mark: Mark) -> BTreeMap<Slot, Val<'g>> {
        self.close(mark);
        let mut changes = BTreeMap::new();
        for (slot, old) in
            self.log.drain(mark.log..).rev().filter(|(slot, _)| *slot < mark.variables)
        {
            let new = std::mem::replace(&mut self.variables[slot].value, old);
            changes.entry(slot).or_insert(new);
        }
        changes
    }
}

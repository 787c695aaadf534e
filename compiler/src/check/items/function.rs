//! Functions: their bodies and their results.

use super::batch::BatchProof;
use super::program::{Item, ItemId, Program};
use crate::check::checker::Checker;
use crate::check::types::annotations::Generic;
use crate::check::types::coerce::Mode;
use crate::check::types::float_inference::Inference;
use crate::check::types::quantised::check_quantised;
use crate::check::types::ty::Ty;
use crate::check::types::unify::Matching;
use crate::check::values::callable::misplaced_function;
use crate::check::values::value::Val;
use crate::check::variables::scope::{Access, BREAKING, RESULT, RETURNING, SKIPPING};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir;
use crate::ir::{DType, FunctionId, Node};
use crate::parse::ast;
use crate::parse::ast::{Bound, Expr, GenericKind};
use crate::size::{Size, Symbol, SymbolKind};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The type of a result, and the symbols in it that the body decides.
type Promise = (Ty, Vec<Symbol>);

/// What tells the instances of the functions apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct InstanceKey {
    pub item: ItemId,
    /// How many axes each `..S` has.
    pub ranks: Vec<usize>,
    /// The type of each `T`, those of the `impl` first. Without them each stays a variable.
    pub elements: Vec<DType>,
    /// Whether it is given a tensor that `leaves` has flattened.
    pub sees_flattened: bool,
}

impl InstanceKey {
    pub fn plain(item: ItemId) -> Self {
        Self { item, ranks: Vec::new(), elements: Vec::new(), sees_flattened: false }
    }
}

/// A function, with a rank for each `..S` and a type for each `T`. Its body is checked once, with
/// its sizes opaque.
pub(crate) struct Instance {
    pub key: InstanceKey,
    pub id: FunctionId,
    pub item: ItemId,
    /// The sizes that a caller gives: declared names, and each `?` that cannot change.
    pub sizes: Vec<Symbol>,
    pub trees: Vec<Symbol>,
    /// The axes of each `..S`.
    pub packs: Vec<Vec<Symbol>>,
    /// The element types that are variables.
    pub variables: Vec<(Symbol, Bound)>,
    /// The type of its `impl`.
    pub own: Option<Ty>,
    pub parameters: Vec<Ty>,
    /// The parameters with each `?` still a hole.
    pub written: Vec<Ty>,

    pub(crate) generics: HashMap<Rc<str>, Generic>,
    /// An inferred one is set by the body.
    pub result: OnceCell<Promise>,
    /// The first call, for a mistake that only its ranks bring out.
    pub(crate) caller: OnceCell<Loc>,
    pub(crate) body: RefCell<Option<Result<ir::Function>>>,
    pub(crate) batch_proof: RefCell<BatchProof>,
    pub(crate) is_batched: Cell<Option<bool>>,
}

impl Instance {
    pub fn takes_function(&self) -> bool {
        self.parameters.iter().any(Ty::is_function)
    }

    /// Whether this size is an axis of a `..S`.
    pub fn is_pack(&self, size: &Size) -> bool {
        size.symbol().is_some_and(|axis| self.packs.iter().any(|axes| axes.contains(&axis)))
    }

    /// The mistake in its body, if that has been checked.
    pub fn mistake(&self) -> Option<Diagnostic> {
        self.body.borrow().as_ref()?.as_ref().err().cloned()
    }
}

impl Program {
    /// A new instance, which is not among those that get a body.
    pub(crate) fn signature(&self, key: &InstanceKey) -> Result<Instance> {
        let name = &self.function(key.item).name;
        Checker::run(self, key.item.unit, name, |checker| checker.signature(key)).1
    }

    /// The key with one axis for each `..S`, and the first type of each bound.
    pub(crate) fn first_key(&self, item: ItemId) -> InstanceKey {
        let mut key = InstanceKey::plain(item);
        for generic in self.generics(item) {
            match generic.kind {
                GenericKind::Axes => key.ranks.push(1),
                GenericKind::Element(bound) => key.elements.push(bound.types()[0]),
                GenericKind::Size | GenericKind::Tree => {}
            }
        }
        key
    }

    /// The signature as it was written: element types are variables, and each `..S` is one axis.
    pub(crate) fn declared(&self, item: ItemId) -> Result<Rc<Instance>> {
        let key = self.first_key(item);
        if key == InstanceKey::plain(item) {
            return self.instance(key);
        }
        if !self.declared.borrow().contains_key(&item) {
            let made = self.signature(&InstanceKey { elements: Vec::new(), ..key });
            let made = made.map(Rc::new).map_err(|error| self.report(item.unit, error));
            self.declared.borrow_mut().insert(item, made.ok());
        }
        self.declared.borrow()[&item].clone().ok_or_else(Diagnostic::silent)
    }

    pub(crate) fn instance(&self, key: InstanceKey) -> Result<Rc<Instance>> {
        if !self.instance_ids.borrow().contains_key(&key) {
            let id = match self.signature(&key) {
                Ok(instance) => {
                    self.instances.borrow_mut().push(Rc::new(instance));
                    Some(self.instances.borrow().len() - 1)
                }
                // Only too many axes can be the caller's fault.
                Err(error) if key.ranks.iter().any(|&rank| rank > 1) => return Err(error),
                Err(error) => {
                    self.report(key.item.unit, error);
                    None
                }
            };
            self.instance_ids.borrow_mut().insert(key.clone(), id);
        }
        let id = self.instance_ids.borrow()[&key].ok_or_else(Diagnostic::silent)?;
        Ok(self.instances.borrow()[id].clone())
    }

    /// The result's type, for a call at `loc`. An inferred one needs the body to be checked now.
    pub(crate) fn result(&self, instance: &Instance, loc: Loc) -> Result<Promise> {
        if instance.result.get().is_none() {
            self.needing(
                Item::Function(instance.item),
                &self.function(instance.item).name,
                loc,
                || self.check_body(instance),
            )?;
        }
        instance.result.get().cloned().ok_or_else(Diagnostic::silent)
    }

    pub(crate) fn check_body(&self, instance: &Instance) {
        if instance.body.borrow().is_some() {
            return;
        }
        let function = self.function(instance.item);
        let mut inference = Inference::default();
        let mut floats = inference.floats(true);
        let mut observed = Vec::new();
        let (checked, notices) = loop {
            let (body, (checked, used, notices)) =
                Checker::run(self, instance.item.unit, &function.name, |checker| {
                    (checker.floats, checker.batch_proof) = (floats, BatchProof::of(instance));
                    let block = function.body.as_ref().map_err(Diagnostic::clone);
                    let checked = block.and_then(|block| checker.body(instance, function, block));
                    observed = std::mem::take(&mut checker.observed);
                    instance.batch_proof.replace(std::mem::take(&mut checker.batch_proof));
                    (
                        checked,
                        std::mem::take(&mut checker.floats),
                        std::mem::take(&mut checker.notices),
                    )
                });
            let results = checked.as_ref().ok().map(|(function, _)| &function.body.results[..]);
            match inference.next(&self.graph, &used, &body, results) {
                Some(next) => floats = next,
                None => {
                    let checked = checked.and_then(|done| {
                        let at = function.name.loc;
                        check_quantised(&self.graph, &done.0.body.parameters, &body, at)
                            .map(|()| done)
                    });
                    break (checked.map(|done| (done, body.instructions)), notices);
                }
            }
        };
        for (loc, text) in notices.into_iter().filter(|_| instance.item.unit == 0) {
            let all = &mut *self.notices.borrow_mut();
            let is_first_type = instance.key.elements == self.first_key(instance.item).elements;
            if is_first_type && !all.iter().any(|(old, said)| old.line == loc.line && *said == text)
            {
                all.push((loc, text));
            }
        }
        let checked = checked.map(|((mut function, result), instructions)| {
            instance.result.get_or_init(|| result);
            function.body.instructions = instructions;
            function
        });
        // If the function calls itself, that call has checked it again and found the mistake.
        let is_sound = instance.body.borrow_mut().get_or_insert(checked).is_ok();
        self.keep_observed(instance, is_sound, observed);
    }
}

impl<'g> Checker<'g> {
    /// Checks a body. Returns all of the function but its instructions, and the type of its result.
    /// The function's results end with the `&mut` arguments.
    pub(crate) fn body(
        &mut self,
        instance: &Instance,
        function: &'g ast::Function,
        block: &'g ast::Block,
    ) -> Result<(ir::Function, Promise)> {
        (self.generics, self.own) = (instance.generics.clone(), instance.own.clone());
        (self.promise, self.sees_flattened) =
            (instance.result.get().cloned(), instance.key.sees_flattened);
        let (start, mut parameters, mut lent) = (self.scope.mark(), Vec::new(), Vec::new());
        let mut lent_leaves = Vec::new();
        for ((parameter, ty), written) in
            function.parameters.iter().zip(&instance.parameters).zip(&instance.written)
        {
            // Only a lenient check has a parameter without a type.
            if *ty == Ty::Never {
                self.declare_unusable(&parameter.name);
                continue;
            }
            let origin = format!("comes from `{}`, where it may be anything", parameter.name);
            let first = parameters.len();
            let value =
                self.receive(ty, &[], &origin, |leaves| parameters.extend(Node::values(leaves)))?;
            self.floats.note_written(&value.leaves());
            let access = match ty {
                Ty::Generator => Access::Read,
                _ if parameter.in_place => Access::Borrowed,
                _ => [Access::Read, Access::Write][usize::from(parameter.mutable)],
            };
            lent_leaves.extend((first..parameters.len()).filter(|_| access == Access::Borrowed));
            let value = if access == Access::Write { value.declared() } else { value };
            let slot =
                self.declare_variable(Some(&parameter.name), value, access, Some(written.clone()));
            lent.extend((access == Access::Borrowed).then_some((slot, written)));
        }
        self.begin_finding_nan(function)?;
        self.block(block, None)?;
        self.blame(function.name.loc, &function.name);
        if self.scope.flag(SKIPPING) != Some(true) || matches!(self.scope.get(RESULT), Val::Never) {
            return Err(self.error("never returns"));
        }
        let (result, promise) = match self.promise.clone() {
            Some(promise) => (self.scope.get(RESULT), promise),
            None => self.infer_result(instance)?,
        };
        let mut results = result.leaves();
        for (slot, ty) in lent {
            results.extend(self.conform(self.scope.get(slot), ty, "a `&mut` argument")?.leaves());
        }
        self.scope.close(start);
        if self.program.observations.is_none() {
            self.note_unused(instance.item);
        }
        let body = ir::Region { parameters, results: Node::values(&results), ..Default::default() };
        Ok((ir::Function { sizes: instance.sizes.clone(), lent: lent_leaves, body }, promise))
    }

    fn infer_result(&mut self, instance: &Instance) -> Result<(Val<'g>, Promise)> {
        let value = self.scope.get(RESULT);
        let ty = self.type_of(&value);
        if ty.contains(&|ty| matches!(ty, Ty::Never | Ty::Generator)) {
            return Err(self
                .error(format!("cannot return {}", self.show(&value)))
                .help("write the result's type in place of `_`"));
        }
        let value = self.settle(value)?;
        let is_local =
            |symbol: Symbol| !instance.sizes.contains(&symbol) && symbol.kind != SymbolKind::Hole;
        // A local size is known to callers only as an axis of the result, so each becomes one name.
        let mut names: Vec<(Size, Symbol)> = Vec::new();
        let ty = ty.map_sizes(&mut |size| self.facts.resolve(size)).map_outer_sizes(&mut |size| {
            if size.mentions(is_local) && !names.iter().any(|(known, _)| known == size) {
                names.push((size.clone(), self.unknown("")));
            }
            names
                .iter()
                .find(|(known, _)| known == size)
                .map_or(size.clone(), |(_, name)| (*name).into())
        });
        let open: Vec<_> = names.into_iter().map(|(_, name)| name).collect();
        let ty =
            ty.forget(|size| size.mentions(|symbol| is_local(symbol) && !open.contains(&symbol)));
        Ok((value, (ty, open)))
    }

    fn note_unused(&mut self, function: ItemId) {
        let ended = std::mem::take(&mut self.scope.ended);
        let key = |name: &ast::Name| (name.loc.first.start(), name.text.clone());
        let used: HashSet<_> =
            ended.iter().filter(|(_, is_used)| *is_used).map(|(name, _)| key(name)).collect();
        for (name, _) in ended.into_iter().filter(|(_, is_used)| !is_used && function.unit == 0) {
            let is_exempt = name.text.starts_with('_') || &*name.text == "self";
            if !is_exempt
                && !used.contains(&key(&name))
                && self.program.is_first_report(name.loc, format!("`{name}` is unused"))
            {
                self.program.unused.borrow_mut().push((function.index, name));
            }
        }
    }

    pub(crate) fn return_expr(&mut self, expr: Option<&'g Expr>, loc: Loc) -> Result<Val<'g>> {
        self.hint = self
            .promise
            .as_ref()
            .filter(|_| expr.is_some())
            .map(|(ty, open)| Matching::new(open).apply(ty))
            .or_else(|| self.result_hint.clone().filter(|_| expr.is_some()));
        let value = expr.map_or(Ok(Val::unit()), |expr| self.outermost(expr))?;
        if value.is_function() {
            return Err(misplaced_function(loc));
        }
        self.return_value(value, expr, loc)
    }

    /// `expr` is what the user wrote for `value`.
    pub(crate) fn return_value(
        &mut self,
        value: Val<'g>,
        expr: Option<&'g Expr>,
        loc: Loc,
    ) -> Result<Val<'g>> {
        self.while_live(loc, |this| {
            this.blame(loc, this.name);
            let value = this.keep_promise(value, expr)?;
            if this.promise.is_some() {
                this.floats.note_written(&value.leaves());
            }
            this.scope.set(RESULT, value);
            [SKIPPING, BREAKING, RETURNING]
                .into_iter()
                .for_each(|slot| this.scope.set_flag(slot, true));
            Ok(Val::Never)
        })
    }

    fn keep_promise(&mut self, value: Val<'g>, expr: Option<&Expr>) -> Result<Val<'g>> {
        // `panic!` keeps any promise.
        let promise = self.promise.clone().filter(|_| !matches!(value, Val::Never));
        let Some((ty, open)) = promise else { return Ok(value) };
        self.conform_in(&mut Matching::new(&open), Mode::Claim, value.clone(), &ty, "the result")
            .map_err(|error| {
                let (name, promised, found) =
                    (self.name, self.program.show_type(&ty), self.show(&value));
                match (ty == Ty::unit(), expr.is_some()) {
                    (true, _) => error
                        .headline(format!("`{name}` has no result type, but returns {found}"))
                        .help("add `-> _` to its signature"),
                    (_, false) => error
                        .headline(format!("`{name}` promises {promised}, but returns nothing"))
                        .help("end it with an expression, without `;`"),
                    _ => self
                        .advise_on_claim(error, &value, &ty, expr)
                        .headline(format!("`{name}` promises {promised}, but returns {found}")),
                }
            })
    }
}

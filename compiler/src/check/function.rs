//! Functions: their signatures, their bodies and their results.

use super::checker::Checker;
use super::conform::{Matching, Mode};
use super::program::{Item, ItemId, Program};
use super::scope::{Access, BREAKING, RESULT, RETURNING, SKIPPING};
use super::ty::Ty;
use super::value::Val;
use super::written::Generic;
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{self, FunctionId, Node, Value};
use crate::parse::ast::{self, Expr, GenericKind};
use crate::size::{Size, Symbol, SymbolKind};
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

/// A function, with a rank for each `..S`. Its body is checked once, with its names opaque.
pub(crate) struct Instance {
    pub id: FunctionId,
    pub item: ItemId,
    /// The sizes that a caller gives: declared names, and each `?` that cannot change.
    pub sizes: Vec<Symbol>,
    pub trees: Vec<Symbol>,
    /// The type of its `impl`.
    pub own: Option<Ty>,
    pub parameters: Vec<Ty>,
    /// The parameters with each `?` still a hole.
    pub written: Vec<Ty>,
    generics: HashMap<Rc<str>, Generic>,
    /// The result, and the symbols in it that the body decides. An inferred one is set by the body.
    pub result: OnceCell<(Ty, Vec<Symbol>)>,
    /// The first call, for a mistake that only its ranks bring out.
    pub(super) caller: OnceCell<Loc>,
    pub(super) body: RefCell<Option<Result<ir::Function>>>,
}

impl Program {
    pub(super) fn instance(&self, item: ItemId, ranks: Vec<usize>) -> Result<Rc<Instance>> {
        let key = (item, ranks);
        if !self.instance_ids.borrow().contains_key(&key) {
            let (_, made) = Checker::run(self, item.unit, &self.function(item).name, |checker| {
                checker.signature(item, &key.1)
            });
            let id = match made {
                Ok(instance) => {
                    self.instances.borrow_mut().push(Rc::new(instance));
                    Some(self.instances.borrow().len() - 1)
                }
                // Only too many axes can be the caller's fault.
                Err(error) if key.1.iter().any(|&rank| rank > 1) => return Err(error),
                Err(error) => {
                    self.report(item.unit, error);
                    None
                }
            };
            self.instance_ids.borrow_mut().insert(key.clone(), id);
        }
        let id = self.instance_ids.borrow()[&key].ok_or_else(Diagnostic::silent)?;
        Ok(self.instances.borrow()[id].clone())
    }

    /// The result's type, for a call at `loc`. An inferred one needs the body to be checked now.
    pub(super) fn result(&self, instance: &Instance, loc: Loc) -> Result<(Ty, Vec<Symbol>)> {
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

    pub(super) fn check_body(&self, instance: &Instance) {
        if instance.body.borrow().is_some() {
            return;
        }
        let function = self.function(instance.item);
        let (mut body, ends) = Checker::run(self, instance.item.unit, &function.name, |checker| {
            checker.body(instance, function)
        });
        let checked = ends.map(|ends| {
            (body.parameters, body.results) = ends;
            ir::Function { sizes: instance.sizes.clone(), body }
        });
        instance.body.replace(Some(checked));
    }
}

impl<'g> Checker<'g> {
    fn signature(&mut self, item: ItemId, ranks: &[usize]) -> Result<Instance> {
        let (function, implementation) =
            (self.program.function(item), self.program.implementation(item));
        let (mut sizes, mut trees, mut ranks) = (Vec::new(), Vec::new(), ranks.iter());
        let inherited = implementation.map_or(&[][..], |implementation| &implementation.generics);
        if let Some(pack) = inherited.iter().find(|generic| generic.kind == GenericKind::Axes) {
            return Err(pack.name.loc.error("`..` is declared on a function, not on an `impl`"));
        }
        for generic in inherited.iter().chain(&function.generics) {
            let rank = if generic.kind == GenericKind::Axes {
                ranks.next().copied().unwrap_or(0)
            } else {
                0
            };
            let names = if generic.kind == GenericKind::Tree { &mut trees } else { &mut sizes };
            names.extend(self.declare_generic(generic, rank)?);
        }
        if let Some(implementation) = implementation {
            self.own = Some(self.impl_type(implementation, item)?);
        }
        let written = self.parameter_types(function)?;
        let given: Vec<_> = written.iter().chain(&self.own).flat_map(Ty::symbols).collect();
        let (mut sizes, promised): (Vec<_>, Vec<_>) =
            sizes.into_iter().partition(|name| given.contains(name));
        for generic in inherited.iter().chain(&function.generics) {
            let meaning = self.generics.get_mut(&generic.name.text).expect("declared above");
            match meaning {
                Generic::Size(name) if promised.contains(name) => {
                    *meaning = Generic::Promised(*name)
                }
                Generic::Tree(name)
                    if !written
                        .iter()
                        .chain(&self.own)
                        .any(|ty| ty.contains(&|ty| *ty == Ty::Opaque(*name))) =>
                {
                    return Err(generic
                        .name
                        .loc
                        .error(format!("no parameter has the type `{}`", generic.name)));
                }
                _ => {}
            }
        }
        let mut parameters = Vec::new();
        for (parameter, ty) in function.parameters.iter().zip(&written) {
            parameters.push(ty.map_outer_sizes(&mut |size| {
                if parameter.in_place || !size.has_holes() {
                    return size.clone();
                }
                sizes.push(
                    self.unknown(format!(
                        "comes from `{}`, where it may be anything",
                        parameter.name
                    )),
                );
                sizes[sizes.len() - 1].into()
            }));
        }
        let result = OnceCell::new();
        if let Some(ty) = &function.result {
            let declared = self.written_type(ty)?;
            if declared.contains(&|ty| *ty == Ty::Generator) {
                return Err(ty.loc.error("an `Rng` cannot be returned"));
            }
            result.get_or_init(|| (declared, promised));
        }
        let (id, generics) =
            (FunctionId(self.program.instances.borrow().len()), std::mem::take(&mut self.generics));
        Ok(Instance {
            id,
            item,
            sizes,
            trees,
            own: self.own.take(),
            parameters,
            written,
            generics,
            result,
            caller: OnceCell::new(),
            body: RefCell::new(None),
        })
    }

    fn impl_type(&mut self, implementation: &ast::Impl, function: ItemId) -> Result<Ty> {
        let (own, loc) = (self.written_type(&implementation.target)?, implementation.target.loc);
        if self.program.owner(function).is_none() {
            return Err(
                loc.error("an `impl` must be for a struct that is declared in the same block")
            );
        }
        let is_plain = |argument: &Ty| match argument {
            Ty::Size(size) => {
                size.is_nameable() && (size.symbol().is_some() || size.constant().is_some())
            }
            _ => true,
        };
        let uses = |symbol| {
            own.symbols().contains(&symbol) || own.contains(&|ty| *ty == Ty::Opaque(symbol))
        };
        let is_used = |generic: &ast::Generic| matches!(self.generics[&generic.name.text], Generic::Size(name) | Generic::Tree(name) if uses(name));
        match implementation.generics.iter().find(|generic| !is_used(generic)) {
            Some(unused) => Err(unused
                .name
                .loc
                .error(format!("`{}` is not an argument of this struct", unused.name))),
            None if own.parts().iter().all(is_plain) => Ok(own),
            None => Err(loc.error("the sizes of an `impl` must be names or numbers")),
        }
    }

    fn parameter_types(&mut self, function: &ast::Function) -> Result<Vec<Ty>> {
        let mut types = Vec::new();
        for (index, ast::Parameter { name, ty, .. }) in function.parameters.iter().enumerate() {
            if &*name.text == "self" && (index > 0 || self.own.is_none()) {
                return Err(name
                    .loc
                    .error("`self` must be the first parameter of a function in an `impl`"));
            }
            if function.parameters[..index].iter().any(|other| other.name.text == name.text) {
                return Err(name.loc.error(format!("`{name}` is declared twice")));
            }
            types.push(self.written_type(ty)?);
            if types[index] != Ty::Generator && types[index].contains(&|ty| *ty == Ty::Generator) {
                return Err(ty.loc.error("an `Rng` must be a parameter of its own"));
            }
        }
        Ok(types)
    }

    /// Checks a body. Returns its parameters and its results, which end with the `&mut` arguments.
    fn body(
        &mut self,
        instance: &Instance,
        function: &'g ast::Function,
    ) -> Result<(Vec<Value>, Vec<Value>)> {
        let block = function.body.as_ref().map_err(Diagnostic::clone)?;
        (self.generics, self.own) = (instance.generics.clone(), instance.own.clone());
        self.promise = instance.result.get().cloned();
        let (start, mut parameters, mut lent) = (self.scope.mark(), Vec::new(), Vec::new());
        for ((parameter, ty), written) in
            function.parameters.iter().zip(&instance.parameters).zip(&instance.written)
        {
            let origin = format!("comes from `{}`, where it may be anything", parameter.name);
            let value =
                self.receive(ty, &[], &origin, |leaves| parameters.extend(Node::values(leaves)))?;
            let access = match ty {
                Ty::Generator => Access::Read,
                _ if parameter.in_place => Access::Borrowed,
                _ => [Access::Read, Access::Write][usize::from(parameter.mutable)],
            };
            let slot =
                self.scope.declare(Some(&parameter.name), value, access, Some(written.clone()));
            lent.extend((access == Access::Borrowed).then_some((slot, written)));
        }
        self.block(block, None)?;
        self.blame(function.name.loc, &function.name);
        if self.scope.flag(SKIPPING) != Some(true) || matches!(self.scope.get(RESULT), Val::Never) {
            return Err(self.error("never returns"));
        }
        let result = match self.promise.clone() {
            Some(_) => self.scope.get(RESULT),
            None => self.infer_result(instance)?,
        };
        let mut results = result.leaves();
        for (slot, ty) in lent {
            results.extend(self.conform(self.scope.get(slot), ty, "a `&mut` argument")?.leaves());
        }
        self.scope.close(start);
        self.note_unused(instance.item);
        Ok((parameters, Node::values(&results)))
    }

    fn infer_result(&mut self, instance: &Instance) -> Result<Val<'g>> {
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
        instance.result.get_or_init(|| (ty, open));
        Ok(value)
    }

    fn note_unused(&mut self, function: ItemId) {
        let ended = std::mem::take(&mut self.scope.ended);
        let is_wanted = |name: &ast::Name| !name.text.starts_with('_') && &*name.text != "self";
        let unused = &mut *self.program.unused.borrow_mut();
        for (name, _) in
            ended.iter().filter(|(name, used)| !used && function.unit == 0 && is_wanted(name))
        {
            let is_it = |other: &ast::Name| {
                other.text == name.text && other.loc.first.start() == name.loc.first.start()
            };
            if !unused.iter().any(|(_, other)| is_it(other))
                && !ended.iter().any(|(other, used)| *used && is_it(other))
            {
                unused.push((function.index, name.clone()));
            }
        }
    }

    pub(super) fn return_expr(&mut self, expr: Option<&'g Expr>, loc: Loc) -> Result<Val<'g>> {
        self.hint = self
            .promise
            .as_ref()
            .filter(|_| expr.is_some())
            .map(|(ty, open)| Matching::new(open).apply(ty));
        let value = expr.map_or(Ok(Val::unit()), |expr| self.outermost(expr))?;
        self.while_live(loc, |this| {
            this.blame(loc, this.name);
            let value = this.keep_promise(value, expr.is_some())?;
            this.scope.set(RESULT, value);
            [SKIPPING, BREAKING, RETURNING]
                .into_iter()
                .for_each(|slot| this.scope.set_flag(slot, true));
            Ok(Val::Never)
        })
    }

    fn keep_promise(&mut self, value: Val<'g>, is_written: bool) -> Result<Val<'g>> {
        let Some((ty, open)) = self.promise.clone() else { return Ok(value) };
        self.conform_in(&mut Matching::new(&open), Mode::Claim, value.clone(), &ty, "the result")
            .map_err(|error| {
                let (name, promised, found) =
                    (self.name, self.program.show_type(&ty), self.show(&value));
                match (ty == Ty::unit(), is_written) {
                    (true, _) => error
                        .headline(format!("`{name}` has no result type, but returns {found}"))
                        .help("add `-> _` to its signature"),
                    (_, false) => error
                        .headline(format!("`{name}` promises {promised}, but returns nothing"))
                        .help("end it with an expression, without `;`"),
                    _ => {
                        error.headline(format!("`{name}` promises {promised}, but returns {found}"))
                    }
                }
            })
    }
}

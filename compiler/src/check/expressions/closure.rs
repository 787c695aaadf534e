//! Making functions that are values, and calling them.

use super::graph_call::Passed;
use crate::check::checker::Checker;
use crate::check::items::program::Item;
use crate::check::ops;
use crate::check::types::instantiate::Stated;
use crate::check::types::ty::Ty;
use crate::check::values::callable::Callable;
use crate::check::values::value::{Argument, Val};
use crate::check::variables::scope::{Capture, RESULT, SKIPPING};
use crate::diagnostic::{Result, counted, listed};
use crate::ir::{Handover, Node, Op};
use crate::parse::ast::{self, Expr, ExprKind, Name, Pattern};
use std::rc::Rc;

/// How many closures may be running at once, each called by the one before.
const MOST_NESTED: usize = 24;

impl<'g> Checker<'g> {
    pub(crate) fn closure(&mut self, closure: &'g ast::Closure) -> Val<'g> {
        let captures = closure.mentions.iter().filter_map(|name| self.scope.capture(name));
        Val::Callable(Rc::new(Callable::Closure(closure, captures.collect())))
    }

    /// The graph function, method or operation that `expr` names, if it is no variable.
    pub(crate) fn named_function(&mut self, expr: &Expr) -> Result<Option<Val<'g>>> {
        let path = match &expr.kind {
            ExprKind::Borrow { place, .. } => return self.named_function(place),
            ExprKind::Path(path) => path,
            _ => return Ok(None),
        };
        let (name, item) = (&path.name, self.program.item(self.unit, &path.name.text));
        let is_hidden =
            self.scope.find(&name.text).is_some() || self.generics.contains_key(&name.text);
        let callable = match (&path.member, item, ops::find(&name.text)) {
            (Some(member), ..) if self.is_struct_name(name) => {
                let (owner, given) = self.struct_path(path, None)?;
                let function = self.find_method(owner, member)?;
                let owner = given.map(|given| Ty::Struct(owner, given));
                Callable::Item(function, member.clone(), Stated { owner, ..Stated::default() })
            }
            _ if is_hidden || expr.as_name().is_none() => return Ok(None),
            (_, Some(Item::Function(function)), _) => {
                Callable::Item(function, name.clone(), Stated::default())
            }
            (_, None, Some(operation)) => Callable::Operation(operation, name.clone()),
            _ => return Ok(None),
        };
        Ok(Some(Val::Callable(Rc::new(callable))))
    }

    fn is_struct_name(&self, name: &Name) -> bool {
        match self.program.item(self.unit, &name.text) {
            Some(Item::Struct(_)) => true,
            Some(Item::Alias(_)) => matches!(self.find_element(name), Ok(None)),
            _ => &*name.text == "Self",
        }
    }

    /// `name(..)`, where `name` is a variable that holds `function`.
    pub(crate) fn call_variable(
        &mut self,
        name: &Name,
        function: &Val<'g>,
        written: &'g [ast::Argument],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let mut arguments = Vec::new();
        for (position, ast::Argument { name: given, value }) in written.iter().enumerate() {
            if let Some(given) = given {
                return Err(given.loc.error(format!("`{name}` takes its arguments by position")));
            }
            arguments.push(self.evaluate(value, &format!("argument {}", position + 1))?);
        }
        self.blame(name.loc, name);
        let result = self.call_value(function, &arguments, hint)?;
        let values = arguments.iter().map(|argument| &argument.value).chain([&result]);
        let ty = Ty::Function(values.map(|value| self.type_of(value)).collect());
        self.observe_function(name, ty);
        Ok(result)
    }

    /// Calls a value for which [`Val::is_function`] holds. The call must have been blamed.
    pub(crate) fn call_value(
        &mut self,
        function: &Val<'g>,
        arguments: &[Argument<'g>],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let callable = match function {
            Val::Callable(callable) => callable,
            Val::Function(types, node) => {
                return self.operate(arguments, |this| this.apply_typed(types, *node, arguments));
            }
            _ => unreachable!("it is a function"),
        };
        match &**callable {
            Callable::Closure(closure, captures) => {
                self.require_count(closure.parameters.len(), arguments)?;
                self.run_closure(closure, captures, arguments, hint)
            }
            Callable::Operation(operation, name) => {
                self.apply_operation(operation, name, arguments)
            }
            Callable::Item(id, name, stated) => {
                let parameters = &self.program.function(*id).parameters;
                self.blame(name.loc, name);
                self.require_count(parameters.len(), arguments)?;
                if let Some(lent) = parameters.iter().find(|parameter| parameter.is_lent()) {
                    return Err(self
                        .error(format!("takes `{}` as `&mut`, so it cannot be a value", lent.name))
                        .help("call it from a closure that returns the new value"));
                }
                let pass =
                    |argument: &Argument<'g>| Passed { argument: argument.clone(), lent: None };
                let passed: Vec<_> = arguments.iter().map(pass).collect();
                self.call_with(*id, name, Stated { hint, ..stated.clone() }, &passed)
            }
        }
    }

    fn require_count(&self, wanted: usize, arguments: &[Argument<'g>]) -> Result<()> {
        if wanted == arguments.len() {
            return Ok(());
        }
        let wanted = counted(wanted, "argument", "arguments");
        Err(self.error(format!("takes {wanted}, but has {}", arguments.len())))
    }

    /// Calls a function of which only the type is known.
    fn apply_typed(
        &mut self,
        types: &[Ty],
        function: Node<'g>,
        arguments: &[Argument<'g>],
    ) -> Result<Val<'g>> {
        let (result, parameters) = types.split_last().expect("a function has a result");
        self.require_count(parameters.len(), arguments)?;
        let mut inputs = vec![function];
        for (argument, ty) in arguments.iter().zip(parameters) {
            inputs.extend(self.conform(argument.value.clone(), ty, &argument.label)?.leaves());
        }
        let (graph, origin) = (self.graph, format!("is decided inside `{}`", self.operation()));
        let result = self.receive(result, &[], &origin, |outputs| {
            graph.add(Op::Apply, &inputs, outputs, Vec::new());
            outputs.iter().for_each(|output| graph.set_handover(output.value, Handover::Returned));
        })?;
        self.unpacked(result)
    }

    /// Checks a closure's body here, in a scope of its own, so that `return` leaves only that.
    fn run_closure(
        &mut self,
        closure: &'g ast::Closure,
        captures: &[Capture<'g>],
        arguments: &[Argument<'g>],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        if self.scope.closures == MOST_NESTED {
            return Err(self
                .error(format!("is called inside more than {MOST_NESTED} closures"))
                .help("graphs have no recursion: use a loop"));
        }
        let inner = self.scope.capturing(captures);
        let outer = std::mem::replace(&mut self.scope, inner);
        let (promise, outer_hint) = (self.promise.take(), self.result_hint.take());
        let promised = promise.as_ref().map_or(&[][..], |(_, names)| names);
        let annotated = |this: &mut Self, written: &ast::Type| {
            let ty = this.written_type(written)?;
            match ty.symbols().into_iter().find(|name| promised.contains(name)) {
                Some(name) => Err(written.loc.error(format!(
                    "`{}` has no value, since no parameter gives it",
                    this.graph.describe(name)
                ))),
                None => Ok(ty),
            }
        };
        let start = self.scope.mark();
        let run = || {
            for ((pattern, written), argument) in closure.parameters.iter().zip(arguments) {
                let ty = written.as_ref().map(|written| annotated(self, written)).transpose()?;
                let mut value = argument.value.clone();
                if let (Some(ty), Some(written)) = (&ty, written) {
                    self.loc = written.loc;
                    value = self.conform(value, ty, &argument.label)?;
                    self.floats.note_written(&value.leaves());
                    value = self.unpacked(value)?;
                }
                self.bind(pattern, value, ty.as_ref())?;
            }
            let result = closure.result.as_ref().map(|ty| annotated(self, ty)).transpose()?;
            self.result_hint = result.clone().or(hint);
            self.outermost(&closure.body)?;
            let value = self.scope.get(RESULT);
            if self.scope.flag(SKIPPING) != Some(true) || matches!(value, Val::Never) {
                return Err(closure.body.loc.error("this closure never returns"));
            }
            let Some(ty) = result else { return Ok(value) };
            self.blame(closure.body.loc, "->");
            self.conform(value, &ty, "the result").and_then(|value| self.unpacked(value))
        };
        let value = { run }();
        self.scope.close(start);
        let inner = std::mem::replace(&mut self.scope, outer);
        self.scope.ended.extend(inner.ended);
        (self.promise, self.result_hint) = (promise, outer_hint);
        let given = closure.parameters.iter().zip(arguments).filter_map(|(parameter, argument)| {
            let (Pattern::Bind { name, .. }, None) = parameter else { return None };
            Some(format!("`{name}` is {}", self.show(&argument.value)))
        });
        // What the call around it would add is not about this mistake.
        value.map_err(|error| match listed(given) {
            given if given.is_empty() => error.sealed(),
            given => error.note(format!("in this closure, {given}")).sealed(),
        })
    }
}

//! Calls: what a name stands for, and evaluating its arguments.

use super::graph_call::{Lent, Passed};
use crate::check::checker::Checker;
use crate::check::items::program::{Item, ItemId};
use crate::check::ops;
use crate::check::types::instantiate::Stated;
use crate::check::types::ty::{Element, ListKind, Ty};
use crate::check::values::value::{Argument, Val};
use crate::check::variables::place::written_path;
use crate::check::variables::scope::Access;
use crate::diagnostic::{Diagnostic, Result, counted};
use crate::ir::{DType, Site};
use crate::parse::ast;
use crate::parse::ast::{ExprKind, GenericKind, Name, Path};

impl<'g> Checker<'g> {
    pub(crate) fn call(
        &mut self,
        path: &Path,
        arguments: &'g [ast::Argument],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let name = &path.name;
        if let Some(member) = &path.member {
            if &*name.text == "Vec" && self.program.item(self.unit, "Vec").is_none() {
                return match (&*member.text, arguments) {
                    ("new", []) => Ok(Val::Items(ListKind::Vec, [].into())),
                    _ => Err(member
                        .loc
                        .error("a `Vec` is made by `Vec::new()`, `[a, b]` or `[for ..]`")),
                };
            }
            let is_element = self.find_element(name)?.is_some();
            let is_foreign_type = is_element
                || (&*name.text == "Tensor" && self.program.item(self.unit, "Tensor").is_none());
            if is_foreign_type && ops::find(&member.text).is_some() {
                return Err(name.loc.error(format!("operations need no `{name}::` before them")));
            }
            if is_element && DType::named(&name.text).is_none() {
                return Err(member
                    .loc
                    .error(format!("there is no function `{name}::{member}`"))
                    .help(format!(
                        "a bare number takes the type that it meets, or write `1 as {name}`"
                    )));
            }
            if ["crate", "super", "self"].contains(&&*name.text) {
                return Err(name.loc.error("a graph cannot follow a path").help(format!(
                    "if `{member}` is a graph function, import it with `use` inside the block"
                )));
            }
            let (owner, given) = self.struct_path(path, hint.clone())?;
            let function = self.find_method(owner, member)?;
            let owner = given.map(|given| Ty::Struct(owner, given));
            let stated = Stated { owner, elements: Vec::new(), hint };
            return self.call_function(function, member, stated, arguments, None);
        }
        let elements = self.stated_elements(path)?;
        let variable = self.scope.find(&name.text).map(|slot| self.scope.get(slot));
        if let Some(function) = variable.filter(Val::is_function) {
            self.scope.mention(&name.text);
            self.hint = None;
            return self.call_variable(name, &function, arguments, hint);
        }
        self.call_by_name(name, Stated { owner: None, elements, hint }, arguments, None)
    }

    /// The types in `name::<..>`, which are one for each element type of the function, or none.
    fn stated_elements(&self, Path { name, arguments, .. }: &Path) -> Result<Vec<DType>> {
        let Some(first) = arguments.first() else { return Ok(Vec::new()) };
        let generics = match self.program.item(self.unit, &name.text) {
            Some(Item::Function(id)) => &self.program.function(id).generics[..],
            _ => &[],
        };
        let bounded = generics.iter().filter_map(|generic| match generic.kind {
            GenericKind::Element(bound) => Some((name, &generic.name, bound)),
            _ => None,
        });
        let bounded: Vec<_> = bounded.collect();
        if bounded.len() != arguments.len() {
            let rest = match bounded.len() {
                0 => "it has no `::<>`".into(),
                count => format!(
                    "its `::<>` holds only {}",
                    counted(count, "element type", "element types")
                ),
            };
            return Err(first
                .loc
                .error(format!("`{name}` takes its sizes from its arguments, so {rest}")));
        }
        let elements =
            arguments.iter().zip(bounded).map(|(ty, generic)| self.element_argument(ty, generic));
        elements.filter_map(|element| element.map(Element::known).transpose()).collect()
    }

    fn call_by_name(
        &mut self,
        name: &Name,
        stated: Stated,
        arguments: &'g [ast::Argument],
        receiver: Option<Argument<'g>>,
    ) -> Result<Val<'g>> {
        match (self.program.item(self.unit, &name.text), ops::find(&name.text)) {
            (Some(Item::Function(function)), _) => {
                self.call_function(function, name, stated, arguments, receiver)
            }
            (Some(Item::Broken), _) => Err(Diagnostic::silent()),
            (Some(Item::Struct(_)), _) => Err(name
                .loc
                .error(format!("`{name}` is a struct: build it with `{name} {{ .. }}`"))),
            (_, Some(operation)) => self.call_operation(operation, name, arguments, receiver),
            _ => Err(self.unknown_function(name)),
        }
    }

    fn unknown_function(&self, name: &Name) -> Diagnostic {
        let error = ops::unknown(name, self.program.item_names(self.unit));
        match (self.scope.find(&name.text).map(|slot| self.scope.get(slot)), &self.own) {
            (Some(Val::Struct(..)), _) => error
                .headline(format!("`{name}` is a struct's value, which cannot be called"))
                .help(format!("call one of its functions, as in `{name}.forward(x)`")),
            (Some(Val::Mistake(mistake)), _) => mistake,
            (_, Some(Ty::Struct(owner, _)))
                if self.program.method(*owner, &name.text).is_some() =>
            {
                error.help(format!("write `self.{name}(..)` or `Self::{name}(..)`"))
            }
            _ => error,
        }
    }

    /// `x.f(..)`, where `arguments` begin with `x`.
    pub(crate) fn method(
        &mut self,
        name: &Name,
        arguments: &'g [ast::Argument],
    ) -> Result<Val<'g>> {
        let written = &arguments[0].value;
        if let Some(module) =
            written.as_name().filter(|module| self.scope.find(&module.text).is_none())
            && let Some(error) = ops::habits::prefixed(module, name)
        {
            return Err(error);
        }
        let receiver = self.receiver(name, written)?;
        self.observe(name.ident.span(), &receiver.value);
        match receiver.value {
            Val::Struct(owner, ..)
                if self.program.method(owner, &name.text).is_some() || self.is_unknown(name) =>
            {
                let function = self.find_method(owner, name)?;
                let first = self.program.function(function).parameters.first();
                if first.is_none_or(|first| &*first.name.text != "self") {
                    let owner = &self.program.structure(owner).name;
                    return Err(name
                        .loc
                        .error(format!("`{name}` takes no `self`"))
                        .help(format!("write `{owner}::{name}(..)`")));
                }
                self.call_function(function, name, Stated::default(), arguments, Some(receiver))
            }
            Val::List(..) | Val::Items(..) if &*name.text == "push" => {
                self.push_method(name, arguments)
            }
            Val::List(ListKind::Packed, ..) if self.is_unknown(name) => Err(name
                .loc
                .error(format!(
                    "{} may be any struct, so it has no function `{name}`",
                    receiver.label
                ))
                .help(format!(
                    "take a function as a parameter, as in `{name}: fn(f64[N]) -> f64[N]`"
                ))),
            _ => self.call_by_name(name, Stated::default(), arguments, Some(receiver)),
        }
    }

    /// The value before `.name(..)`. If the call will take it as a place, which evaluates its
    /// indices, this gives only its type and does nothing.
    fn receiver(&mut self, name: &Name, written: &'g ast::Expr) -> Result<Argument<'g>> {
        let evaluate = |this: &mut Self| this.evaluate(written, "its first argument");
        if written_path(written).is_some_and(|path| path.iter().any(|step| step == "[]")) {
            let receiver = self.rehearse(evaluate)?;
            let function = match (&receiver.value, self.program.item(self.unit, &name.text)) {
                (Val::List(..) | Val::Items(..), _) if &*name.text == "push" => {
                    return Ok(receiver);
                }
                (&Val::Struct(owner, ..), _)
                    if self.program.method(owner, &name.text).is_some() =>
                {
                    self.program.method(owner, &name.text)
                }
                (_, Some(Item::Function(function))) => Some(function),
                _ => None,
            };
            let first = function.and_then(|id| self.program.function(id).parameters.first());
            if first.is_some_and(|first| first.in_place) {
                return Ok(receiver);
            }
        }
        evaluate(self)
    }

    fn is_unknown(&self, name: &Name) -> bool {
        self.program.item(self.unit, &name.text).is_none() && ops::find(&name.text).is_none()
    }

    pub(crate) fn find_method(&self, owner: ItemId, name: &Name) -> Result<ItemId> {
        let ast::Struct { name: structure, fields, .. } = self.program.structure(owner);
        let Some(function) = self.program.method(owner, &name.text) else {
            let error = name.loc.error(format!("`{structure}` has no function `{name}`"));
            return Err(match fields.iter().any(|field| field.name.text == name.text) {
                true => error.help(format!(
                    "`{name}` is a field: leave out the brackets, or call a layer as `{name}.forward(x)`"
                )),
                false => error.suggest(&name.text, self.program.method_names(owner)),
            });
        };
        let member = (owner, &self.program.function(function).header);
        self.program.require_visible(self.unit, member, || {
            name.loc.error(format!("`{structure}::{name}` is private"))
        })?;
        Ok(function)
    }

    fn call_function(
        &mut self,
        id: ItemId,
        name: &Name,
        stated: Stated,
        written: &'g [ast::Argument],
        receiver: Option<Argument<'g>>,
    ) -> Result<Val<'g>> {
        let function = self.program.function(id);
        if function.is_unreadable {
            return Err(Diagnostic::silent());
        }
        let passed = self.pass_arguments(id, name, written, receiver)?;
        self.call_with(id, name, stated, &passed)
    }

    /// Calls a graph function with an argument for each parameter.
    pub(crate) fn call_with(
        &mut self,
        id: ItemId,
        name: &Name,
        stated: Stated,
        passed: &[Passed<'g>],
    ) -> Result<Val<'g>> {
        let function = self.program.function(id);
        let arguments: Vec<_> = passed.iter().map(|passed| passed.argument.clone()).collect();
        self.blame(name.loc, name);
        let structure =
            self.program.owner(id).map(|id| self.program.structure(id).name.text.clone());
        self.graph.set_site(Site { owner: structure, ..Site::clone(&self.graph.site()) }.into());
        self.operate(&arguments, |this| {
            let heading = |error: Diagnostic| error.note(format!("it is `{}`", function.heading));
            let (key, choices) = this.choose_instance(id, &stated, &arguments).map_err(heading)?;
            let instance = this.program.instance(key)?;
            instance.caller.get_or_init(|| name.loc);
            this.invoke(&instance, stated.owner, passed, &choices).map_err(heading)
        })
    }

    /// Evaluates arguments in the order written, and returns them in the order of the parameters.
    fn pass_arguments(
        &mut self,
        id: ItemId,
        name: &Name,
        written: &'g [ast::Argument],
        mut receiver: Option<Argument<'g>>,
    ) -> Result<Vec<Passed<'g>>> {
        let parameters = &self.program.function(id).parameters;
        if written.len() != parameters.len() {
            let hidden = usize::from(receiver.is_some() && !parameters.is_empty());
            let (wanted, given) = (
                counted(parameters.len() - hidden, "argument", "arguments"),
                written.len() - hidden,
            );
            return Err(name.loc.error(format!("`{name}` takes {wanted}, but has {given}")));
        }
        let positions = ops::arrange(
            name,
            &parameters.iter().map(|p| &*p.name.text).collect::<Vec<_>>(),
            written,
        )?;
        let has_receiver = receiver.is_some();
        let mut passed: Vec<_> = parameters.iter().map(|_| None).collect();
        for (ast::Argument { value, .. }, &position) in written.iter().zip(&positions) {
            let (parameter, evaluated) = (&parameters[position], receiver.take());
            if !parameter.is_lent() {
                let evaluated = match evaluated {
                    None if self.program.is_function_type(id.unit, &parameter.ty) => self
                        .named_function(value)?
                        .map(|function| Argument::written(function, value, "the function")),
                    evaluated => evaluated,
                };
                let argument = evaluated
                    .map_or_else(|| self.evaluate(value, &format!("`{}`", parameter.name)), Ok)?;
                passed[position] = Some(Passed { argument, lent: None });
            }
        }
        let beside: Vec<_> = written.iter().flat_map(|written| places_in(&written.value)).collect();
        // A `&mut` is taken last, so that it sees what the other arguments did.
        for (index, (ast::Argument { value, .. }, &position)) in
            written.iter().zip(&positions).enumerate()
        {
            if passed[position].is_some() {
                continue;
            }
            let is_marked = matches!(value.kind, ExprKind::Borrow { mutable: true, .. })
                || (index == 0 && has_receiver);
            let (argument, lent) = self.lend_argument(name, value, is_marked, &beside)?;
            passed[position] = Some(Passed { argument, lent: Some(lent) });
        }
        Ok(passed.into_iter().flatten().collect())
    }

    /// Takes what `value` names for the function `name`. It may overlap nothing `beside` it.
    fn lend_argument(
        &mut self,
        name: &Name,
        value: &'g ast::Expr,
        is_marked: bool,
        beside: &[&ast::Expr],
    ) -> Result<(Argument<'g>, Lent<'g>)> {
        if let Some(parts) = lent_tuple(value) {
            let lend = |part| self.lend_argument(name, part, true, beside);
            let (parts, lent): (Vec<_>, _) = parts.iter().map(lend).collect::<Result<_>>()?;
            let tuple = Val::tuple(parts.into_iter().map(|part| part.value));
            return Ok((Argument::written(tuple, value, "the tuple"), Lent::Tuple(lent)));
        }
        let (place, old) = self.place(value)?;
        if !is_marked && self.scope.variable(place.slot).access != Access::Borrowed {
            return Err(value
                .loc
                .error(format!("`{name}` changes {}, so pass it with `&mut`", place.label)));
        }
        let own = written_path(value).unwrap_or_default();
        let overlaps = |other: &&&ast::Expr| {
            written_path(other).is_some_and(|path| path.iter().zip(&own).all(|(a, b)| a == b))
        };
        if let Some(other) =
            beside.iter().filter(|other| !std::ptr::eq(**other, value)).find(overlaps)
        {
            let error = other
                .loc
                .error(format!("this overlaps {}, which `{name}` takes as `&mut`", place.label));
            return Err(error.help("pass a copy: name it with `let` first"));
        }
        self.release(&place, &old)?;
        let argument = self.argument(self.viewed(&place, &old), place.label.clone(), value.loc);
        Ok((argument, Lent::Place(place, old)))
    }
}

/// The parts of `&mut (a, b)`.
fn lent_tuple(value: &ast::Expr) -> Option<&[ast::Expr]> {
    let ExprKind::Borrow { mutable: true, place } = &value.kind else { return None };
    let ExprKind::Tuple(parts) = &place.kind else { return None };
    Some(parts)
}

/// The expressions in an argument that may each name a place.
fn places_in(value: &ast::Expr) -> Vec<&ast::Expr> {
    lent_tuple(value)
        .map_or_else(|| vec![value], |parts| parts.iter().flat_map(places_in).collect())
}

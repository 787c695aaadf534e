//! Calls to graph functions.

use super::checker::Checker;
use super::conform::{Matching, Mode};
use super::function::Instance;
use super::ops;
use super::place::{Place, written_path};
use super::program::{Item, ItemId};
use super::scope::Access;
use super::ty::{ListKind, Ty};
use super::value::{Argument, Val};
use crate::diagnostic::{Diagnostic, Result, counted};
use crate::ir::Op;
use crate::parse::ast::{self, Axis, ExprKind, GenericKind, Name, Path, TypeKind};
use crate::size::Size;
use std::rc::Rc;

/// An argument, and where its new value goes if it is a `&mut`.
struct Passed<'g> {
    argument: Argument<'g>,
    place: Option<(Place, Val<'g>)>,
}

impl<'g> Checker<'g> {
    pub(super) fn call(
        &mut self,
        path: &Path,
        arguments: &'g [ast::Argument],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let name = &path.name;
        if let Some(member) = &path.member {
            if arguments.is_empty() && (&*name.text, &*member.text) == ("Vec", "new") {
                return Ok(Val::Items(ListKind::Vec, [].into()));
            }
            let (owner, given) = self.struct_path(path, hint)?;
            let function = self.find_method(owner, member)?;
            return self.call_function(
                function,
                member,
                given.map(|given| Ty::Struct(owner, given)),
                arguments,
                None,
            );
        }
        if let Some(argument) = path.arguments.first() {
            return Err(argument.loc.error(format!(
                "`{name}` takes its sizes from its arguments, so it has no `::<>`"
            )));
        }
        self.call_by_name(name, arguments, None)
    }

    fn call_by_name(
        &mut self,
        name: &Name,
        arguments: &'g [ast::Argument],
        receiver: Option<Argument<'g>>,
    ) -> Result<Val<'g>> {
        match (self.program.item(self.unit, &name.text), ops::find(&name.text)) {
            (Some(Item::Function(function)), _) => {
                self.call_function(function, name, None, arguments, receiver)
            }
            (Some(Item::Broken), _) => Err(Diagnostic::silent()),
            (Some(Item::Struct(_)), _) => Err(name
                .loc
                .error(format!("`{name}` is a struct: build it with `{name} {{ .. }}`"))),
            (_, Some(operation)) => self.call_operation(operation, name, arguments, receiver),
            _ => Err(ops::unknown(name, self.program.item_names(self.unit))),
        }
    }

    /// `x.f(..)`, where `arguments` begin with `x`.
    pub(super) fn method(
        &mut self,
        name: &Name,
        arguments: &'g [ast::Argument],
    ) -> Result<Val<'g>> {
        let written = &arguments[0].value;
        if let Some(module) =
            written.as_name().filter(|module| self.scope.find(&module.text).is_none())
            && ["np", "tf", "torch", "jnp", "F"].contains(&&*module.text)
        {
            return Err(module.loc.error(format!("operations need no `{module}.` before them")));
        }
        let receiver = self.evaluate(written, "its first argument")?;
        match receiver.value {
            Val::Struct(owner, ..)
                if self.program.method(owner, &name.text).is_some() || self.is_unknown(name) =>
            {
                let function = self.find_method(owner, name)?;
                if self
                    .program
                    .function(function)
                    .parameters
                    .first()
                    .is_none_or(|first| &*first.name.text != "self")
                {
                    let owner = &self.program.structure(owner).name;
                    return Err(name
                        .loc
                        .error(format!("`{name}` takes no `self`"))
                        .help(format!("write `{owner}::{name}(..)`")));
                }
                self.call_function(function, name, None, arguments, Some(receiver))
            }
            Val::List(..) | Val::Items(..) if &*name.text == "push" => {
                self.push_method(name, arguments)
            }
            _ => self.call_by_name(name, arguments, Some(receiver)),
        }
    }

    fn is_unknown(&self, name: &Name) -> bool {
        self.program.item(self.unit, &name.text).is_none() && ops::find(&name.text).is_none()
    }

    fn find_method(&self, owner: ItemId, name: &Name) -> Result<ItemId> {
        let structure = &self.program.structure(owner).name;
        let Some(function) = self.program.method(owner, &name.text) else {
            return Err(name
                .loc
                .error(format!("`{structure}` has no function `{name}`"))
                .suggest(&name.text, self.program.method_names(owner)));
        };
        let member = (owner, &self.program.function(function).header);
        self.program.require_visible(self.unit, member, || {
            name.loc.error(format!("`{structure}::{name}` is private"))
        })?;
        Ok(function)
    }

    fn push_method(&mut self, name: &Name, arguments: &'g [ast::Argument]) -> Result<Val<'g>> {
        let [list, item] = arguments else {
            return Err(name.loc.error("`push` takes one argument"));
        };
        let item = self.evaluate(&item.value, "the new element")?;
        let (place, old) = self.place(&list.value)?;
        self.blame(name.loc, name);
        self.release(&place, &old)?;
        let longer = match &old {
            Val::Items(ListKind::Array(_) | ListKind::Vec, items) => {
                Val::array(items.iter().cloned().chain([item.value]))
            }
            Val::List(ListKind::Vec, element, list) if **element != Ty::Never => {
                let item = self.conform(item.value, element, &item.label)?;
                Val::List(ListKind::Vec, element.clone(), self.push(*list, &item, element))
            }
            _ => {
                let error = self.error(format!(
                    "needs a `Vec` of a known type, but {} is {}",
                    place.label,
                    self.show(&old)
                ));
                return Err(error.help("declare it, as in `let mut rows: Vec<f32[?]> = [];`"));
            }
        };
        self.store(&place, &old, Argument { value: longer, label: item.label, loc: item.loc })
            .map(|()| Val::unit())
    }

    /// `owner` is the type that was written before `::`.
    fn call_function(
        &mut self,
        id: ItemId,
        name: &Name,
        owner: Option<Ty>,
        written: &'g [ast::Argument],
        receiver: Option<Argument<'g>>,
    ) -> Result<Val<'g>> {
        let passed = self.pass_arguments(self.program.function(id), name, written, receiver)?;
        let arguments: Vec<_> = passed.iter().map(|passed| passed.argument.clone()).collect();
        self.blame(name.loc, name);
        self.operate(&arguments, |this| {
            let ranks = this.pack_ranks(this.program.function(id), &arguments);
            let instance = this.program.instance(id, ranks)?;
            instance.caller.get_or_init(|| name.loc);
            this.invoke(&instance, owner, &passed)
        })
    }

    /// Evaluates arguments in the order written, and returns them in the order of the parameters.
    fn pass_arguments(
        &mut self,
        function: &ast::Function,
        name: &Name,
        written: &'g [ast::Argument],
        mut receiver: Option<Argument<'g>>,
    ) -> Result<Vec<Passed<'g>>> {
        let parameters = &function.parameters;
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
            if !parameter.in_place
                || matches!(&parameter.ty.kind, TypeKind::Named(ty, _) if &*ty.text == "Rng")
            {
                let argument = evaluated
                    .map_or_else(|| self.evaluate(value, &format!("`{}`", parameter.name)), Ok)?;
                passed[position] = Some(Passed { argument, place: None });
            }
        }
        // A `&mut` is taken last, so that it sees what the other arguments did.
        for (index, (ast::Argument { value, .. }, &position)) in
            written.iter().zip(&positions).enumerate()
        {
            if passed[position].is_some() {
                continue;
            }
            let (place, old) = self.place(value)?;
            let is_lent = matches!(value.kind, ExprKind::Borrow { mutable: true, .. })
                || (index == 0 && has_receiver);
            if !is_lent && self.scope.variable(place.slot).access != Access::Borrowed {
                return Err(value
                    .loc
                    .error(format!("`{name}` changes {}, so pass it with `&mut`", place.label)));
            }
            let own = written_path(value).unwrap_or_default();
            let overlaps = |other: &&ast::Argument| {
                written_path(&other.value)
                    .is_some_and(|path| path.iter().zip(&own).all(|(a, b)| a == b))
            };
            if let Some(other) =
                written.iter().filter(|other| !std::ptr::eq(&other.value, value)).find(overlaps)
            {
                let error = other.value.loc.error(format!(
                    "this overlaps {}, which `{name}` takes as `&mut`",
                    place.label
                ));
                return Err(error.help("pass a copy: name it with `let` first"));
            }
            self.release(&place, &old)?;
            let argument = self.argument(self.viewed(&place, &old), place.label.clone(), value.loc);
            passed[position] = Some(Passed { argument, place: Some((place, old)) });
        }
        Ok(passed.into_iter().flatten().collect())
    }

    /// How many axes each `..S` of a function has, for these arguments.
    fn pack_ranks(&self, function: &ast::Function, arguments: &[Argument<'g>]) -> Vec<usize> {
        fn rank(pack: &str, written: &ast::Type, ty: &Ty) -> Option<usize> {
            let inside = |parts: &[ast::Type]| {
                parts.iter().zip(ty.parts()).find_map(|(written, ty)| rank(pack, written, ty))
            };
            match (&written.kind, ty) {
                (TypeKind::Tensor(_, axes), Ty::Tensor { shape, .. }) => {
                    let mut packs = axes.iter().filter_map(|axis| {
                        if let Axis::Many(name) = axis { Some(&*name.text) } else { None }
                    });
                    (packs.next()? == pack && packs.next().is_none())
                        .then(|| (shape.len() + 1).saturating_sub(axes.len()))
                }
                (TypeKind::Array(element, _), _) => inside(std::slice::from_ref(element)),
                (TypeKind::Tuple(parts) | TypeKind::Named(_, parts), _) => inside(parts),
                _ => None,
            }
        }
        let packs = function.generics.iter().filter(|generic| generic.kind == GenericKind::Axes);
        let found = packs.map(|pack| {
            let mut pairs = function.parameters.iter().zip(arguments);
            pairs.find_map(|(parameter, argument)| {
                rank(&pack.name.text, &parameter.ty, &self.type_of(&argument.value))
            })
        });
        found.map(Option::unwrap_or_default).collect()
    }

    fn invoke(
        &mut self,
        instance: &Rc<Instance>,
        owner: Option<Ty>,
        passed: &[Passed<'g>],
    ) -> Result<Val<'g>> {
        let mut matching = Matching::new(&[&instance.sizes[..], &instance.trees].concat());
        if let (Some(given), Some(own)) = (owner, &instance.own) {
            matching.relate(own, &given, "the struct").ok_or_else(|| {
                self.error(format!("is defined only for {}", self.show_type(own)))
            })?;
        }
        let mut values = Vec::new();
        for (Passed { argument, .. }, ty) in passed.iter().zip(&instance.parameters) {
            values.push(self.fit(&mut matching, argument.value.clone(), ty, &argument.label)?);
        }
        self.bind_from_rows(&mut matching, &|_| 0.into())?;
        self.require_bound(&matching, instance)?;
        self.verify(&mut matching, Mode::Check)?;
        let (result, updated) = self.perform_call(instance, &matching, values)?;
        for ((place, old), value) in
            passed.iter().filter_map(|passed| passed.place.as_ref()).zip(updated)
        {
            let value = self.unpacked(value)?;
            self.store(place, old, self.argument(value, place.label.clone(), self.loc))?;
        }
        self.unpacked(result)
    }

    pub(super) fn require_bound(&self, matching: &Matching, instance: &Instance) -> Result<()> {
        let Some(&name) = matching.unbound().first() else { return Ok(()) };
        let error =
            self.error(format!("cannot tell `{}` from its arguments", self.graph.describe(name)));
        Err(match &instance.own {
            Some(own @ Ty::Struct(id, _)) if own.symbols().contains(&name) => error.help(format!(
                "write `{}::<..>::{}(..)`",
                self.program.structure(*id).name,
                self.operation()
            )),
            _ => error.help("let it stand alone on some axis, or add a parameter `n: dim<N>`"),
        })
    }

    /// Calls with values that fit the parameters. Returns the result, and each `&mut`'s new value.
    pub(super) fn perform_call(
        &mut self,
        instance: &Rc<Instance>,
        matching: &Matching,
        values: Vec<Val<'g>>,
    ) -> Result<(Val<'g>, Vec<Val<'g>>)> {
        let (result, open) = self.program.result(instance, self.loc)?;
        let mut inputs = Vec::new();
        for (value, ty) in values.into_iter().zip(&instance.parameters) {
            inputs.extend(self.retype(value, &matching.apply(ty), "an argument")?.leaves());
        }
        let sizes: Vec<Size> = instance
            .sizes
            .iter()
            .map(|name| self.named_if_long(matching.bindings.sizes[name].clone()))
            .collect();
        let function = self.program.function(instance.item);
        let updated = function
            .parameters
            .iter()
            .zip(&instance.parameters)
            .filter(|(p, ty)| p.in_place && **ty != Ty::Generator);
        let outputs =
            Ty::Tuple([result].into_iter().chain(updated.map(|(_, ty)| ty.clone())).collect());
        let outputs = matching.apply(&outputs).map_sizes(&mut |size| match size
            .mentions(|symbol| open.contains(&symbol))
        {
            true => size.clone(),
            false => self.named_if_long(size.clone()),
        });
        let (graph, origin) = (self.graph, format!("is decided inside `{}`", function.name));
        let outputs = self.receive(&outputs, &open, &origin, |outputs| {
            graph.add(Op::Call(instance.id, sizes), &inputs, outputs, Vec::new());
        })?;
        Ok((outputs.parts()[0].clone(), outputs.parts()[1..].to_vec()))
    }
}

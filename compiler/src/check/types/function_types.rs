//! Fitting a closure, or any other function, to a type such as `fn(f64[P]) -> f64[M]`.

use super::coerce::Mode;
use super::ty::Ty;
use super::unify::Matching;
use crate::check::checker::Checker;
use crate::check::values::callable::Callable;
use crate::check::values::value::Val;
use crate::diagnostic::{Diagnostic, Result, counted};
use crate::ir::{Node, Op, Type};
use crate::size::{Size, Symbol};
use std::mem::take;
use std::rc::Rc;

impl<'g> Checker<'g> {
    /// Checks `function` for arguments of these types, as a region of the caller. Its result binds
    /// the names that nothing else has.
    pub(crate) fn fit_function(
        &mut self,
        m: &mut Matching<'g>,
        function: &Val<'g>,
        types: &[Ty],
        label: &str,
    ) -> Result<Val<'g>> {
        let applied = |m: &Matching| types.iter().map(|ty| m.apply(ty)).collect::<Rc<[Ty]>>();
        let is_settled = types.iter().all(|ty| m.first_unbound(ty).is_none());
        if is_settled && matches!(function, Val::Function(own, _) if *own == applied(m)) {
            return Ok(function.clone());
        }
        // What the other arguments have noted must not be checked inside the function.
        let pending = (take(&mut m.pairs), take(&mut m.naturals), take(&mut m.loose));
        let unbound = m.unbound();
        self.bind_parameter_names(m, function, &types[..types.len() - 1], label)?;
        let (mut region, ends) = self.region(|this| this.function_body(m, function, types, label));
        (region.parameters, region.results) = ends?.map(|nodes| Node::values(&nodes)).into();
        if region.captured().iter().any(|&value| self.graph.type_of(value) == Type::Generator) {
            return Err(self
                .error(format!("cannot take {label}, which draws from an `Rng` that it captures"))
                .help(
                    "make the generator a parameter of it, as in `fn(&mut Rng, f32[N]) -> f32`",
                ));
        }
        region.forget_uses();
        (m.pairs, m.naturals, m.loose) = pending;
        for name in unbound {
            let subject = format!("`{}`", self.graph.describe(name));
            m.naturals.extend(m.bindings.sizes.get(&name).map(|size| (size.clone(), subject)));
        }
        let node = self.graph.declare(Type::Function);
        self.graph.add(Op::Closure, &[], &[node], vec![region]);
        Ok(Val::Function(applied(m), node))
    }

    /// Requires a size for each name in `parameters`. The function's own types may give some.
    fn bind_parameter_names(
        &mut self,
        m: &mut Matching<'g>,
        function: &Val<'g>,
        parameters: &[Ty],
        label: &str,
    ) -> Result<()> {
        let own = self.parameter_types(function)?;
        if let Some(own) = own.as_ref().filter(|own| own.len() != parameters.len()) {
            let wanted = counted(parameters.len(), "argument", "arguments");
            return Err(
                self.error(format!("needs {label} to take {wanted}, but it takes {}", own.len()))
            );
        }
        for (wanted, own) in parameters.iter().zip(own.unwrap_or_default()) {
            if let Some(own) = own.filter(|_| m.first_unbound(wanted).is_some()) {
                // A type that does not fit is reported when the function is given its arguments.
                let _ = m.relate(wanted, &own, label);
            }
        }
        m.solve();
        let Some(name) = parameters.iter().find_map(|ty| m.first_unbound(ty)) else {
            return Ok(());
        };
        Err(self
            .error(format!("cannot tell `{}` from its arguments", self.graph.describe(name)))
            .help("pass a closure whose parameters have types, as in `|x: f64[3]| ..`"))
    }

    /// What is written of the parameters of a closure, or of a function that has a type.
    pub(crate) fn parameter_types(
        &mut self,
        function: &Val<'g>,
    ) -> Result<Option<Vec<Option<Ty>>>> {
        let closure = match function {
            Val::Function(types, _) => {
                return Ok(Some(types[..types.len() - 1].iter().cloned().map(Some).collect()));
            }
            Val::Callable(callable) => match **callable {
                Callable::Closure(closure, _) => closure,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let written = closure.parameters.iter().map(|(_, ty)| ty.as_ref());
        let types = written.map(|ty| ty.map(|ty| self.written_type(ty)).transpose());
        types.collect::<Result<_>>().map(Some).map_err(Diagnostic::sealed)
    }

    /// Calls `function` with new values of these types. Returns their leaves, and its result.
    pub(crate) fn call_with_types(
        &mut self,
        m: &mut Matching<'g>,
        function: &Val<'g>,
        parameters: &[Ty],
        hint: Option<Ty>,
    ) -> Result<(Vec<Node<'g>>, Val<'g>)> {
        let (loc, site) = (self.loc, self.graph.site());
        let origin = format!("comes from `{}`, where it may be anything", self.operation());
        let (mut leaves, mut arguments) = (Vec::new(), Vec::new());
        for (position, ty) in parameters.iter().enumerate() {
            let value = self.receive(ty, &[], &origin, |own| leaves.extend(own))?;
            self.note_function_end(m, position, &value);
            let value = self.unpacked(value)?;
            arguments.push(self.argument(value, format!("argument {}", position + 1), loc));
        }
        let result = self.call_value(function, &arguments, hint);
        self.loc = loc;
        self.graph.set_site(site);
        Ok((leaves, result?))
    }

    /// Builds the region of a function. Returns its parameters and its results.
    fn function_body(
        &mut self,
        m: &mut Matching<'g>,
        function: &Val<'g>,
        types: &[Ty],
        label: &str,
    ) -> Result<[Vec<Node<'g>>; 2]> {
        let (result, parameters) = types.split_last().expect("a function has a result");
        let parameters: Vec<_> = parameters.iter().map(|ty| m.apply(ty)).collect();
        let (first_local, unbound) = (self.graph.next_symbol(), m.unbound());
        let hint = Some(m.apply(result));
        let (leaves, value) = self.call_with_types(m, function, &parameters, hint)?;
        let label = format!("the result of {label}");
        let value = self.fit(m, value, result, &label)?;
        m.solve();
        for name in unbound {
            self.require_outer(m, name, first_local, &label)?;
        }
        self.verify(m, Mode::Check)?;
        let value = self.retype(value, &m.apply(result), &label)?;
        self.note_function_end(m, parameters.len(), &value);
        Ok([leaves, value.leaves()])
    }

    /// Tells float inference of a parameter or the result, by its position in the function's type.
    /// Its floats are as written, but for those of the callee's `T`, which the body may yet widen.
    fn note_function_end(&mut self, m: &mut Matching<'g>, position: usize, value: &Val<'g>) {
        let mut written = value.leaves();
        if let Some((function, choices)) = &m.declared_function {
            let ty = &function.parts()[position];
            let generic = Node::values(&self.tie_elements(choices, &[(ty, value)]));
            written.retain(|leaf| !generic.contains(&leaf.value));
            m.function_ends.push((ty.clone(), value.clone()));
        }
        self.floats.note_written(&written);
    }

    /// The callee is given `name` before it calls the function, so what the function's result has
    /// bound it to must be known outside.
    fn require_outer(
        &self,
        m: &mut Matching<'g>,
        name: Symbol,
        first_local: u32,
        label: &str,
    ) -> Result<()> {
        let local = |size: &Size| size.find_symbol(|at| at.id >= first_local && !size.has_holes());
        let mut found = None;
        let mut outer = |size: &Size| {
            let size = if local(size).is_some() { self.facts.resolve(size) } else { size.clone() };
            found = found.or(local(&size));
            size
        };
        m.bindings.sizes.entry(name).and_modify(|size| *size = outer(size));
        m.bindings.trees.entry(name).and_modify(|tree| *tree = tree.map_sizes(&mut outer));
        let Some(symbol) = found else { return Ok(()) };
        let (name, origin) = (self.graph.describe(name), self.graph.describe(symbol));
        Err(self
            .error(format!("needs `{name}` to be known before the call, but only {label} gives it"))
            .note(format!("that size {origin}"))
            .help("fix it with `set_shape`, or write `?` for it in the function's type"))
    }
}

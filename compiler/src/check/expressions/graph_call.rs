//! Calling a graph function with evaluated arguments: binding its names, and taking its results.

use crate::check::checker::Checker;
use crate::check::items::function::Instance;
use crate::check::types::coerce::Mode;
use crate::check::types::instantiate::Choices;
use crate::check::types::ty::Ty;
use crate::check::types::unify::{Matching, Pair};
use crate::check::values::value::{Argument, Val};
use crate::check::variables::place::Place;
use crate::diagnostic::Result;
use crate::ir::{Handover, Op};
use crate::parse::ast;
use crate::size::Size;
use std::rc::Rc;

/// An argument, and where its new value goes if it is a `&mut`.
pub(crate) struct Passed<'g> {
    pub argument: Argument<'g>,
    pub lent: Option<Lent<'g>>,
}

/// What a `&mut` argument names.
pub(crate) enum Lent<'g> {
    /// With the value at the end of its path.
    Place(Place, Val<'g>),
    /// `&mut (a, b)`.
    Tuple(Vec<Lent<'g>>),
}

impl<'g> Checker<'g> {
    pub(crate) fn invoke(
        &mut self,
        instance: &Rc<Instance>,
        owner: Option<Ty>,
        passed: &[Passed<'g>],
        choices: &Choices,
    ) -> Result<Val<'g>> {
        let mut matching = Matching::new(&[&instance.sizes[..], &instance.trees].concat());
        if let (Some(given), Some(own)) = (owner, &instance.own) {
            matching.relate(own, &given, "the struct").ok_or_else(|| {
                self.error(format!("is defined only for {}", self.show_type(own)))
            })?;
        }
        let mut values = Vec::new();
        for (Passed { argument, .. }, ty) in passed.iter().zip(&instance.parameters) {
            values.push(match ty {
                Ty::Function(_) => Val::Never,
                _ => self.fit(&mut matching, argument.value.clone(), ty, &argument.label)?,
            });
        }
        self.bind_from_rows(&mut matching, &|_| 0.into())?;
        if instance.takes_function() {
            self.fit_functions(&mut matching, (instance, choices), passed, &mut values)?;
        }
        self.require_bound(&matching, instance)?;
        self.verify(&mut matching, Mode::Check)?;
        let (result, updated) = self.perform_call(instance, &matching, values, choices)?;
        for (lent, value) in passed.iter().filter_map(|passed| passed.lent.as_ref()).zip(updated) {
            self.store_lent(lent, value)?;
        }
        self.unpacked(result)
    }

    fn store_lent(&mut self, lent: &Lent<'g>, value: Val<'g>) -> Result<()> {
        let value = self.unpacked(value)?;
        match lent {
            Lent::Place(place, old) => {
                let value = self.argument(value, format!("the new {}", place.label), self.loc);
                self.store(place, old, value, Some(Handover::Updated))
            }
            Lent::Tuple(parts) => (parts.iter().zip(value.parts()))
                .try_for_each(|(lent, part)| self.store_lent(lent, part.clone())),
        }
    }

    /// Fits the arguments that are functions, once the others have been. Each waits for those whose
    /// results give the sizes of its parameters.
    fn fit_functions(
        &mut self,
        matching: &mut Matching<'g>,
        (instance, choices): (&Instance, &Choices),
        passed: &[Passed<'g>],
        values: &mut [Val<'g>],
    ) -> Result<()> {
        let (parameters, declared) = (&instance.parameters, self.program.declared(instance.item)?);
        let mut waiting: Vec<_> =
            (0..values.len()).filter(|&i| parameters[i].is_function()).collect();
        while !waiting.is_empty() {
            // The body of a closure may rely on the checks so far.
            matching.solve();
            let pairs = std::mem::take(&mut matching.pairs).into_iter();
            let is_open = |pair: &Pair| pair.wanted.mentions(|name| matching.is_unbound(name));
            let (open, settled): (Vec<_>, _) = pairs.partition(is_open);
            let loose = std::mem::take(&mut matching.loose);
            matching.pairs = settled;
            self.verify(matching, Mode::Check)?;
            (matching.pairs, matching.loose) = (open, loose);

            let is_ready = |&position: &usize| {
                let mut given = parameters[position].parts().iter().rev().skip(1);
                given.all(|ty| matching.first_unbound(ty).is_none())
            };
            let next = waiting.remove(waiting.iter().position(is_ready).unwrap_or(0));
            let argument = &passed[next].argument;
            matching.declared_function = Some((declared.parameters[next].clone(), choices.clone()));
            values[next] =
                self.fit(matching, argument.value.clone(), &parameters[next], &argument.label)?;
            if let Some(name) = argument.expr.and_then(ast::Expr::as_name) {
                self.observe_function(name, self.type_of(&values[next]));
            }
        }
        matching.solve();
        Ok(())
    }

    pub(crate) fn require_bound(&self, matching: &Matching, instance: &Instance) -> Result<()> {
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
    pub(crate) fn perform_call(
        &mut self,
        instance: &Rc<Instance>,
        matching: &Matching<'g>,
        values: Vec<Val<'g>>,
        choices: &Choices,
    ) -> Result<(Val<'g>, Vec<Val<'g>>)> {
        let (result, open) = self.program.result(instance, self.loc)?;
        let arguments = values.into_iter().zip(&instance.parameters);
        let arguments =
            arguments.map(|(value, ty)| self.retype(value, &matching.apply(ty), "an argument"));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let inputs: Vec<_> = arguments.iter().flat_map(Val::leaves).collect();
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
            outputs.iter().for_each(|output| graph.set_handover(output.value, Handover::Returned));
        })?;
        if !instance.key.elements.is_empty() {
            let declared = self.program.declared(instance.item)?;
            let lent = declared.parameters.iter().zip(&function.parameters);
            let lent = lent.filter(|(_, parameter)| parameter.is_lent()).map(|(ty, _)| ty);
            let result = declared.result.get().map(|(ty, _)| (ty, &outputs.parts()[0]));
            let typed = declared.parameters.iter().zip(&arguments).chain(result);
            let typed = typed.chain(matching.function_ends.iter().map(|(ty, end)| (ty, end)));
            self.tie_elements(
                choices,
                &Vec::from_iter(typed.chain(lent.zip(&outputs.parts()[1..]))),
            );
        }
        Ok((outputs.parts()[0].clone(), outputs.parts()[1..].to_vec()))
    }
}

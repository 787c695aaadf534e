//! Choosing the element types and the ranks of a generic function or struct, from what it is given.

use super::float_inference::Guess;
use super::ty::{Bindings, Element, Ty};
use super::unify::Matching;
use crate::check::checker::Checker;
use crate::check::items::function::{Instance, InstanceKey};
use crate::check::items::program::ItemId;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::Result;
use crate::ir::{DType, Node};
use crate::parse::ast::{Bound, GenericKind};
use crate::size::Symbol;
use std::collections::HashMap;

/// What a call says of its callee besides the arguments.
#[derive(Clone, Default)]
pub(crate) struct Stated {
    /// The type before `::`.
    pub owner: Option<Ty>,
    /// The element types in `::<>`, which are the last of the callee's.
    pub elements: Vec<DType>,
    /// The type that the result is wanted as.
    pub hint: Option<Ty>,
}

/// The element types and ranks that have been chosen so far.
#[derive(Clone, Default)]
pub(crate) struct Choices {
    elements: HashMap<Symbol, DType>,
    /// For each element type that only bare floats gave, the guess between `f32` and `f64`.
    guesses: HashMap<Symbol, Guess>,
    /// The one axis that each `..S` has in the declared types, and how many it is to have.
    ranks: Vec<(Symbol, Option<usize>)>,
}

impl Choices {
    /// Takes from `found` what is still open in `declared`.
    pub fn learn(&mut self, declared: &Ty, found: &Ty) {
        if let (Some(Element::Variable(name, _)), Some(Element::Known(dtype))) =
            (declared.element(), found.element())
        {
            self.elements.entry(name).or_insert(dtype);
        }
        self.learn_rank(declared, found);
        declared.parts().iter().zip(found.parts()).for_each(|(a, b)| self.learn(a, b));
    }

    fn learn_rank(&mut self, declared: &Ty, found: &Ty) {
        let (Some(axes), Some(shape)) = (declared.shape(), found.shape()) else { return };
        let is_in_axes = |(pack, _): &&mut (Symbol, _)| axes.contains(&(*pack).into());
        let mut packs = self.ranks.iter_mut().filter(is_in_axes);
        if let (Some((_, rank)), None) = (packs.next(), packs.next()) {
            rank.get_or_insert((shape.len() + 1).saturating_sub(axes.len()));
        }
    }

    /// As `learn`, but bare numbers choose nothing, since they may yet meet a tensor.
    fn learn_firmly(&mut self, checker: &Checker, declared: &Ty, value: &Val) {
        match value {
            Val::List(kind, element, _) => {
                self.learn(declared, &Ty::List(kind.clone(), element.clone()))
            }
            Val::Struct(id, arguments, _) => {
                self.learn(declared, &Ty::Struct(*id, arguments.clone()))
            }
            Val::Function(types, _) => self.learn(declared, &Ty::Function(types.clone())),
            _ => {
                let parts = checker.part_types(declared, value);
                let parts = parts.iter().zip(value.parts());
                parts.for_each(|(ty, part)| self.learn_firmly(checker, ty, part));
            }
        }
    }

    fn learn_ranks(&mut self, declared: &Ty, found: &Ty) {
        self.learn_rank(declared, found);
        declared.parts().iter().zip(found.parts()).for_each(|(a, b)| self.learn_ranks(a, b));
    }

    fn is_open_in(&self, ty: &Ty) -> bool {
        let is_open = |ty: &Ty| matches!(ty.element(), Some(Element::Variable(name, _)) if !self.elements.contains_key(&name));
        ty.contains(&is_open)
            || self.ranks.iter().any(|(pack, rank)| rank.is_none() && ty.mentions(*pack))
    }

    fn ranks(&self) -> Vec<usize> {
        self.ranks.iter().map(|(_, rank)| rank.unwrap_or_default()).collect()
    }

    pub fn bindings(&self) -> Bindings {
        let bind = |(&name, &dtype)| (name, Ty::Element(Element::Known(dtype)));
        Bindings { trees: self.elements.iter().map(bind).collect(), ..Bindings::default() }
    }
}

impl<'g> Checker<'g> {
    /// The instance of a function that these arguments call.
    pub(crate) fn choose_instance(
        &mut self,
        item: ItemId,
        stated: &Stated,
        arguments: &[Argument<'g>],
    ) -> Result<(InstanceKey, Choices)> {
        let (mut key, mut choices) = (InstanceKey::plain(item), Choices::default());
        let is_chosen = |kind| matches!(kind, GenericKind::Axes | GenericKind::Element(_));
        if !self.program.generics(item).any(|generic| is_chosen(generic.kind)) {
            return Ok((key, choices));
        }
        let declared = self.program.declared(item)?;
        let variables = &declared.variables;
        choices.ranks = declared.packs.iter().map(|axes| (axes[0], None)).collect();
        let written = variables.iter().rev().zip(stated.elements.iter().rev());
        choices.elements.extend(written.map(|((name, _), dtype)| (*name, *dtype)));
        declared.own.iter().zip(&stated.owner).for_each(|(own, given)| choices.learn(own, given));
        let given: Vec<_> = declared.parameters.iter().zip(arguments).collect();
        for (ty, argument) in &given {
            choices.learn_ranks(ty, &self.type_of(&argument.value));
        }
        self.choose_from_values(&mut choices, variables, &given)?;
        if given.iter().any(|(ty, _)| ty.is_function() && choices.is_open_in(ty)) {
            self.rehearse(|this| this.choose_from_functions(&mut choices, &declared, arguments));
        }
        if let (Some((result, _)), Some(hint)) = (declared.result.get(), &stated.hint) {
            let mut hinted = Choices::default();
            hinted.learn(result, hint);
            for (name, bound) in variables {
                let dtype = hinted.elements.get(name).filter(|dtype| bound.types().contains(dtype));
                dtype
                    .into_iter()
                    .for_each(|&dtype| _ = choices.elements.entry(*name).or_insert(dtype));
            }
        }
        key.elements = self.settle_elements(&mut choices, variables, &given)?;
        key.ranks = choices.ranks();
        let mut leaves = arguments.iter().flat_map(|argument| argument.value.leaves());
        key.sees_flattened =
            key.ranks.contains(&1) && leaves.any(|x| self.may_be_flattened(&x.shape()));
        Ok((key, choices))
    }

    /// Chooses each element type that some value has.
    pub(crate) fn choose_from_values(
        &mut self,
        choices: &mut Choices,
        variables: &[(Symbol, Bound)],
        given: &[(&Ty, &Argument<'g>)],
    ) -> Result<()> {
        given.iter().for_each(|(ty, argument)| choices.learn_firmly(self, ty, &argument.value));
        for &(name, bound) in variables {
            let values = self.values_of(name, given);
            let typed = values.iter().find_map(|(value, label)| Some((value.dtype()?, label)));
            let (Some((dtype, label)), false) = (typed, choices.elements.contains_key(&name))
            else {
                continue;
            };
            if !bound.types().contains(&dtype) {
                let needs =
                    format!("needs `{}` to be {}", self.graph.describe(name), bound.described());
                return Err(self.error(format!("{needs}, but {label} holds {dtype}")));
            }
            let values = values.iter().map(|(value, _)| value);
            choices.elements.insert(name, self.element_type_for(values, dtype, self.loc).1);
        }
        Ok(())
    }

    /// Gives each element type that is still open the type of its bare numbers. Returns them all.
    pub(crate) fn settle_elements(
        &mut self,
        choices: &mut Choices,
        variables: &[(Symbol, Bound)],
        given: &[(&Ty, &Argument<'g>)],
    ) -> Result<Vec<DType>> {
        let settle = |&(name, bound): &(Symbol, Bound)| {
            if !choices.elements.contains_key(&name) {
                let values = self.values_of(name, given);
                let is_float =
                    bound != Bound::Integer && (bound != Bound::Number || values.is_empty());
                let fallback = if is_float { DType::F32 } else { DType::I64 };
                let values = values.iter().map(|(value, _)| value);
                let (guess, dtype) = self.element_type_for(values, fallback, self.loc);
                choices.guesses.extend(guess.map(|guess| (name, guess)));
                choices.elements.insert(name, dtype);
            }
            let dtype = choices.elements[&name];
            if bound.types().contains(&dtype) {
                return Ok(dtype);
            }
            let needs =
                format!("needs `{}` to be {}", self.graph.describe(name), bound.described());
            Err(self.error(format!("{needs}, but here it would be {dtype}")))
        };
        variables.iter().map(settle).collect()
    }

    /// Tries out each argument that is a function, to see the type of its result. A mistake only
    /// ends this, since it is met again in the call itself.
    fn choose_from_functions(
        &mut self,
        choices: &mut Choices,
        declared: &Instance,
        arguments: &[Argument<'g>],
    ) -> Option<()> {
        let functions = || (0..arguments.len()).filter(|&at| declared.parameters[at].is_function());
        for at in functions() {
            let written = self.parameter_types(&arguments[at].value).ok()?.unwrap_or_default();
            for (ty, written) in declared.parameters[at].parts().iter().zip(written) {
                written.iter().for_each(|written| choices.learn(ty, written));
            }
        }
        let mut waiting: Vec<_> = functions().collect();
        let result = |at: usize| declared.parameters[at].parts().last();
        loop {
            let is_ready = |&at: &usize| {
                let mut parts = declared.parameters[at].parts().iter().rev();
                parts.next().is_some_and(|ty| choices.is_open_in(ty))
                    && !parts.any(|ty| choices.is_open_in(ty))
            };
            let at = waiting.remove(waiting.iter().position(is_ready)?);
            let mut key =
                InstanceKey { ranks: choices.ranks(), ..InstanceKey::plain(declared.item) };
            let element = |(name, bound): &(Symbol, Bound)| {
                *choices.elements.get(name).unwrap_or(&bound.types()[0])
            };
            key.elements = declared.variables.iter().map(element).collect();
            let trial = self.program.signature(&key).ok()?;
            let mut matching = Matching::new(&[&trial.sizes[..], &trial.trees].concat());
            for (ty, argument) in
                trial.parameters.iter().zip(arguments).filter(|(ty, _)| !ty.is_function())
            {
                self.fit(&mut matching, argument.value.clone(), ty, "").ok()?;
            }
            matching.solve();
            let parameters = trial.parameters[at].parts().split_last()?.1;
            let parameters: Vec<_> = parameters.iter().map(|ty| matching.apply(ty)).collect();
            let function = &arguments[at].value;
            let (_, value) =
                self.call_with_types(&mut matching, function, &parameters, None).ok()?;
            choices.learn(result(at)?, &self.type_of(&value));
        }
    }

    /// The types of the parts of `value`, if it has the form of `ty`.
    fn part_types(&self, ty: &Ty, value: &Val) -> Vec<Ty> {
        match (ty, value) {
            (Ty::Struct(id, arguments), Val::Struct(own, ..)) if id == own => {
                self.program.fields(*id, arguments)
            }
            (Ty::List(_, element), _) => vec![(**element).clone(); value.parts().len()],
            (Ty::Tuple(parts), _) => parts.clone(),
            _ => Vec::new(),
        }
    }

    /// The parts of `value` that `ty` declares to be tensors of the element type `name`.
    fn parts_of_type(&self, name: Symbol, ty: &Ty, value: &Val<'g>) -> Vec<Val<'g>> {
        match ty {
            _ if !ty.mentions(name) => Vec::new(),
            Ty::Generic { .. } => vec![value.clone()],
            _ => (self.part_types(ty, value).iter().zip(value.parts()))
                .flat_map(|(ty, part)| self.parts_of_type(name, ty, part))
                .collect(),
        }
    }

    /// Those parts of all the arguments, each with the label of its argument.
    fn values_of(&self, name: Symbol, given: &[(&Ty, &Argument<'g>)]) -> Vec<(Val<'g>, String)> {
        let labelled = given.iter().flat_map(|(ty, argument)| {
            let parts = self.parts_of_type(name, ty, &argument.value);
            parts.into_iter().map(|part| (part, argument.label.clone()))
        });
        labelled.collect()
    }

    /// Tells float inference that these values share each element type, which nobody wrote.
    /// Returns their leaves that have one.
    pub(crate) fn tie_elements(
        &mut self,
        choices: &Choices,
        values: &[(&Ty, &Val<'g>)],
    ) -> Vec<Node<'g>> {
        let mut all = Vec::new();
        for &name in choices.elements.keys() {
            let parts = values.iter().flat_map(|(ty, value)| self.parts_of_type(name, ty, value));
            let nodes: Vec<_> = parts.flat_map(|part| part.leaves()).collect();
            choices
                .guesses
                .get(&name)
                .into_iter()
                .for_each(|&guess| self.floats.guessed(guess, &nodes));
            self.floats.note_generic(&nodes);
            all.extend(nodes);
        }
        all
    }
}

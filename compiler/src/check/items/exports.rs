//! What Rust can call of a function: one signature, and a body for each element type and rank.

use super::entry::Entry;
use super::function::{Instance, InstanceKey};
use super::program::Program;
use crate::check::types::annotations::Generic;
use crate::check::types::ty::{Bindings, Element, Ty};
use crate::diagnostic::Result;
use crate::ir::{DType, MAX_RANK};
use crate::parse::ast::Bound;
use crate::size::{Size, Symbol};
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

/// How many bodies one function may have, for all its element types and ranks.
const MOST_VARIANTS: usize = 100;

/// A function that Rust can call.
pub(crate) struct Export {
    /// Its signature, in which element types are variables and each `..S` is one axis.
    pub declared: Rc<Instance>,
    /// In the same terms. `None` if it could not be inferred.
    pub result: Option<Ty>,
    /// The bodies that a call chooses among. There may be none if it has a mistake.
    pub variants: Vec<Variant>,
    /// Whether each `..S` is merged into one axis, so that every rank has the same body.
    pub is_batched: bool,
    /// How many axes a `..S` may have.
    pub ranks: RangeInclusive<usize>,
}

pub(crate) struct Variant {
    pub instance: Rc<Instance>,
    pub entry: Entry,
}

impl Export {
    /// The size of the signature that a variant knows as `name`.
    pub fn declared_size(&self, program: &Program, name: Symbol) -> Size {
        match self.declared.generics.get(&program.graph.describe(name)) {
            Some(Generic::Size(own)) => (*own).into(),
            _ => Size::hole(),
        }
    }

    /// The type of the result for the element types of a variant.
    pub fn result_of(&self, variant: &Variant) -> Option<Ty> {
        let chosen = self.declared.variables.iter().zip(&variant.instance.key.elements);
        let trees = chosen.map(|((name, _), &dtype)| (*name, Ty::Element(Element::Known(dtype))));
        Some(
            self.result
                .as_ref()?
                .substitute(&Bindings { trees: trees.collect(), ..Bindings::default() }),
        )
    }
}

/// Why only graphs can call a function.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GraphOnly {
    TakesFunction,
    /// No Rust signature says what it does with its `..S`, or it would need too many bodies.
    AnyRank,
}

impl Program {
    /// Every choice of element types for a function.
    pub(crate) fn element_combinations(&self, declared: &Instance) -> Result<Vec<Vec<DType>>> {
        let mut combinations = vec![Vec::new()];
        for (_, bound) in &declared.variables {
            let longer = |known: &Vec<DType>| {
                bound
                    .types()
                    .iter()
                    .map(|dtype| [&known[..], &[*dtype]].concat())
                    .collect::<Vec<_>>()
            };
            combinations = combinations.iter().flat_map(longer).collect();
            if combinations.len() > MOST_VARIANTS {
                let name = &self.function(declared.item).name;
                return Err(name
                    .loc
                    .error(format!(
                        "`{name}` has more than {MOST_VARIANTS} combinations of element types"
                    ))
                    .note("`Float` has 2 types, `AnyFloat` 4, `Integer` 8 and `Number` 10")
                    .help("narrow a bound, or give one of them a type such as `i64`"));
            }
        }
        Ok(combinations)
    }

    /// The export of a function without `..S`, which has these instances.
    pub(crate) fn export(&self, declared: Rc<Instance>, instances: Vec<Rc<Instance>>) -> Export {
        let result =
            self.common_result(&declared, &instances).map_err(|error| self.report(0, error));
        let variants = instances.into_iter().map(|instance| self.variant(instance, false));
        let variants = variants.collect::<Result<_>>().map_err(|error| self.report(0, error));
        let (result, variants) = (result.ok().flatten(), variants.unwrap_or_default());
        Export { declared, result, variants, is_batched: false, ranks: 0..=0 }
    }

    fn variant(&self, instance: Rc<Instance>, is_batched: bool) -> Result<Variant> {
        self.entry(&instance, is_batched).map(|entry| Variant { instance, entry })
    }

    /// The export of a function with `..S`, if it can have one. Its ranks are tried without a word
    /// of their mistakes. Only if it `runs` does it get a body for each.
    pub(crate) fn export_any_rank(&self, declared: Rc<Instance>, runs: bool) -> Option<Export> {
        let (item, packs) = (declared.item, declared.packs.len());
        let ranks = 0..=MAX_RANK + 1 - most_axes(&declared)?;
        let combinations = self.element_combinations(&declared).ok()?;
        let keys = |rank: usize| {
            let key = move |elements: &Vec<DType>| InstanceKey {
                ranks: vec![rank; packs],
                elements: elements.clone(),
                ..InstanceKey::plain(item)
            };
            combinations.iter().map(key)
        };
        let instances = |rank| keys(rank).map(|key| self.runnable(key)).collect::<Option<Vec<_>>>();
        let variants = |rank, is_batched| {
            let variants =
                instances(rank)?.into_iter().map(|one| self.variant(one, is_batched).ok());
            variants.collect::<Option<Vec<_>>>()
        };

        if keys(2).all(|key| self.is_batched(&key))
            && let Some(variants) = variants(1, true)
        {
            let result = self.common_result(&declared, &instances(2)?).ok()??;
            let ranks = 0..=(*ranks.end())
                .min(MAX_RANK + 1 - axes_around_packs(&result, &declared)?.max(1));
            return Some(Export {
                declared,
                result: Some(result),
                variants,
                is_batched: true,
                ranks,
            });
        }
        let result = Some(declared.result.get()?.0.clone());
        if packs > 1 || combinations.len() * ranks.clone().count() > MOST_VARIANTS {
            return None;
        }
        if !runs {
            return Some(Export {
                declared,
                result,
                variants: Vec::new(),
                is_batched: false,
                ranks,
            });
        }
        let variants: Vec<_> = ranks.filter_map(|rank| variants(rank, false)).flatten().collect();
        let rank = |variant: &Variant| variant.instance.key.ranks[0];
        let ranks = rank(variants.first()?)..=rank(variants.last()?);
        Some(Export { declared, result, variants, is_batched: false, ranks })
    }

    /// The instance, if neither it nor anything that it calls has a mistake.
    fn runnable(&self, key: InstanceKey) -> Option<Rc<Instance>> {
        let first = self.instance(key).ok()?;
        let (mut waiting, mut seen) = (vec![first.id], HashSet::new());
        while let Some(id) = waiting.pop() {
            if seen.insert(id) {
                let instance = self.instances.borrow()[id.0].clone();
                self.check_body(&instance);
                waiting.extend(instance.body.borrow().as_ref()?.as_ref().ok()?.body.callees());
            }
        }
        Some(first)
    }

    /// The type of the result in the terms of `declared`. For `-> _` it follows from the instances.
    fn common_result(&self, declared: &Instance, instances: &[Rc<Instance>]) -> Result<Option<Ty>> {
        if let Some((result, _)) = declared.result.get() {
            return Ok(Some(result.clone()));
        }
        let results = instances.iter().map(|instance| {
            Some((
                &instance.key.elements[..],
                in_terms_of(declared, instance, &instance.result.get()?.0),
            ))
        });
        let Some(results) = results.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
        else {
            return Ok(None);
        };
        let name = &self.function(declared.item).name;
        generalised(&declared.variables, &results).map(Some).ok_or_else(|| {
            name.loc
                .error(format!("`{name}` has no one result type for all its element types"))
                .help("write the result's type in place of `_`")
        })
    }
}

/// The most axes of a tensor in the signature that has a `..S`, which counts as one. `None` unless
/// each `..S` is in some parameter, and no tensor has two.
fn most_axes(declared: &Instance) -> Option<usize> {
    let is_given = |axes: &Vec<Symbol>| declared.parameters.iter().any(|ty| ty.mentions(axes[0]));
    declared.packs.iter().all(is_given).then_some(())?;
    let types = declared.parameters.iter().chain(declared.result.get().map(|(ty, _)| ty));
    { types }.try_fold(1, |most, ty| Some(axes_around_packs(ty, declared)?.max(most)))
}

/// The same for one type. It is 0 if that has no `..S`.
fn axes_around_packs(ty: &Ty, declared: &Instance) -> Option<usize> {
    let shape = ty.shape().unwrap_or_default();
    let own = match shape.iter().filter(|size| declared.is_pack(size)).count() {
        0 => 0,
        1 => shape.len(),
        _ => return None,
    };
    ty.parts().iter().try_fold(own, |most, part| Some(axes_around_packs(part, declared)?.max(most)))
}

/// A type of `instance`, with the names of `declared`. The axes of a `..S` become its one axis.
pub(crate) fn in_terms_of(declared: &Instance, instance: &Instance, ty: &Ty) -> Ty {
    let (mut names, mut dropped) = (Bindings::default(), Vec::new());
    for (name, own) in &instance.generics {
        match (own, &declared.generics[name]) {
            (
                Generic::Size(own) | Generic::Promised(own),
                Generic::Size(new) | Generic::Promised(new),
            ) => {
                names.sizes.insert(*own, (*new).into());
            }
            (Generic::Tree(own), Generic::Tree(new)) => {
                _ = names.trees.insert(*own, Ty::Opaque(*new))
            }
            (Generic::Axes(own), Generic::Axes(new)) => {
                names.sizes.extend(own.first().map(|&first| (first, new[0].into())));
                dropped.extend(own.iter().skip(1).copied());
            }
            _ => {}
        }
    }
    ty.without_axes(&dropped)
        .forget(|size| !size.is_nameable() || size.mentions(|axis| dropped.contains(&axis)))
        .substitute(&names)
}

/// The one type that gives each of `seen` for its element types. Sizes that differ become `?`.
pub(crate) fn generalised(variables: &[(Symbol, Bound)], seen: &[(&[DType], Ty)]) -> Option<Ty> {
    let first = &seen[0].1;
    let is_alike = |ty: &Ty| {
        std::mem::discriminant(ty) == std::mem::discriminant(first)
            && ty.parts().len() == first.parts().len()
            && ty.shape().map(<[Size]>::len) == first.shape().map(<[Size]>::len)
    };
    seen.iter().all(|(_, ty)| is_alike(ty)).then_some(())?;
    let element = || {
        let holds = |wanted: &dyn Fn(&[DType]) -> Option<Element>| {
            seen.iter().all(|(given, ty)| ty.element() == wanted(given))
        };
        if holds(&|_| first.element()) {
            return first.element();
        }
        let at =
            (0..variables.len()).find(|&at| holds(&|given| Some(Element::Known(given[at]))))?;
        Some(Element::Variable(variables[at].0, variables[at].1))
    };
    Some(match first {
        Ty::Tensor { shape, bare, .. } => {
            let size = |(axis, size): (usize, &Size)| {
                let is_same =
                    seen.iter().all(|(_, ty)| ty.shape().is_some_and(|own| own[axis] == *size));
                if is_same { size.clone() } else { Size::hole() }
            };
            Ty::of_element(element()?, shape.iter().enumerate().map(size).collect(), *bare)
        }
        Ty::Element(_) => Ty::Element(element()?),
        Ty::Size(_) if seen.iter().any(|(_, ty)| ty != first) => Ty::Size(Size::hole()),
        _ => {
            let outline = |ty: &Ty| ty.map_parts(&mut |_| Ty::Never);
            seen.iter().all(|(_, ty)| outline(ty) == outline(first)).then_some(())?;
            let part = |at: usize| {
                let parts: Vec<_> =
                    seen.iter().map(|(given, ty)| (*given, ty.parts()[at].clone())).collect();
                generalised(variables, &parts)
            };
            let mut parts =
                (0..first.parts().len()).map(part).collect::<Option<Vec<_>>>()?.into_iter();
            first.map_parts(&mut |_| parts.next().expect("one for each part"))
        }
    })
}

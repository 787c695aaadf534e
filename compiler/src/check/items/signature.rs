//! A function's signature: its names, and the types of its parameters and result.

use super::function::{Instance, InstanceKey};
use super::program::ItemId;
use crate::check::checker::Checker;
use crate::check::types::annotations::Generic;
use crate::check::types::ty::{Element, LONG_TUPLE, Ty};
use crate::check::values::callable::mutable_function;
use crate::diagnostic::Result;
use crate::ir::FunctionId;
use crate::parse::ast;
use crate::parse::ast::GenericKind;
use std::cell::{Cell, OnceCell, RefCell};

impl Checker<'_> {
    pub(crate) fn signature(&mut self, key: &InstanceKey) -> Result<Instance> {
        let item = key.item;
        let (function, implementation) =
            (self.program.function(item), self.program.implementation(item));
        if let (true, Err(mistake)) = (function.is_unreadable && !self.is_lenient, &function.body) {
            return Err(mistake.clone());
        }
        let (mut sizes, mut trees, mut packs, mut variables) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut ranks, mut elements) = (key.ranks.iter().copied(), key.elements.iter().copied());
        let inherited = implementation.map_or(&[][..], |implementation| &implementation.generics);
        if let Some(pack) = inherited.iter().find(|generic| generic.kind == GenericKind::Axes) {
            return Err(pack.name.loc.error("`..` is declared on a function, not on an `impl`"));
        }
        for generic in inherited.iter().chain(&function.generics) {
            match generic.kind {
                GenericKind::Size => sizes.extend(self.declare_generic(generic, 0, None)?),
                GenericKind::Tree => trees.extend(self.declare_generic(generic, 0, None)?),
                GenericKind::Axes => {
                    let axes = self.declare_generic(generic, ranks.next().unwrap_or(0), None)?;
                    sizes.extend(&axes);
                    packs.push(axes);
                }
                GenericKind::Element(bound) => {
                    let name = self.declare_generic(generic, 0, elements.next())?[0];
                    variables.extend(key.elements.is_empty().then_some((name, bound)));
                }
            }
        }
        if let Some(implementation) = implementation {
            self.own = Some(self.impl_type(implementation, item)?);
        }
        let written = (0..function.parameters.len()).map(|index| {
            let ty = self.parameter_type(function, index);
            ty.or_else(|error| if self.is_lenient { Ok(Ty::Never) } else { Err(error) })
        });
        let written = written.collect::<Result<Vec<_>>>()?;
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
        // A lenient check infers the result, since the mistake may be in its type.
        if let Some(ty) = function.result.as_ref().filter(|_| !self.is_lenient) {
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
            packs,
            variables,
            own: self.own.take(),
            parameters,
            written,
            key: key.clone(),
            batch_proof: RefCell::default(),
            is_batched: Cell::new(None),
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
        let is_used = |generic: &ast::Generic| match self.generics[&generic.name.text] {
            Generic::Size(name)
            | Generic::Tree(name)
            | Generic::Element(Element::Variable(name, _)) => own.mentions(name),
            // The declared signature has been through here.
            Generic::Element(Element::Known(_)) => true,
            _ => false,
        };
        match implementation.generics.iter().find(|generic| !is_used(generic)) {
            Some(unused) => Err(unused
                .name
                .loc
                .error(format!("`{}` is not an argument of this struct", unused.name))),
            None if own.parts().iter().all(is_plain) => Ok(own),
            None => Err(loc.error("the sizes of an `impl` must be names or numbers")),
        }
    }

    fn parameter_type(&mut self, function: &ast::Function, index: usize) -> Result<Ty> {
        let ast::Parameter { name, ty: written, in_place, mutable } = &function.parameters[index];
        if &*name.text == "self" && (index > 0 || self.own.is_none()) {
            return Err(name
                .loc
                .error("`self` must be the first parameter of a function in an `impl`"));
        }
        if function.parameters[..index].iter().any(|other| other.name.text == name.text) {
            return Err(name.loc.error(format!("`{name}` is declared twice")));
        }
        let ty = self.type_or_function(written)?;
        if ty.is_function() {
            return if *mutable { Err(mutable_function(name)) } else { Ok(ty) };
        }
        if *in_place && ty.has_long_tuple() {
            return Err(written.loc.error(LONG_TUPLE));
        }
        if ty != Ty::Generator && ty.contains(&|ty| *ty == Ty::Generator) {
            return Err(written.loc.error("an `Rng` must be a parameter of its own"));
        }
        Ok(ty)
    }
}

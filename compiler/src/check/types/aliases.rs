//! `type Matrix<N> = f64[N, N];`

use super::annotations::MAX_WEIGHT;
use super::ty::{Bindings, Ty};
use crate::check::checker::Checker;
use crate::check::items::program::{Item, ItemId};
use crate::diagnostic::Result;
use crate::ir::DType;
use crate::parse::ast::{self, GenericKind, Name};
use crate::size::Symbol;

/// How many types one alias may hold. Each alias in a chain can double them.
const MAX_PARTS: usize = 4096;

pub(crate) struct AliasType {
    pub names: Vec<Symbol>,
    pub ty: Ty,
}

/// Whether Rust's spelling of `ty` has this name in it. That of a `dim<N>` is only `usize`.
fn shows(ty: &Ty, name: Symbol) -> bool {
    ty.contains(&|part| match part {
        Ty::Size(_) | Ty::Tuple(_) | Ty::List(..) | Ty::Function(_) => false,
        _ => part.mentions(name),
    })
}

fn part_count(ty: &Ty) -> usize {
    1 + ty.parts().iter().map(part_count).sum::<usize>()
}

impl Checker<'_> {
    pub(crate) fn alias_type(&mut self, alias: &ast::Alias) -> Result<AliasType> {
        let name = &alias.name;
        if DType::named(&name.text).is_some() || &*name.text == "usize" {
            return Err(name.loc.error(format!("`{name}` cannot be the name of an alias")));
        }
        let mut names = Vec::new();
        for generic in &alias.generics {
            if generic.kind == GenericKind::Axes {
                return Err(generic
                    .name
                    .loc
                    .error("an alias has fixed ranks, so it cannot declare `..`"));
            }
            names.extend(self.declare_generic(generic, 0, None)?);
        }
        let ty = self.type_or_function(&alias.ty)?;
        if !ty.is_function() && ty.contains(&|ty| *ty == Ty::Generator) {
            return Err(alias.ty.loc.error("an `Rng` must be a parameter of its own"));
        }
        if let Some((unused, _)) =
            alias.generics.iter().zip(&names).find(|(_, name)| !shows(&ty, **name))
        {
            let unused = &unused.name;
            return Err(unused
                .loc
                .error(format!("no tensor or struct in `{name}` uses `{unused}`")));
        }
        Ok(AliasType { names, ty })
    }

    pub(crate) fn applied_alias(
        &mut self,
        id: ItemId,
        name: &Name,
        arguments: &[ast::Type],
    ) -> Result<Ty> {
        let definition = self.program.alias_type(id, name.loc)?;
        let arguments =
            self.generic_arguments(name, &self.program.alias(id).generics, arguments)?;
        let ty = definition.ty.substitute(&Bindings::of(&definition.names, &arguments));
        let (mut is_large, mut negative) = (part_count(&ty) > MAX_PARTS, None);
        ty.map_sizes(&mut |size| {
            is_large |= size.weight() > MAX_WEIGHT;
            negative = negative.or(size.constant().filter(|&size| size < 0));
            size.clone()
        });
        if is_large {
            return Err(name.loc.error(format!(
                "this `{name}` has more than {MAX_PARTS} parts, or a size that is too large"
            )));
        }
        if let Some(size) = negative {
            return Err(name.loc.error(format!("this `{name}` would have a size of {size}")));
        }
        self.require_imported(&ty, name).map(|()| ty)
    }

    /// Rust is given the types that an alias stands for, and needs a path to each struct in them.
    fn require_imported(&self, ty: &Ty, alias: &Name) -> Result<()> {
        if let (Ty::Struct(id, _), 0) = (ty, self.unit)
            && self.program.name_of(Item::Struct(*id)).is_none()
        {
            let name = &self.program.structure(*id).name;
            return Err(alias
                .loc
                .error(format!("`{alias}` holds a `{name}`, which this block does not import"))
                .help("import it with `use` inside the block"));
        }
        ty.parts().iter().try_for_each(|part| self.require_imported(part, alias))
    }
}

//! Building structs, and finding their fields.

use super::callable::misplaced_function;
use super::value::{Argument, Val};
use crate::check::checker::{Checker, Derived};
use crate::check::items::program::{Item, ItemId};
use crate::check::types::coerce::Mode;
use crate::check::types::instantiate::Choices;
use crate::check::types::ty::{Bindings, Ty};
use crate::check::types::unify::{Matching, within};
use crate::diagnostic::{Loc, Result, listed};
use crate::ir::{MapFn, Node, Role};
use crate::parse::ast::{Expr, Field, Generic, GenericKind, Name, Path};
use crate::size::{Size, Symbol, SymbolKind};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// How messages speak of reading a frozen field, as if that were an operation.
pub(crate) const FROZEN: &str = "#[frozen]";

/// How messages speak of a field of the struct `label`. `None` stands for its hidden sizes.
pub(crate) fn field_label(label: &str, field: Option<&Field>) -> String {
    within(label, &format!(".{}", field.map_or("_sizes", |field| &field.name.text)))
}

impl<'g> Checker<'g> {
    /// The struct that a path begins with, and its arguments if they are written or hinted.
    pub(crate) fn struct_path(
        &mut self,
        path: &Path,
        hint: Option<Ty>,
    ) -> Result<(ItemId, Option<Rc<[Ty]>>)> {
        if let (Some(Item::Struct(id)), []) =
            (self.program.item(self.unit, &path.name.text), &path.arguments[..])
        {
            self.program.struct_type(id, path.name.loc)?;
            return Ok(match hint {
                Some(Ty::Struct(hinted, arguments)) if hinted == id => (id, Some(arguments)),
                _ => (id, None),
            });
        }
        match self.named_type(&path.name, &path.arguments)? {
            Ty::Struct(id, arguments) => Ok((id, Some(arguments))),
            _ => Err(path.name.loc.error(format!("`{}` is not a struct of this block", path.name))),
        }
    }

    pub(crate) fn struct_literal(
        &mut self,
        path: &Path,
        given: &'g [(Name, Expr)],
        base: Option<&'g Expr>,
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let (id, arguments) = self.struct_path(path, hint)?;
        let structure = self.program.structure(id);
        let known = arguments.as_deref().or(structure.generics.is_empty().then_some(&[]));
        let hints = known.map(|arguments| self.program.fields(id, arguments));
        let mut values = vec![None; structure.fields.len()];
        for (name, expr) in given {
            let position = self.declared_field(id, &name.text, name.loc)?;
            self.hint = hints.as_ref().map(|hints| hints[position].clone());
            let value = self.expr(expr)?;
            if value.is_function() {
                return Err(misplaced_function(expr.loc));
            }
            if values[position].replace(value).is_some() {
                return Err(name.loc.error(format!("`{name}` is given twice")));
            }
        }
        if let Some(base) = base {
            let fields = self.base_fields(id, base)?;
            for (position, field) in structure.fields.iter().enumerate() {
                if values[position].is_none() {
                    self.declared_field(id, &field.name.text, base.loc)?;
                    values[position] = Some(fields[position].clone());
                }
            }
        }
        self.blame(path.name.loc, &structure.name);
        let missing = structure.fields.iter().zip(&values).filter(|(_, value)| value.is_none());
        let missing = listed(missing.map(|(field, _)| format!("`{}`", field.name)));
        if !missing.is_empty() {
            return Err(self.error(format!("needs a value for {missing}")));
        }
        let values: Vec<_> = values.iter().flatten().map(Val::declared).collect();
        let definition = self.program.known_struct(id);
        let (arguments, choices) = self.choose_struct_elements(id, arguments, &values)?;
        let built = self.build_struct(id, arguments.as_deref(), &values, "``")?;
        let generic = self
            .tie_elements(&choices, &Vec::from_iter(definition.fields.iter().zip(built.parts())));
        let generic: HashSet<_> = Node::values(&generic).into_iter().collect();
        let written: Vec<_> =
            built.leaves().into_iter().filter(|x| !generic.contains(&x.value)).collect();
        self.floats.note_written(&written);
        Ok(built)
    }

    /// If a struct has generic element types and no arguments are `given`, its arguments with the
    /// types that its fields have. All others are left open.
    fn choose_struct_elements(
        &mut self,
        id: ItemId,
        given: Option<Rc<[Ty]>>,
        fields: &[Val<'g>],
    ) -> Result<(Option<Rc<[Ty]>>, Choices)> {
        let (structure, definition) = (self.program.structure(id), self.program.known_struct(id));
        let variable = |(&name, generic): (&Symbol, &Generic)| match generic.kind {
            GenericKind::Element(bound) => Some((name, bound)),
            _ => None,
        };
        let variables: Vec<_> =
            definition.names.iter().zip(&structure.generics).filter_map(variable).collect();
        let mut choices = Choices::default();
        if given.is_some() || variables.is_empty() {
            return Ok((given, choices));
        }
        let argument = |(value, field): (&Val<'g>, &Field)| {
            self.argument(value.clone(), format!("`{}`", field.name), self.loc)
        };
        let fields: Vec<_> = fields.iter().zip(&structure.fields).map(argument).collect();
        let typed: Vec<_> = definition.fields.iter().zip(&fields).collect();
        self.choose_from_values(&mut choices, &variables, &typed)?;
        self.settle_elements(&mut choices, &variables, &typed)?;
        let (chosen, open) = (choices.bindings().trees, Ty::Size(Size::hole()));
        let arguments =
            definition.names.iter().map(|name| chosen.get(name).unwrap_or(&open).clone());
        Ok((Some(arguments.collect()), choices))
    }

    /// The fields of the `base` in `Name { .., ..base }`.
    fn base_fields(&mut self, id: ItemId, base: &'g Expr) -> Result<Rc<[Val<'g>]>> {
        match self.expr(base)? {
            Val::Struct(found, _, fields) if found == id => Ok(fields),
            other => {
                let (wanted, found) = (&self.program.structure(id).name, self.show(&other));
                Err(base.loc.error(format!("this must be a `{wanted}`, but it is {found}")))
            }
        }
    }

    /// Checks fields against their struct, and works out the arguments that are not given.
    pub(crate) fn build_struct(
        &mut self,
        id: ItemId,
        given: Option<&[Ty]>,
        fields: &[Val<'g>],
        label: &str,
    ) -> Result<Val<'g>> {
        let (structure, definition) = (self.program.structure(id), self.program.known_struct(id));
        let mut matching = Matching::new(&definition.names);
        matching.bindings = Bindings::of(&definition.names, given.unwrap_or_default());
        matching.bindings.sizes.retain(|_, size| !size.has_holes());
        let mut elements =
            Bindings { trees: matching.bindings.trees.clone(), ..Bindings::default() };
        elements.trees.retain(|_, ty| matches!(ty, Ty::Element(_)));
        let mut fitted = Vec::new();
        for (position, (value, ty)) in fields.iter().zip(&definition.fields).enumerate() {
            let label = field_label(label, structure.fields.get(position)).replace("`.", "`");
            fitted.push(self.fit(
                &mut matching,
                value.clone(),
                &ty.substitute(&elements),
                &label,
            )?);
        }
        self.bind_from_rows(&mut matching, &|_| 0.into())?;
        if let Some(&name) = matching.unbound().first() {
            let (name, owner) = (self.graph.describe(name), &structure.name);
            let error = self.error(format!("cannot tell `{name}` of `{owner}` from its fields"));
            return Err(error.help(format!("give it, as in `{owner}::<..>`")));
        }
        self.verify(&mut matching, Mode::Check)?;
        let argument = |(name, generic): (_, &Generic)| match generic.kind {
            GenericKind::Tree | GenericKind::Element(_) => matching.bindings.trees[name].clone(),
            _ => Ty::Size(matching.bindings.sizes[name].clone()),
        };
        let arguments: Rc<[Ty]> =
            definition.names.iter().zip(&structure.generics).map(argument).collect();
        // A literal has no value for the hidden sizes, which `retype` takes from the arguments.
        let hidden = Val::tuple(definition.hidden.iter().map(|_| Val::integer(0)));
        fitted.resize(definition.fields.len(), hidden);
        self.retype(
            Val::Struct(id, arguments.clone(), fitted.into()),
            &Ty::Struct(id, arguments),
            label,
        )
    }

    /// Binds the names that stand only inside lists, from a first row or else from `if_empty`.
    pub(crate) fn bind_from_rows(
        &mut self,
        m: &mut Matching<'g>,
        if_empty: &dyn Fn(Symbol) -> Size,
    ) -> Result<()> {
        m.solve();
        for name in m.unbound() {
            let lists =
                m.loose.iter().filter(|(_, element, _)| element.symbols().contains(&name)).cloned();
            let mut size = None;
            for (list, element, label) in lists.collect::<Vec<_>>() {
                let so_far = size.unwrap_or_else(|| if_empty(name));
                let has_rows = self.graph.size_value(self.length(&list)).binary(MapFn::Gt, 0.0);
                let from_first = |this: &mut Self| {
                    let (mut inner, row) = (Matching::default(), this.row(&list, &0.into())?);
                    inner.open = m.open.clone();
                    this.fit(&mut inner, row, &element, &label)?;
                    this.bind_from_rows(&mut inner, if_empty)?;
                    let found =
                        this.graph.size_value(inner.bindings.sizes.get(&name).unwrap_or(&so_far));
                    Ok(found.binary(MapFn::Maximum, this.graph.size_value(&so_far)).into())
                };
                let otherwise = |this: &mut Self| Ok(this.graph.size_value(&so_far).into());
                let loc = self.loc;
                let found =
                    self.nested(loc, |this| this.branch(has_rows, loc, from_first, otherwise))?;
                size = Some(
                    self.read(found.leaves()[0].binary(MapFn::Maximum, 0.0), SymbolKind::Unknown),
                );
            }
            m.bindings.sizes.extend(size.map(|size| (name, size)));
        }
        Ok(())
    }

    /// The role that one part of a struct, tuple or list has within it.
    pub(crate) fn role_of_part(&self, whole: &Val<'g>, position: usize) -> Role {
        match whole {
            Val::Struct(id, ..) => self.program.known_struct(*id).roles[position],
            _ => Role::Data,
        }
    }

    /// One field of a struct or a tuple, as an expression reads it.
    pub(crate) fn read_field(
        &mut self,
        whole: &Val<'g>,
        position: usize,
        loc: Loc,
    ) -> Result<Val<'g>> {
        let field = self.unpacked(whole.parts()[position].clone())?;
        if self.role_of_part(whole, position) != Role::Frozen {
            return Ok(field);
        }
        let outer = self.graph.set_site(self.site_at(loc, FROZEN));
        // Each is detached once, so that what is known of a list's length holds for every read.
        let constants: HashMap<_, _> = (field.leaves().into_iter())
            .map(|leaf| (leaf.value, self.once(leaf, Derived::Frozen, |_| leaf.detached().into())))
            .collect();
        self.graph.set_site(outer);
        Ok(field.map_leaves(&|leaf| constants[&leaf.value].leaves()[0]))
    }

    fn declared_field(&self, id: ItemId, name: &str, loc: Loc) -> Result<usize> {
        let structure = self.program.structure(id);
        let names = || structure.fields.iter().map(|field| &*field.name.text);
        let Some(position) = self.program.known_struct(id).positions.get(name).copied() else {
            return Err(loc
                .error(format!("`{}` has no field `{name}`", structure.name))
                .suggest(name, names()));
        };
        self.program.require_visible(
            self.unit,
            (id, &structure.fields[position].header),
            || loc.error(format!("the field `{name}` of `{}` is private", structure.name)),
        )?;
        Ok(position)
    }

    pub(crate) fn field_position(
        &mut self,
        base: &Argument<'g>,
        field: &str,
        loc: Loc,
    ) -> Result<usize> {
        self.observe(loc.last, &base.value);
        if let Val::Struct(id, ..) = base.value {
            return self.declared_field(id, field, loc);
        }
        let position = field
            .parse()
            .ok()
            .filter(|&position| base.value.elements().is_some_and(|parts| position < parts.len()));
        position.ok_or_else(|| {
            let error = loc.error(format!(
                "{} is {}, which has no field `{field}`",
                base.label,
                self.show(&base.value)
            ));
            match field {
                "T" => error.help("write `transpose(x)`"),
                "mT" => error.help("write `swap_axes(x, -1, -2)`"),
                "ndim" => error.help("write `rank(x)`"),
                _ if crate::check::ops::find(field).is_some() => {
                    error.help(format!("write `{field}(x)`"))
                }
                _ => error,
            }
        })
    }
}

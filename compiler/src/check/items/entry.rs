//! The function that Rust calls: it trusts no size, checks them all, and calls the body.

use super::function::Instance;
use super::program::{Item, Program};
use crate::check::checker::Checker;
use crate::check::types::coerce::Mode;
use crate::check::types::instantiate::Choices;
use crate::check::types::ty::{LONG_TUPLE, Ty};
use crate::check::types::unify::Matching;
use crate::diagnostic::Result;
use crate::ir;
use crate::ir::{MapFn, Node, Role, Type, message, static_shape};
use crate::size::{Size, Symbol, SymbolKind};
use std::rc::Rc;

pub(crate) struct Entry {
    /// Takes the leaves of the arguments, and gives those of the result and then of each `&mut`.
    /// Its sizes are what Rust's types say of `hinted`, or -1 for a `Dyn`.
    pub function: ir::Function,
    pub hinted: Vec<Symbol>,
    /// The names that no argument gives at run time, so that they must be static in Rust.
    pub static_only: Vec<Symbol>,
    /// How many of its results are leaves of the function's own.
    pub returned: usize,
}

impl Program {
    /// If it `is_batched`, the one axis of each `..S` stands for any number.
    pub(crate) fn entry(&self, instance: &Rc<Instance>, is_batched: bool) -> Result<Entry> {
        let name = &self.function(instance.item).name;
        let (region, entry) =
            Checker::run(self, 0, name, |checker| checker.way_in(instance, is_batched));
        entry.map(|mut entry| {
            entry.function.body.instructions = region.instructions;
            entry
        })
    }

    /// The types of the leaves that a value of this type crosses as.
    pub fn leaf_types(&self, ty: &Ty) -> Vec<(Type, Role)> {
        let only = match ty {
            Ty::Tensor { dtype, shape, .. } => Type::Tensor(*dtype, shape.clone()),
            Ty::Size(_) => Type::scalar(ir::DType::I64),
            Ty::List(..) => Type::List,
            Ty::Generator => Type::Generator,
            Ty::Function(_) => Type::Function,
            Ty::Struct(id, arguments) => {
                let definition = self.known_struct(*id);
                let fields = self.fields(*id, arguments).into_iter().zip(&definition.roles);
                let leaves = fields.flat_map(|(ty, &outer)| {
                    self.leaf_types(&ty)
                        .into_iter()
                        .map(move |(leaf, role)| (leaf, role.max(outer)))
                });
                return leaves.collect();
            }
            _ => return ty.parts().iter().flat_map(|part| self.leaf_types(part)).collect(),
        };
        vec![(only, Role::Data)]
    }
}

/// What can be taken on trust of an argument. The wrapper checks a wholly static tensor itself.
pub(crate) fn untrusted(ty: &Ty) -> Ty {
    match ty {
        Ty::Tensor { shape, .. } if static_shape(shape).is_some() => ty.clone(),
        Ty::Tuple(parts) => Ty::Tuple(parts.iter().map(untrusted).collect()),
        Ty::List(..) => ty.forget(|size| size.constant().is_none()),
        _ => ty.forget(|_| true),
    }
}

impl<'g> Checker<'g> {
    fn way_in(&mut self, instance: &Rc<Instance>, is_batched: bool) -> Result<Entry> {
        let function = self.program.function(instance.item);
        let mut matching = Matching::new(&instance.sizes);
        matching.merged.extend(instance.packs.iter().flatten().filter(|_| is_batched));
        let (mut parameters, mut lent, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let hints: Vec<_> = self
            .hinted_names(instance)
            .into_iter()
            .map(|name| (name, self.graph.symbol(SymbolKind::Signed, "")))
            .collect();
        for (parameter, ty) in function.parameters.iter().zip(&instance.parameters) {
            let (first, trusted) = (self.graph.next_symbol(), untrusted(ty));
            let leaves = self.declare_leaves(&trusted, "");
            self.measure(&leaves, first);
            lent.extend((parameters.len()..).take(leaves.len()).filter(|_| parameter.in_place));
            parameters.extend(Node::values(&leaves));
            let value = self.assemble(&trusted, &mut leaves.into_iter());
            values.push(self.fit(&mut matching, value, ty, &format!("`{}`", parameter.name))?);
        }
        let hint = |name| {
            hints.iter().find(|(hinted, _)| *hinted == name).map(|(_, hint)| Size::from(*hint))
        };
        self.bind_from_rows(&mut matching, &|name| hint(name).unwrap_or(0.into()))?;
        let mut static_only = Vec::new();
        for &(name, hint) in &hints {
            if matching.is_unbound(name) {
                static_only.push(name);
                matching.bindings.sizes.insert(name, hint.into());
                matching.solve();
            }
        }
        self.require_bound(&matching, instance)?;
        self.verify(&mut matching, Mode::Check)?;
        for &(name, hint) in hints.iter().filter(|(name, _)| !static_only.contains(name)) {
            self.require_hint(name, &matching.bindings.sizes[&name], hint)?;
        }
        let (result, updated) =
            self.perform_call(instance, &matching, values, &Choices::default())?;
        self.require_spellable(&self.type_of(&result))?;
        let returned = result.leaves().len();
        let results: Vec<_> =
            [result].iter().chain(&updated).flat_map(|value| value.leaves()).collect();
        let body = ir::Region { parameters, results: Node::values(&results), ..Default::default() };
        let (hinted, sizes) = hints.into_iter().unzip();
        Ok(Entry { function: ir::Function { sizes, lent, body }, hinted, static_only, returned })
    }

    /// An inferred result must be a type that Rust could be given, with a path to each struct.
    fn require_spellable(&self, ty: &Ty) -> Result<()> {
        if !matches!(ty, Ty::Tuple(_)) && ty.has_long_tuple() {
            return Err(self.error(format!("returns {}", self.show_type(ty))).note(LONG_TUPLE));
        }
        if let Ty::Struct(id, _) = ty
            && self.program.name_of(Item::Struct(*id)).is_none()
        {
            let error = self.error(format!(
                "returns a `{}`, which this block does not import",
                self.program.structure(*id).name
            ));
            return Err(error.help("import it with `use` inside the block"));
        }
        ty.parts().iter().try_for_each(|part| self.require_spellable(part))
    }

    /// The names that Rust's types may know, where no tensor of the same type confirms them.
    fn hinted_names(&self, instance: &Instance) -> Vec<Symbol> {
        let first = self.program.function(instance.item).parameters.first();
        let has_self = first.is_some_and(|first| &*first.name.text == "self");
        let is_hinted = |name: &&Symbol| {
            let is_unconfirmed = |ty: &Ty| {
                let has_axis = |(leaf, _): &(Type, Role)| leaf.shape().contains(&(**name).into());
                matches!(ty, Ty::Struct(..) | Ty::List(..))
                    && ty.symbols().contains(name)
                    && !self.program.leaf_types(ty).iter().any(has_axis)
            };
            instance.own.iter().any(|own| !has_self && own.symbols().contains(name))
                || instance.parameters.iter().any(|ty| ty.contains(&is_unconfirmed))
        };
        let declared = instance.sizes.iter().filter(|name| name.kind == SymbolKind::Declared);
        declared.filter(is_hinted).copied().collect()
    }

    fn require_hint(&mut self, name: Symbol, size: &Size, hint: Symbol) -> Result<()> {
        let hint = self.graph.size_value(hint);
        let wanted = self.read(
            hint.binary(MapFn::Lt, 0.0).select(self.graph.size_value(size), hint),
            SymbolKind::Signed,
        );
        self.require_equal(size, &wanted, |this| {
            message![
                format!("needs `{}` to be ", this.graph.describe(name)),
                &wanted,
                ", as its type says, but it is ",
                size
            ]
        })
    }
}

//! As much of a value's type as it takes to find its fields and methods.
//!
//! The checker knows this wherever it got to. On a half-typed line it did not, so there the kind
//! follows from the declarations alone.

use super::{Shadow, as_name, is_word, text};
use crate::check::{Item, ItemId, Ty};
use crate::parse::ast::{Type, TypeKind};
use proc_macro2::{Delimiter, Ident, TokenTree};

#[derive(Clone)]
pub(super) enum Kind {
    Struct(ItemId),
    /// An array, a `Vec` or an `Option`.
    List(Box<Kind>),
    Tuple(Vec<Kind>),
    /// A parameter that some call passes by name, with the struct that stands for it.
    Named(Ident, Box<Kind>),
    Function,
    /// A generic element type.
    Element,
    /// A tensor, or what is not known.
    Other,
}

impl Kind {
    pub fn of(ty: &Ty) -> Self {
        match ty {
            Ty::Struct(id, _) => Self::Struct(*id),
            Ty::List(_, element) => Self::List(Self::of(element).into()),
            Ty::Function(_) => Self::Function,
            Ty::Tuple(parts) => Self::Tuple(parts.iter().map(Self::of).collect()),
            _ => Self::Other,
        }
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Self::Function) || matches!(self, Self::Named(_, kind) if kind.is_function())
    }

    pub fn structure(&self) -> Option<ItemId> {
        if let Self::Struct(id) = self { Some(*id) } else { None }
    }

    pub fn element(self) -> Self {
        if let Self::List(element) = self { *element } else { Self::Other }
    }
}

impl Shadow<'_> {
    /// The type that the checker recorded for a token.
    pub(super) fn observed(&self, name: &Ident) -> Option<Ty> {
        let ty = self.program.observations.as_ref()?.type_at(name.span());
        ty.filter(|ty| *ty != Ty::Never)
    }

    /// The kind of a type that stands in `unit`, where `Self` is `owner`.
    pub(super) fn kind_of_type(&self, ty: &Type, unit: usize, owner: Option<ItemId>) -> Kind {
        let kind = |ty| self.kind_of_type(ty, unit, owner);
        match &ty.kind {
            TypeKind::Named(name, arguments) => {
                match (self.program.item(unit, &name.text), &*name.text, &arguments[..]) {
                    (Some(Item::Struct(id)), ..) => Kind::Struct(id),
                    (Some(Item::Alias(id)), ..) => self.kind_of_alias(id),
                    (_, "Self", _) => owner.map_or(Kind::Other, Kind::Struct),
                    (_, "Vec" | "Option", [element]) => Kind::List(kind(element).into()),
                    _ => Kind::Other,
                }
            }
            TypeKind::Array(element, _) => Kind::List(kind(element).into()),
            TypeKind::Tuple(parts) => Kind::Tuple(parts.iter().map(kind).collect()),
            _ => Kind::Other,
        }
    }

    /// The same for a type's tokens, which may not parse.
    pub(super) fn kind_of_annotation(&self, tokens: &[TokenTree]) -> Kind {
        for (at, token) in tokens.iter().enumerate() {
            let element = |tokens: &[TokenTree]| Kind::List(self.kind_of_annotation(tokens).into());
            match (token, as_name(token).map(text)) {
                (TokenTree::Group(group), _) if group.delimiter() == Delimiter::Bracket => {
                    return element(&Vec::from_iter(group.stream()));
                }
                _ if is_word(token, "fn") || is_word(token, "impl") => return Kind::Function,
                (_, Some(name)) => {
                    return match self.program.item(0, &name) {
                        Some(Item::Struct(id)) => Kind::Struct(id),
                        Some(Item::Alias(id)) => self.kind_of_alias(id),
                        _ if name == "Vec" || name == "Option" => element(&tokens[at + 1..]),
                        _ => Kind::Other,
                    };
                }
                _ if is_word(token, "Self") => return self.owner.map_or(Kind::Other, Kind::Struct),
                _ => {}
            }
        }
        Kind::Other
    }

    pub(super) fn kind_of_alias(&self, id: ItemId) -> Kind {
        let alias = self.program.alias_type(id, self.program.alias(id).name.loc);
        alias.map_or(Kind::Other, |alias| Kind::of(&alias.ty))
    }

    pub(super) fn kind_of_field(&self, owner: ItemId, name: &str) -> Kind {
        let mut fields = self.program.structure(owner).fields.iter();
        let field = fields.find(|field| *field.name.text == *name);
        field.map_or(Kind::Other, |field| self.kind_of_type(&field.ty, owner.unit, None))
    }

    pub(super) fn kind_of_result(&self, function: ItemId) -> Kind {
        let (result, owner) =
            (&self.program.function(function).result, self.program.owner(function));
        result.as_ref().map_or(Kind::Other, |ty| self.kind_of_type(ty, function.unit, owner))
    }
}

//! Element types that are written as a name: `f32`, a generic `T`, or an alias.

use super::annotations::Generic;
use super::ty::{Element, Ty};
use crate::check::checker::Checker;
use crate::check::control::leaves_loop::FLOATS;
use crate::check::items::program::Item;
use crate::check::ops::habits;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::DType;
use crate::parse::ast::{self, Bound, Name, TypeKind};

/// How to declare `name` as an element type.
pub(crate) fn bounds_help(name: &Name) -> String {
    format!("declare it as `{name}: Float`, `{name}: Integer` or `{name}: Number`")
}

impl Bound {
    /// The types that meet it. Mistakes are reported for the first that has one.
    pub fn types(self) -> &'static [DType] {
        use DType::*;
        const NUMBERS: [DType; 10] = [F32, F64, I32, I64, I16, I8, U32, U64, U16, U8];
        match self {
            Self::Float => &NUMBERS[..2],
            Self::Integer => &NUMBERS[2..],
            Self::Number => &NUMBERS,
            Self::AnyFloat => FLOATS,
            Self::Weight if cfg!(feature = "half") => &[F32, F16, BF16, Q8, Q4],
            Self::Weight => &[F32],
        }
    }

    /// Whether every type that `element` may be meets it.
    pub fn admits(self, element: Element) -> bool {
        match element {
            Element::Known(dtype) => self.types().contains(&dtype),
            Element::Variable(_, bound) => {
                bound.types().iter().all(|dtype| self.types().contains(dtype))
            }
        }
    }

    /// Its types, in words.
    pub fn described(self) -> &'static str {
        match self {
            Self::Float => "f32 or f64",
            Self::Integer => "an integer type",
            Self::AnyFloat => "a float type",
            Self::Weight => "f32, f16, bf16, q8 or q4",
            Self::Number => "f32, f64 or an integer type",
        }
    }
}

impl Checker<'_> {
    /// The element type of this name, if it is one.
    pub(crate) fn find_element(&self, name: &Name) -> Result<Option<Element>> {
        Ok(match (self.generics.get(&name.text), self.program.item(self.unit, &name.text)) {
            (Some(Generic::Element(element)), _) => Some(*element),
            (Some(_), _) => None,
            (_, Some(Item::Alias(id))) => match self.program.alias_type(id, name.loc)?.ty {
                Ty::Tensor { dtype, bare: true, .. } => Some(Element::Known(dtype)),
                _ => None,
            },
            _ => DType::named(&name.text).map(Element::Known),
        })
    }

    /// As `find_element`, in a body, where every generic has its type.
    pub(crate) fn find_element_type(&self, name: &Name) -> Result<Option<DType>> {
        Ok(self.find_element(name)?.and_then(Element::known))
    }

    pub(crate) fn written_element(&self, name: &Name) -> Result<Element> {
        if let Some(element) = self.find_element(name)? {
            return Ok(element);
        }
        let error = name.loc.error(format!("`{name}` is not an element type"));
        let (generic, item) =
            (self.generics.get(&name.text), self.program.item(self.unit, &name.text));
        Err(match (generic, item, habits::element_type(&name.text)) {
            (Some(Generic::Size(_) | Generic::Promised(_)), ..) => {
                error.note("a name without a bound is a size").help(bounds_help(name))
            }
            (None, Some(Item::Broken), _) => Diagnostic::silent(),
            (.., Some(ours)) => error.help(format!("write `{ours}`")),
            _ => error.help(format!("they are {}", DType::ALL.map(DType::name).join(", "))),
        })
    }

    pub(crate) fn element_type(&self, name: &Name) -> Result<DType> {
        let error = || name.loc.error(format!("`{name}` has no one type here"));
        self.written_element(name)?.known().ok_or_else(error)
    }

    /// What is written in `<>` for the generic `declared` of `owner`.
    pub(crate) fn element_argument(
        &self,
        written: &ast::Type,
        (owner, declared, bound): (&Name, &Name, Bound),
    ) -> Result<Element> {
        let element = match &written.kind {
            TypeKind::Named(name, arguments) if arguments.is_empty() => {
                self.written_element(name)?
            }
            _ => {
                return Err(written.loc.error(format!(
                    "`{owner}` needs an element type for `{declared}`, such as `f32`"
                )));
            }
        };
        if bound.admits(element) {
            return Ok(element);
        }
        let found = match element {
            Element::Known(dtype) => format!("it is {dtype}"),
            Element::Variable(name, own) => {
                format!("`{}` is any `{own:?}`", self.graph.describe(name))
            }
        };
        let needs = format!("`{owner}` needs `{declared}` to be {}", bound.described());
        let error = written.loc.error(format!("{needs}, but {found}"));
        Err(match bound == Bound::Float && Bound::AnyFloat.admits(element) {
            true => error
                .help(format!("to store f16 or bf16 too, declare it as `{declared}: AnyFloat`")),
            false => error,
        })
    }
}

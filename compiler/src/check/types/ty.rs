//! The types that users write. A size that is a hole stands for `?`.

use crate::check::items::program::ItemId;
use crate::ir::DType;
use crate::parse::ast::Bound;
use crate::size::{Size, Symbol};
use std::collections::HashMap;
use std::rc::Rc;

pub(crate) const LONG_TUPLE: &str = "a stored tuple has at most 12 elements";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ty {
    /// `bare` marks one written `f32`, which is a Rust scalar outside.
    Tensor {
        dtype: DType,
        shape: Rc<[Size]>,
        bare: bool,
    },
    /// A tensor whose element type is a variable. Only definitions and declared signatures have one.
    Generic {
        element: Element,
        shape: Rc<[Size]>,
        bare: bool,
    },
    /// A struct's argument for a `T: Float`.
    Element(Element),
    /// `usize` or `dim<N>`: an `i64[]` that equals this size. Also a struct's size argument.
    Size(Size),
    Tuple(Vec<Ty>),
    Struct(ItemId, Rc<[Ty]>),
    /// A hole in the element's type may be another size in each row.
    List(ListKind, Rc<Ty>),
    /// A name declared `M: Tree`. Its values are packed lists.
    Opaque(Symbol),
    Generator,
    /// The parameters, and then the result. A hole may be another size in each call.
    Function(Rc<[Ty]>),
    /// The element of a list that was written empty.
    Never,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ListKind {
    Array(Size),
    Vec,
    Option,
    /// One row, which is how code that does not know a value's type holds it.
    Packed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Element {
    Known(DType),
    Variable(Symbol, Bound),
}

impl Element {
    pub fn known(self) -> Option<DType> {
        if let Self::Known(dtype) = self { Some(dtype) } else { None }
    }
}

/// What names stand for at one use of a function or struct.
#[derive(Default)]
pub(crate) struct Bindings {
    pub sizes: HashMap<Symbol, Size>,
    /// Element types too.
    pub trees: HashMap<Symbol, Ty>,
}

impl Ty {
    pub fn tensor(dtype: DType, shape: impl Into<Rc<[Size]>>) -> Self {
        Self::Tensor { dtype, shape: shape.into(), bare: false }
    }

    pub fn of_element(element: Element, shape: Rc<[Size]>, bare: bool) -> Self {
        match element {
            Element::Known(dtype) => Self::Tensor { dtype, shape, bare },
            Element::Variable(..) => Self::Generic { element, shape, bare },
        }
    }

    /// The element type, if it is a tensor or is one.
    pub fn element(&self) -> Option<Element> {
        match self {
            Self::Tensor { dtype, .. } => Some(Element::Known(*dtype)),
            Self::Generic { element, .. } | Self::Element(element) => Some(*element),
            _ => None,
        }
    }

    pub fn shape(&self) -> Option<&[Size]> {
        match self {
            Self::Tensor { shape, .. } | Self::Generic { shape, .. } => Some(shape),
            _ => None,
        }
    }

    /// Whether it has this size, tree or element type anywhere.
    pub fn mentions(&self, name: Symbol) -> bool {
        let is_it = |ty: &Ty| {
            *ty == Self::Opaque(name)
                || matches!(ty.element(), Some(Element::Variable(own, _)) if own == name)
        };
        self.contains(&is_it) || self.symbols().contains(&name)
    }

    /// The same type without each axis whose size is one of `dropped`.
    pub fn without_axes(&self, dropped: &[Symbol]) -> Ty {
        let mut ty = self.map_parts(&mut |part| part.without_axes(dropped));
        if let Self::Tensor { shape, .. } = &mut ty {
            let is_kept = |size: &&Size| size.symbol().is_none_or(|name| !dropped.contains(&name));
            *shape = shape.iter().filter(is_kept).cloned().collect();
        }
        ty
    }

    pub fn unit() -> Self {
        Self::Tuple(Vec::new())
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Self::Function(_))
    }

    /// Whether it is a struct's size argument that is a `?`.
    pub fn is_unknown_size(&self) -> bool {
        matches!(self, Self::Size(size) if size.has_holes())
    }

    /// The types directly inside this one. A struct's are its arguments.
    pub fn parts(&self) -> &[Ty] {
        match self {
            Self::Tuple(parts) => parts,
            Self::Struct(_, parts) | Self::Function(parts) => parts,
            Self::List(_, element) => std::slice::from_ref(element),
            _ => &[],
        }
    }

    pub fn contains(&self, wanted: &dyn Fn(&Ty) -> bool) -> bool {
        wanted(self) || self.parts().iter().any(|part| part.contains(wanted))
    }

    /// Whether it has a tuple that is too long to be a `Tree` in Rust.
    pub fn has_long_tuple(&self) -> bool {
        self.contains(&|ty| matches!(ty, Self::Tuple(parts) if parts.len() > 12))
    }

    pub fn map_parts(&self, change: &mut dyn FnMut(&Ty) -> Ty) -> Ty {
        match self {
            Self::Tuple(parts) => Self::Tuple(parts.iter().map(change).collect()),
            Self::Struct(id, arguments) => {
                Self::Struct(*id, arguments.iter().map(change).collect())
            }
            Self::List(kind, element) => Self::List(kind.clone(), Rc::new(change(element))),
            Self::Function(parts) => Self::Function(parts.iter().map(change).collect()),
            other => other.clone(),
        }
    }

    /// Changes each size. An array whose length becomes a hole becomes a `Vec`.
    pub fn map_sizes(&self, change: &mut dyn FnMut(&Size) -> Size) -> Ty {
        match self.map_parts(&mut |part| part.map_sizes(change)) {
            Self::Tensor { dtype, shape, bare } => {
                Self::Tensor { dtype, shape: shape.iter().map(change).collect(), bare }
            }
            Self::Generic { element, shape, bare } => {
                Self::Generic { element, shape: shape.iter().map(change).collect(), bare }
            }
            Self::Size(size) => Self::Size(change(&size)),
            Self::List(ListKind::Array(len), element) if len.constant().is_none() => {
                let len = change(&len);
                Self::List(
                    if len.has_holes() { ListKind::Vec } else { ListKind::Array(len) },
                    element,
                )
            }
            other => other,
        }
    }

    /// Changes each size that stands outside every list and function.
    pub fn map_outer_sizes(&self, change: &mut dyn FnMut(&Size) -> Size) -> Ty {
        match self {
            Self::List(..) | Self::Function(_) => self.clone(),
            Self::Tensor { .. } | Self::Generic { .. } | Self::Size(_) => self.map_sizes(change),
            _ => self.map_parts(&mut |part| part.map_outer_sizes(change)),
        }
    }

    /// Makes a hole of each size that `forgotten` picks.
    pub fn forget(&self, forgotten: impl Fn(&Size) -> bool) -> Ty {
        self.map_sizes(&mut |size| if forgotten(size) { Size::hole() } else { size.clone() })
    }

    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        self.map_sizes(&mut |size| {
            size.visit_symbols(&mut |symbol| symbols.push(symbol));
            size.clone()
        });
        symbols
    }

    pub fn substitute(&self, bindings: &Bindings) -> Ty {
        self.map_sizes(&mut |size| bindings.apply(size)).with_trees(&bindings.trees)
    }

    fn with_trees(&self, trees: &HashMap<Symbol, Ty>) -> Ty {
        match self {
            Self::Opaque(symbol) => trees.get(symbol).unwrap_or(self).clone(),
            _ if trees.is_empty() => self.clone(),
            Self::Element(Element::Variable(name, _)) => trees.get(name).unwrap_or(self).clone(),
            Self::Generic { element, shape, bare } => {
                let element =
                    Self::Element(*element).with_trees(trees).element().unwrap_or(*element);
                Self::of_element(element, shape.clone(), *bare)
            }
            _ => self.map_parts(&mut |part| part.with_trees(trees)),
        }
    }
}

impl Bindings {
    /// Binds a struct's names to its arguments.
    pub fn of(names: &[Symbol], arguments: &[Ty]) -> Self {
        let mut bindings = Self::default();
        for (&name, argument) in names.iter().zip(arguments) {
            match argument {
                Ty::Size(size) => _ = bindings.sizes.insert(name, size.clone()),
                tree => _ = bindings.trees.insert(name, tree.clone()),
            }
        }
        bindings
    }

    pub fn apply(&self, size: &Size) -> Size {
        let mut open = size.has_holes();
        let applied = size.substitute(&mut |symbol| {
            self.sizes.get(&symbol).cloned().inspect(|bound| open |= bound.has_holes())
        });
        if open { Size::hole() } else { applied }
    }
}

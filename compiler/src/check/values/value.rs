//! What expressions evaluate to while checking.

use super::callable::Callable;
use super::literal::Literal;
use crate::check::items::program::ItemId;
use crate::check::types::ty::{ListKind, Ty};
use crate::diagnostic::{Diagnostic, Loc};
use crate::ir::{DType, Node, Number};
use crate::parse::ast::{Expr, ExprKind};
use std::rc::Rc;

#[derive(Clone)]
pub(crate) enum Val<'g> {
    /// A number that will take the type of what it meets.
    Literal(Literal),
    Tensor(Node<'g>),
    Tuple(Rc<[Val<'g>]>),
    /// A list whose elements are all at hand. One of scalars can also be a tensor.
    Items(ListKind, Rc<[Val<'g>]>),
    /// A list whose elements, of this type, are fetched at run time.
    List(ListKind, Rc<Ty>, Node<'g>),
    /// With its generic arguments, and its fields.
    Struct(ItemId, Rc<[Ty]>, Rc<[Val<'g>]>),
    Generator(Node<'g>),
    /// A function of these parameters and this result, such as a parameter.
    Function(Rc<[Ty]>, Node<'g>),
    Callable(Rc<Callable<'g>>),
    DType(DType),
    Text(Rc<str>),
    /// An option of an operation, such as `none` or `nearest`.
    Word(Rc<str>),
    /// `?`
    Any,
    /// An element that it is a mistake to use.
    Mistake(Diagnostic),
    /// The value of a path that has left early.
    Never,
}

/// A value that was handed to an operation.
#[derive(Clone)]
pub(crate) struct Argument<'g> {
    pub value: Val<'g>,
    /// How messages speak of it.
    pub label: String,
    pub loc: Loc,
    /// What the user wrote for it, if anything.
    pub expr: Option<&'g Expr>,
}

impl<'g> From<Node<'g>> for Val<'g> {
    fn from(node: Node<'g>) -> Self {
        Self::Tensor(node)
    }
}

impl From<Number> for Val<'_> {
    fn from(number: Number) -> Self {
        Self::Literal(number.into())
    }
}

impl<'g> Val<'g> {
    pub fn unit() -> Self {
        Self::Tuple(Rc::new([]))
    }

    pub fn tuple<T: Into<Self>>(parts: impl IntoIterator<Item = T>) -> Self {
        Self::Tuple(parts.into_iter().map(Into::into).collect())
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Rc<[Self]> = items.into_iter().collect();
        Self::Items(ListKind::Array((items.len() as i64).into()), items)
    }

    pub fn integer(value: i64) -> Self {
        Number::Integer(value.into()).into()
    }

    /// The values directly inside it.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Tuple(parts) | Self::Items(_, parts) | Self::Struct(_, _, parts) => parts,
            _ => &[],
        }
    }

    /// The same tuple, list or struct, holding other values.
    pub fn with_parts(&self, parts: Vec<Self>) -> Self {
        match self {
            Self::Tuple(_) => Self::Tuple(parts.into()),
            Self::Items(kind, _) => Self::Items(kind.clone(), parts.into()),
            Self::Struct(id, arguments, _) => Self::Struct(*id, arguments.clone(), parts.into()),
            other => other.clone(),
        }
    }

    /// The elements of a tuple, or of an array or `Vec` at hand.
    pub fn elements(&self) -> Option<&[Self]> {
        matches!(self, Self::Tuple(_) | Self::Items(ListKind::Array(_) | ListKind::Vec, _))
            .then(|| self.parts())
    }

    /// Whether it is a number, or brackets around nothing but numbers.
    pub fn is_scalars(&self) -> bool {
        match self {
            Self::Literal(_) | Self::Mistake(_) => true,
            Self::Tensor(node) => node.rank() == 0,
            Self::Items(ListKind::Array(_), items) => {
                !items.is_empty() && items.iter().all(Self::is_scalars)
            }
            _ => false,
        }
    }

    /// The element type that it would have as a tensor, unless it has only bare literals.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor(node) => Some(node.dtype()),
            Self::Literal(Literal { number: Number::Bool(_), .. }) => Some(DType::Bool),
            _ => self.parts().iter().find_map(Self::dtype),
        }
    }

    pub fn has_float_literal(&self) -> bool {
        matches!(self, Self::Literal(Literal { number: Number::Float(_), .. }))
            || self.parts().iter().any(Self::has_float_literal)
    }

    /// Its nodes in order. It must have been conformed to a type, or settled.
    pub fn leaves(&self) -> Vec<Node<'g>> {
        match self {
            Self::Tensor(node)
            | Self::List(_, _, node)
            | Self::Generator(node)
            | Self::Function(_, node) => vec![*node],
            _ => self.parts().iter().flat_map(Self::leaves).collect(),
        }
    }
}

impl<'g> Argument<'g> {
    /// The value of `expr`, which is spoken of as `otherwise` if it has no short form.
    pub fn written(value: Val<'g>, expr: &'g Expr, otherwise: &str) -> Self {
        let label = expr.snippet().map_or_else(|| otherwise.into(), |text| format!("`{text}`"));
        Self { value, label, loc: expr.loc, expr: Some(expr) }
    }

    /// Another value, spoken of as a part of this one.
    pub fn part(&self, value: &Val<'g>, index: usize) -> Self {
        let label = format!("element {index} of {}", self.label);
        match (self.expr.map(|expr| &expr.kind), value) {
            (Some(ExprKind::Array(items)), Val::Tensor(_)) if index < items.len() => {
                Self::written(value.clone(), &items[index], &label)
            }
            _ => Self { value: value.clone(), label, loc: self.loc, expr: None },
        }
    }
}

/// The element type that these values share: that of the first which has one, or else `fallback`.
pub(crate) fn shared_dtype<'a, 'g: 'a>(
    values: impl IntoIterator<Item = &'a Val<'g>> + Clone,
    fallback: DType,
) -> DType {
    let floats = !fallback.is_float() && values.clone().into_iter().any(Val::has_float_literal);
    values.into_iter().find_map(Val::dtype).unwrap_or(if floats { DType::F32 } else { fallback })
}

//! What expressions evaluate to while checking, and how literals become tensors.

use super::checker::Checker;
use super::program::ItemId;
use super::ty::{ListKind, Ty};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{DType, Node, Number, Op, Type};
use crate::size::Size;
use std::rc::Rc;

#[derive(Clone)]
pub(super) enum Val<'g> {
    /// A number that will take the type of what it meets.
    Literal(Number),
    Tensor(Node<'g>),
    Tuple(Rc<[Val<'g>]>),
    /// A list whose elements are all at hand. One of scalars can also be a tensor.
    Items(ListKind, Rc<[Val<'g>]>),
    /// A list whose elements, of this type, are fetched at run time.
    List(ListKind, Rc<Ty>, Node<'g>),
    /// With its generic arguments, and its fields.
    Struct(ItemId, Rc<[Ty]>, Rc<[Val<'g>]>),
    Generator(Node<'g>),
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
pub(super) struct Argument<'g> {
    pub value: Val<'g>,
    /// How messages speak of it.
    pub label: String,
    pub loc: Loc,
}

impl<'g> From<Node<'g>> for Val<'g> {
    fn from(node: Node<'g>) -> Self {
        Self::Tensor(node)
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
        Self::Literal(Number::Integer(value.into()))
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

    /// The elements of a tuple or of an array at hand.
    pub fn elements(&self) -> Option<&[Self]> {
        matches!(self, Self::Tuple(_) | Self::Items(ListKind::Array(_), _)).then(|| self.parts())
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
            Self::Literal(Number::Bool(_)) => Some(DType::Bool),
            _ => self.parts().iter().find_map(Self::dtype),
        }
    }

    pub fn has_float_literal(&self) -> bool {
        matches!(self, Self::Literal(Number::Float(_)))
            || self.parts().iter().any(Self::has_float_literal)
    }

    /// Its nodes in order. It must have been conformed to a type, or settled.
    pub fn leaves(&self) -> Vec<Node<'g>> {
        match self {
            Self::Tensor(node) | Self::List(_, _, node) | Self::Generator(node) => vec![*node],
            _ => self.parts().iter().flat_map(Self::leaves).collect(),
        }
    }
}

impl<'g> Argument<'g> {
    /// Another value, spoken of as a part of this one.
    pub fn part(&self, value: &Val<'g>, index: usize) -> Self {
        Self {
            value: value.clone(),
            label: format!("element {index} of {}", self.label),
            loc: self.loc,
        }
    }
}

/// The element type that these values share: that of the first which has one, or else `fallback`.
pub(super) fn shared_dtype<'a, 'g: 'a>(
    values: impl IntoIterator<Item = &'a Val<'g>> + Clone,
    fallback: DType,
) -> DType {
    let floats = !fallback.is_float() && values.clone().into_iter().any(Val::has_float_literal);
    values.into_iter().find_map(Val::dtype).unwrap_or(if floats { DType::F32 } else { fallback })
}

impl<'g> Checker<'g> {
    /// The argument as a tensor. Bare literals in it take the type `dtype`.
    pub(super) fn tensor_as(&mut self, argument: &Argument<'g>, dtype: DType) -> Result<Node<'g>> {
        let node = match &argument.value {
            Val::Tensor(node) => *node,
            Val::Literal(number) => {
                self.graph.number(dtype, self.literal_as(*number, dtype, argument.loc)?)
            }
            Val::Items(ListKind::Array(_), items) => self.bracketed(argument, items, dtype)?,
            Val::Mistake(mistake) => return Err(mistake.clone()),
            other => {
                let what = format!(
                    "needs {} to be a tensor, but it is {}",
                    argument.label,
                    self.show(other)
                );
                return Err(self.error_at(argument.loc, what));
            }
        };
        self.labels.insert(node.value, argument.label.clone());
        Ok(node)
    }

    pub(super) fn tensor(&mut self, argument: &Argument<'g>) -> Result<Node<'g>> {
        self.tensor_as(argument, shared_dtype([&argument.value], DType::I64))
    }

    /// Tensors of one element type, which is `fallback` if all are bare integers.
    pub(super) fn alike(
        &mut self,
        arguments: &[Argument<'g>],
        fallback: DType,
    ) -> Result<Vec<Node<'g>>> {
        let dtype = shared_dtype(arguments.iter().map(|argument| &argument.value), fallback);
        let nodes = arguments.iter().map(|argument| self.tensor_as(argument, dtype));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        let Some(odd) = nodes.iter().position(|node| node.dtype() != dtype) else {
            return Ok(nodes);
        };
        let usual = arguments.iter().find(|argument| argument.value.dtype() == Some(dtype));
        let (usual, label) = (&usual.unwrap_or(&arguments[0]).label, &arguments[odd].label);
        let found = nodes[odd].dtype();
        let target = if found.is_float() && !dtype.is_float() { found } else { dtype };
        Err(self
            .error(format!(
                "needs one element type, but {usual} has {dtype} and {label} has {found}"
            ))
            .help(format!("types never convert by themselves: cast one, as in `x as {target}`")))
    }

    pub(super) fn literal_as(&self, number: Number, dtype: DType, loc: Loc) -> Result<Number> {
        let fits = match (number, dtype.range()) {
            (Number::Bool(_), _) => dtype == DType::Bool,
            (Number::Integer(value), Some((low, high))) => (low..=high).contains(&value),
            (Number::Float(_), Some(_)) => false,
            (_, None) => dtype != DType::Bool,
        };
        if fits {
            return Ok(number.cast(dtype));
        }
        let error = self
            .error_at(loc, format!("needs a value of type {dtype} here, and {number} is not one"));
        Err(match number {
            Number::Float(_) => {
                error.help("types never convert by themselves: cast the tensor, as in `x as f32`")
            }
            _ => error,
        })
    }

    /// `[a, b, c]` as a tensor.
    fn bracketed(
        &mut self,
        whole: &Argument<'g>,
        items: &[Val<'g>],
        dtype: DType,
    ) -> Result<Node<'g>> {
        if let Some((shape, numbers)) = literals(&whole.value) {
            let dtype = whole.value.dtype().unwrap_or(dtype);
            let numbers =
                numbers.into_iter().map(|number| self.literal_as(number, dtype, whole.loc));
            let op = Op::Constant(numbers.collect::<Result<_>>()?);
            return Ok(self.graph.apply(op, &[], Type::tensor(dtype, shape)));
        }
        let parts: Vec<_> = items.iter().enumerate().map(|(i, item)| whole.part(item, i)).collect();
        let parts = self.alike(&parts, dtype)?;
        self.stack(&parts, 0)
    }

    /// Joins tensors of one shape along a new axis.
    pub(super) fn stack(&mut self, parts: &[Node<'g>], axis: usize) -> Result<Node<'g>> {
        for &part in &parts[1..] {
            self.same_shape(parts[0], part)?;
        }
        let parts: Vec<_> = parts.iter().map(|part| part.insert_axis(axis, 1)).collect();
        Ok(self.graph.concat(&parts, axis))
    }

    /// The type that it would have once settled.
    pub(super) fn type_of(&self, value: &Val<'g>) -> Ty {
        match value {
            Val::Tensor(node) => Ty::tensor(node.dtype(), node.shape()),
            Val::Literal(number) => Ty::tensor(number.default_type(), []),
            Val::Items(_, items) if value.is_scalars() => {
                let Ty::Tensor { shape, .. } = self.type_of(&items[0]) else { return Ty::Never };
                let shape = [&[Size::from(items.len() as i64)], &*shape].concat();
                Ty::tensor(shared_dtype([value], DType::I64), shape)
            }
            Val::Items(kind, items) => {
                let types = items.iter().map(|item| self.type_of(item));
                let element = types.reduce(|a, b| self.common_type(&a, &b).unwrap_or(a));
                Ty::List(kind.clone(), Rc::new(element.unwrap_or(Ty::Never)))
            }
            Val::Tuple(parts) => Ty::Tuple(parts.iter().map(|part| self.type_of(part)).collect()),
            Val::List(kind, element, _) => Ty::List(kind.clone(), element.clone()),
            Val::Struct(id, arguments, _) => Ty::Struct(*id, arguments.clone()),
            Val::Generator(_) => Ty::Generator,
            _ => Ty::Never,
        }
    }

    /// Gives literals their default types and puts lists in run-time form, so that it has leaves.
    pub(super) fn settle(&mut self, value: Val<'g>) -> Result<Val<'g>> {
        let ty = self.type_of(&value);
        self.conform(value, &ty, "the value")
    }
}

/// The shape and elements of evenly nested brackets that hold only literals.
fn literals(value: &Val) -> Option<(Vec<Size>, Vec<Number>)> {
    match value {
        Val::Literal(number) => Some((Vec::new(), vec![*number])),
        Val::Items(ListKind::Array(len), items) => {
            let (mut inner, mut numbers) = (None, Vec::new());
            for item in items.iter() {
                let (shape, more) = literals(item)?;
                (*inner.get_or_insert_with(|| shape.clone()) == shape)
                    .then(|| numbers.extend(more))?;
            }
            Some(([vec![len.clone()], inner.unwrap_or_default()].concat(), numbers))
        }
        _ => None,
    }
}

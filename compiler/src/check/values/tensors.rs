//! Making tensors of literals and brackets, and giving any value its type.

use super::literal::Literal;
use super::value::{Argument, Val, shared_dtype};
use crate::check::advice::{advise_on_container, advise_on_early_cast, float_cast_text};
use crate::check::checker::Checker;
use crate::check::types::float_inference::Guess;
use crate::check::types::ty::{ListKind, Ty};
use crate::diagnostic::{Loc, Result};
use crate::ir::{DType, Node, Number, Op, Type};
use crate::size::Size;
use std::rc::Rc;

impl<'g> Checker<'g> {
    /// The argument as a tensor. Bare literals in it take the type `dtype`.
    pub(crate) fn tensor_as(&mut self, argument: &Argument<'g>, dtype: DType) -> Result<Node<'g>> {
        let node = match &argument.value {
            Val::Tensor(node) => self.floats.reconciled(*node, dtype),
            Val::Literal(literal) => {
                self.graph.number(dtype, self.literal_as(literal, dtype, argument.loc)?)
            }
            Val::Items(ListKind::Array(_), items) => self.bracketed(argument, items, dtype)?,
            Val::Mistake(mistake) => return Err(mistake.clone()),
            other => {
                let what = format!(
                    "needs {} to be a tensor, but it is {}",
                    argument.label,
                    self.show(other)
                );
                return Err(advise_on_container(self.error_at(argument.loc, what), argument));
            }
        };
        self.require_possible_rank(node.rank())?;
        self.labels.insert(node.value, argument.label.clone());
        Ok(node)
    }

    pub(crate) fn tensor(&mut self, argument: &Argument<'g>) -> Result<Node<'g>> {
        let (guess, dtype) = self.element_type_for([&argument.value], DType::I64, argument.loc);
        let node = self.tensor_as(argument, dtype)?;
        guess.into_iter().for_each(|guess| self.floats.guessed(guess, &[node]));
        Ok(node)
    }

    /// The element type in which these values meet, and the guess if that is a float type which none
    /// of them has. It is `fallback` if all are bare integers.
    pub(crate) fn element_type_for<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a Val<'g>> + Clone,
        fallback: DType,
        loc: Loc,
    ) -> (Option<Guess>, DType)
    where
        'g: 'a,
    {
        let dtype = shared_dtype(values.clone(), fallback);
        let typed: Vec<_> = values.into_iter().filter_map(Val::dtype).collect();
        if typed.is_empty() && dtype == DType::F32 {
            let (guess, dtype) = self.floats.guess(loc);
            return (Some(guess), dtype);
        }
        let is_mixed = typed.iter().any(|&other| self.floats.tolerates(dtype, other));
        (None, if is_mixed { DType::F64 } else { dtype })
    }

    /// Tensors of one element type, which is `fallback` if all are bare integers.
    pub(crate) fn alike(
        &mut self,
        arguments: &[Argument<'g>],
        fallback: DType,
    ) -> Result<Vec<Node<'g>>> {
        let values = arguments.iter().map(|argument| &argument.value);
        let (guess, dtype) = self.element_type_for(values, fallback, self.loc);
        let nodes = arguments.iter().map(|argument| self.tensor_as(argument, dtype));
        let usual = arguments.iter().find(|argument| argument.value.dtype() == Some(dtype));
        let nodes = nodes.collect::<Result<Vec<_>>>().map_err(|error| {
            let has_float = arguments.iter().any(|argument| argument.value.has_float_literal());
            match usual.filter(|_| has_float && dtype.is_integer()) {
                Some(usual) => {
                    let early = match usual.value {
                        Val::Tensor(node) => advise_on_early_cast(node, DType::F32),
                        _ => None,
                    };
                    let help = early.unwrap_or_else(|| {
                        format!("cast the tensor, as in {}", float_cast_text(&usual.label, dtype))
                    });
                    error.help(format!("types never convert by themselves: {help}"))
                }
                None => error,
            }
        })?;
        guess.into_iter().for_each(|guess| self.floats.guessed(guess, &nodes));
        let Some(odd) = nodes.iter().position(|node| node.dtype() != dtype) else {
            return Ok(nodes);
        };
        let first = arguments.iter().position(|argument| argument.value.dtype() == Some(dtype));
        let first = first.unwrap_or(0);
        let (usual, label) = (&arguments[first].label, &arguments[odd].label);
        let found = nodes[odd].dtype();
        let help = self.advise_on_types([(usual, nodes[first]), (label, nodes[odd])]);
        Err(self
            .error(format!(
                "needs one element type, but {usual} has {dtype} and {label} has {found}"
            ))
            .help(help))
    }

    pub(crate) fn literal_as(&self, literal: &Literal, dtype: DType, loc: Loc) -> Result<Number> {
        if dtype.is_float() || dtype.is_half() {
            literal.require_unrounded()?;
        }
        let number = literal.number;
        let fits = match (number, dtype.range()) {
            (Number::Bool(_), _) => dtype == DType::Bool,
            (Number::Integer(value), Some((low, high))) => (low..=high).contains(&value),
            (Number::Float(_), Some(_)) => false,
            (_, None) => dtype != DType::Bool,
        };
        if fits {
            return Ok(number.cast(dtype));
        }
        Err(self
            .error_at(loc, format!("needs a value of type {dtype} here, and {number} is not one")))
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
        let stacked = self.stack(&parts, 0)?;
        Ok(self.floats.reconciled(stacked, dtype))
    }

    /// Joins tensors of one shape along a new axis.
    pub(crate) fn stack(&mut self, parts: &[Node<'g>], axis: usize) -> Result<Node<'g>> {
        for &part in &parts[1..] {
            self.same_shape(parts[0], part)?;
        }
        let parts: Vec<_> = parts.iter().map(|part| part.insert_axis(axis, 1)).collect();
        Ok(self.graph.concat(&parts, axis))
    }

    /// The type that it would have once settled.
    pub(crate) fn type_of(&self, value: &Val<'g>) -> Ty {
        match value {
            Val::Tensor(node) => Ty::tensor(node.dtype(), node.shape()),
            Val::Literal(literal) => Ty::tensor(literal.number.default_type(), []),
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
            Val::Function(types, _) => Ty::Function(types.clone()),
            _ => Ty::Never,
        }
    }

    /// Gives literals their default types and puts lists in run-time form, so that it has leaves.
    pub(crate) fn settle(&mut self, value: Val<'g>) -> Result<Val<'g>> {
        let ty = self.type_of(&value);
        self.conform(value, &ty, "the value")
    }
}

/// The shape and elements of evenly nested brackets that hold only literals.
fn literals<'a>(value: &'a Val) -> Option<(Vec<Size>, Vec<&'a Literal>)> {
    match value {
        Val::Literal(literal) => Some((Vec::new(), vec![literal])),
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

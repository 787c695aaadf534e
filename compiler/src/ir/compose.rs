//! Shorthand for the primitives, in which operations and gradients are written.
//!
//! Nothing here checks or reports: callers have made sure that sizes agree.

use super::{
    Axes, DType, Graph, ListOp, MapFn, Node, Number, Op, Reduction, Region, Routine, Type, View,
    ViewAxis,
};
use crate::size::Size;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};
use std::rc::Rc;

impl Graph {
    pub fn number(&self, dtype: DType, number: Number) -> Node<'_> {
        self.apply(Op::Constant(Rc::new([number.cast(dtype)])), &[], Type::scalar(dtype))
    }

    pub fn float(&self, dtype: DType, value: f64) -> Node<'_> {
        self.number(dtype, Number::float(value))
    }

    pub fn flag(&self, value: bool) -> Node<'_> {
        self.number(DType::Bool, Number::Bool(value))
    }

    pub fn size_value(&self, size: impl Into<Size>) -> Node<'_> {
        let size = size.into();
        match size.constant() {
            Some(number) => self.number(DType::I64, Number::Integer(number.into())),
            None => self.apply(Op::SizeValue(size), &[], Type::scalar(DType::I64)),
        }
    }

    pub fn iota(&self, size: Size) -> Node<'_> {
        self.apply(Op::Iota, &[], Type::tensor(DType::I64, [size]))
    }

    pub fn zeros(&self, dtype: DType, shape: &[Size]) -> Node<'_> {
        match dtype.is_quantised() {
            true => self.apply(Op::Placeholder, &[], Type::tensor(dtype, shape)),
            false => self.float(dtype, 0.0).broadcast(shape),
        }
    }

    /// Each axis of the result takes the size of the first operand that does not stretch along it.
    pub fn map(&self, function: MapFn, operands: &[Node]) -> Node<'_> {
        let shapes: Vec<_> = operands.iter().map(|operand| operand.shape()).collect();
        let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
        let size = |axis: usize| {
            let sizes = shapes
                .iter()
                .filter_map(|shape| shape.get((axis + shape.len()).checked_sub(rank)?));
            let firm = sizes.filter(|size| !size.is(1));
            firm.min_by_key(|size| size.vagueness()).cloned()
        };
        let shape: Vec<_> = (0..rank).map(|axis| size(axis).unwrap_or(1.into())).collect();
        let dtype = function.result_type(operands[operands.len() - 1].dtype());
        self.apply(Op::Map(function), operands, Type::tensor(dtype, shape))
    }

    pub fn concat(&self, parts: &[Node], axis: usize) -> Node<'_> {
        let mut shape = parts[0].shape().to_vec();
        shape[axis] = parts.iter().fold(0.into(), |total: Size, part| total + part.size(axis));
        self.apply(Op::Concat(axis), parts, Type::tensor(parts[0].dtype(), shape))
    }

    /// Stands for a value of this type. Sizes that are not numbers become 0.
    pub fn placeholder(&self, ty: &Type) -> Node<'_> {
        let ty = ty.map_sizes(&mut |size| size.constant().unwrap_or(0).max(0).into());
        self.apply(Op::Placeholder, &[], ty)
    }

    /// An operation on lists that gives a list.
    pub fn list(&self, op: ListOp, inputs: &[Node]) -> Node<'_> {
        self.apply(Op::List(op), inputs, Type::List)
    }
}

/// The second operand of arithmetic: a node, or a number that takes the first one's type.
pub(crate) trait Operand<'g> {
    fn beside(self, other: Node<'g>) -> Node<'g>;
}

impl<'g> Operand<'g> for Node<'g> {
    fn beside(self, _: Node<'g>) -> Node<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Node<'g>) -> Node<'g> {
        other.like(self)
    }
}

impl<'g> Node<'g> {
    /// A scalar of the same element type.
    pub fn like(self, value: f64) -> Self {
        self.graph.float(self.dtype(), value)
    }

    /// An instruction whose output has this element type and the given shape.
    pub fn derive(self, op: Op, others: &[Node], shape: impl Into<Rc<[Size]>>) -> Self {
        self.graph.apply(op, &[&[self], others].concat(), Type::tensor(self.dtype(), shape))
    }

    pub fn unary(self, function: MapFn) -> Self {
        self.graph.map(function, &[self])
    }

    pub fn binary(self, function: MapFn, other: impl Operand<'g>) -> Self {
        self.graph.map(function, &[self, other.beside(self)])
    }

    pub fn select(self, yes: Self, no: impl Operand<'g>) -> Self {
        self.graph.map(MapFn::Select, &[self, yes, no.beside(yes)])
    }

    /// Runs one of two compositions, as this `bool[]` says. Their results must have equal sizes.
    pub fn branch<const N: usize>(
        self,
        yes: impl FnOnce() -> [Self; N],
        no: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        let (graph, mut arms) = (self.graph, [Region::default(), Region::default()]);
        let first = graph.extend(&mut arms[0], yes);
        let second = graph.extend(&mut arms[1], || {
            no().iter().zip(first).map(|(own, like)| own.assume(&like.shape())).collect::<Vec<_>>()
        });
        (arms[0].results, arms[1].results) = (Node::values(&first), Node::values(&second));
        let outputs = first.map(|result| graph.declare(result.ty()));
        graph.add(Op::If, &[self], &outputs, arms.into());
        outputs
    }

    /// The same tensor or list, through which no gradient passes.
    pub fn detached(self) -> Self {
        match self.ty() {
            Type::List => self.graph.list(ListOp::Detach, &[self]),
            ty if ty.is_tracked() => self.unary(MapFn::Detach),
            _ => self,
        }
    }

    /// The elements of `value`, differentiated as if they were these. If no gradient needs these,
    /// they are never computed.
    pub fn with_value(self, value: Self) -> Self {
        self.binary(MapFn::StraightThrough, value.unary(MapFn::Detach))
    }

    /// A quantised type is reached and left by way of `f32`. It needs a last axis of whole blocks.
    pub fn cast(self, dtype: DType) -> Self {
        let by = |routine, x: Self, dtype| {
            self.graph.apply(Op::Routine(routine), &[x], Type::tensor(dtype, self.shape()))
        };
        match self.dtype() {
            own if own == dtype => self,
            own if own.is_quantised() => by(Routine::Dequantise, self, DType::F32).cast(dtype),
            _ if dtype.is_quantised() => by(Routine::Quantise, self.cast(DType::F32), dtype),
            _ => self.unary(MapFn::Cast(dtype)),
        }
    }

    pub fn view(self, view: View) -> Self {
        let shape = view.shape(&self.shape());
        self.derive(Op::View(view), &[], shape)
    }

    /// The same tensor as a new value, under sizes known to equal its own.
    pub fn assume(self, shape: &[Size]) -> Self {
        self.derive(Op::Alias, &[], shape)
    }

    pub fn permute(self, order: impl IntoIterator<Item = usize>) -> Self {
        self.view(View::new(order.into_iter().map(ViewAxis::Whole)))
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        let mut view = View::identity(self.rank());
        view.axes.swap(a, b);
        self.view(view)
    }

    /// Puts one axis at another position, and keeps the order of the rest.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut order: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permute(order)
    }

    /// Swaps the last two axes.
    pub fn transposed(self) -> Self {
        self.swap_axes(self.rank() - 2, self.rank() - 1)
    }

    pub fn slice(self, axis: usize, start: impl Into<Size>, size: impl Into<Size>) -> Self {
        self.view(View::slice(self.rank(), axis, start.into(), size.into()))
    }

    /// Picks one position along an axis, and drops the axis.
    pub fn at(self, axis: usize, index: impl Into<Size>) -> Self {
        self.view(View::at(self.rank(), axis, index.into()))
    }

    pub fn insert_axis(self, axis: usize, size: impl Into<Size>) -> Self {
        let mut view = View::identity(self.rank());
        view.axes.insert(axis, ViewAxis::Repeat(size.into()));
        self.view(view)
    }

    pub fn reverse(self, axis: usize) -> Self {
        let mut view = View::identity(self.rank());
        view.axes[axis] = ViewAxis::Walk { source: axis, size: self.size(axis), step: (-1).into() };
        view.starts.push((axis, self.size(axis) - 1));
        self.view(view)
    }

    /// Stretches missing axes, and those whose size is the number 1.
    pub fn broadcast(self, shape: &[Size]) -> Self {
        let own = self.shape();
        if *own == *shape {
            self
        } else {
            self.derive(Op::View(View::broadcast(&own, shape)), &[], shape)
        }
    }

    /// Matrices stretched to these leading axes.
    pub fn batched(self, batch: &[Size]) -> Self {
        self.broadcast(&[batch, &self.shape()[self.rank() - 2..]].concat())
    }

    pub fn reshape(self, shape: &[Size]) -> Self {
        match View::reshape(&self.shape(), shape) {
            Some(view) => self.view(view),
            None => self.derive(Op::Reshape, &[], shape),
        }
    }

    pub fn flatten(self) -> Self {
        self.reshape(&[Size::product(&*self.shape())])
    }

    pub fn all_axes(self) -> Axes {
        (0..self.rank()).collect()
    }

    /// How many elements a reduction over `axes` combines.
    pub fn count(self, axes: Axes) -> Size {
        axes.iter().fold(1.into(), |count: Size, axis| count * self.size(axis))
    }

    pub fn reduce(self, reduction: Reduction, axes: Axes, keep: bool) -> Self {
        let size = |(axis, size): (usize, &Size)| match axes.contains(axis) {
            true => keep.then(|| 1.into()),
            false => Some(size.clone()),
        };
        let shape: Vec<_> = self.shape().iter().enumerate().filter_map(size).collect();
        let dtype = match reduction {
            Reduction::ArgMax | Reduction::ArgMin => DType::I64,
            _ if axes.0 == 0 => return self,
            _ => self.dtype(),
        };
        self.graph.apply(Op::Reduce(reduction, axes), &[self], Type::tensor(dtype, shape))
    }

    pub fn sum(self, axes: Axes, keep: bool) -> Self {
        self.reduce(Reduction::Sum, axes, keep)
    }

    pub fn mean(self, axes: Axes, keep: bool) -> Self {
        self.sum(axes, keep) / self.graph.size_value(self.count(axes)).cast(self.dtype())
    }

    /// The greatest elements, as the constants that a softmax subtracts. The axes are kept.
    pub fn peak(self, axes: Axes) -> Self {
        self.unary(MapFn::Detach).reduce(Reduction::Max, axes, true)
    }

    /// Whether any element is true, as a `bool[]`.
    pub fn any(self) -> Self {
        self.reduce(Reduction::Max, self.all_axes(), false)
    }

    pub fn contract(self, other: Self, batch: usize, summed: usize) -> Self {
        let shape =
            [&self.shape()[..self.rank() - summed], &other.shape()[batch + summed..]].concat();
        self.derive(Op::Contract { batch, summed }, &[other], shape)
    }

    /// The matmul of matrices with the same batch axes.
    pub fn matmul(self, other: Self) -> Self {
        self.contract(other, self.rank() - 2, 1)
    }

    pub fn gather(self, ids: Self, axis: usize) -> Self {
        let shape = [&self.shape()[..axis], &ids.shape(), &self.shape()[axis + 1..]].concat();
        self.derive(Op::Gather(axis), &[ids], shape)
    }

    pub fn gather_along(self, ids: Self, axis: usize) -> Self {
        self.derive(Op::GatherAlong(axis), &[ids], ids.shape())
    }

    /// An instruction that gives this tensor with some elements changed.
    pub fn update(self, op: Op, others: &[Node]) -> Self {
        self.derive(op, others, self.shape())
    }

    /// The number of rows in a list, as an `i64[]`.
    pub fn len(self) -> Self {
        self.graph.apply(Op::List(ListOp::Len), &[self], Type::scalar(DType::I64))
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $function:ident),*) => {$(
        impl<'g, T: Operand<'g>> $Trait<T> for Node<'g> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(MapFn::$function, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Node<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(MapFn::Neg)
    }
}

impl Not for Node<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(MapFn::Not)
    }
}

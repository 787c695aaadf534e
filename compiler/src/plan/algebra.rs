//! The rewrites of single instructions. Each gives the same elements, up to rounding.

use super::layout::is_padding;
use super::lent::may_be_lent;
use super::simplify::Simplifier;
use crate::ir::{
    Axes, Convolution, Convolved, DType, ListOp, MapFn, Node, Number, Op, Reduction, Routine, Type,
    View, ViewAxis, small_len, spans,
};
use crate::size::{Size, SymbolKind};

/// How many consecutive maps a `take_along_axis` is moved past. Each may double the search, and a
/// cross-entropy needs three.
const MAX_PICKED: usize = 8;
/// How many parts of a concatenation a view is compared with. The bound keeps planning linear.
const MAX_SEARCHED_PARTS: usize = 8;

impl<'g> Simplifier<'g> {
    /// An instruction without effects, in its simplest form.
    pub fn apply(&mut self, op: Op, inputs: &[Node<'g>], ty: Type) -> Node<'g> {
        let rewritten = match &op {
            Op::Alias | Op::List(ListOp::Detach) => Some(self.alias(inputs[0], &ty)),
            Op::Unlend => (!may_be_lent(inputs[0])).then_some(inputs[0]),
            Op::SizeValue(size) => size
                .constant()
                .map(|number| self.number(DType::I64, Number::Integer(number.into()))),
            Op::Map(function) => Some(self.map(*function, inputs, &ty)),
            Op::View(view) => Some(self.view(inputs[0], view.clone(), ty.shape())),
            Op::Reshape => Some(self.reshape(inputs[0], &ty)),
            Op::Reduce(reduction, axes) => self.reduce(*reduction, *axes, inputs[0], &ty),
            &Op::Contract { batch, summed } => {
                self.widening_matmul(inputs, batch, summed, &ty).or_else(|| {
                    ((batch, summed) == (0, 1))
                        .then(|| self.swapped_matmul(inputs[0], inputs[1], &ty))?
                })
            }
            Op::Convolve(convolution) => self
                .padding_convolution(convolution, inputs, &ty)
                .or_else(|| self.widening_convolution(convolution, inputs, &ty)),
            Op::Routine(Routine::Linear) => self.linear_without_cast(inputs, &ty),
            &Op::Gather(axis) => self.gather_then_widen(inputs, axis, &ty).or_else(|| {
                let view =
                    (inputs[1].rank() == 0).then(|| self.slice_at(inputs[0], axis, inputs[1]))?;
                Some(self.view(inputs[0], view, ty.shape()))
            }),
            Op::ScatterAdd(axis) if inputs[2].rank() == 0 && inputs[0].dtype().is_float() => {
                let view = self.slice_at(inputs[0], *axis, inputs[2]);
                Some(self.plain(Op::AddToView(view), &inputs[..2], ty.clone()))
            }
            Op::GatherAlong(axis) => self.pick(inputs[0], inputs[1], *axis, MAX_PICKED),
            Op::List(ListOp::Len) => self
                .rows(inputs[0])
                .map(|rows| self.number(DType::I64, Number::Integer(rows.len() as i128))),
            Op::List(ListOp::Get(field)) => {
                self.rows(inputs[0]).zip(inputs[1].number()).and_then(|(rows, index)| {
                    Some(self.alias(rows.get(index.as_f64() as usize)?[*field], &ty))
                })
            }
            _ => None,
        };
        rewritten.unwrap_or_else(|| self.plain(op, inputs, ty))
    }

    pub fn plain(&mut self, op: Op, inputs: &[Node<'g>], ty: Type) -> Node<'g> {
        self.once(op, inputs, Some(ty)).expect("an output")
    }

    fn number(&mut self, dtype: DType, number: Number) -> Node<'g> {
        self.plain(Op::Constant([number].into()), &[], Type::scalar(dtype))
    }

    /// The view of `x` at one id, which has been checked.
    fn slice_at(&mut self, x: Node<'g>, axis: usize, id: Node<'g>) -> View {
        View::at(x.rank(), axis, self.graph.read(id, SymbolKind::Unknown, "is an id"))
    }

    /// An alias stays only if it makes a size static.
    fn alias(&mut self, x: Node<'g>, ty: &Type) -> Node<'g> {
        let own = x.shape();
        let shape: Vec<_> = own
            .iter()
            .zip(ty.shape())
            .map(|(own, new)| if new.constant().is_some() { new } else { own }.clone())
            .collect();
        if *shape == *own { x } else { self.plain(Op::Alias, &[x], Type::tensor(x.dtype(), shape)) }
    }

    fn view(&mut self, x: Node<'g>, view: View, shape: &[Size]) -> Node<'g> {
        let (x, view) = match x.producer() {
            Some((Op::View(inner), source)) => (source[0], inner.then(&view, &source[0].shape())),
            _ => (x, view.tidied(&x.shape())),
        };
        let ty = Type::tensor(x.dtype(), shape);
        if let Some(part) = whole_part(x, &view) {
            return self.alias(part, &ty);
        }
        let stays = |(position, axis): (usize, &ViewAxis)| match axis {
            ViewAxis::Repeat(size) => size.is(1) && x.size(position).is(1),
            _ => *axis == ViewAxis::Whole(position),
        };
        if view.starts.is_empty()
            && view.axes.len() == x.rank()
            && view.axes.iter().enumerate().all(stays)
        {
            return self.alias(x, &ty);
        }
        self.plain(Op::View(view), &[x], ty)
    }

    fn broadcast(&mut self, x: Node<'g>, shape: &[Size]) -> Node<'g> {
        self.view(x, View::broadcast(&x.shape(), shape), shape)
    }

    fn reshape(&mut self, x: Node<'g>, ty: &Type) -> Node<'g> {
        let x = match x.producer() {
            Some((Op::Reshape, source)) => source[0],
            Some((Op::View(_), source)) if source[0].rank() == 0 => {
                return self.broadcast(source[0], ty.shape());
            }
            _ => x,
        };
        match View::reshape(&x.shape(), ty.shape()) {
            Some(view) => self.view(x, view, ty.shape()),
            None => self.plain(Op::Reshape, &[x], ty.clone()),
        }
    }

    /// An operand without its explicit broadcast, since a map broadcasts its operands anyway.
    fn unbroadcast(&mut self, x: Node<'g>) -> Node<'g> {
        let Some((Op::View(mut view), source)) = x.producer() else { return x };
        let repeats =
            view.axes.iter().take_while(|axis| matches!(axis, ViewAxis::Repeat(_))).count();
        let mut shape = x.shape().to_vec();
        // A view of nothing has no element to repeat.
        let is_indexed = |axis: usize| view.axes.iter().all(|walked| walked.source() != Some(axis));
        if (0..source[0].rank()).any(|axis| {
            is_indexed(axis) && source[0].size(axis).constant().is_none_or(|size| size < 1)
        }) {
            return x;
        }
        for (axis, size) in view.axes.iter_mut().zip(&mut shape) {
            if let ViewAxis::Repeat(count) = axis {
                (*count, *size) = (1.into(), 1.into());
            }
        }
        view.axes.drain(..repeats);
        self.view(source[0], view, &shape[repeats..])
    }

    /// A map is computed at the smallest shape that its operands allow, and the result is broadcast.
    fn map(&mut self, function: MapFn, operands: &[Node<'g>], ty: &Type) -> Node<'g> {
        let operands: Vec<_> = operands.iter().map(|&operand| self.unbroadcast(operand)).collect();
        let value = self.shortcut(function, &operands, ty).unwrap_or_else(|| {
            let (full, rank) =
                (ty.shape(), operands.iter().map(|operand| operand.rank()).max().unwrap_or(0));
            let size = |from_end: usize| {
                let varies = operands
                    .iter()
                    .any(|x| x.rank() >= from_end && !x.size(x.rank() - from_end).is(1));
                if varies { full[full.len() - from_end].clone() } else { 1.into() }
            };
            let shape: Vec<_> = (1..=rank).rev().map(size).collect();
            self.plain(
                Op::Map(function),
                &operands,
                Type::tensor(ty.dtype().expect("a tensor"), shape),
            )
        });
        self.broadcast(value, ty.shape())
    }

    fn shortcut(&mut self, function: MapFn, operands: &[Node<'g>], ty: &Type) -> Option<Node<'g>> {
        let dtype = operands[operands.len() - 1].dtype();
        let numbers: Vec<_> = operands.iter().map(|operand| operand.number()).collect();
        if let Some(number) = numbers
            .iter()
            .copied()
            .collect::<Option<Vec<_>>>()
            .and_then(|all| function.fold(Some(dtype), &all))
        {
            return Some(self.number(function.result_type(dtype), number));
        }
        let (x, constant) =
            (operands[0], |position: usize| Some(numbers.get(position).copied()??.as_f64()));
        let times = |this: &mut Self, other: Node<'g>| this.map(MapFn::Mul, &[x, other], &x.ty());
        Some(match (function, constant(0), constant(1)) {
            (MapFn::Detach, ..) | (MapFn::Mul | MapFn::Div | MapFn::Pow, _, Some(1.0)) => x,
            (MapFn::StraightThrough, ..) => operands[1],
            (MapFn::Scale, ..) => self.map(MapFn::Mul, operands, ty),
            (MapFn::Gate, ..) => self.map(MapFn::Sigmoid, operands, ty),
            (MapFn::And, Some(0.0), _) => x,
            (MapFn::Add | MapFn::Sub, _, Some(0.0)) if dtype.is_integer() => x,
            (MapFn::Mul, Some(1.0), _) => operands[1],
            (MapFn::Add, Some(0.0), _) if dtype.is_integer() => operands[1],
            (MapFn::Select, Some(condition), _) => operands[if condition == 0.0 { 2 } else { 1 }],
            (MapFn::Select, ..) if operands[1] == operands[2] => operands[1],
            (MapFn::And, _, Some(1.0)) if dtype == DType::Bool => x,
            (MapFn::Exp, ..) if is_less_its_max(x) => {
                self.map(MapFn::ExpNonpositive, &[x], &x.ty())
            }
            (MapFn::Cast(DType::F32), ..) if matches!(x.producer(), Some((Op::Iota, _))) => {
                self.plain(Op::Iota, &[], Type::tensor(DType::F32, x.shape()))
            }
            (MapFn::Pow, _, Some(2.0)) => times(self, x),
            (MapFn::Pow, _, Some(3.0)) => {
                let square = times(self, x);
                times(self, square)
            }
            (MapFn::FloorDiv, ..) if dtype.is_integer() => {
                let Number::Integer(divisor @ 1..) = numbers[1]? else { return None };
                let bits = (divisor.count_ones() == 1).then_some(divisor.ilog2())?;
                let amount = self.number(dtype, Number::Integer(bits.into()));
                self.map(MapFn::Shr, &[x, amount], &x.ty())
            }
            (MapFn::Div, ..) if is_mean_of_bags(x, operands[1]) => {
                let (sums, inputs) = x.producer()?;
                self.plain(sums, &[inputs[0], inputs[1], operands[1]], x.ty())
            }
            (MapFn::Div, _, Some(divisor)) if dtype.is_float() && is_power_of_two(divisor) => {
                let reciprocal = self.number(dtype, Number::float(1.0 / divisor));
                times(self, reciprocal)
            }
            _ => return None,
        })
    }

    /// A convolution of an image that is padded with zeros adds those to its own padding.
    fn padding_convolution(
        &mut self,
        convolution: &Convolution,
        inputs: &[Node<'g>],
        ty: &Type,
    ) -> Option<Node<'g>> {
        let line = View::new([
            ViewAxis::Whole(0),
            ViewAxis::Whole(1),
            ViewAxis::Repeat(1.into()),
            ViewAxis::Whole(2),
        ]);
        let padded = match inputs[0].producer()? {
            (Op::View(view), source) if view == line && source[0].rank() == 3 => source[0],
            _ => inputs[0],
        };
        let (Op::Assign(view), operands) = padded.producer()? else { return None };
        let (around, mut x, w) = (operands[0], operands[1], inputs[1]);
        // A 1 by 1 convolution without padding is taken to have a window for each stride of its image.
        let has_taps = (2..4).any(|axis| w.size(axis).constant().is_some_and(|taps| taps > 1));
        let is_foldable = convolution.gives == Convolved::Output
            && has_taps
            && is_padding(&view, around, x)
            && around.producer()?.1[0].number()?.as_f64() == 0.0
            && x.shape()[..2] == padded.shape()[..2];
        if !is_foldable {
            return None;
        }
        let mut convolution = convolution.clone();
        for (axis, start) in view.starts.iter().filter(|(axis, _)| *axis >= 2) {
            let padding = &mut convolution.padding[axis + 2 - x.rank()];
            *padding = &*padding + start;
        }
        if x.rank() == 3 {
            let shape = line.shape(&x.shape());
            x = self.view(x, line, &shape);
        }
        Some(self.plain(Op::Convolve(convolution.into()), &[x, w], ty.clone()))
    }

    /// Rewrites a small `row @ transpose(w)` as `w @ column`, so that `w` need not be transposed.
    fn swapped_matmul(&mut self, row: Node<'g>, b: Node<'g>, ty: &Type) -> Option<Node<'g>> {
        let (Op::View(view), weights) = b.producer()? else { return None };
        let depth = small_len(&row.shape()).filter(|&depth| depth >= 8 && b.size(0).is(depth))?;
        if view != View::new([1, 0].map(ViewAxis::Whole))
            || weights[0].rank() != 2
            || small_len(ty.shape()).is_none()
        {
            return None;
        }
        let vector = |len: Size| Type::tensor(row.dtype(), [len]);
        let column = self.reshape(row, &vector(depth.into()));
        let product = Op::Contract { batch: 0, summed: 1 };
        let product = self.plain(product, &[weights[0], column], vector(b.size(1)));
        Some(self.reshape(product, ty))
    }

    /// Rewrites `take_along_axis(f(a), ids)` as `f(take_along_axis(a, ids))`, where `ids` takes one
    /// element from each row. A cross-entropy then computes only the log-probability that it needs.
    fn pick(&mut self, x: Node<'g>, ids: Node<'g>, axis: usize, depth: usize) -> Option<Node<'g>> {
        let (Op::Map(function), operands) = x.producer()? else { return None };
        let is_broadcast = |operand: &Node| {
            (axis + operand.rank()).checked_sub(x.rank()).is_none_or(|own| operand.size(own).is(1))
        };
        let mut varying = operands.iter().filter(|operand| !is_broadcast(operand));
        let (&source, None) = (varying.next()?, varying.next()) else { return None };
        let mut shape = x.shape().to_vec();
        shape[axis] = 1.into();
        if *ids.shape() != *shape || !spans(&source.shape(), &x.shape()) || depth == 0 {
            return None;
        }
        let ty = Type::tensor(source.dtype(), ids.shape());
        let picked = self.pick(source, ids, axis, depth - 1);
        let picked =
            picked.unwrap_or_else(|| self.plain(Op::GatherAlong(axis), &[source, ids], ty));
        let operands: Vec<_> =
            operands.iter().map(|&x| if x == source { picked } else { x }).collect();
        Some(self.map(function, &operands, &Type::tensor(x.dtype(), shape)))
    }

    fn reduce(
        &mut self,
        reduction: Reduction,
        axes: Axes,
        x: Node<'g>,
        ty: &Type,
    ) -> Option<Node<'g>> {
        if ty.dtype() == Some(x.dtype())
            && !matches!(reduction, Reduction::ArgMax | Reduction::ArgMin)
            && x.count(axes).is(1)
        {
            return Some(self.reshape(x, ty));
        }
        let (Op::Gather(0), inputs) = x.producer()? else { return None };
        let last = inputs[1].rank().checked_sub(1)?;
        (reduction == Reduction::Sum && axes == Axes::one(last) && x.dtype().is_float()).then(
            || {
                let shape = [&x.shape()[..last], &x.shape()[last + 1..]].concat();
                let one = self.number(x.dtype(), Number::float(1.0));
                let sums = self.plain(
                    Op::Routine(Routine::EmbeddingBag),
                    &[inputs[0], inputs[1], one],
                    Type::tensor(x.dtype(), shape),
                );
                self.reshape(sums, ty)
            },
        )
    }
}

/// The part of a concatenation that a view shows, if it shows exactly one.
fn whole_part<'g>(x: Node<'g>, view: &View) -> Option<Node<'g>> {
    let (Op::Concat(axis), parts) = x.producer()? else { return None };
    let mut start = Size::from(0);
    parts.into_iter().take(MAX_SEARCHED_PARTS).find(|part| {
        let own = View::slice(x.rank(), axis, start.clone(), part.size(axis));
        start = &start + &part.size(axis);
        own.tidied(&x.shape()) == *view
    })
}

fn is_power_of_two(x: f64) -> bool {
    (1e-30..1e30).contains(&x.abs()) && x.to_bits() << 12 == 0
}

/// Whether `sums` are plain sums of gathered rows, and `count` is how many rows are in each.
fn is_mean_of_bags(sums: Node, count: Node) -> bool {
    let Some((Op::Routine(Routine::EmbeddingBag), inputs)) = sums.producer() else { return false };
    let (bag_len, number) =
        (inputs[1].size(inputs[1].rank() - 1), |x: Node| x.number().map(Number::as_f64));
    let is_count = match count.producer() {
        Some((Op::Map(MapFn::Cast(_)), source)) => {
            matches!(source[0].producer(), Some((Op::SizeValue(size), _)) if size == bag_len)
        }
        _ => bag_len.constant().is_some_and(|len| number(count) == Some(len as f64)),
    };
    is_count && count.rank() == 0 && number(inputs[2]) == Some(1.0)
}

/// Whether `x` is a tensor less its own greatest elements, as in a softmax.
fn is_less_its_max(x: Node) -> bool {
    let Some((Op::Map(MapFn::Sub), operands)) = x.producer() else { return false };
    matches!(operands[1].producer(), Some((Op::Reduce(Reduction::Max, _), source))
        if source[0] == operands[0] && operands[1].rank() == x.rank())
}

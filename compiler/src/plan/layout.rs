//! Keeping images channels-last from one convolution to the next.
//!
//! A convolution's result is stored as `[N, H, W, C]`, and the program gets a transposed view of that.
//! Whatever reads such a view is then done on the stored order, and gives a view in its turn. Simplifying
//! cancels the transposes between them. A 1 by 1 convolution becomes a matmul, and so joins row groups.

use crate::ir::{
    Axes, Convolution, Convolved, DType, Graph, Instruction, Node, Op, Reduction, Region, Routine,
    Type, Value, View, ViewAxis, spans,
};
use crate::size::Size;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// Fewer filters in a group would fill under half of a 512-bit vector, so their windows get the lanes.
const FEWEST_FILTERS: i64 = 8;

/// Returns whether it changed anything. It does not if no convolution feeds another, since the result
/// would only be transposed back, or if there is a gradient by weights, whose kernels read planes.
pub(super) fn keep_channels_last(graph: &Graph, body: &mut Region) -> bool {
    let (mut trains, mut convolutions_left) = (false, 0);
    body.walk(&mut |step| {
        convolutions_left += usize::from(suits(graph, step));
        trains |= matches!(&step.op, Op::Convolve(own) if own.gives == Convolved::WeightGradient);
    });
    let pays = !trains && has_chain(graph, body, &mut HashSet::new(), false);
    if pays {
        Orders { graph, orders: HashMap::new(), convolutions_left }.region(body);
    }
    pays
}

/// Whether `x` is `[N, C, ..]` with its channels moved last, as for a convolution on narrow weights.
fn is_transposed(x: Node) -> bool {
    matches!(x.producer(), Some((Op::View(view), _)) if x.rank() > 2 && view.axes[x.rank() - 1].source() == Some(1))
}

/// Whether the program itself has made `[N, C, H, W]` by transposing, as a port from TensorFlow does.
fn has_channels_last(x: Node) -> bool {
    matches!(x.producer(), Some((Op::View(view), source)) if x.rank().min(source[0].rank()) > 2 && view.axes[1].source() == Some(source[0].rank() - 1))
}

/// Whether a convolution may read what another has made, or channels that are last. `reached` gathers
/// all that convolutions may have made.
fn has_chain(graph: &Graph, region: &Region, reached: &mut HashSet<Value>, repeats: bool) -> bool {
    region.instructions.iter().any(|step| {
        let mut is_reached = false;
        step.visit_uses(&mut |value| is_reached |= reached.contains(&value));
        let suits = suits(graph, step);
        let before = reached.len();
        let is_inside = (step.regions.iter())
            .any(|inner| has_chain(graph, inner, reached, repeats || step.op == Op::Loop));
        if is_reached || suits || reached.len() > before {
            reached.extend(&step.outputs);
        }
        let is_pointwise = step.op == Op::Routine(Routine::Linear)
            && is_reached
            && is_transposed(graph.node(step.inputs[0]));
        is_inside
            || is_pointwise
            || (suits && (is_reached || repeats || has_channels_last(graph.node(step.inputs[0]))))
    })
}

/// Whether it is a convolution that is quick with its channels last.
fn suits(graph: &Graph, Instruction { op, inputs, outputs, .. }: &Instruction) -> bool {
    let Op::Convolve(convolution) = op else { return false };
    let (result, groups) = (graph.node(outputs[0]), &convolution.groups);
    let is_depthwise = graph.node(inputs[0]).size(1) == *groups && result.size(1) == *groups;
    let filters = if is_depthwise { groups.clone() } else { result.size(1).floor_div(groups) };
    let has_filters =
        filters.constant().map_or(is_depthwise || groups.is(1), |n| n >= FEWEST_FILTERS);
    result.dtype() == DType::F32 && has_filters
}

/// The axes of a value from the outermost in memory to the innermost, without those of size 1.
type Order = Rc<[usize]>;

struct Orders<'g> {
    graph: &'g Graph,
    /// Of the values that derive from a convolution's result, or from channels that the program has moved
    /// from last place. It is a guess, on which only speed depends.
    orders: HashMap<Value, Order>,
    /// Of those that [`suits`] accepts, after the current step.
    convolutions_left: usize,
}

/// The order of `[N, C, ..]` with its channels last.
fn channels_last(rank: usize) -> Order {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The axes of `order` whose size is not 1.
fn varying(order: impl IntoIterator<Item = usize>, shape: &[Size]) -> Order {
    order.into_iter().filter(|&axis| !shape[axis].is(1)).collect()
}

/// `x`, which broadcasts to `rank` axes, with only these and in this order. The others must be 1.
fn stored<'g>(x: Node<'g>, rank: usize, order: &[usize]) -> Node<'g> {
    let axis = |&axis: &usize| {
        (axis + x.rank()).checked_sub(rank).map_or(ViewAxis::Repeat(1.into()), ViewAxis::Whole)
    };
    if x.rank() == 0 { x } else { x.view(View::new(order.iter().map(axis))) }
}

/// The view that undoes [`stored`].
fn shown(rank: usize, order: &[usize]) -> View {
    let position = |axis: usize| order.iter().position(|&own| own == axis);
    View::new(
        (0..rank).map(|axis| position(axis).map_or(ViewAxis::Repeat(1.into()), ViewAxis::Whole)),
    )
}

impl<'g> Orders<'g> {
    fn region(&mut self, region: &mut Region) {
        let (graph, instructions) = (self.graph, std::mem::take(&mut region.instructions));
        graph.extend(region, || {
            for mut step in instructions {
                graph.set_site(step.site.clone());
                self.convolutions_left -= usize::from(suits(graph, &step));
                if !step.regions.is_empty() {
                    self.nested(&mut step);
                } else if let [output] = step.outputs[..]
                    && let Some((order, source)) = self.rewritten(&step, graph.node(output))
                {
                    let output = graph.node(output);
                    if let Some(source) = source {
                        (step.op, step.inputs) =
                            (Op::View(shown(output.rank(), &order)), vec![source.value]);
                    }
                    self.orders
                        .insert(output.value, varying(order.iter().copied(), &output.shape()));
                }
                graph.append(step);
            }
        });
        region.forget_uses();
    }

    /// A loop or a branch passes arrays on with their strides, so only their orders need following.
    fn nested(&mut self, step: &mut Instruction) {
        let follow = |this: &mut Self, from: &[Value], to: &[Value]| {
            for (from, &to) in from.iter().rev().zip(to.iter().rev()) {
                this.orders.extend(this.orders.get(from).cloned().map(|order| (to, order)));
            }
        };
        for inner in &mut step.regions {
            if step.op == Op::Loop {
                follow(self, &step.inputs[2..], &inner.parameters);
            }
            self.region(inner);
            follow(self, &inner.results, &step.outputs);
        }
    }

    /// The order of `x`, over the axes of `shape` that are not 1. One that it lacks goes first.
    fn order_for(&self, x: Node<'g>, shape: &[Size]) -> Option<Order> {
        let own = self.orders.get(&x.value)?;
        let lacking = (0..shape.len()).filter(|axis| !own.contains(axis));
        Some(varying(lacking.chain(own.iter().copied()), shape))
    }

    /// The order of the step's output, and the value that is stored so if that is not the step's own.
    fn rewritten(&self, step: &Instruction, output: Node<'g>) -> Option<(Order, Option<Node<'g>>)> {
        let (graph, inputs, shape) = (self.graph, self.graph.nodes(&step.inputs), output.shape());
        let order = match &step.op {
            Op::Convolve(convolution) if suits(graph, step) => {
                let (order, result) = convolved(convolution, inputs[0], inputs[1], &shape);
                return Some((order, Some(result)));
            }
            Op::View(_)
                if has_channels_last(output) && !self.orders.contains_key(&inputs[0].value) =>
            {
                return Some((channels_last(shape.len()), None));
            }
            Op::View(view) => {
                let own = self.orders.get(&inputs[0].value)?;
                let place = |axis: &usize| {
                    own.iter().position(|&own| Some(own) == view.axes[*axis].source())
                };
                let mut order = Vec::from_iter(0..shape.len());
                order.sort_by_key(place);
                return Some((order.into(), None));
            }
            Op::Alias => return Some((self.order_for(inputs[0], &shape)?, None)),
            Op::Reshape | Op::Routine(Routine::Linear)
                if self.orders.get(&inputs[0].value)?.is_sorted() =>
            {
                (0..shape.len()).collect()
            }
            // Pixels that are only numbered anew, as when a transformer's tokens become an image.
            Op::Reshape if shape.len() > 2 && inputs[0].shape().starts_with(&shape[..2]) => {
                let own =
                    varying(channels_last(inputs[0].rank()).iter().copied(), &inputs[0].shape());
                return (*self.orders.get(&inputs[0].value)? == own)
                    .then(|| (channels_last(shape.len()), None));
            }
            Op::Map(_) => inputs
                .iter()
                .filter(|x| spans(&x.shape(), &shape))
                .find_map(|&x| self.order_for(x, &shape))?,
            Op::Concat(_) => inputs.iter().find_map(|&x| self.order_for(x, &shape))?,
            // A result is usually resized to be larger, so it is best transposed before that. Along its
            // last axis, though, a gather from planes would copy single elements.
            &Op::Gather(axis) if self.convolutions_left == 0 && axis + 1 < shape.len() => {
                return None;
            }
            Op::Gather(_) if inputs[1].rank() == 1 => self.order_for(inputs[0], &shape)?,
            Op::Assign(view) if is_padding(view, inputs[0], inputs[1]) => {
                self.order_for(inputs[1], &shape)?
            }
            &Op::Reduce(reduction, axes) => {
                return self.reduced(reduction, axes, inputs[0], output);
            }
            _ => return None,
        };
        let position = |axis: usize| order.iter().position(|&own| own == axis);
        let op = match &step.op {
            _ if order.is_sorted() => return Some((order, None)),
            Op::Concat(axis) => Op::Concat(position(*axis)?),
            Op::Gather(axis) => Op::Gather(position(*axis)?),
            Op::Assign(view) => {
                let (walked, starts) = (order.iter().enumerate(), view.starts.iter());
                let walk = |(source, &axis): (usize, &usize)| ViewAxis::Walk {
                    source,
                    size: inputs[1].size(axis),
                    step: 1.into(),
                };
                let starts =
                    starts.filter_map(|(axis, start)| Some((position(*axis)?, start.clone())));
                Op::Assign(View { starts: starts.collect(), axes: walked.map(walk).collect() })
            }
            op => op.clone(),
        };
        // An empty part has no element at which to drop an axis.
        let can_drop = |x: &Node| {
            x.rank() != shape.len()
                || (0..x.rank()).all(|axis| position(axis).is_some() || x.size(axis).is(1))
        };
        let arrays = if matches!(op, Op::Gather(_)) { 1 } else { inputs.len() };
        inputs[..arrays].iter().all(can_drop).then_some(())?;
        let mut operands =
            Vec::from_iter(inputs[..arrays].iter().map(|&x| stored(x, shape.len(), &order)));
        operands.extend(&inputs[arrays..]);
        let sizes = Vec::from_iter(order.iter().map(|&axis| shape[axis].clone()));
        let result = graph.apply(op, &operands, Type::tensor(output.dtype(), sizes));
        Some((order, Some(result)))
    }

    fn reduced(
        &self,
        reduction: Reduction,
        axes: Axes,
        x: Node<'g>,
        output: Node<'g>,
    ) -> Option<(Order, Option<Node<'g>>)> {
        let order = self.order_for(x, &x.shape())?;
        let own: Axes = (0..order.len()).filter(|&at| axes.contains(order[at])).collect();
        // A position among several axes depends on their order.
        let is_position = matches!(reduction, Reduction::ArgMax | Reduction::ArgMin);
        if order.is_sorted() || own.0 == 0 || is_position || output.dtype() != x.dtype() {
            return None;
        }
        let keeps = output.rank() == x.rank();
        let renumbered = |&axis: &usize| match keeps {
            true => Some(axis),
            false => {
                (!axes.contains(axis)).then(|| axis - axes.iter().filter(|&own| own < axis).count())
            }
        };
        let result = stored(x, x.rank(), &order).reduce(reduction, own, keeps);
        Some((order.iter().filter_map(renumbered).collect(), Some(result)))
    }
}

/// Whether assigning `x` to this view of `around` puts one number around it.
pub(super) fn is_padding(view: &View, around: Node, x: Node) -> bool {
    let is_plain = |(axis, own): (usize, &ViewAxis)| match own {
        ViewAxis::Walk { source, step, .. } => *source == axis && step.is(1),
        own => *own == ViewAxis::Whole(axis),
    };
    matches!(around.producer(), Some((Op::View(_), source)) if source[0].rank() == 0)
        && [around.rank(), x.rank()] == [view.axes.len(); 2]
        && view.axes.iter().enumerate().all(is_plain)
}

/// A convolution's result with its channels last, and its order. `shape` is `[N, O, H, W]`.
fn convolved<'g>(
    convolution: &Convolution,
    x: Node<'g>,
    w: Node<'g>,
    shape: &[Size],
) -> (Order, Node<'g>) {
    let Convolution { gives, stride, padding, groups, .. } = convolution;
    let is_pointwise = |side: usize| w.size(2 + side).is(1) && padding[side].is(0);
    if *gives == Convolved::Output && groups.is(1) && is_pointwise(0) && is_pointwise(1) {
        let order: Order = varying([0, 2, 3], shape).iter().copied().chain([1]).collect();
        let axis = |&source: &usize| match source.checked_sub(2) {
            Some(side) if !stride[side].is(1) => {
                ViewAxis::Walk { source, size: shape[source].clone(), step: stride[side].clone() }
            }
            _ => ViewAxis::Whole(source),
        };
        let sizes = Vec::from_iter(order.iter().map(|&axis| shape[axis].clone()));
        let (pixels, matrix) = (x.view(View::new(order.iter().map(axis))), stored(w, 4, &[1, 0]));
        return (order, pixels.derive(Op::Contract { batch: 0, summed: 1 }, &[matrix], sizes));
    }
    let op = Op::Convolve(Convolution { is_channels_last: true, ..convolution.clone() }.into());
    let order = channels_last(4);
    let sizes = Vec::from_iter(order.iter().map(|&axis| shape[axis].clone()));
    (order, x.derive(op, &[w], sizes))
}

//! Giving a channels-last convolution the map that follows it, so that its sums are never stored.

use super::layout::is_padding;
use crate::ir::{
    Convolution, DType, Graph, Instruction, Kernel, Node, Op, Region, Value, View, ViewAxis,
};
use std::collections::HashMap;
use std::rc::Rc;

/// If `x` is the result of such a convolution, perhaps without some axes of size 1: that result, and the
/// view that gives `x`.
pub(super) fn sums_behind(x: Node) -> Option<(Node, View)> {
    let (sums, view) = match x.producer()? {
        (Op::View(view), source) => (source[0], view),
        _ => (x, View::identity(x.rank())),
    };
    let is_whole = |axis: &ViewAxis| matches!(axis, ViewAxis::Whole(_));
    let kept = Vec::from_iter(view.axes.iter().filter_map(ViewAxis::source));
    let only_drops = view.starts.is_empty()
        && view.axes.iter().all(is_whole)
        && kept.is_sorted_by(|a, b| a < b)
        && (0..sums.rank()).all(|axis| kept.contains(&axis) || sums.size(axis).is(1));
    let is_bare = |own: &Convolution| own.is_channels_last && own.epilogue.is_none();
    (only_drops && matches!(sums.producer()?, (Op::Convolve(own), _) if is_bare(&own)))
        .then_some((sums, view))
}

pub(super) fn attach(graph: &Graph, region: &mut Region) {
    if !region.instructions.iter().any(|step| matches!(step.op, Op::Convolve(_))) {
        return;
    }
    let (users, steps) = (region.users(), std::mem::take(&mut region.instructions));
    // The convolutions since the last barrier, and for each map the input at which it takes one.
    let (mut open, mut joined) = (HashMap::<Value, usize>::new(), HashMap::new());
    let mut is_moved = vec![false; steps.len()];
    for (position, step) in steps.iter().enumerate() {
        match &step.op {
            // Padding fills a new array, so it overwrites nothing that a convolution reads.
            Op::Assign(view)
                if is_padding(view, graph.node(step.inputs[0]), graph.node(step.inputs[1])) => {}
            _ if step.is_barrier() => open.clear(),
            Op::Convolve(_) | Op::View(_) => _ = open.insert(step.outputs[0], position),
            Op::Kernel(kernel) if kernel.reduction.is_none() => {
                let (inputs, output) = (graph.nodes(&step.inputs), graph.node(step.outputs[0]));
                let is_float = inputs.iter().chain([&output]).all(|x| x.dtype() == DType::F32);
                let candidate = |(at, &x): (usize, &Node)| {
                    let sums =
                        sums_behind(x).filter(|_| is_float && *x.shape() == *kernel.shape)?.0;
                    let is_private = users[&x.value].len() == 1 && users[&sums.value].len() == 1;
                    is_private.then_some((*open.get(&sums.value)?, *open.get(&x.value)?, at))
                };
                if let Some((convolution, view, at)) =
                    inputs.iter().enumerate().filter_map(candidate).max()
                {
                    (is_moved[convolution], is_moved[view]) = (true, true);
                    joined.insert(position, (steps[convolution].clone(), at));
                }
            }
            _ => {}
        }
    }
    graph.extend(region, || {
        for (position, step) in steps.into_iter().enumerate().filter(|(at, _)| !is_moved[*at]) {
            match (joined.remove(&position), &step.op) {
                (Some((convolution, at)), Op::Kernel(kernel)) => {
                    join(graph, convolution, at, kernel, &step)
                }
                _ => graph.append(step),
            }
        }
    });
}

/// Adds the convolution with `map` as its epilogue, which reads it at input `at`.
fn join(graph: &Graph, mut step: Instruction, at: usize, kernel: &Kernel, map: &Instruction) {
    let (sums, view) = sums_behind(graph.node(map.inputs[at])).expect("it was a candidate");
    let (mut kernel, mut inputs) = (kernel.clone(), map.inputs.clone());
    kernel.move_to_front(&mut inputs, at);
    kernel.sources.insert(0, step.site.source());
    kernel.sources.dedup();
    kernel.shape = sums.shape().to_vec();
    graph.set_site(map.site.clone());
    for operand in graph.nodes(&inputs[1..]) {
        let axis = |axis: usize| {
            let position = view.axes.iter().position(|own| own.source() == Some(axis));
            let own = position.and_then(|at| (at + operand.rank()).checked_sub(view.axes.len()));
            own.map_or(ViewAxis::Repeat(1.into()), ViewAxis::Whole)
        };
        let lines_up = view.axes.len() == sums.rank() || operand.rank() <= 1;
        let aligned =
            if lines_up { operand } else { operand.view(View::new((0..sums.rank()).map(axis))) };
        step.inputs.push(aligned.value);
    }
    if let Op::Convolve(convolution) = &mut step.op {
        Rc::make_mut(convolution).epilogue = Some(kernel);
    }
    if view.axes.len() == sums.rank() {
        return graph.append(Instruction { outputs: map.outputs.clone(), ..step });
    }
    graph.append(step);
    graph.append(Instruction { op: Op::View(view), inputs: vec![sums.value], ..map.clone() });
}

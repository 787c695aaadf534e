//! Moving instructions so that the passes after can do more.

use crate::ir::{Graph, Instruction, Node, Op, Region, Value};
use std::collections::{HashMap, HashSet};

/// How many maps in a row one view is moved past.
const MAX_SINKING: usize = 32;

/// Makes each check on sizes as early as its sizes exist, so that all the work can rely on it.
pub(super) fn hoist_checks(region: &mut Region) {
    let mut defined_at = HashMap::new();
    let mut placed: Vec<_> = (1..).zip(std::mem::take(&mut region.instructions)).collect();
    let mut measured_until = HashMap::new();
    // The symbols of one value are defined together, so nothing goes between their definitions.
    for run in
        placed.chunk_by(|a, b| matches!((&a.1.op, &b.1.op), (Op::Measure(..), Op::Measure(..))))
    {
        measured_until.extend(run.iter().map(|(position, _)| (*position, run[run.len() - 1].0)));
    }
    for (position, instruction) in &mut placed {
        if matches!(instruction.op, Op::Require(_) | Op::RequireShape(..) | Op::Let(..)) {
            *position = 0;
            instruction.op.visit_symbols(&mut |symbol| {
                *position =
                    defined_at.get(&symbol).map_or(*position, |&at| usize::max(at, *position))
            });
        }
        if let Some(symbol) = instruction.op.defined_symbol() {
            defined_at.insert(symbol, measured_until.get(position).copied().unwrap_or(0));
        }
    }
    placed.sort_by_key(|(position, _)| *position);
    region.instructions = placed.into_iter().map(|(_, instruction)| instruction).collect();
}

/// Rewrites a view of a map, between it and other loops, as a map of views, so that they can fuse.
pub(super) fn sink_views(graph: &Graph, region: &mut Region) {
    let (users, instructions) = (region.users(), std::mem::take(&mut region.instructions));
    let readers = |value: &Value| users.get(value).map_or(&[][..], Vec::as_slice);
    let loops: Vec<_> =
        instructions.iter().map(|user| matches!(user.op, Op::Map(_) | Op::Reduce(..))).collect();
    let is_loop = |&position: &usize| loops.get(position) == Some(&true);
    let maps = instructions
        .iter()
        .filter(|instruction| matches!(instruction.op, Op::Map(_)))
        .map(|map| map.outputs[0]);
    let private: HashSet<_> =
        maps.filter(|map| readers(map).windows(2).all(|pair| pair[0] == pair[1])).collect();
    graph.extend(region, || {
        for instruction in instructions {
            let moves = match &instruction.op {
                Op::View(view) => !view.repeats(),
                op => *op == Op::Reshape,
            };
            if moves
                && private.contains(&instruction.inputs[0])
                && readers(&instruction.outputs[0]).iter().all(is_loop)
            {
                graph.set_site(instruction.site.clone());
                let sunk = sink(
                    &instruction,
                    graph.node(instruction.inputs[0]),
                    &private,
                    &mut HashMap::new(),
                    0,
                );
                graph.add(Op::Alias, &[sunk], &graph.nodes(&instruction.outputs), Vec::new());
            } else {
                graph.append(instruction);
            }
        }
    });
}

/// What `view` makes of `x`, which broadcasts to the shape of its input.
fn sink<'g>(
    view: &Instruction,
    x: Node<'g>,
    private: &HashSet<Value>,
    done: &mut HashMap<Value, Node<'g>>,
    depth: usize,
) -> Node<'g> {
    let [before, after] =
        [view.inputs[0], view.outputs[0]].map(|value| x.graph.node(value).shape());
    // A reshape of a stretched operand would have to copy it.
    let can_follow =
        |operand: &Node| view.op != Op::Reshape || operand.rank() == 0 || operand.shape() == before;
    let sunk = match (done.get(&x.value), x.producer()) {
        (Some(&sunk), _) => sunk,
        _ if x.rank() == 0 && !before.is_empty() => x,
        (_, Some((Op::Map(function), operands)))
            if private.contains(&x.value)
                && x.shape() == before
                && depth < MAX_SINKING
                && operands.iter().all(can_follow) =>
        {
            let operands: Vec<_> = operands
                .into_iter()
                .map(|operand| sink(view, operand, private, done, depth + 1))
                .collect();
            x.graph.apply(Op::Map(function), &operands, crate::ir::Type::Tensor(x.dtype(), after))
        }
        _ => x.broadcast(&before).derive(view.op.clone(), &[], after),
    };
    done.insert(x.value, sunk);
    sunk
}

//! Joining the positions of a partition, and the gathers by them, into one pass over the rows.

use crate::ir::{DType, Graph, Instruction, MapFn, Op, Region, Routine, Value};
use std::collections::{HashMap, HashSet};

/// The most parts that the runtime can copy rows into in one pass.
const MOST_PARTS: usize = 64;

pub(super) fn join_gathers(graph: &Graph, region: &mut Region) {
    let is_partition = |instruction: &Instruction| {
        instruction.op == Op::Routine(Routine::PartitionIds)
            && instruction.outputs.len() <= MOST_PARTS
    };
    if !region.instructions.iter().any(is_partition) {
        return;
    }
    let (users, mut joined) = (region.users(), HashSet::new());
    let outputs = region.instructions.iter().map(|instruction| &instruction.outputs).zip(0..);
    let defined_at: HashMap<Value, usize> =
        outputs.flat_map(|(outputs, at)| outputs.iter().map(move |&output| (output, at))).collect();
    let instructions = &mut region.instructions;
    for at in 0..instructions.len() {
        if !is_partition(&instructions[at]) {
            continue;
        }
        let positions = instructions[at].outputs.clone();
        let gather = |&positions: &Value| only_gather(graph, instructions, &users, positions);
        let Some(gathers) = positions.iter().map(gather).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let rows = instructions[gathers[0]].inputs[0];
        if gathers.iter().any(|&gather| instructions[gather].inputs[0] != rows)
            || defined_at.get(&rows).is_some_and(|&defined| defined > at)
        {
            continue;
        }
        let parts: Vec<_> = gathers.iter().map(|&gather| instructions[gather].outputs[0]).collect();
        for (positions, &part) in positions.iter().zip(&parts) {
            users[positions].iter().for_each(|&user| instructions[user].inputs = vec![part]);
        }
        let ids = graph.node(instructions[at].inputs[0]);
        let ids = match ids.producer() {
            Some((Op::Map(MapFn::Cast(DType::I64)), from)) if from[0].dtype().is_integer() => {
                from[0]
            }
            _ => ids,
        };
        instructions[at].op = Op::Routine(Routine::Partition);
        (instructions[at].inputs, instructions[at].outputs) = (vec![ids.value, rows], parts);
        joined.extend(gathers);
    }
    let kept = (0..).zip(std::mem::take(instructions)).filter(|(at, _)| !joined.contains(at));
    *instructions = kept.map(|(_, instruction)| instruction).collect();
}

/// The position of the gather of rows by `positions`, if nothing else reads them but for their length.
fn only_gather(
    graph: &Graph,
    instructions: &[Instruction],
    users: &HashMap<Value, Vec<usize>>,
    positions: Value,
) -> Option<usize> {
    let is_measure =
        |at: &usize| instructions.get(*at).is_some_and(|user| matches!(user.op, Op::Measure(_, 0)));
    let mut others = users.get(&positions)?.iter().copied().filter(|at| !is_measure(at));
    let at = others.next().filter(|_| others.next().is_none())?;
    let Instruction { op, inputs, outputs, .. } = instructions.get(at)?;
    let gathers = *op == Op::Gather(0) && inputs[1] == positions;
    // A part whose size a later check has fixed may be held on the stack.
    (gathers && graph.node(outputs[0]).size(0).constant().is_none()).then_some(at)
}

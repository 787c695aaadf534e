//! Finding integer arithmetic that has lost a value before a cast of its result could keep it.

use crate::ir::{MapFn, Node, Op, Reduction};
use std::collections::HashSet;

/// What an operation does to integers, but not to numbers of a wider type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    Rounds,
    Overflows,
}

fn loss_of(operation: &str) -> Option<Loss> {
    match operation.trim_end_matches('=') {
        "/" | "mean" => Some(Loss::Rounds),
        "+" | "-" | "*" | "square" | "pow" | "sum" | "prod" | "cumsum" | "matmul" | "einsum" => {
            Some(Loss::Overflows)
        }
        _ => None,
    }
}

/// The inputs whose values `op` passes on. A cast, `%` or `floor_div` passes on none, since it shows
/// that integers were meant.
fn passed_on<'a, 'g>(op: &Op, inputs: &'a [Node<'g>]) -> &'a [Node<'g>] {
    match op {
        Op::Alias | Op::View(_) | Op::Reshape | Op::Gather(_) | Op::GatherAlong(_) => &inputs[..1],
        Op::Concat(_)
        | Op::Reduce(Reduction::Max | Reduction::Min, _)
        | Op::Map(MapFn::Abs | MapFn::Minimum | MapFn::Maximum | MapFn::Select) => inputs,
        _ => &[],
    }
}

/// The operations, as the user wrote them, that may have lost part of `result`. The earliest is first.
pub(crate) fn losses(result: Node) -> Vec<(String, Loss)> {
    let (mut pending, mut seen, mut found) = (vec![result], HashSet::new(), Vec::new());
    while let Some(node) = pending.pop() {
        let is_new_integer = node.dtype().is_integer() && seen.insert(node.value);
        let Some((op, inputs)) = node.producer().filter(|_| is_new_integer) else { continue };
        let operation = node.site().operation.clone();
        let computes =
            matches!(op, Op::Map(_) | Op::Reduce(..) | Op::Scan(_) | Op::Contract { .. });
        match loss_of(&operation).filter(|_| computes) {
            Some(loss) => {
                found.push((node.value.0, operation, loss));
                pending.extend(inputs);
            }
            None => pending.extend(passed_on(&op, &inputs)),
        }
    }
    found.sort_by_key(|&(order, ..)| order);
    let mut named = HashSet::new();
    let first_uses = found.into_iter().filter(|(_, operation, _)| named.insert(operation.clone()));
    first_uses.map(|(_, operation, loss)| (operation, loss)).collect()
}

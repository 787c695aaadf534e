//! Moving checks early, so that the passes after can do more.

use crate::ir::{Inliner, Op, Region};
use std::collections::HashMap;

/// Makes each check on sizes as early as its sizes exist, so that all the work can rely on it. None
/// passes a print or an assertion.
pub(super) fn hoist_checks(inliner: &Inliner, region: &mut Region) {
    let mut defined_at = HashMap::new();
    let mut placed: Vec<_> = (1..).zip(std::mem::take(&mut region.instructions)).collect();
    let mut measured_until = HashMap::new();
    // The symbols of one value are defined together, so nothing goes between their definitions.
    for run in
        placed.chunk_by(|a, b| matches!((&a.1.op, &b.1.op), (Op::Measure(..), Op::Measure(..))))
    {
        measured_until.extend(run.iter().map(|(position, _)| (*position, run[run.len() - 1].0)));
    }
    let mut earliest = 0;
    for (position, instruction) in &mut placed {
        if matches!(instruction.op, Op::Require(_) | Op::RequireShape(..) | Op::Let(..)) {
            *position = earliest;
            instruction.op.visit_symbols(&mut |symbol| {
                *position =
                    defined_at.get(&symbol).map_or(*position, |&at| usize::max(at, *position))
            });
        }
        let is_assertion = matches!(&instruction.op, Op::Require(check) if check.is_assertion);
        if is_assertion || inliner.is_ordered(instruction) {
            earliest = *position;
        }
        if let Some(symbol) = instruction.op.defined_symbol() {
            defined_at.insert(symbol, measured_until.get(position).copied().unwrap_or(0));
        }
    }
    placed.sort_by_key(|(position, _)| *position);
    region.instructions = placed.into_iter().map(|(_, instruction)| instruction).collect();
}

//! Which pass of a sweep prefetches the next rows of each large array.

use super::Buffers;
use crate::ir::capacity::MAX_PREFETCHES;
use crate::ir::{Graph, Instruction, Sweep, spans};

/// The vector instructions that a pass is taken to cost for its loads and stores, besides its
/// arithmetic. The first pass counts almost none, since it is already waiting for memory.
const MEMORY_COST: [u32; 2] = [1, 6];

/// The slots that each pass prefetches. Each goes to the pass with the most time for it.
pub(crate) fn prefetches(
    graph: &Graph,
    buffers: &Buffers,
    sweep: &Sweep,
    Instruction { inputs, outputs, .. }: &Instruction,
) -> Vec<Vec<usize>> {
    let mut assigned = vec![Vec::new(); sweep.passes.len()];
    for (slot, &value) in inputs.iter().chain(outputs).enumerate() {
        // An output that is written in place arrives with its input.
        let is_in_place = slot >= inputs.len() && buffers.in_place(value).is_some();
        if is_in_place || !spans(&graph.node(value).shape(), &sweep.shape) {
            continue;
        }
        let time_for_each = |&index: &usize| {
            let time = sweep.passes[index].cost(sweep.broadcast) + MEMORY_COST[index.min(1)];
            f64::from(time) / (assigned[index].len() + 1) as f64
        };
        let open = (0..assigned.len()).filter(|&index| assigned[index].len() < MAX_PREFETCHES);
        if let Some(index) = open.max_by(|a, b| time_for_each(a).total_cmp(&time_for_each(b))) {
            assigned[index].push(slot);
        }
    }
    assigned
}

//! The most temporary memory that a function holds at once.

use crate::ir::{Graph, Op, Region, Type, Value, small_len};
use crate::size::Size;
use std::collections::{HashMap, HashSet};

/// Past this many totals of which none is plainly the greatest, two are added up.
const MAX_PEAKS: usize = 4;

/// The totals in bytes, one of which is the greatest. An update in place may need less.
/// `kept` are values whose memory goes to the caller.
pub(super) fn peaks(graph: &Graph, region: &Region, kept: &[Value], threads: &Size) -> Vec<Size> {
    let users = region.users();
    let mut last: HashMap<Value, usize> =
        users.iter().map(|(&value, users)| (value, users[users.len() - 1])).collect();
    let mut kept: HashSet<Value> = kept.iter().copied().collect();
    let shares_memory = |op: &Op| matches!(op, Op::View(_) | Op::Reshape | Op::Alias);
    for view in
        region.instructions.iter().rev().filter(|instruction| shares_memory(&instruction.op))
    {
        let until = last.get(&view.outputs[0]).copied().unwrap_or(0);
        last.entry(view.inputs[0]).and_modify(|last| *last = until.max(*last));
        kept.extend(kept.contains(&view.outputs[0]).then_some(view.inputs[0]));
    }
    let (mut peaks, mut held) = (Vec::new(), Size::from(0));
    let mut released: HashMap<usize, Vec<Size>> = HashMap::new();
    for (position, instruction) in region.instructions.iter().enumerate() {
        let allocates = !shares_memory(&instruction.op)
            && !matches!(instruction.op, Op::List(_) | Op::Constant(_) | Op::Placeholder);
        for output in
            instruction.outputs.iter().filter(|output| allocates && !kept.contains(output))
        {
            if let Type::Tensor(dtype, shape) = graph.type_of(*output)
                && small_len(&shape).is_none()
            {
                let bytes = Size::product(&*shape) * dtype.width();
                held = &held + &bytes;
                released
                    .entry(last.get(output).copied().unwrap_or(position))
                    .or_default()
                    .push(bytes);
            }
        }
        note(&mut peaks, held.clone());
        let copies = if matches!(instruction.op, Op::Rows(_)) { threads.clone() } else { 1.into() };
        for inner in instruction
            .regions
            .iter()
            .flat_map(|inner| self::peaks(graph, inner, &inner.results, threads))
        {
            note(&mut peaks, &held + &(inner * &copies));
        }
        held =
            released.remove(&position).into_iter().flatten().fold(held, |held, bytes| held - bytes);
    }
    peaks
}

fn note(peaks: &mut Vec<Size>, total: Size) {
    if peaks.iter().any(|peak| (peak - &total).is_plainly_natural()) {
        return;
    }
    peaks.retain(|peak| !(&total - peak).is_plainly_natural());
    let merged = if peaks.len() == MAX_PEAKS { peaks.pop() } else { None };
    peaks.push(merged.map_or(total.clone(), |other| other + total));
}

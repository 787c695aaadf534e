//! The most temporary memory that a function holds at once, found by following its plan.

use crate::ir::{Graph, Instruction, Op, Region, Storage, Value};
use crate::plan::{Buffers, LastUses, Liveness, Plan};
use crate::size::Size;
use std::collections::{HashMap, HashSet};

/// Past this many totals of which none is plainly the greatest, two are added up.
const MAX_PEAKS: usize = 4;

/// The totals in bytes, one of which is the greatest.
pub(super) fn peaks(graph: &Graph, plan: &Plan, returned: usize, threads: &Size) -> Vec<Size> {
    let body = &plan.function.body;
    Tally::new(graph, &plan.buffers, threads).region(
        body,
        &plan.liveness,
        &body.results[..returned],
    )
}

fn is_view(op: &Op) -> bool {
    matches!(op, Op::View(_) | Op::Reshape | Op::Alias)
}

/// The buffers that one region has allocated, each named by the first value in it.
struct Tally<'a> {
    graph: &'a Graph,
    buffers: &'a Buffers,
    threads: &'a Size,
    buffer_of: HashMap<Value, Value>,
    /// How many live values refer to each buffer.
    references: HashMap<Value, usize>,
    live_bytes: Size,
}

impl<'a> Tally<'a> {
    fn new(graph: &'a Graph, buffers: &'a Buffers, threads: &'a Size) -> Self {
        let (buffer_of, references) = Default::default();
        Self { graph, buffers, threads, buffer_of, references, live_bytes: 0.into() }
    }

    /// `results` are counted by whoever gets them.
    fn region(mut self, region: &Region, liveness: &Liveness, results: &[Value]) -> Vec<Size> {
        let (mut results, mut peaks) = (HashSet::from_iter(results.iter().copied()), Vec::new());
        for view in region.instructions.iter().rev().filter(|instruction| is_view(&instruction.op))
        {
            results.extend(results.contains(&view.outputs[0]).then_some(view.inputs[0]));
        }
        for (instruction, uses) in region.instructions.iter().zip(&liveness.instructions) {
            for &output in &instruction.outputs {
                self.define(output, instruction, uses, &results);
            }
            note(&mut peaks, self.live_bytes.clone());
            let is_parallel = matches!(instruction.op, Op::Rows(_));
            let copies = if is_parallel { self.threads.clone() } else { 1.into() };
            for (inner, liveness) in instruction.regions.iter().zip(&uses.regions) {
                let tally = Self::new(self.graph, self.buffers, self.threads);
                for peak in tally.region(inner, liveness, &inner.results) {
                    note(&mut peaks, &self.live_bytes + &(peak * &copies));
                }
            }
            uses.dying.iter().chain(&uses.unused).for_each(|&value| self.release(value));
        }
        peaks
    }

    fn define(
        &mut self,
        output: Value,
        Instruction { op, inputs, .. }: &Instruction,
        uses: &LastUses,
        results: &HashSet<Value>,
    ) {
        // The runtime overwrites a buffer only through its last reference, and only if no view lies
        // between, as that may have other strides.
        let overwritten = (self.buffers.in_place(output).map(|place| inputs[place.input]))
            .filter(|input| uses.movable.contains(input))
            .filter(|&input| !self.graph.node(input).producer().is_some_and(|(op, _)| is_view(&op)))
            .and_then(|input| self.buffer_of.get(&input))
            .filter(|buffer| self.references[buffer] == 1);
        let buffer = match overwritten {
            _ if Storage::of(&self.graph.type_of(output)) != Storage::Array => None,
            _ if is_view(op) => self.buffer_of.get(&inputs[0]).copied(),
            _ if matches!(op, Op::List(_) | Op::Constant(_) | Op::Placeholder) => None,
            _ if results.contains(&output) => None,
            Some(&buffer) => Some(buffer),
            None => {
                self.live_bytes = &self.live_bytes + &self.bytes(output);
                Some(output)
            }
        };
        if let Some(buffer) = buffer {
            self.buffer_of.insert(output, buffer);
            *self.references.entry(buffer).or_default() += 1;
        }
    }

    fn release(&mut self, value: Value) {
        let Some(buffer) = self.buffer_of.remove(&value) else { return };
        self.references.entry(buffer).and_modify(|count| *count -= 1);
        if self.references[&buffer] == 0 {
            self.live_bytes = &self.live_bytes - &self.bytes(buffer);
        }
    }

    fn bytes(&self, value: Value) -> Size {
        let node = self.graph.node(value);
        Size::product(&node.ty().stored_shape()) * node.dtype().width()
    }
}

fn note(peaks: &mut Vec<Size>, total: Size) {
    if peaks.iter().any(|peak| (peak - &total).is_plainly_natural()) {
        return;
    }
    peaks.retain(|peak| !(&total - peak).is_plainly_natural());
    let merged = if peaks.len() == MAX_PEAKS { peaks.pop() } else { None };
    peaks.push(merged.map_or(total.clone(), |other| other + total));
}

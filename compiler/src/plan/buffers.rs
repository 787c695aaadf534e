//! Which buffer each value is written to: a new one, or that of an input which is read no more.
//!
//! To write in place is only a request. The runtime grants it if nothing else refers to the buffer,
//! and allocates otherwise, so no decision here can change a result.

use super::lent::unaliased;
use super::liveness::{LastUses, Liveness};
use crate::ir::{
    Function, Graph, Instruction, ListOp, Op, Region, Storage, Sweep, Term, Value, spans,
};
use std::collections::{HashMap, HashSet};

/// Where a value ends up, which decides whose memory it may take. The runtime has the same three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Temporary,
    /// It is returned to Rust, so its memory must be able to become a `Tensor`'s.
    Result,
    /// It is assigned to the `&mut` argument whose memory it takes.
    Argument,
}

#[derive(Clone, Copy)]
pub(crate) struct InPlace {
    /// The position of the input whose buffer is overwritten.
    pub input: usize,
    pub destination: Destination,
}

#[derive(Default)]
pub(crate) struct Buffers {
    /// The values whose memory can become a result's without a copy.
    results: HashSet<Value>,
    /// By output.
    in_place: HashMap<Value, InPlace>,
    /// The outputs of updates that read a view of their own target.
    self_updates: HashSet<Value>,
}

impl Buffers {
    /// `returned` is the number of results that go to Rust, if Rust calls this function.
    pub(super) fn assign(
        graph: &Graph,
        function: &Function,
        liveness: &Liveness,
        returned: Option<usize>,
    ) -> Self {
        let (buffers, read_only, block_results, fused_outputs) = Default::default();
        let mut assigner = Assigner { graph, buffers, read_only, block_results, fused_outputs };
        let body = &function.body;
        if let Some(returned) = returned {
            let borrowed = (0..body.parameters.len()).filter(|at| !function.lent.contains(at));
            assigner.read_only.extend(borrowed.map(|at| body.parameters[at]));
            assigner.buffers.results.extend(&body.results[..returned]);
            assigner.trace_results(body);
            assigner.buffers.results.retain(|&value| storage(graph, value) == Storage::Array);
        }
        assigner.region(body, liveness);
        assigner.buffers
    }

    /// Whether the array should be allocated as a result, and not as a temporary.
    pub fn is_result(&self, value: Value) -> bool {
        self.results.contains(&value)
    }

    pub fn in_place(&self, output: Value) -> Option<InPlace> {
        self.in_place.get(&output).copied()
    }

    /// Whether this update first copies its operand, as in `x[0] = x[1]`. A view of the target would
    /// keep the target shared, and so have all of it copied.
    pub fn copies_operand_first(&self, output: Value) -> bool {
        self.self_updates.contains(&output)
    }
}

fn storage(graph: &Graph, value: Value) -> Storage {
    Storage::of(&graph.type_of(value))
}

struct Assigner<'g> {
    graph: &'g Graph,
    buffers: Buffers,
    /// Parameters that borrow their memory, so that it is never worth trying to overwrite them.
    read_only: HashSet<Value>,
    /// What a row group gives for one block. Each is written straight into its part of the whole.
    block_results: HashSet<Value>,
    /// The outputs of sweeps and row groups, for which the graph records no producer.
    fused_outputs: HashSet<Value>,
}

impl Assigner<'_> {
    /// Adds to the results each value whose buffer one of them may take over.
    fn trace_results(&mut self, region: &Region) {
        for Instruction { op, inputs, outputs, regions, .. } in region.instructions.iter().rev() {
            for (position, &output) in outputs.iter().enumerate() {
                if !self.buffers.is_result(output) {
                    continue;
                }
                let is_overwritten = |&input: &Value| {
                    let producer = self.graph.node(input).producer().map(|(op, _)| op);
                    self.is_like(input, output)
                        && matches!(
                            producer,
                            Some(
                                Op::Contract { .. }
                                    | Op::Convolve(_)
                                    | Op::Routine(_)
                                    | Op::Gather(_)
                            )
                        )
                };
                let sources = match op {
                    Op::If => regions.iter().map(|arm| arm.results[position]).collect(),
                    Op::Sweep(sweep) if sweep.joined.is_some() => Vec::new(),
                    Op::Kernel(_) | Op::Sweep(_) => {
                        Vec::from_iter(inputs.iter().copied().find(is_overwritten))
                    }
                    Op::Reshape | Op::Alias | Op::List(ListOp::Push(_)) => inputs.clone(),
                    Op::View(view)
                        if view.starts.is_empty()
                            && view.axes.iter().filter_map(|axis| axis.source()).is_sorted() =>
                    {
                        inputs.clone()
                    }
                    Op::Exclusive => vec![inputs[0]],
                    Op::Loop => Vec::from_iter(self.only_update(&regions[0], position)),
                    _ if op.is_update() => vec![inputs[0]],
                    _ => Vec::new(),
                };
                self.buffers.results.extend(sources);
            }
            regions.iter().filter(|_| *op == Op::If).for_each(|arm| self.trace_results(arm));
        }
    }

    /// The new value of a loop's variable, if a pass does nothing to it but one update.
    fn only_update(&self, body: &Region, position: usize) -> Option<Value> {
        let end = body.results[position + 1];
        let (op, inputs) = self.graph.node(end).producer()?;
        (op.is_update() && inputs[0].value == body.parameters[position + 1]).then_some(end)
    }

    fn region(&mut self, region: &Region, liveness: &Liveness) {
        for (instruction, uses) in region.instructions.iter().zip(&liveness.instructions) {
            let Instruction { op, inputs, outputs, regions, .. } = instruction;
            match op {
                Op::Kernel(kernel) if kernel.leaves_last_unread(inputs) => {
                    self.overwrite(inputs, inputs.len() - 1, outputs[0])
                }
                Op::Kernel(kernel) if kernel.reduction.is_none() => self.map(instruction, uses),
                Op::Sweep(sweep) if sweep.joined.is_none() => self.sweep(sweep, instruction, uses),
                Op::Exclusive => self.overwrite(inputs, 0, outputs[0]),
                // An argument that grows takes over this memory. A copy would hold it twice.
                Op::Concat(_) if self.graph.overwrites(outputs[0]).next().is_some() => {
                    self.buffers.results.insert(outputs[0]);
                }
                Op::Rows(_) => {
                    self.read_only.extend(&regions[0].parameters);
                    self.block_results.extend(&regions[0].results);
                }
                _ if op.is_update() => {
                    self.overwrite(inputs, 0, outputs[0]);
                    if uses.movable.contains(&inputs[1]) && self.view_root(inputs[1]) == inputs[0] {
                        self.buffers.self_updates.insert(outputs[0]);
                    }
                }
                _ => {}
            }
            regions.iter().zip(&uses.regions).for_each(|(inner, own)| self.region(inner, own));
            if matches!(op, Op::Sweep(_) | Op::Rows(_)) {
                self.fused_outputs.extend(outputs);
            }
        }
    }

    fn map(&mut self, Instruction { inputs, outputs, .. }: &Instruction, uses: &LastUses) {
        let output = outputs[0];
        let best = (0..inputs.len())
            .filter(|&at| self.can_overwrite(inputs[at], output, uses))
            .min_by_key(|&at| (!self.succeeds(inputs[at], output), self.is_fresh(inputs[at])));
        best.into_iter().for_each(|position| self.overwrite(inputs, position, output));
    }

    /// An output may overwrite an input that it is computed from, and that no later pass reads.
    fn sweep(&mut self, sweep: &Sweep, instruction: &Instruction, uses: &LastUses) {
        let Instruction { inputs, outputs, .. } = instruction;
        let (sources, mut taken) = (source_inputs(sweep, inputs.len()), Vec::new());
        for (index, pass) in sweep.passes.iter().enumerate() {
            for write in pass.outputs.iter().filter(|write| write.fold.is_none()) {
                let Some(&output) = outputs.get(write.slot - inputs.len()) else { continue };
                let is_free = |&slot: &usize| {
                    sources[&write.slot] >> slot & 1 == 1
                        && self.can_overwrite(inputs[slot], output, uses)
                        && !taken.contains(&slot)
                        && sweep.passes[index + 1..]
                            .iter()
                            .all(|later| !later.reads.contains(&slot))
                };
                // The old value of a `&mut` argument is kept for its new one.
                let order = |&slot: &usize| {
                    let heir = outputs.iter().find(|&&heir| self.succeeds(inputs[slot], heir));
                    (heir != Some(&output), heir.is_some(), self.is_fresh(inputs[slot]))
                };
                if let Some(slot) = (0..inputs.len()).filter(is_free).min_by_key(order) {
                    taken.push(slot);
                    self.overwrite(inputs, slot, output);
                }
            }
        }
    }

    fn overwrite(&mut self, inputs: &[Value], input: usize, output: Value) {
        let destination = if self.buffers.is_result(output) {
            Destination::Result
        } else if self.succeeds(inputs[input], output) {
            Destination::Argument
        } else {
            Destination::Temporary
        };
        self.buffers.in_place.insert(output, InPlace { input, destination });
    }

    /// Whether a loop that gives `output` should try to put it in the buffer of `input`.
    fn can_overwrite(&self, input: Value, output: Value, uses: &LastUses) -> bool {
        uses.movable.contains(&input)
            && !self.read_only.contains(&input)
            && !self.block_results.contains(&output)
            && !matches!(self.graph.node(input).producer(), Some((Op::View(_), _)))
            && self.is_like(input, output)
    }

    /// Whether an input of a loop has the type of an output that has an element for each index.
    fn is_like(&self, input: Value, output: Value) -> bool {
        let is_stored_alike = storage(self.graph, input) == storage(self.graph, output);
        let [input, output] = [input, output].map(|value| self.graph.node(value));
        is_stored_alike && input.dtype() == output.dtype() && spans(&input.shape(), &output.shape())
    }

    /// Whether `output` is assigned to the `&mut` argument that held `input`.
    fn succeeds(&self, input: Value, output: Value) -> bool {
        self.graph
            .overwrites(output)
            .any(|old| unaliased(self.graph, old) == unaliased(self.graph, input))
    }

    /// Whether a kernel has just made this value. Any other is state, such as a loop's variable, and
    /// to overwrite that spares a copy back into it.
    fn is_fresh(&self, value: Value) -> bool {
        match self.graph.node(value).producer() {
            Some((Op::Alias | Op::Reshape, source)) => self.is_fresh(source[0].value),
            Some((op, _)) => !matches!(op, Op::List(_)),
            None => self.fused_outputs.contains(&value),
        }
    }

    fn view_root(&self, value: Value) -> Value {
        match self.graph.node(value).producer() {
            Some((Op::View(_) | Op::Reshape, source)) => self.view_root(source[0].value),
            _ => value,
        }
    }
}

/// For each slot of a sweep, a bit for each of the `inputs` that it is computed from.
fn source_inputs(sweep: &Sweep, inputs: usize) -> HashMap<usize, u32> {
    let mut sources: HashMap<_, u32> = (0..inputs).map(|slot| (slot, 1 << slot)).collect();
    for pass in &sweep.passes {
        let mut terms: Vec<u32> = Vec::new();
        for (term, _) in &pass.terms {
            terms.push(match term {
                Term::Input(position) => sources[&pass.reads[*position]],
                Term::Number(_) => 0,
                Term::Apply(_, operands) => operands.iter().fold(0, |all, &x| all | terms[x]),
            });
        }
        sources.extend(pass.outputs.iter().map(|write| (write.slot, terms[write.term])));
    }
    sources
}

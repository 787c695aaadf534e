//! Dead code elimination: dropping the instructions that nothing reads and that cannot fail, and
//! the results of branches and the variables of loops that nothing reads.

use crate::ir::{Graph, Instruction, Op, Region, Value};
use crate::size::Symbol;
use std::collections::{HashMap, HashSet};

pub(super) fn prune(graph: &Graph, body: &mut Region) {
    let (steps, definitions, symbols, values, pending) = Default::default();
    let mut marker = Marker { graph, steps, definitions, symbols, values, pending };
    marker.index(body, None);
    marker.pending.extend(body.results.iter().copied().map(Need::Value));
    marker.mark();
    let Marker { steps, values, .. } = marker;
    let is_live: Vec<_> = steps.iter().map(|step| step.is_live).collect();
    sweep(body, &values, &mut is_live.into_iter());
}

enum Need {
    /// The instruction with this number.
    Step(usize),
    Value(Value),
}

struct Step<'a> {
    instruction: &'a Instruction,
    /// The number of the instruction in whose region it stands.
    parent: Option<usize>,
    is_live: bool,
}

struct Marker<'a> {
    graph: &'a Graph,
    /// Every instruction, each before those in its regions.
    steps: Vec<Step<'a>>,
    /// The step that defines each value, and which of its outputs that is. A loop's variable counts
    /// as the output that it becomes.
    definitions: HashMap<Value, (usize, usize)>,
    symbols: HashMap<Symbol, usize>,
    values: HashSet<Value>,
    pending: Vec<Need>,
}

impl<'a> Marker<'a> {
    fn index(&mut self, region: &'a Region, parent: Option<usize>) {
        for instruction in &region.instructions {
            let Instruction { op, outputs, regions, .. } = instruction;
            let step = self.steps.len();
            self.steps.push(Step { instruction, parent, is_live: false });
            let variables = if *op == Op::Loop { &regions[0].parameters[1..] } else { &[] };
            for (position, &value) in outputs.iter().enumerate().chain(variables.iter().enumerate())
            {
                self.definitions.insert(value, (step, position));
            }
            self.symbols.extend(op.defined_symbol().map(|symbol| (symbol, step)));
            self.pending.extend(op.has_effect().then_some(Need::Step(step)));
            regions.iter().for_each(|inner| self.index(inner, Some(step)));
        }
    }

    fn mark(&mut self) {
        while let Some(need) = self.pending.pop() {
            match need {
                Need::Step(step) if !self.steps[step].is_live => self.mark_step(step),
                Need::Value(value) if self.values.insert(value) => self.mark_value(value),
                _ => {}
            }
        }
    }

    fn mark_step(&mut self, step: usize) {
        let Step { instruction: Instruction { op, inputs, outputs, regions, .. }, parent, .. } =
            self.steps[step];
        self.steps[step].is_live = true;
        self.pending.extend(parent.map(Need::Step));
        op.visit_symbols(&mut |symbol| self.need_symbol(symbol));
        match op {
            Op::If => self.need(&[inputs[0]]),
            Op::Loop => self.need(&[inputs[0], inputs[1], regions[0].results[0]]),
            _ => {
                self.need(inputs);
                self.need(outputs);
            }
        }
    }

    fn mark_value(&mut self, value: Value) {
        for size in self.graph.type_of(value).shape() {
            size.visit_symbols(&mut |symbol| self.need_symbol(symbol));
        }
        let Some(&(step, at)) = self.definitions.get(&value) else { return };
        self.pending.push(Need::Step(step));
        let Instruction { op, inputs, outputs, regions, .. } = self.steps[step].instruction;
        match (op, &regions[..]) {
            (Op::If, [yes, no]) => self.need(&[yes.results[at], no.results[at]]),
            (Op::Loop, [body]) => self.need(&[
                inputs[at + 2],
                body.parameters[at + 1],
                body.results[at + 1],
                outputs[at],
            ]),
            _ => {}
        }
    }

    fn need(&mut self, values: &[Value]) {
        self.pending.extend(values.iter().copied().map(Need::Value));
    }

    fn need_symbol(&mut self, symbol: Symbol) {
        self.pending.extend(self.symbols.get(&symbol).copied().map(Need::Step));
    }
}

/// `is_live` has a flag for each instruction, in the order of [`Marker::steps`].
fn sweep(region: &mut Region, values: &HashSet<Value>, is_live: &mut impl Iterator<Item = bool>) {
    region.instructions.retain_mut(|instruction| {
        let is_kept = is_live.next().expect("a flag for each instruction");
        instruction.regions.iter_mut().for_each(|inner| sweep(inner, values, is_live));
        if !instruction.regions.is_empty() {
            let is_read: Vec<_> = instruction.outputs.iter().map(|x| values.contains(x)).collect();
            instruction.retain_outputs(&is_read);
        }
        is_kept
    });
    region.forget_uses();
}

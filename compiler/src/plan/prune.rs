//! Dead code elimination: dropping the instructions that nothing reads and that cannot fail.

use crate::ir::{Graph, Instruction, Op, Region, Value};
use crate::size::Symbol;
use std::collections::HashSet;

struct Pruner<'g> {
    graph: &'g Graph,
    values: HashSet<Value>,
    symbols: HashSet<Symbol>,
}

pub(super) fn prune(graph: &Graph, body: &mut Region) {
    Pruner { graph, values: HashSet::new(), symbols: HashSet::new() }.region(body);
}

fn has_effect(instruction: &Instruction) -> bool {
    instruction.op.has_effect()
        || instruction.regions.iter().flat_map(|region| &region.instructions).any(has_effect)
}

impl Pruner<'_> {
    fn region(&mut self, region: &mut Region) {
        self.values.extend(&region.results);
        let mut kept: Vec<_> = std::mem::take(&mut region.instructions)
            .into_iter()
            .rev()
            .filter_map(|i| self.instruction(i))
            .collect();
        kept.reverse();
        region.instructions = kept;
        region.forget_uses();
    }

    fn instruction(&mut self, mut instruction: Instruction) -> Option<Instruction> {
        let is_read: Vec<_> =
            instruction.outputs.iter().map(|output| self.values.contains(output)).collect();
        let defines =
            instruction.op.defined_symbol().is_some_and(|symbol| self.symbols.contains(&symbol));
        if !(defines || is_read.contains(&true) || has_effect(&instruction)) {
            return None;
        }
        if instruction.op == Op::If {
            let Instruction { outputs, regions, .. } = &mut instruction;
            for values in regions.iter_mut().map(|region| &mut region.results).chain([outputs]) {
                let mut is_read = is_read.iter();
                values.retain(|_| is_read.next() == Some(&true));
            }
        }
        instruction.regions.iter_mut().for_each(|region| self.region(region));
        self.values.extend(&instruction.inputs);
        let mut need = |symbol| _ = self.symbols.insert(symbol);
        instruction.op.visit_symbols(&mut need);
        for &value in instruction.inputs.iter().chain(&instruction.outputs) {
            self.graph.type_of(value).shape().iter().for_each(|size| size.visit_symbols(&mut need));
        }
        Some(instruction)
    }
}

//! Kernels that could run as one sweep, and the instructions that then take their place.

use super::passes::{Kind, Member, schedule};
use super::stages;
use crate::ir::capacity::MAX_PASSES;
use crate::ir::{Graph, Instruction, Op, Value, cost};
use crate::size::Size;
use std::collections::{BTreeMap, HashMap, HashSet};

/// The most instructions in a chain, those that give one value for each row included. Each that
/// joins has the whole chain scheduled again, so this bounds the time to plan.
const MAX_MEMBERS: usize = 40;
/// A single map becomes a sweep if it takes more vector instructions than this, which is one `exp`
/// and a few more. A sweep costs more to start, but can cut the map into stages and prefetch.
const COSTLY: u32 = 24;

#[derive(Clone)]
pub(super) struct Chain {
    pub shape: Vec<Size>,
    /// By position in the region.
    pub members: BTreeMap<usize, Kind>,
    /// The position at which it runs.
    pub place: usize,
}

impl Chain {
    fn walked(&self) -> usize {
        self.members.values().filter(|&&kind| kind != Kind::PerRow).count()
    }

    fn listed<'a>(&self, instructions: &'a [Instruction]) -> Vec<Member<'a>> {
        self.members.iter().map(|(&position, &kind)| (&instructions[position], kind)).collect()
    }

    /// Whether it is within the runtime's limits.
    pub fn fits(&self, graph: &Graph, instructions: &[Instruction]) -> bool {
        (self.walked() <= MAX_PASSES && self.members.len() <= MAX_MEMBERS)
            && schedule(graph, &self.shape, &self.listed(instructions), &[]).is_some()
    }

    /// The instructions to put at each position that changes. `None` if a sweep would gain nothing.
    pub fn replacements(
        &self,
        graph: &Graph,
        instructions: &[Instruction],
        users: &HashMap<Value, Vec<usize>>,
    ) -> Option<HashMap<usize, Vec<Instruction>>> {
        let (members, is_alone) = (self.listed(instructions), self.walked() == 1);
        if let (true, (Instruction { op: Op::Kernel(kernel), .. }, kind)) = (is_alone, members[0])
            && (kind != Kind::Map || cost(&kernel.terms) <= COSTLY)
        {
            return None;
        }
        let outsiders =
            |value: Value| users[&value].iter().filter(|user| !self.members.contains_key(user));
        let (mut wanted, mut outputs, mut after) = (HashSet::new(), Vec::new(), Vec::new());
        for &(member, kind) in members.iter().rev() {
            let output = member.outputs[0];
            match (wanted.contains(&output) || outsiders(output).next().is_some(), kind) {
                (true, Kind::PerRow) => {
                    wanted.extend(member.inputs.iter().copied());
                    after.insert(0, member.clone());
                }
                (true, _) => outputs.insert(0, output),
                (false, _) => {}
            }
        }
        // If the results are only concatenated, the sweep writes them straight into the concatenation.
        let concat = outsiders(outputs[0]).next().copied().filter(|&at| {
            let is_part = |&(member, kind): &Member| {
                let output = member.outputs[0];
                !outputs.contains(&output) || (kind == Kind::Map && outsiders(output).eq([&at]))
            };
            instructions.get(at).is_some_and(|concat| {
                concat.op == Op::Concat(self.shape.len() - 1)
                    && concat.inputs.len() == outputs.len()
            }) && after.is_empty()
                && members.iter().all(is_part)
        });
        let results = concat.map_or(&outputs, |at| &instructions[at].inputs);
        let (mut sweep, inputs) = schedule(graph, &self.shape, &members, results).expect("it fits");
        let written: usize = sweep.passes.iter().map(|pass| pass.outputs.len()).sum();
        stages::cut(&mut sweep, inputs.len() + written);
        if is_alone && sweep.passes.len() == 1 && has_broadcast_input(graph, &inputs) {
            return None;
        }
        sweep.joined = concat.map(|_| outputs.len());
        let outputs = concat.map_or(outputs, |at| instructions[at].outputs.clone());
        let (op, site) = (Op::Sweep(sweep.into()), instructions[self.place].site.clone());
        after.insert(0, Instruction { op, inputs, outputs, regions: Vec::new(), site });
        let emptied = self.members.keys().map(|&position| (position, Vec::new()));
        Some(emptied.chain([(concat.unwrap_or(self.place), after)]).collect())
    }
}

/// Whether an input is broadcast along the rows. A sweep without reductions would have to copy it
/// for each element, whereas a kernel keeps it in a register.
fn has_broadcast_input(graph: &Graph, inputs: &[Value]) -> bool {
    let is_broadcast = |shape: &[Size]| {
        shape.last().is_some_and(|size| size.is(1)) && !shape.iter().all(|size| size.is(1))
    };
    inputs.iter().any(|&input| is_broadcast(&graph.node(input).shape()))
}

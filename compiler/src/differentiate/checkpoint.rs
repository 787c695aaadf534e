//! The rule of `checkpoint`: the backward pass copies its steps, and goes back through the copy.
//!
//! Nothing then reads the first run's inner values, so no tape holds them. The copy reads its
//! inputs through `Recall`s, draws the keys that the first run drew, and prints nothing.

use super::backward::Backward;
use crate::diagnostic::Result;
use crate::ir::{FunctionId, Instruction, Node, Op, Region, Site, Type, append_copy};
use std::collections::HashMap;
use std::rc::Rc;

/// Takes the steps of the checkpoint that `end` closes off the end of `forward`.
pub(super) fn split_off(forward: &mut Vec<Instruction>, end: Instruction) -> Vec<Instruction> {
    let mut open = 1;
    let begin = forward.iter().rposition(|step| {
        open += i32::from(step.op == Op::EndCheckpoint) - i32::from(step.op == Op::BeginCheckpoint);
        open == 0
    });
    let mut steps =
        forward.split_off(begin.expect("a checkpoint begins in the region where it ends"));
    steps.push(end);
    steps
}

impl<'g> Backward<'_, 'g> {
    /// `steps` has its `BeginCheckpoint` and its `EndCheckpoint`.
    pub fn checkpoint(&mut self, steps: &mut Vec<Instruction>) -> Result<()> {
        let (graph, site) = (self.graph, steps[0].site.clone());
        let instructions = steps[1..steps.len() - 1].to_vec();
        let mut results: Vec<_> =
            instructions.iter().flat_map(|step| &step.outputs).copied().collect();
        if !results.iter().any(|&result| self.has_cotangent(result)) {
            return Ok(());
        }
        results.retain(|&result| self.has_cotangent(result) || self.is_wrt(graph.node(result)));
        let first_run = self.closed(Region { instructions, results, ..Region::default() });
        let [inputs, originals] =
            [&first_run.body.parameters, &first_run.body.results].map(|values| graph.nodes(values));

        let mut again = Region::default();
        graph.set_site(site);
        let copies = graph.extend(&mut again, || {
            let arguments: Vec<_> = inputs.iter().map(|&input| recalled(input, steps)).collect();
            append_copy(graph, &first_run, &arguments)
        });
        self.silence(&mut again);
        let pairs: Vec<_> = originals.into_iter().zip(copies).collect();
        let own =
            pairs.iter().filter(|(original, _)| self.is_wrt(*original)).map(|&(_, copy)| copy);
        let sources: Vec<_> =
            inputs.into_iter().filter(|&x| self.is_active(x)).chain(own).collect();
        let sinks: Vec<_> = pairs.iter().map(|(_, copy)| copy.value).collect();
        self.activate(&again.instructions, &Node::values(&sources), &sinks);

        let mut backward = Region::default();
        graph.extend(&mut backward, || self.run_in_place_of(&mut again.instructions, &pairs))?;
        mark_repeated(&mut again);
        again.instructions.into_iter().chain(backward.instructions).for_each(|i| graph.append(i));
        Ok(())
    }

    /// Removes what `region` prints and asserts, in its callees too.
    fn silence(&mut self, region: &mut Region) {
        region.rewrite(&mut |region| {
            region.instructions.retain(|instruction| !instruction.op.is_ordered());
            for instruction in &mut region.instructions {
                if let Op::Call(callee, sizes) = &instruction.op
                    && self.inliner.is_ordered(instruction)
                {
                    instruction.op = Op::Call(self.silent(*callee), sizes.clone());
                }
            }
        });
    }

    fn silent(&mut self, callee: FunctionId) -> FunctionId {
        if !self.shared.silent.contains_key(&callee) {
            let (id, mut function) = (self.shared.function_id(), self.inliner.get(callee).clone());
            self.silence(&mut function.body);
            self.inliner.add(id, function);
            self.shared.silent.insert(callee, id);
        }
        self.shared.silent[&callee]
    }
}

/// What the second run reads for one input of `steps`, which for a generator must record its keys.
fn recalled<'g>(input: Node<'g>, steps: &mut Vec<Instruction>) -> Node<'g> {
    let graph = input.graph;
    match input.ty() {
        Type::Generator => {
            let mut recording = Region::default();
            let keys = graph.extend(&mut recording, || {
                graph.perform(Op::RecordKeys, &[input]);
                steps.drain(..).for_each(|step| graph.append(step));
                graph.apply(Op::RecordedKeys, &[input], Type::List)
            });
            *steps = recording.instructions;
            graph.apply(Op::ReplayKeys, &[keys], Type::Generator)
        }
        // A number may be a constant or a size, which planning should know.
        Type::Tensor(_, shape) if shape.is_empty() => input,
        ty => graph.apply(Op::Recall, &[input], ty),
    }
}

/// The steps of one operation go on sharing a site.
fn mark_repeated(region: &mut Region) {
    let mut sites: HashMap<*const Site, [Rc<Site>; 2]> = HashMap::new();
    region.rewrite(&mut |region| {
        for Instruction { site, .. } in &mut region.instructions {
            let both = || [site.repeated().into(), site.clone()];
            *site = sites.entry(Rc::as_ptr(site)).or_insert_with(both)[0].clone();
        }
    });
}

//! Refuses a `grad` that would go back through an update such as `a -= rate * g`.
//!
//! An update assigns to a variable something that depends on a gradient by that very variable. A
//! GAN wants the gradient in it to be a constant, and meta-learning does not, so the user must say.
//! A penalty or a second derivative assigns to some other variable, if any, and is not an update.
//!
//! The gradient, the update and the later `grad` may each be in a different function. So this
//! looks at a function with all of its calls inlined, before anything has been differentiated.

use super::flow::{Flow, Summaries};
use super::refuse;
use super::versions::Versions;
use crate::diagnostic::Result;
use crate::ir::{Edges, Graph, Handover, Inliner, Instruction, ListOp, MapFn, Op, Region, Value};
use std::collections::HashSet;

pub(super) struct Search<'a, 'g> {
    graph: &'g Graph,
    inliner: &'a Inliner<'g>,
    summaries: &'a mut Summaries,
    /// The first output of each `grad` to check. Those of callees have been checked already.
    own: HashSet<Value>,
    /// What is known of the instructions that have been passed, and those instructions in order.
    flow: Flow,
    versions: Versions<'a, 'g>,
    passed: Vec<&'a Instruction>,
    /// From each value to those that it is a plain copy of.
    copies: Edges,
    /// The same, and also from a slice, a cast or a constant to what it was taken from.
    sources: Edges,
}

impl<'a, 'g> Search<'a, 'g> {
    /// `written` is the function's body before inlining.
    pub fn new(
        graph: &'g Graph,
        inliner: &'a Inliner<'g>,
        summaries: &'a mut Summaries,
        written: &Region,
    ) -> Self {
        let mut own = HashSet::new();
        written.walk(&mut |instruction| {
            own.extend(instruction.outputs.first().filter(|_| instruction.op.is_gradient()));
        });
        let ((flow, passed, copies, sources), versions) =
            (Default::default(), Versions::new(graph, inliner));
        Self { graph, inliner, summaries, own, flow, versions, passed, copies, sources }
    }

    /// A loop becomes a cycle only after its body, since a `grad` in it sees only one pass.
    pub fn region(&mut self, region: &'a Region) -> Result<()> {
        for instruction in &region.instructions {
            let Instruction { op, inputs, outputs, regions, .. } = instruction;
            if let Op::Gradient(gradient) = op
                && !gradient.options.through_updates
                && outputs.first().is_some_and(|output| self.own.contains(output))
            {
                self.check(instruction)?;
            }
            regions.iter().try_for_each(|inner| self.region(inner))?;
            self.flow.add_one(self.graph, self.inliner, self.summaries, instruction);
            self.versions.add_one(instruction);
            let is_regrouping =
                matches!(op, Op::List(ListOp::SplitLeaves(_) | ListOp::JoinLeaves(_)));
            let sources = if is_regrouping { inputs } else { instruction.moved_inputs() };
            for &source in sources.iter().filter(|&&x| self.graph.type_of(x).is_tracked()) {
                for &copy in outputs {
                    self.copies.add(copy, source);
                    self.sources.add(copy, source);
                }
            }
            if keeps_elements(op) {
                self.sources.add(outputs[0], inputs[0]);
            }
            self.passed.push(instruction);
        }
        Ok(())
    }

    fn check(&self, later: &Instruction) -> Result<()> {
        let wrt: Vec<_> = later.inputs[1..].iter().map(|&x| self.versions.first(x)).collect();
        let active = self.flow.between(&wrt, &later.inputs[..1]);
        let is_crossed = |earlier: &Instruction| {
            earlier.op.is_gradient() && earlier.outputs.iter().any(|g| active.contains(g))
        };
        let mut crossed = (0..self.passed.len()).filter(|&at| is_crossed(self.passed[at]));
        match crossed.find_map(|position| self.update(position, &active)) {
            Some(update) => Err(refuse::through_update(&update.site, &later.site)),
            None => Ok(()),
        }
    }

    /// An `active` assignment of the gradient at this position to a variable that it was taken by.
    fn update(&self, position: usize, active: &HashSet<Value>) -> Option<&'a Instruction> {
        let (gradient, after) = (self.passed[position], &self.passed[position + 1..]);
        // Before the gradient only copies count: after `y = x; y *= x;`, `y` is not `x` any more.
        let mut origins = self.copies.clone();
        for (new, old) in after.iter().flat_map(|instruction| instruction.successions(self.graph)) {
            origins.add(new, old);
        }
        let wrt = self.sources.closure(&gradient.inputs[1..]);
        let holders = origins.reversed().closure(&Vec::from_iter(wrt));
        let stepped = self.flow.reached(&gradient.outputs);
        // To put the gradient itself in the variable, as for a second derivative, is no update.
        let bare = self.copies.reversed().closure(&gradient.outputs);
        after.iter().copied().find(|instruction| {
            let &[new] = &instruction.outputs[..] else { return false };
            matches!(self.graph.handover(new), Some(Handover::Assigned(old))
                if active.contains(&new)
                    && stepped.contains(&new)
                    && !bare.contains(&new)
                    && old.iter().any(|old| holders.contains(old)))
        })
    }
}

/// Whether each element of its result is an element of its first input.
fn keeps_elements(op: &Op) -> bool {
    matches!(
        op,
        Op::View(_)
            | Op::Reshape
            | Op::Gather(_)
            | Op::GatherAlong(_)
            | Op::Map(MapFn::Cast(_) | MapFn::Detach)
            | Op::List(ListOp::Detach)
    )
}

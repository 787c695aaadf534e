//! Replaces each `Gradient` with plain IR, which is then fused and planned like any other.
//!
//! | File | What it does |
//! |---|---|
//! | `flow` | Finds the active values: those on a path from `wrt` to the loss |
//! | `versions` | Traces `wrt` back past `&mut` calls and updates that leave its weights alone |
//! | `updates` | Finds a gradient that would go back through an update by an earlier one |
//! | `refuse` | Reports a gradient that would be zero, or wrong, for want of such a path |
//! | `backward` | Walks instructions backwards, and sums the cotangents of each value |
//! | `maps`, `tensors`, `views`, `pools`, `lists` | The rule of each primitive |
//! | `regions` | The rules of `If`, `Loop` and `Call` |
//! | `tape` | What those three keep of their forward pass. Straight-line code keeps no tape |
//! | `checkpoint` | Does the steps of a `checkpoint` again, and goes back through that copy |
//! | `attention` | Rewrites a long attention as a loop of checkpoints, one for each block of queries |
//!
//! Every rule is written in primitives that have rules, so a gradient has a gradient.

mod attention;
mod backward;
mod checkpoint;
mod decompositions;
mod flow;
mod fourier;
mod lists;
mod maps;
mod pools;
mod refuse;
mod regions;
mod series;
mod tape;
mod tensors;
mod updates;
mod versions;
mod views;

use crate::diagnostic::Result;
use crate::ir::{Function, FunctionId, Graph, Inliner, Instruction, Op, Region, Value, flattened};
use backward::Backward;
use flow::{Flow, Summaries};
use std::collections::{HashMap, HashSet};
use versions::Versions;

/// What lasts from one function to the next.
pub(crate) struct Differentiator<'g> {
    graph: &'g Graph,
    /// The functions as they were checked.
    written: &'g [Function],
    /// How many `grad`s each function runs, in its callees too.
    gradient_counts: HashMap<FunctionId, usize>,
    next_function: usize,
    summaries: Summaries,
    /// The forward and backward halves of a function, by its active parameters and results.
    halves: HashMap<(FunctionId, Vec<bool>, Vec<bool>), [FunctionId; 2]>,
    /// For a function that prints or asserts, a copy that does not.
    silent: HashMap<FunctionId, FunctionId>,
    /// The values defined in loops that have been differentiated.
    in_loops: HashSet<Value>,
}

/// The part of an open region that has already run.
struct Level {
    done: Vec<Instruction>,
    /// The loop whose body it is, as it was written.
    repetition: Option<Instruction>,
}

impl<'g> Differentiator<'g> {
    /// The functions that it makes get the ids after those of `written`.
    pub fn new(graph: &'g Graph, written: &'g [Function]) -> Self {
        let (gradient_counts, summaries, halves, silent, in_loops) = Default::default();
        let next_function = written.len();
        Self { graph, written, gradient_counts, next_function, summaries, halves, silent, in_loops }
    }

    /// Inlines and differentiates a function. `inliner` must have every function that it calls.
    pub fn function(&mut self, inliner: &mut Inliner<'g>, id: FunctionId) -> Result<Function> {
        let (graph, written, mut count) = (self.graph, &self.written[id.0], 0usize);
        written.body.walk(&mut |instruction| {
            count = count.saturating_add(match &instruction.op {
                Op::Call(callee, _) => self.gradient_counts[callee],
                op => usize::from(op.is_gradient()),
            })
        });
        self.gradient_counts.insert(id, count);
        let differentiates = has_gradient(&written.body);
        if differentiates && count > 1 {
            let whole = flattened(graph, self.written, written.clone());
            updates::Search::new(graph, inliner, &mut self.summaries, &written.body)
                .region(&whole.body)?;
        }
        let mut whole = inliner.inline_within_budget(id, written.clone());
        if differentiates {
            self.region(inliner, &mut whole.body, None, &mut Vec::new())?;
        }
        Ok(whole)
    }

    fn region(
        &mut self,
        inliner: &mut Inliner<'g>,
        region: &mut Region,
        repetition: Option<Instruction>,
        levels: &mut Vec<Level>,
    ) -> Result<()> {
        let depth = levels.len();
        levels.push(Level { done: Vec::new(), repetition });
        for mut instruction in std::mem::take(&mut region.instructions) {
            if instruction.op.is_gradient() {
                let backward = self.gradient(inliner, &instruction, levels)?;
                levels[depth].done.extend(backward.instructions);
                continue;
            }
            if instruction.regions.iter().any(has_gradient) {
                let repetition = (instruction.op == Op::Loop).then(|| instruction.clone());
                for inner in &mut instruction.regions {
                    self.region(inliner, inner, repetition.clone(), levels)?;
                }
            }
            levels[depth].done.push(instruction);
        }
        region.instructions = levels.remove(depth).done;
        Ok(())
    }

    /// The instructions that define a `Gradient`'s outputs. Earlier ones may gain a tape.
    fn gradient(
        &mut self,
        inliner: &mut Inliner<'g>,
        gradient: &Instruction,
        levels: &mut [Level],
    ) -> Result<Region> {
        let (graph, loss) = (self.graph, self.graph.node(gradient.inputs[0]));
        let mut versions = Versions::new(graph, inliner);
        for level in &*levels {
            level.repetition.iter().for_each(|repetition| versions.enter(repetition));
            versions.add(&level.done);
        }
        let wrt: Vec<_> = gradient.inputs[1..].iter().map(|&leaf| versions.first(leaf)).collect();
        let earlier: Vec<_> = wrt.iter().map(|&leaf| versions.before(leaf)).collect();
        let mut flow = Flow::default();
        for level in &*levels {
            flow.add(graph, inliner, &mut self.summaries, &level.done);
        }
        let active = flow.between(&wrt, &[loss.value]);
        let mut asked: HashMap<_, Vec<_>> = HashMap::new();
        for (&variable, leaf) in wrt.iter().zip(&refuse::description(gradient).leaves) {
            asked.entry(variable).or_default().extend(leaf.parts.iter().cloned());
        }
        let useful = flow.reaching(&[loss.value]);
        let beside = flow.reaching_until(loss.value, |value| asked.contains_key(&value));
        refuse::assigned(graph, &flow, &useful, (&wrt, &earlier), gradient)?;
        refuse::unreached(graph, &flow, &active, &wrt, gradient)?;
        refuse::derived_element(graph, &flow, &versions, (&wrt, &earlier), gradient)?;
        let leaves = refuse::description(gradient).leaves.iter().zip(wrt.iter().zip(&earlier));
        let weights = leaves.filter(|(leaf, _)| !leaf.is_buffer).map(|(_, versions)| versions);
        let held: HashSet<_> =
            weights.flat_map(|(now, before)| before.iter().chain([now])).collect();
        for repetition in levels.iter().filter_map(|level| level.repetition.as_ref()) {
            let (whole, local) =
                (std::slice::from_ref(repetition), defined_in(&repetition.regions));
            // A `wrt` from outside the loop has the same value in every pass.
            flow.add(graph, inliner, &mut self.summaries, whole);
            let outer: Vec<_> = wrt.iter().copied().filter(|leaf| !local.contains(leaf)).collect();
            refuse::carried_over(
                &flow.reached(&outer),
                &useful,
                |x| wrt.contains(x),
                repetition,
                gradient,
            )?;
            // Of one that the loop assigns, an earlier pass may have left a trace in another variable.
            // What an update by a gradient leaves is not such a trace.
            let mut passes = Flow::holding_gradients();
            passes.add(graph, inliner, &mut self.summaries, whole);
            let carried = &repetition.regions[0].parameters;
            let assigned: Vec<_> = carried.iter().copied().filter(|x| held.contains(x)).collect();
            refuse::carried_over(
                &passes.reached(&assigned),
                &beside,
                |x| held.contains(x),
                repetition,
                gradient,
            )?;
        }

        let mut backward = Region::default();
        let mut pass = Backward::new(self, inliner, active, asked, gradient.site.clone());
        graph
            .extend(&mut backward, || {
                graph.set_site(gradient.site.clone());
                pass.give(loss, || loss.like(1.0));
                levels.iter_mut().rev().try_for_each(|level| pass.run(&mut level.done))?;
                graph.set_site(gradient.site.clone());
                for (x, output) in graph.nodes(&wrt).into_iter().zip(graph.nodes(&gradient.outputs))
                {
                    graph.add(Op::Alias, &[pass.gradient(x)], &[output], Vec::new());
                }
                Ok(())
            })
            .map(|()| backward)
    }

    fn function_id(&mut self) -> FunctionId {
        self.next_function += 1;
        FunctionId(self.next_function - 1)
    }
}

fn has_gradient(region: &Region) -> bool {
    let mut found = false;
    region.walk(&mut |instruction| found |= instruction.op.is_gradient());
    found
}

/// The values that these regions define, in nested ones too.
fn defined_in(regions: &[Region]) -> HashSet<Value> {
    let mut values: HashSet<_> = regions.iter().flat_map(|r| &r.parameters).copied().collect();
    for region in regions {
        region.walk(&mut |instruction| {
            values.extend(&instruction.outputs);
            values.extend(instruction.regions.iter().flat_map(|inner| &inner.parameters));
        });
    }
    values
}

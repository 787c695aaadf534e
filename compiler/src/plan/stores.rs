//! Turning the updates of single elements and small parts in a loop into plain stores.
//!
//! A loop's variable is a chain of values, each the one before with some elements changed. If
//! nothing reads a value of the chain after the next one is made, and nothing needs one whole, they
//! can all be one buffer. The loop then no longer carries the variable. It is made `Exclusive` once,
//! before the loop, and each update is a `Store`.

use crate::ir::{Graph, Instruction, Op, Region, Storage, Value};
use std::collections::HashSet;

/// Works from the outside in, so that a variable is made exclusive before the outermost loop that can.
pub(super) fn store_in_place(graph: &Graph, region: &mut Region) {
    if region.instructions.iter().all(|instruction| instruction.regions.is_empty()) {
        return;
    }
    let instructions = std::mem::take(&mut region.instructions);
    graph.extend(region, || {
        for mut instruction in instructions {
            graph.set_site(instruction.site.clone());
            let mut ends = Vec::new();
            let variables = if instruction.op == Op::Loop { instruction.outputs.len() } else { 0 };
            for position in (0..variables).rev() {
                let Some(chain) = Chain::of(graph, &instruction, position) else { continue };
                let first = graph.node(instruction.inputs[position + 2]);
                let last = graph.node(instruction.outputs[position]);
                let buffer = graph.apply(Op::Exclusive, &[first], first.ty());
                if chain.overwrites_argument {
                    graph.set_overwrites(buffer.value, first.value);
                }
                chain.rewrite(&mut instruction, buffer.value, last.value);
                ends.push((buffer, last));
            }
            instruction.regions.iter_mut().for_each(|inner| store_in_place(graph, inner));
            graph.append(instruction);
            for (buffer, last) in ends {
                graph.add(Op::Alias, &[buffer], &[last], Vec::new());
            }
        }
    });
    region.forget_uses();
}

/// The values that one variable has in a loop.
struct Chain<'g> {
    graph: &'g Graph,
    values: HashSet<Value>,
    /// Whether every update is an assignment to a `&mut` argument, which may be made in its memory.
    overwrites_argument: bool,
    /// Whether some update's position is known only at run time.
    is_indexed: bool,
}

impl<'g> Chain<'g> {
    /// The chain of the variable at this position, if it can be one buffer and gains by that.
    fn of(graph: &'g Graph, repetition: &Instruction, position: usize) -> Option<Self> {
        let storage = Storage::of(&graph.type_of(repetition.inputs[position + 2]));
        if !matches!(storage, Storage::Array | Storage::Small(_)) {
            return None;
        }
        let mut chain =
            Self { graph, values: HashSet::new(), overwrites_argument: true, is_indexed: false };
        chain.follow_loop(repetition, position)?;
        // A small tensor that is updated only at constant positions is better kept in registers.
        (storage == Storage::Array || chain.is_indexed).then_some(chain)
    }

    fn follow_loop(&mut self, repetition: &Instruction, position: usize) -> Option<()> {
        let body = &repetition.regions[0];
        let start = body.parameters[position + 1];
        self.values.insert(start);
        (self.follow(body, vec![start])? == Some(position + 1)).then_some(())
    }

    /// Follows the variable through a region, from the values that are `current` at its start.
    /// Returns the position of the result that holds it at the end, if one does.
    fn follow(&mut self, region: &Region, mut current: Vec<Value>) -> Option<Option<usize>> {
        let first = current[0];
        for instruction in &region.instructions {
            let Instruction { op, inputs, outputs, regions, .. } = instruction;
            let read = self.only_position(inputs, &current)?;
            let is_small = |value: Value| Storage::of(&self.graph.type_of(value)).is_on_stack();
            let next = match (op, read) {
                (Op::View(_), Some(0)) if is_small(outputs[0]) => None,
                (Op::Measure(..), Some(0)) => None,
                (Op::Alias, Some(0)) => {
                    current.push(outputs[0]);
                    self.values.insert(outputs[0]);
                    None
                }
                (Op::Assign(view) | Op::AddToView(view), Some(0)) if is_small(inputs[1]) => {
                    self.overwrites_argument &=
                        self.graph.overwrites(outputs[0]).any(|old| self.values.contains(&old));
                    self.is_indexed |=
                        view.starts.iter().any(|(_, start)| start.constant().is_none());
                    Some(outputs[0])
                }
                (Op::Loop, Some(input)) => {
                    self.follow_loop(instruction, input - 2)?;
                    Some(outputs[input - 2])
                }
                (_, Some(_)) => return None,
                (_, None) if !self.is_read_in(regions) => None,
                (Op::If, None) => {
                    let yes = self.follow(&regions[0], current.clone())?;
                    let no = self.follow(&regions[1], current.clone())?;
                    (yes == no).then_some(yes)?.map(|position| outputs[position])
                }
                (Op::Loop, None) => {
                    self.follow(&regions[0], current.clone())?.is_none().then_some(None)?
                }
                (_, None) => return None,
            };
            if let Some(next) = next {
                self.values.insert(next);
                current = vec![next];
            }
        }
        // A region that changes the variable must hand it on.
        self.only_position(&region.results, &current)
            .filter(|end| end.is_some() || current[0] == first)
    }

    /// Where the variable stands among `values`. Fails if it is there twice, or with an old value.
    fn only_position(&self, values: &[Value], current: &[Value]) -> Option<Option<usize>> {
        let mut found = (0..values.len()).filter(|&at| self.values.contains(&values[at]));
        let first = found.next();
        let is_sound =
            first.is_none_or(|at| current.contains(&values[at])) && found.next().is_none();
        is_sound.then_some(first)
    }

    fn is_read_in(&self, regions: &[Region]) -> bool {
        regions.iter().flat_map(Region::captured).any(|value| self.values.contains(value))
    }

    /// Puts `buffer` in the place of the chain inside an `If` or a `Loop`, which gave it as `output`.
    fn rewrite(&self, outer: &mut Instruction, buffer: Value, output: Value) {
        let is_kept: Vec<_> =
            outer.outputs.iter().map(|x| *x != output && !self.values.contains(x)).collect();
        outer.retain_outputs(&is_kept);
        for region in &mut outer.regions {
            region.instructions.retain_mut(|instruction| {
                let Instruction { op, inputs, outputs, regions, .. } = instruction;
                if !regions.is_empty() {
                    if matches!(op, Op::If | Op::Loop) {
                        self.rewrite(instruction, buffer, output);
                    }
                    return true;
                }
                if inputs.first().is_none_or(|input| !self.values.contains(input)) {
                    return true;
                }
                inputs[0] = buffer;
                match *op {
                    Op::Alias => return false,
                    Op::View(_) => {}
                    Op::Measure(symbol, axis) => {
                        (*op, *inputs) =
                            (Op::Let(symbol, self.graph.node(buffer).size(axis)), Vec::new())
                    }
                    _ => (*op, *outputs) = (Op::Store(op.clone().into()), Vec::new()),
                }
                true
            });
            region.forget_uses();
        }
    }
}

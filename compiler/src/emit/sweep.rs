//! A sweep: a function for each pass, and which inputs its results can be written over.

use super::body::Body;
use super::kernel::statements;
use super::text::{self, Form, element, joined};
use crate::ir::capacity::{LONGEST_TURNED, MAX_STREAMS};
use crate::ir::{Direction, Instruction, Op, Pass, Sweep, Term, Value, spans};
use std::collections::HashMap;

impl Body<'_, '_> {
    pub fn sweep(&mut self, sweep: &Sweep, Instruction { inputs, outputs, .. }: &Instruction) {
        let replaced = match sweep.joined {
            Some(_) => vec![None],
            None => self.replaced(sweep, inputs, outputs),
        };
        // The runtime numbers the inputs that it may overwrite after the others.
        let kept = (0..inputs.len()).filter(|&slot| !replaced.contains(&Some(slot)));
        let order: Vec<_> = kept.clone().chain(replaced.iter().flatten().copied()).collect();
        let renumbered = |slot: usize| order.iter().position(|&own| own == slot).unwrap_or(slot);
        let is_new =
            |slot: &usize| slot.checked_sub(inputs.len()).is_none_or(|out| replaced[out].is_none());
        let large = inputs
            .iter()
            .chain(outputs)
            .enumerate()
            .filter(|&(_, &value)| spans(&self.graph.node(value).shape(), &sweep.shape));
        let ahead = prefetches(sweep, large.map(|(slot, _)| slot).filter(is_new));
        let passes = joined(
            sweep
                .passes
                .iter()
                .zip(&ahead)
                .map(|(pass, ahead)| {
                    format!(
                        "rt::Pass {{ kernel: {}, reads: &[{}], writes: &[{}], ahead: &[{}] }}",
                        self.module.kernel("Batch", function(sweep, pass, ahead.len())),
                        joined(pass.reads.iter().map(|&slot| renumbered(slot))),
                        joined(pass.sinks.iter().map(|sink| sink.slot)),
                        joined(ahead.iter().map(|&slot| renumbered(slot))),
                    )
                })
                .collect::<Vec<_>>(),
        );
        let arrays = joined(kept.map(|slot| self.array(inputs[slot])));
        let (shape, site) = (text::shape(&sweep.shape), self.site.clone());
        let arguments = format!("&[{passes}], {shape}, &[{arrays}]");
        if let Some(parts) = sweep.joined {
            let array = format!(
                "rt::sweep_joined::<{parts}>({arguments}, {}, {site})?",
                self.out(outputs[0])
            );
            return self.line(self.bindings(outputs, [array]));
        }
        let places = joined(
            outputs
                .iter()
                .zip(&replaced)
                .map(|(&output, old)| match old {
                    Some(slot) => {
                        let destination = self.destination(inputs[*slot], output);
                        format!("rt::Place::Over({}, {destination})", self.owned(inputs[*slot]))
                    }
                    None => format!("rt::Place::New({})", self.out(output)),
                })
                .collect::<Vec<_>>(),
        );
        let results: Vec<_> = (0..outputs.len()).map(|index| format!("r{index}")).collect();
        self.line(format!(
            "let [{}] = rt::sweep({arguments}, [{places}], {site})?",
            joined(&results)
        ));
        self.line(self.bindings(outputs, results));
    }

    /// Whether a loop that gives `output` should try to put it in the memory of `input`.
    pub fn can_overwrite(&self, input: Value, output: Value) -> bool {
        !self.read_only.contains(&input)
            && !matches!(self.graph.node(input).producer(), Some((Op::View(_), _)))
            && self.can_move(input)
            && self.is_like(input, output)
            && !self.outs.contains_key(&output)
    }

    /// Whether `output` is assigned to the `&mut` argument that held `input`.
    pub fn succeeds(&self, input: Value, output: Value) -> bool {
        let unaliased = |value: Value| match self.graph.node(value).producer() {
            Some((Op::Alias, source)) => source[0].value,
            _ => value,
        };
        self.graph.overwrites(output).any(|old| unaliased(old) == unaliased(input))
    }

    /// What memory `output` may take over from `input`, as the runtime names it.
    pub fn destination(&self, input: Value, output: Value) -> &'static str {
        if self.returned.contains(&output) && self.form(output) == Form::Array {
            "rt::Destination::Result"
        } else if self.succeeds(input, output) {
            "rt::Destination::Argument"
        } else {
            "rt::Destination::Temporary"
        }
    }

    /// Whether an input of a loop has the type of an output that has an element for each index.
    pub fn is_like(&self, input: Value, output: Value) -> bool {
        let [input, output] = [input, output].map(|value| self.graph.node(value));
        input.dtype() == output.dtype()
            && Form::of(&input.ty()) == Form::of(&output.ty())
            && spans(&input.shape(), &output.shape())
    }

    /// Whether a value is fresh from a kernel. State is better to overwrite, which spares a copy.
    pub fn is_computed(&self, value: Value) -> bool {
        match self.graph.node(value).producer() {
            Some((Op::Alias | Op::Reshape, source)) => self.is_computed(source[0].value),
            Some((op, _)) => !matches!(op, Op::List(_)),
            None => self.computed.contains(&value),
        }
    }

    /// For each output, the slot of the input that it takes the place of.
    fn replaced(&self, sweep: &Sweep, inputs: &[Value], outputs: &[Value]) -> Vec<Option<usize>> {
        // The inputs that each slot depends on, as bits.
        let mut sources: HashMap<_, u32> =
            (0..inputs.len()).map(|slot| (slot, 1 << slot)).collect();
        for pass in &sweep.passes {
            let mut terms: Vec<u32> = Vec::new();
            for (term, _) in &pass.terms {
                terms.push(match term {
                    Term::Input(position) => sources[&pass.reads[*position]],
                    Term::Number(_) => 0,
                    Term::Apply(_, operands) => operands.iter().fold(0, |all, &x| all | terms[x]),
                });
            }
            sources.extend(pass.sinks.iter().map(|sink| (sink.slot, terms[sink.term])));
        }
        let mut replaced = vec![None; outputs.len()];
        for (index, pass) in sweep.passes.iter().enumerate() {
            for sink in pass.sinks.iter().filter(|sink| sink.fold.is_none()) {
                let Some(&output) = outputs.get(sink.slot - inputs.len()) else { continue };
                let is_free = |&slot: &usize| {
                    sources[&sink.slot] >> slot & 1 == 1
                        && self.form(output) == Form::Array
                        && self.can_overwrite(inputs[slot], output)
                        && !replaced.contains(&Some(slot))
                        && sweep.passes[index + 1..]
                            .iter()
                            .all(|later| !later.reads.contains(&slot))
                };
                // The old value of a `&mut` argument is kept for its new one.
                let order = |&slot: &usize| {
                    let heir = outputs.iter().find(|&&heir| self.succeeds(inputs[slot], heir));
                    (heir != Some(&output), heir.is_some(), self.is_computed(inputs[slot]))
                };
                replaced[sink.slot - inputs.len()] =
                    (0..inputs.len()).filter(is_free).min_by_key(order);
            }
        }
        replaced
    }
}

/// The slots that each pass prefetches. Each goes to the pass with the most time to spare.
fn prefetches(sweep: &Sweep, slots: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut ahead = vec![Vec::new(); sweep.passes.len()];
    for slot in slots {
        // The first pass is busy reading what has just arrived.
        let time =
            |index: usize| sweep.passes[index].cost(sweep.held) + if index == 0 { 1 } else { 6 };
        let open = (0..ahead.len()).filter(|&index| ahead[index].len() < MAX_STREAMS);
        if let Some(index) =
            open.max_by_key(|&index| 6 * time(index) as usize / (ahead[index].len() + 1))
        {
            ahead[index].push(slot);
        }
    }
    ahead
}

/// The body of a pass's function.
fn function(sweep: &Sweep, pass: &Pass, streams: usize) -> String {
    let (held, length) = (sweep.held, sweep.shape[sweep.shape.len() - 1].constant());
    let turns = sweep.folds(Direction::Across)
        && !sweep.folds(Direction::Down)
        && length.is_none_or(|length| length <= LONGEST_TURNED as i64);
    let (code, terms) = statements(&pass.terms, &|position| format!("a{position}"));
    let inputs = pass.terms.iter().filter(|(term, _)| matches!(term, Term::Input(_)));
    let types = joined(inputs.map(|(_, dtype)| element(*dtype)));
    let names = joined((0..pass.reads.len()).map(|position| format!("a{position}")));
    let sinks = joined(pass.sinks.iter().map(|sink| match sink.fold {
        Some((reduction, direction)) => {
            let join = format!("{reduction:?}").to_uppercase();
            format!("rt::{direction:?}::<_, {{ rt::{join} }}>({})", terms[sink.term])
        }
        None => format!("rt::Keep({})", terms[sink.term]),
    }));
    let cost = pass.cost(held);
    let held: u64 = pass.reads.iter().enumerate().map(|(at, slot)| (held >> slot & 1) << at).sum();
    format!(
        "tile.run::<{held}, {streams}, {turns}, ({types}), _>({cost}, #[inline(always)] |m, ({names})| {{ {code} ({sinks}) }})"
    )
}

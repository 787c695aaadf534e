//! A sweep, and the function for each of its passes.

use super::body::Body;
use super::kernel::{has_angles, statements};
use super::text::{self, element, joined};
use crate::ir::capacity::LONGEST_TRANSPOSED;
use crate::ir::{Direction, Instruction, Pass, Sweep, Term};
use crate::plan::prefetches;

impl Body<'_, '_> {
    pub fn sweep(&mut self, sweep: &Sweep, instruction: &Instruction) {
        let Instruction { inputs, outputs, .. } = instruction;
        let in_place: Vec<_> =
            outputs.iter().map(|&output| self.buffers.in_place(output)).collect();
        let overwritten: Vec<_> = in_place.iter().flatten().map(|place| place.input).collect();
        // The runtime numbers the inputs that it may overwrite after the others.
        let kept = (0..inputs.len()).filter(|&slot| !overwritten.contains(&slot));
        let order: Vec<_> = kept.clone().chain(overwritten.iter().copied()).collect();
        let renumbered = |slot: usize| order.iter().position(|&own| own == slot).unwrap_or(slot);
        let prefetched = prefetches(self.graph, self.buffers, sweep, instruction);
        let passes = joined(
            sweep
                .passes
                .iter()
                .zip(&prefetched)
                .map(|(pass, prefetched)| {
                    format!(
                        "rt::Pass {{ kernel: {}, reads: &[{}], writes: &[{}], prefetches: &[{}] }}",
                        self.module.kernel("Batch", function(sweep, pass, prefetched.len())),
                        joined(pass.reads.iter().map(|&slot| renumbered(slot))),
                        joined(pass.outputs.iter().map(|output| output.slot)),
                        joined(prefetched.iter().map(|&slot| renumbered(slot))),
                    )
                })
                .collect::<Vec<_>>(),
        );
        let arrays = joined(kept.map(|slot| self.array(inputs[slot])));
        let arguments = format!("&[{passes}], {}, &[{arrays}],", text::shape(&sweep.shape));
        if let Some(parts) = sweep.joined {
            let arguments = format!("{arguments} {},", self.out(outputs[0]));
            let array = self.fallible(format!("rt::sweep_joined::<{parts}>"), arguments);
            return self.line(self.bindings(outputs, [array]));
        }
        let places = joined(outputs.iter().zip(in_place).map(|(&output, place)| match place {
            Some(place) => {
                format!("rt::Place::Over({})", self.overwritten(inputs[place.input], place))
            }
            None => format!("rt::Place::New({})", self.out(output)),
        }));
        self.bind_each(outputs, &self.fallible("rt::sweep", format!("{arguments} [{places}],")));
    }
}

/// The body of a pass's function.
fn function(sweep: &Sweep, pass: &Pass, prefetches: usize) -> String {
    let (broadcast, length) = (sweep.broadcast, sweep.shape[sweep.shape.len() - 1].constant());
    let transposes = sweep.folds(Direction::Across)
        && !sweep.folds(Direction::Down)
        && length.is_none_or(|length| length <= LONGEST_TRANSPOSED as i64);
    let (code, terms) = statements(&pass.terms, &|position| format!("a{position}"));
    let inputs = pass.terms.iter().filter(|(term, _)| matches!(term, Term::Input(_)));
    let types = joined(inputs.map(|(_, dtype)| element(*dtype)));
    let names = joined((0..pass.reads.len()).map(|position| format!("a{position}")));
    let outputs = joined(pass.outputs.iter().map(|output| match output.fold {
        Some((reduction, direction)) => {
            let join = format!("{reduction:?}").to_uppercase();
            let fold = if direction == Direction::Across { "RowFold" } else { "ColumnFold" };
            format!("rt::{fold}::<_, {{ rt::{join} }}>({})", terms[output.term])
        }
        None => format!("rt::Stored({})", terms[output.term]),
    }));
    let (cost, has_angles) = (pass.cost(broadcast), has_angles(&pass.terms));
    let broadcast: u64 =
        pass.reads.iter().enumerate().map(|(at, slot)| (broadcast >> slot & 1) << at).sum();
    format!(
        "tile.run::<{broadcast}, {prefetches}, {transposes}, {has_angles}, ({types}), _>({cost}, #[inline(always)] |m, ({names})| {{ {code} ({outputs}) }})"
    )
}

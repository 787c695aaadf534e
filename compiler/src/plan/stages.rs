//! Cutting a pass with a long chain of dependent steps into several.
//!
//! A processor overlaps only as many loop iterations as its scheduler can hold. With a long
//! dependency chain that is too few to keep its units busy. Several short loops do better, though
//! they pass their results through the L1 cache.

use super::passes::position_or_push;
use crate::ir::capacity::{MAX_INPUTS, MAX_PASS_OUTPUTS, MAX_PASSES, MAX_SLOTS};
use crate::ir::{MapFn, Pass, PassOutput, Sweep, Term};
use std::collections::HashMap;

/// A stage ends before its dependency chain passes this many cycles. A lower bound costs more loads
/// and stores. This one has room for one `exp` or `tanh` (40) and one division (12), but not two of the first.
const LONGEST_CHAIN: u32 = 54;
/// A stage is never cut off before this many cycles, which is a dozen additions.
const SHORTEST_CHAIN: u32 = 36;

/// In cycles: 3 for an addition, 12 for a division, and 2 for each instruction of a polynomial.
fn latency(function: MapFn) -> u32 {
    match function.cost() {
        cost @ ..=1 => 3 * cost,
        cost @ ..=8 => cost + 4,
        cost => 2 * cost,
    }
}

/// The sweep has `slots` slots so far.
pub(super) fn cut(sweep: &mut Sweep, mut slots: usize) {
    let (passes, mut count) = (std::mem::take(&mut sweep.passes), slots);
    for (index, pass) in passes.iter().enumerate() {
        let stages = stages(pass, &mut count, sweep.broadcast);
        let fits = |stage: &Pass| {
            stage.outputs.len() <= MAX_PASS_OUTPUTS && stage.reads.len() <= MAX_INPUTS
        };
        let later = passes.len() - index - 1;
        if stages.len() > 1
            && stages.iter().all(fits)
            && (count <= MAX_SLOTS && sweep.passes.len() + stages.len() + later <= MAX_PASSES)
        {
            sweep.passes.extend(stages);
            slots = count;
        } else {
            sweep.passes.push(pass.clone());
            count = slots;
        }
    }
}

fn stages(pass: &Pass, slots: &mut usize, broadcast: u64) -> Vec<Pass> {
    // The stage of each term that varies along a row, and the cycle in which it is ready there.
    let varies = pass.varying(broadcast);
    let mut times: Vec<Option<(usize, u32)>> = Vec::new();
    for ((term, _), varies) in pass.terms.iter().zip(varies) {
        times.push(match term {
            Term::Apply(function, operands) if varies => {
                let (stage, start) =
                    operands.iter().filter_map(|&x| times[x]).max().unwrap_or((0, 0));
                let own = latency(*function);
                // A cheap step after a long function is not worth a stage of its own.
                let room = if own <= 3 { 2 * LONGEST_CHAIN } else { LONGEST_CHAIN };
                Some(if start + own > room && start >= SHORTEST_CHAIN {
                    (stage + 1, own)
                } else {
                    (stage, start + own)
                })
            }
            _ => None,
        });
    }
    let mut homes: Vec<_> = times.iter().map(|time| time.map(|(stage, _)| stage)).collect();
    let count = homes.iter().flatten().max().map_or(1, |last| last + 1);
    // A cheap function of inputs waits for the first stage that reads it, and so need not be kept.
    for index in (0..homes.len()).rev() {
        let reads = |term: &Term, x: usize| matches!(term, Term::Apply(_, all) if all.contains(&x));
        let users = |x: usize| (x..homes.len()).filter(move |&user| reads(&pass.terms[user].0, x));
        if let (Term::Apply(function, operands), Some(_)) = (&pass.terms[index].0, homes[index])
            && function.cost() <= 1
            && pass.outputs.iter().all(|output| output.term != index)
            && operands.iter().all(|&x| homes[x].is_none())
        {
            homes[index] = users(index).filter_map(|user| homes[user]).min().or(homes[index]);
        }
    }
    let mut splitter = Splitter { pass, homes, stages: vec![Default::default(); count], slots };
    for output in &pass.outputs {
        let stage = splitter.homes[output.term].unwrap_or(count - 1);
        let term = splitter.term(stage, output.term);
        splitter.stages[stage].0.outputs.push(PassOutput { term, ..*output });
    }
    splitter.stages.into_iter().map(|(stage, _)| stage).collect()
}

struct Splitter<'a> {
    pass: &'a Pass,
    /// The one stage that computes each term. Any stage can read an input, or compute a term
    /// that is the same for the whole row.
    homes: Vec<Option<usize>>,
    /// With the new index of each old term.
    stages: Vec<(Pass, HashMap<usize, usize>)>,
    slots: &'a mut usize,
}

impl Splitter<'_> {
    /// Makes an old term available in a stage.
    fn term(&mut self, stage: usize, old: usize) -> usize {
        if let Some(&new) = self.stages[stage].1.get(&old) {
            return new;
        }
        let (term, dtype) = &self.pass.terms[old];
        let term = match (term, self.homes[old]) {
            (_, Some(home)) if home != stage => {
                let slot = self.kept(home, old);
                Term::Input(position_or_push(&mut self.stages[stage].0.reads, slot))
            }
            (Term::Input(position), _) => {
                let slot = self.pass.reads[*position];
                Term::Input(position_or_push(&mut self.stages[stage].0.reads, slot))
            }
            (Term::Number(_), _) => term.clone(),
            (Term::Apply(function, operands), _) => {
                Term::Apply(*function, operands.iter().map(|&x| self.term(stage, x)).collect())
            }
        };
        let (pass, renumbered) = &mut self.stages[stage];
        pass.terms.push((term, *dtype));
        renumbered.insert(old, pass.terms.len() - 1);
        pass.terms.len() - 1
    }

    /// The slot in which a stage keeps an old term.
    fn kept(&mut self, stage: usize, old: usize) -> usize {
        let keeps = |outputs: &[PassOutput], term: usize| {
            outputs
                .iter()
                .find(|output| output.term == term && output.fold.is_none())
                .map(|output| output.slot)
        };
        let term = self.term(stage, old);
        let outputs = &mut self.stages[stage].0.outputs;
        keeps(&self.pass.outputs, old).or(keeps(outputs, term)).unwrap_or_else(|| {
            outputs.push(PassOutput { term, fold: None, slot: *self.slots });
            *self.slots += 1;
            *self.slots - 1
        })
    }
}

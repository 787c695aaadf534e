//! Dividing a sweep's members among passes. Each goes in the first that has its inputs ready.

use super::fuse::MAX_MAPS;
use crate::ir::capacity::{MAX_INPUTS, MAX_PASS_OUTPUTS};
use crate::ir::{DType, Direction, Graph, Instruction, Op, Pass, PassOutput, Sweep, Term, Value};
use crate::size::Size;
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A kernel with a result for each element.
    Map,
    Fold(Direction),
    /// A map or a view of the results of row reductions. It has one value for each row.
    PerRow,
}

pub(super) type Member<'a> = (&'a Instruction, Kind);

/// The sweep that gives `outputs`, and its inputs, unless the runtime could not take so many.
pub(super) fn schedule(
    graph: &Graph,
    shape: &[Size],
    members: &[Member],
    outputs: &[Value],
) -> Option<(Sweep, Vec<Value>)> {
    let made: HashMap<_, _> = members.iter().map(|member| (member.0.outputs[0], *member)).collect();
    let (mut slots, mut ready) = (Vec::new(), HashMap::new());
    let mut groups: Vec<(Vec<Member>, usize)> = Vec::new();
    for &(member, kind) in members {
        for input in member.inputs.iter().filter(|input| !made.contains_key(input)) {
            slots.extend((!slots.contains(input)).then_some(*input));
        }
        let mut pass = *member.inputs.iter().filter_map(|x| ready.get(x)).max().unwrap_or(&0);
        if let (Op::Kernel(kernel), false) = (&member.op, kind == Kind::PerRow) {
            let is_full = |(group, terms): &(Vec<_>, usize)| {
                group.len() == MAX_PASS_OUTPUTS || terms + kernel.terms.len() > MAX_MAPS
            };
            pass += groups[pass..].iter().take_while(|group| is_full(group)).count();
            groups.resize_with(groups.len().max(pass + 1), Default::default);
            groups[pass].0.push((member, kind));
            groups[pass].1 += kernel.terms.len();
        }
        ready.insert(member.outputs[0], pass + usize::from(kind == Kind::Fold(Direction::Across)));
    }
    let inputs = slots.clone();
    slots.extend(outputs);
    let mut passes: Vec<_> = (groups.iter())
        .map(|(group, _)| {
            let mut builder =
                Builder { graph, made: &made, slots: &mut slots, own: Own::default() };
            group.iter().for_each(|&(member, _)| _ = builder.compute(member));
            builder.own
        })
        .collect();
    // What has been given no slot by now is read only in the pass that computes it.
    for (own, (group, _)) in passes.iter_mut().zip(&groups) {
        for &(member, kind) in group {
            let (output, Op::Kernel(kernel)) = (member.outputs[0], &member.op) else { continue };
            own.pass.outputs.extend(slots.iter().position(|&value| value == output).map(|slot| {
                let fold = match (kernel.reduction, kind) {
                    (Some((reduction, _)), Kind::Fold(direction)) => Some((reduction, direction)),
                    _ => None,
                };
                PassOutput { term: own.computed[&output], fold, slot }
            }));
        }
    }
    let fits = passes.iter().all(|own| own.pass.reads.len() <= MAX_INPUTS);
    let passes = passes.into_iter().map(|own| own.pass).collect();
    let sources = members.iter().flat_map(|(member, _)| match &member.op {
        Op::Kernel(kernel) => &kernel.sources[..],
        _ => &[],
    });
    let folds = members.iter().any(|(_, kind)| *kind == Kind::Fold(Direction::Across));
    let is_broadcast = |value: &Value| match (made.get(value), graph.node(*value).shape()) {
        (Some((_, kind)), _) => *kind == Kind::Fold(Direction::Across),
        (_, shape) if folds => shape.last().is_none_or(|size| size.is(1)),
        (_, shape) => shape.iter().all(|size| size.is(1)),
    };
    let broadcast =
        slots.iter().rev().fold(0, |bits, value| bits << 1 | u64::from(is_broadcast(value)));
    let mut sweep = Sweep {
        shape: shape.to_vec(),
        passes,
        broadcast,
        joined: None,
        sources: sources.cloned().collect(),
    };
    sweep.sources.dedup();
    (fits && inputs.len() <= MAX_INPUTS).then_some((sweep, inputs))
}

/// One pass, with the term for each value and each expression in it.
#[derive(Default)]
struct Own {
    pass: Pass,
    computed: HashMap<Value, usize>,
    terms: HashMap<(Term, DType), usize>,
}

struct Builder<'a> {
    graph: &'a Graph,
    made: &'a HashMap<Value, Member<'a>>,
    slots: &'a mut Vec<Value>,
    own: Own,
}

impl Builder<'_> {
    fn term(&mut self, term: Term, dtype: DType) -> usize {
        let Own { pass, terms, .. } = &mut self.own;
        *terms.entry((term, dtype)).or_insert_with_key(|key| {
            pass.terms.push(key.clone());
            pass.terms.len() - 1
        })
    }

    /// The term for a member's elements, before any fold.
    fn compute(&mut self, member: &Instruction) -> usize {
        let mut terms: Vec<usize> = Vec::new();
        match &member.op {
            Op::Kernel(kernel) => kernel.terms.iter().for_each(|(term, dtype)| {
                terms.push(match term {
                    Term::Input(position) => self.read(member.inputs[*position]),
                    Term::Number(_) => self.term(term.clone(), *dtype),
                    Term::Apply(function, operands) => {
                        let operands = operands.iter().map(|&operand| terms[operand]).collect();
                        self.term(Term::Apply(*function, operands), *dtype)
                    }
                })
            }),
            _ => terms.push(self.read(member.inputs[0])),
        }
        self.own.computed.insert(member.outputs[0], terms[terms.len() - 1]);
        terms[terms.len() - 1]
    }

    fn read(&mut self, value: Value) -> usize {
        match (self.own.computed.get(&value), self.made.get(&value)) {
            (Some(&term), _) => term,
            (_, Some(&(member, Kind::PerRow))) => self.compute(member),
            _ => {
                let slot = position_or_push(self.slots, value);
                let position = position_or_push(&mut self.own.pass.reads, slot);
                self.term(Term::Input(position), self.graph.node(value).dtype())
            }
        }
    }
}

pub(super) fn position_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

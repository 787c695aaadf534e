//! Which values are later versions of others.
//!
//! A `&mut` call gives every field of its argument a new name, and setting one field of a row makes
//! a new list. The loss uses neither, though the weights in them are the very ones that it did use.

use super::flow::is_real;
use crate::ir::{
    FunctionId, Graph, Handover, Inliner, Instruction, ListOp, Node, Op, Region, Role, Value,
};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Nothing,
    /// Only its name, by a `&mut` call, or the buffers and integers in it.
    State,
    /// Some weights of a row, and not the others.
    SomeWeights,
}

/// The value that another began as, and what has changed since.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub first: Value,
    pub change: Change,
}

impl Version {
    fn and(self, change: Change) -> Self {
        Self { change: self.change.max(change), ..self }
    }
}

pub(super) struct Versions<'a, 'g> {
    graph: &'g Graph,
    inliner: &'a Inliner<'g>,
    known: HashMap<Value, Version>,
    visited: HashSet<FunctionId>,
}

impl<'a, 'g> Versions<'a, 'g> {
    pub fn new(graph: &'g Graph, inliner: &'a Inliner<'g>) -> Self {
        Self { graph, inliner, known: HashMap::new(), visited: HashSet::new() }
    }

    pub fn of(&self, value: Value) -> Version {
        self.known.get(&value).copied().unwrap_or(Version { first: value, change: Change::Nothing })
    }

    pub fn add(&mut self, instructions: &[Instruction]) {
        let inliner = self.inliner;
        for Instruction { op, inputs, outputs, regions, .. } in instructions {
            regions.iter().for_each(|region| self.add(&region.instructions));
            if let Op::Call(callee, _) = op
                && self.visited.insert(*callee)
            {
                self.add(&inliner.get(*callee).body.instructions);
            }
            for (i, &output) in outputs.iter().enumerate() {
                let version = match op {
                    Op::Alias | Op::List(ListOp::Vacate) => Some(self.of(inputs[0])),
                    Op::List(ListOp::Set(roles)) => self.after_set(inputs, roles),
                    Op::List(ListOp::Get(_)) => {
                        stored(self.graph.node(output)).map(|field| self.of(field.value))
                    }
                    Op::If => {
                        let [a, b] = [0, 1].map(|arm| self.of(regions[arm].results[i]));
                        (a.first == b.first).then(|| a.and(b.change))
                    }
                    Op::Loop => {
                        let Region { parameters, results, .. } = &regions[0];
                        self.through(results[i + 1], &parameters[i + 1..][..1], &inputs[i + 2..])
                    }
                    Op::Call(callee, _) => {
                        let Region { parameters, results, .. } = &inliner.get(*callee).body;
                        self.through(results[i], parameters, inputs)
                    }
                    _ => None,
                };
                let version = match self.graph.handover(output) {
                    Some(Handover::Fresh) => None,
                    Some(Handover::Returned) => version.map(|version| version.and(Change::State)),
                    None => version,
                };
                self.known.extend(version.map(|version| (output, version)));
            }
        }
    }

    /// A region's result as seen from outside, if it is a version of one of these parameters.
    fn through(&self, result: Value, parameters: &[Value], arguments: &[Value]) -> Option<Version> {
        let Version { first, change } = self.of(result);
        let position = parameters.iter().position(|&parameter| parameter == first)?;
        Some(self.of(arguments[position]).and(change))
    }

    /// Whether `value` is this field of this row, in some version of `list`.
    fn is_read_from(&self, value: Value, field: usize, list: Value, index: Node) -> bool {
        let Some((op, inputs)) = self.graph.node(value).producer() else { return false };
        op == Op::List(ListOp::Get(field))
            && is_same_index(inputs[1], index)
            && self.is_same_list(self.of(inputs[0].value).first, list)
    }

    /// A list within a list has a new name each time that it is read.
    fn is_same_list(&self, a: Value, b: Value) -> bool {
        a == b
            || matches!(self.graph.node(b).producer(), Some((Op::List(ListOp::Get(field)), outer))
                if self.is_read_from(a, field, self.of(outer[0].value).first, outer[1]))
    }

    /// `None` if the row keeps none of its weights.
    fn after_set(&self, inputs: &[Value], roles: &[Role]) -> Option<Version> {
        let (mut list, index) = (self.graph.node(inputs[0]), self.graph.node(inputs[1]));
        // A row that is lent is first set to zeros, which this replaces.
        while let Some(earlier) = last_set(list, index) {
            list = earlier[0];
        }
        let list = self.of(list.value);
        let change = |(field, &value): (usize, &Value)| {
            let Version { first, change } = self.of(value);
            self.is_read_from(first, field, list.first, index).then_some(change)
        };
        let is_weight = |&(field, &value): &(usize, &Value)| {
            roles[field] == Role::Data && is_real(&self.graph.type_of(value))
        };
        let changes: Vec<_> =
            inputs[2..].iter().enumerate().filter(is_weight).map(change).collect();
        changes.iter().any(Option::is_some).then(|| {
            let changes = changes.iter().map(|change| change.unwrap_or(Change::SomeWeights));
            changes.fold(list.and(Change::State), Version::and)
        })
    }
}

/// The inputs of the `Set` that made `list`, if it set this row.
fn last_set<'g>(list: Node<'g>, index: Node) -> Option<Vec<Node<'g>>> {
    match list.producer()? {
        (Op::List(ListOp::Set(_)), inputs) => is_same_index(inputs[1], index).then_some(inputs),
        (Op::Alias, source) => last_set(source[0], index),
        _ => last_set(stored(list)?, index),
    }
}

/// What was put there, if `x` is read from a row that has just been set.
fn stored(x: Node) -> Option<Node> {
    let (Op::List(ListOp::Get(field)), inputs) = x.producer()? else { return None };
    last_set(inputs[0], inputs[1]).map(|set| set[2 + field])
}

fn is_same_index(a: Node, b: Node) -> bool {
    a.value == b.value
        || matches!((a.producer(), b.producer()),
            (Some((a @ (Op::SizeValue(_) | Op::Constant(_)), _)), Some((b, _))) if a == b)
}

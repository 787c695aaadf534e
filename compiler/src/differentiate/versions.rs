//! Which values are the same variable's, and which of those hold the same weights.
//!
//! A `&mut` call gives every field of its argument a new name, and setting a buffer in one row makes
//! a new list. The loss uses neither, though the weights in them are the very ones that it did use.

use super::flow::is_real;
use crate::ir::{
    Edges, FunctionId, Graph, Handover, Inliner, Instruction, ListOp, Node, Op, Region, Role, Value,
};
use std::collections::{HashMap, HashSet};

pub(super) struct Versions<'a, 'g> {
    graph: &'g Graph,
    inliner: &'a Inliner<'g>,
    /// For a value whose variable had the same weights before, the first value that held them.
    firsts: HashMap<Value, Value>,
    /// From each value to those that its variable may have held just before.
    earlier: Edges,
    visited: HashSet<FunctionId>,
}

impl<'a, 'g> Versions<'a, 'g> {
    pub fn new(graph: &'g Graph, inliner: &'a Inliner<'g>) -> Self {
        let (firsts, earlier, visited) = Default::default();
        Self { graph, inliner, firsts, earlier, visited }
    }

    /// The value with which the variable got the weights that `value` holds.
    pub fn first(&self, value: Value) -> Value {
        self.firsts.get(&value).copied().unwrap_or(value)
    }

    /// What the variable held before it was assigned `first`, back to its declaration.
    pub fn before(&self, first: Value) -> HashSet<Value> {
        let earlier = self.earlier.closure(self.earlier.from(first));
        earlier.into_iter().map(|old| self.first(old)).filter(|&old| old != first).collect()
    }

    /// For a loop whose body is being differentiated: a pass starts from what came before the loop.
    pub fn enter(&mut self, repetition: &Instruction) {
        let carried = repetition.regions[0].parameters[1..].iter().zip(&repetition.inputs[2..]);
        carried.for_each(|(&start, &before)| self.earlier.add(start, before));
    }

    pub fn add(&mut self, instructions: &[Instruction]) {
        for instruction in instructions {
            instruction.regions.iter().for_each(|region| self.add(&region.instructions));
            self.add_one(instruction);
        }
    }

    /// The instructions in its regions must have been added.
    pub fn add_one(&mut self, instruction: &Instruction) {
        let (inliner, Instruction { op, inputs, outputs, regions, .. }) =
            (self.inliner, instruction);
        if let Op::Call(callee, _) = op
            && self.visited.insert(*callee)
        {
            self.add(&inliner.get(*callee).body.instructions);
        }
        for (new, old) in instruction.successions(self.graph) {
            self.earlier.add(new, old);
        }
        for (i, &output) in outputs.iter().enumerate() {
            let first = match op {
                Op::Alias | Op::List(ListOp::Vacate) => Some(self.first(inputs[0])),
                Op::List(ListOp::Set(roles)) => self.after_set(inputs, roles),
                Op::List(ListOp::Get(_)) => {
                    stored(self.graph.node(output)).map(|field| self.first(field.value))
                }
                Op::If => {
                    let [a, b] = [0, 1].map(|arm| self.first(regions[arm].results[i]));
                    (a == b).then_some(a)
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
            // A variable that is given another's weights starts anew.
            let is_own = |first: &Value| match self.graph.handover(output) {
                None | Some(Handover::Returned) => true,
                Some(named) => matches!(named.replaced(), &[old] if self.first(old) == *first),
            };
            self.firsts.extend(first.filter(is_own).map(|first| (output, first)));
        }
    }

    /// A region's result as seen from outside, if it has the weights of one of these parameters.
    fn through(&self, result: Value, parameters: &[Value], arguments: &[Value]) -> Option<Value> {
        let first = self.first(result);
        let position = parameters.iter().position(|&parameter| parameter == first)?;
        Some(self.first(arguments[position]))
    }

    /// Whether `value` is this field of this row, in some version of `list`.
    fn is_read_from(&self, value: Value, field: usize, list: Value, index: Node) -> bool {
        let Some((op, inputs)) = self.graph.node(value).producer() else { return false };
        op == Op::List(ListOp::Get(field))
            && is_same_index(inputs[1], index)
            && self.is_same_list(self.first(inputs[0].value), list)
    }

    /// A list within a list has a new name each time that it is read.
    fn is_same_list(&self, a: Value, b: Value) -> bool {
        a == b
            || matches!(self.graph.node(b).producer(), Some((Op::List(ListOp::Get(field)), outer))
                if self.is_read_from(a, field, self.first(outer[0].value), outer[1]))
    }

    /// `None` unless the row keeps all of its weights.
    fn after_set(&self, inputs: &[Value], roles: &[Role]) -> Option<Value> {
        let (mut list, index) = (self.graph.node(inputs[0]), self.graph.node(inputs[1]));
        // A row that is lent is first set to zeros, which this replaces.
        while let Some(earlier) = last_set(list, index) {
            list = earlier[0];
        }
        let list = self.first(list.value);
        let is_kept = |(field, &value): (usize, &Value)| {
            roles[field] != Role::Data
                || !is_real(&self.graph.type_of(value))
                || self.is_read_from(self.first(value), field, list, index)
        };
        inputs[2..].iter().enumerate().all(is_kept).then_some(list)
    }
}

/// The inputs of the `Set` that made `list`, if it set this row.
fn last_set<'g>(list: Node<'g>, index: Node) -> Option<Vec<Node<'g>>> {
    match list.producer()? {
        (Op::List(ListOp::Set(_)), inputs) => is_same_index(inputs[1], index).then_some(inputs),
        (Op::Alias, _) if list.graph.handover(list.value) == Some(Handover::Declared) => None,
        (Op::Alias, source) => last_set(source[0], index),
        _ => last_set(stored(list)?, index),
    }
}

/// What was put there, if `x` is read from a row that has just been set.
fn stored(x: Node) -> Option<Node> {
    let (Op::List(ListOp::Get(field)), inputs) = x.producer()? else { return None };
    last_set(inputs[0], inputs[1]).map(|set| set[2 + field])
}

pub(super) fn is_same_index(a: Node, b: Node) -> bool {
    a.value == b.value
        || matches!((a.producer(), b.producer()),
            (Some((a @ (Op::SizeValue(_) | Op::Constant(_)), _)), Some((b, _))) if a == b)
}

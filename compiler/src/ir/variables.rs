//! What the IR remembers of the user's variables.
//!
//! Values are immutable, so each time that a variable gets one, an `Alias` gives it a new name and
//! a [`Handover`] says why. `grad` and in-place updates follow these names, and planning drops them.

use super::{Graph, Instruction, ListOp, Node, Op, Type, Value};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// How a value came by its name.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Handover {
    /// It starts a variable: a binding, a field or an element of a list.
    Declared,
    /// An assignment put it in the place of these values.
    Assigned(Rc<[Value]>),
    /// It is what a call left in a `&mut` argument that held these values.
    Updated(Rc<[Value]>),
    /// It is an output of a call, and so no plain copy of an argument, even once that is inlined.
    Returned,
}

impl Handover {
    /// The values that the same variable held just before.
    pub fn replaced(&self) -> &[Value] {
        match self {
            Self::Assigned(old) | Self::Updated(old) => old,
            Self::Declared | Self::Returned => &[],
        }
    }

    /// The same for a copy of the function, in which values have other names.
    pub fn renamed(&self, names: &HashMap<Value, Value>) -> Self {
        let renamed = || self.replaced().iter().filter_map(|old| names.get(old)).copied().collect();
        match self {
            Self::Assigned(_) => Self::Assigned(renamed()),
            Self::Updated(_) => Self::Updated(renamed()),
            _ => self.clone(),
        }
    }
}

impl Type {
    /// Whether variables of this type get names. A lone integer or `bool` has no gradient and no
    /// memory to update, and is left as it is so that it stays readable as a size.
    pub fn is_tracked(&self) -> bool {
        match self {
            Self::Tensor(dtype, shape) => !shape.is_empty() || dtype.is_float() || dtype.is_half(),
            Self::List => true,
            Self::Generator | Self::Function => false,
        }
    }
}

impl<'g> Node<'g> {
    /// The same value under a new name.
    pub fn handed_over(self, handover: Handover) -> Self {
        if !self.ty().is_tracked() {
            return self;
        }
        let named = self.graph.apply(Op::Alias, &[self], self.ty());
        self.graph.set_handover(named.value, handover);
        named
    }

    /// Whether it is only a variable's name for another value.
    pub fn is_variable(self) -> bool {
        self.graph.handover(self.value).is_some_and(|handover| handover != Handover::Returned)
    }

    /// The value before any variable held it.
    pub fn unnamed(mut self) -> Self {
        while self.is_variable()
            && let Some((_, source)) = self.producer()
        {
            self = source[0];
        }
        self
    }
}

impl Instruction {
    /// Pairs of a value that it defines, and one that the same variable may have held just before.
    /// The instructions in its regions are left out.
    pub fn successions(&self, graph: &Graph) -> Vec<(Value, Value)> {
        let Self { op, inputs, outputs, regions, .. } = self;
        let all = |new: &[Value], old: &[Value]| -> Vec<_> {
            new.iter().flat_map(|&new| old.iter().map(move |&old| (new, old))).collect()
        };
        match op {
            Op::Alias => match graph.handover(outputs[0]) {
                None | Some(Handover::Returned) => all(outputs, inputs),
                Some(handover) => all(outputs, handover.replaced()),
            },
            Op::List(
                ListOp::Push(_) | ListOp::Set(_) | ListOp::Vacate | ListOp::SplitLeaves(_),
            ) => all(outputs, &inputs[..1]),
            Op::List(ListOp::JoinLeaves(_)) => all(outputs, inputs),
            Op::If => (regions.iter())
                .flat_map(|arm| outputs.iter().copied().zip(arm.results.iter().copied()))
                .collect(),
            Op::Loop => {
                let body = &regions[0];
                let variable = |(i, &last): (usize, &Value)| {
                    all(&[body.parameters[i + 1], last], &[inputs[i + 2], body.results[i + 1]])
                };
                outputs.iter().enumerate().flat_map(variable).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The inputs that it only renames, puts in a list, or takes out of one.
    pub fn moved_inputs(&self) -> &[Value] {
        match self.op {
            Op::Alias | Op::Recall | Op::List(ListOp::Push(_) | ListOp::Set(_)) => &self.inputs,
            Op::List(ListOp::Get(_) | ListOp::Vacate) => &self.inputs[..1],
            _ => &[],
        }
    }
}

/// A directed graph of values.
#[derive(Clone, Default)]
pub(crate) struct Edges(HashMap<Value, Vec<Value>>);

impl Edges {
    pub fn add(&mut self, from: Value, to: Value) {
        self.0.entry(from).or_default().push(to);
    }

    pub fn from(&self, value: Value) -> &[Value] {
        self.0.get(&value).map_or(&[], Vec::as_slice)
    }

    pub fn reversed(&self) -> Self {
        let mut reversed = Self::default();
        self.0.iter().for_each(|(&from, all)| all.iter().for_each(|&to| reversed.add(to, from)));
        reversed
    }

    /// `starts`, and all that their edges lead to.
    pub fn closure(&self, starts: &[Value]) -> HashSet<Value> {
        self.closure_until(starts, |_| false)
    }

    /// As `closure`, but it follows no edge from a value where `stops` is true.
    pub fn closure_until(&self, starts: &[Value], stops: impl Fn(Value) -> bool) -> HashSet<Value> {
        let (mut seen, mut stack) = (HashSet::new(), starts.to_vec());
        while let Some(value) = stack.pop() {
            if seen.insert(value) && !stops(value) {
                stack.extend(self.from(value));
            }
        }
        seen
    }
}

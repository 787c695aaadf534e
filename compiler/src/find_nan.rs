//! The pass for `#[find_nan]`, between differentiation and planning: a check after each operation
//! that could make a NaN or an infinity.
//!
//! An operation is the instructions of one region that share a site, and so is its gradient. Only
//! its results are checked, since its inner steps may use an infinity on purpose.

use crate::ir::{
    Function, FunctionId, Graph, Inliner, Instruction, MapFn, Op, Reduction, Region, Site, Type,
    Value,
};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

pub(crate) struct NanFinder<'g> {
    graph: &'g Graph,
    /// For a function that marked code calls, the copy in which every operation is checked.
    copies: HashMap<FunctionId, FunctionId>,
}

impl<'g> NanFinder<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, copies: HashMap::new() }
    }

    /// A function that Rust calls, with its checks.
    pub fn entry(&mut self, inliner: &mut Inliner, mut function: Function) -> Function {
        self.region(inliner, &mut function.body, false);
        function
    }

    /// A function that stays a call, with its checks.
    pub fn callee(&mut self, inliner: &mut Inliner, id: FunctionId) -> Function {
        let mut function = inliner.get(id).clone();
        let checks_all = self.copies.values().any(|&copy| copy == id);
        self.region(inliner, &mut function.body, checks_all);
        function
    }

    fn region(&mut self, inliner: &mut Inliner, region: &mut Region, checks_all: bool) {
        let is_watched = |site: &Site| (checks_all || site.finds_nan) && !site.is_repeated;
        let mut checks = Vec::new();
        if region.instructions.iter().any(|instruction| is_watched(&instruction.site)) {
            checks = Operations::of(self.graph, region).checks(&is_watched);
        }
        for instruction in &mut region.instructions {
            if let Op::Call(callee, _) = &mut instruction.op
                && is_watched(&instruction.site)
            {
                *callee = *self.copies.entry(*callee).or_insert_with(|| inliner.duplicate(*callee));
            }
            if !is_inner_step(instruction) {
                instruction
                    .regions
                    .iter_mut()
                    .for_each(|inner| self.region(inliner, inner, checks_all));
            }
        }
        if !checks.is_empty() {
            let mut placed: Vec<_> = std::mem::take(&mut region.instructions)
                .into_iter()
                .enumerate()
                .chain(checks)
                .collect();
            placed.sort_by_key(|(position, _)| *position);
            region.instructions = placed.into_iter().map(|(_, instruction)| instruction).collect();
        }
        region.forget_uses();
    }
}

/// Whether it is a step of one operation, and not a call, or a branch or a loop around others.
/// What its gradient has added to its regions does not count.
fn is_inner_step(Instruction { op, regions, site, .. }: &Instruction) -> bool {
    let is_own = |inner: &Instruction| {
        let Site { derivative, is_repeated, .. } = *inner.site;
        (Rc::ptr_eq(&inner.site, site) || is_repeated || derivative > site.derivative)
            && is_inner_step(inner)
    };
    !matches!(op, Op::Call(..) | Op::Loop)
        && regions.iter().flat_map(|region| &region.instructions).all(is_own)
}

fn reads(Instruction { inputs, regions, .. }: &Instruction) -> impl Iterator<Item = &Value> {
    inputs.iter().chain(regions.iter().flat_map(Region::captured))
}

/// Whether it does arithmetic, and does more than to move or choose elements.
fn computes(op: &Op) -> bool {
    match op {
        Op::Map(function) => {
            !matches!(function, MapFn::Detach | MapFn::Select | MapFn::Neg | MapFn::Abs)
        }
        Op::Reduce(reduction, _) => matches!(reduction, Reduction::Sum | Reduction::Prod),
        Op::Scan(_) | Op::Contract { .. } | Op::Convolve(_) | Op::Routine(_) | Op::If => true,
        Op::AddToView(_) | Op::ScatterAdd(_) | Op::ScatterAddAlong(_) | Op::Attention(_) => true,
        _ => false,
    }
}

/// The instructions of one region, seen as operations.
struct Operations<'a> {
    graph: &'a Graph,
    instructions: &'a [Instruction],
    users: HashMap<Value, Vec<usize>>,
    /// The position of the step that defines each value. One that reads a list is left out, since
    /// what it computes from cannot be seen.
    steps: HashMap<Value, usize>,
}

impl<'a> Operations<'a> {
    fn of(graph: &'a Graph, region: &'a Region) -> Self {
        let mut steps = HashMap::new();
        for (position, instruction) in region.instructions.iter().enumerate() {
            let is_list = |&value: &Value| graph.type_of(value) == Type::List;
            let is_step = is_inner_step(instruction) && !reads(instruction).any(is_list);
            steps.extend(
                instruction.outputs.iter().filter(|_| is_step).map(|&output| (output, position)),
            );
        }
        Self { graph, instructions: &region.instructions, users: region.users(), steps }
    }

    /// Each check, with the position of the instruction that it follows.
    fn checks(&self, is_watched: &dyn Fn(&Site) -> bool) -> Vec<(usize, Instruction)> {
        let mut results = BTreeSet::new();
        for (&value, &position) in &self.steps {
            let site = &self.instructions[position].site;
            if is_watched(site) && self.is_float(value) && self.is_result(value, site) {
                results.insert(self.unaliased(value, site));
            }
        }
        let check = |result: Value| {
            let position = self.steps[&result];
            let site = self.instructions[position].site.clone();
            let inputs = [result].into_iter().chain(self.operands(result, &site)?).collect();
            let (outputs, regions) = Default::default();
            Some((position, Instruction { op: Op::RequireFinite, inputs, outputs, regions, site }))
        };
        results.into_iter().filter_map(check).collect()
    }

    fn is_float(&self, value: Value) -> bool {
        self.graph.type_of(value).dtype().is_some_and(|dtype| dtype.is_float() || dtype.is_half())
    }

    /// The step that defines a value, if it belongs to this operation.
    fn step(&self, value: Value, operation: &Rc<Site>) -> Option<&Instruction> {
        Some(&self.instructions[*self.steps.get(&value)?])
            .filter(|step| Rc::ptr_eq(&step.site, operation))
    }

    /// Whether the operation has no use of its own for the value, or another operation reads it.
    /// Its gradient does not count as another, since that reads inner values too.
    fn is_result(&self, value: Value, operation: &Rc<Site>) -> bool {
        let users = self.users.get(&value).into_iter().flatten();
        let mut users =
            users.map(|&position| self.instructions.get(position).map(|user| &user.site));
        let is_own = |user: Option<&Rc<Site>>| user.is_some_and(|user| Rc::ptr_eq(user, operation));
        let is_gradient = |user: Option<&Rc<Site>>| {
            user.is_some_and(|user| user.derivative > operation.derivative)
        };
        !users.clone().any(is_own) || users.any(|user| !is_own(user) && !is_gradient(user))
    }

    /// The value before the operation gave it other names, so that it is checked once.
    fn unaliased(&self, mut value: Value, operation: &Rc<Site>) -> Value {
        while let Some(Instruction { op: Op::Alias, inputs, .. }) = self.step(value, operation)
            && self.step(inputs[0], operation).is_some()
        {
            value = inputs[0];
        }
        value
    }

    /// The floats from outside the operation that a result comes from, unless it is only moved.
    fn operands(&self, result: Value, operation: &Rc<Site>) -> Option<BTreeSet<Value>> {
        let (mut operands, mut is_computed) = (BTreeSet::new(), false);
        let (mut pending, mut seen) = (vec![result], HashSet::new());
        while let Some(value) = pending.pop() {
            match self.step(value, operation) {
                _ if !seen.insert(value) => {}
                Some(step) => {
                    is_computed |= computes(&step.op) && self.is_float(value);
                    pending.extend(reads(step));
                }
                None => operands.extend(self.is_float(value).then_some(value)),
            }
        }
        is_computed.then_some(operands)
    }
}

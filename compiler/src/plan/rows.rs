//! Grouping steps that compute each row independently, so that a block of rows stays in cache
//! through them all.
//!
//! A group stays open while instructions pass, and is placed when one outside it needs a result.
//! What only its own members read is never stored whole, so attention's memory is linear.

use super::split::{Split, split};
use crate::ir::{
    Direction, Graph, Instruction, Node, Op, Part, Region, Rows, Type, Value, cost, spans,
    static_len,
};
use crate::size::{Size, SymbolKind};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

/// So few rows are never cut into blocks. They are about one tile of the matmul microkernel.
pub(super) const FEW_ROWS: i64 = 7;
/// A longer chain is split, which keeps merging groups linear and closures quick to compile.
const MAX_MEMBERS: usize = 64;

struct Group {
    depth: usize,
    /// By position in the region.
    members: BTreeMap<usize, (Instruction, Split)>,
}

impl Group {
    fn outputs(&self) -> impl Iterator<Item = Value> {
        self.members.values().flat_map(|(member, _)| member.outputs.iter().copied())
    }
}

struct Grouper<'g> {
    graph: &'g Graph,
    users: HashMap<Value, Vec<usize>>,
    /// By the position of the latest member.
    open: BTreeMap<usize, Group>,
    owners: HashMap<Value, usize>,
    placed: Vec<Instruction>,
}

fn is_view(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::View(_) | Op::Reshape)
}

fn is_elementwise(instruction: &Instruction) -> bool {
    match &instruction.op {
        Op::Kernel(kernel) => kernel.reduction.is_none(),
        Op::Sweep(sweep) => !sweep.folds(Direction::Across) && sweep.joined.is_none(),
        _ => is_view(instruction),
    }
}

fn is_loop(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Kernel(_) | Op::Sweep(_))
}

pub(super) fn group(graph: &Graph, region: &mut Region, lent: &[Value]) {
    let mut grouper = Grouper {
        graph,
        users: region.users(),
        open: BTreeMap::new(),
        owners: HashMap::new(),
        placed: Vec::new(),
    };
    let mut state: HashSet<Value> = lent.iter().copied().collect();
    for (position, instruction) in std::mem::take(&mut region.instructions).into_iter().enumerate()
    {
        let is_old_state = |input: &Value| {
            let [old, new] = [*input, instruction.outputs[0]].map(|value| graph.node(value));
            let is_alike = || old.dtype() == new.dtype() && spans(&old.shape(), &new.shape());
            state.contains(input)
                && if is_loop(&instruction) { is_alike() } else { old.ty() == new.ty() }
        };
        let is_last_use = |input: &Value| grouper.users[input].last() == Some(&position);
        let renews_state = is_elementwise(&instruction)
            && instruction.inputs.iter().any(|input| is_old_state(input) && is_last_use(input));
        if renews_state || (instruction.op == Op::Alias && state.contains(&instruction.inputs[0])) {
            state.extend(&instruction.outputs);
        }
        if renews_state || instruction.is_barrier() {
            grouper.close_all();
            grouper.placed.push(instruction);
        } else {
            grouper.add(position, instruction);
        }
    }
    grouper.close_all();
    region.instructions = grouper.placed;
}

impl Grouper<'_> {
    fn add(&mut self, position: usize, instruction: Instruction) {
        let split = split(self.graph, &instruction);
        for index in 0..instruction.inputs.len() {
            if let Some(&owner) = self.owners.get(&instruction.inputs[index])
                && split
                    .as_ref()
                    .is_none_or(|split| self.depth_with(&instruction, split, index).is_none())
            {
                self.close(owner);
            }
        }
        let joins = |index: &usize| self.owners.contains_key(&instruction.inputs[*index]);
        let joined: Vec<_> = (0..instruction.inputs.len()).filter(joins).collect();
        let Some(split) = split.filter(|_| !(is_view(&instruction) && joined.is_empty())) else {
            return self.placed.push(instruction);
        };
        let depths =
            joined.iter().filter_map(|&index| self.depth_with(&instruction, &split, index));
        let mut group =
            Group { depth: depths.min().unwrap_or(split.depth), members: BTreeMap::new() };
        for input in &instruction.inputs {
            if let Some(earlier) = self.owners.get(input).and_then(|owner| self.open.remove(owner))
            {
                group.members.extend(earlier.members);
            }
        }
        group.members.insert(position, (instruction, split));
        self.owners.extend(group.outputs().map(|output| (output, position)));
        self.open.insert(position, group);
    }

    /// The depth of the group that makes one input, if the instruction can join it.
    fn depth_with(&self, instruction: &Instruction, split: &Split, index: usize) -> Option<usize> {
        let (input, output) =
            (self.graph.node(instruction.inputs[index]), self.graph.node(instruction.outputs[0]));
        let (group, (missing, limit)) =
            (&self.open[&self.owners[&input.value]], split.inputs[index]);
        let shared = input.shape().iter().zip(&*output.shape()).take_while(|(a, b)| a == b).count();
        let depth = group.depth.min(split.depth).min(limit).min(shared);
        // Fewer axes make larger rows, which is worth it only to a step that needs such rows.
        let takes_last_axis = input.shape().iter().skip(depth + 1).all(|size| size.is(1))
            && !(matches!(instruction.op, Op::Contract { .. }) && index == 1);
        let is_first_reduction = is_loop(instruction)
            && !is_elementwise(instruction)
            && group.members.values().all(|(member, _)| is_elementwise(member));
        let keeps_rows = depth == group.depth || takes_last_axis || is_first_reduction;
        (missing == 0 && depth > 0 && keeps_rows && group.members.len() < MAX_MEMBERS)
            .then_some(depth)
    }

    /// Whether the steps pass whole rows to each other, or read the same ones. If they share only one
    /// number for each row, blocks would keep too little in cache to pay.
    fn shares_rows(&self, group: &Group) -> bool {
        let is_long = |&value: &Value| {
            let shape = self.graph.node(value).shape();
            shape.get(group.depth..).is_some_and(|row| !row.iter().all(|size| size.is(1)))
        };
        let steps = || group.members.values().map(|(member, _)| member);
        let mut seen: HashSet<_> = group.outputs().collect();
        let read_in_full = |step: &&Instruction| !matches!(step.op, Op::GatherAlong(_));
        let inputs = || steps().filter(read_in_full).flat_map(|step| &step.inputs);
        !inputs().any(is_long) || inputs().any(|input| is_long(input) && !seen.insert(*input))
    }

    fn close_all(&mut self) {
        while let Some(&first) = self.open.keys().next() {
            self.close(first);
        }
    }

    fn close(&mut self, id: usize) {
        let group = self.open.remove(&id).expect("an open group");
        group.outputs().for_each(|output| _ = self.owners.remove(&output));
        let steps: Vec<_> = group
            .members
            .values()
            .map(|(member, _)| member)
            .filter(|member| !is_view(member))
            .collect();
        let domain = self.graph.node(steps[0].outputs[0]).shape()[..group.depth].to_vec();
        if steps.len() < 2
            || steps.iter().all(|step| is_elementwise(step))
            || static_len(&domain, FEW_ROWS).is_some()
            || !self.shares_rows(&group)
        {
            return self.placed.extend(group.members.into_values().map(|(member, _)| member));
        }
        // A view that is read outside is made there, of the whole array.
        let (mut wanted, mut needed) = (HashSet::new(), HashSet::<Value>::new());
        let (mut inside, mut outputs, mut views) = (Vec::new(), Vec::new(), Vec::new());
        for (member, split) in group.members.values().rev() {
            for &output in member.outputs.iter().rev() {
                let escapes = wanted.contains(&output)
                    || self.users[&output].iter().any(|user| !group.members.contains_key(user));
                if escapes && is_view(member) {
                    wanted.insert(member.inputs[0]);
                    views.insert(0, member.clone());
                } else if escapes {
                    outputs.insert(0, output);
                }
            }
            if !is_view(member) || needed.contains(&member.outputs[0]) {
                needed.extend(&member.inputs);
                inside.insert(0, (member, split));
            }
        }
        self.placed.push(rows_instruction(self.graph, domain, &inside, outputs));
        self.placed.extend(views);
    }
}

fn rows_instruction(
    graph: &Graph,
    domain: Vec<Size>,
    members: &[(&Instruction, &Split)],
    outputs: Vec<Value>,
) -> Instruction {
    let depth = domain.len();
    let block: Vec<_> =
        domain.iter().map(|_| graph.symbol(SymbolKind::Unknown, "is that of one block")).collect();
    let in_block = |shape: &[Size], missing: usize, count: usize| -> Vec<Size> {
        let size = |(axis, size): (usize, &Size)| {
            if axis + missing < count { block[axis + missing].into() } else { size.clone() }
        };
        shape.iter().enumerate().map(size).collect()
    };
    let (mut region, mut inputs) = (Region::default(), Vec::new());
    let (mut parts, mut bytes, mut work) = (Vec::new(), Vec::new(), Size::from(0));
    let (mut own, mut cut) = (HashMap::new(), HashMap::new());
    let mut note_bytes = |row: &[Size], node: Node| {
        let row = Size::product(row) * node.dtype().width();
        bytes.extend((!bytes.contains(&row)).then_some(row));
    };
    for &(member, split) in members {
        let mut step = member.clone();
        for (index, (input, &(missing, limit))) in
            step.inputs.iter_mut().zip(&split.inputs).enumerate()
        {
            let (node, count) = (graph.node(*input), limit.min(depth));
            let leading = &node.shape()[..count.saturating_sub(missing)];
            let part = match member.op {
                _ if own.contains_key(input) => None,
                Op::Contract { batch: 0, summed } if index == 1 => Some(Part::Weights { summed }),
                _ => {
                    (!leading.iter().all(|size| size.is(1))).then_some(Part::Cut { missing, count })
                }
            };
            let Some(part) = part else {
                *input = own.get(input).copied().unwrap_or(*input);
                continue;
            };
            *input = *cut.entry((*input, part)).or_insert_with(|| {
                let mut shape = in_block(&node.shape(), missing, count);
                leading
                    .iter()
                    .enumerate()
                    .filter(|(_, size)| size.is(1))
                    .for_each(|(axis, _)| shape[axis] = 1.into());
                if count == depth {
                    note_bytes(&node.shape()[leading.len()..], node);
                }
                inputs.push(node.value);
                parts.push(part);
                region.parameters.push(graph.declare(Type::tensor(node.dtype(), shape)).value);
                region.parameters[region.parameters.len() - 1]
            });
        }
        work = work + row_work(graph, member, depth);
        match &mut step.op {
            Op::Kernel(kernel) => Rc::make_mut(kernel).shape = in_block(&kernel.shape, 0, depth),
            Op::Sweep(sweep) => Rc::make_mut(sweep).shape = in_block(&sweep.shape, 0, depth),
            _ => {}
        }
        for output in &mut step.outputs {
            let whole = graph.node(*output);
            note_bytes(&whole.shape()[depth..], whole);
            let shape = in_block(&whole.shape(), 0, depth);
            *output = graph.declare(Type::tensor(whole.dtype(), shape)).value;
            own.insert(whole.value, *output);
        }
        region.instructions.push(step);
    }
    region.results = outputs.iter().map(|output| own[output]).collect();
    let op = Op::Rows(Rows { domain, block, parts, bytes, work }.into());
    Instruction {
        op,
        inputs,
        outputs,
        regions: vec![region],
        site: members[members.len() - 1].0.site.clone(),
    }
}

/// Roughly, a step's scalar operations for one row.
fn row_work(graph: &Graph, step: &Instruction, depth: usize) -> Size {
    let row = Size::product(&graph.node(step.outputs[0]).shape()[depth..]);
    match &step.op {
        Op::View(_) | Op::Reshape => 0.into(),
        Op::Kernel(kernel) => {
            Size::product(&kernel.shape[depth..]) * i64::from(cost(&kernel.terms) + 2)
        }
        Op::Sweep(sweep) => {
            let each: u32 = sweep.passes.iter().map(|pass| pass.cost(sweep.broadcast) + 2).sum();
            Size::product(&sweep.shape[depth..]) * i64::from(each)
        }
        Op::Contract { summed, .. } => {
            row * Size::product(graph.node(step.inputs[0]).shape().iter().rev().take(*summed))
        }
        // The last input is always cut into rows. A search reads its first whole.
        Op::Routine(_) => {
            Size::product(&graph.node(step.inputs[step.inputs.len() - 1]).shape()[depth..]) * 200
        }
        _ => row * 8,
    }
}

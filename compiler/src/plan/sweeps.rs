//! Joining kernels of one shape, and the folds of their last axis, into sweeps.
//!
//! A chain stays open until something outside it needs a result, and runs where its last member
//! stood. A map that gives one value for each row is computed inside the sweep, and again after it
//! if something else reads that value.

use super::chain::Chain;
use super::passes::Kind;
use super::rows::FEW_ROWS;
use crate::ir::{
    Axes, DType, Direction, Graph, Instruction, Kernel, Op, Reduction, Region, Value, ViewAxis,
    small_len, spans, static_len,
};
use crate::size::Size;
use std::collections::{BTreeMap, HashMap};

/// How many open chains are searched for one that shares an input. The bound keeps planning linear.
const MAX_SIBLINGS: usize = 8;
/// A shorter row would fill under half of a 512-bit vector. A kernel reduces several of those at once.
const SHORTEST_ROW: i64 = 8;
/// A sweep gives each row to one thread, whereas a kernel can share one row among threads. So with
/// at most `FEW_ROWS` rows, a sweep is used only if they are known to be at most this long. Such a
/// row is 256 KiB of `f32`, which stays in the L2 cache and is too little work to share.
const LONGEST_LONE_ROW: i64 = 1 << 16;

struct Chainer<'a> {
    graph: &'a Graph,
    instructions: &'a [Instruction],
    /// By the position of the latest member.
    open: BTreeMap<usize, Chain>,
    owners: HashMap<Value, (usize, Kind)>,
    closed: Vec<Chain>,
    /// The position after which each value exists.
    ready: HashMap<Value, usize>,
}

pub(super) fn join(graph: &Graph, region: &mut Region) {
    let (users, instructions) = (region.users(), std::mem::take(&mut region.instructions));
    let (open, owners, closed, ready) = Default::default();
    let mut chainer = Chainer { graph, instructions: &instructions, open, owners, closed, ready };
    for (position, instruction) in instructions.iter().enumerate() {
        if instruction.is_barrier() {
            chainer.close_all();
        } else {
            chainer.add(position, instruction);
        }
        chainer.ready.extend(instruction.outputs.iter().map(|&output| (output, position)));
    }
    chainer.close_all();
    let mut replaced = HashMap::new();
    for chain in &chainer.closed {
        replaced.extend(chain.replacements(graph, &instructions, &users).into_iter().flatten());
    }
    let kept = |(position, own)| replaced.remove(&position).unwrap_or_else(|| vec![own]);
    region.instructions = instructions.into_iter().enumerate().flat_map(kept).collect();
}

/// How a sweep of the kernel's shape would run it, if one could.
fn kind(kernel: &Kernel) -> Option<Kind> {
    let (last, rows) = kernel.shape.split_last().filter(|_| small_len(&kernel.shape).is_none())?;
    let Some((reduction, axes)) = kernel.reduction else { return Some(Kind::Map) };
    let is_float = matches!(kernel.terms[kernel.terms.len() - 1].1, DType::F32 | DType::F64);
    if !is_float || !matches!(reduction, Reduction::Sum | Reduction::Max | Reduction::Min) {
        return None;
    }
    if !rows.is_empty() && axes == (0..rows.len()).collect() && !last.is(1) {
        return Some(Kind::Fold(Direction::Down));
    }
    let longest = if static_len(rows, FEW_ROWS).is_some() { LONGEST_LONE_ROW } else { i64::MAX };
    let suits = (SHORTEST_ROW..=longest).contains(&last.constant().unwrap_or(i64::MAX));
    (axes == Axes::one(rows.len()) && suits).then_some(Kind::Fold(Direction::Across))
}

/// `Some` if `shape` has one element for each row of `whole`. It holds whether `shape` keeps the
/// last axis with size 1, and so broadcasts along the rows.
fn per_row(shape: &[Size], whole: &[Size]) -> Option<bool> {
    match shape.strip_prefix(&whole[..whole.len() - 1])? {
        [] => Some(shape.is_empty()),
        [last] => last.is(1).then_some(true),
        _ => None,
    }
}

impl Chainer<'_> {
    fn add(&mut self, position: usize, instruction: &Instruction) {
        for input in &instruction.inputs {
            if let Some(&(owner, _)) = self.owners.get(input)
                && self.kind_after(instruction, *input).is_none()
            {
                self.close(owner);
            }
        }
        let own = match &instruction.op {
            Op::Kernel(kernel) => kind(kernel).map(|kind| (&kernel.shape, kind)),
            _ => None,
        };
        let mut owners: Vec<_> =
            instruction.inputs.iter().filter_map(|input| Some(self.owners.get(input)?.0)).collect();
        let made = instruction.inputs.iter().find(|input| self.owners.contains_key(input));
        let kind =
            made.map_or(own.map(|(_, kind)| kind), |&input| self.kind_after(instruction, input));
        if let Some((shape, kind)) = own.filter(|_| owners.is_empty()) {
            let mut recent = self.open.iter().rev().take(MAX_SIBLINGS);
            owners.extend(
                recent
                    .find(|(_, chain)| self.is_sibling(chain, instruction, shape))
                    .map(|(id, _)| id),
            );
            if owners.is_empty()
                && kind == Kind::Fold(Direction::Down)
                && self.run_early(position, shape)
            {
                return;
            }
        }
        if let (Some(first), Some(kind)) = (owners.first(), kind) {
            let shape = &self.open[first].shape;
            let earlier = owners.iter().flat_map(|owner| self.open[owner].members.clone());
            let chain = Chain {
                shape: shape.clone(),
                members: earlier.chain([(position, kind)]).collect(),
                place: position,
            };
            if owners.iter().all(|owner| self.open[owner].shape == *shape)
                && chain.fits(self.graph, self.instructions)
            {
                owners.iter().for_each(|owner| _ = self.open.remove(owner));
                return self.start(position, chain);
            }
        }
        owners.into_iter().for_each(|owner| self.close(owner));
        if let Some((shape, kind)) = own {
            let members = BTreeMap::from([(position, kind)]);
            self.start(position, Chain { shape: shape.clone(), members, place: position });
        }
    }

    /// Whether a chain walks one of the same large inputs, which the two could then read once.
    fn is_sibling(&self, chain: &Chain, instruction: &Instruction, shape: &[Size]) -> bool {
        let is_shared = |input: &Value| {
            instruction.inputs.contains(input) && spans(&self.graph.node(*input).shape(), shape)
        };
        chain.shape == shape
            && chain.members.keys().any(|&at| self.instructions[at].inputs.iter().any(is_shared))
    }

    /// Adds a reduction of columns to a closed chain that reads the same input, if all its inputs
    /// exist where that chain runs.
    fn run_early(&mut self, position: usize, shape: &[Size]) -> bool {
        let instruction = &self.instructions[position];
        let ready = instruction.inputs.iter().filter_map(|input| self.ready.get(input)).max();
        for index in self.closed.len().saturating_sub(MAX_SIBLINGS)..self.closed.len() {
            let mut chain = self.closed[index].clone();
            if ready < Some(&chain.place) && self.is_sibling(&chain, instruction, shape) {
                chain.members.insert(position, Kind::Fold(Direction::Down));
                if chain.fits(self.graph, self.instructions) {
                    self.closed[index] = chain;
                    return true;
                }
            }
        }
        false
    }

    /// What an instruction would be in the chain that makes one of its inputs, if it can join it.
    fn kind_after(&self, instruction: &Instruction, input: Value) -> Option<Kind> {
        let (owner, made) = self.owners[&input];
        let (whole, own) = (&self.open[&owner].shape, self.graph.node(input).shape());
        match &instruction.op {
            _ if made == Kind::Fold(Direction::Down) => None,
            Op::Kernel(kernel) if kernel.shape == *whole => {
                kind(kernel).filter(|_| made == Kind::Map || per_row(&own, whole) == Some(true))
            }
            _ if made == Kind::Map => None,
            Op::Kernel(kernel) if kernel.reduction.is_none() && *kernel.shape == *own => {
                // Without the last axis, any other vector would broadcast along the wrong one.
                let lines_up = |other: &Value| {
                    let is_own = self.owners.get(other).is_some_and(|(_, kind)| *kind != Kind::Map);
                    let shape = self.graph.node(*other).shape();
                    shape.is_empty() || (is_own && shape == own) || own.len() == whole.len()
                };
                instruction.inputs.iter().all(lines_up).then_some(Kind::PerRow)
            }
            Op::View(view) if view.starts.is_empty() => {
                let stays = |(axis, own): (usize, &ViewAxis)| {
                    *own == ViewAxis::Whole(axis) || *own == ViewAxis::Repeat(1.into())
                };
                per_row(&self.graph.node(instruction.outputs[0]).shape(), whole)?;
                view.axes.iter().enumerate().all(stays).then_some(Kind::PerRow)
            }
            _ => None,
        }
    }

    fn start(&mut self, position: usize, chain: Chain) {
        for (&member, &kind) in &chain.members {
            self.owners.insert(self.instructions[member].outputs[0], (position, kind));
        }
        self.open.insert(position, chain);
    }

    fn close(&mut self, id: usize) {
        let Some(chain) = self.open.remove(&id) else { return };
        for &member in chain.members.keys() {
            self.owners.remove(&self.instructions[member].outputs[0]);
            self.ready.insert(self.instructions[member].outputs[0], chain.place);
        }
        self.closed.push(chain);
    }

    fn close_all(&mut self) {
        while let Some(&first) = self.open.keys().next() {
            self.close(first);
        }
    }
}

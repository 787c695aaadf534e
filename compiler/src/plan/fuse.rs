//! Joining maps, and the reduction after them, into kernels.
//!
//! A map is computed inside the kernels that read it, and so never stored, unless something else
//! reads it, a reader broadcasts it, or several would each repeat costly work.

use super::epilogue::sums_behind;
use crate::ir::capacity::MAX_INPUTS;
use crate::ir::{DType, Graph, Instruction, Kernel, MapFn, Node, Op, Region, Term, Value};
use crate::size::Size;
use std::collections::{HashMap, HashSet};

/// Past this many maps a kernel runs out of registers, and is slow to compile.
pub(super) const MAX_MAPS: usize = 96;
/// A map of at most so many vector instructions is computed again by each of its readers, since to
/// store and load it would take as long.
const MAX_REPEATED_COST: u32 = 4;
/// With more readers than this it is stored, which bounds the growth of the code.
const MAX_REPEATS: usize = 3;

/// A kernel being gathered, from its last instruction backwards.
#[derive(Default)]
struct Gathered {
    members: Vec<usize>,
    inputs: HashSet<Value>,
}

pub(super) fn fuse(graph: &Graph, region: &mut Region) {
    let (users, instructions) = (region.users(), std::mem::take(&mut region.instructions));
    let mut kernels: HashMap<usize, Gathered> = HashMap::new();
    // For each instruction, the kernels that compute it, and the cost of what they all repeat after it.
    let mut hosts: Vec<(Vec<usize>, u32)> = vec![Default::default(); instructions.len() + 1];
    for (position, instruction) in instructions.iter().enumerate().rev() {
        if !matches!(instruction.op, Op::Map(_) | Op::Reduce(..)) {
            continue;
        }
        let output = graph.node(instruction.outputs[0]);
        let operands: HashSet<_> = instruction
            .inputs
            .iter()
            .copied()
            .filter(|&input| graph.node(input).number().is_none())
            .collect();
        let readers = users.get(&output.value).map_or(&[][..], Vec::as_slice);
        let mut wanted: Vec<_> =
            readers.iter().flat_map(|&reader| hosts[reader].0.clone()).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let repeated = readers.iter().map(|&reader| hosts[reader].1).max().unwrap_or(0);
        let can_join = |&reader: &usize| {
            !hosts[reader].0.is_empty()
                && fills(&output.shape(), &extent(graph, &instructions[reader]))
        };
        let has_room = |host: &usize| {
            let Gathered { members, inputs } = &kernels[host];
            members.len() < MAX_MAPS && inputs.union(&operands).count() <= MAX_INPUTS + 1
        };
        hosts[position] = match instruction.op {
            Op::Map(function)
                if output.rank() > 0
                    && !readers.is_empty()
                    && readers.iter().all(can_join)
                    && wanted.iter().all(has_room) =>
            {
                let large = operands
                    .iter()
                    .filter(|&&operand| fills(&graph.node(operand).shape(), &output.shape()))
                    .count();
                // Unless it has one reader, a convolution cannot take that as its epilogue.
                let reads_sums = operands.iter().any(|&x| sums_behind(graph.node(x)).is_some());
                match (wanted.len(), repeated + function.cost().max(1)) {
                    (1, _) => (wanted, 0),
                    (..=MAX_REPEATS, cost @ ..=MAX_REPEATED_COST) if large <= 1 && !reads_sums => {
                        (wanted, cost)
                    }
                    _ => (vec![position], 0),
                }
            }
            _ => (vec![position], 0),
        };
        for &host in &hosts[position].0 {
            let kernel = kernels.entry(host).or_default();
            kernel.members.push(position);
            kernel.inputs.remove(&output.value);
            kernel.inputs.extend(&operands);
        }
    }
    let fused = |(&position, kernel): (&usize, &Gathered)| {
        let members = kernel.members.iter().rev().map(|&member| &instructions[member]);
        (position, kernel_instruction(graph, members, &instructions[position]))
    };
    let mut fused: HashMap<_, _> = kernels.iter().map(fused).collect();
    // What stays is moved, since a copy of a branch would copy all that is nested in it.
    let kept = instructions.into_iter().enumerate().filter_map(|(position, instruction)| {
        fused.remove(&position).or(hosts[position].0.is_empty().then_some(instruction))
    });
    region.instructions = kept.collect();
}

/// The shape that a map or reduction walks.
fn extent(graph: &Graph, instruction: &Instruction) -> Vec<Size> {
    let walked = if matches!(instruction.op, Op::Reduce(..)) {
        instruction.inputs[0]
    } else {
        instruction.outputs[0]
    };
    graph.node(walked).shape().to_vec()
}

/// Whether a tensor has an element of its own for each index of `extent`.
pub(super) fn fills(shape: &[Size], extent: &[Size]) -> bool {
    let varying = |shape: &[Size]| shape.iter().filter(|size| !size.is(1)).count();
    varying(shape) == varying(extent)
}

fn kernel_instruction<'a>(
    graph: &Graph,
    members: impl Iterator<Item = &'a Instruction>,
    last: &Instruction,
) -> Instruction {
    let (terms, sources) = Default::default();
    let mut kernel = Kernel { terms, shape: extent(graph, last), reduction: None, sources };
    let (mut inputs, mut terms) = (Vec::new(), HashMap::new());
    for member in members {
        let mut term = |operand: Node| {
            *terms.entry(operand.value).or_insert_with(|| {
                let input = || {
                    inputs.push(operand.value);
                    Term::Input(inputs.len() - 1)
                };
                kernel
                    .terms
                    .push((operand.number().map_or_else(input, Term::Number), operand.dtype()));
                kernel.terms.len() - 1
            })
        };
        let operands = graph.nodes(&member.inputs).into_iter().map(&mut term).collect();
        kernel.sources.push(member.site.source());
        match member.op {
            Op::Reduce(reduction, axes) => kernel.reduction = Some((reduction, axes)),
            Op::Map(function) => {
                terms.insert(member.outputs[0], kernel.terms.len());
                kernel
                    .terms
                    .push((Term::Apply(function, operands), graph.node(member.outputs[0]).dtype()));
            }
            _ => unreachable!("only maps and reductions fuse"),
        }
    }
    kernel.sources.dedup();
    join_one_and_tanh(&mut kernel.terms);
    Instruction { op: Op::Kernel(kernel.into()), inputs, ..last.clone() }
}

/// `1 + tanh(x)`, as in a GELU that is written out, is a logistic function and need not cancel.
fn join_one_and_tanh(terms: &mut [(Term, DType)]) {
    for sum in 0..terms.len() {
        let Term::Apply(MapFn::Add, operands) = &terms[sum].0 else { continue };
        let is_one = |at: usize| matches!(terms[at].0, Term::Number(one) if one.as_f64() == 1.0);
        let Some(one) = operands.iter().position(|&operand| is_one(operand)) else { continue };
        let tanh = operands[1 - one];
        let reads =
            |(term, _): &&(Term, _)| matches!(term, Term::Apply(_, all) if all.contains(&tanh));
        if terms.iter().filter(reads).count() == 1
            && let Term::Apply(function @ MapFn::Tanh, _) = &mut terms[tanh].0
        {
            *function = MapFn::OnePlusTanh;
            terms[sum].0 = Term::Apply(MapFn::Detach, vec![tanh]);
        }
    }
}

//! Along how many leading axes an instruction can be cut, and what each piece then reads.

use crate::ir::{DType, Direction, Graph, Instruction, Op, Routine, ViewAxis, small_len};

pub(super) struct Split {
    pub depth: usize,
    /// For each input, the range `missing..limit` of the output's axes that are also the input's first
    /// axes. An input that is broadcast lacks the first `missing`.
    pub inputs: Vec<(usize, usize)>,
}

/// An input that every piece reads whole.
const WHOLE: (usize, usize) = (0, 0);

pub(super) fn split(graph: &Graph, instruction: &Instruction) -> Option<Split> {
    let inputs = graph.nodes(&instruction.inputs);
    let broadcast = |rank: usize| inputs.iter().map(|input| (rank - input.rank(), rank)).collect();
    if let Op::Sweep(sweep) = &instruction.op {
        let depth = sweep.shape.len()
            - usize::from(sweep.folds(Direction::Across) || sweep.joined.is_some());
        return (depth > 0 && !sweep.folds(Direction::Down))
            .then(|| Split { depth, inputs: broadcast(sweep.shape.len()) });
    }
    let [output] = instruction.outputs[..] else { return None };
    let shape = graph.node(output).shape();
    let alike = |depth: usize| (depth, vec![(0, depth); inputs.len()]);
    let (depth, inputs) = match &instruction.op {
        _ if small_len(&shape).is_some() && !matches!(instruction.op, Op::Kernel(_)) => {
            return None;
        }
        Op::Kernel(kernel) if small_len(&kernel.shape).is_none() => {
            let rank = kernel.shape.len();
            let depth = kernel.reduction.and_then(|(_, axes)| axes.iter().next()).unwrap_or(rank);
            (depth, broadcast(rank))
        }
        // Each block of rows would widen the weights again.
        Op::Contract { batch: 0, .. } if inputs[0].dtype() != inputs[1].dtype() => return None,
        _ if inputs.iter().any(|input| input.ty().dtype().is_some_and(DType::is_quantised)) => {
            return None;
        }
        &Op::Contract { batch, summed } => {
            let depth = inputs[0].rank() - summed;
            (depth, vec![(0, depth), (0, batch)])
        }
        Op::View(view) => {
            let is_kept = |&(axis, own): &(usize, &ViewAxis)| {
                *own == ViewAxis::Whole(axis)
                    && view.axes.iter().filter(|other| other.source() == Some(axis)).count() == 1
            };
            alike(view.axes.iter().enumerate().take_while(is_kept).count())
        }
        Op::Reshape => {
            alike(inputs[0].shape().iter().zip(&*shape).take_while(|(a, b)| a == b).count())
        }
        Op::Gather(0) => (inputs[1].rank(), vec![WHOLE, (0, inputs[1].rank())]),
        &Op::Gather(axis) => (axis, vec![(0, axis), WHOLE]),
        &Op::GatherAlong(axis) | &Op::Scan(axis) | &Op::Concat(axis) => alike(axis),
        &Op::Routine(Routine::Sort { axis, .. } | Routine::Argsort { axis, .. }) => alike(axis),
        &Op::Routine(Routine::Cumprod { axis } | Routine::LinearRecurrence { axis, .. }) => {
            alike(axis)
        }
        Op::Routine(Routine::SearchLeft | Routine::SearchRight) if inputs[0].rank() == 1 => {
            (shape.len(), vec![WHOLE, (0, shape.len())])
        }
        Op::Routine(Routine::TopKIds | Routine::Irfft) => alike(shape.len() - 1),
        Op::Routine(Routine::Fft { .. } | Routine::Rfft) => alike(shape.len() - 2),
        _ => return None,
    };
    (depth > 0).then_some(Split { depth, inputs })
}

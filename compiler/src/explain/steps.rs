//! What each planned instruction does, in the user's terms.

use crate::ir::{Graph, Instruction, Op, Routine, Storage, small_len};

pub(super) struct Step {
    /// Such as "kernel" or "matmul".
    pub kind: &'static str,
    /// The operations that it does, as the user wrote them.
    pub operations: Vec<String>,
    pub lines: Vec<u32>,
}

/// `None` for a check, and for what costs nothing: a view, or arithmetic on one number.
pub(super) fn step(graph: &Graph, instruction: &Instruction) -> Option<Step> {
    let mut values = instruction.inputs.iter().chain(&instruction.outputs);
    let is_small = values.all(|&value| Storage::of(&graph.type_of(value)).is_on_stack());
    let kind = match &instruction.op {
        Op::Kernel(kernel) if kernel.shape.is_empty() => return None,
        Op::Kernel(kernel) if small_len(&kernel.shape).is_some() => "on the stack",
        Op::Kernel(_) => "kernel",
        // To move a few elements about costs next to nothing.
        op if (op.is_update() || matches!(op, Op::Concat(_) | Op::Iota)) && is_small => {
            return None;
        }
        Op::Contract { .. } | Op::Routine(Routine::Solve | Routine::Cholesky) if is_small => {
            "on the stack"
        }
        Op::Sweep(_) => "sweep",
        Op::Contract { .. } | Op::Routine(Routine::Linear | Routine::MatmulDequantising { .. }) => {
            "matmul"
        }
        Op::Convolve(_) => "convolution",
        Op::Call(..) => "call",
        Op::Routine(_) if graph.node(instruction.outputs[0]).rank() == 0 => return None,
        Op::Routine(_) | Op::Scan(_) | Op::Iota | Op::Gather(_) | Op::GatherAlong(_) => "routine",
        Op::Concat(_) => "copy",
        Op::Exclusive => "stores",
        op if op.is_update() => "update",
        _ => return None,
    };
    let mut sources: Vec<_> =
        instruction.sources().into_iter().map(|source| (source.operation, source.line)).collect();
    sources.dedup();
    let (operations, mut lines): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    lines.sort_unstable();
    lines.dedup();
    Some(Step { kind, operations, lines })
}

impl Step {
    /// "line 3" or "lines 3, 5".
    pub fn place(&self) -> String {
        let lines: Vec<_> = self.lines.iter().map(u32::to_string).collect();
        format!("line{} {}", if lines.len() == 1 { "" } else { "s" }, lines.join(", "))
    }
}

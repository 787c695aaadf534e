//! With the feature `profile`, the statements that tell the runtime where a step begins and ends.
//! Without it, nothing here writes any code.

use super::body::Body;
use super::text::joined;
use crate::ir::{Instruction, ListOp, Op, Source};
use std::collections::{BTreeSet, HashSet};

pub(super) const IS_ON: bool = cfg!(feature = "profile");

/// Whether it may take time of its own. A row group and a run of small instructions time themselves.
pub(super) fn is_step(Instruction { op, .. }: &Instruction) -> bool {
    use ListOp::{Accumulate, Densify, JoinLeaves, Merge, Sparsify, SplitLeaves};
    match op {
        Op::List(op) => matches!(
            op,
            Accumulate(_) | Merge | Densify | Sparsify | SplitLeaves(_) | JoinLeaves(_)
        ),
        Op::Kernel(_) | Op::Sweep(_) | Op::Contract { .. } | Op::Convolve(_) | Op::Routine(_) => {
            true
        }
        Op::Scan(_) | Op::Iota | Op::Concat(_) | Op::Gather(_) | Op::GatherAlong(_) => true,
        Op::Reshape
        | Op::Unlend
        | Op::Call(..)
        | Op::RequireIds(_)
        | Op::RequireFinite
        | Op::Print(..) => true,
        op => op.is_update(),
    }
}

impl Body<'_, '_> {
    /// Writes some statements as one step, which does the operations that `sources` gives.
    pub fn timed(&mut self, sources: impl FnOnce() -> Vec<Source>, write: impl FnOnce(&mut Self)) {
        if !IS_ON {
            return write(self);
        }
        self.line(format!("let step = rt::Timer::start(&{})", step_value(&sources())));
        write(self);
        self.line("drop(step)");
    }

    /// Starts the row group with these steps, which lasts to the end of the Rust block. Returns the
    /// statement with which each block of rows begins.
    pub fn time_row_group(&mut self, steps: &[Instruction]) -> &'static str {
        if !IS_ON {
            return "";
        }
        let sources: Vec<_> =
            steps.iter().filter(|step| is_step(step)).flat_map(Instruction::sources).collect();
        self.line(format!("let group = rt::GroupTimer::start(&{})", step_value(&sources)));
        "let _block = group.block();"
    }
}

/// A step is put in the file of its last operation.
fn step_value(sources: &[Source]) -> String {
    let Source { file, is_foreign, .. } = &sources[sources.len() - 1];
    let in_file = sources.iter().filter(|source| source.file == *file);
    let lines = joined(in_file.map(|source| source.line).collect::<BTreeSet<_>>());
    let (operations, is_backward) =
        (operations(sources), sources.iter().any(|source| source.is_backward));
    format!(
        "rt::StepSite {{ operations: {operations:?}, file: {file:?}, lines: &[{lines}], \
         is_backward: {is_backward}, is_foreign: {is_foreign} }}"
    )
}

/// Each operation once, as in `Linear::forward(matmul +) relu`.
fn operations(sources: &[Source]) -> String {
    let mut seen = HashSet::new();
    let sources: Vec<_> =
        sources.iter().filter(|source| seen.insert((&source.within, &source.operation))).collect();
    let described = sources.chunk_by(|a, b| a.within == b.within).map(|sources| {
        let names: Vec<_> = sources.iter().map(|source| &*source.operation).collect();
        match &sources[0].within {
            Some(function) => format!("{function}({})", names.join(" ")),
            None => names.join(" "),
        }
    });
    described.collect::<Vec<_>>().join(" ")
}

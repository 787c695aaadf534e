//! Cutting a very long body into stages, each of which is a function of its own. LLVM's time grows
//! much faster than a function's length, and a published model can have thousands of steps.

use super::body::Body;
use super::text::joined;
use crate::ir::{Instruction, Op, Region, Storage, Value};
use std::collections::HashMap;
use std::fmt::Write;

/// The instructions in a stage. LLVM takes well under a second for so many, and the cost of a call
/// is lost among them.
const STAGE: usize = 128;
/// A body that is no longer than this stays whole.
const LONGEST_WHOLE: usize = 4 * STAGE;

/// Where the stage that is being written starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Stage {
    position: usize,
    /// In the body's code.
    offset: usize,
}

impl Body<'_, '_> {
    /// Ends the stage before this position of the function's own region, if it is long enough.
    pub fn end_stage(
        &mut self,
        stage: &mut Stage,
        region: &Region,
        position: usize,
        users: &HashMap<Value, Vec<usize>>,
    ) {
        if region.instructions.len() <= LONGEST_WHOLE || position - stage.position < STAGE {
            return;
        }
        let instructions = &region.instructions[stage.position..position];
        let mut kept = Vec::new();
        for Instruction { op, outputs, .. } in instructions {
            let is_read_later = |output: &&Value| {
                users.get(output).is_some_and(|users| users[users.len() - 1] >= position)
            };
            for &output in outputs.iter().filter(is_read_later) {
                // These borrow from the stage's own variables.
                if *op == Op::Exclusive || self.storage(output) == Storage::Generator {
                    return;
                }
                kept.extend(self.graph.node(output).number().is_none().then(|| self.name(output)));
            }
            kept.extend(op.defined_symbol().map(|symbol| format!("s{}", symbol.id)));
        }
        self.end_run(position);
        self.can_fail.set(true);
        let (kept, code) = (joined(kept), self.code.split_off(stage.offset));
        let _ = writeln!(
            self.code,
            "let ({kept}) = rt::outlined(|| -> rt::Result<_> {{ {code} Ok(({kept})) }})?;"
        );
        *stage = Stage { position, offset: self.code.len() };
    }
}

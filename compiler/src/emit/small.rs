//! Instructions on scalars and small static tensors, which become plain code on the stack.
//!
//! A run of them is compiled as one piece for each level of vector instructions. `small_kernels` and
//! `small_parts` write the expression of each.

use super::body::Body;
use super::kernel::arithmetic;
use super::profile::{self, is_step};
use super::text::{self, joined};
use crate::ir::{
    Instruction, MAX_SMALL_OPERAND, Node, Op, Routine, Source, Storage, Value, static_len,
};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

/// A longer run would be slow to compile.
const MAX_RUN: usize = 48;

#[derive(Default)]
pub(super) struct Run {
    /// Statements that may fail, and so stand before it.
    prelude: String,
    code: String,
    /// What it defines, and where each is last read.
    outputs: Vec<(Value, usize)>,
    /// The arrays that it reads, and those of them to release after it.
    borrowed: BTreeSet<Value>,
    dying: BTreeSet<Value>,
    /// The operations that it does, for the profiler.
    sources: Vec<Source>,
}

/// Moving elements about needs no vectors of its own, and neither does arithmetic on one number.
pub(super) fn needs_vectors(op: &Op) -> bool {
    match op {
        Op::Kernel(kernel) => !kernel.shape.is_empty(),
        Op::Routine(routine) => !matches!(routine, Routine::Solve | Routine::Cholesky),
        op => matches!(op, Op::Contract { .. }),
    }
}

impl Body<'_, '_> {
    /// Returns whether the instruction is small, and has been written.
    pub fn add_to_run(
        &mut self,
        instruction: &Instruction,
        position: usize,
        users: &HashMap<Value, Vec<usize>>,
    ) -> bool {
        let &[output] = &instruction.outputs[..] else { return false };
        if self.graph.node(output).number().is_some() {
            return true;
        }
        let Some(statement) = self.small_statement(instruction) else { return false };
        if self.run.outputs.len() == MAX_RUN {
            self.end_run(position);
        }
        if self.is_vectorized || (self.run.outputs.is_empty() && !needs_vectors(&instruction.op)) {
            self.code += &statement;
            self.release();
            return true;
        }
        let is_whole = self.part_source(instruction).is_none();
        let inputs = self.graph.nodes(&instruction.inputs);
        for input in
            inputs.iter().filter(|input| is_whole && Storage::of(&input.ty()) == Storage::Array)
        {
            if self.run.borrowed.insert(input.value) {
                let (id, len) = (
                    input.value.0,
                    static_len(&input.shape(), MAX_SMALL_OPERAND).expect("bounded"),
                );
                let (element, name) = (text::element(input.dtype()), self.name(input.value));
                let function = format!("rt::small::borrow::<{element}, {len}>");
                let elements = self.fallible(function, format!("&{name}, &mut d{id},"));
                let _ = write!(self.run.prelude, "let mut d{id} = None; let e{id} = {elements};");
            }
        }
        self.run.code += &statement;
        if profile::IS_ON && is_step(instruction) {
            self.run.sources.extend(instruction.sources());
        }
        self.run
            .outputs
            .push((output, users.get(&output).map_or(0, |users| users[users.len() - 1])));
        self.run.dying.append(&mut self.dying);
        true
    }

    /// The statement that defines an instruction's only output, if that can be computed on the stack.
    fn small_statement(&self, instruction: &Instruction) -> Option<String> {
        let Instruction { op, inputs, outputs, .. } = instruction;
        let (inputs, output) = (self.graph.nodes(inputs), self.graph.node(outputs[0]));
        let form = Some(Storage::of(&output.ty())).filter(|form| form.is_on_stack())?;
        let (name, element) = (self.name(output.value), text::element(output.dtype()));
        let is_bounded = |input: &Node| {
            input.ty().dtype().is_some()
                && static_len(&input.shape(), MAX_SMALL_OPERAND).is_some_and(|len| len > 0)
        };
        let value = match op {
            Op::View(view) => self.part(inputs[0], view, output),
            Op::SizeValue(size) => text::size(size),
            Op::Kernel(kernel) if kernel.shape.is_empty() => {
                arithmetic(kernel, &|input| self.name(inputs[input].value))
            }
            _ if !inputs.iter().all(is_bounded) => return None,
            _ if form == Storage::Scalar => {
                return Some(format!(
                    "let [{name}]: [{element}; 1] = {};",
                    self.elements(op, &inputs, output)?
                ));
            }
            _ => self.elements(op, &inputs, output)?,
        };
        Some(format!("let {name}: {} = {value};", text::rust_type(&output.ty())))
    }

    /// Writes the run that ends before this position.
    pub fn end_run(&mut self, position: usize) {
        let Run { prelude, code, outputs, dying, sources, .. } = std::mem::take(&mut self.run);
        if !outputs.is_empty() {
            self.vector_runs += 1;
            let kept = joined(
                outputs
                    .iter()
                    .filter(|(_, last)| *last >= position)
                    .map(|(output, _)| self.name(*output)),
            );
            let run = format!(
                "let ({kept}) = {{ {prelude} let kept = rt::vectorized(#[inline(always)] |m| {{ {code} ({kept}) }}); kept }}"
            );
            self.timed(|| sources, |this| this.line(run));
            dying.into_iter().for_each(|value| self.line(format!("drop(v{})", value.0)));
        }
    }

    /// `&[T; N]`.
    pub fn slice(&self, x: Node) -> String {
        match Storage::of(&x.ty()) {
            Storage::Scalar => format!("&[{}]", self.name(x.value)),
            Storage::Small(_) => format!("&{}", self.name(x.value)),
            _ => format!("e{}", x.value.0),
        }
    }
}

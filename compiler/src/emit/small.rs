//! Instructions on scalars and small static tensors, which become plain code on the stack.
//!
//! A run of them is compiled as one piece for each level of vector instructions.

use super::body::Body;
use super::kernel::{apply, arithmetic};
use super::profile::{self, is_step};
use super::text::{self, joined};
use crate::ir::{
    Axes, Instruction, Kernel, MapFn, Node, Op, Reduction, Source, Storage, Value, View, ViewAxis,
    static_len, static_shape,
};
use crate::size::Size;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

/// The largest operand, and the most terms that a reduction or a matmul may have. Past these the
/// unrolled code is slow to compile, and a call into the engine is cheap beside the work.
const MAX_OPERAND: i64 = 4096;
const MAX_REDUCED: i64 = 1024;
const MAX_MATMUL: i64 = 16384;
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

/// A view of a static shape: the offset, sizes and strides that the runtime takes.
fn strided(view: &View, source: &[Size]) -> Option<String> {
    let source = static_shape(source)?;
    let stride = |axis: usize| source[axis + 1..].iter().product::<i64>();
    let offset = view
        .starts
        .iter()
        .fold(Size::from(0), |offset, (axis, start)| offset + start * stride(*axis));
    let axes = view.axes.iter().map(|axis| match axis {
        ViewAxis::Whole(axis) => Some((source[*axis], stride(*axis))),
        ViewAxis::Walk { source, size, step } => {
            Some((size.constant()?, step.constant()?.checked_mul(stride(*source))?))
        }
        ViewAxis::Repeat(size) => Some((size.constant()?, 0)),
    });
    let (sizes, strides): (Vec<_>, Vec<_>) = axes.collect::<Option<_>>()?;
    Some(format!("({}) as usize, [{}], [{}]", text::size(&offset), joined(sizes), joined(strides)))
}

impl Body<'_, '_> {
    /// Returns whether the instruction is small, and has been written.
    pub fn add_to_run(
        &mut self,
        instruction: &Instruction,
        position: usize,
        users: &HashMap<Value, Vec<usize>>,
    ) -> bool {
        let (&[output], inputs) = (&instruction.outputs[..], self.graph.nodes(&instruction.inputs))
        else {
            return false;
        };
        let (node, form) = (self.graph.node(output), self.storage(output));
        let is_bounded = |input: &Node| {
            input.ty().dtype().is_some()
                && static_len(&input.shape(), MAX_OPERAND).is_some_and(|len| len > 0)
        };
        if !form.is_on_stack() || !inputs.iter().all(is_bounded) {
            return false;
        }
        if node.number().is_some() {
            return true;
        }
        let (name, element) = (self.name(output), text::element(node.dtype()));
        let scalar = match &instruction.op {
            Op::SizeValue(size) => Some(text::size(size)),
            Op::Kernel(kernel) if kernel.shape.is_empty() => {
                Some(arithmetic(kernel, &|input| self.name(inputs[input].value)))
            }
            _ => None,
        };
        let statement = match (&scalar, form) {
            (Some(scalar), _) => format!("let {name}: {element} = {scalar};"),
            (None, _) => match (self.elements(&instruction.op, &inputs, node), form) {
                (Some(elements), Storage::Small(len)) => {
                    format!("let {name}: [{element}; {len}] = {elements};")
                }
                (Some(elements), _) => format!("let [{name}]: [{element}; 1] = {elements};"),
                (None, _) => return false,
            },
        };
        if self.run.outputs.len() == MAX_RUN {
            self.end_run(position);
        }
        // Moving elements about needs no vectors of its own.
        let computes =
            scalar.is_none() && matches!(instruction.op, Op::Kernel(_) | Op::Contract { .. });
        if self.run.outputs.is_empty() && !computes {
            self.code += &statement;
            return true;
        }
        for input in inputs.iter().filter(|input| Storage::of(&input.ty()) == Storage::Array) {
            if self.run.borrowed.insert(input.value) {
                let (id, len) =
                    (input.value.0, static_len(&input.shape(), MAX_OPERAND).expect("bounded"));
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
    fn slice(&self, x: Node) -> String {
        match Storage::of(&x.ty()) {
            Storage::Scalar => format!("&[{}]", self.name(x.value)),
            Storage::Small(_) => format!("&{}", self.name(x.value)),
            _ => format!("e{}", x.value.0),
        }
    }

    /// The `[T; N]` that an instruction gives, if it can be computed on the stack.
    fn elements(&self, op: &Op, inputs: &[Node], output: Node) -> Option<String> {
        let slices: Vec<_> = inputs.iter().map(|&input| self.slice(input)).collect();
        let count = |shape: &[Size]| static_len(shape, MAX_MATMUL);
        Some(match op {
            Op::Kernel(kernel) => self.small_kernel(kernel, inputs)?,
            &Op::Contract { batch, summed } => {
                let (a, b) = (inputs[0].shape(), inputs[1].shape());
                let [m, k, n] =
                    [&a[batch..a.len() - summed], &a[a.len() - summed..], &b[batch + summed..]]
                        .map(count);
                let (m, k, n, len) = (m?, k?, n?, count(&output.shape())?);
                let element = text::element(output.dtype());
                (len * k <= MAX_MATMUL).then(|| {
                    format!(
                        "rt::small::matmul::<{element}, {m}, {k}, {n}, {len}>(m, {})",
                        joined(slices)
                    )
                })?
            }
            _ if inputs.iter().any(|input| Storage::of(&input.ty()) == Storage::Array) => {
                return None;
            }
            Op::Constant(numbers) => format!(
                "[{}]",
                joined(numbers.iter().map(|&number| text::literal(number, output.dtype())))
            ),
            Op::Placeholder => format!("[Default::default(); {}]", count(&output.shape())?),
            Op::Iota => format!("rt::small::map(|i| i as {})", output.dtype()),
            Op::Reshape | Op::Alias if count(&inputs[0].shape()) == count(&output.shape()) => {
                format!("*{}", slices[0])
            }
            Op::View(view) => {
                format!("rt::small::view({}, {})", slices[0], strided(view, &inputs[0].shape())?)
            }
            Op::Assign(view) => format!(
                "rt::small::assign(*{}, {}, {})",
                slices[0],
                strided(view, &inputs[0].shape())?,
                slices[1]
            ),
            Op::Concat(axis) => format!(
                "rt::small::concat({}, [{}])",
                count(&output.shape()[..*axis])?,
                joined(slices)
            ),
            _ => return None,
        })
    }

    fn small_kernel(&self, kernel: &Kernel, inputs: &[Node]) -> Option<String> {
        let len = static_len(&kernel.shape, MAX_REDUCED).filter(|&len| len > 0)?;
        let reduced = kernel.reduction.map_or(Axes(0), |(_, axes)| axes);
        // The reduced axes must be side by side, so any between them go first.
        let last = reduced.iter().last().unwrap_or(0);
        let mut order: Vec<_> = (0..kernel.shape.len()).collect();
        order.sort_by_key(|&axis| (axis > last, reduced.contains(axis)));
        let mut code = String::new();
        for (position, &input) in inputs.iter().enumerate().filter(|(_, input)| input.rank() > 0) {
            let (shape, mut operand) = (input.shape(), self.slice(input));
            if static_len(&shape, len) != Some(len) || !order.is_sorted() {
                let view = View::broadcast(&shape, &kernel.shape)
                    .then(&View::new(order.iter().map(|&axis| ViewAxis::Whole(axis))), &shape);
                operand = format!("&rt::small::view({operand}, {})", strided(&view, &shape)?);
            }
            let _ = write!(
                code,
                "let a{position}: &[{}; {len}] = {operand};",
                text::element(input.dtype())
            );
        }
        let operand = |position: usize| {
            if inputs[position].rank() == 0 {
                self.name(inputs[position].value)
            } else {
                format!("a{position}[i]")
            }
        };
        let dtype = kernel.terms[kernel.terms.len() - 1].1;
        let element = text::element(dtype);
        let values = format!(
            "rt::small::map::<{element}, {len}>(#[inline(always)] |i| {})",
            arithmetic(kernel, &operand)
        );
        let Some((reduction, _)) = kernel.reduction else {
            return Some(format!("{{ {code} {values} }}"));
        };
        let terms =
            reduced.iter().map(|axis| kernel.shape[axis].constant()).product::<Option<i64>>()?;
        let inner = static_len(&kernel.shape[last + 1..], len)?;
        let function = match reduction {
            Reduction::Sum => MapFn::Add,
            Reduction::Prod => MapFn::Mul,
            Reduction::Max | Reduction::ArgMax => MapFn::Maximum,
            Reduction::Min | Reduction::ArgMin => MapFn::Minimum,
        };
        let (rows, combine) =
            (format!("&terms, {terms}, {inner}"), apply(function, dtype, &["a", "b"]));
        let mut results = format!("rt::small::reduce({rows}, #[inline(always)] |a, b| {combine})");
        if matches!(reduction, Reduction::ArgMax | Reduction::ArgMin) {
            results = format!("rt::small::locate({rows}, {results})");
        }
        Some(format!("{{ {code} let terms = {values}; {results} }}"))
    }
}

//! The expression for each operation on small static tensors.

use super::body::Body;
use super::kernel::{apply, arithmetic};
use super::small_parts::{combination, strided};
use super::text::{self, joined};
use crate::ir::{
    Axes, DType, Kernel, MapFn, Node, Op, Reduction, Routine, Storage, Value, View, ViewAxis,
    small_len, static_len,
};
use crate::size::Size;
use std::fmt::Write;

/// The most terms that a reduction or a matmul may have. Past these the unrolled code is slow to
/// compile, and a call into the engine is cheap beside the work.
const MAX_REDUCED: i64 = 1024;
const MAX_MATMUL: i64 = 16384;
/// The longest axis to sort or scan. A small sort takes quadratic time, and the engine's scan rounds
/// less on a longer one.
const MAX_SEGMENT: i64 = 32;
/// The most random values: those that each have a counter of their own in the runtime.
const MAX_RANDOM: i64 = 16;

/// The size of an axis and the number of elements after it, if it is short.
fn segment(x: Node, axis: usize) -> Option<String> {
    let shape = x.shape();
    Some(format!(
        "{}, {}",
        static_len(&shape[axis..=axis], MAX_SEGMENT)?,
        small_len(&shape[axis + 1..])?
    ))
}

impl Body<'_, '_> {
    /// The `[T; N]` that an instruction gives, if it can be computed on the stack.
    pub fn elements(&self, op: &Op, inputs: &[Node], output: Node) -> Option<String> {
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
            Op::Assign(_) | Op::AddToView(_) => {
                let update = self.update_part("&mut x", op, [inputs[0], inputs[1]]);
                format!("{{ let mut x = *{}; {update}; x }}", slices[0])
            }
            Op::Concat(axis) => format!(
                "rt::small::concat({}, [{}])",
                count(&output.shape()[..*axis])?,
                joined(slices)
            ),
            Op::Gather(_) | Op::GatherAlong(_) => {
                format!(
                    "rt::small::gather({}, {})",
                    slices[0],
                    self.indexed(op, inputs[0], inputs[1])?
                )
            }
            Op::ScatterAdd(_) | Op::ScatterAddAlong(_) | Op::Scatter => {
                let (indexed, combine) =
                    (self.indexed(op, inputs[0], inputs[2])?, combination(op, output.dtype()));
                let scatter =
                    format!("rt::small::scatter(&mut x, {indexed}, {}, {combine})", slices[1]);
                format!("{{ let mut x = *{}; {scatter}; x }}", slices[0])
            }
            &Op::Scan(axis) => {
                let (segment, combine) =
                    (segment(output, axis)?, apply(MapFn::Add, output.dtype(), &["a", "b"]));
                format!(
                    "rt::small::scan(*{}, {segment}, #[inline(always)] |a, b| {combine})",
                    slices[0]
                )
            }
            &Op::Routine(
                routine @ (Routine::Sort { axis, descending }
                | Routine::Argsort { axis, descending }),
            ) => {
                let (function, segment) = (routine.call().function, segment(output, axis)?);
                format!("rt::small_{function}({}, [{segment}], {descending})", slices[0])
            }
            Op::Routine(routine @ (Routine::Uniform | Routine::Normal))
                if output.dtype().is_float() =>
            {
                static_len(&output.shape(), MAX_RANDOM)?;
                format!("rt::small_{}(m, {})", routine.call().function, self.name(inputs[0].value))
            }
            _ => return None,
        })
    }

    /// The runtime's description of how the ids of a gather or a scatter pick from `x`.
    fn indexed(&self, op: &Op, x: Node, ids: Node) -> Option<String> {
        let (axis, is_along) = match *op {
            Op::Gather(axis) | Op::ScatterAdd(axis) => (axis, false),
            Op::GatherAlong(axis) | Op::ScatterAddAlong(axis) => (axis, true),
            _ => (0, false),
        };
        let count = if is_along { ids.size(axis).constant()? } else { small_len(&ids.shape())? };
        let (size, inner) = (x.size(axis).constant()?, small_len(&x.shape()[axis + 1..])?);
        (ids.dtype() == DType::I64).then(|| {
            let ids = self.slice(ids);
            format!("rt::small::Indexed {{ ids: {ids}, is_along: {is_along}, size: {size}, count: {count}, inner: {inner} }}")
        })
    }

    /// The call of `solve` or `cholesky` for matrices on the stack. It may fail, and so joins no run.
    pub fn small_factorisation(&self, routine: Routine, inputs: &[Value]) -> Option<String> {
        let (inputs, function) = (self.graph.nodes(inputs), routine.call().function);
        let is_small = |x: &Node| Storage::of(&x.ty()).is_on_stack();
        if !matches!(routine, Routine::Solve | Routine::Cholesky) || !inputs.iter().all(is_small) {
            return None;
        }
        // Each operand adds its number of columns.
        let columns = joined(inputs.iter().filter_map(|x| x.size(x.rank() - 1).constant()));
        let last = inputs[inputs.len() - 1];
        let (element, len) = (text::element(last.dtype()), small_len(&last.shape())?);
        let operands = joined(inputs.iter().map(|&x| self.slice(x)));
        Some(self.fallible(format!("rt::small_{function}::<{element}, {columns} {len}>"), operands))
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
                let ordered: Vec<_> =
                    order.iter().map(|&axis| kernel.shape[axis].clone()).collect();
                operand =
                    format!("&rt::small::view({operand}, {})", strided(&view, &shape, &ordered));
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

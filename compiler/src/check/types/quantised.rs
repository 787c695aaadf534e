//! The rules of `q8` and `q4`: their last axis is whole blocks, which nothing may cut or move.

use super::ty::{Element, Ty};
use crate::check::checker::Checker;
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{
    BLOCK, DType, Graph, Instruction, MapFn, Op, Region, Routine, Value, ViewAxis, message,
};
use crate::parse::ast::Bound;
use crate::size::Size;

/// Adds what can be done with a quantised tensor.
pub(crate) fn explain_quantised(error: Diagnostic, dtype: DType) -> Diagnostic {
    error
        .note(format!(
            "{dtype} is for storage: only `linear`, `gather` and casts read its elements"
        ))
        .help("expand it first, with `as f32`")
}

/// What is wrong with this shape for a quantised type, as far as its numbers tell.
fn shape_mistake(dtype: DType, shape: &[Size]) -> Option<String> {
    let blocks = format!("{dtype} is stored in blocks of {BLOCK} along the last axis");
    match shape.last().map(Size::constant) {
        _ if !dtype.is_quantised() => None,
        None => Some(format!("{blocks}, so it needs an axis")),
        Some(size) => size
            .filter(|size| size % BLOCK != 0)
            .map(|size| format!("{blocks}, but here that axis is {size}")),
    }
}

impl Checker<'_> {
    /// Checks the shape of a tensor that is about to be quantised.
    pub(crate) fn require_whole_blocks(&mut self, shape: &[Size], dtype: DType) -> Result<()> {
        let shape: Vec<_> = shape.iter().map(|size| self.facts.resolve(size)).collect();
        shape_mistake(dtype, &shape).map_or(Ok(()), |mistake| Err(self.loc.error(mistake)))?;
        let size = &shape[shape.len() - 1];
        self.require_equal(&(size.floor_div(&BLOCK.into()) * BLOCK), size, |_| {
            message![
                format!("needs the last axis of a {dtype} to be a multiple of {BLOCK}, but it is "),
                size
            ]
        })
    }

    /// Checks a written type, and the fields of a struct. What lies deeper is checked where it is used.
    pub(crate) fn require_block_shapes(&self, ty: &Ty, loc: Loc) -> Result<()> {
        let mistake = |ty: &Ty| match ty.element()? {
            Element::Known(dtype) => shape_mistake(dtype, ty.shape()?),
            Element::Variable(_, Bound::Weight) => shape_mistake(DType::Q8, ty.shape()?),
            Element::Variable(..) => None,
        };
        let found = match ty {
            Ty::Struct(id, arguments) if !arguments.is_empty() => {
                self.program.fields(*id, arguments).iter().find_map(mistake)
            }
            _ => mistake(ty),
        };
        found.map_or(Ok(()), |mistake| Err(loc.error(mistake)))
    }
}

/// Whether an instruction that has a quantised input or output leaves its blocks whole.
fn keeps_blocks(graph: &Graph, Instruction { op, inputs, .. }: &Instruction) -> bool {
    let last = || graph.node(inputs[0]).rank().saturating_sub(1);
    match op {
        Op::View(view) => {
            let reads_last = |axis: &&ViewAxis| axis.source() == Some(last());
            view.axes.last() == Some(&ViewAxis::Whole(last()))
                && view.axes.iter().filter(reads_last).count() == 1
        }
        Op::Gather(axis) | Op::Concat(axis) => *axis < last(),
        Op::Routine(routine) => {
            matches!(routine, Routine::Quantise | Routine::Dequantise | Routine::Linear)
        }
        Op::Alias | Op::Placeholder | Op::Measure(..) | Op::Map(MapFn::Detach) | Op::List(_) => {
            true
        }
        Op::If | Op::Loop | Op::Call(..) | Op::Closure | Op::Apply | Op::Gradient(_) => true,
        _ => false,
    }
}

/// Finds the first misuse of a quantised tensor in a function's body. Most operations compose
/// primitives without a look at the element type, so it is the primitives that are judged.
pub(crate) fn check_quantised(
    graph: &Graph,
    parameters: &[Value],
    body: &Region,
    function: Loc,
) -> Result<()> {
    if !graph.has_quantised() {
        return Ok(());
    }
    let misshapen = |&value: &Value| {
        let ty = graph.type_of(value);
        shape_mistake(ty.dtype()?, ty.shape())
    };
    let mut first = parameters.iter().find_map(misshapen).map(|mistake| function.error(mistake));
    body.walk(&mut |instruction| {
        let Instruction { inputs, outputs, site, .. } = instruction;
        let quantised =
            |&value: &Value| graph.type_of(value).dtype().filter(|dtype| dtype.is_quantised());
        let Some(dtype) =
            inputs.iter().chain(outputs).find_map(quantised).filter(|_| first.is_none())
        else {
            return;
        };
        let loc = site.loc.unwrap_or(function);
        first = if keeps_blocks(graph, instruction) {
            outputs.iter().find_map(misshapen).map(|mistake| loc.error(mistake))
        } else if inputs.iter().any(|input| quantised(input).is_some()) {
            let error = loc.error(format!(
                "`{}` would take the blocks of a {dtype} tensor apart",
                site.operation
            ));
            Some(explain_quantised(error, dtype))
        } else {
            let error = loc.error(format!("`{}` cannot make a {dtype}", site.operation));
            Some(error.help(format!("make f32, and cast it with `as {dtype}`")))
        };
    });
    first.map_or(Ok(()), Err)
}

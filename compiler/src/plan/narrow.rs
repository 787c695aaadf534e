//! The rewrites that keep narrow weights narrow: a kernel reads them in place of their `f32` copy.

use super::simplify::Simplifier;
use crate::ir::{
    Convolution, Convolved, DType, Graph, Instruction, MAX_SMALL_OPERAND, MapFn, Node, Op, Region,
    Routine, Type, Value, View, ViewAxis, static_len,
};
use crate::size::Symbol;
use std::collections::HashMap;
use std::rc::Rc;

/// How many views and reshapes may stand between a cast and its use.
const MAX_VIEWS: usize = 8;
/// The most matrices in one `Linear`. A fused projection has three.
const MAX_MATRICES: usize = 8;

/// The quantised tensor that `x` expands.
fn quantised_source(x: Node) -> Option<Node> {
    let (Op::Routine(Routine::Dequantise), source) = x.producer()? else { return None };
    Some(source[0])
}

impl<'g> Simplifier<'g> {
    /// If `x` is some view of `w as f32`, the same view of the narrow `w`.
    pub fn narrow_source(&mut self, x: Node<'g>) -> Option<Node<'g>> {
        // A small one is converted on the stack, by the code that reads it.
        static_len(&x.shape(), MAX_SMALL_OPERAND)
            .is_none()
            .then(|| self.before_cast(x, MAX_VIEWS))?
    }

    fn before_cast(&mut self, x: Node<'g>, depth: usize) -> Option<Node<'g>> {
        match x.producer()? {
            (Op::Map(MapFn::Cast(DType::F32)), source) => {
                source[0].dtype().is_narrow().then_some(source[0])
            }
            (op @ (Op::View(_) | Op::Reshape | Op::Alias), source) if depth > 0 => {
                let narrow = self.before_cast(source[0], depth - 1)?;
                Some(self.apply(op, &[narrow], Type::tensor(narrow.dtype(), x.shape())))
            }
            _ => None,
        }
    }

    /// A matmul that reads one operand as it is stored.
    pub fn widening_matmul(
        &mut self,
        inputs: &[Node<'g>],
        batch: usize,
        summed: usize,
        ty: &Type,
    ) -> Option<Node<'g>> {
        let (a, b, op) = (inputs[0], inputs[1], Op::Contract { batch, summed });
        if [a.dtype(), b.dtype()] != [DType::F32; 2] {
            return None;
        }
        let (matrix, is_transposed) = match b.producer() {
            Some((Op::View(view), source)) if view == View::new([1, 0].map(ViewAxis::Whole)) => {
                (source[0], true)
            }
            _ => (b, false),
        };
        if let (Some(w), 0, 1, 2) = (quantised_source(matrix), batch, summed, matrix.rank()) {
            let op = Op::Routine(Routine::MatmulDequantising { is_transposed });
            return Some(self.plain(op, &[a, w], ty.clone()));
        }
        let operands = match self.narrow_source(b) {
            Some(b) => [a, b],
            None => [self.narrow_source(a)?, b],
        };
        Some(self.plain(op, &operands, ty.clone()))
    }

    /// A convolution, or a transposed one, that reads its filters as they are stored.
    pub fn widening_convolution(
        &mut self,
        convolution: &Rc<Convolution>,
        inputs: &[Node<'g>],
        ty: &Type,
    ) -> Option<Node<'g>> {
        let filters = (convolution.gives != Convolved::WeightGradient).then_some(inputs[1])?;
        let operands = [inputs[0], self.narrow_source(filters)?];
        Some(self.plain(Op::Convolve(convolution.clone()), &operands, ty.clone()))
    }

    /// Rewrites `gather(w as f32, ids)` as `gather(w, ids) as f32`.
    pub fn gather_then_widen(
        &mut self,
        inputs: &[Node<'g>],
        axis: usize,
        ty: &Type,
    ) -> Option<Node<'g>> {
        let (table, ids) = (inputs[0], inputs[1]);
        let (narrow, cast) = match quantised_source(table).filter(|_| axis + 1 < table.rank()) {
            Some(quantised) => (quantised, Op::Routine(Routine::Dequantise)),
            None => (self.narrow_source(table)?, Op::Map(MapFn::Cast(DType::F32))),
        };
        let rows =
            self.apply(Op::Gather(axis), &[narrow, ids], Type::tensor(narrow.dtype(), ty.shape()));
        Some(self.apply(cast, &[rows], ty.clone()))
    }

    /// The kernel of `linear(x as bf16, w)` does that rounding itself.
    pub fn linear_without_cast(&mut self, inputs: &[Node<'g>], ty: &Type) -> Option<Node<'g>> {
        let (Op::Map(MapFn::Cast(_)), rounded) = inputs[0].producer()? else { return None };
        let (Op::Map(MapFn::Cast(DType::BF16)), x) = rounded[0].producer()? else { return None };
        ([x[0].dtype(), inputs[1].dtype()] == [DType::F32, DType::BF16])
            .then(|| self.plain(Op::Routine(Routine::Linear), &[x[0], inputs[1]], ty.clone()))
    }
}

/// Makes one instruction of the `Linear`s that read one `x`, such as those of queries, keys and
/// values. It then rounds `x` once, and its threads meet once.
pub(super) fn join_linears(graph: &Graph, region: &mut Region) {
    let is_linear = |instruction: &Instruction| instruction.op == Op::Routine(Routine::Linear);
    if !region.instructions.iter().any(is_linear) {
        return;
    }
    // Where each value and size is defined, and the first `Linear` of each kind.
    let (mut values, mut symbols) =
        (HashMap::<Value, usize>::new(), HashMap::<Symbol, usize>::new());
    let (mut firsts, mut kept) = (HashMap::<_, usize>::new(), Vec::<Instruction>::new());
    let mut last_check = None;
    for instruction in std::mem::take(&mut region.instructions) {
        if is_linear(&instruction) {
            let (x, w) = (instruction.inputs[0], graph.node(instruction.inputs[1]));
            let key = (x, w.dtype());
            let is_ready = |&first: &usize| {
                let is_late = |at: Option<&usize>| at.is_some_and(|&at| at >= first);
                // With the same size for its last axis, `w` needs no check that the first did not.
                let is_alike = graph.node(kept[first].inputs[1]).size(1) == w.size(1);
                (is_alike || !is_late(last_check.as_ref()))
                    && !is_late(values.get(&w.value))
                    && !w.size(0).mentions(|symbol| is_late(symbols.get(&symbol)))
                    && kept[first].outputs.len() < MAX_MATRICES
            };
            if let Some(first) = firsts.get(&key).copied().filter(is_ready) {
                kept[first].inputs.push(w.value);
                kept[first].outputs.push(instruction.outputs[0]);
                values.insert(instruction.outputs[0], first);
                continue;
            }
            firsts.insert(key, kept.len());
        }
        values.extend(instruction.outputs.iter().map(|&output| (output, kept.len())));
        symbols.extend(instruction.op.defined_symbol().map(|symbol| (symbol, kept.len())));
        if matches!(instruction.op, Op::Require(_)) {
            last_check = Some(kept.len());
        }
        kept.push(instruction);
    }
    region.instructions = kept;
}

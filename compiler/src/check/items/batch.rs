//! Proving that a function treats each `..S` as a batch: that to merge its axes into one, call the
//! function and split that axis again gives the same result. One body then serves every rank.
//!
//! The proof is made on the instance in which each `..S` has two axes. An operation can see a rank
//! without leaving an instruction, so each one that is given those axes is *vetted* by its name and
//! its arguments. All other instructions are judged afterwards. What is not known to be safe is not.

use super::function::{Instance, InstanceKey};
use super::program::{Item, Program};
use crate::check::ops;
use crate::check::types::ty::Ty;
use crate::check::values::value::{Argument, Val};
use crate::ir::{Graph, Instruction, Node, Number, Op, Value};
use crate::parse::ast::Parameter;
use crate::size::{Size, Symbol};
use std::ops::Range;

/// Besides the family `Elementwise`.
const ELEMENTWISE: &str = "relu sigmoid silu softplus leaky_relu gelu";
/// They work along `axis`, and their other arguments are single numbers.
const ALONG_AXIS: &str = "sum prod mean max min any all var std logsumexp nansum nanmean argmax \
    argmin cumsum cumprod softmax log_softmax sort argsort";
/// They do not look at axes.
const BLIND: &str = "dtype size show_shape zeros_like ones_like stop_gradient grad checkpoint";

/// What has been seen of one body.
#[derive(Default)]
pub(crate) struct BatchProof {
    /// The two axes of each `..S`. Empty if no proof is being made, or if it has failed.
    packs: Vec<[Symbol; 2]>,
    /// The numbers of the values that vetted operations made, in order.
    vetted: Vec<Range<usize>>,
}

/// Where the axes of a `..S` stand in a shape.
#[derive(Clone, Copy, PartialEq)]
struct Placed {
    pack: Symbol,
    before: usize,
    after: usize,
}

impl BatchProof {
    pub fn of(instance: &Instance) -> Self {
        let packs = instance.packs.iter().map(|axes| axes[..].try_into().ok());
        Self { packs: packs.collect::<Option<_>>().unwrap_or_default(), vetted: Vec::new() }
    }

    fn placed(&self, shape: &[Size]) -> Option<Placed> {
        self.packs.iter().find_map(|&[first, second]| {
            let before = shape.windows(2).position(|axes| axes == [first.into(), second.into()])?;
            Some(Placed { pack: first, before, after: shape.len() - before - 2 })
        })
    }

    /// Whether `size` depends on the two axes only through their product.
    fn is_mergeable(&self, size: &Size) -> bool {
        self.packs.iter().all(|&[first, second]| {
            let mut merged = |symbol| match symbol {
                _ if symbol == first => Some(Size::from(first) * Size::from(second)),
                _ => (symbol == second).then(|| 1.into()),
            };
            size.substitute(&mut merged) == *size
        })
    }

    /// Whether a shape has one `..S` whole or none, and nothing else that tells its axes apart.
    fn is_whole(&self, shape: &[Size]) -> bool {
        let own = self.placed(shape).map_or(0..0, |placed| placed.before..placed.before + 2);
        shape.iter().enumerate().all(|(axis, size)| own.contains(&axis) || self.is_mergeable(size))
    }

    /// Whether the operands broadcast in the same way however many axes the `..S` has.
    fn line_up(&self, operands: &[Node]) -> bool {
        let placed = |x: &Node| self.placed(&x.shape()).map(|placed| (placed.pack, placed.after));
        let Some(first) = operands.iter().find_map(placed) else { return true };
        operands.iter().all(|x| placed(x).map_or(x.rank() <= first.1, |own| own == first))
    }

    /// Judges a use of an operation, which made the values with the numbers `made`.
    pub fn vet(
        &mut self,
        name: &str,
        given: &[(&str, &Argument)],
        result: &Val,
        made: Range<usize>,
    ) {
        if self.packs.is_empty() {
            return;
        }
        let leaves: Vec<_> =
            given.iter().flat_map(|(_, argument)| argument.value.leaves()).collect();
        let packed: Vec<_> = leaves.iter().filter_map(|x| self.placed(&x.shape())).collect();
        let Some(&Placed { before, after, .. }) = packed.first() else { return };
        let get = |name| given.iter().find(|(own, _)| *own == name).map(|(_, given)| &given.value);
        // The only operand with a `..S`, if that is the parameter `name`, and the others' ranks.
        let alone = |name, others: usize| {
            let Some(&Val::Tensor(x)) = get(name) else { return false };
            let is_low =
                |(own, given): &(&str, &Argument)| *own == name || rank(&given.value) <= others;
            packed.len() == 1 && self.placed(&x.shape()).is_some() && given.iter().all(is_low)
        };
        let is_fixed_axis = |axis: &Val| match axis {
            Val::Literal(literal) => {
                matches!(literal.number, Number::Integer(axis) if (-(after as i128)..before as i128).contains(&axis))
            }
            _ => false,
        };
        let is_among = |names: &str| names.split_whitespace().any(|own| own == name);
        let is_safe = match (name, get("axis")) {
            _ if is_among(BLIND) => true,
            _ if is_among(ELEMENTWISE) || ops::is_elementwise(name) => {
                let is_listed = |(_, given): &(_, &Argument)| !given.value.parts().is_empty();
                self.line_up(&leaves) && !given.iter().any(is_listed)
            }
            (_, Some(axis)) if is_among(ALONG_AXIS) && alone("x", 1) => match axis {
                Val::Word(_) => rank(result) == 0 && !name.starts_with("arg"),
                Val::Items(_, axes) => axes.iter().all(is_fixed_axis),
                axis => is_fixed_axis(axis),
            },
            ("layer_norm" | "rms_norm", _) => alone("x", 1) && after >= 1,
            // A random element depends only on its position in row-major order.
            ("dropout", _) => alone("x", 0),
            ("batch_norm" | "group_norm", _) => alone("x", 1) && before >= 2,
            ("matmul", _) => alone("a", 2) && after >= 1,
            ("linear", _) => alone("x", 2) && after >= 1,
            ("gather" | "embedding_lookup" | "one_hot", _) => alone("ids", usize::MAX),
            ("reshape", _) => {
                alone("x", 1) && result.leaves().iter().all(|x| self.placed(&x.shape()).is_none())
            }
            _ => false,
        };
        if is_safe && result.leaves().iter().all(|x| self.is_whole(&x.shape())) {
            self.vetted.push(made);
        } else {
            self.packs.clear();
        }
    }

    fn is_vetted(&self, Value(number): Value) -> bool {
        let next = self.vetted.partition_point(|range| range.end <= number as usize);
        self.vetted.get(next).is_some_and(|range| range.contains(&(number as usize)))
    }

    fn allows(&self, program: &Program, instruction: &Instruction) -> bool {
        let (graph, Instruction { op, inputs, outputs, .. }): (&Graph, _) =
            (&program.graph, instruction);
        let placed = |value: Value| self.placed(&graph.node(value).shape());
        if outputs.first().is_some_and(|&output| self.is_vetted(output)) {
            return true;
        }
        if !outputs.iter().all(|&output| self.is_whole(&graph.node(output).shape())) {
            return false;
        }
        let mut are_mergeable = true;
        op.clone().sizes_mut(&mut |size| are_mergeable &= self.is_mergeable(size));
        let is_apart = inputs.iter().chain(outputs).all(|&value| placed(value).is_none());
        match op {
            Op::Call(callee, sizes) if !(is_apart && are_mergeable) => {
                let callee = program.instances.borrow()[callee.0].clone();
                self.allows_call(&callee, sizes) && program.is_batched(&callee.key)
            }
            Op::If | Op::Loop => instruction
                .successions(graph)
                .into_iter()
                .all(|(new, old)| placed(new) == placed(old)),
            Op::RequireShape(_, shape) => self.is_whole(shape),
            Op::Alias => placed(inputs[0]) == placed(outputs[0]),
            Op::Map(_) => self.line_up(&graph.nodes(inputs)),
            // Only the checks of an operator reduce or flatten without being vetted.
            Op::Reduce(..) => is_apart || graph.node(outputs[0]).rank() == 0,
            Op::Reshape => placed(outputs[0]).is_none(),
            Op::RequireIds(_) | Op::Placeholder => are_mergeable,
            _ => is_apart && are_mergeable,
        }
    }

    /// Whether a call gives the two axes only to a `..S` of the callee, and whole.
    fn allows_call(&self, callee: &Instance, sizes: &[Size]) -> bool {
        let given =
            |name: &Symbol| Some(sizes[callee.sizes.iter().position(|own| own == name)?].clone());
        let in_packs = callee.packs.concat();
        let mut others =
            callee.sizes.iter().zip(sizes).filter(|(name, _)| !in_packs.contains(name));
        let shapes =
            callee.packs.iter().map(|axes| axes.iter().filter_map(given).collect::<Vec<_>>());
        others.all(|(_, size)| self.is_mergeable(size)) && { shapes }
            .all(|shape| self.is_whole(&shape))
    }
}

/// The rank that a value would have as a tensor.
fn rank(value: &Val) -> usize {
    match value {
        Val::Tensor(x) => x.rank(),
        _ => value.parts().first().map_or(0, |first| 1 + rank(first)),
    }
}

/// Whether each `..S` in `ty` is in a tensor that is no part of a list or a struct, and holds no blocks.
fn can_be_reshaped(ty: &Ty, axes: &[Symbol]) -> bool {
    match ty {
        Ty::Tensor { dtype, shape, .. } if dtype.is_quantised() => {
            shape.last().is_some_and(|last| !last.mentions(|symbol| axes.contains(&symbol)))
        }
        Ty::Tensor { .. } => true,
        Ty::Tuple(parts) => parts.iter().all(|part| can_be_reshaped(part, axes)),
        _ => !axes.iter().any(|&axis| ty.mentions(axis)),
    }
}

impl Program {
    /// Whether the function of this key, with its element types, treats each `..S` as a batch.
    pub(crate) fn is_batched(&self, key: &InstanceKey) -> bool {
        let key =
            InstanceKey { ranks: vec![2; key.ranks.len()], sees_flattened: false, ..key.clone() };
        let Ok(instance) = self.instance(key) else { return false };
        // A function that calls itself meets this answer, and is refused later.
        if instance.is_batched.get().is_none() {
            instance.is_batched.set(Some(false));
            self.check_body(&instance);
            let (item, name) = (Item::Function(instance.item), &self.function(instance.item).name);
            let is_batched = self.needing(item, name, name.loc, || self.is_proved(&instance));
            instance.is_batched.set(Some(is_batched.unwrap_or(false)));
        }
        instance.is_batched.get() == Some(true)
    }

    fn is_proved(&self, instance: &Instance) -> bool {
        let (body, proof) = (instance.body.borrow(), instance.batch_proof.take());
        let (Some(Ok(function)), Some((result, _))) = (&*body, instance.result.get()) else {
            return false;
        };
        let (axes, written) = (instance.packs.concat(), &self.function(instance.item).parameters);
        let crosses = |(ty, written): (&Ty, &Parameter)| match written.in_place {
            true => !axes.iter().any(|&axis| ty.mentions(axis)),
            false => can_be_reshaped(ty, &axes),
        };
        let ends = function.body.parameters.iter().chain(&function.body.results);
        let mut holds = !proof.packs.is_empty()
            && instance.parameters.iter().zip(written).all(crosses)
            && can_be_reshaped(result, &axes)
            && { ends }.all(|&value| proof.is_whole(&self.graph.node(value).shape()));
        // A result that is declared with a `?` in their place would show the merged axis.
        let declared = self.leaf_types(result).into_iter().map(|(ty, _)| proof.placed(ty.shape()));
        let found =
            function.body.results.iter().map(|&end| proof.placed(&self.graph.node(end).shape()));
        holds &= declared.zip(found).all(|(declared, found)| declared == found);
        function.body.walk(&mut |instruction| holds = holds && proof.allows(self, instruction));
        holds
    }
}

#[cfg(test)]
mod tests {
    /// Whether `f`, with these parameters and this body, has one body for all ranks.
    fn is_batched(parameters: &str, body: &str) -> bool {
        let block = format!(
            "fn g<..S>(x: f32[..S]) -> f32[..S] {{ tanh(x) }}
            fn last<..S>(x: f32[..S]) -> f32[..S] {{ softmax(x) }}
            fn f<..S, D>({parameters}, w: f32[D, D]) -> _ {{ {body} }}"
        );
        let checked = crate::random::checked(&block).unwrap_or_else(|| panic!("{body} is refused"));
        checked.exported.iter().any(|export| export.declared.item.index == 2 && export.is_batched)
    }

    #[test]
    fn the_usual_functions_share_one_body() {
        for body in [
            "select(x > 0.0, gelu(x), 0.1 * x) + w[0]",
            "matmul(layer_norm(x, w[0], w[1]), w)",
            "x / sqrt(mean(square(x), -1, keepdims = true))",
            "(sum(x) / size(x) as f32, argmax(x, -1), x as i32 / 3)",
            "let mut y = x; for _ in 0..3 { y = g(y); } if sum(y) > 0.0 { y } else { x }",
            "grad(sum(g(x) * x), x)",
            "gather(w, x as i64)",
        ] {
            assert!(is_batched("x: f32[..S, D]", body), "{body}");
        }
    }

    #[test]
    fn whatever_can_see_a_rank_does_not() {
        for body in [
            "x * rank(x) as f32",
            "x * len(x) as f32",
            "x * shape(x)[0] as f32",
            "softmax(x, 0)",
            "softmax(x, 1)",
            "sum(x, -2)",
            "sum(x, keepdims = true)",
            "last(sum(x, -1))",
            "matmul(transpose(x), x)",
            "transpose(x)",
            "x[0]",
            "x + ones([1, D])",
            "[for row in relu(x) { sum(row) }]",
            "println!(\"{x:?}\"); x",
            "let mut all = Vec::new(); for _ in 0..2 { all.push(x); } all[0]",
        ] {
            assert!(!is_batched("x: f32[..S, D]", body), "{body}");
        }
    }
}

//! Which values may be written over the memory of a `&mut` argument.
//!
//! A call can end with an `Error` at any check, and the caller then sees that memory as it is. So
//! only a value that the program assigns to that very argument may go there, and only if no check
//! stands between computing it and assigning it. Everything else gets memory of its own.
//!
//! That is enough as long as each argument holds no lent memory but its own. After `a = b`, an
//! `Unlend` sees to that.

use super::simplify::Simplifier;
use crate::ir::capacity::MAX_INPUTS;
use crate::ir::{
    Edges, Function, Graph, Handover, Inliner, Instruction, ListOp, Node, Op, Region, Storage,
    Type, Value,
};
use std::collections::HashSet;

/// Notes, for each assignment to a `&mut` argument, the value that it overwrites.
pub(super) fn mark(graph: &Graph, inliner: &Inliner, function: &mut Function) {
    let arguments = argument_values(graph, function);
    function.body.rewrite(&mut |region| {
        let instructions = std::mem::take(&mut region.instructions);
        graph.extend(region, || {
            for mut instruction in instructions {
                if let [new] = instruction.outputs[..]
                    && let Some(Handover::Assigned(old)) = graph.handover(new)
                    && let Some(&old) = old.iter().find(|old| arguments.contains(old))
                {
                    graph.set_overwrites(new, old);
                }
                // A callee writes through any `&mut` that it gets. If that is a local copy of an
                // argument, it must not share the argument's memory.
                if let Op::Call(callee, _) = instruction.op {
                    graph.set_site(instruction.site.clone());
                    for &position in &inliner.get(callee).lent {
                        let lent = graph.node(instruction.inputs[position]);
                        if !arguments.contains(&lent.value) {
                            let own = graph.apply(Op::Unlend, &[lent], lent.ty());
                            instruction.inputs[position] = own.value;
                        }
                    }
                }
                graph.append(instruction);
            }
        });
    });
}

/// Gives a `&mut` argument that nothing reads, such as an output buffer, to the map that makes its
/// new value. It becomes a last input, which no term reads, so that the map can take its memory.
pub(super) fn offer_unread(graph: &Graph, body: &mut Region, lent: &[Value]) {
    let users = body.users();
    let only_measures = |&at: &usize| {
        body.instructions.get(at).is_some_and(|user| matches!(user.op, Op::Measure(..)))
    };
    let is_unread = |old: &Value| users.get(old).is_none_or(|all| all.iter().all(only_measures));
    let mut unread = Vec::from_iter(lent.iter().copied().filter(is_unread));
    for Instruction { op, inputs, outputs, .. } in &mut body.instructions {
        if !matches!(op, Op::Kernel(kernel) if kernel.reduction.is_none()) {
            continue;
        }
        let new = outputs[0];
        let is_replaced = |old: &Value| {
            graph.overwrites(new).any(|earlier| unaliased(graph, earlier) == *old)
                && [*old, new].iter().all(|&x| Storage::of(&graph.type_of(x)) == Storage::Array)
        };
        if inputs.len() < MAX_INPUTS
            && let Some(position) = unread.iter().position(is_replaced)
        {
            inputs.push(unread.swap_remove(position));
        }
    }
}

/// The value that this one is another name for.
pub(super) fn unaliased(graph: &Graph, value: Value) -> Value {
    match graph.node(value).producer() {
        Some((Op::Alias, source)) => source[0].value,
        _ => value,
    }
}

/// The values that the `&mut` arguments, or parts of them, hold at some time.
fn argument_values(graph: &Graph, function: &Function) -> HashSet<Value> {
    let mut later = Edges::default();
    function.body.walk(&mut |instruction| {
        instruction.successions(graph).into_iter().for_each(|(new, old)| later.add(old, new));
        // Generic code gets an argument packed in a list, and loops take the rows of one.
        if let Op::List(ListOp::Get(_) | ListOp::Push(_)) = instruction.op {
            let moved = instruction.moved_inputs();
            moved.iter().for_each(|&input| later.add(input, instruction.outputs[0]));
        }
    });
    later.closure_until(&function.lent_parameters(), |value| !graph.type_of(value).is_tracked())
}

/// Whether a kernel makes this value, and so chooses its memory.
fn is_computed(x: Node) -> bool {
    x.producer().is_some_and(|(op, _)| {
        !matches!(
            op,
            Op::Alias
                | Op::Recall
                | Op::View(_)
                | Op::Reshape
                | Op::List(_)
                | Op::If
                | Op::Loop
                | Op::Call(..)
        )
    })
}

/// Whether it may be in the memory of some `&mut` argument.
pub(super) fn may_be_lent(mut x: Node) -> bool {
    match x.ty() {
        ty @ Type::Tensor(..) if !Storage::of(&ty).is_on_stack() => {}
        ty => return ty == Type::List,
    }
    while let Some((Op::Alias | Op::Recall | Op::View(_) | Op::Reshape, source)) = x.producer() {
        x = source[0];
    }
    !is_computed(x) || x.graph.overwrites(x.value).next().is_some()
}

impl<'g> Simplifier<'g> {
    /// `new` is what `written` has been simplified to. If that overwrites an argument, this passes
    /// the right to do so on to `new`, or else makes sure that `new` is not another's memory.
    pub fn assigned(&mut self, written: Value, new: Node<'g>) -> Node<'g> {
        // An old value that nothing reads has been dropped.
        let kept = |old| self.values.get(&old).or(self.values.get(&unaliased(self.graph, old)));
        let old = self.graph.overwrites(written).find_map(kept);
        let Some(&old) = old.filter(|&&old| old != new) else { return new };
        if may_be_lent(new) {
            return self.apply(Op::Unlend, &[new], new.ty());
        }
        if is_computed(new) && new.value >= self.first_unchecked && new.value > old.value {
            self.graph.set_overwrites(new.value, old.value);
        }
        new
    }
}

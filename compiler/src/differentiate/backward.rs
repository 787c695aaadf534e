//! The walk from the loss back to `wrt`.

use super::flow::{Flow, is_real};
use super::lists::split_element;
use super::{Differentiator, checkpoint, refuse, views};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::Routine::{Eigh, Qr, Slogdet, Svd};
use crate::ir::{
    DType, Graph, Handover, Inliner, Instruction, ListOp, Node, Op, Region, Site, Type, Value,
};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The gradient of the loss with respect to one value, as far as it has been summed. Zero is the
/// default, and costs nothing.
#[derive(Default)]
pub(super) struct Cotangent<'g> {
    pub whole: Option<Node<'g>>,
    /// Updates that each add to some elements, with their other inputs. They wait so that they
    /// can go into the final sum in place.
    pub parts: Vec<(Op, Vec<Node<'g>>)>,
}

pub(super) struct Backward<'a, 'g> {
    pub graph: &'g Graph,
    pub shared: &'a mut Differentiator<'g>,
    pub inliner: &'a mut Inliner<'g>,
    pub active: HashSet<Value>,
    pub cotangents: HashMap<Value, Cotangent<'g>>,
    /// What a rule adds to the forward pass, just before the instruction that it is for.
    pub prelude: Region,
    /// The site of the `grad`.
    pub site: Rc<Site>,
    /// The values whose cotangents the region being walked hands back. Any others are lost with it.
    pub exits: HashSet<Value>,
    /// Each `wrt`, with the parts of it that were asked for.
    wrt: HashMap<Value, Vec<Vec<Value>>>,
    /// The finished gradient of each `wrt` that has been passed.
    totals: HashMap<Value, Node<'g>>,
    /// What has come back from a `wrt` through nothing but copies. It is kept apart so that another
    /// `wrt`, which the first is a copy of, gets only its own.
    from_copies: HashMap<Value, Cotangent<'g>>,
    /// Whether `cotangents` and `from_copies` have changed places.
    is_copying: bool,
    /// The site of each operation's gradient, with the operation's own, which it keeps alive.
    sites: HashMap<*const Site, [Rc<Site>; 2]>,
}

/// A half-precision value has an `f32` cotangent, since there is no arithmetic on its own type.
pub(super) fn cotangent_type(primal: Node) -> Type {
    match primal.ty() {
        Type::Tensor(dtype, shape) if dtype.is_half() => Type::Tensor(DType::F32, shape),
        ty => ty,
    }
}

pub(super) fn zero(primal: Node) -> Node {
    match cotangent_type(primal) {
        Type::Tensor(dtype, shape) => primal.graph.zeros(dtype, &shape),
        _ => primal.graph.list(ListOp::New, &[]),
    }
}

/// A cotangent under the sizes of its primal, which are known to equal its own.
fn shaped_like<'g>(g: Node<'g>, primal: Node) -> Node<'g> {
    if g.shape() == primal.shape() { g } else { g.assume(&primal.shape()) }
}

fn is_returned(x: Node) -> bool {
    x.graph.handover(x.value) == Some(Handover::Returned)
}

impl<'g> Cotangent<'g> {
    pub fn total(self, primal: Node<'g>) -> Node<'g> {
        let Self { mut whole, mut parts } = self;
        if let Some(joined) = views::joined(primal, &parts) {
            (whole, parts) = (Some(whole.map_or(joined, |whole| whole + joined)), Vec::new());
        }
        parts.into_iter().fold(whole.unwrap_or_else(|| zero(primal)), |sum, (op, others)| {
            primal.graph.apply(op, &[vec![sum], others].concat(), sum.ty())
        })
    }
}

impl<'a, 'g> Backward<'a, 'g> {
    pub fn new(
        shared: &'a mut Differentiator<'g>,
        inliner: &'a mut Inliner<'g>,
        active: HashSet<Value>,
        wrt: HashMap<Value, Vec<Vec<Value>>>,
        site: Rc<Site>,
    ) -> Self {
        let graph = shared.graph;
        let (cotangents, prelude, exits, totals, from_copies, is_copying) = Default::default();
        Self {
            graph,
            shared,
            inliner,
            active,
            cotangents,
            prelude,
            site,
            exits,
            wrt,
            totals,
            from_copies,
            is_copying,
            sites: HashMap::new(),
        }
    }

    /// Adds the backward pass of `forward` to the open region.
    pub fn run(&mut self, forward: &mut Vec<Instruction>) -> Result<()> {
        let mut reversed = Vec::with_capacity(forward.len());
        while let Some(mut instruction) = forward.pop() {
            if instruction.op == Op::EndCheckpoint {
                let mut steps = checkpoint::split_off(forward, instruction);
                self.checkpoint(&mut steps)?;
                reversed.extend(steps.into_iter().rev());
                continue;
            }
            if matches!(instruction.op, Op::Attention(_))
                && self.has_cotangent(instruction.outputs[0])
            {
                forward.extend(self.differentiable_attention(instruction));
                continue;
            }
            if !instruction.regions.is_empty()
                || instruction.inputs.iter().any(|input| self.active.contains(input))
            {
                self.enter_gradient_of(&instruction.site);
                self.step(&mut instruction)?;
            }
            reversed.push(instruction);
            reversed.extend(self.prelude.instructions.drain(..).rev());
        }
        forward.extend(reversed.into_iter().rev());
        Ok(())
    }

    /// Attributes what follows to the gradient of this operation.
    pub fn enter_gradient_of(&mut self, forward: &Rc<Site>) {
        let both = || [forward.backward().into(), forward.clone()];
        let [backward, _] = self.sites.entry(Rc::as_ptr(forward)).or_insert_with(both);
        self.graph.set_site(backward.clone());
    }

    /// Finishes each `wrt` that an instruction defines, and goes back through that instruction.
    fn step(&mut self, instruction: &mut Instruction) -> Result<()> {
        let outputs = self.graph.nodes(&instruction.outputs);
        // Few gradients have a copy in `wrt`, and only those need a look into regions.
        let has_copies =
            outputs.iter().any(|&y| self.is_wrt(y) || self.from_copies.contains_key(&y.value));
        let is_copy = has_copies && self.only_copies(instruction);
        for y in outputs {
            if self.is_wrt(y)
                && let Some(total) = self.withdraw(y)
            {
                self.totals.insert(y.value, total);
                let (asked, rest) = self.asked_part(y, total);
                self.through_copies(|this| this.give(y, || asked));
                rest.into_iter().for_each(|rest| self.give(y, || rest));
            }
            if !is_copy && let Some(copied) = self.from_copies.remove(&y.value) {
                self.give(y, || copied.total(y));
            }
        }
        self.instruction(instruction)?;
        if is_copy { self.through_copies(|this| this.instruction(instruction)) } else { Ok(()) }
    }

    /// Whether all that it does with active values is to copy them, as `[for _ in 0..n { w }]` does.
    fn only_copies(&self, instruction: &Instruction) -> bool {
        let outputs = self.graph.nodes(&instruction.outputs);
        match &instruction.regions[..] {
            _ if !outputs.iter().any(|&y| self.is_active(y)) => true,
            [] => !instruction.moved_inputs().is_empty() && !is_returned(outputs[0]),
            regions => regions.iter().flat_map(|r| &r.instructions).all(|i| self.only_copies(i)),
        }
    }

    /// Divides the `total` of a `wrt` into the part that was asked for, and any rest.
    fn asked_part(&self, wrt: Node<'g>, total: Node<'g>) -> (Node<'g>, Option<Node<'g>>) {
        let parts = &self.wrt[&wrt.value];
        if parts.iter().any(Vec::is_empty) {
            return (total, None);
        }
        let (mut asked, mut rest) = (zero(wrt), total);
        for gets in parts.iter().map(|gets| self.graph.nodes(gets)) {
            if is_real(&gets[gets.len() - 1].ty()) {
                let [element, others] = split_element(rest, &gets);
                (asked, rest) = (self.graph.list(ListOp::Merge, &[asked, element]), others);
            }
        }
        (asked, Some(rest))
    }

    /// Runs rules on `from_copies` in place of the ordinary cotangents.
    ///
    /// After `let w = x;`, the finished gradient of `w` goes back to `x` in `from_copies`, so the
    /// total of `x` leaves it out. It joins the ordinary cotangents at the instruction that computed
    /// `x`, so that whatever `x` was made from gets both.
    fn through_copies<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let swap = |this: &mut Self| {
            std::mem::swap(&mut this.cotangents, &mut this.from_copies);
            this.is_copying = !this.is_copying;
        };
        swap(self);
        let done = work(self);
        swap(self);
        done
    }

    fn instruction(&mut self, instruction: &mut Instruction) -> Result<()> {
        if !instruction.outputs.iter().any(|output| self.cotangents.contains_key(output)) {
            return Ok(());
        }
        let inputs = self.graph.nodes(&instruction.inputs);
        let outputs = self.graph.nodes(&instruction.outputs);
        match instruction.op.clone() {
            Op::If => return self.branch(instruction),
            Op::Loop => return self.repetition(instruction),
            Op::Call(callee, sizes) => return self.call(instruction, callee, sizes),
            Op::List(op) => self.list(&op, &inputs, &outputs),
            Op::View(view) => self.view(&view, inputs[0], outputs[0]),
            Op::Routine(routine @ (Qr | Svd | Eigh | Slogdet)) => {
                self.decomposition(routine, inputs[0], &outputs)
            }
            op => {
                let g = self.take(outputs[0]);
                match op {
                    Op::Map(function) => self.map(function, &inputs, outputs[0], g),
                    op => return self.tensor(&op, &inputs, &outputs, g),
                }
            }
        }
        Ok(())
    }

    /// The error for an operation that has no rule.
    pub fn blocked(&self) -> Diagnostic {
        let site = self.graph.site();
        refuse::error(
            &site,
            &self.site,
            format!("`{}` cannot pass through `{}`", self.site.operation, site.operation),
        )
        .help("to treat its arguments as constants, pass them through `stop_gradient`")
    }

    pub fn is_active(&self, x: Node) -> bool {
        self.active.contains(&x.value) && is_real(&x.ty())
    }

    /// Finds the active values among new `instructions`, which lead from `sources` to `sinks`.
    pub fn activate(&mut self, instructions: &[Instruction], sources: &[Value], sinks: &[Value]) {
        let mut flow = Flow::default();
        flow.add(self.graph, self.inliner, &mut self.shared.summaries, instructions);
        self.active.extend(flow.between(sources, sinks));
    }

    pub fn has_cotangent(&self, value: Value) -> bool {
        self.cotangents.contains_key(&value) || self.from_copies.contains_key(&value)
    }

    /// Goes back through `instructions`, in which each copy stands for its original.
    pub fn run_in_place_of(
        &mut self,
        instructions: &mut Vec<Instruction>,
        originals_and_copies: &[(Node<'g>, Node<'g>)],
    ) -> Result<()> {
        for &(original, copy) in originals_and_copies {
            if let Some(parts) = self.wrt.get(&original.value).cloned() {
                self.wrt.insert(copy.value, parts);
            }
        }
        for &(original, copy) in originals_and_copies {
            let pass_on = |this: &mut Self| {
                this.withdraw(original).into_iter().for_each(|g| this.give(copy, || g))
            };
            pass_on(self);
            self.through_copies(pass_on);
        }
        self.run(instructions)?;
        for &(original, copy) in originals_and_copies {
            let total = self.totals.remove(&copy.value).or_else(|| self.withdraw(copy));
            self.totals.extend(total.map(|total| (original.value, shaped_like(total, original))));
        }
        Ok(())
    }

    pub fn is_wrt(&self, x: Node) -> bool {
        self.wrt.contains_key(&x.value)
    }

    /// Whether its own cotangent is awaited, so that no rule may step over it to its operands.
    pub fn is_awaited(&self, x: Node) -> bool {
        self.is_wrt(x) || self.exits.contains(&x.value)
    }

    /// The value that keeps the cotangent of `x`. An alias has none, unless it was asked for.
    pub fn owner(&self, mut x: Node<'g>) -> Node<'g> {
        let keeps = |x: Node<'g>| self.is_wrt(x) || (self.is_copying && is_returned(x));
        while let Some((Op::Alias | Op::Recall, source)) = x.producer().filter(|_| !keeps(x)) {
            x = source[0];
        }
        x
    }

    /// Adds to the cotangent of `x`. `term` is only built if `x` is active.
    pub fn give(&mut self, x: Node<'g>, term: impl FnOnce() -> Node<'g>) {
        if !self.is_active(x) {
            return;
        }
        let x = self.owner(x);
        let term = shaped_like(term(), x);
        let whole = &mut self.cotangents.entry(x.value).or_default().whole;
        *whole = Some(match *whole {
            Some(sum) if x.ty() == Type::List => self.graph.list(ListOp::Merge, &[sum, term]),
            Some(sum) => sum + term,
            None => term,
        });
    }

    /// Adds to some elements of the cotangent of `x`, by an update with these other inputs.
    pub fn give_part(&mut self, x: Node<'g>, update: Op, others: &[Node<'g>]) {
        if self.is_active(x) {
            let owner = self.owner(x).value;
            self.cotangents.entry(owner).or_default().parts.push((update, others.to_vec()));
        }
    }

    /// The cotangent of `x`, which is then forgotten.
    pub fn take(&mut self, x: Node<'g>) -> Node<'g> {
        self.withdraw(x).unwrap_or_else(|| zero(x))
    }

    /// As `take`, but `None` stands for zero.
    pub fn withdraw(&mut self, x: Node<'g>) -> Option<Node<'g>> {
        self.cotangents.remove(&x.value).map(|cotangent| cotangent.total(x))
    }

    /// The cotangent of `x` as updates, if it is nothing but those that `wanted` admits.
    pub fn take_parts(
        &mut self,
        x: Node<'g>,
        wanted: impl Fn(&Op) -> bool,
    ) -> Option<Vec<(Op, Vec<Node<'g>>)>> {
        let Cotangent { whole, parts } = self.cotangents.get(&x.value)?;
        let is_sparse = whole.is_none() && parts.iter().all(|(update, _)| wanted(update));
        is_sparse.then(|| self.cotangents.remove(&x.value).unwrap_or_default().parts)
    }

    /// The finished gradient for one leaf of `wrt`, in the type of that leaf.
    pub fn gradient(&mut self, x: Node<'g>) -> Node<'g> {
        let g = self.totals.get(&x.value).copied().unwrap_or_else(|| self.take(x));
        self.totals.insert(x.value, g);
        match x.ty().dtype() {
            Some(dtype) => g.cast(dtype),
            None => self.graph.list(ListOp::Densify, &[g, x]),
        }
    }
}

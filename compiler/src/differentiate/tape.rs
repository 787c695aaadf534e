//! The backward pass of a region, and the row of a tape that it needs from the forward pass.
//!
//! The backward pass is first written as if it could see the region's own values and symbols.
//! Those that it reads are then recomputed, if that is nearly free, or else stored. Last it is
//! copied under new names, as an inlined call is.

use super::backward::Backward;
use super::defined_in;
use super::views::copied;
use crate::diagnostic::Result;
use crate::ir::{
    DType, Function, Instruction, ListOp, MapFn, Node, Op, Region, Role, Routine, Type, Value,
    View, ViewAxis,
};
use crate::size::{Size, Symbol};
use std::collections::{BTreeSet, HashMap, HashSet};

/// Where one run of a region keeps what its backward pass needs.
pub(super) struct Place<'g> {
    /// The list that the forward pass adds its row to. The longer one becomes its last result.
    pub before: Node<'g>,
    /// The finished list, and the row, as the backward pass sees them.
    pub tape: Node<'g>,
    pub row: Size,
    /// A loop's index, and what the backward pass knows it to be.
    pub index: Option<(Value, Size)>,
}

impl<'g> Backward<'_, 'g> {
    /// Adds the backward pass of `forward` to the open region. It starts from the cotangents that
    /// are `given`, and returns those of the `wanted` values.
    pub fn replay(
        &mut self,
        forward: &mut Region,
        place: &Place<'g>,
        given: &[(Node<'g>, Node<'g>)],
        wanted: &[Node<'g>],
    ) -> Result<Vec<Node<'g>>> {
        let (graph, site, mut draft) = (self.graph, self.graph.site(), Region::default());
        let outer = (std::mem::take(&mut self.cotangents), std::mem::take(&mut self.prelude));
        let exits = std::mem::replace(&mut self.exits, wanted.iter().map(|x| x.value).collect());
        let sums = graph.extend(&mut draft, || {
            given.iter().for_each(|&(x, g)| self.give(x, || g));
            self.run(&mut forward.instructions)?;
            graph.set_site(site.clone());
            let sums = wanted.iter().map(|&x| self.take(x));
            Result::Ok(sums.collect::<Vec<_>>())
        });
        (self.cotangents, self.prelude) = outer;
        self.exits = exits;
        draft.results = Node::values(&sums?);
        self.recompute(forward, place, &mut draft);
        let draft = self.closed(draft);
        let (sizes, arguments) = self.transfer(forward, place, &draft);

        let renamed: HashMap<_, _> = draft.sizes.iter().copied().zip(sizes.clone()).collect();
        let declare = |&sum: &Value| graph.declare(substituted(&graph.type_of(sum), &renamed));
        let sums: Vec<_> = draft.body.results.iter().map(declare).collect();
        let (id, mut caller) = (self.shared.function_id(), Function::default());
        self.inliner.add(id, draft);
        graph.extend(&mut caller.body, || {
            graph.add(Op::Call(id, sizes), &arguments, &sums, Vec::new())
        });
        self.inliner.inline(caller).body.instructions.into_iter().for_each(|i| graph.append(i));
        graph.set_site(site);
        Ok(sums)
    }

    /// Puts before `draft` the instructions of `forward` that are better repeated than stored.
    fn recompute(&self, forward: &Region, place: &Place, draft: &mut Region) {
        let mut needed = HashSet::new();
        draft.instructions.iter().for_each(|i| i.visit_uses(&mut |value| _ = needed.insert(value)));
        // What would have to be stored only for the sake of recomputing something else.
        let is_index =
            |value: &Value| place.index.as_ref().is_some_and(|(index, _)| index == value);
        let is_extra = |value: &&Value| !needed.contains(*value) && !is_index(value);
        let mut extra: HashSet<_> = forward.parameters.iter().filter(is_extra).collect();
        let mut repeatable = Vec::new();
        for instruction in &forward.instructions {
            let is_free = !instruction.inputs.iter().any(|input| extra.contains(input));
            let is_cheap = self.is_cheap(instruction);
            let is_widening = self.is_widening(instruction);
            if is_widening || (is_cheap && (is_free || !matches!(instruction.op, Op::Map(_)))) {
                repeatable.push(instruction);
            }
            if !(is_cheap && is_free) {
                extra.extend(instruction.outputs.iter().filter(is_extra));
            }
        }
        let mut repeated = Vec::new();
        for instruction in repeatable.into_iter().rev() {
            if needed.contains(&instruction.outputs[0]) {
                needed.extend(&instruction.inputs);
                let site = instruction.site.repeated().into();
                repeated.push(Instruction { site, ..instruction.clone() });
            }
        }
        draft.instructions.splice(0..0, repeated.into_iter().rev());
    }

    /// Whether repeating it costs little time, and keeps no more memory alive than its result.
    fn is_cheap(&self, Instruction { op, inputs, outputs, .. }: &Instruction) -> bool {
        let source = || self.graph.node(inputs[0]);
        match op {
            Op::Constant(_) | Op::SizeValue(_) | Op::Iota | Op::Placeholder => true,
            Op::Alias | Op::Reshape | Op::List(ListOp::Detach) => true,
            Op::Map(function) => function.cost() <= 1 || self.graph.node(outputs[0]).rank() == 0,
            Op::View(view) if shows_all(view, source()) => true,
            Op::View(_) | Op::List(ListOp::Get(_) | ListOp::Len) => self.is_invariant(source()),
            _ => false,
        }
    }

    /// Whether it expands narrow weights, which a matmul can read as they are.
    fn is_widening(&self, Instruction { op, inputs, .. }: &Instruction) -> bool {
        match op {
            Op::Map(MapFn::Cast(DType::F32)) => self.graph.node(inputs[0]).dtype().is_narrow(),
            op => *op == Op::Routine(Routine::Dequantise),
        }
    }

    /// Whether its memory is the same in every pass of the loops around it.
    fn is_invariant(&self, mut x: Node<'g>) -> bool {
        while self.shared.in_loops.contains(&x.value) {
            match x.producer() {
                Some((
                    Op::Alias
                    | Op::Recall
                    | Op::Reshape
                    | Op::View(_)
                    | Op::Map(MapFn::Detach)
                    | Op::List(ListOp::Get(_) | ListOp::Detach),
                    source,
                )) => x = source[0],
                _ => return false,
            }
        }
        true
    }

    /// `body` as a function of every value and symbol that it reads but does not define.
    pub fn closed(&self, mut body: Region) -> Function {
        let local = defined_in(std::slice::from_ref(&body));
        let mut values: BTreeSet<_> = body.results.iter().copied().collect();
        body.instructions.iter().for_each(|i| i.visit_uses(&mut |value| _ = values.insert(value)));
        let (mut symbols, mut defined) = (BTreeSet::new(), BTreeSet::new());
        let mut note = |symbol| _ = symbols.insert(symbol);
        body.walk(&mut |instruction| {
            instruction.op.visit_symbols(&mut note);
            defined.extend(instruction.op.defined_symbol());
        });
        for &value in values.iter().chain(&local) {
            self.graph.type_of(value).shape().iter().for_each(|size| size.visit_symbols(&mut note));
        }
        body.parameters = values.into_iter().filter(|value| !local.contains(value)).collect();
        Function { sizes: symbols.difference(&defined).copied().collect(), lent: Vec::new(), body }
    }

    /// Makes `forward` store its share of what `draft` takes, and returns all of that as the open
    /// region sees it.
    fn transfer(
        &self,
        forward: &mut Region,
        place: &Place<'g>,
        draft: &Function,
    ) -> (Vec<Size>, Vec<Node<'g>>) {
        let (graph, mut row) = (self.graph, vec![place.before]);
        let local = defined_in(std::slice::from_ref(forward));
        let known = |value: Value| place.index.clone().filter(|(index, _)| *index == value);
        let definitions: HashMap<_, _> = (forward.instructions.iter())
            .filter_map(|i| {
                Some((i.op.defined_symbol()?, i.inputs.first().and_then(|&v| known(v))))
            })
            .collect();
        let mut store = |x: Node<'g>, ty: Type| {
            row.push(x);
            let get = Op::List(ListOp::Get(row.len() - 2));
            graph.apply(get, &[place.tape, graph.size_value(&place.row)], ty)
        };
        let mut size = |&symbol: &Symbol| match definitions.get(&symbol) {
            None => symbol.into(),
            Some(Some((_, index))) => index.clone(),
            Some(None) => {
                let number = graph.extend(forward, || graph.size_value(symbol));
                let number = store(number, Type::scalar(DType::I64));
                graph.read(number, symbol.kind, graph.describe(symbol))
            }
        };
        let sizes: Vec<Size> = draft.sizes.iter().map(&mut size).collect();
        let renamed = draft.sizes.iter().copied().zip(sizes.clone()).collect();
        let argument = |x: Node<'g>| match known(x.value) {
            Some((_, index)) => graph.size_value(index),
            None if !local.contains(&x.value) => x,
            None => store(apart(x, forward), substituted(&x.ty(), &renamed)),
        };
        let arguments = graph.nodes(&draft.body.parameters).into_iter().map(argument).collect();
        let push = ListOp::Push(vec![Role::Data; row.len() - 1].into());
        let longer = graph.extend(forward, || graph.list(push, &row));
        forward.results.push(longer.value);
        (sizes, arguments)
    }
}

/// `x`, or a copy if it is a slice, which would keep its source from changing in place. The copy is
/// made at once, before any such change.
fn apart<'g>(x: Node<'g>, forward: &mut Region) -> Node<'g> {
    let Some((Op::View(_), _)) = x.producer() else { return x };
    let made = forward.instructions.iter().position(|made| made.outputs == [x.value]);
    let later = forward.instructions.split_off(made.expect("the region defines it") + 1);
    let copy = x.graph.extend(forward, || copied(x));
    forward.instructions.extend(later);
    copy
}

fn shows_all(view: &View, source: Node) -> bool {
    (0..source.rank())
        .all(|axis| source.size(axis).is(1) || view.axes.contains(&ViewAxis::Whole(axis)))
}

fn substituted(ty: &Type, renamed: &HashMap<Symbol, Size>) -> Type {
    ty.map_sizes(&mut |size| size.substitute(&mut |symbol| renamed.get(&symbol).cloned()))
}

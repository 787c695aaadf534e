//! The rules of `If`, `Loop` and `Call`. Each gains an output, its tape, which the backward pass
//! reads: nothing runs twice that could fail or draw a random key.

use super::backward::{Backward, cotangent_type};
use super::defined_in;
use super::flow::Flow;
use super::tape::Place;
use crate::diagnostic::Result;
use crate::ir::{DType, Function, FunctionId, Instruction, ListOp, Node, Op, Region, Type};
use crate::size::{Size, SymbolKind};
use std::collections::BTreeSet;

const ORIGIN: &str = "is known when the gradient is taken";

impl<'g> Backward<'_, 'g> {
    /// The active values that these regions read from outside.
    fn captured(&self, regions: &[Region]) -> Vec<Node<'g>> {
        let (local, mut used) = (defined_in(regions), BTreeSet::new());
        let mut note = |value| {
            if self.is_active(self.graph.node(value)) {
                used.insert(self.owner(self.graph.node(value)).value);
            }
        };
        for region in regions {
            region.instructions.iter().for_each(|instruction| instruction.visit_uses(&mut note));
            region.results.iter().copied().for_each(&mut note);
        }
        used.into_iter().filter(|v| !local.contains(v)).map(|v| self.graph.node(v)).collect()
    }

    fn read(&self, number: Node<'g>, kind: SymbolKind) -> Size {
        self.graph.read(number, kind, ORIGIN)
    }

    /// Each arm goes on with the sums so far, so that it can add to them in place.
    pub fn branch(&mut self, forward: &mut Instruction) -> Result<()> {
        let (graph, captured) = (self.graph, self.captured(&forward.regions));
        let seeds: Vec<_> = forward.outputs.iter().map(|&y| self.withdraw(graph.node(y))).collect();
        let sums: Vec<_> = captured.iter().map(|&x| self.withdraw(x)).collect();
        let (tape, mut arms) = (graph.declare(Type::List), Vec::new());
        for arm in &mut forward.regions {
            let (mut backward, results) = (Region::default(), graph.nodes(&arm.results));
            let given = captured.iter().zip(&sums).chain(results.iter().zip(&seeds));
            let given: Vec<_> = given.filter_map(|(&x, &g)| Some((x, g?))).collect();
            let empty = graph.extend(arm, || graph.list(ListOp::New, &[]));
            let place = Place { before: empty, tape, row: 0.into(), index: None };
            let sums = graph.extend(&mut backward, || self.replay(arm, &place, &given, &captured));
            backward.results = Node::values(&sums?);
            arms.push(backward);
        }
        forward.outputs.push(tape.value);
        let sums: Vec<_> = captured.iter().map(|&x| graph.declare(cotangent_type(x))).collect();
        graph.add(Op::If, &graph.nodes(&forward.inputs), &sums, arms);
        captured.into_iter().zip(sums).for_each(|(x, sum)| self.give(x, || sum));
        Ok(())
    }

    /// The reverse loop carries a cotangent for each active variable, and a sum for each value
    /// that the body reads from outside.
    pub fn repetition(&mut self, forward: &mut Instruction) -> Result<()> {
        let (graph, captured) = (self.graph, self.captured(&forward.regions));
        self.shared.in_loops.extend(defined_in(&forward.regions));
        let body = &mut forward.regions[0];
        let (mut variables, mut starts) = (Vec::new(), Vec::new());
        for (i, &output) in forward.outputs.iter().enumerate() {
            let values =
                [forward.inputs[i + 2], body.parameters[i + 1], body.results[i + 1], output];
            let [first, start, end, last] = values.map(|value| graph.node(value));
            if self.is_active(first) || self.is_active(end) {
                variables.push(Variable { first, start, end, last });
                starts.push(self.take(last));
            }
        }
        starts.extend(captured.iter().map(|&x| self.take(x)));
        let declare = || -> Vec<_> {
            let sums = captured.iter().map(|&x| graph.declare(cotangent_type(x)));
            variables.iter().map(Variable::declare_cotangent).chain(sums).collect()
        };
        let measure =
            |carried: &[Node]| variables.iter().zip(carried).for_each(|(v, &g)| v.measure(g));

        let [before, tape] = [Type::List, Type::List].map(|ty| graph.declare(ty));
        let count = self.read(tape.len(), SymbolKind::Unknown);
        let first_index = self.read(graph.node(forward.inputs[0]), SymbolKind::Signed);
        let (pass, carried) = (graph.declare(Type::scalar(DType::I64)), declare());
        let mut backward = Region::default();
        let results = graph.extend(&mut backward, || {
            measure(&carried);
            let row = &count - 1 - self.read(pass, SymbolKind::Unknown);
            let index = Some((body.parameters[0], &first_index + &row));
            let ends = variables.iter().map(|variable| variable.end).chain(captured.clone());
            let given: Vec<_> = ends.zip(carried.iter().copied()).collect();
            let wanted: Vec<_> =
                variables.iter().map(Variable::read).chain(captured.clone()).collect();
            let sums = self.replay(body, &Place { before, tape, row, index }, &given, &wanted);
            sums.map(|sums| [vec![graph.flag(true)], sums].concat())
        })?;
        backward.parameters = Node::values(&[vec![pass], carried].concat());
        backward.results = Node::values(&results);
        body.parameters.push(before.value);
        forward.inputs.push(graph.extend(&mut self.prelude, || graph.list(ListOp::New, &[])).value);
        forward.outputs.push(tape.value);

        let bounds = vec![graph.size_value(0), graph.size_value(count)];
        let sums = declare();
        graph.add(Op::Loop, &[bounds, starts].concat(), &sums, vec![backward]);
        measure(&sums);
        let firsts = variables.iter().map(|variable| variable.first).chain(captured);
        firsts.zip(sums).for_each(|(x, sum)| self.give(x, || sum));
        Ok(())
    }

    /// A call that was too large to inline becomes two calls.
    pub fn call(
        &mut self,
        forward: &mut Instruction,
        callee: FunctionId,
        sizes: Vec<Size>,
    ) -> Result<()> {
        let (graph, arguments) = (self.graph, self.graph.nodes(&forward.inputs));
        let seeds: Vec<_> = forward.outputs.iter().map(|&y| self.withdraw(graph.node(y))).collect();
        let is_active: Vec<_> = arguments.iter().map(|&x| self.is_active(x)).collect();
        let key =
            (callee, is_active.clone(), seeds.iter().map(Option::is_some).collect::<Vec<_>>());
        if !self.shared.halves.contains_key(&key) {
            let halves = self.halve(callee, &key.1, &key.2)?;
            self.shared.halves.insert(key.clone(), halves);
        }
        let ([first, second], tape) = (self.shared.halves[&key], graph.declare(Type::List));
        forward.op = Op::Call(first, sizes.clone());
        forward.outputs.push(tape.value);

        self.enter_gradient_of(&forward.site);
        let active = chosen(&arguments, &is_active);
        let inputs: Vec<_> = [tape].into_iter().chain(seeds.into_iter().flatten()).collect();
        let sums: Vec<_> = active.iter().map(|&x| graph.declare(cotangent_type(x))).collect();
        graph.add(Op::Call(second, sizes), &inputs, &sums, Vec::new());
        active.into_iter().zip(sums).for_each(|(x, sum)| self.give(x, || sum));
        Ok(())
    }

    /// Makes a function that also gives a tape, and one from that tape and the cotangents of some
    /// results to the cotangents of some parameters.
    fn halve(
        &mut self,
        callee: FunctionId,
        parameters: &[bool],
        results: &[bool],
    ) -> Result<[FunctionId; 2]> {
        let (graph, mut forward) = (self.graph, self.inliner.get(callee).clone());
        let body = &mut forward.body;
        let wanted = chosen(&graph.nodes(&body.parameters), parameters);
        let results = chosen(&graph.nodes(&body.results), results);
        let mut flow = Flow::default();
        flow.add(graph, self.inliner, &mut self.shared.summaries, &body.instructions);
        let active = flow.between(&Node::values(&wanted), &Node::values(&results));

        // The sizes of a seed that only the body knows are passed with it.
        let (tape, mut backward) = (graph.declare(Type::List), Region::default());
        let is_outer = |size: &Size| !size.mentions(|symbol| !forward.sizes.contains(&symbol));
        let place = Place {
            before: graph.extend(body, || graph.list(ListOp::New, &[])),
            tape,
            row: 0.into(),
            index: None,
        };
        let seeds: Vec<_> =
            results.iter().map(|&y| declare_cotangent(y, |axis| is_outer(&y.size(axis)))).collect();
        let sums = graph.extend(&mut backward, || {
            results.iter().zip(&seeds).for_each(|(&y, &g)| measure(g, y));
            let given: Vec<_> = results.iter().copied().zip(seeds.iter().copied()).collect();
            let mut pass = Backward::new(
                self.shared,
                self.inliner,
                active,
                Default::default(),
                self.site.clone(),
            );
            pass.replay(body, &place, &given, &wanted)
        })?;
        backward.parameters = Node::values(&[vec![tape], seeds].concat());
        backward.results = Node::values(&sums);
        let backward = Function { sizes: forward.sizes.clone(), lent: Vec::new(), body: backward };
        Ok([forward, backward].map(|half| {
            let id = self.shared.function_id();
            self.inliner.add(id, half);
            id
        }))
    }
}

/// A variable of a loop: before the loop, at the start and the end of a pass, and after the loop.
struct Variable<'g> {
    first: Node<'g>,
    start: Node<'g>,
    end: Node<'g>,
    last: Node<'g>,
}

impl<'g> Variable<'g> {
    /// The value whose cotangent goes on to the pass before. The result of a `return` is never
    /// read by a pass, and its `start` has no true shape, so it passes on zeros like `last`.
    fn read(&self) -> Node<'g> {
        let is_unread = matches!(self.first.producer(), Some((Op::Placeholder, _)))
            && self.start.shape().iter().all(|size| size.constant().is_some())
            && self.start.shape() != self.last.shape();
        if is_unread { self.last } else { self.start }
    }

    fn declare_cotangent(&self) -> Node<'g> {
        declare_cotangent(self.start, |axis| self.start.size(axis) == self.last.size(axis))
    }

    fn measure(&self, g: Node) {
        measure(g, self.start);
    }
}

/// A cotangent that is yet to be defined, with a new symbol for each axis that is not `kept`.
fn declare_cotangent(primal: Node, kept: impl Fn(usize) -> bool) -> Node {
    let mut axes = 0..;
    primal.graph.declare(cotangent_type(primal).map_sizes(&mut |size| {
        match axes.next().is_some_and(&kept) {
            true => size.clone(),
            false => primal.graph.symbol(SymbolKind::Unknown, ORIGIN).into(),
        }
    }))
}

/// Defines the symbols that `declare_cotangent` made.
fn measure(g: Node, primal: Node) {
    for axis in (0..g.rank()).filter(|&axis| g.size(axis) != primal.size(axis)) {
        g.graph.perform(Op::Measure(g.size(axis).symbol().expect("a new symbol"), axis), &[g]);
    }
}

fn chosen<'g>(nodes: &[Node<'g>], flags: &[bool]) -> Vec<Node<'g>> {
    nodes.iter().zip(flags).filter_map(|(&node, &flag)| flag.then_some(node)).collect()
}
